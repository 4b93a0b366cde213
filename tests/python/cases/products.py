"""Matrix products, convolution and pooling."""

from functools import partial

import numpy as np
from values import BLOCKS, FLOATS, LANES, NUMBERS, NUMPY, exact, is_float, narrow, random, total_type

from . import onnx_oracle
from .table import Case, op

MATRICES = [
    ((5, 7), (7, 3)),
    ((1, 1), (1, 1)),
    ((67, 131), (131, 45)),
    ((128, 64), (64, 256)),
    ((130, 757), (757,)),
    ((757,), (757, 130)),
    ((65537,), (65537,)),
    ((757, 1), (1, 9)),
    ((9, 2100), (2100, 20)),
    ((3, 4, 5), (5, 6)),
    ((2, 1, 4, 5), (3, 5, 6)),
    ((5,), (2, 5, 3)),
    ((3, 1, 33), (3, 33, 17)),
    ((2, 0), (0, 3)),
    ((0, 3), (3, 2)),
]
# Each row: the activations' shape, and the rows of the weights.
LINEAR = [((2, 32), 3), ((96,), 757), ((1, 576), 64), ((37, 160), 45), ((2, 3, 64), 5)]


def product(a, b, dtype):
    magnitude = np.abs(exact(a)) @ np.abs(exact(b))
    return Case((a, b), narrow(exact(a) @ exact(b), dtype), 1e-6 * magnitude if is_float(dtype) else None)


@op("matmul", NUMBERS + BLOCKS)
def matmul(rng, dtype):
    for a, b in MATRICES if dtype not in BLOCKS else []:
        yield product(random(rng, dtype, a), random(rng, dtype, b), total_type(dtype))
    if dtype in (*FLOATS, *BLOCKS):
        for shape, rows in LINEAR:
            yield product(random(rng, "f32", shape), random(rng, dtype, (rows, shape[-1])).T, "f32")
        yield product(random(rng, dtype, (9, 64)), random(rng, "f32", (64, 5)), "f32")
        yield product(random(rng, dtype, (70, 64)), random(rng, "f32", (64,)), "f32")
    if dtype in BLOCKS:
        yield product(random(rng, "f16", (3, 64)), random(rng, dtype, (2, 5, 64)).T, "f16")


# Each row: the shapes of the image and the weight, and the options.
CONVOLUTIONS = [
    ((1, 2, 5, 6), (3, 2, 3, 3), {"padding": (1, 1)}),
    ((1, 1, 1, 1), (1, 1, 1, 1), {}),
    ((2, 3, 33, 29), (20, 3, 7, 7), {"stride": (2, 2), "padding": (3, 3)}),
    ((1, 32, 14, 14), (64, 32, 3, 3), {"padding": (1, 1)}),
    ((2, 19, 9, 11), (37, 19, 3, 3), {"padding": (1, 1)}),
    ((2, 24, 7, 9), (17, 24, 1, 1), {}),
    ((1, 16, 8, 8), (32, 16, 1, 1), {"stride": (2, 2)}),
    ((1, 6, 11, 13), (4, 3, 2, 3), {"groups": 2, "dilation": (2, 3), "stride": (1, 2), "padding": (0, 4)}),
    ((1, 3, 4, 4), (3, 1, 3, 3), {"groups": 3, "padding": (1, 1)}),
    ((2, 20, 15, 17), (20, 1, 3, 3), {"groups": 20, "stride": (2, 2), "extra_padding": (1, 1)}),
    ((1, 4, 9, 9), (8, 1, 5, 5), {"groups": 4, "padding": (2, 2)}),
    ((1, 2, 1, 757), (3, 2, 1, 4), {"padding": (0, 3), "extra_padding": (0, -3)}),
]


def exactly(convolve, x, weight):
    """A convolution of integers modulo 2^32, from those of their bytes, whose sums f32 holds exactly."""

    def digits(array):
        return [(exact(array) >> shift) & 255 for shift in range(0, 24, 8)] + [exact(array) >> 24]

    total = 0
    for i, a in enumerate(digits(x)):
        for j, b in enumerate(digits(weight)[: 4 - i]):
            # Half a byte of the weights at a time leaves room for 4,096 terms.
            parts = [convolve(a, half).astype(np.int64) for half in (b & 15, b >> 4)]
            total += (parts[0] + 16 * parts[1]) << 8 * (i + j)
    return total


