//! `Convert`: casts and copies in which a side is a 64-bit type or a block type.

use super::element::{read, write};
use super::grid::{Tile, size};
use super::job::Job;
use super::view::View2d;
use super::{cast, rearrange};
use crate::capacities::{EVALUATOR_LANES, FAST_PATHS};
use crate::simd::{Level, Vector};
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
    if FAST_PATHS && !blocks {
        grid.lengthen_rows();
    }
    grid.limit_tiles(TILE_ELEMENTS, TILE_ELEMENTS);
    job.for_tiles(&grid, 2, &|evaluator, tile| {
        if FAST_PATHS && !blocks {
            return convert_tile(
                job.level,
                job.view(0, tile),
                job.view(1, tile),
                tile,
                evaluator.borrow_slots().cast(),
            );
        }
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

/// Packs a tile, converts it in a loop for its two types, and spreads it. A narrow side goes by way of
/// its lanes. `room` holds a tile of each side.
#[inline(never)]
unsafe fn convert_tile(
    level: Level,
    to: View2d,
    from: View2d,
    &Tile { rows, cols, .. }: &Tile,
    room: *mut u64,
) {
    if to.dtype == from.dtype {
        return rearrange::copy(level, from, to, rows, cols);
    }
    let step = EVALUATOR_LANES / 4;
    let row_step = (step / cols.max(1)).max(1);
    for row in (0..rows).step_by(row_step) {
        for col in (0..cols).step_by(step.max(1)) {
            let (to, from) = (to.at(row, col), from.at(row, col));
            let (rows, cols) = (row_step.min(rows - row), step.min(cols - col));
            let packed = |view: View2d, room| {
                let is_ready = view.dtype.size_bytes() >= 4 && view.is_packed(rows, cols);
                View2d::packed(word_type(view.dtype), if is_ready { view.address() } else { room }, cols)
            };
            let (source, results) = (packed(from, room.cast()), packed(to, room.add(step).cast()));
            match from.dtype.lane() {
                _ if source.address() == from.address() => {}
                Some(_) => from.load(level, rows, cols, source.address().cast(), cols),
                None => rearrange::copy(level, from, source, rows, cols),
            }
            convert_run(View2d { dtype: to.dtype, ..results }, source, rows * cols);
            let lanes = results.address().cast();
            match to.dtype.lane() {
                _ if results.address() == to.address() => {}
                Some(lane) => {
                    if lane != Lane::Float && to.dtype != DType::Bool {
                        cast::cast(level, lane, to.dtype, lanes, lanes, rows * cols);
                    }
                    to.store(level, rows, cols, lanes);
                }
                None => rearrange::copy(level, results, to, rows, cols),
            }
        }
    }
}

/// A 64-bit type itself, and else the type of its lane.
fn word_type(dtype: DType) -> DType {
    dtype.lane().map_or(dtype, |lane| [DType::F32, DType::I32, DType::U32][lane as usize])
}

/// Converts packed values of a [`word_type`]. A narrow result is left in its lane, for a store to round
/// it or a cast to saturate it.
unsafe fn convert_run(to: View2d, from: View2d, len: usize) {
    macro_rules! each {
        ($from:ident, |$value:ident, $at:ident| $body:expr) => {
            for i in 0..len {
                let view = |dtype, view: View2d| View2d { dtype, start: i as isize, ..view };
                let ($value, $at) = (Wide::read(view(DType::$from, from)), |dtype| view(dtype, to));
                $body;
            }
        };
        ($from:ident: $($to:ident)*) => {
            match word_type(to.dtype) {
                $(DType::$to => each!($from, |value, at| value.write(at(DType::$to))),)*
                _ => {}
            }
        };
        ($from:ident) => {
            match to.dtype {
                DType::F16 | DType::BF16 => each!($from, |value, at| *at(DType::U32).address().cast() = round_to_odd(value.to_f64())),
                DType::Bool => each!($from, |value, at| *at(DType::U32).address().cast() = u32::from(value.to_f64() != 0.0)),
                _ => each!($from: F64 I64 U64 F32 I32 U32),
            }
        };
    }
    match from.dtype {
        DType::F64 => each!(F64),
        DType::I64 => each!(I64),
        DType::U64 => each!(U64),
        DType::F32 => each!(F32: F64 I64 U64),
        DType::I32 => each!(I32: F64 I64 U64),
        _ => each!(U32: F64 I64 U64),
    }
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
        let is_word = FAST_PATHS && from.dtype.size_bytes() == 4;
        let bits = || read(if is_word { DType::F32 } else { from.dtype }, from.base, from.start);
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
    fn to_f64(self) -> f64 {
        match self {
            Self::Float(value) => value,
            Self::Signed(value) => value as f64,
            Self::Unsigned(value) => value as f64,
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
        let double = || self.to_f64();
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
                let (low, high) = cast::bounds(dtype);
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
