"""Times image classifiers on an NVIDIA GPU beside cuDNN, in f32 and f16. docs/performance.md gives the method."""

import argparse
import copy
import datetime
import json
import multiprocessing
import re
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / "tests/python"), str(ROOT / "tests/python/models")]
import numpy as np
import timm
import torch
import torchvision
from binding import Context
from frames import recorded_frame
from peers import Peer, cuda_graph_frame
from race import Contender, race
from report import figure, markdown, replace_section
from torch.fx.experimental.optimization import fuse

Json = dict[str, Any]

# Each title's name in torchvision, or else in timm.
NETWORKS = {
    "ResNet-18": "resnet18",
    "ResNet-50": "resnet50",
    "MobileNetV2": "mobilenet_v2",
    "MobileNetV3-small": "mobilenet_v3_small",
    "EfficientNet-B0": "efficientnet_b0",
    "ShuffleNetV2": "shufflenet_v2_x1_0",
    "ViT-S/16": "vit_small_patch16_224",
}
IMAGE = np.random.default_rng(0).random((1, 3, 224, 224), np.float32)
# For each precision: PyTorch's type, and the relative L2 error that ours may have against cuDNN's f32.
PRECISIONS = {"f32": (torch.float32, 1e-3), "f16": (torch.float16, 0.2)}


def random_network(name: str) -> Any:
    """Its batch norms have the statistics of random images, which keeps its activations in f16's range."""
    torch.manual_seed(0)
    if name not in torchvision.models.list_models():
        return timm.create_model(name).eval()
    network = torchvision.models.get_model(name).eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        network(torch.rand(4, *IMAGE.shape[1:]))
    return network.eval()


@contextmanager
def device(folder: Path) -> Iterator[Context]:
    """The GPU, with a cache that holds no earlier tuning."""
    with Context(threads=1) as cx:
        cx.device = cx.opencl_open({"cache_folder": str(folder / "cache")})
        cx.use(cx.device)
        if cx.query("opencl_get_properties", "opencl_properties", cx.device).name.decode() != gpu_name():
            sys.exit(f"the OpenCL device is not PyTorch's {gpu_name()}; choose it with TENSOR_DEVICE")
        yield cx


def gpu_name() -> str:
    return str(torch.cuda.get_device_name())


def prepare(name: str, folder: Path) -> None:
    """Exports a network, and builds our kernels for it into the cache."""
    torch.set_num_threads(1)
    path, inputs = folder / f"{name}.onnx", (torch.from_numpy(IMAGE),)
    torch.onnx.export(random_network(name), inputs, path, external_data=False, verbose=False)
    with device(folder) as cx:
        for precision in PRECISIONS:
            recorded_frame(cx, path, [IMAGE], precision)


def cudnn_frame(network: Any, dtype: Any, order: Any) -> Peer:
    network = copy.deepcopy(network).to("cuda", dtype, memory_format=order)
    return cuda_graph_frame(torch, lambda x: network(x.to(dtype, memory_format=order)).float(), IMAGE)


def cudnn_frames(name: str) -> dict[str, list[Peer]]:
    """For each precision, one in each order of memory, with its batch norms folded."""
    network, orders = random_network(name), (torch.contiguous_format, torch.channels_last)
    if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules()):
        network = fuse(network)
    return {
        key: [cudnn_frame(network, dtype, order) for order in orders]
        for key, (dtype, _) in PRECISIONS.items()
    }


def measure(title: str, peers: dict[str, list[Peer]], folder: Path, seconds: float) -> Json:
    path, row, reference = folder / f"{NETWORKS[title]}.onnx", dict[str, Any](name=title), peers["f32"][0]
    reference.call()
    with device(folder) as cx:
        for precision in PRECISIONS:
            frame = recorded_frame(cx, path, [IMAGE], precision)
            error = np.linalg.norm(frame.results[0] - reference.result()) / np.linalg.norm(reference.result())
            sides = [Contender(frame.run), *peers[precision]]
            race(sides, seconds)
            ours, *theirs = (side.seconds for side in sides)
            row[precision] = {
                "launches": frame.launches,
                "seconds": [ours, min(theirs)],
                "error": float(error),
            }
    print(row, file=sys.stderr)
    return row


def table(results: Json) -> str:
    lines = [["network", "launches", "f32, ms", "cuDNN", "time over cuDNN's", "f16, ms", "cuDNN in f16"]]
    for row in results["rows"]:
        (ours, theirs), halves = row["f32"]["seconds"], row["f16"]["seconds"]
        times = [figure(seconds * 1e3) for seconds in (ours, theirs, *halves)]
        lines.append(
            [row["name"], str(row["f32"]["launches"]), *times[:2], f"{ours / theirs:.2f}", *times[2:]]
        )
    facts = f"{results['gpu']}, PyTorch {results['torch']}, on {results['date']}."
    return f"{facts}\n\n{markdown(lines, left_columns=1)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", default="", metavar="REGEX", help="the networks to run; default: all")
    add("--seconds", type=float, default=0.3, help="how long each figure is timed")
    add("--folder", type=Path, help="where to keep the ONNX files; default: a temporary folder")
    add("--json", type=Path, help="where to write the results")
    add("--publish", action="store_true", help="put the table into docs/performance.md")
    options = parser.parse_args()
    titles = [title for title in NETWORKS if re.search(options.only, title)]
    if not titles:
        sys.exit(f"no network matches {options.only!r}")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
        folder = options.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            prepared = pool.map(prepare, [NETWORKS[title] for title in titles], [folder] * len(titles))
            # cuDNN times its algorithms here, while our kernels are only being compiled.
            peers = {title: cudnn_frames(NETWORKS[title]) for title in titles}
            list(prepared)
        rows = [measure(title, peers[title], folder, options.seconds) for title in titles]
    date = datetime.datetime.now(datetime.UTC).date().isoformat()
    results = {"gpu": gpu_name(), "torch": torch.__version__, "date": date, "rows": rows}
    print(table(results))
    if options.json:
        options.json.write_text(json.dumps(results) + "\n")
    wrong = [
        f"{row['name']} in {key}"
        for row in rows
        for key, (_, most) in PRECISIONS.items()
        if not row[key]["error"] <= most
    ]
    if wrong:
        sys.exit(f"the logits are wrong: {', '.join(wrong)}")
    if options.publish:
        replace_section("performance.md", "GPU models", table(results))


if __name__ == "__main__":
    main()
