"""Recordings against the same ops run one by one, on seeded random graphs with views."""

import math

import numpy as np
import pytest
from binding import NEW
from values import exact, random

GRAPHS = {"quick": 2, "standard": 10, "full": 300}
FULL_GRAPHS_ON_OPENCL = 60


class Graph:
    """Makes the same calls for the same seed. Every value is f32 with an order of magnitude of 1."""

    def __init__(self, cx, seed):
        self.cx, self.seed = cx, seed
        rng = np.random.default_rng(seed)
        shape = rng.choice([1, 2, 3, 4, 6, 16], rng.integers(2, 5)).tolist()
        self.inputs = [cx.tensor(random(rng, "f32", shape)) for _ in range(2)]
        self.state_values = random(rng, "f32", shape)
        self.state = cx.tensor(self.state_values)
        self.constants = cx.tensor(random(rng, "f32", [1 << 17]))
        cx.set_kind(self.constants, "kind_constant")

    def shape(self, x):
        dims = self.cx.shape(x)
        return dims.at[: dims.rank]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def weight(self, shape, scale=1.0):
        layout = {"dtype": "f32", "shape": shape, "offset_bytes": 4 * int(self.rng.integers(99))}
        view = self.cx.view(self.constants, layout)
        return view if scale == 1.0 else self.cx.mul(NEW, view, float(scale))

    def partner(self, x):
        """A scalar, a constant that broadcasts, or an earlier value of the same shape."""
        shape = self.shape(x)
        same = [value for value in self.values if self.shape(value) == shape] or [x]
        constant = self.weight([self.pick([1, size]) for size in shape[self.rng.integers(len(shape)) :]])
        return self.pick([0.75, constant, self.pick(same), self.pick(same)])

    def elementwise(self, x):
        cx = self.cx
        return self.pick([
            lambda: getattr(cx, self.pick(["relu", "neg", "abs", "tanh", "sigmoid"]))(NEW, x),
            lambda: getattr(cx, self.pick(["add", "sub", "maximum"]))(NEW, x, self.partner(x)),
            lambda: cx.mul(NEW, cx.clamp(NEW, x, -1, 1), self.partner(x)),
            lambda: cx.where(NEW, cx.less(NEW, self.weight(self.shape(x)), 0), x, self.partner(x)),
            lambda: cx.add(NEW, x, cx.cast(NEW, cx.arange(NEW, "u8", self.shape(x)[-1], 0, 0 if self.shape(x)[-1] > 9 else 1), "f32")),
            lambda: cx.copy(NEW, x),
            lambda: cx.add(NEW, x, self.reinterpreted_fill(self.shape(x))),
            lambda: cx.neg(NEW, self.frozen(cx.abs(NEW, x))),
        ])()  # fmt: skip

    def reinterpreted_fill(self, shape):
        """A fill of bytes, too large to be folded, of which some are read as floats near 0.75."""
        filled = self.cx.full("u8", [4 * math.prod(shape) + 32768], 0x3F)
        return self.cx.view(filled, {"dtype": "f32", "shape": shape})

    def frozen(self, x):
        self.cx.set_kind(x, "kind_constant")
        return x

    def view(self, x):
        cx, shape = self.cx, self.shape(x)
        axis = int(self.rng.integers(len(shape)))
        return self.pick([
            lambda: cx.permute(x, self.rng.permutation(len(shape)).tolist()),
            lambda: cx.flip(x, axis),
            lambda: cx.slice(x, axis, shape[axis] // 3, shape[axis], self.pick([1, 2])),
            lambda: cx.reshape_or_copy(x, self.pick([[shape[0], -1], [-1, shape[-1]], shape[::-1]])),
            lambda: cx.broadcast(cx.slice(x, axis, 0, 1, 1), shape),
        ])()  # fmt: skip

    def heavy(self, x):
        cx, shape = self.cx, self.shape(x)
        axis, columns = int(self.rng.integers(len(shape))), self.pick([1, 5, 16])
        indices = lambda: cx.cast(NEW, self.weight([3], 2), "i32")
        options = [
            lambda: getattr(cx, self.pick(["mean", "max"]))(NEW, x, [axis, "keepdims"]),
            lambda: cx.sub(NEW, x, cx.mean(NEW, x, [axis, "keepdims"])),
            lambda: cx.softmax(NEW, x, axis),
            lambda: cx.layer_norm(NEW, x, self.weight(shape[-1:]), None, 0.5),
            lambda: cx.matmul(NEW, x, self.weight([shape[-1], columns], shape[-1] ** -0.5)),
            lambda: cx.matmul(NEW, self.weight([columns, shape[-2]], shape[-2] ** -0.5), x),
            lambda: cx.gather(NEW, x, indices(), axis),
            lambda: cx.scatter(cx.copy(NEW, x), indices(), 0.25, axis),
            lambda: cx.concatenate(NEW, [cx.slice(x, axis, 0, 1, 1), x], 2, axis),
            lambda: cx.pad(NEW, x, [1, 0], [0, 2], "pad_edge", 0),
            lambda: cx.resize2d(NEW, x, 5, 3, "bilinear"),
            lambda: cx.concatenate(NEW, [x, cx.tanh(NEW, x)], 2, axis),
        ]
        if len(shape) == 4:
            same = {"padding": (1, 1), "stride": (1, 1)}
            kernel = lambda: self.weight([columns, shape[1], 3, 3], (9 * shape[1]) ** -0.5)
            options += 3 * [
                lambda: cx.conv2d(NEW, x, kernel(), self.weight([columns]), same),
                lambda: cx.max_pool2d(NEW, x, 3, 3, same),
                lambda: cx.conv2d(
                    NEW, cx.pad(NEW, x, [0, 2], [2, 1], "pad_constant", 0), kernel(), None, None
                ),
            ]
        return self.pick(options)()

    def overwrite(self, x):
        """Writes in place: to the state from outside the recording, or to a temporary that others have read."""
        cx = self.cx
        if self.shape(x) == self.shape(self.state) and self.rng.random() < 0.5:
            return cx.add(self.state, cx.tanh(NEW, x), self.state)
        own = cx.neg(NEW, x)
        self.values.append(cx.add(NEW, own, 1.0))
        part = self.pick([own, cx.slice(own, -1, 0, 1, 1)])
        cx.abs(part, part)
        return own

    def build(self):
        self.rng = np.random.default_rng([self.seed, 1])
        self.values = [self.state, *self.inputs]
        for _ in range(self.rng.integers(4, 16)):
            x = self.pick([self.values[-1]] * 3 + [self.pick(self.values)])
            step = self.pick([self.elementwise] * 4 + [self.view] * 2 + [self.heavy] * 2 + [self.overwrite])
            self.values.append(step(x))
        return [self.cx.neg(NEW, self.values[-1]), self.pick(self.values[3:])]


def results(cx, graph, recorded):
    """The outputs and the state after two runs."""
    cx.write(graph.state, graph.state_values, graph.state_values.nbytes)
    if not recorded:
        graph.build()
        return [cx.numpy(x) for x in [*graph.build(), graph.state]], None
    recording, outputs = cx.record(graph.build)
    cx.replay(recording)
    cx.replay(recording)
    values, summary = (
        [cx.numpy(x) for x in [*outputs, graph.state]],
        cx.text("format_recording", recording, 0),
    )
    cx.release_recording(recording)
    return values, summary


@pytest.mark.parametrize("part", range(2))
def test_fused_and_unfused_agree(cx, device, effort, part):
    count = min(GRAPHS[effort], FULL_GRAPHS_ON_OPENCL if device == "opencl" else GRAPHS[effort])
    for seed in range(part, count, 2):
        with cx.scope():
            graph = Graph(cx, seed)
            fused, listing = results(cx, graph, recorded=True)
            # The host runs the unfused ops, since a device would build a kernel for each.
            cx.use(cx.host())
            try:
                unfused, _ = results(cx, graph, recorded=False)
            finally:
                cx.use(cx.device)
            for actual, expected in zip(fused, unfused, strict=True):
                np.testing.assert_allclose(
                    actual, expected, 1e-4, 1e-4, err_msg=f"seed {seed}\n{listing}", strict=True
                )


def launches(cx, build):
    recording, outputs = cx.record(lambda: [build()])
    count = cx.query("recording_summary", "summary", recording).launches
    cx.replay(recording)
    cx.release_recording(recording)
    return count, cx.numpy(outputs[0])


def test_casts_in_a_chain_still_round(cx):
    values = random(np.random.default_rng(1), "f32", (9, 757), 100)
    x = cx.tensor(values)

    def chain():
        half = cx.mul(NEW, cx.cast(NEW, cx.transpose(x, 0, 1), "f16"), 0.3)
        return cx.add(NEW, cx.cast(NEW, cx.flip(half, 0), "i8"), 100)

    half = (values.T.astype(np.float16) * np.float16(0.3))[::-1]
    count, result = launches(cx, chain)
    np.testing.assert_array_equal(
        result, (np.trunc(exact(half)).clip(-128, 127).astype(int) + 100).astype(np.int8)
    )
    assert count == 1


@pytest.mark.parametrize("rows", [2, 300])
def test_a_computed_scale_for_each_column_is_made_once_on_the_host(cx, device, rows):
    x, scales = (random(np.random.default_rng(3), "f32", shape) for shape in [(rows, 40), (40,)])
    tensors = [cx.tensor(x), cx.tensor(scales)]
    count, result = launches(cx, lambda: cx.mul(NEW, tensors[0], cx.add(NEW, tensors[1], 1.0)))
    np.testing.assert_array_equal(result, x * (scales + 1))
    assert count == (2 if (device, rows) == ("host", 300) else 1)


def test_batch_norm_and_relu_ride_with_a_convolution(cx):
    rng = np.random.default_rng(2)
    x, weight = random(rng, "f32", (1, 4, 5, 6)), random(rng, "f32", (8, 4, 1, 1))
    mean, variance, scale, bias = parameters = np.abs(random(rng, "f32", (4, 8, 1, 1)))
    image, kernel, *constants = map(cx.tensor, [x, weight, *parameters[..., 0, 0]])
    for constant in [kernel, *constants]:
        cx.set_kind(constant, "kind_constant")
    count, result = launches(
        cx,
        lambda: cx.relu(NEW, cx.batch_norm(NEW, cx.conv2d(NEW, image, kernel, None, None), *constants, 0.1)),
    )
    sums = np.einsum("nchw,oc->nohw", x, weight[..., 0, 0])
    np.testing.assert_allclose(
        result, np.maximum((sums - mean) / np.sqrt(variance + 0.1) * scale + bias, 0), atol=1e-4
    )
    assert count == 1


def test_padding_upsampling_and_concatenation_cost_no_copy(cx):
    rng = np.random.default_rng(4)
    x, first, last = (random(rng, "f32", shape) for shape in [(2, 3, 4, 5), (4, 3, 2, 2), (2, 10, 1, 1)])
    image, *kernels = map(cx.tensor, [x, first, last])

    def network():
        small = cx.conv2d(NEW, cx.pad(NEW, image, [1, 0], [0, 1], "pad_constant", 0), kernels[0], None, None)
        large = cx.resize2d(NEW, small, 8, 10, "nearest")
        pooled = cx.max_pool2d(NEW, large, 1, 1, None)
        joined = cx.concatenate(NEW, [large, pooled], 2, 1)
        wider = cx.pad(NEW, joined, [0, 0, 0], [2, 0, 0], "pad_constant", 1.0)
        return cx.conv2d(NEW, wider, kernels[1], None, None)

    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 1)]), (2, 2), (2, 3)
    )
    large = np.einsum("nchwyx,ocyx->nohw", windows, first).repeat(2, 2).repeat(2, 3)
    wider = np.concatenate([large, large, np.ones_like(large[:, :2])], 1)
    count, result = launches(cx, network)
    np.testing.assert_allclose(result, np.einsum("nchw,oc->nohw", wider, last[..., 0, 0]), atol=1e-4)
    # Two convolutions, the upsampling, the pool, and a fill of two channels.
    assert count == 5


