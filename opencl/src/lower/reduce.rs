//! `Reduce`, and the plan that it shares with the matrix-vector products.

use super::axes::by_stride;
use super::launch::{ELEMENT_WORK, MAX_ITERATIONS, SUBGROUPS};
use super::specialise::{Fact, Specialisation};
use super::{Axes, Grid, Kernel, Lowering, Memory, Operands};
use libtensor_core::command::Reduction;
use libtensor_core::{DType, MAX_RANK, Result};

pub(super) const ORDER: &str = include_str!("../../kernels/order.cl");
const REDUCE: &str = include_str!("../../kernels/reduce.cl");
static PLAIN: [&str; 2] = [SUBGROUPS, REDUCE];
static SEARCH: [&str; 3] = [SUBGROUPS, ORDER, REDUCE];

/// As in `reduce.cl`.
const RUN_TERMS: usize = 256;

static DENSE_ROWS: Specialisation = Specialisation {
    entry: "reduce",
    specialised: "reduce_specialised",
    facts: &[
        Fact::Is("ACROSS", 0),
        Fact::Is("KEPT_SLOT", 1),
        Fact::Is("MAY_CARRY", 0),
        Fact::Whole("SIZE0"),
        Fact::Aligned("pro", Some(1)),
    ],
};
static ROW_MAJOR_B: Specialisation = Specialisation {
    entry: "reduce",
    specialised: "reduce_specialised",
    facts: &[
        Fact::Is("ACROSS", 1),
        Fact::Is("KEPT_SLOT", 2),
        Fact::Whole("SIZE0"),
        Fact::Broadcast("a"),
        Fact::Aligned("b", Some(1)),
    ],
};

/// The slots of a reduction, as `reduce.cl` describes them.
pub(super) struct Slots {
    pub axes: Axes,
    /// Whether slot 0 is kept.
    pub across: bool,
    /// The first kept slot after the reduced ones.
    pub kept_slot: usize,
}

impl Slots {
    /// From `axes` whose first `reduced` slots are reduced. Vectors run along the first of those,
    /// or `across` the first of the others.
    pub fn new(axes: Axes, reduced: usize, across: bool) -> Self {
        let across = reduced == 0 || (across && reduced < axes.len());
        let axes = axes.pad(MAX_RANK);
        Self {
            axes: if across { axes.moved(reduced, 0) } else { axes },
            across,
            kept_slot: reduced + usize::from(across),
        }
    }
}

pub(super) fn lower(lowering: &mut Lowering<'_, '_>, op: Reduction) -> Result<()> {
    let (command, domain, dst) =
        (lowering.command, &lowering.command.domain, &lowering.command.operands[0].layout);
    let (inputs, width) = (Operands::of(&command.prologue), lowering.loop_width());
    let searches = matches!(op, Reduction::ArgMin | Reduction::ArgMax);
    // The input that spans the most memory decides the order, except that a search counts in the domain's.
    let lead = inputs.iter().map(|k| &command.operands[k].layout).max_by_key(|layout| layout.span().len());
    let order = |axes: core::ops::Range<usize>, free: bool| match lead {
        Some(lead) if free => by_stride(lead, axes),
        _ => axes.rev().collect(),
    };
    let axes = Axes::default().merge(command, inputs, domain, order(dst.rank()..domain.len(), !searches));
    let reduced = axes.len();
    let axes = axes.merge(command, inputs | Operands::stored(command), domain, order(0..dst.rank(), true));
    let cost = |slot: usize| {
        let adjacent = lead.is_some_and(|lead| axes.stride(lead, slot) == 1);
        // Lanes past the end of a short axis are wasted, and a gather costs a load for each.
        (if adjacent && axes.size(slot) >= width { 4 } else { 16 + u32::from(!adjacent) }) as usize * width
            / axes.size(slot).clamp(1, width)
    };
    let slots = Slots::new(axes, reduced, reduced < axes.len() && cost(reduced) < cost(0));
    let mut kernel = Kernel::new(lowering, if searches { &SEARCH } else { &PLAIN });
    kernel.specialisation = Some(&DENSE_ROWS);
    kernel.prologue(&slots.axes, &[width]);
    kernel.epilogue(&slots.axes, &[width]);
    launch(
        lowering,
        &mut kernel,
        &slots,
        op,
        command.prologue.last().is_some_and(|node| node.dtype.is_float()),
    )
}

/// A kernel for a sum whose terms are the products of the views `a` and `b`.
pub(super) fn dot_kernel<'a>(lowering: &Lowering<'a, '_>) -> Kernel<'a> {
    Kernel { specialisation: Some(&ROW_MAJOR_B), ..Kernel::new(lowering, &PLAIN) }
}

/// How the steps of a reduction are shared out, in the terms of `reduce.cl`.
struct Division {
    outputs: usize,
    steps: usize,
    line_steps: usize,
    unroll_steps: usize,
    reducers: usize,
    part_steps: usize,
    parts: usize,
    merge_reducers: usize,
}

