//! Writing safetensors.
//!
//! The header lists the tensors in the caller's order. Their data goes widest type first, after a
//! header padded to 8 bytes, so that each tensor is aligned and can be used in place.

use super::METADATA_KEY;
use crate::engine::Engine;
use crate::formats::index::{self, Slot};
use crate::formats::save::{self, Contents, Named, Sink, write_numbers, write_spaces};
use crate::formats::{MAX_ENTRIES, MAX_HEADER_BYTES, Text};
use crate::{Layout, Result, ensure};

/// How many sizes of element there are: 8, 4, 2 and 1 bytes.
const WIDTHS: usize = 4;

/// Where the parts of a file go.
pub struct Sizes {
    pub file_bytes: usize,
    json_bytes: usize,
    /// Where the data of each width starts.
    starts: [usize; WIDTHS],
}

/// Which of the [`WIDTHS`] a tensor's elements have, widest first.
fn width_of(layout: &Layout) -> usize {
    (WIDTHS - 1).saturating_sub(layout.dtype.size_bytes().trailing_zeros() as usize)
}

pub fn measure(engine: &Engine<'_>, contents: &Contents<'_>) -> Result<Sizes> {
    let entries = contents.tensors.len.saturating_add(contents.metadata.len);
    ensure!(entries <= MAX_ENTRIES, Limit, "{} entries are above the limit of {}", entries, MAX_ENTRIES);
    let (mut starts, mut data_bytes) = ([0usize; WIDTHS], 0usize);
    for row in 0..contents.tensors.len {
        let (name, tensor) = (contents.tensors.get)(row)?;
        let layout = engine.layout(tensor)?;
        let dtype = layout.dtype;
        ensure!(name != METADATA_KEY, Argument, "the name \"{}\" is reserved", name);
        ensure!(!dtype.is_block(), DType, "safetensors has no {}; cast \"{}\" first", dtype, name);
        for start in starts.iter_mut().skip(width_of(layout) + 1).chain([&mut data_bytes]) {
            *start = start.saturating_add(layout.size_bytes());
        }
    }
    ensure!(data_bytes <= isize::MAX as usize, Limit, "the file is too large to address");
    let json_bytes = save::measure(&|sink| json(engine, contents, starts, sink))?;
    let fits = json_bytes <= MAX_HEADER_BYTES;
    ensure!(fits, Limit, "the header has {} bytes; the limit is {}", json_bytes, MAX_HEADER_BYTES);
    Ok(Sizes { file_bytes: 8 + json_bytes.next_multiple_of(8) + data_bytes, json_bytes, starts })
}

pub fn write(engine: &mut Engine<'_>, contents: &Contents<'_>, sink: &mut Sink<'_>) -> Result<()> {
    let Sizes { json_bytes, starts, .. } = measure(engine, contents)?;
    check_names(engine, &contents.tensors)?;
    check_names(engine, &contents.metadata)?;
    let header_bytes = json_bytes.next_multiple_of(8);
    sink(&(header_bytes as u64).to_le_bytes())?;
    json(engine, contents, starts, sink)?;
    write_spaces(header_bytes - json_bytes, sink)?;
    for width in 0..WIDTHS {
        for row in 0..contents.tensors.len {
            let tensor = (contents.tensors.get)(row)?.1;
            if width_of(engine.layout(tensor)?) == width {
                engine.read_with(tensor, sink)?;
            }
        }
    }
    Ok(())
}

/// Refuses a name that comes twice, since readers would drop one of the two or the whole file.
fn check_names<T>(engine: &mut Engine<'_>, list: &Named<'_, T>) -> Result<()> {
    if list.len < 2 {
        return Ok(());
    }
    engine.with_slots(list.len, &mut |slots: &mut [Slot]| {
        slots.iter_mut().enumerate().for_each(|(row, slot)| slot.position = row);
        index::build(slots, &|row| (list.get)(row).map_or(Text::default(), |(name, _)| name.into()))
    })
}

fn json(
    engine: &Engine<'_>,
    contents: &Contents<'_>,
    mut offsets: [usize; WIDTHS],
    sink: &mut Sink<'_>,
) -> Result<()> {
    let Contents { tensors, metadata, .. } = contents;
    sink(b"{")?;
    for row in 0..metadata.len {
        let (key, value) = (metadata.get)(row)?;
        sink(if row == 0 { crate::short_text!("\"__metadata__\":{").as_bytes() } else { b"," })?;
        string(key, sink)?;
        sink(b":")?;
        string(value, sink)?;
        if row + 1 == metadata.len {
            sink(b"}")?;
        }
    }
    for row in 0..tensors.len {
        let (name, tensor) = (tensors.get)(row)?;
        let layout = engine.layout(tensor)?;
        if row + metadata.len > 0 {
            sink(b",")?;
        }
        string(name, sink)?;
        sink(b":{\"dtype\":\"")?;
        layout.dtype.name().bytes().try_for_each(|letter| sink(&[letter.to_ascii_uppercase()]))?;
        sink(b"\",\"shape\":[")?;
        write_numbers(layout.shape(), b",", sink)?;
        sink(b"],\"data_offsets\":[")?;
        let offset = &mut offsets[width_of(layout) % WIDTHS];
        let start = core::mem::replace(offset, offset.saturating_add(layout.size_bytes()));
        write_numbers(&[start, *offset], b",", sink)?;
        sink(b"]}")?;
    }
    sink(b"}")
}

fn string(text: &str, sink: &mut Sink<'_>) -> Result<()> {
    let special = |byte: &u8| matches!(byte, b'"' | b'\\' | ..0x20);
    let hex = |digit: u8| char::from_digit(u32::from(digit & 15), 16).map_or(b'0', |digit| digit as u8);
    sink(b"\"")?;
    for piece in text.as_bytes().split_inclusive(special) {
        match *piece {
            [ref plain @ .., last] if special(&last) => {
                if !plain.is_empty() {
                    sink(plain)?;
                }
                match last {
                    ..0x20 => sink(&[b'\\', b'u', b'0', b'0', hex(last >> 4), hex(last)])?,
                    _ => sink(&[b'\\', last])?,
                }
            }
            _ => sink(piece)?,
        }
    }
    sink(b"\"")
}
