"""What a tiny op costs, and how that cost grows with the size of a program."""

import ctypes
import statistics
import time
from typing import Any

import numpy as np
from binding import NEW
from session import Call, Session, check

TINY, STREAM = 16, 100
SIZES = (100, 1000, 10_000)


def native(s: Session, name: str, *args: Any) -> Call:
    function = getattr(s.native, name)
    function.restype = ctypes.c_bool

    def call() -> None:
        if function(*args):
            raise RuntimeError(f"a call in {name} failed")

    return call


def raw_launch(s: Session, a: np.ndarray, arguments: int) -> float:
    """The seconds of one launch of an addition through the driver alone, with or without a group size."""
    raw = s.raw
    buffers = [raw.allocate(a.nbytes), *[raw.upload(a)] * 2]
    entries = raw.driver.clSetKernelArg, raw.driver.clEnqueueNDRangeKernel
    handles = raw.queue, raw.kernel("add", 1, buffers), (ctypes.c_void_p * 3)(*buffers)
    items, times = ctypes.c_size_t(a.size), []
    for group in (None, ctypes.byref(items)):
        stream = native(s, "launch_many", *entries, *handles, arguments, items, group, STREAM)
        stream()
        check(raw.download(buffers[0], a.shape), a + a)
        times.append(s.time(stream, raw.finish) / STREAM)
    return min(times)


def launches(s: Session) -> None:
    for how, allowance in {"eager": 1e-6, "replayed": 0.3e-6}.items():
        if not s.wants(title := f"tiny add, {how}"):
            continue
        with s.row(title) as row:
            cx, a = s.cx, s.random(TINY)
            x, sums = cx.tensor(a), [cx.empty("f32", [TINY]) for _ in range(STREAM)]
            recording, _ = cx.record(lambda cx=cx, x=x, sums=sums: [cx.add(total, x, x) for total in sums])
            stream = (
                cx.bind("replay", recording)
                if how == "replayed"
                else native(s, "add_many", cx.pointer, sums[0], x, x, STREAM)
            )
            stream()
            check(cx.numpy(sums[0]), a + a)
            row.ours[how] = s.time(stream, cx.bind("finish")) / STREAM
            cx.release_recording(recording)
            limit, seconds = "150 ns", 150e-9
            if s.kind != "host":
                row.others["raw OpenCL"] = raw_launch(s, a, 3 * (how == "eager"))
                limit, seconds = f"raw + {allowance * 1e6:g} µs", row.others["raw OpenCL"] + allowance
            row.others[limit], row.goals[limit] = seconds, 1


def add_among(s: Session, count: int) -> float:
    """The seconds to add into a new tensor and release it, while `count` others are alive."""
    cx, a = s.cx, s.random(TINY)
    alive = [cx.tensor(a) for _ in range(2 * count)]
    # Releasing every other one leaves the pool in pieces.
    for tensor in alive[1::2]:
        cx.release(tensor)
    check(cx.numpy(cx.add(NEW, alive[0], alive[-2])), a + a)
    return (
        s.time(native(s, "add_and_release_many", cx.pointer, alive[0], alive[-2], STREAM), cx.bind("finish"))
        / STREAM
    )


def end_recording(s: Session, count: int) -> float:
    """The seconds that ending a recording takes for each of its ops, half of which fuse away."""
    cx, a, times = s.cx, s.random(TINY), []
    expected, x = a, cx.tensor(a)
    for _ in range(count // 2):
        expected = np.exp(expected + a) / np.exp(expected + a).sum()
    for _ in range(5):
        cx.record_begin()
        value = x
        for _ in range(count // 2):
            value = cx.softmax(NEW, cx.add(NEW, value, x), 0)
        end = cx.bind("record_end", [value], 1)
        start = time.perf_counter()
        recording = end()
        times.append(time.perf_counter() - start)
        cx.replay(recording)
        check(cx.numpy(value), expected)
        cx.release_recording(recording)
    return statistics.median(times) / count


def scaling(s: Session) -> None:
    for title, measure in {
        "add among {} tensors": add_among,
        "ending a recording of {} ops, per op": end_recording,
    }.items():
        if not s.wants(title.format(SIZES[-1])):
            continue
        with s.cx.scope():
            smallest = measure(s, SIZES[0])
        for count in SIZES[1:]:
            with s.row(title.format(count)) as row:
                row.ours["eager"], row.others[f"with {SIZES[0]}"] = measure(s, count), smallest
                row.goals[f"with {SIZES[0]}"] = 0.5


SECTIONS = [launches, scaling]
