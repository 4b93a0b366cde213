//! A tensor's storage, and its copies on the devices. Coherence is automatic; these steer it.

use super::{Device, ElementType, Fence, Kind, Tensor};
use crate::Result;
use crate::engine::Residency;

/// The storage and its copies.
impl<'c, T: ElementType> Tensor<'c, T> {
    fn residency(&self) -> Result<Residency> {
        self.call(&"residency", |engine, id| engine.residency(id))
    }

    fn has_bit(&self, device: Device<'_>, mask: fn(Residency) -> u32) -> Result<bool> {
        self.call(&"residency", |engine, id| {
            Ok(mask(engine.residency(id)?) >> engine.device_number(device.id)? & 1 == 1)
        })
    }

    /// A key for caches: the same for all views of one storage, and never again for another
    /// storage of this context.
    pub fn key(&self) -> Result<u64> {
        Ok(self.residency()?.key)
    }

    /// How many elements the storage holds, which is how far [`resize_storage`](Self::resize_storage) reuses it.
    pub fn capacity(&self) -> Result<usize> {
        let units = self.residency()?.storage_bytes / self.dtype().size_bytes();
        Ok(units.saturating_mul(self.dtype().block_len()))
    }

    /// Who may write the storage.
    pub fn kind(&self) -> Result<Kind> {
        Ok(self.residency()?.kind)
    }

    /// Restricts who may write the storage. A constant storage stays constant.
    pub fn set_kind(&self, kind: Kind) -> Result<()> {
        self.call(&"set_kind", |engine, id| engine.set_kind(id, kind))
    }

    /// Makes the storage [`Kind::Constant`], so that recordings fold and pack it.
    pub fn freeze(self) -> Result<Self> {
        self.set_kind(Kind::Constant).map(|()| self)
    }

    /// Whether the device has memory for the storage.
    pub fn has_copy(&self, device: Device<'_>) -> Result<bool> {
        self.has_bit(device, |residency| residency.present)
    }

    /// Whether every byte in the view's span is up to date on the device.
    pub fn is_current(&self, device: Device<'_>) -> Result<bool> {
        self.has_bit(device, |residency| residency.current)
    }

    /// The device that wrote any of the storage last.
    pub fn last_writer(&self) -> Result<Option<Device<'c>>> {
        Ok(self.residency()?.last_writer.map(|id| Device { context: self.context(), id }))
    }

    /// Takes memory for the storage on a device, and moves nothing. It fails if the device has some.
    pub fn add_copy(&self, device: Device<'_>) -> Result<()> {
        self.call(&"add_copy", |engine, id| engine.add_copy(id, device.id))
    }

    /// Starts bringing the view up to date on a device, the host too. At the fence it has arrived.
    pub fn sync(&self, device: Device<'_>) -> Result<Fence<'c>> {
        self.call(&"sync", |engine, id| {
            Ok(Fence { context: self.context(), point: engine.sync(id, device.id)? })
        })
    }

    /// Frees the storage's memory on a device. It waits while the bytes that only that device has
    /// move elsewhere, and fails if there is no copy there, or nowhere to move it.
    pub fn remove_copy(&self, device: Device<'_>) -> Result<()> {
        self.call(&"remove_copy", |engine, id| engine.remove_copy(id, device.id))
    }

    /// Makes a device the only one with memory for the storage, and keeps every value. It waits.
    pub fn move_to(&self, device: Device<'_>) -> Result<()> {
        self.call(&"move_to", |engine, id| engine.move_to(id, device.id))
    }
}
