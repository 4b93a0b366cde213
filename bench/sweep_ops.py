"""The work of each op in the sweep, and its peers. An entry takes a form and a type, and yields each variant."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from cases.boxes import case as suppression_case
from cases.boxes import crowded
from cases.elementwise import philox
from sweep_peers import Array, Form, Peer, Work, f32, numpy, numpy_into, onnx, opencv
from values import BLOCKS, NUMPY, Blocks, is_float, total_type

Works = Iterator[Work]
OPS: dict[str, Callable[[Form, str], Works]] = {}
OPENCV_TYPES = ("u8", "u16", "i16", "f32")


def op(*names: str) -> Callable:
    """Registers a generator, which takes the op's name too."""
    return lambda generate: OPS.update({name: partial(generate, name) for name in names})


def operand(form: Form, dtype: str, span: Any = None) -> Array:
    """The only input of an elementwise op. A thin one is three of four columns, or it would be one run."""
    if not form.is_thin:
        return form.random(dtype, span=span)
    shape = [size + (axis == form.order[-1]) for axis, size in enumerate(form.shape)]
    return form.random(dtype, shape, span)[tuple(map(slice, form.shape))]


def second(form: Form, dtype: str, span: Any = None) -> Array:
    """A whole tensor beside a packed one, and else a value for each channel."""
    return form.random(dtype, span=span, seed=1) if form.name == "packed" else form.per_channel(dtype, span)


# Elementwise ops: NumPy's name for each, and the range of its last operand.
UNARY: dict[str, tuple[str, Any]] = {
    **{
        name: (name, None)
        for name in [
            "abs",
            "sign",
            "exp",
            "expm1",
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "tanh",
            "floor",
            "ceil",
        ]
    },
    **{name: (name, (0.1, 9)) for name in ("sqrt", "log", "log1p")},
    **{f"a{name}": (f"arc{name}", (-0.9, 0.9)) for name in ("sin", "cos", "tan", "sinh", "tanh")},
    "acosh": ("arccosh", (1, 9)),
    "neg": ("negative", None),
    "round": ("rint", None),
    "bit_not": ("invert", None),
}
BINARY: dict[str, tuple[str, Any]] = {
    **{
        name: (name, None)
        for name in ["add", "minimum", "maximum", "equal", "not_equal", "less", "less_equal"]
    },
    **{name: (name, None) for name in ("greater", "greater_equal")},
    **{name: (name, (1, 9)) for name in ("remainder", "fmod")},
    **{f"bit_{name}": (f"bitwise_{name}", None) for name in ("and", "or", "xor")},
    **{f"shift_{name}": (f"{name}_shift", (0, 7)) for name in ("left", "right")},
    "sub": ("subtract", None),
    "mul": ("multiply", None),
    "atan2": ("arctan2", None),
}
# ONNX's operator for each activation, and its attributes.
ACTIVATIONS: dict[str, tuple[str, dict]] = {
    "erf": ("Erf", {}),
    "sigmoid": ("Sigmoid", {}),
    "gelu": ("Gelu", {}),
    "gelu_tanh": ("Gelu", {"approximate": "tanh"}),
    "softplus": ("Softplus", {}),
    "hard_swish": ("HardSwish", {}),
}


@op(*UNARY)
def unary(name: str, form: Form, dtype: str) -> Works:
    x = operand(form, dtype, UNARY[name][1])
    yield Work((x,), [numpy_into(getattr(np, UNARY[name][0]), x)])


@op(*BINARY)
def binary(name: str, form: Form, dtype: str) -> Works:
    a, b = form.random(dtype), second(form, dtype, BINARY[name][1])
    yield Work((a, b), [numpy_into(getattr(np, BINARY[name][0]), a, b)])


@op(*ACTIVATIONS)
def activation(name: str, form: Form, dtype: str) -> Works:
    x, (operator, attributes) = form.random(dtype), ACTIVATIONS[name]
    yield Work((x,), [onnx(operator, f32(x), **attributes)])


@op("rsqrt", "silu", "relu")
def composed(name: str, form: Form, dtype: str) -> Works:
    x = operand(form, dtype, (0.1, 9) if name == "rsqrt" else None)
    functions = {"rsqrt": lambda: 1 / np.sqrt(x), "silu": lambda: x / (1 + np.exp(-x))}
    yield Work(
        (x,), [numpy(functions[name]) if name in functions else numpy_into(np.maximum, x, x.dtype.type(0))]
    )


