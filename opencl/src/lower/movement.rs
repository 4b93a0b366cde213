//! The op kinds that move elements by computed coordinates: gather, scatter and pad.

use super::axes::by_stride;
use super::launch::{ELEMENT_WORK, MAX_ITERATIONS};
use super::walk::{WALK, Walk};
use super::{Axes, Grid, Kernel, Lowering, Memory, Operands};
use libtensor_core::command::{Border, Combine};
use libtensor_core::{DType, Lane, Layout, MAX_RANK, Result};

static INDEX: [&str; 2] = [WALK, include_str!("../../kernels/index.cl")];
static SCATTER_REDUCE: [&str; 1] = [include_str!("../../kernels/scatter_reduce.cl")];
static PAD: [&str; 2] = [WALK, include_str!("../../kernels/pad.cl")];

pub(super) fn gather(lowering: &mut Lowering<'_, '_>, axis: usize) -> Result<()> {
    let (dst, width) = (&lowering.command.operands[0].layout, lowering.width());
    let walk = Walk::new(Axes::in_memory_order(dst, dst.shape()), width);
    let mut kernel = indexed(lowering, &walk, axis, ("x", 1), 2);
    kernel.epilogue(&walk.axes, &[width]);
    walk.launch(lowering, &mut kernel)
}

pub(super) fn scatter(lowering: &mut Lowering<'_, '_>, axis: usize) -> Result<()> {
    let (dst, width) = (&lowering.command.operands[0].layout, lowering.width());
    let walk = Walk::new(Axes::in_memory_order(dst, &lowering.command.domain), width);
    let mut kernel = indexed(lowering, &walk, axis, ("dst", 0), 1);
    kernel.prologue(&walk.axes, &[width]);
    walk.launch(lowering, &mut kernel)
}

pub(super) fn scatter_reduce(lowering: &mut Lowering<'_, '_>, axis: usize, combine: Combine) -> Result<()> {
    /// The values that a work-item takes in one launch. The prologue may have loops too.
    const RUN: usize = MAX_ITERATIONS / 4;
    let command = lowering.command;
    let (dst, domain) = (&command.operands[0].layout, &command.domain);
    if domain[axis] == 0 {
        return Ok(());
    }
    let operands = Operands::one(0) | Operands::one(1) | Operands::of(&command.prologue);
    let others = by_stride(dst, 0..dst.rank()).into_iter().filter(|&other| other != axis);
    let axes = Axes::of(domain, &[axis]).merge(command, operands, domain, others).pad(MAX_RANK);
    let mut kernel = Kernel::new(lowering, &SCATTER_REDUCE);
    kernel.sizes(&axes);
    kernel.defines([
        ("ADDS", usize::from(combine == Combine::Add)),
        ("MULTIPLIES", usize::from(combine == Combine::Multiply)),
        ("TAKES_LEAST", usize::from(combine == Combine::Minimum)),
        ("FLOATS", usize::from(dst.dtype.is_float())),
        ("SIGNED", usize::from(command.operands[1].layout.dtype.lane() == Some(Lane::Signed))),
        ("RUN", RUN),
    ]);
    kernel.param("AXIS_SIZE", dst.shape()[axis]);
    kernel.tensor("dst", 0, &axes);
    kernel.tensor("indices", 1, &axes);
    kernel.prologue(&axes, &[1]);
    let offset = lowering.scratch(dst.len().saturating_mul(2));
    kernel.buffer("states", Memory::Scratch, DType::U32, offset);
    kernel.arg("FIRST", 0);
    let elements = Grid::linear(dst.len(), lowering.group(64), ELEMENT_WORK);
    let lines =
        Grid::linear(axes.count(1..MAX_RANK), lowering.group(64), RUN.min(domain[axis]) * ELEMENT_WORK);
    lowering.launch(&mut kernel, "load_states", elements)?;
    for first in (0..domain[axis]).step_by(RUN) {
        kernel.arg("FIRST", first);
        lowering.launch(&mut kernel, "combine", lines)?;
    }
    lowering.launch(&mut kernel, "store_states", elements)
}

/// A kernel in which the operand `indices` picks places along `axis` of the view `name`.
fn indexed<'a>(
    lowering: &Lowering<'a, '_>,
    walk: &Walk,
    axis: usize,
    (name, operand): (&'static str, usize),
    indices: usize,
) -> Kernel<'a> {
    let layout = |k: usize| -> &Layout { &lowering.command.operands[k].layout };
    let mut kernel = Kernel::new(lowering, &INDEX);
    kernel.width(1);
    kernel.define("SCATTER", usize::from(operand == 0));
    kernel.define("SIGNED", usize::from(layout(indices).dtype.lane() == Some(Lane::Signed)));
    kernel.axis(["AXIS_SIZE", "AXIS_STRIDE"], layout(operand), axis);
    kernel.tensor(name, operand, &walk.axes.without(axis));
    kernel.tensor("indices", indices, &walk.axes);
    kernel
}

pub(super) fn pad(lowering: &mut Lowering<'_, '_>, before: &[usize; MAX_RANK], border: Border) -> Result<()> {
    const BEFORE: [&str; MAX_RANK] = ["BEFORE0", "BEFORE1", "BEFORE2", "BEFORE3", "BEFORE4", "BEFORE5"];
    const LENGTH: [&str; MAX_RANK] = ["LENGTH0", "LENGTH1", "LENGTH2", "LENGTH3", "LENGTH4", "LENGTH5"];
    let (dst, x, width) =
        (&lowering.command.operands[0].layout, &lowering.command.operands[1].layout, lowering.width());
    let walk = Walk::new(Axes::in_memory_order(dst, dst.shape()), width);
    let mut kernel = Kernel::new(lowering, &PAD);
    let (kind, fill) = match border {
        Border::Constant(bits) => (0, bits),
        Border::Edge => (1, 0),
        Border::Reflect => (2, 0),
    };
    kernel.define("BORDER", kind);
    kernel.param("FILL", fill as usize);
    for slot in 0..MAX_RANK {
        let axis = walk.axes.source(slot);
        kernel.mostly(BEFORE[slot], axis.map_or(0, |axis| before[axis]), 0);
        kernel.param(LENGTH[slot], if x.is_empty() { 0 } else { axis.map_or(1, |axis| x.shape()[axis]) });
    }
    kernel.width(1);
    kernel.tensor("x", 1, &walk.axes);
    kernel.epilogue(&walk.axes, &[width]);
    walk.launch(lowering, &mut kernel)
}
