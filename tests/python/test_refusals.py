"""Bad calls get a clear error and change nothing; and the documented types are exactly those that work."""

import math
import re

import numpy as np
import pytest
from binding import NEW, Context, TensorError, library
from cases import OPS, cases_of
from declarations import declared_ops, documented_types
from harness import size_of
from values import LANES, WIDE, dtype_of, is_tensor

HUGE = 2**62

# Each row: the op, its arguments after the destination ("f32[2,3]" is a tensor), the status and the message.
REFUSALS = [
    ("add", ["f32[2,3]", "f32[4]"], "shape", "[2,3] and [4] do not broadcast together"),
    ("add", ["f32[2]", "f16[2]"], "dtype", "f32 and f16 do not mix; cast one of them"),
    ("add", ["i32[2]", 0.5], "dtype", "a float scalar does not mix with i32"),
    ("add", ["u8[2]", 256], "argument", "256 does not fit in u8"),
    ("less", [-1, "u32[2]"], "argument", "-1 does not fit in u32"),
    ("exp", ["i32[2]"], "dtype", "it takes f32, f16 or bf16, not i32"),
    ("where", ["u8[2]", 1, 2], "dtype", "the condition is u8, not bool"),
    ("quantize", ["f32[2]", 0.5, 300, "i8"], "argument", "300 does not fit in i8"),
    ("cast", ["f32[2]", 99], "argument", "99 is no element type"),
    ("cast", ["f32[2,33]", "q8_0"], "shape", "q8_0 needs rows of whole 32-element blocks, not [2,33]"),
    ("cast", ["q8_0[32]", "q4_0"], "dtype", "q8_0 does not convert to q4_0 directly; go through f32"),
    ("arange", ["u8", 300, 0, 1], "argument", "299 does not fit in u8"),
    ("arange", ["f32", 2**31, 0, 1], "limit", "2147483648 values are more than 2^31 - 1"),
    ("uniform", ["f16", [2], 0.0, 1e6, 1, 0], "argument", "low and high must be finite in f16"),
    ("uniform", ["f32", [HUGE, HUGE], 0.0, 1.0, 1, 0], "shape", "is too large to address"),
    ("normal", ["f32", [2], 0.0, math.nan, 1, 0], "argument", "the mean and deviation must be finite"),
    ("sum", ["f32[2,3]", [2]], "argument", "[2,3] has no axis 2"),
    ("sum", ["f32[2,3]", [1, -1]], "argument", "axis -1 is named twice"),
    ("max", ["f32[0,3]", [0]], "shape", "a reduced axis is empty"),
    ("argmin", ["f32[0,3]", []], "shape", "a reduced axis is empty"),
    ("rfft", ["f32[4]", 0], "argument", "the length is 0"),
    ("rfft", ["f32[4]", 2**24 + 2], "limit", "a length of 16777218 is more than 2^24"),
    ("rfft", ["f32[1,1,1,1,1,4]", 4], "limit", "would have too many axes"),
    ("power_spectrum", ["f32[]", 4], "shape", "x has no axis"),
    ("irfft", ["f32[2]", 4], "shape", "the spectrum is [2], not [...,bins,2]"),
    ("irfft", ["f32[4,3]", 4], "shape", "the spectrum is [4,3], not [...,bins,2]"),
    ("softmax", ["f32[]", -1], "argument", "[] has no axis -1"),
    ("top_k", ["f32[2,3]", 4, 1, "largest"], "argument", "k is 4 but axis 1 of [2,3] is shorter"),
    ("top_k", ["f32[2,3]", 1, 1, 2], "argument", "2 is no end of the order"),
    ("sort", ["f32[2,3]", 1, "largest"], "argument", "0 is no order to sort in"),
    ("argsort", ["f32[2,3]", 2, "ascending"], "argument", "[2,3] has no axis 2"),
    *(
        ("non_max_suppression", [*tensors, 3, *settings, None], status, words)
        for tensors, settings, status, words in [
            (["f32[5,3]", "f32[5]", None], [0.5, 0.0, 0], "shape", "the boxes are [5,3], not [...,n,4]"),
            (["f32[4]", "f32[]", None], [0.5, 0.0, 0], "shape", "the boxes are [4], not [...,n,4]"),
            (["f32[5,4]", "f32[1]", None], [0.5, 0.0, 0], "shape", "scores or classes are [1]"),
            (["f32[2,5,4]", "f32[5]", "u8[3,5]"], [0.5, 0.0, 0], "shape", "scores or classes are [3,5]"),
            (["f32[5,4]", "f32[1,1,1,1,1,5]", None], [0.5, 0.0, 0], "shape", "6"),
            (["f32[5,4]", "f16[5]", None], [0.5, 0.0, 0], "dtype", "f32 and f16 do not mix"),
            (["f32[5,4]", "f32[5]", "f32[5]"], [0.5, 0.0, 0], "dtype", "integers of up to 32 bits, not f32"),
            (["f32[5,4]", "f32[5]", None], [1.5, 0.0, 0], "argument", "IoU threshold must be from 0 to 1"),
            (["f32[5,4]", "f32[5]", None], [0.5, math.nan, 0], "argument", "the score threshold is NaN"),
            (["f32[5,4]", "f32[5]", None], [0.5, 0.0, 2], "argument", "2 is no format of boxes"),
        ]
    ),
    ("layer_norm", ["f32[2,3]", "f32[2]", None, 0.1], "shape", "[2] does not broadcast to [2,3]"),
    ("rms_norm", ["f32[2,3]", None, -1.0], "argument", "epsilon must be finite and not negative"),
    (
        "batch_norm",
        ["f32[2,3]", *["f32[3]"] * 3, "f32[2]", 0.1],
        "shape",
        "x is [2,3] but a parameter is [2]",
    ),
    ("matmul", ["f32[2,3]", "f32[4,5]"], "shape", "a is [2,3] but b is [4,5]; the inner sizes differ"),
    ("matmul", ["f32[2,1,3]", "f32[3,3,5]"], "shape", "the batch axes do not broadcast"),
    ("matmul", ["f32[]", "f32[3]"], "shape", "each needs an axis"),
    *[
        ("quantized_matmul", ["i8[2,3]", "u8[3,4]", *args], status, message)
        for *args, status, message in [
            (None, None, {"input": (1, 128)}, "i32", "argument", "128 does not fit in i8"),
            (None, None, {"output": (1, -1)}, "u8", "argument", "-1 does not fit in u8"),
            (None, None, {"second": (math.nan, 0)}, "f32", "argument", "a scale is negative or not finite"),
            (None, None, {"clamp": (5, 4)}, "i8", "argument", "not two levels of i8 in order"),
            (None, None, None, "i16", "dtype", "it gives i8, u8, i32 or a float, not i16"),
            ("i32[3]", None, None, "i8", "shape", "the bias is [3], not [4]"),
            (None, "f32[4]", None, "i32", "argument", "sums of i32 take no scales"),
            (None, "i32[4]", None, "i8", "shape", "the scales are [4], for 4 channels"),
            (None, "i32[4,2]", None, "f32", "dtype", "the scales are i32, not f32"),
        ]
    ],
    ("quantized_add", ["i8[2]", "u8[2]", None], "dtype", "i8 and u8 do not mix"),
    ("quantized_mean", ["i8[0,2]", [0], None], "shape", "a reduced axis is empty"),
    ("quantized_softmax", ["i8[4096]", 0.1, 0], "limit", "above the limit of 4,095"),
    ("matmul", ["f16[2,2]", "bf16[2,2]"], "dtype", "f16 and bf16 do not mix"),
    ("matmul", ["f32[2,32]", "q8_0[32,32]"], "shape", "q8_0 blocks must run along the inner axis"),
    ("conv2d", ["f32[3,8,8]", "f32[4,3,3,3]", None, None], "shape", "x is [3,8,8], not [N,C,H,W]"),
    ("conv2d", ["f32[1,4,8,8]", "f32[4,3,3,3]", None, None], "shape", "the channels do not fit groups = 1"),
    ("conv2d", ["f32[1,3,8,8]", "f32[4,3,3,3]", "f32[3]", None], "shape", "the bias is [3], not [4]"),
    ("conv2d", ["f16[1,1,8,8]", "f32[1,1,3,3]", None, None], "dtype", "f16 and f32 do not mix"),
    ("conv2d", ["f32[1,1,2,8]", "f32[1,1,3,3]", None, None], "shape", "spans 3 but the padded image only 2"),
    (
        "conv2d",
        ["f32[1,1,8,8]", "f32[1,1,3,3]", None, {"padding": (2**32 - 1, 0)}],
        "limit",
        "above 2^31 - 1",
    ),
    ("conv2d", ["i8[1,1,8,8]", "u8[1,1,3,3]", None, None], "dtype", "i8 and u8 do not mix"),
    ("conv2d", ["i8[1,1,8,8]", "i8[1,1,3,3]", "i8[1]", None], "dtype", "i32 and i8 do not mix"),
    ("conv_transpose2d", ["f32[1,4,8,8]", "f32[3,4,3,3]", None, None], "shape", "do not fit groups = 1"),
    ("conv_transpose2d", ["f32[1,4,8,8]", "f32[4,3,3,3]", "f32[3]", {"groups": 2}], "shape", "not [6]"),
    ("conv_transpose2d", ["f32[1,1,0,8]", "f32[1,1,3,3]", None, None], "shape", "which has no pixels"),
    ("conv_transpose2d", ["f32[1,1,2,2]", "f32[1,1,3,3]", None, {"padding": (2, 0)}], "shape", "crops all 4"),
    ("conv_transpose2d", ["f32[1,1,3,3]", "f32[1,1,1,1]", None, {"stride": (2**30, 1)}], "limit", "2^31 - 1"),
    ("max_pool2d", ["f32[1,1,2,8]", 4, 2, {"stride": (2, 2), "ceil_mode": 1}], "shape", "spans 4"),
    ("max_pool2d", ["f32[1,1,8,8]", 0, 2, None], "argument", "the window is empty"),
    (
        "max_pool2d",
        ["f32[1,1,8,8]", 2, 2, {"padding": (2, 0)}],
        "argument",
        "would lie wholly in the padding",
    ),
    ("max_pool2d", ["f32[1,1,8,8]", 2, 2, {"extra_padding": (-1, 0)}], "argument", "the padding is negative"),
    ("attention", ["f32[4]", "f32[3,4]", "f32[3,4]", None, None], "shape", "need two axes, but one is [4]"),
    ("attention", ["f32[2,4]", "f32[3,5]", "f32[3,4]", None, None], "shape", "the last sizes differ"),
    ("attention", ["f32[2,4]", "f32[3,4]", "f32[2,4]", None, None], "shape", "their lengths differ"),
    ("attention", ["f32[6,2,4]", "f32[2,3,4]", "f32[3,3,4]", None, None], "shape", "their heads differ"),
    ("attention", ["f32[3,2,4]", "f32[2,3,4]", "f32[2,3,4]", None, None], "shape", "cannot share 2 of keys"),
    ("attention", ["f32[2,1,2,4]", "f32[3,1,3,4]", "f32[3,4]", None, None], "shape", "[2] and [3] do not"),
    ("attention", ["f32[2,4]", "f32[3,4]", "f32[3,4]", "bool[3,2]", None], "shape", "broadcast to [2,3]"),
    ("attention", ["f32[2,4]", "f32[3,4]", "f32[3,4]", "u8[2,3]", None], "dtype", "the mask is u8"),
    ("attention", ["f16[2,4]", "f32[3,4]", "f16[3,4]", None, None], "dtype", "f16 and f32 do not mix"),
    (
        "attention",
        ["f32[2,4]", "f32[3,4]", "f32[3,4]", None, {"scale": np.inf}],
        "argument",
        "must be finite",
    ),
    ("gather", ["f32[4]", "i64[2]", 0], "dtype", "not i64; cast them to i32"),
    ("gather", ["q4_0[2,32]", "i32[2]", 1], "shape", "would cut a q4_0 block"),
    ("gather", ["f32[2,2,2,2]", "i32[2,2,2,2]", 0], "shape", "rank 7 is above the limit of 6"),
    ("gather_along", ["f32[4,3]", "i32[2]", 0], "shape", "they may differ only on axis 0"),
    (
        "pad",
        ["f32[3]", [3], [0], "pad_reflect", 0],
        "shape",
        "an axis of size 3 is too short to be padded by 3",
    ),
    ("pad", ["f32[3]", [HUGE], [HUGE], "pad_edge", 0], "shape", "is too large to address"),
    ("pad", ["f32[3]", [1, 1], [1, 1], "pad_edge", 0], "shape", "x is [3] but the padding has 2 and 2 sizes"),
    ("pad", ["f32[3]", [1], [1], "pad_constant", "f32[]"], "argument", "the value must be a scalar"),
    ("concatenate", [[], 0, 0], "argument", "there are no tensors"),
    ("concatenate", [["f32[2,3]", "f32[2,4]"], 2, 0], "shape", "[2,3] and [2,4] may differ only on axis 0"),
    ("resize2d", ["f32[0,3]", 2, 2, "nearest"], "shape", "not [...,H,W] with pixels in it"),
    ("resize2d", ["f32[3,3]", 2**24, 2, "bilinear"], "limit", "a side of 16777216 is above the limit"),
    ("resample2d", ["f32[3,3]", 2, 2, {"filter": "sample_nearest"}], "argument", "7 is no filter"),
    ("resample2d", ["f32[3,3]", 2, 2, {"coordinates": 7}], "argument", "7 is no kind of coordinates"),
    ("resample2d", ["f32[3,3]", 2, 2, {"scale": (-1, 1)}], "argument", "a scale is 0, or from 2^-24 to 2^24"),
    ("resample2d", ["f32[3,3]", 2, 2, {"scale": (1, 0.1), "antialias": 1}], "argument", "half a pixel of 3"),
    ("resample2d", ["f32[3,3]", 2, 2, {"region": (0, 0, math.nan, 1)}], "argument", "the region's bounds"),
    ("resample2d", ["f32[3,3]", 2, 2, {"cubic_coefficient": math.inf}], "argument", "must be finite"),
    ("warp", ["f32[3,3]", "f32[2,3]", 2, 2, None], "shape", "not [N,C,H,W] or [C,H,W]"),
    ("warp", ["f32[1,0,3]", "f32[2,3]", 2, 2, None], "shape", "with pixels in it"),
    ("warp", ["f32[1,3,3]", "f32[3,2]", 2, 2, None], "shape", "not [B,2,3] or [B,3,3]"),
    ("warp", ["f32[2,1,3,3]", "f32[3,2,3]", 2, 2, None], "shape", "2 images do not go with a batch of 3"),
    ("warp", ["f32[1,3,3]", "i32[2,3]", 2, 2, None], "dtype", "not i32"),
    ("warp", ["f32[1,3,3]", "f32[2,3]", 1, 1 << 24, None], "limit", "above the limit of 2^24 - 1"),
    ("warp", ["f32[1,3,3]", "f32[2,3]", 2, 2, {"filter": "filter_floor"}], "argument", "5 is no filter"),
    ("grid_sample", ["f32[1,3,3]", "f32[2,2,2]", {"border": 4}], "argument", "4 is no border"),
    ("grid_sample", ["f32[1,3,3]", "f32[2,2,3]", None], "shape", "not [B,H,W,2]"),
    ("roi_align", ["f32[1,3,3]", "f32[2,5]", None, 2, 2, None], "shape", "not [B,4]"),
    ("roi_align", ["f32[1,3,3]", "f32[2,4]", "i32[3]", 2, 2, None], "shape", "the indices are [3], not [2]"),
    ("roi_align", ["f32[0,1,3,3]", "f32[2,4]", "i32[2]", 2, 2, None], "shape", "no image for the boxes"),
    ("roi_align", ["f32[1,3,3]", "f32[2,4]", None, 2, 2, {"sampling_ratio": 129}], "limit", "limit of 128"),
    ("roi_align", ["f32[1,3,3]", "f32[2,4]", None, 2, 2, {"spatial_scale": math.nan}], "argument", "finite"),
    ("resample2d", ["bool[3,3]", 2, 2, None], "dtype", "not bool"),
    ("nv12_to_rgb", ["u8[3,4]", "u8[1,2,2]", "bt601"], "shape", "not [H,W] and [H/2,W/2,2]"),
    ("nv21_to_rgb", ["u8[4,4]", "u8[2,2]", "bt601"], "shape", "not [H,W] and [H/2,W/2,2]"),
    ("i420_to_rgb", ["u8[4,4]", "u8[2,2]", "u8[2,4]", "bt601"], "shape", "u is [2,2] but v is [2,4]"),
    ("i420_to_rgb", ["u8[4,5]", "u8[2,2]", "u8[2,2]", "bt601"], "shape", "each size whole or halved"),
    ("i420_to_rgb", ["u8[4,4]", "u8[2,2]", "i8[2,2]", "bt601"], "dtype", "not i8"),
    ("uyvy_to_rgb", ["u8[2,4]", "bt601"], "shape", "not [H,W,2] with an even W"),
    ("yuyv_to_rgb", ["u8[2,3,2]", "bt601"], "shape", "not [H,W,2] with an even W"),
]