@op("div")
def div(_: str, form: Form, dtype: str) -> Works:
    a, b = form.random(dtype), second(form, dtype, (1, 9))
    yield Work((a, b), [numpy_into(np.divide if is_float(dtype) else np.floor_divide, a, b)])


@op("pow")
def power(_: str, form: Form, dtype: str) -> Works:
    a, b = form.random(dtype, span=(0.1, 4)), second(form, dtype)
    yield Work((a, b), [numpy_into(np.power, a, b)])
    yield Work((a, 2.0), [numpy_into(np.square, a)], "square")


@op("leaky_relu")
def leaky_relu(_: str, form: Form, dtype: str) -> Works:
    x, slope = form.random(dtype), form.per_channel(dtype)
    yield Work((x, slope), [onnx("PRelu", f32(x), f32(slope))])


@op("clamp")
def clamp(_: str, form: Form, dtype: str) -> Works:
    x = operand(form, dtype, (0, 9))
    yield Work((x, 1, 6), [numpy_into(np.clip, x, *map(x.dtype.type, (1, 6)))])


@op("where")
def where(_: str, form: Form, dtype: str) -> Works:
    args = form.random("bool", seed=2), form.random(dtype), second(form, dtype)
    yield Work(args, [numpy(np.where, *args)])


def assign(out: Array, x: Array) -> Array:
    out[...] = x
    return out


