"""Holds what harness.c printed against the oracle's outputs, and prints what the model costs.

Usage: costs.py FOLDER TOOL_PREFIX
"""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

HEADER = Path(__file__).resolve().parents[2] / "include/tensor.h"
FLASH, RAM = [".vectors", ".library", ".text", ".data"], [".data", ".bss"]


def numbers(printed: str, title: str) -> list[int]:
    found = re.findall(rf"^{title} (\w+)$", printed, re.MULTILINE)
    return [int.from_bytes(bytes.fromhex(digits), "little") for digits in found]


def difference(actual: np.ndarray, expected: np.ndarray, step: float, tolerance: float) -> str | None:
    """What is wrong with an output. It may be `step` off, and floats by `tolerance` of the greatest."""
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    allowed = 1.001 * step
    if expected.dtype.kind == "f":
        rounding = max(tolerance, 2 * float(np.finfo(expected.dtype).eps))
        allowed = max(allowed, rounding * np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
    wrong = np.flatnonzero(~np.isclose(ours, theirs, rtol=0, atol=allowed, equal_nan=True))
    if len(wrong) == 0:
        return None
    at = wrong[0]
    return f"{len(wrong)} of {len(ours)} elements are off; element {at} is {actual[at]}, not {expected[at]}"


def check(folder: Path, printed: str) -> None:
    for status in numbers(printed, "failed"):
        (name,) = re.findall(rf"^#define (TENSOR_ERROR_\w+) {status}$", HEADER.read_text(), re.MULTILINE)
        sys.exit(f"The model failed on the board, with {name}")
    expected = np.load(folder / "expected.npz")
    outputs = re.findall(r"^output (\w*)$", printed, re.MULTILINE)
    each = len(outputs) // len(numbers(printed, "instructions"))
    for at, (digits, step) in enumerate(zip(outputs, expected["steps"], strict=True)):
        theirs = expected[f"arr_{at}"].ravel()
        ours = np.frombuffer(bytes.fromhex(digits), theirs.dtype)
        if wrong := difference(ours, theirs, step, float(expected["tolerance"])):
            sys.exit(
                f"In run {at // each + 1}, output {at % each} differs from {expected['oracle']}: {wrong}"
            )
    print(f"The outputs agree with {expected['oracle']}.")


def main(folder: Path, tools: str) -> None:
    printed, program = (folder / "harness.out").read_text(), folder / "harness.elf"
    check(folder, printed)
    listing = subprocess.check_output([f"{tools}size", "-A", program], text=True)
    sections = {name: int(size) for name, size in re.findall(r"^(\.\w+) +(\d+)", listing, re.MULTILINE)}
    symbols = subprocess.check_output([f"{tools}nm", "--print-size", program], text=True)
    (weights,) = [
        int(size, 16) for size in re.findall(r"^\w+ (\w+) \w model_weights$", symbols, re.MULTILINE)
    ]
    print("instructions", max(numbers(printed, "instructions")))
    print("code", sum(sections.get(name, 0) for name in FLASH) - weights)
    print("weights", weights)
    print("ram", sum(sections.get(name, 0) for name in RAM))
    print("stack", *numbers(printed, "stack"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
