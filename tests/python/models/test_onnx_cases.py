"""What ONNX's own tests leave out, against ONNX Runtime."""

import numpy as np
import pytest
from graphs import onnx_runtime, single
from model import Model, assert_near
from onnx_cases import CASES, floats


@pytest.mark.parametrize("name", CASES)
def test_case(cx, name):
    source, arrays = CASES[name]
    expected = onnx_runtime(source)(*arrays)
    tolerance = 1e-3 if expected[0].dtype == np.float16 else 1e-5
    with Model(cx, source) as model:
        assert_near(model(*arrays), expected, tolerance)
        assert_near(model.recorded(*arrays)[0], expected, tolerance)


def test_an_index_out_of_range_on_any_axis_reads_0_and_stores_nothing(cx):
    x, indices = np.arange(1, 10, dtype=np.float32).reshape(3, 3), [[0, 4], [-4, 0], [1, -4], [-1, -2]]
    with Model(cx, single("GatherND", x, indices)) as model:
        assert model(x)[0].tolist() == [0, 0, 0, 8]
    with Model(cx, single("GatherND", x, [[-4], [3]])) as model:
        assert model(x)[0].tolist() == [[0, 0, 0]] * 2
    with Model(cx, single("ScatterND", x, indices, np.zeros(4, np.float32))) as model:
        np.testing.assert_array_equal(model(x)[0], np.where(x == 8, 0, x))


def test_a_sequence_has_more_steps_than_the_engine_has_handles(cx):
    x = floats(70_000, 1, 2)
    source = single("RNN", x, floats(1, 2, 2), floats(1, 2, 2) / 4, hidden_size=2)
    with Model(cx, source) as model:
        assert_near(model(x), onnx_runtime(source)(x), 1e-5)
