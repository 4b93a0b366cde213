"""Writing small TFLite models, and running any in LiteRT's reference kernels."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


class Graph:
    """A subgraph. `ops` takes the indices that `tensor`, `input` and `constant` return, and arrays as constants."""

    def __init__(self, model=None):
        if model is None:
            model = schema.ModelT()
            model.version, model.operatorCodes, model.subgraphs, model.buffers = 3, [], [], [schema.BufferT()]
        self.model, self.index, self.graph, self.arrays = model, len(model.subgraphs), schema.SubGraphT(), []
        self.graph.tensors, self.graph.inputs, self.graph.outputs, self.graph.operators = [], [], [], []
        model.subgraphs.append(self.graph)

    def tensor(self, dtype="float32", shape=(), levels=None, **fields):
        """`levels` is a scale and a zero point, and for lists of those an axis."""
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(shape)
        tensor.type = getattr(schema.TensorType, str(dtype).upper())
        if levels:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(levels[0]).astype(np.float32)
            tensor.quantization.zeroPoint = np.broadcast_to(levels[1], np.size(levels[0])).astype(np.int64)
            tensor.quantization.quantizedDimension = (*levels, 0)[2]
        vars(tensor).update(fields)
        self.graph.tensors.append(tensor)
        return Index(len(self.graph.tensors) - 1)

    def input(self, array, levels=None):
        self.arrays.append(array)
        self.graph.inputs.append(self.tensor(array.dtype, array.shape, levels))
        return self.graph.inputs[-1]

    def constant(self, array, levels=None, **fields):
        """Python's integers become i32, and its floats f32."""
        if not isinstance(array, np.ndarray | np.generic):
            array = np.asarray(array, np.int32 if np.asarray(array).dtype.kind == "i" else np.float32)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
        fields = {"dtype": array.dtype, "shape": array.shape, **fields}
        return self.tensor(levels=levels, buffer=len(self.model.buffers) - 1, **fields)

    def op(self, name, *inputs, to=None, options=None, custom=None, **fields):
        """`to` is the outputs, by default one f32. `options` names the table that has the `fields`."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = schema.BuiltinOperator.CUSTOM if custom else getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode, code.customCode = min(code.builtinCode, 127), name if custom else None
        code.version = 2 if name == "BROADCAST_TO" else 1
        self.model.operatorCodes.append(code)
        operator.opcodeIndex = len(self.model.operatorCodes) - 1
        operator.inputs = [
            -1 if x is None else x if isinstance(x, Index) else self.constant(x) for x in inputs
        ]
        operator.outputs = [self.tensor()] if to is None else to if isinstance(to, list) else [to]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")()
            assert fields.keys() <= vars(operator.builtinOptions).keys()
            vars(operator.builtinOptions).update(fields)
        operator.customOptions = np.frombuffer(custom, np.uint8) if custom else None
        self.graph.operators.append(operator)
        return operator.outputs[0] if len(operator.outputs) == 1 else operator.outputs

    def finish(self, outputs):
        """Names the outputs, and returns the whole model's bytes."""
        self.graph.outputs = outputs if isinstance(outputs, list) else [outputs]
        builder = flatbuffers.Builder(0)
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


class Index(int):
    """A tensor of a subgraph."""


def interpreter(content, resolver=OpResolverType.BUILTIN_REF):
    """A function from inputs to outputs, which keeps the model's state."""
    running = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    running.allocate_tensors()

    def run(*arrays):
        for details, array in zip(running.get_input_details(), arrays, strict=True):
            running.set_tensor(details["index"], array)
        running.invoke()
        return [np.asarray(running.get_tensor(details["index"])) for details in running.get_output_details()]

    run.inputs = running.get_input_details()
    return run
