"""The classifier's logits against ONNX Runtime's, for the same weights and photo."""

import functools
import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import resnet
from binding import BUILD, ROOT
from PIL import Image
from safetensors.numpy import load_file, save_file

PHOTO = ROOT / "c-examples/data/chelsea.png"


def weights_path():
    return Path(os.environ["LIBTENSOR_MODELS"]) / resnet.WEIGHTS


@functools.cache
def expected_logits(path):
    pixels = np.asarray(Image.open(PHOTO).convert("RGB"))
    return resnet.onnx_runtime(load_file(path))(resnet.preprocess(pixels))[0]


def check(device, path, oracle_path):
    command = [BUILD / "classify", "--device", device, "--top", "1000", path, PHOTO]
    # Khronos' loader cuts OCL_ICD_FILENAMES short in this process's real environment; os.environ is whole.
    lines = subprocess.check_output(command, text=True, env=os.environ).splitlines()
    classes, logits, probabilities = np.array([line.split("\t")[:3] for line in lines], float).T
    expected = expected_logits(oracle_path)[classes.astype(int)]
    assert sorted(classes) == list(range(1000)) and np.all(np.diff(logits) <= 0)
    assert np.linalg.norm(logits - expected) <= 1e-4 * np.linalg.norm(expected)
    np.testing.assert_allclose(probabilities, np.exp(expected) / np.exp(expected).sum(), atol=1e-4)


def test_logits_match_onnx_runtime(device):
    check(device, weights_path(), weights_path())


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_weights_give_the_logits_of_their_values(dtype, tmp_path):
    narrow = {name: array.astype(dtype) for name, array in load_file(weights_path()).items() if array.ndim}
    save_file(narrow, tmp_path / "narrow.safetensors")
    save_file(
        {name: array.astype(np.float32) for name, array in narrow.items()}, tmp_path / "wide.safetensors"
    )
    check("host", tmp_path / "narrow.safetensors", tmp_path / "wide.safetensors")
