//! Where a result's pixels lie: in which image, and at which positions.

use super::blend::{Fold, Image};
use super::{WHOLE, block_level};
use crate::capacities::SAMPLED_PIXELS;
use crate::host::element::read;
use crate::host::grid::{NO_AXIS, PerAxis, Tile, div_rem, size, stride};
use crate::host::job::Job;
use crate::sampling::{Places, RoiAlignOptions, Sampling, grid_to_pixels};
use crate::simd::{MAX_LANES, Vector, with_widest_vector};

/// The operands of the image, of the places and of the boxes' indices.
const IMAGE: usize = 1;
const PLACES: usize = 2;
const INDICES: usize = 3;

/// An operand's place on its first axis for one result of the batch.
fn in_batch(job: &Job<'_>, operand: usize, result: usize) -> PerAxis {
    let mut index = PerAxis::default();
    index[0] = if size(job.layout(operand).shape(), 0) > 1 { result } else { 0 };
    index
}

/// The tile's channels of its image, unless a box names none.
pub(super) unsafe fn image(job: &Job<'_>, sampling: &Sampling, tile: &Tile) -> Option<Image> {
    let (x, mut index) = (job.layout(IMAGE), in_batch(job, IMAGE, tile.index[0]));
    if let Places::Boxes(_, true) = sampling.places {
        let named = job.view_at(INDICES, &in_batch(job, INDICES, tile.index[0]), [NO_AXIS; 2]).get(0, 0);
        index[0] = usize::try_from(named as i32).ok().filter(|&named| named < size(x.shape(), 0))?;
    }
    index[1] = tile.index[1];
    let first = job.view_at(IMAGE, &index, [NO_AXIS; 2]).address();
    Some(Image { dtype: x.dtype, first, first_channel: index[1], channel_stride: stride(x, 1) })
}

/// A position for each pixel of a block. Each row is written in whole vectors, so there is room for one more.
pub(super) type Positions = [f32; SAMPLED_PIXELS + if WHOLE > 1 { WHOLE } else { 0 }];

/// Up to [`SAMPLED_PIXELS`] of a tile's pixels, which may run on from one row of the result into the next.
pub(super) struct Block<'a> {
    tile: &'a Tile,
    pub first: usize,
    pub len: usize,
    /// Where the first lies in the result, and that one's width.
    row: usize,
    column: usize,
    width: usize,
}

impl<'a> Block<'a> {
    #[inline]
    pub fn first(job: &Job<'_>, tile: &'a Tile) -> Self {
        let width = size(job.layout(0).shape(), 3);
        let (rows_on, column) = div_rem(tile.index[3], width);
        Self {
            tile,
            first: 0,
            len: SAMPLED_PIXELS.min(tile.cols),
            row: tile.index[2] + rows_on,
            column,
            width,
        }
    }

    /// Becomes the next, which is empty at the tile's end.
    #[inline]
    pub fn advance(&mut self) {
        let (rows_on, column) = div_rem(self.column + self.len, self.width);
        (self.first, self.row, self.column) = (self.first + self.len, self.row + rows_on, column);
        self.len = SAMPLED_PIXELS.min(self.tile.cols - self.first);
    }
}

/// What takes the pixels of one result to positions. Each pair is `[horizontal, vertical]`.
pub(super) struct Map {
    places: Places,
    /// For boxes, it gives the corner of each bin.
    matrix: [[f32; 3]; 3],
    /// The samples along each side of a bin; 1 without boxes.
    samples: [usize; 2],
}

impl Map {
    #[inline(never)]
    pub unsafe fn new(job: &Job<'_>, sampling: &Sampling, result: usize) -> Self {
        let given = job.view_at(PLACES, &in_batch(job, PLACES, result), [1, 2]);
        let number = |row, col| f32::from_bits(read(given.dtype, given.base, given.offset(row, col)));
        let mut map = Self { places: sampling.places, matrix: [[0.0; 3]; 3], samples: [1; 2] };
        match sampling.places {
            Places::Grid(_) => {}
            Places::Boxes(options, _) => {
                (0..2).for_each(|axis| {
                    map.divide_box(job, &options, axis, [number(axis, 0), number(axis + 2, 0)])
                });
            }
            Places::Affine | Places::Perspective => {
                for (row, numbers) in
                    map.matrix.iter_mut().enumerate().take(size(job.layout(PLACES).shape(), 1))
                {
                    *numbers = core::array::from_fn(|col| number(row, col));
                }
            }
        }
        map
    }

