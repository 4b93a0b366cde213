//! The op kinds that read a neighbourhood in the last two axes: resize, pooling and depthwise
//! convolution.

use super::gemm::{ACCUMULATE, bind_accumulator};
use super::launch::{ELEMENT_WORK, MAX_ITERATIONS};
use super::specialise::{Fact, Specialisation};
use super::walk::{WALK, Walk};
use super::yuv::{self, YUV};
use super::{Axes, Grid, Kernel, Lowering, MAX_INDEX, Memory, Variant};
use libtensor_core::command::{Command, Pooling, Window};
use libtensor_core::resampling::{Filter, Method, Resampling};
use libtensor_core::{DType, Layout, MAX_RANK, Result, ensure};

static RESIZE: [&str; 3] = [WALK, YUV, include_str!("../../kernels/resize.cl")];
static POOL: [&str; 2] = [WALK, include_str!("../../kernels/pool.cl")];
static DEPTHWISE: [&str; 3] = [WALK, ACCUMULATE, include_str!("../../kernels/depthwise.cl")];

static THREE_BY_THREE: Specialisation = Specialisation {
    entry: "walk",
    specialised: "walk_specialised",
    facts: &[
        Fact::Is("ALONG_X", 1),
        Fact::Is("COLUMN_STRIDE", 1),
        Fact::Is("WINDOW_ROWS", 3),
        Fact::Is("WINDOW_COLUMNS", 3),
        Fact::Is("STRIDE_Y", 1),
        Fact::Is("STRIDE_X", 1),
        Fact::Is("DILATION_Y", 1),
        Fact::Is("DILATION_X", 1),
        Fact::Is("BAND", 1),
    ],
};

/// A kernel that reads the planes of operand 1, as `x`, and stores along `axes`.
fn over_planes<'a>(
    lowering: &Lowering<'a, '_>,
    text: &'static [&'static str],
    axes: &Axes,
    width: usize,
) -> Kernel<'a> {
    let x = &lowering.command.operands[1].layout;
    let (rows, columns) = (x.rank() - 2, x.rank() - 1);
    let mut kernel = Kernel::new(lowering, text);
    kernel.width(1);
    kernel.axis(["ROWS", "ROW_STRIDE"], x, rows);
    kernel.axis(["COLUMNS", "COLUMN_STRIDE"], x, columns);
    kernel.fact("Y_SLOT", axes.slot(rows));
    kernel.fact("X_SLOT", axes.slot(columns));
    kernel.tensor("x", 1, &axes.without(rows).without(columns));
    kernel.epilogue(axes, &[width]);
    kernel
}

