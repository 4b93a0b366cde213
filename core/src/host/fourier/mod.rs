//! `Fourier`: picks a method, and shares the rows among the workers.
//!
//! Scratch memory holds two buffers for each worker, and the tables, unless a recording has packed those.

mod bluestein;
mod complex;
mod four_step;
mod passes;
mod real;
mod roots;
mod rows;

use super::HostKernel;
use super::grid::{Grid, PerAxis, Tile};
use super::job::{Job, Target};
use crate::backend::Plan;
use crate::capacities::{FAST_PATHS, MAX_NODES};
use crate::command::{Command, OpKind};
use crate::fourier::{Fourier, Transform};
use crate::memory::IfHosted;
use crate::simd::{CACHE_LINE_BYTES, Level, Vector, with_widest_vector};
use bluestein::Bluestein;
use core::ptr::{slice_from_raw_parts_mut, with_exposed_provenance_mut};
use four_step::Matrix;
use passes::Buffers;
use roots::Roots;
use rows::Rows;

pub(super) const FOURIER: HostKernel =
    HostKernel { plan: Some(plan), pack: Some(pack), ..HostKernel::new(run) };

/// Each part of the memory begins at a multiple of this many floats.
const ALIGN_WORDS: usize = if FAST_PATHS { CACHE_LINE_BYTES / size_of::<f32>() } else { 1 };
/// The most points, in all lanes, whose two buffers stay in the second cache.
const CACHED_POINTS: usize = 1 << 15;

#[derive(Clone, Copy)]
enum Method {
    /// One row at a time, without vectors.
    Scalar,
    /// A row in each of so many lanes.
    AcrossRows(usize),
    /// One row at a time, in vectors of so many lanes.
    FourStep(Matrix, usize),
}

struct Problem {
    fourier: Fourier,
    batch_rank: usize,
    method: Method,
    /// The length of the FFTs, if they are those of Bluestein's algorithm.
    padded_points: IfHosted<usize>,
}

impl Problem {
    /// The method follows from shapes alone, so that fusing changes no value.
    fn of(command: &Command, level: Level) -> Option<Self> {
        let OpKind::Fourier(fourier) = command.kind else { return None };
        let (batch_rank, mut method) = (fourier.batch_rank(command.domain.len()), Method::Scalar);
        let lanes = if FAST_PATHS { level.widest_lanes() } else { 1 };
        let padded_points = if FAST_PATHS { fourier.padded_points() } else { None };
        if lanes > 1 {
            let points = padded_points.unwrap_or(fourier.points());
            let rows = Grid::new(&command.domain, 0..batch_rank).len();
            let suits_lanes = rows > lanes / 3 && points * lanes <= CACHED_POINTS;
            method = match (!suits_lanes).then(|| Matrix::of(points, lanes)).flatten() {
                Some(matrix) => Method::FourStep(matrix, lanes),
                None if rows > 1 => Method::AcrossRows(lanes),
                None => Method::Scalar,
            };
        }
        Some(Self { fourier, batch_rank, method, padded_points: IfHosted::new(padded_points) })
    }

    /// The length of each FFT.
    #[inline(always)]
    fn fft_points(&self) -> usize {
        self.padded_points.get().unwrap_or(self.fourier.points())
    }

    /// The rows that are transformed together.
    #[inline(always)]
    fn lanes(&self) -> usize {
        match self.method {
            Method::AcrossRows(lanes) if FAST_PATHS => lanes,
            _ => 1,
        }
    }

    /// The floats of a buffer. It has room for one more point, and firmware's evaluator a slot for each node.
    fn buffer_words(&self) -> usize {
        let spare = if FAST_PATHS { 2 } else { MAX_NODES };
        ((2 * self.fft_points() + spare) * self.lanes()).next_multiple_of(ALIGN_WORDS)
    }

    fn worker_words(&self) -> usize {
        let more = match self.method {
            Method::FourStep(matrix, lanes) if FAST_PATHS => matrix.words(lanes),
            _ => 0,
        };
        2 * self.buffer_words() + more.next_multiple_of(ALIGN_WORDS)
    }

    /// The floats of the roots of unity, and of Bluestein's tables after them.
    fn table_words(&self) -> usize {
        let more =
            self.padded_points.get().map_or(0, |padded| Bluestein::words(self.fourier.points(), padded));
        (Roots::words(self.fourier.length) + more).next_multiple_of(ALIGN_WORDS)
    }

    #[inline(always)]
    unsafe fn bluestein(&self, roots: &Roots) -> Option<Bluestein> {
        let memory = roots.table.cast::<f32>().add(Roots::words(roots.length));
        self.padded_points.get().map(|padded| Bluestein::new(memory, self.fourier.points(), padded))
    }

    #[inline(always)]
    unsafe fn fill_tables(&self, roots: &Roots) {
        roots.fill();
        if let Some(bluestein) = self.bluestein(roots) {
            bluestein.fill();
        }
    }

    /// The batch, in tiles whose columns are the rows that are transformed together.
    fn batch(&self, command: &Command) -> Grid {
        let mut grid = Grid::new(&command.domain, 0..self.batch_rank);
        if self.lanes() > 1 {
            grid.merge(&command.operands);
            let longest = (0..self.batch_rank).max_by_key(|&depth| grid.sizes[depth]).unwrap_or(0);
            grid.place(grid.axis(longest), grid.sizes[longest], 0);
            grid.limit_tiles(self.lanes(), 1);
        }
        grid
    }

