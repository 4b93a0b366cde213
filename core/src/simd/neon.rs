//! Four floats in NEON.

use super::integers::Integers;
use super::{MAX_LANES, Vector, intrinsics};
use core::arch::aarch64::*;
use core::arch::asm;

#[derive(Clone, Copy)]
pub(crate) struct F32x4(float32x4_t);

impl F32x4 {
    intrinsics! {
        fn bits(self) -> uint32x4_t = vreinterpretq_u32_f32(self.0);
        fn of_bits(bits: uint32x4_t) -> Self = Self(vreinterpretq_f32_u32(bits));
        fn signed(self) -> int32x4_t = vreinterpretq_s32_f32(self.0);
        fn of_signed(lanes: int32x4_t) -> Self = Self(vreinterpretq_f32_s32(lanes));
    }
}

intrinsics! {
    impl F32x4 {
        Add add vaddq_f32;
        Sub sub vsubq_f32;
        Mul mul vmulq_f32;
        Div div vdivq_f32;
    }
}

impl Vector for F32x4 {
    const LANES: usize = 4;
    type Mask = uint32x4_t;

    intrinsics! {
        fn splat(value: f32) -> Self = Self(vdupq_n_f32(value));
        fn fma(self, b: Self, c: Self) -> Self = Self(vfmaq_f32(c.0, self.0, b.0));
        fn sqrt(self) -> Self = Self(vsqrtq_f32(self.0));
        fn round_down(self) -> Self = Self(vrndmq_f32(self.0));
        fn round_up(self) -> Self = Self(vrndpq_f32(self.0));
        fn round_even(self) -> Self = Self(vrndnq_f32(self.0));
        fn max(self, other: Self) -> Self = Self::select(vcgtq_f32(self.0, other.0), self, other);
        fn min(self, other: Self) -> Self = Self::select(vcltq_f32(self.0, other.0), self, other);
        fn is_less(self, other: Self) -> uint32x4_t = vcltq_f32(self.0, other.0);
        fn is_at_most(self, other: Self) -> uint32x4_t = vcleq_f32(self.0, other.0);
        fn is_equal(self, other: Self) -> uint32x4_t = vceqq_f32(self.0, other.0);
        fn select(mask: uint32x4_t, yes: Self, no: Self) -> Self = Self(vbslq_f32(mask, yes.0, no.0));
        fn and(self, other: Self) -> Self = Self::of_bits(vandq_u32(self.bits(), other.bits()));
        fn xor(self, other: Self) -> Self = Self::of_bits(veorq_u32(self.bits(), other.bits()));
        fn bits_to_exponent(self) -> Self = Self::of_bits(vshlq_n_u32::<23>(self.bits()));
        fn exponent_to_bits(self) -> Self = Self::of_bits(vshrq_n_u32::<23>(self.bits()));
        fn int_to_float(self) -> Self = Self(vcvtq_f32_s32(vreinterpretq_s32_f32(self.0)));
        fn sum_lanes(self) -> f32 = vaddvq_f32(self.0);
        fn transpose(rows: &mut [Self; MAX_LANES]) -> () = {
            let [Self(a), Self(b), Self(c), Self(d), ..] = *rows;
            let (ac, bd) = (vzipq_f32(a, c), vzipq_f32(b, d));
            let (low, high) = (vzipq_f32(ac.0, bd.0), vzipq_f32(ac.1, bd.1));
            [rows[0], rows[1], rows[2], rows[3]] = [Self(low.0), Self(low.1), Self(high.0), Self(high.1)];
        };
    }

