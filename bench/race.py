"""Times several pieces of work in turns, so that a machine whose speed drifts slows them all alike."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Call = Callable[[], Any]

# A batch of calls is long enough to hide the wait at its end.
BATCH_SECONDS = 0.004
# A shorter batch than this is run twice, since the last contender has emptied the caches.
COLD_SECONDS = 0.05
FEWEST_TURNS = 5
# An OpenCL device keeps more than 32 MiB of released buffers only after a loop has asked for them again.
WARM_UP_ROUNDS = 3


@dataclass
class Contender:
    call: Call
    finish: Call = lambda: None
    # How many times one call does the work.
    repeats: float = 1
    least_seconds: float = BATCH_SECONDS
    calls: int = 1
    batch_seconds: float = 0
    samples: list[float] = field(default_factory=list)

    def batch(self, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            self.call()
        self.finish()
        return time.perf_counter() - start

    def calibrate(self) -> None:
        settle()
        for _ in range(WARM_UP_ROUNDS):
            self.batch(1)
        while (taken := self.batch(self.calls)) < self.least_seconds:
            self.calls *= 2
        self.batch_seconds = taken

    def take_turn(self) -> None:
        settle()
        if self.batch_seconds < COLD_SECONDS:
            self.batch(math.ceil(self.calls / 4))
        self.samples.append(self.batch(self.calls) / self.calls / self.repeats)

    @property
    def seconds(self) -> float:
        """The median time of doing the work once."""
        return statistics.median(self.samples)


def is_running(thread: Path) -> bool:
    try:
        return (thread / "stat").read_text().rpartition(") ")[2].startswith("R")
    except OSError:
        return False


def settle() -> None:
    """Waits, for a second at most, until the threads of the last contender have stopped spinning."""
    deadline = time.monotonic() + 1
    while sum(map(is_running, Path("/proc/self/task").iterdir())) > 1 and time.monotonic() < deadline:
        time.sleep(0.001)


def race(contenders: list[Contender], seconds: float) -> None:
    """Times each for about `seconds`. One with long batches takes fewer turns, spread over the whole race."""
    for contender in contenders:
        contender.calibrate()
    turns = [max(FEWEST_TURNS if seconds else 1, round(seconds / c.batch_seconds)) for c in contenders]
    schedule = [((turn + 0.5) / count, at) for at, count in enumerate(turns) for turn in range(count)]
    for _, at in sorted(schedule):
        contenders[at].take_turn()
