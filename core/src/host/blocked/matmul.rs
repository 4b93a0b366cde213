//! `Matmul`: picks a method, and drives the GEMM.
//!
//! Takes: any types, strides and batch.
//! Scratch, for each worker: a block of A, a panel of B and a block of results; at most about 0.8 MiB.
//! A tall GEMM adds all of B, up to [`MOST_REPACKED_WORDS`]. Packed: a recording's constant B.

use super::gemm::{BLOCK_K, MatrixB, Product, crowds_cache};
use super::gemv;
use super::long_sums::LongSums;
use super::microkernel::{Addressing, BlockA, Format, Microkernel};
use super::scratch::{Buffers, LINE_WORDS, WORD_BYTES, packed};
use super::short_matmul;
use super::tiling::{Span, Tiling, balance, unravel, volume};
use super::zero_points::ZeroPoints;
use crate::BLOCK_LEN;
use crate::backend::{IfHosted, Packing, Plan};
use crate::command::Command;
use crate::host::grid::{Grid, PerAxis, Tile, size, stride};
use crate::host::job::{Job, Target, layout};
use crate::host::view::View2d;
use crate::host::{direct, quantized};
use crate::simd::Level;

/// The most rows and K of a block of A, which stays in the second cache.
struct BlockSize {
    m: usize,
    k: usize,
}

/// A long K adds to the results less often; but with few rows each panel serves little, so B had better be packed.
const BLOCK: BlockSize = BlockSize { m: 132, k: 512 };
const BLOCK_IF_PACKED: BlockSize = BlockSize { m: 64, k: 768 };
/// The largest B that is packed whole for one run.
const MOST_REPACKED_WORDS: usize = 2 << 20;

/// `C = A B` as it is computed, which may be the transpose of the command's.
#[derive(Clone, Copy)]
pub(super) struct Gemm {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// The operands that are A and B.
    pub a: usize,
    pub b: usize,
    /// The destination's axes along M and N. K takes the second's place in A, and the first's in B.
    axes: [usize; 2],
    pub batch: Grid,
    microkernel: &'static Microkernel,
}

enum Method {
    Direct,
    Gemv(Gemm),
    Short(Gemm),
    Gemm(Gemm),
}

/// With `packs`, a constant B is packed ahead of time.
fn method(command: &Command, level: Level, packs: bool) -> Method {
    let Some(straight) = Gemm::new(command, level) else { return Method::Direct };
    let transposed = straight.transposed();
    let thin = if straight.m <= straight.n { straight } else { transposed };
    if short_matmul::takes(&thin) {
        return Method::Short(thin);
    }
    let is_float = thin.microkernel.format == Format::Floats;
    if is_float && thin.m <= gemv::MAX_ROWS && thin.b_is_contiguous(command).contains(&true) {
        return Method::Gemv(thin);
    }
    let effort = |gemm: &Gemm| {
        let effort = gemm.effort(command);
        if packs && gemm.can_pack(command) { effort - effort / 8 } else { effort }
    };
    // Transposing the results costs about as much as eight steps along K.
    let transposes = volume([effort(&transposed), straight.k + 8]) < volume([effort(&straight), straight.k]);
    Method::Gemm(if transposes { transposed } else { straight })
}

pub(super) fn plan(command: &Command, target: Target, recorded: bool) -> Plan {
    let Method::Gemm(gemm) = method(command, target.level, recorded) else { return Plan::default() };
    let packs = recorded && gemm.can_pack(command);
    let buffers = Blocks::new(command, &gemm, target.workers, packs || gemm.repacks()).buffers;
    let mut plan = buffers.plan(target.workers, if packs { gemm.packed_words() } else { 0 });
    if !packs && gemm.repacks() {
        plan.scratch_bytes = plan.scratch_bytes.saturating_add(gemm.packed_words() * WORD_BYTES);
    }
    let packing = packs.then(|| Packing::new(command, gemm.b, gemm.microkernel.nr, 0));
    Plan { id: recorded.into(), packing: IfHosted::new(packing), ..plan }
}

pub(super) unsafe fn pack(job: &Job<'_>) {
    if let (Method::Gemm(gemm), Some(panels)) = (method(job.command, job.level, true), packed(job)) {
        gemm.pack_b(job, panels);
    }
}