def convolution(rng, dtype, turn, row, convolve):
    """The case of a row. Some turns have no bias, and some have f32 activations beside narrower weights."""
    image, kernel, options = row
    activations = "f32" if is_float(dtype) and turn % 4 == 3 else dtype
    x, weight = random(rng, activations, image), random(rng, dtype, kernel)
    values = convolve(x, weight) if is_float(dtype) else exactly(convolve, x, weight)
    bias = random(rng, total_type(dtype), values.shape[1:2]) if turn % 3 != 1 else None
    values = values if bias is None else values + exact(bias)[:, None, None]
    slack = 4e-6 * (weight.size / values.shape[1]) ** 0.75 if is_float(dtype) else None
    return Case((x, weight, bias, options or None), narrow(values, total_type(activations)), slack)


@op("conv2d", NUMBERS)
def conv2d(rng, dtype):
    for turn, row in enumerate(CONVOLUTIONS):
        attributes = onnx_oracle.window_attributes(row[2], (1, 1))
        convolve = partial(onnx_oracle.run, "Conv", group=row[2].get("groups", 1), **attributes)
        yield convolution(rng, dtype, turn, row, convolve)
    weight, bias = random(rng, dtype, (2, 0, 3, 3)), random(rng, total_type(dtype), (2,))
    yield Case((random(rng, dtype, (1, 0, 3, 4)), weight, bias, None), bias.repeat(2).reshape(1, 2, 1, 2))
    x, weight = random(rng, dtype, (0, 3, 4, 4)), random(rng, dtype, (2, 3, 3, 3))
    yield Case((x, weight, None, None), np.zeros((0, 2, 2, 2), NUMPY[total_type(dtype)]))


TRANSPOSED = [
    ((1, 2, 4, 5), (2, 3, 3, 3), {"stride": (2, 2), "padding": (1, 1), "extra_padding": (-1, -1)}),
    ((2, 4, 3, 4), (4, 3, 2, 3), {"groups": 2, "stride": (3, 2), "dilation": (2, 3), "padding": (0, 2)}),
    ((1, 1, 1, 1), (1, 1, 1, 1), {}),
    ((2, 19, 9, 7), (19, 21, 2, 2), {"stride": (2, 2)}),
    ((1, 16, 8, 9), (16, 8, 3, 3), {"padding": (1, 0)}),
    ((1, 8, 5, 6), (8, 1, 4, 4), {"groups": 8, "stride": (2, 2), "padding": (1, 1)}),
    (
        (1, 3, 3, 3),
        (3, 2, 3, 2),
        {"groups": 3, "stride": (4, 2), "dilation": (2, 2), "extra_padding": (-5, 1)},
    ),
    ((1, 6, 1, 90), (6, 4, 1, 16), {"stride": (1, 8), "padding": (0, 4)}),
    ((1, 2, 5, 2), (2, 2, 2, 5), {"stride": (2, 7), "padding": (7, 1), "extra_padding": (-6, 7)}),
    ((1, 2, 2, 2), (2, 1, 3, 1), {"dilation": (4, 1), "padding": (3, 3), "extra_padding": (2, -7)}),
    # Few filters, so the phases are joined.
    ((2, 7, 5, 6), (7, 3, 4, 6), {"stride": (2, 3), "padding": (1, 4), "extra_padding": (1, -3)}),
    ((1, 4, 3, 9), (4, 1, 2, 2), {"stride": (2, 2)}),
    ((1, 5, 1, 4), (5, 2, 4, 1), {"stride": (4, 1), "padding": (1, 0)}),
]


