"""Features of sound in NumPy, in f64, as their libraries define them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def hann(length):
    """The periodic window."""
    return np.hanning(length + 1)[:-1]


def mel_filters(style, bands, length, rate, low=0, high=0):
    """`[length/2+1,bands]`. Each filter is a polyline through its three corners."""

    def htk(hertz):
        return 2595 * np.log10(1 + hertz / 700)

    span, hertz = np.array([low, high or rate / 2]), np.fft.rfftfreq(length, 1 / rate)
    if style == "slaney":
        # 15 mels up to 1 kHz, and 27 more for each factor of 6.4.
        ends = np.where(span < 1000, span * 3 / 200, 15 + 27 * np.emath.logn(6.4, np.maximum(span, 1) / 1000))
        mels = np.linspace(*ends, bands + 2)
        corners = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    else:
        corners = 700 * (10 ** (np.linspace(*htk(span), bands + 2) / 2595) - 1)
    if style == "tensorflow":
        hertz, corners = htk(hertz), htk(corners)
    filters = np.stack([np.interp(hertz, three, [0, 1, 0]) for three in sliding_window_view(corners, 3)], 1)
    return filters * 2 / (corners[2:] - corners[:-2]) if style == "slaney" else filters


def stft(samples, size, hop, length):
    return np.fft.rfft(sliding_window_view(samples.astype(float), size)[::hop] * hann(size), length)


def whisper_log_mel(samples):
    power = np.abs(stft(np.pad(samples, 200, "reflect"), 400, 160, 400)[:-1]) ** 2
    logs = np.log10(np.maximum(mel_filters("slaney", 80, 400, 16000).T @ power.T, 1e-10))
    return (np.maximum(logs, logs.max() - 8) + 4) / 4


def tensorflow_mfcc(samples):
    """13 coefficients of 40 bands. The DCT is the transform of a row and its mirror image."""
    magnitudes = np.abs(stft(samples, 480, 320, 512))
    logs = np.log(magnitudes @ mel_filters("tensorflow", 40, 512, 16000, 20, 7600) + 1e-6)
    mirrored = np.fft.rfft(np.concatenate([logs, logs[:, ::-1]], 1))[:, :13]
    return (mirrored * np.exp(-0.5j * np.pi * np.arange(13) / 40)).real / np.sqrt(2 * 40)
