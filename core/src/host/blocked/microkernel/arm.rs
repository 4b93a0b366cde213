//! The registers of AArch64, other than NEON's floats.

use super::Format;
use super::broadcast::{Register, register};
use core::arch::aarch64::*;
use core::arch::asm;

/// Stable Rust has no intrinsic for it. The first word of `a` serves every lane.
#[inline]
#[target_feature(enable = "dotprod")]
unsafe fn signed_dot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    asm!("sdot {:v}.4s, {:v}.16b, {:v}.4b[0]", inout(vreg) sums, in(vreg) b, in(vreg) a, options(pure, nomem, nostack));
    sums
}

/// A word in the first lane, which is a cheaper load than one to all lanes.
#[inline(always)]
unsafe fn first_lane(word: *const u32) -> int32x4_t {
    vld1q_lane_s32::<0>(word.cast(), vdupq_n_s32(0))
}

register! {
    /// A panel's pairs are taken apart: the first element of four columns, and then their second.
    NeonPairs(int32x4_t): Pairs x 4 with "neon" {
        zeros = vdupq_n_s32(0);
        broadcast(word) = first_lane(word);
        columns(from) = vreinterpretq_s32_s16(vmovl_s8(vtbl1_s8(vld1_s8(from.cast()), vcreate_s8(0x0705_0301_0604_0200))));
        multiply_add(sums, a, b) = {
            let (a, b) = (vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b));
            vmlal_high_laneq_s16::<1>(vmlal_laneq_s16::<0>(sums, vget_low_s16(b), a), b, a)
        };
        sums = (vld1q_s32, vaddq_s32, vst1q_s32);
    }
}

register! {
    NeonQuads(int32x4_t): SignedQuads x 4 with "dotprod" {
        zeros = vdupq_n_s32(0);
        broadcast(word) = first_lane(word);
        columns(from) = vld1q_s32(from.cast());
        multiply_add(sums, a, b) = signed_dot(sums, a, b);
        sums = (vld1q_s32, vaddq_s32, vst1q_s32);
    }
}
