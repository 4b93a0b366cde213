"""Holds what harness.c printed against the oracle's outputs, and prints what the model costs.

Usage: costs.py FOLDER TOOL_PREFIX
"""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

FLASH, RAM = [".vectors", ".library", ".text", ".data"], [".data", ".bss"]


def difference(actual: np.ndarray, expected: np.ndarray, step: float, tolerance: float) -> str | None:
    """What is wrong with an output. Levels may be a step off, and floats by `tolerance` of the greatest."""
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    if expected.dtype.kind == "f":
        rounding = max(tolerance, 2 * float(np.finfo(expected.dtype).eps))
        allowed = max(1.001 * step, rounding * np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
    else:
        allowed = int(expected.dtype.kind != "b" and expected.dtype.itemsize <= 2)
    wrong = np.flatnonzero(~np.isclose(ours, theirs, rtol=0, atol=allowed, equal_nan=True))
    if len(wrong) == 0:
        return None
    at = wrong[0]
    return f"{len(wrong)} of {len(ours)} elements are off; element {at} is {actual[at]}, not {expected[at]}"


def check(folder: Path, printed: str) -> None:
    expected = np.load(folder / "expected.npz")
    outputs = re.findall(r"^output (\w*)$", printed, re.MULTILINE)
    each = len(outputs) // len(re.findall(r"^instructions", printed, re.MULTILINE))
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
    runs = re.findall(r"^instructions (\w+)$", printed, re.MULTILINE)
    print("instructions", max(int.from_bytes(bytes.fromhex(digits), "little") for digits in runs))
    print("code", sum(sections.get(name, 0) for name in FLASH) - weights)
    print("weights", weights)
    print("ram", sum(sections.get(name, 0) for name in RAM))
    print("stack", max(map(int, re.findall(r"^measured stack .* (\d+)$", printed, re.MULTILINE))))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