impl Division {
    /// With at most `largest` reducers for each part.
    fn new(lowering: &Lowering<'_, '_>, &Slots { axes, across, kept_slot }: &Slots, largest: usize) -> Self {
        let vectors = axes.size(0).div_ceil(lowering.loop_width());
        let outputs = axes.count(kept_slot..MAX_RANK) * if across { vectors } else { 1 };
        let steps = axes.count(1..kept_slot) * if across { 1 } else { vectors };
        let line_steps = if across { axes.count(1..kept_slot.min(2)) } else { vectors };
        let unroll_steps = match (lowering.cpu, lowering.recorded) {
            (true, true) if !across && line_steps >= 64 => 4,
            (false, _) if !lowering.properties.unified_memory => 4,
            _ => 1,
        };
        let largest =
            if across { largest / side_by_side(lowering, vectors, outputs, steps, largest) } else { largest };
        let wanted = lowering.busy_items().div_ceil(outputs);
        let reducers = steps.div_ceil(unroll_steps).min(if across { wanted } else { wanted.max(32) });
        let reducers = reducers.next_power_of_two().min(largest);
        let part_steps = part_steps(lowering, steps, wanted, reducers, across && vectors > 16);
        let parts = steps.div_ceil(part_steps).max(1);
        let merge_reducers = parts.next_power_of_two().min(largest);
        Self { outputs, steps, line_steps, unroll_steps, reducers, part_steps, parts, merge_reducers }
    }
}

/// How many neighbouring outputs a group of so many work-items takes, when vectors run across them.
fn side_by_side(
    lowering: &Lowering<'_, '_>,
    vectors: usize,
    outputs: usize,
    steps: usize,
    group: usize,
) -> usize {
    /// Up to so many loads in all, their latency counts for more than the bandwidth.
    const FEW_LOADS: usize = 1 << 18;
    // With 32, its loads are whole lines.
    let mut side = vectors.next_power_of_two().min(32).min(group);
    // Fewer leave more reducers to each, and more groups to a device that has cores to spare.
    while side > 1
        && outputs.saturating_mul(steps) <= FEW_LOADS
        && outputs.div_ceil(side) < lowering.cores()
        && steps > 4 * group / side
    {
        side /= 2;
    }
    side
}

/// Launches the one or two stages of a reduction.
pub(super) fn launch(
    lowering: &mut Lowering<'_, '_>,
    kernel: &mut Kernel<'_>,
    slots: &Slots,
    op: Reduction,
    is_float: bool,
) -> Result<()> {
    let width = lowering.loop_width();
    let fields = match op {
        Reduction::SquaredDeviations => 3,
        Reduction::ArgMin | Reduction::ArgMax => 2,
        _ => 1,
    };
    let (group, group_reduces) = lowering.reduction_group(fields * width * 4);
    let Division { outputs, steps, line_steps, unroll_steps, reducers, part_steps, parts, merge_reducers } =
        Division::new(lowering, slots, if group_reduces { group } else { 1 });
    lowering.check_iterations((2 * part_steps / reducers).max(parts / merge_reducers))?;

    kernel.sizes(&slots.axes);
    kernel.offer("MAY_SPLIT", parts > 1);
    kernel.defines([
        ("OP", op as usize),
        ("IS_FLOAT", is_float.into()),
        ("FIELDS", fields),
        ("UNROLL_STEPS", unroll_steps),
    ]);
    let built_in = matches!(op, Reduction::Sum | Reduction::Min | Reduction::Max);
    lowering.bind_reduction(kernel, group, group_reduces, built_in);
    kernel.facts([("ACROSS", slots.across.into()), ("KEPT_SLOT", slots.kept_slot)]);
    kernel.params([
        ("OUTPUTS", outputs),
        ("STEPS", steps),
        ("LINE_STEPS", line_steps),
        ("PART_STEPS", part_steps),
    ]);
    kernel.mostly("PARTS", parts, 1);
    kernel.fact("REDUCERS", reducers);
    kernel.fact("MERGE_REDUCERS", merge_reducers);
    // Carrying takes registers, which a GPU's specialised variant does without.
    match lowering.cpu && !lowering.recorded {
        true => kernel.define("MAY_CARRY", 1),
        false => kernel.fact("MAY_CARRY", usize::from(part_steps > RUN_TERMS * reducers)),
    }
    let offset =
        lowering.scratch(if parts > 1 { (outputs * parts).saturating_mul(fields * width) } else { 0 });
    kernel.buffer("partials", Memory::Scratch, DType::U32, offset);
    let work = |steps: usize, reducers| steps.div_ceil(reducers).max(1).saturating_mul(width * ELEMENT_WORK);
    lowering.launch(
        kernel,
        "reduce",
        Grid::reductions(outputs * parts, reducers, group, work(part_steps, reducers)),
    )?;
    let merges = if parts > 1 { outputs } else { 0 };
    lowering.launch(
        kernel,
        "merge",
        Grid::reductions(merges, merge_reducers, group, work(parts, merge_reducers)),
    )
}

/// The steps of one part, when `wanted` work-items for each output would keep the device busy.
fn part_steps(
    lowering: &Lowering<'_, '_>,
    steps: usize,
    wanted: usize,
    reducers: usize,
    strided: bool,
) -> usize {
    // A second launch has to earn its cost. A CPU prefetches only so many rows at a time.
    let (least, most) = match (lowering.cpu, strided) {
        (true, true) if steps > 64 => (16, 16.max(steps.isqrt() / 8)),
        (true, _) => (1024, 4096),
        (false, _) if steps <= 64 * reducers => return steps.max(1),
        (false, _) => (16, RUN_TERMS),
    };
    let each = steps.div_ceil(wanted.next_multiple_of(reducers)).clamp(least, most);
    (each * reducers).max(steps.div_ceil(MAX_ITERATIONS).next_multiple_of(reducers)).min(steps.max(1))
}
