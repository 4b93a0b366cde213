//! Tests a backend's buffers and transfers, by calling it directly.

#![allow(unsafe_code)]

use crate::backend::{Backend, Buffer, FenceNumber};
use crate::engine::Engine;
use crate::error::Reason;
use crate::{Error, Result, Status};
use core::ops::Range;
use core::ptr::NonNull;

const SIZE_BYTES: usize = 203;
const WHOLE: Range<usize> = 0..SIZE_BYTES;
const PARTS: [Range<usize>; 5] = [0..1, 1..4, 5..70, 64..128, 130..SIZE_BYTES];
const GUARD_BYTES: usize = 32;
const HOST_BYTES: usize = SIZE_BYTES + 2 * GUARD_BYTES;
/// Fills the host's bytes wherever no pattern does.
const GUARD: u8 = 0xff;
const TIMEOUT_NS: u64 = 10_000_000_000;

/// As `ensure!`, in words that every build keeps.
macro_rules! expect {
    ($holds:expr, $status:ident, $words:literal $(, $detail:expr)* $(,)?) => {
        if !$holds {
            return Err(Error::new(const { &Reason::worded(Status::$status, $words) }, &[$($detail.into()),*]));
        }
    };
}

/// Differs from one place and one seed to the next, and is never [`GUARD`].
fn pattern(seed: u8, at: usize) -> u8 {
    ((at + 37 * usize::from(seed)) % 251) as u8
}

struct Probe<'a> {
    backend: &'a mut dyn Backend,
    /// A block of the pool: a guard, an image of one buffer, and a guard.
    host: NonNull<u8>,
}

#[inline(never)]
pub fn test(engine: &mut Engine<'_>, device: u8) -> Result<()> {
    let host = engine.pool_allocate(HOST_BYTES)?;
    // SAFETY: the block is new, and has that size.
    unsafe { host.write_bytes(0, HOST_BYTES) };
    let result = engine.storages.devices.call(device, |backend| Probe { backend, host }.test());
    engine.storages.devices.drain(device);
    // SAFETY: it is the block from above, and the device is done with it.
    unsafe { engine.pool_free(host) };
    result
}

