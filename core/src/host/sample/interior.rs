//! A block whose taps all lie well inside the image.
//!
//! It needs none of the border's rules, so one pass takes its positions to offsets. The arithmetic is that of `taps.rs`,
//! so the values are the same.

use super::Lanes;
use super::blend::{Fold, Results, offset, offsets_of, square_weights};
use super::places::Positions;
use super::taps::between;
use super::windows::{Squares, WINDOW_BYTES, Windows};
use crate::capacities::SAMPLED_PIXELS;
use crate::host::grid::{size, stride};
use crate::host::job::Job;
use crate::host::rearrange;
use crate::host::view::View2d;
use crate::sampling::{Places, SampleFilter, Sampling};
use crate::simd::integers::Integers;
use crate::simd::{Level, Vector, with_widest_vector};
use core::mem::MaybeUninit;

/// The part of an image that such a block's positions lie in.
///
/// Its methods take the positions of `len` pixels, across and down, and may overwrite the vector after them. They make no
/// result, and return false, unless all lie in it.
#[derive(Clone, Copy)]
pub(super) struct Interior {
    /// The least and the greatest position, across and down. They keep every tap out of the first and the last row. So
    /// another row lies after it in memory, whatever the stride's sign.
    bounds: [[f32; 2]; 2],
    fold: Fold,
    /// What each sum starts from. As in other blocks, it has the sign of a constant border that is 0.
    zero: f32,
}

impl Interior {
    /// `None` unless each pixel is one square of taps in an ordinary image, and that has an interior.
    #[inline]
    pub fn new(job: &Job<'_>, sampling: &Sampling) -> Option<Self> {
        let fold = match sampling.filter {
            _ if matches!(sampling.places, Places::Boxes(..)) || sampling.yuv.get().is_some() => return None,
            SampleFilter::Cubic => return None,
            SampleFilter::Linear => Fold::Sum,
            SampleFilter::Nearest => Fold::Pick,
        };
        let image = job.layout(1);
        let (height, width) = (size(image.shape(), 2) as f32, size(image.shape(), 3) as f32);
        let row_bytes = stride(image, 2).unsigned_abs().saturating_mul(image.dtype.size_bytes());
        let holds_a_square = width >= 2.0 && height >= 4.0;
        // With that other row a window away or more, no window sticks out of the image.
        (holds_a_square && row_bytes >= WINDOW_BYTES as usize).then(|| Self {
            bounds: [[0.0, (width - 1.0).next_down()], [1.0, (height - 2.0).next_down()]],
            fold,
            zero: if sampling.value == 0.0 { sampling.value } else { 0.0 },
        })
    }

    /// Makes every channel's results.
    #[inline(never)]
    pub unsafe fn blend(
        &self,
        level: Level,
        positions: [&mut Positions; 2],
        len: usize,
        windows: &Windows,
        out: &Results,
    ) -> bool {
        let (pixels, mut room) = (Pixels::new(positions, len, self.zero), MaybeUninit::<Lanes>::uninit());
        let offsets = room.as_mut_ptr().cast();
        self.holds_ends(pixels)
            && with_widest_vector!(level, {
                let is_inside = self.write_offsets::<V>(pixels, windows.steps(), offsets);
                if is_inside {
                    windows.blend_with::<V>(pixels, offsets, self.fold, out);
                }
                is_inside
            })
    }

