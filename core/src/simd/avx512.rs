//! Sixteen floats in AVX-512, for the kernels that arithmetic bounds.

use super::integers::{Integers, Rounding};
use super::{Vector, intrinsics};
use core::arch::x86_64::*;

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
fn with_features<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// The odd lanes.
const ODD: __mmask16 = 0xaaaa;

#[derive(Clone, Copy)]
pub(crate) struct F32x16(__m512);

/// The mask of the first `count <= 16` lanes.
#[inline(always)]
fn first(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

impl F32x16 {
    intrinsics! {
        fn bits(self) -> __m512i = _mm512_castps_si512(self.0);
        fn of_bits(bits: __m512i) -> Self = Self(_mm512_castsi512_ps(bits));
        fn odd_lanes(bits: __m512i) -> __m512i = _mm512_shuffle_epi32::<0xf5>(bits);
        fn with_sign_of(size: __m512i, sign: __m512i) -> Self =
            Self::of_bits(_mm512_mask_sub_epi32(size, _mm512_movepi32_mask(sign), _mm512_setzero_si512(), size));
        fn rounded_size(product: __m512i, bits: __m512i) -> __m512i = {
            let size = _mm512_srli_epi64::<1>(_mm512_add_epi64(_mm512_srlv_epi64(product, bits), _mm512_set1_epi64(1)));
            _mm512_min_epu64(size, _mm512_set1_epi64(i32::MAX.into()))
        };
    }
}

intrinsics! {
    impl F32x16 {
        Add add _mm512_add_ps;
        Sub sub _mm512_sub_ps;
        Mul mul _mm512_mul_ps;
        Div div _mm512_div_ps;
    }
}

impl Vector for F32x16 {
    const LANES: usize = 16;
    type Mask = __mmask16;

    #[inline(always)]
    unsafe fn enter<R>(body: impl FnOnce() -> R) -> R {
        with_features(body)
    }

    intrinsics! {
        fn splat(value: f32) -> Self = Self(_mm512_set1_ps(value));
        fn fma(self, b: Self, c: Self) -> Self = Self(_mm512_fmadd_ps(self.0, b.0, c.0));
        fn sqrt(self) -> Self = Self(_mm512_sqrt_ps(self.0));
        fn round_down(self) -> Self = Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0));
        fn round_up(self) -> Self = Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC }>(self.0));
        fn round_even(self) -> Self = Self(_mm512_roundscale_ps::<_MM_FROUND_NO_EXC>(self.0));
        fn max(self, other: Self) -> Self = Self(_mm512_max_ps(self.0, other.0));
        fn min(self, other: Self) -> Self = Self(_mm512_min_ps(self.0, other.0));
        fn is_less(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0);
        fn is_at_most(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LE_OQ>(self.0, other.0);
        fn is_equal(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0);
        fn select(mask: __mmask16, yes: Self, no: Self) -> Self = Self(_mm512_mask_blend_ps(mask, no.0, yes.0));
        fn and(self, other: Self) -> Self = Self(_mm512_and_ps(self.0, other.0));
        fn xor(self, other: Self) -> Self = Self(_mm512_xor_ps(self.0, other.0));
        fn bits_to_exponent(self) -> Self = Self::of_bits(_mm512_slli_epi32::<23>(self.bits()));
        fn exponent_to_bits(self) -> Self = Self::of_bits(_mm512_srli_epi32::<23>(self.bits()));
        fn int_to_float(self) -> Self = Self(_mm512_cvtepi32_ps(self.bits()));
        fn sum_lanes(self) -> f32 = _mm512_reduce_add_ps(self.0);
    }

    intrinsics! {
        unsafe fn load(from: *const f32) -> Self = Self(_mm512_loadu_ps(from));
        unsafe fn load_first(from: *const f32, count: usize) -> Self = Self(_mm512_maskz_loadu_ps(first(count), from));
        unsafe fn load_f16(from: *const u16) -> Self = Self(_mm512_cvtph_ps(_mm256_loadu_si256(from.cast())));
        unsafe fn load_bf16(from: *const u16) -> Self =
            Self::of_bits(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()))));
        unsafe fn load_i8(from: *const i8) -> Self = Self::of_bits(_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())));
        unsafe fn store(self, to: *mut f32) = _mm512_storeu_ps(to, self.0);
        unsafe fn store_first(self, to: *mut f32, count: usize) = _mm512_mask_storeu_ps(to, first(count), self.0);
        unsafe fn store_non_temporal(self, to: *mut f32) = _mm512_stream_ps(to, self.0);
        unsafe fn store_f16(self, to: *mut u16) = _mm256_storeu_si256(to.cast(), _mm512_cvtps_ph::<0>(self.0));
    }
}

impl Integers for F32x16 {
    #[inline(always)]
    fn scale_down<const NEGATIVES: bool>(self, multiplier: Self, bits: Self, rounding: Rounding) -> Self {
        #[inline(always)]
        unsafe fn nudged<const NEGATIVES: bool>(
            product: __m512i,
            bits: __m512i,
            [up, down]: [i64; 2],
        ) -> __m512i {
            let half = _mm512_sllv_epi64(_mm512_set1_epi64(1 << 30), bits);
            let sum = _mm512_add_epi64(product, _mm512_add_epi64(half, _mm512_set1_epi64(up)));
            let negatives = if NEGATIVES { _mm512_movepi64_mask(product) } else { 0 };
            _mm512_mask_add_epi64(sum, negatives, product, _mm512_add_epi64(half, _mm512_set1_epi64(down)))
        }
        // SAFETY: the type is named only for a level that has the instructions.
        unsafe {
            let (a, b, bits, nudges) = (self.bits(), multiplier.bits(), bits.bits(), rounding.nudges());
            let even =
                nudged::<NEGATIVES>(_mm512_mul_epi32(a, b), _mm512_maskz_mov_epi32(!ODD, bits), nudges);
            let odd = _mm512_mul_epi32(Self::odd_lanes(a), Self::odd_lanes(b));
            let odd = nudged::<NEGATIVES>(odd, _mm512_srli_epi64::<32>(bits), nudges);
            let high = _mm512_mask_shuffle_epi32::<0xf5>(odd, !ODD, even);
            Self::of_bits(_mm512_srav_epi32(high, _mm512_sub_epi32(bits, _mm512_set1_epi32(1))))
        }
    }

