"""Every op against its oracle, over types, layouts and sizes: eager, recorded and fused."""

import math

import efforts
import fused
import harness
import pytest
from binding import TensorError
from cases import OPS

# A chain that fuses less would build a kernel for nearly every op.
FEWEST_OPS_PER_KERNEL = 4


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    devices = {device: "full" if device == "host" else option.effort for device in option.device}
    if metafunc.function is test_op:
        rows = [
            (device, name, dtype)
            for device, effort in devices.items()
            for name in OPS
            for dtype in efforts.types_of(name, effort)
        ]
        metafunc.parametrize(("device", "name", "dtype"), rows)
    else:
        rows = [
            (device, dtype) for device, effort in devices.items() for dtype in efforts.fused_types(effort)
        ]
        metafunc.parametrize(("device", "dtype"), rows)


def title(name, case):
    return f"{name}({', '.join(map(harness.describe, case.args))})"


def report(failures, count):
    assert count > 0
    if failures:
        pytest.fail("\n".join([f"{len(failures)} of {count} runs failed", *failures[:4]]), pytrace=False)


def test_op(cx, name, dtype, effort):
    failures, runs = [], list(efforts.runs(name, dtype, effort))
    for case, layouts, recorded in runs:
        try:
            harness.run(cx, name, case, layouts, recorded)
        except (AssertionError, TensorError) as error:
            how = f"{'/'.join(layouts[:3])}, {f'recorded ({recorded})' if recorded else 'eager'}"
            failures.append(f"{title(name, case)} {how}: {error}")
    report(failures, len(runs))


def test_elementwise_ops_fused(cx, dtype):
    failures, count = [], 0
    for chain in fused.chains(dtype):
        launches, results = fused.run(cx, chain, dtype)
        assert 1 <= launches <= math.ceil(len(chain) / FEWEST_OPS_PER_KERNEL)
        count += len(results)
        for name, case, actual in results:
            try:
                harness.compare(actual, case.expected, case.slack)
            except AssertionError as error:
                failures.append(f"{title(name, case)}: {error}")
    report(failures, count)
