//! Resizing and boxes.

use super::shape::listed_axes;
use crate::Result;
use crate::call::Call;
use crate::compose::resize::{self, Stretch};
use crate::error::ensure;
use crate::limits::size;
use crate::tensor::{Reduction, Tensor};
use libtensor_core::DType;
use libtensor_core::ops::{BoxFormat, Coordinates, Filter, ResampleOptions};

fn resample_options(node: &Call) -> Result<ResampleOptions> {
    use {Coordinates::*, Filter::*};
    let (mut options, is_old) = (ResampleOptions::default(), node.version() < 11);
    let roundings = [
        ("round_prefer_floor", NearestHalfDown),
        ("round_prefer_ceil", NearestHalfUp),
        ("floor", Floor),
        ("ceil", Ceil),
    ];
    let nearest = if is_old { Floor } else { node.choice("nearest_mode", &roundings)? };
    options.filter = node.choice(
        "mode",
        &[("nearest", nearest), ("linear", Linear), ("bilinear", Linear), ("cubic", Cubic)],
    )?;
    let coordinates = [
        ("half_pixel", if is_old { Asymmetric } else { HalfPixel }),
        ("half_pixel_symmetric", HalfPixelSymmetric),
        ("pytorch_half_pixel", PytorchHalfPixel),
        ("align_corners", AlignCorners),
        ("asymmetric", Asymmetric),
        ("tf_half_pixel_for_nn", TfHalfPixelForNearest),
        ("tf_crop_and_resize", CropAndResize),
    ];
    options.coordinates = node.choice("coordinate_transformation_mode", &coordinates)?;
    (options.antialias, options.exclude_outside) = (node.flag("antialias")?, node.flag("exclude_outside")?);
    // Core takes 0 for the default.
    options.cubic_coefficient = match node.float("cubic_coeff_a", -0.75)? as f32 {
        0.0 => f32::MIN_POSITIVE,
        coefficient => coefficient,
    };
    options.outside = node.float("extrapolation_value", 0.0)? as f32;
    Ok(options)
}

pub fn resize(node: &Call) -> Result<Tensor> {
    let (x, options) = (node.x()?, resample_options(node)?);
    let given = |at| node.optional(at).filter(|list| !list.is_empty()).map_or(Ok(Vec::new()), Tensor::values);
    let mut scales = given(if node.version() < 11 { 1 } else { 2 })?;
    scales.extend(node.floats("scales")?.unwrap_or_default().iter().map(|&scale| f64::from(scale)));
    let mut sizes = given(3)?;
    let axes = node.integers("axes")?.map(<[_]>::to_vec);
    let count = axes.as_ref().map_or(x.rank(), Vec::len);
    let axes = listed_axes(x, axes, count)?;
    let lengths: Vec<_> = axes.iter().map(|&axis| x.shape()[axis] as f64).collect();
    let region = if options.coordinates == Coordinates::CropAndResize { given(1)? } else { Vec::new() };
    let fits = if sizes.is_empty() { scales.len() } else { sizes.len() } == count
        && [0, 2 * count].contains(&region.len());
    ensure!(fits, Shape, "the scales, the sizes or the region do not fit {:?}", x.shape());

    type Pick = Option<fn(f64, f64) -> f64>;
    let policies: [(_, Pick); 3] =
        [("stretch", None), ("not_larger", Some(f64::min)), ("not_smaller", Some(f64::max))];
    if sizes.is_empty() {
        // The product is an f32's, as in ONNX Runtime, so that 10 times 0.7 is 7.
        sizes = lengths
            .iter()
            .zip(&scales)
            .map(|(length, scale)| f64::from((length * scale) as f32).floor())
            .collect();
    } else if let Some(pick) = node.choice("keep_aspect_ratio_policy", &policies)? {
        let scale =
            sizes.iter().zip(&lengths).map(|(size, length)| size / length).reduce(pick).unwrap_or(1.0);
        (scales, sizes) =
            (vec![scale; count], lengths.iter().map(|length| (length * scale).round()).collect());
    } else {
        scales = vec![0.0; count];
    }
    // ONNX Runtime then copies, whatever the scales are.
    if sizes == lengths {
        return Ok(x.clone());
    }
    let mut stretches = Vec::new();
    for (at, &axis) in axes.iter().enumerate() {
        let mut stretch = Stretch { scale: scales[at] as f32, ..Stretch::to(axis, size(sizes[at] as i64)?) };
        if !region.is_empty() {
            stretch.region = [region[at] as f32, region[count + at] as f32];
        }
        if sizes[at] != lengths[at] || ![0.0, 1.0].contains(&scales[at]) || stretch.region != [0.0, 1.0] {
            stretches.push(stretch);
        }
    }
    stretches.sort_by_key(|stretch| stretch.axis);
    if node.version() >= 11 || options.filter != Filter::Floor {
        return resize::resize(x, &stretches, options);
    }
    // Opset 10 leaves the rounding open. ONNX Runtime rounds up along the axes that shrink.
    let (shrinking, growing): (Vec<_>, Vec<_>) = stretches.iter().partition(|stretch| stretch.scale < 1.0);
    let mut upward = options;
    upward.filter = Filter::Ceil;
    resize::resize(&resize::resize(x, &shrinking, upward)?, &growing, options)
}

pub fn non_max_suppression(node: &Call) -> Result<Tensor> {
    let ([batch, classes, count], builder) = (node.input(1)?.dims()?, node.builder());
    ensure!(
        node.x()?.shape() == [batch, count, 4],
        Shape,
        "the boxes are {:?}, not [{batch}, {count}, 4]",
        node.x()?.shape()
    );
    let setting = |at, default| node.optional(at).map_or(Ok(default), Tensor::value);
    let (most, iou, least) =
        (setting(2, 0.0)? as usize, setting(3, 0.0)? as f32, setting(4, f64::NEG_INFINITY)? as f32);
    let format = if node.flag("center_point_box")? { BoxFormat::CenterSize } else { BoxFormat::Corners };
    // Without a threshold, even a score of minus infinity counts.
    let scores = node.input(1)?;
    let scores = if node.optional(4).is_some() { scores } else { &scores.maximum(f64::from(f32::MIN))? };
    let kept = node.x()?.unsqueeze(1)?.non_max_suppression(scores, most.min(count), iou, least, format)?;
    // Exporters write a huge number for "no limit", so only as many columns are read back as some row fills.
    let counts = kept.greater_equal(0)?.cast(DType::I32)?.sum(&[2], false)?;
    let longest = counts.reduce(Reduction::Max, &[0, 1], false)?.integer()?.max(0) as usize;
    let mut selected = Vec::new();
    for (row, kept) in kept.narrow(2, 0, longest)?.integers()?.chunks(longest.max(1)).enumerate() {
        let numbers = kept.iter().map_while(|&number| usize::try_from(number).ok());
        selected.extend(numbers.flat_map(|number| [row / classes, row % classes, number]));
    }
    builder.sizes(&selected)?.reshape(&[selected.len() / 3, 3])
}
