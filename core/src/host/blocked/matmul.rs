//! `Matmul` on floats: picks a method, and runs the blocked one.

use super::long_sums::LongSums;
use super::panel::{self, Addressing, DEPTH, Left, Right, WIDTH};
use super::{Buffers, Cut, LINE, balance, cost, digits, matvec, packed};
use crate::backend::Plan;
use crate::command::Command;
use crate::host::direct;
use crate::host::grid::{Grid, PerAxis, Tile, size, stride};
use crate::host::job::{Job, layout};
use crate::host::plane::Plane;
use crate::{BLOCK_LEN, DType, Lane};

/// The most rows and depth of a block of the left side, which stays in the second cache. Deep blocks
/// add to the results less often; but with few rows each panel serves little, so it had better be packed.
const BLOCK: [usize; 2] = [132, 512];
const BLOCK_IF_PACKED: [usize; 2] = [48, 1024];
/// The most floats of a right side that is packed for one run.
const REPACKED_FLOATS: usize = 2 << 20;

/// A product as it is computed, which may be the transpose of the command's: `b' a'`.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub rows: usize,
    pub cols: usize,
    pub depth: usize,
    /// The operands on the left and on the right.
    operands: [usize; 2],
    /// The destination's axes along the rows and the columns. `depth` takes the second's place on
    /// the left, and the first's on the right.
    axes: [usize; 2],
    pub batch: Grid,
}

enum Method {
    Direct,
    Matvec(Product),
    Blocked(Product),
}

impl Product {
    fn transposed(self) -> Self {
        let ([a, b], [m, n]) = (self.operands, self.axes);
        Self { rows: self.cols, cols: self.rows, operands: [b, a], axes: [n, m], ..self }
    }

    /// Whether a side's elements are neighbours along its rows and along its columns.
    pub fn runs(&self, command: &Command, side: usize) -> [bool; 2] {
        self.axes.map(|axis| stride(layout(command, self.operands[side]), axis) == 1)
    }

    /// The two sides of one product of the batch, and its whole tile of the destination.
    pub fn matrices(&self, job: &Job<'_>, number: usize) -> (Plane, Plane, Tile) {
        let mut index = PerAxis::default();
        self.batch.visit(&PerAxis::default(), number..number + 1, &mut |tile| index = tile.index);
        let [left, right] = self.operands.map(|operand| job.plane_at(operand, &index, self.axes));
        (
            left,
            right,
            Tile { index, axes: self.axes.map(|axis| axis as u8), rows: self.rows, cols: self.cols },
        )
    }

    /// About the cycles for each step of the depth, in sixteenths: multiplying, then widening each side.
    fn effort(&self, command: &Command) -> usize {
        let cols = self.cols.next_multiple_of(WIDTH);
        let widening = |side| if self.runs(command, side)[1] { 3 } else { 6 };
        let passes = |len: usize, most| len.div_ceil(most);
        let terms = [
            cost([self.rows, cols]),
            cost([self.rows, widening(0), passes(cols, BLOCK[1])]),
            cost([cols, widening(1), passes(self.rows, 2 * BLOCK[0])]),
        ];
        terms.into_iter().fold(0, usize::saturating_add)
    }

    /// Whether the right side is one constant matrix that packing would not enlarge much.
    fn can_pack(&self, command: &Command) -> bool {
        command.operands.get(self.operands[1]).is_some_and(|right| {
            let shared = right.layout.axes().rev().skip(2).all(|(size, stride)| size == 1 || stride == 0);
            right.constant && shared && right.layout.dtype == DType::F32 && self.cols >= WIDTH
        })
    }

    fn cuts(&self, workers: usize, packed: bool) -> (Cut, Cut, Cut, Buffers<4>) {
        let [rows, deepest] = if packed { BLOCK_IF_PACKED } else { BLOCK };
        let depth = Cut::new(self.depth, deepest, BLOCK_LEN);
        // A shallow block has room for more rows, and then its results for fewer columns.
        let most = depth.step.max(DEPTH);
        let (mut rows, mut cols) =
            (Cut::new(self.rows, rows * deepest / most, 6), Cut::new(self.cols, most, WIDTH));
        if self.cost() > 1 << 16 {
            balance(&mut rows, 1, &mut cols, self.batch.len(), workers);
        }
        let (widened, results) = (rows.step * (depth.step + LINE), rows.step * cols.step);
        let totals = LongSums::floats(results, depth.parts());
        (rows, cols, depth, Buffers([widened, depth.step * WIDTH, results, totals]))
    }

    /// The floats of the right side's panels.
    fn panel_floats(&self) -> usize {
        cost([self.cols.next_multiple_of(WIDTH), self.depth])
    }

    /// Whether so many tasks read the right side that each run first packs it, in scratch memory.
    fn repacks(&self) -> bool {
        self.batch.len() == 1 && self.rows > 2 * BLOCK[0] && self.panel_floats() <= REPACKED_FLOATS
    }

