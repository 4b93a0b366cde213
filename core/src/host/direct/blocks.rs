//! The kernels of sums of products: each keeps a block of sums in registers, and sweeps it over two axes of results.
//!
//! They take any strides, and no scratch memory. A load costs an addition too unless its distance from the last is a
//! constant, so some blocks are compiled for neighbouring elements. All add their products in one order, and give the same bits.

use super::nest::{Axis, fresh, hot, moved, pointer, step};
use crate::DType;
use crate::elementwise::repeat;
use crate::host::element::read;
use crate::simd::{Vector, unrolled};

/// The operands, as they are ordered in addresses and strides: two factors, the results and their bias.
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const OUT: usize = 2;
pub(super) const BIAS: usize = 3;

/// What every result is made of.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// The loops over the products, the innermost first. Only the last may be empty.
    pub axes: [Axis<2>; 3],
    /// The least result, once it has its bias.
    pub low: f32,
    /// The types of the factors.
    pub dtypes: [DType; 2],
    /// What the addresses of a block type count elements from.
    pub blocks: usize,
}

/// Computes the whole blocks of `down` by `across` results, from the four addresses of the first.
pub(super) type Kernel = unsafe fn(&Terms, &[usize; 4], across: &Axis<4>, down: &Axis<4>);

/// What a block needs of a stride.
const SHARED: u8 = 0;
const NEXT: u8 = 4;
const ANY: u8 = u8::MAX;

pub(super) struct Block {
    pub rows: u8,
    pub cols: u8,
    /// The strides of A down and across, and of B across. With several rows, B and the bias are the same for each.
    strides: [u8; 3],
    /// 1, or the length of the innermost loop over the products, whose factors must then be neighbours.
    taps: u8,
    pub kernel: Kernel,
}

impl Block {
    /// Whether its columns can lie along an axis, where `a` and `b` are the factors' strides.
    #[inline(always)]
    pub fn fits_across(&self, a: usize, b: usize) -> bool {
        fits(self.strides[1], a) && fits(self.strides[2], b)
    }

    #[inline(always)]
    pub fn fits_terms(&self, terms: &Terms) -> bool {
        let Axis { len, strides } = &terms.axes[0];
        self.taps == 1 || *len == usize::from(self.taps) && fits(NEXT, strides[A]) && fits(NEXT, strides[B])
    }

    /// Whether several of its rows can lie along an axis.
    #[inline(always)]
    pub fn fits_down(&self, strides: &[usize; 4]) -> bool {
        strides[B] | strides[BIAS] == 0 && fits(self.strides[0], strides[A])
    }
}

#[inline(always)]
fn fits(needed: u8, stride: usize) -> bool {
    needed == ANY || usize::from(needed) == stride
}

