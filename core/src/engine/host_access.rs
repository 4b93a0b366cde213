//! The host's ways to a tensor's bytes: map, read and write.

#![allow(unsafe_code)]

use super::registry::Tensor;
use super::{Engine, TensorId};
use crate::command::Access;
use crate::storage::{Cause, Storages};
use crate::{DType, Layout, Result, ensure};
use core::ptr::NonNull;

impl Storages<'_> {
    /// Makes the host's copy of a view ready for an access, notes a write, and returns the address
    /// of the storage's first byte. Only the view may be touched, until the storage is next used.
    #[inline(always)]
    pub(super) fn reach(
        &mut self,
        storage: u32,
        layout: &Layout,
        access: Access,
        cause: Cause,
    ) -> Result<*mut u8> {
        self.reach_for(storage, layout, access, cause, false)
    }

    /// [`reach`](Self::reach), or if it is `lasting`, for as long as the storage has a map.
    fn reach_for(
        &mut self,
        storage: u32,
        layout: &Layout,
        access: Access,
        cause: Cause,
        lasting: bool,
    ) -> Result<*mut u8> {
        let (copies, span) = (&mut self.copies(storage), layout.span());
        let state = &*copies.state;
        if access.writes() {
            state.check_destination(layout, true)?;
        }
        if (access.writes() || state.mapped_for_writing)
            && span.start < state.mapped_bytes.1
            && state.mapped_bytes.0 < span.end
        {
            state.check_unmapped()?;
        }
        if span.end == 0 {
            return Ok(NonNull::<u64>::dangling().cast::<u8>().as_ptr().wrapping_sub(layout.offset_bytes));
        }
        let address = copies.reach_view(layout, access, cause, lasting)?;
        Ok(core::ptr::with_exposed_provenance_mut(address.0))
    }
}

/// Checks that a view's elements can be taken as `size_bytes` bytes in logical order.
#[inline(always)]
fn check_packed(layout: &Layout, size_bytes: usize) -> Result<()> {
    let (dtype, tensor_bytes) = (layout.dtype, layout.size_bytes());
    ensure!(
        tensor_bytes == size_bytes,
        Shape,
        "{} {} has {} bytes, not {}",
        dtype,
        layout.shape(),
        tensor_bytes,
        size_bytes
    );
    if dtype.is_block() && size_bytes > 0 {
        let along_last = matches!((layout.shape(), layout.strides()), ([.., 2..=usize::MAX], [.., 1]));
        ensure!(along_last, Shape, "the view would cut a {} block", dtype);
    }
    Ok(())
}

impl Engine<'_> {
    /// Maps a view for the host until [`unmap`](Self::unmap), and returns the address of its
    /// element `[0, 0, ...]`; the others follow by its strides. It waits for what it needs.
    ///
    /// With [`Access::Write`], the caller writes every element. While any view of a storage is
    /// mapped, ops on the storage fail. Maps for reading may overlap; others must lie apart.
    pub fn map(&mut self, tensor: TensorId, access: Access) -> Result<NonNull<u8>> {
        let (view, storages) = (self.tensors.get_mut(tensor)?, &mut self.storages);
        ensure!(
            !view.mapped && storages.table[view.storage].maps < u16::MAX,
            Busy,
            "the tensor is mapped already"
        );
        let first = storages.reach_for(view.storage, &view.layout, access, Cause::Implied, true)?;
        storages.table[view.storage].begin_map(view.layout.span(), access.writes());
        view.mapped = true;
        Ok(NonNull::new(first.wrapping_add(view.layout.offset_bytes)).unwrap_or(NonNull::dangling()))
    }

    /// Ends a tensor's map.
    pub fn unmap(&mut self, tensor: TensorId) -> Result<()> {
        let (view, storages) = (self.tensors.get_mut(tensor)?, &mut self.storages);
        ensure!(view.end_map(storages), State, "the tensor is not mapped");
        Ok(())
    }

    /// Passes the elements to `sink` in logical order, a run of neighbouring bytes at a time.
    pub fn read_with(&mut self, tensor: TensorId, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (Tensor { storage, layout, .. }, storages) = (self.tensors.get_mut(tensor)?, &mut self.storages);
        check_packed(layout, layout.size_bytes())?;
        let first = storages.reach(*storage, layout, Access::Read, Cause::Asked)?;
        layout.runs().try_for_each(|run| {
            // SAFETY: the runs lie within the host's copy, which is written and which nothing changes
            // while the engine is borrowed: a map for writing would have made `reach` fail.
            sink(unsafe { core::slice::from_raw_parts(first.wrapping_add(run.start), run.len()) })
        })
    }

    /// Copies the elements out in logical order, waiting for them. The size must be exact.
    pub fn read(&mut self, tensor: TensorId, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the slice is valid for writing.
        unsafe { self.copy_packed(tensor, NonNull::from(bytes), Access::Read) }
    }

    /// Copies the elements in, in logical order. The size must be exact.
    pub fn write(&mut self, tensor: TensorId, bytes: &[u8]) -> Result<()> {
        // SAFETY: the slice is valid for reading.
        unsafe { self.copy_packed(tensor, NonNull::from(bytes), Access::Write) }
    }

    /// [`read`](Self::read) or [`write`](Self::write), as `access` says, on memory that may be
    /// uninitialised or may be what the tensor wraps.
    ///
    /// # Safety
    /// `packed` is valid for writing if the tensor is read, and else for reading.
    pub unsafe fn copy_packed(
        &mut self,
        tensor: TensorId,
        packed: NonNull<[u8]>,
        access: Access,
    ) -> Result<()> {
        let (Tensor { storage, layout, .. }, storages) = (self.tensors.get_mut(tensor)?, &mut self.storages);
        check_packed(layout, packed.len())?;
        let cause = if access.writes() { Cause::Implied } else { Cause::Asked };
        let first = storages.reach(*storage, layout, access, cause)?;
        let mut next = packed.cast::<u8>().as_ptr();
        for run in layout.runs() {
            // SAFETY: the runs lie within the host's copy, and their sizes add up to `packed`'s.
            unsafe {
                let in_tensor = first.wrapping_add(run.start);
                let (from, to) = if access.writes() { (next, in_tensor) } else { (in_tensor, next) };
                core::ptr::copy(from, to, run.end - run.start);
                next = next.add(run.end - run.start);
            }
        }
        Ok(())
    }

    /// A new tensor with these elements, in row-major order.
    pub fn from_bytes(&mut self, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<TensorId> {
        let tensor = self.empty(dtype, shape)?;
        self.keep_if(tensor, |engine| engine.write(tensor, bytes))
    }

    /// A contiguous copy of another context's tensor.
    pub fn import(&mut self, from: &mut Engine<'_>, source: TensorId) -> Result<TensorId> {
        let layout = *from.layout(source)?;
        let tensor = self.empty(layout.dtype, layout.shape())?;
        self.keep_if(tensor, |engine| {
            let first = engine.map(tensor, Access::Write)?;
            // SAFETY: the map holds that many bytes, for writing.
            unsafe {
                from.copy_packed(
                    source,
                    NonNull::slice_from_raw_parts(first, layout.size_bytes()),
                    Access::Read,
                )
            }?;
            engine.unmap(tensor)
        })
    }
}
