"""Warps, grid samples and ROI aligns in recordings, on values that are no numbers, and across the host's tiles."""

import ctypes
import itertools
import mmap

import harness
import numpy as np
import pytest
from binding import NEW, Context
from cases import sampling
from test_fusion import launches
from test_host_tiles import pick
from values import NUMBERS, random


@pytest.mark.parametrize("channels", [3, 20])
def test_a_normalised_crop_of_bytes_is_one_launch_with_the_same_values(cx, channels):
    rng = np.random.default_rng(channels)
    photo = cx.permute(cx.tensor(random(rng, "u8", (31, 45, channels))), [2, 0, 1])
    matrices = cx.tensor(sampling.turns(rng, (2,), (31, 45), (17, 21)) * np.float32(1.01))
    mean = cx.tensor(random(rng, "f32", (channels, 1, 1)))

    def crops():
        return cx.sub(NEW, cx.warp(NEW, cx.cast(NEW, photo, "f32"), matrices, 17, 21, {"value": 0.3}), mean)

    count, result = launches(cx, crops)
    np.testing.assert_array_equal(result, cx.numpy(crops()))
    assert count == 1


@pytest.mark.parametrize("name", ["linear", "cubic"])
def test_a_tap_without_weight_is_left_out(cx, name):
    x = random(np.random.default_rng(1), "f32", (2, 4, 5))
    x[0, 1, 2], x[1, 3, 4], x[1, 0, 0] = np.nan, np.inf, -np.inf
    identity = cx.tensor(np.eye(2, 3, dtype=np.float32))
    y = cx.warp(NEW, cx.tensor(x), identity, 4, 5, {"filter": f"sample_{name}", "value": np.nan})
    np.testing.assert_array_equal(cx.numpy(y), x)


@pytest.mark.parametrize("linear", ["bilinear", "filter_linear", "sample_linear"])
def test_each_name_of_the_linear_filter_serves_every_op(cx, linear):
    x, half = cx.tensor(np.float32([[[0, 4]]])), cx.tensor(np.float32([[1, 0, 0.5], [0, 1, 0]]))
    assert cx.numpy(cx.resize2d(NEW, x, 1, 1, linear)).item() == 2
    assert cx.numpy(cx.resample2d(NEW, x, 1, 1, {"filter": linear})).item() == 2
    assert cx.numpy(cx.warp(NEW, x, half, 1, 1, {"filter": linear})).item() == 2


def test_any_position_stays_within_a_border_of_pixels(cx):
    far = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 2**24, -(2**31), 1e6 + 0.3, 0.1])
    grid = cx.tensor(np.stack(np.meshgrid(far, far), -1))
    # The image is the middle of a larger one, so a stray tap would show.
    whole = np.zeros((2, 9, 11), np.float32)
    whole[:, 3:6, 3:8] = 1
    x = cx.slice(cx.slice(cx.tensor(whole), 1, 3, 6, 1), 2, 3, 8, 1)
    for border in ("edge", "reflect", "symmetric"):
        y = cx.grid_sample(NEW, x, grid, {"border": f"border_{border}"})
        np.testing.assert_allclose(cx.numpy(y), 1, 1e-6)


def sweeps(image, size):
    """Upright maps over the whole width, and over all of the height, all but an end, or all but both ends."""
    height, width = image
    spans = [(0, height - 1), (0, height - 2), (1, height - 1), (1, height - 2)]
    # The sides are 1 more than powers of two, so each position is exact, and none is half way between two pixels.
    across = [(width - 1 - 3 / 64) / (size[1] - 1), 0, 1 / 64]
    return np.float32(
        [[across, [0, (end - start - 3 / 64) / (size[0] - 1), start + 1 / 64]] for start, end in spans]
    )


@pytest.mark.parametrize("dtype", ["u8", "i16", "f32"])
def test_the_host_reads_no_byte_beside_an_image(dtype):
    """The image lies at each end of a page, between two that cannot be read."""
    rng, page = np.random.default_rng(0), mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
    for guard in (pages[:page], pages[-page:]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(page), 0) == 0
    with Context("host") as host:
        for shape in [(1, 1, 1), (2, 3, 1), (5, 4, 3), (3, 6, 4), (4, 8, 1), (6, 2, 3)]:
            pixels = random(rng, dtype, shape)
            matrices = np.concatenate(
                [sampling.turns(rng, (2,), shape[:2], (9, 17)), sweeps(shape[:2], (9, 17))]
            )
            places = [pages[page : page + pixels.nbytes], pages[2 * page - pixels.nbytes : 2 * page]]
            for memory, name, axis in itertools.product(places, sampling.FILTERS, range(3)):
                memory[:] = pixels.view(np.uint8).ravel()
                wrapped = host.wrap(memory, memory.nbytes, {"dtype": dtype, "shape": shape}, None)
                x = host.permute(host.flip(wrapped, axis), [2, 0, 1])
                image = np.flip(pixels, axis).transpose(2, 0, 1)
                case = sampling.warped(image, matrices, (9, 17), dtype, name, "edge")
                y = host.warp(NEW, x, host.tensor(matrices), *case.args[2:])
                harness.compare(host.numpy(y), case.expected, case.slack)


