//! Sums of products over a box of results, which is cut into the largest blocks that fit.

use super::blocks::{A, B, Block, ONE_OF_ANY_TYPES, OUT, Terms};
use super::epilogue::{Bounds, Epilogue};
use super::long_sums::{GROUP, Sweep};
use super::nest::{Axis, address, pointer};
use super::parts::Part;
use crate::DType;
use crate::elementwise::repeat;

/// The blocks that a kind of command has, the best first. Those that it does not name are not linked.
pub(super) struct Blocks {
    /// Of four rows, and four columns or two.
    pub tiles: &'static [Block],
    /// Of one row; the last is of one result.
    pub lines: &'static [Block],
}

const OTHER_TYPES: Blocks = Blocks { tiles: &[], lines: &[ONE_OF_ANY_TYPES] };

pub(super) struct Products {
    /// The addresses of the first result's operands.
    pub start: [usize; 4],
    /// The axes of the results. Blocks of several rows have their columns along the first.
    pub results: [Axis<4>; 4],
    pub terms: Terms,
    /// The greatest result.
    pub high: f32,
}

impl Products {
    /// One result of one product, at no address.
    pub const ONE: Self = Self {
        start: [0; 4],
        results: [Axis { len: 1, strides: [0; 4] }; 4],
        terms: Terms {
            axes: [Axis { len: 1, strides: [0; 2] }; 3],
            low: 0.0,
            dtypes: [DType::F32; 2],
            blocks: 0,
        },
        high: 0.0,
    };

    /// Sets what does not depend on the kind of command.
    #[inline(never)]
    pub fn begin(&mut self, part: &Part<'_>, epilogue: &Epilogue) {
        let job = part.job();
        let (a, b, (first_bias, bias)) = (address(job, 1), address(job, 2), epilogue.bias(job));
        self.terms.dtypes = [job.layout(1).dtype, job.layout(2).dtype];
        self.start = [
            a,
            if self.terms.dtypes[B].is_block() { 0 } else { b },
            part.out,
            part.offset(first_bias, bias, bias.rank()),
        ];
        (self.terms.blocks, self.terms.low, self.high) = (b, epilogue.bounds.low, epilogue.bounds.high);
    }

    /// Computes and stores every result. It changes the addresses, the lengths and the order of the terms.
    #[inline(never)]
    pub unsafe fn run(&mut self, blocks: &Blocks) {
        self.order_terms();
        let blocks =
            if matches!(self.terms.dtypes, [DType::F32, DType::F32]) { blocks } else { &OTHER_TYPES };
        let [mut cols, rows, depth, last] =
            [self.results[0].len, self.results[1].len, self.results[2].len, self.results[3].len];
        // The first axis is cut into a multiple of 4, then 2, and the rest.
        let mut width = if rows | depth | last >= 4 { 4 } else { 1 };
        while cols > 0 {
            let taken = cols & usize::wrapping_neg(width);
            if taken > 0 && (width == 1 || self.has_tile(blocks.tiles, width)) {
                let start = self.start;
                [self.results[0].len, self.results[1].len, self.results[2].len, self.results[3].len] =
                    [taken, rows, depth, last];
                if !self.cut_tiles(blocks.tiles, width) {
                    self.cut_lines(blocks.lines);
                }
                (self.start, cols) = (start, cols - taken);
                self.results[0].advance(&mut self.start, taken);
            }
            width = width.div_ceil(2);
        }
    }

    #[inline(always)]
    fn has_tile(&self, tiles: &[Block], width: usize) -> bool {
        tiles.iter().any(|block| self.fits(block, width))
    }

    #[inline(always)]
    fn fits(&self, block: &Block, width: usize) -> bool {
        usize::from(block.cols) == width
            && block.fits_across(self.results[0].strides[A], self.results[0].strides[B])
    }

    /// Puts the longest loop over the products innermost, and an empty one outermost.
    #[inline]
    fn order_terms(&mut self) {
        let [inner, middle, outer] = &mut self.terms.axes;
        if inner.len == 0 || middle.len == 0 || outer.len == 0 {
            return (inner.len, middle.len, outer.len) = (1, 1, 0);
        }
        order(inner, middle);
        order(middle, outer);
        order(inner, middle);
    }

    /// Computes blocks of four rows along each axis in turn, and says whether that was all.
    #[inline(always)]
    unsafe fn cut_tiles(&mut self, tiles: &[Block], width: usize) -> bool {
        for down in 1..4 {
            if self.results[down].len < 4 {
                continue;
            }
            let fits = |block: &&Block| {
                self.fits(block, width)
                    && block.fits_down(&self.results[down].strides)
                    && block.fits_terms(&self.terms)
            };
            if let Some(block) = tiles.iter().find(fits)
                && self.cut(block, 0, down, down)
            {
                return true;
            }
        }
        false
    }

