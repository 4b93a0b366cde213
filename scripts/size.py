"""Prints the firmware's costs beside their budgets, and fails if one is over. `make size` runs it.

Its argument is the folder with the Cortex-M4's programs and what they printed.
"""

import re
import subprocess
import sys
from pathlib import Path

import sweep_firmware

KIB = 1024
FLASH, RAM = ".vectors .library .text .data", ".stack .data .bss"


def section_bytes(program: Path) -> dict[str, int]:
    listing = subprocess.check_output(["arm-none-eabi-size", "-A", program], text=True)
    return {name: int(size) for name, size in re.findall(r"^(\.\w+) +(\d+)", listing, re.MULTILINE)}


def total(program: Path, sections: str) -> int:
    sizes = section_bytes(program)
    return sum(sizes.get(name, 0) for name in sections.split())


def measured(folder: Path, what: str) -> int:
    """The greatest figure that a program printed as `measured WHAT ... NUMBER`."""
    programs = [
        "minimal",
        "calls",
        "backend",
        "conformance",
        "instructions",
        "commands",
        "quantized",
        "layers",
        "levels",
        "sound",
    ]
    lines = "".join((folder / f"{program}.out").read_text() for program in programs)
    return max(int(figure) for figure in re.findall(rf"^measured {what}\b.* (\d+)$", lines, re.MULTILINE))


def swept(folder: Path) -> list[tuple[str, int, int]]:
    """The worst figures of the elementwise ops in the sweep. A call's is without its element's own work."""
    rows = sweep_firmware.read(folder / "sweep.out")
    plain = sweep_firmware.of_groups(rows, *sweep_firmware.PLAIN_ELEMENTWISE)
    others = sweep_firmware.of_groups(rows, *sweep_firmware.OTHER_ELEMENTWISE)
    quantizing = [row for row in others if row.op in ("quantize", "quantize_half_away", "dequantize")]
    look_ups = [row for row in rows if row.form == "a table of 256"]

    def bytes_of(rows: list[sweep_firmware.Row]) -> int:
        return round(100 * max(row.each for row in rows if row.dtype in ("i8", "u8")))

    def call_of(rows: list[sweep_firmware.Row]) -> int:
        return round(max(row.call - row.each for row in rows if not row.form.startswith("broadcast")))

    return [
        ("100 elements: any elementwise op on bytes", bytes_of(plain + others + look_ups), 2_500),
        ("100 elements: quantize, dequantize", bytes_of(quantizing), 2_500),
        ("a call: elementwise, of one or two inputs", call_of(plain), 2_000),
        ("a call: any other elementwise op", call_of(others), 3_000),
    ]


def main(folder: Path) -> int:
    core, example = folder / "minimal.elf", folder / "digits.elf"
    rows = [
        ("flash: context, views, coherence, a C backend", total(core, ".library"), 16 * KIB),
        ("flash: the example, without weights and images", total(example, FLASH), 56 * KIB),
        ("RAM: the example, with stack and accelerator", total(example, RAM), 32 * KIB),
        ("stack: the deepest call", measured(folder, "stack"), 2 * KIB),
        ("tables: 16 tensors on two devices", measured(folder, "tables"), 4 * KIB),
        ("tables: a recorded convolution, bias and ReLU", measured(folder, "command"), 250),
        ("instructions: a 32x32x32 f32 matmul", measured(folder, "matmul"), 125_000),
        ("instructions: a replayed add of 1024 floats", measured(folder, "add"), 6_000),
        ("instructions: a 512-point power spectrum", measured(folder, "power-512"), 35_000),
        ("100 multiply-adds: f32 convolution", measured(folder, "convolution"), 500),
        ("100 multiply-adds: f32 depthwise", measured(folder, "depthwise"), 500),
        ("100 multiply-adds: f32 matrix-vector", measured(folder, "matrix-vector"), 500),
        ("100 multiply-adds: thin or tiny f32 layers", measured(folder, "corner"), 700),
        ("a replay, for 100 eager instructions", measured(folder, "replayed-chain"), 200),
        ("the same, where fusing changes the type", measured(folder, "slow-chain"), 850),
        ("100 multiply-adds: i8 matmul", measured(folder, "byte-product"), 1_100),
        ("100 taps: a pool of bytes", measured(folder, "byte-pool"), 1_000),
        ("100 taps: a pool of f32", measured(folder, "float-pool"), 1_200),
        *swept(folder),
    ]
    print(f"{'Cortex-M4; sizes in bytes':48}{'used':>9}{'budget':>9}")
    for what, used, budget in rows:
        print(f"{what:48}{used:9,}{budget:9,}{'  OVER THE BUDGET' if used > budget else ''}")
    return any(used > budget for _, used, budget in rows)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
