//! Ops that resample images.

use super::types::{self, LANES, NUMBERS};
use super::{Destination, Draft, input_and_result};
use crate::command::{Interpolation, OpKind};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::host::{self, HostKernel};
use crate::resampling::{Coordinates, Filter, Method, ResampleOptions, Resampling};
use crate::{DType, Lane, Layout, Result, elementwise, ensure, error};

/// Each side is below this, so that f32 holds every coordinate.
const SIDE_LIMIT: usize = 1 << 24;

impl Engine<'_> {
    /// Resamples the last two axes of `x` to another height and width.
    ///
    /// Each interpolation states its rule; neither antialiases. Integers round to nearest even, and only
    /// nearest sampling takes bools. Each side is below 2^24. For an image stored as `[H,W,C]`, pass a
    /// permuted view. Types: bools, integers and floats.
    pub fn resize2d(
        &mut self,
        dst: Destination,
        x: TensorId,
        size: [usize; 2],
        interpolation: Interpolation,
    ) -> Result<TensorId> {
        self.op(crate::short_text!("resize2d"), dst, &mut |engine, draft| {
            let method =
                if interpolation == Interpolation::Nearest { Method::Quotient } else { Method::Bilinear };
            let resampling = Resampling::new(method, ResampleOptions::default());
            engine.write_resize(draft, x, size, &resampling, &host::RESIZE)
        })
    }

    /// [`resize2d`](Self::resize2d) with every mode of ONNX's Resize.
    ///
    /// The options say where each output lies in `x`, and how its value is made from the pixels there.
    /// Positions are computed in f32, and every device picks the same pixels. Integers round to nearest even
    /// and saturate, and only the filters that pick one pixel take bools.
    ///
    /// A scale is 0, or from 2^-24 to 2^24; when antialiasing, it leaves at least half a pixel of its axis. A
    /// region's bounds lie within 2^24 of 0. Types: bools, integers and floats.
    pub fn resample2d(
        &mut self,
        dst: Destination,
        x: TensorId,
        size: [usize; 2],
        options: &ResampleOptions,
    ) -> Result<TensorId> {
        self.op("resample2d", dst, &mut |engine, draft| {
            let resampling = resampling(engine.layout(x)?, size, options)?;
            let kernel =
                if resampling.method == Method::Filtered { &host::FILTERED_RESIZE } else { &host::RESIZE };
            engine.write_resize(draft, x, size, &resampling, kernel)
        })
    }

    fn write_resize(
        &mut self,
        draft: &mut Draft,
        x: TensorId,
        size: [usize; 2],
        resampling: &Resampling,
        kernel: &'static HostKernel,
    ) -> Result<()> {
        let (input, blends) = (self.input(x)?, resampling.method.blends());
        let dtype = if blends { &NUMBERS } else { &LANES }.check(input.layout.dtype)?;
        let largest =
            image_size(&input.layout)?.iter().chain(&size).fold(0, |largest, &side| side.max(largest));
        ensure!(largest < SIDE_LIMIT, Limit, "a side of {} is above the limit of 2^24 - 1", largest);
        let mut shape = input.layout.owned_shape();
        if let Some(image) = shape.last_chunk_mut() {
            *image = size;
        }
        let out = self.destination(draft, dtype, &shape)?;
        let command = draft.begin(OpKind::Resize(*resampling), kernel, &out)?;
        if !blends || dtype.is_float() {
            return input_and_result(command, &input, dtype);
        }
        input_and_result(command, &input, DType::F32)?;
        let whole = command.epilogue.apply(DType::F32, &elementwise::ROUND, &[0])?;
        command.epilogue.push(dtype, Step::Cast(whole)).map(drop)
    }
}

fn image_size(x: &Layout) -> Result<[usize; 2]> {
    let image = x.shape().last_chunk().filter(|image| !image.contains(&0));
    image.copied().ok_or_else(|| error!(Shape, "x is {}, not [...,H,W] with pixels in it", x.shape()))
}

/// Checks the options, and picks the quickest method that they allow.
fn resampling(x: &Layout, size: [usize; 2], options: &ResampleOptions) -> Result<Resampling> {
    const LIMIT: f32 = SIDE_LIMIT as f32;
    let (image, mut options) = (image_size(x)?, *options);
    let blends = matches!(options.filter, Filter::Linear | Filter::Cubic);
    let (mut widens, mut repeats) = (false, true);
    for k in 0..2 {
        let (stated, from) = (options.scale[k], image[k] as f32);
        let in_range = stated == 0.0 || (1.0 / LIMIT..=LIMIT).contains(&stated);
        ensure!(in_range, Argument, "a scale is 0, or from 2^-24 to 2^24");
        let scale = if stated == 0.0 { size[k] as f32 / from } else { stated };
        if blends && options.antialias && size[k] > 0 {
            // The margin is for the rounding of a scale that leaves exactly half.
            ensure!(
                scale * from > 0.499,
                Argument,
                "the scale leaves less than half a pixel of {}",
                image[k]
            );
            widens |= scale < 1.0;
        }
        // Below this size, no rounding of a position can change its pixel.
        let is_whole = size[k] < 1 << 17 && size[k].is_multiple_of(image[k]);
        repeats &= is_whole && scale == (size[k] / image[k].max(1)) as f32;
    }
    let bounded = options.region.iter().all(|bound| bound.abs() <= LIMIT);
    ensure!(bounded, Argument, "the region's bounds must lie within 2^24 of 0");
    ensure!(options.cubic_coefficient.is_finite(), Argument, "the cubic's coefficient must be finite");
    if options.cubic_coefficient == 0.0 {
        options.cubic_coefficient = -0.75;
    }
    options.outside = nearest_element(options.outside, x.dtype);
    let method = match (options.filter, options.coordinates) {
        (Filter::Linear, _) if !widens => Method::Bilinear,
        _ if blends => Method::Filtered,
        (Filter::Floor, Coordinates::Asymmetric | Coordinates::TfHalfPixelForNearest)
        | (
            Filter::NearestHalfDown | Filter::NearestHalfUp,
            Coordinates::HalfPixel | Coordinates::HalfPixelSymmetric | Coordinates::PytorchHalfPixel,
        ) if repeats => Method::Quotient,
        _ => Method::Nearest,
    };
    Ok(Resampling::new(method, options))
}

/// The value of a type that is nearest to `value`. It is never -0, so that equal options give equal bits.
pub(crate) fn nearest_element(value: f32, dtype: DType) -> f32 {
    let count = (1u64 << (8 * dtype.size_bytes().min(4))) as f32;
    let nearest = match dtype.lane() {
        _ if dtype == DType::Bool => f32::from(value != 0.0),
        Some(Lane::Signed | Lane::Unsigned) if value.is_nan() => 0.0,
        Some(Lane::Signed) => libm::rintf(value).max(-count / 2.0).min(count / 2.0 - 1.0),
        Some(Lane::Unsigned) => libm::rintf(value).max(0.0).min(count - 1.0),
        _ => types::rounded(value, dtype),
    };
    nearest + 0.0
}
