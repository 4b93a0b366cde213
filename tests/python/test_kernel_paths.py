"""Kernel paths that only some sizes or values reach: dense twins, loops cut into parts, and rounding."""

import math

import harness
import numpy as np
import pytest
from binding import NEW
from cases import onnx_oracle
from cases.table import Case
from values import Blocks, exact, narrow, random, saturate


def dense_add(rng):
    a, b = random(rng, "f32", (130, 512)), random(rng, "f32", (512,))
    return "add", Case((a, b), a + b)


def transposed_copy(rng):
    x = random(rng, "f32", (300, 141))
    return "copy", Case((x,), x)


def total(shape, axis):
    def case(rng):
        x = random(rng, "f32", shape)
        return "sum", Case((x, (axis,)), narrow(exact(x).sum(axis), "f32"), 1e-6 * np.abs(exact(x)).sum(axis))

    return case


def softmax(shape, masked):
    def case(rng):
        x = random(rng, "f32", shape, 3)
        x[0, :masked] = -np.inf
        values = np.exp(exact(x)) / np.exp(exact(x)).sum(1, keepdims=True)
        return "softmax", Case((x, 1), narrow(values, "f32"), 1e-5 * values)

    return case


def drifting_layer_norm(rng):
    """The parts of each row have different means."""
    x = narrow(exact(random(rng, "f32", (2, 70000))) + np.linspace(0, 20, 70000), "f32")
    values = (exact(x) - exact(x).mean(1, keepdims=True)) / np.sqrt(exact(x).var(1, keepdims=True) + 1e-3)
    return "layer_norm", Case((x, None, None, 1e-3), narrow(values, "f32"), 2e-5)


def product(dtype, vectors, length, rows, along_k):
    def case(rng):
        a = random(rng, "f32", (vectors, length))
        b = random(rng, dtype, (rows, length)).T if along_k else random(rng, dtype, (length, rows))
        slack = 1e-6 * np.abs(exact(a)) @ np.abs(exact(b))
        return "matmul", Case((a, b), narrow(exact(a) @ exact(b), "f32"), slack)

    return case


def depthwise(shape, stride):
    def case(rng):
        x, weight = random(rng, "f32", shape), random(rng, "f32", (shape[1], 1, 3, 3))
        options = {"groups": shape[1], "padding": (1, 1), "stride": (stride, stride)}
        attributes = onnx_oracle.window_attributes(options, (1, 1))
        values = onnx_oracle.run("Conv", x, weight, group=shape[1], **attributes)
        return "conv2d", Case((x, weight, None, options), narrow(values, "f32"), 1e-5)

    return case


def huge_window(rng):
    x = narrow(rng.integers(0, 8, (1, 2, 270, 520)), "f32")
    values = exact(x).reshape(1, 2, 1, 270, 2, 260).mean((3, 5))
    return "average_pool2d", Case((x, 270, 260, None), narrow(values, "f32"), 1e-6)


def nearest_past_32_bits(rng):
    x = random(rng, "u8", (1, 70001))
    return "resize2d", Case((x, 1, 90001, "nearest"), x[:, np.arange(90001) * 70001 // 90001])


# Each row: the case, and its layouts (destination first) with whether it is recorded.
EAGER, RECORDED = (["packed"], None), (["packed"], "constant")
PATHS = {
    "dense_add": (dense_add, [EAGER]),
    "transposed_copy": (transposed_copy, [(["packed", "transposed"], mode) for mode in (None, "variable")]),
    "dense_sum": (total((40, 4096), 1), [EAGER, RECORDED]),
    "long_column_sum": (total((70000, 3), 0), [EAGER]),
    "wide_column_sum": (total((700, 320), 0), [EAGER]),
    "dense_softmax": (softmax((12, 8192), 100), [EAGER, RECORDED]),
    "softmax_of_masked_parts": (softmax((1, 200000), 150000), [EAGER]),
    "drifting_layer_norm": (drifting_layer_norm, [EAGER]),
    "rows_along_k": (product("bf16", 2, 576, 132, True), [(["packed", "packed", "transposed"], None)]),
    "row_major_matrix": (product("bf16", 1, 700, 320, False), [EAGER]),
    "q8_rows": (product("q8_0", 1, 576, 132, True), [EAGER, RECORDED]),
    "q4_rows": (product("q4_0", 3, 576, 130, True), [EAGER]),
    "depthwise": (depthwise((2, 12, 14, 14), 1), [EAGER, RECORDED, (["channels_last"], "constant")]),
    "strided_depthwise": (depthwise((1, 9, 21, 40), 2), [EAGER, (["channels_last"], "variable")]),
    "huge_window": (huge_window, [EAGER]),
    "nearest_past_32_bits": (nearest_past_32_bits, [EAGER]),
}


@pytest.mark.parametrize("path", PATHS)
def test_path(cx, path):
    make, ways = PATHS[path]
    name, case = make(np.random.default_rng(1))
    for layouts, recorded in ways:
        harness.run(cx, name, case, layouts, recorded)


@pytest.mark.parametrize(
    ("name", "oracle"), [("exp", np.exp), ("tanh", np.tanh), ("erf", np.vectorize(math.erf))]
)
def test_functions_stay_within_opencls_bounds(cx, name, oracle):
    sizes = np.concatenate(
        [np.geomspace(1e-30, 87, 20000), np.linspace(0, 5, 20000), [88.7, 200, np.inf, np.nan]]
    )
    x = np.concatenate([sizes, -sizes[sizes != 88.7]]).astype(np.float32)
    expected = narrow(oracle(exact(x)), "f32")
    ulps = {"exp": 3, "tanh": 5, "erf": 16}[name]
    with np.errstate(invalid="ignore"):
        harness.run(cx, name, Case((x,), expected, ulps * np.spacing(np.abs(expected))), ["packed"], None)


@pytest.mark.parametrize(
    ("source", "target"), [("f64", "f16"), ("f64", "f32"), ("f64", "i64"), ("u64", "f64")]
)
def test_wide_casts_round_at_every_size(cx, source, target):
    rng = np.random.default_rng(2)
    # Few digits make ties common.
    digits = rng.integers(0, 2**64, 20000, np.uint64) >> rng.integers(0, 64, 20000, np.uint64)
    with np.errstate(all="ignore"):
        x = (
            digits
            if source == "u64"
            else np.ldexp(digits * rng.choice([-1.0, 1.0], 20000), rng.integers(-180, 80, 20000))
        )
        harness.run(cx, "cast", Case((x, target), saturate(x, target)), ["packed"], None)


@pytest.mark.parametrize("dtype", ["q8_0", "q4_0"])
def test_quantizing_breaks_ties_as_ggml_does(cx, dtype):
    rng = np.random.default_rng(3)
    greatest = 127 if dtype == "q8_0" else 8
    halves = rng.integers(-2 * greatest, 2 * greatest + 1, (2000, 32)) / 2
    halves[:, 7] = greatest
    x = narrow(halves * np.exp(rng.normal(size=(2000, 1))), "f32")
    harness.run(cx, "cast", Case((x, dtype), Blocks.of(x, dtype)), ["packed"], None)


def test_fusing_contracts_no_multiplication_and_addition(cx):
    rng = np.random.default_rng(4)
    a, b, c = (random(rng, "f32", (4096,)) for _ in range(3))
    inputs = [cx.tensor(array) for array in (a, b, c)]
    recording, [result] = cx.record(lambda: [cx.add(NEW, cx.mul(NEW, *inputs[:2]), inputs[2])])
    cx.replay(recording)
    cx.release_recording(recording)
    harness.compare(cx.numpy(result), a * b + c)