@pytest.fixture
def cx():
    """Core refuses before any device is asked. The table is small, so that a leak would fill it."""
    with Context(threads=1, limits={"tensors": 16}) as context:
        yield context


def made(cx, arg):
    if isinstance(arg, list):
        return [made(cx, part) for part in arg]
    match = isinstance(arg, str) and re.fullmatch(r"(\w+)\[(.*)\]", arg)
    return cx.zeros(match[1], [int(size) for size in match[2].split(",") if size]) if match else arg


def refusal(call):
    with pytest.raises(TensorError) as caught:
        call()
    return caught.value.status, str(caught.value)


@pytest.mark.parametrize(("name", "args", "status", "words"), REFUSALS, ids=[row[0] for row in REFUSALS])
def test_refusal(cx, name, args, status, words):
    call = cx.bind(name, NEW, *made(cx, args))
    for _ in range(20):
        found, message = refusal(call)
        assert found == status and message.startswith(f"{name}: ") and words in message


def test_a_refused_op_leaves_its_destination(cx):
    values = np.arange(16, dtype=np.float32).reshape(4, 4)
    x, half = cx.tensor(values), cx.full("f32", [2, 4], -1.0)
    unwritten, top = cx.empty("f32", [2, 4]), cx.slice(x, 0, 0, 2, 1)
    calls = [
        ("overlap", cx.bind("add", x, x, cx.transpose(x, 0, 1))),
        ("overlap", cx.bind("matmul", x, x, x)),
        ("overlap", cx.bind("fill", cx.broadcast(x, [2, 4, 4]), 0)),
        ("overlap", cx.bind("concatenate", x, [half, top], 2, 0)),
        ("unwritten", cx.bind("concatenate", x, [half, unwritten], 2, 0)),
        ("shape", cx.bind("relu", x, half)),
        ("dtype", cx.bind("less", x, x, 3.0)),
        ("dtype", cx.bind("copy", x, made(cx, "i32[4,4]"))),
        ("shape", cx.bind("scatter", x, made(cx, "i32[3]"), half, 0)),
        ("argument", cx.bind("scatter_reduce", x, made(cx, "i32[4,4]"), 1.0, 0, 4)),
        ("shape", cx.bind("scatter_along", x, made(cx, "i32[3,3]"), 1.0, 0)),
    ]
    for status, call in calls:
        assert refusal(call)[0] == status
        np.testing.assert_array_equal(cx.numpy(x), values)


