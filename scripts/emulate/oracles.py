"""A model in the runtime that its format comes from: LiteRT's reference kernels, or ONNX Runtime."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np

Arrays = list[np.ndarray]

TOLERANCE = 1e-3
# With 8-bit weights beside float inputs, the oracles round the inputs to 8 bits too, and libtensor may not.
HYBRID_TOLERANCE = 5e-2


class Oracle(Protocol):
    name: str
    input_names: list[str]
    output_names: list[str]
    # For an output of levels, or of floats that are made of them, the distance between those; else 0.
    steps: list[float]
    # The part of an output's greatest value by which other floats may differ.
    tolerance: float

    def start(self, shapes: list[tuple[int, ...]]) -> Callable[[Arrays], Arrays]:
        """A function from inputs to outputs, whose state is fresh."""


class LiteRt:
    name = "LiteRT's reference kernels"

    def __init__(self, path: Path) -> None:
        from ai_edge_litert import schema_py_generated as schema
        from ai_edge_litert.interpreter import OpResolverType

        self.content, self.resolver = path.read_bytes(), OpResolverType.BUILTIN_REF
        model = schema.ModelT.InitFromPackedBuf(self.content)
        if any(code.customCode for code in model.operatorCodes or []):
            self.name, self.resolver = "LiteRT", OpResolverType.AUTO
        graph = model.subgraphs[0]
        tensors = graph.tensors
        self.input_names = [(tensors[at].name or b"").decode(errors="replace") for at in graph.inputs]
        self.output_names = [(tensors[at].name or b"").decode(errors="replace") for at in graph.outputs]

        def scale(at: int) -> float:
            levels = tensors[at].quantization
            return (
                float(levels.scale[0]) if levels and levels.scale is not None and len(levels.scale) else 0.0
            )

        operators = [op for op in graph.operators or [] if op.inputs is not None and len(op.inputs)]
        sources = {at: op.inputs[0] for op in operators for at in op.outputs}
        self.steps = [1.0 if scale(at) else scale(sources.get(at, at)) for at in graph.outputs]
        layers = [op.inputs for op in operators if len(op.inputs) > 1]
        is_hybrid = any(not scale(inputs[0]) and inputs[1] >= 0 and scale(inputs[1]) for inputs in layers)
        self.tolerance = HYBRID_TOLERANCE if is_hybrid else TOLERANCE

    def start(self, shapes: list[tuple[int, ...]]) -> Callable[[Arrays], Arrays]:
        from ai_edge_litert.interpreter import Interpreter

        running = Interpreter(model_content=self.content, experimental_op_resolver_type=self.resolver)
        inputs = [details["index"] for details in running.get_input_details()]
        for index, shape in zip(inputs, shapes, strict=True):
            running.resize_tensor_input(index, shape)
        running.allocate_tensors()

        def run(arrays: Arrays) -> Arrays:
            for index, array in zip(inputs, arrays, strict=True):
                running.set_tensor(index, array)
            running.invoke()
            return [
                np.asarray(running.get_tensor(details["index"])) for details in running.get_output_details()
            ]

        return run


class OnnxRuntime:
    name = "ONNX Runtime"

    def __init__(self, path: Path) -> None:
        import onnx
        import onnxruntime

        graph = onnx.load(path, "protobuf", load_external_data=False).graph
        weights = {weight.name: weight for weight in graph.initializer}
        has_unsigned = any(weight.data_type == onnx.TensorProto.UINT8 for weight in weights.values())
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Else its products of u8 and i8 saturate on a processor without VNNI. Those of two i8 need to stay so.
        options.add_session_config_entry("session.x64quantprecision", str(int(has_unsigned)))
        options.add_session_config_entry("session.qdqisint8allowed", str(int(not has_unsigned)))
        self.session = onnxruntime.InferenceSession(path, options)
        self.input_names = [port.name for port in self.session.get_inputs()]
        self.output_names = [port.name for port in self.session.get_outputs()]
        scales = {
            node.output[0]: float(onnx.numpy_helper.to_array(weights[node.input[1]], str(path.parent)).max())
            for node in graph.node
            if node.op_type == "DequantizeLinear"
            and node.output[0] in self.output_names
            and node.input[1] in weights
        }
        ops = {node.op_type for node in graph.node}
        # In a quantized model, bytes that are not cast from something else are levels.
        if any("Quantize" in op or "QLinear" in op for op in ops):
            cast = {node.output[0] for node in graph.node if node.op_type == "Cast"}
            levels = [port.name for port in self.session.get_outputs() if port.type.endswith("int8)")]
            scales |= {name: 1.0 for name in levels if name not in cast}
        self.steps = [scales.get(name, 0.0) for name in self.output_names]
        self.tolerance = (
            HYBRID_TOLERANCE if any(op.startswith("DynamicQuantize") for op in ops) else TOLERANCE
        )

    def start(self, shapes: list[tuple[int, ...]]) -> Callable[[Arrays], Arrays]:
        return lambda arrays: self.session.run(None, dict(zip(self.input_names, arrays, strict=True)))


def oracle_for(path: Path) -> Oracle:
    with path.open("rb") as file:
        return LiteRt(path) if file.read(8)[4:] == b"TFL3" else OnnxRuntime(path)