    unsafe fn fill_panels(&self, job: &Job<'_>, panels: *mut f32) {
        let (right, cols) = (self.matrices(job, 0).1, Cut::new(self.cols, WIDTH, WIDTH));
        job.split(cols.parts(), self.panel_floats(), &|numbers, _| {
            for (col, cols) in numbers.map(|number| cols.part(number)) {
                panel::fill(job.level, &right.at(0, col), self.depth, cols, panels.add(col * self.depth));
            }
        });
    }

    fn cost(&self) -> usize {
        cost([self.batch.len(), self.rows, self.cols, self.depth]) / 8
    }
}

fn method(command: &Command, packs: bool) -> Method {
    let shape = layout(command, 0).shape();
    let axes = [shape.len().wrapping_sub(2), shape.len().wrapping_sub(1)];
    let ([rows, cols], depth) =
        (axes.map(|axis| size(shape, axis)), size(layout(command, 1).shape(), axes[1]));
    if layout(command, 1).dtype.lane() != Some(Lane::Float) || cost([rows, cols, depth]) <= 64 {
        return Method::Direct;
    }
    let straight = Product { rows, cols, depth, operands: [1, 2], axes, batch: Grid::new(shape, 0..axes[0]) };
    let turned = straight.transposed();
    let thin = if rows <= cols { straight } else { turned };
    if thin.rows <= matvec::MAX_ROWS && thin.runs(command, 1).contains(&true) {
        return Method::Matvec(thin);
    }
    let effort = |product: &Product| {
        let effort = product.effort(command);
        if packs && product.can_pack(command) { effort - effort / 8 } else { effort }
    };
    // Transposing the results costs about as much as eight steps of the depth.
    let turns = cost([effort(&turned), depth + 8]) < cost([effort(&straight), depth]);
    Method::Blocked(if turns { turned } else { straight })
}

pub(in crate::host) fn plan(command: &Command, workers: usize, recorded: bool) -> Plan {
    let Method::Blocked(product) = method(command, recorded) else { return Plan::default() };
    let packs = recorded && product.can_pack(command);
    let floats = |wanted| if wanted { product.panel_floats() } else { 0 };
    let mut plan =
        product.cuts(workers, packs || product.repacks()).3.plan(recorded.into(), workers, floats(packs));
    plan.scratch_bytes =
        plan.scratch_bytes.saturating_add(floats(!packs && product.repacks()) * size_of::<f32>());
    plan
}

pub(in crate::host) unsafe fn pack(job: &Job<'_>) {
    if let (Method::Blocked(product), Some(panels)) = (method(job.command, true), packed(job)) {
        product.fill_panels(job, panels);
    }
}

pub(in crate::host) unsafe fn run(job: &Job<'_>) {
    match method(job.command, job.plan.id != 0) {
        Method::Direct => direct::matmul(job),
        Method::Matvec(product) => matvec::run(job, &product),
        Method::Blocked(product) => blocked(job, &product),
    }
}

unsafe fn blocked(job: &Job<'_>, product: &Product) {
    let mut panels = packed(job);
    let (row_cut, col_cut, depth_cut, buffers) =
        product.cuts(job.worker_count(), panels.is_some() || product.repacks());
    let counts = [row_cut.parts(), col_cut.parts(), product.batch.len()];
    if panels.is_none() && product.repacks() {
        // They follow the last worker's buffers.
        product.fill_panels(job, *panels.insert(buffers.of(job, job.worker_count())[0]));
    }
    job.split(cost(counts), product.cost(), &|tasks, worker| {
        let [widened, panel, results, totals] = buffers.of(job, worker);
        job.with_evaluator(|evaluator| {
            for [row_part, col_part, number] in tasks.map(|task| digits(task, counts)) {
                let ((row, rows), (col, cols)) = (row_cut.part(row_part), col_cut.part(col_part));
                let (a, b, whole) = product.matrices(job, number);
                let right = panels.map_or(Right::Matrix(b, panel), |at| Right::Packed(at, product.depth));
                let len = rows * cols.next_multiple_of(WIDTH);
                let sums = LongSums { results, totals, len, blocks: depth_cut.parts() };
                for (block, (k, depth)) in depth_cut.iter().enumerate() {
                    let (a, pitch) = (a.at(row, k), depth_cut.step + LINE);
                    // Rows a multiple of 2 KiB apart would crowd into a few sets of the cache.
                    let (values, pitch) = if a.has_lane_rows(depth) && (a.strides[0] % 512 != 0 || cols <= 64)
                    {
                        (a.address().cast_const().cast(), a.strides[0])
                    } else {
                        a.load(job.level, rows, depth, widened.cast(), pitch);
                        (widened.cast_const(), pitch as isize)
                    };
                    let left = Left { values, rows, depth, addressing: Addressing::Pitch(pitch) };
                    right.multiply(job.level, left, k, (col, cols), results);
                    sums.after(block);
                }
                let tile = whole.part(row, col, rows, cols);
                evaluator.finish(&tile, Plane::of_lanes(results, cols.next_multiple_of(WIDTH)));
            }
        });
    });
}
