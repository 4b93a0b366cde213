"""The face example as its users meet it, against the same steps in OpenCV and LiteRT."""

import os
import re
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from faces_oracle import ASTRONAUT, DETECTOR, LANDMARKS, MEDIAPIPE, Pipeline, scene
from PIL import Image
from programs import built

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["LIBTENSOR_BUILD"])
ONE, THREE = [(330, 170, 1.2, 25)], [(120, 170, 0.9, 20), (320, 200, 1.0, 0), (520, 150, 0.85, -25)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.png"


def run(source, out, device="host", models=(DETECTOR, LANDMARKS), program="faces", **variables):
    """`source` is a photo's path, or a stream's bytes."""
    stream = source if isinstance(source, bytes) else None
    command = [
        BUILD / program,
        "--device",
        device,
        "--landmarks",
        *models,
        "-" if stream is not None else source,
        out,
    ]
    done = subprocess.run(command, input=stream, capture_output=True, env=os.environ | variables, check=False)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def refusal(done):
    """The one message of a run that fails."""
    [message] = [line for line in done.stderr.splitlines() if not line.startswith("device: ")]
    assert done.returncode == 1
    return message


def assert_finds(lines, pictures, counts, detector=DETECTOR):
    """Boxes and landmarks are within 1% of the box's width."""
    oracle = Pipeline(detector)
    for number, (line, rgb, count) in enumerate(zip(lines.splitlines(), pictures, counts, strict=True)):
        head, *faces = line.split("; ")
        assert head == f"frame {number}: {count} face{'s' * (count != 1)}"
        for text, expected in zip(faces, oracle(rgb), strict=True):
            score, *positions = map(float, re.findall(r"-?[\d.]+", text))
            centre, size, landmarks = np.split(expected[1:], [2, 4])
            assert score == pytest.approx(expected[0], abs=0.01)
            box = [*(centre - size / 2), *(centre + size / 2)]
            np.testing.assert_allclose(positions, [*box, *landmarks], rtol=0, atol=0.01 * size[0])


def y4m(frames, header="W640 H360 F30:1 Ip A1:1 C420jpeg XYSCSS=420JPEG"):
    return f"YUV4MPEG2 {header}\n".encode() + b"".join(b"FRAME\n" + frame.tobytes() for frame in frames)


def video(*scenes):
    """Frames as I420, and as OpenCV decodes those."""
    frames = [cv2.cvtColor(scene(640, 360, heads), cv2.COLOR_RGB2YUV_I420) for heads in scenes]
    return frames, [cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_I420) for frame in frames]


def pixels(path):
    return np.asarray(Image.open(path))


@pytest.mark.parametrize("detector", [DETECTOR, MEDIAPIPE / "face_detection_full_range_sparse.tflite"])
def test_the_photo_has_a_face_that_is_drawn(detector, out):
    done = run(ASTRONAUT, out, models=[detector, LANDMARKS])
    assert done.returncode == 0, done.stderr
    assert_finds(done.stdout, [pixels(ASTRONAUT)], [1], detector)
    rows, columns = np.nonzero(np.abs(pixels(out).astype(int) - pixels(ASTRONAUT)).max(2) > 20)
    left, top, right, bottom = map(float, done.stdout.split()[6:10])
    assert len(rows) > 1000
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == pytest.approx(
        [left, top, right, bottom], abs=15
    )


@pytest.mark.parametrize("device", ["host", "opencl"])
def test_a_stream_whose_faces_come_and_go(device, out):
    frames, pictures = video(ONE, THREE, [], ONE)
    done = run(y4m(frames), out, device)
    assert done.returncode == 0, done.stderr
    assert_finds(done.stdout, pictures, [1, 3, 0, 1])


@pytest.mark.parametrize(("device_name", "copies"), [("host", 0), ("opencl", 1)])
def test_a_frame_is_one_upload_and_one_download(device_name, copies, out):
    done = run(y4m(video(ONE, ONE, ONE)[0]), out, device_name, program="faces-audited", AUDIT_COPIES="1")
    costs = re.findall(r"(?m)^frame heap=\d+ (.*) launches", done.stderr)
    assert costs[1:] == [f"uploads={copies} downloads={copies} builds=0 allocations=0 pool=0"] * 2, (
        done.stderr
    )


@pytest.mark.parametrize(
    ("name", "rows", "columns"), [("420", 2, 2), ("422", 1, 2), ("444", 1, 1), ("mono", 0, 0)]
)
def test_other_streams_of_odd_sizes_in_the_full_range(name, rows, columns, out):
    planes = cv2.cvtColor(scene(641, 361, ONE), cv2.COLOR_RGB2YCrCb).transpose(2, 0, 1)[[0, 2, 1]]
    chroma = planes[1:, ::rows, ::columns].copy() if rows else planes[:0]
    planes[1:] = chroma.repeat(rows, 1).repeat(columns, 2)[:, :361, :641] if rows else 128
    frame = np.concatenate([planes[0].ravel(), chroma.ravel()])
    done = run(y4m([frame], f"W641 H361 C{name} XCOLORRANGE=FULL"), out)
    assert done.returncode == 0, done.stderr
    assert_finds(done.stdout, [cv2.cvtColor(cv2.merge(list(planes[[0, 2, 1]])), cv2.COLOR_YCrCb2RGB)], [1])


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_phones_photo_is_turned_upright(orientation, tmp_path, out):
    upright, exif = scene(640, 360, ONE), Image.Exif()
    undo = [
        "FLIP_LEFT_RIGHT",
        "ROTATE_180",
        "FLIP_TOP_BOTTOM",
        "TRANSPOSE",
        "ROTATE_90",
        "TRANSVERSE",
        "ROTATE_270",
    ]
    exif[0x0112] = orientation
    Image.fromarray(upright).transpose(Image.Transpose[undo[orientation - 2]]).save(
        tmp_path / "in.png", exif=exif
    )
    assert_finds(run(tmp_path / "in.png", out).stdout, [upright], [1])
    assert pixels(out).shape == upright.shape