impl Probe<'_> {
    fn test(&mut self) -> Result<()> {
        self.test_allocation()?;
        let first = self.backend.allocate(SIZE_BYTES)?;
        let result = self.backend.allocate(SIZE_BYTES).and_then(|second| {
            let result = self.test_transfers(first, second).and_then(|()| self.test_sharing(first));
            // An allocator that gave one buffer twice is not asked to free it twice.
            if second != first {
                self.backend.free(second);
            }
            result
        });
        self.backend.free(first);
        result
    }

    fn test_allocation(&mut self) -> Result<()> {
        let absurd = isize::MAX as usize;
        expect!(
            !self.can_allocate(absurd)?,
            Device,
            "allocate gave {} bytes; it must fail when full",
            absurd
        );
        let mut size_bytes = 1 << 24;
        while !self.can_allocate(size_bytes)? {
            size_bytes /= 2;
            expect!(size_bytes > SIZE_BYTES, Memory, "allocate cannot give {} bytes", size_bytes * 2);
        }
        for _ in 0..4 {
            let again = self.can_allocate(size_bytes)?;
            expect!(again, Device, "{} bytes that were freed cannot be allocated again", size_bytes);
        }
        Ok(())
    }

    fn can_allocate(&mut self, size_bytes: usize) -> Result<bool> {
        match self.backend.allocate(size_bytes) {
            Ok(buffer) => self.backend.free(buffer),
            Err(error) if error.status() == Status::Lost => return Err(error),
            Err(_) => return Ok(false),
        }
        Ok(true)
    }

    fn test_transfers(&mut self, first: Buffer, second: Buffer) -> Result<()> {
        self.upload(first, WHOLE, 1)?;
        let kept = self.holds(first, WHOLE, &|_| 1)?;
        expect!(kept, Device, "a download differs from the upload before it; check both, and wait");
        self.upload(second, WHOLE, 2)?;
        let apart = self.holds(first, WHOLE, &|_| 1)? && self.holds(second, WHOLE, &|_| 2)?;
        expect!(apart, Device, "writing one buffer changed another; allocate lets them overlap");
        for part in PARTS {
            let (offset, size) = (part.start, part.len());
            let right = self.holds(second, part.clone(), &|_| 2)?;
            expect!(right, Device, "a download of {} bytes at offset {} gave other bytes", size, offset);
            self.upload(first, WHOLE, 1)?;
            self.upload(first, part.clone(), 3)?;
            let right = self.holds(first, WHOLE, &|at| if part.contains(&at) { 3 } else { 1 })?;
            expect!(right, Device, "an upload of {} bytes at offset {} changed other bytes", size, offset);
        }
        self.test_order(first)
    }

    /// Queues two uploads to one place and a download of it, with no wait between them.
    fn test_order(&mut self, buffer: Buffer) -> Result<()> {
        const LEN: usize = 64;
        self.fill(0..2 * LEN, 4);
        // SAFETY: the three parts lie apart, and nothing touches them until the wait.
        let fence = unsafe {
            self.backend.upload(self.part(LEN..2 * LEN), buffer, 0)?;
            self.backend.upload(self.part(0..LEN), buffer, 0)?;
            self.backend.download(buffer, 0, self.part(2 * LEN..3 * LEN))?
        };
        self.wait(fence)?;
        let in_order = self
            .bytes()
            .iter()
            .skip(GUARD_BYTES + 2 * LEN)
            .take(LEN)
            .copied()
            .eq((0..LEN).map(|at| pattern(4, at)));
        expect!(in_order, Device, "queued transfers ran out of order");
        Ok(())
    }

    fn test_sharing(&mut self, buffer: Buffer) -> Result<()> {
        if !self.backend.traits().shares_memory {
            return Ok(());
        }
        self.upload(buffer, WHOLE, 5)?;
        let address = self.backend.map(buffer, SIZE_BYTES)?;
        // SAFETY: the backend gives the host all of the buffer until it is unmapped.
        let mapped = unsafe { NonNull::slice_from_raw_parts(address, SIZE_BYTES).as_mut() };
        let mut seen = true;
        for (at, byte) in mapped.iter_mut().enumerate() {
            seen &= core::mem::replace(byte, pattern(6, at)) == pattern(5, at);
        }
        self.backend.unmap(buffer, SIZE_BYTES)?;
        expect!(seen, Device, "the host misses the device's writes; map must invalidate the cache");
        let seen = self.holds(buffer, WHOLE, &|_| 6)?;
        expect!(seen, Device, "the device misses the host's writes; unmap must clean the cache");
        Ok(())
    }

    /// Uploads a pattern, and overwrites its source as soon as the backend says that it is read.
    fn upload(&mut self, buffer: Buffer, range: Range<usize>, seed: u8) -> Result<()> {
        self.fill(range.clone(), seed);
        // SAFETY: nothing touches the source until the wait.
        let fence = unsafe { self.backend.upload(self.part(range.clone()), buffer, range.start) }?;
        self.wait(fence)?;
        self.fill(0..0, 0);
        Ok(())
    }

    /// Whether a download of the range gives, at each place, the pattern that `seed_at` names.
    fn holds(&mut self, buffer: Buffer, range: Range<usize>, seed_at: &dyn Fn(usize) -> u8) -> Result<bool> {
        self.fill(0..0, 0);
        // SAFETY: nothing touches the destination until the wait.
        let fence = unsafe { self.backend.download(buffer, range.start, self.part(range.clone())) }?;
        self.wait(fence)?;
        let mut right = true;
        for (at, &byte) in
            self.bytes().iter().enumerate().map(|(at, byte)| (at.wrapping_sub(GUARD_BYTES), byte))
        {
            if range.contains(&at) {
                right &= byte == pattern(seed_at(at), at);
            } else {
                expect!(
                    byte == GUARD,
                    Device,
                    "a download of {} bytes wrote outside its destination",
                    range.len()
                );
            }
        }
        Ok(right)
    }

    fn wait(&mut self, fence: FenceNumber) -> Result<()> {
        self.backend.fence()?;
        expect!(self.backend.wait(fence, TIMEOUT_NS)?, Timeout, "a transfer did not finish in 10 s");
        Ok(())
    }

    /// Puts a pattern in this range of the image, and guard bytes everywhere else.
    fn fill(&mut self, range: Range<usize>, seed: u8) {
        for (at, byte) in self.bytes().iter_mut().enumerate() {
            let at = at.wrapping_sub(GUARD_BYTES);
            *byte = if range.contains(&at) { pattern(seed, at) } else { GUARD };
        }
    }

    fn part(&self, range: Range<usize>) -> NonNull<[u8]> {
        // SAFETY: every range here lies within the image.
        NonNull::slice_from_raw_parts(unsafe { self.host.add(GUARD_BYTES + range.start) }, range.len())
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the block is ours, `test` has zeroed it, and callers have no transfer in flight.
        unsafe { NonNull::slice_from_raw_parts(self.host, HOST_BYTES).as_mut() }
    }
}
