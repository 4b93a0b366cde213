"""Models at the precision f16."""

import copy
import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from binding import ROOT, Context, TensorError
from graphs import graph, model_of, node, onnx_runtime, port, single
from litert import Graph, interpreter
from model import Model, assert_near
from onnx import numpy_helper
from onnx_cases import CASES as ONNX_CASES
from test_onnx_suite import array, suite
from tflite_cases import CASES

# The ops that take f16.
LISTED = set(re.findall(r'"([\w.]+)"', (ROOT / "models/src/precision.rs").read_text()))
# A table of as many weights is kept as f16.
TABLE_LEN = 256


@pytest.fixture(autouse=True)
def at_f16(cx):
    with cx.at_precision("f16"):
        yield


def random(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def table_of(x):
    """A table, and the indices that gather `x` from it. So the op that reads `x` gets it as f16."""
    return np.pad(x.ravel(), (0, TABLE_LEN)), np.arange(x.size, dtype=np.int32).reshape(x.shape)


def launches(cx, model, *arrays):
    """A line for each launch of a recording."""
    inputs = [cx.tensor(x) for x in arrays]
    recording, _ = cx.record(lambda: model.apply(inputs))
    text = cx.text("format_recording", recording, "as_text")
    cx.release_recording(recording)
    return [line for line in text.splitlines() if " launch " in line]


def check(cx, source, *arrays, tolerance=5e-3):
    """Compares eager and recorded results with ONNX Runtime's in f32, and returns the launches."""
    expected = onnx_runtime(source)(*arrays)
    with Model(cx, source) as model:
        assert_near(model(*arrays), expected, tolerance)
        assert_near(model.recorded(*arrays)[0], expected, tolerance)
        return launches(cx, model, *arrays)


def test_a_network_holds_no_f32_but_its_input_and_output(cx):
    nodes = [
        node("Conv", "x first bias", "a", pads=[1] * 4),
        node("HardSwish", "a", "b"),
        node("Conv", "b second", "c"),
        node("Add", "b c", "d"),
        node("GlobalAveragePool", "d", "e"),
        node("Flatten", "e", "f"),
        node("Transpose", "last", "turned"),
        node("MatMul", "f turned", "y"),
    ]
    weights = {"first": random(16, 4, 3, 3), "bias": random(16), "second": random(16, 16, 1, 1)}
    lines = check(cx, model_of(graph(nodes, **weights, last=random(20, 16))), random(1, 4, 9, 9))
    assert re.findall(r"f32\[[^]]*\]", " ".join(lines)) == ["f32[1,4,9,9]", "f32[1,20]"]


def test_one_model_serves_both_precisions(cx):
    nodes = [node("Neg", "w", "negated"), node("MatMul", "x negated", "a"), node("Add", "a bias", "y")]
    x, w, bias = random(3, 32), random(32, 16), random(16)
    with Model(cx, model_of(graph(nodes, w=w, bias=bias))) as model:
        for precision in ["f16", "f32"] * 2:
            cx.set_precision(precision)
            error = np.abs(model(x)[0] - (bias - x @ w)).max()
            assert 1e-4 < error < 3e-2 if precision == "f16" else error < 1e-5


@pytest.mark.parametrize("outputs", [["y"], ["y", "weights"]], ids=["one op", "node by node"])
def test_a_mask_keeps_its_range(cx, outputs):
    nodes = [
        node("MatMul", "x w", "q"),
        node("Transpose", "q", "k", perm=[0, 2, 1]),
        node("MatMul", "q k", "scores"),
        node("Mul", "scores scale", "scaled"),
        node("Sub", "one mask", "hidden"),
        node("Mul", "hidden lowest", "terms"),
        node("Add", "scaled terms", "masked"),
        node("Softmax", "masked", "weights"),
        node("MatMul", "weights q", "y"),
    ]
    numbers = {"scale": 0.125, "one": 1, "lowest": np.finfo(np.float32).min}
    weights = {name: np.float32(value) for name, value in numbers.items()} | {"w": random(16, 16) / 4}
    source = model_of(graph(nodes, ["x", "mask"], outputs, **weights))
    lines = check(cx, source, random(1, 4, 16), np.float32([1, 1, 0, 1]))
    assert any(re.search(r"attention.*<-( f16\S+,){3} f32", line) for line in lines) == (outputs == ["y"])


# Each is a list of nodes from `a`, which is f16 and about 1,000, to `y`.
BEYOND_F16 = {
    "a square": [node("Mul", "a a", "b"), node("ReduceMean", "b", "c"), node("Div", "b c", "y")],
    "a power": [node("Pow", "a two", "y")],
    "a sum": [node("Abs", "a", "b"), node("ReduceSum", "b", "y")],
    "a large factor": [node("Mul", "a large", "y")],
    "a small factor": [node("Mul", "a small", "y")],
    "small factors": [node("Mul", "a smalls", "y")],
    "small weights": [node("Mul", "w small", "b"), node("Mul", "b small", "c"), node("MatMul", "a c", "y")],
    "epsilons": [node("Relu", "a", "b"), node("Add", "b smalls", "c"), node("Log", "c", "y")],
    "positions": [
        node("Div", "a thousand", "b"),
        node("Add", "b positions", "c"),
        node("Sub", "c positions", "y"),
    ],
    "a scaled product": [node("Gemm", "a w", "y", alpha=1e-3)],
    "a large input": [node("Mul", "x large", "b"), node("Add", "a b", "y")],
    "large weights": [node("Mul", "w large", "b"), node("MatMul", "a b", "y")],
    "a cast": [node("Cast", "a", "b", to=1), node("Exp", "x", "c"), node("Mul", "b c", "y")],
}


@pytest.mark.parametrize("name", BEYOND_F16)
def test_what_needs_range_is_f32(cx, name):
    weights = {
        "w": random(16, 16) * 300,
        "two": np.float32(2),
        "thousand": np.float32(1000),
        "large": np.float32(1e6),
        "small": np.float32(1e-9),
        "smalls": np.full(16, 1e-9, np.float32),
        "positions": np.arange(5000, 5016, dtype=np.float32),
    }
    check(cx, model_of(graph([node("MatMul", "x w", "a"), *BEYOND_F16[name]], **weights)), random(16, 16))


def test_arithmetic_on_positions_is_not_rounded(cx):
    nodes = [node("Cast", "x", "a", to=1), node("MatMul", "a frequencies", "b"), node("Sin", "b", "y")]
    source = model_of(graph(nodes, [port("x", "int32")], frequencies=random(1, 64) / 100))
    check(cx, source, np.int32([[4099], [70001]]), tolerance=1e-3)


def test_a_table_of_labels_is_not_rounded(cx):
    source = single("Gather", np.int32([0]), np.arange(3000, dtype=np.float32))
    source.graph.node[0].input.reverse()
    check(cx, source, np.int32([2049, 2999]), tolerance=0)


def test_embeddings_are_normalized(cx):
    ids, tables = np.int32([[3, 1, 15]]), (random(16, 16), random(17, 16))
    op = "com.microsoft.EmbedLayerNormalization"
    check(cx, single(op, ids, None, *tables, None, random(16), random(16), outputs="y lengths"), ids)


def test_attention_that_is_f16_in_the_file_stays_so(cx):
    nodes = [
        node("MatMul", "x w", "mask"),
        node("Cast", "x", "q", to=10),
        node("Transpose", "q", "k"),
        node("MatMul", "q k", "scores"),
        node("Cast", "scores", "wide", to=1),
        node("Add", "wide mask", "masked"),
        node("Softmax", "masked", "weights"),
        node("Cast", "weights", "narrow", to=10),
        node("MatMul", "narrow q", "y"),
    ]
    source = model_of(graph(nodes, outputs=[port("y", "float16")], w=random(16, 16)))
    check(cx, source, random(16, 16) / 4)


def test_a_branch_reads_and_gives_f32(cx):
    branch = graph([node("Relu", "a", "inner")], [], ["inner"])
    nodes = [node("MatMul", "x w", "a"), node("If", "flag", "b", then_branch=branch, else_branch=branch)]
    source = model_of(graph([*nodes, node("Add", "a b", "y")], w=random(16, 16), flag=np.array(True)))
    check(cx, source, random(2, 16))


def test_a_device_gets_half_the_bytes():
    source, uploaded = model_of(graph([node("MatMul", "x w", "y")], w=random(512, 512))), {}
    for precision in ("f32", "f16"):
        with Context() as own:
            own.use(own.opencl_open({"force_copies": 1}))
            own.set_precision(precision)
            with Model(own, source) as model:
                model.recorded(random(1, 512))
            uploaded[precision] = own.query("get_counters", "counters").upload_bytes
    assert uploaded["f16"] < 0.51 * uploaded["f32"]


def test_only_floats_are_precisions(cx):
    with pytest.raises(TensorError, match="the precision is f32 or f16, not bf16"):
        cx.set_precision("bf16")


def is_listed(model):
    first, *others = model.graph.node
    return not others and ".".join(filter(None, [first.domain, first.op_type])) in LISTED


def listed_onnx_cases():
    """Those of ONNX's own tests, and ours, which have ONNX Runtime's fused ops."""
    for case in suite():
        if is_listed(case.model):
            yield case.name, case.model, *([array(x) for x in side] for side in case.data_sets[0])
    for name, (model, arrays) in ONNX_CASES.items():
        if is_listed(model):
            yield name, model, arrays, onnx_runtime(model)(*arrays)


def onnx_cases():
    for name, model, arrays, expected in listed_onnx_cases():
        if not arrays or arrays[0].dtype != np.float32:
            continue
        source, (table, indices) = copy.deepcopy(model), table_of(arrays[0])
        source.graph.node.insert(0, node("Gather", "table places", source.graph.input[0].name))
        source.graph.input[0].CopyFrom(port("places", "int32"))
        source.graph.initializer.append(numpy_helper.from_array(table, "table"))
        yield name, source, [indices, *arrays[1:]], expected


def tflite_cases():
    for name, (content, arrays, _) in CASES.items():
        if name.split("-")[0] not in LISTED or not arrays or arrays[0].dtype != np.float32:
            continue
        # The reference kernels lack MediaPipe's op.
        resolver = OpResolverType.AUTO if name.startswith("Convolution2D") else OpResolverType.BUILTIN_REF
        expected = interpreter(content, resolver)(*arrays)
        model = schema.ModelT.InitFromPackedBuf(content)
        main, writer = model.subgraphs[0], Graph(model)
        model.subgraphs.pop()
        writer.graph = main
        (table, indices), x, others = table_of(arrays[0]), main.inputs[0], list(main.inputs[1:])
        main.inputs = []
        writer.op("GATHER", table, writer.input(indices), to=[x], options="Gather")
        main.operators.insert(0, main.operators.pop())
        main.inputs += others
        yield name, writer.finish(list(main.outputs)), [indices, *arrays[1:]], expected


@pytest.mark.parametrize("cases", [onnx_cases, tflite_cases])
def test_every_op_that_takes_f16(cases):
    failures, count = [], 0
    with Context() as cx:
        cx.set_precision("f16")
        for name, source, arrays, expected in cases():
            try:
                with Model(cx, source) as model:
                    assert_near(model(*arrays), expected, 5e-3)
                count += 1
            except (AssertionError, TensorError) as error:
                if getattr(error, "status", "") != "unsupported":
                    failures.append(f"{name}: {' '.join(str(error).split())[:300]}")
    assert not failures and count > 100, "\n".join(failures)
