//! Sums of many products, which a kernel makes a group at a time, and whose rounding error is carried between groups.
//!
//! A group's sums pass through the results' own memory. The steps are not inlined, so that their frames are not on the
//! stack beneath the kernel's.

use super::blocks::{BIAS, Block, OUT, Terms};
use super::epilogue::{Bounds, no_bias};
use super::nest::{Axis, pointer};
use crate::Lane;
use crate::elementwise::repeat;
use crate::host::fold::{Fold, State, Sum};
use crate::simd::Vector;
use core::mem::MaybeUninit;

/// The most products of a group.
pub(super) const GROUP: usize = 256;
/// The most results of a block.
const BLOCK_LEN: usize = 16;

/// A [`Kernel`](super::blocks::Kernel)'s arguments for all the sums.
pub(super) struct Sweep<'a> {
    pub block: &'a Block,
    pub terms: &'a Terms,
    pub start: &'a [usize; 4],
    pub across: &'a Axis<4>,
    pub down: &'a Axis<4>,
}

/// A kernel's arguments for one group of one block, and the block's totals so far.
struct Group {
    terms: Terms,
    start: [usize; 4],
    across: Axis<4>,
    down: Axis<4>,
    /// Where it begins among all the terms, and its block's first row and column.
    first: [usize; 3],
    corner: [usize; 2],
    totals: [State; BLOCK_LEN],
}

impl Sweep<'_> {
    /// Does what the block's kernel does.
    #[inline(never)]
    pub unsafe fn run(&self) {
        let mut group = MaybeUninit::uninit();
        let group = self.begin(&mut group);
        loop {
            self.place(group);
            (self.block.kernel)(&group.terms, &group.start, &group.across, &group.down);
            if !self.absorb(group) {
                return;
            }
        }
    }

    /// Makes the first group, in place.
    #[inline(never)]
    fn begin<'a>(&self, place: &'a mut MaybeUninit<Group>) -> &'a mut Group {
        let group = place.write(Group {
            terms: *self.terms,
            start: *self.start,
            across: *self.across,
            down: *self.down,
            first: [0, 0, 0],
            corner: [0, 0],
            totals: const { [State { value: 0, extra: 0 }; BLOCK_LEN] },
        });
        (group.across.len, group.down.len) = (self.block.cols.into(), self.block.rows.into());
        (group.terms.low, group.across.strides[BIAS]) = (Bounds::NONE.low, 0);
        group
    }

    /// The addresses of a block's first result.
    #[inline(never)]
    fn locate(&self, [row, col]: [usize; 2], at: &mut [usize; 4]) {
        *at = *self.start;
        self.down.advance(at, row);
        self.across.advance(at, col);
    }

    #[inline(never)]
    fn place(&self, group: &mut Group) {
        self.locate(group.corner, &mut group.start);
        group.start[BIAS] = no_bias();
        let mut room = GROUP;
        for k in 0..3 {
            let (axis, first) = (&self.terms.axes[k], group.first[k]);
            if first > 0 {
                axis.advance(&mut group.start, first);
            }
            group.terms.axes[k].len = room.min(axis.len - first);
            room = (room / axis.len.max(1)).max(1);
        }
    }

    /// Adds a group's sums to the totals, stores those after a block's last group, and moves on to the next if there is one.
    #[inline(never)]
    unsafe fn absorb(&self, group: &mut Group) -> bool {
        let mut is_last = true;
        for k in 0..3 {
            group.first[k] += group.terms.axes[k].len;
            if group.first[k] < self.terms.axes[k].len {
                is_last = false;
                break;
            }
            group.first[k] = 0;
        }
        let mut at = [0; 4];
        self.locate(group.corner, &mut at);
        let mut total = group.totals.as_mut_ptr();
        repeat!(group.down.len, {
            let (mut out, mut bias) = (at[OUT], at[BIAS]);
            repeat!(group.across.len, {
                Sum::absorb(Lane::Float, &mut *total, *pointer(out));
                if is_last {
                    *pointer(out) =
                        Vector::max(self.terms.low, f32::from_bits((*total).value) + *pointer::<f32>(bias));
                    (*total, bias) = (State::default(), bias.wrapping_add(self.across.strides[BIAS]));
                }
                (total, out) = (total.add(1), out.wrapping_add(self.across.strides[OUT]));
            });
            at[OUT] = at[OUT].wrapping_add(self.down.strides[OUT]);
        });
        let [row, col] = &mut group.corner;
        if is_last {
            *col += group.across.len;
            if *col + group.across.len > self.across.len {
                (*row, *col) = (*row + group.down.len, 0);
            }
        }
        *row + group.down.len <= self.down.len
    }
}