    // Every AArch64 processor converts halves, but the intrinsics for it ask for more.
    intrinsics! {
        unsafe fn load(from: *const f32) -> Self = Self(vld1q_f32(from));
        unsafe fn load_f16(from: *const u16) -> Self = {
            let wide;
            asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) wide, in(vreg) vld1_u16(from), options(pure, nomem, nostack));
            Self(wide)
        };
        unsafe fn load_bf16(from: *const u16) -> Self = Self::of_bits(vshll_n_u16::<16>(vld1_u16(from)));
        unsafe fn load_i8(from: *const i8) -> Self = {
            let bytes = vcreate_s8(from.cast::<u32>().read_unaligned().into());
            Self(vreinterpretq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes)))))
        };
        unsafe fn store(self, to: *mut f32) = vst1q_f32(to, self.0);
        unsafe fn store_f16(self, to: *mut u16) = {
            let narrow: uint16x4_t;
            asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) narrow, in(vreg) self.0, options(pure, nomem, nostack));
            vst1_u16(to, narrow);
        };
    }
}

impl Integers for F32x4 {
    intrinsics! {
        fn add_i32(self, other: Self) -> Self = Self::of_signed(vaddq_s32(self.signed(), other.signed()));
        fn sub_i32(self, other: Self) -> Self = Self::of_signed(vsubq_s32(self.signed(), other.signed()));
        fn mul_i32(self, other: Self) -> Self = Self::of_signed(vmulq_s32(self.signed(), other.signed()));
        fn clamp_i32(self, low: Self, high: Self) -> Self =
            Self::of_signed(vminq_s32(vmaxq_s32(self.signed(), low.signed()), high.signed()));
        fn shift_left(self, bits: Self) -> Self = Self::of_signed(vshlq_s32(self.signed(), bits.signed()));
        fn shift_right(self, bits: Self) -> Self = Self::of_signed(vshlq_s32(self.signed(), vnegq_s32(bits.signed())));
        fn shift_right_rounding(self, bits: Self) -> Self = {
            // The instruction rounds halves up, so a negative value that is shifted at all first loses 1.
            let right = vnegq_s32(bits.signed());
            let lowered = vqaddq_s32(self.signed(), vshrq_n_s32::<31>(vandq_s32(self.signed(), right)));
            Self::of_signed(vrshlq_s32(lowered, right))
        };
        fn high_product(self, other: Self) -> Self = Self::of_signed(vqrdmulhq_s32(self.signed(), other.signed()));
        fn nearest_i32(self) -> Self = Self::of_signed(vcvtnq_s32_f32(self.0));
        fn truncated_i32(self) -> Self = Self::of_signed(vcvtq_s32_f32(self.0));
    }

    intrinsics! {
        unsafe fn load_u8(from: *const u8) -> Self = {
            let bytes = vcreate_u8(from.cast::<u32>().read_unaligned().into());
            Self::of_bits(vmovl_u16(vget_low_u16(vmovl_u8(bytes))))
        };
        unsafe fn pick_bytes(runs: &[*const u8], indices: *const u32, first: usize) -> Self = {
            let indices = vld1q_u8(indices.add(first).cast());
            let even = vqtbl1q_u8(vld1q_u8(runs[0].add(4 * first)), indices);
            let [_, odd] = runs else { return Self::of_bits(vreinterpretq_u32_u8(even)) };
            let odd = vqtbl1_u8(vld1q_u8(odd.add(4 * first)), vget_high_u8(indices));
            Self::of_bits(vreinterpretq_u32_u8(vcombine_u8(vget_low_u8(even), odd)))
        };
        unsafe fn gather_pairs(base: *const u8, offsets: *const i32) -> [Self; 2] = {
            let pair = |lane| vld1_u8(base.wrapping_offset(*offsets.add(lane) as isize));
            let a = vreinterpretq_f32_u8(vcombine_u8(pair(0), pair(1)));
            let b = vreinterpretq_f32_u8(vcombine_u8(pair(2), pair(3)));
            [Self(vuzp1q_f32(a, b)), Self(vuzp2q_f32(a, b))]
        };
        unsafe fn store_bytes(self, to: *mut u8) = {
            let bytes = vqtbl1_u8(vreinterpretq_u8_f32(self.0), vcreate_u8(0x0c08_0400));
            to.cast::<u32>().write_unaligned(vget_lane_u32::<0>(vreinterpret_u32_u8(bytes)));
        };
    }
}
