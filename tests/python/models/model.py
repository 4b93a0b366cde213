"""A model through the C API, with NumPy arrays for its inputs and outputs."""

import ctypes
from pathlib import Path

import numpy as np


class Model:
    """Opens a path, bytes, or an ONNX `ModelProto`. `options` are the fields of `tensor_model_options`."""

    def __init__(self, cx, source, **options):
        self.cx = cx
        if isinstance(source, Path):
            self.handle = cx.model_open(source, options)
        else:
            # The library borrows the bytes, and recordings may outlive this object.
            self.bytes = np.frombuffer(
                source if isinstance(source, bytes) else source.SerializeToString(), np.uint8
            )
            self.handle = cx.model_open_bytes(self.bytes, len(self.bytes), options)
        info = cx.query("model_describe", "model_info", self.handle)
        self.inputs = [cx.query("model_input", "model_port", self.handle, k) for k in range(info.input_count)]
        self.outputs = [
            cx.query("model_output", "model_port", self.handle, k) for k in range(info.output_count)
        ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cx.model_close(self.handle)

    def apply(self, tensors):
        outputs = (self.cx.lib.types["tensor_t"] * len(self.outputs))()
        self.cx.model_apply(self.handle, tensors, len(tensors), ctypes.addressof(outputs), len(outputs))
        return list(outputs)

    def __call__(self, *arrays):
        """Runs eagerly."""
        with self.cx.scope():
            return [self.cx.numpy(y) for y in self.apply([self.cx.tensor(np.asarray(x)) for x in arrays])]

    def recorded(self, *arrays, replays=1):
        """The outputs of each replay of a recording, which is made while the inputs hold zeros."""
        cx, arrays = self.cx, [np.array(x, order="C") for x in arrays]
        with cx.scope():
            inputs = [cx.tensor(np.zeros_like(x)) for x in arrays]
            recording, outputs = cx.record(lambda: self.apply(inputs))
            try:
                for tensor, x in zip(inputs, arrays, strict=True):
                    cx.write(tensor, x, x.nbytes)
                results = []
                for _ in range(replays):
                    cx.replay(recording)
                    results.append([cx.numpy(y) for y in outputs])
                return results
            finally:
                cx.release_recording(recording)


def assert_near(actual, expected, tolerance=1e-3, steps=0):
    """Floats differ by at most `tolerance` of the largest value, and integers by `steps`."""
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        is_float = theirs.dtype.kind in "fV"
        ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * largest if is_float else steps)
