//! GEMV: matmuls with only a few rows or columns, which memory bounds: each element of the large
//! input is used once, or nearly.

use super::launch::{ELEMENT_WORK, MAX_ITERATIONS, SUBGROUPS};
use super::reduce::{self, Slots};
use super::specialise::{Fact, Specialisation};
use super::{Axes, Grid, Kernel, Lowering, Operands};
use libtensor_core::command::{Command, OpKind, Reduction};
use libtensor_core::{MAX_RANK, Result};

static MATVEC: [&str; 3] =
    [SUBGROUPS, include_str!("../../kernels/normed_vector.cl"), include_str!("../../kernels/matvec.cl")];

static ALIGNED_ROWS: Specialisation = Specialisation {
    entry: "matvec",
    specialised: "matvec_specialised",
    facts: &[
        Fact::Whole("K"),
        Fact::Whole("SIZE0"),
        Fact::Is("SIZE3", 1),
        Fact::Is("SIZE4", 1),
        Fact::Is("SIZE5", 1),
        Fact::Aligned("matrix", None),
        Fact::Aligned("vector", None),
    ],
};

/// The most vectors for which reading the matrix once for each, from the cache, beats a GEMM.
const MAX_VECTORS: usize = 4;

/// The rows of the matrix that `matvec.cl` takes together.
const ROWS: usize = 4;

/// From this many rows on, a CPU takes those of a task from far apart.
const SPREAD_ROWS: usize = 64;

/// The room that a normed vector gets: a few sizes, so that layers share their programs.
const STAGED_LENS: [usize; 3] = [1024, 2048, 4096];

/// Each work-group computes a norm again. For a larger matrix than this, that costs more than a launch.
const MAX_NORMED_WEIGHTS: usize = 1 << 23;

/// One input of a matmul: its operand, and its axes M or N (outer) and K (inner).
#[derive(Clone, Copy)]
struct Input {
    operand: usize,
    outer: usize,
    inner: usize,
}

/// The inputs as the matrix and the vectors, the matrix being `a` or else `b`.
fn inputs(command: &Command, a_is_matrix: bool) -> [Input; 2] {
    let last = command.operands[0].layout.rank() - 1;
    let (a, b) = (
        Input { operand: 1, outer: last - 1, inner: last },
        Input { operand: 2, outer: last, inner: last - 1 },
    );
    if a_is_matrix { [a, b] } else { [b, a] }
}

/// Whether the matmul is of floats, so that some of its shapes come here.
fn takes_types(command: &Command) -> bool {
    command.operands[1].layout.dtype.is_float()
}

pub(super) fn suits(command: &Command) -> bool {
    let shape = command.operands[0].layout.shape();
    let narrow = shape.iter().rev().take(2).any(|&size| size <= MAX_VECTORS);
    // `K` needs a slot of its own.
    takes_types(command) && narrow && shape.iter().filter(|&&size| size > 1).count() < MAX_RANK
}

/// Whether [`dots`] takes the command.
fn has_dots(command: &Command, a_is_matrix: bool) -> bool {
    let [matrix, vector] = inputs(command, a_is_matrix);
    let along_k = |input: Input| command.operands[input.operand].layout.strides()[input.inner] == 1;
    let shape = command.operands[matrix.operand].layout.shape();
    (16..=MAX_ITERATIONS).contains(&shape[matrix.inner])
        && shape[matrix.outer] >= ROWS
        && along_k(matrix)
        && along_k(vector)
}

/// The room for the vector of a `NormedMatmul`.
fn staged_len(command: &Command) -> Option<usize> {
    let length = command.operands[1].layout.len();
    STAGED_LENS.into_iter().find(|&room| length <= room && length.is_multiple_of(16))
}

/// Whether a `NormedMatmul` can run, and is likely quicker than its two parts.
pub(super) fn takes_norm(lowering: &Lowering<'_, '_>) -> bool {
    let command = lowering.command;
    // Several work-groups must fit on a core.
    let fits =
        |len| lowering.reduction_group(ROWS * 4).1 && 4 * len <= lowering.properties.local_memory_bytes / 4;
    has_dots(command, false)
        && command.operands[2].layout.len() <= MAX_NORMED_WEIGHTS
        && staged_len(command).is_some_and(|len| lowering.cpu || fits(len))
}

pub(super) fn lower(lowering: &mut Lowering<'_, '_>) -> Result<()> {
    let (command, dst) = (lowering.command, &lowering.command.operands[0].layout);
    let a_is_matrix = dst.shape()[dst.rank() - 2] > dst.shape()[dst.rank() - 1];
    if has_dots(command, a_is_matrix) {
        dots(lowering, a_is_matrix)
    } else {
        reduction(lowering, a_is_matrix)
    }
}

/// Lowers the command in each way that another shape might take.
pub(super) fn alternatives(lowering: &mut Lowering<'_, '_>) -> Result<()> {
    if takes_types(lowering.command) {
        dots(lowering, true)?;
        dots(lowering, false)?;
        reduction(lowering, true)?;
    }
    Ok(())
}

fn batch(command: &Command, axes: Axes) -> Axes {
    let (dst, both) = (&command.operands[0].layout, Operands::one(1) | Operands::one(2));
    axes.merge(command, both | Operands::stored(command), dst.shape(), (0..dst.rank() - 2).rev())
}

