//! Banks of mel filters, which are computed on the host.

#![allow(unsafe_code)]

use super::{Engine, Kind, TensorId};
use crate::command::Access;
use crate::{DType, Result, ensure};

/// Whose triangular filters a bank has. Their corners are evenly spaced on a scale of pitch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MelStyle {
    /// Slaney's scale, which is linear up to 1 kHz, and filters with an area of 1. Whisper and librosa use it.
    #[default]
    Slaney,
    /// HTK's scale, `1127 ln(1 + f / 700)`, and filters with a peak of 1, as in torchaudio.
    Htk,
    /// HTK's scale and peaks, with slopes that are straight in mels and not in hertz, as in TensorFlow.
    TensorFlow,
}

/// On Slaney's scale, in units of its linear part, a further unit multiplies the frequency by `exp` of this: `ln(6.4) * 15 / 27`.
const SLANEY_GROWTH: f64 = 1.856_297_990_365_626_3 * 15.0 / 27.0;

impl MelStyle {
    /// A multiple of the frequency's mels.
    fn pitch(self, hertz: f64) -> f64 {
        match self {
            Self::Slaney if hertz < 1000.0 => hertz / 1000.0,
            Self::Slaney => 1.0 + libm::log(hertz / 1000.0) / SLANEY_GROWTH,
            Self::Htk | Self::TensorFlow => libm::log(1.0 + hertz / 700.0),
        }
    }

    fn hertz(self, pitch: f64) -> f64 {
        match self {
            Self::Slaney if pitch < 1.0 => 1000.0 * pitch,
            Self::Slaney => 1000.0 * libm::exp((pitch - 1.0) * SLANEY_GROWTH),
            Self::Htk | Self::TensorFlow => 700.0 * (libm::exp(pitch) - 1.0),
        }
    }

    /// The weight of a frequency in the filter with these corners, all in hertz.
    fn weight(self, hertz: f64, [low, peak, high]: [f64; 3]) -> f64 {
        if hertz <= low || hertz >= high {
            return 0.0;
        }
        let place = |hertz| if self == Self::TensorFlow { self.pitch(hertz) } else { hertz };
        let foot = place(if hertz <= peak { low } else { high });
        let height = if self == Self::Slaney { 2.0 / (high - low) } else { 1.0 };
        height * (place(hertz) - foot) / (place(peak) - foot)
    }
}

impl Engine<'_> {
    /// A constant f32 matrix `[length/2+1,bands]`, of filters between two frequencies. A `high_hz` of 0 is half the rate.
    pub fn mel_filters(
        &mut self,
        style: MelStyle,
        bands: usize,
        length: usize,
        sample_rate: f32,
        [low_hz, high_hz]: [f32; 2],
    ) -> Result<TensorId> {
        ensure!(bands > 0 && length > 0, Argument, "the bands and the length must not be 0");
        ensure!(
            sample_rate > 0.0 && sample_rate.is_finite(),
            Argument,
            "the sample rate must be finite and positive"
        );
        let high_hz = if high_hz == 0.0 { sample_rate / 2.0 } else { high_hz };
        let is_ordered = 0.0 <= low_hz && low_hz < high_hz && high_hz <= sample_rate / 2.0;
        ensure!(
            is_ordered,
            Argument,
            "the frequencies must rise, from 0 or more to at most half the sample rate"
        );
        let (bins, bin_hz) = (length / 2 + 1, f64::from(sample_rate) / length as f64);
        let (lowest, highest) = (style.pitch(low_hz.into()), style.pitch(high_hz.into()));
        let corner =
            |number: usize| style.hertz(lowest + (highest - lowest) * number as f64 / (bands as f64 + 1.0));
        let filters = self.empty(DType::F32, &[bins, bands])?;
        self.keep_if(filters, |engine| {
            let weights = engine.map(filters, Access::Write)?.cast::<f32>();
            let mut corners = [0.0, low_hz.into(), corner(1)];
            for band in 0..bands {
                corners = [
                    corners[1],
                    corners[2],
                    if band + 1 == bands { high_hz.into() } else { corner(band + 2) },
                ];
                for bin in 0..bins {
                    let weight = style.weight(bin as f64 * bin_hz, corners) as f32;
                    ensure!(weight.is_finite(), Argument, "the bands are too narrow for f32");
                    // SAFETY: the map holds the whole matrix, aligned and for writing.
                    unsafe { weights.add(bin * bands + band).write(weight) };
                }
            }
            engine.unmap(filters)?;
            engine.set_kind(filters, Kind::Constant)
        })
    }
}
