"""The harness notices what it is there to notice."""

from dataclasses import replace

import harness
import numpy as np
import pytest
from cases import cases_of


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
