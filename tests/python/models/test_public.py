"""Public models against ONNX Runtime and LiteRT."""

import os
from pathlib import Path

import numpy as np
import pytest
import resnet
from ai_edge_litert.interpreter import OpResolverType
from binding import NEW, ROOT, Context, TensorError
from graphs import onnx_runtime
from litert import interpreter
from model import Model, assert_near
from PIL import Image
from safetensors.numpy import load_file

MEDIAPIPE = [
    "face_detection_short_range",
    "face_detection_full_range_sparse",
    "face_landmark",
    "iris_landmark",
    "palm_detection_lite",
    "palm_detection_full",
    "hand_landmark_lite",
    "hand_landmark_full",
    "hand_recrop",
    "pose_detection",
    "pose_landmark_full",
    "selfie_segmentation",
    "selfie_segmentation_landscape",
]
TINY = [
    "anomaly_detection",
    "image_classification",
    "keyword_spotting",
    "visual_wake_words",
    "tflite_micro_speech",
]
OCR = {
    "PP-OCRv6_det_small": [(96, 160), (64, 64)],
    "PP-OCRv6_rec_small": [(48, 160), (48, 72)],
    "ch_ppocr_mobile_v2.0_cls_mobile": [(48, 192)],
}
# Recording one on OpenCL builds kernels of its own, so a quick effort records only these, and runs only those.
RECORDED_QUICKLY = ["keyword_spotting"]
RUN_QUICKLY = [*RECORDED_QUICKLY, "face_detection_short_range", "selfie_segmentation", "all-MiniLM-L6-v2"]


def pytest_generate_tests(metafunc):
    names = getattr(metafunc.function, "names", [None])
    is_quick = metafunc.config.getoption("effort") == "quick"
    pairs = [
        (device, name)
        for device in metafunc.config.option.device
        for name in names
        if device == "host" or not is_quick or name in RUN_QUICKLY
    ]
    if "name" in metafunc.fixturenames:
        metafunc.parametrize(["device", "name"], pairs)


def of(*names):
    def mark(test):
        test.names = names
        return test

    return mark


def path_of(name):
    (path,) = [
        path for pattern in ("", "*/") for path in Path(os.environ["LIBTENSOR_MODELS"]).glob(pattern + name)
    ]
    return path


def photo(height, width):
    """`[1,H,W,3]`, from 0 to 1."""
    image = Image.open(ROOT / "c-examples/data/chelsea.png").convert("RGB").resize((width, height))
    return np.asarray(image, np.float32)[None] / 255


def check(model, name, effort, arrays, expected, **bounds):
    assert_near(model(*arrays), expected, **bounds)
    if effort != "quick" or name in RECORDED_QUICKLY:
        assert_near(model.recorded(*arrays)[0], expected, **bounds)


@of(*MEDIAPIPE)
def test_mediapipe(cx, effort, name):
    path = path_of(f"{name}.tflite")
    oracle = interpreter(path.read_bytes(), OpResolverType.AUTO)
    image = photo(*oracle.inputs[0]["shape"][1:3])
    with Model(cx, path) as model:
        check(model, name, effort, [image], oracle(image))


@of("face_detection_short_range", "hand_landmark_lite")
def test_mediapipe_at_f16(cx, effort, name):
    path = path_of(f"{name}.tflite")
    oracle = interpreter(path.read_bytes(), OpResolverType.AUTO)
    image = photo(*oracle.inputs[0]["shape"][1:3])
    with Model(cx, path) as model, cx.at_precision("f16"):
        check(model, name, effort, [image], oracle(image), tolerance=1e-2)


@of(*TINY)
def test_int8_tflite(cx, effort, name):
    path, rng = path_of(f"{name}.tflite"), np.random.default_rng(1)
    oracle = interpreter(path.read_bytes())
    (details,) = oracle.inputs
    with Model(cx, path) as model:
        assert model.inputs[0].scale_count == len(details["quantization_parameters"]["scales"])
        for spread in (4, 40):
            x = rng.normal(0, spread, details["shape"]).clip(-128, 127).astype(details["dtype"])
            # Some dequantize their output, so a step is a 255th of its range.
            check(model, name, effort, [x], oracle(x), steps=1, tolerance=1 / 255)


@of(*OCR)
def test_ocr(cx, effort, name):
    path = path_of(f"{name}.onnx")
    oracle = onnx_runtime(path)
    with Model(cx, path) as model:
        for size in OCR[name]:
            image = photo(*size).transpose(0, 3, 1, 2) * 2 - 1
            # Stripes give the detector something like text.
            image[:, :, 20:36, ::3] = -1
            check(model, name, effort, [image], oracle(image))


def sentences(batch, length):
    tokens = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    mask = np.arange(length) < length - 2 * np.arange(batch)[:, None]
    return [tokens, mask.astype(np.int64), np.zeros_like(tokens)]


@of("all-MiniLM-L6-v2", "all-MiniLM-L6-v2-int8")
def test_minilm(cx, effort, name):
    path = path_of(f"{name}.onnx")
    oracle = onnx_runtime(path)
    with Model(cx, path) as model:
        for arrays in (sentences(1, 9), sentences(2, 6)):
            # A last bit decides on which side of a step an activation falls, and each of 24 layers rounds again.
            check(model, name, effort, arrays, oracle(*arrays), tolerance=0.02 if "int8" in name else 1e-3)


@of("all-MiniLM-L6-v2")
def test_minilm_at_f16(cx, effort, name):
    path, arrays = path_of(f"{name}.onnx"), sentences(2, 6)
    with Model(cx, path) as model, cx.at_precision("f16"):
        check(model, name, effort, arrays, onnx_runtime(path)(*arrays), tolerance=1e-2)


