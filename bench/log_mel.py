"""Whisper's log-mel spectrogram of 30 seconds of sound."""

import math
from functools import partial
from typing import Any

import numpy as np
import peers
import sound
from binding import NEW
from numpy.lib.stride_tricks import sliding_window_view
from session import Session, check

RATE, SECONDS, LENGTH, HOP, BANDS = 16000, 30, 400, 160, 80


def ours(cx: Any, samples: Any, window: Any, filters: Any) -> Any:
    padded = cx.pad(NEW, samples, [LENGTH // 2], [LENGTH // 2], "pad_reflect", 0)
    frames = cx.slice(cx.unfold(padded, 0, LENGTH, HOP), 0, 0, -1, 1)
    power = cx.power_spectrum(NEW, cx.mul(NEW, frames, window), LENGTH)
    energies = cx.maximum(NEW, cx.matmul(NEW, power, filters), 1e-10)
    logs = cx.mul(NEW, cx.log(NEW, energies), 1 / math.log(10))
    clamped = cx.maximum(NEW, cx.transpose(logs, 0, 1), cx.sub(NEW, cx.max(NEW, logs, []), 8.0))
    return cx.mul(NEW, cx.add(NEW, clamped, 4.0), 0.25)


def numpy_peer(s: Session, samples: np.ndarray) -> peers.Peer:
    """All in f32, and in buffers that it keeps."""
    peers.module(s, "numpy")
    window, count = sound.hann(LENGTH).astype(np.float32), len(samples) // HOP
    filters = np.ascontiguousarray(sound.mel_filters("slaney", BANDS, LENGTH, RATE).T, np.float32)
    frames, bins = np.empty((count, LENGTH), np.float32), np.empty((count, LENGTH // 2 + 1), np.complex64)
    parts, power, logs = (
        bins.view(np.float32),
        np.empty(bins.shape, np.float32),
        np.empty((BANDS, count), np.float32),
    )

    def call() -> None:
        padded = np.pad(samples, LENGTH // 2, "reflect")
        np.multiply(sliding_window_view(padded, LENGTH)[::HOP][:count], window, out=frames)
        np.fft.rfft(frames, out=bins)  # type: ignore[arg-type]
        np.square(parts, out=parts)
        np.add(parts[:, ::2], parts[:, 1::2], out=power)
        np.matmul(filters, power.T, out=logs)
        np.log10(np.maximum(logs, 1e-10, out=logs), out=logs)
        np.maximum(logs, logs.max() - 8, out=logs)
        np.multiply(np.add(logs, 4, out=logs), 0.25, out=logs)

    return peers.Peer(call, result=lambda: logs)


def log_mel(s: Session) -> None:
    if not s.wants(title := "Whisper's log-mel of 30 s"):
        return
    with s.pipeline(title) as row:
        cx, samples = s.cx, s.random(RATE * SECONDS)
        verify = partial(check, expected=sound.whisper_log_mel(samples), tolerance=1e-5)
        window = cx.tensor(sound.hann(LENGTH).astype(np.float32))
        filters = cx.mel_filters("mel_slaney", BANDS, LENGTH, float(RATE), 0.0, 0.0)
        s.time_ours(row, partial(ours, cx, cx.tensor(samples), window, filters), verify)
        peers.measure(s, row, "NumPy", partial(numpy_peer, s, samples), verify)
        row.goals = s.by_kind({}, {}, {"NumPy": 1})


SECTIONS = [log_mel]