pub(super) fn resize(lowering: &mut Lowering<'_, '_>, resampling: &Resampling) -> Result<()> {
    const SAMPLERS: [[&str; 5]; 2] = [
        ["Y_SHIFT", "Y_GAIN", "Y_OFFSET", "Y_FACTOR", "Y_DIVISOR"],
        ["X_SHIFT", "X_GAIN", "X_OFFSET", "X_FACTOR", "X_DIVISOR"],
    ];
    const FILTERS: [[&str; 3]; 2] =
        [["Y_NARROWING", "Y_REACH", "Y_TAPS"], ["X_NARROWING", "X_REACH", "X_TAPS"]];
    let (dst, x, width) =
        (&lowering.command.operands[0].layout, &lowering.command.operands[1].layout, lowering.lanes());
    let (Resampling { method, options, .. }, bits) = (*resampling, |value: f32| value.to_bits() as usize);
    let mut walk = Walk { loads: 4, ..Walk::new(Axes::in_memory_order(dst, dst.shape()), width) };
    let mut kernel = over_planes(lowering, &RESIZE, &walk.axes, width);
    let margins = resampling.margins.get();
    let sides = margins.map_or([[0; 2]; 2], |margins| margins.sides);
    let side = |layout: &Layout, k: usize| layout.shape()[layout.rank() - 2 + k];
    let sizes = [0, 1].map(|k| (side(x, k), side(dst, k) - sides[k][0] - sides[k][1]));
    kernel.params([("OUT_ROWS", sizes[0].1), ("OUT_COLUMNS", sizes[1].1)]);
    kernel.define("HAS_MARGINS", margins.is_some().into());
    if let Some(margins) = margins {
        kernel.params([
            ("ROWS_ABOVE", sides[0][0]),
            ("COLUMNS_BEFORE", sides[1][0]),
            ("FILL", margins.bits as usize),
        ]);
        kernel.define("STORES_FILL", margins.is_stored.into());
    }
    kernel.define("METHOD", method as usize);
    yuv::bind(&mut kernel);
    if resampling.yuv.get().is_some() {
        // An image of two axes has its one channel in a spare slot.
        kernel
            .fact("CHANNEL_SLOT", x.rank().checked_sub(3).map_or(MAX_RANK - 1, |axis| walk.axes.slot(axis)));
        walk.loads *= 3;
    }
    if method == Method::Quotient {
        let narrow = sizes.iter().all(|&(from, to)| from as u64 * to as u64 <= u32::MAX.into());
        kernel.fact("NARROW", narrow.into());
        return walk.launch(lowering, &mut kernel);
    }
    kernel.defines([("DIVIDES", resampling.divides().into()), ("CROPS", resampling.crops().into())]);
    kernel.param("OUTSIDE", resampling.outside_bits(x.dtype.lane()) as usize);
    kernel.param("THRESHOLD", bits(resampling.threshold()));
    let samplers = [0, 1].map(|k| resampling.sampler(k, sizes[k].0, sizes[k].1));
    for (names, axis) in SAMPLERS.into_iter().zip(&samplers) {
        kernel.params(
            names.into_iter().zip([axis.shift, axis.gain, axis.offset, axis.factor, axis.divisor].map(bits)),
        );
    }
    if method == Method::Filtered {
        kernel.define("CUBIC", usize::from(options.filter == Filter::Cubic));
        kernel.param("COEFFICIENT", bits(options.cubic_coefficient));
        kernel.fact("EXCLUDES", options.exclude_outside.into());
        walk.loads = 1;
        for (names, axis) in FILTERS.into_iter().zip(&samplers) {
            let (reach, taps) = resampling.support(axis);
            kernel.params(names.into_iter().zip([bits(axis.narrowing), bits(reach), taps]));
            walk.loads = walk.loads.saturating_mul(taps + 1);
        }
        lowering.check_iterations(walk.loads)?;
    }
    walk.launch(lowering, &mut kernel)
}

fn taps(window: &Window) -> usize {
    (window.size[0] as usize).saturating_mul(window.size[1] as usize)
}

/// Whether 32-bit coordinates reach every tap of every window, and of a tile more on each side.
pub(super) fn window_fits(command: &Command, window: &Window) -> bool {
    let outputs = command.operands[0].layout.shape().iter().skip(2);
    taps(window) <= MAX_INDEX
        && outputs.enumerate().all(|(d, &size)| {
            let reach = (size as u128 + 32) * u128::from(window.stride[d])
                + u128::from(window.size[d]) * u128::from(window.dilation[d]);
            reach.max(window.padding[d].into()) <= MAX_INDEX as u128
        })
}

fn describe_window(kernel: &mut Kernel<'_>, window: &Window) {
    let is_small = taps(window) <= 25;
    let names = ["WINDOW_ROWS", "WINDOW_COLUMNS", "STRIDE_Y", "STRIDE_X", "DILATION_Y", "DILATION_X"];
    let values = [window.size, window.stride, window.dilation].into_iter().flatten();
    let bind = if is_small { Kernel::fact } else { Kernel::param };
    names.into_iter().zip(values).for_each(|(name, value)| bind(kernel, name, value as usize));
    kernel.pair(["PAD_Y", "PAD_X"], window.padding);
    kernel.define("UNROLLED", usize::from(kernel.request.recorded && is_small));
}

/// Whether vectors should run along the columns of `[N, C, H, W]` rather than its channels.
fn along_columns(command: &Command, width: usize) -> bool {
    let (x, dst) = (&command.operands[1].layout, &command.operands[0].layout);
    let channels_last = x.strides()[1].unsigned_abs() < x.strides()[3].unsigned_abs();
    !(channels_last && dst.shape()[1] >= width.min(dst.shape()[3]) || dst.shape()[3] == 1)
}

