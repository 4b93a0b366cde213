//! A camera's frame as commands see it: converted by maps, or read in its planes by a command that samples it.

use crate::ops::ColorSpace;
use crate::{DType, Layout, Result};
use core::ops::Range;

/// Says that the image which a command samples is the RGB of a frame, which is converted a tap at a time.
///
/// The image's operand is then the Y plane, in the image's shape: `[..., C, H, W]` with up to three channels, or
/// `[H, W]`. It has strides only on the last two axes. The command's last two inputs are the U and V planes, of
/// rank 2. The result is what it would be for the u8 RGB. Only a hosted recording makes this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Yuv {
    /// How the planes stand for colours.
    pub space: ColorSpace,
    /// Down and across: 1 if two pixels share their chroma, else 0.
    pub shift: [u8; 2],
    /// Likewise, 1 if the image starts at the second pixel of such a pair.
    pub phase: [u8; 2],
    /// The colour of the first channel: 0 for red, 1 for green and 2 for blue.
    pub first_colour: u8,
    /// What each further channel adds to that.
    pub colour_step: i8,
}

impl Yuv {
    /// The row (axis 0) or the column (1) of U and V that goes with one of the image.
    #[inline(always)]
    pub fn chroma_index(&self, axis: usize, index: usize) -> usize {
        (index + usize::from(self.phase[axis & 1])) >> self.shift[axis & 1]
    }

    /// The colour of a channel.
    #[inline(always)]
    pub fn colour(&self, channel: usize) -> usize {
        usize::from(self.first_colour).wrapping_add_signed(channel as isize * isize::from(self.colour_step))
    }
}

/// The views of one conversion to RGB.
pub(crate) struct Frame {
    /// The RGB `[H,W,3]`, Y `[H,W]`, and U and V, which have an element for each cell.
    pub views: [Layout; 4],
    /// The rows and the columns of pixels that share their chroma; each is 1 or 2.
    pub cell: [usize; 2],
}

impl Frame {
    /// An odd last row or column has its chroma to itself, so it is a part with cells of another size.
    pub const PARTS: usize = 4;

    /// One of the views in a part, which may be empty. Bit 0 of the part's number stands for the odd row, and bit 1
    /// for the odd column. The axes are the rows of cells, a cell's rows, the columns of cells, a cell's columns, and
    /// the channels.
    pub fn part(&self, number: usize, view: usize) -> Result<Layout> {
        let layout = &self.views[view % 4];
        let stride = |axis: usize| layout.strides().get(axis).copied().unwrap_or(0);
        let (mut shape, mut strides, mut offset_bytes) = ([3; 5], [stride(2); 5], layout.offset_bytes);
        for axis in 0..2 {
            let (size, cell) = (self.views[1].size_and_stride(axis).0, self.cell[axis].max(1));
            let (by_cell, by_pixel) = if view < 2 {
                (stride(axis).wrapping_mul(cell as isize), stride(axis))
            } else {
                (stride(axis), 0)
            };
            let is_odd = number >> axis & 1 == 1;
            (shape[2 * axis], shape[2 * axis + 1]) =
                if is_odd { (size % cell, 1) } else { (size / cell, cell) };
            (strides[2 * axis], strides[2 * axis + 1]) = (by_cell, by_pixel);
            if is_odd && size % cell > 0 {
                offset_bytes = offset_bytes.wrapping_add_signed(by_cell.wrapping_mul((size / cell) as isize));
            }
        }
        Layout::strided(DType::U8, &shape, &strides, offset_bytes)
    }
}

/// What a recording asks, to let a reader of the RGB take the planes.
impl Frame {
    /// The frame whose first part has these views, and that has this many rows and columns beyond it.
    pub fn around(cells: &[Layout; 4], odd: [usize; 2]) -> Option<Self> {
        let &[down, rows, across, columns, _] = cells[0].shape() else { return None };
        let size = [down * rows + odd[0], across * columns + odd[1], 3];
        let samples = [size[0].div_ceil(rows.max(1)), size[1].div_ceil(columns.max(1))];
        let whole = |view: usize, shape: &[usize], axes: &[usize]| {
            let mut layout = Layout::scalar(DType::U8, cells[view].offset_bytes);
            shape
                .iter()
                .zip(axes)
                .for_each(|(&size, &axis)| layout.push(size, cells[view].size_and_stride(axis).1));
            layout
        };
        let views = [
            whole(0, &size, &[1, 3, 4]),
            whole(1, &size, &[1, 3]),
            whole(2, &samples, &[0, 2]),
            whole(3, &samples, &[0, 2]),
        ];
        Some(Self { views, cell: [rows, columns] })
    }

    /// The Y, U and V of an image that is a view of the RGB, which fills its storage.
    pub fn seen_as(&self, image: &Layout, space: ColorSpace) -> Option<(Yuv, [Layout; 3])> {
        let [rgb, y, u, v] = &self.views;
        let seen = |strides: [isize; 3], offset_bytes| {
            Layout::strided(DType::U8, rgb.shape(), &strides, offset_bytes).ok()?.seen_through(rgb, image)
        };
        // The frame's row, column and colour at each index of the image.
        let (places, colours) = ([seen([1, 0, 0], 0)?, seen([0, 1, 0], 0)?], seen([0, 0, 1], 0)?);
        let down = image.rank().checked_sub(2)?;
        let (channels, colour_step) =
            down.checked_sub(1).map_or((1, 0), |axis| colours.size_and_stride(axis));
        let is_still =
            |layout: &Layout, axes: Range<usize>| layout.strides()[axes].iter().all(|&step| step == 0);
        let is_an_image = channels <= 3
            && places.iter().all(|place| is_still(place, 0..down) && place.strides()[down..].contains(&0))
            && is_still(&colours, 0..down.saturating_sub(1))
            && is_still(&colours, down..down + 2);
        if !is_an_image {
            return None;
        }
        let (first_colour, colour_step) = (colours.offset_bytes as u8, colour_step as i8);
        let mut yuv = Yuv { space, shift: [0; 2], phase: [0; 2], first_colour, colour_step };
        let mut chroma = [u, v].map(|plane| {
            let distance =
                |axis: usize| (places[axis].offset_bytes / self.cell[axis]) as isize * plane.strides()[axis];
            Layout::scalar(DType::U8, plane.offset_bytes.wrapping_add_signed(distance(0) + distance(1)))
        });
        for side in 0..2 {
            // The frame's axis that this side of the image runs along, and its step there.
            let (axis, mut step) = match places.map(|place| place.strides()[down + side]) {
                [step, 0] => (0, step),
                [0, step] => (1, step),
                _ => return None,
            };
            match (self.cell[axis], step) {
                (1, _) => {}
                (_, 1 | -1) => {
                    yuv.shift[side] = 1;
                    yuv.phase[side] = (places[axis].offset_bytes % 2) as u8 ^ u8::from(step < 0);
                }
                _ if step % 2 == 0 => step /= 2,
                _ => return None,
            }
            let samples = yuv.chroma_index(side, image.shape()[down + side] - 1) + 1;
            for (layout, plane) in chroma.iter_mut().zip([u, v]) {
                layout.push(samples, step * plane.strides()[axis]);
            }
        }
        let luma = seen([y.strides()[0], y.strides()[1], 0], y.offset_bytes)?;
        Some((yuv, [luma, chroma[0], chroma[1]]))
    }
}
