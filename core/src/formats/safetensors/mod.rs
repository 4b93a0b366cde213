//! Reading safetensors: a length, a JSON header of that length, and the tensors' bytes.

pub(super) mod write;

use super::index::{self, Slot};
use super::json::Json;
use super::{Entry, MAX_ENTRIES, MAX_HEADER_BYTES, Text, sniff};
use crate::{DType, MAX_RANK, Result, Shape, ensure, error};
use core::ops::Range;

const METADATA_KEY: &str = "__metadata__";

/// The two parts of a file.
#[derive(Clone, Copy)]
pub(super) struct Parts<'a> {
    header: &'a str,
    data: &'a [u8],
}

/// How many members of each kind a header has.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub tensors: usize,
    pub metadata: usize,
}

/// A file whose header has been checked and indexed.
#[derive(Clone, Copy)]
pub(super) struct Safetensors<'a> {
    parts: Parts<'a>,
    pub tensors: &'a [Slot],
    pub metadata: &'a [Slot],
}

/// What the header says of one tensor.
#[derive(Default)]
struct Record<'a> {
    type_name: Text<'a>,
    dims: [usize; MAX_RANK],
    rank: usize,
    /// `usize::MAX` if it overflows.
    elements: usize,
    bytes: Range<usize>,
}

impl<'a> Parts<'a> {
    pub fn split(file: &'a [u8]) -> Result<Self> {
        let Some((len, rest)) = file.split_first_chunk() else { return Err(sniff::mistaken(file)) };
        let len = u64::from_le_bytes(*len);
        if len > MAX_HEADER_BYTES as u64 {
            let json = len <= u32::MAX.into() && rest.starts_with(b"{");
            ensure!(!json, Limit, "the header has {} bytes; the limit is {}", len as usize, MAX_HEADER_BYTES);
            return Err(sniff::mistaken(file));
        }
        let Some((header, data)) = rest.split_at_checked(len as usize) else {
            return Err(super::cut_off(file.len(), len as usize + 8));
        };
        let header = str::from_utf8(header).map_err(|_| error!(Format, "the header is not UTF-8"))?;
        Ok(Self { header, data })
    }

    /// Checks the header's syntax and each tensor's size, and counts the members. Where `slots` has
    /// room, it notes the tensors from its start and the metadata from `first_metadata`.
    #[inline(never)]
    pub fn scan(&self, slots: &mut [Slot], first_metadata: usize) -> Result<Counts> {
        let (mut counts, mut seen_metadata) = (Counts::default(), false);
        let mut note = |row: usize, position, pair| {
            ensure!(row < MAX_ENTRIES, Limit, "the file has more entries than the limit of {}", MAX_ENTRIES);
            if let Some(slot) = slots.get_mut(row) {
                *slot = Slot { position, pair };
            }
            Ok(())
        };
        let mut json = Json::new(self.header, 0);
        json.open("{")?;
        while json.more("}")? {
            let (position, name) = (json.position(), json.key()?);
            if name != METADATA_KEY {
                let record = Record::parse(&mut json)?;
                record.check(name)?;
                note(counts.tensors, position, (record.bytes.start, record.bytes.end))?;
                counts.tensors += 1;
                continue;
            }
            ensure!(!seen_metadata, Format, "the name \"{}\" comes twice", name);
            seen_metadata = true;
            if !json.accept("null") {
                json.open("{")?;
                while json.more("}")? {
                    note(first_metadata + counts.metadata, json.position(), (0, 0))?;
                    json.key()?;
                    json.string()?;
                    counts.metadata += 1;
                }
            }
        }
        if json.peek().is_some() { Err(json.expected("its end")) } else { Ok(counts) }
    }

    /// Checks the file as a whole and indexes it, in one slot for each member that `scan` counted.
    pub fn index(self, counts: Counts, slots: &'a mut [Slot]) -> Result<Safetensors<'a>> {
        self.scan(slots, counts.tensors)?;
        let (tensors, metadata) = slots.split_at_mut_checked(counts.tensors).unwrap_or_default();
        if !tensors.is_sorted_by_key(|slot| slot.pair) {
            index::sort(tensors, &|a, b| a < b);
        }
        let mut end = 0;
        for slot in &*tensors {
            ensure!(slot.pair.0 == end, Format, "the data offsets overlap or leave a gap at byte {}", end);
            end = slot.pair.1;
        }
        let (before, have) = (self.header.len() + 8, self.data.len());
        if end > have {
            return Err(super::cut_off(before + have, before.saturating_add(end)));
        }
        ensure!(end == have, Format, "{} stray bytes follow the last tensor's data offsets", have - end);
        index::build(tensors, &|position| self.name_at(position))?;
        index::build(metadata, &|position| self.name_at(position))?;
        Ok(Safetensors { parts: self, tensors, metadata })
    }

    #[inline(never)]
    fn name_at(&self, position: usize) -> Text<'a> {
        Json::new(self.header, position).string().unwrap_or_default()
    }
}

