//! Shared bytes: a whole file, a part of one, or what was decoded from it.

use std::ops::{Deref, Range};
use std::sync::Arc;

/// Bytes that last as long as a model or one of its weights uses them.
#[derive(Clone)]
pub struct Bytes {
    whole: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
    page_out: fn(&[u8]),
}

impl Bytes {
    /// All the bytes of `whole`, which gives the same ones each time.
    pub fn new(whole: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { range: 0..whole.as_ref().len(), whole: Arc::new(whole), page_out: |_| () }
    }

    /// For a mapped file: `page_out` lets a part of it leave the process's memory until it is read again.
    #[must_use]
    pub fn pageable(self, page_out: fn(&[u8])) -> Self {
        Self { page_out, ..self }
    }

    /// Says that these bytes have been copied, and will not be read again soon.
    pub(crate) fn page_out(&self) {
        (self.page_out)(self);
    }

    /// `part` lies within these bytes, or is empty.
    pub(crate) fn part(&self, part: &[u8]) -> Self {
        let start = if part.is_empty() { 0 } else { part.as_ptr().addr() - self.as_ptr().addr() };
        let start = self.range.start + start;
        Self { range: start..start + part.len(), ..self.clone() }
    }

    /// The `len` bytes from `offset`, if they are there.
    pub(crate) fn at(&self, offset: u64, len: u64) -> Option<Self> {
        Some(self.part(self.get(offset.try_into().ok()?..)?.get(..len.try_into().ok()?)?))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.whole).as_ref()[self.range.clone()]
    }
}

impl std::fmt::Debug for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Bytes({})", self.len())
    }
}
