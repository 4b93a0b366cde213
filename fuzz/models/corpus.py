"""Writes the model fuzzer's first inputs: the tests' small models, and copies with a few fields changed.

Changing bytes mostly breaks a file's framing, so these changes are made to its structure.
"""

import argparse
import copy
import random
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

TESTS = Path(__file__).resolve().parents[2] / "tests/python"
sys.path += [str(TESTS), str(TESTS / "models")]
import graphs
import onnx_cases
import test_onnx_suite
import tflite_cases

INTEGERS = [
    0,
    1,
    -1,
    2,
    -2,
    3,
    4,
    5,
    6,
    7,
    9,
    -7,
    255,
    65536,
    2**31 - 1,
    -(2**31),
    2**32,
    2**63 - 1,
    -(2**63),
]
FLOATS = [0.0, -1.0, 0.3, 2.5, 1e-40, 1e9, 3e38, float("inf"), float("nan")]
rng = random.Random()


def changed_list(values: list[Any], choices: list[Any]) -> list[Any]:
    """One of the values is replaced or dropped, or another is put in."""
    at = rng.randrange(len(values) + 1)
    new, dropped = rng.choice([(1, 1), (1, 1), (1, 1), (1, 0), (0, 1)])
    return values[:at] + [rng.choice(choices)] * new + values[at + dropped :]


def changed_array(array: np.ndarray) -> np.ndarray:
    choices: list[Any] = FLOATS if array.dtype.kind == "f" else INTEGERS
    values = changed_list(array.ravel().tolist(), choices)
    with np.errstate(all="ignore"):
        result = np.array(values).astype(array.dtype)
    return result.reshape(array.shape) if result.size == array.size else result


def kind(model: onnx.ModelProto) -> object:
    """What cases that take the same paths have in common: their ops, with the names of their inputs and settings."""
    return frozenset(
        (node.op_type, tuple(map(bool, node.input)), frozenset(each.name for each in node.attribute))
        for node in test_onnx_suite.nodes(model.graph)
    )


def onnx_models() -> Iterator[onnx.ModelProto]:
    """Small inputs after the first become weights, so that sizes and axes can be changed."""
    # An expanded case is a long chain of the simplest ops.
    cases = [case for case in test_onnx_suite.suite() if "_expanded" not in case.name]
    for case in {kind(case.model): case for case in cases}.values():
        model = copy.deepcopy(case.model)
        for port, value in list(zip(model.graph.input, case.data_sets[0][0], strict=True))[1:]:
            if (array := test_onnx_suite.array(value)).size <= 16 and array.dtype.kind in "biuf":
                model.graph.initializer.append(onnx.numpy_helper.from_array(array, port.name))
        if model.ByteSize() < 4000:
            yield model
    for source, (x,) in onnx_cases.CASES.values():
        model = copy.deepcopy(source)
        model.graph.input[0].CopyFrom(graphs.port("x", x.dtype, x.shape))
        yield model


def change_onnx(model: onnx.ModelProto, others: list[onnx.NodeProto]) -> None:
    graph = model.graph
    node = rng.choice(list(test_onnx_suite.nodes(graph)))
    names = ["", *(value.name for value in [*graph.input, *graph.output])]
    what = rng.choice(
        ["attribute"] * 4
        + ["weight"] * 4
        + ["shape"] * 4
        + ["op"] * 3
        + ["type", "inputs", "outputs", "opset"]
    )
    if what == "attribute" and node.attribute:
        attribute = rng.choice(node.attribute)
        if attribute.type == attribute.INTS:
            attribute.ints[:] = changed_list(list(attribute.ints), INTEGERS)
        elif attribute.type == attribute.FLOATS:
            attribute.floats[:] = changed_list(list(attribute.floats), FLOATS)
        elif attribute.type == attribute.FLOAT:
            attribute.f = rng.choice(FLOATS)
        else:
            attribute.CopyFrom(onnx.helper.make_attribute(attribute.name, rng.choice(INTEGERS)))
    elif what == "weight" and graph.initializer:
        weight = rng.choice(graph.initializer)
        weight.CopyFrom(
            onnx.numpy_helper.from_array(changed_array(onnx.numpy_helper.to_array(weight)), weight.name)
        )
    elif what == "inputs":
        node.input[:] = changed_list(list(node.input), names)
    elif what == "outputs":
        node.output[:] = changed_list(list(node.output), ["", "another"])
    elif what == "op":
        other = rng.choice(others)
        node.op_type, node.domain = other.op_type, other.domain
        node.attribute.extend(other.attribute)
        node.input.extend(rng.choices(names[1:-1] or names, k=max(len(other.input) - len(node.input), 0)))
    elif what == "opset":
        model.opset_import[0].version = rng.randrange(6, 26)
    elif graph.input:
        port = rng.choice(graph.input)
        sizes = changed_list(
            [axis.dim_value for axis in port.type.tensor_type.shape.dim], [0, 0, 1, 2, 5, 300]
        )
        dtype = (
            rng.choice([1, 2, 3, 5, 6, 7, 9, 10, 11, 12])
            if what == "type"
            else port.type.tensor_type.elem_type
        )
        port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, dtype, sizes))


