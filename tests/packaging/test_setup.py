"""The model download, from a mirror that is a folder."""

import shutil

from outside import WEIGHTS, attempt


def download(tmp_path):
    mirror = {"HF_ENDPOINT": (tmp_path / "mirror").as_uri(), "LIBTENSOR_CACHE": tmp_path}
    return attempt("scripts/download-model.sh", WEIGHTS.name, tmp_path / "models", **mirror)


def test_only_a_whole_download_is_kept(tmp_path):
    missing = download(tmp_path)
    assert missing.returncode == 1 and "download failed" in missing.stderr

    source = tmp_path / "mirror/timm/resnet18.a1_in1k/resolve/main/model.safetensors"
    source.parent.mkdir(parents=True)
    source.write_bytes(WEIGHTS.read_bytes()[:-1])
    cut = download(tmp_path)
    assert cut.returncode == 1 and "SHA-256" in cut.stderr
    assert list((tmp_path / "models").iterdir()) == []

    shutil.copy(WEIGHTS, source)
    assert download(tmp_path).returncode == 0
    assert (tmp_path / "models" / WEIGHTS.name).read_bytes() == WEIGHTS.read_bytes()
