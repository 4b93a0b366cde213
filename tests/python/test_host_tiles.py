"""The host's kernels on random shapes and layouts: thin axes, and sizes that cross tiles, batches and strips."""

import math

import harness
import numpy as np
import pytest
from binding import NEW, Context
from cases.elementwise import BINARY
from cases.moves import any_indices, blended, resampled, to_rgb, with_zero
from cases.table import Case
from values import LANES, NUMBERS, WIDE, exact, is_float, narrow, random, total_type

ROUNDS = 40
SIDES = (1, 2, 3, 3, 4, 5, 7, 16, 19, 33, 64, 70, 130, 300, 1100, 9000)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def any_shape(rng, rank=None, sizes=(2000, 60000)):
    while True:
        shape = tuple(pick(rng, SIDES) for _ in range(rank or rng.integers(2, 5)))
        if sizes[0] <= math.prod(shape) <= sizes[1]:
            return shape


def image_and_axis(rng, dtypes=LANES):
    dtype, shape = pick(rng, dtypes), any_shape(rng)
    return random(rng, dtype, shape), dtype, int(rng.integers(len(shape)))


def broadcasting(rng, shape):
    return tuple(pick(rng, (1, side)) for side in shape)


def integer_map(rng):
    name = pick(rng, ["add", "mul", "div", "remainder", "fmod", "maximum", "less", "bit_xor", "shift_right"])
    a, dtype, _ = image_and_axis(rng, [dtype for dtype in BINARY[name][0] if not is_float(dtype)])
    b = random(rng, dtype, broadcasting(rng, a.shape))
    values = BINARY[name][1](exact(a), exact(b))
    return name, Case((a, b), values if values.dtype == bool else narrow(values, dtype))


def where(rng):
    a, dtype, _ = image_and_axis(rng)
    condition, b = (random(rng, kind, broadcasting(rng, a.shape)) for kind in ("bool", dtype))
    return "where", Case((condition, a, b), np.where(condition, a, b))


def cast(rng):
    source, dtype = pick(rng, LANES + WIDE), pick(rng, LANES + WIDE)
    x = narrow(rng.integers(0, 100, any_shape(rng)), source)
    return "cast", Case((x, dtype), narrow(exact(x), dtype))


def quantize(rng):
    x, _, _ = image_and_axis(rng, ["f32"])
    sizes = broadcasting(rng, x.shape)
    scale, zero = narrow(2.0 ** rng.integers(-7, 0, sizes), "f32"), random(rng, "i8", sizes)
    return "quantize", Case((x, scale, zero, "i8"), narrow((np.rint(x / scale) + zero).clip(-128, 127), "i8"))


def pad(rng):
    (x, _, _), mode = image_and_axis(rng), pick(rng, ["constant", "edge", "reflect"])
    before, after = ([min(side - 1, pick(rng, (0, 0, 1, 5))) for side in x.shape] for _ in range(2))
    value = {"constant_values": 1} if mode == "constant" else {}
    return "pad", Case(
        (x, before, after, f"pad_{mode}", 1), np.pad(x, list(zip(before, after, strict=True)), mode, **value)
    )


def gather(rng):
    x, _, axis = image_and_axis(rng)
    along = rng.random() < 0.5
    indices = any_indices(rng, x.shape[axis], x.shape if along else (x.shape[axis] + 1,))
    expected = (np.take_along_axis if along else np.take)(*with_zero(x, indices, axis), axis)
    return "gather_along" if along else "gather", Case((x, indices, axis), expected)


def scatter(rng):
    before, dtype, axis = image_and_axis(rng)
    values, along = random(rng, dtype, before.shape), rng.random() < 0.5
    order = np.argsort(rng.random(before.shape if along else before.shape[axis]), axis if along else 0)
    # One index of each line is out of range.
    expected = np.concatenate([before, before.take([0], axis)], axis)
    order[order == 0] = before.shape[axis]
    np.put_along_axis(
        expected,
        order if along else np.expand_dims(order, [k for k in range(before.ndim) if k != axis]),
        values,
        axis,
    )
    case = Case((narrow(order, "i32"), values, axis), np.delete(expected, -1, axis), before=before)
    return "scatter_along" if along else "scatter", case


