"""Files that NumPy and the safetensors package write are read, and they read ours; build/convert too."""

import ctypes
import io
import json
import os
import pickle
import subprocess
import warnings
import zipfile
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from binding import BUILD, Context, TensorError
from values import NUMPY

SHAPES = [(), (0, 3), (5,), (2, 3, 4), (2, 1, 2, 1, 2, 3)]
NPY_TYPES = {name: kind for name, kind in NUMPY.items() if name != "bf16"}
NAMES = [
    'q"uote',
    "back\\slash",
    "权重",
    "вес",
    "وزن",
    "😀",
    "a/b.c",
    " ",
    "tab\there",
    "line\nbreak",
    "\x7f\x01",
]


@pytest.fixture(scope="module")
def host():
    with Context() as context:
        yield context


def sample(kind, shape):
    """Random bits, so that a byte out of place shows."""
    count = int(np.prod(shape)) * np.dtype(kind).itemsize
    return (
        np.random.default_rng(count)
        .integers(0, 2 if kind == np.bool_ else 256, count, np.uint8)
        .view(kind)
        .reshape(shape)
    )


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape, actual.tobytes()) == (
        expected.dtype,
        expected.shape,
        expected.tobytes(),
    )


def load(cx, path, name=None):
    file = cx.file_open(path)
    try:
        return cx.numpy(cx.load(file, name))
    finally:
        cx.file_close(file)


def save(cx, path, tensors):
    rows = [cx.lib.types["tensor_named"](name.encode(), tensor) for name, tensor in tensors.items()]
    array = (type(rows[0]) * len(rows))(*rows)
    cx.save(path, {"tensors": ctypes.addressof(array), "tensor_count": len(rows)})


def convert(*args, status=0, stdin=None):
    run = subprocess.run([BUILD / "convert", *args], capture_output=True, input=stdin, check=False)
    assert run.returncode == status, run.stderr
    return (run.stderr if status else run.stdout).decode()


def npy_with(header, data):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


@pytest.mark.parametrize("kind", NPY_TYPES.values(), ids=NPY_TYPES)
def test_npy_of_every_version_order_and_byte_order_is_read(host, tmp_path, kind):
    for shape in SHAPES:
        array = sample(kind, shape)
        swapped = array.byteswap().view(array.dtype.newbyteorder(">"))
        for form in (array, swapped, array.copy(order="F"), swapped.copy(order="F")):
            for version in (1, 2, 3):
                with open(tmp_path / "a.npy", "wb") as out:
                    np.lib.format.write_array(out, form, (version, 0))
                assert_same(load(host, tmp_path / "a.npy"), array)


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }\n",
        '{"shape":(2,3),"fortran_order":True,"descr":"=f4"}',
        "{u'fortran_order': False, u'descr': u'f4', u'shape': ( 6 , ) }  \n",
        "{'descr': '|b1', 'fortran_order': False, 'shape': ()}",
        "{'descr': '?', 'fortran_order': False, 'shape': (2,)}\r\n",
    ],
)
def test_npy_from_other_writers_reads_as_in_numpy(host, tmp_path, header):
    (tmp_path / "a.npy").write_bytes(npy_with(header, np.arange(6, dtype="<f4").tobytes()))
    assert_same(load(host, tmp_path / "a.npy"), np.load(tmp_path / "a.npy"))


def test_safetensors_of_every_type_and_name_is_read_at_every_alignment(host, tmp_path):
    arrays = {f"{name}{shape}": sample(kind, shape) for name, kind in NUMPY.items() for shape in SHAPES}
    arrays |= {name: sample(np.float32, (len(name),)) for name in NAMES}
    theirs = safetensors.numpy.save(arrays | {"lacked": sample(ml_dtypes.float8_e4m3fn, (3,))}, {"k": "v"})
    end = 8 + int.from_bytes(theirs[:8], "little")
    escaped = json.dumps(json.loads(theirs[8:end]) | {"__metadata__": None}, indent=1).encode()
    for header in [theirs[8:end]] + [b" " * spaces + escaped for spaces in range(8)]:
        (tmp_path / "a.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + theirs[end:])
        for name, array in arrays.items():
            assert_same(load(host, tmp_path / "a.safetensors", name), array)
    with pytest.raises(TensorError, match='a.safetensors: "lacked" has dtype F8_E4M3'):
        load(host, tmp_path / "a.safetensors", "lacked")


def test_real_unaligned_weights_are_read(host):
    path = Path(os.environ["LIBTENSOR_MODELS"]) / "resnet18.a1_in1k-model.safetensors"
    for name, array in safetensors.numpy.load_file(path).items():
        with host.scope():
            assert_same(load(host, path, name), array)


@pytest.mark.parametrize("name", NUMPY)
def test_any_view_is_written_in_logical_order(cx, tmp_path, name):
    array = sample(NUMPY[name], (2, 3, 4))
    x = cx.tensor(array)
    cx.move_to(x, cx.device)
    views = [
        (x, array),
        (cx.permute(x, (2, 0, 1)), array.transpose(2, 0, 1)),
        (cx.slice(x, 2, 3, 0, -2), array[:, :, 3:0:-2]),
        (cx.broadcast(cx.select(x, 1, 2), (3, 2, 4)), np.broadcast_to(array[:, 2], (3, 2, 4))),
        (cx.slice(x, 0, 0, 0, 1), array[:0]),
        (cx.select(cx.reshape(x, (24,)), 0, 7), array.reshape(24)[7, ...]),
        (cx.reshape(x, (24,)), array.reshape(24)),
    ]
    save(cx, tmp_path / "a.safetensors", {key: view for key, (view, _) in zip(NAMES, views, strict=False)})
    theirs = safetensors.numpy.load_file(tmp_path / "a.safetensors")
    for key, (view, expected) in zip(NAMES, views, strict=False):
        assert_same(theirs[key], expected)
        if name in NPY_TYPES:
            save(cx, tmp_path / "a.npy", {"": view})
            assert_same(np.load(tmp_path / "a.npy"), expected)


def written_by(write):
    out = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        write(out)
    return out.getvalue()


def pytorch_archive(out):
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}, 2))


