"""Each kind of op, compiled, on the Cortex-M4 with the tables and the pool that its header states."""

import numpy as np
import onnx_cases
import tflite_cases
from ai_edge_litert.interpreter import OpResolverType
from binding import BUILD
from compiled import Refusal, compile_model, firsts, shapes
from graphs import onnx_runtime, single
from litert import interpreter
from model import assert_near
from onnx_cases import floats
from test_emulate import make

PROGRAM = BUILD / "thumbv7em-none-eabihf/compiled_ops"


def cases():
    """For each: the model, the options that compile it, its inputs, its outputs, and their bounds."""
    for name in firsts(tflite_cases.CASES, "standard").values():
        content, arrays, steps = tflite_cases.CASES[name]
        is_special = name.startswith(("Convolution2D", "LOCAL_RESPONSE"))
        oracle = interpreter(content, OpResolverType.AUTO if is_special else OpResolverType.BUILTIN_REF)
        yield content, [], arrays, oracle(*arrays), (1e-5, steps)
    x, places = floats(1, 4, 3, 5), np.random.default_rng(0).integers(0, 3, (1, 4, 3, 5))
    sources = [
        *(
            single("ConvTranspose", x, floats(4, n, 3, 3), group=g, strides=[2, 2])
            for g in (1, 2, 4)
            for n in (1, 3)
        ),
        single("TopK", x, [2], outputs="y at", axis=1),
        single("ScatterElements", x, places, floats(1, 4, 3, 5), axis=2, reduction="add"),
    ]
    corners = [onnx_cases.CASES[name] for name in firsts(onnx_cases.CASES, "standard").values()]
    for source, arrays in [*((source, [x]) for source in sources), *corners]:
        expected = onnx_runtime(source)(*arrays)
        tolerance = 1e-3 if expected[0].dtype == np.float16 else 1e-5
        yield (
            source,
            shapes([port.name for port in source.graph.input], arrays),
            arrays,
            expected,
            (tolerance, 0),
        )


def test_each_op_fits_its_header_and_is_right(tmp_path):
    includes, runs, wanted = "", "", {}
    for at, (source, options, arrays, expected, bounds) in enumerate(cases()):
        try:
            compile_model(tmp_path, name := f"m{at}", source, *options)
        except Refusal:
            continue  # test_compile.py holds which are
        wanted[name] = expected, bounds
        writes = "".join(
            f"static const uint8_t x{k}[] = {{{','.join(map(str, x.tobytes() or [0]))}}};"
            f"tensor_write(cx, model.inputs[{k}], x{k}, {x.nbytes});"
            for k, x in enumerate(arrays)
        )
        prints = "".join(f"print_output(model.outputs[{k}], {y.nbytes});" for k, y in enumerate(expected))
        includes += f'#include "{name}.h"\n#define WRITE_{name} {writes}\n'
        runs += f"RUN({name}, {name.upper()}, WRITE_{name}, {prints});\n"
    assert len(wanted) > 150
    (tmp_path / "models.h").write_text(f"{includes}static void run_models(void) {{\n{runs}}}\n")
    PROGRAM.with_suffix(".elf").unlink(missing_ok=True)
    result = make(f"{PROGRAM}.out", f"FIRMWARE_FLAGS=-O0 -I{tmp_path} {tmp_path}/*.c", "STACK_BYTES=256K")
    assert result.returncode == 0, (result.stdout + result.stderr)[-2000:]

    printed = {
        line.split()[0]: line.split(" ")[1:-1]
        for line in PROGRAM.with_suffix(".out").read_text().splitlines()[1:]
    }
    for name, (expected, bounds) in wanted.items():
        outputs = zip(printed[name], expected, strict=True)
        print(name)
        assert_near(
            [np.frombuffer(bytes.fromhex(x), y.dtype).reshape(y.shape) for x, y in outputs], expected, *bounds
        )
