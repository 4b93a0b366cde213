"""What a case is, and the registry that the other modules fill."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from values import Blocks


@dataclass(frozen=True)
class Case:
    """One call. `args` follow the C function's, without the context and the destination.

    An array is a tensor, a number is a scalar where a tensor is expected, a string names a constant,
    and a dictionary is an options struct.
    """

    args: tuple
    expected: np.ndarray | Blocks
    # The error allowed for each element, beyond the rounding to its type. None means exact.
    slack: np.ndarray | float | None = None
    # The destination's contents before an op that works in place.
    before: np.ndarray | None = None
    # Whether a second run changes that destination again.
    accumulates: bool = False


@dataclass(frozen=True)
class Op:
    dtypes: tuple[str, ...]
    generate: Callable


OPS: dict[str, Op] = {}


def op(name, dtypes):
    """Registers a generator that takes `(rng, dtype)` and yields the cases of `tensor_<name>`."""

    def register(generate):
        OPS[name] = Op(tuple(dtypes), generate)
        return generate

    return register


def cases_of(name, dtype):
    rng = np.random.default_rng(zlib.crc32(f"{name} {dtype}".encode()))
    with np.errstate(all="ignore"):
        return list(OPS[name].generate(rng, dtype))