GOOD = safetensors.numpy.save({"w": np.ones((4, 4), np.float32)})
MISTAKES = {
    "cut off": GOOD[:-1],
    "is cut off": written_by(lambda out: np.save(out, np.ones(9)))[:-1],
    "disagree": GOOD.replace(b"[4,4]", b"[4,5]"),
    "empty": b"",
    "objects": written_by(lambda out: np.save(out, np.array([{}]))),
    "structured": written_by(lambda out: np.save(out, np.zeros(2, [("é", "f4"), ("权", "i2")]))),
    "complex": written_by(lambda out: np.save(out, np.zeros(2, np.complex64))),
    "bfloat16": written_by(lambda out: np.save(out, np.zeros(2, ml_dtypes.bfloat16))),
    "rank 7": written_by(lambda out: np.save(out, np.zeros((1,) * 7))),
    "has rank 7": safetensors.numpy.save({"w": np.zeros((1,) * 7)}),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 46807446\n",
    "HTML": b"\n<!DOCTYPE html>\n<html><title>404</title></html>",
    "text": b'{"error":"Access to this model is restricted"}',
    "archive is cut off": written_by(lambda out: np.savez(out, w=np.ones(2)))[:-30],
    "zip archive is cut off": written_by(lambda out: np.savez_compressed(out, w=np.ones(2)))[:40],
    ".pt": written_by(pytorch_archive),
    "pickle": pickle.dumps(0x1950A86A20F9469CFC6C, 2),
    "GGUF": gguf.GGUF_MAGIC.to_bytes(4, "little") + gguf.GGUF_VERSION.to_bytes(4, "little") + bytes(16),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named_and_the_old_output_stays(tmp_path, cause):
    (tmp_path / "in.bin").write_bytes(MISTAKES[cause])
    (tmp_path / "out.safetensors").write_bytes(GOOD)
    for output in ([], [tmp_path / "out.safetensors"]):
        message = convert(tmp_path / "in.bin", *output, status=1)
        assert cause in message.split("in.bin: ")[1] and message.count("\n") == 1
    assert (tmp_path / "out.safetensors").read_bytes() == GOOD and len(os.listdir(tmp_path)) == 2


def test_convert_lists_a_file_or_a_pipe(tmp_path):
    arrays = {
        "a\tb": np.zeros((2, 3), np.float16),
        "é": np.zeros((), bool),
        "f": np.zeros(0, ml_dtypes.float8_e5m2),
    }
    lines = convert("/dev/stdin", stdin=safetensors.numpy.save(arrays)).splitlines()
    assert sorted(lines) == ["a\\x09b\tf16\t[2,3]", "f\tF8_E5M2\t[0]", "é\tbool\t[]"]
    np.save(tmp_path / "image.npy", np.zeros((4, 5), np.uint8))
    assert convert(tmp_path / "image.npy") == "image\tu8\t[4,5]\n"


def test_convert_goes_both_ways(tmp_path):
    npy, model = tmp_path / "x.npy", tmp_path / "m.safetensors"
    array = np.asfortranarray(np.random.default_rng(0).normal(size=(3, 5)).astype(">f8"))
    np.save(npy, array)
    for name in NAMES:
        convert("--name", name, "--dtype", "bf16", npy, model)
        assert_same(safetensors.numpy.load_file(model)[name], array.astype("f8").astype(ml_dtypes.bfloat16))
    assert "cast" in convert(model, npy, status=1)
    convert("--dtype", "F32", model, npy)
    assert_same(np.load(npy), array.astype("f8").astype(ml_dtypes.bfloat16).astype(np.float32))


def test_convert_picks_a_tensor_or_casts_a_whole_file_in_place(tmp_path):
    npy, model = tmp_path / "x.npy", tmp_path / "m.safetensors"
    arrays = {"w": np.linspace(-9, 9, 12, dtype=np.float32).reshape(3, 4), "steps": np.array(7)}
    metadata = {name: name * 100 for name in NAMES}
    safetensors.numpy.save_file(arrays, model, metadata)
    assert "--name" in convert(model, npy, status=1)
    assert 'no tensor "v"' in convert("--name", "v", model, npy, status=1)
    assert "usage" in convert("--dtype", "f16", model, status=2)
    convert("--name", "w", model, npy)
    assert_same(np.load(npy), arrays["w"])
    convert("--dtype", "f16", model, model)
    with safetensors.safe_open(model, "numpy") as file:
        assert file.metadata() == metadata
        for name, array in arrays.items():
            assert_same(file.get_tensor(name), array.astype(np.float16))