    /// Cuts one side of a box into bins and samples.
    #[inline]
    fn divide_box(&mut self, job: &Job<'_>, options: &RoiAlignOptions, axis: usize, ends: [f32; 2]) {
        let (axis, shift) = (axis & 1, if options.output_half_pixel { 0.0 } else { 0.5 });
        let (start, end) = (ends[0] * options.spatial_scale - shift, ends[1] * options.spatial_scale - shift);
        let length = if options.output_half_pixel { Vector::max(end - start, 1.0) } else { end - start };
        let (pixels, bins) =
            (size(job.layout(IMAGE).shape(), 3 - axis), size(job.layout(0).shape(), 3 - axis));
        let (bin, most) = (length / bins as f32, options.most_samples(pixels, bins));
        (self.matrix[axis][axis], self.matrix[axis][2]) = (bin, start);
        self.samples[axis] =
            if options.sampling_ratio > 0 { most } else { (bin.round_up() as usize).min(most) };
    }

    /// How many samples make a pixel.
    #[inline]
    pub fn samples(&self) -> usize {
        self.samples[0].saturating_mul(self.samples[1])
    }

    /// What each of them is multiplied by.
    #[inline]
    pub fn sample_weight(&self, fold: Fold) -> f32 {
        if fold == Fold::Sum { 1.0 / self.samples() as f32 } else { 1.0 }
    }

    /// Writes the positions of one sample of each pixel. The lanes past the block's end get any.
    #[inline(never)]
    pub unsafe fn write_positions(
        &self,
        job: &Job<'_>,
        block: &Block<'_>,
        sample: usize,
        out: [&mut Positions; 2],
    ) {
        if let Places::Grid(align_corners) = self.places {
            return read_grid(job, block, align_corners, out);
        }
        let mut into_bin = [0.0; 2];
        if let Places::Boxes(..) = self.places {
            let (down, across) = div_rem(sample, self.samples[0]);
            for (axis, at) in [across, down].into_iter().enumerate() {
                into_bin[axis] = (at as f32 + 0.5) * self.matrix[axis][axis] / self.samples[axis] as f32;
            }
        }
        with_widest_vector!(block_level(job), self.apply::<V>(block, into_bin, out));
    }

    /// Applies the matrix to a block's pixels, row by row.
    #[inline(always)]
    unsafe fn apply<V: Vector>(
        &self,
        block: &Block<'_>,
        into_bin: [f32; 2],
        [across, down]: [&mut Positions; 2],
    ) {
        #[inline(always)]
        fn product<V: Vector>([a, b, c]: [f32; 3], columns: V, row: f32) -> V {
            V::splat(a) * columns + V::splat(b * row + c)
        }
        static COUNTING: [f32; 16] = [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        const { assert!(MAX_LANES <= COUNTING.len() && SAMPLED_PIXELS.is_multiple_of(WHOLE)) };
        let (matrix, divides) = (self.matrix, matches!(self.places, Places::Perspective));
        let Block { len, mut row, mut column, width, .. } = *block;
        let mut at = 0;
        while at < len {
            let (end, line) = (len.min(at + width - column), row as i32 as f32);
            let mut columns = V::splat(column as i32 as f32) + V::load(COUNTING.as_ptr());
            while at < end {
                let (mut x, mut y) = (product(matrix[0], columns, line), product(matrix[1], columns, line));
                if divides {
                    let divisor = product(matrix[2], columns, line);
                    (x, y) = (x / divisor, y / divisor);
                }
                (x + V::splat(into_bin[0])).store(across.as_mut_ptr().add(at));
                (y + V::splat(into_bin[1])).store(down.as_mut_ptr().add(at));
                (at, columns) = (at + V::LANES, columns + V::splat(V::LANES as f32));
            }
            (at, row, column) = (end, row + 1, 0);
        }
    }
}

unsafe fn read_grid(job: &Job<'_>, block: &Block<'_>, align_corners: bool, out: [&mut Positions; 2]) {
    let mut index = in_batch(job, PLACES, block.tile.index[0]);
    (index[2], index[3]) = (block.tile.index[2], block.tile.index[3] + block.first);
    let pairs = job.view_at(PLACES, &index, [1, 3]);
    for (axis, positions) in out.into_iter().enumerate() {
        pairs.at(axis, 0).load(job.level, 1, block.len, positions.as_mut_ptr().cast(), block.len);
        let [gain, offset] = grid_to_pixels(size(job.layout(IMAGE).shape(), 3 - axis), align_corners);
        positions.iter_mut().take(block.len).for_each(|place| *place = (*place + 1.0) * gain + offset);
    }
}
