//! The axes that a kernel runs over: chosen, ordered and merged from those of a command.

use core::ops::{BitAnd, BitOr, Range};
use libtensor_core::command::Command;
use libtensor_core::expr::{Expr, Step};
use libtensor_core::{Layout, MAX_RANK};

/// A set of a command's operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Operands(u32);

impl Operands {
    /// Just this one.
    pub fn one(operand: usize) -> Self {
        Self(1 << operand)
    }

    /// Those that an expression loads or takes positions from.
    pub fn of(expr: &Expr) -> Self {
        expr.iter().fold(Self(0), |set, node| match node.step {
            Step::Load(k) | Step::Position(k) => set | Self::one(k.into()),
            _ => set,
        })
    }

    /// Those that an expression takes positions from.
    pub fn positions(expr: &Expr) -> Self {
        expr.iter().fold(Self(0), |set, node| match node.step {
            Step::Position(k) => set | Self::one(k.into()),
            _ => set,
        })
    }

    /// The destination and the epilogue's operands, which all have one shape.
    pub fn stored(command: &Command) -> Self {
        Self::one(0) | Self::of(&command.epilogue)
    }

    pub fn has(self, operand: usize) -> bool {
        self.0 >> operand & 1 == 1
    }

    /// In rising order.
    pub fn iter(self) -> impl Iterator<Item = usize> + Clone {
        let mut rest = self.0;
        core::iter::from_fn(move || {
            let first = (rest != 0).then_some(rest.trailing_zeros() as usize);
            rest &= rest.wrapping_sub(1);
            first
        })
    }
}

impl BitOr for Operands {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Operands {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// Stands for an axis of size 1 that the command does not have.
const FILLER: u8 = u8::MAX;

/// Up to six *slots*, which are the coordinates `c0` to `c5` of a kernel's `At`. Vectors run along
/// slot 0. A slot is one axis of the command, or several that every operand runs through as one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axes {
    len: usize,
    sizes: [usize; MAX_RANK],
    /// The innermost of the command's axes in each slot: its stride is the slot's.
    sources: [u8; MAX_RANK],
}

impl Default for Axes {
    fn default() -> Self {
        Self { len: 0, sizes: [1; _], sources: [FILLER; _] }
    }
}

impl Axes {
    /// These axes of `shape`, one to a slot, slot 0 first.
    pub fn of(shape: &[usize], axes: &[usize]) -> Self {
        axes.iter().fold(Self::default(), |all, &axis| all.then(shape[axis], axis))
    }

    /// All the axes of `shape`, unmerged, in the order in which `layout` has them in memory.
    pub fn in_memory_order(layout: &Layout, shape: &[usize]) -> Self {
        let order = by_stride(layout, 0..shape.len());
        let long_first =
            [true, false].map(|long| order.iter().filter(move |&&axis| (shape[axis] > 1) == long));
        long_first.into_iter().flatten().fold(Self::default(), |all, &axis| all.then(shape[axis], axis))
    }

    /// Appends a slot of `size` that steps as the command's `axis` does.
    pub fn then(mut self, size: usize, axis: usize) -> Self {
        debug_assert!(self.len < MAX_RANK);
        if self.len < MAX_RANK {
            (self.sizes[self.len], self.sources[self.len]) = (size, axis as u8);
            self.len += 1;
        }
        self
    }

    /// Appends `axes` of `shape` in the order given, innermost first. It drops those of size 1, and
    /// joins neighbours wherever all `operands` allow; none joins a slot that is there already.
    pub fn merge(
        mut self,
        command: &Command,
        operands: Operands,
        shape: &[usize],
        axes: impl IntoIterator<Item = usize>,
    ) -> Self {
        let first = self.len;
        for axis in axes.into_iter().filter(|&axis| shape[axis] != 1) {
            let last = self.len.saturating_sub(1);
            let continues = |k: usize| {
                let layout = &command.operands[k].layout;
                let reach = self.stride(layout, last).wrapping_mul(self.sizes[last] as isize);
                layout.strides().get(axis).copied().unwrap_or(0) == reach
            };
            if self.len > first && operands.iter().all(continues) {
                self.sizes[last] *= shape[axis];
            } else {
                self = self.then(shape[axis], axis);
            }
        }
        self
    }

    /// Fills up to `slots` with axes of size 1. An eager program must not depend on the rank.
    pub fn pad(mut self, slots: usize) -> Self {
        self.len = self.len.max(slots).min(MAX_RANK);
        self
    }

    /// Moves slot `from` down to `to`, and those between up by one.
    pub fn moved(mut self, from: usize, to: usize) -> Self {
        self.sizes[to..=from].rotate_right(1);
        self.sources[to..=from].rotate_right(1);
        self
    }

    /// The same slots, for a view that calls the axis `from` by the number `to`.
    pub fn renamed(mut self, from: usize, to: usize) -> Self {
        self.sources
            .iter_mut()
            .filter(|source| usize::from(**source) == from)
            .for_each(|source| *source = to as u8);
        self
    }

    /// The same slots, for a view that does not move along this axis.
    pub fn without(self, axis: usize) -> Self {
        self.renamed(axis, FILLER.into())
    }

    /// The same slots, with another size in one.
    pub fn resized(mut self, slot: usize, size: usize) -> Self {
        self.sizes[slot] = size;
        self
    }

    /// The slot that steps as this axis does, or [`MAX_RANK`].
    pub fn slot(&self, axis: usize) -> usize {
        self.sources.iter().position(|&source| usize::from(source) == axis).unwrap_or(MAX_RANK)
    }

    /// The axis that a slot steps as, unless it is padding.
    pub fn source(&self, slot: usize) -> Option<usize> {
        (self.sources[slot] != FILLER).then_some(self.sources[slot].into())
    }

    /// The slots in use.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The size of a slot; 1 past the last.
    pub fn size(&self, slot: usize) -> usize {
        self.sizes[slot]
    }

    /// The product of the sizes of some slots.
    pub fn count(&self, slots: Range<usize>) -> usize {
        self.sizes[slots].iter().product()
    }

    /// A view's stride along a slot; 0 where the view has no such axis, or one of size 1.
    pub fn stride(&self, layout: &Layout, slot: usize) -> isize {
        let axis = usize::from(self.sources[slot]);
        match layout.shape().get(axis) {
            Some(&size) if size > 1 => layout.strides()[axis],
            _ => 0,
        }
    }
}

/// Some of a view's axes, from the shortest step in memory to the longest; broadcast axes last.
pub(super) fn by_stride(layout: &Layout, axes: Range<usize>) -> heapless::Vec<usize, MAX_RANK> {
    let mut order: heapless::Vec<usize, MAX_RANK> = axes.rev().take(MAX_RANK).collect();
    order.sort_unstable_by_key(|&axis| (layout.strides()[axis].unsigned_abs().wrapping_sub(1), !axis));
    order
}
