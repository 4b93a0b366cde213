//! Counting and observing what a context does.

use super::devices::Devices;
use super::{Layer, Naming, Storages};
use crate::Error;
use crate::capacities::HOSTED;
use crate::memory::Placed;

/// What a context has done, and what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Copies from the host to a device. Where memory is shared there are none.
    pub uploads: u64,
    /// The bytes in those.
    pub upload_bytes: u64,
    /// Copies from a device to the host. From one device to another is one of each.
    pub downloads: u64,
    /// The bytes in those.
    pub download_bytes: u64,
    /// Commands run, on the host too.
    pub launches: u64,
    /// Times that the host waited for a device, or mapped its memory.
    pub waits: u64,
    /// Ops run or recorded on the host because the current device lacks them.
    pub fallbacks: u64,
    /// Programs compiled from source.
    pub builds: u64,
    /// Programs loaded from the cache.
    pub cache_loads: u64,
    /// Buffers obtained from a driver; a recycled one does not count.
    pub allocations: u64,
    /// Tensors alive now.
    pub tensors: usize,
    /// Storages alive now.
    pub storages: usize,
    /// Commands in recordings now.
    pub commands: usize,
    /// Bytes of the pool in use now.
    pub pool_bytes: usize,
    /// A size of pool that suffices for the same calls, with the same threads and devices: the furthest
    /// that its blocks have reached, with the gaps between them.
    pub pool_peak_bytes: usize,
    /// The largest block that the pool could give now.
    pub pool_largest_free_bytes: usize,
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
        /// Its layer's name.
        layer: Layer<'a>,
    },
    /// A recording that is ending is about to plan a command, which may build kernels, or has planned the
    /// last. Bare metal has no such event.
    #[non_exhaustive]
    Plan {
        /// The commands that are planned, from 0 to `total`.
        done: usize,
        /// Those that a replay will run.
        total: usize,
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

    /// Whether it will keep the next launch, and so needs its layer's name to last.
    fn keeps_launch(&self) -> bool {
        false
    }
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
    #[inline]
    pub fn emit(&mut self, event: &Event<'_>) {
        super::logging::log(event);
        if let [Some(user), _] = &mut self.observers {
            user.observe(event);
        }
        if let [_, Some(profiler)] = &mut self.observers {
            profiler.observe(event);
        }
    }
}

impl Storages<'_> {
    #[inline(always)]
    pub(super) fn emit_launch(&mut self, device: u8, name: &'static str, mut naming: Naming) {
        let profiler = &self.devices.observers[Watcher::Profiler as usize];
        if HOSTED && profiler.as_ref().is_some_and(|profiler| profiler.keeps_launch()) {
            naming = self.layers.keep_for_profile(&mut self.pool, naming);
        }
        self.devices.emit(&Event::Launch { device, name, layer: self.layers.of(naming) });
    }

    pub fn observer(&mut self, watcher: Watcher) -> Option<&mut dyn Observer> {
        self.devices.observers[watcher as usize].as_deref_mut()
    }

    pub fn set_observer(&mut self, watcher: Watcher, observer: Option<Placed<dyn Observer>>) {
        self.pool.clear(core::mem::replace(&mut self.devices.observers[watcher as usize], observer));
    }
}
