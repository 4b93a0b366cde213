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


def total(program: Path, sections: str) -> int:
    sizes = section_bytes(program)
    return sum(sizes.get(name, 0) for name in sections.split())


def measured(folder: Path, what: str) -> int:
    """The greatest figure that a program printed as `measured WHAT ... NUMBER`."""
    programs = ["minimal", "calls", "conformance", "instructions"]
    lines = "".join((folder / f"{program}.out").read_text() for program in programs)
    return max(int(figure) for figure in re.findall(rf"^measured {what}\b.* (\d+)$", lines, re.MULTILINE))


def main(folder: Path) -> int:
    terse, flash, ram = folder / "terse", ".vectors .library .text .data", ".stack .data .bss"
    # What, its cost, its goal, and the limit that holds where the goal is not met.
    rows = [
        (
            "flash: context, views, coherence, a C backend",
            total(folder / "minimal.elf", ".library"),
            12 * KIB,
            31 * KIB,
        ),
        ("flash: the same, terse", total(terse / "minimal.elf", ".library"), 12 * KIB, 23 * KIB),
        (
            "flash: the example, without weights and images",
            total(folder / "digits.elf", flash),
            48 * KIB,
            73 * KIB,
        ),
        ("flash: the same, terse", total(terse / "digits.elf", flash), 48 * KIB, 57 * KIB),
        ("RAM: the example, with stack and accelerator", total(folder / "digits.elf", ram), 32 * KIB, None),
        ("stack: the deepest call", measured(folder, "stack"), 2 * KIB, None),
        ("tables: 16 tensors on two devices", measured(folder, "tables"), 4 * KIB, None),
        ("instructions: a 32x32x32 f32 matmul", measured(folder, "matmul"), 125_000, None),
        ("instructions: a replayed add of 1024 floats", measured(folder, "add"), 6_000, None),
    ]
    print(f"{'Cortex-M4; sizes in bytes':48}{'used':>9}{'goal':>9}{'limit':>9}")
    for what, used, goal, limit in rows:
        verdict = "  OVER THE LIMIT" if used > (limit or goal) else "  misses the goal" if used > goal else ""
        print(f"{what:48}{used:9,}{goal:9,}{limit or goal:9,}{verdict}")
    return any(used > (limit or goal) for _, used, goal, limit in rows)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
