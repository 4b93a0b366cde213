//! Mel filters.

use crate::call::call;
use crate::types::{tensor_context, tensor_t};
use libtensor_core::engine::MelStyle;
use libtensor_core::{Result, error};

/// Whose triangular filters a bank has: ::TENSOR_MEL_SLANEY, ::TENSOR_MEL_HTK or ::TENSOR_MEL_TENSORFLOW.
pub type tensor_mel_style = u32;

/// Slaney's scale, which is linear up to 1 kHz, and filters with an area of 1. Whisper and librosa use it.
pub const TENSOR_MEL_SLANEY: tensor_mel_style = 0;
/// HTK's scale, `1127 ln(1 + f / 700)`, and filters with a peak of 1, as in torchaudio.
pub const TENSOR_MEL_HTK: tensor_mel_style = 1;
/// HTK's scale and peaks, with slopes that are straight in mels and not in hertz, as in TensorFlow.
pub const TENSOR_MEL_TENSORFLOW: tensor_mel_style = 2;

fn to_style(code: tensor_mel_style) -> Result<MelStyle> {
    match code {
        TENSOR_MEL_SLANEY => Ok(MelStyle::Slaney),
        TENSOR_MEL_HTK => Ok(MelStyle::Htk),
        TENSOR_MEL_TENSORFLOW => Ok(MelStyle::TensorFlow),
        _ => Err(error!(Argument, "{} is no style of mel filters", code)),
    }
}

/// A new constant f32 matrix, `[length/2+1,bands]`. A tensor_power_spectrum() of that `length`, multiplied by it, gives
/// the energy in each band.
///
/// The filters span the frequencies from `low_hz` to `high_hz`, which is at most half the sample rate; 0 means that. A
/// filter that lies between two bins is all zeros. Like tensor_from(), it acts at once on the host and is not recorded.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_mel_filters(
    cx: Option<&mut tensor_context>,
    style: tensor_mel_style,
    bands: usize,
    length: usize,
    sample_rate: f32,
    low_hz: f32,
    high_hz: f32,
) -> tensor_t {
    call(cx, &"mel_filters", |engine| {
        engine.mel_filters(to_style(style)?, bands, length, sample_rate, [low_hz, high_hz])
    })
}
