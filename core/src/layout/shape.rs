//! Shapes, and the limit on their rank.

use crate::error::Detail;
use crate::{Result, ensure, error};
use core::ops::{Deref, DerefMut};

/// The most axes that a tensor has.
pub const MAX_RANK: usize = 6;

/// A number of axes. As an enum, it spares every use a check of its bound.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(super) enum Rank {
    #[default]
    Zero,
    One,
    Two,
    Three,
    Four,
    Five,
    Six,
}

impl Rank {
    #[inline(always)]
    pub const fn of(rank: usize) -> Option<Self> {
        Some(match rank {
            0 => Self::Zero,
            1 => Self::One,
            2 => Self::Two,
            3 => Self::Three,
            4 => Self::Four,
            5 => Self::Five,
            MAX_RANK => Self::Six,
            _ => return None,
        })
    }

    #[inline(always)]
    pub fn new(rank: usize) -> Result<Self> {
        Self::of(rank).ok_or_else(|| error!(Shape, "rank {} is above the limit of 6", rank))
    }
}

impl core::fmt::Debug for Rank {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        (*self as u8).fmt(f)
    }
}

/// Passes on a rank that is not above [`MAX_RANK`].
#[inline(always)]
pub(crate) fn check_rank(rank: usize) -> Result<usize> {
    Rank::new(rank).map(|_| rank)
}

/// The sizes of up to [`MAX_RANK`] axes, outermost first. It dereferences to a slice.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Zero past `rank`, so that the derived comparisons hold.
    pub(super) dims: [usize; MAX_RANK],
    pub(super) rank: Rank,
}

impl Shape {
    /// Copies the sizes; fails above [`MAX_RANK`].
    #[inline]
    pub fn new(dims: &[usize]) -> Result<Self> {
        let mut shape = Self { dims: [0; _], rank: Rank::new(dims.len())? };
        for axis in 0..dims.len().min(MAX_RANK) {
            shape.dims[axis] = dims[axis];
        }
        Ok(shape)
    }

    /// A shape for a table of constants. Unlike a short slice, it is linked only where its table is:
    /// a linker keeps all anonymous constants of 8 or 16 bytes if it keeps one.
    pub(crate) const fn constant(sizes: &[usize]) -> Self {
        let mut shape = Self { dims: [0; _], rank: Rank::of(sizes.len()).unwrap() };
        shape.dims.split_at_mut(sizes.len()).0.copy_from_slice(sizes);
        shape
    }

    /// The shape of `rank` sizes from a function; of none, if that is above [`MAX_RANK`].
    #[inline]
    pub(crate) fn from_fn(rank: usize, mut size: impl FnMut() -> usize) -> Self {
        let mut shape = Self { dims: [0; _], rank: Rank::of(rank).unwrap_or_default() };
        shape.iter_mut().for_each(|place| *place = size());
        shape
    }

    /// The shape that NumPy's broadcasting gives `a` and `b` together.
    pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Self> {
        let mut shape = Self::new(a)?;
        check_rank(b.len())?;
        ensure!(shape.grow_to(b), Shape, "{} and {} do not broadcast together", a, b);
        Ok(shape)
    }

    /// Becomes what it and `other` broadcast to. If they do not, it says so, and has any sizes.
    pub(crate) fn grow_to(&mut self, other: &[usize]) -> bool {
        let old_rank = self.len();
        let Some(rank) = Rank::of(old_rank.max(other.len())) else { return false };
        self.rank = rank;
        for back in 1..rank as usize + 1 {
            let own = self.dims.get(old_rank.wrapping_sub(back)).copied().unwrap_or(1);
            let size = other.get(other.len().wrapping_sub(back)).copied().unwrap_or(1);
            if own != size && own != 1 && size != 1 {
                return false;
            }
            self.dims[rank as usize - back] = if own == 1 { size } else { own };
        }
        true
    }

    /// Appends a size. The caller sees to it that the rank is below [`MAX_RANK`].
    pub(crate) fn push(&mut self, size: usize) {
        if let Some(rank) = Rank::of(self.len() + 1) {
            (self.dims[self.rank as usize], self.rank) = (size, rank);
        }
    }
}

impl<'a> From<&'a Shape> for Detail<'a> {
    #[inline]
    fn from(shape: &'a Shape) -> Self {
        Self::Dims(shape)
    }
}

impl Deref for Shape {
    type Target = [usize];
    #[inline]
    fn deref(&self) -> &[usize] {
        &self.dims[..self.rank as usize]
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.dims[..self.rank as usize]
    }
}

impl core::fmt::Debug for Shape {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        (**self).fmt(f)
    }
}
