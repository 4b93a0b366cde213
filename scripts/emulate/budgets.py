"""Prints what the packaged models cost beside their budgets, and fails if one is over. `make size` runs it.

Its arguments are the `costs.txt` of each.
"""

import re
import sys
from pathlib import Path

COSTS = ["instructions", "code", "weights", "ram", "stack"]
# About 5% above what each takes, but for the stack, which is a promise. Only instructions are held on the other cores.
BUDGETS = {
    ("thumbv7em-none-eabihf", "keyword_spotting"): [4_950_000, 54_000, 30_400, 21_600, 2_048],
    ("thumbv7em-none-eabihf", "image_classification"): [17_400_000, 49_500, 85_000, 55_000, 2_048],
    ("thumbv7em-none-eabihf", "visual_wake_words"): [16_000_000, 59_000, 253_000, 150_000, 2_048],
    ("thumbv7em-none-eabihf", "anomaly_detection"): [530_000, 40_600, 284_000, 8_100, 2_048],
    ("cortex-m55", "keyword_spotting"): [1_820_000],
    ("cortex-m55", "image_classification"): [4_900_000],
    ("cortex-m55", "visual_wake_words"): [6_600_000],
    ("cortex-m55", "anomaly_detection"): [194_000],
    ("riscv32imac-unknown-none-elf", "keyword_spotting"): [12_600_000],
}


def main(paths: list[Path]) -> int:
    found = {(path.parents[2].name, path.parent.name): path.read_text() for path in paths}
    print(f"{'Compiled models, under QEMU':68}{'used':>11}{'budget':>11}")
    is_over = False
    for (target, model), budgets in BUDGETS.items():
        costs = dict(re.findall(r"^(\w+) (\d+)$", found[target, model], re.MULTILINE))
        for cost, budget in zip(COSTS, budgets, strict=False):
            used = int(costs[cost])
            is_over |= used > budget
            verdict = "  OVER THE BUDGET" if used > budget else ""
            print(f"{f'{cost}: {model}, {target}':68}{used:11,}{budget:11,}{verdict}")
    return is_over


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]]))