def scatter_add(rng):
    x, dtype, axis = image_and_axis(rng, ("f32", "f16", "i32", "u8"))
    before, values = (narrow(rng.integers(0, 3, x.shape), dtype) for _ in range(2))
    indices, places, expected = (
        rng.integers(0, x.shape[axis], x.shape),
        list(np.indices(x.shape)),
        exact(before),
    )
    places[axis] = indices
    np.add.at(expected, tuple(places), exact(values))
    args = (narrow(indices, "i32"), values, axis, "combine_add")
    return "scatter_reduce", Case(args, narrow(expected, dtype), before=before, accumulates=True)


def reduction(rng):
    (x, dtype, axis), name = image_and_axis(rng), pick(rng, ["sum", "min", "max", "argmin", "argmax"])
    if name.startswith("arg"):
        return name, Case((x, (axis,)), narrow(getattr(np, name)(exact(x), axis), "i32"))
    axes = tuple({axis, int(rng.integers(x.ndim))})
    slack = 2e-6 * np.abs(exact(x)).sum(axes) if name == "sum" and is_float(dtype) else None
    expected = narrow(getattr(np, name)(exact(x), axes), total_type(dtype) if name == "sum" else dtype)
    return name, Case((x, axes), expected, slack)


def narrow_extreme(rng):
    """One element in each line stands out, so that none can be missed unnoticed."""
    dtype, shape = pick(rng, ("u8", "i8", "u16", "i16")), pick(rng, [any_shape(rng, 2), (9, 910)])
    axis, x = int(rng.integers(2)), narrow(rng.integers(40, 60, shape), dtype)
    lines = [1 if k == axis else side for k, side in enumerate(shape)]
    places = rng.integers(-2, shape[axis], lines) % shape[axis]
    np.put_along_axis(x, places, narrow(rng.integers(0, 100, lines), dtype), axis)
    name = pick(rng, ["min", "max"])
    return name, Case((x, (axis,)), getattr(np, name)(x, axis))


def row(rng):
    x, dtype, axis = image_and_axis(rng, ("f32", "f16", "i8"))
    if not is_float(dtype):
        return "cumsum", Case((x, axis), narrow(exact(x).cumsum(axis), "i32"))
    if rng.random() < 0.5:
        values = np.exp(exact(x)) / np.exp(exact(x)).sum(axis, keepdims=True)
        return "softmax", Case((x, axis), narrow(values, dtype), 1e-5 * values)
    values = (exact(x) - exact(x).mean(-1, keepdims=True)) / np.sqrt(exact(x).var(-1, keepdims=True) + 1e-3)
    return "layer_norm", Case((x, None, None, 1e-3), narrow(values, dtype), 2e-5)


def top_k(rng):
    x, _, axis = image_and_axis(rng)
    k = min(x.shape[axis], pick(rng, (1, 3, 16, 17, 200, 9000)))
    order = np.argsort(-exact(x), axis, "stable").take(range(k), axis)
    return "arg_top_k", Case((x, k, axis, "largest"), narrow(order, "i32"))


def resize(rng):
    dtype, shape = pick(rng, NUMBERS), any_shape(rng, 3, (500, 20000))
    x = narrow(rng.integers(0, 100, shape), dtype)
    # With these ratios every position is exact.
    size = [int(side * pick(rng, (1, 2, 4) if side % 2 else (0.5, 2))) for side in shape[1:]]
    name = pick(rng, ["floor", "linear", "cubic"])
    values = resampled(exact(x)[None], size, name, "half_pixel", {})[0]
    args = (x, *size, {"filter": f"filter_{name}"})
    return "resample2d", Case(args, narrow(values, dtype)) if name == "floor" else blended(
        args, values, dtype
    )


