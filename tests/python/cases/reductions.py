"""Reductions, ops along an axis, and normalisation."""

import math
from functools import partial

import numpy as np
from values import FLOATS, LANES, exact, is_float, narrow, random, total_type

from .table import Case, op

# Each row: a shape, the axes (none means all), and whether they are kept.
REDUCTIONS = [
    ((5, 7), (1,), False),
    ((5, 7), (0,), True),
    ((1,), (), False),
    ((), (), False),
    ((757,), (-1,), True),
    ((65537,), (), False),
    ((3, 757), (1,), False),
    ((757, 3), (0,), False),
    ((300, 130), (0,), False),
    ((300, 130), (1,), False),
    ((2, 3, 4, 5), (3, 1), True),
    ((2, 3, 2, 2, 3, 2), (0, 2, 5), False),
    ((0, 3), (1,), False),
]
OF_NOTHING = [((0, 3), (0,), False)]
ROWS = [((5, 7), -1), ((5, 7), 0), ((1,), 0), ((3, 757), 1), ((757, 3), 0), ((65537,), 0), ((300, 64), 1)]
ROWS += [((2, 3, 4, 5), 1), ((0, 3), 1), ((3, 0), 1)]


def reductions(rng, dtype, rows):
    for shape, axes, keep in rows:
        numpy = {"axis": axes or None, "keepdims": keep}
        count = math.prod(shape[axis] for axis in axes or range(len(shape)))
        yield random(rng, dtype, shape), (*axes, "keepdims") if keep else axes, numpy, count


def summed(values, dtype, magnitude):
    """An expected sum, and the error that adding terms of this total magnitude in f32 may have."""
    return narrow(values, total_type(dtype)), 1e-6 * magnitude if is_float(dtype) else None


@op("sum", LANES)
def sums(rng, dtype):
    for x, axes, numpy, _ in reductions(rng, dtype, REDUCTIONS + OF_NOTHING):
        yield Case((x, axes), *summed(exact(x).sum(**numpy), dtype, np.abs(exact(x)).sum(**numpy)))


@op("mean", FLOATS)
def means(rng, dtype):
    for x, axes, numpy, count in reductions(rng, dtype, REDUCTIONS + OF_NOTHING):
        yield Case(
            (x, axes), *summed(exact(x).sum(**numpy) / count, dtype, np.abs(exact(x)).sum(**numpy) / count)
        )


@op("variance", FLOATS)
def variances(rng, dtype):
    for turn, (x, axes, numpy, count) in enumerate(reductions(rng, dtype, REDUCTIONS + OF_NOTHING)):
        # Far from zero, a sum of squares would cancel.
        x = narrow(exact(x) + (100 if dtype == "f32" else 3), dtype)
        deviations = exact(x) - exact(x).sum(axis=numpy["axis"], keepdims=True) / count
        values = np.square(deviations).sum(**numpy) / max(count - turn % 2, 0)
        yield Case((x, axes, turn % 2), narrow(values, dtype), 1e-4 * values + 1e-9)


@op("product", LANES)
def products(rng, dtype):
    for x, axes, numpy, count in reductions(rng, dtype, REDUCTIONS + OF_NOTHING):
        if is_float(dtype):
            x = narrow(np.copysign(np.exp(exact(x) / math.sqrt(count + 1)), exact(x)), dtype)
        elif dtype != "bool":
            x = narrow(exact(x) | 1, dtype)
        values = exact(x).prod(**numpy)
        yield Case((x, axes), *summed(values, dtype, np.abs(values) * (1 + math.sqrt(count))))


def choices(rng, dtype):
    """Reductions of values with many ties, and for floats some with NaNs and infinities."""
    for x, axes, numpy, _ in reductions(rng, dtype, REDUCTIONS):
        yield narrow(np.rint(exact(x) * 4), dtype) if is_float(dtype) else x, axes, numpy
    if is_float(dtype):
        x = random(rng, dtype, (5, 70))
        x[0, [3, 66]], x[1, 69], x[2], x[3] = np.nan, np.nan, -np.inf, np.inf
        yield x, (1,), {"axis": (1,), "keepdims": False}


def extreme(oracle, rng, dtype):
    for x, axes, numpy in choices(rng, dtype):
        yield Case((x, axes), narrow(oracle(exact(x), **numpy), dtype))


def extreme_index(oracle, rng, dtype):
    for x, axes, numpy in choices(rng, dtype):
        reduced = sorted(axis % x.ndim for axis in numpy["axis"] or range(x.ndim))
        moved = np.moveaxis(exact(x), reduced, range(x.ndim - len(reduced), x.ndim))
        flat = moved.reshape(*moved.shape[: x.ndim - len(reduced)], math.prod(x.shape[k] for k in reduced))
        yield Case((x, axes), narrow(oracle(flat, -1), "i32").reshape(exact(x).sum(**numpy).shape))


op("min", LANES)(partial(extreme, np.min))
op("max", LANES)(partial(extreme, np.max))
op("argmin", LANES)(partial(extreme_index, np.argmin))
op("argmax", LANES)(partial(extreme_index, np.argmax))


