//! Tensor files, safetensors and .npy, read and written without a heap.
//!
//! A reader borrows the file's bytes, whether they lie in flash or are mapped. The header is checked
//! once, when the file is opened; only an index of it is kept, in the context's pool.

mod container;
mod directory;
mod index;
mod json;
mod load;
mod npy;
mod open;
mod safetensors;
mod save;
mod sniff;
mod text;

pub use container::{Container, Names, read_weight_map};
pub use directory::Directory;
pub use npy::{NPY_HEAD_BYTES, describe_npy};
pub use open::{FileId, Keeper};
pub use save::{Contents, Format, Named, Sink};
pub use text::Text;

use crate::{DType, Error, Shape, error};
use container::HOSTED;

const _: () = assert!(cfg!(target_endian = "little"), "files are used in place, so little-endian only");

/// The most bytes in a file's header.
pub const MAX_HEADER_BYTES: usize = 100_000_000;

/// The most tensors and metadata pairs, together, in one file.
pub const MAX_ENTRIES: usize = 1_000_000;

/// One tensor of a file.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// Its name; empty in an .npy file.
    pub name: Text<'a>,
    /// Its element type, or `None` for one that this library lacks.
    pub dtype: Option<DType>,
    /// Its element type as the file spells it, such as `F8_E4M3` or `<f4`.
    pub type_name: Text<'a>,
    /// Its shape.
    pub shape: Shape,
    /// Empty if it is compressed.
    data: &'a [u8],
    column_major: bool,
    big_endian: bool,
}

impl Entry<'_> {
    /// The bytes that its elements take; 0 for a type that this library lacks in an .npz archive.
    pub fn size_bytes(&self) -> usize {
        match self.dtype {
            Some(dtype) if HOSTED.is_some() => npy::size_bytes(dtype, &self.shape).unwrap_or(0),
            _ => self.data.len(),
        }
    }
}

impl core::fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "Entry({:?}, {} {:?})", self.name, self.type_name, self.shape)
    }
}

#[cold]
fn cut_off(have_bytes: usize, needed_bytes: usize) -> Error {
    error!(Format, "the file is cut off: it has {} bytes of at least {}", have_bytes, needed_bytes)
}

/// The decimal number that `text` starts with (`usize::MAX` if it is larger), and what follows it.
#[inline(never)]
fn leading_number(mut text: &[u8]) -> (usize, &[u8]) {
    let mut number = 0usize;
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        (number, text) = (number.saturating_mul(10).saturating_add(usize::from(digit - b'0')), rest);
    }
    (number, text)
}
