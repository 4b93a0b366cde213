//! The tensors of an open .npz archive or sharded model, as core's [`Container`].

use super::Bytes;
use super::npz::Zipped;
use libtensor_core::formats::{Container, Entry, Format, MAX_ENTRIES, Names};
use libtensor_core::{Result, ensure};
use std::collections::HashMap;
use std::ops::Range;

/// Values by name, in the order in which the names first came.
pub struct Table<T> {
    pub rows: Vec<(String, T)>,
    row_of: HashMap<String, usize>,
}

impl<T> Table<T> {
    pub fn new() -> Self {
        Self { rows: Vec::new(), row_of: HashMap::new() }
    }

    /// Returns the name's row. A name that comes again takes the later value, as in Python.
    pub fn insert(&mut self, name: String, value: T) -> Result<usize> {
        if let Some(row) = self.find(&name) {
            self.rows[row].1 = value;
            return Ok(row);
        }
        let row = self.rows.len();
        ensure!(row < MAX_ENTRIES, Limit, "the file has more entries than the limit of {}", MAX_ENTRIES);
        let room = self.rows.try_reserve(1).and_then(|()| self.row_of.try_reserve(1));
        ensure!(room.is_ok(), Memory, "there is no memory to list more than {} entries", row);
        self.row_of.insert(name.clone(), row);
        self.rows.push((name, value));
        Ok(row)
    }
}

impl<T> Names for Table<T> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn name(&self, row: usize) -> &str {
        &self.rows[row].0
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.row_of.get(name).copied()
    }
}

/// One tensor, and where its bytes are.
pub struct Member {
    entry: Entry<'static>,
    type_name: String,
    file: usize,
    /// Empty if it is compressed.
    data: Range<usize>,
    zipped: Option<Zipped>,
}

impl Member {
    /// `file` is a place in [`Members::files`], and `data` a range of that file.
    pub fn new(entry: &Entry<'_>, file: usize, data: Range<usize>, zipped: Option<Zipped>) -> Self {
        let type_name = entry.type_name.to_string();
        Self { entry: entry.with_borrows("", "", &[]), type_name, file, data, zipped }
    }
}

/// Where `part`, which is empty or a slice of `whole`, lies in it.
pub fn range_in(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = if part.is_empty() { 0 } else { part.as_ptr().addr() - whole.as_ptr().addr() };
    start..start + part.len()
}

pub struct Members {
    pub format: Format,
    /// The archive, or the shards.
    pub files: Vec<Bytes>,
    /// A tensor that cannot be described keeps its error, and the others still load.
    pub tensors: Table<Result<Member>>,
    pub metadata: Table<String>,
}

impl Members {
    fn member(&self, row: usize) -> Result<(&Member, &[u8])> {
        let member = self.tensors.rows[row].1.as_ref().map_err(|error| *error)?;
        Ok((member, (*self.files[member.file]).as_ref()))
    }
}

impl Container for Members {
    fn format(&self) -> Format {
        self.format
    }

    fn tensors(&self) -> &dyn Names {
        &self.tensors
    }

    fn metadata(&self) -> &dyn Names {
        &self.metadata
    }

    fn metadata_value(&self, row: usize) -> &str {
        &self.metadata.rows[row].1
    }

    fn entry(&self, row: usize) -> Result<Entry<'_>> {
        let (member, file) = self.member(row)?;
        Ok(member.entry.with_borrows(self.tensors.name(row), &member.type_name, &file[member.data.clone()]))
    }

    fn unpack(&self, row: usize, out: &mut [u8]) -> Result<()> {
        let (member, file) = self.member(row)?;
        member.zipped.as_ref().map_or(Ok(()), |zipped| zipped.unpack(file, out))
    }
}