    intrinsics! {
        fn add_i32(self, other: Self) -> Self = Self::of_bits(_mm512_add_epi32(self.bits(), other.bits()));
        fn sub_i32(self, other: Self) -> Self = Self::of_bits(_mm512_sub_epi32(self.bits(), other.bits()));
        fn mul_i32(self, other: Self) -> Self = Self::of_bits(_mm512_mullo_epi32(self.bits(), other.bits()));
        fn clamp_i32(self, low: Self, high: Self) -> Self =
            Self::of_bits(_mm512_min_epi32(_mm512_max_epi32(self.bits(), low.bits()), high.bits()));
        fn shift_left(self, bits: Self) -> Self = Self::of_bits(_mm512_sllv_epi32(self.bits(), bits.bits()));
        fn shift_right(self, bits: Self) -> Self = Self::of_bits(_mm512_srav_epi32(self.bits(), bits.bits()));
        fn shift_right_rounding(self, bits: Self) -> Self = {
            let half = _mm512_srli_epi32::<1>(_mm512_sllv_epi32(_mm512_set1_epi32(1), bits.bits()));
            let size = _mm512_srlv_epi32(_mm512_add_epi32(_mm512_abs_epi32(self.bits()), half), bits.bits());
            Self::with_sign_of(size, self.bits())
        };
        fn high_product(self, other: Self) -> Self = {
            let (a, b, half) = (self.bits(), other.bits(), _mm512_set1_epi64(1 << 30));
            let even = _mm512_add_epi64(_mm512_mul_epi32(a, b), half);
            let odd = _mm512_add_epi64(_mm512_mul_epi32(Self::odd_lanes(a), Self::odd_lanes(b)), half);
            let high = _mm512_mask_blend_epi32(ODD, _mm512_srli_epi64::<31>(even), _mm512_add_epi64(odd, odd));
            // Only the least integer's square gives the least integer.
            let overflows = _mm512_cmpeq_epi32_mask(high, _mm512_set1_epi32(i32::MIN));
            Self::of_bits(_mm512_mask_mov_epi32(high, overflows, _mm512_set1_epi32(i32::MAX)))
        };
        fn rounded_product(self, other: Self, bits: Self) -> Self = {
            let (a, b) = (_mm512_abs_epi32(self.bits()), _mm512_abs_epi32(other.bits()));
            let even = Self::rounded_size(_mm512_mul_epu32(a, b), _mm512_maskz_mov_epi32(!ODD, bits.bits()));
            let odd = _mm512_mul_epu32(Self::odd_lanes(a), Self::odd_lanes(b));
            let odd = Self::rounded_size(odd, _mm512_srli_epi64::<32>(bits.bits()));
            Self::with_sign_of(_mm512_mask_shuffle_epi32::<0xa0>(even, ODD, odd), self.xor(other).bits())
        };
        fn are_negative(self, count: usize) -> bool = !_mm512_movepi32_mask(self.bits()) & first(count) == 0;
        fn nearest_i32(self) -> Self = Self::of_bits(_mm512_cvtps_epi32(self.0));
        fn truncated_i32(self) -> Self = Self::of_bits(_mm512_cvttps_epi32(self.0));
    }

    intrinsics! {
        unsafe fn load_u8(from: *const u8) -> Self = Self::of_bits(_mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast())));
        unsafe fn pick_bytes(runs: &[*const u8], indices: *const u32, first: usize) -> Self = {
            let indices = _mm512_loadu_si512(indices.add(first).cast());
            let even = _mm512_shuffle_epi8(_mm512_loadu_si512(runs[0].add(4 * first).cast()), indices);
            let [_, odd] = runs else { return Self::of_bits(even) };
            let odd = _mm512_loadu_si512(odd.add(4 * first).cast());
            Self::of_bits(_mm512_mask_shuffle_epi8(even, 0xff00_ff00_ff00_ff00, odd, indices))
        };
        unsafe fn gather_pairs(base: *const u8, offsets: *const i32) -> [Self; 2] = {
            let [a, b] = super::avx2::gather_pairs(base, offsets);
            let [c, d] = super::avx2::gather_pairs(base, offsets.add(8));
            let [a, b] = [_mm512_castps256_ps512(a), _mm512_castps256_ps512(b)];
            [Self(_mm512_insertf32x8::<1>(a, c)), Self(_mm512_insertf32x8::<1>(b, d))]
        };
        unsafe fn store_saturated_i8(self, to: *mut u8) = _mm_storeu_si128(to.cast(), _mm512_cvtsepi32_epi8(self.bits()));
        unsafe fn load_first_i8(from: *const i8, count: usize) -> Self =
            Self::of_bits(_mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8(first(count), from)));
        unsafe fn store_bytes(self, to: *mut u8) = _mm_storeu_si128(to.cast(), _mm512_cvtepi32_epi8(self.bits()));
        unsafe fn store_first_bytes(self, to: *mut u8, count: usize) =
            _mm_mask_storeu_epi8(to.cast(), first(count), _mm512_cvtepi32_epi8(self.bits()));
    }
}
