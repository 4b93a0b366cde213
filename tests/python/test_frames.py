"""Recordings that sample a camera's frame, and letterboxes: their values, and how many launches they take."""

import cv2
import numpy as np
import pytest
from binding import NEW
from cases.moves import planes, planes_to_rgb
from cases.sampling import turns
from test_host_tiles import pick

ROUNDS = {"quick": 3, "standard": 20, "full": 400}
SPACES = ["bt601", "bt709", "bt601_full", "bt709_full"]
CELLS = {
    "nv12": (2, 2),
    "nv21": (2, 2),
    "i420": (2, 2),
    "i422": (1, 2),
    "i440": (2, 1),
    "i444": (1, 1),
    "yuyv": (1, 2),
    "uyvy": (1, 2),
    "i420 of one colour": (2, 2),
}
END = 2**31


class Frame:
    """Random planes in one format, with `spare` unused elements after each row."""

    def __init__(self, cx, rng, name, size, space="bt601", spare=0):
        self.cx, self.name, self.space = cx, name, space
        is_packed = name in ("yuyv", "uyvy")
        self.size = (size[0], size[1] + size[1] % 2 * is_packed)
        y, u, v = planes(rng, self.size, CELLS[name])
        if name.endswith("one colour"):
            u, v = np.full_like(u, 90), np.full_like(v, 200)
        self.expected = planes_to_rgb(y, u, v, space, CELLS[name])[0]
        pairs = np.stack([v, u] if name == "nv21" else [u, v], -1)
        if is_packed:
            arrays = [np.stack([y, pairs.reshape(y.shape)][:: 1 if name == "yuyv" else -1], -1)]
        else:
            arrays = [y, pairs] if name.startswith("nv") else [y, u, v]
        padded = [np.concatenate([array, array[:, [0] * spare]], 1) for array in arrays]
        self.planes = [
            cx.slice(cx.tensor(whole), 1, 0, array.shape[1], 1)
            for whole, array in zip(padded, arrays, strict=True)
        ]
        if name.endswith("one colour"):
            self.planes[1:] = [cx.broadcast(cx.tensor(plane[:1, :1]), plane.shape) for plane in (u, v)]

    def rgb(self, dst=NEW):
        op = "i420" if self.name.startswith("i") else self.name
        return getattr(self.cx, f"{op}_to_rgb")(dst, *self.planes, self.space)

    def image(self):
        return self.cx.permute(self.rgb(), (2, 0, 1))


def replayed(cx, build):
    """The arrays that a recording of `build` gives, which must be those of its ops one by one; and its launches."""

    def scoped():
        cx.scope_begin()
        outputs = build()
        cx.scope_end(outputs, len(outputs))
        return outputs

    recording, outputs = cx.record(scoped)
    cx.replay(recording)
    launches = cx.query("recording_summary", "summary", recording).launches
    cx.release_recording(recording)
    arrays = [cx.numpy(output) for output in outputs]
    for array, alone in zip(arrays, build(), strict=True):
        assert array.tobytes() == cx.numpy(alone).tobytes()
    return arrays, launches


def shape_of(cx, x):
    dims = cx.shape(x)
    return dims.at[: dims.rank]


def any_view(cx, rng, x):
    """Some of the views that a program puts between a `[3,H,W]` image and a resize."""
    for axis in (1, 2):
        side = shape_of(cx, x)[axis]
        start = int(rng.integers(min(side, 4)))
        x = cx.slice(x, axis, start, max(start + 1, side - int(rng.integers(3))), pick(rng, (1, 1, 1, 2)))
    for axis in range(3):
        x = cx.flip(x, axis) if rng.random() < 0.3 else x
    x = cx.transpose(x, 1, 2) if rng.random() < 0.2 else x
    return pick(rng, [
        lambda: x,
        lambda: cx.unsqueeze(x, 0),
        lambda: cx.select(x, 0, int(rng.integers(3))),
        lambda: cx.slice(x, 0, 0, 3, 2),
        lambda: cx.broadcast(x, (2, *shape_of(cx, x))),
    ])()  # fmt: skip


