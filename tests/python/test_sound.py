"""Frames, mel filters, the transforms' error, and the guide's features of sound."""

import re
import subprocess

import numpy as np
import pytest
import sound
from binding import BUILD, NEW, ROOT, TensorError
from cases.fourier import irfft, pairs, rfft
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file
from values import random


def test_unfold_gives_the_whole_frames(cx):
    x = np.arange(66, dtype=np.int32).reshape(2, 11, 3)
    for axis, size, step in [(1, 4, 3), (1, 11, 2**64 - 1), (-2, 1, 5), (2, 2, 1), (0, 1, 1)]:
        frames = sliding_window_view(x[:, ::-1], size, axis)
        expected = frames.take(list(range(0, frames.shape[axis % 3], step)), axis % 3)
        np.testing.assert_array_equal(
            cx.numpy(cx.unfold(cx.flip(cx.tensor(x), 1), axis, size, step)), expected
        )


def test_only_frames_that_lie_apart_can_be_written(cx):
    x = cx.zeros("i32", [5])
    cx.fill(cx.unfold(x, 0, 2, 3), 1)
    assert cx.numpy(x).tolist() == [1, 1, 0, 1, 1]
    with pytest.raises(TensorError):
        cx.fill(cx.unfold(x, 0, 3, 2), 2)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("unfold", ([4], 0, 5, 1), "a frame of 5 is longer than axis 0 of [4]"),
        ("unfold", ([4], 0, 2, 0), "the size and the step must not be 0"),
        ("unfold", ([4], 1, 2, 1), "[4] has no axis 1"),
        ("unfold", ([1] * 6, 0, 1, 1), "rank 7 is above the limit of 6"),
        ("mel_filters", (3, 8, 64, 8000.0, 0.0, 0.0), "3 is no style of mel filters"),
        ("mel_filters", (0, 0, 64, 8000.0, 0.0, 0.0), "the bands and the length must not be 0"),
        ("mel_filters", (0, 8, 64, np.nan, 0.0, 0.0), "the sample rate must be finite and positive"),
        ("mel_filters", (0, 8, 64, 8000.0, 0.0, 4001.0), "the frequencies must rise"),
        ("mel_filters", (0, 8, 64, 8000.0, 300.0, 300.0), "the frequencies must rise"),
        ("mel_filters", (0, 8, 64, 1e-39, 0.0, 0.0), "the bands are too narrow"),
        ("mel_filters", (0, 2**62, 2**62, 8000.0, 0.0, 0.0), "too large"),
    ],
)
def test_bad_frames_and_filters_are_refused(cx, name, args, message):
    with pytest.raises(TensorError, match=re.escape(message)):
        getattr(cx, name)(*(cx.empty("f32", arg) if isinstance(arg, list) else arg for arg in args))


@pytest.mark.parametrize("style", ["slaney", "htk", "tensorflow"])
def test_mel_filters(cx, style):
    for settings in [(80, 400, 16000, 0, 0), (40, 441, 44100, 1200, 9000), (128, 64, 8000, 20, 900)]:
        filters = cx.mel_filters(f"mel_{style}", *settings[:2], *map(float, settings[2:]))
        expected = sound.mel_filters(style, *settings)
        np.testing.assert_allclose(cx.numpy(filters), expected, rtol=1e-6, atol=1e-12)


def relative_error(actual, expected):
    """That of the worst row."""
    errors, values = (x.reshape(len(x), -1) for x in (actual - expected, expected))
    return (np.linalg.norm(errors, axis=1) / np.linalg.norm(values, axis=1)).max()


