//! The numbers in a FlexBuffers map, which is how most custom ops hold their options.
//!
//! ```text
//! ... | keys' offset | keys' width | count | values ... | a type for each ... | offset of values | type | width
//! ```
//! An offset counts backwards from where it is stored. A type has the log2 of a width in its lowest two bits.

use crate::graph::Attribute;

const MAP: u8 = 9;
const MOST_ENTRIES: usize = 256;
const MOST_KEY_BYTES: usize = 256;

fn unsigned(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    let mut word = [0; 8];
    word.get_mut(..width).filter(|_| width > 0)?.copy_from_slice(bytes.get(at..)?.get(..width)?);
    Some(u64::from_le_bytes(word))
}

fn follow(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    at.checked_sub(unsigned(bytes, at, width)?.try_into().ok()?)
}

/// `None` if the bytes are no such map. Entries that are not numbers are left out.
pub fn numbers(bytes: &[u8]) -> Option<Vec<(String, Attribute)>> {
    let (before, &[root_type, root_width]) =
        bytes.split_last_chunk().filter(|(_, [root_type, _])| root_type >> 2 == MAP)?;
    let (values, width) = (
        follow(bytes, before.len().checked_sub(root_width.into())?, root_width.into())?,
        1 << (root_type & 3),
    );
    let header = values.checked_sub(3 * width)?;
    let (keys, key_width) =
        (follow(bytes, header, width)?, usize::from(unsigned(bytes, header + width, width)? as u8));
    let count = usize::try_from(unsigned(bytes, header + 2 * width, width)?)
        .ok()
        .filter(|&count| count <= MOST_ENTRIES)?;
    let mut entries = Vec::new();
    for at in 0..count {
        let key = bytes.get(follow(bytes, keys + at * key_width, key_width)?..)?;
        let key = std::ffi::CStr::from_bytes_until_nul(&key[..key.len().min(MOST_KEY_BYTES)]).ok()?;
        let (bits, unused_bits) = (unsigned(bytes, values + at * width, width)?, 64 - 8 * width);
        let value = match (bytes.get(values + count * width + at)? >> 2, width) {
            (1, _) => Attribute::Integers(vec![(bits << unused_bits).cast_signed() >> unused_bits]),
            (2 | 26, _) => Attribute::Integers(vec![bits.cast_signed()]),
            (3, 4) => Attribute::Floats(vec![f32::from_bits(bits as u32)]),
            (3, 8) => Attribute::Floats(vec![f64::from_bits(bits) as f32]),
            _ => continue,
        };
        entries.push((key.to_string_lossy().into_owned(), value));
    }
    Some(entries)
}
