"""Element types, block-quantized arrays and random data, as NumPy holds them."""

import math
from dataclasses import dataclass, replace

import gguf
import ml_dtypes
import numpy as np

FLOATS = ("f32", "f16", "bf16")
INTEGERS = ("i32", "u8", "i8", "u16", "i16", "u32")
NUMBERS = FLOATS + INTEGERS
BITS = (*INTEGERS, "bool")
LANES = (*NUMBERS, "bool")
WIDE = ("f64", "i64", "u64")
BLOCKS = ("q8_0", "q4_0")
BLOCK_LEN = 32

NUMPY = {
    **{name: np.dtype(f"{name[0]}{int(name[1:]) // 8}") for name in (*INTEGERS, *WIDE, "f32", "f16")},
    "bool": np.dtype(bool),
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
NAMES = {dtype: name for name, dtype in NUMPY.items()}


@dataclass(frozen=True)
class Blocks:
    """A block-quantized tensor: `raw` is gguf's bytes, and `transposed` swaps the last two axes."""

    dtype: str
    raw: np.ndarray
    transposed: bool = False

    @staticmethod
    def of(values, dtype):
        return Blocks(
            dtype, gguf.quantize(values.astype(np.float32), gguf.GGMLQuantizationType[dtype.upper()])
        )

    @property
    def values(self):
        values = gguf.dequantize(self.raw, gguf.GGMLQuantizationType[self.dtype.upper()])
        return values.swapaxes(-1, -2) if self.transposed else values

    @property
    def units(self):
        """One opaque element for each block, not transposed."""
        size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[self.dtype.upper()]][1]
        return np.ascontiguousarray(self.raw).view(f"V{size}")

    @property
    def shape(self):
        return self.values.shape

    @property
    def nbytes(self):
        return self.raw.nbytes

    @property
    def T(self):
        return replace(self, transposed=not self.transposed)


def is_tensor(value):
    return isinstance(value, np.ndarray | Blocks)


def dtype_of(tensor):
    return tensor.dtype if isinstance(tensor, Blocks) else NAMES[tensor.dtype]


def is_float(dtype):
    return dtype in (*FLOATS, "f64")


def total_type(dtype):
    """The type of sums and products."""
    return dtype if is_float(dtype) else "i32" if dtype[0] == "i" else "u32"


def exact(tensor):
    """The values in a type that holds them all with room to compute."""
    if isinstance(tensor, Blocks):
        return tensor.values.astype(np.float64)
    return tensor.astype(np.float64 if is_float(dtype_of(tensor)) else np.int64)


def narrow(values, dtype):
    """Rounds floats, and wraps integers."""
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(NUMPY[dtype])


def saturate(values, dtype):
    """The library's cast, in Python's exact integers."""
    if is_float(dtype) or dtype == "bool":
        return narrow(values, dtype)
    low, high = int(np.iinfo(NUMPY[dtype]).min), int(np.iinfo(NUMPY[dtype]).max)
    source = values.astype(np.float64) if is_float(dtype_of(values)) else values
    whole = [0 if math.isnan(v) else int(min(max(v, low), high)) for v in source.ravel().tolist()]
    return np.array(whole, NUMPY[dtype]).reshape(values.shape)


def random(rng, dtype, shape, scale=1.0):
    """Normal floats, or integers over the whole range with many small ones."""
    if dtype in BLOCKS:
        return Blocks.of(rng.standard_normal(shape) * scale, dtype)
    if is_float(dtype):
        return narrow(rng.standard_normal(shape) * scale, dtype)
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    info = np.iinfo(NUMPY[dtype])
    anywhere = rng.integers(info.min, info.max, shape, NUMPY[dtype], endpoint=True)
    small = rng.integers(max(info.min, -9), 34, shape, NUMPY[dtype])
    return np.asarray(np.where(rng.random(shape) < 0.5, anywhere, small))


def extremes(dtype):
    """The values at which ops tend to go wrong. There are no subnormal f32s, which a device may flush."""
    if is_float(dtype):
        magnitudes = np.array([0, 0.5, 1, 1.5, 2.5, 3, 13.24, 100, 1000, np.inf])
        return narrow([*magnitudes, *-magnitudes, np.nan], dtype)
    if dtype == "bool":
        return np.array([False, True])
    info = np.iinfo(NUMPY[dtype])
    candidates = {info.min, info.min + 1, -7, -1, 0, 1, 2, 7, 8, 31, 32, info.max - 1, info.max}
    return np.array(sorted(v for v in candidates if v >= info.min), NUMPY[dtype])
