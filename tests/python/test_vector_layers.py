"""What a recording makes of layers that multiply one vector, against NumPy."""

import numpy as np
import pytest
from binding import NEW
from values import exact, narrow, random

EPSILON = 1e-2


def recorded(cx, build):
    """The ops that a recording launches, and its outputs."""
    recording, outputs = cx.record(build)
    cx.replay(recording)
    lines = cx.text("format_recording", recording, "as_text").splitlines()
    cx.release_recording(recording)
    return [line.split()[2] for line in lines if " launch " in line], [exact(cx.numpy(y)) for y in outputs]


def properties(cx, device):
    return cx.query("opencl_get_properties", "opencl_properties", cx.device) if device == "opencl" else None


def rms_norm(x, scale):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * scale


# Each: the types of the row and of the weights, and the matrix's sizes.
@pytest.mark.parametrize(
    ("dtype", "weight_type", "inputs", "outputs"),
    [("f32", "bf16", 576, 70), ("f32", "q8_0", 1056, 9), ("f16", "f16", 16, 4)],
)
def test_products_take_over_the_norm_that_they_read(cx, device, dtype, weight_type, inputs, outputs):
    rng = np.random.default_rng(inputs)
    x, scale = random(rng, dtype, (3, inputs), 0.3), random(rng, dtype, (inputs,))
    weights = [random(rng, weight_type, (outputs, inputs), inputs**-0.5) for _ in range(2)]
    row, gains = cx.slice(cx.tensor(x), 0, 1, 2, 1), cx.tensor(scale)
    matrices = [cx.transpose(cx.tensor(weight), 0, 1) for weight in weights]

    def layer():
        normed = cx.rms_norm(NEW, row, gains, EPSILON)
        return [cx.mul(NEW, *(cx.matmul(NEW, normed, matrix) for matrix in matrices))]

    ops, [y] = recorded(cx, layer)
    normed = exact(narrow(rms_norm(exact(x)[1:2], exact(scale)), dtype))
    expected = (normed @ exact(weights[0]).T) * (normed @ exact(weights[1]).T)
    np.testing.assert_allclose(y, expected, atol=5e-3 if dtype == "f16" else 2e-5)
    assert ops == (["rms_norm", "matmul", "matmul"] if device == "host" else ["normed_matmul"] * 2)


@pytest.mark.parametrize(
    "obstacle", ["its input changes", "it has two rows", "it is an output", "it is in place"]
)
def test_a_norm_keeps_its_launch(cx, obstacle):
    rng = np.random.default_rng(1)
    x, weight = random(rng, "f32", (2, 16)), random(rng, "f32", (4, 32))
    shape = [2, 16] if obstacle == "it has two rows" else [1, 32]
    rows, matrix = cx.reshape(cx.tensor(x), shape), cx.transpose(cx.tensor(weight), 0, 1)
    first = cx.tensor(np.int32([0]))

    def layer():
        own = cx.gather(NEW, rows, first, 0) if obstacle == "it is in place" else None
        normed = cx.rms_norm(own or NEW, own or rows, None, EPSILON)
        if obstacle == "its input changes":
            cx.neg(rows, rows)
        y = cx.matmul(NEW, cx.reshape(normed, [1, 32]), matrix)
        return [y, normed] if obstacle == "it is an output" else [y]

    ops, [y, *_] = recorded(cx, layer)
    np.testing.assert_allclose(y, rms_norm(x.reshape(shape), 1).reshape(1, 32) @ weight.T, atol=2e-5)
    assert "rms_norm" in ops and ops[-1] == "matmul"


def test_squeeze_and_excite(cx, device):
    rng = np.random.default_rng(2)
    arrays = [
        random(rng, "f32", shape, 0.5) for shape in [(2, 24, 5, 7), (6, 24, 1, 1), (24, 6, 1, 1), (24,)]
    ]
    image, *weights = map(cx.tensor, arrays)
    for weight in weights:
        cx.set_kind(weight, "kind_constant")

    def block():
        means = cx.reshape(cx.mean(NEW, image, [2, 3]), [2, 24, 1, 1])
        squeezed = cx.conv2d(NEW, means, weights[0], None, None)
        gains = cx.sigmoid(NEW, cx.conv2d(NEW, cx.relu(NEW, squeezed), weights[1], weights[2], None))
        return [cx.mul(NEW, image, gains)]

    ops, [y] = recorded(cx, block)
    x, first, second, bias = (exact(array).squeeze() for array in arrays)
    gains = 1 / (1 + np.exp(-(np.maximum(x.mean((2, 3)) @ first.T, 0) @ second.T + bias)))
    np.testing.assert_allclose(y, x * gains[..., None, None], atol=1e-5)
    is_card = (own := properties(cx, device)) and not own.unified_memory
    assert ops == ["mean", "conv2d", "conv2d"] + ["mul"] * (not is_card)
