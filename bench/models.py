"""Times whole models on the host beside ONNX Runtime and LiteRT. docs/performance.md gives the method."""

import argparse
import datetime
import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
# The peers read this when they load. The binding is the tests'.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path += [str(ROOT / "tests/python"), str(ROOT / "tests/python/models")]
import numpy as np
from race import Contender, race
from report import figure, markdown, replace_section

Json = dict[str, Any]
Run = Callable[[], list[np.ndarray]]

# A turn is long beside the time that threads take to wake.
BATCH_SECONDS = 0.08

# Each row: the title, the file in the cache of models, and the inputs' shapes where the file leaves them free.
MODELS: list[tuple[str, str, list[tuple[int, ...]]]] = [
    ("MiniLM, 128 tokens", "all-MiniLM-L6-v2.onnx", [(1, 128)] * 3),
    ("MiniLM, int8, 128 tokens", "all-MiniLM-L6-v2-int8.onnx", [(1, 128)] * 3),
    ("ResNet-18", "resnet18.onnx", []),
    ("ResNet-18, int8", "resnet18-int8.onnx", []),
    ("PP-OCR detection, 320×320", "*/PP-OCRv6_det_small.onnx", [(1, 3, 320, 320)]),
    ("PP-OCR recognition, 48×320", "*/PP-OCRv6_rec_small.onnx", [(1, 3, 48, 320)]),
    ("PP-OCR classification", "*/ch_ppocr_mobile_v2.0_cls_mobile.onnx", [(1, 3, 48, 192)]),
    ("MediaPipe face detection", "*/face_detection_short_range.tflite", []),
    ("MediaPipe face landmarks", "*/face_landmark.tflite", []),
    ("MediaPipe palm detection", "*/palm_detection_lite.tflite", []),
    ("MediaPipe hand landmarks", "*/hand_landmark_lite.tflite", []),
    ("MediaPipe selfie segmentation", "*/selfie_segmentation.tflite", []),
    ("keyword spotting, int8", "*/keyword_spotting.tflite", []),
    ("image classification, int8", "*/image_classification.tflite", []),
    ("visual wake words, int8", "*/visual_wake_words.tflite", []),
]


