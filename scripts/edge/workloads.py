"""The programs whose kernels are compiled: the benchmark's models, the classifier, and single layers."""

import os
import re
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from packages import CACHE, Failure

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LIBTENSOR_BUILD") or ROOT / "build")
MODELS = Path(os.environ.get("LIBTENSOR_MODELS") or CACHE.parent / "models")
CLASSIFY, MATVEC, CONVOLUTION = "classify", "matrix-vector product, 576×576", "convolution, 3×3 of stride 2"
# Each row: the op, the shapes of its input and its weights, and its attributes.
LAYERS: dict[str, tuple[str, list[int], list[int], dict[str, Any]]] = {
    MATVEC: ("Gemm", [1, 576], [576, 576], {"transB": 1}),
    CONVOLUTION: ("Conv", [1, 64, 56, 56], [128, 64, 3, 3], {"strides": [2, 2], "pads": [1] * 4}),
}


def model_file(pattern: str) -> Path:
    if not (found := list(MODELS.glob(pattern))):
        raise Failure(f"{MODELS} has no {pattern}; `make edge-report` fetches the models")
    return found[0]


def layer_file(title: str) -> Path:
    op, shape, weights_shape, attributes = LAYERS[title]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    weights = numpy_helper.from_array(np.ones(weights_shape, np.float32), "w")
    graph = helper.make_graph(
        [helper.make_node(op, ["x", "w"], ["y"], **attributes)], op, [x], [y], [weights]
    )
    path = BUILD / f"edge/{op}.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def shape_options(path: Path, shapes: list[tuple[int, ...]]) -> list[str]:
    names = [port.name for port in onnx.load(path).graph.input] if shapes else []
    return [f"--shape={name}={','.join(map(str, shape))}" for name, shape in zip(names, shapes, strict=False)]


def commands(only: str, run_options: list[str]) -> dict[str, list[str]]:
    """The command of each title that matches. The classifier takes no options of `tensor run`."""
    sys.path.append(str(ROOT / "bench"))
    benchmark = runpy.run_path(str(ROOT / "bench/models.py"))["MODELS"]

    run = [str(BUILD / "tensor"), "run", "--device", "opencl", *run_options]
    found = {}
    if re.search(only, CLASSIFY) and not run_options:
        files = [model_file("resnet18.a1_in1k-model.safetensors"), ROOT / "c-examples/data/chelsea.png"]
        found[CLASSIFY] = [str(BUILD / "classify"), "--device", "opencl", *map(str, files)]
    found |= {title: [*run, str(layer_file(title))] for title in LAYERS if re.search(only, title)}
    for title, pattern, shapes in benchmark:
        if re.search(only, title):
            path = model_file(pattern)
            found[title] = [*run, *shape_options(path, shapes), str(path)]
    if not found:
        raise Failure(f"no model matches '{only}'")
    return found
