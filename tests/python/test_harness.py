"""The harness notices what it is there to notice."""

import math
from dataclasses import replace

import efforts
import fused
import harness
import numpy as np
import pytest
from cases import OPS, cases_of
from cases.elementwise import FUSIBLE
from values import is_float


@pytest.mark.parametrize("error", [1e-4, np.nan])
def test_one_wrong_element_fails(cx, error):
    case = cases_of("add", "f32")[0]
    expected = case.expected.copy()
    expected[4, 6] *= 1 + error
    with pytest.raises(AssertionError, match=r"1 of 35 are wrong: \[4, 6\]"):
        harness.run(cx, "add", replace(case, expected=expected), ["stepped"], None)


def test_a_write_beside_the_view_fails(cx):
    placed = harness.Placed(cx, np.zeros(5, np.float32), "stepped", harness.OUTPUT_GUARD)
    cx.fill(cx.view(placed.storage, {"dtype": "f32", "shape": [1], "offset_bytes": 4 * placed.first + 4}), 0)
    with pytest.raises(AssertionError, match="4 guard bytes changed"):
        placed.result()


def lane_of(dtype):
    return "float" if is_float(dtype) else "signed" if dtype[0] == "i" else "unsigned"


def test_the_least_effort_runs_every_op_and_each_lane_of_an_elementwise_one():
    ran = {
        (name, dtype)
        for name in OPS
        for dtype in efforts.types_of(name, "quick")
        if any(math.prod(case.expected.shape) for case, _, _ in efforts.runs(name, dtype, "quick"))
    }
    for dtype in efforts.fused_types("quick"):
        ran |= {(name, dtype) for chain in fused.chains(dtype) for name in chain}
    assert set(OPS) - {name for name, _ in ran} == set()
    lanes = {(name, lane_of(dtype)) for name in FUSIBLE for dtype in OPS[name].dtypes}
    assert lanes - {(name, lane_of(dtype)) for name, dtype in ran} == set()
