//! Open files: what they list, and loading tensors from them.

use super::open::{Listing, OpenFile};
use super::{Entry, Format, Text};
use crate::engine::{Engine, HandleKind, TensorId};
use crate::{DType, Error, Layout, Result, ensure, error};

/// Names an open file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct FileId(pub u64);

/// What an open file holds. Rows count from 0, in the order of the file's header.
#[derive(Clone, Copy)]
pub struct Directory<'a> {
    listing: &'a Listing<'a>,
    path: &'a str,
}

impl<'a> Directory<'a> {
    /// The file's format.
    pub fn format(&self) -> Format {
        match self.listing {
            Listing::Safetensors(_) => Format::Safetensors,
            Listing::Npy(_) => Format::Npy,
        }
    }

    /// How many tensors there are.
    #[inline]
    pub fn len(&self) -> usize {
        match self.listing {
            Listing::Safetensors(file) => file.tensors.len(),
            Listing::Npy(_) => 1,
        }
    }

    /// Whether there is no tensor.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The row of the tensor with this name.
    pub fn find(&self, name: &str) -> Result<usize> {
        let row = match self.listing {
            Listing::Safetensors(file) => file.find(file.tensors, name),
            Listing::Npy(_) => name.is_empty().then_some(0),
        };
        row.ok_or_else(|| self.blame(error!(NotFound, "there is no tensor \"{}\"", name)))
    }

    /// The name of a row's tensor; empty in an .npy file.
    pub fn name(&self, row: usize) -> Result<Text<'a>> {
        match self.listing {
            Listing::Safetensors(file) if row < self.len() => Ok(file.name(&file.tensors[row])),
            _ => self.entry(row).map(|entry| entry.name),
        }
    }

    /// A row's tensor. It fails past the last row, and for a rank above [`MAX_RANK`](crate::MAX_RANK).
    pub fn entry(&self, row: usize) -> Result<Entry<'a>> {
        let entry = match self.listing {
            Listing::Safetensors(file) => file.tensors.get(row).map(|slot| file.entry(slot)),
            Listing::Npy(entry) => (row == 0).then_some(Ok(*entry)),
        };
        entry.unwrap_or_else(|| Err(no_row(row, self.len()))).map_err(|error| self.blame(error))
    }

    /// How many pairs of metadata there are.
    pub fn metadata_len(&self) -> usize {
        match self.listing {
            Listing::Safetensors(file) => file.metadata.len(),
            Listing::Npy(_) => 0,
        }
    }

    /// The key of a row of the metadata.
    pub fn metadata_key(&self, row: usize) -> Result<Text<'a>> {
        match self.listing {
            Listing::Safetensors(file) if row < file.metadata.len() => Ok(file.name(&file.metadata[row])),
            _ => Err(self.blame(no_row(row, self.metadata_len()))),
        }
    }

    /// The value that the metadata has for this key.
    pub fn metadata(&self, key: &str) -> Result<Text<'a>> {
        let value = match self.listing {
            Listing::Safetensors(file) => file.value_of(key),
            Listing::Npy(_) => None,
        };
        value.ok_or_else(|| self.blame(error!(NotFound, "there is no metadata \"{}\"", key)))
    }

    /// Adds the file's path to an error. Bare metal has no paths.
    #[inline]
    fn blame(&self, error: Error) -> Error {
        if cfg!(target_os = "none") { error } else { error.in_file(self.path) }
    }
}

fn no_row(row: usize, rows: usize) -> Error {
    error!(Argument, "there is no row {} among {}", row, rows)
}

impl Engine<'_> {
    /// What an open file holds.
    pub fn directory(&self, file: FileId) -> Result<Directory<'_>> {
        let OpenFile { listing, path, .. } = self.object(HandleKind::File, file.0)?;
        Ok(Directory { listing, path })
    }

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
        let tensor = self.tensor_over(file, data, &layout, swap)?;
        self.keep_if(tensor, |engine| engine.freeze(tensor))
    }

    /// Makes a file's handle stale. Tensors that were loaded from it stay valid.
    pub fn close_file(&mut self, file: FileId) -> Result<()> {
        self.release_object::<OpenFile>(HandleKind::File, file.0)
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
