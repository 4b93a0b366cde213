"""Writes ResNet-18 as ONNX into the cache of models: in f32, and in int8 from ONNX Runtime's own quantizer."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process
from safetensors.numpy import load_file

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/python"))
import resnet

SHAPE = (1, 3, 224, 224)


class Samples(quantization.CalibrationDataReader):
    """The benchmark's inputs are random too."""

    def __init__(self) -> None:
        self.left = [{"x": np.random.default_rng(seed).random(SHAPE, np.float32)} for seed in range(3)]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self.left.pop() if self.left else None


def main(folder: Path) -> None:
    weights = {name: np.asarray(x, np.float32) for name, x in load_file(folder / resnet.WEIGHTS).items()}
    # This folds each batch norm into its convolution, as exporters do.
    quant_pre_process(resnet.onnx_model(weights, SHAPE), folder / "resnet18.onnx", skip_symbolic_shape=True)
    settings = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
    quantization.quantize_static(
        onnx.load(folder / "resnet18.onnx"), folder / "resnet18-int8.onnx", Samples(), **settings
    )


if __name__ == "__main__":
    main(Path(os.environ["LIBTENSOR_MODELS"]))
