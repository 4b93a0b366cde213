//! Strided 2-D views: two axes of an operand, which kernels widen into lanes and narrow back.

#![cfg_attr(
    not(any(target_feature = "sse2", all(target_arch = "aarch64", target_feature = "neon"))),
    allow(dead_code, unused_imports, reason = "there are no vectors")
)]

use super::element::{self, Element, with_element};
use super::rearrange;
use super::runs::Run;
use crate::DType;
use crate::capacities::FAST_PATHS;
use crate::simd::{Level, MAX_LANES, Vector, prefetch, with_vector};
use core::mem::MaybeUninit;

/// How many lanes are narrowed at a time on their way past the caches.
const PIECE: usize = 128;

/// How much of a narrow type is rearranged at a time, on its way to or from lanes.
const STAGED_BYTES: usize = 1024;

/// Element `[row, col]` lies `start + row * strides[0] + col * strides[1]` elements from `base`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct View2d {
    pub dtype: DType,
    pub base: *const u8,
    pub start: isize,
    pub strides: [isize; 2],
}

impl View2d {
    /// Lanes in memory, whose rows are `pitch` apart.
    #[inline]
    pub fn of_lanes<T>(values: *const T, pitch: usize) -> Self {
        Self { dtype: DType::F32, base: values.cast(), start: 0, strides: [pitch as isize, 1] }
    }

    /// Elements in memory, whose rows are `pitch` apart.
    #[inline]
    pub fn packed<T>(dtype: DType, values: *const T, pitch: usize) -> Self {
        Self { dtype, ..Self::of_lanes(values, pitch) }
    }

    /// One lane at every index.
    #[inline]
    pub fn repeating(bits: &u32) -> Self {
        Self { strides: [0, 0], ..Self::of_lanes(bits, 0) }
    }

    /// The view that begins at `[row, col]`.
    #[inline]
    pub fn at(self, row: usize, col: usize) -> Self {
        Self { start: self.offset(row, col), ..self }
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// The view with its `cols` columns in reverse.
    #[inline]
    pub fn flipped(self, cols: usize) -> Self {
        Self { strides: [self.strides[0], self.strides[1].wrapping_neg()], ..self.at(0, cols - 1) }
    }

    #[inline]
    pub fn pitch_bytes(&self) -> isize {
        self.strides[0].wrapping_mul(self.dtype.size_bytes() as isize)
    }

    /// Whether each row goes on where the one before it ends.
    #[inline]
    pub fn is_one_line(&self, rows: usize, cols: usize) -> bool {
        rows == 1 || self.strides[0] == self.strides[1].wrapping_mul(cols as isize)
    }

    /// Whether the elements are one run, in row-major order.
    #[inline]
    pub fn is_packed(&self, rows: usize, cols: usize) -> bool {
        (self.strides[1] == 1 || cols == 1) && (rows == 1 || self.strides[0] == cols as isize)
    }

    /// Whether the view is loaded in squares, which are transposed in registers.
    #[inline]
    pub fn transposes(&self, lanes: usize, rows: usize, cols: usize) -> bool {
        self.strides[0] == 1
            && !matches!(self.strides[1], 0 | 1)
            && rows.min(cols) >= lanes.max(rearrange::THIN + 1)
    }

    #[inline(always)]
    pub fn offset(&self, row: usize, col: usize) -> isize {
        let down = self.strides[0].wrapping_mul(row as isize);
        self.start.wrapping_add(down).wrapping_add(self.strides[1].wrapping_mul(col as isize))
    }

    /// The address of the first element, or of its block.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        let units = if self.dtype.is_block() { self.start >> crate::BLOCK_LEN.ilog2() } else { self.start };
        self.base.wrapping_offset(units.wrapping_mul(self.dtype.size_bytes() as isize)).cast_mut()
    }

    /// One row, unless the type has blocks.
    #[inline]
    fn row(&self, row: usize) -> Run {
        let size_bytes = self.dtype.size_bytes() as isize;
        let first = self.base.cast_mut().wrapping_offset(self.offset(row, 0).wrapping_mul(size_bytes));
        Run { first, step_bytes: self.strides[1].wrapping_mul(size_bytes) }
    }

    /// Whether each row of `cols` elements is a run of lanes as it stands.
    #[inline]
    pub fn has_lane_rows(&self, cols: usize) -> bool {
        self.dtype.size_bytes() == 4 && (self.strides[1] == 1 || cols == 1)
    }

    /// The memory itself, if it holds `rows` by `cols` packed lanes.
    #[inline]
    pub fn as_lanes(&self, rows: usize, cols: usize) -> Option<*mut u32> {
        let packed = self.has_lane_rows(cols) && (rows == 1 || self.strides[0] == cols as isize);
        packed.then(|| self.base.cast::<u32>().wrapping_offset(self.start).cast_mut())
    }

