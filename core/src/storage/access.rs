//! Accesses to a view: fetching what is missing, and noting what is valid afterwards.

use super::coherence::{self, NOWHERE};
use super::{Copies, HOST};
use crate::backend::Buffer;
use crate::capacities::{MAX_INTERVALS, MAX_SLABS};
use crate::command::Access;
use crate::{Error, Layout, Result, ensure, error};
use core::ops::Range;

/// Why bytes move; strict mode allows only what the user asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Asked,
    Implied,
}

impl Copies<'_, '_> {
    fn source(&self, device: u8, at: usize) -> (usize, usize) {
        coherence::source(self.replicas, self.state.place(device), at, self.devices.lost)
    }

    fn claim(&self, device: u8, bytes: &Range<usize>, writes: bool) -> Range<usize> {
        let capacity = self.devices.interval_capacity.into();
        coherence::claim(self.replicas, self.state.place(device), bytes.clone(), writes, capacity)
    }

    fn commit(&mut self, device: u8, bytes: &Range<usize>, writes: bool) {
        let claim = self.claim(device, bytes, writes);
        coherence::commit(self.replicas, self.state.place(device), &claim, writes);
    }

    /// Whether a device has the newest of every byte in the range.
    pub fn is_current(&self, device: u8, bytes: &Range<usize>) -> bool {
        let (valid, end) = self.replicas[self.state.place(device)].valid.stretch(bytes.start);
        bytes.is_empty() || (valid && bytes.end <= end)
    }

    /// Prepares a device's copy for an access to a view that is not empty, and does not repeat elements
    /// if it is written. A read is complete with this; a write changes nothing that can be observed
    /// until [`note_write`](Self::note_write).
    pub fn acquire(&mut self, device: u8, view: &Layout, mut access: Access, cause: Cause) -> Result<()> {
        let span = view.span();
        if access.reads() {
            self.check_written(device, view, span.clone())?;
        } else if span.len() != view.size_bytes() {
            // The bytes between its elements are kept.
            access = Access::ReadWrite;
        }
        self.place(device)?;
        if !access.reads() && span.len() == self.state.size_bytes {
            return Ok(());
        }
        extents(view, span, access).try_for_each(|bytes| self.fetch(device, &bytes, access, cause))
    }

