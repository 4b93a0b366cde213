"""Elementwise ops, casts, fills and random numbers."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
from values import (
    BITS,
    BLOCKS,
    FLOATS,
    INTEGERS,
    LANES,
    NUMBERS,
    NUMPY,
    WIDE,
    Blocks,
    exact,
    extremes,
    is_float,
    narrow,
    random,
    saturate,
)

from .table import Case, op

SHAPES = [(5, 7), (1,), (757,), (65537,), (0, 3), (), (2, 3, 1, 2, 3, 4)]

erf = np.vectorize(math.erf, otypes=[np.float64])


def divide(a, b):
    return a / b if a.dtype.kind == "f" else a // b


def shift_left(a, b):
    return np.where((b >= 0) & (b < 32), a << b.clip(0, 31), 0)


def shift_right(a, b):
    return a >> np.where(b < 0, 63, b.clip(0, 63))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu_tanh(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


# Each row: the dtypes, the oracle (on f64 or i64), and the relative and absolute error allowed in floats.
EXACT, ROUNDED, CLOSE = None, (0, 0), (2e-6, 1e-30)
NEAR_ZERO = (2e-6, 1e-6)
UNARY = {
    "abs": (NUMBERS, np.abs, EXACT),
    "neg": (NUMBERS, np.negative, EXACT),
    "sign": (NUMBERS, np.sign, EXACT),
    "sqrt": (FLOATS, np.sqrt, CLOSE),
    "rsqrt": (FLOATS, lambda x: 1 / np.sqrt(x), CLOSE),
    "exp": (FLOATS, np.exp, CLOSE),
    "log": (FLOATS, np.log, (2e-6, 1e-7)),
    "sin": (FLOATS, np.sin, (2e-6, 1e-7)),
    "cos": (FLOATS, np.cos, (2e-6, 1e-7)),
    "tanh": (FLOATS, np.tanh, CLOSE),
    **{name: (FLOATS, getattr(np, name), CLOSE) for name in ("expm1", "log1p", "tan", "sinh", "cosh")},
    **{
        f"a{name}": (FLOATS, getattr(np, f"arc{name}"), CLOSE)
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    "erf": (FLOATS, erf, CLOSE),
    "floor": (FLOATS, np.floor, EXACT),
    "ceil": (FLOATS, np.ceil, EXACT),
    "round": (FLOATS, np.rint, EXACT),
    "relu": (NUMBERS, lambda x: np.maximum(x, 0), EXACT),
    "sigmoid": (FLOATS, sigmoid, CLOSE),
    "gelu": (FLOATS, lambda x: x * (1 + erf(x / math.sqrt(2))) / 2, (2e-6, 2e-6)),
    "gelu_tanh": (FLOATS, gelu_tanh, (2e-6, 1e-8)),
    "softplus": (FLOATS, lambda x: np.logaddexp(0, x), CLOSE),
    "silu": (FLOATS, lambda x: x * sigmoid(x), CLOSE),
    "hard_swish": (FLOATS, lambda x: x * np.clip(x + 3, 0, 6) / 6, NEAR_ZERO),
}
BINARY = {
    "add": (NUMBERS, np.add, ROUNDED),
    "sub": (NUMBERS, np.subtract, ROUNDED),
    "mul": (NUMBERS, np.multiply, ROUNDED),
    "div": (NUMBERS, divide, CLOSE),
    "remainder": (NUMBERS, np.remainder, ROUNDED),
    "fmod": (NUMBERS, np.fmod, EXACT),
    "atan2": (FLOATS, np.arctan2, CLOSE),
    "pow": (FLOATS, np.power, (4e-6, 1e-30)),
    "minimum": (LANES, np.minimum, EXACT),
    "maximum": (LANES, np.maximum, EXACT),
    "leaky_relu": (FLOATS, lambda x, slope: np.where(x < 0, x * slope, x), ROUNDED),
    "bit_and": (BITS, np.bitwise_and, EXACT),
    "bit_or": (BITS, np.bitwise_or, EXACT),
    "bit_xor": (BITS, np.bitwise_xor, EXACT),
    "shift_left": (INTEGERS, shift_left, EXACT),
    "shift_right": (INTEGERS, shift_right, EXACT),
    **{
        name: (LANES, getattr(np, name), EXACT)
        for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
    },
}
# The ops that take only tensors or scalars, and give each element from those at its position.
FUSIBLE = (*UNARY, *BINARY, "bit_not", "clamp", "where")


def inputs(rng, dtype, arity):
    """Tensors of every size, every pair of extremes, broadcasts, and scalars on each side."""
    for shape in SHAPES:
        yield [random(rng, dtype, shape, 3) for _ in range(arity)]
    edge = extremes(dtype)
    yield [edge[:, None], edge][-arity:]
    if arity == 2:
        yield [random(rng, dtype, (3, 1, 5)), random(rng, dtype, (4, 1))]
        scalar = 0.1 if is_float(dtype) else 1 if dtype == "bool" else 3
        yield [random(rng, dtype, (19,)), scalar]
        yield [scalar, random(rng, dtype, (19,))]


def mapped(oracle, error, arity, rng, dtype):
    for args in inputs(rng, dtype, arity):
        values = np.asarray(oracle(*(exact(narrow(arg, dtype)) for arg in args)))
        slack = error[0] * np.abs(values) + error[1] if error and is_float(dtype) else None
        yield Case(tuple(args), values if values.dtype == bool else narrow(values, dtype), slack)


for arity, table in [(1, UNARY), (2, BINARY)]:
    for name, (dtypes, oracle, error) in table.items():
        op(name, dtypes)(partial(mapped, oracle, error, arity))


@op("bit_not", BITS)
def bit_not(rng, dtype):
    for (x,) in inputs(rng, dtype, 1):
        yield Case((x,), np.asarray(~x))


@op("clamp", NUMBERS)
def clamp(rng, dtype):
    for (x,) in inputs(rng, dtype, 1):
        yield Case((x, 1, 6), narrow(np.clip(exact(x), 1, 6), dtype))
    x, low, high = random(rng, dtype, (4, 9)), random(rng, dtype, (9,)), random(rng, dtype, (4, 1))
    yield Case((x, low, high), np.minimum(np.maximum(x, low), high))


@op("where", LANES)
def where(rng, dtype):
    for shape in SHAPES:
        condition, a, b = (
            random(rng, "bool", shape),
            random(rng, dtype, shape),
            random(rng, dtype, shape[-1:]),
        )
        yield Case((condition, a, b), np.where(condition, a, b))
    condition, a = random(rng, "bool", (6, 1)), random(rng, dtype, (5,))
    other = -math.inf if is_float(dtype) else 1
    yield Case((condition, a, other), np.where(condition, a, narrow(other, dtype)))


def quantize(rounded, rng, dtype):
    beside_halves = np.float32([0.125, -0.125, 0.375, 0.625, -0.625]) * np.float32(
        [[1], [1 - 2**-24], [1 + 2**-23]]
    )
    for x in [random(rng, "f32", shape, 30) for shape in SHAPES] + [extremes("f32") / 4, beside_halves]:
        yield Case((x, 0.25, 3, dtype), saturate(np.asarray(rounded(exact(x) * 4) + 3), dtype))
    x, scale = random(rng, "f16", (3, 11), 20), narrow([[0.5], [2], [0.125]], "f16")
    zero = narrow([[0], [5], [100]], dtype)
    yield Case((x, scale, zero, dtype), saturate(rounded(exact(x) / exact(scale)) + exact(zero), dtype))


op("quantize", INTEGERS)(partial(quantize, np.rint))
op("quantize_half_away", INTEGERS)(partial(quantize, lambda x: np.trunc(x + np.copysign(0.5, x))))


@op("dequantize", INTEGERS)
def dequantize(rng, dtype):
    for shape in SHAPES:
        x = random(rng, dtype, shape)
        values = (exact(x) - 3) * 0.1
        yield Case((x, 0.1, 3, "f32"), narrow(values, "f32"), 3e-7 * np.abs(values))
    x, scale, zero = (
        random(rng, dtype, (3, 11)),
        random(rng, "bf16", (3, 1)),
        narrow([[0], [5], [100]], dtype),
    )
    values = (exact(x) - exact(zero)) * exact(scale)
    yield Case((x, scale, zero, "bf16"), narrow(values, "bf16"), 3e-7 * np.abs(values))


def fixed_point_product(x, multiplier, shift):
    """TFLite's rule, step by step, in Python's exact numbers."""
    x, multiplier, shift = int(x), int(multiplier), min(max(int(shift), -31), 30)
    product = ((x * 2 ** max(shift, 0) + 2**31) % 2**32 - 2**31) * multiplier
    nudge = 2**30 if product >= 0 else 1 - 2**30
    high = min(math.trunc(Fraction(product + nudge, 2**31)), 2**31 - 1)
    quotient = Fraction(high, 2 ** max(-shift, 0))
    return math.trunc(quotient + Fraction(1 if high >= 0 else -1, 2))


@op("requantize", ["i32"])
def requantize(rng, dtype):
    edge = np.concatenate([extremes(dtype), narrow([2**30, -(2**30), 3, -3, -6], dtype)])
    shifts = narrow([-(2**31), -32, -31, -30, -8, -2, -1, 0, 1, 7, 30, 31, 2**31 - 1], dtype)
    multipliers = narrow(rng.integers(2**30, 2**31, (9, 1)), dtype)
    for args in [
        (edge[:, None, None], edge[:, None], shifts),
        (random(rng, dtype, (9, 37)), multipliers, narrow(rng.integers(-12, 3, (9, 1)), dtype)),
        (narrow(np.arange(-20, 21), dtype), 2**30, -2),
        (random(rng, dtype, (0, 3)), 1, 0),
    ]:
        yield Case(args, narrow(np.vectorize(fixed_point_product, otypes=[np.int64])(*args), dtype))


@op("cast", LANES + WIDE + BLOCKS)
def cast(rng, dtype):
    """Casts from `dtype` to every type, and for a block type to it as well."""
    if dtype in BLOCKS:
        for other, shape in zip(FLOATS * 2, [(3, 64), (32,), (2, 3, 96), (757, 32)], strict=False):
            x = random(rng, other, shape, 3)
            x[..., :32] *= shape != (3, 64)
            # gguf's Python keeps the sign of a zero in a scale, and GGML's C does not.
            blocks = Blocks.of(exact(x) + 0.0, dtype)
            yield Case((x, dtype), blocks)
            yield Case((blocks, other), narrow(blocks.values, other))
        yield Case((blocks.T, "f32"), blocks.T.values)
        return
    x = np.concatenate([extremes(dtype), random(rng, dtype, (20,), 200)])
    if is_float(dtype):
        x = np.concatenate([x, narrow([3e9, -3e9, 2**31, 2**32, 2**63, 1e20, 65520, 255.9, -0.9], dtype)])
    for to in LANES + WIDE:
        # NumPy reaches bf16 through f32, and so may round twice.
        yield Case(
            (x, to), saturate(x, to), 0.0 if to == "bf16" and x.itemsize > 2 and dtype != "f32" else None
        )
    for shape in SHAPES:
        x, to = random(rng, dtype, shape, 50), "f16" if dtype == "f32" else "f32"
        yield Case((x, to), narrow(x, to))


@op("copy", LANES + WIDE + BLOCKS)
def copy(rng, dtype):
    for shape in [(3, 64), (757, 32)] if dtype in BLOCKS else [*SHAPES, (67, 131), (33, 45, 3)]:
        x = random(rng, dtype, shape)
        yield Case((x,), x)


def fill_value(dtype):
    return 1 if dtype == "bool" else 0.3 if is_float(dtype) else -100 if dtype[0] == "i" else 200


def filled(shape, dtype):
    value = fill_value(dtype)
    return narrow(np.full(shape, np.float32(value) if is_float(dtype) else value), dtype)


@op("fill", LANES + WIDE)
def fill(rng, dtype):
    for shape in [*SHAPES, (2, 2, 2, 2, 2, 3)]:
        yield Case((fill_value(dtype),), filled(shape, dtype), before=random(rng, dtype, shape))


@op("full", LANES + WIDE)
def full(rng, dtype):
    for shape in [(5, 7), (0, 3), (2, 2, 2, 2, 2, 3)]:
        yield Case((dtype, shape, fill_value(dtype)), filled(shape, dtype))


@op("zeros", LANES + WIDE + BLOCKS)
def zeros(rng, dtype):
    for shape in [(3, 32), (757, 96)]:
        if dtype in BLOCKS:
            yield Case((dtype, shape), Blocks(dtype, np.zeros_like(random(rng, dtype, shape).raw)))
        else:
            yield Case((dtype, shape), np.zeros(shape, NUMPY[dtype]))


@op("arange", NUMBERS)
def arange(rng, dtype):
    ranges = [(9, 100, -7), (1, 3, 1), (0, 0, 1)]
    ranges += [(757, -2.5, 0.125)] if is_float(dtype) else [(100, 20, 1)]
    ranges += [(65537, 0, 1)] if NUMPY[dtype].itemsize == 4 else []
    for count, start, step in ranges:
        yield Case((dtype, count, start, step), narrow(start + np.arange(count) * step, dtype))
    yield Case((dtype, 12, narrow([40], dtype), 2), narrow(np.arange(40, 64, 2), dtype))


def philox(low, high, key):
    """The first word of Philox2x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"."""
    low, high = np.asarray(low, np.uint64), np.asarray(high, np.uint64)
    for round_number in range(10):
        upper, lower = np.divmod(low * np.uint64(0xD256D193), np.uint64(2**32))
        low, high = upper ^ high ^ np.uint64((key + round_number * 0x9E3779B9) % 2**32), lower
    return low


