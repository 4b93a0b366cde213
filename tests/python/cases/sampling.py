"""Warps, grid samples and ROI aligns."""

import cv2
import numpy as np
from onnx import numpy_helper
from values import NUMBERS, NUMPY, exact, is_float, narrow, random

from . import onnx_oracle
from .table import Case, op

FILTERS = {"linear": cv2.INTER_LINEAR, "nearest": cv2.INTER_NEAREST, "cubic": cv2.INTER_CUBIC}
BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "edge": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
}


def sampled(args, oracle, dtype, name="linear", value=0.0):
    """The case whose results `oracle` makes of images `[N,C,H,W]` and a constant border's value."""
    x = args[0]
    shape = x.shape if x.ndim == 4 else (1, *x.shape)
    if name == "nearest":
        # The oracle picks the numbers of the pixels, and 0 outside.
        picks = oracle(1.0 + np.arange(x.size).reshape(shape), 0.0).astype(int)
        return Case(args, np.append(narrow(value, dtype), x)[picks])
    values = oracle(exact(x).reshape(shape), value)
    # Positions are f32s, so their error grows with the distance that they reach.
    slack = 2e-6 * (max(shape[2:]) + 30) * max(np.abs(exact(x)).max(initial=0), abs(value))
    if not is_float(dtype):
        info = np.iinfo(NUMPY[dtype])
        values, slack = np.rint(values).clip(info.min, info.max), slack + (abs(values % 1 - 0.5) <= slack)
    return Case(args, narrow(values, dtype), slack)


def mirrored(plane, matrix, size, border):
    """A plane with as much of its border as a matrix reaches, and the matrix for that.

    OpenCV's cubic follows mirror images only near the image.
    """
    corners = matrix @ [[0, size[1], 0, size[1]], [0, 0, size[0], size[0]], [1] * 4]
    margin = int(np.abs(corners[:2] / (corners[2] if len(matrix) == 3 else 1)).max()) + 3
    shifted = matrix.astype(np.float64)
    shifted[:2] += margin * (matrix[2] if len(matrix) == 3 else np.array([0, 0, 1]))
    return np.pad(plane, margin, border), shifted


def warped(x, matrices, size, dtype, name="linear", border="constant", value=0.0):
    """OpenCV warps each plane."""
    function = cv2.warpAffine if matrices.shape[-2] == 2 else cv2.warpPerspective
    stack = exact(matrices).reshape(-1, *matrices.shape[-2:])

    def oracle(images, outside):
        flags = FILTERS[name] | cv2.WARP_INVERSE_MAP
        results = np.zeros((*np.broadcast_shapes((len(images),), (len(stack),)), images.shape[1], *size))
        for at, channel in np.ndindex(results.shape[:2]):
            plane, matrix = images[at % len(images), channel].astype(np.float32), stack[at % len(stack)]
            if name == "cubic" and border in ("reflect", "symmetric"):
                plane, matrix = mirrored(plane, matrix, size, border)
            results[at, channel] = function(plane, matrix, size[::-1], None, flags, BORDERS[border], outside)
        return results if x.ndim == 4 or matrices.ndim == 3 else results[0]

    options = {"filter": f"sample_{name}", "border": f"border_{border}", "value": value}
    return sampled((x, matrices, *size, options), oracle, dtype, name, value)


def turns(rng, batch, image, size, rows=2):
    """Maps that turn and scale the result about the image's centre, and so leave the image on each side.

    Their numbers have few bits, so an affine map's positions are exact, and none lies half way between two pixels.
    """
    angles, scales = rng.uniform(0, 7, batch), rng.uniform(0.8, 1.6, batch) * (max(image) + 2) / max(size)
    matrices = np.zeros((*batch, rows, 3))
    cos, sin = np.cos(angles) * scales, np.sin(angles) * scales
    matrices[..., :2, :2] = np.stack([cos, -sin, sin, cos], -1).reshape(*batch, 2, 2)
    matrices[..., :2, 2] = np.divide(image[::-1], 2) - matrices[..., :2, :2] @ np.divide(size[::-1], 2)
    matrices = np.rint(matrices * 32) / 32
    matrices[..., :2, 2] += 1 / 64
    if rows == 3:
        matrices[..., 2, :] = [0.3 / size[1], -0.2 / size[0], 1]
    return matrices.astype(np.float32)


# Each row: the image, the batch of matrices, their rows, the size, the filter, the border, and its value.
WARPS = [
    ((3, 9, 11), (2,), 2, (7, 10), "linear", "constant", 7.0),
    ((2, 2, 6, 5), (2,), 3, (4, 9), "cubic", "reflect", 0.0),
    ((2, 1, 5, 7), (), 2, (6, 5), "nearest", "constant", 3.0),
    ((4, 7, 5), (), 3, (5, 6), "linear", "edge", 0.0),
    ((1, 19, 4, 6), (3,), 2, (3, 5), "linear", "symmetric", 0.0),
    ((3, 45, 67), (2,), 2, (22, 101), "linear", "constant", 0.0),
    ((1, 1, 1), (), 2, (2, 3), "cubic", "reflect", 0.0),
    ((3, 1, 1), (), 2, (3, 2), "linear", "constant", 1.0),
    ((3, 4, 4), (0,), 2, (2, 2), "linear", "constant", 0.0),
    *[((2, 5, 6), (), 2, (7, 9), name, border, 2.0) for name in FILTERS for border in BORDERS],
]