def test_a_view_may_not_cut_a_block(cx):
    blocks = made(cx, "q8_0[2,64]")
    assert cx.numpy(cx.slice(blocks, 1, 32, 64, 1)).shape == (2, 32)
    for start, stop, step in [(1, 33, 1), (0, 16, 1), (0, 64, 2)]:
        assert refusal(cx.bind("slice", blocks, 1, start, stop, step)) == (
            "shape",
            "slice: the view would cut a q8_0 block",
        )


def test_every_op_has_cases_for_its_documented_types():
    assert declared_ops() == set(OPS)
    assert documented_types() == {name: set(op.dtypes) for name, op in OPS.items()}


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if set(LANES + WIDE) - set(op.dtypes)])
def test_other_types_are_refused(cx, name):
    model = "i16" if "i16" in OPS[name].dtypes else OPS[name].dtypes[0]
    case = next(case for case in cases_of(name, model) if size_of(case) > 1)
    for dtype in set(LANES + WIDE) - set(OPS[name].dtypes):

        def retyped(arg, dtype=dtype):
            if is_tensor(arg):
                return cx.zeros(dtype if dtype_of(arg) == model else dtype_of(arg), arg.shape)
            return dtype if arg == model else arg

        with cx.scope():
            destination = NEW if case.before is None else retyped(case.before)
            assert refusal(cx.bind(name, destination, *map(retyped, case.args)))[0] == "dtype", dtype


def test_every_status_is_named_as_in_the_header():
    constants = library().constants.items()
    names = {code: name.removeprefix("error_") for name, code in constants if name.startswith("error_")}
    expected = {**names, 0: "ok", -1: "unknown", max(names) + 1: "unknown"}
    assert {code: library().c.tensor_status_name(code).decode() for code in expected} == expected
