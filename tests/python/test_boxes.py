"""Non-maximum suppression at a detector's sizes, its count, and what fuses with it."""

import harness
import numpy as np
import pytest
from binding import NEW, TensorError
from cases import boxes
from values import narrow


@pytest.mark.parametrize(
    ("rows", "count", "objects", "most", "least"),
    [
        (1, 25200, 12, 300, -1.0),
        (1, 25200, 400, 300, 0.9),
        (5, 8400, 40, 100, 0.25),
        (1, 2049, 2000, 2100, -1.0),
    ],
)
def test_many_boxes(cx, rows, count, objects, most, least):
    rng = np.random.default_rng(count)
    corners, classes = boxes.crowded(rng, "f32", (count,), objects=objects), rng.integers(2, size=count)
    scores = narrow(rng.random((rows, count)), "f32")
    # Whole tiles have no candidates.
    scores[:, 1000:3100] -= 1
    case = boxes.case(corners, scores, narrow(classes, "i32"), most, 0.45, least)
    harness.run(cx, "non_max_suppression", case, ["offset"], None)


def test_a_replay_counts_each_frames_boxes_and_fuses_their_scores(cx):
    rng = np.random.default_rng(0)
    corners = boxes.crowded(rng, "f32", (896,))
    scores, count, held = cx.zeros("f32", [3, 896]), cx.empty("i32", [3]), cx.tensor(corners)

    def build():
        cx.scope_begin()
        doubled = cx.mul(NEW, scores, 2.0)
        kept = cx.non_max_suppression(NEW, held, doubled, None, 8, 0.3, 1.0, boxes.CORNERS, count)
        cx.scope_end([kept], 1)
        return [kept]

    recording, (kept,) = cx.record(build)
    assert cx.query("recording_summary", "summary", recording).launches == 2
    for highest in ([1, 0.502, 0], [0, 0, 1]):
        frame = narrow(rng.random((3, 896)) * np.array(highest)[:, None], "f32")
        cx.write(scores, frame, frame.nbytes)
        cx.replay(recording)
        expected = boxes.case(corners, frame, None, 8, 0.3, 0.5).expected
        harness.compare(cx.numpy(kept), expected)
        harness.compare(cx.numpy(count), narrow((expected >= 0).sum(1), "i32"))
    cx.release_recording(recording)


def test_no_results_count_as_none(cx):
    corners, scores, count = cx.zeros("f32", [5, 4]), cx.zeros("f32", [5]), cx.full("i32", [], 7)
    cx.non_max_suppression(NEW, corners, scores, None, 0, 0.5, -1.0, boxes.CORNERS, count)
    assert cx.numpy(count) == 0


def test_a_bad_count_leaves_the_indices(cx):
    corners, scores, kept = cx.zeros("f32", [5, 4]), cx.zeros("f32", [2, 5]), cx.full("i32", [2, 3], 7)
    repeated = cx.broadcast(cx.zeros("i32", []), [2])
    counts = [cx.zeros("f32", [2]), cx.zeros("i32", [3]), cx.select(kept, 1, 0), repeated]
    for count, status in zip(counts, ["dtype", "shape", "overlap", "overlap"], strict=True):
        with pytest.raises(TensorError) as caught:
            cx.non_max_suppression(kept, corners, scores, None, 3, 0.5, -1.0, boxes.CORNERS, count)
        assert caught.value.status == status
        assert (cx.numpy(kept) == 7).all()
