"""NumPy's .npz archives and sharded models, against NumPy and the safetensors package."""

import json
import os
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from binding import Context, TensorError
from test_files import NAMES, NPY_TYPES, SHAPES, assert_same, convert, load, sample, written_by
from values import NUMPY

both_ways = pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])


@pytest.fixture
def host():
    with Context() as context:
        yield context


def zipped(members, method=zipfile.ZIP_STORED):
    def write(out):
        with zipfile.ZipFile(out, "w", method) as archive:
            for name, data in members:
                archive.writestr(name, data)

    return written_by(write)


def npy(array):
    return written_by(lambda out: np.save(out, array))


@both_ways
def test_npz_of_every_type_order_name_and_alignment_is_read(host, tmp_path, savez):
    arrays = {name: sample(np.float64, (len(name),)) for name in NAMES} | {"long": sample("f4", (70_000,))}
    forms = dict(arrays)
    for name, kind in NPY_TYPES.items():
        for shape in SHAPES:
            array = sample(kind, shape)
            swapped = array.byteswap().view(array.dtype.newbyteorder(">"))
            for at, form in enumerate([array, swapped, array.copy(order="F"), swapped.copy(order="F")]):
                arrays[f"{name}{shape}{at}"], forms[f"{name}{shape}{at}"] = array, form
    savez(tmp_path / "a.npz", **forms)
    data = np.fromfile(tmp_path / "a.npz", np.uint8)
    for file in (host.file_open(tmp_path / "a.npz"), host.file_open_bytes(data.ctypes.data, data.size)):
        for row, (name, array) in enumerate(arrays.items()):
            with host.scope():
                assert_same(host.numpy(host.load(file, name)), array)
                assert_same(host.numpy(host.load_row(file, row)), array)
        host.file_close(file)


@both_ways
def test_npz_with_zip64_sizes_or_written_to_a_pipe_is_read(host, tmp_path, savez, monkeypatch):
    arrays = {"a": sample("i2", (9, 9)), "b": sample("f4", (7,))}
    # Past this, zipfile writes what it does for members and offsets above 2 GiB.
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    reader, writer = os.pipe()
    with open(writer, "wb") as out:
        savez(out, **arrays)
    with open(reader, "rb") as pipe:
        (tmp_path / "piped.npz").write_bytes(pipe.read())
    savez(tmp_path / "a.npz", **arrays)
    for path in tmp_path.iterdir():
        assert b"PK\x06\x06" in path.read_bytes()
        for name, array in arrays.items():
            assert_same(load(host, path, name), array)


@both_ways
def test_arrays_that_we_cannot_hold_leave_the_others_alone(host, tmp_path, savez):
    path, good = tmp_path / "a.npz", sample("f4", (3,))
    lacked = {
        '"labels" has dtype <U3': ("labels", np.array(["cat", "dog"])),
        '"config" has dtype .O': ("config", np.array({"a": 1})),
        "a.npz/table.npy: a structured array": ("table", np.zeros(2, [("x", "f4")])),
        "a.npz/deep.npy: .*rank 7": ("deep", np.zeros((1,) * 7)),
    }
    savez(path, **dict(lacked.values()), good=good)
    assert_same(load(host, path, "good"), good)
    for message, (name, _) in lacked.items():
        with pytest.raises(TensorError, match=message):
            load(host, path, name)
    assert convert("--name", "labels", path) == "labels\t<U3\t[2]\n"
    convert("--name", "good", path, tmp_path / "good.npy")
    assert_same(np.load(tmp_path / "good.npy"), good)


def test_zips_from_other_tools_are_read_as_numpy_reads_them(host, tmp_path):
    path, first, last = tmp_path / "a.npz", npy(np.zeros(2)), npy(np.arange(3))
    members = [("README", b"hello"), ("w.npy", first), ("__MACOSX/._w.npy", b"\0"), ("w.npy", last + b"more")]
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        path.write_bytes(zipped(members, method))
        assert convert(path) == "w\ti64\t[3]\n"
        assert_same(load(host, path, "w"), np.load(path)["w"])
    np.savez(path)
    assert convert(path) == ""
    path.write_bytes(zipped(members, zipfile.ZIP_BZIP2))
    assert "not deflate" in convert(path, status=1)


@both_ways
def test_no_changed_or_missing_byte_gives_wrong_values(host, savez):
    array = sample("i2", (20,))
    whole, messages = np.frombuffer(written_by(lambda out: savez(out, w=array)), np.uint8), set()
    flipped = whole ^ np.eye(whole.size, dtype=np.uint8) * 4
    for data in [*flipped, *(whole[:size] for size in range(1, whole.size))]:
        file = None
        try:
            file = host.file_open_bytes(data.ctypes.data, data.size)
            with host.scope():
                assert_same(host.numpy(host.load(file, "w")), array)
        except TensorError as error:
            messages.add(str(error))
        if file:
            host.file_close(file)
    for cause in ("w.npy: the data is damaged: its CRC is wrong", "archive is cut off", "archive is damaged"):
        assert any(cause in message for message in messages), cause


