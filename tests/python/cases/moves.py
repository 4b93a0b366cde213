"""Gathers, scatters, padding, joining, resizing and camera formats."""

import numpy as np
from onnx import numpy_helper
from values import BLOCKS, LANES, NUMBERS, NUMPY, WIDE, Blocks, exact, is_float, narrow, random

from . import onnx_oracle
from .table import Case, op


def with_zero(x, indices, axis):
    """`x` with a slice of zeros after its end, and `indices` with those out of range pointing at it."""
    values, size = x.values if isinstance(x, Blocks) else x, x.shape[axis]
    shape = [1 if k == axis % values.ndim else n for k, n in enumerate(values.shape)]
    indices = exact(indices)
    inside = (indices >= -size) & (indices < size)
    return np.concatenate([values, np.zeros(shape, values.dtype)], axis), np.where(
        inside, indices % max(size, 1), size
    )


def any_indices(rng, size, shape, dtype="i32"):
    """Indices from both ends, and some out of range."""
    return narrow(rng.integers(-size - 2, size + 2, shape), dtype)


@op("gather", LANES + BLOCKS)
def gather(rng, dtype):
    rows = [
        ((5, 7), (4,), 0),
        ((5, 7), (2, 3), -1),
        ((4, 3, 2), (), 1),
        ((757,), (65537,), 0),
        ((90, 757), (3,), 0),
    ]
    rows += [((3, 4, 5), (2, 1, 3), 1), ((5, 7), (0,), 0), ((0, 3), (2,), 0)]
    if dtype in BLOCKS:
        rows = [((5, 32), (4,), 0), ((90, 96), (2, 7), 0), ((2, 5, 64), (), 1)]
    for turn, (shape, picks, axis) in enumerate(rows):
        x, indices = (
            random(rng, dtype, shape),
            any_indices(rng, shape[axis], picks, "u8" if turn == 5 else "i32"),
        )
        yield Case((x, indices, axis), np.asarray(np.take(*with_zero(x, indices, axis), axis)))
    if dtype in BLOCKS:
        x, indices = random(rng, dtype, (5, 32)).T, narrow([4, 0, -2], "i32")
        yield Case((x, indices, 1), x.values.take(indices, 1))


ALONG = [
    ((5, 7), (5, 3), 1),
    ((5, 7), (2, 7), 0),
    ((757,), (700,), 0),
    ((2, 6, 3), (1, 4, 3), -2),
    ((0, 3), (0, 2), 1),
]


@op("gather_along", LANES)
def gather_along(rng, dtype):
    for shape, picks, axis in [*ALONG, ((1, 6), (4, 2), 1)]:
        x, indices = random(rng, dtype, shape), any_indices(rng, shape[axis], picks)
        yield Case((x, indices, axis), np.take_along_axis(*with_zero(x, indices, axis), axis))


def distinct_indices(rng, size, shape, axis):
    """Indices that name no element twice along `axis`; some count from the end, and some are out of range."""
    keys = rng.random([size + 2 if k == axis % len(shape) else n for k, n in enumerate(shape)])
    indices = keys.argsort(axis).take(range(shape[axis]), axis)
    return narrow(np.where((indices < size) & (rng.random(shape) < 0.3), indices - size, indices), "i32")


@op("scatter", LANES)
def scatter(rng, dtype):
    rows = [
        ((5, 7), 3, (3, 7), 0),
        ((5, 7), 4, (4,), 1),
        ((2, 90, 64), 1, (2, 1, 64), 1),
        ((65537,), 757, (757,), 0),
    ]
    for shape, count, own, axis in [
        *rows,
        ((4, 3, 2), None, (4, 2), 1),
        ((5, 7), 0, (0, 7), 0),
        ((9,), 4, None, 0),
    ]:
        x, values = random(rng, dtype, shape), 1 if own is None else random(rng, dtype, own)
        indices = narrow(-2, "i32") if count is None else distinct_indices(rng, shape[axis], (count,), 0)
        target, places = with_zero(x, indices, axis)
        target[(slice(None),) * axis + (places,)] = values
        yield Case((indices, values, axis), np.delete(target, -1, axis), before=x)


@op("scatter_along", LANES)
def scatter_along(rng, dtype):
    for shape, picks, axis in ALONG:
        x, indices = random(rng, dtype, shape), distinct_indices(rng, shape[axis], picks, axis)
        values = random(rng, dtype, picks)
        target, places = with_zero(x, indices, axis)
        np.put_along_axis(target, places, values, axis)
        yield Case((indices, values, axis), np.delete(target, -1, axis), before=x)