    /// The lane's bits of one element.
    #[inline(always)]
    pub unsafe fn get(&self, row: usize, col: usize) -> u32 {
        element::read(self.dtype, self.base, self.offset(row, col))
    }

    /// Widens `rows` by `cols` elements into `out`, whose rows are `pitch` apart.
    #[inline(always)]
    pub unsafe fn load(&self, level: Level, rows: usize, cols: usize, out: *mut u32, pitch: usize) {
        if FAST_PATHS && !self.loads_in_vectors(level, rows, cols, pitch) {
            self.load_rearranged(level, rows, cols, out, pitch);
        } else {
            self.load_directly(level, rows, cols, out, pitch);
        }
    }

    /// Whether [`load_directly`](Self::load_directly) is as quick as any other way.
    #[inline]
    fn loads_in_vectors(&self, level: Level, rows: usize, cols: usize, pitch: usize) -> bool {
        let lanes = level.lanes();
        let has_long_lines = cols >= lanes || (pitch == cols && self.is_one_line(rows, cols));
        (matches!(self.strides[1], 0 | 1) && has_long_lines)
            || self.transposes(lanes, rows, cols)
            || rows * cols < 16
            || self.dtype.is_block()
    }

    /// Packs the elements, and then widens them.
    #[inline(never)]
    unsafe fn load_rearranged(&self, level: Level, rows: usize, cols: usize, out: *mut u32, pitch: usize) {
        if self.dtype.size_bytes() == 4 {
            return rearrange::copy(level, *self, Self::of_lanes(out, pitch), rows, cols);
        }
        self.staged(rows, cols, &|[row, col], stage, rows, cols| {
            rearrange::copy(level, self.at(row, col), stage, rows, cols);
            let out = out.add(row * pitch + col);
            if cols >= level.lanes() || pitch == cols {
                return stage.load_directly(level, rows, cols, out, pitch);
            }
            stage.load_short_rows(level, rows, cols, out, pitch);
        });
    }

    /// Widens packed rows of less than a vector as one, and then moves them apart.
    #[inline(never)]
    unsafe fn load_short_rows(&self, level: Level, rows: usize, cols: usize, out: *mut u32, pitch: usize) {
        const LANES: usize = 256;
        let (mut lanes, step) = (MaybeUninit::<[u32; LANES]>::uninit(), LANES / cols.clamp(1, LANES));
        for row in (0..rows).step_by(step) {
            let (rows, packed) = (step.min(rows - row), Self::of_lanes(lanes.as_mut_ptr(), cols));
            self.at(row, 0).load_directly(level, rows, cols, packed.address().cast(), cols);
            rearrange::copy(level, packed, Self::of_lanes(out.add(row * pitch), pitch), rows, cols);
        }
    }

    /// Visits parts of a view of narrow elements, each with its place, packed room for it, and its size.
    unsafe fn staged(&self, rows: usize, cols: usize, visitor: &dyn Fn([usize; 2], Self, usize, usize)) {
        let mut room = MaybeUninit::<[u16; STAGED_BYTES / 2]>::uninit();
        let most = STAGED_BYTES / self.dtype.size_bytes().clamp(1, 2);
        let row_step = (most / cols.max(1)).max(1);
        for row in (0..rows).step_by(row_step) {
            for col in (0..cols).step_by(most) {
                let (rows, cols) = (row_step.min(rows - row), most.min(cols - col));
                visitor([row, col], Self::packed(self.dtype, room.as_mut_ptr(), cols), rows, cols);
            }
        }
    }

    unsafe fn load_directly(&self, level: Level, rows: usize, cols: usize, out: *mut u32, pitch: usize) {
        with_vector!(level, with_element!(self.dtype, load_as::<V, E>(*self, rows, cols, out, pitch)), {
            for row in 0..rows {
                if !FAST_PATHS && !self.dtype.is_block() && cols > 0 {
                    self.row(row).load(self.dtype, out.add(row * pitch), cols);
                    continue;
                }
                for col in 0..cols {
                    *out.add(row * pitch + col) = self.get(row, col);
                }
            }
        });
    }

