//! One run of a command: its memory, and its share-out among the workers.

use super::Workers;
use super::evaluator::Evaluator;
use super::fused::Fused;
use super::grid::{Grid, PerAxis, Tile, div_up, stride};
use super::view::View2d;
use crate::backend::{Bindings, IfHosted, Plan};
use crate::capacities::{FAST_PATHS, RESULT_TILE_LANES};
use crate::command::{Command, Operand};
use crate::simd::Level;
use crate::{DType, Layout};
use core::mem::MaybeUninit;
use core::ops::Range;

/// The least work, in elements touched, that is worth handing to another worker. A fuzzer's tensors are tiny.
pub(super) const TASK_COST: usize = if cfg!(fuzzing) { 2 } else { 16 * 1024 };
/// More tasks than workers even out their progress.
const TASKS_PER_WORKER: usize = 16;

/// How many of some workers can be given a share of this much work.
pub(super) fn useful_workers(workers: usize, cost: usize) -> usize {
    workers.min(cost / TASK_COST).max(1)
}

/// What a plan is made for.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub level: Level,
    pub workers: usize,
    /// A bit for each side of Winograd's squares for which the weights are packed already; bit 0 is for none.
    pub packed_sides: IfHosted<u8>,
}

/// A command with the memory and the processors to run it.
pub(super) struct Job<'a> {
    pub command: &'a Command,
    pub operands: &'a [Operand],
    pub plan: &'a Plan,
    pub bindings: &'a Bindings<'a>,
    pub level: Level,
    pub workers: Option<&'a dyn Workers>,
    pub fused: Option<&'static Fused>,
}