COMBINES = {"add": np.add, "multiply": np.multiply, "minimum": np.minimum, "maximum": np.maximum}


@op("scatter_reduce", NUMBERS)
def scatter_reduce(rng, dtype):
    def case(x, indices, values, axis, combine):
        target, places = with_zero(exact(x), indices, axis)
        shape = [indices.shape[k] if k == axis % x.ndim else n for k, n in enumerate(x.shape)]
        where = list(np.indices(shape))
        where[axis] = np.broadcast_to(places, shape)
        magnitude, terms = np.abs(target), exact(narrow(values, dtype))
        COMBINES[combine].at(target, tuple(where), terms)
        COMBINES[combine].at(magnitude, tuple(where), np.abs(terms))
        rounds = is_float(dtype) and combine in ("add", "multiply")
        slack = 2e-6 * np.delete(magnitude, -1, axis) if rounds else None
        expected = narrow(np.delete(target, -1, axis), dtype)
        return Case((indices, values, axis, f"combine_{combine}"), expected, slack, x, accumulates=True)

    rows = [((5, 7), (5, 12), 1), ((3, 70), (9, 1), 0), ((2, 4, 3), (1, 9, 3), -2), ((757,), (700,), 0)]
    for shape, picks, axis in [*rows, ((0, 3), (0, 2), 1), ((2, 3), (2, 0), 1)]:
        for combine in COMBINES:
            x, indices = random(rng, dtype, shape), any_indices(rng, shape[axis], picks)
            values = random(rng, dtype, [picks[k] if k == axis % x.ndim else n for k, n in enumerate(shape)])
            if is_float(dtype):
                values.flat[:2] = np.nan, np.inf
            yield case(x, indices, values, axis, combine)
    # Equal terms round the same way again and again, and would stall a sum in a narrow type.
    indices = narrow(rng.integers(0, 2, 65537), "u8")
    yield case(random(rng, dtype, (3,)), indices, 0.1 if is_float(dtype) else 3, 0, "add")


@op("pad", LANES)
def pad(rng, dtype):
    rows = [
        ((4, 5), (1, 2), (3, 0)),
        ((757,), (700,), (5,)),
        ((2, 3, 9, 8), (1, 2), (2, 1)),
        ((0, 3), (2,), (1,)),
    ]
    for mode in ("constant", "edge", "reflect"):
        for shape, before, after in rows + [((0, 2), (1, 0), (2, 3)), ((1,), (65536,), (0,))] * (
            mode == "constant"
        ):
            x, widths = random(rng, dtype, shape), [(0, 0)] * (len(shape) - len(before))
            value = {"constant_values": 1} if mode == "constant" else {}
            expected = np.pad(exact(x), widths + list(zip(before, after, strict=True)), mode, **value)
            yield Case((x, before, after, f"pad_{mode}", 1), narrow(expected, dtype))


@op("concatenate", LANES + WIDE + BLOCKS)
def concatenate(rng, dtype):
    if dtype in BLOCKS:
        for shapes, axis in [([(2, 32), (3, 32)], 0), ([(2, 32), (2, 64)], 1)]:
            parts = [random(rng, dtype, shape) for shape in shapes]
            yield Case((parts, 2, axis), Blocks(dtype, np.concatenate([part.raw for part in parts], axis)))
        return
    rows = [([(2, 3), (4, 3)], 0), ([(5, 1), (5, 0), (5, 7)], -1), ([(757,), (1,), (65537,)], 0)]
    for shapes, axis in [*rows, ([(2, 3, 4)], 1), ([(40, 3, 2), (40, 1, 2)], 1), ([(0, 3), (0, 2)], 1)]:
        parts = [random(rng, dtype, shape) for shape in shapes]
        yield Case((parts, len(parts), axis), np.concatenate(parts, axis))


def blended(args, values, dtype):
    """The case of a resize that blends. The oracle's source coordinates are f32s, so its error grows with the image."""
    slack = 4e-7 * (max(args[0].shape) + 4) * np.abs(exact(args[0])).max()
    if not is_float(dtype):
        info = np.iinfo(NUMPY[dtype])
        values, slack = np.rint(values).clip(info.min, info.max), slack + (abs(values % 1 - 0.5) <= slack)
    return Case(args, narrow(values, dtype), slack)