    /// Like [`store`](Self::store) but with [`Vector::store_non_temporal`], for a view whose rows are runs.
    #[inline(never)]
    pub unsafe fn store_non_temporal(&self, level: Level, rows: usize, cols: usize, values: *const u32) {
        let (rows, cols) = if self.strides[0] == cols as isize { (1, rows * cols) } else { (rows, cols) };
        let (first, size) = (self.address(), self.dtype.size_bytes());
        let (pitch, shift) = (self.strides[0].wrapping_mul(size as isize), size.trailing_zeros());
        with_vector!(
            level,
            for row in 0..rows {
                // Only whole cache lines go past the cache.
                let (to, values) = (first.offset(row as isize * pitch), values.add(row * cols));
                let start = ((to.addr().wrapping_neg() % 64) >> shift).min(cols);
                let end = start + ((cols - start) & !(63 >> shift));
                if size == 4 {
                    store_lines_non_temporal::<V>(
                        values.add(start).cast(),
                        to.add(4 * start),
                        4 * (end - start),
                    );
                }
                for at in (start..if size == 4 { start } else { end }).step_by(PIECE) {
                    narrow_non_temporal::<V>(
                        self.dtype,
                        values.add(at),
                        to.add(at * size),
                        PIECE.min(end - at),
                    );
                }
                if end - start < cols {
                    self.at(row, 0).store(level, 1, start, values);
                    self.at(row, end).store(level, 1, cols - end, values.add(end));
                }
            }
        );
    }

    /// Narrows `rows` by `cols` packed lanes into the view.
    #[inline(always)]
    pub unsafe fn store(&self, level: Level, rows: usize, cols: usize, values: *const u32) {
        let has_long_runs = self.strides[1] == 1 && (cols >= 64 || self.is_one_line(rows, cols));
        if FAST_PATHS && !has_long_runs && rows * cols >= 16 {
            self.store_rearranged(level, rows, cols, values);
        } else {
            self.store_directly(level, rows, cols, values);
        }
    }

    /// Narrows the lanes, and then spreads them.
    #[inline(never)]
    unsafe fn store_rearranged(&self, level: Level, rows: usize, cols: usize, values: *const u32) {
        if self.dtype.size_bytes() == 4 {
            return rearrange::copy(level, Self::of_lanes(values, cols), *self, rows, cols);
        }
        self.staged(rows, cols, &|[row, col], stage, part_rows, part_cols| {
            stage.store_directly(level, part_rows, part_cols, values.add(row * cols + col));
            rearrange::copy(level, stage, self.at(row, col), part_rows, part_cols);
        });
    }

    unsafe fn store_directly(&self, level: Level, rows: usize, cols: usize, values: *const u32) {
        let packed = self.strides == [cols as isize, 1];
        let (rows, cols) = if packed { (1, rows * cols) } else { (rows, cols) };
        if FAST_PATHS {
            with_vector!(level, store_as::<V>(*self, rows, cols, values));
        } else if cols > 0 {
            (0..rows).for_each(|row| self.row(row).store(self.dtype, values.add(row * cols), cols));
        }
    }
}

#[inline(always)]
unsafe fn load_as<V: Vector, E: Element>(
    from: View2d,
    rows: usize,
    cols: usize,
    out: *mut u32,
    pitch: usize,
) {
    // A packed column is a row.
    let (from, rows, cols) =
        if (cols, pitch) == (1, 1) { (from.transposed(), 1, rows) } else { (from, rows, cols) };
    let View2d { base, start, strides: [down, across], .. } = from;
    let aligned = !from.dtype.is_block() || start % V::LANES as isize == 0;
    if from.transposes(V::LANES, rows, cols) && aligned {
        return load_transposed::<V, E>(from, rows, cols, out, pitch);
    }
    let one_run = pitch == cols && down == across.wrapping_mul(cols as isize);
    let (rows, cols) = if one_run { (1, rows * cols) } else { (rows, cols) };
    for row in 0..rows {
        let (start, out) = (from.offset(row, 0), out.add(row * pitch));
        let mut col = 0;
        if across == 1 && aligned {
            // Rows that lie apart are too short for the processor to see the next ones coming.
            let size = E::BLOCK_BYTES / crate::BLOCK_LEN;
            let later = base.wrapping_offset(from.offset(row + 4, 0).wrapping_mul(size as isize));
            while col + 4 * V::LANES <= cols {
                for line in 0..(4 * V::LANES * size).div_ceil(64) {
                    prefetch(later.wrapping_add(col * size + 64 * line));
                }
                for i in 0..4 {
                    let at = col + i * V::LANES;
                    E::load::<V>(base, start + at as isize).store(out.add(at).cast());
                }
                col += 4 * V::LANES;
            }
            // The last vector overlaps the one before it, unless that would cut a block.
            while col + V::LANES <= cols || (col < cols && cols >= V::LANES && !from.dtype.is_block()) {
                col = col.min(cols - V::LANES);
                prefetch(later.wrapping_add(col * size));
                E::load::<V>(base, start + col as isize).store(out.add(col).cast());
                col += V::LANES;
            }
        } else if across == 0 && cols >= V::LANES {
            let value = V::splat_bits(E::get(base, start));
            while col + V::LANES < cols {
                value.store(out.add(col).cast());
                col += V::LANES;
            }
            value.store(out.add(cols - V::LANES).cast());
            col = cols;
        }
        let mut at = start.wrapping_add(across.wrapping_mul(col as isize));
        for col in col..cols {
            *out.add(col) = E::get(base, at);
            at = at.wrapping_add(across);
        }
    }
}

