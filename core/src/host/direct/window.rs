//! Which taps of a window lie inside the input.

use super::parts::Part;
use crate::command::Window;
use crate::host::grid::{PerAxis, size};
use crate::host::job::Job;
use crate::host::view::View2d;

/// The taps of a window that lie inside the input along the height (0) or the width (1): the first tap, its
/// coordinate, and how many there are.
#[inline]
pub(in crate::host) fn taps_inside(
    window: &Window,
    axis: usize,
    at: usize,
    len: usize,
) -> (usize, usize, usize) {
    let of = |pair: [u32; 2]| pair[axis & 1] as usize;
    let (origin, padding, dilation) =
        (at * of(window.stride), of(window.padding), of(window.dilation).max(1));
    let first = padding.saturating_sub(origin).div_ceil(dilation);
    let end = len.saturating_add(padding).saturating_sub(origin).div_ceil(dilation).min(of(window.size));
    (
        first,
        origin.wrapping_add(first.wrapping_mul(dilation)).wrapping_sub(padding),
        end.saturating_sub(first),
    )
}

/// The input's taps for a result, as a view, with the first tap's place and their number.
#[inline]
pub(in crate::host) fn taps(
    job: &Job<'_>,
    window: &Window,
    index: &PerAxis,
    channel: usize,
) -> (View2d, [usize; 2], [usize; 2]) {
    let shape = job.layout(1).shape();
    let (top, y, rows) = taps_inside(window, 0, index[2], size(shape, 2));
    let (left, x, cols) = taps_inside(window, 1, index[3], size(shape, 3));
    let mut view = job.view_at(1, &PerAxis([index[0], channel, y, x, 0, 0, 0]), [2, 3]);
    view.strides = [0, 1].map(|k| view.strides[k].wrapping_mul(window.dilation[k] as isize));
    (view, [top, left], [rows, cols])
}

pub(in crate::host) fn tap_count(window: &Window) -> usize {
    (window.size[0] as usize).saturating_mul(window.size[1] as usize)
}

/// Neighbouring results along the height or the width, whose windows have the same taps inside the input.
pub(super) struct Span {
    /// The first result, counted from the part's, and how many there are.
    pub at: usize,
    pub len: usize,
    /// The first tap inside, its coordinate for the first result, and how many are inside.
    pub first_tap: usize,
    pub coordinate: usize,
    pub taps: usize,
}

impl Span {
    const EMPTY: Self = Self { at: 0, len: 0, first_tap: 0, coordinate: 0, taps: 0 };

    /// Becomes the next span of a part along the height (0) or the width (1), if there is one.
    #[inline(never)]
    fn advance(&mut self, window: &Window, part: &Part<'_>, k: usize) -> bool {
        let (at, k) = (self.at + self.len, k & 1);
        let left = part.len(2 + k) - at;
        if left == 0 {
            return false;
        }
        let inputs = size(part.job().layout(1).shape(), 2 + k);
        let (first_tap, coordinate, taps) = taps_inside(window, k, part.first[2 + k] + at, inputs);
        let mut len = 1;
        if taps == window.size[k] as usize && taps > 0 {
            let last_tap = coordinate + (taps - 1) * window.dilation[k] as usize;
            len = left.min((inputs - 1 - last_tap) / window.stride[k].max(1) as usize + 1);
        }
        *self = Self { at, len, first_tap, coordinate, taps };
        true
    }
}

/// Cuts the rows and columns of a part into rectangles whose windows have the same taps inside the input: the
/// interior, and the pieces of its border.
#[inline(always)]
pub(super) fn for_regions(window: &Window, part: &Part<'_>, mut visit: impl FnMut(&[Span; 2])) {
    let mut spans = const { [Span::EMPTY, Span::EMPTY] };
    while spans[0].advance(window, part, 0) {
        (spans[1].at, spans[1].len) = (0, 0);
        while spans[1].advance(window, part, 1) {
            visit(&spans);
        }
    }
}

/// The axes of the parts of an image's results: the channels, then the width unless it is very short.
#[inline(never)]
pub(super) fn part_axes(job: &Job<'_>) -> [usize; 3] {
    let shape = job.layout(0).shape();
    if size(shape, 3) < size(shape, 2).min(4) { [1, 2, 3] } else { [1, 3, 2] }
}
