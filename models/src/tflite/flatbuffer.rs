//! A FlatBuffers table whose fields are looked up by slot. Every access is checked.

use crate::Result;
use crate::error::{Error, error};
use crate::limits::Budget;
use planus::errors::ErrorKind;
use planus::{SliceWithStartOffset, TableRead, Vector, VectorRead, VectorReadInner, table_reader};

fn damaged<E>(_: E) -> Error {
    error!(Format, "the file is cut off or damaged")
}

#[derive(Clone, Copy)]
pub struct Table<'a>(table_reader::Table<'a>);

impl<'a> TableRead<'a> for Table<'a> {
    fn from_buffer(buffer: SliceWithStartOffset<'a>, offset: usize) -> Result<Self, ErrorKind> {
        table_reader::Table::from_buffer(buffer, offset).map(Self)
    }
}

impl<'a> VectorReadInner<'a> for Table<'a> {
    type Error = planus::Error;
    const STRIDE: usize = 4;

    unsafe fn from_buffer(buffer: SliceWithStartOffset<'a>, offset: usize) -> planus::Result<Self> {
        TableRead::from_buffer(buffer, offset).map_err(|kind| kind.with_error_location("", "", offset))
    }
}

impl<'a> Table<'a> {
    pub fn root(buffer: &'a [u8]) -> Result<Self> {
        TableRead::from_buffer(SliceWithStartOffset { buffer, offset_from_start: 0 }, 0).map_err(damaged)
    }

    /// A scalar or a table, unless it is left out.
    pub fn get<T: TableRead<'a>>(&self, slot: usize) -> Result<Option<T>> {
        self.0.access(slot, "", "").map_err(damaged)
    }

    /// A scalar whose default is 0.
    pub fn scalar<T: TableRead<'a> + Default>(&self, slot: usize) -> Result<T> {
        Ok(self.get(slot)?.unwrap_or_default())
    }

    /// A text or a list of bytes.
    pub fn bytes(&self, slot: usize) -> Result<&'a [u8]> {
        self.scalar(slot)
    }

    /// A list of scalars; empty if it is left out.
    pub fn list<T: VectorRead<'a> + Into<U> + 'a, U>(
        &self,
        slot: usize,
        budget: &mut Budget,
    ) -> Result<Vec<U>> {
        let mut list = Vec::new();
        for item in self.get::<Vector<T>>(slot)?.into_iter().flatten() {
            budget.push(&mut list, item.into())?;
        }
        Ok(list)
    }

    pub fn tables(&self, slot: usize, budget: &mut Budget) -> Result<Vec<Self>> {
        self.list::<planus::Result<Self>, planus::Result<Self>>(slot, budget)?
            .into_iter()
            .map(|table| table.map_err(damaged))
            .collect()
    }
}
