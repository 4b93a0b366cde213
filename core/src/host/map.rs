//! `Map`: an expression alone. Firmware has `run_evaluator` instead.

use super::evaluator::{capacity, is_non_temporal};
use super::grid::{Grid, size, stride};
use super::job::{Job, TASK_COST};
use super::view::View2d;
use super::{camera, narrow, rearrange};
use crate::expr::{Node, Step};
use crate::{DType, Layout};

/// The elements of a tile whose rows run through memory.
const TILE_ELEMENTS: usize = 8192;

pub(super) unsafe fn run(job: &Job<'_>) {
    if !run_packed(job) {
        run_tiles(job);
    }
}

#[inline(never)]
unsafe fn run_tiles(job: &Job<'_>) {
    if camera::run(job) {
        return;
    }
    if let Some(lane) = narrow::lane_type(job)
        && let (grid, false) = grid(job, narrow::tile_elements(job, lane))
    {
        return narrow::run(job, &grid, lane);
    }
    job.for_tiles(&grid(job, TILE_ELEMENTS).0, job.command.epilogue.len(), &|evaluator, tile| {
        evaluator.finish(tile, View2d::of_lanes(core::ptr::null::<u32>(), 0));
    });
}

#[inline(always)]
fn same_strides(a: &Layout, b: &Layout) -> bool {
    let (a, b) = (a.strides(), b.strides());
    for axis in 0..a.len().min(b.len()) {
        if a[axis] != b[axis] {
            return false;
        }
    }
    true
}

/// The address of the operand that a node loads, if its elements lie as the destination's do.
#[inline(always)]
fn alike(job: &Job<'_>, node: &Node, destination: &Layout) -> Option<*const u8> {
    let Step::Load(operand) = node.step else { return None };
    same_strides(job.layout(operand.into()), destination).then(|| job.base(operand.into()).cast_const())
}

/// Runs a copy, or one elementwise op, on packed operands. These need no evaluator.
#[inline(always)]
unsafe fn run_packed(job: &Job<'_>) -> bool {
    let (nodes, destination): (&[Node], _) = (&job.command.epilogue, job.layout(0));
    let (out, mut len) = (job.base(0), 1);
    for axis in (0..destination.rank()).rev() {
        let (size, stride) = (size(destination.shape(), axis), stride(destination, axis));
        if size != 1 && stride != len as isize {
            return false;
        }
        len *= size;
    }
    let alone = len < TASK_COST;
    match nodes {
        _ if !alone && is_non_temporal(job, len) => return false,
        [only] if only.dtype != DType::Bool => {
            let (Some(from), size) = (alike(job, only, destination), only.dtype.size_bytes()) else {
                return false;
            };
            if from != out {
                job.split(len, len * size / 4, &move |part, _| {
                    out.add(part.start * size)
                        .copy_from_nonoverlapping(from.add(part.start * size), part.len() * size);
                });
            }
        }
        [.., last @ Node { step: Step::Apply(op, numbers), .. }] if last.dtype.size_bytes() == 4 => {
            let (mut args, mut lane) = ([core::ptr::null::<u32>(); 3], None);
            for k in 0..3 {
                if k > 0 && numbers[k] == numbers[k - 1] {
                    args[k] = args[k - 1];
                    continue;
                }
                let Some(node) = nodes.get(usize::from(numbers[k])) else { return false };
                let (Some(from), 4) = (alike(job, node, destination), node.dtype.size_bytes()) else {
                    return false;
                };
                (args[k], lane) = (from.cast(), node.dtype.lane());
            }
            let Some(form) = lane.and_then(|lane| op.form(lane)) else { return false };
            if alone {
                (form.host)(job.level, out.cast(), &args, len);
                return true;
            }
            job.split(len, len, &move |part, _| {
                let ([a, b, c], at) = (args, part.start);
                (form.host)(
                    job.level,
                    out.cast::<u32>().add(at),
                    &[a.add(at), b.add(at), c.add(at)],
                    part.len(),
                );
            });
        }
        _ => return false,
    }
    true
}

/// Tiles follow the destination's memory. If an input runs along another axis, they span both.
/// Also says whether that transposes squares.
#[inline(never)]
fn grid(job: &Job<'_>, elements: usize) -> (Grid, bool) {
    let mut grid = job.destination_grid();
    grid.merge(&job.command.operands);
    grid.limit_tiles(elements, elements);
    if grid.sizes[1] == 1 {
        return (grid, false);
    }
    for layout in job.command.operands.iter().map(|operand| &operand.layout) {
        let mut input_order = grid;
        input_order.sort_by(layout);
        let (along, across) = (input_order.sizes[0], grid.sizes[0]);
        if input_order.axis(0) != grid.axis(0) && stride(layout, grid.axis(0)) != 0 && along * across >= 32 {
            // Tiles follow one another through the input; a few cache lines wide suits the destination.
            let cols = ((capacity(job.command) / along.clamp(1, 64)).max(16) & !15).min(across.max(1));
            grid.place(input_order.axis(0), along, 0);
            grid.limit_tiles(elements / cols, along.min(elements / cols) * cols);
            return (grid, along.min(across) > rearrange::THIN);
        }
    }
    grid.lengthen_rows();
    (grid, false)
}
