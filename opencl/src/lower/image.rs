//! The op kinds that read a neighbourhood in the last two axes: resize, pooling and depthwise
//! convolution.

use super::launch::{ELEMENT_WORK, MAX_ITERATIONS};
use super::usual::{Fact, Usual};
use super::walk::{WALK, Walk};
use super::{Axes, Grid, Kernel, Lowering, MAX_INDEX, Memory};
use libtensor_core::command::{Command, Interpolation, Pooling, Window};
use libtensor_core::{DType, Result};

static RESIZE: [&str; 2] = [WALK, include_str!("../../kernels/resize.cl")];
static POOL: [&str; 2] = [WALK, include_str!("../../kernels/pool.cl")];
static DEPTHWISE: [&str; 2] = [WALK, include_str!("../../kernels/depthwise.cl")];

static THREE_BY_THREE: Usual = Usual {
    entry: "walk",
    twin: "walk_usual",
    facts: &[
        Fact::Is("ALONG_X", 1),
        Fact::Is("COLUMN_STRIDE", 1),
        Fact::Is("WINDOW_ROWS", 3),
        Fact::Is("WINDOW_COLUMNS", 3),
        Fact::Is("STEP_Y", 1),
        Fact::Is("STEP_X", 1),
        Fact::Is("GAP_Y", 1),
        Fact::Is("GAP_X", 1),
        Fact::Is("BAND", 1),
    ],
};

/// A kernel that reads the planes of operand 1, as `x`, and stores along `axes`.
fn over_planes<'a>(
    l: &Lowering<'a, '_>,
    text: &'static [&'static str],
    axes: &Axes,
    width: usize,
) -> Kernel<'a> {
    let x = &l.command.operands[1].layout;
    let (rows, columns) = (x.rank() - 2, x.rank() - 1);
    let mut kernel = Kernel::new(l, text);
    kernel.width(1);
    kernel.axis(["ROWS", "ROW_STRIDE"], x, rows);
    kernel.axis(["COLUMNS", "COLUMN_STRIDE"], x, columns);
    kernel.param("Y_SLOT", axes.slot(rows));
    kernel.param("X_SLOT", axes.slot(columns));
    kernel.tensor("x", 1, &axes.without(rows).without(columns));
    kernel.epilogue(axes, &[width]);
    kernel
}