def any_resize(cx, rng, x, size):
    return pick(rng, [
        lambda: cx.resize2d(NEW, x, *size, "bilinear"),
        lambda: cx.resize2d(NEW, x, *size, "bilinear"),
        lambda: cx.resize2d(NEW, x, *size, "nearest"),
        lambda: cx.resample2d(NEW, x, *size, {"filter": "filter_ceil", "coordinates": "coordinates_align_corners"}),
    ])()  # fmt: skip


def any_warp(cx, rng, x, size):
    shape = shape_of(cx, x)
    x, batch = (cx.unsqueeze(x, 0) if len(shape) == 2 else x), pick(rng, [(), (2,)])
    options = {
        "filter": pick(rng, ("sample_linear", "sample_linear", "sample_nearest", "sample_cubic")),
        "border": pick(rng, ("border_constant", "border_edge", "border_reflect", "border_symmetric")),
        "value": 114.3,
    }
    size = [max(1, side * 2 // (6 if options["filter"] == "sample_cubic" else 3)) for side in size]
    if rng.random() < 0.2:
        return cx.grid_sample(
            NEW, x, cx.tensor(rng.uniform(-1.3, 1.3, (*batch, *size, 2)).astype("f")), options
        )
    return cx.warp(NEW, x, cx.tensor(turns(rng, batch, shape[-2:], size, pick(rng, (2, 3)))), *size, options)


@pytest.fixture
def rounds(effort, device):
    return range(ROUNDS[effort] if device == "host" else min(ROUNDS[effort], 60))


@pytest.mark.parametrize("sample", [any_resize, any_warp])
def test_sampling_any_view_of_any_frame_is_one_launch(cx, rounds, sample):
    for seed in rounds:
        rng = np.random.default_rng(seed)
        size = (pick(rng, (1, 2, 3, 12, 37)), pick(rng, (1, 2, 3, 6, 45, 1100)))
        with cx.scope():
            frame = Frame(cx, rng, list(CELLS)[seed % len(CELLS)], size, pick(rng, SPACES), pick(rng, (0, 3)))

            def build(frame=frame, seed=seed):
                rng = np.random.default_rng([seed, 1])
                dtype = pick(rng, (None, None, None, "f32", "f16"))
                x = any_view(cx, rng, cx.cast(NEW, frame.image(), dtype) if dtype else frame.image())
                size = [max(1, int(side * rng.uniform(0.05, 0.5))) for side in frame.size]
                return [sample(cx, rng, x, size)]

            _, launches = replayed(cx, build)
            assert launches == 1 or min(size) < 4, seed


@pytest.mark.parametrize("factor", [1, 2, 3, 4, 6, 9])
def test_shrinking_by_a_whole_factor_agrees_with_opencv(cx, factor):
    frame = Frame(cx, np.random.default_rng(factor), "nv12", (5 * factor, 333 * factor))
    (result,), launches = replayed(cx, lambda: [cx.resize2d(NEW, frame.image(), 5, 333, "bilinear")])
    expected = cv2.resize(frame.expected, (333, 5)).transpose(2, 0, 1)
    np.testing.assert_allclose(result, expected, rtol=0, atol=1)
    assert launches == 1


def test_a_pad_of_any_resize_gives_the_same_values(cx, rounds):
    for seed in rounds:
        rng = np.random.default_rng(seed)
        with cx.scope():
            dtype, channels = pick(rng, ("u8", "u8", "i16", "f16", "f32")), pick(rng, (1, 2, 3, 4, 5))
            order = pick(rng, [(0, 1, 2), (1, 2, 0)])
            pixels = rng.integers(0, 256, (channels, 9, 50), np.uint8).transpose(order)
            x = cx.permute(cx.cast(NEW, cx.tensor(pixels), dtype), np.argsort(order).tolist())
            gains = cx.tensor(rng.random((channels, 1, 1), np.float32))
            ramp = cx.tensor(rng.random((1, 40), np.float32))

            def build(x=x, gains=gains, ramp=ramp, dtype=dtype, seed=seed):
                rng = np.random.default_rng([seed, 1])
                size = (pick(rng, (1, 4, 13)), 40)
                cubic = {"filter": "filter_cubic"}
                y = cx.resample2d(NEW, x, *size, cubic) if seed % 5 == 4 else any_resize(cx, rng, x, size)
                is_float = dtype.startswith("f")
                if rng.random() < 0.6:
                    y, is_float = cx.cast(NEW, y, "f32"), True
                    y = pick(rng, [lambda: y, lambda: cx.mul(NEW, y, gains), lambda: cx.add(NEW, y, ramp)])()
                order = pick(rng, [(0, 1, 2), (1, 2, 0)])
                sides = [
                    [pick(rng, (0, 1, 18)) * (axis > 0 or seed % 7 == 6) for axis in order] for _ in "ab"
                ]
                value = pick(rng, (0.0, 114.0, 0.5, -1.0, 300.0)) if is_float else pick(rng, (0, 114))
                y = cx.pad(NEW, cx.permute(y, order), *sides, "pad_constant", value)
                return [cx.sub(NEW, cx.cast(NEW, y, "f32"), 0.25) if rng.random() < 0.5 else y]

            replayed(cx, build)


@pytest.mark.parametrize(
    ("source", "steps", "order"),
    [
        ("nv12", "resize pad cast scale", (0, 1, 2)),
        ("i420", "resize pad cast scale", (1, 2, 0)),
        ("yuyv", "cast resize pad scale", (0, 1, 2)),
        ("nv21", "resize cast pad scale", (0, 1, 2)),
        ("rgb", "resize cast scale pad", (1, 2, 0)),
    ],
)
def test_a_letterbox_is_one_launch_and_agrees_with_opencv(cx, source, steps, order):
    frame = Frame(cx, np.random.default_rng(0), "nv12" if source == "rgb" else source, (91, 700), "bt709")
    photo, gains = frame.rgb(), np.array([0.5, 0.25, 1], np.float32)
    scale = cx.tensor(gains.reshape(3, 1, 1))
    ops = {
        "resize": lambda x: cx.resize2d(NEW, x, 37, 301, "bilinear"),
        "pad": lambda x: cx.pad(NEW, x, (0, 5, 1), (0, 6, 2), "pad_constant", 114),
        "cast": lambda x: cx.cast(NEW, x, "f32"),
        "scale": lambda x: cx.sub(NEW, cx.mul(NEW, x, scale), 3.0),
    }

    def build():
        x = cx.permute(photo, (2, 0, 1)) if source == "rgb" else frame.image()
        for step in steps.split():
            x = ops[step](x)
        return [cx.copy(NEW, cx.permute(x, order))]

    (result,), launches = replayed(cx, build)
    expected = cv2.resize(frame.expected, (301, 37))
    expected = expected * gains - 3 if steps.endswith("pad") else expected
    expected = cv2.copyMakeBorder(expected, 5, 6, 1, 2, cv2.BORDER_CONSTANT, value=(114,) * 3)
    expected = expected if steps.endswith("pad") else expected * gains - 3
    # OpenCV blends in fixed point.
    np.testing.assert_allclose(result, expected.transpose(2, 0, 1).transpose(order), rtol=0, atol=1.5)
    assert launches == 1


@pytest.mark.parametrize("name", ["nv12", "uyvy"])
def test_two_warps_of_a_frame_are_two_launches_and_agree_with_opencv(cx, name):
    rng = np.random.default_rng(0)
    frame, size = Frame(cx, rng, name, (61, 83), spare=5), (20, 24)
    matrices = turns(rng, (2,), frame.size, size)

    def build():
        bgr = cx.flip(frame.image(), 0)
        crops = [cx.warp(NEW, bgr, cx.tensor(matrix), *size, None) for matrix in matrices]
        return [cx.div(NEW, cx.cast(NEW, crop, "f32"), 255.0) for crop in crops]

    crops, launches = replayed(cx, build)
    for crop, matrix in zip(crops, matrices, strict=True):
        expected = cv2.warpAffine(
            frame.expected, matrix, size[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        np.testing.assert_allclose(crop * 255, expected.transpose(2, 0, 1)[::-1], rtol=0, atol=1.5)
    assert launches == 2


def shrunk(cx, x):
    return cx.resize2d(NEW, x, 8, 10, "bilinear")


def overwritten(cx, frame):
    image, luma = frame.image(), frame.planes[0]
    cx.bit_not(luma, luma)
    result = shrunk(cx, image)
    cx.bit_not(luma, luma)
    return [result]


def drawn_on(cx, frame):
    image = frame.image()
    cx.fill(cx.slice(image, 1, 3, 9, 1), 255)
    return [shrunk(cx, image)]


def side_by_side(cx, frame):
    both = cx.empty("u8", (24, 60, 3))
    for left in (0, 30):
        frame.rgb(cx.slice(both, 1, left, left + 30, 1))
    return [shrunk(cx, cx.permute(both, (2, 0, 1)))]


def convolved(cx, frame):
    corner = cx.slice(cx.slice(cx.cast(NEW, frame.image(), "f32"), 1, 1, 5, 1), 2, 1, 5, 1)
    doubled = cx.resize2d(NEW, cx.unsqueeze(corner, 0), 8, 8, "nearest")
    return [cx.conv2d(NEW, doubled, cx.full("f32", (2, 3, 1, 1), 1.0), None, None)]


def two_crops(cx, image):
    return [shrunk(cx, image), shrunk(cx, cx.slice(image, 2, 7, END, 1))]


def warped(cx, x, side):
    return cx.warp(NEW, x, cx.tensor(np.float32([[1, 0.5, 0], [0.25, 1, 0]])), side, side, None)


def boxed(cx, x):
    return cx.roi_align(NEW, x, cx.tensor(np.float32([[1, 2, 20, 22]])), None, 4, 4, None)


READERS = {
    "a resize and a warp": (lambda cx, frame: [shrunk(cx, x := frame.image()), warped(cx, x, 9)], 2),
    "warps that are large together": (
        lambda cx, frame: [warped(cx, x := frame.image(), 16), warped(cx, x, 17)],
        3,
    ),
    "an ROI align": (lambda cx, frame: [boxed(cx, frame.image())], 2),
    "two resizes": (lambda cx, frame: two_crops(cx, frame.image()), 2),
    "two resizes of one cast": (lambda cx, frame: two_crops(cx, cx.cast(NEW, frame.image(), "f32")), 2),
    "an upsampling for a convolution": (convolved, 2),
    "a large upsampling": (lambda cx, frame: [cx.resize2d(NEW, frame.image(), 48, 60, "bilinear")], 2),
    "a resize and a sum": (lambda cx, frame: [shrunk(cx, x := frame.image()), cx.add(NEW, x, x)], 3),
    "a resize and the caller": (lambda cx, frame: [shrunk(cx, x := frame.image()), x], 2),
    "every third column": (lambda cx, frame: [shrunk(cx, cx.slice(frame.image(), 2, 0, END, 3))], 2),
    "a resize across the colours": (lambda cx, frame: [shrunk(cx, frame.rgb())], 2),
    "a plane that changes meanwhile": (overwritten, 3),
    "RGB that changes meanwhile": (drawn_on, 3),
    "two frames in one image": (side_by_side, 3),
}


@pytest.mark.parametrize("readers", READERS)
def test_a_frame_is_converted_first_only_if_a_reader_needs_that(cx, readers):
    (build, launches), frame = READERS[readers], Frame(cx, np.random.default_rng(0), "nv12", (24, 30))
    assert replayed(cx, lambda: build(cx, frame))[1] == launches
