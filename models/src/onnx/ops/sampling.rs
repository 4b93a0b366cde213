//! Sampling at grids and in boxes.

use crate::Result;
use crate::call::Call;
use crate::error::ensure;
use crate::limits::size;
use crate::tensor::Tensor;
use libtensor_core::DType;
use libtensor_core::ops::{RoiAlignOptions, SampleBorder, SampleFilter, SampleOptions};

pub fn affine_grid(node: &Call) -> Result<Tensor> {
    let (theta, shape, builder) = (node.x()?, node.input(1)?.sizes()?, node.builder());
    let image = shape.get(2..).unwrap_or_default();
    // The columns are x, y, perhaps z, and 1.
    let mut columns = Vec::new();
    for (axis, &length) in image.iter().enumerate().rev() {
        let steps = builder.positions(length, axis, image.len())?.cast(theta.dtype())?;
        let places = match node.flag("align_corners")? {
            true => steps.mul(2.0 / (length as f64 - 1.0).max(1.0))?,
            false => steps.add(0.5)?.mul(2.0 / length as f64)?,
        };
        columns.push(places.sub(1)?.broadcast_to(image)?);
    }
    columns.push(builder.full(theta.dtype(), image, 1.0)?);
    Tensor::stack(&columns, image.len())?
        .matrix(image.len())?
        .matmul(&theta.transpose(1, 2)?)?
        .regroup(1, 1, image)
}

/// The places along an axis of `length` that a grid's coordinates from -1 to 1 stand for.
fn grid_places(grid: &Tensor, length: usize, options: &SampleOptions) -> Result<Tensor> {
    let (first, width) =
        if options.align_corners { (0.0, length as f64 - 1.0) } else { (-0.5, length as f64) };
    let mut share = grid.add(1)?.mul(0.5)?;
    if matches!(options.border, SampleBorder::Reflect | SampleBorder::Symmetric) {
        share = share.remainder(2)?.sub(1)?.abs()?.neg()?.add(1)?;
    }
    let places = share.mul(width)?.add(first)?;
    if options.border == SampleBorder::Constant { Ok(places) } else { places.clamp(0, length as f64 - 1.0) }
}

pub fn grid_sample(node: &Call) -> Result<Tensor> {
    use {SampleBorder::*, SampleFilter::*};
    let (x, grid, mut options) = (node.x()?, node.input(1)?.saturate(DType::F32)?, SampleOptions::default());
    let modes = [
        ("linear", Linear),
        ("bilinear", Linear),
        ("nearest", Nearest),
        ("cubic", Cubic),
        ("bicubic", Cubic),
    ];
    (options.filter, options.align_corners) = (node.choice("mode", &modes)?, node.flag("align_corners")?);
    let reflection = if options.align_corners { Reflect } else { Symmetric };
    options.border =
        node.choice("padding_mode", &[("zeros", Constant), ("border", Edge), ("reflection", reflection)])?;
    let fits = x.rank() > 2 && grid.rank() == x.rank() && grid.size(-1)? == x.rank() - 2;
    ensure!(fits, Shape, "the grid does not fit {:?}", x.shape());
    let x = x.saturate(DType::F32)?;
    if x.rank() == 4 { x.grid_sample(&grid, &options) } else { gather_corners(&x, &grid, &options) }
}

/// A grid sample of one axis, or of three or more.
fn gather_corners(x: &Tensor, grid: &Tensor, options: &SampleOptions) -> Result<Tensor> {
    ensure!(
        options.filter != SampleFilter::Cubic,
        Unsupported,
        "the mode cubic takes only images of two axes"
    );
    let linear = options.filter == SampleFilter::Linear;
    let (image, last) = (&x.shape()[2..], grid.axis(-1)?);
    let pixels = x.regroup(2, image.len(), &[image.iter().product()])?;
    // The number of each corner's pixel, and its weight.
    let mut corners = vec![(grid.builder().scalar(DType::I32, 0.0)?, grid.like(1.0)?)];
    for (axis, &length) in image.iter().enumerate() {
        let coordinates = grid.select(last, (image.len() - 1 - axis) as i64)?.matrix(1)?.unsqueeze(1)?;
        let places = grid_places(&coordinates, length, options)?;
        let low = if linear { places.floor()? } else { places.round()? };
        let mut taps = vec![(low.clone(), low.like(1.0)?)];
        if linear {
            let fraction = places.sub(&low)?;
            taps = vec![(low.clone(), fraction.neg()?.add(1)?), (low.add(1)?, fraction)];
        }
        for (number, weight) in std::mem::take(&mut corners) {
            for (place, share) in &taps {
                let inside = place.clamp(0, length as f64 - 1.0)?;
                let weight = weight.mul(share)?.or_else(&inside.equal(place)?, 0)?;
                corners.push((number.mul(length)?.add(inside.saturate(DType::I32)?)?, weight));
            }
        }
    }
    let mut terms = corners.iter().map(|(number, weight)| pixels.gather_along(number, 2)?.mul(weight));
    terms.try_fold(grid.like(0.0)?, |sum, term| sum.add(term?))?.regroup(2, 1, &grid.shape()[1..last])
}

pub fn roi_align(node: &Call) -> Result<Tensor> {
    let mut options = RoiAlignOptions::default();
    options.maximum = node.choice("mode", &[("avg", false), ("max", true)])?;
    let coordinates = [("half_pixel", node.version() < 16), ("output_half_pixel", true)];
    options.output_half_pixel = node.choice("coordinate_transformation_mode", &coordinates)?;
    options.sampling_ratio = size(node.integer("sampling_ratio", 0)?)?.try_into().unwrap_or(u32::MAX);
    // Core takes 0 for the default.
    options.spatial_scale = match node.float("spatial_scale", 1.0)? as f32 {
        0.0 => f32::MIN_POSITIVE,
        scale => scale,
    };
    let bins = [size(node.integer("output_height", 1)?)?, size(node.integer("output_width", 1)?)?];
    node.x()?.roi_align(&node.input(1)?.saturate(DType::F32)?, node.input(2)?, bins, &options)
}