pub(super) type FinishFused = unsafe fn(&Job<'_>, &Tile, &View2d);

/// Runs any epilogue on a tile's results.
pub(super) unsafe fn finish_fused(job: &Job<'_>, tile: &Tile, results: &View2d) {
    job.with_evaluator(|evaluator| evaluator.finish(tile, *results));
}

/// The layout of an operand that a command lacks.
const MISSING: &Layout = &Layout::scalar(DType::U8, 0);

/// The layout of an operand.
#[inline]
pub(super) fn layout(command: &Command, operand: usize) -> &Layout {
    command.operands.get(operand).map_or(MISSING, |operand| &operand.layout)
}

impl Job<'_> {
    #[inline]
    pub fn layout(&self, operand: usize) -> &Layout {
        self.operands.get(operand).map_or(MISSING, |operand| &operand.layout)
    }

    /// The address of an operand's element `[0, 0, ...]`.
    #[inline]
    pub fn base(&self, operand: usize) -> *mut u8 {
        let buffer = self.bindings.operands.get(operand).map_or(0, |buffer| buffer.0);
        core::ptr::with_exposed_provenance_mut(buffer.wrapping_add(self.layout(operand).offset_bytes))
    }

    /// Two axes of an operand, from `index`.
    #[inline]
    pub fn view_at(&self, operand: usize, index: &PerAxis, [down, across]: [usize; 2]) -> View2d {
        let layout = self.layout(operand);
        let (all, mut start) = (layout.strides(), 0isize);
        for axis in 0..all.len() {
            start = start.wrapping_add(all[axis].wrapping_mul(index[axis] as isize));
        }
        let strides = [stride(layout, down), stride(layout, across)];
        View2d { dtype: layout.dtype, base: self.base(operand), start, strides }
    }

    /// An operand's elements in a tile.
    #[inline]
    pub fn view(&self, operand: usize, tile: &Tile) -> View2d {
        self.view_at(operand, &tile.index, [tile.row_axis(), tile.col_axis()])
    }

    /// The plan's scratch memory, aligned for `T`; the plan allows for that.
    #[inline]
    pub fn scratch<T>(&self) -> *mut T {
        core::ptr::with_exposed_provenance_mut(self.bindings.scratch.0.next_multiple_of(align_of::<T>()))
    }

    #[inline]
    pub fn worker_count(&self) -> usize {
        self.workers.map_or(1, Workers::count)
    }

    pub fn target(&self) -> Target {
        Target { level: self.level, workers: self.worker_count(), packed_sides: IfHosted::default() }
    }

    /// Calls `task(items, worker)` on ranges that make up `0..count`, in parallel if `cost`, the
    /// number of elements touched, is large enough. Tasks must write to separate memory, and
    /// must not ask for or use the workers.
    ///
    /// Inlined, it would bring the task's buffers into the caller's frame, and a caller that also
    /// serves as a worker would have them on its stack twice.
    #[inline(never)]
    pub unsafe fn split(&self, count: usize, cost: usize, task: &dyn Fn(Range<usize>, usize)) {
        struct Shared<'a>(&'a dyn Fn(Range<usize>, usize));
        // SAFETY: tasks share pointers to memory that they divide, and the job, which they only read.
        // Its workers need not be `Sync`, and no task calls them.
        unsafe impl Sync for Shared<'_> {}

        let tasks = count.min(cost / TASK_COST);
        match self.workers {
            Some(workers) if tasks > 1 && workers.count() > 1 => {
                let mut tasks = tasks.min(workers.count().saturating_mul(TASKS_PER_WORKER));
                if FAST_PATHS && tasks < count && tasks > workers.count() {
                    tasks -= super::grid::div_rem(tasks, workers.count()).1;
                }
                let (shared, (each, extra)) = (&Shared(task), super::grid::div_rem(count, tasks));
                let start = move |index: usize| index * each + index.min(extra);
                workers.run(tasks, &move |index, worker| {
                    let _mode = crate::float_mode::DefaultFloatMode::enter();
                    (shared.0)(start(index)..start(index + 1), worker);
                });
            }
            _ => task(0..count, 0),
        }
    }

    /// Calls `body` with an evaluator on this thread's stack.
    #[inline(always)]
    pub fn with_evaluator<R>(&self, body: impl FnOnce(&mut Evaluator<'_>) -> R) -> R {
        body(&mut Evaluator::new(self, &mut MaybeUninit::uninit()))
    }

    /// Visits every tile of a grid in parallel; an element costs as much as touching `cost` others.
    pub unsafe fn for_tiles(&self, grid: &Grid, cost: usize, visitor: &dyn Fn(&mut Evaluator<'_>, &Tile)) {
        self.split(grid.tiles(), grid.len().saturating_mul(cost), &|tiles, _| {
            self.with_evaluator(|evaluator| {
                grid.visit(&PerAxis::default(), tiles, &mut |tile| visitor(evaluator, tile));
            });
        });
    }

    /// The destination's axes in the order of its memory.
    pub fn destination_grid(&self) -> Grid {
        let destination = self.layout(0);
        let mut grid = Grid::new(destination.shape(), 0..destination.rank());
        grid.sort_by(destination);
        grid
    }

    /// Fills the destination: `fill` writes the packed results of a tile, and the epilogue follows.
    pub unsafe fn produce(&self, mut grid: Grid, cost: usize, fill: &dyn Fn(&Tile, *mut u32)) {
        // Costly elements make small tiles, so that there are enough to share out.
        let elements = div_up(8 * TASK_COST, cost).clamp(16, RESULT_TILE_LANES);
        grid.limit_tiles(elements, elements);
        self.for_tiles(&grid, cost, &|evaluator, tile| {
            let mut results = MaybeUninit::<[u32; RESULT_TILE_LANES]>::uninit();
            fill(tile, results.as_mut_ptr().cast());
            evaluator.finish(tile, View2d::of_lanes(results.as_ptr(), tile.cols));
        });
    }
}

/// Fills packed results with `value` of each index of a tile.
#[inline(always)]
pub(super) unsafe fn each_index(tile: &Tile, out: *mut u32, value: impl Fn(&PerAxis) -> u32) {
    let mut index = tile.index;
    for row in 0..tile.rows {
        index[tile.row_axis()] = tile.index[tile.row_axis()] + row;
        for col in 0..tile.cols {
            index[tile.col_axis()] = tile.index[tile.col_axis()] + col;
            *out.add(row * tile.cols + col) = value(&index);
        }
    }
}
