//! One vector type for each instruction set, so that every kernel is written once.

#![allow(unsafe_code)]
#![allow(unsafe_op_in_unsafe_fn, reason = "each body is one access, to memory that the caller vouches for")]
#![allow(clippy::needless_range_loop, reason = "counted loops unroll into registers in every profile")]

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub(crate) mod avx2;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub(crate) mod avx512;
#[cfg(test)]
pub(crate) mod emulated;
pub(crate) mod integers;
mod level;
pub(crate) mod math;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
pub(crate) mod neon;
mod scalar;

pub(crate) use level::Level;
pub(crate) use scalar::{round_to_f16, widen_f16};

use core::ops::{Add, Div, Mul, Sub};

/// The most lanes of any [`Vector`]. It sizes arrays; plans ask [`Level::lanes`].
pub(crate) const MAX_LANES: usize = if cfg!(any(test, target_arch = "x86_64")) { 16 } else { 8 };

/// The bytes of a cache line.
pub(crate) const CACHE_LINE_BYTES: usize = 64;

/// Aligns a struct that holds it for any vector of the target.
#[cfg_attr(any(target_arch = "x86_64", target_arch = "aarch64"), repr(align(64)))]
pub(crate) struct VectorAlignment;

/// Evaluates `$body` with `V` as the level's [`Vector`]: `with_vector!(level, kernel::<V>(x))`.
///
/// Whatever it calls with `V` must be `#[inline(always)]`, to be compiled for the level's
/// instructions. The second form takes other code for the portable level. `@enter` is for a body that leaves
/// its vectors to the compiler, and `@type` for one that needs no instructions.
macro_rules! with_vector {
    (@match $level:expr, $body:expr, $portable:expr) => {
        match $level {
            $crate::simd::Level::Portable => $portable,
            #[cfg(all(target_arch = "arm", target_os = "linux", target_abi = "eabihf"))]
            $crate::simd::Level::Neon32 => $portable,
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            $crate::simd::Level::Avx2
            | $crate::simd::Level::AvxVnni
            | $crate::simd::Level::Avx512
            | $crate::simd::Level::Avx512Vnni => {
                type V = $crate::simd::avx2::F32x8;
                $body
            }
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            $crate::simd::Level::Neon | $crate::simd::Level::NeonDot | $crate::simd::Level::NeonMatrix => {
                type V = $crate::simd::neon::F32x4;
                $body
            }
            #[cfg(test)]
            $crate::simd::Level::Emulated => {
                type V = $crate::simd::emulated::F32x16;
                $body
            }
        }
    };
    (@type $level:expr, $body:expr) => {
        $crate::simd::with_vector!(@match $level, $body, {
            type V = f32;
            $body
        })
    };
    (@enter $level:expr, $body:expr) => {
        $crate::simd::with_vector!($level, $body, $body)
    };
    ($level:expr, $body:expr) => {
        $crate::simd::with_vector!($level, $body, {
            type V = f32;
            $body
        })
    };
    ($level:expr, $body:expr, $portable:expr) => {
        $crate::simd::with_vector!(
            @match $level,
            <V as $crate::simd::Vector>::enter(
                #[inline(always)]
                move || $body,
            ),
            $portable
        )
    };
}
pub(crate) use with_vector;

/// Like [`with_vector`], but with AVX-512's sixteen lanes where the level has them. It is for the kernels that
/// arithmetic bounds: in the others they would only lengthen the rows that count as thin.
macro_rules! with_widest_vector {
    ($level:expr, $body:expr) => {
        match $level {
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            $crate::simd::Level::Avx512 | $crate::simd::Level::Avx512Vnni => {
                type V = $crate::simd::avx512::F32x16;
                <V as $crate::simd::Vector>::enter(
                    #[inline(always)]
                    move || $body,
                )
            }
            level => $crate::simd::with_vector!(level, $body),
        }
    };
}
pub(crate) use with_widest_vector;

/// Writes out a loop of up to twelve turns: `unrolled!(i < COUNT => body)`, where the count is a constant.
///
/// An array stays in registers only if its indices are constants from the start, and the compiler unrolls a long body
/// too late for that. Firmware is optimised for size, and unrolls nothing. A shorter list of turns, as in `, 0 1 2`
/// after the body, keeps the expansion of nested loops small.
macro_rules! unrolled {
    ($i:ident < $count:expr => $body:expr) => {
        $crate::simd::unrolled!($i < $count => $body, 0 1 2 3 4 5 6 7 8 9 10 11)
    };
    ($i:ident < $count:expr => $body:expr, $($turn:literal)*) => {{
        const { assert!($count <= [$($turn),*].len()) };
        $(if const { $turn < $count } {
            let $i: usize = core::convert::identity($turn);
            $body;
        })*
    }};
}
pub(crate) use unrolled;

