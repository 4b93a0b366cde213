"""Seeded random networks, with the odd sizes and the wiring that a compiler's passes could get wrong."""

import numpy as np
from graphs import graph, model_of, node, port
from litert import Graph


def float_network(seed):
    """An ONNX model and its input. Any earlier tensor may be read again, and several are outputs."""
    rng, nodes, weights = np.random.default_rng(seed), [], {}
    x = rng.normal(0, 1, (rng.integers(1, 3), *rng.integers(1, 7, 3))).astype(np.float32)
    shapes = {"x": x.shape}

    def constant(value):
        weights[f"w{len(weights)}"] = np.asarray(
            value, np.float32 if np.asarray(value).dtype.kind == "f" else np.int64
        )
        return f"w{len(weights) - 1}"

    def add(op, inputs, shape, **attributes):
        name = f"t{len(nodes)}"
        nodes.append(node(op, " ".join(inputs), name, **attributes))
        shapes[name] = tuple(map(int, shape))
        return name

    def conv(a):
        n, c, *size = shapes[a]
        groups = int(rng.choice([1, c]))
        taps, step, pads = (
            [int(rng.integers(1, min(s, 3) + 1)) for s in size],
            int(rng.integers(1, 3)),
            rng.integers(0, 2, 4),
        )
        filters = rng.normal(0, 0.4, (groups * rng.integers(1, 4), c // groups, *taps))
        size = [(size[k] + pads[k] + pads[k + 2] - taps[k]) // step + 1 for k in range(2)]
        inputs = [a, constant(filters), constant(rng.normal(0, 1, len(filters)))]
        return add(
            "Conv", inputs, (n, len(filters), *size), group=groups, strides=[step] * 2, pads=pads.tolist()
        )

    def pad(a):
        pads = rng.integers(0, 3, (2, 4)) * (rng.random(4) < [0.1, 0.1, 0.8, 0.8])
        inputs = [a, constant(pads.ravel()), constant(rng.choice([0.0, 0.0, 1.0]))]
        return conv(add("Pad", inputs, pads.sum(0) + shapes[a]))

    def transpose(a):
        order = rng.permutation(4)
        return add("Transpose", [a], np.take(shapes[a], order), perm=order.tolist())

    def reshape(a):
        n, c, h, w = shapes[a]
        shape = [(n, c, h * w, 1), (n, c * h, 1, w), (n, w, c, h), (1, n * c, h, w)][rng.integers(4)]
        return add("Reshape", [a, constant(shape)], shape)

    def combine(a):
        b = rng.choice([name for name, shape in shapes.items() if shape == shapes[a]])
        if rng.random() < 0.6:
            return add(rng.choice(["Add", "Sub", "Max"]), [a, b], shapes[a])
        axis = int(rng.integers(4))
        return add("Concat", [a, b], np.multiply(shapes[a], 1 + (np.arange(4) == axis)), axis=axis)

    def flip(a):
        bounds = [constant([n]) for n in (-1, -1000, rng.integers(4), -1)]
        return add("Add", [a, add("Slice", [a, *bounds], shapes[a])], shapes[a])

    def pool(a):
        return add(rng.choice(["MaxPool", "AveragePool"]), [a], shapes[a], kernel_shape=[3, 3], pads=[1] * 4)

    def each(a):
        return add(rng.choice(["Relu", "Tanh", "Identity", "Softmax"]), [a], shapes[a])

    for _ in range(rng.integers(3, 12)):
        names = list(shapes)
        layer = rng.choice([conv, conv, pad, transpose, reshape, combine, combine, flip, pool, each, each])
        layer(names[-1] if rng.random() < 0.7 else rng.choice(names))
    outputs = dict.fromkeys([list(shapes)[-1], *rng.choice(list(shapes)[1:], rng.integers(3))])
    return model_of(graph(nodes, [port("x", shape=x.shape)], outputs, **weights)), x


def quantized_network(seed):
    """A TFLite model of 8-bit layers, and its input. Its scales keep most levels off the ends."""
    rng, g = np.random.default_rng(seed), Graph()
    dtype = "uint8" if seed % 4 == 3 else "int8"
    middle = 128 if dtype == "uint8" else 0

    def tensor(shape, levels=None):
        levels = levels or (rng.uniform(0.03, 0.05), middle + int(rng.integers(-40, 10)))
        return g.tensor(dtype, shape, levels), tuple(map(int, shape)), levels

    def parameters(a, shape, axis):
        """Weights whose sums have the size of the inputs, and a bias."""
        outputs = shape[axis]
        scales = rng.uniform(0.7, 1.3, 1 if middle else outputs) / 70 / np.sqrt(np.prod(shape) / outputs)
        weights = (rng.integers(-110, 111, shape) + middle).astype(dtype)
        bias = (rng.normal(0, 0.3, outputs) / scales / a[2][0]).astype(np.int32)
        return g.constant(weights, (scales, middle and 120, axis)), g.constant(bias, (scales * a[2][0], 0))

    def window(a, dilates=True):
        """Its taps, its options, and the height and width of its result."""
        size, is_valid = np.array(a[1][1:3]), int(rng.integers(2))
        taps, step = np.minimum(rng.choice([1, 2, 3, 3, 5], 2), size), rng.choice([1, 1, 2], 2)
        dilation = np.where(dilates and rng.random() < 0.2 and max(step) == 1 and all(2 * taps <= size), 2, 1)
        options = {"padding": is_valid, "strideH": step[0], "strideW": step[1]}
        options |= {"dilationHFactor": dilation, "dilationWFactor": dilation} if dilates else {}
        options = {key: int(value) for key, value in options.items()}
        return taps.tolist(), options, -(-(size - is_valid * (taps - 1) * dilation) // step)

    def layer(op, inputs, y, **options):
        g.op(op, *inputs, to=y[0], **options)
        return y

    def conv(a):
        (taps, options, size), outputs = window(a), int(rng.choice([1, 3, 7, 8, 13, 16, 35]))
        inputs = [a[0], *parameters(a, (outputs, *taps, a[1][3]), 0)]
        options["fusedActivationFunction"] = int(rng.choice([0, 1, 3]))
        return layer("CONV_2D", inputs, tensor((1, *size, outputs)), options="Conv2D", **options)

    def depthwise(a):
        (taps, options, size), multiplier = window(a), int(rng.choice([1, 1, 2, 3] if a[1][3] < 20 else [1]))
        inputs = [a[0], *parameters(a, (1, *taps, a[1][3] * multiplier), 3)]
        y = tensor((1, *size, a[1][3] * multiplier))
        return layer(
            "DEPTHWISE_CONV_2D", inputs, y, options="DepthwiseConv2D", depthMultiplier=multiplier, **options
        )

    def padded(a):
        pads = np.int32([[0, 0], rng.integers(0, 3, 2), rng.integers(0, 3, 2), [0, 0]])
        return rng.choice([conv, depthwise])(layer("PAD", [a[0], pads], tensor(pads.sum(1) + a[1], a[2])))

    def residual(a):
        b = layer(
            "CONV_2D",
            [a[0], *parameters(a, (a[1][3], 1, 1, a[1][3]), 0)],
            tensor(a[1]),
            options="Conv2D",
            strideH=1,
            strideW=1,
        )
        op, table = [("ADD", "Add"), ("MUL", "Mul")][rng.integers(2)]
        return layer(op, [a[0], b[0]], tensor(a[1]), options=table)

    def pool(a):
        taps, options, size = window(a, dilates=False)
        options |= {"filterHeight": taps[0], "filterWidth": taps[1]}
        y = tensor((1, *size, a[1][3]), a[2])
        return layer(rng.choice(["MAX_POOL_2D", "AVERAGE_POOL_2D"]), [a[0]], y, options="Pool2D", **options)

    # A third are 1-D.
    shape = (1, 1, rng.integers(20, 50)) if seed % 3 == 2 else (1, *rng.integers(7, 18, 2))
    x = np.clip(
        rng.normal(middle, 25, (*shape, rng.choice([1, 3, 4, 10]))), middle - 128, middle + 127
    ).astype(dtype)
    levels = (0.04, middle - 5)
    a = conv((g.input(x, levels), x.shape, levels))
    for step in rng.permutation([conv, depthwise, depthwise, padded, residual, pool]):
        a = step(a)
    inputs = [a[0], *parameters(a, (11, int(np.prod(a[1]))), 0)]
    return g.finish([a[0], layer("FULLY_CONNECTED", inputs, tensor((1, 11)), options="FullyConnected")[0]]), x