# Each: the type, the channels, the filters, the window, its stride, the factors, and a pad between the two.
UPSAMPLED = [
    ("f32", 32, 32, 3, 1, (2, 2), 0),
    ("f32", 5, 3, 1, 1, (2, 3), 0),
    ("f32", 1, 1, 2, 2, (3, 1), 2),
    ("f16", 6, 20, 1, 3, (4, 2), 1),
    ("i8", 7, 9, 3, 2, (2, 5), 0),
]


@pytest.mark.parametrize(("dtype", "channels", "filters", "side", "stride", "factors", "pad"), UPSAMPLED)
def test_a_convolution_reads_through_a_nearest_upsampling(
    cx, dtype, channels, filters, side, stride, factors, pad
):
    rng, options = np.random.default_rng(7), {"stride": (stride, stride), "padding": (side // 2,) * 2}
    x, weight = random(rng, dtype, (2, channels, 9, 11)), random(rng, dtype, (filters, channels, side, side))
    image, kernel = cx.tensor(x), cx.tensor(weight)
    cx.set_kind(kernel, "kind_constant")

    def network():
        large = cx.resize2d(NEW, image, 9 * factors[0], 11 * factors[1], "nearest")
        large = cx.pad(NEW, large, [pad, 0], [0, pad], "pad_constant", 0) if pad else large
        if dtype == "i8":
            return cx.quantized_conv2d(NEW, large, kernel, None, None, None, options, "i32")
        return cx.conv2d(NEW, large, kernel, None, options)

    large, edge = exact(x).repeat(factors[0], 2).repeat(factors[1], 3), side // 2
    large = np.pad(large, [(0, 0), (0, 0), (edge + pad, edge), (edge, edge + pad)])
    windows = np.lib.stride_tricks.sliding_window_view(large, (side, side), (2, 3))[:, :, ::stride, ::stride]
    count, result = launches(cx, network)
    expected = np.einsum("nchwyx,ocyx->nohw", windows, exact(weight))
    np.testing.assert_allclose(result, expected, rtol=1e-3 * (dtype == "f16"), atol=2e-3)
    assert count == 1


def test_compact_weights_are_not_widened(cx):
    rng = np.random.default_rng(5)
    x, weight = random(rng, "f32", (1, 32, 12, 12)), random(rng, "f16", (32, 32, 3, 3))
    windows = np.lib.stride_tricks.sliding_window_view(exact(x), (3, 3), (2, 3))
    image, kernel = cx.tensor(x), cx.tensor(weight)
    cx.set_kind(kernel, "kind_constant")
    for compact in (True, False):
        cx.set_compact_weights(compact)
        recording, [y] = cx.record(lambda: [cx.conv2d(NEW, image, kernel, None, None)])
        packed_bytes = cx.query("recording_summary", "summary", recording).packed_bytes
        cx.replay(recording)
        cx.release_recording(recording)
        np.testing.assert_allclose(
            cx.numpy(y), np.einsum("nchwyx,ocyx->nohw", windows, exact(weight)), atol=2e-3
        )
        assert (packed_bytes <= weight.nbytes) == compact


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("name", ["conv2d", "matmul"])
def test_packed_weights_of_8_bits_stay_8_bits(cx, name, dtype):
    rng, zero_points = np.random.default_rng(6), {"input": (1.0, 3), "second": (1.0, 5)}
    shapes = [(1, 64, 9, 9), (384, 64, 3, 3)] if name == "conv2d" else [(40, 200), (200, 384)]
    x, weight = (random(rng, dtype, shape) for shape in shapes)
    if name == "conv2d":
        windows = np.lib.stride_tricks.sliding_window_view(exact(x) - 3, (3, 3), (2, 3))
        expected, options = np.einsum("nchwyx,ocyx->nohw", windows, exact(weight) - 5), [None]
    else:
        expected, options = (exact(x) - 3) @ (exact(weight) - 5), []
    inputs = cx.tensor(x), cx.tensor(weight)
    cx.set_kind(inputs[1], "kind_constant")
    layer = cx.bind(f"quantized_{name}", NEW, *inputs, None, None, zero_points, *options, "i32")
    recording, [y] = cx.record(lambda: [layer()])
    packed_bytes = cx.query("recording_summary", "summary", recording).packed_bytes
    cx.replay(recording)
    cx.release_recording(recording)
    np.testing.assert_array_equal(cx.numpy(y), expected)
    # A GPU's matmul reads its weights where they lie. With dot products, the sum of each column is kept too.
    assert (name == "conv2d") * weight.nbytes <= packed_bytes <= weight.nbytes + 4 * 384 + 64


def test_depthwise_weights_of_8_bits_are_not_widened(cx):
    rng, zero_points = np.random.default_rng(8), {"input": (1.0, 3), "second": (1.0, 5)}
    x, weight = random(rng, "i8", (1, 9, 9, 70)), random(rng, "i8", (70, 1, 3, 3))
    inputs = cx.permute(cx.tensor(x), [0, 3, 1, 2]), cx.tensor(weight)
    cx.set_kind(inputs[1], "kind_constant")
    layer = cx.bind("quantized_conv2d", NEW, *inputs, None, None, zero_points, {"groups": 70}, "i32")
    recording, [y] = cx.record(lambda: [layer()])
    assert cx.query("recording_summary", "summary", recording).packed_bytes <= weight.nbytes + 68
    cx.replay(recording)
    cx.release_recording(recording)
    windows = np.lib.stride_tricks.sliding_window_view(exact(x) - 3, (3, 3), (1, 2))
    np.testing.assert_array_equal(
        cx.numpy(y), np.einsum("nhwcyx,cyx->nchw", windows, exact(weight[:, 0]) - 5)
    )


@pytest.mark.parametrize("allowed", [True, False])
def test_winograd_keeps_its_bound_and_can_be_turned_off(cx, device, allowed):
    rng = np.random.default_rng(3)
    x, weight = random(rng, "f32", (1, 128, 30, 30)), random(rng, "f32", (128, 128, 3, 3))
    windows = np.lib.stride_tricks.sliding_window_view(exact(x), (3, 3), (2, 3))
    expected = np.einsum("nchwyx,ocyx->nohw", windows, exact(weight), optimize=True)
    image, kernel = cx.tensor(x), cx.tensor(weight)
    cx.set_kind(kernel, "kind_constant")
    cx.set_winograd(allowed)
    recording, [y] = cx.record(lambda: [cx.conv2d(NEW, image, kernel, None, None)])
    cx.set_winograd(True)
    cx.replay(recording)
    error = np.abs(cx.numpy(y) - expected).max() / np.abs(expected).max()
    # One pixel is under nine windows.
    cx.set(image, [0, 0, 13, 13], np.nan)
    cx.replay(recording)
    spoiled = np.isnan(cx.numpy(y)[0, 0]).sum()
    cx.release_recording(recording)
    # A large GPU may find a layer of this size faster without.
    is_gpu = device == "opencl" and (
        cx.query("opencl_get_properties", "opencl_properties", cx.device).kind
        == cx.lib.constants["opencl_gpu"]
    )
    if allowed:
        assert error < 3e-5 and (spoiled > 9 or is_gpu), (error, spoiled)
    else:
        assert error < 3e-6 and spoiled == 9, (error, spoiled)
