//! Counting and observing what the machine does.

use super::Machine;
use super::devices::Devices;
use crate::memory::Placed;
use crate::{BARE_METAL, Error};

/// Running totals of transfers and launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Activity {
    /// Copies from the host to a device.
    pub uploads: u64,
    /// The bytes in those.
    pub upload_bytes: u64,
    /// Copies from a device to the host.
    pub downloads: u64,
    /// The bytes in those.
    pub download_bytes: u64,
    /// Commands run, on the host too.
    pub launches: u64,
    /// Times that the host waited for a device, or mapped its memory.
    pub waits: u64,
    /// Commands run or recorded on the host because the current device lacks them.
    pub fallbacks: u64,
}

/// Adds to a total; one copy of it serves a firmware.
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline)]
pub(super) fn add(total: &mut u64, amount: usize) {
    *total += amount as u64;
}

/// Something that happened in a context. Devices are numbered as opened; the host is 0.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// An upload is about to be queued.
    #[non_exhaustive]
    Upload {
        /// Its destination.
        device: u8,
        /// Its size.
        bytes: usize,
    },
    /// A download is about to be queued.
    #[non_exhaustive]
    Download {
        /// Its source.
        device: u8,
        /// Its size.
        bytes: usize,
    },
    /// A command is about to be queued.
    #[non_exhaustive]
    Launch {
        /// Where it runs.
        device: u8,
        /// The op's name.
        name: &'static str,
    },
    /// The backend has accepted the last upload, download or launch. On the host, it is done.
    #[doc(hidden)]
    Queued,
    /// A call failed.
    Error(&'a Error),
}

/// Receives [`Event`]s.
pub trait Observer: core::any::Any {
    /// Called inside the call that causes the event.
    fn observe(&mut self, event: &Event<'_>);
}

/// Whose [`Observer`] it is; a context has one of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watcher {
    /// The program's trace callback.
    User,
    /// The profiler.
    Profiler,
}

impl Devices<'_> {
    #[inline(always)]
    pub fn emit(&mut self, event: &Event<'_>) {
        super::logging::log(event);
        if BARE_METAL || !matches!(self.observers, [None, None]) {
            self.notify(event);
        }
    }

    #[inline(never)]
    fn notify(&mut self, event: &Event<'_>) {
        for observer in self.observers.iter_mut().flatten() {
            observer.observe(event);
        }
    }
}

impl Machine<'_> {
    pub fn observer(&mut self, watcher: Watcher) -> Option<&mut dyn Observer> {
        self.devices.observers[watcher as usize].as_deref_mut()
    }

    pub fn set_observer(&mut self, watcher: Watcher, observer: Option<Placed<dyn Observer>>) {
        self.pool.clear(core::mem::replace(&mut self.devices.observers[watcher as usize], observer));
    }
}
