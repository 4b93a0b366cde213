"""The ops on 8-bit levels. The oracle is Python's exact arithmetic, beside ONNX Runtime's convolutions of floats."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
from values import NUMPY, exact, narrow, random

from . import onnx_oracle
from .elementwise import fixed_point_product
from .products import CONVOLUTIONS, MATRICES, TRANSPOSED, exactly, transposed
from .table import Case, op

LEVELS = ("i8", "u8")
rounded_twice = np.vectorize(fixed_point_product, otypes=[np.int64])


@partial(np.vectorize, otypes=[np.int64])
def rounded_once(x, multiplier, shift):
    product = int(x) * int(multiplier) * Fraction(2) ** (int(shift) - 31)
    return math.trunc(product + Fraction(1 if product >= 0 else -1, 2))


def fixed_point(factor):
    fraction, shift = math.frexp(factor)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    return (2**30, shift + 1) if multiplier == 2**31 else (multiplier, shift)


def levels(rng, dtype, scale):
    """A scale near this one, and any zero point; the ends of the type's range are the usual ones."""
    info = np.iinfo(NUMPY[dtype])
    zero_point = rng.choice([info.min, 0, rng.integers(info.min, info.max), rng.integers(info.min, info.max)])
    return float(np.float32(scale * rng.uniform(0.7, 1.4))), int(zero_point)


def stored(steps, dtype, quantization):
    info = np.iinfo(NUMPY[dtype])
    low, high = quantization.get("clamp", (info.min, info.max))
    return narrow(np.clip(steps + quantization["output"][1], low, high), dtype)


def with_clamp(quantization, dtype, turn):
    least = int(np.iinfo(NUMPY[dtype]).min)
    return quantization | ({"clamp": (least + 17, least + 201)} if turn % 3 == 1 else {})


# The result's type ("same" is the input's), the form of the scales, and whether there is one for each channel.
RESULTS = [
    ("same", "fixed", True),
    ("same", "float", True),
    ("i32", None, False),
    ("same", None, False),
    ("f32", "float", True),
    ("u8", "once", True),
    ("f16", None, False),
    ("i8", "float", False),
    ("same", "fixed", False),
]


def layer(rng, dtype, turn, shapes, multiply, later):
    """The arguments and the result of a layer, whose channels have `later` axes after them."""
    weight_type = LEVELS[turn % 4 == 3]
    x, weight = random(rng, dtype, shapes[0]), random(rng, weight_type, shapes[1])
    quantization = {"input": levels(rng, dtype, 0.02), "second": levels(rng, weight_type, 0.004)}
    (x_scale, x_zero), (weight_scale, weight_zero) = quantization.values()
    sums = multiply(exact(x) - x_zero, exact(weight) - weight_zero).astype(np.int32).astype(np.int64)
    channels = sums.shape[-1 - later] if weight.ndim > 1 else 1

    def along(values):
        return values.reshape(-1, *[1] * later) if weight.ndim > 1 else values[0]

    bias = narrow(rng.integers(-9000, 9000, channels), "i32") if turn % 5 != 2 else None
    sums = sums if bias is None else sums + along(bias)
    result, form, per_channel = RESULTS[turn % len(RESULTS)]
    result = dtype if result == "same" else result
    factors = rng.uniform(50, 200, channels if per_channel else 1) / (np.abs(sums).max(initial=0) + 1)
    scales = narrow(factors, "f32") if form == "float" else None
    if result == "i32":
        return (x, weight, bias, None, quantization, result), narrow(sums, result)
    if result not in LEVELS:
        factor = np.float32(x_scale) * np.float32(weight_scale) if scales is None else along(scales)
        return (x, weight, bias, scales, quantization, result), narrow(narrow(sums, "f32") * factor, result)
    quantization["output"] = levels(rng, result, x_scale * weight_scale / factors[0])
    quantization = with_clamp(quantization, result, turn) | {"round_once": int(form == "once")}
    if form == "float":
        steps = np.rint(narrow(sums, "f32") * along(scales)).astype(np.int64)
    elif form is None:
        steps = rounded_twice(sums, *fixed_point(x_scale * weight_scale / quantization["output"][0]))
    else:
        scales = narrow(np.reshape([fixed_point(factor) for factor in factors], (-1, 2)), "i32")
        steps = (rounded_once if form == "once" else rounded_twice)(sums, *map(along, scales.T))
    return (x, weight, bias, scales, quantization, result), stored(steps, result, quantization)


@op("quantized_matmul", LEVELS)
def quantized_matmul(rng, dtype):
    for turn, shapes in enumerate([((2, 9), (9, 5))] * len(RESULTS) + MATRICES, dtype == "u8"):
        yield Case(*layer(rng, dtype, turn, shapes, np.matmul, 0))


def convolutions(rng, dtype, rows, convolver):
    for turn, (*shapes, options) in enumerate(rows, 4 * (dtype == "u8")):
        args, expected = layer(rng, dtype, turn, shapes, partial(exactly, convolver(options)), 2)
        yield Case((*args[:-1], options or None, args[-1]), expected)


