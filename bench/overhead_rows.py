"""What a tiny op costs, and how that cost grows with the size of a program."""

import ctypes
import statistics
import time
from typing import Any

import numpy as np
from binding import NEW
from race import Call, Contender, race
from session import Row, Session, check

TINY, STREAM = 16, 100
SIZES = (100, 1000, 10_000)
# The sizes cannot be alive at once, so they are measured one after another, this many times over.
PASSES = 5
# The goals of a tiny op: its nanoseconds on the host, and the microseconds that it may add to a GPU's raw launch.
# A launch on a CPU's driver has no goal, since its cost is the driver's copying of the arguments.
LAUNCH_GOALS = {"eager": (250, 1), "replayed": (150, 0.3)}


def native(s: Session, name: str, *args: Any) -> Call:
    function = getattr(s.native, name)
    function.restype = ctypes.c_bool

    def call() -> None:
        if function(*args):
            raise RuntimeError(f"a call in {name} failed")

    return call


def time_raw_launches(s: Session, row: Row, name: str, a: np.ndarray, outputs: int, arguments: int) -> None:
    """Enters a stream of additions through the driver alone, with and without a group size.

    Each of its `outputs` has a kernel object, and each launch first sets this many `arguments`.
    """
    raw, x, items = s.raw, s.raw.upload(a), ctypes.c_size_t(a.size)
    buffers = [[raw.allocate(a.nbytes), x, x] for _ in range(outputs)]
    kernels = (ctypes.c_void_p * STREAM)(*raw.kernels("add", 1, buffers) * (STREAM // outputs))
    entries = raw.driver.clSetKernelArg, raw.driver.clEnqueueNDRangeKernel
    handles = raw.queue, kernels, (ctypes.c_void_p * 3)(*buffers[0])
    for group in (None, ctypes.byref(items)):
        stream = native(s, "launch_many", *entries, *handles, arguments, items, group, STREAM)
        stream()
        check(raw.download(buffers[-1][0], a.shape), a + a)
        s.enter(row.others, name, Contender(stream, raw.finish, STREAM))


def launches(s: Session) -> None:
    for how, (host_nanoseconds, extra_microseconds) in LAUNCH_GOALS.items():
        if not s.wants(title := f"tiny add, {how}"):
            continue
        # A fraction of a microsecond between two noisy figures shows only after many turns.
        with s.row(title, patience=s.by_kind(10, 10, 1)) as row:
            cx, a = s.cx, s.random(TINY)
            x, sums = cx.tensor(a), [cx.empty("f32", [TINY]) for _ in range(STREAM)]
            recording, _ = cx.record(lambda cx=cx, x=x, sums=sums: [cx.add(total, x, x) for total in sums])
            count = STREAM
            if how == "replayed":
                stream = cx.bind("replay", recording)
            else:
                # On the host, Python's own call would show beside only 100 ops.
                count *= s.by_kind(1, 1, 10)
                stream = native(s, "add_many", cx.pointer, sums[0], x, x, count)
            stream()
            check(cx.numpy(sums[0]), a + a)
            s.leaving.callback(cx.release_recording, recording)
            s.enter(row.ours, how, Contender(stream, cx.bind("finish"), count))
            if s.kind != "host" and how == "eager":
                time_raw_launches(s, row, "raw OpenCL", a, outputs=1, arguments=3)
            elif s.kind != "host":
                time_raw_launches(s, row, "raw OpenCL", a, outputs=STREAM, arguments=0)
                time_raw_launches(s, row, "raw, with one kernel", a, outputs=1, arguments=0)
        if s.kind == "host":
            limit = f"{host_nanoseconds} ns"
            row.others[limit], row.goals[limit] = host_nanoseconds * 1e-9, 1
        elif s.kind == "gpu":
            limit = f"raw + {extra_microseconds:g} µs"
            row.others[limit], row.goals[limit] = row.others["raw OpenCL"] + extra_microseconds * 1e-6, 1


def add_among(s: Session, count: int) -> float:
    """The seconds to add into a new tensor and release it, while `count` others are alive."""
    cx, a = s.cx, s.random(TINY)
    alive = [cx.tensor(a) for _ in range(2 * count)]
    # Releasing every other one leaves the pool in pieces.
    for tensor in alive[1::2]:
        cx.release(tensor)
    check(cx.numpy(cx.add(NEW, alive[0], alive[-2])), a + a)
    stream = native(s, "add_and_release_many", cx.pointer, alive[0], alive[-2], STREAM)
    contender = Contender(stream, cx.bind("finish"), STREAM)
    race([contender], s.options.seconds / PASSES)
    return contender.seconds


def end_recording(s: Session, count: int) -> float:
    """The seconds that ending a recording takes for each of its ops, half of which fuse away."""
    cx, a = s.cx, s.random(TINY)
    expected, x = a, cx.tensor(a)
    cx.record_begin()
    value = x
    for _ in range(count // 2):
        expected = np.exp(expected + a) / np.exp(expected + a).sum()
        value = cx.softmax(NEW, cx.add(NEW, value, x), 0)
    end = cx.bind("record_end", [value], 1)
    start = time.perf_counter()
    recording = end()
    seconds = time.perf_counter() - start
    cx.replay(recording)
    check(cx.numpy(value), expected)
    cx.release_recording(recording)
    return seconds / count


def scaling(s: Session) -> None:
    for title, measure in {
        "add among {} tensors": add_among,
        "ending a recording of {} ops, per op": end_recording,
    }.items():
        if not s.wants(title.format(SIZES[-1])):
            continue
        times: dict[int, list[float]] = {count: [] for count in SIZES}
        for count in SIZES * (PASSES if s.options.seconds else 1):
            with s.cx.scope():
                times[count].append(measure(s, count))
        for count in SIZES[1:]:
            with s.row(title.format(count)) as row:
                row.ours["eager"] = statistics.median(times[count])
                row.others[f"with {SIZES[0]}"] = statistics.median(times[SIZES[0]])
                row.goals[f"with {SIZES[0]}"] = 0.5


SECTIONS = [launches, scaling]
