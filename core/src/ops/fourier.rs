//! Fourier transforms of real signals.

use super::types::FLOATS;
use super::{Destination, consume, size_of_axis};
use crate::command::{OpKind, Operand};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::fourier::{Fourier, MAX_LENGTH, Transform};
use crate::{MAX_RANK, Result, Shape, ensure, host};

impl Engine<'_> {
    /// The discrete Fourier transform along the last axis, as NumPy's `rfft`: `[...,n]` to `[...,length/2+1,2]`, with
    /// the real and the imaginary parts last.
    ///
    /// Each row is cut, or padded with zeros, to `length`. That is from 1 to 2^24, and is fastest if it has no prime
    /// factor above 7. Types: floats.
    pub fn rfft(&mut self, dst: Destination, x: TensorId, length: usize) -> Result<TensorId> {
        self.fourier(crate::short_text!("rfft"), dst, x, Fourier { transform: Transform::Spectrum, length })
    }

    /// The inverse of [`rfft`](Self::rfft), as NumPy's `irfft`: `[...,n,2]` to `[...,length]`, divided by `length`.
    ///
    /// Each spectrum is cut, or padded with zeros, to `length/2+1` bins. The imaginary part of the first bin is
    /// ignored, and for an even length that of the last. Types: floats.
    pub fn irfft(&mut self, dst: Destination, spectrum: TensorId, length: usize) -> Result<TensorId> {
        self.fourier("irfft", dst, spectrum, Fourier { transform: Transform::Inverse, length })
    }

    /// `re * re + im * im` of each bin of [`rfft`](Self::rfft): `[...,n]` to `[...,length/2+1]`. Types: floats.
    pub fn power_spectrum(&mut self, dst: Destination, x: TensorId, length: usize) -> Result<TensorId> {
        self.fourier("power_spectrum", dst, x, Fourier { transform: Transform::Power, length })
    }

    fn fourier(
        &mut self,
        name: &'static str,
        dst: Destination,
        x: TensorId,
        fourier: Fourier,
    ) -> Result<TensorId> {
        self.op(name, dst, &mut |engine, draft| {
            let mut input = engine.input(x)?;
            let dtype = FLOATS.check(input.layout.dtype)?;
            ensure!(fourier.length > 0, Argument, "the length is 0");
            ensure!(fourier.length <= MAX_LENGTH, Limit, "a length of {} is more than 2^24", fourier.length);
            let shape = cut_input(&mut input, fourier)?;
            let out = engine.destination(draft, dtype, &shape)?;
            let command = draft.begin(OpKind::Fourier(fourier), &host::FOURIER, &out)?;
            consume(command, &input)?;
            command.epilogue.push(dtype, Step::Result).map(drop)
        })
    }
}

/// Drops what lies past the length from an input, and gives the result's shape.
#[inline(never)]
fn cut_input(input: &mut Operand, fourier: Fourier) -> Result<Shape> {
    let given = input.layout.shape();
    let (most, made) = if fourier.transform == Transform::Inverse {
        ensure!(matches!(given, [.., _, 2]), Shape, "the spectrum is {}, not [...,bins,2]", given);
        (fourier.bins(), fourier.length)
    } else {
        ensure!(!given.is_empty(), Shape, "x has no axis");
        (fourier.length, fourier.bins())
    };
    let axis = fourier.batch_rank(given.len());
    let mut shape = Shape::new(given.get(..axis).unwrap_or(&[]))?;
    shape.push(made);
    if fourier.transform == Transform::Spectrum {
        ensure!(given.len() < MAX_RANK, Limit, "the spectrum of {} would have too many axes", given);
        shape.push(2);
    }
    if size_of_axis(&input.layout, axis) > most {
        input.layout = input.layout.slice(axis as isize, 0, most as isize, 1)?;
    }
    Ok(shape)
}
