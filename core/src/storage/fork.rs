//! In a forked child: giving up what an inherited device holds.
//!
//! A driver's pinned and mapped memory is either missing in the child or still shared with the parent,
//! so the host must not touch a copy that lies there.

use super::{Copies, HOST, Origin, Storages};
use crate::capacities::HOSTED;
use core::sync::atomic::{AtomicBool, Ordering};

/// Set in a forked child by a backend whose devices stay with the parent.
pub static FORKED: AtomicBool = AtomicBool::new(false);

impl Storages<'_> {
    /// Call it before anything else in each call from outside. Where no driver was forked, it costs one load.
    #[inline(always)]
    pub fn notice_fork(&mut self) {
        if HOSTED && FORKED.load(Ordering::Relaxed) {
            self.abandon_inherited_devices();
        }
    }

    #[cold]
    fn abandon_inherited_devices(&mut self) {
        for device in 1..self.devices.count() {
            if !self.devices.is_inherited(device) && self.devices.backend(device).is_inherited() {
                self.devices.note_inherited(device);
                for storage in 0..self.table.high_water() {
                    if self.table.generation(storage).is_some() {
                        self.copies(storage).abandon(device);
                    }
                }
            }
        }
    }
}

impl Copies<'_, '_> {
    /// Leaves only what is in the child's own memory, and is known to be complete. No buffer is freed.
    fn abandon(&mut self, device: u8) {
        let state = &mut *self.state;
        let (is_shared, is_pending) =
            (state.shared == device, state.pending != 0 && state.pending_device == device);
        let in_driver = match state.origin {
            Origin::Pinned => state.pinned_by == device,
            origin => origin == Origin::Device && is_shared,
        };
        // The device may have been writing to it at the time of the fork.
        let unsettled = (is_shared && !state.host_holds && state.last_writer > HOST + 1)
            || (is_pending && state.pending_download);
        if is_shared {
            (state.shared, state.host_holds) = (HOST, false);
        }
        if is_pending {
            (state.pending, state.pending_download) = (0, false);
        }
        if in_driver {
            (state.origin, state.address) = (Origin::Unplaced, None);
        }
        for place in [device].into_iter().chain((in_driver || unsettled).then_some(HOST)) {
            let replica = &mut self.replicas[usize::from(place)];
            state.damaged |= !core::mem::take(&mut replica.valid).is_empty();
            if place == device || in_driver {
                replica.buffer = Default::default();
            }
        }
    }
}
