//! The register-blocked product that matmul and convolution share.
//!
//! The right side comes in panels: `depth` rows of [`WIDTH`] floats. A panel stays in the first
//! or second cache while the left side's rows pass it, up to six at a time.

use crate::host::plane::Plane;
use crate::host::simd::{Level, Vector, prefetch, with_vector};

/// The columns of a panel.
pub(super) const WIDTH: usize = 16;
/// The usual depth of a panel.
pub(super) const DEPTH: usize = 256;
/// The most rows whose results stay in registers.
const ROWS: usize = 6;
/// The rows of a panel in one turn of the innermost loop.
const TURN: usize = 8;

/// The left side: `rows` by `depth` floats.
#[derive(Clone, Copy)]
pub(super) struct Left {
    pub values: *const f32,
    pub rows: usize,
    pub depth: usize,
    pub addressing: Addressing,
}

/// Where element `[row, k]` of the left side lies.
#[derive(Clone, Copy)]
pub(super) enum Addressing {
    /// At `row * pitch + k`.
    Pitch(isize),
    /// At `rows[row] + taps[k]`, so that a convolution reads its patch in place.
    Tables { rows: *const u32, taps: *const u32 },
}

/// Where results go: rows that are `pitch` apart and have room for whole panels.
#[derive(Clone, Copy)]
pub(super) struct Results {
    pub values: *mut f32,
    pub pitch: usize,
    /// Whether to add to what is there.
    pub adds: bool,
}

/// One pass over a panel. With fewer than four rows, it still computes four.
struct Pass {
    left: Left,
    first_row: usize,
    rows: usize,
    panel: *const f32,
    results: Results,
    /// What to prefetch, and by how many bytes that advances in each turn.
    ahead: (*const u8, usize),
}

#[inline(always)]
unsafe fn pass<V: Vector, const R: usize, const TABLES: bool>(pass: &Pass) {
    let Pass { left, first_row, rows, panel, results, ahead: (mut ahead, advance) } = *pass;
    let (mut starts, mut taps) = ([left.values; R], core::ptr::null::<u32>());
    for i in 0..R {
        // Spare rows repeat the last.
        let row = first_row + if R > 4 { i } else { i.min(rows - 1) };
        starts[i] = match left.addressing {
            Addressing::Pitch(pitch) => left.values.offset(row as isize * pitch),
            Addressing::Tables { rows, taps: table } => {
                taps = table;
                left.values.add(*rows.add(row) as usize)
            }
        };
    }
    for i in 0..R {
        prefetch(results.values.wrapping_add((first_row + i) * results.pitch));
    }
    for part in 0..WIDTH / (V::TILE_VECTORS * V::LANES) {
        let col = part * V::TILE_VECTORS * V::LANES;
        let mut sums = [[V::zero(); 4]; R];
        macro_rules! step {
            ($k:expr) => {{
                let at = if TABLES { *taps.add($k) as usize } else { $k };
                let mut right = [V::zero(); 4];
                for j in 0..V::TILE_VECTORS {
                    right[j] = V::load(panel.add($k * WIDTH + col + j * V::LANES));
                }
                for i in 0..R {
                    let x = V::splat(*starts[i].add(at));
                    for j in 0..V::TILE_VECTORS {
                        sums[i][j] = x.fma(right[j], sums[i][j]);
                    }
                }
            }};
        }
        // The loop's own instructions compete with the products, so there are several steps to a turn.
        for k in (0..left.depth / TURN).map(|turn| turn * TURN) {
            prefetch(ahead);
            ahead = ahead.wrapping_add(advance);
            for i in 0..TURN {
                step!(k + i);
            }
        }
        for k in left.depth / TURN * TURN..left.depth {
            step!(k);
        }
        for i in 0..R {
            if R > 4 || i < rows {
                for j in 0..V::TILE_VECTORS {
                    let to = results.values.add((first_row + i) * results.pitch + col + j * V::LANES);
                    (if results.adds { sums[i][j] + V::load(to) } else { sums[i][j] }).store(to);
                }
            }
        }
    }
}

/// What to fetch during a product: the next panel, or the rows that it will be filled from.
#[derive(Clone, Copy)]
pub(super) enum Next {
    Panel(*const f32),
    /// The first row's address, and the bytes from one to another.
    Rows(*const u8, isize),
}