@op("cumsum", LANES)
def cumsum(rng, dtype):
    for shape, axis in ROWS:
        x = random(rng, dtype, shape)
        yield Case((x, axis), *summed(exact(x).cumsum(axis), dtype, np.abs(exact(x)).cumsum(axis)))


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def softmaxes(logarithm, rng, dtype):
    masked = random(rng, dtype, (4, 40), 3)
    masked[0, :35], masked[1, 5:], masked[2, 7] = -np.inf, -np.inf, 1000
    for x, axis in [(random(rng, dtype, shape, 3), axis) for shape, axis in ROWS] + [(masked, 1)]:
        values = log_softmax(exact(x), axis) if logarithm else np.exp(log_softmax(exact(x), axis))
        yield Case((x, axis), narrow(values, dtype), 1e-5 * np.abs(values) + (1e-5 if logarithm else 1e-30))


op("softmax", FLOATS)(partial(softmaxes, False))
op("log_softmax", FLOATS)(partial(softmaxes, True))


def norms(centred, rng, dtype):
    for turn, (shape, _) in enumerate(ROWS):
        x = narrow(exact(random(rng, dtype, shape)) + 3, dtype)
        scale = random(rng, dtype, shape[-1:]) if turn != 1 else None
        bias = random(rng, dtype, shape[-1:]) if turn != 1 and centred else None
        values = exact(x) - (exact(x).sum(-1, keepdims=True) / shape[-1] if centred else 0)
        gain = 1 / np.sqrt(np.square(values).sum(-1, keepdims=True) / shape[-1] + 1e-3)
        gain = gain * (1 if scale is None else exact(scale))
        values = values * gain + (0 if bias is None else exact(bias))
        args = (x, scale, bias, 1e-3) if centred else (x, scale, 1e-3)
        yield Case(args, narrow(values, dtype), 1e-5 * (np.abs(values) + np.abs(gain)))


op("layer_norm", FLOATS)(partial(norms, True))
op("rms_norm", FLOATS)(partial(norms, False))


@op("batch_norm", FLOATS)
def batch_norm(rng, dtype):
    for shape in [(2, 3, 4, 5), (7, 5), (1, 757, 3), (0, 3, 2)]:
        x, parameters = random(rng, dtype, shape), [random(rng, dtype, shape[1:2]) for _ in range(4)]
        parameters[1] = narrow(np.abs(exact(parameters[1])) + 0.5, dtype)
        mean, variance, scale, bias = (exact(p).reshape(-1, *[1] * (len(shape) - 2)) for p in parameters)
        values = (exact(x) - mean) / np.sqrt(variance + 1e-3) * scale + bias
        yield Case((x, *parameters, 1e-3), narrow(values, dtype), 1e-5)


def top_k(indices_only, rng, dtype):
    rows = [
        ((5, 7), 3, -1),
        ((5, 7), 5, 0),
        ((1,), 1, 0),
        ((3, 757), 40, 1),
        ((65537,), 5, 0),
        ((300,), 300, 0),
    ]
    for turn, (shape, k, axis) in enumerate([*rows, ((4, 6), 0, 1), ((0, 6), 2, 1), ((2, 9, 3), 4, 1)]):
        x, largest = random(rng, dtype, shape), turn % 3 != 1
        if is_float(dtype):
            x = narrow(np.where(rng.random(shape) < 2 / max(x.size, 9), np.nan, np.rint(exact(x) * 8)), dtype)
        keys = np.nan_to_num(exact(x), nan=1e30)
        indices = np.argsort(-keys if largest else keys, axis, kind="stable").take(range(k), axis)
        expected = narrow(indices, "i32") if indices_only else np.take_along_axis(x, indices, axis)
        yield Case((x, k, axis, "largest" if largest else "smallest"), expected)


op("arg_top_k", LANES)(partial(top_k, True))
op("top_k", LANES)(partial(top_k, False))


def sorts(indices_only, rng, dtype):
    shapes = [((5, 7), -1), ((2, 1300), 1), ((40, 3), 0), ((1,), 0), ((2, 0), 1), ((0, 20), 1), ((300,), 0)]
    for turn, (shape, axis) in enumerate([*shapes, ((150, 33), 1), ((3, 257, 2), 1), ((70001,), 0)]):
        x, ascending = random(rng, dtype, shape), turn % 3 != 1
        if is_float(dtype):
            odd = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], shape)
            x = narrow(np.where(rng.random(shape) < 0.2, odd, exact(x)), dtype)
        if ascending:
            indices = np.argsort(exact(x), axis, kind="stable")
        else:
            backwards = np.argsort(np.flip(exact(x), axis), axis, kind="stable")
            indices = shape[axis] - 1 - np.flip(backwards, axis)
        expected = narrow(indices, "i32") if indices_only else np.take_along_axis(x, indices, axis)
        yield Case((x, axis, "ascending" if ascending else "descending"), expected)


op("argsort", LANES)(partial(sorts, True))
op("sort", LANES)(partial(sorts, False))
