//! The roots of unity, which are a transform's twiddle factors. They are computed, so firmware keeps no table in flash.

use super::complex::Complex;
use crate::host::grid::div_rem;
use core::f32::consts::FRAC_PI_2;

/// `exp(-2 pi i k / length)`, in a table of the `k` up to `length / 2`.
#[derive(Clone, Copy)]
pub(super) struct Roots {
    pub table: *mut Complex,
    pub length: usize,
}

impl Roots {
    /// The floats of the table.
    pub fn words(length: usize) -> usize {
        2 * (length / 2 + 1)
    }

    /// The root of a `k` below the length.
    #[inline(always)]
    pub unsafe fn at(&self, k: usize) -> Complex {
        if k <= self.length / 2 {
            return *self.table.add(k);
        }
        let Complex { re, im } = *self.table.add(self.length - k);
        Complex { re, im: -im }
    }

    #[inline(never)]
    pub unsafe fn fill(self) {
        let Self { table, length } = self;
        if !length.is_multiple_of(4) {
            for k in 0..length / 2 + 1 {
                *table.add(k) = root(k, length);
            }
            return;
        }
        // The other three eighths mirror the first.
        let unit = FRAC_PI_2 / length as f32;
        let (quarter, half) = (table.add(length / 4), table.add(length / 2));
        for k in 0..length / 8 + 1 {
            let (cos, sin) = cos_and_sin((4 * k) as f32 * unit);
            *table.add(k) = Complex { re: cos, im: -sin };
            *quarter.sub(k) = Complex { re: sin, im: -cos };
            *quarter.add(k) = Complex { re: -sin, im: -cos };
            *half.sub(k) = Complex { re: -cos, im: -sin };
        }
    }
}

/// The root of a `k` below the length. Its angle is first reduced, in integers, to at most an eighth of a turn.
#[inline(always)]
pub(super) fn root(k: usize, length: usize) -> Complex {
    let quarters = div_rem(8 * k + length, 2 * length).0;
    let rest = (4 * k) as i32 - (quarters * length) as i32;
    let (cos, sin) = cos_and_sin(rest as f32 * (FRAC_PI_2 / length as f32));
    match quarters % 4 {
        0 => Complex { re: cos, im: -sin },
        1 => Complex { re: -sin, im: -cos },
        2 => Complex { re: -cos, im: sin },
        _ => Complex { re: sin, im: cos },
    }
}

/// Taylor's series, which up to an angle of `pi / 4` are within 3e-8.
#[inline(always)]
fn cos_and_sin(angle: f32) -> (f32, f32) {
    let square = angle * angle;
    let cos = -1.0 / 2.0 + square * (1.0 / 24.0 + square * (-1.0 / 720.0 + square * (1.0 / 40320.0)));
    let sin = -1.0 / 6.0 + square * (1.0 / 120.0 + square * (-1.0 / 5040.0 + square * (1.0 / 362_880.0)));
    (1.0 + square * cos, angle + angle * square * sin)
}
