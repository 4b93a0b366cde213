"""Prints the firmware's costs beside their budgets, and fails if one is over. `make size` runs it.

Its argument is the folder with the Cortex-M4's programs and what they printed.
"""

import re
import subprocess
import sys
from pathlib import Path

KIB = 1024


def section_bytes(program: Path) -> dict[str, int]:
    listing = subprocess.check_output(["arm-none-eabi-size", "-A", program], text=True)
    return {name: int(size) for name, size in re.findall(r"^(\.\w+) +(\d+)", listing, re.MULTILINE)}


def measured(folder: Path, what: str, programs: str = "minimal calls conformance instructions") -> int:
    """The greatest figure that these programs printed as `measured WHAT ... NUMBER`."""
    lines = "".join((folder / f"{program}.out").read_text() for program in programs.split())
    return max(int(figure) for figure in re.findall(rf"^measured {what}\b.* (\d+)$", lines, re.MULTILINE))


def main(folder: Path) -> int:
    minimal, digits = section_bytes(folder / "minimal.elf"), section_bytes(folder / "digits.elf")
    digits_flash = sum(digits.get(name, 0) for name in (".vectors", ".library", ".text", ".data"))
    digits_ram = sum(digits.get(name, 0) for name in (".stack", ".data", ".bss"))
    rows = [
        ("flash: context, views, coherence and a C backend", minimal[".library"], 12 * KIB),
        ("flash: the example, without its weights and images", digits_flash, 48 * KIB),
        ("RAM: the example, with its stack and its accelerator", digits_ram, 32 * KIB),
        ("stack: the deepest call", measured(folder, "stack"), 2 * KIB),
        ("tables: 16 tensors on two devices", measured(folder, "tables"), 4 * KIB),
        ("instructions: a 32x32x32 f32 matmul", measured(folder, "matmul"), 125_000),
        ("instructions: a replayed add of 1024 floats", measured(folder, "add"), 6_000),
    ]
    print(f"{'Cortex-M4; sizes in bytes':54}{'used':>8}{'budget':>9}")
    for what, used, budget in rows:
        print(f"{what:54}{used:8,}{budget:9,}{'  OVER' if used > budget else ''}")
    return any(used > budget for _, used, budget in rows)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
