"""How a row of the sweep is checked and timed."""

import argparse
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from binding import NEW, Context
from race import Call
from sweep_peers import Form, Work
from sweep_report import GOAL
from values import NUMPY, Blocks, dtype_of

# A short timing is easily disturbed, on either side. So a quick row is timed twice, or more if it misses the goal.
LEAST_ATTEMPTS, MOST_ATTEMPTS = 2, 4


class Sweep:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.cx = options, Context(options.device, threads=options.threads)
        self.clock = time.thread_time if options.busy else time.perf_counter

    def seconds(self, call: Call, finish: Call = lambda: None) -> float:
        """The median time of a call that has run before, over batches that last a fifth of the time or more."""
        calls, samples, spent = 1, list[float](), 0.0
        while spent < self.options.seconds or not samples:
            start = self.clock()
            for _ in range(calls):
                call()
            finish()
            taken = self.clock() - start
            if taken < self.options.seconds / 5:
                calls *= 2
            else:
                samples.append(taken / calls)
                spent += taken
        return statistics.median(samples)

    def place(self, value: Any) -> Any:
        """A tensor with an array's values and strides. Other arguments pass through."""
        if isinstance(value, list):
            return list(map(self.place, value))
        if not isinstance(value, np.ndarray):
            return self.cx.tensor(value) if isinstance(value, Blocks) else value
        strides = [stride // value.itemsize for stride in value.strides]
        span = 1 + sum((size - 1) * stride for size, stride in zip(value.shape, strides, strict=True))
        memory = self.cx.tensor(
            np.lib.stride_tricks.as_strided(value.view(f"V{value.itemsize}"), [span], [value.itemsize]).view(
                value.dtype
            )
        )
        view = self.cx.view(memory, {"dtype": dtype_of(value), "shape": value.shape, "strides": strides})
        self.cx.release(memory)
        return view

    @contextmanager
    def ours(self, name: str, work: Work, destination: Any) -> Iterator[tuple[Call, Any]]:
        """The replay of an op's recording, and its result."""
        cx = self.cx
        with cx.scope():
            args = list(map(self.place, work.args))
            for at in work.constants:
                cx.set_kind(args[at], "kind_constant")
            if cx.lib.functions[name][1][1][1] == "dst":
                args.insert(0, NEW if destination is None else self.place(destination))
            recording, (result,) = cx.record(lambda: [cx.bind(name, *args)()])
            try:
                yield cx.bind("replay", recording), result
            finally:
                cx.release_recording(recording)

    def row(self, name: str, dtype: str, form: Form, work: Work) -> dict[str, Any]:
        """Checks our result, and times it beside the fastest peer."""
        title = f"{name} {dtype}, {form.name}" + (f", {work.variant}" if work.variant else "")
        threads, expected, destination = self.options.threads, work.expected, work.before
        # A peer's threads may spin, so they end before anything else is timed.
        timings = []
        for peer in work.peers:
            call = peer.prepare(threads)
            result = call()
            expected = peer.view(result) if expected is None else expected
            timings.append((self.seconds(call), peer))
            del call
        if destination is None and not isinstance(expected, Blocks):
            kind = NUMPY[work.dtype or ("bool" if expected.dtype == np.bool_ else dtype)]
            destination = form.empty(kind, expected.shape)
        theirs, peer = min(timings, key=lambda timing: timing[0])
        with self.ours(name, work, destination) as (replay, result):
            replay()
            check(title, self.cx.numpy(result), expected, work.tolerance)
            ours = self.seconds(replay, self.cx.bind("finish"))
            for attempts in range(1, MOST_ATTEMPTS):
                if (attempts < LEAST_ATTEMPTS or ours > GOAL * theirs) and ours < self.options.seconds:
                    theirs = min(theirs, self.seconds(peer.prepare(threads)))
                    ours = min(ours, self.seconds(replay, self.cx.bind("finish")))
        return {"name": title, "op": name, "ours": ours, "peer": peer.name, "theirs": theirs}


def check(title: str, actual: Any, expected: Any, tolerance: float) -> None:
    """Raises unless integers are equal, and floats are within their type's rounding in the L2 norm."""
    tolerance = max(tolerance, {"f32": 1e-4, "f16": 3e-3, "bf16": 2e-2}.get(dtype_of(actual), 0))
    actual, expected = (
        np.asarray(x.values if isinstance(x, Blocks) else x, np.float64) for x in (actual, expected)
    )
    if (
        actual.shape != expected.shape
        or not np.square(actual - expected).sum() <= tolerance**2 * np.square(expected).sum()
    ):
        raise ArithmeticError(f"{title}: the result is wrong")
