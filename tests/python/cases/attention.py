"""Attention."""

import numpy as np
from values import FLOATS, exact, narrow, random

from .table import Case, op

CAUSAL = {"causal": 1}
# Each row: the shapes of q, k and v; the mask's type and shape; and the options. "own" is the type under test.
ROWS = [
    ((2, 7, 5), (2, 9, 5), (2, 9, 3), ("bool", (7, 9)), {}),
    ((4, 1, 8), (2, 11, 8), (2, 11, 8), ("bool", (4, 1, 11)), {"scale": 0.75}),
    ((2, 6, 4), (1, 8, 4), (1, 8, 33), ("own", (2, 1, 8)), CAUSAL),
    ((1, 1), (1, 1), (1, 1), None, {}),
    ((7, 3), (4, 3), (4, 2), None, CAUSAL),
    ((2, 3, 4), (2, 0, 4), (2, 0, 5), None, {}),
    ((2, 3, 0), (2, 4, 0), (2, 4, 5), None, {}),
    ((2, 0, 4), (2, 3, 4), (2, 3, 5), None, {}),
    ((2, 1, 2, 1, 3, 4), (2, 1, 3, 5, 4), (5, 2), ("bool", (2, 1, 1, 1, 3, 5)), {"scale": -0.5}),
    ((2, 3, 33, 32), (2, 3, 33, 32), (2, 3, 33, 32), ("own", (2, 1, 1, 33)), {}),
    ((4, 70, 15), (2, 290, 15), (2, 290, 15), None, CAUSAL),
    ((1, 300, 20), (1, 270, 20), (1, 270, 9), ("bool", (300, 270)), CAUSAL),
    ((9, 1, 64), (3, 700, 64), (3, 700, 64), ("bool", (700,)), CAUSAL),
    ((2, 3, 19), (2, 300, 19), (2, 300, 21), ("own", (2, 3, 300)), CAUSAL),
    ((16, 1, 8), (1, 1100, 8), (1, 1100, 8), None, {}),
    ((1, 18, 270), (1, 20, 270), (1, 20, 300), None, {}),
]


def attended(q, k, v, mask, options):
    """All the scores at once, in f64."""
    q, k, v = map(exact, (q, k, v))
    if q.ndim > 2 and q.shape[-3] > 1:
        k, v = (x.repeat(q.shape[-3] // x.shape[-3], -3) if x.ndim > 2 else x for x in (k, v))
    scores = q @ k.swapaxes(-1, -2) * options.get("scale", max(q.shape[-1], 1) ** -0.5)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + exact(mask)
    if options.get("causal"):
        queries, keys = scores.shape[-2:]
        scores = np.where(np.tri(queries, keys, keys - queries, bool), scores, -np.inf)
    greatest = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - greatest)
    return np.where(greatest == -np.inf, 0, weights / weights.sum(-1, keepdims=True)) @ v


def case(q, k, v, mask, options, dtype, slack=1e-5):
    return Case((q, k, v, mask, options or None), narrow(attended(q, k, v, mask, options), dtype), slack)


def mask_of(rng, dtype, shape):
    """It hides some keys, a long run of them, and all those of its first row if it has several."""
    shown = rng.random(shape) < 0.7
    shown[..., shape[-1] // 3 : shape[-1] // 2] = False
    if shown.size > shape[-1]:
        shown.reshape(-1, shape[-1])[0] = False
    return shown if dtype == "bool" else narrow(np.where(shown, rng.standard_normal(shape), -np.inf), dtype)


@op("attention", FLOATS)
def attention(rng, dtype):
    for turn, (*shapes, mask, options) in enumerate(ROWS):
        # Some turns have f32 queries beside narrower keys and values.
        dtypes = ["f32" if turn % 4 == 2 else dtype, dtype, dtype]
        q, k, v = (random(rng, own, shape) for own, shape in zip(dtypes, shapes, strict=True))
        mask = mask and mask_of(rng, mask[0].replace("own", dtype), mask[1])
        yield case(q, k, v, mask, options, dtypes[0])
    for queries in (1, 8):
        q, k, v = (random(rng, dtype, (2, rows, 4)) for rows in (queries, 300, 300))
        # Scores that rise far past the range of exp; and the lowest float, which swallows those that it is added to.
        mask = np.stack([np.arange(300.0), np.full(300, np.finfo(np.float32).min)])[:, None]
        yield case(q, k, v, narrow(mask, "f32"), {}, dtype, 1e-4)
        q = q.copy()
        q[0, 0, 0] = np.nan
        yield case(q, k, v, None, {}, dtype)
