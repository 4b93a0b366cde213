//! `TopK`: one search of each row, or of its blocks and then of the best of those.
//! `top_k.cl` explains the names.

use super::along_rows;
use crate::lower::launch::ELEMENT_WORK;
use crate::lower::reduce::ORDER;
use crate::lower::{Grid, Kernel, Lowering, Memory};
use libtensor_core::{DType, Result};

pub(super) const SORT: &str = include_str!("../../../kernels/sort.cl");
static TOP_K: [&str; 3] = [ORDER, SORT, include_str!("../../../kernels/top_k.cl")];

/// The fewest elements, in all rows, that earn the launches of a second search.
const BLOCKED_ELEMENTS: usize = 1 << 15;
/// The longest block, which one work-item reads.
const MAX_BLOCK_LENGTH: usize = 64;
/// The fewest elements that earn a CPU's work-item a heap of its own.
const HEAP_ELEMENTS: usize = 1 << 14;
/// The entries that each work-item has in a tile that its group sorts.
const ITEM_ENTRIES: usize = 4;

/// How many runs one launch joins. A wide fan saves launches and costs work, which a device that would idle has to spare.
pub(super) fn merge_fan(lowering: &Lowering<'_, '_>, entries: usize) -> usize {
    1 << (16 * lowering.busy_items() / entries).clamp(4, 32).ilog2()
}

fn sorting_group(lowering: &Lowering<'_, '_>) -> usize {
    lowering.group_within_local_memory(8 * ITEM_ENTRIES)
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    EveryElement,
    BestOfEachBlock,
    ChosenBlocks,
}

/// A search for the best `k` candidates of each row.
#[derive(Clone, Copy)]
struct Search {
    source: Source,
    rows: usize,
    k: usize,
    candidates: usize,
    /// The elements that are read for one candidate.
    loads: usize,
}

impl Search {
    /// Whether it keeps so many that its first runs are sorted whole.
    fn sorts(&self, lowering: &Lowering<'_, '_>) -> bool {
        let keeps_much = self.k > 1 && self.k >= self.candidates / if lowering.cpu { 16 } else { 2 };
        match self.source {
            Source::EveryElement if keeps_much => true,
            Source::EveryElement | Source::ChosenBlocks => !lowering.cpu && self.k > 16,
            Source::BestOfEachBlock => false,
        }
    }

    /// The entries that each of a row's areas must hold.
    fn area_entries(&self, lowering: &Lowering<'_, '_>) -> usize {
        let holds_all = lowering.cpu && self.sorts(lowering);
        if holds_all { self.candidates } else { self.survivors(self.candidates, self.run_span(lowering)) }
    }

    /// The candidates that make one of the first runs.
    fn run_span(&self, lowering: &Lowering<'_, '_>) -> usize {
        if self.sorts(lowering) {
            let tile = ITEM_ENTRIES * sorting_group(lowering);
            return if lowering.cpu {
                self.candidates
            } else {
                self.candidates.next_power_of_two().min(tile)
            };
        }
        let heaps = lowering
            .properties
            .compute_units
            .div_ceil(self.rows)
            .min(self.candidates * self.loads / HEAP_ELEMENTS);
        if lowering.cpu { self.candidates.div_ceil(heaps.max(1)) } else { 1 }
    }

    /// The entries that are left when each `span` of so many keeps its best `k`.
    fn survivors(&self, entries: usize, span: usize) -> usize {
        entries / span * self.k.min(span) + self.k.min(entries % span)
    }