def inputs_of(path: Path, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    """Random values, and ones for wider integers, which suit a mask and any table."""
    from binding import Context
    from model import Model
    from values import NUMPY

    rng, arrays = np.random.default_rng(0), []
    with Context(threads=1) as cx, Model(cx, path) as model:
        for k, port in enumerate(model.inputs):
            shape = shapes[k] if shapes else [max(size, 1) for size in port.shape.at[: port.shape.rank]]
            dtype = np.dtype(NUMPY[cx.lib.c.tensor_dtype_name(port.dtype).decode()])
            values = rng.random(shape) * (1 if dtype.kind == "f" else 100)
            arrays.append((np.ones(shape) if dtype == np.int64 else values).astype(dtype))
    return arrays


def ours(path: Path, arrays: list[np.ndarray], threads: int) -> Run:
    from binding import Context
    from frames import recorded_frame

    return recorded_frame(Context(threads=threads), path, arrays).run


def onnx_runtime(path: Path, arrays: list[np.ndarray], threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feed = dict(zip([x.name for x in session.get_inputs()], arrays, strict=True))
    return lambda: session.run(None, feed)


def litert(path: Path, arrays: list[np.ndarray], threads: int) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    running = Interpreter(model_path=str(path), num_threads=threads)
    running.allocate_tensors()
    inputs, outputs = (
        [x["index"] for x in ports] for ports in (running.get_input_details(), running.get_output_details())
    )

    def run() -> list[np.ndarray]:
        for index, x in zip(inputs, arrays, strict=True):
            running.set_tensor(index, x)
        running.invoke()
        return [running.get_tensor(index) for index in outputs]

    return run


# For each format: the peer's name, its module, and what runs it.
PEERS = {
    ".onnx": ("ONNX Runtime", "onnxruntime", onnx_runtime),
    ".tflite": ("LiteRT", "ai_edge_litert.interpreter", litert),
}


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def added_bytes(side: str, path: Path, shapes: list[tuple[int, ...]], threads: int) -> int:
    """What opening the model and three runs add to this process, once the side's library is loaded."""
    _, module, peer = PEERS[path.suffix]
    arrays = inputs_of(path, shapes)
    __import__(module)
    before = resident_bytes()
    run = (ours if side == "ours" else peer)(path, arrays, threads)
    for _ in range(3):
        run()
    return resident_bytes() - before


def measure(number: int, path: Path, options: argparse.Namespace) -> Json:
    (title, _, shapes), (peer_name, _, peer) = MODELS[number], PEERS[path.suffix]
    arrays = inputs_of(path, shapes)
    runs = [side(path, arrays, options.threads) for side in (ours, peer)]
    # The peers' fast 8-bit kernels round otherwise than their reference ones, and may saturate. The tests are stricter.
    for actual, expected in zip(*(run() for run in runs), strict=True):
        bound = (0.2 if "int8" in title else 2e-3) * np.abs(expected.astype(np.float64)).max()
        np.testing.assert_allclose(
            actual.astype(np.float64), expected, rtol=0, atol=bound + 1e-6, err_msg=title
        )
    contenders = [Contender(run, least_seconds=BATCH_SECONDS) for run in runs]
    race(contenders, options.seconds)
    command = [
        sys.executable,
        __file__,
        "--threads",
        str(options.threads),
        "--only",
        f"^{re.escape(title)}$",
        "--memory-of",
    ]
    sides = ["ours", "peer"] if options.memory else []
    added = [int(subprocess.check_output([*command, side], stderr=subprocess.DEVNULL)) for side in sides]
    return {
        "name": title,
        "peer": peer_name,
        "seconds": [c.seconds for c in contenders],
        "added_bytes": added,
    }


def table(results: Json) -> str:
    ratios = [row["seconds"][0] / row["seconds"][1] for row in results["rows"]]
    lines = [["model", "peer", "libtensor, ms", "peer, ms", "time over the peer's", "added MB: ours, peer's"]]
    for row, ratio in zip(results["rows"], ratios, strict=True):
        times = [figure(seconds * 1e3) for seconds in row["seconds"]]
        memory = ", ".join(figure(size / 1e6) for size in row["added_bytes"])
        lines.append([row["name"], row["peer"], *times, f"{ratio:.2f}", memory])
    threads = f"{results['threads']} thread{'s' * (results['threads'] > 1)}"
    facts = f"{results['processor']}, {threads}, on {results['date']}. The ratios' geometric mean is "
    facts += f"{statistics.geometric_mean(ratios):.2f}, and the greatest is {max(ratios):.2f}."
    return f"{facts}\n\n{markdown(lines, left_columns=2)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", default="", metavar="REGEX", help="the models to run; default: all")
    add("--seconds", type=float, default=1, help="how long each figure is timed")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="ours and the peers'")
    add("--memory", action=argparse.BooleanOptionalAction, default=True, help="measure the added memory too")
    add("--memory-of", choices=["ours", "peer"], help=argparse.SUPPRESS)
    add("--json", type=Path, help="where to write the results")
    add("--publish", type=Path, metavar="JSON", help="only put these results into docs/performance.md")
    options = parser.parse_args()
    if options.publish:
        return replace_section("performance.md", "models", table(json.loads(options.publish.read_text())))
    rows = []
    for number, (title, pattern, shapes) in enumerate(MODELS):
        if re.search(options.only, title):
            (path,) = Path(os.environ["LIBTENSOR_MODELS"]).glob(pattern)
            if options.memory_of:
                return print(added_bytes(options.memory_of, path, shapes, options.threads))
            rows.append(measure(number, path, options))
    if not rows:
        sys.exit(f"no model matches {options.only!r}")
    results = {
        "processor": re.findall(
            r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text() + "model name: a CPU"
        )[0],
        "threads": options.threads,
        "date": datetime.datetime.now(datetime.UTC).date().isoformat(),
        "rows": rows,
    }
    print(table(results))
    if options.json:
        options.json.write_text(json.dumps(results, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
