//! Planes: two axes of a view, which kernels widen into lanes and narrow back.

#![cfg_attr(
    not(any(target_feature = "sse2", all(target_arch = "aarch64", target_feature = "neon"))),
    allow(dead_code, unused_imports, reason = "there are no vectors")
)]

use super::BARE_METAL;
use super::element::{self, Element, with_element};
use super::simd::{Level, MAX_LANES, Vector, prefetch, with_vector};
use crate::DType;
use core::mem::MaybeUninit;

/// The most lanes of one [`Plane::stream`].
pub(super) const MAX_STREAMED: usize = 2048;

/// Element `[row, col]` lies `start + row * strides[0] + col * strides[1]` elements from `base`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Plane {
    pub dtype: DType,
    pub base: *const u8,
    pub start: isize,
    pub strides: [isize; 2],
}

impl Plane {
    /// Lanes in memory, whose rows are `pitch` apart.
    #[inline]
    pub fn of_lanes<T>(values: *const T, pitch: usize) -> Self {
        Self { dtype: DType::F32, base: values.cast(), start: 0, strides: [pitch as isize, 1] }
    }

    /// The plane that begins at `[row, col]`.
    #[inline]
    pub fn at(self, row: usize, col: usize) -> Self {
        Self { start: self.offset(row, col), ..self }
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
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
    pub unsafe fn load(&self, level: Level, rows: usize, cols: usize, out: *mut u32, pitch: usize) {
        with_vector!(level, with_element!(self.dtype, load_as::<V, E>(*self, rows, cols, out, pitch)), {
            for row in 0..rows {
                for col in 0..cols {
                    *out.add(row * pitch + col) = self.get(row, col);
                }
            }
        });
    }

    /// Like [`store`](Self::store) but with [`Vector::stream`], for up to [`MAX_STREAMED`] lanes
    /// and a plane whose rows are runs.
    #[inline(never)]
    pub unsafe fn stream(&self, level: Level, rows: usize, cols: usize, mut values: *const u32) {
        #[inline(always)]
        unsafe fn run<V: Vector>(to: *mut u8, from: *const u8, len: usize) {
            // Only whole cache lines go past the cache.
            let start = (to.addr().wrapping_neg() % 64).min(len);
            let end = start + (len - start) / 64 * 64;
            for i in 0..(end - start) / size_of::<V>() {
                let at = start + i * size_of::<V>();
                from.add(at).cast::<V>().read_unaligned().stream(to.add(at).cast());
            }
            if end - start < len {
                to.copy_from_nonoverlapping(from, start);
                to.add(end).copy_from_nonoverlapping(from.add(end), len - end);
            }
        }
        let (mut narrow, size) = (MaybeUninit::<[u16; MAX_STREAMED]>::uninit(), self.dtype.size_bytes());
        if size < 4 {
            Self { dtype: self.dtype, ..Self::of_lanes(narrow.as_mut_ptr(), cols) }
                .store(level, rows, cols, values);
            values = narrow.as_ptr().cast();
        }
        let (rows, cols) = if self.strides[0] == cols as isize { (1, rows * cols) } else { (rows, cols) };
        with_vector!(
            level,
            for row in 0..rows {
                run::<V>(self.at(row, 0).address(), values.cast::<u8>().add(row * cols * size), cols * size);
            }
        );
    }

    /// Narrows `rows` by `cols` packed lanes into the plane.
    pub unsafe fn store(&self, level: Level, rows: usize, cols: usize, values: *const u32) {
        let packed = self.strides == [cols as isize, 1];
        let (rows, cols) = if packed { (1, rows * cols) } else { (rows, cols) };
        with_vector!(level, store_as::<V>(*self, rows, cols, values));
    }
}

#[inline(always)]
unsafe fn load_as<V: Vector, E: Element>(from: Plane, rows: usize, cols: usize, out: *mut u32, pitch: usize) {
    // A packed column is a row.
    let (from, rows, cols) =
        if (cols, pitch) == (1, 1) { (from.transposed(), 1, rows) } else { (from, rows, cols) };
    let Plane { base, start, strides: [down, across], .. } = from;
    let aligned = !from.dtype.is_block() || start % V::LANES as isize == 0;
    if down == 1 && across != 1 && rows >= V::LANES && cols >= V::LANES && aligned {
        return load_transposed::<V, E>(from, rows, cols, out, pitch);
    }
    if across == 1 && cols == 16 && aligned {
        // A product's panel. With so few instructions a row, many cache misses overlap.
        for row in 0..rows {
            for i in 0..16 / V::LANES {
                E::load::<V>(base, from.offset(row, 0) + (i * V::LANES) as isize)
                    .store(out.add(row * pitch + i * V::LANES).cast());
            }
        }
        return;
    }
    let one_run = pitch == cols && down == across.wrapping_mul(cols as isize);
    if cols < 4 && rows > cols && !one_run {
        for col in 0..cols {
            for row in 0..rows {
                *out.add(row * pitch + col) = E::get(base, from.offset(row, col));
            }
        }
        return;
    }
    let (rows, cols) = if one_run { (1, rows * cols) } else { (rows, cols) };
    for row in 0..rows {
        let (start, out) = (from.offset(row, 0), out.add(row * pitch));
        let mut col = 0;
        if across == 1 && aligned {
            while col + V::LANES <= cols {
                E::load::<V>(base, start + col as isize).store(out.add(col).cast());
                col += V::LANES;
            }
        } else if across == 0 {
            let value = V::splat_bits(E::get(base, start));
            while col + V::LANES <= cols {
                value.store(out.add(col).cast());
                col += V::LANES;
            }
        } else if across == 3 && matches!(E::BLOCK_BYTES / crate::BLOCK_LEN, 1 | 4) {
            // One channel of pixels, while a third of the next ones arrive. The fixed stride lets
            // the compiler use shuffles.
            let (size, next) = (E::BLOCK_BYTES / crate::BLOCK_LEN, from.at(0, cols).address());
            for line in 0..cols * size / 64 {
                prefetch(next.wrapping_add(row * cols * size + 64 * line));
            }
            for i in 0..cols {
                *out.add(i) = E::get(base, start + 3 * i as isize);
            }
            col = cols;
        }
        let mut at = start.wrapping_add(across.wrapping_mul(col as isize));
        for col in col..cols {
            *out.add(col) = E::get(base, at);
            at = at.wrapping_add(across);
        }
    }
}

/// Loads a plane whose columns are runs, in squares that are transposed in registers.
#[inline(always)]
unsafe fn load_transposed<V: Vector, E: Element>(
    from: Plane,
    rows: usize,
    cols: usize,
    out: *mut u32,
    pitch: usize,
) {
    let whole_rows = rows - rows % V::LANES;
    for col in (0..cols).step_by(V::LANES) {
        // The last square overlaps the one before it.
        let col = col.min(cols - V::LANES);
        for row in (0..whole_rows).step_by(V::LANES) {
            let mut square = [V::zero(); MAX_LANES];
            for i in 0..V::LANES {
                square[i] =
                    E::load(from.base, from.start + row as isize + (col + i) as isize * from.strides[1]);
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
unsafe fn store_as<V: Vector>(to: Plane, rows: usize, cols: usize, values: *const u32) {
    let base = to.base.cast_mut();
    for row in 0..rows {
        let (start, values) = (to.offset(row, 0), values.add(row * cols));
        let mut col = 0;
        if to.strides[1] == 1 && !BARE_METAL {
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