@op("resize2d", LANES)
def resize2d(rng, dtype):
    rows = [
        ((2, 4, 5), (7, 3)),
        ((1, 1), (3, 2)),
        ((3, 45, 67), (22, 101)),
        ((2, 3, 8, 8), (16, 16)),
        ((2, 757), (1, 224)),
    ]
    for shape, size in rows:
        x = random(rng, dtype, shape)
        rows_, columns = (np.arange(n) * own // n for n, own in zip(size, shape[-2:], strict=True))
        yield Case((x, *size, "nearest"), x[..., rows_[:, None], columns])
        if dtype != "bool":
            images = exact(x).reshape(1, -1, *shape[-2:])
            sizes = numpy_helper.from_array(np.array([*images.shape[:2], *size]), "sizes")
            values = onnx_oracle.run("Resize", images, constants=[None, None, sizes], mode="linear")
            yield blended((x, *size, "bilinear"), values.reshape(*shape[:-2], *size), dtype)
    yield Case((random(rng, dtype, (0, 3, 3)), 2, 2, "nearest"), np.zeros((0, 2, 2), NUMPY[dtype]))


ONNX_COORDINATES = {
    **{name: name for name in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")},
    **{name: name for name in ("align_corners", "asymmetric")},
    "tf_half_pixel_for_nearest": "tf_half_pixel_for_nn",
    "crop_and_resize": "tf_crop_and_resize",
}
ONNX_PICKS = {
    "nearest_half_down": "round_prefer_floor",
    "nearest_half_up": "round_prefer_ceil",
    "floor": "floor",
    "ceil": "ceil",
}
CROP = {"region": (0.25, -0.2, 1.0, 0.8), "outside": 1.0}
# Each row: the shape, the size, the filter, the coordinates, and more options.
RESAMPLINGS = [
    ((2, 14, 7), (19, 4), "nearest_half_down", "half_pixel", {}),
    ((2, 9, 10), (4, 13), "cubic", "crop_and_resize", {**CROP, "antialias": 1, "exclude_outside": 1}),
    ((2, 3, 4, 5), (8, 15), "nearest_half_up", "half_pixel", {}),
    ((2, 3, 4, 5), (12, 10), "floor", "asymmetric", {"scale": (3.0, 2.0)}),
    ((3, 45, 67), (22, 101), "linear", "align_corners", {}),
    ((3, 45, 67), (9, 20), "linear", "half_pixel", {"antialias": 1}),
    ((2, 757), (1, 24), "cubic", "pytorch_half_pixel", {"antialias": 1, "cubic_coefficient": -0.5}),
    ((5, 6), (11, 3), "cubic", "half_pixel", {"exclude_outside": 1, "cubic_coefficient": -0.5}),
    ((8, 8), (4, 4), "linear", "half_pixel", {"scale": (0.6, 0.6), "antialias": 1, "exclude_outside": 1}),
    ((1, 1), (3, 2), "cubic", "align_corners", {}),
    ((4, 5), (1, 1), "linear", "align_corners", {}),
    ((4, 5), (1, 1), "nearest_half_up", "crop_and_resize", CROP),
    *[
        (shape, size, name, coordinates, {**more, **(CROP if coordinates == "crop_and_resize" else {})})
        for shape, size, more in [((7, 11), (2, 26), {}), ((9, 7), (10, 4), {"scale": (1.2, 0.65)})]
        for name in (*ONNX_PICKS, "linear", "cubic")
        for coordinates in ONNX_COORDINATES
    ],
]


def resampled(images, size, name, coordinates, more):
    """ONNX's Resize of `[1,C,H,W]`. Antialiasing comes from its reference code, and the rest from ONNX Runtime."""
    top, left, bottom, right = more.get("region", (0, 0, 1, 1))
    region = numpy_helper.from_array(np.array([0, 0, top, left, 1, 1, bottom, right], np.float32), "region")
    if "scale" in more:
        target = [numpy_helper.from_array(np.array([1, 1, *more["scale"]], np.float32), "scales")]
    else:
        target = [None, numpy_helper.from_array(np.array([*images.shape[:2], *size]), "sizes")]
    attributes = {
        **({"mode": "nearest", "nearest_mode": ONNX_PICKS[name]} if name in ONNX_PICKS else {"mode": name}),
        **{key: more[key] for key in ("antialias", "exclude_outside") if key in more},
        "coordinate_transformation_mode": ONNX_COORDINATES[coordinates],
        "cubic_coeff_a": more.get("cubic_coefficient", -0.75),
        "extrapolation_value": more.get("outside", 0.0),
    }
    return onnx_oracle.run(
        "Resize", images, constants=[region, *target], reference="antialias" in more, **attributes
    )


@op("resample2d", LANES)
def resample2d(rng, dtype):
    for shape, size, name, coordinates, more in RESAMPLINGS:
        x = random(rng, dtype, shape)
        images = exact(x).reshape(1, -1, *shape[-2:])
        args = (x, *size, {"filter": f"filter_{name}", "coordinates": f"coordinates_{coordinates}", **more})
        if name in ONNX_PICKS:
            # The oracle picks the numbers of the pixels, and 0 outside.
            numbers = 1 + np.arange(x.size).reshape(images.shape)
            picks = resampled(numbers, size, name, coordinates, {**more, "outside": 0.0}).astype(int)
            pixels = np.append(narrow(more.get("outside", 0), dtype), x)
            yield Case(args, pixels[picks].reshape(*shape[:-2], *size))
        elif dtype != "bool":
            values = resampled(images, size, name, coordinates, more).reshape(*shape[:-2], *size)
            yield blended(args, values, dtype)


# The luma weights of red and blue in each standard.
COLOR_SPACES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}


def to_rgb(y, u, v, space):
    """The expected pixels, and a slack of 1 where the exact value is next to a half."""
    (red, blue), (y, u, v) = COLOR_SPACES[space[:5]], (exact(y), exact(u) - 128, exact(v) - 128)
    if not space.endswith("full"):
        y, u, v = (y - 16) * 255 / 219, u * 255 / 224, v * 255 / 224
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    rgb = np.stack([r, (y - red * r - blue * b) / (1 - red - blue), b], -1)
    return narrow(np.rint(rgb).clip(0, 255), "u8"), 1.0 * (abs(rgb % 1 - 0.5) < 0.01)


FRAMES = [
    ((4, 6), "bt601"),
    ((2, 2), "bt709"),
    ((6, 758), "bt601_full"),
    ((90, 64), "bt709_full"),
    ((0, 4), "bt601"),
]


ODD_FRAMES = [(size, "bt709") for size in [(5, 7), (4, 3), (3, 4), (1, 1)]]


def planes(rng, size, cell=(2, 2)):
    """Y, U and V, where each cell of pixels shares its chroma."""
    halved = tuple(-(-side // count) for side, count in zip(size, cell, strict=True))
    return [random(rng, "u8", shape) for shape in (size, halved, halved)]


def planes_to_rgb(y, u, v, space, cell=(2, 2)):
    u, v = (plane.repeat(cell[0], 0).repeat(cell[1], 1)[: y.shape[0], : y.shape[1]] for plane in (u, v))
    return to_rgb(y, u, v, space)


def semi_planar(rng, frames, order):
    for size, space in frames:
        y, u, v = planes(rng, size)
        yield Case((y, np.stack([u, v][::order], -1), space), *planes_to_rgb(y, u, v, space))


def packed(rng, frames, order):
    for (height, width), space in frames:
        y, u, v = planes(rng, (height + 1, width), (1, 2))
        frame = np.stack([y, np.stack([u, v], -1).reshape(y.shape)][::order], -1)
        yield Case((frame, space), *planes_to_rgb(y, u, v, space, (1, 2)))


@op("nv12_to_rgb", ["u8"])
def nv12_to_rgb(rng, dtype):
    yield from semi_planar(rng, FRAMES + ODD_FRAMES, 1)


@op("nv21_to_rgb", ["u8"])
def nv21_to_rgb(rng, dtype):
    yield from semi_planar(rng, FRAMES[:3] + ODD_FRAMES[:1], -1)


@op("i420_to_rgb", ["u8"])
def i420_to_rgb(rng, dtype):
    for cell in [(2, 2), (1, 2), (2, 1), (1, 1)]:
        for size, space in FRAMES + ODD_FRAMES if cell == (2, 2) else FRAMES[2:3] + ODD_FRAMES[:1]:
            y, u, v = planes(rng, size, cell)
            yield Case((y, u, v, space), *planes_to_rgb(y, u, v, space, cell))


@op("yuyv_to_rgb", ["u8"])
def yuyv_to_rgb(rng, dtype):
    yield from packed(rng, FRAMES, 1)


@op("uyvy_to_rgb", ["u8"])
def uyvy_to_rgb(rng, dtype):
    yield from packed(rng, FRAMES[:3], -1)
