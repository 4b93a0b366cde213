//! The op kinds that work along the last axis: softmax, the norms, the running sum and top-k.

mod top_k;

use super::axes::by_stride;
use super::launch::{ELEMENT_WORK, MAX_ITERATIONS};
use super::usual::{Fact, Usual};
use super::{Axes, Grid, Kernel, Lowering, Memory, Operands};
use libtensor_core::command::RowOp;
use libtensor_core::{DType, MAX_RANK, Result};
pub(super) use top_k::top_k;

static ROW: [&str; 1] = [include_str!("../../kernels/row.cl")];
static SCAN: [&str; 1] = [include_str!("../../kernels/scan.cl")];

static DENSE_ROWS: Usual = Usual {
    entry: "normalize_rows",
    twin: "normalize_usual",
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

/// A kernel with the domain's last axis in slot 0, the length of that axis, and the number of rows.
fn along_rows<'a>(
    l: &Lowering<'a, '_>,
    text: &'static [&'static str],
    width: usize,
) -> (Kernel<'a>, usize, usize) {
    let (command, domain, last) = (l.command, &l.command.domain, l.command.domain.len() - 1);
    let operands = Operands::of(&command.prologue) | Operands::stored(command);
    let others = by_stride(&command.operands[0].layout, 0..last);
    let axes = Axes::of(domain, &[last]).merge(command, operands, domain, others).pad(MAX_RANK);
    let rows = axes.count(1..MAX_RANK);
    let mut kernel = Kernel::new(l, text);
    kernel.in_place = true;
    kernel.sizes(&axes);
    kernel.param("ROWS", rows);
    if l.cpu {
        kernel.param("STREAMS", l.streams(&axes, 0).into());
    }
    kernel.prologue(&axes, &[width]);
    kernel.epilogue(&axes, &[width]);
    (kernel, domain[last], rows)
}

pub(super) fn lower(l: &mut Lowering<'_, '_>, op: RowOp) -> Result<()> {
    /// Each part merges the figures of all the others.
    const MAX_PARTS: usize = 4096;
    /// The most vectors that a work-item keeps in registers.
    const MAX_HELD: usize = 4;
    let (code, epsilon) = match op {
        RowOp::Softmax => (0, 0.0),
        RowOp::LogSoftmax => (1, 0.0),
        RowOp::LayerNorm(epsilon) => (2, epsilon),
        RowOp::RmsNorm(epsilon) => (3, epsilon),
        RowOp::CumSum => return scan(l),
    };
    let width = l.loop_width();
    let (mut kernel, length, rows) = along_rows(l, &ROW, width);
    let (group, shares) = l.team_group(3 * if matches!(op, RowOp::LayerNorm(_)) { 8 } else { 4 });
    let steps = length.div_ceil(width);
    let wanted = l.busy_items().div_ceil(rows);
    let team =
        if shares { steps.min(wanted.max(steps.div_ceil(4))).next_power_of_two().min(group) } else { 1 };
    // Rows are cut only if they are few and long, or too long for one work-item's loops.
    let (least, most) = (if l.cpu { 1024 } else { 16 }, MAX_ITERATIONS / 8);
    let each = steps.div_ceil(wanted.min(1024 * team).next_multiple_of(team)).clamp(least, most);
    // A discrete GPU holds a part in registers. Reading a very long row three times would miss its cache.
    let holds = shares && !l.properties.unified_memory;
    let each = if holds && l.recorded && steps > 4 * MAX_HELD * team { MAX_HELD } else { each };
    let part_steps = (each * team).max(steps.div_ceil(MAX_PARTS)).min(steps);
    let parts = steps.div_ceil(part_steps);
    l.check_iterations((3 * part_steps + 2 * parts) / team)?;

    let needed = if l.recorded { part_steps.div_ceil(team) } else { MAX_HELD };
    let held = if holds { needed.min(MAX_HELD) } else { 0 };
    kernel.usual = Some(&DENSE_ROWS);
    kernel.offer("MAY_SPLIT", parts > 1);
    kernel.define("OP", code);
    kernel.define("GROUP_SIZE", group);
    kernel.define("SHARES", shares.into());
    kernel.define("HELD", held);
    kernel.param("EPSILON", epsilon.to_bits() as usize);
    kernel.param("TEAM", team);
    kernel.param("PARTS", parts);
    kernel.param("PART_STEPS", part_steps);
    let offset = l.scratch(if parts > 1 { 4 * rows * parts } else { 0 });
    kernel.buffer("partials", Memory::Scratch, DType::F32, offset);
    let grid = Grid::teams(rows * parts, team, group, part_steps.div_ceil(team) * width * 4 * ELEMENT_WORK);
    if parts > 1 {
        l.launch(&mut kernel, "measure", grid)?;
    }
    l.launch(&mut kernel, "normalize_rows", grid)
}

fn scan(l: &mut Lowering<'_, '_>) -> Result<()> {
    let width = 8;
    let (mut kernel, length, rows) = along_rows(l, &SCAN, width);
    // Each part adds up the totals of those before it, so there are no more of them than it is long.
    let shortest = length.isqrt().max(if l.cpu { MAX_ITERATIONS / 2 } else { 64 });
    let part_length = length
        .div_ceil(l.busy_items().div_ceil(rows))
        .min(MAX_ITERATIONS / 2)
        .max(shortest)
        .next_multiple_of(width);
    let parts = length.div_ceil(part_length);
    l.check_iterations(part_length / width + parts)?;
    let is_float = l.command.prologue.last().is_some_and(|node| node.dtype.is_float());
    kernel.define("IS_FLOAT", is_float.into());
    kernel.param("PARTS", parts);
    kernel.param("PART_LENGTH", part_length);
    let offset = l.scratch(if parts > 1 { rows * parts } else { 0 });
    kernel.buffer("totals", Memory::Scratch, DType::U32, offset);
    let grid = Grid::linear(
        rows * parts,
        l.group(if l.cpu { 1 } else { 64 }),
        2 * part_length.min(length) * ELEMENT_WORK,
    );
    if parts > 1 {
        l.launch(&mut kernel, "total", grid)?;
    }
    l.launch(&mut kernel, "scan", grid)
}