def test_the_error_is_as_stated_at_any_length(cx, device):
    rng = np.random.default_rng(1)
    longest = [1 << 20, 3**11, 2 * 100003] if device == "host" else [1 << 16, 3**9, 20011]
    for length in [*range(1, 70), 320, 400, 441, 480, 512, 1200, 2 * 997, 44100, *longest]:
        turns = np.arange(length) * (length // 3) / length
        rows = [rng.standard_normal(length), np.full(length, 0.7), np.cos(2 * np.pi * turns + 1)]
        # On the host, many rows take another method than few.
        for x in (np.float32(rows), np.float32(rows * 7))[: 1 + (length < 3000)]:
            spectrum = pairs(rfft(x, length))
            assert relative_error(cx.numpy(cx.rfft(NEW, cx.tensor(x), length)), spectrum) < 1e-6, length
            spectrum = spectrum.astype(np.float32)
            samples = cx.numpy(cx.irfft(NEW, cx.tensor(spectrum), length))
            assert relative_error(samples, irfft(spectrum, length)) < 1e-6, length


def test_a_bad_value_spoils_only_its_row(cx):
    x = random(np.random.default_rng(1), "f32", (20, 30))
    x[3, 7], x[11, 0] = np.nan, np.inf
    is_finite = np.isfinite(cx.numpy(cx.rfft(NEW, cx.tensor(x), 30))).all(-1)
    assert is_finite.all(1).tolist() == is_finite.any(1).tolist() == np.isfinite(x).all(1).tolist()


@pytest.mark.parametrize("name", ["rfft", "irfft"])
def test_a_window_and_a_gain_fuse_and_change_no_value(cx, name):
    rng = np.random.default_rng(1)
    x, window = cx.tensor(random(rng, "f32", (2, 6000))), cx.tensor(random(rng, "f32", (400,)))
    gains = cx.tensor(random(rng, "f32", (201, 1)))
    bins = cx.tensor(random(rng, "f32", (2, 36, 201, 2)))

    def build():
        if name == "rfft":
            return [cx.mul(NEW, cx.rfft(NEW, cx.mul(NEW, cx.unfold(x, 1, 400, 160), window), 400), gains)]
        return [cx.mul(NEW, cx.irfft(NEW, cx.mul(NEW, bins, gains), 400), window)]

    recording, (result,) = cx.record(build)
    cx.replay(recording)
    assert cx.query("recording_summary", "summary", recording).launches == 1
    np.testing.assert_array_equal(cx.numpy(result), cx.numpy(build()[0]))
    cx.release_recording(recording)


@pytest.mark.parametrize("length", [2 * 3 * 7 * 11, 67])
def test_recorded_rows_share_vectors(cx, length):
    x = random(np.random.default_rng(1), "f32", (2, 11, length))
    samples = cx.tensor(x)
    recording, (spectrum,) = cx.record(lambda: [cx.rfft(NEW, samples, length)])
    cx.replay(recording)
    assert relative_error(cx.numpy(spectrum), pairs(rfft(x, length))) < 1e-6
    cx.release_recording(recording)


def test_the_guide_computes_what_its_models_expect(tmp_path):
    section = (ROOT / "docs/guide.md").read_text().split("\n## Sound\n")[1].split("\n## ")[0]
    body = "".join(re.findall(r"```c\n(.*?)```", section, re.DOTALL))
    # The replay takes other samples: a chirp and then silence, which reaches Whisper's floor.
    time = np.arange(16000) / 16000
    chirp = np.float32(np.sin(2e4 * time**2) * (time < 0.7))
    np.save(tmp_path / "chirp.npy", chirp)
    (tmp_path / "guide.c").write_text(f"""#include <stdio.h>
        #include <tensor.h>
        int main(void) {{
            tensor_context *cx;
            if (tensor_init(NULL, &cx)) return 1;
            {body}
            tensor_named all[] = {{{{"samples", samples}}, {{"stft", stft}}, {{"log_mel", log_mel}}, {{"mfcc", mfcc}}}};
            tensor_contents contents = {{.tensors = all, .tensor_count = 4}};
            tensor_save(cx, "noise.safetensors", &contents);
            tensor_copy(cx, samples, tensor_load_row(cx, tensor_file_open(cx, "chirp.npy"), 0));
            tensor_replay(cx, whisper);
            tensor_save(cx, "chirp.safetensors", &contents);
            return tensor_error(cx);
        }}""")
    flags = [f"-I{ROOT}/include", f"-Wl,-rpath,{BUILD}", BUILD / "libtensor.so"]
    subprocess.run(["cc", "guide.c", *flags], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)
    noise, replayed = (load_file(tmp_path / f"{name}.safetensors") for name in ("noise", "chirp"))
    padded = np.pad(noise["samples"], 200, "reflect")
    np.testing.assert_allclose(noise["stft"], pairs(sound.stft(padded, 400, 160, 400)), atol=2e-5)
    np.testing.assert_allclose(noise["log_mel"], sound.whisper_log_mel(noise["samples"]), atol=1e-5)
    np.testing.assert_allclose(noise["mfcc"], sound.tensorflow_mfcc(noise["samples"]), atol=1e-4)
    np.testing.assert_allclose(replayed["log_mel"], sound.whisper_log_mel(chirp), atol=1e-3)
