"""What exporters take apart or write in a slow form becomes one quick op, with ONNX Runtime's values."""

import ctypes
import re
from contextlib import suppress

import numpy as np
import pytest
from binding import TensorError
from graphs import graph, model_of, node, onnx_runtime
from model import Model, assert_near

NUMBERS = {
    "zero": 0,
    "half": 0.5,
    "one": 1,
    "three": 3,
    "six": 6,
    "root": 2**0.5,
    "inverse": 0.5**0.5,
    "cubic": 0.044715,
    "gain": (2 / np.pi) ** 0.5,
}
TANH_GATE = "Mul c cubic d; Add x d e; Mul gain e f; Tanh f g; Add g one h"
# A node is its op, its inputs and its output.
ACTIVATIONS = [
    ("Div x root a; Erf a b; Add b one c; Mul x c d; Mul d half y", "gelu"),
    ("Mul x inverse a; Erf a b; Add one b c; Mul half x d; Mul d c y", "gelu"),
    ("Mul x x p; Div p root a; Erf a b; Add b one c; Mul c half d; Mul p d y", "mul, gelu"),
    (f"Pow x three c; {TANH_GATE}; Mul x half i; Mul i h y", "gelu_tanh"),
    (f"Mul x x b; Mul x b c; {TANH_GATE}; Mul half h i; Mul x i y", "gelu_tanh"),
    ("Sigmoid x a; Mul a x y", "silu"),
    ("Add x three a; Clip a zero six b; Mul x b c; Div c six y", "hard_swish"),
    ("Add x three a; Clip a zero six b; Div b six c; Mul x c y", "hard_swish"),
    # These only look like one.
    ("Div x three a; Erf a b; Add b one c; Mul x c d; Mul d half y", "div, erf, add, mul, mul"),
    ("Div x root a; Erf a b; Add b one c; Mul x c y", "div, erf, add, mul"),
    ("Neg x n; Sigmoid n a; Mul a x y", "neg, sigmoid, mul"),
    ("Sigmoid x a; Div x a y", "sigmoid, div"),
    ("Add x three a; Clip a zero three b; Mul x b c; Div c six y", "add, maximum, minimum, mul, div"),
]


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(0, 2, shape).astype(np.float32)


def launches(cx, nodes, x, **weights):
    """Checks the values, and gives each launch's op and steps."""
    source = model_of(graph(nodes, **weights))
    expected = onnx_runtime(source)(x)
    with Model(cx, source) as model, cx.scope():
        assert_near([*model(x), *model.recorded(x)[0]], expected * 2, tolerance=1e-5)
        tensor = cx.tensor(x)
        recording, _ = cx.record(lambda: model.apply([tensor]))
        text = cx.text("format_recording", recording, "as_text")
        cx.release_recording(recording)
    return re.findall(r" launch (.*?) on device", text)


@pytest.mark.parametrize(("text", "steps"), ACTIVATIONS)
def test_activations(cx, text, steps):
    nodes = [node(op, " ".join(inputs), output) for op, *inputs, output in map(str.split, text.split(";"))]
    numbers = {name: np.float32(value) for name, value in NUMBERS.items()}
    (launch,) = launches(cx, nodes, normal(3, 50), **numbers)
    assert launch.endswith(f" {{{steps}}}")


@pytest.mark.parametrize(("alpha", "is_found"), [(1 / 6, True), (0.2, False)])
def test_hard_swish_from_a_hard_sigmoid(cx, alpha, is_found):
    nodes = [node("HardSigmoid", "x", "a", alpha=alpha), node("Mul", "x a", "y")]
    assert (launches(cx, nodes, normal(3, 50)) == ["hard_swish {hard_swish}"]) == is_found


@pytest.mark.parametrize(
    ("last", "is_found"),
    [
        ("Div x d y", True),
        ("Div one d e; Mul x e y", True),
        ("Reciprocal d e; Mul e x y", True),
        ("Div a d y", False),
    ],
)
def test_rms_norm(cx, last, is_found):
    steps = map(str.split, f"Mul x x a; Add b half c; Sqrt c d; {last}".split(";"))
    nodes = [node(op, " ".join(inputs), output) for op, *inputs, output in steps]
    nodes.insert(1, node("ReduceMean", "a", "b", axes=[-1]))
    found = launches(cx, nodes, normal(3, 50), half=np.float32(0.5), one=np.float32(1))
    assert (found == ["rms_norm"]) == is_found


def test_a_pool_of_the_whole_image_is_a_mean(cx):
    nodes = [node("AveragePool", "x", "y", kernel_shape=[5, 6])]
    assert launches(cx, nodes, normal(2, 3, 5, 6)) == ["mean {div}"]


def test_a_depthwise_layer_of_one_tap_joins_the_layer_before(cx):
    nodes = [node("Conv", "x w", "a"), node("Conv", "a scale bias", "y", group=4)]
    weights = {"w": normal(4, 3, 2, 2), "scale": normal(4, 1, 1, 1), "bias": normal(4)}
    assert launches(cx, nodes, normal(2, 3, 5, 6), **weights) == ["conv2d {mul, add}"]


def test_a_transposed_layer_of_separate_blocks_reads_its_input_once(cx):
    nodes = [node("ConvTranspose", "x w bias", "a", strides=[2, 3]), node("Relu", "a", "y")]
    found = launches(cx, nodes, normal(2, 3, 5, 6), w=normal(3, 4, 2, 3), bias=normal(4))
    assert found == ["conv2d", "copy {add, relu}"]


@pytest.mark.parametrize(("supplied", "is_called"), [("Sigmoid", True), ("Mul", True), ("Swish", False)])
def test_the_callers_ops_are_neither_taken_in_nor_made(cx, supplied, is_called):
    calls = []

    @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)
    def refuse(*_):
        calls.append(supplied)
        return cx.lib.constants["error_argument"]

    op = cx.lib.types["tensor_model_op"](supplied.encode(), ctypes.cast(refuse, ctypes.c_void_p))
    source = model_of(graph([node("Sigmoid", "x", "a"), node("Mul", "a x", "y")]))
    with Model(cx, source, ops=ctypes.addressof(op), op_count=1) as model, suppress(TensorError):
        model(normal(3))
    assert bool(calls) == is_called
