"""Runs one case on views between guard bytes, and compares the result with the oracle's."""

import itertools
import math

import ml_dtypes
import numpy as np
from binding import NEW
from values import BLOCK_LEN, Blocks, dtype_of, is_float, is_tensor

# How a tensor lies in its storage. "packed" also lets the op make its own destination.
LAYOUTS = ("packed", "offset", "transposed", "stepped", "reversed", "channels_last")
GUARD_ELEMENTS = 64
# Inputs lie among NaNs, so that a read outside them spoils the result.
INPUT_GUARD, OUTPUT_GUARD = 0xFF, 0xA5


def strides_of(shape, layout, whole_rows):
    """The strides and first element of a layout. With `whole_rows`, the last axis keeps a stride of 1."""
    free = len(shape) - whole_rows
    order = list(range(free))
    if layout == "transposed":
        order.reverse()
    elif layout == "channels_last" and free > 2:
        order = [*order[: free - 3], *order[-2:], order[-3]]
    strides, count = [0] * len(shape), 2 if layout == "stepped" and not whole_rows else 1
    for axis in reversed([*order, *range(free, len(shape))]):
        strides[axis] = count
        count = count * max(shape[axis], 1) + (layout == "stepped" and len(shape) < 5)
    first = GUARD_ELEMENTS + (layout in ("offset", "stepped"))
    for axis in range(free) if layout == "reversed" else []:
        first, strides[axis] = first + strides[axis] * max(shape[axis] - 1, 0), -strides[axis]
    return strides, first, count + 2 * GUARD_ELEMENTS + 1


class Placed:
    """A view of `value`'s type and shape, in a storage that is otherwise full of `guard` bytes."""

    def __init__(self, cx, value, layout, guard, written=True):
        self.cx, self.value, blocks = cx, value, isinstance(value, Blocks)
        units = value.units if blocks else value
        self.shape, self.unit = units.shape, units.dtype
        self.strides, self.first, count = strides_of(units.shape, layout, blocks)
        self.bytes = np.full(count * units.itemsize, guard, np.uint8)
        if written:
            self.elements(self.bytes)[...] = units
        self.storage = cx.tensor(self.bytes)
        # With the whole storage on the device, a stray access there meets the guards.
        cx.sync(self.storage, cx.device)
        shape, strides = list(units.shape), list(self.strides)
        if blocks:
            shape[-1], strides[:-1] = shape[-1] * BLOCK_LEN, [stride * BLOCK_LEN for stride in strides[:-1]]
        fields = {"shape": shape, "strides": strides, "offset_bytes": self.first * units.itemsize}
        self.view = cx.view(self.storage, {"dtype": dtype_of(value), **fields})
        if blocks and value.transposed:
            self.view = cx.transpose(self.view, -1, -2)

    def elements(self, data):
        size = self.unit.itemsize
        return np.ndarray(
            self.shape, self.unit, data, self.first * size, [stride * size for stride in self.strides]
        )

    def result(self):
        """The view's contents, after checking every other byte. The copy reads the device's own bytes."""
        data = self.cx.numpy(self.cx.copy(NEW, self.storage))
        result = self.elements(data).copy()
        self.elements(data)[...] = self.elements(self.bytes)
        stray = np.flatnonzero(data != self.bytes)
        assert not stray.size, f"{stray.size} guard bytes changed, from byte {stray[0]} of {data.size}"
        return Blocks(self.value.dtype, result.view(np.uint8)) if isinstance(self.value, Blocks) else result


def bounds(expected, slack):
    """The least and greatest results that are right: the slack, and for floats one step of their type, each way."""
    with np.errstate(all="ignore"):
        values = expected.astype(np.float64)
        if is_float(dtype_of(expected)):
            info = ml_dtypes.finfo(expected.dtype)
            slack = slack + np.maximum(np.abs(values) * float(info.eps), float(info.smallest_subnormal))
        slack = np.where(np.isfinite(values) & np.isfinite(slack), slack, 0)
        return values - slack, values + slack


def compare(actual, expected, slack=None):
    assert dtype_of(actual) == dtype_of(expected), f"the type is {dtype_of(actual)}, not {dtype_of(expected)}"
    assert actual.shape == expected.shape, f"the shape is {actual.shape}, not {expected.shape}"
    if isinstance(expected, Blocks):
        actual, expected = actual.raw, expected.raw
    elif expected.dtype == bool:
        actual, expected = actual.view(np.uint8), expected.view(np.uint8)
    with np.errstate(invalid="ignore"):
        right = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        if slack is not None and not right.all():
            low, high = bounds(expected, slack)
            right |= (actual.astype(np.float64) >= low) & (actual.astype(np.float64) <= high)
    wrong = [tuple(map(int, index)) for index in np.argwhere(~right)[:4]]
    shown = "; ".join(f"{list(index)} is {actual[index]}, not {expected[index]}" for index in wrong)
    assert not wrong, f"{right.size - right.sum()} of {right.size} are wrong: {shown}"


def describe(value):
    if isinstance(value, list):
        return f"[{', '.join(map(describe, value))}]"
    return f"{dtype_of(value)}{list(value.shape)}" if is_tensor(value) else repr(value)


def tensors_of(case):
    parts = [part for arg in case.args for part in (arg if isinstance(arg, list) else [arg])]
    return [*filter(is_tensor, parts), case.expected]


def size_of(case):
    return max(math.prod(tensor.shape) for tensor in tensors_of(case))


def run(cx, name, case, layouts, recorded):
    """Runs `tensor_<name>`. Its tensors cycle through `layouts`, starting with the destination."""
    remaining = itertools.cycle(layouts)
    layout = next(remaining)

    def place(arg):
        if isinstance(arg, list):
            return [place(part) for part in arg]
        if not is_tensor(arg):
            return arg
        view = Placed(cx, arg, next(remaining), INPUT_GUARD)
        if recorded == "constant" and len(placed) > 0:
            cx.set_kind(view.storage, "kind_constant")
        placed.append(view)
        return view.view

    with cx.scope():
        placed, destination, first = [], None, []
        if cx.lib.functions[name][1][1][1] == "dst":
            first, in_place = [NEW], case.before is not None
            if in_place or layout != "packed":
                destination = Placed(
                    cx, case.before if in_place else case.expected, layout, OUTPUT_GUARD, in_place
                )
                first = [destination.view]
        call = cx.bind(name, *first, *map(place, case.args))
        if recorded:
            recording, outputs = cx.record(lambda: [call()])
            try:
                for _ in range(1 if case.accumulates else 2):
                    cx.replay(recording)
            finally:
                cx.release_recording(recording)
        result = outputs[0] if recorded else call()
        compare(destination.result() if destination else cx.numpy(result), case.expected, case.slack)
