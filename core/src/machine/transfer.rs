//! Moving bytes between copies, and waiting for the transfers that touch the host's.

#![allow(unsafe_code)]

use super::{Event, HOST, Machine};
use crate::backend::{FOREVER, FenceNumber};
use crate::command::Access;
use crate::{Result, ensure};
use core::ops::Range;
use core::ptr::NonNull;

/// What a backend without [`zero`](crate::backend::Backend::zero) is sent.
static ZEROS: [u64; 8] = [0; _];

impl Machine<'_> {
    /// Waits for the transfers that conflict with this access to the host's copy.
    #[inline]
    pub(super) fn settle(&mut self, storage: u32, access: Access) -> Result<()> {
        let own = &self.storages[storage];
        if own.pending != 0 && (access.writes() || own.pending_download) {
            self.await_pending(storage)
        } else {
            Ok(())
        }
    }

    fn await_pending(&mut self, storage: u32) -> Result<()> {
        let own = &self.storages[storage];
        let (device, fence, downloading) = (own.pending_device, own.pending, own.pending_download);
        let result = self.wait_until(device, fence);
        if result.is_err() && !self.is_lost(device) {
            return result;
        }
        (self.storages[storage].pending, self.storages[storage].pending_download) = (0, false);
        if result.is_err() && downloading {
            // What the lost device delivered is unknown.
            self.replicas_mut(storage).iter_mut().take(1).for_each(|host| host.valid.clear());
            self.storages[storage].damaged = true;
            return result;
        }
        Ok(())
    }

    fn wait_until(&mut self, device: u8, fence: FenceNumber) -> Result<()> {
        ensure!(self.wait(device, fence, FOREVER)?, Timeout, "the device did not finish");
        Ok(())
    }

    /// Queues a copy between the host and a device, both of which are placed.
    pub(super) fn transfer(
        &mut self,
        storage: u32,
        device: u8,
        bytes: &Range<usize>,
        download: bool,
    ) -> Result<()> {
        // A device's queue orders its own transfers; only one device's are tracked at a time.
        if self.storages[storage].pending_device != device {
            self.settle(storage, Access::ReadWrite)?;
        }
        let buffer = self.buffer(storage, device);
        // SAFETY: the range lies within the storage, all of which the host's copy holds.
        let start = unsafe { self.host_address(storage)?.add(bytes.start) };
        let (memory, len) = (NonNull::slice_from_raw_parts(start, bytes.len()), bytes.len());
        self.emit(&if download {
            Event::Download { device, bytes: len }
        } else {
            Event::Upload { device, bytes: len }
        });
        // SAFETY: the host's copy is not touched, unmapped or freed before `settle` sees the fence.
        let fence = self.call(device, |backend| unsafe {
            if download {
                backend.download(buffer, bytes.start, memory)
            } else {
                backend.upload(memory, buffer, bytes.start)
            }
        })?;
        self.emit(&Event::Queued);
        let own = &mut self.storages[storage];
        if fence != 0 {
            (own.pending, own.pending_device) = (own.pending.max(fence), device);
            own.pending_download |= download;
        }
        let totals = &mut self.activity;
        let (count, total) = match download {
            true => (&mut totals.downloads, &mut totals.download_bytes),
            false => (&mut totals.uploads, &mut totals.upload_bytes),
        };
        (*count, *total) = (*count + 1, *total + len as u64);
        Ok(())
    }

    /// Zeroes a range of a placed copy.
    pub(super) fn zero(&mut self, storage: u32, device: u8, bytes: Range<usize>) -> Result<()> {
        let buffer = self.bind(storage, device, Access::Write)?;
        if device == HOST {
            // SAFETY: `bind` gave the address of the host's whole copy, which nothing else touches.
            unsafe {
                core::ptr::with_exposed_provenance_mut::<u8>(buffer.0 + bytes.start)
                    .write_bytes(0, bytes.len())
            };
        } else if !self.call(device, |backend| backend.zero(buffer, bytes.clone()))? {
            let mut at = bytes.start;
            while at < bytes.end {
                let zeros = NonNull::slice_from_raw_parts(
                    NonNull::from(&ZEROS).cast(),
                    size_of_val(&ZEROS).min(bytes.end - at),
                );
                // SAFETY: a static stays valid and unchanged.
                self.call(device, |backend| unsafe { backend.upload(zeros, buffer, at) })?;
                at += zeros.len();
            }
        }
        Ok(())
    }
}
