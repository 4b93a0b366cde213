//! Writing .npy: version 1.0, little-endian, row-major.

use super::{NPY_MAGIC, TYPES};
use crate::formats::save::{self, Sink, write_numbers, write_spaces};
use crate::{Layout, Result, error};

/// The magic string, the version and the header's length.
const PREFIX_BYTES: usize = 10;

/// The data starts at a multiple of this, as in NumPy's own files.
const ALIGN_BYTES: usize = 64;

/// The size of the whole file.
pub fn measure(layout: &Layout) -> Result<usize> {
    Ok(save::measure(&|sink| header(layout, sink))?.saturating_add(layout.size_bytes()))
}

/// Writes all that comes before the data.
pub fn header(layout: &Layout, sink: &mut Sink<'_>) -> Result<()> {
    let text_bytes = save::measure(&|sink| dictionary(layout, sink))?;
    let header_bytes = (PREFIX_BYTES + text_bytes + 1).next_multiple_of(ALIGN_BYTES) - PREFIX_BYTES;
    sink(NPY_MAGIC)?;
    sink(&[1, 0])?;
    sink(&(header_bytes as u16).to_le_bytes())?;
    dictionary(layout, sink)?;
    write_spaces(header_bytes - text_bytes - 1, sink)?;
    sink(b"\n")
}

fn dictionary(layout: &Layout, sink: &mut Sink<'_>) -> Result<()> {
    let Some((dtype, code)) = TYPES.iter().find(|(dtype, _)| *dtype == layout.dtype) else {
        return Err(error!(DType, ".npy has no {}; cast the tensor to f32 first", layout.dtype));
    };
    sink(if dtype.size_bytes() == 1 { b"{'descr': '|" } else { b"{'descr': '<" })?;
    sink(code.as_bytes())?;
    sink(b"', 'fortran_order': False, 'shape': (")?;
    write_numbers(layout.shape(), b", ", sink)?;
    sink(if layout.rank() == 1 { b",), }" } else { b"), }" })
}
