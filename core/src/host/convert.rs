//! `Convert`: casts and copies in which a side is a 64-bit type or a block type.

use super::element::{read, write};
use super::grid::{Tile, size};
use super::job::Job;
use super::view::View2d;
use crate::simd::Vector;
use crate::{BLOCK_LEN, DType, Lane};

/// The elements of a tile; a multiple of the block length.
const TILE_ELEMENTS: usize = 2048;

pub(super) unsafe fn run(job: &Job<'_>) {
    let (destination, source) = (job.layout(0), job.layout(1));
    let mut grid = job.destination_grid();
    let blocks = destination.dtype.is_block() || source.dtype.is_block();
    if blocks {
        let along = destination.rank().wrapping_sub(1);
        grid.place(along, size(destination.shape(), along), 0);
    }
    grid.merge(&job.command.operands);
    grid.limit_tiles(TILE_ELEMENTS, TILE_ELEMENTS);
    job.for_tiles(&grid, 2, &|_, tile| {
        for row in 0..tile.rows {
            let (to, from) = (job.view(0, tile).at(row, 0), job.view(1, tile).at(row, 0));
            if to.dtype == from.dtype {
                copy(to, from, tile.cols);
            } else if blocks {
                convert_blocks(job, to, from, tile);
            } else {
                (0..tile.cols).for_each(|col| Wide::read(from.at(0, col)).write(to.at(0, col)));
            }
        }
    });
}

unsafe fn copy(to: View2d, from: View2d, len: usize) {
    if to.strides[1] == 1 && from.strides[1] == 1 {
        to.address().copy_from(from.address(), to.dtype.bytes_of(len).unwrap_or(0));
    } else {
        (0..len)
            .for_each(|col| to.at(0, col).address().copy_from(from.at(0, col).address(), size_of::<u64>()));
    }
}

unsafe fn convert_blocks(job: &Job<'_>, to: View2d, from: View2d, tile: &Tile) {
    if let Some(out) = to.as_lanes(1, tile.cols) {
        return from.load(job.level, 1, tile.cols, out, 0);
    }
    for col in (0..tile.cols).step_by(BLOCK_LEN) {
        let (mut values, to) = ([0.0f32; BLOCK_LEN], to.at(0, col));
        from.at(0, col).load(job.level, 1, BLOCK_LEN, values.as_mut_ptr().cast(), 0);
        match to.dtype {
            DType::Q8_0 => quantize_q8(&values, to.address()),
            DType::Q4_0 => quantize_q4(&values, to.address()),
            _ => to.store(job.level, 1, BLOCK_LEN, values.as_ptr().cast()),
        }
    }
}

/// The first value of the greatest magnitude, or the first NaN. A block of zeros has +0, whatever their signs.
fn peak(values: &[f32; BLOCK_LEN]) -> f32 {
    // As integers, magnitudes order as they do as floats, with NaN above them all.
    let magnitude = |value: &f32| value.abs().to_bits();
    let greatest = values.iter().map(magnitude).max().unwrap_or(0);
    values.iter().copied().find(|value| greatest > 0 && magnitude(value) == greatest).unwrap_or(0.0)
}

/// Stores a block's scale and returns what takes values to quants.
unsafe fn store_scale(block: *mut u8, scale: f32) -> f32 {
    scale.store_f16(block.cast());
    if scale == 0.0 { 0.0 } else { 1.0 / scale }
}

/// Truncates, with 0 for what a scale too small to invert makes infinite.
fn truncate(value: f32) -> i32 {
    if value.is_finite() { value as i32 } else { 0 }
}

unsafe fn quantize_q8(values: &[f32; BLOCK_LEN], block: *mut u8) {
    let inverse = store_scale(block, peak(values).abs() / 127.0);
    for (i, value) in values.iter().enumerate() {
        // The float just below a half takes halves away from zero, and nothing less than them.
        let scaled = value * inverse;
        *block.add(2 + i) = truncate(scaled + 0.5f32.next_down().copysign(scaled)) as u8;
    }
}

unsafe fn quantize_q4(values: &[f32; BLOCK_LEN], block: *mut u8) {
    let inverse = store_scale(block, peak(values) / -8.0);
    let quant = |value: f32| (truncate(value * inverse + 8.5) as u8).min(15);
    for i in 0..BLOCK_LEN / 2 {
        *block.add(2 + i) = quant(values[i]) | quant(values[i + BLOCK_LEN / 2]) << 4;
    }
}

/// An element of any type but the block types, exactly.
#[derive(Clone, Copy)]
enum Wide {
    Float(f64),
    Signed(i64),
    Unsigned(u64),
}

impl Wide {
    #[inline(always)]
    unsafe fn read(from: View2d) -> Self {
        let bits = || read(from.dtype, from.base, from.start);
        match (from.dtype, from.dtype.lane()) {
            (DType::F64, _) => Self::Float(*from.address().cast()),
            (DType::I64, _) => Self::Signed(*from.address().cast()),
            (_, None) => Self::Unsigned(*from.address().cast()),
            (_, Some(Lane::Float)) => Self::Float(f32::from_bits(bits()).into()),
            (_, Some(Lane::Signed)) => Self::Signed((bits() as i32).into()),
            (_, Some(Lane::Unsigned)) => Self::Unsigned(bits().into()),
        }
    }

    #[inline(always)]
    unsafe fn write(self, to: View2d) {
        macro_rules! number_as {
            ($type:ty, $signed:expr, $unsigned:expr) => {
                match self {
                    Self::Float(value) => value as $type,
                    Self::Signed(value) => $signed(value) as $type,
                    Self::Unsigned(value) => $unsigned(value) as $type,
                }
            };
        }
        let double = || number_as!(f64, i64::from, u64::from);
        let signed = || number_as!(i64, i64::from, |value: u64| value.min(i64::MAX as u64));
        let bits = match to.dtype {
            DType::F64 => return *to.address().cast() = double(),
            DType::I64 => return *to.address().cast() = signed(),
            DType::U64 => {
                return *to.address().cast() = number_as!(u64, |value: i64| value.max(0), u64::from);
            }
            DType::F32 => number_as!(f32, i64::from, u64::from).to_bits(),
            DType::F16 | DType::BF16 => round_to_odd(double()),
            DType::Bool => u32::from(double() != 0.0),
            dtype => {
                let (low, high) = super::cast::bounds(dtype);
                signed().max(low.into()).min(high.into()) as u32
            }
        };
        write(to.dtype, to.base.cast_mut(), to.start, bits);
    }
}

/// The bits of an f32 that rounds to a narrower float just as `value` itself does.
fn round_to_odd(value: f64) -> u32 {
    let near = value as f32;
    if f64::from(near) == value || value.is_nan() {
        return near.to_bits();
    }
    (near.to_bits() - u32::from(f64::from(near).abs() > value.abs())) | 1
}
