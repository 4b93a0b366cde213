//! An error's notes on bare metal: one word, so that a `Result` travels in registers. Packing every
//! detail costs a firmware about a quarter of its flash.

use super::{Detail, write_number};

const WROTE: usize = 1;

/// `WROTE`, and above it one more than the last detail, if that is a count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Notes(usize);

impl Notes {
    #[inline(always)]
    pub fn new(details: &[Detail<'_>]) -> Self {
        match details {
            [.., Detail::Count(count)] => Self::of_count(*count),
            _ => Self(0),
        }
    }

    #[inline(never)]
    fn of_count(count: usize) -> Self {
        Self(count.wrapping_add(1).checked_mul(2).unwrap_or(0))
    }

    #[inline(always)]
    pub fn set_call(&mut self, _: &'static &'static str) {}

    #[inline(always)]
    pub fn set_file(&mut self, _: &str) {}

    pub fn set_wrote(&mut self) {
        self.0 |= WROTE;
    }

    pub fn wrote(&self) -> bool {
        self.0 & WROTE != 0
    }

    pub fn write_prefix(&self, _: &mut dyn FnMut(&[u8])) -> Details {
        Details((self.0 >> 1).checked_sub(1))
    }
}

pub struct Details(Option<usize>);

impl Details {
    /// Writes the next detail; `None` if it was not kept.
    pub fn write_next(&mut self, is_last: bool, out: &mut dyn FnMut(&[u8])) -> Option<()> {
        self.0.filter(|_| is_last).map(|count| write_number(count, out))
    }
}
