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


def mostly_padding(channels, **options):
    def case(rng):
        x, weight = random(rng, "f32", (2, channels, 4, 5)), random(rng, "f32", (6, channels, 3, 3))
        values = onnx_oracle.run("Conv", x, weight, **onnx_oracle.window_attributes(options, (1, 1)))
        return "conv2d", Case((x, weight, None, options), narrow(values, "f32"), 1e-5)

    return case


def quantized_ties(rng):
    """Quotients within a step of a half, which an inexact division would move across it."""
    scale = narrow(np.exp(rng.normal(size=(20000,)) * 5), "f32")
    x = narrow((rng.integers(-30000, 30000, 20000) // rng.choice([1, 300], 20000) + 0.5) * scale, "f32")
    return "quantize", Case((x, scale, 0, "i16"), narrow(np.rint(x / scale), "i16"))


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
    "dilated_into_padding": (
        mostly_padding(5, padding=(2000, 1999), dilation=(2000, 1998)),
        [EAGER, RECORDED],
    ),
    "strided_over_padding": (mostly_padding(1, padding=(901, 9), stride=(300, 1)), [EAGER]),
    "quantized_ties": (quantized_ties, [EAGER]),
    "nearest_past_32_bits": (nearest_past_32_bits, [EAGER]),
}


@pytest.mark.parametrize("path", PATHS)
def test_path(cx, path):
    make, ways = PATHS[path]
    name, case = make(np.random.default_rng(1))
    for layouts, recorded in ways:
        harness.run(cx, name, case, layouts, recorded)


@pytest.mark.parametrize(
    ("rows", "length", "k"),
    [(4, 100_003, 1000), (1, 70001, 70001), (1, 70001, 1), (4, 9001, 3000), (700, 67, 3), (300, 40, 30)],
)
def test_top_k_of_long_rows_in_any_order(cx, rows, length, k):
    rng = np.random.default_rng(1)
    noise = random(rng, "f32", (rows, length))
    least = np.full_like(noise, -np.inf)
    for x in (noise, np.sort(noise), np.rint(noise), least, np.where(noise > 2, np.nan, least)):
        order = np.argsort(np.where(np.isnan(x), np.inf, x) * -1, kind="stable")
        harness.compare(
            cx.numpy(cx.arg_top_k(NEW, cx.tensor(x), k, 1, "largest")), narrow(order[:, :k], "i32")
        )
    order = np.argsort(np.rint(noise), kind="stable")
    indices = cx.arg_top_k(NEW, cx.tensor(np.rint(noise)), k, 1, "smallest")
    harness.compare(cx.numpy(indices), narrow(order[:, :k], "i32"))


def two_levels(shape, low, high):
    """Rows of one value and then another: equal terms round the same way each time."""
    x = np.full(shape, low, np.float32)
    x[..., shape[-1] // 3 :] = high
    return x


def softmax_of(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def normalized(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)


# Each op's arguments after `x`, the two values of its rows, its oracle, and the error that is allowed near 0.
LONG_SUMS = {
    "sum": ([(1,)], (200.7, 200.7), lambda x: x.sum(1), 0),
    "variance": ([(1,), 0], (1234.567, 1234.9), lambda x: x.var(1), 0),
    "cumsum": ([1], (200.7, 200.7), lambda x: x.cumsum(1), 0),
    "softmax": ([1], (0.3, 0), softmax_of, 0),
    "rms_norm": ([None, 1e-5], (200.7, 200.7), normalized, 0),
    "layer_norm": (
        [None, None, 1e-5],
        (1234.567, 1234.57),
        lambda x: normalized(x - x.mean(1)[:, None]),
        1e-5,
    ),
}


@pytest.mark.parametrize("name", LONG_SUMS)
def test_long_sums_keep_their_digits(cx, name):
    args, levels, oracle, floor = LONG_SUMS[name]
    for shape, order in [((1, 8_000_003), "C"), ((40, 4096), "C"), ((9, 65000), "C"), ((32, 60001), "F")]:
        x = two_levels(shape, *levels)
        view = cx.tensor(x) if order == "C" else cx.transpose(cx.tensor(x.T), 0, 1)
        result, expected = cx.numpy(getattr(cx, name)(NEW, view, *args)), oracle(exact(x[:1]))
        assert (np.abs(result - expected) <= np.maximum(1e-5 * np.abs(expected), floor)).all(), shape


def test_equal_values_do_not_deviate(cx):
    for length in (7, 768, 4096, 300_001):
        x = cx.tensor(np.full((3, length), 1234.567, np.float32))
        assert np.abs(cx.numpy(cx.layer_norm(NEW, x, None, None, 1e-5))).max() < 1e-6
        assert not cx.numpy(cx.variance(NEW, x, (1,), 0)).any()


@pytest.mark.parametrize(("height", "width"), [(2160, 3840), (32, 32), (1, 70001)])
def test_a_large_window_keeps_its_digits(cx, height, width):
    x = cx.tensor(np.full((1, 1, height, width), 200.7, np.float32))
    np.testing.assert_allclose(cx.numpy(cx.average_pool2d(NEW, x, height, width, None)), 200.7, 1e-5)


@pytest.mark.parametrize(
    ("name", "left", "right"),
    [
        ("matmul", (1, 1 << 19), (1 << 19, 3)),
        ("matmul", (5, 1 << 19), (1 << 19, 5)),
        ("conv2d", (1, 1 << 17, 1, 1), (2, 1 << 17, 1, 1)),
        ("conv2d", (1, 1, 512, 1024), (1, 1, 512, 1024)),
    ],
)
def test_a_very_long_product_keeps_its_digits(cx, name, left, right):
    def multiply(a):
        options = [None, None] if name == "conv2d" else []
        return cx.numpy(getattr(cx, name)(NEW, cx.tensor(a), cx.tensor(np.ones(right, np.float32)), *options))

    terms = math.prod(left[1:])
    np.testing.assert_allclose(multiply(np.full(left, 200.7, np.float32)), 200.7 * terms, 1e-3)
    # A huge first term may swallow its own run, but not the later ones. A lone row is a sum, whose parts differ.
    if left != (1, terms):
        a = np.ones(left, np.float32)
        a.reshape(-1, terms)[:, 0] = 2**37
        np.testing.assert_allclose(exact(multiply(a)) - 2**37, terms, 0, 1 << 15)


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


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_long_sums_of_bytes_are_exact_across_and_down(cx, dtype):
    x = random(np.random.default_rng(5), dtype, (3, 333, 1100))
    for axes in ([1], [2], [0, 1], [1, 2]):
        sums = cx.numpy(cx.sum(NEW, cx.tensor(x), axes))
        np.testing.assert_array_equal(sums, x.sum(tuple(axes), np.int64))


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_a_table_of_every_byte_is_read_in_any_layout(cx, dtype):
    rng = np.random.default_rng(6)
    table, x = random(rng, "i8", (256,)), random(rng, dtype, (2, 9, 7, 45))
    levels, lookup = cx.tensor(x), cx.tensor(table)
    views = [
        (levels, x),
        (cx.permute(levels, [0, 3, 1, 2]), x.transpose(0, 3, 1, 2)),
        (cx.slice(levels, 3, 0, 45, 2), x[..., ::2]),
        (cx.slice(levels, 3, 4, 41, 1), x[..., 4:41]),
    ]
    for view, indices in views:
        np.testing.assert_array_equal(cx.numpy(cx.gather(NEW, lookup, view, 0)), table[indices])
        recording, [y] = cx.record(lambda view=view: [cx.abs(NEW, cx.gather(NEW, lookup, view, 0))])
        cx.replay(recording)
        cx.release_recording(recording)
        np.testing.assert_array_equal(cx.numpy(y), np.abs(table[indices]))
