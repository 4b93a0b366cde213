//! Loading tensors from an open file: in place where its bytes allow that, and else as copies.

#![allow(unsafe_code)]

use super::open::{Listing, OpenFile};
use super::{Entry, FileId};
use crate::command::Access;
use crate::engine::{Engine, HandleKind, TensorId};
use crate::{DType, Layout, Result, ensure, error};
use core::ptr::NonNull;

impl Engine<'_> {
    /// [`load_row`](Self::load_row) for the tensor with this name. An .npy file's is the empty name.
    pub fn load_named(&mut self, file: FileId, name: &str, shape: Option<&[usize]>) -> Result<TensorId> {
        self.load_row(file, self.directory(file)?.find(name)?, None, shape)
    }

    /// A constant tensor with the values of a file's entry, which must have any `dtype` and `shape` given.
    ///
    /// Aligned little-endian data is used in place, and other data is copied. Column-major data
    /// gives a strided view. The tensor stays valid when the file is closed.
    pub fn load_row(
        &mut self,
        file: FileId,
        row: usize,
        dtype: Option<DType>,
        shape: Option<&[usize]>,
    ) -> Result<TensorId> {
        let directory = self.directory(file)?;
        let entry = directory.entry(row)?;
        let layout = entry.layout(dtype, shape).map_err(|error| directory.blame(error))?;
        let (data, swap) = (entry.data.into(), entry.big_endian && layout.dtype.size_bytes() > 1);
        let size_bytes = entry.size_bytes();
        let compressed = entry.data.len() < size_bytes;
        // SAFETY: the file stays open until we return, and with it the listing.
        let listing = unsafe { NonNull::from(directory.listing).cast::<Listing<'_>>().as_ref() };
        let tensor = match listing {
            // SAFETY: the closure gets new memory of `size_bytes`, and zeroes it before it is borrowed.
            Listing::Container(container, _) if compressed => unsafe {
                self.tensor_filled(&layout, size_bytes, swap, |first| {
                    first.write_bytes(0, size_bytes);
                    container.unpack(row, NonNull::slice_from_raw_parts(first, size_bytes).as_mut())
                })
            },
            _ => {
                if let Listing::Container(container, _) = listing {
                    container.unpack(row, &mut [])?;
                }
                // SAFETY: opening the file checked that each entry's data has the size of its shape and type.
                unsafe { self.tensor_over(file, data, &layout, swap) }
            }
        }?;
        self.keep_if(tensor, |engine| engine.freeze(tensor))
    }

    /// A tensor over `data`; or over a copy, if it is unaligned or the bytes of each element are to `swap`.
    ///
    /// # Safety
    /// `data` is that of one of the file's entries, and `layout` covers it exactly.
    unsafe fn tensor_over(
        &mut self,
        file: FileId,
        data: NonNull<[u8]>,
        layout: &Layout,
        swap: bool,
    ) -> Result<TensorId> {
        let keeper = self.object::<OpenFile>(HandleKind::File, file.0)?.keeper;
        let width = layout.dtype.size_bytes();
        if !swap && !data.is_empty() && data.addr().get() & (width - 1) == 0 {
            // SAFETY: the open file is a user of its keeper, and the storage becomes one unless it fails
            // to be made. Without a keeper, whoever opened the file lent the bytes to its tensors too.
            return unsafe {
                let tensor = self.wrap(data, false, layout, keeper.map(|keeper| keeper.retain()));
                tensor.inspect_err(|_| keeper.into_iter().for_each(|keeper| keeper.release()))
            };
        }
        // SAFETY: the file is open, and the closure fills new memory of the data's size.
        unsafe {
            self.tensor_filled(layout, data.len(), swap, |first| {
                first.copy_from_nonoverlapping(data.cast(), data.len());
                Ok(())
            })
        }
    }

    /// A new tensor of this layout, whose bytes `fill` writes.
    ///
    /// # Safety
    /// `layout` covers exactly `size_bytes`, and `fill` initialises that many, even if it fails.
    unsafe fn tensor_filled(
        &mut self,
        layout: &Layout,
        size_bytes: usize,
        swap: bool,
        fill: impl FnOnce(NonNull<u8>) -> Result<()>,
    ) -> Result<TensorId> {
        let packed = self.empty(layout.dtype, layout.shape())?;
        let tensor = self.map(packed, Access::Write).and_then(|first| {
            let filled = fill(first);
            if swap {
                // SAFETY: the map is of this size, and `fill` has initialised it.
                let copy = unsafe { NonNull::slice_from_raw_parts(first, size_bytes).as_mut() };
                copy.chunks_exact_mut(layout.dtype.size_bytes().max(1)).for_each(<[u8]>::reverse);
            }
            self.unmap(packed)?;
            filled?;
            if self.layout(packed)? == layout { Ok(packed) } else { self.view(packed, |_| Ok(*layout)) }
        });
        if tensor.as_ref().ok() != Some(&packed) {
            self.release(packed)?;
        }
        tensor
    }
}

impl Entry<'_> {
    /// Where the elements lie in `data`.
    fn layout(&self, required: Option<DType>, expected: Option<&[usize]>) -> Result<Layout> {
        let Self { name, shape, type_name, .. } = self;
        let Some(dtype) = self.dtype else {
            return Err(error!(DType, "\"{}\" has dtype {}, which this library lacks", *name, *type_name));
        };
        let (required, expected) = (required.unwrap_or(dtype), expected.unwrap_or(shape));
        ensure!(required == dtype, DType, "expected {} but found {} for \"{}\"", required, dtype, *name);
        ensure!(
            expected == &**shape,
            Shape,
            "expected shape {} but found {} for \"{}\"",
            expected,
            shape,
            *name
        );
        let row_major = Layout::contiguous(dtype, shape)?;
        if !self.column_major {
            return Ok(row_major);
        }
        let (mut layout, mut stride) = (Layout::scalar(dtype, 0), 1);
        for &size in shape.iter() {
            layout.push(size, stride);
            stride *= size as isize;
        }
        Ok(layout)
    }
}
