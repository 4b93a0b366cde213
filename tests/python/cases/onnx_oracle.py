"""Single ONNX operators, computed by ONNX Runtime or by ONNX's reference code."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

# It warns of each use of a deprecated mode.
onnxruntime.set_default_logger_severity(3)


def session(nodes, inputs, outputs, initializers=(), threads=1):
    """An ONNX Runtime session for a graph of f32s. `inputs` maps names to shapes, and `outputs` lists names."""
    shapes = (inputs, dict.fromkeys(outputs))
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, end[name]) for name in end] for end in shapes
    ]
    graph = helper.make_graph(nodes, "oracle", *ends, list(initializers))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def run(operator, *arrays, constants=(), reference=False, **attributes):
    """`operator` on f32 `arrays`, followed by `constants` (tensor protos, or None for an absent input)."""
    feed = {f"x{k}": np.ascontiguousarray(array, np.float32) for k, array in enumerate(arrays)}
    names = [*feed, *(constant.name if constant else "" for constant in constants)]
    node = helper.make_node(operator, names, ["y"], **attributes)
    if reference:
        feed |= {constant.name: numpy_helper.to_array(constant) for constant in constants if constant}
        return ReferenceEvaluator(node).run(None, feed)[0].astype(np.float64)
    return (
        session([node], dict.fromkeys(feed), ["y"], filter(None, constants))
        .run(None, feed)[0]
        .astype(np.float64)
    )


def window_attributes(options, default_stride):
    before, extra = options.get("padding", (0, 0)), options.get("extra_padding", (0, 0))
    return {
        "strides": options.get("stride", default_stride),
        "dilations": options.get("dilation", (1, 1)),
        "pads": [*before, before[0] + extra[0], before[1] + extra[1]],
        **({"ceil_mode": 1} if options.get("ceil_mode") else {}),
    }
