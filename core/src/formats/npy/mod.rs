//! Reading .npy: a magic string, a version, a Python dictionary, and one array's bytes.

pub(super) mod write;

use super::sniff::NPY_MAGIC;
use super::{Entry, MAX_HEADER_BYTES, Text, cut_off, leading_number};
use crate::layout::check_rank;
use crate::{DType, Error, MAX_RANK, Result, Shape, ensure, error};
use core::ops::Range;

/// NumPy's name for each type that both sides have, without the byte order.
const TYPES: [(DType, &str); 12] = [
    (DType::Bool, "b1"),
    (DType::U8, "u1"),
    (DType::I8, "i1"),
    (DType::U16, "u2"),
    (DType::I16, "i2"),
    (DType::U32, "u4"),
    (DType::I32, "i4"),
    (DType::U64, "u8"),
    (DType::I64, "i8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
];

/// The array in a file that starts with [`NPY_MAGIC`]. As in NumPy, more bytes may follow it.
pub(super) fn parse(file: &[u8]) -> Result<Entry<'_>> {
    let (header, data) = split(file, MAX_HEADER_BYTES)?;
    let (descr, column_major, shape) = fields(header)?;
    let dtype = dtype_named(descr)?;
    let size_bytes = size_bytes(dtype, &shape)?;
    let needed = file.len() - data.len() + size_bytes;
    let data = data.get(..size_bytes).ok_or_else(|| cut_off(file.len(), needed))?;
    let (name, type_name, big_endian) = (Text::default(), descr.into(), descr.starts_with('>'));
    Ok(Entry { name, type_name, dtype: Some(dtype), shape, data, column_major, big_endian })
}

/// How much of a file [`describe_npy`] may need. Only structured arrays have longer headers.
pub const NPY_HEAD_BYTES: usize = 1 << 14;

/// The array in a file of `file_bytes` that starts with `head`, and where its data lies. The entry has
/// no data. A type that we lack is no error, so that an archive can list it.
pub fn describe_npy(head: &[u8], file_bytes: usize) -> Result<(Entry<'_>, Range<usize>)> {
    ensure!(head.starts_with(NPY_MAGIC), Format, "this is not an .npy file");
    let (header, rest) = split(head, NPY_HEAD_BYTES - 12)?;
    let (descr, column_major, shape) = fields(header)?;
    let (dtype, start) = (dtype_named(descr).ok(), head.len() - rest.len());
    let end = start + dtype.map_or(Ok(0), |dtype| size_bytes(dtype, &shape))?;
    if end > file_bytes {
        return Err(cut_off(file_bytes, end));
    }
    let (name, type_name, big_endian) = (Text::default(), descr.into(), descr.starts_with('>'));
    Ok((Entry { name, type_name, dtype, shape, data: &[], column_major, big_endian }, start..end))
}

/// A header's `descr`, `fortran_order` and `shape`.
#[inline(always)]
fn fields(header: &[u8]) -> Result<(&str, bool, Shape)> {
    let mut literal = Literal(header);
    let (mut descr, mut column_major, mut shape) = (None, None, None);
    literal.expect("{")?;
    while !literal.accept("}") {
        let key = literal.string()?;
        literal.expect(":")?;
        match key {
            "descr" => descr = Some(literal.descr()?),
            "fortran_order" => column_major = Some(literal.boolean()?),
            "shape" => shape = Some(literal.shape()?),
            _ => return Err(error!(Format, "the .npy header has the unknown key \"{}\"", key)),
        }
        literal.separator("}")?;
    }
    if !literal.0.iter().all(|&byte| byte == 0 || byte.is_ascii_whitespace()) {
        return Err(expected("its end"));
    }
    let (Some(descr), Some(column_major), Some(shape)) = (descr, column_major, shape) else {
        return Err(expected("descr, fortran_order and shape"));
    };
    Ok((descr, column_major, shape))
}

