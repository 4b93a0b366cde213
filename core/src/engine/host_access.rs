//! The host's ways to a tensor's bytes: map, read and write.

#![allow(unsafe_code)]

use super::{Engine, TensorId};
use crate::command::Access;
use crate::machine::{Cause, HOST, Machine};
use crate::{DType, Layout, Result, ensure};
use core::ptr::NonNull;

impl Machine<'_> {
    /// Makes the host's copy of a view ready for an access, notes a write, and returns the address
    /// of the storage's first byte.
    pub(super) fn reach(
        &mut self,
        storage: u32,
        layout: &Layout,
        access: Access,
        cause: Cause,
    ) -> Result<*mut u8> {
        let (own, span) = (&self.storages[storage], layout.span());
        if access.writes() {
            own.check_writable(true)?;
            ensure!(
                !layout.may_overlap_itself(),
                Overlap,
                "the destination repeats elements, as a broadcast view does"
            );
        }
        if (access.writes() || own.mapped_for_writing)
            && span.start < own.mapped_bytes.1
            && own.mapped_bytes.0 < span.end
        {
            own.check_unmapped()?;
        }
        if span.is_empty() {
            return Ok(NonNull::<u64>::dangling().cast::<u8>().as_ptr().wrapping_sub(layout.offset_bytes));
        }
        self.acquire(storage, HOST, layout, access, cause)?;
        let address = self.bind(storage, HOST, access)?;
        if access.writes() {
            self.note_write(storage, HOST, span);
        }
        Ok(core::ptr::with_exposed_provenance_mut(address.0))
    }
}

impl Engine<'_> {
    fn reach(&mut self, index: u32, access: Access, cause: Cause) -> Result<*mut u8> {
        let own = &self.tensors[index];
        self.machine.reach(own.storage, &own.layout, access, cause)
    }

    /// Lends a view to the host until [`unmap`](Self::unmap), and returns the address of its
    /// element `[0, 0, ...]`; the others follow by its strides. It waits for what it needs.
    ///
    /// With [`Access::Write`], the caller writes every element. While any view of a storage is
    /// mapped, ops on the storage fail. Maps for reading may overlap; others must lie apart.
    pub fn map(&mut self, tensor: TensorId, access: Access) -> Result<NonNull<u8>> {
        let index = self.tensor_index(tensor)?;
        let storage = self.tensors[index].storage;
        let free = self.tensors[index].mapped.is_none() && self.machine.storages[storage].maps < u16::MAX;
        ensure!(free, Busy, "the tensor is mapped already");
        let first = self.reach(index, access, Cause::Implied)?;
        let (view, own) = (&mut self.tensors[index], &mut self.machine.storages[storage]);
        let span = view.layout.span();
        let (start, end) = if own.maps == 0 { (usize::MAX, 0) } else { own.mapped_bytes };
        own.mapped_bytes =
            if span.is_empty() { (start, end) } else { (start.min(span.start), end.max(span.end)) };
        own.mapped_for_writing |= access.writes();
        own.maps += 1;
        view.mapped = Some(access);
        Ok(NonNull::new(first.wrapping_add(view.layout.offset_bytes)).unwrap_or(NonNull::dangling()))
    }

    /// Ends a tensor's map.
    pub fn unmap(&mut self, tensor: TensorId) -> Result<()> {
        let index = self.tensor_index(tensor)?;
        ensure!(self.end_map(index), State, "the tensor is not mapped");
        Ok(())
    }

    /// Whether the tensor was mapped.
    pub(super) fn end_map(&mut self, index: u32) -> bool {
        let was_mapped = self.tensors[index].mapped.take().is_some();
        let own = &mut self.machine.storages[self.tensors[index].storage];
        own.maps -= u16::from(was_mapped);
        own.mapped_for_writing &= own.maps > 0;
        was_mapped
    }

    /// The tensor's index, if its elements can be taken as `size_bytes` bytes in logical order.
    fn packed(&self, tensor: TensorId, size_bytes: usize) -> Result<u32> {
        let index = self.tensor_index(tensor)?;
        let layout = &self.tensors[index].layout;
        let own_bytes = layout.size_bytes();
        ensure!(
            own_bytes == size_bytes,
            Shape,
            "{} {} has {} bytes, not {}",
            layout.dtype,
            layout.shape(),
            own_bytes,
            size_bytes
        );
        let in_order = !layout.dtype.is_block()
            || layout.is_empty()
            || layout.axes().next_back().is_some_and(|(n, s)| n > 1 && s == 1);
        ensure!(in_order, Shape, "the view would cut a {} block", layout.dtype);
        Ok(index)
    }

    /// Passes the elements to `sink` in logical order, a run of neighbouring bytes at a time.
    pub fn read_with(&mut self, tensor: TensorId, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let index = self.packed(tensor, self.layout(tensor)?.size_bytes())?;
        let first = self.reach(index, Access::Read, Cause::Asked)?;
        // SAFETY: the runs lie within the host's copy, which is written and which nothing changes
        // while the engine is borrowed: a map for writing would have made `reach` fail.
        let run_of = |run: core::ops::Range<usize>| unsafe {
            core::slice::from_raw_parts(first.add(run.start), run.len())
        };
        self.tensors[index].layout.runs().try_for_each(|run| sink(run_of(run)))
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
        let index = self.packed(tensor, packed.len())?;
        let first = self.reach(index, access, if access.writes() { Cause::Implied } else { Cause::Asked })?;
        let mut next = packed.cast::<u8>().as_ptr();
        for run in self.tensors[index].layout.runs() {
            // SAFETY: the runs lie within the host's copy, and their sizes add up to `packed`'s.
            unsafe {
                let own = first.add(run.start);
                let (from, to) = if access.writes() { (next, own) } else { (own, next) };
                core::ptr::copy(from, to, run.len());
                next = next.add(run.len());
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
