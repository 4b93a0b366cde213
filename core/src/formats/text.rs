//! Names and metadata, as they stand in a file's header.

use crate::error::Detail;
use core::fmt;
use hifijson::escape::Lex;
use hifijson::{Read, SliceLexer};

/// A string in a file. It may hold JSON escapes, which are decoded as it is read.
#[derive(Clone, Copy, Default)]
pub struct Text<'a> {
    raw: &'a str,
    escaped: bool,
}

impl<'a> Text<'a> {
    /// What stands between the quotes of a valid JSON string.
    pub(super) fn json(raw: &'a str, escaped: bool) -> Self {
        Self { raw, escaped }
    }

    /// The text, unless it holds escapes. `Display` and [`bytes`](Self::bytes) give any text.
    pub fn as_str(&self) -> Option<&'a str> {
        (!self.escaped).then_some(self.raw)
    }

    /// The text's UTF-8.
    pub fn bytes(&self) -> impl Iterator<Item = u8> + use<'a> {
        Bytes { lexer: SliceLexer::new(self.raw.as_bytes()), escaped: self.escaped, pending: 0 }
    }

    /// Passes the text to `out` in order, in pieces of whole characters.
    #[doc(hidden)]
    pub fn for_each_piece(&self, out: &mut dyn FnMut(&str)) {
        let mut rest = self.raw;
        while let Some((plain, escape)) = rest.split_once('\\').filter(|_| self.escaped) {
            let mut lexer = SliceLexer::new(escape.as_bytes());
            out(plain);
            out(unescape(&mut lexer).unwrap_or_default().encode_utf8(&mut [0; 4]));
            rest = escape.get(escape.len() - lexer.as_slice().len()..).unwrap_or("");
        }
        out(rest);
    }

    #[inline(never)]
    pub(super) fn compare(&self, other: &Text<'_>) -> core::cmp::Ordering {
        if self.escaped || other.escaped { self.bytes().cmp(other.bytes()) } else { self.raw.cmp(other.raw) }
    }

    /// 32-bit FNV-1a.
    #[inline(never)]
    pub(super) fn hash(&self) -> u32 {
        self.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
    }
}

struct Bytes<'a> {
    lexer: SliceLexer<'a>,
    escaped: bool,
    /// The rest of a decoded character, lowest byte first. Continuation bytes are never 0.
    pending: u32,
}

impl Bytes<'_> {
    #[inline(never)]
    fn unescape(&mut self) -> Option<u8> {
        let mut utf8 = [0; 4];
        unescape(&mut self.lexer)?.encode_utf8(&mut utf8);
        self.pending = u32::from_le_bytes(utf8) >> 8;
        Some(utf8[0])
    }
}

impl Iterator for Bytes<'_> {
    type Item = u8;

    #[inline]
    fn next(&mut self) -> Option<u8> {
        if self.pending != 0 {
            let byte = self.pending as u8;
            self.pending >>= 8;
            return Some(byte);
        }
        match self.lexer.take_next()? {
            b'\\' if self.escaped => self.unescape(),
            byte => Some(byte),
        }
    }
}

/// Decodes what follows a backslash.
#[inline(never)]
pub(super) fn unescape(lexer: &mut SliceLexer<'_>) -> Option<char> {
    let kind = lexer.take_next()?;
    lexer.escape(kind).ok()
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(raw: &'a str) -> Self {
        Self { raw, escaped: false }
    }
}

/// Messages show a text as the file spells it.
impl<'a> From<Text<'a>> for Detail<'a> {
    fn from(text: Text<'a>) -> Self {
        Detail::Text(text.raw)
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.compare(&Text::from(*other)).is_eq()
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut result = Ok(());
        self.for_each_piece(&mut |piece| result = result.and_then(|()| f.write_str(piece)));
        result
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.raw)
    }
}