    /// Turns the loaded values in the first buffer into results, and returns the buffers with theirs first.
    #[inline(never)]
    unsafe fn compute(&self, level: Level, roots: &Roots, buffers: Buffers<f32>) -> Buffers<f32> {
        if FAST_PATHS && self.lanes() > 1 {
            return with_widest_vector!(level, self.compute_in::<V>(level, roots, buffers));
        }
        self.compute_in::<f32>(level, roots, buffers)
    }

    #[inline(always)]
    unsafe fn compute_in<V: Vector>(
        &self,
        level: Level,
        roots: &Roots,
        buffers: Buffers<f32>,
    ) -> Buffers<f32> {
        let mut vectors: Buffers<V> = [buffers[0].cast(), buffers[1].cast()];
        real::make_points(&self.fourier, roots, vectors[0]);
        if let Some(bluestein) = self.bluestein(roots) {
            bluestein.pad(vectors[0]);
            vectors = self.fft(level, &bluestein.roots, vectors);
            bluestein.convolve(vectors[0]);
            vectors = self.fft(level, &bluestein.roots, vectors);
            bluestein.finish(vectors[0]);
        } else {
            vectors = self.fft(level, roots, vectors);
        }
        real::make_results(&self.fourier, roots, vectors[0]);
        [vectors[0].cast(), vectors[1].cast()]
    }

    #[inline(always)]
    unsafe fn fft<V: Vector>(&self, level: Level, roots: &Roots, buffers: Buffers<V>) -> Buffers<V> {
        match self.method {
            Method::FourStep(matrix, _) if FAST_PATHS && V::LANES == 1 => {
                let room = buffers[1].cast::<f32>().add(self.buffer_words());
                matrix.transform(level, roots, [buffers[0].cast(), buffers[1].cast()], room);
                buffers
            }
            _ => passes::transform(roots, self.fft_points(), buffers),
        }
    }
}

fn plan(command: &Command, target: Target, recorded: bool) -> Plan {
    let Some(problem) = Problem::of(command, target.level) else { return Plan::default() };
    let bytes = |words: usize| words.saturating_add(ALIGN_WORDS - 1).saturating_mul(size_of::<f32>());
    // Few rows leave most workers idle, but any of them may be the one.
    let buffers =
        problem.worker_words().saturating_mul(if is_shared(&problem, command) { target.workers } else { 1 });
    let (scratch_bytes, packed_bytes) = match FAST_PATHS && recorded {
        true => (bytes(buffers), bytes(problem.table_words())),
        false => (bytes(buffers.saturating_add(problem.table_words())), 0),
    };
    Plan { scratch_bytes, packed_bytes, ..Plan::default() }
}

/// Whether several workers may take part. In firmware they do not, so that the scratch memory has a known size.
#[inline(always)]
fn is_shared(problem: &Problem, command: &Command) -> bool {
    FAST_PATHS && problem.batch(command).tiles() > 1
}

#[inline(always)]
fn aligned(address: usize) -> *mut f32 {
    with_exposed_provenance_mut(address.next_multiple_of(ALIGN_WORDS * size_of::<f32>()))
}

unsafe fn pack(job: &Job<'_>) {
    if FAST_PATHS && let Some(problem) = Problem::of(job.command, job.level) {
        problem.fill_tables(&Roots {
            table: aligned(job.bindings.packed.0).cast(),
            length: problem.fourier.length,
        });
    }
}

unsafe fn run(job: &Job<'_>) {
    let Some(problem) = &Problem::of(job.command, job.level) else { return };
    let (fourier, batch) = (&problem.fourier, &problem.batch(job.command));
    let mut memory = aligned(job.bindings.scratch.0);
    let mut roots = Roots { table: memory.cast(), length: fourier.length };
    if FAST_PATHS && job.plan.packed_bytes > 0 {
        roots.table = aligned(job.bindings.packed.0).cast();
    } else {
        problem.fill_tables(&roots);
        memory = memory.add(problem.table_words());
    }
    let (words, lanes) = (problem.buffer_words(), problem.lanes());
    let loaded = if fourier.transform == Transform::Inverse { 2 * fourier.bins() } else { fourier.length };
    let task = |tiles, worker: usize| {
        let first = memory.add(worker * problem.worker_words());
        job.with_evaluator(|evaluator| {
            batch.visit(&PerAxis::default(), tiles, &mut |tile| {
                let axes = [tile.axes[1], problem.batch_rank as u8];
                let rows = Rows { job, tile: Tile { axes, rows: tile.cols, ..*tile }, lanes };
                let buffers = [first.cast(), first.add(words).cast()];
                let room = |buffer: *mut f32| slice_from_raw_parts_mut(buffer.cast(), words);
                rows.load(evaluator, first.cast(), loaded, room(first.add(words)));
                let [results, spare] = problem.compute(job.level, &roots, buffers);
                rows.store(evaluator, results.cast(), room(spare.cast()));
            });
        });
    };
    if FAST_PATHS {
        job.split(batch.tiles(), batch.len().saturating_mul(8 * fourier.length), &task);
    } else {
        task(0..batch.len(), 0);
    }
}
