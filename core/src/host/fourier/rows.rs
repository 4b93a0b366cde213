//! Moves some rows between a command's expressions and a buffer, in which each row has a lane.

use crate::capacities::FAST_PATHS;
use crate::expr::{Node, Step};
use crate::host::evaluator::{Evaluator, capacity};
use crate::host::grid::{Tile, div_rem, size, stride};
use crate::host::job::Job;
use crate::host::run_evaluator;
use crate::host::view::View2d;
use crate::simd::MAX_LANES;

/// Neighbouring rows of a batch, which are transformed together.
pub(super) struct Rows<'a> {
    pub job: &'a Job<'a>,
    /// Its rows are theirs, and its columns run along the samples or the bins.
    pub tile: Tile,
    pub lanes: usize,
}

impl Rows<'_> {
    /// Fills `values` with `count` vectors: the prologue's values, and then zeros. Firmware's evaluator works in `room`.
    #[inline(never)]
    pub unsafe fn load(
        &self,
        evaluator: &mut Evaluator<'_>,
        values: *mut u32,
        count: usize,
        room: *mut [u32],
    ) {
        let (job, lanes) = (self.job, if FAST_PATHS { self.lanes } else { 1 });
        let (nodes, mut filled): (&[Node], _) = (&job.command.prologue, 0);
        if self.tile.rows < lanes {
            values.write_bytes(0, count * lanes);
        }
        self.each_line(&job.command.domain, nodes, false, &mut |line, part, parts| {
            let (values, pitch) = (values.add(part * lanes), parts * lanes);
            filled += line.cols;
            if let [Node { step: Step::Load(operand), .. }] = *nodes {
                return self.spread(&job.view(operand.into(), line), line.cols, values, pitch);
            }
            let most = match FAST_PATHS {
                true => div_rem(capacity(job.command), line.rows).0,
                false => div_rem(room.len(), nodes.len()).0,
            };
            // Whole squares transpose best.
            let step = if FAST_PATHS && most > MAX_LANES { most - most % MAX_LANES } else { most.max(1) };
            for start in (0..line.cols).step_by(step) {
                let piece = line.part(0, start, line.rows, step.min(line.cols - start));
                let made = match FAST_PATHS {
                    true => evaluator.prologue(&piece),
                    false => run_evaluator::prologue(job, &piece, room),
                };
                self.spread(
                    &View2d::of_lanes(made, piece.cols),
                    piece.cols,
                    values.add(start * pitch),
                    pitch,
                );
            }
        });
        if filled < count {
            values.add(filled * lanes).write_bytes(0, (count - filled) * lanes);
        }
    }

    /// Widens each column of a view into a vector, and puts those `pitch` apart.
    unsafe fn spread(&self, view: &View2d, cols: usize, to: *mut u32, pitch: usize) {
        match view.as_lanes(1, cols) {
            Some(run) if pitch == 1 => to.copy_from_nonoverlapping(run, cols),
            _ if pitch == 1 => view.load(self.job.level, 1, cols, to, cols),
            _ => view.transposed().load(self.job.level, cols, self.tile.rows, to, pitch),
        }
    }

    /// Runs the epilogue on the vectors of results, and stores its values.
    #[inline(never)]
    pub unsafe fn store(&self, evaluator: &mut Evaluator<'_>, results: *const u32, room: *mut [u32]) {
        let (job, lanes) = (self.job, if FAST_PATHS { self.lanes } else { 1 });
        self.each_line(job.layout(0).shape(), &job.command.epilogue, true, &mut |line, part, parts| {
            let results = View2d::of_lanes(results.add(part * lanes), parts * lanes).transposed();
            match FAST_PATHS {
                true => evaluator.finish(line, results),
                false => run_evaluator::finish(job, line, &results, room),
            }
        });
    }

    /// Calls `visit(line, part, parts)` on tiles that make up the rows of an expression. The real and the imaginary parts
    /// are a tile each, unless they alternate evenly in all its operands, and in the destination if it `is_stored`.
    #[inline(always)]
    fn each_line(
        &self,
        shape: &[usize],
        nodes: &[Node],
        is_stored: bool,
        visit: &mut dyn FnMut(&Tile, usize, usize),
    ) {
        let axis = self.tile.col_axis();
        let (mut line, mut parts) = (Tile { cols: size(shape, axis), ..self.tile }, size(shape, axis + 1));
        let alternates = |operand: usize| {
            let layout = self.job.layout(operand);
            stride(layout, axis) == stride(layout, axis + 1).wrapping_mul(2)
        };
        let node_alternates = |node: &Node| match node.step {
            Step::Load(operand) | Step::Position(operand) => alternates(operand.into()),
            _ => true,
        };
        if parts == 2 && (!is_stored || alternates(0)) && nodes.iter().all(node_alternates) {
            (line.axes[1], line.cols, parts) = (axis as u8 + 1, 2 * line.cols, 1);
        }
        for part in 0..if line.cols == 0 { 0 } else { parts } {
            line.index[axis + 1] = part;
            visit(&line, part, parts);
        }
    }
}
