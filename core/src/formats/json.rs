//! A cursor over JSON that neither allocates nor recurses.

use super::text::{Text, unescape};
use crate::{Error, Result, ensure, error};
use hifijson::num::Lex as _;
use hifijson::token::Lex as _;
use hifijson::{Read, SliceLexer};

/// The most levels of arrays and objects in a value that is skipped.
const MAX_NESTING: u32 = u32::BITS;

pub(super) struct Json<'a> {
    text: &'a str,
    lexer: SliceLexer<'a>,
    /// The last token opened an array or an object.
    opened: bool,
}

impl<'a> Json<'a> {
    pub fn new(text: &'a str, position: usize) -> Self {
        Self { text, lexer: SliceLexer::new(text.as_bytes().get(position..).unwrap_or(&[])), opened: false }
    }

    pub fn position(&self) -> usize {
        self.text.len() - self.lexer.as_slice().len()
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        error!(Format, "byte {} of the header is not valid: expected {}", self.position(), what)
    }

    /// The first byte of the next token.
    #[inline(never)]
    pub fn peek(&mut self) -> Option<u8> {
        self.lexer.ws_peek()
    }

    /// Steps over `token` if it comes next.
    #[inline(never)]
    pub fn accept(&mut self, token: &str) -> bool {
        self.peek();
        let found = token.bytes().eq(self.lexer.as_slice().iter().copied().take(token.len()));
        if found {
            self.lexer = SliceLexer::new(self.lexer.as_slice().get(token.len()..).unwrap_or(&[]));
        }
        found
    }

    #[inline(never)]
    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { Err(self.expected(token)) }
    }

    /// Enters an array or an object; [`more`](Self::more) then leads through it.
    pub fn open(&mut self, bracket: &str) -> Result<()> {
        self.opened = true;
        self.expect(bracket)
    }

    /// Steps to the next item, or past the closing bracket if there is none.
    #[inline(never)]
    pub fn more(&mut self, bracket: &str) -> Result<bool> {
        let first = core::mem::take(&mut self.opened);
        if self.accept(bracket) {
            return Ok(false);
        }
        if !first {
            self.expect(",")?;
        }
        Ok(true)
    }

    #[inline(never)]
    pub fn string(&mut self) -> Result<Text<'a>> {
        self.expect("\"")?;
        let (start, mut escaped) = (self.position(), false);
        loop {
            self.lexer.skip_until(|byte| matches!(byte, b'"' | b'\\' | ..0x20));
            let end = self.position();
            match self.lexer.take_next() {
                Some(b'"') => return Ok(Text::json(self.text.get(start..end).unwrap_or(""), escaped)),
                Some(b'\\') if unescape(&mut self.lexer).is_some() => escaped = true,
                _ => return Err(self.expected("a JSON string")),
            }
        }
    }

    /// A member's name and its colon.
    pub fn key(&mut self) -> Result<Text<'a>> {
        let key = self.string()?;
        self.expect(":")?;
        Ok(key)
    }

    /// A whole number without a sign, or `usize::MAX` if it is larger than that.
    #[inline(never)]
    pub fn count(&mut self) -> Result<usize> {
        self.peek();
        let rest = self.lexer.as_slice();
        let whole = self.number() == Some(true) && rest.first() != Some(&b'-');
        if whole { Ok(super::leading_number(rest).0) } else { Err(self.expected("a whole number")) }
    }

    /// Steps over a number, and says whether it was written as an integer.
    #[inline(never)]
    fn number(&mut self) -> Option<bool> {
        self.lexer.num_ignore().validate().ok().map(|parts| parts.is_int())
    }

    /// Steps over any value.
    pub fn skip(&mut self) -> Result<()> {
        // One bit for each open bracket, the innermost lowest: set for an object.
        let (mut objects, mut depth) = (0u32, 0);
        loop {
            match self.peek() {
                Some(b'"') => drop(self.string()?),
                Some(bracket @ (b'[' | b'{')) => {
                    ensure!(depth < MAX_NESTING, Limit, "the header nests deeper than the limit of 32");
                    (objects, depth) = (objects << 1 | u32::from(bracket == b'{'), depth + 1);
                    self.lexer.take_next();
                    self.opened = true;
                }
                _ if ["null", "true", "false"].iter().any(|word| self.accept(word)) => {}
                _ => drop(self.number().ok_or_else(|| self.expected("a value"))?),
            }
            while depth > 0 && !self.more(if objects & 1 == 1 { "}" } else { "]" })? {
                (objects, depth) = (objects >> 1, depth - 1);
            }
            if depth == 0 {
                return Ok(());
            }
            if objects & 1 == 1 {
                self.key()?;
            }
        }
    }
}
