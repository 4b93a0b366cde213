"""Each TFLite op against LiteRT's reference kernels."""

import re

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from binding import ROOT, TensorError
from litert import Graph, interpreter
from model import Model, assert_near
from tflite_cases import CASES, floats, values

# Enough for state to show.
RUNS = 3


def pytest_generate_tests(metafunc):
    """On OpenCL, a quick effort takes each op's first case, and the first in 8 bits."""
    if "name" in metafunc.fixturenames:
        firsts = {
            re.sub(r"(-float32)?-\d+$", "", name): name for name in reversed(CASES) if "uint8" not in name
        }
        is_quick = metafunc.config.getoption("effort") == "quick"
        pairs = [
            (device, name)
            for device in metafunc.config.option.device
            for name in CASES
            if device == "host" or not is_quick or name in firsts.values()
        ]
        metafunc.parametrize(["device", "name"], pairs)
    elif "device" in metafunc.fixturenames:
        metafunc.parametrize("device", metafunc.config.option.device)


def test_op(cx, device, name):
    content, arrays, steps = CASES[name]
    # The reference kernels lack MediaPipe's op, and their LRN leaves out the last channel of its window.
    is_special = name.startswith(("Convolution2D", "LOCAL_RESPONSE"))
    oracle = interpreter(content, OpResolverType.AUTO if is_special else OpResolverType.BUILTIN_REF)
    expected = [oracle(*arrays) for _ in range(RUNS)]
    with Model(cx, content) as model:
        for outputs in expected:
            assert_near(model(*arrays), outputs, 1e-5, steps)
        if device != "host" and not re.search("VARIABLE|SVDF", name):
            return
        cx.model_reset(model.handle)
        try:
            replays = model.recorded(*arrays, replays=RUNS)
        except TensorError as error:
            assert error.status == "state" and f"({name.split('-')[0]})" in str(error)
            assert re.match("IF|WHILE|WHERE|RANGE|FILL|BROADCAST_ARGS", name)
            return
        for actual, outputs in zip(replays, expected, strict=True):
            assert_near(actual, outputs, 1e-5, steps)


def test_every_listed_op_has_a_case():
    listed = re.findall(
        r"`(\w+)`", (ROOT / "docs/model-ops.md").read_text().split("## TFLite")[1].split("|")[0]
    )
    assert len(listed) > 100
    assert set(listed) <= {word for name in CASES for word in name.split("-")}


def test_a_reset_reaches_a_recording(cx):
    content, arrays, _ = next(case for name, case in CASES.items() if "ASSIGN_VARIABLE" in name)
    oracle = interpreter(content)
    expected = [oracle(*arrays) for _ in range(2)]
    with Model(cx, content) as model:
        inputs = [cx.tensor(arrays[0])]
        recording, outputs = cx.record(lambda: model.apply(inputs))
        for _ in range(2):
            for step in expected:
                cx.replay(recording)
                assert_near([cx.numpy(y) for y in outputs], step, 1e-6)
            cx.model_reset(model.handle)
        cx.release_recording(recording)


@pytest.mark.parametrize("bits", [8, 4])
def test_dynamic_range_weights_are_taken_at_their_real_values(cx, bits):
    graph, x, scales = Graph(), floats(3, 20), floats(7, low=0.01, high=0.02)
    weights = values("int8", 7, 20).clip(-127, None) >> (8 - bits)
    nibbles = (weights.ravel()[::2] & 15 | weights.ravel()[1::2] << 4).astype(np.int8)
    stored = graph.constant(weights if bits == 8 else nibbles, (scales, 0), dtype=f"int{bits}", shape=(7, 20))
    content = graph.finish(
        graph.op("FULLY_CONNECTED", graph.input(x), stored, None, options="FullyConnected")
    )
    with Model(cx, content) as model:
        assert_near(model(x), [x @ (weights * scales[:, None]).T], 1e-5)
        # LiteRT rounds the input to 8 bits first.
        assert_near(model(x), interpreter(content)(x), 2e-2)


def test_a_convolution_reads_f16_weights_as_they_lie(cx):
    graph, x, weights = Graph(), floats(1, 5, 6, 40), floats(48, 3, 3, 40).astype(np.float16)
    layer = [graph.input(x), graph.op("DEQUANTIZE", weights), floats(48)]
    content = graph.finish(graph.op("CONV_2D", *layer, options="Conv2D", strideH=1, strideW=1))
    with Model(cx, content) as model, cx.scope():
        assert_near([*model(x), *model.recorded(x)[0]], interpreter(content)(x) * 2, 1e-5)
        tensor = cx.tensor(x)
        recording, _ = cx.record(lambda: model.apply([tensor]))
        assert "f16[48,40,3,3]" in cx.text("format_recording", recording, "as_text")
        cx.release_recording(recording)


def test_a_clamp_that_leaves_only_level_0(cx):
    graph = Graph()
    x = graph.input(np.uint8([0, 50, 255]), (1.0, 0))
    content = graph.finish(graph.op("RELU6", x, to=graph.tensor("uint8", levels=(13.0, 0))))
    with Model(cx, content) as model:
        assert_near(model(*graph.arrays), interpreter(content)(*graph.arrays))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_sums_beside_a_half_step_round_as_in_litert(cx, dtype):
    graph, (a, b, c) = Graph(), np.float32([0.0123, 0.00771, 771.7])
    bias = graph.constant(np.int32(100.5 * c / a / b) + np.arange(-300, 300, dtype=np.int32), (a * b, 0))
    x, weights = (
        graph.input(np.zeros((1, 1), dtype), (a, 0)),
        graph.constant(np.zeros((600, 1), dtype), (b, 0)),
    )
    y = graph.tensor(dtype, levels=(c, 0))
    content = graph.finish(graph.op("FULLY_CONNECTED", x, weights, bias, to=y, options="FullyConnected"))
    with Model(cx, content) as model:
        assert_near(model(*graph.arrays), interpreter(content)(*graph.arrays))