fn image_axes(command: &Command, along_columns: bool) -> Axes {
    Axes::of(command.operands[0].layout.shape(), if along_columns { &[3, 2, 1, 0] } else { &[1, 3, 2, 0] })
}

pub(super) fn pool(lowering: &mut Lowering<'_, '_>, window: &Window, pooling: Pooling) -> Result<()> {
    // Only a build with firmware's capacities issues it.
    let overhangs = matches!(pooling, Pooling::OverhangingAverage(_));
    ensure!(!overhangs, Unsupported, "OpenCL has no average that overhangs in one launch");
    let (width, taps) = (lowering.lanes(), taps(window));
    let shape = lowering.command.operands[0].layout.shape();
    let is_thin = 2 * shape[3] < width.min(shape[1]);
    let axes = image_axes(lowering.command, along_columns(lowering.command, width) && !is_thin);
    let walk = Walk { axes, span: width, band: 1, loads: taps.min(MAX_ITERATIONS) };
    let mut kernel = over_planes(lowering, &POOL, &axes, width);
    describe_window(&mut kernel, window);
    kernel.define("AVERAGE", usize::from(pooling != Pooling::Max));
    kernel.define("INTEGERS", usize::from(!lowering.command.operands[1].layout.dtype.is_float()));
    kernel.fact("COUNT_PADDING", usize::from(pooling == Pooling::Average { count_padding: true }));
    kernel.define("PASS_TAPS", MAX_ITERATIONS);
    let carried = if taps > MAX_ITERATIONS { axes.size(0).next_multiple_of(width) } else { 0 };
    let offset = lowering.scratch(carried.saturating_mul(axes.count(1..4)).saturating_mul(3));
    kernel.buffer("state", Memory::Scratch, DType::U32, offset);
    let grid = walk.describe(lowering, &mut kernel);
    (0..taps).step_by(MAX_ITERATIONS).try_for_each(|first| {
        kernel.arg("FIRST_TAP", first);
        lowering.launch(&mut kernel, "walk", grid)
    })
}

/// What the tuner tries beside the default.
pub(super) const DEPTHWISE_VARIANTS: [Variant; 4] = [
    Variant::Depthwise { strip_rows: 1, small_groups: true },
    Variant::Depthwise { strip_rows: 2, small_groups: false },
    Variant::Depthwise { strip_rows: 4, small_groups: true },
    Variant::Depthwise { strip_rows: 8, small_groups: false },
];

/// Whether a convolution has one small filter for each of several channels.
pub(super) fn is_depthwise(command: &Command, window: &Window, groups: u32) -> bool {
    let (x, dst) = (&command.operands[1].layout, &command.operands[0].layout);
    let channels = groups as usize;
    channels > 1
        && x.shape()[1] == channels
        && dst.shape()[1] == channels
        && !x.is_empty()
        && taps(window) <= 1024
}

/// What one visit of a depthwise convolution makes: a vector of some width, in each of some rows.
fn depthwise_strip(lowering: &Lowering<'_, '_>, window: &Window, axes: &Axes) -> (usize, usize) {
    let (rows, along_x) = (axes.size(axes.slot(2)), axes.slot(3) == 0);
    let is_recorded_gpu = lowering.recorded && !lowering.cpu;
    // On a GPU, vectors along an axis that holds no whole number of them would scatter each access.
    let width = match is_recorded_gpu && !axes.size(0).is_multiple_of(lowering.lanes()) {
        true if !along_x && axes.size(0).is_multiple_of(2) => 2,
        true => 1,
        false => lowering.lanes(),
    };
    let strip_rows = match lowering.variant {
        Variant::Depthwise { strip_rows, .. } => return (width, rows.min(strip_rows)),
        _ if lowering.has_few_registers() && width > 1 => 2,
        _ if !lowering.recorded => 4,
        _ if window.stride[0] > 1 && !lowering.cpu && !along_x => rows.min(2),
        _ if !lowering.exact && rows > 2 => 4,
        _ if rows.is_multiple_of(7) && (window.stride[0] == 1 || width == 1) => 7,
        _ => rows.min(4),
    };
    // Sharing taps is no gain on a GPU that the strips would leave mostly idle.
    let idles = is_recorded_gpu && axes.count(0..4) / (width * strip_rows) < lowering.busy_items() / 4;
    if idles { (if along_x { width } else { width.min(2) }, 1) } else { (width, strip_rows) }
}

