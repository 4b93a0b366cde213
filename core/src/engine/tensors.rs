//! Tensors: making them, viewing them, and releasing them one by one or by scope.

use super::borrowed::check_alignment;
use super::{DeviceId, Engine, HandleKind, Kind, TensorId};
use crate::command::Access;
use crate::machine::{Origin, Storage};
use crate::memory::NO_INDEX;
use crate::{DType, Layout, Result, ensure, error};

/// A view of a storage.
#[derive(Clone, Copy)]
pub struct Tensor {
    pub layout: Layout,
    pub storage: u32,
    /// Its neighbours in the order of creation.
    older: u32,
    newer: u32,
    scope_depth: u16,
    pub mapped: Option<Access>,
    /// Set while a scope ends, on the tensors that outlive it.
    kept: bool,
}

impl Default for Tensor {
    fn default() -> Self {
        let layout = Layout::scalar(DType::U8, 0);
        Self { layout, storage: 0, older: 0, newer: 0, scope_depth: 0, mapped: None, kept: false }
    }
}

impl Engine<'_> {
    #[inline]
    pub(super) fn tensor_index(&self, tensor: TensorId) -> Result<u32> {
        self.issuer.decode(HandleKind::Tensor, tensor.0, |index| self.tensors.generation(index))
    }

    #[inline]
    pub(super) fn tensor(&self, tensor: TensorId) -> Result<&Tensor> {
        Ok(&self.tensors[self.tensor_index(tensor)?])
    }

    pub(super) fn storage_of(&self, tensor: TensorId) -> Result<&Storage> {
        Ok(&self.machine.storages[self.tensor(tensor)?.storage])
    }

    /// A tensor's element type, shape, strides and offset.
    #[inline]
    pub fn layout(&self, tensor: TensorId) -> Result<&Layout> {
        Ok(&self.tensor(tensor)?.layout)
    }

    /// Makes a tensor that takes over one reference to `storage`, which is released on failure.
    pub(super) fn insert_tensor(&mut self, storage: u32, layout: &Layout) -> Result<TensorId> {
        let Some(index) = self.tensors.insert() else {
            self.machine.release_storage(storage);
            let limit = self.tensors.capacity();
            return Err(error!(Limit, "the table is full; raise limits.tensors by 1 or more from {}", limit));
        };
        let older = core::mem::replace(&mut self.newest, index);
        if older != NO_INDEX {
            self.tensors[older].newer = index;
        }
        let scope_depth = self.scope_depth;
        self.tensors[index] = Tensor {
            layout: *layout,
            storage,
            older,
            newer: NO_INDEX,
            scope_depth,
            mapped: None,
            kept: false,
        };
        Ok(TensorId(self.issuer.encode(
            HandleKind::Tensor,
            index,
            self.tensors.generation(index).unwrap_or(0),
        )))
    }

    /// A contiguous tensor for the current device. It is unwritten, and takes no memory until used.
    pub fn empty(&mut self, dtype: DType, shape: &[usize]) -> Result<TensorId> {
        let layout = Layout::contiguous(dtype, shape)?;
        let storage = self.machine.create_storage(layout.size_bytes(), self.current)?;
        self.insert_tensor(storage, &layout)
    }

    /// As [`empty`](Self::empty), for a chosen device, where its memory is taken at once.
    pub fn empty_on(&mut self, device: DeviceId, dtype: DType, shape: &[usize]) -> Result<TensorId> {
        let device = self.device_number(device)?;
        let tensor = self.empty(dtype, shape)?;
        self.keep_if(tensor, |engine| {
            let storage = engine.tensor(tensor)?.storage;
            engine.machine.storages[storage].home = device;
            engine.machine.place(storage, device)
        })
    }

    /// Returns a new tensor if `f` succeeds, and else releases it.
    #[inline]
    pub fn keep_if(&mut self, tensor: TensorId, f: impl FnOnce(&mut Self) -> Result<()>) -> Result<TensorId> {
        f(self).map(|()| tensor).inspect_err(|_| {
            let _ = self.release(tensor);
        })
    }

    /// Another view of a tensor's storage, under the layout that `f` makes of the tensor's. The
    /// layout may be any that stays within the storage.
    #[inline]
    pub fn view(&mut self, tensor: TensorId, f: impl FnOnce(&Layout) -> Result<Layout>) -> Result<TensorId> {
        let source = self.tensor(tensor)?;
        let (storage, layout) = (source.storage, f(&source.layout)?);
        self.view_of_storage(storage, &layout)
    }

    fn view_of_storage(&mut self, storage: u32, layout: &Layout) -> Result<TensorId> {
        let own = &mut self.machine.storages[storage];
        layout.check(own.size_bytes)?;
        if let (Origin::Wrapped, Some(address)) = (own.origin, own.address) {
            check_alignment(address, layout.dtype.align_bytes())?;
        }
        own.align_bytes = own.align_bytes.max(layout.dtype.align_bytes() as u8);
        own.references += 1;
        self.insert_tensor(storage, layout)
    }

    /// A view under another shape with as many elements. A size may be [`KEEP`], and one [`INFER`].
    pub fn reshape(&mut self, tensor: TensorId, sizes: &[isize]) -> Result<TensorId> {
        self.view(tensor, |old| old.reshape_inferring(sizes))
    }

    /// Gives a tensor a new shape of any size; it becomes contiguous and unwritten.
    ///
    /// If nothing else uses its storage and the size fits, it keeps the memory on every device.
    /// Else it gets a new storage, and other views and recordings keep the old one and its contents.
    pub fn resize(&mut self, tensor: TensorId, shape: &[usize]) -> Result<()> {
        let index = self.tensor_index(tensor)?;
        let (old, layout) =
            (self.tensors[index].storage, Layout::contiguous(self.tensors[index].layout.dtype, shape)?);
        let own = self.machine.storages[old];
        own.check_unmapped()?;
        own.check_writable(true)?;
        ensure!(!own.is_borrowed(), Argument, "the memory is the caller's, and cannot be resized");
        if own.references == 1 && layout.size_bytes() <= own.size_bytes {
            self.machine.forget_contents(old);
        } else {
            let new = self.machine.create_storage(layout.size_bytes(), own.home)?;
            self.machine.storages[new].kind = own.kind;
            self.tensors[index].storage = new;
            self.machine.release_storage(old);
        }
        self.tensors[index].layout = layout;
        Ok(())
    }

    /// Restricts who may write a tensor's storage. A constant storage stays constant.
    pub fn set_kind(&mut self, tensor: TensorId, kind: Kind) -> Result<()> {
        let storage = self.tensor(tensor)?.storage;
        let own = &mut self.machine.storages[storage];
        own.check_unmapped()?;
        ensure!(
            own.kind != Kind::Constant || kind == Kind::Constant,
            ReadOnly,
            "a constant tensor stays constant"
        );
        own.kind = kind;
        Ok(())
    }

    /// Makes a tensor's storage [`Kind::Constant`].
    pub fn freeze(&mut self, tensor: TensorId) -> Result<()> {
        self.set_kind(tensor, Kind::Constant)
    }

    /// Makes the handle stale and ends its map. The storage goes with its last view or recording.
    pub fn release(&mut self, tensor: TensorId) -> Result<()> {
        self.tensor_index(tensor).map(|index| self.remove_tensor(index))
    }

    fn remove_tensor(&mut self, index: u32) {
        self.end_map(index);
        let Tensor { storage, older, newer, .. } = self.tensors[index];
        if older != NO_INDEX {
            self.tensors[older].newer = newer;
        }
        *if newer == NO_INDEX { &mut self.newest } else { &mut self.tensors[newer].older } = older;
        self.tensors.remove(index);
        self.machine.release_storage(storage);
    }

    /// How many scopes are open.
    pub fn scope_depth(&self) -> usize {
        self.scope_depth.into()
    }

    /// Opens a scope, which owns the tensors made until it ends.
    pub fn scope_begin(&mut self) -> Result<()> {
        ensure!(self.scope_depth < u16::MAX, Limit, "scopes nest at most 65535 deep");
        self.scope_depth += 1;
        Ok(())
    }

    /// Ends the innermost scope and releases its tensors. Those in `keep` pass to the scope around
    /// it. If one of them is no tensor, that is the error, and the scope ends all the same.
    pub fn scope_end(&mut self, keep: &[TensorId]) -> Result<()> {
        let floor = self.capture.as_ref().map_or(0, |capture| capture.scope_depth);
        ensure!(self.scope_depth() > floor, State, "no scope is open");
        self.clear_scopes(self.scope_depth() - 1, keep, self.scope_depth() - 1)
    }

    /// Releases the tensors of the scopes past `depth`, and leaves `new_depth` scopes open, the
    /// innermost of which gets those in `keep`.
    pub(crate) fn clear_scopes(&mut self, depth: usize, keep: &[TensorId], new_depth: usize) -> Result<()> {
        let depth = depth as u16;
        self.scope_depth = new_depth as u16;
        let mut result = Ok(());
        for &tensor in keep {
            match self.tensor_index(tensor) {
                Ok(index) => self.tensors[index].kept = self.tensors[index].scope_depth > depth,
                Err(error) => result = result.and(Err(error)),
            }
        }
        let mut index = self.newest;
        while index != NO_INDEX && self.tensors[index].scope_depth > depth {
            let own = &mut self.tensors[index];
            let older = own.older;
            own.scope_depth = self.scope_depth;
            if !core::mem::take(&mut own.kept) {
                self.remove_tensor(index);
            }
            index = older;
        }
        result
    }
}
