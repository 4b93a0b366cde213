//! The hook through which tables and a pool get more memory.

#![allow(unsafe_code)]

use crate::capacities::HOSTED;
use crate::{Error, error};
use core::ptr::NonNull;

/// How soon all of some memory is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filling {
    /// It is one block.
    AtOnce,
    /// Smaller blocks are cut from it as they are needed.
    ByAndBy,
}

/// A source of memory. The engine does not give back what it holds at its end, so the source frees that.
///
/// # Safety
/// What [`take`](Self::take) returns is initialised, aligned to 64 bytes, and the engine's alone until it
/// is given back or the source is dropped.
pub unsafe trait System {
    /// The size of the largest pool worth having.
    fn memory_bytes(&self) -> usize;

    /// `size_bytes` with any contents, unless the system refuses.
    fn take(&self, size_bytes: usize, filling: Filling) -> Option<NonNull<u8>>;

    /// Takes memory back. If it is `reusable`, its bytes are initialised, and its like may be asked for soon.
    ///
    /// # Safety
    /// It came from this source's [`take`](Self::take), and nothing uses it any more.
    unsafe fn give_back(&self, memory: NonNull<u8>, reusable: bool);

    /// Called each time a growing pool has served some tens of thousands of requests, so that the source
    /// can let go of what has lain idle since the last call.
    fn review(&self) {}
}

/// Which of a context's regions grow, and from where. By default neither does.
#[derive(Clone, Copy, Default)]
pub struct Growth<'m> {
    /// The tables start empty, and are moved as they grow to their limits.
    pub tables: Option<&'m dyn System>,
    /// The pool that is given is only the first part.
    pub pool: Option<&'m dyn System>,
}

/// The error for memory that a [`System`] would not give.
#[cold]
pub fn refused(size_bytes: usize) -> Error {
    error!(Memory, "the system refuses {} more bytes of memory", size_bytes)
}

/// An `Option` that on bare metal is always `None`, and takes neither room nor code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IfHosted<T>([Option<T>; HOSTED as usize]);

impl<T: Copy> Default for IfHosted<T> {
    #[inline(always)]
    fn default() -> Self {
        Self::new(None)
    }
}

impl<T: Copy> IfHosted<T> {
    /// Keeps the value, unless this is bare metal.
    #[inline(always)]
    pub const fn new(value: Option<T>) -> Self {
        Self([value; _])
    }

    /// The value, if it was kept.
    #[inline(always)]
    pub fn get(&self) -> Option<T> {
        if let [value] = self.0[..] { value } else { None }
    }
}
