//! Products with only a few rows or columns, which memory bounds: each element of the large side is
//! used once, or nearly.

use super::launch::{ELEMENT_WORK, MAX_ITERATIONS};
use super::reduce::{self, Slots};
use super::usual::{Fact, Usual};
use super::{Axes, Grid, Kernel, Lowering, Operands};
use libtensor_core::command::{Command, Reduction};
use libtensor_core::{MAX_RANK, Result};

static MATVEC: [&str; 1] = [include_str!("../../kernels/matvec.cl")];

static ALIGNED_ROWS: Usual = Usual {
    entry: "matvec",
    twin: "matvec_usual",
    facts: &[
        Fact::Whole("LENGTH"),
        Fact::Whole("SIZE0"),
        Fact::Is("SIZE3", 1),
        Fact::Is("SIZE4", 1),
        Fact::Is("SIZE5", 1),
        Fact::Aligned("matrix", None),
        Fact::Aligned("vector", None),
    ],
};

/// The most vectors for which reading the matrix once for each, from the cache, beats a tiled product.
const MAX_VECTORS: usize = 4;

/// The rows of the matrix that `matvec.cl` takes together.
const ROWS: usize = 4;

/// From this many rows on, a CPU takes those of a task from far apart.
const SPREAD_ROWS: usize = 64;

/// One input of a product: its operand, and the axes that are its own and `K`.
#[derive(Clone, Copy)]
struct Side {
    operand: usize,
    own: usize,
    inner: usize,
}

/// The sides as the matrix and the vectors, the matrix being `a` or else `b`.
fn sides(command: &Command, a_is_matrix: bool) -> [Side; 2] {
    let last = command.operands[0].layout.rank() - 1;
    let (a, b) =
        (Side { operand: 1, own: last - 1, inner: last }, Side { operand: 2, own: last, inner: last - 1 });
    if a_is_matrix { [a, b] } else { [b, a] }
}

/// Whether the product is of floats, so that some of its shapes come here.
fn takes_types(command: &Command) -> bool {
    command.operands[1].layout.dtype.is_float()
}

pub(super) fn suits(command: &Command) -> bool {
    let shape = command.operands[0].layout.shape();
    let narrow = shape.iter().rev().take(2).any(|&size| size <= MAX_VECTORS);
    // `K` needs a slot of its own.
    takes_types(command) && narrow && shape.iter().filter(|&&size| size > 1).count() < MAX_RANK
}

pub(super) fn lower(l: &mut Lowering<'_, '_>) -> Result<()> {
    let (command, dst) = (l.command, &l.command.operands[0].layout);
    let a_is_matrix = dst.shape()[dst.rank() - 2] > dst.shape()[dst.rank() - 1];
    let [matrix, vector] = sides(command, a_is_matrix);
    let along_k = |side: Side| command.operands[side.operand].layout.strides()[side.inner] == 1;
    let length = command.operands[matrix.operand].layout.shape()[matrix.inner];
    let short = (16..=MAX_ITERATIONS).contains(&length) && dst.shape()[matrix.own] >= ROWS;
    if short && along_k(matrix) && along_k(vector) { dots(l, a_is_matrix) } else { reduction(l, a_is_matrix) }
}

/// Lowers the command in each way that another shape might take.
pub(super) fn alternatives(l: &mut Lowering<'_, '_>) -> Result<()> {
    if takes_types(l.command) {
        dots(l, true)?;
        dots(l, false)?;
        reduction(l, true)?;
    }
    Ok(())
}

fn batch(command: &Command, axes: Axes) -> Axes {
    let (dst, inputs) = (&command.operands[0].layout, Operands::one(1) | Operands::one(2));
    axes.merge(command, inputs | Operands::stored(command), dst.shape(), (0..dst.rank() - 2).rev())
}

