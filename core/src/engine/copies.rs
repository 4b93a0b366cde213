//! A storage's copies as users see them: asking, adding, syncing, removing, and raw handles.

use super::{DeviceId, Engine, Fence, Kind, TensorId};
use crate::command::Access;
use crate::machine::{Cause, HOST, Origin};
use crate::{Result, ensure};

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
    pub fn residency(&self, tensor: TensorId) -> Result<Residency> {
        let (view, own) = (self.tensor(tensor)?, self.storage_of(tensor)?);
        let (mut present, mut current, span) = (0, 0, view.layout.span());
        for device in 0..self.machine.device_count() {
            present |= u32::from(self.machine.has_copy(view.storage, device)) << device;
            current |= u32::from(self.machine.is_current(view.storage, device, &span)) << device;
        }
        let generation = self.machine.storages.generation(view.storage).unwrap_or(0);
        Ok(Residency {
            key: self.issuer.encode(super::HandleKind::Tensor, view.storage, generation),
            storage_bytes: own.size_bytes,
            kind: own.kind,
            read_only: own.read_only || own.kind == Kind::Constant,
            present,
            current,
            last_writer: own.last_writer.map(|device| self.device_id(device)),
        })
    }

    /// The storage of an unmapped tensor, and a device's number.
    fn locate(&self, tensor: TensorId, device: DeviceId) -> Result<(u32, u8)> {
        self.storage_of(tensor)?.check_unmapped()?;
        Ok((self.tensor(tensor)?.storage, self.device_number(device)?))
    }

    /// Takes memory for a tensor's storage on a device, and moves nothing. It fails if the device
    /// has some already.
    pub fn add_copy(&mut self, tensor: TensorId, device: DeviceId) -> Result<()> {
        let (storage, device) = self.locate(tensor, device)?;
        ensure!(!self.machine.has_copy(storage, device), State, "the tensor is on that device already");
        self.machine.place(storage, device)
    }

    /// Starts bringing a view up to date on a device, the host too. At the fence it has arrived.
    pub fn sync(&mut self, tensor: TensorId, device: DeviceId) -> Result<Fence> {
        let (storage, mut device) = self.locate(tensor, device)?;
        let layout = &self.tensors[self.tensor_index(tensor)?].layout;
        if !layout.is_empty() {
            self.machine.acquire(storage, device, layout, Access::Read, Cause::Asked)?;
            let own = &self.machine.storages[storage];
            match device {
                HOST if own.pending_download => device = own.pending_device,
                HOST if !own.lent => device = own.shared,
                HOST => {}
                _ => drop(self.machine.bind(storage, device, Access::Read)?),
            }
        }
        self.fence(self.device_id(device))
    }

    /// Frees a storage's memory on a device. Bytes that only that device has are first moved to
    /// the host (from the host, to the current device), so nothing is lost. Where the host's copy
    /// is the device's own buffer, they move into the pool.
    pub fn remove_copy(&mut self, tensor: TensorId, device: DeviceId) -> Result<()> {
        let (storage, device) = self.locate(tensor, device)?;
        let own = &self.machine.storages[storage];
        ensure!(self.machine.has_copy(storage, device), State, "the tensor is not on that device");
        let lent = if device == HOST { own.origin == Origin::Wrapped } else { device == own.adopted };
        ensure!(!lent, Argument, "that copy is the caller's own memory");
        if device != HOST {
            return self.machine.evict(storage, device);
        }
        let other = (1..self.machine.device_count()).find(|&other| self.machine.has_copy(storage, other));
        let keeper = other.unwrap_or(self.current);
        ensure!(
            keeper != HOST || self.machine.is_blank(storage),
            State,
            "the host has the only copy; sync it to a device first"
        );
        self.machine.evict_host(storage, keeper)
    }

    /// Makes a device the only one with memory for a tensor's storage, besides memory that the
    /// caller lent, and keeps every value.
    pub fn move_to(&mut self, tensor: TensorId, device: DeviceId) -> Result<()> {
        let (storage, target) = self.locate(tensor, device)?;
        self.machine.place(storage, target)?;
        for other in (0..self.machine.device_count()).filter(|&other| other != target) {
            self.machine.gather(storage, other, target)?;
        }
        self.machine.storages[storage].home = target;
        for other in (0..self.machine.device_count()).rev().filter(|&other| other != target) {
            let own = &self.machine.storages[storage];
            match other {
                _ if !self.machine.has_copy(storage, other) => {}
                HOST if own.origin != Origin::Wrapped => self.machine.evict_host(storage, target)?,
                _ if other != HOST && other != own.adopted => self.machine.evict(storage, other)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// A view's memory on a device, made coherent for an access that the caller then queues on
    /// the device's own queue. It is good until the next call that touches the storage.
    pub fn native(&mut self, tensor: TensorId, device: DeviceId, access: Access) -> Result<Native> {
        let (storage, device) = self.locate(tensor, device)?;
        let layout = if access.writes() { self.output(tensor)? } else { self.input(tensor)? }.layout;
        if layout.is_empty() {
            return Ok(Native { handle: 0, offset_bytes: 0 });
        }
        self.machine.acquire(storage, device, &layout, access, Cause::Asked)?;
        let buffer = self.machine.bind(storage, device, access)?;
        if access.writes() {
            self.machine.note_write(storage, device, layout.span());
        }
        Ok(Native { handle: self.machine.backend(device).native(buffer), offset_bytes: layout.offset_bytes })
    }
}
