"""`tensor compile`: its C, built for this machine, against LiteRT and ONNX Runtime."""

import ctypes
import re
import subprocess

import numpy as np
import onnx_cases
import pytest
import tflite_cases
from ai_edge_litert.interpreter import OpResolverType
from binding import BUILD, ROOT, Context
from compiled import WARNINGS, Compiled, Refusal, compile_model, firsts, link, shapes
from graphs import graph, model_of, node, onnx_runtime, port, single
from litert import Graph, interpreter
from model import assert_near
from networks import float_network, quantized_network
from onnx import helper

NEEDS_VALUES = r"node '.*' \(\w+\): it needs values that follow from the inputs"


def test_each_tflite_op(tmp_path, request):
    names, refused = firsts(tflite_cases.CASES, request.config.getoption("effort")), set()
    for model, name in list(names.items()):
        try:
            compile_model(tmp_path, model, tflite_cases.CASES[name][0])
        except Refusal as refusal:
            assert re.search(NEEDS_VALUES, str(refusal))
            refused.add(names.pop(model).split("-")[0])
    assert all(re.match("IF|WHILE|WHERE|RANGE|FILL|BROADCAST_ARGS", op) for op in refused)
    library = link(tmp_path)
    with Context() as cx:
        for model, name in names.items():
            content, arrays, steps = tflite_cases.CASES[name]
            is_special = name.startswith(("Convolution2D", "LOCAL_RESPONSE"))
            oracle = interpreter(content, OpResolverType.AUTO if is_special else OpResolverType.BUILTIN_REF)
            expected = [oracle(*arrays) for _ in range(3)]
            with Compiled(cx, library, tmp_path, model) as compiled:
                print(name)
                for outputs in expected:
                    assert_near(compiled(*arrays), outputs, 1e-5, steps)
                compiled.call("reset")
                assert_near(compiled.recorded(*arrays), expected[0], 1e-5, steps)
        assert cx.query("get_counters", "counters").tensors == 0


def test_each_corner_of_onnx(tmp_path, request):
    names = firsts(onnx_cases.CASES, request.config.getoption("effort"))
    for model, name in list(names.items()):
        source, arrays = onnx_cases.CASES[name]
        try:
            compile_model(tmp_path, model, source, *shapes([x.name for x in source.graph.input], arrays))
        except Refusal as refusal:
            assert re.search(NEEDS_VALUES, str(refusal))
            del names[model]
    assert len(names) > 20
    library = link(tmp_path)
    with Context() as cx:
        for model, name in names.items():
            source, arrays = onnx_cases.CASES[name]
            expected = onnx_runtime(source)(*arrays)
            with Compiled(cx, library, tmp_path, model) as compiled:
                print(name)
                assert_near(compiled(*arrays), expected, 1e-3 if expected[0].dtype == np.float16 else 1e-5)


