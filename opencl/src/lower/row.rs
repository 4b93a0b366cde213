//! The op kinds that work along the last axis: softmax, the norms, the running sum, top-k and suppression.

mod suppress;
mod top_k;

use super::axes::by_stride;
use super::launch::{ELEMENT_WORK, MAX_ITERATIONS, SUBGROUPS};
use super::specialise::{Fact, Specialisation};
use super::{Axes, Grid, Kernel, Lowering, Memory, Operands};
use core::ops::BitOr;
use libtensor_core::command::{Command, RowOp};
use libtensor_core::{DType, MAX_RANK, Result, error};
pub(super) use suppress::suppress;
pub(super) use top_k::top_k;

static ROW: [&str; 2] = [SUBGROUPS, include_str!("../../kernels/row.cl")];
static SCAN: [&str; 1] = [include_str!("../../kernels/scan.cl")];

static DENSE_ROWS: Specialisation = Specialisation {
    entry: "normalize_rows",
    specialised: "normalize_specialised",
    facts: &[
        Fact::Is("PARTS", 1),
        Fact::Whole("SIZE0"),
        Fact::Is("SIZE2", 1),
        Fact::Is("SIZE3", 1),
        Fact::Is("SIZE4", 1),
        Fact::Is("SIZE5", 1),
        Fact::Aligned("pro", Some(1)),
        Fact::Aligned("epi", Some(1)),
        Fact::Aligned("dst", Some(1)),
    ],
};

/// The domain's last axis in slot 0, and then the others.
fn row_axes(command: &Command) -> Axes {
    let (domain, last) = (&command.domain, command.domain.len() - 1);
    let in_expressions = Operands::of(&command.prologue) | Operands::stored(command);
    let operands = (1..=command.kind.inputs()).map(Operands::one).fold(in_expressions, BitOr::bitor);
    let others = by_stride(&command.operands[0].layout, 0..last);
    Axes::of(domain, &[last]).merge(command, operands, domain, others).pad(MAX_RANK)
}

/// A kernel with the domain's last axis in slot 0, the length of that axis, and the number of rows.
fn along_rows<'a>(
    lowering: &Lowering<'a, '_>,
    text: &'static [&'static str],
    width: usize,
) -> (Kernel<'a>, usize, usize) {
    let axes = row_axes(lowering.command);
    let rows = axes.count(1..MAX_RANK);
    let mut kernel = Kernel::new(lowering, text);
    kernel.in_place = true;
    kernel.sizes(&axes);
    kernel.param("ROWS", rows);
    if lowering.cpu {
        kernel.fact("NON_TEMPORAL", lowering.non_temporal(&axes, 0).into());
    }
    kernel.prologue(&axes, &[width]);
    kernel.epilogue(&axes, &[width]);
    (kernel, axes.size(0), rows)
}

pub(super) fn lower(lowering: &mut Lowering<'_, '_>, op: RowOp) -> Result<()> {
    /// Each part merges the figures of all the others.
    const MAX_PARTS: usize = 4096;
    /// The most vectors that a work-item keeps in registers.
    const MAX_HELD: usize = 4;
    let (code, epsilon) = match op {
        RowOp::Softmax => (0, 0.0),
        RowOp::LogSoftmax => (1, 0.0),
        RowOp::LayerNorm(epsilon) => (2, epsilon),
        RowOp::RmsNorm(epsilon) => (3, epsilon),
        RowOp::CumSum => return scan(lowering),
        // Only a build with firmware's capacities issues it.
        RowOp::SoftmaxOfLevels(_) => {
            return Err(error!(Unsupported, "OpenCL has no softmax of levels in one launch"));
        }
    };
    let width = lowering.loop_width();
    let (mut kernel, length, rows) = along_rows(lowering, &ROW, width);
    let (group, group_reduces) =
        lowering.reduction_group(3 * if matches!(op, RowOp::LayerNorm(_)) { 8 } else { 4 });
    let steps = length.div_ceil(width);
    let wanted = lowering.busy_items().div_ceil(rows);
    let reducers = if group_reduces {
        steps.min(wanted.max(steps.div_ceil(4))).next_power_of_two().min(group)
    } else {
        1
    };
    // Rows are cut only if they are few and long, or too long for one work-item's loops.
    let (least, most) = (if lowering.cpu { 1024 } else { 16 }, MAX_ITERATIONS / 8);
    let each = steps.div_ceil(wanted.min(1024 * reducers).next_multiple_of(reducers)).clamp(least, most);
    // A discrete GPU holds a part in registers. Reading a very long row three times would miss its cache.
    let holds = group_reduces && !lowering.properties.unified_memory;
    let each = if holds && lowering.recorded && steps > 4 * MAX_HELD * reducers { MAX_HELD } else { each };
    let part_steps = (each * reducers).max(steps.div_ceil(MAX_PARTS)).min(steps);
    let parts = steps.div_ceil(part_steps);
    lowering.check_iterations((3 * part_steps + 2 * parts) / reducers)?;

    let needed = if lowering.recorded { part_steps.div_ceil(reducers) } else { MAX_HELD };
    let held = if holds { needed.min(MAX_HELD) } else { 0 };
    kernel.uses_math = true;
    kernel.specialisation = Some(&DENSE_ROWS);
    kernel.offer("MAY_SPLIT", parts > 1);
    kernel.define("OP", code);
    lowering.bind_reduction(&mut kernel, group, group_reduces, true);
    kernel.define("HELD", held);
    kernel.param("EPSILON", epsilon.to_bits() as usize);
    kernel.fact("REDUCERS", reducers);
    kernel.mostly("PARTS", parts, 1);
    kernel.param("PART_STEPS", part_steps);
    let offset = lowering.scratch(if parts > 1 { 4 * rows * parts } else { 0 });
    kernel.buffer("partials", Memory::Scratch, DType::F32, offset);
    let grid = Grid::reductions(
        rows * parts,
        reducers,
        group,
        part_steps.div_ceil(reducers) * width * 4 * ELEMENT_WORK,
    );
    if parts > 1 {
        lowering.launch(&mut kernel, "measure", grid)?;
    }
    lowering.launch(&mut kernel, "normalize_rows", grid)
}

fn scan(lowering: &mut Lowering<'_, '_>) -> Result<()> {
    let width = 8;
    let (mut kernel, length, rows) = along_rows(lowering, &SCAN, width);
    // Each part adds up the totals of those before it, so there are no more of them than it is long.
    let shortest = length.isqrt().max(if lowering.cpu { MAX_ITERATIONS / 2 } else { 64 });
    let part_length = length
        .div_ceil(lowering.busy_items().div_ceil(rows))
        .min(MAX_ITERATIONS / 2)
        .max(shortest)
        .next_multiple_of(width);
    let parts = length.div_ceil(part_length);
    lowering.check_iterations(part_length / width + parts)?;
    let is_float = lowering.command.prologue.last().is_some_and(|node| node.dtype.is_float());
    kernel.define("IS_FLOAT", is_float.into());
    kernel.mostly("PARTS", parts, 1);
    kernel.param("PART_LENGTH", part_length);
    let offset = lowering.scratch(if parts > 1 { rows * parts } else { 0 });
    kernel.buffer("totals", Memory::Scratch, DType::U32, offset);
    let grid = Grid::linear(
        rows * parts,
        lowering.group(if lowering.cpu { 1 } else { 64 }),
        2 * part_length.min(length) * ELEMENT_WORK,
    );
    if parts > 1 {
        lowering.launch(&mut kernel, "total", grid)?;
    }
    lowering.launch(&mut kernel, "scan", grid)
}
