"""Writing small ONNX models, and running any in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def port(name, dtype="float32", shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def node(op, inputs, outputs, **attributes):
    """`inputs` and `outputs` are names with spaces between."""
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def graph(nodes, inputs=("x",), outputs=("y",), **weights):
    """A name in `inputs` or `outputs` stands for an f32 of any shape."""
    inputs, outputs = ([port(x) if isinstance(x, str) else x for x in ports] for ports in (inputs, outputs))
    weights = [numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items()]
    return helper.make_graph(nodes, "graph", inputs, outputs, weights)


def model_of(graph, opset=17, functions=()):
    domains = [
        helper.make_opsetid("", opset),
        *(helper.make_opsetid(name, 1) for name in ("local", "com.microsoft")),
    ]
    return helper.make_model(graph, opset_imports=domains, functions=functions, ir_version=10)


def single(op, x, *weights, outputs="y", opset=19, **attributes):
    """A model of one node, which takes `x`. A weight of None is left out, and one that is a list is of i64."""
    names = ["" if weight is None else f"w{k}" for k, weight in enumerate(weights)]
    domain, _, op = op.rpartition(".")
    only = helper.make_node(op, ["x", *names], outputs.split(" "), domain=domain, **attributes)
    stored = {
        name: np.array(weight, np.int64 if isinstance(weight, list) else None)
        for name, weight in zip(names, weights, strict=True)
        if name
    }
    return model_of(graph([only], [port("x", x.dtype)], untyped(outputs), **stored), opset)


def untyped(names):
    return [onnx.ValueInfoProto(name=name) for name in names.split()]


def onnx_runtime(source, *, has_unsigned_activations=True, optimizes=True):
    """A function from inputs to outputs, for a path or a `ModelProto`."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Else its products of u8 and i8 saturate on a processor without VNNI.
    options.add_session_config_entry("session.x64quantprecision", str(int(has_unsigned_activations)))
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    is_proto = isinstance(source, onnx.ModelProto)
    session = onnxruntime.InferenceSession(source.SerializeToString() if is_proto else source, options)
    names = [x.name for x in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))
