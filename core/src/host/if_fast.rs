//! What only a build with [`FAST_PATHS`] holds.

use crate::capacities::FAST_PATHS;

/// A value that selects a fast path. Firmware has none, and so neither its room nor the path's code.
#[derive(Clone, Copy)]
pub(super) struct IfFast<T>([T; FAST_PATHS as usize]);

impl<T> IfFast<T> {
    pub const fn new(value: T) -> Self
    where
        T: Copy,
    {
        Self([value; _])
    }

    #[inline(always)]
    pub fn with(make: impl Fn() -> T) -> Self {
        Self(core::array::from_fn(|_| make()))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        if let [value] = &self.0[..] { Some(value) } else { None }
    }

    #[inline(always)]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        if let [value] = &mut self.0[..] { Some(value) } else { None }
    }
}
