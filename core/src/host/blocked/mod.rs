//! The cache-blocked kernels of products and windows, which bare metal leaves out.
//!
//! Each planner decides from the command alone, so planning, packing and running agree. What a
//! planner declines goes to the `direct` kernels.

mod clamp;
pub(super) mod conv;
mod fetch;
mod in_place;
mod long_sums;
pub(super) mod matmul;
mod matvec;
mod panel;
mod patch;
pub(super) mod pool;
mod staged;
mod taps;
mod winograd;

use super::grid::div_up;
use super::job::Job;
use crate::backend::Plan;

/// The floats in a cache line.
const LINE: usize = 16;

#[repr(align(64))]
struct Line;

/// The sizes, in floats, of the buffers that each worker has in the scratch memory.
#[derive(Clone, Copy)]
struct Buffers<const N: usize>([usize; N]);

impl<const N: usize> Buffers<N> {
    fn floats(&self) -> usize {
        self.0.iter().map(|floats| floats.next_multiple_of(LINE)).sum()
    }

    /// A plan with these buffers and `packed` floats, and room to align both.
    fn plan(&self, id: usize, workers: usize, packed: usize) -> Plan {
        let bytes = |floats: usize| floats.saturating_add(LINE).saturating_mul(size_of::<f32>());
        let packed_bytes = if packed > 0 { bytes(packed) } else { 0 };
        Plan { id, scratch_bytes: bytes(self.floats().saturating_mul(workers)), packed_bytes }
    }

    fn of(&self, job: &Job<'_>, worker: usize) -> [*mut f32; N] {
        let mut next = job.scratch::<Line>().cast::<f32>().wrapping_add(worker * self.floats());
        self.0.map(|floats| {
            let buffer = next;
            next = next.wrapping_add(floats.next_multiple_of(LINE));
            buffer
        })
    }
}

/// The plan's packed memory, if it has any.
fn packed(job: &Job<'_>) -> Option<*mut f32> {
    let address = job.bindings.packed.0.next_multiple_of(align_of::<Line>());
    (job.plan.packed_bytes > 0).then(|| core::ptr::with_exposed_provenance_mut(address))
}

/// A length in parts of one size, but for a shorter last one.
#[derive(Clone, Copy)]
struct Cut {
    len: usize,
    /// The size of a part.
    step: usize,
    /// What the size is a multiple of.
    unit: usize,
}

impl Cut {
    /// The fewest parts of about `most` or less, as even as they can be.
    fn new(len: usize, most: usize, unit: usize) -> Self {
        Self { len, step: div_up(len, div_up(len, most)).max(1).next_multiple_of(unit), unit }
    }

    fn parts(&self) -> usize {
        div_up(self.len, self.step)
    }

    /// The start and the size of a part.
    fn part(&self, number: usize) -> (usize, usize) {
        (number * self.step, self.step.min(self.len - number * self.step))
    }

    fn iter(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.parts()).map(move |number| self.part(number))
    }

    /// Makes the parts smaller, if it can.
    fn refine(&mut self) -> bool {
        let (before, even) = (self.step, div_up(self.len, self.parts() + 1).next_multiple_of(self.unit));
        self.step = even.min(before - self.unit).max(self.unit);
        self.step < before
    }
}

/// Refines a product's rows and columns, each time the one with the larger parts, until the
/// workers get even shares of `others` such products. A row counts for `row_weight` columns.
fn balance(rows: &mut Cut, row_weight: usize, cols: &mut Cut, others: usize, workers: usize) {
    loop {
        let tasks = others.saturating_mul(rows.parts()).saturating_mul(cols.parts());
        if tasks >= 8 * workers || tasks.is_multiple_of(workers) {
            return;
        }
        let rows_first = rows.step * row_weight >= cols.step;
        if !((rows_first && rows.refine()) || cols.refine() || rows.refine()) {
            return;
        }
    }
}

/// The digits of `number` in these bases, the first changing fastest.
fn digits<const N: usize>(mut number: usize, bases: [usize; N]) -> [usize; N] {
    bases.map(|base| {
        let digit;
        (number, digit) = super::grid::div_rem(number, base);
        digit
    })
}

/// The product of some sizes, as an estimate of work.
fn cost<const N: usize>(sizes: [usize; N]) -> usize {
    sizes.into_iter().fold(1, usize::saturating_mul)
}