    /// Copies the nearest pixels. Both views have a row for each channel. `from` starts at pixel `[0, 0]`, and has these steps.
    #[inline(never)]
    pub unsafe fn copy_nearest(
        &self,
        level: Level,
        positions: [&mut Positions; 2],
        [channels, len]: [usize; 2],
        steps: [isize; 2],
        [from, to]: [View2d; 2],
    ) -> bool {
        let (pixels, mut room) = (Pixels::new(positions, len, self.zero), MaybeUninit::<Lanes>::uninit());
        let lanes = room.as_mut_ptr().cast::<f32>();
        let mut wide = MaybeUninit::<[isize; SAMPLED_PIXELS]>::uninit();
        let offsets = wide.as_mut_ptr().cast::<isize>();
        let is_inside = self.holds_ends(pixels)
            && with_widest_vector!(level, {
                let is_inside = self.write_offsets::<V>(pixels, steps, lanes);
                for at in 0..len {
                    offsets.add(at).write(offset(*lanes.add(at)));
                }
                is_inside
            });
        if is_inside {
            let together = if from.strides[0] == 1 && to.strides[0] == 1 { channels } else { 1 };
            for channel in (0..channels).step_by(together) {
                let (from, to) = (from.at(channel, 0).transposed(), to.at(channel, 0).transposed());
                rearrange::pick(level, from, core::slice::from_raw_parts(offsets, len), to, together);
            }
        }
        is_inside
    }

    /// -1 for the positions that lie in it, and else 0.
    #[inline(always)]
    fn marks<V: Vector>(&self, positions: [V; 2]) -> V {
        let mut marks = V::splat(-1.0);
        for axis in 0..2 {
            let [low, high] = self.bounds[axis];
            let nearest = between(positions[axis], V::splat(low), V::splat(high));
            marks = V::select(nearest.is_equal(positions[axis]), marks, V::zero());
        }
        marks
    }

    /// Whether a block's first and last pixels lie in it. That turns most other blocks away at little cost.
    #[inline(always)]
    unsafe fn holds_ends(&self, pixels: Pixels) -> bool {
        self.marks::<f32>(pixels.positions(0)) < 0.0
            && self.marks::<f32>(pixels.positions(pixels.len - 1)) < 0.0
    }

    /// Writes where each pixel's first tap lies, as i32, and tells whether all lie in the interior.
    #[inline(always)]
    unsafe fn write_offsets<V: Integers>(self, pixels: Pixels, steps: [isize; 2], out: *mut f32) -> bool {
        // The lanes past the end repeat the first pixel.
        if !pixels.len.is_multiple_of(V::LANES) {
            for axis in pixels.positions {
                V::splat(*axis).store(axis.add(pixels.len));
            }
        }
        let mut marks = V::splat(-1.0);
        for at in (0..pixels.len).step_by(V::LANES) {
            let [x, y] = pixels.positions::<V>(at);
            marks = marks.and(self.marks([x, y]));
            let corners = match self.fold {
                Fold::Pick => [y.nearest_i32(), x.nearest_i32()],
                _ => [y.truncated_i32(), x.truncated_i32()],
            };
            offsets_of(corners, steps).store(out.add(at));
        }
        marks.are_negative(V::LANES)
    }
}

/// A block's pixels, by their positions.
#[derive(Clone, Copy)]
struct Pixels {
    positions: [*mut f32; 2],
    len: usize,
    zero: f32,
}

impl Pixels {
    #[inline(always)]
    fn new([across, down]: [&mut Positions; 2], len: usize, zero: f32) -> Self {
        Self { positions: [across.as_mut_ptr(), down.as_mut_ptr()], len, zero }
    }

    /// Those of some pixels from one on.
    #[inline(always)]
    unsafe fn positions<V: Vector>(&self, at: usize) -> [V; 2] {
        [V::load(self.positions[0].add(at)), V::load(self.positions[1].add(at))]
    }
}

impl Squares for Pixels {
    const MAY_STICK_OUT: bool = false;

    #[inline(always)]
    fn range(&self) -> (usize, usize) {
        (0, self.len)
    }

    #[inline(always)]
    unsafe fn weights<V: Vector>(&self, fold: Fold, at: usize) -> [V; 4] {
        let ([x, y], one) = (self.positions::<V>(at), V::splat(1.0));
        let (right, below) = (x - x.round_down(), y - y.round_down());
        if fold == Fold::Pick { [one; 4] } else { square_weights([one - below, below], [one - right, right]) }
    }

    #[inline(always)]
    unsafe fn results<V: Vector>(&self, _: Fold, _: *const f32) -> V {
        V::splat(self.zero)
    }
}