/// `LANES` floats. Each method works lane by lane; pointers need only an element's alignment.
#[allow(dead_code, reason = "a target without vectors needs only some of the methods")]
pub(crate) trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;
    type Mask: Copy;

    /// Runs `body`, inlined, with the instructions enabled. The processor must have them.
    #[inline(always)]
    unsafe fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    fn splat(value: f32) -> Self;
    /// `self * b + c`, rounded once where that is quick.
    fn fma(self, b: Self, c: Self) -> Self;
    fn sqrt(self) -> Self;
    fn round_down(self) -> Self;
    fn round_up(self) -> Self;
    fn round_even(self) -> Self;
    /// `if self > other { self } else { other }`, so `other` if either is NaN.
    fn max(self, other: Self) -> Self;
    /// `if self < other { self } else { other }`.
    fn min(self, other: Self) -> Self;

    fn is_less(self, other: Self) -> Self::Mask;
    fn is_at_most(self, other: Self) -> Self::Mask;
    fn is_equal(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;

    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// Moves the low bits up into the exponent's field.
    fn bits_to_exponent(self) -> Self;
    /// Moves the exponent's field, and the sign, down into the low bits.
    fn exponent_to_bits(self) -> Self;
    /// The value of the bits as an i32.
    fn int_to_float(self) -> Self;

    /// The sum of the lanes.
    fn sum_lanes(self) -> f32;
    /// Transposes the first `LANES` vectors.
    #[inline(always)]
    fn transpose(rows: &mut [Self; MAX_LANES]) {
        let lanes = rows.map(Self::lanes);
        for col in 0..Self::LANES {
            // SAFETY: the array holds every lane.
            rows[col] = unsafe { Self::load(lanes.map(|row| row[col]).as_ptr()) };
        }
    }

    unsafe fn load(from: *const f32) -> Self;
    unsafe fn load_f16(from: *const u16) -> Self;
    unsafe fn load_bf16(from: *const u16) -> Self;
    /// Sign-extends bytes to the bits of an i32.
    unsafe fn load_i8(from: *const i8) -> Self;
    unsafe fn store(self, to: *mut f32);
    unsafe fn store_f16(self, to: *mut u16);

    /// Stores past the caches where that is possible; `to` is aligned for the whole vector.
    /// [`fence_non_temporal`] must follow before the memory is used.
    #[inline(always)]
    unsafe fn store_non_temporal(self, to: *mut f32) {
        self.store(to);
    }

    /// Loads `count <= LANES` lanes, and zeros.
    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        let mut lanes = [0.0; MAX_LANES];
        for i in 0..Self::LANES {
            if i < count {
                lanes[i] = *from.add(i);
            }
        }
        Self::load(lanes.as_ptr())
    }

    /// Stores `count <= LANES` lanes.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        let lanes = self.lanes();
        for i in 0..Self::LANES {
            if i < count {
                *to.add(i) = lanes[i];
            }
        }
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn lanes(self) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the array has room for every lane.
        unsafe { self.store(lanes.as_mut_ptr()) };
        lanes
    }

    /// Applies a scalar function to each lane.
    #[inline(always)]
    fn each(self, f: impl Fn(f32) -> f32) -> Self {
        self.each_with(self, |x, _| f(x))
    }

    /// Applies a scalar function to each pair of lanes.
    #[inline(always)]
    fn each_with(self, other: Self, f: impl Fn(f32, f32) -> f32) -> Self {
        let (mut lanes, other) = (self.lanes(), other.lanes());
        for i in 0..Self::LANES {
            lanes[i] = f(lanes[i], other[i]);
        }
        // SAFETY: the array holds every lane.
        unsafe { Self::load(lanes.as_ptr()) }
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    fn splat_bits(bits: u32) -> Self {
        Self::splat(f32::from_bits(bits))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.and(Self::splat_bits(!0 >> 1))
    }

    #[inline(always)]
    fn negated(self) -> Self {
        self.xor(Self::splat(-0.0))
    }

    /// The maximum, or NaN if either is.
    #[inline(always)]
    fn max_or_nan(self, other: Self) -> Self {
        Self::select(self.is_equal(self), self.max(other), self)
    }

    /// The minimum, or NaN if either is.
    #[inline(always)]
    fn min_or_nan(self, other: Self) -> Self {
        Self::select(self.is_equal(self), self.min(other), self)
    }
}

/// Implements methods that are each one expression of intrinsics.
#[cfg(any(
    all(target_arch = "x86_64", target_feature = "sse2"),
    all(target_arch = "aarch64", target_feature = "neon")
))]
macro_rules! intrinsics {
    (impl $type:ty { $($op:ident $method:ident $intrinsic:ident;)* }) => {$(
        impl core::ops::$op for $type {
            type Output = Self;
            intrinsics! { fn $method(self, other: Self) -> Self = Self($intrinsic(self.0, other.0)); }
        }
    )*};
    ($(fn $name:ident $args:tt -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name $args -> $result {
            // SAFETY: the type is named only for a level that has the instructions.
            unsafe { $body }
        }
    )*};
    ($(unsafe fn $name:ident $args:tt $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        unsafe fn $name $args $(-> $result)? { $body }
    )*};
}
#[cfg(any(
    all(target_arch = "x86_64", target_feature = "sse2"),
    all(target_arch = "aarch64", target_feature = "neon")
))]
use intrinsics;

/// Orders this thread's [`Vector::store_non_temporal`] stores before whatever follows.
#[inline(always)]
pub(crate) fn fence_non_temporal() {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    // SAFETY: SSE is enabled for this target.
    unsafe {
        core::arch::x86_64::_mm_sfence()
    };
}

/// Asks for the cache line of any address, valid or not.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    cfg_select! {
        all(target_arch = "x86_64", target_feature = "sse2") => {
            use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: a prefetch never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
        target_arch = "aarch64" => {
            // SAFETY: a prefetch never faults.
            unsafe {
                core::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
            }
        }
        _ => {
            let _ = address;
        }
    }
}