def transposed(options, x, weight):
    """ONNX Runtime's whole result, with zeros after it, and then cropped."""
    attributes = onnx_oracle.window_attributes(options, (1, 1))
    top, left, bottom, right = attributes.pop("pads")
    whole = onnx_oracle.run("ConvTranspose", x, weight, group=options.get("groups", 1), **attributes)
    longer = np.pad(whole, [(0, 0), (0, 0), (0, max(-bottom, 0)), (0, max(-right, 0))])
    return longer[..., top : whole.shape[2] - bottom, left : whole.shape[3] - right]


@op("conv_transpose2d", NUMBERS)
def conv_transpose2d(rng, dtype):
    for turn, row in enumerate(TRANSPOSED):
        yield convolution(rng, dtype, turn, row, partial(transposed, row[2]))
    weight, bias = random(rng, dtype, (0, 2, 1, 2)), random(rng, total_type(dtype), (2,))
    yield Case((random(rng, dtype, (1, 0, 1, 1)), weight, bias, None), bias.repeat(2).reshape(1, 2, 1, 2))
    x, weight = random(rng, dtype, (0, 3, 2, 2)), random(rng, dtype, (3, 2, 2, 2))
    yield Case((x, weight, None, {"stride": (2, 2)}), np.zeros((0, 2, 4, 4), NUMPY[total_type(dtype)]))


# Each row: the image's shape, the window's size, and the options.
POOLS = [
    ((1, 2, 6, 7), (2, 2), {}),
    ((1, 2, 6, 8), (3, 3), {"stride": (2, 2), "padding": (1, 1), "ceil_mode": 1}),
    ((1, 1, 1, 1), (1, 1), {}),
    ((2, 19, 17, 15), (3, 3), {"stride": (2, 2), "padding": (1, 1)}),
    ((1, 3, 9, 10), (2, 3), {"stride": (1, 2), "dilation": (2, 1), "extra_padding": (1, 1)}),
    ((1, 64, 7, 7), (7, 7), {}),
    ((1, 1, 2, 757), (2, 5), {"stride": (1, 1), "padding": (1, 2)}),
    # The last row of windows would start in the padding.
    ((1, 8, 5, 9), (2, 3), {"stride": (2, 3), "dilation": (1, 2), "padding": (1, 0), "ceil_mode": 1}),
    # The only row of windows overhangs.
    ((1, 3, 2, 31), (5, 2), {"stride": (3, 2), "padding": (1, 0), "ceil_mode": 1}),
]


@op("max_pool2d", LANES)
def max_pool2d(rng, dtype):
    for shape, size, options in POOLS:
        # The oracle pools the ranks of the values, which f32 holds exactly.
        x = random(rng, dtype, shape)
        levels, ranks = np.unique(exact(x), return_inverse=True)
        attributes = onnx_oracle.window_attributes(options, size)
        pooled = onnx_oracle.run("MaxPool", ranks.reshape(shape), kernel_shape=size, **attributes)
        yield Case((x, *size, options or None), narrow(levels[pooled.astype(int)], dtype))
    yield Case((random(rng, dtype, (0, 3, 4, 4)), 2, 2, None), np.zeros((0, 3, 2, 2), NUMPY[dtype]))
    if is_float(dtype):
        x = narrow([[[[1, np.nan, -np.inf, -np.inf], [2, 0, -np.inf, -np.inf]]]], dtype)
        yield Case((x, 2, 2, None), narrow([[[[np.nan, -np.inf]]]], dtype))


@op("average_pool2d", (*FLOATS, "i8", "u8"))
def average_pool2d(rng, dtype):
    for shape, size, options in POOLS:
        for counted in range(1 + ("padding" in options)):
            x, attributes = random(rng, dtype, shape), onnx_oracle.window_attributes(options, size)
            values = onnx_oracle.run(
                "AveragePool", x, kernel_shape=size, count_include_pad=counted, **attributes
            )
            # Halves round away from zero, and no other mean of so few bytes comes near one.
            values, slack = (
                (values, 2e-6) if is_float(dtype) else (np.trunc(values + 0.501 * np.sign(values)), None)
            )
            yield Case((x, *size, {**options, "count_padding": counted}), narrow(values, dtype), slack)
