"""Holds the inner loops of an AArch64 listing to static estimates: `inner_loops.py LLVM_MCA LISTING`.

No loop that multiplies and adds, in a kernel of SPILL_FREE, may touch the stack. And each main loop of a GEMM
microkernel must reach LEAST_SHARE of a core's peak in llvm-mca's model, where every load hits the first cache.
"""

import contextlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

SPILL_FREE = ("depthwise", "microkernel", "gemv")
GEMM = "pipelined"
LEAST_SHARE = 0.70
# For each instruction and core, those that the core can start in a cycle, on 128 bits. LLVM models the
# Cortex-A76 as an A57, so its twin, the Neoverse N1, stands for it. Neither it nor the A55 has smmla.
PEAKS = {
    "fmla": {"cortex-a55": 1, "neoverse-n1": 2},
    "sdot": {"cortex-a55": 1, "neoverse-n1": 2},
    "smlal": {"cortex-a55": 1, "neoverse-n1": 1},
    "smmla": {"neoverse-n2": 2},
}
# One reads rows of a matrix, and one the windows of an image.
MAIN_LOOPS = 2
ITERATIONS = 20


class Loop(NamedTuple):
    function: str
    lines: list[str]

    def count(self, mnemonic: str) -> int:
        return sum(bool(re.match(rf"{mnemonic}2?\s+v", line)) for line in self.lines)

    def stack_accesses(self) -> int:
        return sum(bool(re.search(r"\[(sp|x29)\b", line)) for line in self.lines)


def is_loop(lines: list[str]) -> bool:
    """Whether control can pass from the first line to the last. A branch back may also just share some code."""
    reached, targets = True, set()
    for line in lines[:-1]:
        reached |= line.removesuffix(":") in targets
        if reached:
            targets.add(line.split()[-1])
        reached &= line.split()[0] not in ("b", "br", "ret")
    return reached


def innermost_loops(listing: str) -> Iterator[Loop]:
    """Each loop from a label to a branch back to it, with no other inside."""
    function, lines = "", list[str]()
    for line in map(str.strip, listing.splitlines()):
        if symbol := re.match(r"(_[RZ]\S+):", line):
            function, lines = symbol[1], []
        elif re.match(r"[a-z]|\.LBB", line):
            lines.append(line)
            label = line.split()[-1] + ":"
            if label.startswith(".LBB") and label in lines and is_loop(body := lines[lines.index(label) :]):
                yield Loop(function, body)
                lines = []


def cycles(mca: str, loop: Loop, core: str) -> float:
    code = "\n".join(loop.lines)
    if core == "cortex-a55":
        # The model starts two fmla a cycle, which the core cannot. It has the timing of both right for sdot.
        code = re.sub(r"fmla(\s+v\d+\.4s, v\d+)\.4s, (v\d+)\.s", r"sdot\1.16b, \2.4b", code)
    options = [
        "-mtriple=aarch64",
        f"-mcpu={core}",
        f"-iterations={ITERATIONS}",
        "-all-views=0",
        "-summary-view",
    ]
    summary = subprocess.check_output([mca, *options], input=code, text=True)
    return int(re.findall(r"Total Cycles: +(\d+)", summary)[0]) / ITERATIONS


def spills(loops: list[Loop]) -> Iterator[str]:
    for module in SPILL_FREE:
        found = [loop for loop in loops if module in loop.function and any(map(loop.count, PEAKS))]
        print(f"{module}: {len(found)} inner loops")
        if not found:
            yield f"{module} has no inner loop"
        for loop in filter(Loop.stack_accesses, found):
            yield f"a loop of {loop.function} has {loop.stack_accesses()} stack accesses"


def slow_loops(mca: str, loops: list[Loop]) -> Iterator[str]:
    for mnemonic, peaks in PEAKS.items():
        found = [loop for loop in loops if GEMM in loop.function and loop.count(mnemonic)]
        # The others are for the last rows, and for the end of K.
        most = max((loop.count(mnemonic) for loop in found), default=0)
        main_loops = [loop for loop in found if loop.count(mnemonic) == most]
        if len(main_loops) < MAIN_LOOPS:
            yield f"the GEMM has {len(main_loops)} main loops of {mnemonic}, not {MAIN_LOOPS}"
            continue
        for core, peak in peaks.items():
            share = most / peak / max(cycles(mca, loop, core) for loop in main_loops)
            print(f"{mnemonic:6}{core:12}{share:5.0%} of the peak")
            if share < LEAST_SHARE:
                yield f"a loop of {mnemonic} reaches {share:.0%} of the peak of a {core}"


def faults(mca: str, listing: str) -> list[str]:
    loops = list(innermost_loops(listing))
    return [*spills(loops), *slow_loops(mca, loops)]


def check_the_check(mca: str) -> None:
    """It must find a spill, a loop that waits for its one sum, and a loop that is missing."""
    loop = ".LBB0_1:\n ldr q1, [sp, #16]\n fmla v0.4s, v1.4s, v2.s[0]\n b.ne .LBB0_1\n"
    with contextlib.redirect_stdout(None):
        found = "\n".join(faults(mca, f"_ZN11microkernel9pipelined:\n{loop}" * MAIN_LOOPS))
    for fault in (
        "1 stack accesses",
        "peak of a cortex-a55",
        "peak of a neoverse-n1",
        "0 main loops of sdot",
    ):
        assert fault in found, f"the check missed: {fault}"


if __name__ == "__main__":
    check_the_check(sys.argv[1])
    sys.exit("\n".join(faults(sys.argv[1], Path(sys.argv[2]).read_text())) or None)
