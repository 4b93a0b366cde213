"""The attention that exporters take apart: its values, and that a recording holds no scores."""

import numpy as np
import pytest
from graphs import graph, model_of, node, onnx_runtime, port
from litert import Graph, interpreter
from model import Model, assert_near

rng = np.random.default_rng(16)
BATCH, HEADS, QUERIES, KEYS, DEPTH = 2, 3, 7, 9, 4
LOWEST = np.finfo(np.float32).min


def normal(*shape, scale=1.0):
    return (scale * rng.standard_normal(shape)).astype(np.float32)


def launched(cx, model, *arrays):
    """The text and the summary of a recording."""
    with cx.scope():
        inputs = [cx.tensor(x) for x in arrays]
        recording, _ = cx.record(lambda: model.apply(inputs))
        try:
            text = cx.text("format_recording", recording, "as_text")
            return text, cx.query("recording_summary", "summary", recording)
        finally:
            cx.release_recording(recording)


def check(cx, source, arrays, expected, is_fused):
    with Model(cx, source) as model:
        assert_near([*model(*arrays), *model.recorded(*arrays)[0]], expected * 2, tolerance=1e-5)
        text, _ = launched(cx, model, *arrays)
    assert ("attention" in text, "softmax" in text) == (is_fused, not is_fused)


SHOWN = rng.random((BATCH, 1, QUERIES, KEYS)) < 0.6
# The first query sees no key.
SHOWN[0, 0, 0] = False
INPUTS = {
    "q": normal(BATCH, HEADS, QUERIES, DEPTH),
    "k": normal(BATCH, HEADS, DEPTH, KEYS),
    "v": normal(BATCH, HEADS, KEYS, 5),
    "flat_q": normal(BATCH * HEADS, QUERIES, DEPTH),
    "flat_k": normal(BATCH * HEADS, DEPTH, KEYS),
    "flat_v": normal(BATCH * HEADS, KEYS, 5),
    "shared_k": normal(BATCH, 1, DEPTH, KEYS),
    "shared_v": normal(KEYS, 5),
    "vector": normal(KEYS),
    "padding": np.where(np.arange(KEYS) < [[[[9]]], [[[5]]]], 0, LOWEST).astype(np.float32),
    "more": normal(2, 1, 1, 1, KEYS),
    "shown": SHOWN,
    "hidden": ~SHOWN,
}
WEIGHTS = {
    "two": np.float32(2),
    "zero": np.float32(0),
    "low": np.float32(-1e4),
    "lowest": LOWEST,
    "never": np.float32(-np.inf),
    "factors": normal(HEADS, 1, 1),
    "by_head": [BATCH, HEADS, QUERIES, KEYS],
    "flat": [-1, QUERIES, KEYS],
    "turned": [BATCH, HEADS, KEYS, QUERIES],
}
# Each step is an op and its inputs, of which `_` is the last step's result.
FUSED = {
    "plain": "MatMul q k; Softmax _; MatMul _ v",
    "bert": "MatMul q k; Div _ two; Add _ padding; Softmax _; MatMul _ v",
    "scaled_inputs": "Mul q two; Div k two; MatMul t0 _; Mul two _; Softmax _; Identity _; MatMul _ v",
    "scaled_heads": "Mul q factors; MatMul _ k; Softmax _; MatMul _ v",
    "bart": "MatMul flat_q flat_k; Reshape _ by_head; Add padding _; Reshape _ flat; Softmax _; MatMul _ flat_v",
    "masked_fill": "MatMul q k; Where hidden low _; Softmax _; MatMul _ v",
    "gpt2": "MatMul q k; Where shown _ lowest; Add _ padding; Softmax _; Cast _; MatMul _ v",
    "nan_guard": "MatMul q k; Where shown _ never; Softmax _; IsNaN _; Where _ zero t2; MatMul _ v",
    "shared": "MatMul q shared_k; Softmax _; MatMul _ shared_v",
}
PLAIN = {
    "scale_after_mask": "MatMul q k; Add _ vector; Mul _ two; Softmax _; MatMul _ v",
    "scaled_scores": "MatMul q k; Mul _ factors; Softmax _; MatMul _ v",
    "zero_scale": "MatMul q k; Mul _ zero; Softmax _; MatMul _ v",
    "divides_by_scores": "MatMul q k; Div two _; Softmax _; MatMul _ v",
    "larger_mask": "MatMul q k; Add _ more; Softmax _; MatMul _ v",
    "fills_with_zero": "MatMul q k; Where shown _ zero; Softmax _; MatMul _ v",
    "scaled_weights": "MatMul q k; Softmax _; Mul _ two; MatMul _ v",
    "other_rows": "MatMul q k; Reshape _ turned; Softmax _; Reshape _ by_head; MatMul _ v",
    "other_axis": "MatMul q k; Softmax2 _; MatMul _ v",
    "vector_of_values": "MatMul q k; Softmax _; MatMul _ vector",
    "weights_read_twice": "MatMul q k; Softmax _; MatMul _ v; ReduceMax t1; Add _ t2",
}
SPECIAL_OPS = {"Softmax2": ("Softmax", {"axis": 2}), "Cast": ("Cast", {"to": 1})}


