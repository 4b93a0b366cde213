"""Every op against its oracle, over types, layouts and sizes, at once and recorded."""

import zlib

import harness
import pytest
from binding import TensorError
from cases import OPS, cases_of
from harness import LAYOUTS

# One op, and a type, for each kind of kernel.
QUICK = {
    "add": ["f32", "u8"], "gelu": ["f16"], "where": ["bf16"], "copy": ["f32"], "cast": ["q8_0"], "fill": ["i64"],
    "uniform": ["f32"], "sum": ["f32"], "variance": ["f32"], "argmax": ["f16"], "softmax": ["f32"],
    "layer_norm": ["f32"], "cumsum": ["i32"], "top_k": ["f32"], "matmul": ["f32", "q4_0"], "conv2d": ["f32"],
    "max_pool2d": ["f32"], "gather": ["q8_0"], "scatter": ["f32"], "pad": ["i16"], "resize2d": ["u8"],
}  # fmt: skip
QUICK_ELEMENTS = 9000


def turn_of(*words):
    return zlib.crc32(" ".join(words).encode())


def chosen_types(name, effort):
    """For standard effort: those of quick effort, and one type of each kind that has its own code."""
    if effort != "standard":
        return OPS[name].dtypes if effort == "full" else QUICK.get(name, [])
    kinds = {}
    for dtype in OPS[name].dtypes:
        kind = (
            "wide" if dtype.endswith("64") else {"b": "f" if dtype == "bf16" else "u"}.get(dtype[0], dtype[0])
        )
        kinds.setdefault(kind, []).append(dtype)
    quick = QUICK.get(name, [])
    return quick + [own[turn_of(name) % len(own)] for own in kinds.values() if not set(own) & set(quick)]


def pytest_generate_tests(metafunc):
    effort = metafunc.config.getoption("effort")
    rows = [
        (device, name, dtype)
        for device in metafunc.config.option.device
        for name in OPS
        for dtype in chosen_types(name, "full" if device == "host" else effort)
    ]
    metafunc.parametrize(("device", "name", "dtype"), rows)


def scalars(case):
    return [isinstance(arg, int | float) for arg in case.args]


def runs(name, dtype, effort):
    """Each case to run, with its tensors' layouts and whether it is recorded."""
    cases, turn = cases_of(name, dtype), turn_of(name, dtype)
    central = dtype in QUICK.get(name, [])
    for number, case in enumerate(cases):
        if effort == "quick" and harness.size_of(case) > QUICK_ELEMENTS:
            continue
        # Each place of a scalar makes another kernel, which the central ops cover.
        if effort == "standard" and not central and scalars(case) != scalars(cases[0]):
            continue
        rotated = [LAYOUTS[(turn + number + k) % len(LAYOUTS)] for k in range(len(LAYOUTS))]
        if effort == "full":
            eager = [[layout] for layout in LAYOUTS] + [rotated]
            recorded = [(["packed"], "constant"), (rotated, "variable")]
        elif effort == "standard" and central:
            eager = [["packed"], ["offset"], rotated]
            recorded = [(rotated[:1], "constant")] * (number % 4 == 2)
        else:
            eager = [["offset"], ["stepped"]] if central else [[LAYOUTS[turn % len(LAYOUTS)]]]
            recorded = [(["channels_last"], "constant")] * (central and number == 2)
        yield from ((case, layouts, None) for layouts in eager)
        yield from ((case, layouts, mode) for layouts, mode in recorded)


def test_op(cx, name, dtype, effort):
    failures, count = [], 0
    for case, layouts, recorded in runs(name, dtype, effort):
        count += 1
        try:
            harness.run(cx, name, case, layouts, recorded)
        except (AssertionError, TensorError) as error:
            how = f"{'/'.join(layouts[:3])}, {f'recorded ({recorded})' if recorded else 'eager'}"
            failures.append(f"{name}({', '.join(map(harness.describe, case.args))}) {how}: {error}")
    assert count > 0
    if failures:
        pytest.fail("\n".join([f"{len(failures)} of {count} runs failed", *failures[:4]]), pytrace=False)
