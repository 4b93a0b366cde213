"""The numbers that tensor libraries are known to get wrong, with results written out."""

import ctypes
import math

import numpy as np
import pytest
from binding import NEW
from cases.elementwise import philox
from values import exact, narrow

NAN, INT_MIN, INT_MAX = math.nan, -(2**31), 2**31 - 1


def f32(values):
    return narrow(values, "f32")


def i32(values):
    return narrow(values, "i32")


KNOWN = {
    "f16 mean": ("mean", [narrow(np.full((112, 112), 10), "f16"), ()], 10),
    "f16 sum": ("sum", [narrow(np.ones(4096), "f16"), ()], 4096),
    "bf16 sum": ("sum", [narrow(np.ones(4096), "bf16"), ()], 4096),
    "f16 product of vectors": ("matmul", [narrow(np.ones(4096), "f16")] * 2, 4096),
    "u8 sum": ("sum", [narrow(np.full(1000, 255), "u8"), ()], 255000),
    "long sum": ("sum", [f32(np.ones((2, 70001))), (1,)], [70001] * 2),
    "long product": ("product", [f32(np.r_[np.ones(70000), 3]), ()], 3),
    "long running sum": ("cumsum", [i32(np.ones(70001)), 0], np.arange(1, 70002)),
    "long inner axis": (
        "matmul",
        [f32(np.ones((9, 70001))), f32(np.ones((70001, 9)))],
        np.full((9, 9), 70001),
    ),
    "tanh": ("tanh", [f32([1000, -1000, NAN])], [1, -1, NAN]),
    "sigmoid": ("sigmoid", [f32([1000, -1000, NAN])], [1, 0, NAN]),
    "softmax": ("softmax", [f32([1000, 1000]), 0], [0.5, 0.5]),
    "max with NaN": ("max", [f32([1, NAN, 2]), ()], NAN),
    "argmax with NaN": ("argmax", [f32([1, NAN, 2]), ()], 1),
    "float division": ("div", [f32([1, -1, 0]), 0.0], [math.inf, -math.inf, NAN]),
    "integer division": ("div", [i32([1, INT_MIN, -7]), i32([0, -1, 2])], [0, INT_MIN, -4]),
    "cast": ("cast", [f32([3e9, -3e9, NAN, -1.9]), "i32"], [INT_MAX, INT_MIN, 0, -1]),
    "empty sum": ("sum", [f32(np.zeros((0, 3))), (0,)], [0, 0, 0]),
    "empty inner axis": ("matmul", [f32(np.zeros((2, 0))), f32(np.zeros((0, 3)))], np.zeros((2, 3))),
}


@pytest.mark.parametrize("title", KNOWN)
def test_known_result(cx, title):
    name, args, expected = KNOWN[title]
    result = getattr(cx, name)(NEW, *(cx.tensor(arg) if isinstance(arg, np.ndarray) else arg for arg in args))
    np.testing.assert_array_equal(
        exact(cx.numpy(result)).astype(float), np.array(expected, float), strict=True
    )


@pytest.mark.parametrize("repeats", [1, 200])
def test_squares_that_overflow_are_no_variance_of_zero(cx, repeats):
    x = cx.tensor(f32(np.tile([1e30, 2e30, 4e30, 3.3e30, 7e29], repeats)))
    normalized = cx.numpy(cx.layer_norm(NEW, x, None, None, 1e-5))
    assert (np.isnan(normalized) | (normalized == 0)).all()
    assert not np.isfinite(cx.numpy(cx.variance(NEW, x, (0,), 0)))
    assert not (np.abs(cx.numpy(cx.rms_norm(NEW, x, None, 1e-5))) > 0).any()


@pytest.mark.parametrize("k", [1, 2, 40000])
def test_matmul_keeps_its_stated_bound(cx, k):
    rng = np.random.default_rng(1)
    a, b = f32(rng.uniform(1, 1.1, (20, k))), f32(rng.uniform(1, 1.1, (k, 20)))
    # The worst case of a plain sum: each later term is just too small to change the first.
    a[0], b[:, 0] = np.r_[1, np.full(k - 1, 5.9e-8)], 1
    result = cx.numpy(cx.matmul(NEW, cx.tensor(a), cx.tensor(b)))
    np.testing.assert_allclose(exact(result), exact(a) @ exact(b), min(k * 6e-8, 2e-3))


