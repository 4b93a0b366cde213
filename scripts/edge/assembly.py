"""Reads each compiler's listing of one kernel: its registers, its use of memory for them, and its loops."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from packages import Failure

# A loop with less arithmetic than this is not hot.
LEAST_ARITHMETIC = 4
SUMMING_ARITHMETIC = 16
# A loop around one with this much only feeds it.
MUCH_ARITHMETIC = 32


@dataclass(frozen=True)
class Loop:
    """Static counts, with all of the body's branches. `slots` are the cycles that issuing it takes."""

    slots: int = 0
    f32: int = 0
    f16: int = 0
    dots: int = 0
    multiplies: int = 0
    loads: int = 0
    # To global memory.
    stores: int = 0

    @property
    def arithmetic(self) -> int:
        """Integer multiplies count only where they are the work, since addresses need them too."""
        return max(self.f32 + self.f16 + self.dots, self.multiplies)

    @property
    def share(self) -> float:
        return self.arithmetic / self.slots


@dataclass(frozen=True)
class Figures:
    instructions: int
    registers: int
    occupancy: str
    # The instructions that move spilled registers or private arrays; for Intel, the bytes that those take.
    spills: int
    # The hottest first.
    loops: list[Loop]


def field(pattern: str, text: str) -> int:
    if not (found := re.search(pattern, text)):
        raise Failure(f"the compiler's listing has changed: nothing in it matches '{pattern}'")
    return int(found[1])


def kinds(line: str, **patterns: str) -> Counter[str]:
    return Counter(kind for kind, pattern in patterns.items() if re.search(pattern, line))


def hot_loops(
    lines: list[str], spans: list[tuple[int, int]], count: Callable[[str], Counter[str]]
) -> list[Loop]:
    # Several jumps back to one place are one loop.
    ends = dict(sorted(spans))
    counts = [count(line) for line in lines]
    loops = {span: Loop(**sum(counts[span[0] : span[1] + 1], Counter[str]())) for span in ends.items()}

    def feeds_another(outer: tuple[int, int]) -> bool:
        inside = [loops[s] for s in loops if s != outer and outer[0] <= s[0] and s[1] <= outer[1]]
        return any(loop.arithmetic >= min(MUCH_ARITHMETIC, loops[outer].arithmetic / 3) for loop in inside)

    hot = [
        loop
        for span, loop in loops.items()
        if loop.arithmetic >= LEAST_ARITHMETIC and not feeds_another(span)
    ]
    # Beside a loop that sums, one that stores results is an epilogue: it has few turns, however long it is.
    if any(not loop.stores and loop.arithmetic >= SUMMING_ARITHMETIC for loop in hot):
        hot = [loop for loop in hot if not loop.stores]
    hot.sort(key=lambda loop: (-loop.arithmetic, loop.slots))
    return [loop for loop in hot if 2 * loop.arithmetic >= hot[0].arithmetic]


def jumps_back(lines: list[str], jump: str) -> list[tuple[int, int]]:
    labels = {line.split(":")[0]: k for k, line in enumerate(lines) if re.match(r"\w+:", line)}
    targets = [(k, found[1]) for k, line in enumerate(lines) if (found := re.search(jump, line))]
    return [(labels[label], k) for k, label in targets if labels.get(label, k) < k]


def mali(listing: str, loops: list[Loop]) -> Figures:
    spills = field(r"(\d+):\d+ spills:fills", listing) + field(r"\d+:(\d+) spills:fills", listing)
    return Figures(
        instructions=field(r"shader: (\d+) instrs", listing),
        registers=field(r"(\d+) registers used", listing),
        occupancy="full" if field(r"(\d+) threads", listing) == 2 else "half",
        spills=spills + len(re.findall(r"@(?:load|store)_scratch", listing)),
        loops=loops,
    )


def mali_kinds(line: str) -> Counter[str]:
    return kinds(
        line,
        f32=r"FMA\.f32",
        f16=r"FMA\.v2f16",
        dots=r"IDP",
        multiplies=r"IMUL",
        loads=r"LOAD|LD_|TEX",
        stores=r"STORE(?!\S*\.(force|tl|wls))",
    )