@op("warp", NUMBERS)
def warp(rng, dtype):
    for shape, batch, rows, size, *options in WARPS:
        yield warped(
            random(rng, dtype, shape), turns(rng, batch, shape[-2:], size, rows), size, dtype, *options
        )
    # No position of these is inside the image, or a number at all.
    wild = np.float32([np.full((3, 3), np.nan), np.zeros((3, 3)), *[np.eye(3)] * 3])
    wild[2:, 0, 2] = np.inf, -3e38, 1e10
    for name in FILTERS:
        args = (random(rng, dtype, (1, 3, 4)), wild, 2, 3, {"filter": f"sample_{name}", "value": 5.0})
        yield Case(args, np.full((5, 1, 2, 3), 5, NUMPY[dtype]))


def grid_sampled(x, grid, dtype, name, padding, aligned):
    border = {"zeros": "constant", "border": "edge", "reflection": "reflect" if aligned else "symmetric"}[
        padding
    ]
    grids = exact(grid).reshape(-1, *grid.shape[-3:])

    def oracle(images, _):
        count = max(len(images), len(grids))
        inputs = [np.broadcast_to(each, (count, *each.shape[1:])) for each in (images, grids)]
        mode = name if name == "nearest" else f"bi{name}"
        results = onnx_oracle.run(
            "GridSample", *inputs, mode=mode, padding_mode=padding, align_corners=aligned
        )
        return results if max(x.ndim, grid.ndim) == 4 else results[0]

    options = {"filter": f"sample_{name}", "border": f"border_{border}", "align_corners": aligned}
    return sampled((x, grid, options), oracle, dtype, name)


# Each row: the image, the grid without its last axis, and ONNX's mode, padding and `align_corners`.
GRIDS = [
    ((2, 3, 6, 7), (2, 5, 9), "linear", "zeros", 0),
    ((1, 21, 5, 4), (2, 3, 3), "cubic", "reflection", 1),
    ((2, 4, 5), (3, 6), "nearest", "border", 0),
    ((2, 40, 17, 23), (1, 9, 31), "linear", "zeros", 1),
    *[
        ((1, 2, 4, 6), (1, 5, 7), name, padding, aligned)
        for name in FILTERS
        for padding in ("zeros", "border", "reflection")
        for aligned in (0, 1)
    ],
]


@op("grid_sample", NUMBERS)
def grid_sample(rng, dtype):
    for shape, places, *attributes in GRIDS:
        grid = narrow(rng.normal(0, 1.2, (*places, 2)), dtype if is_float(dtype) else "f32")
        # Some lie on the edges, and half way between two pixels.
        grid.flat[:6] = -1, 1, 0, 0, 1, -1
        yield grid_sampled(random(rng, dtype, shape), grid, dtype, *attributes)


def aligned_boxes(x, boxes, indices, size, dtype, options):
    def oracle(images, _):
        named = np.arange(len(boxes)) % len(images) if indices is None else indices.astype(np.int64)
        exists = (named >= 0) & (named < len(images))
        results = onnx_oracle.run(
            "RoiAlign",
            images,
            boxes,
            constants=[numpy_helper.from_array(named * exists, "indices")],
            output_height=size[0],
            output_width=size[1],
            mode="max" if options.get("maximum") else "avg",
            coordinate_transformation_mode="output_half_pixel"
            if options.get("output_half_pixel")
            else "half_pixel",
            **{key: options[key] for key in ("spatial_scale", "sampling_ratio") if key in options},
        )
        return results * exists[:, None, None, None]

    return sampled((x, boxes, indices, *size, options), oracle, dtype)


def any_boxes(rng, count, image, scale=1.0):
    """Boxes of up to the image's size, some of which leave it."""
    corners = rng.uniform(-0.3, 0.8, (count, 2))
    return np.float32(
        np.hstack([corners, corners + rng.uniform(0, 1, (count, 2))]) * (image[::-1] * 2) / scale
    )


# Each row: the image, each box's index or the count of boxes, the size, and the options.
ROI_ALIGNS = [
    ((2, 3, 9, 11), [1, 0, -1, 1, 2], (3, 2), {}),
    ((18, 6, 7), 3, (2, 3), {"sampling_ratio": 2, "maximum": 1, "spatial_scale": 0.25}),
    ((2, 2, 8, 5), 2, (1, 4), {"output_half_pixel": 1, "maximum": 1}),
    ((1, 2, 1, 1), [0, 0], (2, 2), {"output_half_pixel": 1, "sampling_ratio": 3}),
    ((2, 35, 25, 38), [0, 1, 1, 0, 1, 0], (7, 11), {"spatial_scale": 0.0625}),
]


@op("roi_align", NUMBERS)
def roi_align(rng, dtype):
    for shape, named, size, options in ROI_ALIGNS:
        indices = None if isinstance(named, int) else np.int32(named)
        boxes = any_boxes(
            rng, named if indices is None else len(indices), shape[-2:], options.get("spatial_scale", 1)
        )
        yield aligned_boxes(random(rng, dtype, shape), boxes, indices, size, dtype, options)
    # These have no sample in the image, or none at all.
    wild = np.float32(
        [[np.nan] * 4, [0, 0, np.inf, 2], [-3e38, -3e38, 3e38, 3e38], [0, 0, 1e9, 1e9], [3, 3, 1, 1]]
    )
    for maximum in (0, 1):
        args = (random(rng, dtype, (2, 4, 4)), wild, None, 2, 2, {"maximum": maximum})
        yield Case(args, np.zeros((5, 2, 2, 2), NUMPY[dtype]))
