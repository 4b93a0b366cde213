"""What the op harness runs at each effort. On OpenCL the cost is the number of kernels that are built."""

import zlib

import harness
from cases import OPS, cases_of
from cases.elementwise import FUSIBLE
from harness import LAYOUTS
from values import LANES

# One op, and a type, for each kind of kernel. These get more layouts than the others, and a recording.
CENTRAL = {
    "add": ["f32", "u8"], "gelu": ["f16"], "where": ["bf16"], "copy": ["f32"], "cast": ["q8_0"], "fill": ["i64"],
    "uniform": ["f32"], "sum": ["f32"], "variance": ["f32"], "argmax": ["f16"], "softmax": ["f32"],
    "layer_norm": ["f32"], "cumsum": ["i32"], "top_k": ["f32"], "matmul": ["f32", "q4_0"],
    "conv2d": ["f32"], "quantized_conv2d": ["i8"], "max_pool2d": ["f32"], "gather": ["q8_0"], "scatter": ["f32"],
    "pad": ["i16"], "resize2d": ["u8"],
}  # fmt: skip
SMALL_ELEMENTS = 9000
# At quick effort, an op that is not central runs this many of its cases.
QUICK_CASES = 2


def seed_of(*words):
    return zlib.crc32(" ".join(words).encode())


def is_small(case):
    return harness.size_of(case) <= SMALL_ELEMENTS


def fused_types(effort):
    """The types in which the elementwise ops run together. Quick effort takes one for each lane, and bool."""
    return ("f32", "i32", "u32", "bool") if effort == "quick" else LANES


def types_of(name, effort):
    """The types in which an op runs alone."""
    dtypes, central = OPS[name].dtypes, CENTRAL.get(name, [])
    if effort == "full":
        return dtypes
    if effort == "quick":
        return central if central or name in FUSIBLE else dtypes[:1]
    # One type of each kind that has its own code.
    kinds = {}
    for dtype in dtypes:
        kind = (
            "wide" if dtype.endswith("64") else {"b": "f" if dtype == "bf16" else "u"}.get(dtype[0], dtype[0])
        )
        kinds.setdefault(kind, []).append(dtype)
    others = [kind for kind in kinds.values() if not set(kind) & set(central)]
    return central + [kind[seed_of(name) % len(kind)] for kind in others]


def scalars(case):
    return [isinstance(arg, int | float) for arg in case.args]


def runs(name, dtype, effort):
    """Each case to run, with its tensors' layouts and whether it is recorded."""
    cases, seed = cases_of(name, dtype), seed_of(name, dtype)
    central = dtype in CENTRAL.get(name, [])
    if effort == "quick" and not central:
        cases = list(filter(is_small, cases))[:QUICK_CASES]
    for number, case in enumerate(cases):
        if effort == "quick" and not is_small(case):
            continue
        # Each place of a scalar makes another kernel, which the central ops cover.
        if effort == "standard" and not central and scalars(case) != scalars(cases[0]):
            continue
        rotated = [LAYOUTS[(seed + number + k) % len(LAYOUTS)] for k in range(len(LAYOUTS))]
        if effort == "full":
            eager = [[layout] for layout in LAYOUTS] + [rotated]
            recorded = [(["packed"], "constant"), (rotated, "variable")]
        elif effort == "standard" and central:
            eager = [["packed"], ["offset"], rotated]
            recorded = [(rotated[:1], "constant")] * (number % 4 == 2)
        else:
            eager = [["offset"], ["stepped"]] if central else [[LAYOUTS[seed % len(LAYOUTS)]]]
            recorded = [(["channels_last"], "constant")] * (central and number == 2)
        yield from ((case, layouts, None) for layouts in eager)
        yield from ((case, layouts, mode) for layouts, mode in recorded)