def valhall(listing: str) -> Figures:
    lines = re.findall(r"^   [A-Z].*", listing, re.MULTILINE)
    if not lines:
        raise Failure("the compiler's listing has changed: it has no Valhall instructions")
    jumps = [(k, re.search(r"BRANCH.*offset:-(\d+)", line)) for k, line in enumerate(lines)]
    spans = [(k + 1 - int(found[1]), k) for k, found in jumps if found]
    return mali(listing, hot_loops(lines, spans, lambda line: mali_kinds(line) + Counter(slots=1)))


def bifrost(listing: str) -> Figures:
    """A slot is a tuple: an instruction for the multiplier (*), and one for the adder (+)."""
    lines = re.findall(r"^(?:clause_\d+:|    [*+][A-Z]).*", listing, re.MULTILINE)
    if not lines:
        raise Failure("the compiler's listing has changed: it has no Bifrost instructions")
    spans = jumps_back(lines, r"(?:BRANCH|JUMP).*(clause_\d+)")
    return mali(listing, hot_loops(lines, spans, lambda line: mali_kinds(line) + kinds(line, slots=r"^ +\*")))


def adreno(listing: str) -> Figures:
    """An instruction can repeat, and can be followed by idle slots."""

    def count(line: str) -> Counter[str]:
        if re.match(r"\w+:", line):
            return Counter()
        extra = {name: int(times) for name, times in re.findall(r"\((rpt|nop)(\d)\)", line)}
        once = kinds(
            line,
            slots="",
            f32=r"mad\.f32",
            f16=r"mad\.f16",
            dots=r"dp[24]acc",
            multiplies=r"(mad|mul)\.[su]\d|mull\.",
            loads=r"\b(ld[glpc]|ldib|isam)\b",
            stores=r"\b(stg|stib)\b",
        )
        repeated = Counter({kind: 1 + extra.get("rpt", 0) for kind in once})
        return repeated + Counter(slots=extra.get("nop", 0))

    code = listing.partition("Native code")[2]
    lines = [line for line in code.splitlines()[1:] if line and line[0] not in ";@"]
    return Figures(
        instructions=field(r"(\d+) instr,", code),
        registers=max(4 * field(r"(\d+) full", code), 2 * field(r"(\d+) half", code)),
        occupancy=f"{field(r'([0-9]+) max_waves', code)} waves",
        spills=len(re.findall(r"\b(?:ldp|stp)\.", code)),
        loops=hot_loops(lines, jumps_back(lines, r"#(l\d+)"), count),
    )


def intel(listing: str) -> Figures:
    """A thread's registers, of eight words each, are shared among the work-items that are its lanes."""

    def count(line: str) -> Counter[str]:
        # The first type on a line is the result's.
        patterns = {
            "f32": r" mad [^:]*:f ",
            "f16": r" mad [^:]*:hf ",
            "multiplies": r" (mad|mul) [^:]*:u?[dw] ",
        }
        # Surface 0xFE is local memory.
        patterns["stores"] = r" send(?!.*0x\w{6}FE |.*scratch).* write"
        return kinds(line, slots=r"^(?!\w+:)", dots=" dp4a ", loads=" send", **patterns)

    code, _, description = listing.partition("@description")
    lines = [line for line in code.splitlines() if line.strip() and not line.startswith("//")]
    lanes = field(r"simd_size: +(\d+)", description)
    spans = jumps_back(lines, r"\b(?:while|jmpi|goto)\b.* (\w+) +//")
    return Figures(
        instructions=field(r"instCount (\d+)", code),
        registers=field(r"grf_count: +(\d+)", description) * 8 // lanes,
        occupancy=f"SIMD{lanes}",
        spills=sum(map(int, re.findall(r"usage: +\w+\s+size: +(\d+)", description))),
        loops=hot_loops(lines, spans, count),
    )