@op("cast")
def cast(_: str, form: Form, dtype: str) -> Works:
    if dtype in BLOCKS:
        x = form.random("f32", (form.shape[2], 4096 // (1 + 15 * form.is_thin)))
        blocks = Blocks.of(x, dtype)
        yield Work((blocks, "f32"), [numpy(f32, blocks)], "to f32", "f32")
        yield Work((x, dtype), [numpy(Blocks.of, x, dtype)], "from f32")
        return
    other = "f32" if dtype != "f32" else "f16"
    for variant, source, result in [(f"to {other}", dtype, other), (f"from {other}", other, dtype)]:
        x = operand(form, source, (0, 100))
        yield Work((x, result), [numpy(assign, form.empty(NUMPY[result]), x)], variant, result)


@op("copy")
def copy(_: str, form: Form, dtype: str) -> Works:
    if dtype in BLOCKS:
        blocks = form.random(dtype, (form.shape[2], 4096))
        yield Work((blocks,), [numpy(assign, blocks.raw.copy(), blocks.raw)], expected=blocks)
        return
    swapped = Form("", form.shape, (0, 2, 3, 1) if form.order[1] == 1 else (0, 1, 2, 3))
    for variant, x in [("", operand(form, dtype)), ("from the other order", swapped.random(dtype))]:
        yield Work((x,), [numpy(assign, form.empty(x.dtype), x)], variant)


@op("fill", "full", "zeros")
def fill(name: str, form: Form, dtype: str) -> Works:
    if dtype in BLOCKS:
        blocks = Blocks.of(np.zeros((form.shape[2], 4096)), dtype)
        yield Work((dtype, blocks.shape), [numpy(assign, blocks.raw.copy(), 0)], expected=blocks)
        return
    x, value = form.empty(NUMPY[dtype]), int(name != "zeros")
    args = {"fill": (value,), "full": (dtype, form.shape, value), "zeros": (dtype, form.shape)}[name]
    yield Work(args, [numpy(assign, x, value)], before=x.copy("K") if name == "fill" else None)


@op("arange")
def arange(_: str, form: Form, dtype: str) -> Works:
    count = {"u8": 200, "i8": 100, "f16": 2000, "bf16": 200}.get(dtype, 30000)
    yield Work((dtype, count, 0, 1), [numpy(np.arange, count, dtype=NUMPY[dtype])])


@op("uniform", "normal")
def random_numbers(name: str, form: Form, dtype: str) -> Works:
    numbers, generator = (
        np.arange(np.prod(form.shape)).reshape(form.shape),
        np.random.Generator(np.random.Philox(7)),
    )
    words = philox(numbers, 0, 7)
    expected = words / 2**32
    if name == "normal":
        expected = np.sqrt(-2 * np.log(expected + 2**-33)) * np.cos(
            philox(numbers, words, 7) * (np.pi / 2**31)
        )
    peer = numpy_into(
        generator.random if name == "uniform" else generator.standard_normal, form.shape, np.float32
    )
    yield Work((dtype, form.shape, 0.0, 1.0, 7, 0), [peer], expected=expected)


@op("quantize", "quantize_half_away", "dequantize")
def quantize(name: str, form: Form, dtype: str) -> Works:
    x = form.random(dtype) if name == "dequantize" else form.random("f32", span=(0, 20))
    result = "f32" if name == "dequantize" else dtype
    by_channel = form.per_channel("f32", (0.25, 1)), form.per_channel(dtype, (0, 9 if dtype != "i32" else 0))
    for variant, (scale, zero) in [
        ("", (np.float32(0.25), NUMPY[dtype].type(0))),
        ("per channel", by_channel),
    ]:
        if name == "quantize":
            peers = [numpy(lambda s, z: (np.rint(x / s) + z).astype(NUMPY[dtype]), scale, zero)]
        elif name == "quantize_half_away":
            below_half = np.nextafter(np.float32(0.5), 0, dtype=np.float32)
            peers = [
                numpy(lambda s, z, h=below_half: (np.floor(x / s + h) + z).astype(NUMPY[dtype]), scale, zero)
            ]
        else:
            peers = [numpy(lambda s, z: (f32(x) - f32(z)) * s, scale, zero)]
        if NUMPY[dtype].itemsize < 4 and name != "quantize_half_away":
            constants = [np.squeeze(scale), np.squeeze(zero)]
            peers.append(
                onnx(f"{name.title()}Linear", form.stored(x), constants=constants, axis=form.order.index(1))
            )
        yield Work((x, *(by_channel if variant else (0.25, 0)), result), peers, variant, result)


@op("requantize")
def requantize(_: str, form: Form, dtype: str) -> Works:
    x = form.random(dtype, span=(-1e5, 1e5))
    multiplier, shift = form.per_channel(dtype, (2**30, 2**31 - 999)), form.per_channel(dtype, (-9, -2), 2)
    high = (x.astype(np.int64) * multiplier + 2**30) >> 31
    expected = np.sign(high) * ((np.abs(high) + (1 << -shift >> 1)) >> -shift)
    # The peer scales in floats, which is less work.
    peer = numpy(
        lambda scale: np.rint(f32(x) * scale).astype(np.int32), f32(multiplier * 2.0 ** (shift - 31))
    )
    yield Work((x, multiplier, shift), [peer], expected=expected)


@op("sum", "product", "min", "max", "mean", "variance")
def reduction(name: str, form: Form, dtype: str) -> Works:
    x = form.random(
        dtype,
        span=(0.999, 1.001) if name == "product" and is_float(dtype) else (0, 2 if is_float(dtype) else 100),
    )
    result = dtype if name in ("min", "max") else total_type(dtype)
    function = getattr(np, {"product": "prod", "variance": "var"}.get(name, name))
    options = {} if name in ("min", "max") else {"dtype": NUMPY["f32" if is_float(dtype) else result]}
    x = x / np.array(64, x.dtype) if name == "sum" and is_float(dtype) else x
    for variant, axes in [("over channels", (1,)), ("over pixels", (2, 3)), ("over the width", (3,))]:
        expected = function(x.astype(np.float64), axes) if is_float(dtype) else None
        args = (x, axes, 0) if name == "variance" else (x, axes)
        yield Work(
            args, [numpy(function, x, axes, **options)], variant, result, expected, 1e-3 * (name == "product")
        )


@op("argmin", "argmax", "cumsum")
def along(name: str, form: Form, dtype: str) -> Works:
    x, result = form.random(dtype), total_type(dtype) if name == "cumsum" else "i32"
    options = {"dtype": NUMPY["f32" if is_float(dtype) else result]} if name == "cumsum" else {}
    for variant, axis in [("along channels", 1), ("along the width", 3)]:
        args = (x, axis if name == "cumsum" else (axis,))
        yield Work(args, [numpy(getattr(np, name), x, axis, **options)], variant, result)


@op("softmax", "log_softmax")
def softmax(name: str, form: Form, dtype: str) -> Works:
    x, operator = form.random(dtype), name.title().replace("_", "")
    for variant, axis in [("along channels", 1), ("along the width", 3)]:
        restore = partial(np.transpose, axes=np.argsort(form.order))
        yield Work(
            (x, axis),
            [onnx(operator, form.stored(f32(x)), axis=form.order.index(axis), view=restore)],
            variant,
        )


@op("layer_norm", "rms_norm")
def norm(name: str, form: Form, dtype: str) -> Works:
    x = form.stored(form.random(dtype))
    terms = [form.random(dtype, x.shape[-1:], seed=k) for k in range(2 if name == "layer_norm" else 1)]
    operator = "LayerNormalization" if name == "layer_norm" else "RMSNormalization"
    peer = onnx(operator, f32(x), constants=list(map(f32, terms)), epsilon=1e-2)
    yield Work((x, *terms, 1e-2), [peer], before=np.zeros_like(x))


@op("batch_norm")
def batch_norm(_: str, form: Form, dtype: str) -> Works:
    x, terms = form.random(dtype), [form.per_channel(dtype, (0.5, 2), k).ravel() for k in range(4)]
    peer = onnx("BatchNormalization", f32(x), constants=list(map(f32, terms[2:] + terms[:2])))
    yield Work((x, *terms, 1e-5), [peer], constants=(1, 2, 3, 4))


@op("top_k", "arg_top_k")
def top_k(name: str, form: Form, dtype: str) -> Works:
    x, k = form.random(dtype), min(5, form.shape[1] - 1)
    order = np.argsort(-f32(x), 1, "stable")[:, :k]
    expected, result = (order, "i32") if name == "arg_top_k" else (np.take_along_axis(x, order, 1), dtype)

    def partitioned() -> Array:
        return np.sort(np.partition(x, -k, 1)[:, -k:], 1) if name == "top_k" else np.argpartition(x, -k, 1)

    yield Work((x, k, 1, "largest"), [numpy(partitioned)], dtype=result, expected=expected)


@op("sort", "argsort")
def sort(name: str, form: Form, dtype: str) -> Works:
    x, result = form.random(dtype), "i32" if name == "argsort" else None
    yield Work((x, 1, "ascending"), [numpy(getattr(np, name), x, 1, kind="stable")], dtype=result)
    if form.name == "packed":
        peer = numpy(getattr(np, name), x.ravel(), kind="stable")
        yield Work((x.ravel(), 0, "ascending"), [peer], "one row", result)


@op("non_max_suppression")
def non_max_suppression(_: str, form: Form, dtype: str) -> Works:
    """Each channel has a class's scores, and each pixel is a box."""
    scores = form.random(dtype, span=(0, 1))[0].reshape(form.shape[1], -1)
    boxes = crowded(np.random.default_rng(0), dtype, scores.shape[1:])
    for variant, least in [("", 0.98), ("all pass", 0.0)]:
        case = suppression_case(boxes, scores, None, 20, 0.45, least)
        limits = [np.array([20]), *np.array([[0.45], [least]], np.float32)]
        peer = onnx("NonMaxSuppression", f32(boxes)[None], f32(scores)[None], constants=limits)
        yield Work(case.args, [peer], variant, "i32", case.expected)


@op("concatenate")
def concatenate(_: str, form: Form, dtype: str) -> Works:
    if dtype in BLOCKS:
        blocks = form.random(dtype, (form.shape[2], 4096))
        expected = Blocks(dtype, np.concatenate([blocks.raw] * 2))
        yield Work(([blocks] * 2, 2, 0), [numpy_into(np.concatenate, [blocks.raw] * 2)], expected=expected)
        return
    parts = [form.random(dtype, seed=k) for k in range(2)]
    for variant, axis in [("channels", 1), ("the width", 3)]:
        yield Work((parts, 2, axis), [numpy_into(np.concatenate, parts, axis)], variant)


def opencv_takes(form: Form, dtype: str) -> bool:
    return form.order[-1] == 1 and dtype in OPENCV_TYPES


@op("pad")
def pad(_: str, form: Form, dtype: str) -> Works:
    x, sides = form.random(dtype), [(0, 0), (0, 0), (2, 2), (2, 2)]
    restore = partial(np.transpose, axes=np.argsort(form.order))
    for mode, border in [("constant", "BORDER_CONSTANT"), ("reflect", "BORDER_REFLECT_101")]:
        peers = [
            numpy(
                lambda how: restore(np.pad(form.stored(x), [sides[axis] for axis in form.order], how)), mode
            )
        ]
        if opencv_takes(form, dtype):
            peers.append(opencv("copyMakeBorder", form.stored(x)[0], 2, 2, 2, 2, border))
        yield Work((x, (2, 2), (2, 2), f"pad_{mode}", 0), peers, mode)


def permutation(count: int) -> Array:
    return np.random.default_rng(2).permutation(count).astype(np.int32)


@op("gather", "scatter")
def slices(name: str, form: Form, dtype: str) -> Works:
    if dtype in BLOCKS:
        table, rows = form.random(dtype, (form.shape[2], 1024)), permutation(form.shape[2])
        yield Work((table, rows, 0), [numpy(lambda: Blocks(dtype, table.raw[rows]).values)], dtype="f32")
        return
    x, restore = form.random(dtype), partial(np.transpose, axes=np.argsort(form.order))

    def put(out: Array, where: tuple) -> Array:
        out[where] = x
        return out

    for variant, axis in [("channels", 1), ("rows", 2), ("columns", 3)]:
        indices = permutation(form.shape[axis])
        if name == "gather":
            peer = numpy_into(
                np.take, form.stored(x), indices.astype(np.intp), form.order.index(axis), mode="wrap"
            )
            peer.view = restore
            yield Work((x, indices, axis), [peer], variant)
        else:
            peer = numpy(put, form.empty(x.dtype), (*[slice(None)] * axis, indices.astype(np.intp)))
            yield Work((indices, x, axis), [peer], variant, before=form.empty(x.dtype))


@op("gather_along", "scatter_along", "scatter_reduce")
def elements(name: str, form: Form, dtype: str) -> Works:
    x, out, channels = form.random(dtype), form.empty(NUMPY[dtype]), form.shape[1]
    turns = form.random("i32", (1, 1, *form.shape[2:]), (0, channels))
    indices = assign(form.empty(np.int32), (permutation(channels)[:, None, None] + turns) % channels)
    wide = indices.astype(np.intp)
    if name == "gather_along":
        yield Work((x, indices, 1), [numpy(np.take_along_axis, x, wide, 1)])
        return
    expected = out.copy("K")
    np.put_along_axis(expected, wide, x, 1)
    if name == "scatter_along":
        args, peer = (indices, x, 1), numpy(np.put_along_axis, out.copy("K"), wide, x, 1)
        yield Work(args, [peer], expected=expected, before=out)
    else:
        peer = onnx("ScatterElements", f32(out), wide, f32(x), axis=1, reduction="add")
        yield Work((indices, x, 1, "combine_add"), [peer], expected=expected, before=out)


@op("resize2d", "resample2d")
def resize(name: str, form: Form, dtype: str) -> Works:
    x, (height, width) = form.random(dtype), form.shape[2:]
    nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    larger, smaller = (2 * height, 2 * width), (height * 2 // 3, width * 2 // 3)
    modes: list[tuple[str, Any, Any, dict, str | None]] = [
        ("nearest, doubled", larger, "nearest", nearest, "INTER_NEAREST"),
        ("bilinear, doubled", larger, "bilinear", {"mode": "linear"}, "INTER_LINEAR"),
        ("bilinear, smaller", smaller, "bilinear", {"mode": "linear"}, "INTER_LINEAR"),
    ]
    if name == "resample2d":
        modes = [
            ("nearest, smaller", smaller, {"filter": "filter_nearest_half_down"}, {"mode": "nearest"}, None),
            ("cubic, smaller", smaller, {"filter": "filter_cubic"}, {"mode": "cubic"}, "INTER_CUBIC"),
            ("antialiased", smaller, {"antialias": 1}, {"mode": "linear", "antialias": 1}, None),
        ]
    for variant, size, how, attributes, interpolation in modes[: 1 if dtype == "bool" else None]:
        blends = "nearest" not in variant and not is_float(dtype)
        peers = [
            onnx("Resize", f32(x), constants=[None, None, np.array([*x.shape[:2], *size])], **attributes)
        ]
        if blends:
            peers[0].view = lambda y: np.rint(y).clip(np.iinfo(x.dtype).min)
        if interpolation and opencv_takes(form, dtype):
            peers.append(opencv("resize", form.stored(x)[0], size[::-1], interpolation=interpolation))
        yield Work((x, *size, how), peers, variant, tolerance=1e-2 * blends)


@op("warp", "grid_sample")
def warp(name: str, form: Form, dtype: str) -> Works:
    """The image, turned by 30 degrees about its centre and enlarged."""
    x, size = form.random(dtype), form.shape[2:]
    centre, turn = (np.array(size[::-1]) - 1) / 2, 0.8 * np.array([[0.866, -0.5], [0.5, 0.866]])
    matrix = np.float32(np.column_stack([turn, centre - turn @ centre]))
    places = np.dstack([*np.indices(size)[::-1], np.ones(size)]) @ matrix.T
    grid = f32((2 * places + 1) / size[::-1] - 1)[None]
    for mode in ("linear", "nearest", "cubic"):
        peers = [onnx("GridSample", f32(x), grid, mode=mode)]
        if not is_float(dtype):
            peers[0].view = lambda y: np.rint(y).clip(np.iinfo(x.dtype).min)
        if name == "warp" and opencv_takes(form, dtype) and form.is_thin:
            forward = np.linalg.inv(np.vstack([matrix, [0, 0, 1]]))[:2]
            peers.append(
                opencv("warpAffine", form.stored(x)[0], forward, size[::-1], flags=f"INTER_{mode.upper()}")
            )
        where = (matrix, *size) if name == "warp" else (grid,)
        # A position that rounds the other way picks another pixel.
        tolerance = 5e-2 if mode == "nearest" else 1e-2
        yield Work((x, *where, {"filter": f"sample_{mode}"}), peers, mode, tolerance=tolerance)


@op("roi_align")
def roi_align(_: str, form: Form, dtype: str) -> Works:
    """64 boxes of up to half the image's sides, in 7 by 7 bins."""
    x, indices = form.random(dtype), np.zeros(64, np.int32)
    corners, sides = (form.random("f32", (64, 2), (0.02, 0.5), seed) * form.shape[:1:-1] for seed in (1, 2))
    boxes = np.float32(np.hstack([corners, corners + sides]))
    for variant, ratio in [("2 by 2 samples", 2), ("adaptive", 0)]:
        bins: dict = {"output_height": 7, "output_width": 7, "sampling_ratio": ratio}
        peer = onnx("RoiAlign", f32(x), boxes, indices.astype(np.int64), model_opset=21, **bins)
        if not is_float(dtype):
            peer.view = np.rint
        yield Work((x, boxes, indices, 7, 7, {"sampling_ratio": ratio}), [peer], variant, tolerance=1e-2)


@op("nv12_to_rgb", "nv21_to_rgb", "i420_to_rgb", "yuyv_to_rgb", "uyvy_to_rgb")
def camera(name: str, form: Form, dtype: str) -> Works:
    """A 1080p frame, or a part of one in a shrunk sweep; it has one form."""
    height, width = 1080 * form.shape[2] // 48, 1920
    if form.name != "packed":
        return
    if name in ("yuyv_to_rgb", "uyvy_to_rgb"):
        frame = form.random(dtype, (height, width, 2), (16, 235))
        args: tuple = (frame,)
    else:
        frame = form.random(dtype, (height // 2 * 3, width), (16, 235))
        y, chroma = frame[: height // 2 * 2], frame[height // 2 * 2 :]
        is_planar = name == "i420_to_rgb"
        args = (
            (y, *chroma.reshape(2, -1, width // 2)) if is_planar else (y, chroma.reshape(-1, width // 2, 2))
        )
    peer = opencv("cvtColor", frame, f"COLOR_YUV2RGB_{name[:4].upper()}")
    yield Work((*args, "bt601"), [peer], tolerance=1e-2)


@op("matmul")
def matmul(_: str, form: Form, dtype: str) -> Works:
    """Pixels by channels, times weights; the product of integers is small enough for f32."""
    blocks, span = dtype in BLOCKS, None if is_float(dtype) or dtype in BLOCKS else (0, 9)
    x = form.random("f32" if blocks else dtype, span=span)[0].reshape(form.shape[1], -1).T
    if blocks and form.shape[1] % 32:
        return
    weights = form.random(dtype, (3 if form.is_thin else 64, form.shape[1]), span, 1).T
    peers = [numpy_into(np.matmul, f32(x), f32(weights))]
    if dtype in ("u8", "i8"):
        peers.append(onnx("MatMulInteger", x, constants=[weights]))
    yield Work((x, weights), peers, dtype="f32" if blocks else total_type(dtype), constants=(1,))


@op("attention")
def attention(_: str, form: Form, dtype: str) -> Works:
    """Each channel is a head, and each row a token."""
    q, k, v = (form.random(dtype, seed=seed)[:, :8] for seed in range(3))
    yield Work((q, k, v, None, None), [onnx("Attention", f32(q), f32(k), f32(v))])


@op("rfft", "irfft", "power_spectrum")
def fourier(name: str, form: Form, dtype: str) -> Works:
    """Along the width, and as one long row."""

    def spectrum(x: Array) -> Array:
        bins = np.fft.rfft(x)
        return bins.real**2 + bins.imag**2 if name == "power_spectrum" else bins[..., None].view(np.float32)

    for variant, shape in [("", form.shape), ("one row", (math.prod(form.shape),))][
        : 1 + (form.name == "packed")
    ]:
        length = shape[-1]
        if name == "irfft":
            x = form.random(dtype, (*shape[:-1], length // 2 + 1, 2))
            peer = numpy(np.fft.irfft, np.ascontiguousarray(x, np.float32).view(np.complex64)[..., 0], length)
        else:
            x = form.random(dtype, shape, (-0.125, 0.125))
            peer = numpy(spectrum, f32(x))
        yield Work((x, length), [peer], variant)


@op("conv2d", "conv_transpose2d")
def convolution(name: str, form: Form, dtype: str) -> Works:
    span, channels, result = None if is_float(dtype) else (0, 9), form.shape[1], total_type(dtype)
    x = form.random(dtype, span=span)
    kinds = [("3x3", (8, channels, 3, 3), 1, 1), ("depthwise", (channels, 1, 3, 3), channels, 1)]
    if name == "conv_transpose2d":
        kinds = [("2x2, stride 2", (channels, 4, 2, 2), 1, 2)]
    for variant, shape, groups, stride in kinds:
        weights, padding = np.ascontiguousarray(form.random(dtype, shape, span, 1)), 2 - stride
        options = {"groups": groups, "stride": (stride,) * 2, "padding": (padding,) * 2}
        attributes: dict = {"group": groups, "strides": [stride] * 2, "pads": [padding] * 4}
        operator = "Conv" if name == "conv2d" else "ConvTranspose"
        peer = onnx(operator, f32(x), constants=[f32(weights)], **attributes)
        yield Work((x, weights, None, options), [peer], variant, result, constants=(1,))


# The scales of a quantized op's input, second input and result. Every zero point is 0.
SCALES = {"input": 0.02, "second": 0.0103, "output": 0.05}
LEVELS = {name: {"scale": scale} for name, scale in SCALES.items()}


def levels(name: str, dtype: str) -> list[Array]:
    return [np.float32(SCALES[name]), NUMPY[dtype].type(0)]


def nearest_levels(values: Array, dtype: str) -> Array:
    return np.rint(values).clip(np.iinfo(NUMPY[dtype]).min, np.iinfo(NUMPY[dtype]).max)


@op("quantized_add", "quantized_sub", "quantized_mul")
def quantized_binary(name: str, form: Form, dtype: str) -> Works:
    """The peer has no difference, so its sum stands in."""
    a, b = form.random(dtype), second(form, dtype)
    function, operator = getattr(np, BINARY[name[-3:]][0]), "QLinearMul" if "mul" in name else "QLinearAdd"
    expected = nearest_levels(function(a * SCALES["input"], b * SCALES["second"]) / SCALES["output"], dtype)
    other = np.ascontiguousarray(form.stored(b if b.ndim == 4 else b[None]))
    constants = [*levels("input", dtype), other, *levels("second", dtype), *levels("output", dtype)]
    peer = onnx(operator, form.stored(a), constants=constants, domain="com.microsoft")
    yield Work((a, b, LEVELS), [peer], expected=expected, tolerance=4e-2)


@op("quantized_cast")
def quantized_cast(_: str, form: Form, dtype: str) -> Works:
    x, table = form.random(dtype), nearest_levels(np.arange(256) * 0.4, dtype).astype(NUMPY[dtype])
    peer = numpy(np.take, table, form.stored(x))
    yield Work((x, LEVELS, dtype), [peer], expected=table[x], tolerance=4e-2)


@op("quantized_mean")
def quantized_mean(_: str, form: Form, dtype: str) -> Works:
    x, constants = form.random(dtype), [*levels("input", dtype), *levels("output", dtype)]
    attributes: dict = {"domain": "com.microsoft", "channels_last": int(form.order[-1] == 1)}
    peer = onnx("QLinearGlobalAveragePool", form.stored(x), constants=constants, **attributes)
    yield Work((x, (2, 3), LEVELS), [peer], expected=np.rint(x.mean((2, 3)) * 0.4), tolerance=4e-2)


@op("quantized_softmax")
def quantized_softmax(_: str, form: Form, dtype: str) -> Works:
    x, least = form.stored(form.random(dtype)), np.iinfo(NUMPY[dtype]).min
    constants = [np.float32(0.1), x.dtype.type(0), np.float32(1 / 256), x.dtype.type(least)]
    peer = onnx("QLinearSoftmax", x, constants=constants, domain="com.microsoft", axis=-1, opset=13)
    yield Work((x, 0.1, -1), [peer], tolerance=4e-2, before=np.zeros_like(x))


def quantized_product(operator: str, x: Array, weights: Array, dtype: str, **attributes: Any) -> Peer:
    constants = [*levels("input", dtype), weights, *levels("second", "i8"), *levels("output", dtype)]
    return onnx(operator, x, constants=constants, **attributes)


@op("quantized_matmul")
def quantized_matmul(_: str, form: Form, dtype: str) -> Works:
    x = form.random(dtype)[0].reshape(form.shape[1], -1).T
    weights = form.random("i8", (3 if form.is_thin else 64, form.shape[1]), (1, 9), 1).T
    peer = quantized_product("QLinearMatMul", x, weights, dtype)
    yield Work((x, weights, None, None, LEVELS, dtype), [peer], tolerance=0.1, constants=(1,))


@op("quantized_conv2d", "quantized_conv_transpose2d")
def quantized_convolution(name: str, form: Form, dtype: str) -> Works:
    """The peer of the transposed one works in floats."""
    for work in OPS[name.removeprefix("quantized_")](form, "i8"):
        x, weights, _, options = work.args
        x, peer, result = x.view(NUMPY[dtype]), work.peers[0], "i32"
        if name == "quantized_conv2d":
            attributes: dict = {"group": options["groups"], "pads": [1] * 4}
            peer, result = quantized_product("QLinearConv", x, weights, dtype, **attributes), dtype
        args = (x, weights, None, None, {**LEVELS, "round_once": 1}, options, result)
        yield Work(args, [peer], work.variant, result, tolerance=1e-2 * (result == dtype), constants=(1,))


@op("max_pool2d", "average_pool2d")
def pool(name: str, form: Form, dtype: str) -> Works:
    x, operator = form.random(dtype), "MaxPool" if name == "max_pool2d" else "AveragePool"
    for side, stride, padding in [(2, 2, 0), (3, 1, 1)]:
        peers = [onnx(operator, f32(x), kernel_shape=[side] * 2, strides=[stride] * 2, pads=[padding] * 4)]
        if name == "max_pool2d" and stride == 1 and opencv_takes(form, dtype):
            peers.append(opencv("dilate", form.stored(x)[0], np.ones((side, side), np.uint8)))
        options = {"stride": (stride,) * 2, "padding": (padding,) * 2}
        tolerance = 2e-2 * (name == "average_pool2d" and not is_float(dtype))
        yield Work((x, side, side, options), peers, f"{side}x{side}, stride {stride}", tolerance=tolerance)