def test_a_q4_block_of_negative_zeros_has_ggmls_scale(cx):
    block = cx.numpy(cx.cast(NEW, cx.tensor(f32(np.full(32, -0.0))), "q4_0"))
    assert block.raw.tobytes() == b"\x00\x80" + b"\x88" * 16


def test_nearest_resize_divides_exactly(cx):
    """With the ratio in a float, as PyTorch has it, some pixels would be their neighbours."""
    columns = np.arange(82)
    assert np.any(np.floor(f32(columns) * f32(2 / 82)) != columns * 2 // 82)
    resized = cx.resize2d(NEW, cx.tensor(narrow([[0, 1]], "u8")), 1, 82, "nearest")
    np.testing.assert_array_equal(cx.numpy(resized)[0], columns * 2 // 82)


def test_each_element_at_a_repeated_index_gets_one_of_its_values(cx):
    values = f32(np.arange(300 * 200).reshape(300, 200))
    target = cx.scatter(cx.zeros("f32", [2, 200]), cx.tensor(i32(np.ones(300))), cx.tensor(values), 0)
    untouched, stored = cx.numpy(target)
    assert not untouched.any()
    assert (values == stored).any(0).all()


def test_a_long_scattered_sum_keeps_its_digits(cx):
    """Added plainly in f32, these would be off by 3 parts in 10,000."""
    indices, tenths = cx.tensor(i32(np.arange(70000) % 2)), cx.tensor(f32(np.full(70000, 0.1)))
    sums = cx.scatter_reduce(cx.zeros("f32", [3]), indices, tenths, 0, "combine_add")
    np.testing.assert_allclose(cx.numpy(sums), [3500, 3500, 0], 1e-6)


def test_a_crop_saturates_its_outside_value(cx):
    crop = {"filter": "filter_floor", "coordinates": "coordinates_crop_and_resize", "region": (0, 0, 0, 2)}
    x = cx.tensor(narrow([[5, 6]], "i8"))
    for outside, expected in [(-1e9, -128), (2.5, 2), (300.0, 127), (NAN, 0)]:
        row = cx.resample2d(NEW, x, 1, 3, {**crop, "outside": outside})
        assert cx.numpy(row).tolist() == [[5, 6, expected]]


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_scalar_powers_keep_the_special_cases(cx, device, effort, dtype):
    edges = [0.0, -0.0, 1, -1, math.inf, -math.inf, NAN, 3e38, -1e19, 1e-19, -1e-30]
    x = narrow(np.r_[edges, np.geomspace(1e-4, 1e4, 101) * (-1) ** np.arange(101)], dtype)
    exponents = [0.5, -0.5, -7, 2, 1, -1, -2, 3, 4, 5, 6, 7, 8, -8, 9, 0, 1.5]
    # NumPy's own takes a square root for 0.5, whatever the special cases.
    c_pow = ctypes.CFUNCTYPE(*[ctypes.c_double] * 3)(("pow", ctypes.CDLL("libm.so.6")))
    # On a device, each is a kernel.
    for exponent in exponents if device == "host" or effort == "full" else exponents[:3]:
        expected = exact(narrow(np.array([c_pow(base, exponent) for base in exact(x)]), dtype))
        found = exact(cx.numpy(cx.pow(NEW, cx.tensor(x), float(exponent))))
        bounds = (4e-6, 1e-37) if dtype == "f32" else (1e-3, 1e-7)
        np.testing.assert_allclose(found, expected, *bounds, err_msg=str(exponent))
        assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all(), exponent


def test_a_square_is_one_multiplication(cx):
    x = cx.tensor(f32([1, 2, 3]))
    recording, _ = cx.record(lambda: [cx.pow(NEW, x, 2.0)])
    assert "pow {mul} on" in cx.text("format_recording", recording, "as_text")
    cx.release_recording(recording)


BINARY = ["pow", "remainder", "div"]
# Each group fuses into one kernel. A type stands for a cast to it and back.
LANE_GROUPS = {
    "transcendental": ["sin", "cos", "exp", "log", "tanh", "erf"],
    "more transcendental": ["tan", "atan", "sinh", "asinh", "expm1", "log1p"],
    "rounding": ["sqrt", "rsqrt", "floor", "ceil", "round", "abs", "hard_swish"],
    "binary and casts": [*BINARY, "f16", "i32"],
}


@pytest.mark.parametrize("group", LANE_GROUPS)
def test_no_lane_disturbs_its_neighbours(cx, group):
    names, rng = LANE_GROUPS[group], np.random.default_rng(1)
    odd = f32([1e4, 2**23, -1e20, 3e38, math.inf, -math.inf, NAN, 1e-42, 0])
    usual = f32(rng.permutation(np.geomspace(1e-9, 80, 256)) * rng.choice([1, 1, 1, -1], 256))
    # The usual values, each odd value alone, and each odd value among the usual ones, in every lane.
    is_odd = np.arange(256) % 17 == 0
    rows = np.vstack([usual, np.repeat(odd[:, None], 256, 1), np.where(is_odd, odd[:, None], usual)])
    stack = np.tile(rows, (len(names), 1, 1))
    x, y = cx.tensor(stack), cx.tensor(stack * f32(0.37))
    picks = [cx.tensor(np.indices(stack.shape)[0] == number) for number in range(len(names))]

    def apply(name):
        if name in ("f16", "i32"):
            return cx.cast(NEW, cx.cast(NEW, x, name), "f32")
        return getattr(cx, name)(NEW, *([x, y] if name in BINARY else [x]))

    def each_on_its_plane():
        result = x
        for name, pick in zip(names, picks, strict=True):
            result = cx.where(NEW, pick, apply(name), result)
        return [result]

    recording, [result] = cx.record(each_on_its_plane)
    cx.replay(recording)
    cx.release_recording(recording)
    for name, plane in zip(names, cx.numpy(result), strict=True):
        alone, among = np.split(plane[1:], 2)
        np.testing.assert_array_equal(among, np.where(is_odd, alone, plane[0]), err_msg=name)
        if name in ("sin", "cos", "tan"):
            with np.errstate(invalid="ignore"):
                np.testing.assert_allclose(plane, getattr(np, name)(exact(rows)), 1e-6, 1e-7)


def test_gelu_is_about_zero_far_below_zero(cx):
    assert abs(cx.numpy(cx.gelu(NEW, cx.tensor(f32([-13.24]))))[0]) < 1e-6


def test_the_philox_oracle_gives_the_published_words():
    assert philox(0, 0, 0) == 0xFF1DAE59
    assert philox(0x243F6A88, 0x85A308D3, 0x13198A2E) == 0xDD7CE038


def test_an_offset_continues_a_stream(cx):
    whole, rest = (cx.numpy(cx.uniform(NEW, "f32", [100 - start], 0.0, 1.0, 5, start)) for start in (0, 37))
    np.testing.assert_array_equal(rest, whole[37:])


def test_seeds_that_differ_only_past_32_bits_give_other_streams(cx):
    first, second = (cx.numpy(cx.uniform(NEW, "f32", [100], 0.0, 1.0, seed, 0)) for seed in (5, 5 + 2**32))
    assert not np.any(first == second)


def test_normal_numbers_have_a_normal_distribution(cx):
    values = np.sort(cx.numpy(cx.normal(NEW, "f32", [20000], 0.0, 1.0, 1, 0)))
    below = (1 + np.vectorize(math.erf)(values / math.sqrt(2))) / 2
    # Kolmogorov and Smirnov's bound, at a significance of 1%.
    assert np.abs(below - np.arange(values.size) / values.size).max() < 1.63 / math.sqrt(values.size)


def test_a_replay_reads_its_seed_and_position_anew(cx):
    seed, start = cx.tensor(narrow([1], "u32")), cx.tensor(i32([0]))
    recording, (noise, positions) = cx.record(
        lambda: [cx.uniform(NEW, "f32", [8], 0.0, 1.0, seed, 0), cx.arange(NEW, "i32", 3, start, 1)]
    )
    for value in (4, 9):
        cx.fill(seed, value)
        cx.fill(start, value)
        cx.replay(recording)
        np.testing.assert_array_equal(cx.numpy(noise), f32(philox(np.arange(8), 0, value) / 2**32))
        assert cx.numpy(positions).tolist() == [value, value + 1, value + 2]
    cx.release_recording(recording)


@pytest.mark.parametrize(
    ("name", "args"), [("add", [1.0]), ("softmax", [-1]), ("cumsum", [0]), ("rms_norm", [None, 0.1])]
)
def test_in_place_gives_the_same_result(cx, name, args):
    x = cx.tensor(f32(np.random.default_rng(1).standard_normal((70, 757))))
    expected = cx.numpy(getattr(cx, name)(NEW, x, *args))
    np.testing.assert_array_equal(cx.numpy(getattr(cx, name)(x, x, *args)), expected)
