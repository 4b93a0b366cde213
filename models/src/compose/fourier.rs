//! Fourier transforms, as products with a matrix of sines and cosines.

use crate::Result;
use crate::error::ensure;
use crate::tensor::Tensor;
use libtensor_core::DType;
use std::f64::consts::TAU;

/// The longest transform. Its matrix takes 128 MiB.
const MAX_LENGTH: usize = 4096;

/// The first `bins` values of the transform of `x`, which is cut or padded to `length`.
///
/// `x` is `[...,n,1]` if real and `[...,n,2]` if complex, and the result is `[...,bins,2]`.
pub fn transform(x: &Tensor, length: usize, bins: usize, inverse: bool) -> Result<Tensor> {
    ensure!(
        (1..=MAX_LENGTH).contains(&length),
        Limit,
        "a transform has 1 to {MAX_LENGTH} points, not {length}"
    );
    let (axis, parts, builder) = (x.axis(-2)?, x.size(-1)?, x.builder());
    ensure!(matches!(parts, 1 | 2), Shape, "{:?} is neither real nor complex", x.shape());
    let count = x.shape()[axis].min(length);
    let (sign, scale) = if inverse { (1.0, 1.0 / length as f64) } else { (-1.0, 1.0) };
    // For each angle, how a real and an imaginary input each add to the two parts of an output.
    let rotations = (0..length).flat_map(|step| {
        let (sine, cosine) = (sign * TAU * step as f64 / length as f64).sin_cos();
        [cosine, sine, -sine, cosine].map(|factor| (factor * scale) as f32)
    });
    let rotations =
        builder.floats(&rotations.collect::<Vec<_>>())?.reshape(&[length, 2, 2])?.narrow(1, 0, parts)?;
    let angles = builder.positions(count, 0, 2)?.mul(builder.arange(bins)?)?.remainder(length)?;
    let matrix = rotations.gather(&angles, 0)?.transpose(1, 2)?.matrix(2)?;
    let signal = x.narrow(axis, 0, count)?.saturate(DType::F32)?.merge_axes(axis)?;
    signal.matmul(&matrix)?.regroup(axis, 1, &[bins, 2])?.cast(x.dtype())
}
