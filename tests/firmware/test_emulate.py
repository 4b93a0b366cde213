"""`make emulate`, on small models of each kind. The archives and the command are built already."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from binding import BUILD, ROOT
from graphs import graph, model_of, node, port
from litert import Graph
from networks import float_network, quantized_network

COSTS = ["instructions", "code", "weights", "ram", "stack"]
ARCHIVES = [f"--old-file={path}" for path in BUILD.glob("**/libtensor.a")]


def make(*arguments):
    built = ["--old-file=python-test", f"--old-file={BUILD}/tensor", *ARCHIVES]
    command = ["make", f"BUILD={BUILD}", *built, *arguments]
    return subprocess.run(command, cwd=ROOT, check=False, capture_output=True, text=True)


def emulate(path, source, *variables):
    path.write_bytes(source if isinstance(source, bytes) else source.SerializeToString())
    result = make("emulate", f"MODEL={path}", *variables)
    assert result.returncode == 0, result.stdout + result.stderr
    costs = {name: int(figure) for name, figure in re.findall(r"^(\w+) (\d+)$", result.stdout, re.MULTILINE)}
    assert list(costs) == COSTS and "saturated" not in result.stderr
    return costs


def newest_folder():
    return max(BUILD.glob("**/models/given-*/costs.txt"), key=lambda path: path.stat().st_mtime).parent


@pytest.mark.parametrize(
    ("target", "seed"),
    [("cortex-m4", 2), ("cortex-m4", 3), ("cortex-m55", 4), ("cortex-m0", 5), ("rv32imc", 6)],
)
def test_int8_networks(tmp_path, target, seed):
    costs = emulate(tmp_path / "it's a $model.tflite", quantized_network(seed)[0], f"TARGET={target}")
    assert target != "cortex-m4" or costs["stack"] <= 2048


@pytest.mark.parametrize("target", ["cortex-m4", "rv32imafc"])
def test_a_float_network_with_given_inputs(tmp_path, target):
    source, x = float_network(len(target))
    np.save(tmp_path / "x.npy", x)
    emulate(tmp_path / "net.onnx", source, f"TARGET={target}", f"INPUTS={tmp_path / 'x.npy'}")


def test_a_streaming_model_between_quantize_pairs(tmp_path):
    rng = np.random.default_rng(0)
    nodes = [
        node("Concat", "history x", "all", axis=2),
        node("Slice", "all start end axis", "later"),
        node("QuantizeLinear", "all step zero", "levels"),
        node("DequantizeLinear", "levels step zero", "real"),
        node("DequantizeLinear", "filters fine", "weights"),
        node("Conv", "real weights", "sums"),
        node("QuantizeLinear", "sums step zero", "result"),
        node("DequantizeLinear", "result step zero", "y"),
    ]
    weights = {"start": [2], "end": [6], "axis": [2], "step": np.float32(0.03), "zero": np.uint8(120)}
    weights |= {"filters": rng.integers(-100, 100, (7, 5, 3), np.int8), "fine": np.float32(0.003)}
    inputs = [port("history", shape=[1, 5, 4]), port("x", shape=[1, 5, "frames"])]
    source = model_of(graph(nodes, inputs, ["later", "y"], **weights))
    emulate(tmp_path / "net.onnx", source, "OPTIONS=--state history=later --shape frames=2")
    assert "tensor_quantized_conv2d(" in (newest_folder() / "model.c").read_text()


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """The folder of a layer and a softmax."""
    g, rng = Graph(), np.random.default_rng(0)
    x = g.input(np.zeros((5, 30), np.int8), (0.05, 3))
    weights = g.constant(rng.integers(-100, 100, (9, 30), np.int8), (0.002, 0))
    logits = g.op(
        "FULLY_CONNECTED", x, weights, None, to=g.tensor("int8", (5, 9), (0.05, 0)), options="FullyConnected"
    )
    y = g.op("SOFTMAX", logits, to=g.tensor("int8", (5, 9), (1 / 256, -128)), options="Softmax", beta=1.0)
    emulate(tmp_path_factory.mktemp("model") / "net.tflite", g.finish(y))
    return newest_folder()


def run_changed(folder, name, pattern, replacement):
    """Makes the costs of a copy of a folder, with one change in a file."""
    copy = shutil.copytree(folder, folder.with_name("changed"), dirs_exist_ok=True)
    text, count = re.subn(pattern, replacement, (copy / name).read_text(), count=1)
    assert count == 1
    (copy / name).write_text(text)
    (copy / "harness.elf").unlink()
    return make(f"--old-file={copy}/model.c", f"{copy}/costs.txt")


def test_a_wrong_output_fails(classifier):
    result = run_changed(classifier, "model.c", r"0\.05f, -1", "0.06f, -1")
    assert result.returncode and "output 0 differs from LiteRT's reference kernels" in result.stderr


@pytest.mark.parametrize("size", ["ARENA_BYTES", "POOL_BYTES", "TENSORS", "STORAGES"])
def test_the_header_asks_for_no_more_than_is_needed(classifier, size):
    # A pool that happens to be aligned has 15 bytes to spare.
    result = run_changed(
        classifier, "model.h", rf"(#define MODEL_{size}) (.*)", rf"\1 (\2 - {16 if 'BYTES' in size else 1})"
    )
    assert result.returncode and "The model failed on the board, with TENSOR_ERROR_" in result.stderr


def test_only_the_ops_that_it_uses_are_linked(classifier):
    symbols = subprocess.check_output(["arm-none-eabi-nm", classifier / "harness.elf"], text=True)
    assert " tensor_quantized_matmul\n" in symbols and not re.search(
        "conv2d|depthwise|malloc|safetensors", symbols
    )


def test_integers_that_are_no_levels_must_be_exact(tmp_path):
    nodes = [node("Greater", "x zero", "mask"), node("Cast", "mask", "y", to=2)]
    source = model_of(graph(nodes, [port("x", shape=[40])], [port("y", "uint8")], zero=np.float32(0)))
    emulate(tmp_path / "mask.onnx", source)
    result = run_changed(newest_folder(), "model.c", r"tensor_greater\(", "tensor_less(")
    assert result.returncode and "40 of 40 elements are off" in result.stderr


def test_mistakes_are_named(tmp_path):
    (tmp_path / "net.tflite").write_bytes(quantized_network(0)[0])
    for arguments, message in [
        ([], "Name the model"),
        (["MODEL=x", "TARGET=z80"], "TARGET is one of cortex-m0"),
        ([f"MODEL={tmp_path}/missing.tflite"], "missing.tflite: cannot open it"),
        ([f"MODEL={tmp_path}/net.tflite", f"INPUTS={tmp_path}/net.tflite"], "cannot be read as an .npy"),
    ]:
        result = make("emulate", *arguments)
        assert result.returncode and message in result.stderr
