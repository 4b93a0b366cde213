"""The classifier as its users meet it. Its logits are held against ONNX Runtime in tests/python."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from safetensors.numpy import load_file, save_file

BUILD = Path(os.environ["LIBTENSOR_BUILD"])
MODELS = Path(os.environ["LIBTENSOR_MODELS"])
WEIGHTS = MODELS / "resnet18.a1_in1k-model.safetensors"
LABELS = MODELS / "imagenet-labels.txt"
CAT = Path(__file__).parents[2] / "c-examples/data/chelsea.png"


def run(*args, program="classify", **variables):
    command = [BUILD / program, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, check=False)


def refusal(*args, **variables):
    """The one message of a run that fails."""
    result = run(*args, **variables)
    [message] = [line for line in result.stderr.splitlines() if not line.startswith("device: ")]
    assert result.returncode == 1 and not result.stdout
    return message


@pytest.mark.parametrize(
    ("device", "variables", "copies"),
    [("host", {}, 0), ("opencl", {}, 0), ("opencl", {"AUDIT_COPIES": "1"}, 1)],
)
def test_a_replayed_frame_allocates_and_builds_nothing(device, variables, copies):
    result = run("--device", device, "--repeat", 3, WEIGHTS, CAT, program="classify-audited", **variables)
    lines = result.stderr.splitlines()
    frames = [
        {name: int(n) for name, n in re.findall(r"(\w+)=(\d+)", line)} for line in lines if "frame" in line
    ]
    # Resize, normalise, 20 convolutions, pool, mean, product and softmax.
    expected = {"heap": 0, "builds": 0, "allocations": 0, "pool": 0, "launches": 26}
    assert frames[1:] == [expected | {"uploads": copies, "downloads": copies}] * 3, result.stderr
    assert device == "host" or re.match(r"open heap=[1-9]", lines[0]), "the audit must see the library's heap"
    assert re.fullmatch(r"median \d+\.\d+ ms", lines[-1])


def test_without_opencl_auto_runs_on_the_host_and_opencl_says_why_not():
    absent = {"OPENCL_DYLIB_PATH": "/nonexistent/libOpenCL.so"}
    result = run("--labels", LABELS, WEIGHTS, CAT, **absent)
    rows = [line.split("\t") for line in result.stdout.splitlines()]
    assert "device: host" in result.stderr and len(rows) == 5 and rows[0][::3] == ["285", "Egyptian cat"]
    assert "/nonexistent/libOpenCL.so" in refusal("--device", "opencl", WEIGHTS, CAT, **absent)
    assert "libOpenCL" not in subprocess.check_output(["readelf", "-d", BUILD / "classify"], text=True)


def best(path):
    index, logit = run("--device", "host", "--top", 1, WEIGHTS, path).stdout.split()[:2]
    return int(index), float(logit)


def test_photos_in_other_forms_are_cats_too(tmp_path):
    cat = Image.open(CAT)
    cat.save(tmp_path / "progressive.jpg", quality=95, progressive=True)
    cat.convert("L").save(tmp_path / "grey.png")
    cat.convert("RGBA").save(tmp_path / "alpha.png")
    cat.crop((100, 0, 350, 300)).save(tmp_path / "tall.png")
    cat.resize((1804, 1200)).save(tmp_path / "large.jpg")
    assert all(281 <= best(path)[0] <= 285 for path in tmp_path.iterdir())


@pytest.mark.parametrize("orientation", range(1, 10), ids=lambda n: n if n < 9 else "invalid")
def test_a_phones_photo_is_turned_as_pillow_turns_it(orientation, tmp_path):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x010F], exif[0x0112] = "a maker", orientation
    Image.open(CAT).save(tmp_path / "phone.jpg", quality=100, subsampling=0, exif=exif)
    # The same pixels, so that one run on the turned picture serves both.
    Image.open(tmp_path / "phone.jpg").save(tmp_path / "phone.png", exif=exif, compress_level=0)
    turned = ImageOps.exif_transpose(Image.open(tmp_path / "phone.png"))
    Image.fromarray(np.asarray(turned)).save(tmp_path / "turned.png", compress_level=0)
    expected = best(tmp_path / "turned.png")
    assert best(tmp_path / "phone.png") == pytest.approx(expected, abs=1e-3)
    assert best(tmp_path / "phone.jpg") == pytest.approx(expected, abs=0.03)


def test_labels_as_windows_saves_them(tmp_path):
    path = tmp_path / "labels.txt"
    path.write_bytes(b"\xef\xbb\xbf" + LABELS.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    outputs = [
        run("--device", "host", "--top", 1000, "--labels", file, WEIGHTS, CAT) for file in (path, LABELS)
    ]
    assert outputs[0].stdout == outputs[1].stdout and outputs[0].stdout.count("\n") == 1000
    path.write_text("cat\ndog\n")
    assert "1000 lines" in refusal("--labels", path, WEIGHTS, CAT)


def test_bad_weights_get_one_message_that_names_the_cause(tmp_path):
    path = tmp_path / "w.safetensors"
    assert re.search("w.safetensors.*[Nn]o such file", refusal("--device", "host", path, CAT))
    path.write_bytes(WEIGHTS.read_bytes()[:1_000_000])
    assert re.search("w.safetensors.*cut", refusal("--device", "host", path, CAT))
    weights = load_file(WEIGHTS)
    save_file({name: array for name, array in weights.items() if name != "layer3.1.bn2.bias"}, path)
    assert "layer3.1.bn2.bias" in refusal("--device", "host", path, CAT)
    save_file(weights | {"fc.weight": np.zeros((10, 512), np.float32)}, path)
    message = refusal("--device", "host", path, CAT)
    assert all(part in message for part in ("fc.weight", "[10,512]", "[1000,512]")), message


def test_bad_images_options_and_pools_get_one_message(tmp_path):
    assert "cannot be opened" in refusal(WEIGHTS, tmp_path / "absent.png")
    (tmp_path / "cut.png").write_bytes(CAT.read_bytes()[:5000])
    assert "not a whole PNG or JPEG" in refusal(WEIGHTS, tmp_path / "cut.png")
    assert "from 1 to 1000" in refusal("--top", "0", WEIGHTS, CAT)
    assert "auto, host or opencl" in refusal("--device", "tpu", WEIGHTS, CAT)
    assert "raise pool_bytes by" in refusal("--device", "host", "--pool", 1 << 20, WEIGHTS, CAT)
    for args in ([WEIGHTS], [WEIGHTS, CAT, "--top"], ["--fast", WEIGHTS, CAT], [WEIGHTS, CAT, CAT]):
        result = run(*args)
        assert result.returncode == 2 and result.stderr.startswith("usage:")
