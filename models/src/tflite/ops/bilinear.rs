//! `RESIZE_BILINEAR`. On signed integers, LiteRT rounds the distance between two samples to 1/1024 of a pixel.

use super::layers;
use super::quantized::via_float;
use crate::Result;
use crate::call::Call;
use crate::compose::resize::{self, Stretch};
use crate::error::ensure;
use crate::tensor::Tensor;
use libtensor_core::DType;
use libtensor_core::ops::{Coordinates, Filter, ResampleOptions};

const FRACTION_BITS: i64 = 10;
const PIXEL: i64 = 1 << FRACTION_BITS;

pub fn resize(node: &Call) -> Result<Tensor> {
    match node.x()?.dtype() {
        DType::I8 => via_float(node, resampled),
        DType::I16 => via_float(node, gathered),
        _ => via_float(node, |node| layers::resize(node, Filter::Linear)),
    }
}

/// Down and across: the axis, its new size, and the distance between its samples, in parts of a [`PIXEL`].
fn grid(node: &Call) -> Result<[(usize, usize, i64); 2]> {
    let (image, sizes, is_aligned) =
        (node.x()?.dims::<4>()?, node.input(1)?.sizes()?, node.flag("align_corners")?);
    ensure!(sizes.len() == 2 && !sizes.contains(&0), Shape, "{image:?} cannot be resized to {sizes:?}");
    Ok([1, 2].map(|axis| {
        let size = sizes[axis - 1];
        let [from, to] = [image[axis], size].map(|count| count as i64 - i64::from(is_aligned && size > 1));
        (axis, size, (from * PIXEL + to / 2) / to)
    }))
}

/// Centred samples may lie 1/2048 of a pixel after LiteRT's, which is at most an eighth of a step in 8 bits.
fn resampled(node: &Call) -> Result<Tensor> {
    let mut options = ResampleOptions::default();
    options.filter = Filter::Linear;
    options.coordinates =
        if node.flag("half_pixel_centers")? { Coordinates::HalfPixel } else { Coordinates::Asymmetric };
    let stretches = grid(node)?.map(|(axis, size, distance)| Stretch {
        scale: (PIXEL as f32 / distance as f32).min(f32::MAX),
        ..Stretch::to(axis, size)
    });
    resize::resize(node.x()?, &stretches, options)?.copy()
}

/// Slower, but at LiteRT's very places.
fn gathered(node: &Call) -> Result<Tensor> {
    grid(node)?.into_iter().try_fold(node.x()?.clone(), |x, (axis, size, distance)| {
        let first = if node.flag("half_pixel_centers")? { distance / 2 - PIXEL / 2 } else { 0 };
        let (places, last) =
            (x.builder().arange(size)?.mul(distance)?.add(first)?, x.shape()[axis] as i64 - 1);
        let pixels =
            |offset: i32| x.gather(&places.shift_right(FRACTION_BITS)?.add(offset)?.clamp(0, last)?, axis);
        let (before, share) = (pixels(0)?, places.bit_and(PIXEL - 1)?.saturate(x.dtype())?.div(PIXEL)?);
        pixels(1)?.sub(&before)?.mul(share.along(axis, 4)?)?.add(before)
    })
}
