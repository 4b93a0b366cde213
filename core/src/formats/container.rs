//! Files that hold or name other files: .npz archives and sharded models.
//!
//! Reading them takes a heap, so the hosted crate does it. This is what it implements, and the parts
//! of our readers that it calls.

use super::open::Listing;
use super::safetensors::Parts;
use super::{Directory, Entry, Format, Text, json::Json};
use crate::engine::Engine;
use crate::{Result, ensure, error};

/// Has a value only where there is a hosted crate, so that firmware links no code for containers.
#[cfg(not(target_os = "none"))]
pub(super) type Hosted = ();
#[cfg(target_os = "none")]
pub(super) type Hosted = core::convert::Infallible;
pub(super) const HOSTED: Option<Hosted> = cfg_select! { target_os = "none" => None, _ => Some(()) };

/// Distinct names, in rows that count from 0.
pub trait Names {
    /// How many there are.
    fn count(&self) -> usize;
    /// The name in a row below the count.
    fn name(&self, row: usize) -> &str;
    /// The row that has this name.
    fn find(&self, name: &str) -> Option<usize>;
}

/// An open container. Rows are below their counts, and errors name the file that they are about.
pub trait Container: Sync + core::panic::RefUnwindSafe {
    /// The file's format.
    fn format(&self) -> Format;
    /// The names of the tensors.
    fn tensors(&self) -> &dyn Names;
    /// The keys of the metadata.
    fn metadata(&self) -> &dyn Names;
    /// The value in a row of the metadata.
    fn metadata_value(&self, row: usize) -> &str;
    /// A row's tensor. A compressed one has no data.
    fn entry(&self, row: usize) -> Result<Entry<'_>>;
    /// Verifies a row's checksum, if it has one. If it is compressed, fills `out` with its data.
    fn unpack(&self, row: usize, out: &mut [u8]) -> Result<()>;
}

impl<'a> Entry<'a> {
    /// The elements' bytes, as the file has them.
    #[doc(hidden)]
    pub fn data(&self) -> &'a [u8] {
        self.data
    }

    /// The same type, shape and order of elements, borrowing these instead.
    #[doc(hidden)]
    pub fn with_borrows<'b>(&self, name: &'b str, type_name: &'b str, data: &'b [u8]) -> Entry<'b> {
        let Self { dtype, shape, column_major, big_endian, .. } = *self;
        Entry { name: name.into(), type_name: type_name.into(), dtype, shape, data, column_major, big_endian }
    }
}

impl Engine<'_> {
    /// Checks a safetensors file as opening it does, and shows its directory to `f`.
    pub fn inspect_safetensors(
        &mut self,
        file: &[u8],
        f: &mut dyn FnMut(Directory<'_>) -> Result<()>,
    ) -> Result<()> {
        let parts = Parts::split(file)?;
        let counts = parts.scan(&mut [], 0)?;
        self.with_slots(counts.tensors + counts.metadata, &mut |slots| {
            f(Directory { listing: &Listing::Safetensors(parts.index(counts, slots)?), path: "" })
        })
    }
}

/// Gives `f` each tensor's name and its shard's, from the JSON of a sharded model's index.
pub fn read_weight_map(index: &str, f: &mut dyn FnMut(Text<'_>, Text<'_>)) -> Result<()> {
    let (mut json, mut found) = (Json::new(index, 0), false);
    let mut walk = || {
        json.open("{")?;
        while json.more("}")? {
            if json.key()? != "weight_map" {
                json.skip()?;
                continue;
            }
            found = true;
            json.open("{")?;
            while json.more("}")? {
                f(json.key()?, json.string()?);
            }
        }
        if json.peek().is_some() { Err(json.expected("its end")) } else { Ok(()) }
    };
    if let Err(error) = walk() {
        ensure!(error.status() == crate::Status::Format, Limit, "the JSON nests deeper than the limit of 32");
        let (read, rest) = index.as_bytes().split_at_checked(json.position()).unwrap_or_default();
        ensure!(!rest.is_empty(), Format, "the JSON text is cut off after {} bytes", read.len());
        let line = read.split(|&byte| byte == b'\n').count();
        return Err(error!(Format, "line {} of this text is not valid in the JSON index of a model", line));
    }
    ensure!(found, Format, "this JSON text has no \"weight_map\", so it is no index of shards");
    Ok(())
}