def test_random_networks(cx, device, tmp_path, request):
    count = {"host": 24, "opencl": 1}[device] * (20 if request.config.getoption("effort") == "full" else 1)
    networks = {f"f{seed}": float_network(seed) for seed in range(count)}
    networks |= {f"q{seed}": quantized_network(seed) for seed in range(count // 2 + 1)}
    for name, (source, _) in networks.items():
        compile_model(tmp_path, name, source)
    library = link(tmp_path)
    for name, (source, x) in networks.items():
        # Its rewrites fold a pad with another value than 0 into a convolution.
        expected = (interpreter(source) if name[0] == "q" else onnx_runtime(source, optimizes=False))(x)
        with Compiled(cx, library, tmp_path, name) as compiled:
            print(name)
            assert_near(compiled(x), expected, 1e-5)
            if device == "host":
                assert_near(compiled.recorded(x), expected, 1e-5)


def calls(folder, name):
    return re.findall(r"return tensor_(\w+)\(\n", (folder / f"{name}.c").read_text())


def test_a_backend_in_c_is_offered_every_8_bit_layer(tmp_path):
    (tmp_path / "backend.c").write_text(f"""
        #define DEVICE_BYTES (1 << 20)
        #include "{ROOT}/tests/c/levels_backend.h"
        tensor_status use_backend(tensor_context *cx) {{ return tensor_use(cx, tensor_backend_open(cx, &levels_backend)); }}
        unsigned backend_runs(void) {{ return dev.runs; }}
    """)
    networks = {f"net{seed}": quantized_network(seed) for seed in range(4)}
    for name, (source, _) in networks.items():
        compile_model(tmp_path, name, source)
    library = link(tmp_path)
    for name, (source, x) in networks.items():
        with Context() as cx:
            before = library.backend_runs()
            assert library.use_backend(cx.pointer) == 0
            with Compiled(cx, library, tmp_path, name) as compiled:
                assert_near(compiled(x), interpreter(source)(x))
            assert library.backend_runs() - before == len(calls(tmp_path, name))


def test_layers_are_one_call_each_and_share_the_arena(tmp_path):
    x, filters = np.zeros((1, 8, 16, 16), np.float32), np.ones((8, 8, 3, 3), np.float32)
    nodes = [
        node("Pad", "x pads", "padded"),
        node("Conv", "padded filters", "a"),
        node("Relu", "a", "b"),
        node("Conv", "b filters", "c", pads=[1] * 4),
        node("Transpose", "c", "y", perm=[0, 2, 3, 1]),
        node("Exp", "c", "unread"),
    ]
    pads = np.int64([0, 0, 1, 1] * 2)
    compile_model(
        tmp_path, "net", model_of(graph(nodes, [port("x", shape=x.shape)], filters=filters, pads=pads))
    )
    assert calls(tmp_path, "net") == ["conv2d", "relu", "conv2d"]
    header = (tmp_path / "net.h").read_text()
    assert f"NET_ARENA_BYTES {2 * x.nbytes}\n" in header and f"NET_WEIGHT_BYTES {filters.nbytes}\n" in header


def test_a_long_sequence_needs_few_handles(tmp_path):
    x, weights = onnx_cases.floats(300, 1, 2), [onnx_cases.floats(1, 3, n) / 2 for n in (2, 3)]
    source = single("RNN", x, *weights, hidden_size=3)
    compile_model(tmp_path, "net", source, *shapes("x", [x]))
    with Context() as cx, Compiled(cx, link(tmp_path), tmp_path, "net") as compiled:
        assert_near(compiled(x), onnx_runtime(source)(x), 1e-5)
        assert int(compiled.macros["TENSORS"]) < 16


def test_a_state_is_carried_from_an_output_to_an_input(tmp_path):
    nodes = [node("Add", "b x", "next_a"), node("Identity", "a", "next_b"), node("Mul", "a b", "y")]
    inputs = [port(name, shape=[3]) for name in "axb"]
    source = model_of(graph(nodes, inputs, ["next_a", "y", "next_b"]))
    compile_model(tmp_path, "stream", source, "--state=b=next_b", "--state=a=next_a")
    oracle, xs = onnx_runtime(source), np.random.default_rng(0).normal(0, 1, (5, 3)).astype(np.float32)
    with Context() as cx, Compiled(cx, link(tmp_path), tmp_path, "stream") as compiled:
        for _ in range(2):
            a = b = np.zeros(3, np.float32)
            for x in xs:
                a, y, b = oracle(a, x, b)
                assert_near(compiled(x), [y], 1e-6)
            compiled.call("reset")
    for options, message in [
        (["--state=z=y"], "the model has no input 'z'"),
        (["--state=a=z"], "the model has no output 'z'"),
        (["--state=a=y", "--state=a=next_a"], "'a' is named as a state twice"),
    ]:
        with pytest.raises(Refusal, match=message):
            compile_model(tmp_path, "stream", source, *options)
    shrinks = model_of(graph([node("ReduceMax", "x", "y")], [port("x", shape=[3])]))
    with pytest.raises(Refusal, match=r"output 'y' is f32 \[1\], but input 'x' is f32 \[3\]"):
        compile_model(tmp_path, "stream", shrinks, "--state=x=y")


def test_the_header_gives_the_scales_and_suits_cpp(tmp_path):
    g = Graph()
    x = g.input(np.zeros((2, 3), np.int8), (0.1, -7))
    compile_model(tmp_path, "lite", g.finish(g.op("QUANTIZE", x, to=g.tensor("uint8", (2, 3), (0.3, 200)))))
    nodes = [node("DequantizeLinear", "x a b", "real"), node("QuantizeLinear", "real c d", "y")]
    levels = {"a": np.float32(0.1), "b": np.int8(-7), "c": np.float32(0.3), "d": np.uint8(200)}
    compile_model(
        tmp_path, "Pairs", model_of(graph(nodes, [port("x", "int8", (2, 3))], [port("y", "uint8")], **levels))
    )
    program = '#include "lite.h"\n#include "Pairs.h"\n'
    for name in ("LITE", "PAIRS"):
        program += f"""
            static_assert({name}_INPUT_0_SCALE == 0.1f && {name}_INPUT_0_ZERO_POINT == -7);
            static_assert({name}_OUTPUT_0_SCALE == 0.3f && {name}_OUTPUT_0_ZERO_POINT == 200);
            static_assert({name}_OUTPUT_0_TYPE == TENSOR_U8 && {name}_INPUT_0_BYTES == 6);
        """
    usage = re.findall(r"^ \*     (.*)", (tmp_path / "lite.h").read_text(), re.MULTILINE)
    program += f"void use(const void *input, void *output) {{ {' '.join(usage)} }}"
    command = [
        "c++",
        "-std=c++17",
        *WARNINGS,
        "-fsyntax-only",
        f"-I{ROOT / 'include'}",
        f"-I{tmp_path}",
        "-xc++",
        "-",
    ]
    subprocess.run(command, input=program, text=True, check=True)


@pytest.mark.parametrize(
    "text", ["*/ #error /*", "a\\\n#error\r\n??/", "/*/", "@name@ @", "\u202e名前\0", "*" * 999 + "/"]
)
def test_names_from_the_model_stay_text(tmp_path, text):
    only = helper.make_node("Neg", [text], [text + "'"], name=text)
    compile_model(tmp_path, "net", model_of(graph([only], [port(text, shape=[2])], [text + "'"])))
    with Context() as cx, Compiled(cx, link(tmp_path), tmp_path, "net") as compiled:
        assert compiled(np.float32([1, -2]))[0].tolist() == [-1, 2]


def test_numbers_keep_their_bits(tmp_path):
    edges = np.float32([1e-45, -0.0, 3.4028235e38, 0.1, 1e16, 16777216])
    weights = {
        "finite": edges,
        "others": np.float32([np.inf, -np.inf, np.nan, 1, 2, 3]),
        "least": np.float32(-np.inf),
    }
    nodes = [node("Mul", "x finite", "a"), node("Mul", "x others", "b"), node("Mul", "x least", "c")]
    compile_model(tmp_path, "net", model_of(graph(nodes, [port("x", shape=[6])], "abc", **weights)))
    with Context() as cx, Compiled(cx, link(tmp_path), tmp_path, "net") as compiled:
        a, b, c = compiled(np.ones(6, np.float32))
    assert a.tobytes() == edges.tobytes()
    np.testing.assert_array_equal([b, c], [weights["others"], [-np.inf] * 6])


def test_a_bad_arena_or_a_full_context_leaves_the_model_closed(tmp_path):
    compile_model(tmp_path, "net", single("Neg", np.float32([1, 2, 3, 4])), "--shape=4")
    library, model, arena = link(tmp_path), ctypes.create_string_buffer(64), np.zeros(64, np.uint8)

    def status_of(cx, offset, size):
        code = library.net_open(
            model, cx.pointer, ctypes.c_void_p(arena.ctypes.data + offset), ctypes.c_size_t(size)
        )
        assert cx.query("get_counters", "counters").tensors == 0
        return cx.lib.c.tensor_status_name(code).decode()

    with Context() as cx:
        assert [status_of(cx, 0, 15), status_of(cx, 4, 60)] == ["argument"] * 2
    for tensors in (1, 2, 3):
        with Context(limits={"tensors": tensors}) as cx:
            assert status_of(cx, 0, 64) == "limit"


def test_what_cannot_be_compiled_is_refused_and_writes_nothing(tmp_path):
    x, fixed = np.zeros((2, 3), np.float32), "--shape=2,3"
    free = model_of(graph([node("Neg", "x", "y")], [port("x", shape=["n", "width"])]))
    loop = single(
        "RNN", np.zeros((9000, 1, 2), np.float32), *[np.ones((1, 2, 2), np.float32)] * 2, hidden_size=2
    )
    ranges = [node("Range", "start stop step", "all"), node("Add", "x all", "y", name="big")]
    heavy = graph(
        ranges, [port("x", shape=[1])], start=np.float32(0), stop=np.float32(2e7), step=np.float32(1)
    )
    for source, options, message in [
        (single("NonZero", x), [fixed], r"node 'y' \(NonZero\): it needs values that follow from the inputs"),
        (single("local.Fancy", x), [fixed], "unsupported ops.*local.Fancy"),
        (free, [], r"'x' is f32 \[n, width\], which is no fixed shape; write --shape"),
        (free, ["--shape=x=3"], r"input 'x': it is \[3\], but the model takes"),
        (loop, ["--shape=9000,1,2"], r"node 'y' \(RNN\): a compiled model makes at most 16384 calls"),
        (model_of(heavy), [], "Add 'big': a compiled model has at most 64 MiB of weights"),
        (b"no model", [], "ONNX"),
    ]:
        with pytest.raises(Refusal, match=message):
            compile_model(tmp_path, "net", source, *options)
    for name in ["9lives", "a-b", "a;b", "é", "x" * 49, "tensor", "Tensor_model", "stdint"]:
        with pytest.raises(Refusal, match=f"the name '{name}'"):
            compile_model(tmp_path, name, single("Neg", x), fixed)
    assert not list(tmp_path.glob("*.[ch]"))


def test_only_a_compiled_model_is_written_over(tmp_path):
    (tmp_path / "wake-word.v2.onnx").write_bytes(single("Neg", np.float32([1])).SerializeToString())
    command = [BUILD / "tensor", "compile", "wake-word.v2.onnx", "--shape=1", "--out=new/folder"]
    for _ in range(2):
        subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "new/folder/wake_word_v2.h").exists()
    (tmp_path / "main.c").write_text("int main(void) {}")
    with pytest.raises(Refusal, match="main.c is there already"):
        compile_model(tmp_path, "main", single("Neg", np.float32([1])), "--shape=1")
    assert (tmp_path / "main.c").read_text() == "int main(void) {}" and not (tmp_path / "main.h").exists()