pub(super) unsafe fn run(job: &Job<'_>) {
    match method(job.command, job.level, job.plan.id != 0) {
        Method::Direct if job.command.kind.zero_points().is_some() => quantized::matmul(job),
        Method::Direct => direct::matmul(job),
        Method::Gemv(gemm) => gemv::run(job, &gemm),
        Method::Short(gemm) => short_matmul::run(job, &gemm),
        Method::Gemm(gemm) => gemm.run(job),
    }
}

/// How a GEMM is tiled. A task computes one tile of M by one of N.
struct Blocks {
    m: Tiling,
    n: Tiling,
    k: Tiling,
    /// The words from one row of a packed block of A to the next.
    a_pitch: usize,
    zero_points: ZeroPoints,
    /// A block of A, a panel, the results, and the totals of floats or the extra column of bytes.
    buffers: Buffers<4>,
}

impl Blocks {
    fn new(command: &Command, gemm: &Gemm, workers: usize, b_is_packed: bool) -> Self {
        let (microkernel, most) = (gemm.microkernel, if b_is_packed { BLOCK_IF_PACKED } else { BLOCK });
        let k = Tiling::new(gemm.k, most.k * microkernel.format.kr(), BLOCK_LEN);
        let words = microkernel.words(k.size);
        // A short K leaves room for more rows, and then their results for fewer columns.
        let side = words.max(BLOCK_K);
        let mut m = Tiling::new(gemm.m, most.m * most.k / side, microkernel.mr);
        let mut n = Tiling::new(gemm.n, side, microkernel.nr);
        if gemm.cost() > 1 << 16 {
            balance(&mut m, 1, &mut n, gemm.batch.len(), workers);
        }
        let zero_points = ZeroPoints::new(command, microkernel, [gemm.a, gemm.b]);
        let (rows, a_pitch) = (m.size + zero_points.extra_rows(), words + LINE_WORDS);
        let totals = LongSums::words(rows * n.size, k.count()).max(zero_points.column_words(rows));
        let buffers = Buffers([rows * a_pitch, words * microkernel.nr, rows * n.size, totals]);
        Self { m, n, k, a_pitch, zero_points, buffers }
    }
}

impl Gemm {
    /// The command's GEMM, unless it is tiny.
    fn new(command: &Command, level: Level) -> Option<Self> {
        let (shape, a) = (layout(command, 0).shape(), layout(command, 1));
        let axes = [shape.len().wrapping_sub(2), shape.len().wrapping_sub(1)];
        let (m, n, k) = (size(shape, axes[0]), size(shape, axes[1]), size(a.shape(), axes[1]));
        let microkernel = Microkernel::select(a.dtype, level).filter(|_| volume([m, n, k]) > 64)?;
        Some(Self { m, n, k, a: 1, b: 2, axes, batch: Grid::new(shape, 0..axes[0]), microkernel })
    }

    fn transposed(self) -> Self {
        Self { m: self.n, n: self.m, a: self.b, b: self.a, axes: [self.axes[1], self.axes[0]], ..self }
    }

    /// Whether B's elements are neighbours along K, and along N.
    pub fn b_is_contiguous(&self, command: &Command) -> [bool; 2] {
        self.axes.map(|axis| stride(layout(command, self.b), axis) == 1)
    }

    /// A and B of one GEMM of the batch, and its whole tile of the destination.
    pub fn matrices(&self, job: &Job<'_>, number: usize) -> (View2d, View2d, Tile) {
        let mut index = PerAxis::default();
        self.batch.visit(&PerAxis::default(), number..number + 1, &mut |tile| index = tile.index);
        let c = Tile { index, axes: self.axes.map(|axis| axis as u8), rows: self.m, cols: self.n };
        (job.view_at(self.a, &index, self.axes), job.view_at(self.b, &index, self.axes), c)
    }

    /// About the cycles for each step along K, in sixteenths.
    fn effort(&self, command: &Command) -> usize {
        let n = self.microkernel.computed(self.n);
        let packing = |operand| if stride(layout(command, operand), self.axes[1]) == 1 { 3 } else { 6 };
        let packing_a = volume([self.m, packing(self.a), n.div_ceil(BLOCK.k)]);
        let packing_b = volume([n, packing(self.b), self.m.div_ceil(2 * BLOCK.m)]);
        volume([self.m, n]).saturating_add(packing_a).saturating_add(packing_b)
    }

    /// About its work, in elements touched.
    fn cost(&self) -> usize {
        volume([self.batch.len(), self.m, self.n, self.k]) / 8
    }

