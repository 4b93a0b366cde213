//! Fourier transforms of complex signals, from those of their real and imaginary parts.

use crate::Result;
use crate::error::ensure;
use crate::tensor::Tensor;
use libtensor_core::DType;

/// The transform of `x`, which is cut or padded to `length`: all its bins, or the first `length / 2 + 1`.
///
/// `x` is `[...,n,1]` if real and `[...,n,2]` if complex, and the result is `[...,bins,2]`.
pub fn transform(x: &Tensor, length: usize, one_sided: bool, inverse: bool) -> Result<Tensor> {
    let (axis, parts) = (x.axis(-2)?, x.size(-1)?);
    ensure!(matches!(parts, 1 | 2), Shape, "{:?} is neither real nor complex", x.shape());
    let (signal, builder) = (x.saturate(DType::F32)?, x.builder());
    let real = signal.select(axis + 1, 0)?.rfft(length)?;
    let imaginary = (parts == 2).then(|| signal.select(axis + 1, 1)?.rfft(length)).transpose()?;
    // A part's later bins are the conjugates of its earlier ones, in reverse. The inverse conjugates them all.
    let bins = |first: usize, count: usize, conjugate: bool| -> Result<Tensor> {
        let (sign, own) = (if conjugate { -1.0 } else { 1.0 }, real.narrow(axis, first, count)?);
        let own = if conjugate { own.mul(builder.floats(&[1.0, sign])?)? } else { own };
        let Some(imaginary) = &imaginary else { return Ok(own) };
        own.add(imaginary.narrow(axis, first, count)?.flip(axis + 1)?.mul(builder.floats(&[-sign, 1.0])?)?)
    };
    let (mut result, mirrored) = (bins(0, length / 2 + 1, inverse)?, (length - 1) / 2);
    if !one_sided && mirrored > 0 {
        result = Tensor::concatenate(&[result, bins(1, mirrored, !inverse)?.flip(axis)?], axis)?;
    }
    if inverse { result.div(length)? } else { result }.cast(x.dtype())
}

/// The real signal `[...,length,1]` whose first bins are `spectrum`, which may be real too.
pub fn real_signal(spectrum: &Tensor, length: usize) -> Result<Tensor> {
    let mut bins = spectrum.saturate(DType::F32)?;
    if bins.size(-1)? == 1 {
        bins = Tensor::concatenate(
            &[bins.clone(), bins.builder().full(DType::F32, bins.shape(), 0.0)?],
            bins.rank() - 1,
        )?;
    }
    bins.irfft(length)?.unsqueeze(-1)?.cast(spectrum.dtype())
}
