"""Each kind of bad model file gets an error that names the cause."""

import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from binding import Context, TensorError
from graphs import graph, model_of, node, port, single, untyped
from litert import Graph
from model import Model
from onnx import helper
from onnx_cases import loop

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
    nodes = [node("Or", "c c", "again"), node("Identity", "v", "w")]
    assert "loops run over 100000 iterations" in refusal(cx, loop(2**63 - 1, True, nodes), X)


def test_too_many_iterations_are_refused_before_they_run(cx):
    """Running them would fail in another way: the carried value doubles, and outgrows the pool."""
    nodes = [node("Identity", "c", "again"), node("Concat", "v v", "w", axis=0)]
    assert "loops run over 100000 iterations" in refusal(cx, loop(100_001, False, nodes), X)
    body = graph(nodes[1:], ["v", "each"], ["w"])
    scan = single("Scan", X, np.zeros(100_001, np.float32), body=body, num_scan_inputs=1)
    assert "loops run over 100000 iterations" in refusal(cx, scan, X)


@pytest.mark.parametrize(
    ("op", "shapes", "settings", "words"),
    [
        ("MatMul", [[40_000] * 2] * 2, {}, "6.4e13 multiply-adds"),
        ("MatMul", [[30_000, 1, 1, 50_000], [40_000, 50_000, 1]], {}, "6.0e13 multiply-adds"),
        ("Conv", [[1, 1, 8000, 8000], [1, 1, 4000, 4000]], {}, "2.6e14 multiply-adds"),
        ("Conv", [[1, 1, 70_000, 1, 1]] * 2, {}, "70000 parts"),
        ("ConvTranspose", [[1, 1, 2000, 2000]] * 2, {}, "multiply-adds"),
        ("ConvTranspose", [[1, 1, 2, 2], [1, 1, 1, 1]], {"strides": [2000, 2000]}, "4000000 parts"),
        ("MaxPool", [[1, 1, 6000, 6000]], {"kernel_shape": [3000, 3000]}, "multiply-adds"),
    ],
)
def test_absurd_work_is_refused(cx, op, shapes, settings, words):
    names = "ab"[: len(shapes)]
    nodes = [node("Expand", f"x {name}_shape", name) for name in names]
    weights = {f"{name}_shape": shape for name, shape in zip(names, shapes, strict=True)}
    source = model_of(graph([*nodes, node(op, " ".join(names), "y", **settings)], **weights))
    message = refusal(cx, source, np.ones(1, np.float32))
    assert message.startswith("limit") and f"({op})" in message and words in message


def test_a_large_integer_is_refused_wherever_it_is_more_than_a_bound(cx):
    as_bound, as_data = node("Slice", "x zero far", "y"), node("Slice", "far zero one", "z")
    for nodes in ([as_bound, as_data], [as_data, as_bound], [as_bound, node("Neg", "far", "z")]):
        source = model_of(graph(nodes, ["x"], untyped("y z"), far=[5 * 10**9], zero=[0], one=[1]))
        assert "'far': i64 is computed as i32, which cannot hold 5e9" in refusal(cx, source, X)


def test_settings_that_we_lack_are_listed_when_the_model_opens(cx):
    nodes = [
        node("Neg", "x", "a"),
        node("CastLike", "a nibbles", "b"),
        node("Cast", "b", "c", to=onnx.TensorProto.FLOAT8E5M2),
        node("BatchNormalization", "c x x x x", "d", training_mode=1),
        node("Dropout", "d ratio training", "e"),
        node("Add", "e wide", "y"),
    ]
    source = model_of(graph(nodes, ratio=np.float32(0.5), training=True, wide=np.zeros([1] * 7, np.float32)))
    source.graph.initializer.append(helper.make_tensor("nibbles", onnx.TensorProto.INT4, [2], [1, 2]))
    assert refusal(cx, source).endswith(
        "ops: Add of over 6 axes (1 node), BatchNormalization for training (1 node), "
        "Cast to floats of 8 bits or fewer (1 node), CastLike to integers of 4 bits or fewer (1 node), "
        "Dropout for training (1 node)"
    )
    unused = model_of(graph([node("Neg", "x", "y")], ["x", port("words", object)]))
    assert "'words' of strings is unsupported" in refusal(cx, unused)

    g = Graph()
    product = g.op("FULLY_CONNECTED", g.input(X), X, None, options="FullyConnected", weightsFormat=1)
    signs = g.op("ADD", product, product, options="Add", fusedActivationFunction=5)
    assert refusal(cx, g.finish(g.op("RNN", g.op("CAST", signs, to=g.tensor("int8"))))).endswith(
        "ops: ADD with the fused activation 5 (1 node), FULLY_CONNECTED with shuffled weights (1 node), "
        "RNN with quantized activations (1 node)"
    )
