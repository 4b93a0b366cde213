//! Where a driver's buffers lie in the plan's memory. Sizes are in words of 32 bits.

use crate::backend::Plan;
use crate::host::job::Job;
use crate::simd::CACHE_LINE_BYTES;

pub(super) const WORD_BYTES: usize = size_of::<u32>();
/// The words in a cache line.
pub(super) const LINE_WORDS: usize = CACHE_LINE_BYTES / WORD_BYTES;

/// The sizes of the buffers that each worker has in the scratch memory. Each begins a cache line.
#[derive(Clone, Copy)]
pub(super) struct Buffers<const N: usize>(pub [usize; N]);

impl<const N: usize> Buffers<N> {
    fn words(&self) -> usize {
        self.0.iter().map(|words| words.next_multiple_of(LINE_WORDS)).sum()
    }

    /// A plan with these buffers and some packed memory, and room to align both.
    pub fn plan(&self, workers: usize, packed_words: usize) -> Plan {
        let bytes = |words: usize| words.saturating_add(LINE_WORDS).saturating_mul(WORD_BYTES);
        let packed_bytes = if packed_words > 0 { bytes(packed_words) } else { 0 };
        Plan { scratch_bytes: bytes(self.words().saturating_mul(workers)), packed_bytes, ..Plan::default() }
    }

    /// A worker's buffers.
    pub fn of<T>(&self, job: &Job<'_>, worker: usize) -> [*mut T; N] {
        let mut next = first_line::<u32>(job.bindings.scratch.0).wrapping_add(worker * self.words());
        self.0.map(|words| {
            let buffer = next.cast();
            next = next.wrapping_add(words.next_multiple_of(LINE_WORDS));
            buffer
        })
    }
}

/// The plan's packed memory, if it has any.
pub(super) fn packed(job: &Job<'_>) -> Option<*mut u32> {
    (job.plan.packed_bytes > 0).then(|| first_line(job.bindings.packed.0))
}

fn first_line<T>(address: usize) -> *mut T {
    core::ptr::with_exposed_provenance_mut(address.next_multiple_of(CACHE_LINE_BYTES))
}
