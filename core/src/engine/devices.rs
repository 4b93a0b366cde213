//! Devices as users see them: attaching, choosing, waiting and counting.

#![allow(unsafe_code)]

use super::{Counters, DeviceId, Engine, HandleKind, Observer, Watcher};
use crate::backend::{Backend, FenceNumber};
use crate::host::Workers;
use crate::storage::HOST;
use crate::{Result, ensure};
use core::any::Any;

/// A point in one device's queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence {
    /// Whose queue it is.
    pub device: DeviceId,
    /// Rises along the queue; 0 is always reached.
    pub number: FenceNumber,
}

impl Engine<'_> {
    pub(crate) fn device_id(&self, device: u8) -> DeviceId {
        DeviceId(self.issuer().encode(HandleKind::Device, device.into(), 0))
    }

    /// A device's number: 0 for the host, then in the order of attaching.
    #[inline(always)]
    pub fn device_number(&self, device: DeviceId) -> Result<u8> {
        self.device_index(device).map(|index| index as u8)
    }

    fn device_index(&self, device: DeviceId) -> Result<u32> {
        let count = u32::from(self.storages.devices.count());
        let found =
            self.issuer().find(HandleKind::Device, device.0, |index| (index < count).then_some((0, index)));
        found.ok_or_else(|| self.issuer().refusal(HandleKind::Device, device.0))
    }

    /// The CPU, which every context has.
    pub fn host(&self) -> DeviceId {
        self.device_id(HOST)
    }

    /// Every device, by number.
    pub fn devices(&self) -> impl Iterator<Item = DeviceId> + use<> {
        let issuer = self.issuer();
        (0..self.storages.devices.count())
            .map(move |device| DeviceId(issuer.encode(HandleKind::Device, device.into(), 0)))
    }

    /// Moves a backend into the pool, as a device that stays open until the context ends.
    pub fn attach<B: Backend>(&mut self, backend: B) -> Result<DeviceId> {
        self.storages.attach(backend).map(|device| self.device_id(device))
    }

    /// A device's backend; when hosted, upcast it to [`Any`] to reach its own type.
    pub fn backend(&self, device: DeviceId) -> Result<&dyn Backend> {
        Ok(self.storages.devices.backend(self.device_number(device)?))
    }

    /// A device's backend, to change its own settings.
    ///
    /// # Safety
    /// The caller leaves alone the buffers, maps and plans that the engine holds.
    pub unsafe fn backend_mut(&mut self, device: DeviceId) -> Result<&mut dyn Backend> {
        Ok(self.storages.devices.backend_mut(self.device_number(device)?))
    }

    /// Runs later ops on this device, and makes later tensors for it.
    pub fn use_device(&mut self, device: DeviceId) -> Result<()> {
        self.current = self.device_number(device)?;
        Ok(())
    }

    /// The device that ops run on.
    pub fn current_device(&self) -> DeviceId {
        self.device_id(self.current)
    }

    /// In a forked child, gives up the devices that stayed with the parent. Every call from outside starts with it.
    #[inline(always)]
    pub fn notice_fork(&mut self) {
        self.storages.notice_fork();
    }

    /// Sends a device's queued work on its way, and returns the fence at which it is done.
    pub fn fence(&mut self, device: DeviceId) -> Result<Fence> {
        Ok(Fence { device, number: self.storages.devices.fence(self.device_number(device)?)? })
    }

    /// Waits up to `timeout_ns` (0 polls) and says whether the fence was reached.
    pub fn wait(&mut self, fence: Fence, timeout_ns: u64) -> Result<bool> {
        self.storages.devices.wait(self.device_number(fence.device)?, fence.number, timeout_ns)
    }

    /// Waits for everything that is queued, on every device that is not lost or is the current one.
    pub fn finish(&mut self) -> Result<()> {
        for device in 1..self.storages.devices.count() {
            if device == self.current || !self.storages.devices.is_lost(device) {
                self.storages.devices.finish(device)?;
            }
        }
        Ok(())
    }

    /// Spreads the host's work over a parallel-for, which is moved into the pool. `None` keeps it
    /// in the calling thread. Recordings are planned for their workers, so none may be alive.
    pub fn set_workers<W: Workers + 'static>(&mut self, workers: Option<W>) -> Result<()> {
        ensure!(self.commands.live() == 0, State, "release the recordings before changing the threads");
        let placed = workers.map(|workers| self.storages.pool.place(workers)).transpose()?;
        // SAFETY: the closure only unsizes.
        self.storages
            .set_workers(placed.map(|placed| unsafe { placed.unsize::<dyn Workers>(|workers| workers) }));
        Ok(())
    }

    /// Keeps the host's kernels to one of [`crate::host::instruction_sets`].
    pub fn set_instruction_set(&mut self, name: &str) -> Result<()> {
        ensure!(
            self.commands.live() == 0,
            State,
            "release the recordings before changing the instruction set"
        );
        self.storages.set_instruction_set(name)
    }

    /// Replaces an observer, which is moved into the pool.
    pub fn set_observer<O: Observer>(&mut self, watcher: Watcher, observer: Option<O>) -> Result<()> {
        let placed = observer.map(|observer| self.storages.pool.place(observer)).transpose()?;
        // SAFETY: the closure only unsizes.
        let placed = placed.map(|placed| unsafe { placed.unsize::<dyn Observer>(|observer| observer) });
        self.storages.set_observer(watcher, placed);
        Ok(())
    }

    /// An observer, if it is an `O`.
    pub fn observer<O: Observer>(&mut self, watcher: Watcher) -> Option<&mut O> {
        (self.storages.observer(watcher)? as &mut dyn Any).downcast_mut()
    }

    /// What the context has done, and what it holds.
    pub fn counters(&mut self) -> Counters {
        let mut counters = self.storages.devices.counters;
        for device in 0..self.storages.devices.count() {
            let of_device = self.storages.devices.backend(device).counters();
            counters.builds += of_device.builds;
            counters.cache_loads += of_device.cache_loads;
            counters.allocations += of_device.allocations;
        }
        let [pool_bytes, pool_peak_bytes, pool_largest_free_bytes] = self.storages.pool.usage();
        Counters {
            tensors: self.tensors.live(),
            storages: self.storages.table.live(),
            commands: self.commands.live(),
            pool_bytes,
            pool_peak_bytes,
            pool_largest_free_bytes,
            ..counters
        }
    }
}