impl<'a> Safetensors<'a> {
    /// The row of `slots`, which are this file's tensors or its metadata, that has this name.
    pub fn find(&self, slots: &[Slot], name: &str) -> Option<usize> {
        index::find(slots, &|position| self.parts.name_at(position), name)
    }

    pub fn entry(&self, slot: &Slot) -> Result<Entry<'a>> {
        let mut json = Json::new(self.parts.header, slot.position);
        let name = json.key()?;
        let Record { type_name, dims, rank, bytes, .. } = Record::parse(&mut json)?;
        let Some(dims) = dims.get(..rank) else {
            return Err(error!(Shape, "\"{}\" has rank {}, above the limit of 6", name, rank));
        };
        let data = self.parts.data.get(bytes).unwrap_or(&[]);
        let (dtype, shape) = (dtype_named(type_name), Shape::new(dims)?);
        Ok(Entry { name, type_name, dtype, shape, data, column_major: false, big_endian: false })
    }

    pub fn name(&self, slot: &Slot) -> Text<'a> {
        self.parts.name_at(slot.position)
    }

    pub fn value_of(&self, key: &str) -> Option<Text<'a>> {
        let slot = self.metadata.get(self.find(self.metadata, key)?)?;
        let mut json = Json::new(self.parts.header, slot.position);
        json.key().and_then(|_| json.string()).ok()
    }
}

impl<'a> Record<'a> {
    #[inline(never)]
    fn parse(json: &mut Json<'a>) -> Result<Self> {
        const FIELDS: [&str; 3] = ["dtype", "shape", "data_offsets"];
        let (mut record, mut seen) = (Self { elements: 1, ..Self::default() }, [0usize; 3]);
        json.open("{")?;
        while json.more("}")? {
            let key = json.key()?;
            let field = FIELDS.iter().position(|field| key == *field);
            match field {
                Some(0) => record.type_name = json.string()?,
                Some(1) => record.parse_shape(json)?,
                Some(_) => {
                    json.expect("[")?;
                    record.bytes.start = json.count()?;
                    json.expect(",")?;
                    record.bytes.end = json.count()?;
                    json.expect("]")?;
                }
                None => json.skip()?,
            }
            if let Some(times) = field.and_then(|field| seen.get_mut(field)) {
                *times += 1;
            }
        }
        match FIELDS.iter().zip(seen).find(|(_, times)| *times != 1) {
            Some((field, _)) => {
                Err(error!(Format, "the entry before byte {} needs one \"{}\"", json.position(), *field))
            }
            None => Ok(record),
        }
    }

    fn parse_shape(&mut self, json: &mut Json<'_>) -> Result<()> {
        json.open("[")?;
        while json.more("]")? {
            let size = json.count()?;
            if let Some(dim) = self.dims.get_mut(self.rank) {
                *dim = size;
            }
            // An overflow stays one, even if a later axis is empty.
            let overflows = size == usize::MAX || self.elements == usize::MAX;
            self.elements = if overflows { usize::MAX } else { self.elements.saturating_mul(size) };
            self.rank += 1;
        }
        Ok(())
    }

    fn check(&self, name: Text<'_>) -> Result<()> {
        let Some(bits) = bits_of(self.type_name) else {
            return Err(error!(Format, "\"{}\" has the unknown dtype \"{}\"", name, self.type_name));
        };
        let bits = (self.elements as u64).saturating_mul(bits.into());
        let fits = self.elements < usize::MAX && bits < u64::MAX && bits / 8 <= isize::MAX as u64;
        ensure!(fits, Format, "the shape of \"{}\" overflows: it is too large to address", name);
        let (Range { start, end }, needed) = (self.bytes.clone(), (bits / 8) as usize);
        ensure!(
            end.checked_sub(start) == Some(needed) && bits.is_multiple_of(8),
            Format,
            "data offsets {} disagree with the {} bytes that the shape of \"{}\" needs",
            [start, end].as_slice(),
            needed,
            name
        );
        Ok(())
    }
}

/// The format spells our types as we do, in capitals.
#[inline(never)]
fn dtype_named(name: Text<'_>) -> Option<DType> {
    let spelled = |dtype: &DType| name.bytes().eq(dtype.name().bytes().map(|b| b.to_ascii_uppercase()));
    DType::ALL.iter().rev().copied().filter(|dtype| !dtype.is_block()).find(spelled)
}

/// The bits in one element. The types that we lack tell theirs by name: `F8_E4M3`, `F4`, `C64`.
fn bits_of(name: Text<'_>) -> Option<u8> {
    if let Some(dtype) = dtype_named(name) {
        return Some(dtype.size_bytes() as u8 * 8);
    }
    let [b'F' | b'I' | b'U' | b'C', rest @ ..] = name.as_str()?.as_bytes() else { return None };
    match super::leading_number(rest) {
        (bits @ 1..=128, [] | [b'_', ..]) => Some(bits as u8),
        _ => None,
    }
}
