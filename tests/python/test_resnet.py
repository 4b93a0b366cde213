"""The classifier's logits against ONNX Runtime's, for the same weights and photo."""

import functools
import os
import subprocess
from pathlib import Path

import numpy as np
import resnet
from binding import BUILD, ROOT
from PIL import Image
from safetensors.numpy import load_file

PHOTO = ROOT / "c-examples/data/chelsea.png"


def weights_path():
    return Path(os.environ["LIBTENSOR_MODELS"]) / resnet.WEIGHTS


@functools.cache
def expected_logits():
    pixels = np.asarray(Image.open(PHOTO).convert("RGB"))
    return resnet.onnx_runtime(load_file(weights_path()))(resnet.preprocess(pixels))[0]


def test_logits_match_onnx_runtime(device):
    command = [BUILD / "classify", "--device", device, "--top", "1000", weights_path(), PHOTO]
    # Khronos' loader cuts OCL_ICD_FILENAMES short in this process's real environment; os.environ is whole.
    lines = subprocess.check_output(command, text=True, env=os.environ).splitlines()
    classes, logits, probabilities = np.array([line.split("\t")[:3] for line in lines], float).T
    expected = expected_logits()[classes.astype(int)]
    assert sorted(classes) == list(range(1000)) and np.all(np.diff(logits) <= 0)
    assert np.linalg.norm(logits - expected) <= 1e-4 * np.linalg.norm(expected)
    np.testing.assert_allclose(probabilities, np.exp(expected) / np.exp(expected).sum(), atol=1e-4)