/// Dot products of rows that lie along `K`.
fn dots(lowering: &mut Lowering<'_, '_>, a_is_matrix: bool) -> Result<()> {
    let (command, [matrix, vector]) = (lowering.command, inputs(lowering.command, a_is_matrix));
    let axes = batch(command, Axes::of(command.operands[0].layout.shape(), &[matrix.outer, vector.outer]))
        .pad(MAX_RANK);
    let layout = &command.operands[matrix.operand].layout;
    let length = layout.shape()[matrix.inner];
    let width = match (lowering.cpu, layout.dtype.is_block()) {
        (true, false) => lowering.loop_width(),
        (false, false) => 16 / layout.dtype.size_bytes(),
        (_, true) => lowering.lanes(),
    };
    let steps = length / if layout.dtype.is_block() { 2 * width } else { width };
    let passes = if lowering.cpu && axes.size(0) >= SPREAD_ROWS { ROWS } else { 1 };
    let row_tasks = axes.size(0).div_ceil(ROWS * passes);
    let (tasks, gap) = (row_tasks * axes.count(1..MAX_RANK), if passes > 1 { row_tasks * passes } else { 1 });
    let (group, group_reduces) = lowering.reduction_group(ROWS * 4);
    let group = group.min(128);
    // About four steps for each work-item, or fewer if the device would idle. Half of a discrete GPU's
    // work-items keep its memory busy.
    let enough = lowering.busy_items() / if lowering.properties.unified_memory { 1 } else { 2 };
    let wanted = enough.div_ceil(tasks).max(1 << (steps / 4).max(8).ilog2());
    let reducers = if group_reduces { steps.min(wanted).next_power_of_two().min(group) } else { 1 };
    let task_loads = length.saturating_mul(ROWS * passes).max(1);
    let run = if lowering.cpu {
        tasks.div_ceil(4 * lowering.properties.compute_units).min((1usize << 18).div_ceil(task_loads))
    } else {
        1
    };

    let mut kernel = Kernel::new(lowering, &MATVEC);
    kernel.specialisation = Some(&ALIGNED_ROWS);
    kernel.width(1 | width);
    kernel.sizes(&axes);
    lowering.bind_reduction(&mut kernel, group, group_reduces, true);
    // Unpacking blocks bounds a GPU. With these as constants, the four rows share one address and one count.
    let is_unpacking = layout.dtype.is_block() && !lowering.cpu;
    (if is_unpacking { Kernel::fact } else { Kernel::size })(&mut kernel, "K", length);
    if layout.dtype.is_block() {
        let row_blocks = (axes.stride(layout, 0) / 32) as usize;
        (if is_unpacking { Kernel::fact } else { Kernel::param })(&mut kernel, "ROW_BLOCKS", row_blocks);
    }
    kernel.fact("REDUCERS", reducers);
    kernel.params([("TASKS", tasks), ("RUN", run)]);
    let bind = if lowering.cpu { Kernel::param } else { Kernel::define };
    bind(&mut kernel, "PASSES", passes);
    bind(&mut kernel, "GAP", gap);
    kernel.tensor("matrix", matrix.operand, &axes.without(vector.outer));
    kernel.tensor("vector", vector.operand, &axes.without(matrix.outer));
    kernel.epilogue(&axes, &[ROWS]);
    if let (OpKind::NormedMatmul(epsilon), Some(len)) = (&command.kind, staged_len(command)) {
        kernel.define("STAGED_LEN", len);
        kernel.param("EPSILON", epsilon.to_bits() as usize);
        kernel.prologue(&Axes::of(&command.domain, &[vector.inner]), &[width]);
    } else {
        kernel.define("STAGED_LEN", 0);
    }
    let work = (run * task_loads / reducers).saturating_mul(ELEMENT_WORK);
    lowering.launch(&mut kernel, "matvec", Grid::reductions(tasks.div_ceil(run), reducers, group, work))
}

/// A sum of products over `K`, for any strides and any length.
fn reduction(lowering: &mut Lowering<'_, '_>, a_is_matrix: bool) -> Result<()> {
    /// Stands for `K`, which the destination lacks.
    const INNER: usize = MAX_RANK;
    let (command, [matrix, vector]) = (lowering.command, inputs(lowering.command, a_is_matrix));
    let (shape, layout) = (command.operands[0].layout.shape(), &command.operands[matrix.operand].layout);
    let (width, length) = (lowering.loop_width(), layout.shape()[matrix.inner]);
    let mut axes = Axes::default().then(length, INNER);
    for input in [matrix, vector].into_iter().filter(|input| shape[input.outer] > 1) {
        axes = axes.then(shape[input.outer], input.outer);
    }
    let step = |axis: usize| layout.strides()[axis].unsigned_abs();
    let across =
        shape[matrix.outer] >= width.min(4) && (step(matrix.outer) < step(matrix.inner) || length < width);
    // Where `suits` fails for want of slots, this serves only to build the program.
    let slots = Slots::new(if suits(command) { batch(command, axes) } else { axes }, 1, across);
    let mut kernel = reduce::dot_kernel(lowering);
    let [a, b] = inputs(command, true);
    kernel.tensor("a", 1, &slots.axes.without(b.outer).renamed(INNER, a.inner));
    kernel.tensor("b", 2, &slots.axes.without(a.outer).renamed(INNER, b.inner));
    kernel.epilogue(&slots.axes, &[width]);
    reduce::launch(lowering, &mut kernel, &slots, Reduction::Sum, true)
}
