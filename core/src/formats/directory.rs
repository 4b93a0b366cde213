//! What an open file lists: its tensors and its metadata.

use super::open::{Listing, OpenFile};
use super::{Entry, FileId, Format, Text};
use crate::engine::{Engine, HandleKind};
use crate::{Error, Result, error};

/// What an open file holds. Rows count from 0, in the order of the file's header.
#[derive(Clone, Copy)]
pub struct Directory<'a> {
    pub(super) listing: &'a Listing<'a>,
    pub(super) path: &'a str,
}

impl<'a> Directory<'a> {
    /// The file's format.
    pub fn format(&self) -> Format {
        match self.listing {
            Listing::Safetensors(_) => Format::Safetensors,
            Listing::Npy(_) => Format::Npy,
            Listing::Container(file, _) => file.format(),
        }
    }

    /// How many tensors there are.
    #[inline]
    pub fn len(&self) -> usize {
        match self.listing {
            Listing::Safetensors(file) => file.tensors.len(),
            Listing::Npy(_) => 1,
            Listing::Container(file, _) => file.tensors().count(),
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
            Listing::Container(file, _) => file.tensors().find(name),
        };
        row.ok_or_else(|| self.blame(error!(NotFound, "there is no tensor \"{}\"", name)))
    }

    /// The name of a row's tensor; empty in an .npy file.
    pub fn name(&self, row: usize) -> Result<Text<'a>> {
        match self.listing {
            Listing::Safetensors(file) if row < self.len() => Ok(file.name(&file.tensors[row])),
            Listing::Container(file, _) if row < self.len() => Ok(file.tensors().name(row).into()),
            _ => self.entry(row).map(|entry| entry.name),
        }
    }

    /// A row's tensor. It fails past the last row, for a rank above [`MAX_RANK`](crate::MAX_RANK), and
    /// for an array of an .npz archive that is structured or whose header is damaged.
    pub fn entry(&self, row: usize) -> Result<Entry<'a>> {
        let entry = match self.listing {
            Listing::Safetensors(file) => file.tensors.get(row).map(|slot| file.entry(slot)),
            Listing::Npy(entry) => (row == 0).then_some(Ok(*entry)),
            Listing::Container(file, _) if row < self.len() => return file.entry(row),
            Listing::Container(..) => None,
        };
        entry.unwrap_or_else(|| Err(no_row(row, self.len()))).map_err(|error| self.blame(error))
    }

    /// How many pairs of metadata there are.
    pub fn metadata_len(&self) -> usize {
        match self.listing {
            Listing::Safetensors(file) => file.metadata.len(),
            Listing::Npy(_) => 0,
            Listing::Container(file, _) => file.metadata().count(),
        }
    }

    /// The key of a row of the metadata.
    pub fn metadata_key(&self, row: usize) -> Result<Text<'a>> {
        match self.listing {
            Listing::Safetensors(file) if row < file.metadata.len() => Ok(file.name(&file.metadata[row])),
            Listing::Container(file, _) if row < self.metadata_len() => Ok(file.metadata().name(row).into()),
            _ => Err(self.blame(no_row(row, self.metadata_len()))),
        }
    }

    /// The value that the metadata has for this key.
    pub fn metadata(&self, key: &str) -> Result<Text<'a>> {
        let value = match self.listing {
            Listing::Safetensors(file) => file.value_of(key),
            Listing::Npy(_) => None,
            Listing::Container(file, _) => {
                file.metadata().find(key).map(|row| file.metadata_value(row).into())
            }
        };
        value.ok_or_else(|| self.blame(error!(NotFound, "there is no metadata \"{}\"", key)))
    }

    /// Adds the file's path to an error. Bare metal has no paths.
    #[inline]
    pub(super) fn blame(&self, error: Error) -> Error {
        error.in_file(self.path)
    }
}

impl core::fmt::Debug for Directory<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_list().entries((0..self.len()).filter_map(|row| self.name(row).ok())).finish()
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
}