def camera(rng):
    frame, space = (
        random(rng, "u8", (pick(rng, (2, 6)), pick(rng, (2, 70, 1026, 2100)), 2)),
        pick(rng, ["bt601", "bt709_full"]),
    )
    if rng.random() < 0.5:
        u, v = (frame[:, first::2, 1].repeat(2, 1) for first in (0, 1))
        return "yuyv_to_rgb", Case((frame, space), *to_rgb(frame[..., 0], u, v, space))
    y, uv = frame[..., 0], random(rng, "u8", (frame.shape[0] // 2, frame.shape[1] // 2, 2))
    u, v = np.moveaxis(uv.repeat(2, 0).repeat(2, 1), 2, 0)
    return "nv12_to_rgb", Case((y, uv, space), *to_rgb(y, u, v, space))


@pytest.fixture(scope="module")
def host():
    with Context("host") as context:
        yield context


@pytest.mark.parametrize(
    "make",
    [
        integer_map,
        where,
        cast,
        quantize,
        pad,
        gather,
        scatter,
        scatter_add,
        reduction,
        narrow_extreme,
        row,
        top_k,
        resize,
        camera,
    ],
)
def test_random_shapes_and_layouts(host, make):
    for seed in range(ROUNDS):
        rng = np.random.default_rng(seed)
        with np.errstate(all="ignore"):
            name, case = make(rng)
        # Half of the rounds have one layout for all, as most programs do.
        layouts = [pick(rng, harness.LAYOUTS) for _ in range(1 + 2 * (seed % 2))]
        try:
            harness.run(host, name, case, layouts, seed % 3 == 0)
        except AssertionError as error:
            pytest.fail(f"{name}({', '.join(map(harness.describe, case.args))}) {layouts}: {error}")


@pytest.mark.parametrize("dtype", ["u8", "i16"])
def test_fused_narrow_steps_wrap_as_single_ones_do(host, dtype):
    rng = np.random.default_rng(0)
    a, b = random(rng, dtype, (3000, 5)), random(rng, dtype, (5,))
    with host.scope():
        x, y = host.tensor(a), host.tensor(b)

        def build():
            host.scope_begin()
            total = host.mul(NEW, host.add(NEW, x, y), 3)
            result = host.where(NEW, host.less(NEW, total, x), host.shift_right(NEW, total, 2), y)
            host.scope_end([result], 1)
            return [result]

        recording, (result,) = host.record(build)
        host.replay(recording)
        host.release_recording(recording)
        harness.compare(host.numpy(result), np.where((a + b) * 3 < a, (a + b) * 3 >> 2, b))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_ops_fused_with_a_camera_frame_give_what_they_give_alone(host, order):
    rng = np.random.default_rng(0)
    with host.scope():
        y, uv = (host.tensor(random(rng, "u8", shape)) for shape in [(6, 1100), (3, 550, 2)])
        means, other = random(rng, "f32", (1, 1, 3)), random(rng, "f32", (6, 1100, 3))
        rgb = host.numpy(host.nv12_to_rgb(NEW, y, uv, "bt709"))
        terms = [host.tensor(term.transpose(order)) for term in (means, other)]

        def build():
            host.scope_begin()
            image = host.cast(NEW, host.permute(host.nv12_to_rgb(NEW, y, uv, "bt709"), order), "f32")
            result = host.mul(NEW, host.sub(NEW, image, terms[0]), terms[1])
            host.scope_end([result], 1)
            return [result]

        recording, (result,) = host.record(build)
        host.replay(recording)
        assert host.query("recording_summary", "summary", recording).launches == 1
        host.release_recording(recording)
        harness.compare(host.numpy(result), ((rgb - means) * other).transpose(order))


def test_powers_of_small_whole_numbers_are_exact(host):
    bases, exponents = np.arange(-40, 41, dtype=np.float32)[:, None], np.arange(5, dtype=np.float32)
    harness.run(
        host, "pow", Case((bases, exponents), narrow(exact(bases) ** exponents, "f32")), ["packed"], None
    )
