//! The portable level: a float is a vector of one lane.

use super::{MAX_LANES, Vector};

macro_rules! methods {
    ($($(#[$unsafe:tt])? fn $name:ident $args:tt $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        $($unsafe)? fn $name $args $(-> $result)? { $body }
    )*};
}

/// Runs one instruction of a microcontroller's FPU, which stable Rust has no name for, on the bits in `s0`.
#[cfg(all(target_arch = "arm", target_os = "none", target_abi = "eabihf"))]
macro_rules! in_fpu {
    ($instruction:literal, $bits:expr) => {{
        let mut bits: u32 = $bits;
        // SAFETY: it only computes. The target does not declare its FPU, so a float register cannot be an operand.
        unsafe {
            core::arch::asm!(
                "vmov s0, {0}", $instruction, "vmov {0}, s0",
                inout(reg) bits, out("d0") _, options(pure, nomem, nostack),
            );
        }
        bits
    }};
}

#[inline(always)]
fn square_root(value: f32) -> f32 {
    cfg_select! {
        all(target_arch = "arm", target_os = "none", target_abi = "eabihf") => {
            f32::from_bits(in_fpu!("vsqrt.f32 s0, s0", value.to_bits()))
        }
        _ => libm::sqrtf(value),
    }
}

/// The FPU of every Cortex-M converts f16.
#[inline(always)]
pub(crate) fn widen_f16(bits: u16) -> f32 {
    cfg_select! {
        all(has_dsp, target_abi = "eabihf") => f32::from_bits(in_fpu!("vcvtb.f32.f16 s0, s0", bits.into())),
        _ => half::f16::from_bits(bits).to_f32(),
    }
}

#[inline(always)]
pub(crate) fn round_to_f16(value: f32) -> u16 {
    cfg_select! {
        all(has_dsp, target_abi = "eabihf") => in_fpu!("vcvtb.f16.f32 s0, s0", value.to_bits()) as u16,
        _ => half::f16::from_f32(value).to_bits(),
    }
}

impl Vector for f32 {
    const LANES: usize = 1;
    type Mask = bool;

    methods! {
        fn splat(value: f32) -> Self = value;
        fn fma(self, b: Self, c: Self) -> Self = self * b + c;
        fn sqrt(self) -> Self = square_root(self);
        fn round_down(self) -> Self = libm::floorf(self);
        fn round_up(self) -> Self = libm::ceilf(self);
        fn round_even(self) -> Self = libm::rintf(self);
        fn max(self, other: Self) -> Self = if self > other { self } else { other };
        fn min(self, other: Self) -> Self = if self < other { self } else { other };
        fn is_less(self, other: Self) -> bool = self < other;
        fn is_at_most(self, other: Self) -> bool = self <= other;
        fn is_equal(self, other: Self) -> bool = self == other;
        fn select(mask: bool, yes: Self, no: Self) -> Self = if mask { yes } else { no };
        fn and(self, other: Self) -> Self = f32::from_bits(self.to_bits() & other.to_bits());
        fn xor(self, other: Self) -> Self = f32::from_bits(self.to_bits() ^ other.to_bits());
        fn bits_to_exponent(self) -> Self = f32::from_bits(self.to_bits() << 23);
        fn exponent_to_bits(self) -> Self = f32::from_bits(self.to_bits() >> 23);
        fn int_to_float(self) -> Self = self.to_bits() as i32 as f32;
        fn sum_lanes(self) -> f32 = self;
        fn transpose(_: &mut [Self; MAX_LANES]) = ();
        fn each_with(self, other: Self, f: impl Fn(f32, f32) -> f32) -> Self = f(self, other);
        #[unsafe] fn load(from: *const f32) -> Self = *from;
        #[unsafe] fn load_f16(from: *const u16) -> Self = widen_f16(*from);
        #[unsafe] fn load_bf16(from: *const u16) -> Self = f32::from_bits(u32::from(*from) << 16);
        #[unsafe] fn load_i8(from: *const i8) -> Self = f32::from_bits(i32::from(*from) as u32);
        #[unsafe] fn store(self, to: *mut f32) = *to = self;
        #[unsafe] fn store_f16(self, to: *mut u16) = *to = round_to_f16(self);
    }
}
