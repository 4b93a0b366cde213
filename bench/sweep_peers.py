"""What a row of the sweep is made of: the forms of its tensors, and its peers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from race import Call
from values import BLOCKS, NUMPY, Blocks, is_float

Array = Any


@cache
def noise() -> Array:
    return np.random.default_rng(1).random(1 << 23, np.float32)


@dataclass(frozen=True)
class Form:
    """The shape of an image, `[N,C,H,W]`, and the order of its axes in memory."""

    name: str
    shape: tuple[int, ...]
    order: tuple[int, ...]

    @property
    def is_thin(self) -> bool:
        return self.shape[self.order[-1]] < 8

    def empty(self, dtype: Any, shape: Sequence[int] | None = None) -> Array:
        """Zeros in this order, or in row-major order if they are no image."""
        shape = self.shape if shape is None else shape
        order = self.order if len(shape) == 4 else range(len(shape))
        return np.full([shape[axis] for axis in order], 0, dtype).transpose(np.argsort(order))

    def stored(self, x: Array) -> Array:
        """The axes of an image in the order of its memory."""
        return x.transpose(self.order)

    def random(
        self, dtype: str, shape: Sequence[int] | None = None, span: Any = None, seed: int = 0
    ) -> Array:
        """Floats from -2 to 2 or integers from 0 to 100, unless `span` has other bounds."""
        low, high = span or ((-2, 2) if is_float(dtype) or dtype in BLOCKS else (0, 100))
        x = self.empty(NUMPY.get(dtype, np.float32), shape)
        values = noise()[seed * 4099 :][: x.size]
        x.ravel("K")[:] = values < 0.5 if dtype == "bool" else values * (high - low) + low
        return Blocks.of(x, dtype) if dtype in BLOCKS else x

    def per_channel(self, dtype: str, span: Any = None, seed: int = 1) -> Array:
        return self.random(dtype, (self.shape[1], 1, 1), span, seed)


def forms(shrink: int) -> list[Form]:
    """About 200,000 elements each, as in a layer of a vision model; `shrink` divides the height."""
    packed, last = (0, 1, 2, 3), (0, 2, 3, 1)
    return [
        Form("packed", (1, 64, 48 // shrink, 64), packed),
        Form("channels-last", (1, 64, 48 // shrink, 64), last),
        Form("thin packed", (1, 64, 1024 // shrink, 3), packed),
        Form("thin channels-last", (1, 3, 256 // shrink, 256), last),
    ]


@dataclass
class Peer:
    """`prepare` takes the number of threads, and gives the call to time. `view` brings its result to our shape."""

    name: str
    prepare: Callable[[int], Call]
    view: Callable[[Array], Array] = lambda result: result


@dataclass
class Work:
    """One call. `args` are as in the tests' cases; the first peer is the oracle, unless there is `expected`."""

    args: tuple
    peers: list[Peer]
    variant: str = ""
    # The result's type, if it is not the row's or a bool.
    dtype: str | None = None
    expected: Array = None
    # The relative L2 error allowed, if the peer rounds in another way.
    tolerance: float = 0
    # The destination's contents before an op that works in place.
    before: Array = None
    # The arguments that are weights, which a recording may pack.
    constants: tuple[int, ...] = ()


def numpy(function: Callable, *args: Any, **options: Any) -> Peer:
    return Peer("NumPy", lambda _: partial(function, *args, **options))


def numpy_into(function: Callable, *args: Any, **options: Any) -> Peer:
    """A function that takes `out`, so that it allocates nothing."""
    return Peer("NumPy", lambda _: partial(function, *args, out=function(*args, **options), **options))


def opencv(name: str, *args: Any, **options: Any) -> Peer:
    def prepare(threads: int) -> Call:
        import cv2

        cv2.setNumThreads(threads)
        given = [getattr(cv2, arg) if isinstance(arg, str) else arg for arg in args]
        named = {key: getattr(cv2, value) for key, value in options.items()}
        function = partial(getattr(cv2, name), *given, **named)
        return partial(function, dst=function())

    return Peer("OpenCV", prepare)


def onnx(
    operator: str,
    *inputs: Array,
    constants: Sequence[Array] = (),
    view: Callable[[Array], Array] = lambda x: x,
    model_opset: int = 23,
    **attributes: Any,
) -> Peer:
    """One operator on packed copies of `inputs`, followed by `constants`, in which None is an absent input."""

    def prepare(threads: int) -> Call:
        feed = {f"x{k}": np.ascontiguousarray(x) for k, x in enumerate(inputs)}
        names = [f"c{k}" if constant is not None else "" for k, constant in enumerate(constants)]
        graph = helper.make_graph(
            [helper.make_node(operator, [*feed, *names], ["y"], **attributes)],
            "peer",
            [
                helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for k, x in feed.items()
            ],
            [helper.make_empty_tensor_value_info("y")],
            [
                numpy_helper.from_array(np.asarray(c), name)
                for c, name in zip(constants, names, strict=True)
                if name
            ],
        )
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", model_opset), helper.make_opsetid("com.microsoft", 1)],
            ir_version=10,
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        y, binding = session.run(None, feed)[0], session.io_binding()
        for name, x in feed.items():
            binding.bind_cpu_input(name, x)
        binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)

        def call(_keep_alive: Any = feed) -> Array:
            session.run_with_iobinding(binding)
            return y

        return call

    return Peer("ONNX Runtime", prepare, view)


def f32(x: Array) -> Array:
    """For a peer that lacks a type. The conversion is not timed."""
    return x.values if isinstance(x, Blocks) else x.astype(np.float32)