    /// Whether B is one constant matrix that packing would not enlarge much.
    fn can_pack(&self, command: &Command) -> bool {
        command.operands.get(self.b).is_some_and(|b| {
            let shared = b.layout.axes().rev().skip(2).all(|(size, stride)| size == 1 || stride == 0);
            let keeps_size = b.layout.dtype.size_bytes() == self.microkernel.format.dtype().size_bytes();
            b.constant && shared && keeps_size && self.n >= self.microkernel.nr
        })
    }

    /// Whether so many tasks read B that each run first packs it, in scratch memory.
    fn repacks(&self) -> bool {
        self.batch.len() == 1 && self.m > 2 * BLOCK.m && self.packed_words() <= MOST_REPACKED_WORDS
    }

    /// The words of all of B's panels.
    fn packed_words(&self) -> usize {
        self.microkernel.panel_words(self.k, self.microkernel.padded(self.n))
    }

    unsafe fn pack_b(&self, job: &Job<'_>, panels: *mut u32) {
        let (microkernel, (_, b, _)) = (self.microkernel, self.matrices(job, 0));
        let tiling = Tiling::exact(self.n, microkernel.nr);
        job.split(tiling.count(), self.packed_words(), &|numbers, _| {
            for cols in numbers.map(|number| tiling.tile(number)) {
                let panel = panels.add(microkernel.panel_words(self.k, cols.start));
                microkernel.pack_b(&b.at(0, cols.start), self.k, cols.len, panel);
            }
        });
    }

    /// The block of A that begins a view: its own memory if that suits, else packed into `buffer`.
    #[inline]
    unsafe fn block_a(
        &self,
        a: View2d,
        [rows, cols, k]: [Span; 3],
        buffer: *mut u32,
        blocks: &Blocks,
    ) -> BlockA {
        let (microkernel, a, zero_points) = (self.microkernel, a.at(rows.start, k.start), blocks.zero_points);
        let (words, extra_rows) = (microkernel.words(k.len), zero_points.extra_rows());
        let crowds = crowds_cache(&a) && cols.len > 64;
        let (values, pitch) = if a.has_lane_rows(k.len) && !crowds {
            (a.address().cast(), a.strides[0])
        } else {
            buffer.write_bytes(zero_points.a_word as u8, extra_rows * words);
            let first = buffer.add(extra_rows * blocks.a_pitch);
            microkernel.pack_a(&a, zero_points.of_a, [rows.len, k.len], first, blocks.a_pitch);
            (buffer, blocks.a_pitch as isize)
        };
        BlockA { values, rows: rows.len + extra_rows, words, addressing: Addressing::Pitch(pitch) }
    }

    unsafe fn run(&self, job: &Job<'_>) {
        let (microkernel, workers, mut panels) = (self.microkernel, job.worker_count(), packed(job));
        let blocks = Blocks::new(job.command, self, workers, panels.is_some() || self.repacks());
        if panels.is_none() && self.repacks() {
            let [after_the_last_worker, ..] = blocks.buffers.of(job, workers);
            self.pack_b(job, *panels.insert(after_the_last_worker));
        }
        let counts = [blocks.m.count(), blocks.n.count(), self.batch.len()];
        job.split(volume(counts), self.cost(), &|tasks, worker| {
            let [packed_a, panel, results, totals] = blocks.buffers.of(job, worker);
            job.with_evaluator(|evaluator| {
                for [m_tile, n_tile, number] in tasks.map(|task| unravel(task, counts)) {
                    let (rows, cols) = (blocks.m.tile(m_tile), blocks.n.tile(n_tile));
                    let (a, view, c) = self.matrices(job, number);
                    let b = panels.map_or(MatrixB::View { view, panel }, |panels| MatrixB::Packed {
                        panels,
                        k: self.k,
                    });
                    let product = Product {
                        microkernel,
                        zero_points: blocks.zero_points,
                        b,
                        rows: rows.len,
                        cols,
                        blocks: blocks.k.count(),
                        buffers: [panel, results, totals],
                    };
                    product.run(
                        |block| {
                            let k = blocks.k.tile(block);
                            (self.block_a(a, [rows, cols, k], packed_a, &blocks), k)
                        },
                        |band, results| {
                            evaluator.finish(
                                &c.part(rows.start + band.start, cols.start, band.len, cols.len),
                                results,
                            );
                        },
                    );
                }
            });
        });
    }
}
