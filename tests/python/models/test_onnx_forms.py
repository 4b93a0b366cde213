"""The forms that an ONNX file takes, against ONNX Runtime."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import graph, model_of, node, onnx_runtime, port, single
from model import Model, assert_near
from onnx import helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

SHAPE = (2, 3, 12, 10)


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(0, 0.3, shape).astype(np.float32)


def network(opset=17):
    """A small CNN, of ops whose form is the same in every opset."""
    nodes = [
        node("Conv", "x w1 b1", "a", pads=[1, 1, 1, 1]),
        node("Relu", "a", "b"),
        node("Conv", "b w2 b2", "c", pads=[1, 1, 1, 1], group=8),
        node("Add", "b c", "d"),
        node("MaxPool", "d", "e", kernel_shape=[2, 2], strides=[2, 2]),
        node("Sigmoid", "e", "f"),
        node("Mul", "e f", "g"),
        node("Concat", "e g", "h", axis=1),
        node("AveragePool", "h", "i", kernel_shape=[2, 2]),
        node("Conv", "i w3", "j"),
        node("LeakyRelu", "j", "k"),
        node("GlobalAveragePool", "k", "l"),
        node("Flatten", "l", "m"),
        node("MatMul", "m w4", "n"),
        node("Gemm", "n w5 b5", "y", transB=1),
    ]
    shapes = {
        "w1": (8, 3, 3, 3),
        "w2": (8, 1, 3, 3),
        "w3": (9, 16, 1, 1),
        "w4": (9, 7),
        "w5": (5, 7),
        "b1": (8,),
        "b2": (8,),
        "b5": (5,),
    }
    weights = {name: normal(*shape) for name, shape in shapes.items()}
    inputs, outputs = [port("x", shape=["batch", *SHAPE[1:]])], [port("y", shape=["batch", 5])]
    return model_of(graph(nodes, inputs, outputs, **weights), opset)


def check(cx, source, *arrays, **bounds):
    expected = onnx_runtime(source)(*arrays)
    with Model(cx, source) as model:
        assert_near(model(*arrays), expected, **bounds)
        assert_near(model.recorded(*arrays)[0], expected, **bounds)


@pytest.mark.parametrize("opset", [7, 11, 13, 21])
def test_opsets(cx, opset):
    check(cx, network(opset), normal(*SHAPE), tolerance=1e-5)


@pytest.mark.parametrize("in_one_file", [True, False])
def test_external_data(cx, tmp_path, in_one_file):
    (tmp_path / "data").mkdir()
    path, place = tmp_path / "a model.onnx", {"location": "data/weights.bin"} if in_one_file else {}
    onnx.save(
        network(),
        path,
        save_as_external_data=True,
        all_tensors_to_one_file=in_one_file,
        size_threshold=0,
        **place,
    )
    assert path.stat().st_size < 2000
    check(cx, path, normal(*SHAPE), tolerance=1e-5)


def test_weights_that_are_copied_leave_the_mapped_file(cx, tmp_path):
    weights, x, resident_kib = normal(512, 1024), normal(2, 512), []
    source = model_of(graph([node("MatMul", "x w", "y")], w=weights))
    # The producer's name comes first in the file, so one length in four aligns the weights.
    for length in range(4):
        source.producer_name, path = "p" * (1 + length), tmp_path / f"{length}.onnx"
        path.write_bytes(source.SerializeToString())
        with Model(cx, path) as model:
            assert_near([*model(x), *model(x)], [x @ weights] * 2, 1e-4)
            mapping = Path("/proc/self/smaps").read_text().split(str(path))[1]
            resident_kib.append(int(re.search(r"Rss: +(\d+)", mapping)[1]))
    assert sorted(resident_kib)[2] < 512, resident_kib


def test_f16(cx):
    check(cx, convert_float_to_float16(network()), normal(*SHAPE).astype(np.float16), tolerance=4e-3)


def test_local_functions_nest_and_take_attributes(cx):
    def function(name, nodes, attributes):
        return helper.make_function(
            "local", name, ["a"], ["b"], nodes, model_of(graph([])).opset_import, attributes
        )

    leaky, call = node("LeakyRelu", "a", "b"), node("Leaky", "t", "b", domain="local")
    leaky.attribute.append(
        onnx.AttributeProto(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    )
    call.attribute.append(
        onnx.AttributeProto(name="slope", ref_attr_name="by", type=onnx.AttributeProto.FLOAT)
    )
    functions = [
        function("Leaky", [leaky], ["slope"]),
        function("Block", [node("Neg", "a", "t"), call], ["by"]),
    ]
    nodes = [
        node("Block", "x", "t", domain="local", by=0.5),
        node("Block", "t", "y", domain="local", by=0.125),
    ]
    check(cx, model_of(graph(nodes), functions=functions), normal(4, 5), tolerance=1e-6)


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = [{"x": normal(*SHAPE)}]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize(("activations", "per_channel"), [("QInt8", True), ("QUInt8", False)])
def test_static_quantization(cx, tmp_path, form, activations, per_channel):
    path = tmp_path / "quantized.onnx"
    settings = {"per_channel": per_channel, "activation_type": quantization.QuantType[activations]}
    quantization.quantize_static(network(), path, Samples(), quantization.QuantFormat[form], **settings)
    # Its output has 256 levels, of which a last bit may choose the next.
    with Model(cx, path) as model:
        x, is_unsigned = normal(*SHAPE), (form, activations) != ("QOperator", "QInt8")
        expected = onnx_runtime(path, has_unsigned_activations=is_unsigned)(x)
        assert_near([*model(x), *model.recorded(x)[0]], expected * 2, tolerance=2 / 127)


def test_dynamic_quantization(cx, tmp_path):
    path = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(network(), path, weight_type=quantization.QuantType.QUInt8)
    check(cx, path, normal(*SHAPE), tolerance=1e-2)


def levels(rng, dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)


# Each row: the op and its attributes, the shapes of the input and the weights, the axis of their scales, and
# whether core's ops on levels take that.
BETWEEN_PAIRS = [
    ("Conv", {"pads": [1, 2]}, (2, 3, 9), (5, 3, 3), 0, True),
    ("Conv", {}, (1, 3, 4, 4), (3, 3, 2, 2), 1, False),
    ("Conv", {}, (1, 2, 3, 4, 4), (5, 2, 2, 2, 2), 0, False),
    ("ConvTranspose", {"strides": [2, 3]}, (1, 3, 4, 4), (3, 5, 2, 2), 1, True),
    ("Gemm", {"transB": 1}, (2, 40), (5, 40), 0, True),
    ("Gemm", {"alpha": 0.5}, (2, 40), (40, 5), 1, False),
    ("MatMul", {}, (2, 3, 40), (40, 5), 1, True),
    ("MatMul", {}, (2, 3, 40), (40, 5), 0, False),
]


@pytest.mark.parametrize("gives_levels", [True, False])
@pytest.mark.parametrize(
    ("op", "attributes", "shape", "weight_shape", "axis", "runs_on_levels"), BETWEEN_PAIRS
)
def test_a_layer_between_pairs(cx, op, attributes, shape, weight_shape, axis, runs_on_levels, gives_levels):
    rng, count = np.random.default_rng(axis), weight_shape[axis]
    weights = {"w": levels(rng, np.int8, *weight_shape), "ws": np.float32(rng.uniform(0.01, 0.02, count))}
    weights |= {
        "wz": np.zeros(count, np.int8),
        "s": np.float32(0.02),
        "z": np.uint8(77),
        "ys": np.float32(0.2),
    }
    has_bias = op != "MatMul" and weight_shape[0] != weight_shape[1]
    nodes = [node("DequantizeLinear", "x s z", "a"), node("DequantizeLinear", "w ws wz", "b", axis=axis)]
    nodes.append(node(op, "a b" + " bias" * has_bias, "real", **attributes))
    nodes.append(node("QuantizeLinear", "real ys z", "y") if gives_levels else node("Neg", "real", "y"))
    ports = [port("x", np.uint8)], [port("y", np.uint8 if gives_levels else np.float32)]
    content, x = model_of(graph(nodes, *ports, bias=normal(5), **weights)), levels(rng, np.uint8, *shape)
    with Model(cx, content) as model:
        assert_near(model(x), onnx_runtime(content, optimizes=False)(x), tolerance=1e-4, steps=1)
        inputs = [cx.tensor(x)]
        recording, _ = cx.record(lambda: model.apply(inputs))
        assert ("launch quantized_" in cx.text("format_recording", recording, "as_text")) == runs_on_levels
        cx.release_recording(recording)


def test_a_network_between_pairs_stays_in_8_bits(cx, tmp_path):
    quantization.quantize_static(network(), tmp_path / "qdq.onnx", Samples(), per_channel=True)
    with Model(cx, tmp_path / "qdq.onnx") as model:
        x = cx.tensor(normal(*SHAPE))
        recording, _ = cx.record(lambda: model.apply([x]))
        text = cx.text("format_recording", recording, "as_text")
        cx.release_recording(recording)
    results = re.findall(
        r"launch (quantized_conv2d|quantized_add|quantized_mul|max_pool2d|gather) .*?: (\w+)\[", text
    )
    assert len(results) >= 7 and {dtype for _, dtype in results} == {"i8"}, text


@pytest.mark.parametrize("weight", [0, 100])
def test_a_bias_that_nearly_fills_an_i32(cx, weight):
    weights = {"w": np.full((40, 1), weight, np.int8), "s": np.float32(2**-14), "z": np.int8(0)}
    nodes = [
        node("DequantizeLinear", "x s z", "a"),
        node("DequantizeLinear", "w s z", "b"),
        node("Gemm", "a b c", "y"),
    ]
    content = model_of(graph(nodes, [port("x", np.int8)], c=np.float32([7.9999]), **weights))
    with Model(cx, content) as model:
        inputs = [cx.tensor(np.full((1, 40), 127, np.int8))]
        recording, [y] = cx.record(lambda: model.apply(inputs))
        cx.replay(recording)
        np.testing.assert_allclose(cx.numpy(y), [[7.9999 + 40 * 127 * weight * 2**-28]], 1e-6)
        assert "launch quantized_" in cx.text("format_recording", recording, "as_text")
        cx.release_recording(recording)


def real(name):
    return node("DequantizeLinear", f"{name} one z", f"real_{name}")


@pytest.mark.parametrize("bias", [[0.4, -0.3], [np.nan, 2]])
def test_a_bias_that_is_no_whole_number_of_steps(cx, bias):
    weights = {"w": np.eye(2, dtype=np.int8), "one": np.float32(1), "z": np.int8(0), "b": np.float32(bias)}
    nodes = [real("x"), real("w"), node("Gemm", "real_x real_w b", "y")]
    with Model(cx, model_of(graph(nodes, [port("x", np.int8)], **weights))) as model:
        np.testing.assert_allclose(model(np.int8([[1, 2]]))[0], np.add([[1, 2]], bias), 1e-6)


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul"])
@pytest.mark.parametrize("step", [1e-30, 1e-7, 1e-3, 3, 1e30])
def test_arithmetic_between_pairs_takes_any_scales(cx, op, step):
    x, w = np.int8([1, 3, 5, 7, 127, -128, 0, 100]), np.int8([1, 1, 1, -7, 127, 100, 0, 100])
    nodes = [real("x"), real("w"), node(op, "real_x real_w", "r"), node("QuantizeLinear", "r s z", "y")]
    weights = {"w": w, "one": np.float32(1), "z": np.int8(0), "s": np.float32(step)}
    content = model_of(graph(nodes, [port("x", np.int8)], [port("y", np.int8)], **weights))
    exact = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}[op](x, w, dtype=float) / step
    with Model(cx, content) as model:
        assert model(x)[0].tolist() == np.rint(exact).clip(-128, 127).tolist()


def test_dynamic_levels_are_made_anew_for_each_input(cx):
    weights = np.uint8([[11, 20], [10, 21]]), np.float32([1, 1]), np.uint8([10, 20])
    content = single("com.microsoft.DynamicQuantizeMatMul", normal(1, 2), *weights)
    with Model(cx, content) as model:
        for x in np.float32([[[1, 2]], [[2, -1]]]):
            assert_near(model(x), onnx_runtime(content)(x), 1e-5)


@pytest.mark.parametrize(
    ("shape", "weight_shape", "attributes"),
    [
        ((2, 6, 7, 9), (4, 3, 3, 2), {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((1, 5, 8, 8), (20, 5, 1, 1), {}),
        ((1, 3, 10), (2, 3, 4), {"auto_pad": "SAME_LOWER"}),
    ],
)
def test_convolution_with_a_computed_zero_point_runs_on_levels(cx, shape, weight_shape, attributes):
    nodes = [node("DynamicQuantizeLinear", "x", "q s z"), node("ConvInteger", "q w z wz", "y", **attributes)]
    weights = {"w": levels(np.random.default_rng(1), np.uint8, *weight_shape), "wz": np.uint8(101)}
    content = model_of(graph(nodes, [port("x")], [port("y", np.int32)], **weights))
    with Model(cx, content) as model:
        for x in normal(*shape), normal(*shape) + np.float32(0.4):
            expected = onnx_runtime(content)(x)[0].tolist()
            assert model(x)[0].tolist() == model.recorded(x)[0][0].tolist() == expected
        inputs = [cx.tensor(x)]
        recording, _ = cx.record(lambda: model.apply(inputs))
        assert "launch quantized_conv2d" in cx.text("format_recording", recording, "as_text")
        cx.release_recording(recording)
