//! `Suppress`: sorts each row's candidates, and goes through them. The files of `kernels/suppress/` explain the names.

use super::row_axes;
use super::top_k::{SORT, merge_fan};
use crate::lower::launch::{ELEMENT_WORK, MAX_ITERATIONS};
use crate::lower::reduce::ORDER;
use crate::lower::{Grid, Kernel, Lowering, Memory};
use libtensor_core::command::{BoxFormat, Suppression};
use libtensor_core::{DType, MAX_RANK, Result};

const BOXES: &str = include_str!("../../../kernels/suppress/boxes.cl");
static ON_CPU: [&str; 4] = [ORDER, SORT, BOXES, include_str!("../../../kernels/suppress/cpu.cl")];
static ON_GPU: [&str; 4] = [ORDER, SORT, BOXES, include_str!("../../../kernels/suppress/gpu.cl")];

/// The words of a kept box.
const FIELDS: usize = 6;
/// What one intersection over union costs.
const OVERLAP_WORK: usize = 16;
/// The most scores in a tile, and of those for one work-item.
const MAX_TILE: usize = 1024;
const ITEM_SCORES: usize = 8;
/// A work-item's share of the local memory: its entries, its box and four words more.
const ITEM_BYTES: usize = 8 * ITEM_SCORES + 32;

#[derive(Clone, Copy)]
struct Sizes {
    rows: usize,
    boxes: usize,
    results: usize,
    /// The most boxes that a row can keep.
    kept: usize,
}

pub(in crate::lower) fn suppress(lowering: &mut Lowering<'_, '_>, options: &Suppression) -> Result<()> {
    let (command, axes, width) = (lowering.command, row_axes(lowering.command), lowering.loop_width());
    let (rows, boxes) = (axes.count(1..MAX_RANK), axes.size(0));
    let results = command.operands[0].layout.len() / rows;
    let sizes = Sizes { rows, boxes, results, kept: results.min(boxes) };
    let mut kernel = Kernel::new(lowering, if lowering.cpu { &ON_CPU } else { &ON_GPU });
    kernel.sizes(&axes);
    kernel.prologue(&axes, &[width]);
    kernel.epilogue(&axes, &[1]);
    kernel.tensor("boxes", 1, &axes);
    if options.by_class {
        kernel.tensor("classes", 2, &axes);
    }
    kernel.define("BY_CLASS", options.by_class.into());
    kernel.params([
        ("ROWS", rows),
        ("K", results),
        ("KEPT_GROUPS", sizes.kept.div_ceil(width)),
        ("CENTER_SIZE", (options.format == BoxFormat::CenterSize).into()),
        ("NUMBER_STRIDE", command.operands[1].layout.strides()[command.domain.len()] as usize),
        ("IOU_THRESHOLD", options.iou_threshold.to_bits() as usize),
        ("SCORE_THRESHOLD", options.score_threshold.to_bits() as usize),
    ]);
    let kept_words = sizes.kept.next_multiple_of(width).saturating_mul(FIELDS);
    for (name, words) in [("entries", boxes.saturating_mul(4)), ("kept", kept_words)] {
        let offset = lowering.scratch(words.saturating_mul(rows));
        kernel.buffer(name, Memory::Scratch, DType::U32, offset);
    }
    if !lowering.cpu {
        return in_work_groups(lowering, &mut kernel, sizes);
    }
    let work = boxes.saturating_mul(ELEMENT_WORK + sizes.kept).saturating_add(results);
    lowering.launch(&mut kernel, "suppress", Grid::linear(rows, 1, work))
}

fn in_work_groups(lowering: &mut Lowering<'_, '_>, kernel: &mut Kernel<'_>, sizes: Sizes) -> Result<()> {
    let Sizes { rows, boxes, results, kept } = sizes;
    let group = lowering.group_within_local_memory(ITEM_BYTES);
    let tile = MAX_TILE.min(ITEM_SCORES * group);
    let tiles = boxes.div_ceil(tile).max(1);
    kernel.defines([("GROUP_SIZE", group), ("TILE", tile)]);
    kernel.offer("MAY_BE_ONE_TILE", tiles == 1);
    kernel.offer("MAY_BE_MORE_TILES", tiles > 1);
    kernel.param("TILES", tiles);
    for (name, words) in [("lengths", 2 * tiles), ("progress", 1)] {
        let offset = lowering.scratch(words.saturating_mul(rows));
        kernel.buffer(name, Memory::Scratch, DType::I32, offset);
    }
    let bind = |kernel: &mut Kernel<'_>, values: &[(&'static str, usize)]| {
        values.iter().for_each(|&(name, value)| kernel.arg(name, value));
    };
    bind(kernel, &[("FIRST", 0), ("END", boxes), ("SIDE", 0), ("SPAN", tile), ("RUNS", tiles), ("FAN", 1)]);

    // A step takes a candidate for each work-item. A launch has only so many, for the watchdog and the cap on loops.
    let step_iterations = kept.div_ceil(lowering.loop_width()) + 2 * group + 32;
    lowering.check_iterations(step_iterations + results / group)?;
    let launch_boxes = group * (MAX_ITERATIONS / step_iterations).max(1);
    let steps = boxes.min(launch_boxes).div_ceil(group);
    let choosing = Grid::reductions(rows, group, group, (kept + group).saturating_mul(steps * OVERLAP_WORK));
    if tiles == 1 {
        return lowering.launch(kernel, "suppress", choosing);
    }
    let sorting = Grid::reductions(rows * tiles, group, group, 32 * ITEM_SCORES * ELEMENT_WORK);
    lowering.launch(kernel, "sort_candidates", sorting)?;
    let (mut span, mut side, fan) = (tile, 0, merge_fan(lowering, rows * boxes));
    while span < boxes {
        bind(kernel, &[("SIDE", side), ("SPAN", span), ("RUNS", boxes.div_ceil(span)), ("FAN", fan)]);
        let work = fan * span.ilog2() as usize * ELEMENT_WORK;
        lowering.launch(kernel, "merge_candidates", Grid::linear(rows * boxes, lowering.group(64), work))?;
        (span, side) = (span.saturating_mul(fan), 1 - side);
    }
    (0..boxes).step_by(launch_boxes).try_for_each(|first| {
        bind(kernel, &[("SIDE", side), ("FIRST", first), ("END", boxes.min(first + launch_boxes))]);
        lowering.launch(kernel, "choose_boxes", choosing)
    })
}