    /// Fails where [`acquire`](Self::acquire) would for an implied access, but moves nothing, and
    /// looks only at the gaps: `first_gap` finds the first one within some bytes.
    pub(super) fn check_fetch(
        &mut self,
        device: u8,
        view: &Layout,
        access: Access,
        first_gap: &dyn Fn(Range<usize>) -> Range<usize>,
    ) -> Result<()> {
        if !access.reads() && view.is_dense() {
            return Ok(());
        }
        for extent in extents(view, view.span(), access) {
            let mut gap = first_gap(extent.clone());
            while gap.start < gap.end {
                let (source, end) = self.source(device, gap.start);
                let piece = gap.start..end.min(gap.end);
                if source == NOWHERE && (self.state.damaged || (access.reads() && touches(view, &piece))) {
                    return Err(self.unwritten(&piece));
                } else if source != NOWHERE && source != self.state.place(device) {
                    self.check_transfer(&piece, Cause::Implied)?;
                    self.devices.call(source as u8, |_| Ok(()))?;
                    self.place(HOST)?;
                }
                gap = if end < gap.end { end..gap.end } else { first_gap(gap.end..extent.end) };
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn check_transfer(&self, piece: &Range<usize>, cause: Cause) -> Result<()> {
        let allowed = cause == Cause::Asked || !self.devices.strict;
        ensure!(allowed, Transfer, "strict mode forbids moving {} bytes; sync the tensor first", piece.len());
        Ok(())
    }

    /// Acquires a view for an access that is sure to happen, and returns the device's buffer.
    pub fn reach(&mut self, device: u8, view: &Layout, access: Access, cause: Cause) -> Result<Buffer> {
        self.acquire(device, view, access, cause)?;
        let buffer = self.bind(device, access)?;
        if access.writes() {
            self.note_write(device, &view.span());
        }
        Ok(buffer)
    }

    /// Notes that an acquired write has happened, or is queued.
    pub fn note_write(&mut self, device: u8, span: &Range<usize>) {
        self.state.last_writer = device + 1;
        self.state.damaged &= span.end - span.start < self.state.size_bytes;
        self.commit(device, span, true);
    }

    /// Stops trusting bytes that a failed command may have changed.
    pub fn note_damage(&mut self, span: &Range<usize>) {
        self.state.damaged = true;
        for replica in &mut *self.replicas {
            replica.valid.set(&replica.valid.widen(span.clone(), false, MAX_INTERVALS), false);
        }
    }

    /// Fails if an element of the view is valid nowhere.
    #[inline(always)]
    fn check_written(&self, device: u8, view: &Layout, mut rest: Range<usize>) -> Result<()> {
        while rest.start < rest.end {
            let (source, end) = self.source(device, rest.start);
            let piece = rest.start..end.min(rest.end);
            if source == NOWHERE && touches(view, &piece) {
                return Err(self.unwritten(&piece));
            }
            rest.start = end;
        }
        Ok(())
    }

    #[cold]
    fn unwritten(&self, bytes: &Range<usize>) -> Error {
        let cause = match (self.state.damaged, self.state.recorded_result) {
            (true, _) if (1..self.devices.count()).any(|device| self.devices.is_inherited(device)) => {
                "lost in a failure, or left with a device in the parent of a fork"
            }
            (true, _) => "lost in a failure",
            (_, true) => "never written (a recorded op writes only when it is replayed)",
            _ => "never written",
        };
        error!(Unwritten, "bytes {} to {} of the tensor were {}", bytes.start, bytes.end, cause)
    }

    /// Brings in what a claim on `bytes` needs. [`Access::Write`] overwrites all of them.
    pub(super) fn fetch(
        &mut self,
        device: u8,
        bytes: &Range<usize>,
        access: Access,
        cause: Cause,
    ) -> Result<()> {
        let mut rest = self.claim(device, bytes, access.writes());
        while rest.start < rest.end {
            let (source, end) = self.source(device, rest.start);
            let mut piece = rest.start..end.min(rest.end);
            if !access.reads() && piece.start < bytes.end {
                if piece.start >= bytes.start {
                    rest.start = bytes.end;
                    continue;
                }
                piece.end = piece.end.min(bytes.start);
            }
            rest.start = piece.end;
            if source == NOWHERE {
                // The gaps of a strided view, or of a widened claim, that nobody has written yet.
                if self.state.damaged {
                    return Err(self.unwritten(&piece));
                }
                self.zero(device, &piece)?;
            } else if source == self.state.place(device) {
                // It is there already.
            } else if !self.has_copy(HOST) {
                // Placing the host's copy may merge it with a device's, which changes the claim.
                self.place(HOST)?;
                rest = self.claim(device, bytes, access.writes());
            } else if let Some(work) = self.devices.work() {
                self.check_transfer(&piece, cause)?;
                (work.carry)(self, [source as u8, device], &piece, !access.writes())?;
            }
        }
        if !access.writes() {
            self.commit(device, bytes, false);
        }
        Ok(())
    }

    /// Copies a piece, through the host if neither end is there. For a read, the host keeps it.
    #[inline(always)]
    pub(super) fn carry(
        &mut self,
        [source, device]: [u8; 2],
        piece: &Range<usize>,
        keep: bool,
    ) -> Result<()> {
        if source != HOST {
            self.transfer(source, piece, true)?;
        }
        if self.state.place(device) != usize::from(HOST) {
            self.transfer(device, piece, false)?;
            if keep && self.claim(HOST, piece, false) == *piece {
                self.commit(HOST, piece, false);
            }
        } else if device != HOST {
            // The device shares the memory that is being filled, and its queue cannot know.
            self.settle(Access::Read)?;
        }
        Ok(())
    }

    /// Makes a device's copy the only one, of the whole storage, without changing a value.
    pub fn take_over(&mut self, device: u8, cause: Cause) -> Result<()> {
        let all = 0..self.state.size_bytes;
        self.place(device)?;
        self.fetch(device, &all, Access::ReadWrite, cause)?;
        self.commit(device, &all, true);
        Ok(())
    }

    /// Gives `keeper` every byte that is valid on `device`, and waits until they have arrived.
    pub fn gather(&mut self, device: u8, keeper: u8) -> Result<()> {
        let mut at = 0;
        while at < self.state.size_bytes {
            let (valid, end) = self.replicas[self.state.place(device)].valid.stretch(at);
            if valid {
                self.place(keeper)?;
                self.fetch(keeper, &(at..end), Access::Read, Cause::Asked)?;
            }
            at = end;
        }
        self.settle(Access::ReadWrite)
    }
}

/// Whether some element of the view lies in these bytes of its span. For a block type, any may.
#[inline(always)]
fn touches(view: &Layout, bytes: &Range<usize>) -> bool {
    view.dtype.is_block() || view.runs().any(|run| bytes.start < run.end && run.start < bytes.end)
}

/// The bytes that an access fetches: the view's span, or for a read its slabs.
#[inline(always)]
fn extents(view: &Layout, span: Range<usize>, access: Access) -> impl Iterator<Item = Range<usize>> + use<> {
    let slabs = slabs(view, &span).filter(|_| !access.writes());
    let (count, slab_bytes, step_bytes) = slabs.unwrap_or((1, span.end - span.start, 0));
    (0..count).map(move |slab| span.start + slab * step_bytes).map(move |start| start..start + slab_bytes)
}

/// The view as `count` slabs of `slab_bytes` that start `step_bytes` apart, if they are few and distant.
#[inline]
fn slabs(view: &Layout, span: &Range<usize>) -> Option<(usize, usize, usize)> {
    let moving = view.axes().filter(|&(size, _)| MAX_SLABS > 1 && size > 1);
    let (count, stride) = moving.max_by_key(|(_, stride)| stride.unsigned_abs())?;
    let step_bytes = view.distance_bytes(stride).unsigned_abs();
    let slab_bytes = span.len() - (count - 1) * step_bytes;
    // Each transfer has a price of its own, which a short gap does not repay.
    (count <= MAX_SLABS && step_bytes >= slab_bytes + 4096).then_some((count, slab_bytes, step_bytes))
}
