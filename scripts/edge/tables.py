"""The report's tables, in Markdown."""

import re
import statistics

from assembly import Loop
from capture import Kernel
from workloads import MATVEC

# The kernels of each workload.
Results = dict[str, list[Kernel]]

# Those of a program's constants that tell its variants apart.
SETTINGS = ["TILE_M", "TILE_N", "ITEM_M", "ITEM_N", "VECTORS", "DEPTH", "SPLITS", "SPAN"]


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def span(values: list[int]) -> str:
    return f"{min(values)} to {max(values)}" if len(set(values)) > 1 else "".join(map(str, set(values)))


def describe(loop: Loop) -> str:
    counts = {"f32": loop.f32, "f16": loop.f16, "dot": loop.dots, "imul": loop.multiplies, "load": loop.loads}
    return f"{loop.share:.0%} of {loop.slots}: " + ", ".join(f"{n} {name}" for name, n in counts.items() if n)


def kernel_table(kernels: list[Kernel]) -> str:
    rows = [
        [
            "kernel",
            "program",
            "settings",
            "launches",
            "items",
            "group",
            "size",
            "registers",
            "occupancy",
            "spills",
            "hot loops",
        ]
    ]
    for kernel in kernels:
        settings = re.findall(rf"^#define ({'|'.join(SETTINGS)}) (\d+)$", kernel.source, re.MULTILINE)
        row = [
            kernel.name,
            kernel.program,
            " ".join(map("=".join, settings)),
            str(len(kernel.launches) or ""),
        ]
        row += [span([launch[k] for launch in kernel.launches]) for k in (0, 1)]
        if figures := kernel.figures:
            row += [
                str(figures.instructions),
                str(figures.registers),
                figures.occupancy,
                str(figures.spills or ""),
            ]
            rows.append([*row, "; ".join(map(describe, figures.loops[:3]))])
        else:
            rows.append([*row, "", "", "", "", "DID NOT BUILD"])
    return table(rows)


def gemm_shares(kernels: list[Kernel], integers: bool = False) -> list[float]:
    """The arithmetic share of the hottest loop of each GEMM of floats, or of integers."""
    loops = [k.figures.loops[0] for k in kernels if "gemm" in k.entry and k.figures and k.figures.loops]
    return [loop.share for loop in loops if (loop.dots + loop.multiplies > loop.f32 + loop.f16) == integers]


def summary_table(results: dict[str, Results], compilers: dict[str, str]) -> str:
    def shares(values: list[float]) -> str:
        return f"{statistics.median(values):.0%} ({min(values):.0%} to {max(values):.0%})" if values else ""

    rows = [["GPU", "compiler", "programs that spill or use scratch", "FMA share of GEMM loops"]]
    rows[0] += ["share in integer GEMMs", "work-items of a 576×576 matrix-vector product"]
    for title, workloads in results.items():
        kernels = list({(k.program, k.entry): k for some in workloads.values() for k in some}.values())
        spilling = {k.program for k in kernels if k.figures and k.figures.spills}
        items = [items for k in workloads.get(MATVEC, []) for items, _ in k.launches]
        rows.append([title, compilers[title], f"{len(spilling)} of {len({k.program for k in kernels})}"])
        rows[-1] += [
            shares(gemm_shares(kernels)),
            shares(gemm_shares(kernels, True)),
            str(max(items, default="")),
        ]
    return table(rows)