def streams():
    """Each shape, seed and offset, with the number of each element and its first random word."""
    draws = [(shape, 7, 0) for shape in SHAPES] + [((3, 11), narrow([4_000_000_000], "u32"), 2**32 - 9)]
    for shape, seed, offset in draws:
        numbers, key = (np.arange(math.prod(shape)).reshape(shape) + offset) % 2**32, int(np.ravel(seed)[0])
        yield shape, seed, offset, numbers, key, philox(numbers, 0, key)


@op("uniform", FLOATS)
def uniform(rng, dtype):
    for shape, seed, offset, _, _, words in streams():
        values = np.asarray(words).astype(np.float32) * np.float32(5 / 2**32) + np.float32(-2)
        top = np.nextafter(narrow(3, dtype), narrow(0, dtype))
        yield Case(
            (dtype, shape, -2.0, 3.0, seed, offset), np.asarray(np.minimum(narrow(values, dtype), top))
        )


@op("normal", FLOATS)
def normal(rng, dtype):
    for shape, seed, offset, numbers, key, words in streams():
        radius = np.sqrt(-2 * np.log(exact(narrow((words + 0.5) / 2**32, "f32"))))
        values = 1 + 2 * radius * np.cos(philox(numbers, words, key) * (2 * math.pi / 2**32))
        slack = 1e-5 + 3e-7 / np.maximum(radius, 1e-3)
        yield Case((dtype, shape, 1.0, 2.0, seed, offset), narrow(values, dtype), slack)