def test_the_readmes_program_scores_the_face(tmp_path):
    [body] = re.findall(r"(?s)```cpp\n(.*?)```", (ROOT / "README.md").read_text())
    read = "static uint8_t pixels[512 * 512 * 3];\nif (!fread(pixels, sizeof pixels, 1, stdin)) return 1;"
    text = f"#include <stdio.h>\n#include <tensor.hpp>\nint main() {{\n{read}\n{body}}}"
    program = built(tmp_path / "readme.cpp", text)
    printed = subprocess.check_output([program], input=pixels(ASTRONAUT).tobytes(), cwd=MEDIAPIPE)
    assert printed.decode() == f"the best face scores {Pipeline()(pixels(ASTRONAUT))[0, 0]:.2f}\n"


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_the_page_on_models_scores_each_frame(language, tmp_path):
    blocks = re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs/models.md").read_text())
    program = built(tmp_path / f"score.{language}", blocks[0])
    frames = np.stack([cv2.resize(pixels(ASTRONAUT), (640, 480)), scene(640, 480, [])])
    peer, expected = Interpreter(str(DETECTOR)), []
    peer.allocate_tensors()
    for frame in frames:
        small = cv2.resize(frame, (128, 128))[None].astype(np.float32)
        peer.set_tensor(peer.get_input_details()[0]["index"], small / 127.5 - 1)
        peer.invoke()
        expected.append(1 / (1 + np.exp(-peer.get_tensor(peer.get_output_details()[1]["index"]).max())))
    host = os.environ | {"OPENCL_DYLIB_PATH": str(tmp_path / "none")}
    printed = subprocess.check_output([program, DETECTOR], input=frames.tobytes(), env=host)
    np.testing.assert_allclose(np.float32(printed.decode().split()), expected, atol=0.01)
    done = subprocess.run(
        [program, "missing.tflite"], input="", capture_output=True, text=True, env=host, check=False
    )
    assert done.returncode == 1 and "missing.tflite: cannot open it" in done.stderr


def test_a_photo_without_a_face_is_saved_as_it_is(tmp_path, out):
    Image.fromarray(scene(30, 50, [])).save(tmp_path / "wall.png")
    done = run(tmp_path / "wall.png", out)
    assert (done.returncode, done.stdout) == (0, "frame 0: 0 faces\n")
    np.testing.assert_array_equal(pixels(out), scene(30, 50, []))


@pytest.mark.parametrize("kept", [3, 6, 1000, 640 * 540 + 5])
def test_a_cut_off_stream_leaves_its_last_whole_frame(kept, out):
    frames, pictures = video([], ONE)
    done = run(y4m(frames)[: len(y4m(frames[:1])) + kept], out)
    assert refusal(done) == "faces: the stream is cut off in frame 1"
    assert done.stdout == "frame 0: 0 faces\n"
    np.testing.assert_allclose(pixels(out), pictures[0], atol=1)


@pytest.mark.parametrize(
    ("stream", "words"),
    [
        (b"", "not Y4M"),
        (ASTRONAUT.read_bytes(), "not Y4M"),
        (y4m([]), "no frames"),
        (y4m([], "W640 H360 C420p10"), "-pix_fmt yuv420p"),
        (y4m([], "W640"), "from 1 to 16384"),
        (y4m([], "W99999999999999999999 H2"), "from 1 to 16384"),
        (y4m([]) + b"junk\n" * 9, "no FRAME line"),
    ],
    ids=range(7),
)
def test_a_bad_stream_is_named(stream, words, out):
    assert words in refusal(run(stream, out))
    assert not out.exists()


@pytest.mark.parametrize(
    ("models", "words"),
    [
        ([LANDMARKS, DETECTOR], "DETECTOR is not"),
        ([MEDIAPIPE / "palm_detection_lite.tflite", LANDMARKS], "DETECTOR is not"),
        ([DETECTOR, MEDIAPIPE / "iris_landmark.tflite"], "LANDMARKS is not"),
        ([DETECTOR, ASTRONAUT], "astronaut.jpg"),
        (["absent.tflite", LANDMARKS], "absent.tflite"),
    ],
)
def test_a_wrong_model_is_named(models, words, out):
    assert words in refusal(run(ASTRONAUT, out, models=models))
    assert not out.exists()


def test_a_bad_photo_or_destination_is_named(tmp_path, out):
    assert "absent.png cannot be opened" in refusal(run(tmp_path / "absent.png", out))
    assert "not a whole PNG or JPEG" in refusal(run(DETECTOR, out))
    for destination in [tmp_path / "absent/out.png", "/dev/full"]:
        assert f"{destination} cannot be written" in refusal(run(ASTRONAUT, destination))