@op("quantized_conv2d", LEVELS)
def quantized_conv2d(rng, dtype):
    def convolver(options):
        attributes = onnx_oracle.window_attributes(options, (1, 1))
        return partial(onnx_oracle.run, "Conv", group=options.get("groups", 1), **attributes)

    yield from convolutions(rng, dtype, CONVOLUTIONS, convolver)


@op("quantized_conv_transpose2d", LEVELS)
def quantized_conv_transpose2d(rng, dtype):
    yield from convolutions(rng, dtype, TRANSPOSED, lambda options: partial(transposed, options))


PAIRS = [((5, 7), (5, 7)), ((2, 19, 3, 4), (19, 1, 1)), ((757,), ()), ((3, 1), (1, 70)), ((0, 2), (2,))]


# Of the inputs and the result. The shifts are short, long, and to the left; the last inputs' scales are made equal.
SCALES = [(0.3, 0.02, 0.2), (1e-5, 0.5, 0.1), (0.01, 0.01, 0.4), (1, 1, 1e-3), (1, 1, 6e-7), (0.2, 0.2, 0.3)]


def pairs(combine, rng, dtype):
    forms = [(shapes, (0.02, 0.03, 0.05)) for shapes in PAIRS] + [
        (((203,), (203,)), scales) for scales in SCALES
    ]
    for turn, (shapes, scales) in enumerate(forms):
        a, b = (random(rng, dtype, shape) for shape in shapes)
        names = zip(("input", "second", "output"), scales, strict=True)
        quantization = {name: levels(rng, dtype, scale) for name, scale in names}
        if scales == SCALES[-1]:
            quantization["second"] = (quantization["input"][0], quantization["second"][1])
        (a_scale, a_zero), (b_scale, b_zero), (scale, _) = quantization.values()
        terms, common = [exact(a) - a_zero, exact(b) - b_zero], 2 * max(a_scale, b_scale)
        if combine is np.multiply:
            factor = float(np.float32(a_scale) * np.float32(b_scale) / np.float32(scale))
        else:
            steps = zip(terms, (a_scale, b_scale), strict=True)
            terms = [rounded_twice(term << 20, *fixed_point(step / common)) for term, step in steps]
            factor = common / (2**20 * scale)
        quantization = with_clamp(quantization, dtype, turn) | {"round_once": int(turn == 3)}
        steps = (rounded_once if turn == 3 else rounded_twice)(combine(*terms), *fixed_point(factor))
        yield Case((a, b, quantization), stored(steps, dtype, quantization))


for name, combine in {"add": np.add, "sub": np.subtract, "mul": np.multiply}.items():
    op(f"quantized_{name}", LEVELS)(partial(pairs, combine))


@op("quantized_cast", LEVELS)
def quantized_cast(rng, dtype):
    for turn, (shape, scale) in enumerate([((5, 7), 0.05), ((757,), 0.01), ((2, 3, 4), 0.02), ((0,), 1)]):
        x, result = random(rng, dtype, shape), LEVELS[turn % 2]
        quantization = {"input": levels(rng, dtype, 0.02), "output": levels(rng, result, scale)}
        (x_scale, zero_point), (scale, _) = quantization.values()
        quantization = with_clamp(quantization, result, turn) | {"round_once": int(turn == 2)}
        steps = (rounded_once if turn == 2 else rounded_twice)(
            exact(x) - zero_point, *fixed_point(x_scale / scale)
        )
        yield Case((x, quantization, result), stored(steps, result, quantization))


@op("quantized_mean", LEVELS)
def quantized_mean(rng, dtype):
    for shape, axes in [((2, 5, 7, 3), (1, 2)), ((3, 757), (-1,)), ((1, 70, 7, 7), (2, 3)), ((0, 4), (1,))]:
        x = random(rng, dtype, shape)
        quantization = {"input": levels(rng, dtype, 0.02), "output": levels(rng, dtype, 0.02)}
        (x_scale, zero_point), (scale, _) = quantization.values()
        # As TFLite does, the multiplier takes the division.
        count, (multiplier, shift) = math.prod(shape[axis] for axis in axes), fixed_point(x_scale / scale)
        bits = count.bit_length() - 1
        steps = rounded_twice((exact(x) - zero_point).sum(axes), (multiplier << bits) // count, shift - bits)
        yield Case((x, axes, quantization), stored(steps, dtype, quantization))


@op("quantized_softmax", LEVELS)
def quantized_softmax(rng, dtype):
    rows = [((3, 10), 0.05, -1), ((2, 7, 5), 0.4, 1), ((4095,), 0.1, 0), ((2, 1), 90.0, 1), ((2, 0), 1.0, 1)]
    for shape, scale, axis in rows:
        x = random(rng, dtype, shape)
        powers = np.exp(scale * (exact(x) - exact(x).max(axis, keepdims=True, initial=-128)))
        steps = np.rint(256 * powers / powers.sum(axis, keepdims=True))
        yield Case((x, scale, axis), stored(steps, dtype, {"output": (1 / 256, np.iinfo(x.dtype).min)}), 1)