def change_tflite(model: Any) -> None:
    graph = rng.choice(model.subgraphs)
    operator, tensor = rng.choice(graph.operators or model.subgraphs[0].operators), rng.choice(graph.tensors)
    narrow = [value for value in INTEGERS if -(2**31) <= value < 2**31]
    what = rng.choice(
        ["option"] * 4
        + ["weight"] * 4
        + ["shape"] * 4
        + ["levels"] * 2
        + ["op"] * 3
        + ["type", "inputs", "outputs"]
    )
    data = model.buffers[tensor.buffer].data
    if what == "option" and operator.builtinOptions and (fields := vars(operator.builtinOptions)):
        name = rng.choice(list(fields))
        if isinstance(fields[name], int | float):
            fields[name] = rng.choice(FLOATS) if isinstance(fields[name], float) else rng.choice(narrow)
    elif what == "weight" and data is not None and tensor.type == schema.TensorType.INT32:
        array = changed_array(np.asarray(data, np.uint8).view(np.int32))
        model.buffers[tensor.buffer].data = array.view(np.uint8)
        tensor.shape = tensor.shape if array.nbytes == len(data) else [array.size]
    elif what == "levels" and tensor.quantization:
        name = rng.choice(["scale", "zeroPoint"])
        setattr(tensor.quantization, name, changed_array(getattr(tensor.quantization, name)))
    elif what == "op":
        code = model.operatorCodes[operator.opcodeIndex]
        code.builtinCode = rng.randrange(schema.BuiltinOperator.RIGHT_SHIFT + 1)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    elif what == "type":
        tensor.type = rng.randrange(18)
    elif what in ("inputs", "outputs"):
        setattr(operator, what, changed_list(list(getattr(operator, what)), [*range(-1, len(graph.tensors))]))
    elif data is None:
        tensor.shape = changed_list(list(tensor.shape), [0, 0, 1, 2, 5, 300])
    else:
        tensor.shape = rng.sample([*tensor.shape, *[1] * rng.randrange(2)], len(tensor.shape))


def onnx_file(model: onnx.ModelProto, changes: int, others: list[onnx.NodeProto]) -> bytes:
    model = copy.deepcopy(model)
    for _ in range(changes):
        change_onnx(model, others)
    return bytes(model.SerializeToString())


def tflite_file(content: bytes, changes: int) -> bytes:
    model, builder = schema.ModelT.InitFromPackedBuf(content), flatbuffers.Builder(0)
    for _ in range(changes):
        change_tflite(model)
    try:
        builder.Finish(model.Pack(builder), b"TFL3")
    except TypeError:
        # A number does not fit its field.
        return tflite_file(content, changes)
    return bytes(builder.Output())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--copies", type=int, default=4, help="changed copies of each model")
    options = parser.parse_args()
    rng.seed(options.seed)
    shutil.rmtree(options.folder, ignore_errors=True)
    options.folder.mkdir(parents=True)
    models = list(onnx_models())
    nodes = [model.graph.node[-1] for model in models]
    for k, model in enumerate(models):
        for n in range(1 + options.copies):
            (options.folder / f"{k}-{n}.onnx").write_bytes(onnx_file(model, n and rng.randint(1, 3), nodes))
    for k, (content, _, _) in enumerate(tflite_cases.CASES.values()):
        for n in range(1 + options.copies):
            (options.folder / f"{k}-{n}.tflite").write_bytes(tflite_file(content, n and rng.randint(1, 3)))


if __name__ == "__main__":
    main()
