"""Fourier transforms."""

import numpy as np
from values import FLOATS, exact, narrow, random

from .table import Case, op

# Each row: the batch, the samples that are given, and the length.
ROWS = [
    ((2,), 60, 60),
    ((3,), 50, 77),
    ((19,), 30, 24),
    ((), 1, 1),
    ((2,), 2, 2),
    ((2,), 9, 3),
    ((2,), 0, 6),
    ((0,), 8, 8),
    ((2, 1, 3, 2), 5, 10),
    ((), 512, 512),
    ((), 441, 441),
    ((7,), 26, 26),
    ((2,), 131, 131),
    ((), 1100, 1200),
    ((5, 7), 400, 400),
    ((37,), 441, 441),
    ((19,), 200, 2 * 3 * 67),
    ((21,), 300, 2 * 11 * 13),
    ((2, 9), 1000, 1024),
    ((3,), 2 * 17 * 19 * 9, 2 * 17 * 19 * 9),
    ((7,), 8192, 8192),
    ((), 30000, 3**4 * 5**2 * 7 * 3),
    ((), 2 * 4099, 2 * 4099),
]


def pairs(bins):
    return np.stack([bins.real, bins.imag], -1)


def rfft(x, length):
    """NumPy's, in f64, which takes no empty rows."""
    return np.fft.rfft(np.concatenate([exact(x), np.zeros((*x.shape[:-1], 1))], -1), length)


def irfft(spectrum, length):
    bins = exact(spectrum) @ [1, 1j]
    return np.fft.irfft(np.concatenate([bins, np.zeros((*bins.shape[:-1], 1))], -1), length)


def case(x, length, expected, dtype):
    return Case((x, length), narrow(expected, dtype), 2e-6 * np.abs(expected).max(initial=0))


def signals(rng, dtype):
    """They are small enough that their power fits f16."""
    for batch, count, length in ROWS:
        yield narrow(exact(random(rng, dtype, (*batch, count))) / length**0.5, dtype), length


@op("rfft", FLOATS)
def spectrum(rng, dtype):
    for x, length in signals(rng, dtype):
        yield case(x, length, pairs(rfft(x, length)), dtype)


@op("power_spectrum", FLOATS)
def power(rng, dtype):
    for x, length in [*signals(rng, dtype), (random(rng, dtype, (2, 2, 1, 3, 2, 6)), 6)]:
        yield case(x, length, np.abs(rfft(x, length)) ** 2, dtype)


@op("irfft", FLOATS)
def signal(rng, dtype):
    for batch, count, length in ROWS:
        bins = random(rng, dtype, (*batch, count and count // 2 + 1, 2))
        yield case(bins, length, irfft(bins, length), dtype)