/// Multiplies the left side by one panel.
pub(super) unsafe fn multiply(level: Level, left: Left, panel: *const f32, next: Next, results: Results) {
    #[inline(never)]
    unsafe fn run<const R: usize, const TABLES: bool>(level: Level, work: &Pass) {
        with_vector!(level, pass::<V, R, TABLES>(work));
    }
    // Even passes avoid a last one of few rows, which would wait on its own sums.
    let passes = left.rows.div_ceil(ROWS).max(1);
    let (each, extra) = (left.rows / passes, left.rows % passes);
    let (ahead, advance, fetching) = match next {
        Next::Panel(next) => (next.cast(), (TURN * WIDTH * size_of::<f32>()).div_ceil(passes).min(64), 0),
        Next::Rows(first, pitch) => (first, pitch as usize, passes.saturating_sub(TURN)),
    };
    let mut work = Pass { left, first_row: 0, rows: 0, panel, results, ahead: (ahead, 0) };
    for number in 0..passes {
        work.rows = each + usize::from(number < extra);
        work.ahead.1 = if number >= fetching { advance } else { 0 };
        match (work.rows, left.addressing) {
            (6, Addressing::Pitch(_)) => run::<6, false>(level, &work),
            (5, Addressing::Pitch(_)) => run::<5, false>(level, &work),
            (_, Addressing::Pitch(_)) => run::<4, false>(level, &work),
            (6, _) => run::<6, true>(level, &work),
            (5, _) => run::<5, true>(level, &work),
            (_, _) => run::<4, true>(level, &work),
        }
        work.first_row += work.rows;
        work.ahead.0 = work.ahead.0.wrapping_add(work.ahead.1.wrapping_mul(left.depth / TURN));
    }
}

/// Widens `depth` by `cols` elements into a panel, with zeros in its other columns.
pub(super) unsafe fn fill(level: Level, from: &Plane, depth: usize, cols: usize, panel: *mut f32) {
    if cols < WIDTH {
        panel.write_bytes(0, depth * WIDTH);
    }
    from.load(level, depth, cols, panel.cast(), WIDTH);
}

/// The right side of a product.
pub(super) enum Right<'a> {
    /// Panels of this whole depth, one after another.
    Packed(*const f32, usize),
    /// A matrix, and memory for one panel of it.
    Matrix(Plane, *mut f32),
    /// A function `(k, depth, col, cols, panel)` that fills a panel, and memory for one.
    Filled(&'a dyn Fn(usize, usize, usize, usize, *mut f32), *mut f32),
}

impl Right<'_> {
    /// Multiplies `left` by the rows from `k` and `cols` columns from `first`. After the first
    /// rows, results add up.
    pub unsafe fn multiply(
        &self,
        level: Level,
        left: Left,
        k: usize,
        (first, cols): (usize, usize),
        out: *mut f32,
    ) {
        let pitch = cols.next_multiple_of(WIDTH);
        for col in (0..cols).step_by(WIDTH) {
            let (next_k, next_col) = if col + WIDTH < cols { (k, col + WIDTH) } else { (k + left.depth, 0) };
            let (panel, next) = match *self {
                Self::Packed(panels, depth) => {
                    let at = |k: usize, col: usize| panels.wrapping_add((first + col) * depth + k * WIDTH);
                    (at(k, col), Next::Panel(at(next_k, next_col)))
                }
                Self::Matrix(matrix, panel) => {
                    fill(level, &matrix.at(k, first + col), left.depth, WIDTH.min(cols - col), panel);
                    // A row of a panel may span two cache lines, of which the first is here already.
                    let ahead = matrix.at(next_k, first + next_col + WIDTH - 1).address();
                    let pitch = matrix.strides[0].wrapping_mul(matrix.dtype.size_bytes() as isize);
                    (
                        panel.cast_const(),
                        if matrix.strides[1] == 1 { Next::Rows(ahead, pitch) } else { Next::Panel(panel) },
                    )
                }
                Self::Filled(fill, panel) => {
                    fill(k, left.depth, first + col, WIDTH.min(cols - col), panel);
                    (panel.cast_const(), Next::Panel(panel))
                }
            };
            multiply(level, left, panel, next, Results { values: out.add(col), pitch, adds: k > 0 });
        }
    }
}