@of("silero_vad")
def test_silero_follows_a_stream(cx, name):
    path, time = path_of(f"{name}.onnx"), np.arange(512 * 24 + 64) / 16000
    # A voice-like buzz that starts a third of the way in.
    buzz = sum(np.sin(2 * np.pi * k * (120 + 30 * np.sin(9 * time)) * time) / k for k in range(1, 20))
    sound = (0.2 * buzz * (time > 0.25) + np.random.default_rng(0).normal(0, 0.003, len(time))).astype(
        np.float32
    )
    oracle, rate, state = onnx_runtime(path), np.array(16000), np.zeros((2, 1, 128), np.float32)
    with Model(cx, path) as model:
        chunk, recurrent, setting = inputs = [cx.tensor(x) for x in (sound[None, :576], state, rate)]
        with pytest.raises(TensorError, match=r"node '.*' \(If\): it needs values"):
            cx.record(lambda: model.apply(inputs))
        cx.set_kind(setting, "kind_constant")

        def step():
            speech, next_state = model.apply(inputs)
            cx.copy(recurrent, next_state)
            return [speech]

        recording, [speech] = cx.record(step)
        eager_state, chances = state, []
        for start in range(0, 512 * 24, 512):
            samples = sound[None, start : start + 576].copy()
            expected, state = oracle(samples, state, rate)
            eager, eager_state = model(samples, eager_state, rate)
            cx.write(chunk, samples, samples.nbytes)
            cx.replay(recording)
            chances.append([eager, cx.numpy(speech), expected])
            assert_near([eager_state, cx.numpy(recurrent)], [state, state])
        cx.release_recording(recording)
    eager, replayed, expected = np.swapaxes(chances, 0, 1)
    assert_near([eager, replayed], [expected, expected])
    assert expected.max() > 5 * expected.min()


@of("silero_vad_16k_sequence")
def test_silero_with_an_lstm(cx, effort, name):
    path, state = path_of(f"{name}.onnx"), np.zeros((1, 1, 128), np.float32)
    arrays = [np.random.default_rng(0).normal(0, 0.1, (5, 576)).astype(np.float32), state, state]
    with Model(cx, path) as model:
        check(model, name, effort, arrays, onnx_runtime(path)(*arrays))


@of("en_US-ljspeech-medium")
def test_piper_without_noise(cx, name):
    path, phonemes = (
        path_of(f"{name}.onnx"),
        np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]]),
    )
    arrays = [phonemes, np.array([phonemes.size]), np.float32([0, 1, 0])]
    with Model(cx, path) as model:
        assert_near(model(*arrays), onnx_runtime(path)(*arrays))
        with pytest.raises(TensorError, match="node '.*needs values"):
            model.recorded(*arrays)


def test_an_imported_resnet_has_the_launches_of_one_written_by_hand():
    weights = {name: np.asarray(x, np.float32) for name, x in load_file(path_of(resnet.WEIGHTS)).items()}
    image = photo(224, 224).transpose(0, 3, 1, 2)
    with Context() as cx, Model(cx, resnet.onnx_model(weights)) as model:
        x, by_hand = cx.tensor(image), ByHand(cx, weights)
        imported, [y] = cx.record(lambda: model.apply([x]))
        written, _ = cx.record(lambda: [resnet.network(x, by_hand)])
        cx.replay(imported)
        assert_near([cx.numpy(y)], [resnet.onnx_runtime(weights)(image)])
        ours, theirs = (
            cx.query("recording_summary", "summary", recording) for recording in (imported, written)
        )
        assert (ours.launches, ours.arena_bytes) == (theirs.launches, theirs.arena_bytes)
        assert "n0" in cx.text("format_recording", imported, "as_text")


class ByHand:
    def __init__(self, cx, weights):
        self.cx, self.weights = cx, weights

    def weight(self, name):
        return self.cx.tensor(self.weights[name])

    def conv(self, x, name, stride, padding):
        options = {"stride": (stride, stride), "padding": (padding, padding)}
        return self.cx.conv2d(NEW, x, self.weight(f"{name}.weight"), None, options)

    def batch_norm(self, x, name):
        return self.cx.batch_norm(NEW, x, *map(self.weight, resnet.norm_names(name)), 1e-5)

    def relu(self, x):
        return self.cx.relu(NEW, x)

    def add(self, a, b):
        return self.cx.add(NEW, a, b)

    def max_pool(self, x):
        return self.cx.max_pool2d(NEW, x, 3, 3, {"stride": (2, 2), "padding": (1, 1)})

    def mean(self, x):
        return self.cx.mean(NEW, x, [2, 3])

    def linear(self, x, name):
        product = self.cx.matmul(NEW, x, self.cx.transpose(self.weight(f"{name}.weight"), 0, 1))
        return self.cx.add(NEW, product, self.weight(f"{name}.bias"))


def test_recordings_at_several_lengths_share_the_packed_weights():
    with Context() as cx, Model(cx, path_of("all-MiniLM-L6-v2.onnx")) as model:
        sizes = []
        for length in (16, 32, 64, 128):
            inputs = [cx.tensor(x) for x in sentences(1, length)]
            recording, _ = cx.record(lambda inputs=inputs: model.apply(inputs))
            sizes.append(cx.query("get_counters", "counters").pool_bytes)
        packed_bytes = cx.query("recording_summary", "summary", recording).packed_bytes
        assert packed_bytes > 40e6 and sizes[-1] - sizes[0] < packed_bytes / 4