pub(super) fn resize(l: &mut Lowering<'_, '_>, interpolation: Interpolation) -> Result<()> {
    let (dst, x, width) = (&l.command.operands[0].layout, &l.command.operands[1].layout, l.lanes());
    let walk = Walk { loads: 4, ..Walk::new(Axes::in_memory_order(dst, dst.shape()), width) };
    let mut kernel = over_planes(l, &RESIZE, &walk.axes, width);
    let sizes = [2, 1].map(|back| (x.shape()[x.rank() - back], dst.shape()[dst.rank() - back]));
    let bilinear = interpolation == Interpolation::Bilinear;
    kernel.define("BILINEAR", bilinear.into());
    if bilinear {
        for (name, (from, to)) in ["Y_RATIO", "X_RATIO"].into_iter().zip(sizes) {
            kernel.param(name, (from as f32 / to as f32).to_bits() as usize);
        }
    } else {
        let narrow = sizes.iter().all(|&(from, to)| from as u64 * to as u64 <= u32::MAX.into());
        kernel.param("NARROW", narrow.into());
        kernel.param("OUT_ROWS", sizes[0].1);
        kernel.param("OUT_COLUMNS", sizes[1].1);
    }
    walk.launch(l, &mut kernel)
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
    let pairs = [
        (["WINDOW_ROWS", "WINDOW_COLUMNS"], window.size),
        (["STEP_Y", "STEP_X"], window.stride),
        (["GAP_Y", "GAP_X"], window.dilation),
        (["PAD_Y", "PAD_X"], window.padding),
    ];
    for (names, values) in pairs {
        names.into_iter().zip(values).for_each(|(name, value)| kernel.param(name, value as usize));
    }
    kernel.define("UNROLLED", usize::from(kernel.request.recorded && taps(window) <= 25));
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

pub(super) fn pool(l: &mut Lowering<'_, '_>, window: &Window, pooling: Pooling) -> Result<()> {
    let (width, taps) = (l.lanes(), taps(window));
    let axes = image_axes(l.command, along_columns(l.command, width));
    let walk = Walk { axes, span: width, band: 1, loads: taps.min(MAX_ITERATIONS) };
    let mut kernel = over_planes(l, &POOL, &axes, width);
    describe_window(&mut kernel, window);
    kernel.define("AVERAGE", usize::from(pooling != Pooling::Max));
    kernel.param("COUNT_PADDING", usize::from(pooling == Pooling::Average { count_padding: true }));
    kernel.define("PASS_TAPS", MAX_ITERATIONS);
    let carried = if taps > MAX_ITERATIONS { axes.size(0).next_multiple_of(width) } else { 0 };
    let offset = l.scratch(carried.saturating_mul(axes.count(1..4)).saturating_mul(3));
    kernel.buffer("state", Memory::Scratch, DType::U32, offset);
    let grid = walk.describe(l, &mut kernel);
    (0..taps).step_by(MAX_ITERATIONS).try_for_each(|first| {
        kernel.arg("FIRST_TAP", first);
        l.launch(&mut kernel, "walk", grid)
    })
}

/// The rows of output in one visit of a depthwise convolution, for the tuner's variants from 1 on.
pub(super) const STRIP_ROWS: [usize; 4] = [1, 2, 4, 8];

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

pub(super) fn depthwise(l: &mut Lowering<'_, '_>, window: &Window) -> Result<()> {
    let (x, weights) = (&l.command.operands[1].layout, &l.command.operands[2]);
    let (width, taps) = (l.lanes(), taps(window));
    let along_x = along_columns(l.command, width);
    let axes = image_axes(l.command, along_x);
    let rows = axes.size(axes.slot(2));
    // On a GPU, vectors along rows that hold no whole number of them would scatter each access.
    let width =
        if l.recorded && !l.cpu && along_x && !axes.size(0).is_multiple_of(width) { 1 } else { width };
    let tall = match l.recorded {
        true if l.variant > 0 => rows.min(STRIP_ROWS[(l.variant as usize - 1) % STRIP_ROWS.len()]),
        true if window.stride[0] > 1 && !l.cpu && !along_x => rows.min(2),
        true if rows.is_multiple_of(7) && (window.stride[0] == 1 || width == 1) => 7,
        true => rows.min(4),
        false => 4,
    };
    let mut kernel = over_planes(l, &DEPTHWISE, &axes, width);
    describe_window(&mut kernel, window);
    kernel.usual = Some(&THREE_BY_THREE);
    kernel.define("TALL", tall);
    kernel.param("ALONG_X", along_x.into());
    kernel.param("OUT_ROWS", rows);
    kernel.define("UNCACHED", usize::from(l.recorded && l.exceeds_cache(x)));
    let loose = x.strides()[3] == 1 && window.stride[1] <= 2 && x.strides().iter().all(|&stride| stride >= 0);
    let reach = x.span().len() / x.dtype.size_bytes();
    kernel.param(
        "REACH",
        if loose && reach < MAX_INDEX / 2 && window.dilation[1] < 1 << 16 { reach } else { 0 },
    );
    kernel.tensor("weights", 2, &Axes::of(weights.layout.shape(), &[0, 2, 3]));
    let reorders = l.recorded && !along_x;
    let count = taps * axes.size(0);
    if reorders {
        let (memory, offset) = if weights.constant {
            (Memory::Packed, l.packed(count))
        } else {
            (Memory::Scratch, l.scratch(count))
        };
        kernel.buffer("by_tap", memory, DType::F32, offset);
    }
    let strips = axes.resized(axes.slot(2), rows.div_ceil(tall));
    let grid = Walk { axes: strips, span: width, band: 1, loads: taps.saturating_mul(tall) }
        .describe(l, &mut kernel);
    if reorders {
        let step = if weights.constant { Lowering::pack } else { Lowering::launch };
        step(l, &mut kernel, "order_by_tap", Grid::linear(count, l.group(64), ELEMENT_WORK))?;
    }
    l.launch(&mut kernel, "walk", grid)
}