@pytest.mark.parametrize("name", [*FUSED, *PLAIN])
def test_onnx(cx, name):
    nodes = []
    for at, step in enumerate({**FUSED, **PLAIN}[name].split("; ")):
        op, *inputs = (f"t{at - 1}" if word == "_" else word for word in step.split())
        op, attributes = SPECIAL_OPS.get(op, (op, {}))
        nodes.append(node(op, " ".join(inputs), f"t{at}", **attributes))
    read = {name for each in nodes for name in each.input}
    inputs, weights = ({key: x for key, x in table.items() if key in read} for table in (INPUTS, WEIGHTS))
    source = model_of(
        graph(nodes, [port(key, x.dtype) for key, x in inputs.items()], nodes[-1].output, **weights)
    )
    check(cx, source, inputs.values(), onnx_runtime(source)(*inputs.values()), name in FUSED)


@pytest.mark.parametrize("activation", [0, 1])
def test_tflite(cx, activation):
    g = Graph()
    q, k, v, padding = map(
        g.input, (INPUTS["q"], INPUTS["k"].swapaxes(2, 3).copy(), INPUTS["v"], INPUTS["padding"])
    )
    scores = g.op("MUL", g.op("BATCH_MATMUL", q, k, options="BatchMatMul", adjY=True), 0.5, options="Mul")
    scores = g.op("ADD", scores, padding, options="Add", fusedActivationFunction=activation)
    weights = g.op("SOFTMAX", scores, options="Softmax", beta=1.0)
    content = g.finish(g.op("BATCH_MATMUL", weights, v, options="BatchMatMul"))
    check(cx, content, g.arrays, interpreter(content)(*g.arrays), is_fused=not activation)


def test_the_attention_op_is_one_launch(cx):
    arrays = [normal(1, 4, 5, 8), normal(1, 2, 7, 8), normal(1, 2, 7, 8)]
    ports = [port(name, shape=x.shape) for name, x in zip("qkv", arrays, strict=True)]
    source = model_of(graph([node("Attention", "q k v", "y", is_causal=1)], ports), opset=23)
    check(cx, source, arrays, onnx_runtime(source)(*arrays), is_fused=True)


def encoder_layer(width, heads):
    """A layer of Whisper's encoder, in the form that PyTorch exports."""

    def by_head(name, order):
        return [
            node("Reshape", f"{name} split", f"{name}1"),
            node("Transpose", f"{name}1", f"{name}2", perm=[0, 2, 1, 3]),
            node("Reshape", f"{name}2 flat", f"{name}3"),
            node("Transpose", f"{name}3", f"{name}4", perm=order),
        ]

    nodes = [
        node("LayerNormalization", "x gain", "a"),
        *(node("MatMul", f"a w{name}", name) for name in "pkv"),
        node("Mul", "p scale", "q"),
        *by_head("q", [0, 1, 2]),
        *by_head("k", [0, 2, 1]),
        *by_head("v", [0, 1, 2]),
        node("MatMul", "q4 k4", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights v4", "b"),
        node("Transpose", "b", "c", perm=[1, 0, 2]),
        node("Reshape", "c joined", "d"),
        node("MatMul", "d wo", "e"),
        node("Add", "x e", "f"),
        node("LayerNormalization", "f gain", "g"),
        node("MatMul", "g up", "h"),
        node("Gelu", "h", "i"),
        node("MatMul", "i down", "j"),
        node("Add", "f j", "y"),
    ]
    shapes = {f"w{name}": (width, width) for name in "pkvo"} | {
        "up": (width, 4 * width),
        "down": (4 * width, width),
    }
    weights = {name: normal(*shape, scale=shape[0] ** -0.5) for name, shape in shapes.items()}
    size = width // heads
    settings = {"split": [1, -1, heads, size], "flat": [heads, -1, size], "joined": [1, -1, width]}
    return model_of(
        graph(nodes, gain=normal(width), scale=np.float32(size**-0.5), **weights, **settings), opset=20
    )


def test_an_encoder_of_whisper_tinys_shapes_has_a_small_arena(cx):
    source, x = encoder_layer(width=384, heads=6), normal(1, 1500, 384)
    with Model(cx, source) as model:
        assert_near(model.recorded(x)[0], onnx_runtime(source)(x), tolerance=1e-5)
        # The scores alone would take 54 MB.
        assert launched(cx, model, x)[1].arena_bytes < 25e6