#[inline(always)]
pub(super) fn size_bytes(dtype: DType, shape: &[usize]) -> Result<usize> {
    let elements = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size.max(1)));
    let Some(size_bytes) = dtype.bytes_of(elements) else {
        return Err(error!(Format, "the shape overflows: it is too large to address"));
    };
    Ok(if shape.contains(&0) { 0 } else { size_bytes })
}

/// The header and what follows it.
fn split(file: &[u8], most_bytes: usize) -> Result<(&[u8], &[u8])> {
    let (len, rest) = match *file.get(NPY_MAGIC.len()..).unwrap_or(&[]) {
        [1, 0, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
        [2 | 3, 0, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
        [] | [_] | [1..=3, 0, ..] => return Err(cut_off(file.len(), 12)),
        [major, minor, ..] => {
            let (major, minor) = (u32::from(major), u32::from(minor));
            return Err(error!(Format, ".npy version {}.{} is not 1.0, 2.0 or 3.0", major, minor));
        }
    };
    let len = len as usize;
    ensure!(len <= most_bytes, Limit, "the header has {} bytes; the limit is {}", len, most_bytes);
    rest.split_at_checked(len).ok_or_else(|| cut_off(file.len(), file.len() - rest.len() + len))
}

fn dtype_named(descr: &str) -> Result<DType> {
    let code = descr.strip_prefix(['<', '>', '=', '|']).unwrap_or(descr);
    let code = if code == "?" { "b1" } else { code };
    if let Some((dtype, _)) = TYPES.iter().find(|(_, name)| *name == code) {
        return Ok(*dtype);
    }
    let holds = match code.as_bytes() {
        [b'O', ..] => "pickled Python objects",
        b"V2" => "raw bytes; save bfloat16 as safetensors",
        [b'V', ..] => "raw bytes",
        [b'c', ..] => "complex numbers",
        [b'S' | b'U', ..] => "strings",
        [b'M' | b'm', ..] => "dates or times",
        _ => "no type of ours",
    };
    Err(error!(DType, "an array of dtype '{}' cannot be read: it holds {}", descr, holds))
}

fn expected(what: &str) -> Error {
    error!(Format, "the .npy header is not valid: expected {}", what)
}

/// The rest of a Python literal.
struct Literal<'a>(&'a [u8]);

impl<'a> Literal<'a> {
    fn comes(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.starts_with(token.as_bytes())
    }

    fn accept(&mut self, token: &str) -> bool {
        self.comes(token) && self.0.split_off(..token.len()).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { Err(expected(token)) }
    }

    /// The comma after an item, which the last may lack.
    fn separator(&mut self, closing: &str) -> Result<()> {
        if self.comes(closing) { Ok(()) } else { self.expect(",") }
    }

    fn string(&mut self) -> Result<&'a str> {
        self.accept("u");
        let mut quoted = || {
            let quote = self.0.split_off_first().filter(|quote| matches!(quote, b'"' | b'\''))?;
            let text = self.0.split_off(..self.0.iter().position(|byte| byte == quote)?)?;
            self.0.split_off_first();
            str::from_utf8(text).ok()
        };
        quoted().ok_or_else(|| expected("a string"))
    }

    fn descr(&mut self) -> Result<&'a str> {
        let structured = ["[", "{", "("].iter().any(|bracket| self.comes(bracket));
        ensure!(!structured, DType, "a structured array cannot be read; save each field by itself");
        self.string()
    }

    fn boolean(&mut self) -> Result<bool> {
        let value = self.accept("True");
        if value || self.accept("False") { Ok(value) } else { Err(expected("True or False")) }
    }

    fn shape(&mut self) -> Result<Shape> {
        let (mut dims, mut rank) = ([0; MAX_RANK], 0);
        self.expect("(")?;
        while !self.accept(")") {
            let (size, rest) = leading_number(self.0);
            if rest.len() == self.0.len() {
                return Err(expected("a size"));
            }
            self.0 = rest.strip_prefix(b"L").unwrap_or(rest);
            if let Some(dim) = dims.get_mut(rank) {
                *dim = size;
            }
            rank += 1;
            self.separator(")")?;
        }
        Shape::new(&dims[..check_rank(rank)?])
    }
}
