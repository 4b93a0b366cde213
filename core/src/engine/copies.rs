//! A storage's copies as users see them: asking, adding, syncing, removing, and raw handles.

use super::registry::Tensor;
use super::{DeviceId, Engine, Fence, Kind, TensorId};
use crate::command::Access;
use crate::storage::{Cause, Copies, HOST};
use crate::{Layout, Result, ensure};

/// A tensor's storage, and where it is. Bit `n` of a mask is the device with
/// [number](Engine::device_number) `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Residency {
    /// The same for all views of one storage, and never again for another storage of this context.
    pub key: u64,
    /// The size of the whole storage.
    pub storage_bytes: usize,
    /// Who may write it.
    pub kind: Kind,
    /// Whether nobody may: it is constant, or borrows read-only memory.
    pub read_only: bool,
    /// The devices that have memory for it.
    pub present: u32,
    /// The devices on which every byte in the view's span is up to date.
    pub current: u32,
    /// The device that wrote any of the storage last.
    pub last_writer: Option<DeviceId>,
}

/// A tensor's memory in a driver's own terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Native {
    /// The buffer: a `cl_mem` for OpenCL, an address on the host, 0 for a view without elements.
    pub handle: usize,
    /// Where the view's element `[0, 0, ...]` lies in it.
    pub offset_bytes: usize,
}

impl Engine<'_> {
    /// A tensor's storage, and where it is.
    pub fn residency(&mut self, tensor: TensorId) -> Result<Residency> {
        let Tensor { storage, layout, .. } = *self.tensor(tensor)?;
        let (copies, span) = (self.storages.copies(storage), layout.span());
        let (state, mut present, mut current) = (*copies.state, 0, 0);
        for device in 0..copies.devices.count() {
            present |= u32::from(copies.has_copy(device)) << device;
            current |= u32::from(copies.is_current(device, &span)) << device;
        }
        let generation = self.storages.table.generation(storage).unwrap_or(0);
        Ok(Residency {
            key: self.issuer().encode(super::HandleKind::Tensor, storage, generation),
            storage_bytes: state.size_bytes,
            kind: state.kind,
            read_only: state.read_only || state.kind == Kind::Constant,
            present,
            current,
            last_writer: state.last_writer.checked_sub(1).map(|device| self.device_id(device)),
        })
    }

    /// Runs `f` on an unmapped tensor's layout and copies, and a device's number.
    #[inline(always)]
    fn locate<T>(
        &mut self,
        tensor: TensorId,
        device: DeviceId,
        f: impl FnOnce(&Layout, &mut Copies<'_, '_>, u8) -> Result<T>,
    ) -> Result<T> {
        let (device, view) = (self.device_number(device)?, self.tensors.get_mut(tensor)?);
        let copies = &mut self.storages.copies(view.storage);
        copies.state.check_unmapped()?;
        f(&view.layout, copies, device)
    }

    /// Takes memory for a tensor's storage on a device, and moves nothing. It fails if the device
    /// has some already.
    pub fn add_copy(&mut self, tensor: TensorId, device: DeviceId) -> Result<()> {
        self.locate(tensor, device, |_, copies, device| {
            ensure!(!copies.has_copy(device), State, "the tensor is on that device already");
            copies.place(device)
        })
    }

    /// Starts bringing a view up to date on a device, the host too. At the fence it has arrived.
    pub fn sync(&mut self, tensor: TensorId, device: DeviceId) -> Result<Fence> {
        let (number, device) = self.locate(tensor, device, |layout, copies, mut device| {
            if !layout.is_empty() {
                copies.acquire(device, layout, Access::Read, Cause::Asked)?;
                match device {
                    HOST if copies.state.pending_download => device = copies.state.pending_device,
                    HOST if !copies.state.host_holds => device = copies.state.shared,
                    HOST => {}
                    _ => drop(copies.bind(device, Access::Read)?),
                }
            }
            Ok((copies.devices.fence(device)?, device))
        })?;
        Ok(Fence { device: self.device_id(device), number })
    }

    /// Frees a storage's memory on a device. Bytes that only that device has are first moved to
    /// the host (from the host, to the current device), so nothing is lost. Where the host's copy
    /// is the device's own buffer, they move into the pool.
    pub fn remove_copy(&mut self, tensor: TensorId, device: DeviceId) -> Result<()> {
        let current = self.current;
        self.locate(tensor, device, |_, copies, device| {
            ensure!(copies.has_copy(device), State, "the tensor is not on that device");
            ensure!(!copies.state.borrows_on(device), Argument, "that copy is the caller's own memory");
            if device != HOST {
                return copies.evict(device);
            }
            let keeper = (1..copies.devices.count()).find(|&other| copies.has_copy(other)).unwrap_or(current);
            ensure!(
                keeper != HOST || copies.is_blank(),
                State,
                "the host has the only copy; sync it to a device first"
            );
            copies.evict_host(keeper)
        })
    }

    /// Makes a device the only one with memory for a tensor's storage, besides memory that the
    /// caller lent, and keeps every value.
    pub fn move_to(&mut self, tensor: TensorId, device: DeviceId) -> Result<()> {
        self.locate(tensor, device, |_, copies, target| {
            let others = (0..copies.devices.count()).filter(|&other| other != target);
            copies.place(target)?;
            others.clone().try_for_each(|other| copies.gather(other, target))?;
            copies.state.home = target;
            others.rev().try_for_each(|other| match other {
                _ if !copies.has_copy(other) || copies.state.borrows_on(other) => Ok(()),
                HOST => copies.evict_host(target),
                _ => copies.evict(other),
            })
        })
    }

    /// A view's memory on a device, made coherent for an access that the caller then queues on
    /// the device's own queue. It is good until the next call that touches the storage.
    pub fn native(&mut self, tensor: TensorId, device: DeviceId, access: Access) -> Result<Native> {
        self.locate(tensor, device, |layout, copies, device| {
            if access.writes() {
                copies.state.check_destination(layout, false)?;
            }
            if layout.is_empty() {
                return Ok(Native { handle: 0, offset_bytes: 0 });
            }
            let buffer = copies.reach(device, layout, access, Cause::Asked)?;
            #[cfg(not(target_os = "none"))]
            copies.devices.call(device, |backend| backend.expose(buffer))?;
            let handle =
                if device == HOST { buffer.0 } else { copies.devices.attached(device).native(buffer) };
            Ok(Native { handle, offset_bytes: layout.offset_bytes })
        })
    }
}
