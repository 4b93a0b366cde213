//! The open devices: calling their backends, and waiting for them.

#![allow(unsafe_code)]

use super::attached::{DEVICE_WORK, DeviceWork};
use super::{Counters, HOST, Observer, Storages};
use crate::backend::{Backend, Buffer, FOREVER, FenceNumber, WAIT_TRIES};
use crate::capacities::HOSTED;
use crate::command::Command;
use crate::error::Topic;
use crate::host::{Host, Workers};
use crate::memory::{Placed, Stack};
use crate::{Error, Result, Status, ensure, error};
use core::ops::Range;

#[derive(Default)]
pub struct Device {
    /// `None` for the host.
    backend: Option<Placed<dyn Backend>>,
    pub(super) scratch: Buffer,
    pub(super) scratch_bytes: usize,
}

/// The devices, the rules for moving bytes between them, and those who watch.
#[repr(C)]
pub struct Devices<'m> {
    pub(super) table: Stack<'m, Device>,
    /// A bit for each device that is lost.
    pub(super) lost: u32,
    /// Those of them that stayed with the parent of a fork.
    inherited: [u32; HOSTED as usize],
    pub(super) interval_capacity: u8,
    pub strict: bool,
    /// Set once a backend is attached.
    work: Option<&'static DeviceWork>,
    pub(super) observers: [Option<Placed<dyn Observer>>; 2],
    workers: Option<Placed<dyn Workers>>,
    /// The totals of transfers, launches and waits. The rest is filled in when asked for.
    pub counters: Counters,
    host: Host,
}

impl<'m> Devices<'m> {
    #[inline(always)]
    pub(super) fn new(mut table: Stack<'m, Device>, interval_capacity: u8) -> Self {
        table.put(0, Device::default);
        let (observers, counters, host) = ([None, None], Counters::default(), Host::default());
        Self {
            table,
            lost: 0,
            inherited: [0; _],
            interval_capacity,
            strict: false,
            work: None,
            observers,
            workers: None,
            counters,
            host,
        }
    }

    #[inline]
    pub fn count(&self) -> u8 {
        self.table.len() as u8
    }

    /// What devices call for; it may be `None` while there is only the host.
    #[inline(always)]
    pub(super) fn work(&self) -> Option<&'static DeviceWork> {
        if HOSTED { Some(DEVICE_WORK) } else { self.work }
    }

    /// Which of all replicas are a storage's on the open devices.
    #[inline(always)]
    pub(super) fn replicas_of(&self, storage: u32) -> Range<usize> {
        let start = storage as usize * self.table.capacity();
        start..start + self.table.len()
    }

    #[inline]
    pub fn is_lost(&self, device: u8) -> bool {
        self.lost >> device & 1 == 1
    }

    #[inline]
    pub(super) fn is_inherited(&self, device: u8) -> bool {
        self.inherited.iter().any(|bits| bits >> device & 1 == 1)
    }

    pub(super) fn note_inherited(&mut self, device: u8) {
        self.inherited.iter_mut().chain([&mut self.lost]).for_each(|bits| *bits |= 1 << device);
    }

    #[inline]
    pub fn backend(&self, device: u8) -> &dyn Backend {
        self.backend_if_attached(device).unwrap_or(&self.host)
    }

    /// `None` for the host, whose table of methods a firmware can thus leave out.
    #[inline]
    pub fn backend_if_attached(&self, device: u8) -> Option<&dyn Backend> {
        self.table[usize::from(device)].backend.as_deref()
    }

    #[inline]
    pub fn backend_mut(&mut self, device: u8) -> &mut dyn Backend {
        self.table[usize::from(device)].backend.as_deref_mut().unwrap_or(&mut self.host)
    }

    #[inline(always)]
    pub fn supports(&self, device: u8, command: &Command) -> bool {
        match if device == HOST { None } else { self.backend_if_attached(device) } {
            Some(backend) => backend.supports(command),
            None => self.host.supports(command),
        }
    }

    /// The backend of any device but the host, whose code a firmware without ops thus leaves out.
    #[inline(always)]
    pub fn attached(&mut self, device: u8) -> &mut dyn Backend {
        &mut **self.placed(device)
    }

    fn placed(&mut self, device: u8) -> &mut Placed<dyn Backend> {
        self.table
            .get_mut(usize::from(device))
            .and_then(|entry| entry.backend.as_mut())
            .unwrap_or_else(|| unreachable!())
    }

    /// Calls a backend, unless its device is lost, and notes if it is lost now.
    #[inline(always)]
    pub fn call<T>(&mut self, device: u8, f: impl FnOnce(&mut dyn Backend) -> Result<T>) -> Result<T> {
        if device == HOST { f(&mut self.host) } else { self.call_attached(device, f) }
    }

    /// [`call`](Self::call), for any device but the host.
    #[inline(always)]
    pub fn call_attached<T>(
        &mut self,
        device: u8,
        f: impl FnOnce(&mut dyn Backend) -> Result<T>,
    ) -> Result<T> {
        f(&mut **self.live(device)?).map_err(|error| self.note(device, error))
    }

    fn live(&mut self, device: u8) -> Result<&mut Placed<dyn Backend>> {
        if self.is_lost(device) {
            let number = usize::from(device);
            ensure!(
                !self.is_inherited(device),
                Lost,
                "device {} was opened before a fork, and works only in the parent",
                number
            );
            return Err(error!(Lost, "device {} is lost", number));
        }
        Ok(self.placed(device))
    }

    #[cold]
    #[inline(never)]
    fn note(&mut self, device: u8, error: Error) -> Error {
        self.lost |= u32::from(error.status() == Status::Lost) << device;
        error
    }

    pub fn fence(&mut self, device: u8) -> Result<FenceNumber> {
        if device == HOST { Ok(0) } else { self.call_attached(device, |backend| backend.fence()) }
    }

    /// Sends the work of each of the `devices`, by their bits, on its way. Firmware's backends need no telling.
    /// The work is queued whatever happens, so a device that turns out to be lost says so at its next use.
    #[inline(always)]
    #[cfg_attr(target_os = "none", allow(unused_variables))]
    pub fn flush(&mut self, devices: u32) {
        #[cfg(not(target_os = "none"))]
        for device in (1..self.count()).filter(|device| devices >> device & 1 == 1) {
            _ = self.call_attached(device, |backend| backend.flush());
        }
    }

    pub fn wait(&mut self, device: u8, fence: FenceNumber, timeout_ns: u64) -> Result<bool> {
        if device == HOST {
            return Ok(true);
        }
        self.counters.waits += u64::from(fence != 0 && timeout_ns != 0);
        self.call_attached(device, |backend| backend.wait(fence, timeout_ns))
    }

    #[inline(never)]
    pub(super) fn wait_until(&mut self, device: u8, fence: FenceNumber) -> Result<()> {
        self.counters.waits += u64::from(fence != 0);
        let reached = self.call_attached(device, |backend| backend.wait(fence, FOREVER))?;
        ensure!(reached, Timeout, "the device did not finish");
        Ok(())
    }

    /// Waits for all that is queued on any device but the host.
    pub fn finish(&mut self, device: u8) -> Result<()> {
        let fence = self.fence(device)?;
        self.wait_until(device, fence)
    }

    /// [`finish`](Self::finish), where failure cannot be reported. A device that fails again and
    /// again is given up as lost.
    pub fn drain(&mut self, device: u8) {
        for _ in 0..WAIT_TRIES {
            if self.finish(device).is_ok() {
                return;
            }
        }
        self.lost |= 1 << device;
    }
}

