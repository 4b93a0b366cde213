"""Non-maximum suppression, against ONNX Runtime."""

import numpy as np
from onnx import TensorProto, helper
from values import FLOATS, exact, narrow

from . import onnx_oracle
from .table import Case, op

CORNERS, CENTER_SIZE = "box_corners", "box_center_size"


def kept_by_onnx_runtime(boxes, scores, most, iou_threshold, score_threshold, form):
    """The rows `[image, class, box]` for boxes `[N,n,4]` and scores `[N,C,n]`."""
    limits = [
        helper.make_tensor(name, kind, [1], [value])
        for name, kind, value in [
            ("most", TensorProto.INT64, most),
            ("iou", TensorProto.FLOAT, iou_threshold),
            ("score", TensorProto.FLOAT, score_threshold),
        ]
    ]
    nodes = [
        helper.make_node(
            "NonMaxSuppression",
            ["boxes", "scores", "most", "iou", "score"],
            ["rows"],
            center_point_box=int(form == CENTER_SIZE),
        ),
        helper.make_node("Cast", ["rows"], ["y"], to=TensorProto.FLOAT),
    ]
    feed = {"boxes": np.array(boxes, np.float32), "scores": np.array(scores, np.float32)}
    return onnx_oracle.session(nodes, dict.fromkeys(feed), ["y"], limits).run(None, feed)[0].astype(int)


def case(boxes, scores, classes, most, iou_threshold, score_threshold, form=CORNERS):
    labels = np.zeros(scores.shape[-1], int) if classes is None else classes
    *batch, count = shape = np.broadcast_shapes(boxes.shape[:-1], scores.shape, labels.shape)
    expected = np.full((*batch, most), -1, np.int32)
    if count and expected.size:
        rows = np.broadcast_to(exact(scores), shape).reshape(-1, count)
        labels = np.broadcast_to(labels, shape).reshape(-1, 1, count)
        # ONNX has a score for each class, and lists the classes one after the other.
        by_class = np.where(labels == np.unique(labels)[:, None], rows[:, None], -np.inf)
        corners = np.broadcast_to(exact(boxes), (*shape, 4)).reshape(-1, count, 4)
        kept = kept_by_onnx_runtime(corners, by_class, most, iou_threshold, score_threshold, form)
        for row, results in enumerate(expected.reshape(-1, most)):
            own = kept[kept[:, 0] == row, 2]
            best = own[np.lexsort((own, -rows[row, own]))][:most]
            results[: len(best)] = best
    return Case((boxes, scores, classes, most, iou_threshold, score_threshold, form, None), expected)


def crowded(rng, dtype, shape, form=CORNERS, objects=12):
    """Boxes as a detector gives them: many around each object. Their corners are in any order."""
    places = np.concatenate([rng.uniform(0, 20, (objects, 2)), rng.uniform(2, 6, (objects, 2))], 1)
    boxes = places[rng.integers(objects, size=shape)] + rng.normal(0, 0.4, (*shape, 4))
    if form == CORNERS:
        centres, reach = boxes[..., :2], boxes[..., 2:] * rng.choice([-0.5, 0.5], (*shape, 2))
        boxes = np.concatenate([centres - reach, centres + reach], -1)
    return narrow(boxes, dtype)


def scores_of(rng, dtype, shape):
    """Some are equal, also to a threshold of 0.25, and some are -0."""
    return narrow(np.rint(rng.uniform(-0.5, 1, shape) * 64) / 64, dtype)


# Each row: the shapes of the boxes without their last axis, and of the scores; the classes' type and shape;
# and the other arguments.
ROWS = [
    ((2, 45), (2, 45), ("i32", (2, 45)), 20, 0.4, 0.25, CORNERS),
    ((1100,), (3, 1100), ("i32", (1100,)), 300, 0.5, -np.inf, CENTER_SIZE),
    ((2, 1, 33), (3, 33), None, 40, 0.3, 0.0, CENTER_SIZE),
    ((896,), (896,), None, 8, 0.3, 0.5, CORNERS),
    ((3, 17), (17,), ("u8", (2, 1, 17)), 3, 0.1, -1.0, CORNERS),
    ((1,), (1,), None, 1, 0.5, -1.0, CORNERS),
    ((20,), (20,), None, 4, 0.5, np.inf, CORNERS),
    ((2, 0), (0,), None, 3, 0.5, 0.0, CORNERS),
    ((0, 5), (5,), None, 3, 0.5, 0.0, CORNERS),
    ((5,), (2, 5), None, 0, 0.5, 0.0, CORNERS),
    ((2, 1, 2, 1, 6), (3, 1, 2, 6), None, 4, 0.2, 0.0, CORNERS),
]


@op("non_max_suppression", FLOATS)
def non_max_suppression(rng, dtype):
    for boxes, scores, classes, *rest in ROWS:
        classes = classes and narrow(rng.integers(3, size=classes[1]) * 100, classes[0])
        yield case(crowded(rng, dtype, boxes, rest[-1]), scores_of(rng, dtype, scores), classes, *rest)
    # On a coarse grid, many boxes are empty or equal, and many an IoU rounds to exactly the threshold.
    for threshold in (0.0, 0.2, 1 / 3, 0.5, 0.6, 1.0):
        boxes = narrow(rng.integers(6, size=(70, 4)), dtype)
        yield case(boxes, scores_of(rng, dtype, (70,)), None, 70, threshold, -1.0)
    for form in (CORNERS, CENTER_SIZE):
        boxes, scores = exact(crowded(rng, dtype, (90,), form, 3)), exact(scores_of(rng, dtype, (90,)))
        for values, share in [(boxes, 0.08), (scores, 0.2)]:
            odd = rng.choice([np.nan, np.inf, -np.inf, -3, 1e30], values.shape)
            np.copyto(values, odd, where=rng.random(values.shape) < share)
        yield case(narrow(boxes, dtype), narrow(scores, dtype), None, 60, 0.1, -np.inf, form)