/// Dot products of rows that lie along `K`.
fn dots(l: &mut Lowering<'_, '_>, a_is_matrix: bool) -> Result<()> {
    let (command, [matrix, vector]) = (l.command, sides(l.command, a_is_matrix));
    let axes =
        batch(command, Axes::of(command.operands[0].layout.shape(), &[matrix.own, vector.own])).pad(MAX_RANK);
    let layout = &command.operands[matrix.operand].layout;
    let length = layout.shape()[matrix.inner];
    let width = match (l.cpu, layout.dtype.is_block()) {
        (true, false) => l.loop_width(),
        (false, false) => 16 / layout.dtype.size_bytes(),
        (_, true) => l.lanes(),
    };
    let steps = length / if layout.dtype.is_block() { 2 * width } else { width };
    let passes = if l.cpu && axes.size(0) >= SPREAD_ROWS { ROWS } else { 1 };
    let row_tasks = axes.size(0).div_ceil(ROWS * passes);
    let (tasks, gap) = (row_tasks * axes.count(1..MAX_RANK), if passes > 1 { row_tasks * passes } else { 1 });
    let (group, shares) = l.team_group(ROWS * 4);
    let group = group.min(128);
    // About four steps for each work-item, or fewer if the device would idle.
    let wanted = (l.busy_items() / 2).div_ceil(tasks).max(1 << (steps / 4).max(8).ilog2());
    let team = if shares { steps.min(wanted).next_power_of_two().min(group) } else { 1 };
    let task_loads = length.saturating_mul(ROWS * passes).max(1);
    let run = if l.cpu {
        tasks.div_ceil(4 * l.properties.compute_units).min((1usize << 18).div_ceil(task_loads))
    } else {
        1
    };

    let mut kernel = Kernel::new(l, &MATVEC);
    kernel.usual = Some(&ALIGNED_ROWS);
    kernel.width(1);
    kernel.width(width);
    kernel.sizes(&axes);
    kernel.define("GROUP_SIZE", group);
    kernel.define("SHARES", shares.into());
    for (name, value) in [("LENGTH", length), ("TASKS", tasks), ("TEAM", team), ("RUN", run)] {
        kernel.param(name, value);
    }
    let bind = if l.cpu { Kernel::param } else { Kernel::define };
    bind(&mut kernel, "PASSES", passes);
    bind(&mut kernel, "GAP", gap);
    kernel.tensor("matrix", matrix.operand, &axes.without(vector.own));
    kernel.tensor("vector", vector.operand, &axes.without(matrix.own));
    kernel.epilogue(&axes, &[ROWS]);
    let work = (run * task_loads / team).saturating_mul(ELEMENT_WORK);
    l.launch(&mut kernel, "matvec", Grid::teams(tasks.div_ceil(run), team, group, work))
}

/// A sum of products over `K`, for any strides and any length.
fn reduction(l: &mut Lowering<'_, '_>, a_is_matrix: bool) -> Result<()> {
    /// Stands for `K`, which the destination lacks.
    const INNER: usize = MAX_RANK;
    let (command, [matrix, vector]) = (l.command, sides(l.command, a_is_matrix));
    let (shape, layout) = (command.operands[0].layout.shape(), &command.operands[matrix.operand].layout);
    let (width, length) = (l.loop_width(), layout.shape()[matrix.inner]);
    let mut axes = Axes::default().then(length, INNER);
    for side in [matrix, vector].into_iter().filter(|side| shape[side.own] > 1) {
        axes = axes.then(shape[side.own], side.own);
    }
    let step = |axis: usize| layout.strides()[axis].unsigned_abs();
    let across =
        shape[matrix.own] >= width.min(4) && (step(matrix.own) < step(matrix.inner) || length < width);
    // Where `suits` fails for want of slots, this serves only to build the program.
    let slots = Slots::new(if suits(command) { batch(command, axes) } else { axes }, 1, across);
    let mut kernel = reduce::of_products(l);
    let [a, b] = sides(command, true);
    kernel.tensor("a", 1, &slots.axes.without(b.own).renamed(INNER, a.inner));
    kernel.tensor("b", 2, &slots.axes.without(a.own).renamed(INNER, b.inner));
    kernel.epilogue(&slots.axes, &[width]);
    reduce::launch(l, &mut kernel, &slots, Reduction::Sum, true)
}
