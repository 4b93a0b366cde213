"""A saved trace is the JSON that Perfetto reads, with a track for each kind of work."""

import json

import numpy as np
from binding import NEW, Context


def test_the_trace_has_a_named_track_for_each_kind_of_work(device, tmp_path):
    with Context("host") as cx:
        if device == "opencl":
            cx.use(cx.opencl_open({"force_copies": 1}))
        x = cx.tensor(np.ones(1000, np.float32))
        cx.profile_begin(None)
        cx.numpy(cx.add(NEW, x, x))
        cx.profile_end(None)
        cx.save_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    spans = [
        (tracks[event["tid"]], event["name"], event["args"]["bytes"])
        for event in events
        if event["ph"] == "X"
    ]
    launch = ("launches", "add", 0)
    copied = [("uploads", "upload", 4000), launch, ("downloads", "download", 4000)]
    assert spans == (copied if device == "opencl" else [launch])