pub(super) fn depthwise(lowering: &mut Lowering<'_, '_>, window: &Window) -> Result<()> {
    let (x, weights) = (&lowering.command.operands[1].layout, &lowering.command.operands[2]);
    let along_x = along_columns(lowering.command, lowering.lanes());
    let axes = image_axes(lowering.command, along_x);
    let (rows, taps) = (axes.size(axes.slot(2)), taps(window));
    let (width, strip_rows) = depthwise_strip(lowering, window, &axes);
    let mut kernel = over_planes(lowering, &DEPTHWISE, &axes, width);
    describe_window(&mut kernel, window);
    kernel.specialisation = Some(&THREE_BY_THREE);
    let accumulator = if x.dtype.is_float() { DType::F32 } else { DType::U32 };
    let [x_zero, weights_zero] = lowering.command.zero_points();
    bind_accumulator(&mut kernel, accumulator, [("x_zero", x_zero), ("weights_zero", weights_zero)]);
    kernel.define("STRIP_ROWS", strip_rows);
    // On a CPU the loop is as fast, and builds far sooner.
    let rolls = lowering.has_few_registers() && taps > 9 || lowering.cpu && !lowering.exact;
    if lowering.recorded && rolls {
        kernel.arg("ROLLED_COLUMNS", window.size[1] as usize);
    }
    // An edge GPU multiplies floats several times as fast as integers. A float holds 256 products of 16 bits.
    let is_small = |dtype: DType, zero: i32| match dtype {
        DType::U8 => u8::try_from(zero).is_ok(),
        _ => dtype == DType::I8 && i8::try_from(zero).is_ok(),
    };
    let is_exact = taps <= 256 && is_small(x.dtype, x_zero) && is_small(weights.layout.dtype, weights_zero);
    kernel.define("IN_FLOATS", usize::from(lowering.recorded && lowering.has_few_registers() && is_exact));
    kernel.facts([
        ("ALONG_X", along_x.into()),
        ("OVERLAPS", usize::from(lowering.cpu && axes.size(0) >= width)),
    ]);
    kernel.param("OUT_ROWS", rows);
    kernel.define("UNCACHED", usize::from(lowering.recorded && lowering.exceeds_cache(x)));
    let loose = x.strides()[3] == 1 && window.stride[1] <= 2 && x.strides().iter().all(|&stride| stride >= 0);
    let reach = x.span().len() / x.dtype.size_bytes();
    kernel.param(
        "REACH",
        if loose && reach < MAX_INDEX / 2 && window.dilation[1] < 1 << 16 { reach } else { 0 },
    );
    kernel.tensor("weights", 2, &Axes::of(weights.layout.shape(), &[0, 2, 3]));
    let reorders = lowering.recorded && !along_x;
    let count = taps * axes.size(0);
    if reorders {
        // Floats become f32, and integers keep their type.
        let dtype = if x.dtype.is_float() { DType::F32 } else { weights.layout.dtype };
        let per_word = 4 / dtype.size_bytes();
        let (memory, first_word) = if weights.constant {
            (Memory::Packed, lowering.packed(count.div_ceil(per_word)))
        } else {
            (Memory::Scratch, lowering.scratch(count.div_ceil(per_word)))
        };
        kernel.buffer("by_tap", memory, dtype, first_word * per_word);
    }
    let strips = axes.resized(axes.slot(2), rows.div_ceil(strip_rows));
    let grid = Walk { axes: strips, span: width, band: 1, loads: taps.saturating_mul(strip_rows) }
        .describe(lowering, &mut kernel);
    if reorders {
        let step = if weights.constant { Lowering::pack } else { Lowering::launch };
        step(lowering, &mut kernel, "order_by_tap", Grid::linear(count, lowering.group(64), ELEMENT_WORK))?;
    }
    lowering.launch(&mut kernel, "walk", grid)
}
