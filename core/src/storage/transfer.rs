//! Moving bytes between copies, and waiting for the transfers that touch the host's.

#![allow(unsafe_code)]

use super::intervals::Intervals;
use super::{Copies, Event, HOST};
use crate::Result;
use crate::backend::Buffer;
use crate::capacities::ZERO_BYTES;
use crate::command::Access;
use core::mem::take;
use core::ops::Range;
use core::ptr::NonNull;

/// What a backend without [`zero`](crate::backend::Backend::zero) is sent.
static ZEROS: [u64; ZERO_BYTES / 8] = [0; _];

impl Copies<'_, '_> {
    /// Waits for the transfers that conflict with this access to the host's copy.
    pub(super) fn settle(&mut self, access: Access) -> Result<()> {
        let state = &mut *self.state;
        if state.pending == 0 || !(access.writes() || state.pending_download) {
            return Ok(());
        }
        let result = self.devices.wait_until(state.pending_device, state.pending);
        if result.is_err() && !self.devices.is_lost(state.pending_device) {
            return result;
        }
        state.pending = 0;
        if take(&mut state.pending_download) && result.is_err() {
            // What the lost device delivered is unknown.
            state.damaged = true;
            self.replica(HOST).valid = Intervals::default();
            return result;
        }
        Ok(())
    }

    /// Queues a copy between the host and a device, both of which are placed.
    #[inline(never)]
    pub(super) fn transfer(&mut self, device: u8, piece: &Range<usize>, download: bool) -> Result<()> {
        // A device's queue orders its own transfers; only one device's are tracked at a time.
        if self.state.pending_device != device {
            self.settle(Access::ReadWrite)?;
        }
        let (buffer, bytes) = (self.buffer(device), piece.end - piece.start);
        let memory = NonNull::slice_from_raw_parts(self.piece_address(piece, download)?, bytes);
        self.devices.emit(&if download {
            Event::Download { device, bytes }
        } else {
            Event::Upload { device, bytes }
        });
        // SAFETY: the host's copy is not touched, unmapped or freed before `settle` sees the fence.
        let fence = self.devices.call_attached(device, |backend| unsafe {
            match download {
                true => backend.download(buffer, piece.start, memory),
                false => backend.upload(memory, buffer, piece.start),
            }
        })?;
        if fence != 0 {
            (self.state.pending, self.state.pending_device) = (self.state.pending.max(fence), device);
            self.state.pending_download |= download;
        }
        let totals = &mut self.devices.counters;
        let (count, total) = match download {
            true => (&mut totals.downloads, &mut totals.download_bytes),
            false => (&mut totals.uploads, &mut totals.upload_bytes),
        };
        (*count, *total) = (*count + 1, *total + bytes as u64);
        self.devices.emit(&Event::Queued);
        Ok(())
    }

    /// Where a transfer finds its bytes of the host's copy. Mapping all of it would move the user's maps.
    #[inline(always)]
    fn piece_address(&mut self, piece: &Range<usize>, download: bool) -> Result<NonNull<u8>> {
        if self.state.maps > 0
            && let Some(start) =
                self.map_part(piece, if download { Access::Write } else { Access::Read }, false)?
        {
            let first = core::ptr::with_exposed_provenance_mut(start.0.wrapping_add(piece.start));
            return Ok(NonNull::new(first).unwrap_or(NonNull::dangling()));
        }
        // SAFETY: the range lies within the storage, all of which the host's copy holds.
        Ok(unsafe { self.host_address()?.add(piece.start) })
    }

    /// Zeroes a range of a placed copy.
    #[inline(always)]
    pub(super) fn zero(&mut self, device: u8, bytes: &Range<usize>) -> Result<()> {
        let part = if device == HOST { self.map_part(bytes, Access::Write, false)? } else { None };
        let buffer = part.map_or_else(|| self.bind(device, Access::Write), Ok)?;
        if let Some(work) = self.devices.work().filter(|_| device != HOST) {
            return (work.zero_on_device)(self, device, buffer, bytes);
        }
        let first = core::ptr::with_exposed_provenance_mut::<u8>(buffer.0.wrapping_add(bytes.start));
        // SAFETY: these bytes of the host's copy are ready for writing, and nothing else touches them.
        unsafe { first.write_bytes(0, bytes.end - bytes.start) };
        Ok(())
    }

    pub(super) fn zero_on_device(&mut self, device: u8, buffer: Buffer, bytes: &Range<usize>) -> Result<()> {
        self.devices.call_attached(device, |backend| {
            let zeroed = backend.zero(buffer, bytes.clone())?;
            let mut at = bytes.start;
            while !zeroed && at < bytes.end {
                let len = size_of_val(&ZEROS).min(bytes.end - at);
                // SAFETY: a static stays valid and unchanged.
                unsafe {
                    backend.upload(
                        NonNull::slice_from_raw_parts(NonNull::from(&ZEROS).cast(), len),
                        buffer,
                        at,
                    )
                }?;
                at += len;
            }
            Ok(())
        })
    }
}
