"""One run of the benchmark: the device, how work is checked and timed, and the ceilings."""

import ctypes
import os
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from binding import BUILD, Context
from raw_opencl import RawOpenCl

Call = Callable[[], Any]
KINDS = ("gpu", "cpu", "host")


@dataclass
class Row:
    """One piece of work. Times are seconds; a ceiling's is how long the work would take at that rate."""

    name: str
    # Bytes or operations in the work, and their unit for each nanosecond; or no unit, to show the time.
    amount: float = 0
    unit: str = ""
    # Ours: "replayed" is the one that goals count, and "eager" and "tuned" may stand beside it.
    ours: dict[str, float] = field(default_factory=dict)
    others: dict[str, float] = field(default_factory=dict)
    # The least ratio of our speed to another's that we aim for.
    goals: dict[str, float] = field(default_factory=dict)
    note: str = ""


def check(actual: Any, expected: Any, tolerance: float = 1e-4) -> None:
    """Raises unless the relative L2 error is within the tolerance."""
    actual, expected = np.asarray(actual, np.float32), np.asarray(expected, np.float32)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    if actual.shape != expected.shape or not error <= tolerance:
        raise ArithmeticError(f"the result is wrong: its relative error is {error:.2g}")


class Session:
    def __init__(self, options: Any) -> None:
        self.options, self.rows = options, list[Row]()
        # The peers' versions, and why the missing ones are missing.
        self.versions, self.absent = dict[str, str](), dict[str, str]()
        self.cx, self.rng = Context("host", threads=options.threads), np.random.default_rng(1)
        self.native = ctypes.CDLL(str(BUILD / "bench_native.so"))
        self.kind, self.name, self.shares_memory = "host", f"{processor()}, {options.threads} threads", True
        if options.device == "opencl":
            # Without a cache, no earlier tuning counts as the default.
            self.cx.device = self.cx.opencl_open({"cache_folder": ""})
            self.cx.use(self.cx.device)
            self.raw = RawOpenCl(self.cx.query("opencl_get_handles", "opencl_handles", self.cx.device))
            own = self.cx.query("opencl_get_properties", "opencl_properties", self.cx.device)
            self.kind = "cpu" if own.kind == self.cx.lib.constants["opencl_cpu"] else "gpu"
            self.device_name, self.shares_memory = own.name.decode(), own.unified_memory
            self.name = f"{self.device_name}, {own.compute_units} units, {own.platform.decode()} {own.driver_version.decode()}"
        # Floats in a large tensor: several times what a cache holds.
        self.count = (options.mebibytes or (128 if self.shares_memory else 256)) << 18

    def wants(self, name: str) -> bool:
        return bool(re.search(self.options.only, name))

    def wants_peer(self, name: str) -> bool:
        return bool(re.search(self.options.peers, name, re.IGNORECASE))

    def by_kind(self, gpu: Any, cpu: Any, host: Any) -> Any:
        return (gpu, cpu, host)[KINDS.index(self.kind)]

    @contextmanager
    def row(self, name: str, amount: float = 0, unit: str = "") -> Iterator[Row]:
        """Keeps the row once it is measured, and releases the memory that it used."""
        row = Row(name, amount, unit)
        with self.cx.scope():
            yield row
        if self.kind != "host":
            self.raw.release_buffers()
        self.rows.append(row)
        self.options.progress(row)

    @cached_property
    def noise(self) -> np.ndarray:
        return self.rng.random(self.count + 4096, np.float32) * 2 - 1

    def random(self, *shape: int) -> np.ndarray:
        """Floats from -1 to 1. Large tensors are windows on one array, since making them is slow."""
        count, start = int(np.prod(shape)), int(self.rng.integers(256)) * 16
        if count < 1 << 22 or count > self.count:
            return self.rng.random(shape, np.float32) * 2 - 1
        return self.noise[start : start + count].reshape(shape)

    def time(self, call: Call, finish: Call = lambda: None, pick: Any = statistics.median) -> float:
        """The median seconds of a call, over batches that are long enough to hide the wait at their end."""

        def batch(calls: int) -> float:
            start = time.perf_counter()
            for _ in range(calls):
                call()
            finish()
            return time.perf_counter() - start

        # The threads of the last contender may still be spinning.
        time.sleep(self.options.seconds / 3)
        batch(1)
        calls = 1
        while (taken := batch(calls)) < 0.004:
            calls *= 2
        samples = max(5 if taken < 1 else 1, min(200, round(self.options.seconds / taken)))
        return pick(batch(calls) / calls for _ in range(samples))

    def time_ours(
        self, row: Row, build: Call, verify: Callable[[np.ndarray], None], tunable: bool = False
    ) -> None:
        """Records `build`, which returns its result; checks that, and times its replay."""
        cx = self.cx
        recording, (result,) = cx.record(lambda: [build()])
        replay = cx.bind("replay", recording)
        for how in ["replayed", *["tuned"] * (tunable and self.tunes)]:
            if how == "tuned":
                cx.tune(recording, round(self.options.tune * 1000), None, None)
            replay()
            verify(cx.numpy(result))
            row.ours[how] = self.time(replay, cx.bind("finish"))
        cx.release_recording(recording)

    def time_eager(self, row: Row, result: Any, call: Call, verify: Callable[[np.ndarray], None]) -> None:
        call()
        verify(self.cx.numpy(result))
        row.ours["eager"] = self.time(call, self.cx.bind("finish"))

    def best_time(self, call: Call) -> float:
        """For a ceiling, which a disturbance must not lower."""
        return self.time(call, self.raw.finish if self.kind != "host" else lambda: None, min)

    @property
    def tunes(self) -> bool:
        return self.options.tune > 0 and self.kind != "host"

    @cached_property
    def bandwidth(self) -> float:
        """Bytes read and written in a second, by the fastest plain addition of large arrays."""
        a, b, best = self.random(self.count), self.random(self.count), []
        if self.kind == "host":
            total = np.zeros_like(a)
            arrays = [ctypes.c_void_p(array.ctypes.data) for array in (total, a, b)]
            best.append(
                self.best_time(
                    partial(self.native.host_add, *arrays, ctypes.c_size_t(a.size), self.options.threads)
                )
            )
        else:
            buffers = [self.raw.allocate(a.nbytes), self.raw.upload(a), self.raw.upload(b)]
            for width in (4, 16):
                launch = partial(self.raw.launch, self.raw.kernel("add", width, buffers), a.size // width)
                best.append(self.best_time(launch))
            total = self.raw.download(buffers[0], a.shape)
        check(total[::61], a[::61] + b[::61])
        return 3 * a.nbytes / min(best)

    @cached_property
    def flops(self) -> float:
        """Float operations in a second, by the fastest loop of multiply-adds in registers."""
        if self.kind == "host":
            mean, loop = ctypes.c_float(), self.native.host_multiply_add
            loop.restype = ctypes.c_size_t
            call = partial(loop, ctypes.byref(mean), ctypes.c_float(0.75), self.options.threads)
            operations = call()
            check(mean.value, 3)
            return operations / self.best_time(call)
        factors = self.random(1 << 21 if self.kind == "gpu" else 1 << 16) / 2
        buffers, best = [self.raw.allocate(factors.nbytes), *[self.raw.upload(factors)] * 2], []
        for width in (1, 4) if self.kind == "gpu" else (8, 16):
            launch = partial(
                self.raw.launch, self.raw.kernel("multiply_add", width, buffers), factors.size // width
            )
            launch()
            check(self.raw.download(buffers[0], factors.shape), 12 * factors / (1 - factors))
            best.append(self.best_time(launch))
        return 2 * 12 * 2048 * factors.size / min(best)


def processor() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else "the host"


def others_cpu_seconds() -> float:
    """The processor time that other processes have used since the machine started."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])