/// Declares blocks of f32, as `rows by columns by taps (strides)`.
macro_rules! blocks {
    ($($(#[$text:meta])* $name:ident = $rows:literal by $cols:literal by $taps:literal ($($stride:ident),*);)*) => {$(
        $(#[$text])*
        pub(super) const $name: Block = {
            hot! { $name,
                unsafe fn kernel(terms: &Terms, start: &[usize; 4], across: &Axis<4>, down: &Axis<4>) {
                    floats::<$rows, $cols, $taps, $($stride),*>(terms, start, across, down);
                }
            }
            Block { rows: $rows, cols: $cols, strides: [$($stride),*], taps: $taps, kernel }
        };
    )*};
}

blocks! {
    /// A matmul's, or a convolution's with pixels down and filters across.
    SQUARE = 4 by 4 by 1 (ANY, SHARED, ANY);
    TWO_FILTERS = 4 by 2 by 1 (ANY, SHARED, ANY);
    /// With groups across, as in a depthwise convolution.
    GROUPS = 4 by 4 by 1 (ANY, ANY, ANY);
    GROUPS_CHANNELS_LAST = 4 by 4 by 1 (ANY, NEXT, ANY);
    GROUPS_OF_PLANES = 4 by 4 by 1 (NEXT, ANY, ANY);
    GROUPS_OF_THREE_TAPS = 4 by 4 by 3 (ANY, ANY, ANY);
    /// A vector by a matrix: one pixel's filters, or one filter's pixels.
    LINE = 1 by 8 by 1 (ANY, SHARED, ANY);
    LINE_OF_NEIGHBOURS = 1 by 8 by 1 (ANY, SHARED, NEXT);
    LINE_OF_THREE_TAPS = 1 by 8 by 3 (ANY, SHARED, ANY);
    SHORT_LINE = 1 by 4 by 1 (ANY, SHARED, ANY);
    /// One pixel's groups.
    LINE_OF_GROUPS = 1 by 8 by 1 (ANY, ANY, ANY);
    LINE_CHANNELS_LAST = 1 by 8 by 1 (ANY, NEXT, NEXT);
    /// What is left.
    ONE = 1 by 1 by 1 (ANY, ANY, ANY);
}

/// For factors that are not both f32.
pub(super) const ONE_OF_ANY_TYPES: Block =
    Block { rows: 1, cols: 1, strides: [ANY; 3], taps: 1, kernel: any_types };

#[inline(always)]
fn next<const STRIDE: u8>(address: usize, stride: usize) -> usize {
    if STRIDE == ANY { step(address, stride) } else { address.wrapping_add(STRIDE.into()) }
}

/// Runs a block for each run of products along the innermost axis, with `$a` and `$b` at its start.
macro_rules! for_runs {
    ($terms:ident, $start:ident, |$a:ident, $b:ident| $body:block) => {{
        let ([_, middle, outer], mut corner) = (&$terms.axes, ($start[A], $start[B]));
        let mut left = fresh(&outer.len);
        while left > 0 {
            let mut run = corner;
            repeat!(fresh(&middle.len), {
                #[allow(unused_mut, reason = "not every body steps them")]
                let (mut $a, mut $b) = run;
                $body
                run = (step(run.0, fresh(&middle.strides[A])), step(run.1, fresh(&middle.strides[B])));
            });
            left -= 1;
            if left == 0 {
                break;
            }
            corner = (step(corner.0, fresh(&outer.strides[A])), step(corner.1, fresh(&outer.strides[B])));
        }
    }};
}

/// Runs a block with `$at` at the first result of each block of `$rows` by `$cols`.
macro_rules! for_blocks {
    ($start:ident, $across:ident / $cols:expr, $down:ident / $rows:expr, |$at:ident| $body:block) => {{
        let mut row = *$start;
        repeat!($down.len / $rows, {
            let mut $at = row;
            repeat!(fresh(&$across.len) / $cols, {
                $body
                unrolled!(k < 4 => { $at[k] = moved($at[k], fresh(&$across.strides[k]), $cols) });
            });
            unrolled!(k < 4 => { row[k] = moved(row[k], fresh(&$down.strides[k]), $rows) });
        });
    }};
}

#[inline(always)]
unsafe fn floats<
    const ROWS: usize,
    const COLS: usize,
    const TAPS: usize,
    const A_DOWN: u8,
    const A_ACROSS: u8,
    const B_ACROSS: u8,
>(
    terms: &Terms,
    start: &[usize; 4],
    across: &Axis<4>,
    down: &Axis<4>,
) {
    let load = |address: usize, k: usize| *pointer::<f32>(address).add(k);
    for_blocks!(start, across / COLS, down / ROWS, |at| {
        let mut sums = const { [[0.0f32; COLS]; ROWS] };
        for_runs!(terms, at, |a, b| {
            let mut len = if TAPS == 1 { fresh(&terms.axes[0].len) } else { 1 };
            let strides = terms.axes[0].strides;
            while ROWS * COLS == 1 && len > 8 && fits(NEXT, strides[A]) && fits(NEXT, strides[B]) {
                unrolled!(k < 8 => { sums[0][0] = load(a, k).fma(load(b, k), sums[0][0]) });
                (a, b, len) = (step(a, 8 * NEXT as usize), step(b, 8 * NEXT as usize), len - 8);
            }
            repeat!(len, {
                if A_ACROSS == SHARED && ROWS == 1 {
                    let (mut values, mut b) = (const { [0.0; TAPS] }, b);
                    unrolled!(k < TAPS => { values[k] = load(a, k) }, 0 1 2);
                    unrolled!(j < COLS => {
                        unrolled!(k < TAPS => { sums[0][j] = values[k].fma(load(b, k), sums[0][j]) }, 0 1 2);
                        b = next::<B_ACROSS>(b, across.strides[B]);
                    });
                } else if A_ACROSS == ANY || ROWS == 1 {
                    // A column at a time.
                    let (mut column, mut b) = (a, b);
                    unrolled!(j < COLS => {
                        let (mut factors, mut a) = (const { [0.0; TAPS] }, column);
                        unrolled!(k < TAPS => { factors[k] = load(b, k) }, 0 1 2);
                        unrolled!(i < ROWS => {
                            unrolled!(k < TAPS => { sums[i][j] = load(a, k).fma(factors[k], sums[i][j]) }, 0 1 2);
                            a = next::<A_DOWN>(a, down.strides[A]);
                        }, 0 1 2 3);
                        (column, b) = (next::<A_ACROSS>(column, across.strides[A]), next::<B_ACROSS>(b, across.strides[B]));
                    });
                } else {
                    // A row at a time, since its elements of A are the same or neighbours.
                    let (mut factors, mut a, mut b) = (const { [0.0; COLS] }, a, b);
                    unrolled!(j < COLS => { (factors[j], b) = (load(b, 0), next::<B_ACROSS>(b, across.strides[B])) });
                    unrolled!(i < ROWS => {
                        unrolled!(j < COLS => { sums[i][j] = load(a, j * usize::from(A_ACROSS == NEXT)).fma(factors[j], sums[i][j]) });
                        a = step(a, down.strides[A]);
                    }, 0 1 2 3);
                }
                (a, b) = (step(a, strides[A]), step(b, strides[B]));
            });
        });

        let (mut bias, stride) = (at[BIAS], fresh(&across.strides[BIAS]));
        unrolled!(j < COLS => {
            let term = load(bias, 0);
            unrolled!(i < ROWS => { sums[i][j] += term });
            bias = step(bias, stride);
        });
        let low = fresh(&terms.low);
        if low.to_bits() != f32::NEG_INFINITY.to_bits() {
            unrolled!(i < ROWS => { unrolled!(j < COLS => { sums[i][j] = Vector::max(low, sums[i][j]) }); });
        }
        let (mut row, stride, pitch) =
            (at[OUT], fresh(&across.strides[OUT]), if ROWS > 1 { fresh(&down.strides[OUT]) } else { 0 });
        unrolled!(i < ROWS => {
            let mut out = row;
            unrolled!(j < COLS => { (*pointer(out), out) = (sums[i][j], step(out, stride)) });
            row = step(row, pitch);
        });
    });
}

unsafe fn any_types(terms: &Terms, start: &[usize; 4], across: &Axis<4>, down: &Axis<4>) {
    for_blocks!(start, across / 1, down / 1, |at| {
        let mut sum = 0;
        for_runs!(terms, at, |a, b| { sum = dot(terms, a, b, sum) });
        if terms.dtypes[A].is_float() {
            sum = Vector::max(terms.low, f32::from_bits(sum) + *pointer::<f32>(at[BIAS])).to_bits();
        }
        *pointer(at[OUT]) = sum;
    });
}

hot! { dot,
    /// Adds a run of products to the bits of a sum.
    unsafe fn dot(terms: &Terms, mut a: usize, mut b: usize, mut sum: u32) -> u32 {
        let (Axis { len, strides }, [a_type, b_type]) = (terms.axes[0], terms.dtypes);
        macro_rules! each {
            ($next:expr) => { repeat!(len, { (sum, a, b) = ($next, step(a, strides[A]), step(b, strides[B])); }) };
        }
        match a_type {
            DType::I8 => each!(sum.wrapping_add_signed(i32::from(*pointer::<i8>(a)) * i32::from(*pointer::<i8>(b)))),
            DType::U8 => each!(sum.wrapping_add(u32::from(*pointer::<u8>(a)) * u32::from(*pointer::<u8>(b)))),
            _ => each!({
                let (base, index) = if b_type.is_block() { (terms.blocks, b as isize) } else { (b, 0) };
                let (x, y) = (read(a_type, pointer(a), 0), read(b_type, pointer(base), index));
                match a_type.is_float() {
                    true => f32::from_bits(x).fma(f32::from_bits(y), f32::from_bits(sum)).to_bits(),
                    false => sum.wrapping_add(x.wrapping_mul(y)),
                }
            }),
        }
        sum
    }
}
