"""What ONNX's own tests leave out, against ONNX Runtime."""

import numpy as np
import pytest
from graphs import onnx_runtime, single
from model import Model, assert_near
from onnx_cases import CASES, LAST, floats


@pytest.mark.parametrize("name", CASES)
def test_case(cx, name):
    source, arrays = CASES[name]
    expected = onnx_runtime(source)(*arrays)
    tolerance = 1e-3 if expected[0].dtype == np.float16 else 1e-5
    with Model(cx, source) as model:
        assert_near(model(*arrays), expected, tolerance)
        assert_near(model.recorded(*arrays)[0], expected, tolerance)


@pytest.mark.parametrize(
    ("most", "thresholds", "is_centred"),
    [(LAST, [0.2, 0.5], 0), (LAST, [1], 1), (4, [0.2], 1), (4, [0.2, 9], 0), (0, [], 0)],
)
def test_suppression_lists_the_boxes_of_each_image_and_class(cx, most, thresholds, is_centred):
    rng = np.random.default_rng(3)
    boxes, scores = np.float32(rng.normal(1, 1, (2, 50, 4))), np.float32(rng.normal(0, 1, (2, 3, 50)))
    scores[0, 1, 7] = -np.inf
    settings = [most], *np.float32(thresholds)[:, None]
    source = single("NonMaxSuppression", boxes, scores, *settings, center_point_box=is_centred)
    with Model(cx, source) as model:
        assert_near(model(boxes), onnx_runtime(source)(boxes), 0)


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
