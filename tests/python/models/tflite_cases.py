"""Small TFLite models, for each op. A case adds its op to a graph, and returns the outputs."""

import itertools
import struct
from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from litert import Graph

rng = np.random.default_rng(15)
CASES = {}
IMAGE = (2, 7, 9, 4)
SAME, VALID = 0, 1
NONE, RELU, RELU1, RELU6, TANH = range(5)


def case(name, build, steps=0):
    """8-bit results may be `steps` from LiteRT's."""
    graph = Graph()
    CASES[f"{name}-{len(CASES)}"] = (graph.finish(build(graph)), graph.arrays, steps)


def floats(*shape, low=-3, high=3):
    return rng.uniform(low, high, shape).astype(np.float32)


def integers(*shape, low=-9, high=9, dtype=np.int32):
    return rng.integers(low, high, shape, dtype)


def levels_of(dtype, scale):
    """A scale, and a zero point near the middle of the type."""
    return (
        None
        if dtype == "float32"
        else (scale * rng.uniform(0.8, 1.2), (128 if dtype == "uint8" else 0) + int(rng.integers(-20, 20)))
    )


def values(dtype, *shape):
    return (
        floats(*shape)
        if dtype == "float32"
        else rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    )


def simple(name, *arrays, constants=(), dtype=None, **options):
    """An op on inputs and then constants, which gives the first input's type."""
    case(
        name,
        lambda g: g.op(
            name, *map(g.input, arrays), *constants, to=g.tensor(dtype or arrays[0].dtype), **options
        ),
    )


def typed(name, shapes, dtype, constants=(), scale=None, steps=0, **options):
    """An op on inputs of a type that may be quantized. Without a `scale` the output has the input's levels."""

    def build(g):
        shared = levels_of(dtype, 0.03)
        inputs = [
            g.input(values(dtype, *shape), levels_of(dtype, 0.03) if scale else shared) for shape in shapes
        ]
        result = (
            scale
            if isinstance(scale, tuple) and dtype != "float32"
            else levels_of(dtype, scale)
            if scale
            else shared
        )
        return g.op(name, *inputs, *constants, to=g.tensor(dtype, levels=result), **options)

    case(f"{name}-{dtype}", build, steps)


def layer(name, dtype, shape, weight_shape, axis=0, first=None, per_channel=True, **options):
    """A convolution or a product, whose weights have their output channels along `axis`."""

    def build(g):
        count, levels = weight_shape[axis], levels_of(dtype, 0.03)
        x = g.input(values(dtype, *shape), levels)
        if dtype == "float32":
            weights, bias = floats(*weight_shape, low=-1, high=1), floats(count)
        else:
            scales = rng.uniform(0.002, 0.004, count if dtype == "int8" and per_channel else 1).astype(
                np.float32
            )
            stored = values(dtype, *weight_shape).clip(-127, None)
            weights = g.constant(stored, (scales, 120 if dtype == "uint8" else 0, axis))
            bias = g.constant(integers(count, low=-5000, high=5000), (scales * np.float32(levels[0]), 0))
        inputs = (first, weights, x, bias) if first else (x, weights, bias)
        return g.op(name, *inputs, to=g.tensor(dtype, levels=levels_of(dtype, 0.05)), **options)

    case(f"{name}-{dtype}", build)


