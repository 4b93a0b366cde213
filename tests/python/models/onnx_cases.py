"""Small ONNX models of what ONNX's own tests leave out: corners that ONNX Runtime settles, and its fused ops."""

import itertools

import numpy as np
from graphs import graph, model_of, node, port, single
from onnx import helper

rng = np.random.default_rng(15)
CASES = {}
LAST = 2**63 - 1


def add(name, model, *arrays):
    CASES[f"{name}-{len(CASES)}"] = (model, arrays)


def case(op, x, *weights, **settings):
    add(op.rpartition(".")[2], single(op, x, *weights, **settings), x)


def floats(*shape):
    return rng.normal(0, 1, shape).astype(np.float32)


def integers(high, *shape, dtype=np.int32):
    return rng.integers(0, high, shape, dtype)


def loop(count, condition, nodes, scanned=""):
    """A loop that carries `v`, and whose `nodes` make the next one `w` and the condition `again`."""
    ports = [port("i", np.int64, []), port("c", bool, []), "v"]
    body = graph(nodes, ports, [port("again", bool), "w", *scanned.split()], three=np.int64(3))
    outputs = ["y", "all"] if scanned else ["y"]
    only = helper.make_node("Loop", ["count", "go" if condition else "", "x"], outputs, body=body)
    return model_of(graph([only], ["x"], outputs, count=np.int64(count), go=True))


for exponent in (0.5, -1):
    case("Pow", np.float32([-np.inf, np.inf, -0.0, 0, 4, -4]), np.float32(exponent))

# Shapes and bounds.
for end in (LAST, 2**31 - 1):
    case("Slice", floats(2, 5), [-1], [end], [1], [-2])
case("Squeeze", floats(1, 3, 1), [])
case("ReduceSumSquare", floats(1, 2, 1, 2, 3, 2), [], noop_with_empty_axes=1)
case("Hardmax", floats(2, 0))
case("GatherND", floats(3, 4), [[-1], [0]])
case("Min", np.float64([1, -2]), np.float64([np.finfo(np.float64).max]))
nodes = [
    node("Unsqueeze", "far zero", "listed"),
    node("Concat", "listed two", "joined", axis=0),
    node("Cast", "joined", "ends", to=7),
    node("Slice", "x starts ends", "y"),
]
add("bound", model_of(graph(nodes, far=10**10, zero=[0], two=[2], starts=[1, 0])), floats(3, 4))

# Loops.
COUNTED = [node("Less", "i three", "again"), node("Add", "v v", "w")]
add("Loop", loop(2**32, True, COUNTED), floats(2))
add("Loop", loop(9, False, COUNTED), floats(2))
nodes = [node("Identity", "c", "again"), node("Sin", "v", "w"), node("Neg", "v", "each")]
add("Loop", loop(600, True, nodes, "each"), floats(2))
weights = floats(2, 8, 3), floats(2, 8, 2), None, np.int32([0, 2, 4]), floats(2, 3, 2), floats(2, 3, 2)
case("LSTM", floats(4, 3, 3), *weights, outputs="y h c", hidden_size=2, direction="bidirectional")
case("GRU", floats(600, 1, 2), floats(1, 6, 2), floats(1, 6, 2) / 4, hidden_size=2, direction="reverse")

# Fourier transforms. The first of each op is also compiled for firmware.
case("DFT", floats(2, 3, 45, 2), np.int64(42), inverse=1)
case("DFT", floats(1, 8192, 1), onesided=1)
for length in (1, 2, 7):
    case("DFT", floats(3, 5, 1), np.int64(length))
    case("DFT", floats(3, 5, 2), np.int64(length))
case("STFT", floats(2, 100, 1), np.int64(10), floats(32))
case("STFT", floats(1, 20000, 1) / 64, np.int64(4000), floats(8192), onesided=0)

# Arithmetic.
case("Pow", np.int64([11, -3, 2, 9, 0, 2, 7]), np.float32([8, 3, -1, 0.5, 0, 30, 1.5]))
case("Pow", np.int32([11, -13]), np.float32(8))
large = np.full((2, 4), 200, np.float16)
case("Gemm", large, large.T, alpha=0.01)
case("Gemm", large, large.T / 2, large[:1, :2] * -200)
case("Mean", large * 300, large * 300)
case("Sum", large * 300, large * 300, large * -300)

# Windows that are larger than the input.
for (taps, stride), ceil_mode in itertools.product([(3, 2), (4, 3), (3, 1)], (0, 1)):
    window = {"kernel_shape": [taps, 2], "strides": [stride, 2], "ceil_mode": ceil_mode}
    case("MaxPool", floats(2, 2, 2, 5), outputs="y where", **window)
    case("LpPool", floats(2, 2, 2, 5), **window)
    for opset, counts_padding in [(11, 1), (19, 0), (19, 1)]:
        case("AveragePool", floats(2, 2, 2, 5), opset=opset, count_include_pad=counts_padding, **window)
