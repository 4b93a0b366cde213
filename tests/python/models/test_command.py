"""The `tensor` command."""

import os
import re
import subprocess

import numpy as np
import onnx
import pytest
from binding import BUILD
from graphs import graph, model_of, node, port, single
from litert import Graph, interpreter
from safetensors.numpy import load_file, save_file

TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)


def tensor(*arguments, status=0, **environment):
    command = [BUILD / "tensor", *map(str, arguments)]
    result = subprocess.run(
        command, check=False, capture_output=True, text=True, env=os.environ | environment
    )
    assert result.returncode == status, result.stderr
    return result


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes = [
        node("Gather", "table ids", "rows", name="lookup"),
        node("Mul", "rows gain", "scaled", name="scale"),
    ]
    nodes.append(node("ArgMax", "scaled", "best", axis=1, keepdims=0))
    inputs, outputs = (
        [port("ids", np.int64, ["count"]), port("gain", shape=[3])],
        ["scaled", port("best", np.int64)],
    )
    onnx.save(model_of(graph(nodes, inputs, outputs, table=TABLE)), "lookup.onnx")
    onnx.save(
        model_of(graph([node("NonZero", "x", "y")], [port("x", shape=[4])], [port("y", np.int64)])),
        "find.onnx",
    )
    save_file({"ids": np.array([3, 0]), "gain": np.float32([1, 2, -1])}, "in.safetensors")
    save_file({"ids": np.array([10**10]), "gain": np.float32([1, 2, -1])}, "far.safetensors")


def test_run_takes_and_gives_the_models_names_and_types(device):
    result = tensor(
        "run", "--device", device, "--repeat", 3, "lookup.onnx", "in.safetensors", "out.safetensors"
    )
    outputs = load_file("out.safetensors")
    np.testing.assert_array_equal(outputs["scaled"], TABLE[[3, 0]] * np.float32([1, 2, -1]), strict=True)
    np.testing.assert_array_equal(outputs["best"], np.array([1, 1]), strict=True)
    assert ("the host" in result.stderr) == (device == "host") and "recorded" in result.stderr
    assert re.search(r"\nmedian \d+\.\d+ ms\n\Z", result.stderr)


def test_compact_weights_rule_out_winograd():
    weight, x = np.ones((64, 64, 3, 3), np.float32), np.ones((1, 64, 26, 26), np.float32)
    x[0, 0, 13, 13] = np.nan
    onnx.save(model_of(graph([node("Conv", "x w", "y")], w=weight)), "conv.onnx")
    np.save("x.npy", x)
    for flags in ([], ["--compact-weights"]):
        tensor("run", "--device", "host", *flags, "conv.onnx", "x.npy", "y.npy")
        # One pixel is under nine windows, and Winograd's algorithm spreads it further.
        assert (np.isnan(np.load("y.npy")[0, 0]).sum() == 9) == bool(flags)


def test_the_precision_rounds_the_weights():
    weight = np.full((16, 16), 1 + 2**-12, np.float32)
    onnx.save(model_of(graph([node("MatMul", "x w", "y")], w=weight)), "layer.onnx")
    np.save("x.npy", np.eye(16, dtype=np.float32))
    for precision, expected in [("f32", weight), ("f16", np.ones_like(weight))]:
        tensor("run", "--device", "host", "--precision", precision, "layer.onnx", "x.npy", "y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), expected, strict=True)


def test_what_cannot_be_recorded_runs_eagerly():
    np.save("x.npy", np.float32([0, 2, 0, 1]))
    assert "eagerly" in tensor("run", "--threads", 1, "find.onnx", "x.npy", "y.npy").stderr
    np.testing.assert_array_equal(np.load("y.npy"), [[1, 3]])


def test_an_int8_tflite_file(tmp_path):
    g, x = Graph(), np.arange(-6, 6, dtype=np.int8).reshape(3, 4) * 20
    content = g.finish(g.op("RELU", g.input(x, (0.5, 3)), to=g.tensor("int8", levels=(0.25, -128))))
    (tmp_path / "relu.tflite").write_bytes(content)
    np.save("x.npy", x)
    tensor("run", "relu.tflite", "x.npy", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), interpreter(content)(x)[0], strict=True)
    assert "t0: i8 [3, 4], scale 0.5, zero point 3" in tensor("inspect", "relu.tflite").stdout


@pytest.mark.parametrize("shape", ["count=5", "ids=5"])
def test_random_inputs_take_a_shape_and_a_profile_names_the_nodes(shape):
    printed = tensor("run", "--device", "host", "--profile", "--shape", shape, "lookup.onnx").stdout
    assert "scaled: f32 [5, 3]" in printed and "best: i64 [5]" in printed and "lookup" in printed


def test_inspect_lists_what_would_not_run():
    onnx.save(model_of(graph([node("Fancy", "x", "t"), node("Add", "t w", "y")], w=TABLE)), "fancy.onnx")
    printed = tensor("inspect", "fancy.onnx").stdout
    assert re.search(r"unsupported:\n +1 Fancy\n", printed) and "f32: 48 bytes in 1 tensor" in printed
    onnx.save(single("Cast", TABLE, to=onnx.TensorProto.FLOAT8E5M2), "narrow.onnx")
    assert "1 Cast to floats of 8 bits or fewer" in tensor("inspect", "narrow.onnx").stdout
    printed = tensor("inspect", "lookup.onnx").stdout
    assert "ids: i64 [count]" in printed and "unsupported: nothing" in printed


def test_devices_with_and_without_a_driver():
    assert re.match(r"host: .*\nopencl: .*compute units", tensor("devices").stdout)
    missing = {"OPENCL_DYLIB_PATH": "no-such-driver.so"}
    assert "opencl: none" in tensor("devices", **missing).stdout
    assert "the host" in tensor("run", "lookup.onnx", **missing).stderr
    tensor("run", "--device", "opencl", "lookup.onnx", status=1, **missing)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("none.onnx", "none.onnx: cannot open it"),
        ("find.onnx in.safetensors", "the model takes 'x'"),
        ("lookup.onnx in.safetensors out.npy", "has 2 outputs"),
        ("lookup.onnx in.safetensors out.txt", "must end in"),
        ("lookup.onnx far.safetensors out.safetensors", "input 'ids': i64 is computed as i32, which cannot"),
        ("--shape size=2 lookup.onnx", "'size' is no input or free axis"),
        ("--shape gain=4 lookup.onnx", "input 'gain': it is [4]"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(arguments, words):
    before = os.listdir()
    assert words in tensor("run", *arguments.split(), status=1).stderr
    assert os.listdir() == before