for dtype in ("float32", "int8", "uint8"):
    for padding, stride, dilation, activation in [
        (SAME, 1, 1, NONE),
        (SAME, 2, 1, RELU6),
        (VALID, 1, 2, RELU),
        (VALID, 3, 1, RELU1),
    ]:
        moves = {
            "padding": padding,
            "strideH": stride,
            "strideW": max(stride - 1, 1),
            "fusedActivationFunction": activation,
        }
        dilated = {**moves, "dilationHFactor": dilation, "dilationWFactor": 1}
        layer("CONV_2D", dtype, IMAGE, (5, 3, 2, 4), options="Conv2D", **dilated)
        layer(
            "DEPTHWISE_CONV_2D",
            dtype,
            IMAGE,
            (1, 2, 3, 4 * stride),
            3,
            options="DepthwiseConv2D",
            depthMultiplier=stride,
            **dilated,
        )
        for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
            typed(name, [IMAGE], dtype, options="Pool2D", filterHeight=2, filterWidth=3, **moves)
    for padding, size in [
        (SAME, [2, 14, 18, 3]),
        (SAME, [2, 13, 17, 3]),
        (VALID, [2, 15, 20, 3]),
        (VALID, [2, 16, 21, 3]),
    ]:
        layer(
            "TRANSPOSE_CONV",
            dtype,
            IMAGE,
            (3, 3, 4, 4),
            first=size,
            options="TransposeConv",
            padding=padding,
            strideH=2,
            strideW=2,
        )
    for keeps, per_channel in [(False, False), (True, True)]:
        layer(
            "FULLY_CONNECTED",
            dtype,
            (2, 150, 21),
            (17, 21),
            per_channel=per_channel,
            options="FullyConnected",
            keepNumDims=keeps,
        )
    for name, other, activation in itertools.product(("ADD", "SUB", "MUL"), (IMAGE, (9, 1)), (NONE, RELU)):
        typed(
            name, [IMAGE, other], dtype, scale=0.06, options=name.title(), fusedActivationFunction=activation
        )
    for axes, keeps in [([1, 2], True), ([-1], False), ([0, 2], False)]:
        typed("MEAN", [IMAGE], dtype, [axes], scale=0.01, options="Reducer", keepDims=keeps)
    for name in ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH"):
        typed(name, [IMAGE], dtype, scale=0.02)
    typed("LEAKY_RELU", [IMAGE], dtype, scale=0.02, options="LeakyRelu", alpha=0.2)
    typed("PRELU", [IMAGE, (1, 1, 4)], dtype, scale=0.05)
    least = -128 if dtype == "int8" else 0
    unit = (1 / 256, least) if dtype != "float32" else 1
    typed("SOFTMAX", [(40, 10)], dtype, scale=unit, steps=1, options="Softmax", beta=1.5)
    typed("LOGISTIC", [IMAGE], dtype, scale=unit, steps=1)
    typed("TANH", [IMAGE], dtype, scale=(1 / 128, least + 128) if dtype != "float32" else 1, steps=1)
    typed("PAD", [IMAGE], dtype, [[[0, 0], [1, 2], [0, 1], [0, 3]]])
    typed(
        "CONCATENATION",
        [(2, 3, 4), (2, 5, 4)],
        dtype,
        scale=0.04 if dtype == "uint8" else None,
        steps=1,
        options="Concatenation",
        axis=-2,
    )
    typed("MAXIMUM", [IMAGE, (4,)], dtype)
    typed("REDUCE_MAX", [IMAGE], dtype, [[1]], options="Reducer")
    typed("SPACE_TO_BATCH_ND", [IMAGE], dtype, [[2, 3], [[0, 1], [2, 1]]])
    for (aligned, centred), size in itertools.product([(0, 0), (1, 0), (0, 1)], ([14, 18], [5, 13])):
        corners = {"alignCorners": aligned, "halfPixelCenters": centred}
        typed("RESIZE_BILINEAR", [IMAGE], dtype, [size], steps=1, options="ResizeBilinear", **corners)
        typed("RESIZE_NEAREST_NEIGHBOR", [IMAGE], dtype, [size], options="ResizeNearestNeighbor", **corners)

for dtype in ("float32", "int8"):
    layer("CONV_2D", dtype, IMAGE, (6, 3, 3, 2), options="Conv2D", strideH=1, strideW=1)
    typed(
        "BATCH_MATMUL",
        [(2, 1, 6, 35), (3, 24, 6)],
        dtype,
        scale=0.2,
        options="BatchMatMul",
        adjX=True,
        adjY=True,
    )
    typed("SQUARED_DIFFERENCE", [IMAGE, (4,)], dtype, scale=0.3, steps=1)
    typed("SUM", [IMAGE], dtype, [[1, 3]], scale=0.3, steps=1, options="Reducer")
    for name in ("ABS", "ELU", "EXP"):
        typed(name, [IMAGE], dtype, scale=0.05, steps=1)
    for approximate in (False, True):
        typed("GELU", [IMAGE], dtype, scale=0.05, steps=1, options="Gelu", approximate=approximate)