impl Storages<'_> {
    pub fn attach<B: Backend>(&mut self, backend: B) -> Result<u8> {
        let table = &mut self.devices.table;
        let device = table.len();
        if device == table.capacity() {
            return Err(Error::table_full(Topic::Devices, device));
        }
        // SAFETY: the closure only unsizes.
        let backend = Some(unsafe { self.pool.place(backend)?.unsize::<dyn Backend>(|backend| backend) });
        table.put(device, || Device { backend, ..Device::default() });
        self.devices.work = Some(DEVICE_WORK);
        Ok(device as u8)
    }

    /// No host plan may be alive, since its scratch memory is sized for the old workers.
    pub fn set_workers(&mut self, workers: Option<Placed<dyn Workers>>) {
        // SAFETY: `devices.workers` keeps them alive, and the caller holds no plan.
        unsafe { self.devices.host.set_workers(workers.as_ref().map(Placed::as_ptr)) };
        self.pool.clear(core::mem::replace(&mut self.devices.workers, workers));
    }

    /// Keeps the host in the calling thread during `work`, which runs only plans that it makes, and keeps none.
    #[inline(always)]
    pub fn without_workers<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        // SAFETY: each plan runs with the workers that it was made for.
        unsafe { self.devices.host.set_workers(None) };
        let result = work(self);
        // SAFETY: likewise, and `devices.workers` keeps them alive.
        unsafe { self.devices.host.set_workers(self.devices.workers.as_ref().map(Placed::as_ptr)) };
        result
    }

    /// Tells the host that commands are about to be fused.
    #[inline(always)]
    pub fn expect_fused_epilogues(&mut self) {
        self.devices.host.expect_fused_epilogues();
    }

    /// No plan for the host may be in use.
    pub fn set_instruction_set(&mut self, name: &str) -> Result<()> {
        // SAFETY: the caller holds no plan.
        unsafe { self.devices.host.set_instruction_set(name) }
    }
}

impl Drop for Devices<'_> {
    /// The pool goes too, so nothing is given back to it.
    fn drop(&mut self) {
        for entry in self.table.iter_mut() {
            if let Some(backend) = &mut entry.backend
                && entry.scratch != Buffer::NONE
            {
                backend.free(entry.scratch);
            }
            Placed::abandon(&mut entry.backend);
        }
        Placed::abandon(&mut self.workers);
        self.observers.iter_mut().for_each(Placed::abandon);
    }
}
