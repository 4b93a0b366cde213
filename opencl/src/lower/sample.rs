//! Warps, grid samples and ROI aligns.

use super::walk::{WALK, Walk};
use super::yuv::{self, YUV};
use super::{Axes, Kernel, Lowering};
use libtensor_core::Result;
use libtensor_core::sampling::{Places, RoiAlignOptions, Sampling, grid_to_pixels};

static SAMPLE: [&str; 3] = [WALK, YUV, include_str!("../../kernels/sample.cl")];

/// The most channels, or vectors of them, that share their taps in one visit: on a GPU, and on a CPU.
const SHARING: [usize; 2] = [4, 16];

fn bits(value: f32) -> usize {
    value.to_bits() as usize
}

pub(super) fn lower(lowering: &mut Lowering<'_, '_>, sampling: &Sampling) -> Result<()> {
    let [dst, x, places] = [0, 1, 2].map(|operand| &lowering.command.operands[operand].layout);
    let channels = dst.shape()[1];
    let by_channels = x.strides()[1] == 1 && channels >= lowering.lanes().clamp(5, 8);
    // A GPU gathers no faster in vectors, and single pixels make more work-items.
    let width = if lowering.recorded && !lowering.cpu && !by_channels { 1 } else { lowering.lanes() };
    let is_boxes = matches!(sampling.places, Places::Boxes(..));
    let sharing = if is_boxes { 1 } else { SHARING[usize::from(lowering.cpu)] };
    let channel_step = channels.div_ceil(sharing).next_multiple_of(if by_channels { width } else { 1 });
    let axes = Axes::of(dst.shape(), if by_channels { &[1, 3, 2, 0] } else { &[3, 2, 1, 0] });

    let mut kernel = Kernel::new(lowering, &SAMPLE);
    kernel.width(1);
    kernel.tensor("x", 1, &axes.without(0).without(2).without(3));
    kernel.tensor("places", 2, &Axes::of(places.shape(), &[0, 1, 2, 3][..places.rank()]).pad(4));
    kernel.epilogue(&axes, &[width]);
    yuv::bind(&mut kernel);
    kernel.axis(["IMAGES", "IMAGE_STRIDE"], x, 0);
    kernel.axis(["ROWS", "ROW_STRIDE"], x, 2);
    kernel.axis(["COLUMNS", "COLUMN_STRIDE"], x, 3);
    kernel.defines([("TAPS", sampling.taps()), ("KEEPS_BITS", sampling.keeps_bits(x.dtype).into())]);
    kernel.facts([("BORDER", sampling.border as usize), ("BY_CHANNELS", by_channels.into())]);
    kernel.size("CHANNELS", channels);
    kernel.params([("CHANNEL_STEP", channel_step), ("VALUE", sampling.value_bits(x.dtype) as usize)]);
    let mut samples = 1;
    match sampling.places {
        Places::Affine => kernel.define("PLACES", 0),
        Places::Perspective => kernel.define("PLACES", 1),
        Places::Grid(align_corners) => {
            kernel.define("PLACES", 2);
            for (names, axis) in [(["Y_GAIN", "Y_OFFSET"], 2), (["X_GAIN", "X_OFFSET"], 3)] {
                kernel
                    .params(names.into_iter().zip(grid_to_pixels(x.shape()[axis], align_corners).map(bits)));
            }
        }
        Places::Boxes(options, has_indices) => {
            kernel.define("PLACES", 3);
            samples = bind_boxes(lowering, &mut kernel, &options, has_indices)?;
        }
    }
    let loads = samples.saturating_mul(sampling.taps().pow(2) * channels.div_ceil(channel_step));
    Walk { axes: axes.resized(axes.slot(1), channel_step), span: width, band: 1, loads }
        .launch(lowering, &mut kernel)
}

/// Returns the most samples of a bin.
fn bind_boxes(
    lowering: &Lowering<'_, '_>,
    kernel: &mut Kernel<'_>,
    options: &RoiAlignOptions,
    has_indices: bool,
) -> Result<usize> {
    let [dst, x] = [0, 1].map(|operand| lowering.command.operands[operand].layout.shape());
    let [down, across] = [2, 3].map(|axis| options.most_samples(x[axis], dst[axis]));
    lowering.check_iterations(down.saturating_mul(across + 1))?;
    kernel.define("HAS_INDICES", has_indices.into());
    if has_indices {
        kernel.tensor("indices", 3, &Axes::of(dst, &[0]));
    }
    kernel.fact("MAXIMUM", options.maximum.into());
    kernel.params([("Y_SAMPLES", down), ("X_SAMPLES", across), ("Y_BINS", dst[2]), ("X_BINS", dst[3])]);
    kernel.params([
        ("SCALE", bits(options.spatial_scale)),
        ("UNSHIFTED", options.output_half_pixel.into()),
        ("ADAPTS", usize::from(options.sampling_ratio == 0)),
    ]);
    Ok(down.saturating_mul(across))
}
