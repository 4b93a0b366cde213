"""Work that memory bandwidth bounds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from binding import NEW
from cases import onnx_oracle
from race import Contender
from raw_opencl import bytes_at
from session import Row, Session, check
from values import Blocks

COLUMNS = 4096
# Large results are checked on these rows.
SAMPLE = slice(None, None, -61)


def against_bandwidth(s: Session, row: Row, gpu: float, cpu: float) -> None:
    s.time_ceiling(row, "bandwidth")
    row.goals["bandwidth ceiling"] = s.by_kind(gpu, cpu, cpu)


def one_op(s: Session, row: Row, verify: Callable[[np.ndarray], None], name: str, *args: Any) -> None:
    result = getattr(s.cx, name)(NEW, *args)
    s.time_eager(row, result, s.cx.bind(name, result, *args), verify)
    s.time_ours(row, s.cx.bind(name, NEW, *args), verify)


def softmax(x: np.ndarray) -> np.ndarray:
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def layer_norm(x: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + scale


def streaming(s: Session) -> None:
    cx, shape = s.cx, (s.count // COLUMNS, COLUMNS)
    # Each row: the bytes moved for each element, the goal on a CPU, the op, its other arguments and its oracle.
    table: dict[str, tuple[int, float, str, Callable[..., list[Any]], Callable[..., Any]]] = {
        "add": (12, 0.7, "add", lambda b: [cx.tensor(b)], lambda a, b: a[SAMPLE] + b[SAMPLE]),
        "cast f32 to f16": (6, 0.7, "cast", lambda b: ["f16"], lambda a, b: a[SAMPLE].astype(np.float16)),
        "sum of all": (
            4,
            0.7,
            "sum",
            lambda b: [["keepdims"]],
            lambda a, b: a.sum(dtype=float, keepdims=True),
        ),
        "sum of rows": (4, 0.7, "sum", lambda b: [[1]], lambda a, b: a[SAMPLE].sum(1)),
        "softmax": (8, 0.4, "softmax", lambda b: [-1], lambda a, b: softmax(a[SAMPLE])),
        "layer norm": (
            8,
            0.7,
            "layer_norm",
            lambda b: [*[cx.tensor(b[0])] * 2, 1e-5],
            lambda a, b: layer_norm(a[SAMPLE], b[0]),
        ),
    }
    for title, (moved, goal, name, arguments, oracle) in table.items():
        if s.wants(title):
            with s.row(title, moved * s.count, "GB/s") as row:
                a, b = s.random(*shape), s.random(*shape)
                one_op(s, row, partial(check_sample, oracle(a, b)), name, cx.tensor(a), *arguments(b))
                against_bandwidth(s, row, 0.85, goal)


def check_sample(expected: np.ndarray, actual: np.ndarray) -> None:
    check(actual[SAMPLE], expected)


def chain(s: Session) -> None:
    if not s.wants("fused chain of 8"):
        return
    with s.row("fused chain of 8", 12 * s.count, "GB/s") as row:
        cx, a, b = s.cx, s.random(s.count // COLUMNS, COLUMNS), s.random(s.count // COLUMNS, COLUMNS)
        x, y = cx.tensor(a), cx.tensor(b)

        def build() -> Any:
            value = cx.relu(NEW, cx.add(NEW, cx.mul(NEW, x, 1.5), y))
            value = cx.abs(NEW, cx.sub(NEW, cx.mul(NEW, value, x), 0.25))
            return cx.minimum(NEW, cx.add(NEW, value, y), 1.0)

        a, b = a[SAMPLE], b[SAMPLE]
        s.time_ours(
            row, build, partial(check_sample, np.minimum(abs(np.maximum(a * 1.5 + b, 0) * a - 0.25) + b, 1))
        )
        against_bandwidth(s, row, 0.85, 0.7)


def rearranging(s: Session) -> None:
    table = {
        "transpose": ((s.count // COLUMNS, COLUMNS), (1, 0)),
        "HWC to CHW": ((s.count // (3 * 1920), 1920, 3), (2, 0, 1)),
    }
    for title, (shape, order) in table.items():
        if s.wants(title):
            x = s.random(*shape)
            with s.row(title, 2 * x.nbytes, "GB/s") as row:
                verify = partial(check_sample, x.transpose(order)[SAMPLE])
                one_op(s, row, verify, "copy", s.cx.permute(s.cx.tensor(x), order))
                against_bandwidth(s, row, 0.7, 0.5)


def matrix_vector(s: Session) -> None:
    for dtype, copies in {"f32": 1, "f16": 2, "q8_0": 4}.items():
        if s.wants(title := f"matrix-vector {dtype}"):
            with s.row(title, 0, "GB/s") as row:
                # The narrower the type, the more rows, so that no cache holds the matrix.
                cx, vector = s.cx, s.random(COLUMNS)
                part = cx.cast(NEW, cx.tensor(s.random(s.count // COLUMNS, COLUMNS)), dtype)
                matrix = cx.concatenate(NEW, [part] * copies, copies, 0)
                sample = cx.numpy(cx.slice(matrix, 0, -1, -(2**62), SAMPLE.step))
                expected = (
                    sample.values if isinstance(sample, Blocks) else sample.astype(np.float32)
                ) @ vector
                row.amount = cx.query("describe", "descriptor", matrix).size_bytes
                one_op(s, row, partial(check_sample, expected), "matmul", matrix, cx.tensor(vector))
                against_bandwidth(s, row, 0.7, 0.5)


def depthwise(s: Session) -> None:
    """MobileNetV2's 3x3 layers, with their bias and ReLU6."""
    layers = [(32, 112, 1, "NHWC"), (96, 112, 2, "NHWC"), (144, 56, 1, "NHWC"), (384, 14, 1, "NHWC")]
    for channels, side, stride, order in [*layers, (960, 7, 1, "NHWC"), (144, 56, 1, "NCHW")]:
        if s.wants(title := f"depthwise {channels}x{side}x{side} stride {stride} {order}"):
            with s.row(title, 0, "GB/s") as row:
                depthwise_layer(
                    s, row, (max(1, s.count // (channels * side * side)), channels, side, side), stride, order
                )
                against_bandwidth(s, row, 0.6, 0.4)


def depthwise_layer(s: Session, row: Row, shape: tuple[int, ...], stride: int, order: str) -> None:
    cx, stored = s.cx, ["NCHW".index(axis) for axis in order]
    logical = np.argsort(stored).tolist()
    image, weight, bias = (
        s.random(*(shape[k] for k in stored)),
        s.random(shape[1], 1, 3, 3),
        s.random(shape[1]),
    )
    attributes = {"group": shape[1], "strides": [stride] * 2, "pads": [1] * 4}
    expected = onnx_oracle.run("Conv", image[SAMPLE].transpose(logical), weight, bias, **attributes).clip(
        0, 6
    )
    x, constants = cx.permute(cx.tensor(image), logical), [cx.tensor(weight), cx.tensor(bias)]
    for constant in constants:
        cx.set_kind(constant, "kind_constant")
    result = cx.empty("f32", [shape[0], *(expected.shape[k] for k in stored[1:])])

    def build() -> Any:
        y = cx.conv2d(NEW, x, *constants, {"groups": shape[1], "stride": (stride, stride), "padding": (1, 1)})
        cx.clamp(cx.permute(result, logical), y, 0, 6)
        return result

    row.amount = image.nbytes * (1 + 1 / stride**2)
    s.time_ours(row, build, partial(check_sample, expected.transpose(stored)), tunable=True)


def transfers(s: Session) -> None:
    """Through a map, as a camera or a display would; so the time is the transfer's alone."""
    for title, direction in {"upload 64 MiB": "Write", "download 64 MiB": "Read"}.items():
        if s.kind != "host" and s.wants(title):
            with s.row(title, 64 << 20, "" if s.shares_memory else "GB/s") as row:
                transfer(s, row, direction)


def transfer(s: Session, row: Row, direction: str) -> None:
    cx, data = s.cx, s.random(int(row.amount) // 4).view(np.uint8)
    x = cx.tensor(data)
    cx.copy(x, cx.copy(NEW, x))
    # Asking for the device's buffer, to write it, makes the host's copy stale without running a kernel.
    places = np.zeros(2, np.uint64)
    claim = cx.bind("native", x, cx.device, "read_write", places[:1], places[1:])
    touch = cx.bind("map", x, "write" if direction == "Write" else "read")
    unmap, finish = cx.bind("unmap", x), cx.bind("finish")

    def round_trip() -> None:
        touch()
        unmap()
        claim()
        finish()

    if direction == "Write":
        data = data[::-1].copy()
        bytes_at(touch(), data.nbytes)[:] = data
        unmap()
    claim()
    check(cx.numpy(cx.copy(NEW, x))[SAMPLE], data[SAMPLE], 0)
    before = cx.query("get_counters", "counters")
    round_trip()
    after = cx.query("get_counters", "counters")
    copied = after.upload_bytes + after.download_bytes - before.upload_bytes - before.download_bytes
    row.note, buffer = f"{copied >> 20} MiB copied" if copied else "no copy", s.raw.upload(data)
    s.enter(row.ours, "eager", Contender(round_trip))
    for name, memory in {"raw pinned": s.raw.pinned(data.nbytes), "raw pageable": data.copy()}.items():
        s.enter(row.others, name, Contender(partial(s.raw.transfer, direction, buffer, memory)))
    row.goals["raw pinned"] = 0.9


SECTIONS = [streaming, chain, rearranging, matrix_vector, depthwise, transfers]