case("MaxPool", floats(1, 2, 2, 5, 2), outputs="y where", kernel_shape=[3] * 3, strides=[2] * 3, ceil_mode=1)
window = {"kernel_shape": [4], "strides": [3], "dilations": [2], "pads": [1, 1]}
case("AveragePool", floats(1, 2, 3), count_include_pad=1, **window)

# Resizing.
for scales in ([0.75, 0.6], [0.6, 2.5], [1.1, 1]):
    case("Resize", floats(1, 2, 8, 9), np.float32([1, 1, *scales]), opset=10)
for scales in ([1.1, 1], [1.1, 2]):
    case("Resize", floats(1, 2, 8, 4), None, np.float32([1, 1, *scales]), mode="linear")

# Sampling.
case("GridSample", floats(2, 3, 4, 5), floats(2, 3, 6, 2), opset=20, mode="cubic", padding_mode="reflection")
boxes = np.float32([[1, 2, 9, 7], [-3, 4, 5, 4.5], [6, 0, 14, 13]])
for opset, mode in [(10, "avg"), (16, "max")]:
    bins = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    case("RoiAlign", floats(2, 3, 6, 7), boxes, np.int64([1, 0, 1]), opset=opset, mode=mode, **bins)

# The fused ops.
x, row = floats(2, 5, 8), floats(8)
case("SimplifiedLayerNormalization", x, row, epsilon=0.1)
case("com.microsoft.BiasGelu", x, row)
case("com.microsoft.FastGelu", x, row)
case("com.microsoft.QuickGelu", x, alpha=1.3)
case("com.microsoft.SkipLayerNormalization", x, floats(5, 8), row)
case(
    "com.microsoft.SkipLayerNormalization", x, x**2, row, floats(8), floats(8), outputs="y   sum", epsilon=0.1
)
case("com.microsoft.SkipSimplifiedLayerNormalization", x, x**2, row, floats(8), outputs="y   sum")
case("com.microsoft.FusedMatMul", x, floats(3, 8), transB=1, alpha=0.3)
case("com.microsoft.FusedMatMul", x, floats(2, 5, 3), transA=1, transBatchA=1, transBatchB=1)
for name, settings in [
    ("Relu", {}),
    ("LeakyRelu", {"activation_alpha": 0.2}),
    ("HardSigmoid", {"activation_alpha": 0.3, "activation_beta": 0.4}),
    ("Selu", {"activation_alpha": 1.5, "activation_gamma": 1.1}),
]:
    case("com.microsoft.FusedGemm", x[0], floats(8, 8), row, activation=name, **settings)
for name, parameters in [("Tanh", None), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.3, 0.4])]:
    weights = floats(4, 3, 3, 3), floats(4), floats(1, 4, 3, 3)
    case(
        "com.microsoft.FusedConv", floats(1, 3, 5, 5), *weights, activation=name, activation_params=parameters
    )

MASK = np.int32([[1, 1, 1, 0, 0], [1] * 5])
ids, tables = integers(9, 2, 5), (floats(9, 8), floats(7, 8))
op = "com.microsoft.EmbedLayerNormalization"
case(op, ids, integers(2, 2, 5), *tables, floats(2, 8), row, floats(8), MASK, outputs="y lengths")
case(op, ids, None, *tables, None, row, floats(8), None, integers(7, 2, 5), outputs="y lengths sum")
for mask in (
    None,
    MASK,
    np.int32([3, 5]),
    np.int32([4, 5, 1, 2]),
    integers(2, 2, 5, 5) | np.eye(5, dtype="i"),
):
    case("com.microsoft.Attention", x, floats(8, 24) / 3, floats(24), mask, num_heads=2)
settings = {"num_heads": 2, "unidirectional": 1, "qkv_hidden_sizes": [4, 4, 6], "scale": 0.3}
case("com.microsoft.Attention", x, floats(8, 14) / 3, floats(14), MASK, None, floats(1, 2, 5, 5), **settings)

for bits, zero_points in [
    (4, None),
    (4, integers(256, 6, 2, dtype=np.uint8)),
    (4, floats(6, 3)),
    (2, integers(256, 6, 1, dtype=np.uint8)),
    (8, integers(256, 6, 3, dtype=np.uint8)),
]:
    weights = integers(256, 6, 3, 2 * bits, dtype=np.uint8), floats(6, 3), zero_points, None, floats(6)
    case("com.microsoft.MatMulNBits", floats(2, 3, 40), *weights, K=40, N=6, bits=bits, block_size=16)