for source, target in [
    ("float32", "int8"),
    ("float32", "uint8"),
    ("int8", "uint8"),
    ("uint8", "int8"),
    ("int8", "int8"),
]:
    # The floats are all at ties, or halfway between two.
    array = (
        (integers(500, low=-700, high=700) / 16).astype(np.float32)
        if source == "float32"
        else values(source, 500)
    )
    case(
        "QUANTIZE",
        lambda g, x=array, a=source, b=target: g.op(
            "QUANTIZE", g.input(x, levels_of(a, 0.2)), to=g.tensor(b, levels=(0.25, 3))
        ),
    )
case("DEQUANTIZE", lambda g: g.op("DEQUANTIZE", g.input(values("int8", 50), (0.1, 7))))
case(
    "DEQUANTIZE",
    lambda g: g.op(
        "ADD", g.input(floats(5)), g.op("DEQUANTIZE", floats(5).astype(np.float16)), options="Add"
    ),
)

for name in ["CEIL", "COS", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE", "ZEROS_LIKE", "LOG_SOFTMAX"]:
    simple(name, floats(3, 5))
for name in ("LOG", "SQRT", "RSQRT"):
    simple(name, floats(3, 5, low=0.1))
for name in ("FLOOR_DIV", "FLOOR_MOD", "MINIMUM"):
    simple(name, floats(3, 5), floats(5))
    simple(name, integers(3, 5), np.int32([-4, -1, 2, 3, 7]))
for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
    simple(name, integers(8, 5, low=-2, high=2), integers(5, low=-2, high=2), dtype="bool")
for name in ("LOGICAL_AND", "LOGICAL_OR"):
    simple(name, floats(3, 5) > 0, floats(5) > 0)
for name in ("REDUCE_ALL", "REDUCE_ANY"):
    simple(name, floats(9, 2) > 0, constants=[[1]], options="Reducer")
for name in ("REDUCE_MIN", "REDUCE_PROD"):
    simple(name, floats(3, 5), constants=[[0]], options="Reducer", keepDims=True)
simple("LOGICAL_NOT", floats(5) > 0)
simple("DIV", floats(3, 5), floats(5, low=1), options="Div", fusedActivationFunction=RELU)
simple("DIV", integers(3, 5), np.int32([-4, -1, 2, 3, 7]), options="Div")
simple("POW", floats(3, 5, low=0.1), floats(5))
simple("ATAN2", floats(3, 5), floats(3, 5))
simple("ADD_N", floats(3, 5), floats(3, 5), floats(3, 5))
simple("BITWISE_XOR", integers(9), integers(9))
simple("RIGHT_SHIFT", integers(9, low=-999, high=999), integers(9, low=0))
simple("CAST", floats(9), dtype="int64")
simple(
    "ARG_MAX",
    floats(3, 5),
    constants=[[1]],
    dtype="int64",
    options="ArgMax",
    outputType=schema.TensorType.INT64,
)
simple(
    "ARG_MIN",
    floats(3, 5),
    constants=[[0]],
    dtype="int32",
    options="ArgMin",
    outputType=schema.TensorType.INT32,
)
simple("CUMSUM", floats(3, 5), constants=[1], options="Cumsum", exclusive=True, reverse=True)
simple("L2_NORMALIZATION", floats(3, 5), options="L2Norm")
for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
    too_large = {"padding": VALID, "strideH": 2, "strideW": 2, "filterHeight": 3, "filterWidth": 2}
    for dtype in ("float32", "int8"):
        typed(name, [(1, 2, 5, 3)], dtype, options="Pool2D", **too_large)
for dtype, (aligned, centred) in itertools.product(("int8", "int16"), [(0, 0), (1, 0), (0, 1)]):
    corners = {"alignCorners": aligned, "halfPixelCenters": centred}
    case(
        f"RESIZE_BILINEAR-{dtype}",
        lambda g, dtype=dtype, corners=corners: g.op(
            "RESIZE_BILINEAR",
            g.input(values(dtype, 1, 16, 20, 2), (0.1, 0)),
            [47, 300],
            to=g.tensor(dtype, levels=(0.1, 0)),
            options="ResizeBilinear",
            **corners,
        ),
        steps=1,
    )
simple("CONCATENATION", floats(2, 4), constants=[floats(0, 4)], options="Concatenation")
simple("L2_POOL_2D", floats(*IMAGE), options="Pool2D", strideH=2, strideW=2, filterHeight=3, filterWidth=2)
simple(
    "LOCAL_RESPONSE_NORMALIZATION",
    floats(*IMAGE),
    options="LocalResponseNormalization",
    radius=1,
    bias=2,
    alpha=0.3,
    beta=0.7,
)
simple(
    "CONV_3D",
    floats(1, 5, 4, 6, 2),
    constants=[floats(2, 3, 2, 2, 3), floats(3)],
    options="Conv3D",
    strideD=2,
    strideH=1,
    strideW=3,
)
simple("SELECT", floats(3) > 0, floats(3, 5), floats(3, 5), dtype="float32")
simple("SELECT_V2", floats(5) > 0, floats(3, 5), floats(1), dtype="float32")
simple("BATCH_TO_SPACE_ND", floats(12, 3, 2, 2), constants=[[2, 3], [[1, 0], [0, 2]]])
simple("BROADCAST_ARGS", np.int32([3, 1]), np.int32([2, 1, 4]))
simple("BROADCAST_TO", floats(3, 1), constants=[[2, 3, 4]])
simple("DEPTH_TO_SPACE", floats(1, 2, 3, 12), options="DepthToSpace", blockSize=2)
simple("SPACE_TO_DEPTH", floats(1, 4, 6, 3), options="SpaceToDepth", blockSize=2)
simple("EXPAND_DIMS", floats(3, 5), constants=[-1])
simple("FILL", np.int32([2, 3]), constants=[1.5], dtype="float32")
simple("PACK", floats(3, 5), floats(3, 5), options="Pack", valuesCount=2, axis=-1)
simple("PADV2", floats(3, 5), constants=[[[1, 0], [2, 1]], [7.0]])
simple("RANGE", np.int32(9), np.int32(-3), np.int32(-4))
simple("RANK", floats(3, 5), dtype="int32")
simple("RESHAPE", floats(3, 4), constants=[[2, -1]])
simple("RESHAPE", floats(3, 4), options="Reshape", newShape=[6, 2])
simple("REVERSE_V2", floats(3, 4, 2), constants=[[1, 2]])
simple("SHAPE", floats(3, 5), dtype="int32", options="Shape", outType=schema.TensorType.INT32)
simple("SLICE", floats(5, 6), constants=[[1, 2], [-1, 3]])
simple("SQUEEZE", floats(1, 3, 1), options="Squeeze", squeezeDims=[-1])
simple("SQUEEZE", floats(1, 3, 1), options="Squeeze")
simple("TILE", floats(2, 3), constants=[[2, 3]])
simple("TRANSPOSE", floats(2, 3, 4), constants=[[2, 0, 1]])
simple("DYNAMIC_UPDATE_SLICE", floats(5, 6), floats(2, 3), np.int32([4, 1]))
simple("EMBEDDING_LOOKUP", np.int32([3, 0, 3]), constants=[floats(5, 4)], dtype="float32")
simple("GATHER", floats(3, 5, 2), integers(4, 2, low=0, high=5), options="Gather", axis=1)
simple("GATHER", floats(3, 2, 5), integers(3, 4, low=0, high=5), options="Gather", axis=2, batchDims=1)
simple("GATHER_ND", floats(3, 5, 2), integers(4, 2, low=0, high=3))
simple("ONE_HOT", np.int32([[0, 3, -1]]), constants=[4, 2.0, -1.0], dtype="float32", options="OneHot", axis=1)
simple("REVERSE_SEQUENCE", floats(3, 5), np.int32([5, 2, 3]), options="ReverseSequence", seqDim=1)
simple("SCATTER_ND", np.int32([[2], [0], [2]]), floats(3, 4), constants=[[5, 4]], dtype="float32")
simple("WHERE", floats(4, 5) > 0, dtype="int64")
for mode in (0, 1):
    simple("MIRROR_PAD", floats(3, 5), constants=[[[1, 2], [2, 3]]], options="MirrorPad", mode=mode)
for masks in [
    {},
    {"beginMask": 1, "endMask": 6},
    {"shrinkAxisMask": 1},
    {"ellipsisMask": 1},
    {"newAxisMask": 2, "shrinkAxisMask": 1},
]:
    simple(
        "STRIDED_SLICE",
        floats(5, 6, 7, 6),
        constants=[[1, -1, 0], [4, 1, 6], [1, -2, 3]],
        options="StridedSlice",
        **masks,
    )


def several(g, *dtypes):
    return [g.tensor(dtype) for dtype in dtypes]


F32 = "float32"
case(
    "SPLIT",
    lambda g: g.op(
        "SPLIT", -1, g.input(floats(2, 6)), to=several(g, F32, F32, F32), options="Split", numSplits=3
    ),
)
case(
    "SPLIT_V",
    lambda g: g.op(
        "SPLIT_V", g.input(floats(7, 2)), [2, -1], 0, to=several(g, F32, F32), options="SplitV", numSplits=2
    ),
)
case(
    "UNPACK",
    lambda g: g.op("UNPACK", g.input(floats(3, 2)), to=several(g, F32, F32), options="Unpack", num=2, axis=1),
)
case("TOPK_V2", lambda g: g.op("TOPK_V2", g.input(floats(3, 9)), 4, to=several(g, F32, "int32")))


def spectrum(lengths, g):
    bins = g.op("RFFT2D", g.input(floats(2, lengths[0], 13)), lengths, to=g.tensor("complex64"))
    bins = g.op("RESHAPE", bins, [2, -1], to=g.tensor("complex64"))
    return [g.op(name, bins) for name in ("COMPLEX_ABS", "REAL", "IMAG")]


case("RFFT2D-COMPLEX_ABS-REAL-IMAG", partial(spectrum, [1, 16]))
case("RFFT2D", partial(spectrum, [4, 8]))
case("RFFT2D", partial(spectrum, [1, 8192]))


def sparse(g):
    """Blocks of 1 by 2, in compressed rows."""
    levels = [schema.DimensionMetadataT() for _ in range(3)]
    levels[0].denseSize, levels[1].format, levels[2].denseSize = 3, schema.DimensionType.SPARSE_CSR, 2
    levels[1].arraySegmentsType, levels[1].arraySegments = (
        schema.SparseIndexVector.Int32Vector,
        schema.Int32VectorT(),
    )
    levels[1].arrayIndicesType, levels[1].arrayIndices = (
        schema.SparseIndexVector.Uint8Vector,
        schema.Uint8VectorT(),
    )
    levels[1].arraySegments.values, levels[1].arrayIndices.values = [0, 2, 2, 3], [0, 2, 1]
    sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap, sparsity.dimMetadata = [0, 1, 2], [1], levels
    dense = g.op("DENSIFY", g.constant(floats(6), shape=(3, 6), sparsity=sparsity), to=g.tensor(shape=(3, 6)))
    return g.op("ADD", g.input(floats(3, 6)), dense, options="Add")


case("DENSIFY", sparse)


def boxes(count):
    corners = floats(count, 2, low=0, high=1)
    return np.concatenate([corners, corners + floats(count, 2, low=0.1, high=0.6)], 1)


def suppression(name, more, dtypes, g):
    inputs = g.input(boxes(40)), g.input(floats(40, low=0, high=1))
    return g.op(name, *inputs, 30, 0.3, 0.2, *more, to=several(g, *dtypes))


def suppression_on_a_grid(most, iou_threshold, score_threshold, g):
    """Many an IoU equals its threshold, and one score does. No box is empty: LiteRT would repeat it."""
    corners, sizes = integers(40, 2, low=0, high=3), rng.choice([-2, -1, 1, 2], (40, 2))
    boxes = np.float32(np.concatenate([corners, corners + sizes], 1))
    inputs = g.input(boxes), g.input(np.float32(rng.permutation(40)))
    settings = most, iou_threshold, score_threshold, 0.0
    return g.op("NON_MAX_SUPPRESSION_V5", *inputs, *settings, to=several(g, "int32", F32, "int32"))


case("NON_MAX_SUPPRESSION_V4", partial(suppression, "NON_MAX_SUPPRESSION_V4", [], ["int32", "int32"]))
case("NON_MAX_SUPPRESSION_V5", partial(suppression, "NON_MAX_SUPPRESSION_V5", [0.0], ["int32", F32, "int32"]))
for settings in [(50, 0.5, 7.0), (5, 0.0, 7.0), (45, 1.0, -1.0), (5, 0.5, 99.0)]:
    case("NON_MAX_SUPPRESSION_V5", partial(suppression_on_a_grid, *settings))


def detection(regular, g, levels=None, **changes):
    options = {
        "max_detections": 8,
        "max_classes_per_detection": 1,
        "detections_per_class": 5,
        "num_classes": 3,
    }
    options |= {"use_regular_nms": regular, "nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0} | changes
    inputs = (
        g.input(floats(1, 60, 4)),
        g.input(
            integers(1, 60, 4, low=0, dtype=np.uint8) if levels else floats(1, 60, 4, low=0, high=1), levels
        ),
        floats(60, 4, low=0.1, high=0.7),
    )
    return g.op(
        "TFLite_Detection_PostProcess",
        *inputs,
        to=several(g, *[F32] * 4),
        custom=bytes(flexbuffers.Dumps(options)),
    )


case("TFLite_Detection_PostProcess", partial(detection, False))
case("TFLite_Detection_PostProcess", partial(detection, True))
case("TFLite_Detection_PostProcess", partial(detection, False, max_classes_per_detection=2, num_classes=4))
case("TFLite_Detection_PostProcess", partial(detection, True, max_detections=70, nms_score_threshold=0.9))
# Many scores equal each other, and the threshold. The fast form finds enough boxes to fill its outputs,
# whose rest LiteRT would leave unwritten.
for regular, most in [(False, 16), (True, 70)]:
    changes = {"max_detections": most, "detections_per_class": 60, "nms_score_threshold": 0.75}
    case("TFLite_Detection_PostProcess", partial(detection, regular, levels=(0.125, 0), **changes))


def mediapipe(g):
    inputs = g.input(floats(1, 3, 4, 5)), floats(2, 2, 2, 5), floats(2)
    return g.op(
        "Convolution2DTransposeBias",
        *inputs,
        to=g.tensor(shape=(1, 6, 8, 2)),
        custom=struct.pack("<3i", 1, 2, 2),
    )


case("Convolution2DTransposeBias", mediapipe)


def body(g, op, count=1):
    """A subgraph from `count` vectors of 3 to the outputs that `op` makes of them."""
    inner = Graph(g.model)
    inner.finish(op(inner, *[inner.input(floats(3)) for _ in range(count)]))
    return inner.index


def branch(condition, g):
    branches = [body(g, lambda inner, x, name=name: inner.op(name, x)) for name in ("SIN", "COS")]
    inputs = g.input(np.array([condition])), g.input(floats(3))
    return g.op("IF", *inputs, options="If", thenSubgraphIndex=branches[0], elseSubgraphIndex=branches[1])


def loop(g):
    small = body(
        g,
        lambda inner, x: inner.op(
            "LESS", inner.op("SUM", x, [0], options="Reducer"), 50.0, to=inner.tensor("bool")
        ),
    )
    doubled = body(g, lambda inner, x: inner.op("ADD", x, x, options="Add"))
    return g.op(
        "WHILE",
        g.input(floats(3, low=0.1)),
        options="While",
        condSubgraphIndex=small,
        bodySubgraphIndex=doubled,
    )


def composite(g):
    square = body(g, lambda inner, x: inner.op("SQUARE", x))
    y = g.op("STABLEHLO_COMPOSITE", g.input(floats(3)))
    operator = g.graph.operators[-1]
    operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    operator.builtinOptions2 = schema.StableHLOCompositeOptionsT("example.square", square, [])
    return y


case("IF", partial(branch, True))
case("IF", partial(branch, False))
case("WHILE", loop)
case("STABLEHLO_COMPOSITE", composite)


def ring_buffer(g):
    """A streaming convolution's state: the last three of its inputs, in a resource variable."""

    def handle(graph):
        return graph.op(
            "VAR_HANDLE", to=graph.tensor("resource"), options="VarHandle", container="", sharedName="past"
        )

    first = Graph(g.model)
    first.op("ASSIGN_VARIABLE", handle(first), floats(3, 2), to=[])
    first.finish([])
    g.op("CALL_ONCE", to=[], options="CallOnce", initSubgraphIndex=first.index)
    past = g.op("READ_VARIABLE", handle(g), to=g.tensor(shape=(3, 2)))
    window = g.op("CONCATENATION", past, g.input(floats(1, 2)), options="Concatenation")
    g.op("ASSIGN_VARIABLE", handle(g), g.op("SLICE", window, [1, 0], [3, 2]), to=[])
    return [g.op("MUL", window, floats(4, 2), options="Mul"), past]


def variable(g, *shape, dtype=F32, levels=None):
    return g.tensor(dtype, shape, levels, isVariable=True)


def lstm(name, shape, rich, options, g):
    """With `rich`, it has peepholes, a projection and layer norm, and no input gate."""
    size = 3 if rich else 5
    gates = [None if rich and gate == 0 else gate for gate in range(4)]
    each = lambda *shape: [None if gate is None else floats(*shape, low=-1, high=1) for gate in gates]
    peepholes = [None, floats(5), floats(5)] if rich else [None] * 3
    projection = [floats(3, 5), floats(3)] if rich else [None] * 2
    state = [variable(g, 2, size), variable(g, 2, 5)]
    inputs = [g.input(floats(*shape)), *each(5, 4), *each(5, size), *peepholes, *each(5), *projection, *state]
    return g.op(
        name,
        *inputs,
        *(each(5) if rich else [None] * 4),
        fusedActivationFunction=TANH,
        cellClip=0.9 * rich,
        **options,
    )


def rnn(name, shape, options, g):
    inputs = (
        g.input(floats(*shape)),
        floats(5, 4),
        floats(5, 5, low=-0.5, high=0.5),
        floats(5),
        variable(g, 2, 5),
    )
    return g.op(name, *inputs, fusedActivationFunction=TANH, **options)


def svdf(g):
    inputs = g.input(floats(2, 4)), floats(6, 4), floats(6, 5), floats(3), variable(g, 2, 30)
    return g.op("SVDF", *inputs, options="SVDF", rank=2, fusedActivationFunction=RELU)


def quantized_svdf(g):
    x, features = g.input(values("int8", 2, 4), (0.03, 5)), g.constant(values("int8", 6, 4), (0.01, 0))
    times, bias = (
        g.constant(integers(6, 5, low=-3000, high=3000, dtype=np.int16), (1e-4, 0)),
        g.constant(integers(3), (1e-7, 0)),
    )
    state, y = variable(g, 2, 30, dtype="int16", levels=(1e-3, 0)), g.tensor("int8", levels=(0.05, -3))
    return g.op(
        "SVDF", x, features, times, bias, state, to=y, options="SVDF", rank=2, fusedActivationFunction=RELU
    )


case("CALL_ONCE-VAR_HANDLE-READ_VARIABLE-ASSIGN_VARIABLE", ring_buffer)
case("SVDF", svdf)
case("SVDF-int8", quantized_svdf)
case("RNN", partial(rnn, "RNN", (2, 4), {"options": "RNN"}))
for rich in (False, True):
    shape, order = (6, 2, 4) if rich else (2, 6, 4), {"timeMajor": rich}
    case("LSTM", partial(lstm, "LSTM", (2, 4), rich, {"options": "LSTM"}))
    name = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    case(name, partial(lstm, name, shape, rich, {"options": "UnidirectionalSequenceLSTM", **order}))
    name = "UNIDIRECTIONAL_SEQUENCE_RNN"
    case(name, partial(rnn, name, shape, {"options": "SequenceRNN", **order}))