@pytest.mark.parametrize("name", list(sampling.FILTERS))
def test_rows_that_enter_and_leave_a_small_image_on_the_host(name):
    """A block of pixels has several runs in the image, and longer ones in the border."""
    rng, matrices = np.random.default_rng(0), np.float32([[[1, 0.25, -21.125], [0.125, 1, -9.0625]]])
    with Context("host") as host:
        for dtype, channels, value in [("u8", 3, 0.0), ("i16", 1, 7.0), ("f16", 2, 7.0), ("f32", 17, 0.0)]:
            x = random(rng, dtype, (1, channels, 6, 5))
            case = sampling.warped(x, matrices, (19, 53), dtype, name, "constant", value)
            for layout in ("packed", "channels_last"):
                harness.run(host, "warp", case, [layout], False)


@pytest.mark.parametrize("name", ["linear", "nearest"])
@pytest.mark.parametrize("dtype", NUMBERS)
def test_crops_inside_an_image_on_the_host(dtype, name):
    rng, matrices = np.random.default_rng(0), np.float32([[[0.75, -0.25, 9.0625], [0.25, 0.75, 2.0625]]])
    with Context("host") as host:
        for channels, size in [(1, (23, 37)), (2, (1, 3)), (3, (23, 37)), (4, (19, 16)), (19, (9, 15))]:
            x = random(rng, dtype, (1, channels, 33, 41))
            case = sampling.warped(x, matrices, size, dtype, name, "constant", 7.0)
            for layout in harness.LAYOUTS:
                harness.run(host, "warp", case, [layout], False)


@pytest.mark.parametrize("name", ["linear", "nearest"])
@pytest.mark.parametrize("dtype", ["u8", "i16", "f32"])
def test_a_pixel_on_the_host_is_the_same_beside_one_that_is_outside(dtype, name):
    rng, options = np.random.default_rng(0), {"filter": f"sample_{name}", "value": 3.0}
    inside = rng.uniform(-0.8, 0.8, (1, 300, 2)).astype(np.float32)
    mixed = inside.copy()
    mixed[0, 5::50] = [[np.nan, 0], [0, np.nan], [1.5, 0], [0, -1.5], [np.inf, 0], [0, 1e30]]
    with Context("host") as host:
        x = host.permute(host.tensor(random(rng, dtype, (30, 40, 3))), [2, 0, 1])
        expected, actual = (
            host.numpy(host.grid_sample(NEW, x, host.tensor(g), options)) for g in (inside, mixed)
        )
    expected[..., 5::50] = 3
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("dtype", ["u8", "i8", "u16", "i16"])
def test_the_host_rounds_halves_to_even(dtype):
    x = random(np.random.default_rng(0), dtype, (3, 4, 38))
    with Context("host") as host:
        y = host.warp(NEW, host.tensor(x), host.tensor(np.float32([[1, 0, 0.5], [0, 1, 0]])), 4, 37, None)
        np.testing.assert_array_equal(host.numpy(y), np.rint(x[..., :-1] / 2 + x[..., 1:] / 2))


def any_sampling(rng):
    dtype, channels = (
        pick(rng, [*NUMBERS, "u8", "u8", "f32"]),
        pick(rng, (1, 2, 3, 4, 5, 8, 17, 33, 130, 139)),
    )
    image = pick(rng, (1, 2, 5, 23)), pick(rng, (1, 3, 40))
    size = pick(rng, [(1, 1), (7, 7), (70, 3), (5, 131), (2, 4100 if channels < 6 else 65)])
    x, name = random(rng, dtype, (2, channels, *image)), pick(rng, list(sampling.FILTERS))
    op = pick(rng, ["warp", "warp", "grid_sample", "roi_align"])
    if op == "warp":
        border = pick(rng, list(sampling.BORDERS))
        return op, sampling.warped(x, sampling.turns(rng, (2,), image, size), size, dtype, name, border, 9.0)
    if op == "grid_sample":
        grid = rng.uniform(-1.3, 1.3, (2, *size, 2)).astype(np.float32)
        return op, sampling.grid_sampled(x, grid, dtype, name, pick(rng, ["zeros", "border"]), 0)
    options = {"sampling_ratio": pick(rng, (0, 2)), "maximum": pick(rng, (0, 1))}
    return op, sampling.aligned_boxes(
        x, sampling.any_boxes(rng, 2, image), np.int32([1, 0]), size, dtype, options
    )


def test_random_shapes_and_layouts_on_the_host():
    with Context("host") as host:
        for seed in range(150):
            rng = np.random.default_rng(seed)
            name, case = any_sampling(rng)
            layouts = [
                pick(rng, [*harness.LAYOUTS, "channels_last", "packed"]) for _ in range(1 + 2 * (seed % 2))
            ]
            try:
                harness.run(host, name, case, layouts, seed % 3 == 0)
            except AssertionError as error:
                pytest.fail(f"{name}({', '.join(map(harness.describe, case.args))}) {layouts}: {error}")
