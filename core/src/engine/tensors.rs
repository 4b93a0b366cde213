//! Making tensors, and changing their storages.

use super::registry::Tensor;
use super::{DeviceId, Engine, Kind, TensorId};
use crate::storage::Storage;
use crate::{DType, Layout, Result, ensure};

impl Engine<'_> {
    #[inline(always)]
    pub(super) fn tensor(&self, tensor: TensorId) -> Result<&Tensor> {
        self.tensors.get(tensor)
    }

    pub(super) fn storage_of(&self, tensor: TensorId) -> Result<&Storage> {
        Ok(&self.storages.table[self.tensor(tensor)?.storage])
    }

    /// A tensor's element type, shape, strides and offset.
    #[inline]
    pub fn layout(&self, tensor: TensorId) -> Result<&Layout> {
        Ok(&self.tensor(tensor)?.layout)
    }

    /// A contiguous tensor for the current device. It is unwritten, and takes no memory until used.
    pub fn empty(&mut self, dtype: DType, shape: &[usize]) -> Result<TensorId> {
        let layout = Layout::contiguous(dtype, shape);
        let layout = layout.as_ref().map_err(|error| *error)?;
        let storage = self.storages.create_storage(layout.size_bytes(), dtype, self.current)?;
        self.insert_tensor(storage, layout)
    }

    /// As [`empty`](Self::empty), for a chosen device, where its memory is taken at once.
    pub fn empty_on(&mut self, device: DeviceId, dtype: DType, shape: &[usize]) -> Result<TensorId> {
        let device = self.device_number(device)?;
        let tensor = self.empty(dtype, shape)?;
        self.keep_if(tensor, |engine| {
            let storage = engine.tensor(tensor)?.storage;
            engine.storages.table[storage].home = device;
            engine.storages.copies(storage).place(device)
        })
    }

    /// Returns a new tensor if `f` succeeds, and else releases it.
    #[inline]
    pub fn keep_if(&mut self, tensor: TensorId, f: impl FnOnce(&mut Self) -> Result<()>) -> Result<TensorId> {
        f(self).map(|()| tensor).inspect_err(|_| {
            let _ = self.release(tensor);
        })
    }

    /// Gives a tensor a new shape of any size; it becomes contiguous and unwritten.
    ///
    /// If nothing else uses its storage and the size fits, it keeps the memory on every device.
    /// Else it gets a new storage, and other views and recordings keep the old one and its contents.
    pub fn resize(&mut self, tensor: TensorId, shape: &[usize]) -> Result<()> {
        let view = self.tensors.get_mut(tensor)?;
        let (old, layout) = (view.storage, Layout::contiguous(view.layout.dtype, shape)?);
        let state = self.storages.table[old];
        state.check_unmapped()?;
        state.check_writable(true)?;
        ensure!(!state.is_borrowed(), Argument, "the memory is the caller's, and cannot be resized");
        if state.references == 1 && layout.size_bytes() <= state.size_bytes {
            self.storages.copies(old).forget_contents();
        } else {
            let new = self.storages.create_storage(layout.size_bytes(), layout.dtype, state.home)?;
            self.storages.table[new].kind = state.kind;
            view.storage = new;
            self.storages.release_storage(old);
        }
        view.layout = layout;
        Ok(())
    }

    /// Restricts who may write a tensor's storage. A constant storage stays constant.
    pub fn set_kind(&mut self, tensor: TensorId, kind: Kind) -> Result<()> {
        let storage = self.tensor(tensor)?.storage;
        let state = &mut self.storages.table[storage];
        state.check_unmapped()?;
        ensure!(
            state.kind != Kind::Constant || kind == Kind::Constant,
            ReadOnly,
            "a constant tensor stays constant"
        );
        state.kind = kind;
        Ok(())
    }

    /// Makes a tensor's storage [`Kind::Constant`].
    pub fn freeze(&mut self, tensor: TensorId) -> Result<()> {
        self.set_kind(tensor, Kind::Constant)
    }
}