/// Loads a view whose columns are runs, in squares that are transposed in registers.
#[inline(always)]
unsafe fn load_transposed<V: Vector, E: Element>(
    from: View2d,
    rows: usize,
    cols: usize,
    out: *mut u32,
    pitch: usize,
) {
    // The last squares overlap those before them, unless that would cut a block.
    let whole_rows = if from.dtype.is_block() { rows - rows % V::LANES } else { rows };
    for col in (0..cols).step_by(V::LANES) {
        let col = col.min(cols - V::LANES);
        for row in (0..whole_rows).step_by(V::LANES) {
            let row = row.min(rows - V::LANES);
            let mut square = [V::zero(); MAX_LANES];
            for i in 0..V::LANES {
                square[i] =
                    E::load(from.base, from.start + row as isize + (col + i) as isize * from.strides[1]);
            }
            // The next tile of a transposing copy goes on along these columns: each square fetches from one.
            let (size, area) = (E::BLOCK_BYTES / crate::BLOCK_LEN, V::LANES * V::LANES);
            let next = from.offset(rows + row / area * area, col + row / V::LANES % V::LANES);
            for line in 0..area * size / 64 {
                prefetch(from.base.wrapping_offset(next.wrapping_mul(size as isize)).wrapping_add(64 * line));
            }
            V::transpose(&mut square);
            for i in 0..V::LANES {
                square[i].store(out.add((row + i) * pitch + col).cast());
            }
        }
    }
    for row in whole_rows..rows {
        for col in 0..cols {
            *out.add(row * pitch + col) = E::get(from.base, from.offset(row, col));
        }
    }
}

#[inline(always)]
unsafe fn store_lines_non_temporal<V: Vector>(from: *const u8, to: *mut u8, size_bytes: usize) {
    for line in 0..size_bytes / 64 {
        for i in 0..64 / size_of::<V>() {
            let at = 64 * line + i * size_of::<V>();
            from.add(at).cast::<V>().read_unaligned().store_non_temporal(to.add(at).cast());
        }
    }
}

/// Narrows up to [`PIECE`] lanes into whole cache lines. Small pieces let reading and writing overlap.
#[inline(always)]
unsafe fn narrow_non_temporal<V: Vector>(dtype: DType, values: *const u32, to: *mut u8, len: usize) {
    let mut narrow = MaybeUninit::<[u16; PIECE]>::uninit();
    for line in 0..PIECE / 16 {
        prefetch(values.wrapping_add(4 * PIECE + 16 * line));
    }
    store_as::<V>(View2d::packed(dtype, narrow.as_mut_ptr(), 0), 1, len, values);
    store_lines_non_temporal::<V>(narrow.as_ptr().cast(), to, len * dtype.size_bytes());
}

#[inline(always)]
unsafe fn store_as<V: Vector>(to: View2d, rows: usize, cols: usize, values: *const u32) {
    let base = to.base.cast_mut();
    for row in 0..rows {
        let (start, values) = (to.offset(row, 0), values.add(row * cols));
        let mut col = 0;
        if to.strides[1] == 1 {
            macro_rules! run_of {
                ($dtype:expr) => {{
                    for i in 0..cols {
                        element::write($dtype, base, start + i as isize, *values.add(i));
                    }
                    col = cols;
                }};
            }
            match to.dtype {
                DType::Bool => run_of!(DType::Bool),
                DType::U8 | DType::I8 => run_of!(DType::U8),
                DType::U16 | DType::I16 => run_of!(DType::U16),
                DType::BF16 => run_of!(DType::BF16),
                dtype => {
                    while col + V::LANES <= cols {
                        let (vector, at) = (V::load(values.add(col).cast()), start + col as isize);
                        match dtype {
                            DType::F16 => vector.store_f16(base.cast::<u16>().offset(at)),
                            _ => vector.store(base.cast::<f32>().offset(at)),
                        }
                        col += V::LANES;
                    }
                }
            }
        }
        for col in col..cols {
            element::write(to.dtype, base, to.offset(row, col), *values.add(col));
        }
    }
}