    /// Computes all that is left, in lines along the longest axes.
    #[inline(always)]
    unsafe fn cut_lines(&mut self, lines: &[Block]) {
        let mut tried = 0;
        loop {
            let across = self.longest_beside(tried);
            let Axis { len, strides: [a, b, ..] } = self.results[across & 3];
            // A block of one result ends the work, so it waits until no other axis could take a line.
            let is_last = len < 4 || tried | 1 << across == 0xf;
            let swaps = a != 0 && b == 0;
            let (a, b) = if swaps { (b, a) } else { (a, b) };
            let fits = |block: &&Block| {
                len >= usize::from(block.cols) && block.fits_across(a, b) && block.fits_terms(&self.terms)
            };
            match lines.iter().find(fits) {
                Some(block) if block.cols > 1 || is_last => {
                    let swaps = swaps && block.cols > 1;
                    self.swap_factors(swaps);
                    let is_done = self.cut(block, across, self.longest_beside(1 << across), across);
                    self.swap_factors(swaps);
                    if is_done {
                        return;
                    }
                }
                _ if is_last => return,
                _ => tried |= 1 << across,
            }
        }
    }

    /// The longest axis of those whose bits are not set.
    #[inline(never)]
    fn longest_beside(&self, others: usize) -> usize {
        let (mut longest, mut most) = (0, 0);
        for (i, axis) in self.results.iter().enumerate() {
            if others >> i & 1 == 0 && axis.len >= most {
                (longest, most) = (i, axis.len);
            }
        }
        longest
    }

    #[inline(never)]
    fn swap_factors(&mut self, swaps: bool) {
        if swaps {
            let swap = |pair: &mut [usize]| (pair[A], pair[B]) = (pair[B], pair[A]);
            swap(&mut self.start);
            for axis in &mut self.results {
                swap(&mut axis.strides);
            }
            for axis in &mut self.terms.axes {
                swap(&mut axis.strides);
            }
        }
    }

    /// Computes the whole blocks, which leave results only along the axis `rest`, and makes those the box. It says
    /// whether none are left. If nearly a block's are, it computes a last block that overlaps the one before.
    #[inline(never)]
    unsafe fn cut(&mut self, block: &Block, across: usize, down: usize, rest: usize) -> bool {
        let side = usize::from(if rest == down { block.rows } else { block.cols });
        loop {
            self.sweep(block, across, down);
            let axis = &mut self.results[rest & 3];
            let left = axis.len & (side - 1);
            if left == 0 {
                return true;
            }
            let left = if 4 * left >= 3 * side { side } else { left };
            axis.advance(&mut self.start, axis.len - left);
            axis.len = left;
            if left < side {
                return false;
            }
        }
    }

    #[inline(always)]
    unsafe fn sweep(&self, block: &Block, across: usize, down: usize) {
        // The two axes that the kernel does not loop over.
        let others = 0xfu32 ^ 1 << across ^ 1 << down;
        let axis = |at: usize| &self.results[at & 3];
        let (inner, outer) =
            (axis(others.trailing_zeros() as usize), axis(31 - others.leading_zeros() as usize));
        let [a, b, c] = &self.terms.axes;
        let is_long =
            a.len.saturating_mul(b.len).saturating_mul(c.len) > GROUP && self.terms.dtypes[A].is_float();
        let mut start = self.start;
        repeat!(outer.len, {
            repeat!(inner.len, {
                match is_long {
                    true => Sweep {
                        block,
                        terms: &self.terms,
                        start: &start,
                        across: axis(across),
                        down: axis(down),
                    }
                    .run(),
                    false => (block.kernel)(&self.terms, &start, axis(across), axis(down)),
                }
                if self.high < Bounds::NONE.high {
                    self.limit(block, start[OUT], axis(across), axis(down));
                }
                if inner.len > 1 {
                    inner.advance(&mut start, 1);
                }
            });
            if outer.len > 1 {
                inner.advance(&mut start, if inner.len > 1 { inner.len.wrapping_neg() } else { 0 });
                outer.advance(&mut start, 1);
            }
        });
    }

    /// Lowers what a kernel has stored to the upper bound.
    #[inline(never)]
    unsafe fn limit(&self, block: &Block, mut row: usize, across: &Axis<4>, down: &Axis<4>) {
        let (high, stride) = (self.high, across.strides[OUT]);
        repeat!(whole(down, block.rows), {
            let mut out = row;
            repeat!(whole(across, block.cols), {
                if *pointer::<f32>(out) > high {
                    *pointer(out) = high;
                }
                out = out.wrapping_add(stride);
            });
            row = row.wrapping_add(down.strides[OUT]);
        });
    }
}

/// The results of an axis that lie in whole blocks, whose side is a power of two.
#[inline(always)]
fn whole(axis: &Axis<4>, side: u8) -> usize {
    axis.len & usize::from(side).wrapping_neg()
}

/// Puts the longer of two loops first.
#[inline(never)]
fn order(inner: &mut Axis<2>, outer: &mut Axis<2>) {
    if inner.len < outer.len {
        (*inner, *outer) = (*outer, *inner);
    }
}
