//! The open devices: calling their backends, waiting for them, and their untracked memory.

#![allow(unsafe_code)]

use super::{HOST, Machine};
use crate::backend::{Backend, Buffer, FOREVER, FenceNumber};
use crate::host::Workers;
use crate::memory::Placed;
use crate::{Error, Result, Status, ensure, error};
use core::ptr::NonNull;

#[derive(Default)]
pub struct Device {
    /// `None` for the host, which the machine holds itself.
    backend: Option<Placed<dyn Backend>>,
    scratch: Buffer,
    scratch_bytes: usize,
}

impl Machine<'_> {
    pub fn device_count(&self) -> u8 {
        self.devices.len() as u8
    }

    pub fn is_lost(&self, device: u8) -> bool {
        self.lost >> device & 1 == 1
    }

    pub fn attach<B: Backend>(&mut self, backend: B) -> Result<u8> {
        let limit = self.devices.capacity();
        ensure!(
            self.devices.len() < limit,
            Limit,
            "the table is full; raise limits.devices by 1 from {}",
            limit
        );
        // SAFETY: the closure only unsizes.
        let backend = unsafe { self.pool.place(backend)?.unsize::<dyn Backend>(|backend| backend) };
        self.devices.grow();
        if let Some(device) = self.devices.last_mut() {
            device.backend = Some(backend);
        }
        Ok(self.device_count() - 1)
    }

    /// No host plan may be alive, since its scratch memory is sized for the old workers.
    pub fn set_workers(&mut self, workers: Option<Placed<dyn Workers>>) {
        // SAFETY: `self.workers` keeps them alive, and the caller holds no plan.
        unsafe { self.host.set_workers(workers.as_ref().map(Placed::as_ptr)) };
        if let Some(old) = core::mem::replace(&mut self.workers, workers) {
            self.pool.remove(old);
        }
    }

    #[inline]
    pub fn backend(&self, device: u8) -> &dyn Backend {
        self.devices
            .get(usize::from(device))
            .and_then(|device| device.backend.as_deref())
            .unwrap_or(&self.host)
    }

    #[inline]
    pub fn backend_mut(&mut self, device: u8) -> &mut dyn Backend {
        let backend =
            self.devices.get_mut(usize::from(device)).and_then(|device| device.backend.as_deref_mut());
        backend.unwrap_or(&mut self.host)
    }

    /// Calls a backend, unless its device is lost, and notes if it is lost now.
    #[inline]
    pub fn call<T>(&mut self, device: u8, f: impl FnOnce(&mut dyn Backend) -> Result<T>) -> Result<T> {
        if self.is_lost(device) {
            return Err(lost(device));
        }
        let result = f(self.backend_mut(device));
        if let Err(error) = &result {
            self.lost |= u32::from(error.status() == Status::Lost) << device;
        }
        result
    }

    pub fn fence(&mut self, device: u8) -> Result<FenceNumber> {
        self.call(device, |backend| backend.fence())
    }

    pub fn wait(&mut self, device: u8, fence: FenceNumber, timeout_ns: u64) -> Result<bool> {
        self.activity.waits += u64::from(fence != 0 && timeout_ns != 0);
        self.call(device, |backend| backend.wait(fence, timeout_ns))
    }

    /// Waits until a device no longer touches host memory, where failure cannot be reported. A
    /// device that fails again and again is given up as lost.
    pub fn drain(&mut self, device: u8) {
        for _ in 0..3 {
            if let Ok(true) = self.fence(device).and_then(|fence| self.wait(device, fence, FOREVER)) {
                return;
            }
        }
        self.lost |= 1 << device;
    }

    /// Memory that coherence does not track: scratch, packed weights and arenas.
    pub fn allocate_untracked(&mut self, device: u8, size_bytes: usize) -> Result<Buffer> {
        match device {
            _ if size_bytes == 0 => Ok(Buffer::NONE),
            HOST => Ok(Buffer(self.pool.allocate(size_bytes)?.as_ptr().expose_provenance())),
            _ => self.call(device, |backend| backend.allocate(size_bytes)),
        }
    }

    /// `buffer` came from [`allocate_untracked`](Self::allocate_untracked) for this device.
    pub fn free_untracked(&mut self, device: u8, buffer: Buffer) {
        match NonNull::new(core::ptr::with_exposed_provenance_mut(buffer.0)) {
            None => {}
            // SAFETY: it is a block of the pool, and the host's commands end before they return.
            Some(block) if device == HOST => unsafe { self.pool.free(block) },
            Some(_) => self.backend_mut(device).free(buffer),
        }
    }

    /// The device's scratch memory, grown to at least `size_bytes`.
    #[inline]
    pub fn scratch(&mut self, device: u8, size_bytes: usize) -> Result<Buffer> {
        match self.devices.get(usize::from(device)) {
            Some(own) if own.scratch_bytes >= size_bytes => Ok(own.scratch),
            _ => {
                self.set_scratch(device, Buffer::NONE, 0);
                let scratch = self.allocate_untracked(device, size_bytes)?;
                self.set_scratch(device, scratch, size_bytes);
                Ok(scratch)
            }
        }
    }

    fn set_scratch(&mut self, device: u8, scratch: Buffer, size_bytes: usize) {
        if let Some(own) = self.devices.get_mut(usize::from(device)) {
            own.scratch_bytes = size_bytes;
            let old = core::mem::replace(&mut own.scratch, scratch);
            self.free_untracked(device, old);
        }
    }

    pub(super) fn close_devices(&mut self) {
        for device in 0..self.device_count() {
            self.set_scratch(device, Buffer::NONE, 0);
            if let Some(backend) =
                self.devices.get_mut(usize::from(device)).and_then(|own| own.backend.take())
            {
                self.pool.remove(backend);
            }
        }
    }
}

#[cold]
fn lost(device: u8) -> Error {
    error!(Lost, "device {} is lost", usize::from(device))
}
