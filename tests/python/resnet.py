"""ResNet-18 as an ONNX graph, built from timm's weights, and the classifier's preprocessing in NumPy."""

import numpy as np
from cases import onnx_oracle
from onnx import helper, numpy_helper

WEIGHTS = "resnet18.a1_in1k-model.safetensors"


def network(x, ops):
    """The logits of `x`. `ops` has the layers, each of which finds its weights by name."""

    def convolve(x, conv, norm, size, stride):
        return ops.batch_norm(ops.conv(x, conv, stride, size // 2), norm)

    x = ops.max_pool(ops.relu(convolve(x, "conv1", "bn1", 7, 2)))
    for layer in range(1, 5):
        for block in range(2):
            name, stride = f"layer{layer}.{block}", 2 if layer > 1 and block == 0 else 1
            y = ops.relu(convolve(x, f"{name}.conv1", f"{name}.bn1", 3, stride))
            y = convolve(y, f"{name}.conv2", f"{name}.bn2", 3, 1)
            if stride == 2:
                x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", 1, 2)
            x = ops.relu(ops.add(y, x))
    return ops.linear(ops.mean(x), "fc")


def norm_names(name):
    return [f"{name}.{part}" for part in ("running_mean", "running_var", "weight", "bias")]


class OnnxLayers:
    def __init__(self):
        self.nodes = []

    def node(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [f"n{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, name, stride, padding):
        return self.node("Conv", x, f"{name}.weight", strides=[stride] * 2, pads=[padding] * 4)

    def batch_norm(self, x, name):
        mean, variance, scale, bias = norm_names(name)
        return self.node("BatchNormalization", x, scale, bias, mean, variance, epsilon=1e-5)

    def relu(self, x):
        return self.node("Relu", x)

    def add(self, a, b):
        return self.node("Add", a, b)

    def max_pool(self, x):
        return self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def mean(self, x):
        return self.node("Flatten", self.node("GlobalAveragePool", x))

    def linear(self, x, name):
        return self.node("Gemm", x, f"{name}.weight", f"{name}.bias", transB=1)


def onnx_model(weights, shape=(1, 3, 224, 224)):
    layers, value = OnnxLayers(), helper.make_tensor_value_info
    logits = network("x", layers)
    used = sorted({name for node in layers.nodes for name in node.input} & weights.keys())
    constants = [numpy_helper.from_array(np.asarray(weights[name], np.float32), name) for name in used]
    graph = helper.make_graph(
        layers.nodes, "resnet", [value("x", 1, shape)], [value(logits, 1, (1, 1000))], constants
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)


def onnx_runtime(weights, threads=1):
    """A function from `[1,3,224,224]` to the logits."""
    layers = OnnxLayers()
    logits = network("x", layers)
    constants = [
        numpy_helper.from_array(np.asarray(array, np.float32), name) for name, array in weights.items()
    ]
    session = onnx_oracle.session(layers.nodes, {"x": (1, 3, 224, 224)}, [logits], constants, threads)
    return lambda x: session.run(None, {"x": x})[0]


def preprocess(pixels):
    """u8 `[H,W,3]` to the network's input: the shorter side resized to 224, the centre cropped, and normalised."""
    size = [side * 224 // min(pixels.shape[:2]) for side in pixels.shape[:2]]
    sizes = numpy_helper.from_array(np.array([1, 3, *size]), "sizes")
    image = onnx_oracle.run(
        "Resize", pixels.transpose(2, 0, 1)[None], constants=[None, None, sizes], mode="linear"
    )
    top, left = ((side - 224) // 2 for side in size)
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).reshape(2, 3, 1, 1)
    return ((image[..., top : top + 224, left : left + 224] / 255 - mean) / deviation).astype(np.float32)
