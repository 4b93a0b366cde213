"""One run of the benchmark: the device, how work is checked and timed, and the ceilings."""

import ctypes
import os
import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from binding import BUILD, Context
from race import Call, Contender, race
from raw_opencl import RawOpenCl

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
    # The work around a model, which the docs show apart from single ops.
    is_pipeline: bool = False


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
        # The current row's work: where each time goes, under what name, and how it is taken.
        self.entries: list[tuple[dict[str, float], str, Contender]] = []
        self.leaving = ExitStack()
        # The rate that each ceiling reached beside each row.
        self.rates: dict[str, list[float]] = {"bandwidth": [], "FMA": []}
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
    def row(self, name: str, amount: float = 0, unit: str = "", patience: float = 1) -> Iterator[Row]:
        """At its end, times all that was entered, for `patience` times the usual time; then releases the row's memory."""
        row, self.entries = Row(name, amount, unit), []
        with self.cx.scope(), self.leaving:
            yield row
            self.time_entries(patience)
        for ceiling, rates in self.rates.items():
            if seconds := row.others.get(f"{ceiling} ceiling"):
                rates.append(row.amount / seconds)
        if self.kind != "host":
            self.raw.release_buffers()
        self.rows.append(row)
        self.options.progress(row)

    @contextmanager
    def pipeline(self, name: str, patience: float = 1) -> Iterator[Row]:
        with self.row(name, patience=patience) as row:
            row.is_pipeline = True
            yield row

    def enter(self, times: dict[str, float], name: str, contender: Contender) -> None:
        """Has `times[name]` measured when the row ends. Of several under one name, the fastest counts."""
        self.entries.append((times, name, contender))

    def time_entries(self, patience: float = 1) -> None:
        race([contender for _, _, contender in self.entries], self.options.seconds * patience)
        for times, name, contender in self.entries:
            times[name] = min(contender.seconds, times.get(name, contender.seconds))
        self.entries = []

    @cached_property
    def noise(self) -> np.ndarray:
        return self.rng.random(self.count + 4096, np.float32) * 2 - 1

    def random(self, *shape: int) -> np.ndarray:
        """Floats from -1 to 1. Large tensors are windows on one array, since making them is slow."""
        count, start = int(np.prod(shape)), int(self.rng.integers(256)) * 16
        if count < 1 << 22 or count > self.count:
            return self.rng.random(shape, np.float32) * 2 - 1
        return self.noise[start : start + count].reshape(shape)

    def record(self, build: Call, tune_seconds: float = 0) -> Iterator[tuple[str, Call, Any]]:
        """The name, replay and result of a recording of `build`; then, if the run tunes, those of a tuned one."""
        cx = self.cx
        for how in ["replayed", *["tuned"] * (tune_seconds > 0 and self.kind != "host")]:
            recording, (result,) = cx.record(lambda: [build()])
            self.leaving.callback(cx.release_recording, recording)
            if how == "tuned":
                cx.tune(recording, round(tune_seconds * 1000), None, None)
            yield how, cx.bind("replay", recording), result

    def time_ours(
        self, row: Row, build: Call, verify: Callable[[np.ndarray], None], tunable: bool = False
    ) -> None:
        """Records `build`, which returns its result; checks that, and enters its replay."""
        for how, replay, result in self.record(build, self.options.tune * tunable):
            replay()
            verify(self.cx.numpy(result))
            self.enter(row.ours, how, Contender(replay, self.cx.bind("finish")))

    def time_eager(self, row: Row, result: Any, call: Call, verify: Callable[[np.ndarray], None]) -> None:
        call()
        verify(self.cx.numpy(result))
        self.enter(row.ours, "eager", Contender(call, self.cx.bind("finish")))

    def time_ceiling(self, row: Row, name: str) -> None:
        """Enters the "bandwidth" or "FMA" ceiling, scaled to the row's amount of work."""
        ceiling = self.bandwidth if name == "bandwidth" else self.flops
        scaled = Contender(ceiling.call, ceiling.finish, ceiling.repeats / row.amount)
        self.enter(row.others, f"{name} ceiling", scaled)

    def fastest(self, kernels: list[Contender]) -> Contender:
        """The best of a ceiling's kernels."""
        race(kernels, self.options.seconds)
        return min(kernels, key=lambda kernel: kernel.seconds)

    def ceilings(self) -> dict[str, float]:
        """Each ceiling's median rate over the rows."""
        keys = {"bandwidth": "bandwidth", "FMA": "flops"}
        return {keys[name]: statistics.median(rates) for name, rates in self.rates.items() if rates}

    @cached_property
    def bandwidth(self) -> Contender:
        """The fastest plain addition of large arrays. Its repeats are the bytes that it reads and writes."""
        # Two windows on the same noise would share their cache lines.
        a, b = self.random(self.count), self.random(self.count).copy()
        if self.kind == "host":
            total = np.zeros_like(a)
            arrays = [array.ctypes.data_as(ctypes.c_void_p) for array in (total, a, b)]
            call = partial(self.native.host_add, *arrays, ctypes.c_size_t(a.size), self.options.threads)
            call()
            best = Contender(call, repeats=3 * a.nbytes)
        else:
            raw = self.raw
            buffers = raw.keep([raw.allocate(a.nbytes), raw.upload(a), raw.upload(b)])
            launches = [partial(raw.launch, raw.kernel("add", n, buffers), a.size // n) for n in (4, 16)]
            best = self.fastest([Contender(launch, raw.finish, 3 * a.nbytes) for launch in launches])
            total = raw.download(buffers[0], a.shape)
        check(total[::61], a[::61] + b[::61])
        return best

    @cached_property
    def flops(self) -> Contender:
        """The fastest loop of multiply-adds in registers. Its repeats are its float operations."""
        if self.kind == "host":
            mean, loop = ctypes.c_float(), self.native.host_multiply_add
            loop.restype = ctypes.c_size_t
            call = partial(loop, ctypes.byref(mean), ctypes.c_float(0.75), self.options.threads)
            operations = call()
            check(mean.value, 3)
            return Contender(call, repeats=operations)
        raw, factors, kernels = self.raw, self.random(1 << 21 if self.kind == "gpu" else 1 << 16) / 2, []
        total, source = raw.keep([raw.allocate(factors.nbytes), raw.upload(factors)])
        for width in (1, 4) if self.kind == "gpu" else (8, 16):
            kernel = raw.kernel("multiply_add", width, [total, source, source])
            launch = partial(raw.launch, kernel, factors.size // width)
            launch()
            check(raw.download(total, factors.shape), 12 * factors / (1 - factors))
            kernels.append(Contender(launch, raw.finish, 2 * 12 * 2048 * factors.size))
        return self.fastest(kernels)


def processor() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else "the host"


def others_cpu_seconds() -> float:
    """The processor time that other processes have used since the machine started."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])