def claiming(size_bytes):
    """An archive whose one array claims this many bytes, and has 4."""
    header = {"descr": "|u1", "fortran_order": False, "shape": (size_bytes,)}
    head = written_by(lambda out: np.lib.format.write_array_header_1_0(out, header))
    archive = bytearray(zipped([("w.npy", head + bytes(4))], zipfile.ZIP_DEFLATED))
    struct.pack_into("<I", archive, archive.index(b"PK\x01\x02") + 24, len(head) + size_bytes)
    return archive


def test_a_deflate_bomb_is_refused_by_its_stated_size(host, tmp_path):
    path = tmp_path / "a.npz"
    path.write_bytes(claiming(1 << 30))
    with pytest.raises(TensorError, match="a.npz: .*over 1 GiB and over 100 times its size"):
        host.file_open(path)
    path.write_bytes(claiming(1 << 20))
    with pytest.raises(TensorError, match="a.npz/w.npy: .*does not inflate to its size"):
        load(host, path, "w")


SHARDS = {
    "model-00001-of-00002.safetensors": {name: sample(kind, (2, 3)) for name, kind in NUMPY.items()},
    "sub/model-00002-of-00002.safetensors": {name: sample("f4", (len(name), 2)) for name in NAMES},
}
FIRST, SECOND = SHARDS
ARRAYS = SHARDS[FIRST] | SHARDS[SECOND]
WEIGHT_MAP = dict(sorted((name, shard) for shard, arrays in SHARDS.items() for name in arrays))
INDEX = json.dumps({"metadata": {"total_size": 1}, "weight_map": WEIGHT_MAP}, indent=2)


@pytest.fixture
def index(tmp_path):
    """A model as Hugging Face's cache keeps it: each file is a link to a blob."""
    (tmp_path / "blobs").mkdir()
    (tmp_path / "snapshot/sub").mkdir(parents=True)
    extra = {"lacked": sample(ml_dtypes.float8_e4m3fn, (3,)), "deep": np.zeros((1,) * 7)}
    files = {
        name: safetensors.numpy.save(arrays | extra, {"format": "pt"}) for name, arrays in SHARDS.items()
    }
    for at, (name, data) in enumerate((files | {"model.safetensors.index.json": INDEX.encode()}).items()):
        (tmp_path / f"blobs/{at}").write_bytes(data)
        link = tmp_path / "snapshot" / name
        link.symlink_to(os.path.relpath(tmp_path / f"blobs/{at}", link.parent))
    return link


def test_a_sharded_model_converts_to_one_file(index, tmp_path, monkeypatch):
    monkeypatch.chdir(index.parent)
    for text in (
        INDEX,
        "\ufeff\r\n" + INDEX.replace("\n", "\r\n"),
        json.dumps(json.loads(INDEX), ensure_ascii=False),
    ):
        index.write_bytes(text.encode())
        convert(index.name, tmp_path / "whole.safetensors")
        with safetensors.safe_open(tmp_path / "whole.safetensors", "numpy") as file:
            assert file.metadata() == {"format": "pt"} and sorted(file.keys()) == sorted(ARRAYS)
            for name, array in ARRAYS.items():
                assert_same(file.get_tensor(name), array)


def test_a_shards_odd_tensors_leave_the_others_alone(host, index):
    index.write_text(json.dumps({"weight_map": {"lacked": FIRST, "deep": FIRST, "f32": f"./{FIRST}"}}))
    assert_same(load(host, index, "f32"), ARRAYS["f32"])
    for name, message in {
        "lacked": "F8_E4M3",
        "deep": "00002.safetensors: .*rank 7",
        "u8": "no tensor",
    }.items():
        with pytest.raises(TensorError, match=message):
            load(host, index, name)


@pytest.mark.parametrize(
    ("shard", "cause"),
    [
        ("absent.safetensors", "absent.safetensors: cannot open the file: No such file"),
        (SECOND, '00002-of-00002.safetensors: the shard lacks "f32"'),
        ("../blobs/0", 'index.json: the shard "../blobs/0" is not inside'),
        ("sub/../../blobs/0", "is not inside"),
        ("/absent/0", "is not inside"),
        ("", "is not inside"),
        ("sub", "sub: cannot open the file: a shard must be a regular file"),
        ("model.safetensors.index.json", "text, not safetensors"),
        (7, "line 1 of this text is not valid"),
    ],
)
def test_a_bad_shard_is_named(index, shard, cause):
    index.write_text(json.dumps({"weight_map": WEIGHT_MAP | {"f32": shard}}))
    assert cause in convert(index, status=1)


def test_a_cut_off_shard_or_a_bad_index_is_named(index):
    os.truncate(index.parent / FIRST, 500)
    assert f"{FIRST}: the file is cut off" in convert(index, status=1)
    index.write_text(INDEX[:-5])
    assert "index.json: the JSON text is cut off" in convert(index, status=1)
    index.write_text(INDEX, "utf-16")
    assert "not UTF-8" in convert(index, status=1)
    index.write_text('{"architectures": ["LlamaForCausalLM"]}')
    assert 'no "weight_map"' in convert(index, status=1)