    fn launch(&self, lowering: &mut Lowering<'_, '_>, kernel: &mut Kernel<'_>) -> Result<()> {
        let (Self { rows, k, candidates, .. }, span) = (*self, self.run_span(lowering));
        let (mut kept, mut entries) = (k.min(span), self.survivors(candidates, span));
        let mut runs = candidates.div_ceil(span);
        let first = [("SOURCE", self.source as usize), ("CANDIDATES", candidates), ("RUN_SPAN", span)];
        first.into_iter().for_each(|(name, value)| kernel.arg(name, value));
        let bind = |kernel: &mut Kernel<'_>, values: [usize; 5]| {
            let names = ["ENTRIES", "KEPT", "FAN", "MERGED", "SIDE"];
            names.into_iter().zip(values).for_each(|(name, value)| kernel.arg(name, value));
        };
        bind(kernel, [entries, kept, 1, kept, 0]);
        let work = span.saturating_mul((self.loads + kept.ilog2() as usize) * ELEMENT_WORK);
        let grid = if self.sorts(lowering) && !lowering.cpu {
            let group = sorting_group(lowering);
            Grid::linear((rows * runs * span).div_ceil(ITEM_ENTRIES), group, 32 * ITEM_ENTRIES * ELEMENT_WORK)
        } else {
            Grid::linear(rows * runs, lowering.group(if lowering.cpu { 1 } else { 64 }), work)
        };
        lowering.launch(kernel, if self.sorts(lowering) { "sort_runs" } else { "make_runs" }, grid)?;
        // A lone heap or sorted run delivers its own results.
        let (mut side, mut is_delivered) = (0, runs == 1 && (lowering.cpu || self.sorts(lowering)));
        while !is_delivered {
            let fan = merge_fan(lowering, rows * entries);
            let span = kept.saturating_mul(fan);
            bind(kernel, [entries, kept, fan, k.min(span), side]);
            let work = fan * (kept.ilog2() as usize + 1) * ELEMENT_WORK;
            lowering.launch(kernel, "merge", Grid::linear(rows * entries, lowering.group(64), work))?;
            (kept, entries, runs) = (k.min(span), self.survivors(entries, span), runs.div_ceil(fan));
            (side, is_delivered) = (1 - side, runs == 1);
        }
        Ok(())
    }
}

pub(in crate::lower) fn top_k(lowering: &mut Lowering<'_, '_>, greatest: bool) -> Result<()> {
    let (mut kernel, length, rows) = along_rows(lowering, &TOP_K, 1);
    let k = lowering.command.operands[0].layout.len() / rows;
    // This length gives both searches about as many candidates.
    let block_length = 1 << (length / k).isqrt().min(MAX_BLOCK_LENGTH).ilog2();
    let whole = Search { source: Source::EveryElement, rows, k, candidates: length, loads: 1 };
    let blocks = length.div_ceil(block_length);
    let in_blocks = [
        Search { source: Source::BestOfEachBlock, candidates: blocks, loads: block_length, ..whole },
        Search { source: Source::ChosenBlocks, candidates: k * block_length, ..whole },
    ];
    let is_blocked = block_length >= 4 && rows * length >= BLOCKED_ELEMENTS.max(lowering.busy_items());
    let searches = if is_blocked { &in_blocks[..] } else { &[whole] };

    let area_entries = searches.iter().map(|search| search.area_entries(lowering)).max().unwrap_or(0);
    let row_entries = 2 * area_entries + if is_blocked { k } else { 0 };
    let group = sorting_group(lowering);
    kernel.defines([("GROUP_SIZE", group), ("TILE", ITEM_ENTRIES * group)]);
    kernel.offer("MAY_SORT", searches.iter().any(|search| search.sorts(lowering)));
    kernel.fact("GREATEST", greatest.into());
    kernel.param("K", k);
    kernel.param("BLOCK_BITS", block_length.ilog2() as usize);
    kernel.param("AREA_ENTRIES", area_entries);
    kernel.param("ROW_ENTRIES", row_entries);
    let offset = lowering.scratch(row_entries.saturating_mul(2 * rows));
    kernel.buffer("entries", Memory::Scratch, DType::U32, offset);
    searches.iter().try_for_each(|search| search.launch(lowering, &mut kernel))
}
