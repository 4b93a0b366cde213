//! Accesses to a view: fetching what is missing, and noting what is valid afterwards.

use super::coherence::{Claim, Missing, first_missing};
use super::{HOST, Machine};
use crate::command::Access;
use crate::{Error, Layout, Result, ensure, error};
use core::ops::Range;

/// A read of at most this many distant slabs, such as a crop of a planar image, fetches each alone.
const MAX_SLABS: usize = 4;

/// Why bytes move; strict mode allows only what the user asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Asked,
    Implied,
}

impl Machine<'_> {
    fn missing(&self, storage: u32, device: u8, bytes: Range<usize>) -> Option<Missing> {
        first_missing(self.replicas(storage), self.storages[storage].place(device), bytes, self.lost)
    }

    fn claim(&self, storage: u32, device: u8, bytes: Range<usize>, writes: bool) -> Claim {
        let place = self.storages[storage].place(device);
        Claim::new(self.replicas(storage), place, bytes, writes, self.interval_capacity.into())
    }

    fn commit(&mut self, storage: u32, device: u8, claim: &Claim) {
        let place = self.storages[storage].place(device);
        claim.commit(self.replicas_mut(storage), place);
    }

    /// Whether a device has the newest of every byte in the range.
    pub fn is_current(&self, storage: u32, device: u8, bytes: &Range<usize>) -> bool {
        let place = self.storages[storage].place(device);
        bytes.is_empty() || self.replicas(storage).get(place).is_some_and(|own| own.valid.contains(bytes))
    }

    /// Prepares a device's copy for an access to a view that is not empty. A read is complete with
    /// this; a write changes nothing that can be observed until [`note_write`](Self::note_write).
    pub fn acquire(
        &mut self,
        storage: u32,
        device: u8,
        view: &Layout,
        access: Access,
        cause: Cause,
    ) -> Result<()> {
        let span = view.span();
        if access.reads() && !self.is_current(storage, device, &span) {
            self.check_written(storage, device, view)?;
        }
        self.place(storage, device)?;
        if access.writes() {
            let overwritten = if access == Access::Write && view.is_dense() { span.clone() } else { 0..0 };
            return self.fetch(storage, device, span, Some(overwritten), cause);
        }
        let (count, slab_bytes, step_bytes) = slabs(view, &span);
        for start in (0..count).map(|slab| span.start + slab * step_bytes) {
            self.fetch(storage, device, start..start + slab_bytes, None, cause)?;
        }
        Ok(())
    }

    /// Notes that an acquired write has happened, or is queued.
    pub fn note_write(&mut self, storage: u32, device: u8, span: Range<usize>) {
        let own = &mut self.storages[storage];
        own.last_writer = Some(device);
        own.damaged &= span.len() < own.size_bytes;
        self.commit(storage, device, &self.claim(storage, device, span, true));
    }

    /// Stops trusting bytes that a failed command may have changed.
    pub fn note_damage(&mut self, storage: u32, span: &Range<usize>) {
        self.storages[storage].damaged = true;
        self.replicas_mut(storage).iter_mut().for_each(|replica| replica.valid.remove(span));
    }

    /// Fails if an element of the view is valid nowhere.
    fn check_written(&self, storage: u32, device: u8, view: &Layout) -> Result<()> {
        let mut rest = view.span();
        while let Some(Missing { bytes, source }) = self.missing(storage, device, rest.clone()) {
            let meets = |run: Range<usize>| bytes.start < run.end && run.start < bytes.end;
            if source.is_none() && (view.dtype.is_block() || view.runs().any(meets)) {
                return Err(self.unwritten(storage, &bytes));
            }
            rest.start = bytes.end;
        }
        Ok(())
    }

    #[cold]
    fn unwritten(&self, storage: u32, bytes: &Range<usize>) -> Error {
        let cause = if self.storages[storage].damaged { "lost in a failure" } else { "never written" };
        error!(Unwritten, "bytes {} to {} of the tensor were {}", bytes.start, bytes.end, cause)
    }

    /// Brings in what a claim on `bytes` needs. A write comes with the bytes that it overwrites.
    fn fetch(
        &mut self,
        storage: u32,
        device: u8,
        bytes: Range<usize>,
        write: Option<Range<usize>>,
        cause: Cause,
    ) -> Result<()> {
        let skipped = write.clone().unwrap_or(0..0);
        let mut claim = self.claim(storage, device, bytes.clone(), write.is_some());
        let mut at = claim.valid.start;
        while at < claim.valid.end {
            let end = if at < skipped.start { skipped.start } else { claim.valid.end };
            let from = if skipped.contains(&at) { skipped.end } else { at };
            let Some(Missing { bytes: piece, source }) = self.missing(storage, device, from..end) else {
                at = end;
                continue;
            };
            at = piece.end;
            match source.map(|source| source as u8) {
                // The gaps of a strided view, or of a widened claim, that nobody has written yet.
                None if self.storages[storage].damaged => return Err(self.unwritten(storage, &piece)),
                None => self.zero(storage, device, piece)?,
                // Placing the host's copy may merge it with a device's, which changes the claim.
                Some(_) if !self.has_copy(storage, HOST) => {
                    self.place(storage, HOST)?;
                    claim = self.claim(storage, device, bytes.clone(), write.is_some());
                    at = claim.valid.start;
                }
                Some(source) => {
                    let allowed = cause == Cause::Asked || !self.strict;
                    ensure!(
                        allowed,
                        Transfer,
                        "strict mode forbids moving {} bytes; sync the tensor first",
                        piece.len()
                    );
                    self.carry(storage, source, device, &piece, write.is_none())?;
                }
            }
        }
        if write.is_none() {
            self.commit(storage, device, &claim);
        }
        Ok(())
    }

    /// Copies a piece, through the host if neither end is there. For a read, the host keeps it.
    fn carry(
        &mut self,
        storage: u32,
        source: u8,
        device: u8,
        piece: &Range<usize>,
        keep: bool,
    ) -> Result<()> {
        if source != HOST {
            self.transfer(storage, source, piece, true)?;
        }
        if self.storages[storage].place(device) != usize::from(HOST) {
            self.transfer(storage, device, piece, false)?;
            let capacity = self.interval_capacity.into();
            if let [host, ..] = self.replicas_mut(storage)
                && keep
                && host.valid.has_room_for(piece, capacity)
            {
                host.valid.insert(piece);
            }
        } else if device != HOST {
            // The device shares the memory that is being filled, and its queue cannot know.
            self.settle(storage, Access::Read)?;
        }
        Ok(())
    }

    /// Makes a device's copy the only one, of the whole storage, without changing a value.
    pub(super) fn take_over(&mut self, storage: u32, device: u8, cause: Cause) -> Result<()> {
        let all = 0..self.storages[storage].size_bytes;
        self.place(storage, device)?;
        self.fetch(storage, device, all.clone(), Some(0..0), cause)?;
        self.commit(storage, device, &self.claim(storage, device, all, true));
        Ok(())
    }

    /// Gives `keeper` every byte that is valid on `device`, and waits until they have arrived.
    pub fn gather(&mut self, storage: u32, device: u8, keeper: u8) -> Result<()> {
        let mut at = 0;
        while let Some(range) = self
            .replicas(storage)
            .get(self.storages[storage].place(device))
            .and_then(|own| own.valid.first_from(at))
        {
            at = range.end;
            self.place(storage, keeper)?;
            self.fetch(storage, keeper, range, None, Cause::Asked)?;
        }
        self.settle(storage, Access::ReadWrite)
    }
}

/// The view as `count` slabs of `slab_bytes` that start `step_bytes` apart.
fn slabs(view: &Layout, span: &Range<usize>) -> (usize, usize, usize) {
    let outermost = view.axes().filter(|&(size, _)| size > 1).max_by_key(|(_, stride)| stride.unsigned_abs());
    if let Some((count @ ..=MAX_SLABS, stride)) = outermost {
        let step_bytes = view.distance_bytes(stride).unsigned_abs();
        let slab_bytes = span.len() - (count - 1) * step_bytes;
        // Each transfer has a price of its own, which a short gap does not repay.
        if step_bytes >= slab_bytes + 4096 {
            return (count, slab_bytes, step_bytes);
        }
    }
    (1, span.len(), 0)
}
