"""Each kind of bad model file gets an error that names the cause."""

import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from binding import Context, TensorError
from graphs import graph, model_of, node, port
from litert import Graph
from model import Model
from onnx import helper

X = np.ones((2, 3), np.float32)


@pytest.fixture
def cx():
    with Context(pool_bytes=64 << 20) as context:
        yield context


def refusal(cx, source, *arrays):
    """The status and the message, from opening the model or from applying it."""
    with pytest.raises(TensorError) as caught, Model(cx, source) as model:
        model(*arrays)
    assert cx.query("get_counters", "counters").tensors == 0
    return f"{caught.value.status}: {caught.value}"


def adding():
    return model_of(graph([node("Add", "x w", "y", name="sum")], [port("x", shape=["batch", 3])], w=X))


def adding_in_tflite():
    g = Graph()
    return g.finish(g.op("ADD", g.input(X), X, options="Add"))


def checkpoint():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (checkpoint(), "PyTorch .pt"),
        (pickle.dumps({"weight": 1}, 2), "PyTorch .pt"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html>Not found</html>", "HTML"),
        (b"\x02\0\0\0\0\0\0\0{}", "no graph"),
    ],
)
def test_another_kind_of_file_is_named(cx, tmp_path, content, words):
    (path := tmp_path / "model.onnx").write_bytes(content)
    message = refusal(cx, path)
    assert message.startswith("format") and str(path) in message and words in message


@pytest.mark.parametrize(
    "content", [adding().SerializeToString(), adding_in_tflite()], ids=["onnx", "tflite"]
)
def test_a_file_that_is_cut_anywhere_is_refused_or_lost_nothing(cx, content):
    messages = []
    for size in range(1, len(content)):
        try:
            with Model(cx, content[:size]) as model:
                np.testing.assert_array_equal(model(X)[0], 2 * X)
        except TensorError as error:
            messages.append(str(error))
            assert error.status == "format"
    assert sum("cut off" in message for message in messages) > 0.8 * len(content)


def test_one_message_lists_all_unsupported_ops(cx):
    branch = graph([node("StringSplit", "x", "s")], [], ["s"])
    nodes = [node(f"Fancy{k % 40}", f"t{k}", f"t{k + 1}", domain="local") for k in range(41)]
    nodes.append(node("If", "t41", "y", then_branch=branch, else_branch=branch))
    message = refusal(cx, model_of(graph(nodes, ["t0", "x"])))
    assert (
        message.startswith("unsupported") and "local.Fancy0 (2 nodes)" in message and "StringSplit" in message
    )
    assert all(f"local.Fancy{k} (1 node)" in message for k in range(1, 40))

    g = Graph()
    message = refusal(cx, g.finish(g.op("Fancy", g.op("SKIP_GRAM", g.input(X)), custom=b"\0")))
    assert "Fancy" in message and "SKIP_GRAM" in message


def test_a_cycle(cx):
    assert "cycle" in refusal(cx, model_of(graph([node("Add", "x b", "y"), node("Neg", "y", "b")])))
    g = Graph()
    looped = g.tensor()
    assert "cycle" in refusal(cx, g.finish(g.op("NEG", g.op("ADD", g.input(X), looped), to=looped)))


def test_a_missing_or_short_weight(cx):
    missing, short = adding(), adding()
    del missing.graph.initializer[:]
    short.graph.initializer[0].raw_data = bytes(8)
    for content in (missing, short):
        message = refusal(cx, content)
        assert message.startswith("format") and "'w'" in message


def test_a_wrong_input(cx):
    assert "input 'x': it is [3, 2], but the model takes f32 [batch, 3]" in refusal(cx, adding(), X.T)
    assert "input 'x': it is f16" in refusal(cx, adding(), X.astype(np.float16))
    assert "takes 1 inputs ('x'), not 2" in refusal(cx, adding(), X, X)
    assert "node 'sum' (Add)" in refusal(cx, adding(), np.ones((5, 3), np.float32))


@pytest.mark.parametrize("sizes", [[2**62, 4], [2**31, 2**31, 4], [2**20] * 4, [-1, -6]])
def test_sizes_that_overflow(cx, sizes):
    weight = adding()
    weight.graph.initializer[0].dims[:] = sizes
    assert "'w'" in refusal(cx, weight, X)
    for op, inputs in [("ConstantOfShape", "s"), ("Expand", "x s"), ("Tile", "x s")]:
        assert f"({op})" in refusal(
            cx, model_of(graph([node(op, inputs, "y")], s=sizes)), np.ones((1, 1), np.float32)
        )


def test_a_tensor_larger_than_the_pool(cx):
    nodes = [node("Expand", "x s", "t"), node("Exp", "t", "y")]
    assert "pool" in refusal(cx, model_of(graph(nodes, s=[1 << 20, 100])), np.ones(1, np.float32))


def with_external_weight(location, **fields):
    content = adding()
    weight = content.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in dict(location=location, **fields).items():
        weight.external_data.add(key=key, value=str(value))
    return content.SerializeToString()


def test_external_data_stays_in_the_models_folder(cx, tmp_path):
    (folder := tmp_path / "model").mkdir()
    path, outside = folder / "model.onnx", tmp_path / "outside.bin"
    for place in (outside, folder / "inside.bin"):
        place.write_bytes(X.tobytes())
    (folder / "link.bin").symlink_to(outside)
    cases = [
        (location, {}, "outside the model's folder") for location in ("../outside.bin", outside, "link.bin")
    ]
    cases += [
        ("none.bin", {}, "'none.bin' is missing"),
        ("inside.bin", {"offset": 2**64 - 4, "length": 24}, "'w'"),
    ]
    for location, fields, words in cases:
        path.write_bytes(with_external_weight(location, **fields))
        assert words in refusal(cx, path, X)
    assert "open the model by its path" in refusal(cx, with_external_weight("inside.bin"), X)


def test_nesting_is_limited(cx):
    inner = graph([node("Neg", "x", "y0")], [], ["y0"])
    other = graph([node("Abs", "x", "z")], [], ["z"])
    for depth in range(1, 20):
        inner = graph([node("If", "c", f"y{depth}", then_branch=inner, else_branch=other)], [], [f"y{depth}"])
    inner.input.extend([port("x"), port("c", bool)])
    assert "nest over 16 deep" in refusal(cx, model_of(inner))


def calls(name, callees):
    nodes = [node(callee, f"t{k}", f"t{k + 1}", domain="local") for k, callee in enumerate(callees)]
    return helper.make_function("local", name, ["t0"], [f"t{len(callees)}"], nodes, [])


def test_functions_cannot_recurse_or_multiply_without_end(cx):
    main = graph([node("f0", "x", "y", domain="local")])
    assert "nest over 16 deep" in refusal(cx, model_of(main, functions=[calls("f0", ["f0"])]))
    functions = [calls(f"f{k}", [f"f{k + 1}"] * 10) for k in range(12)]
    assert "the graph takes over 128 MiB" in refusal(cx, model_of(main, functions=functions))


def test_an_endless_loop_is_stopped(cx):
    ports = [port("i", np.int64), port("c", bool), "v"]
    body = graph(
        [node("Identity", "c", "again"), node("Identity", "v", "w")], ports, [port("again", bool), "w"]
    )
    loop = helper.make_node("Loop", ["", "go", "x"], ["y"], body=body)
    assert "loops run over 100000 iterations" in refusal(cx, model_of(graph([loop], go=True)), X)
