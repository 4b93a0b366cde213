//! Eight floats in AVX2, with FMA and F16C.

use super::integers::{Integers, Rounding};
use super::{MAX_LANES, Vector, intrinsics};
use core::arch::x86_64::*;

#[target_feature(enable = "avx2,fma,f16c")]
fn with_features<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[derive(Clone, Copy)]
pub(crate) struct F32x8(__m256);

impl F32x8 {
    intrinsics! {
        fn bits(self) -> __m256i = _mm256_castps_si256(self.0);
        fn of_bits(bits: __m256i) -> Self = Self(_mm256_castsi256_ps(bits));
        fn first(count: usize) -> __m256i =
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        fn rounded_size(product: __m256i, bits: __m256i) -> __m256i = {
            let size = _mm256_srli_epi64::<1>(_mm256_add_epi64(_mm256_srlv_epi64(product, bits), _mm256_set1_epi64x(1)));
            // Too large a size becomes all ones, and then loses its sign.
            let most = _mm256_set1_epi64x(i32::MAX.into());
            _mm256_and_si256(_mm256_or_si256(size, _mm256_cmpgt_epi64(size, most)), most)
        };
        fn transpose_halves(rows: [Self; 4]) -> [__m256; 4] = {
            let [Self(a), Self(b), Self(c), Self(d)] = rows;
            let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
            [
                _mm256_shuffle_ps::<0x44>(ab_low, cd_low),
                _mm256_shuffle_ps::<0xee>(ab_low, cd_low),
                _mm256_shuffle_ps::<0x44>(ab_high, cd_high),
                _mm256_shuffle_ps::<0xee>(ab_high, cd_high),
            ]
        };
    }
}

intrinsics! {
    impl F32x8 {
        Add add _mm256_add_ps;
        Sub sub _mm256_sub_ps;
        Mul mul _mm256_mul_ps;
        Div div _mm256_div_ps;
    }
}

impl Vector for F32x8 {
    const LANES: usize = 8;
    type Mask = __m256;

    #[inline(always)]
    unsafe fn enter<R>(body: impl FnOnce() -> R) -> R {
        with_features(body)
    }

    intrinsics! {
        fn splat(value: f32) -> Self = Self(_mm256_set1_ps(value));
        fn fma(self, b: Self, c: Self) -> Self = Self(_mm256_fmadd_ps(self.0, b.0, c.0));
        fn sqrt(self) -> Self = Self(_mm256_sqrt_ps(self.0));
        fn round_down(self) -> Self = Self(_mm256_floor_ps(self.0));
        fn round_up(self) -> Self = Self(_mm256_ceil_ps(self.0));
        fn round_even(self) -> Self = Self(_mm256_round_ps::<_MM_FROUND_NO_EXC>(self.0));
        fn max(self, other: Self) -> Self = Self(_mm256_max_ps(self.0, other.0));
        fn min(self, other: Self) -> Self = Self(_mm256_min_ps(self.0, other.0));
        fn is_less(self, other: Self) -> __m256 = _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0);
        fn is_at_most(self, other: Self) -> __m256 = _mm256_cmp_ps::<_CMP_LE_OQ>(self.0, other.0);
        fn is_equal(self, other: Self) -> __m256 = _mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0);
        fn select(mask: __m256, yes: Self, no: Self) -> Self = Self(_mm256_blendv_ps(no.0, yes.0, mask));
        fn and(self, other: Self) -> Self = Self(_mm256_and_ps(self.0, other.0));
        fn xor(self, other: Self) -> Self = Self(_mm256_xor_ps(self.0, other.0));
        fn bits_to_exponent(self) -> Self = Self::of_bits(_mm256_slli_epi32::<23>(self.bits()));
        fn exponent_to_bits(self) -> Self = Self::of_bits(_mm256_srli_epi32::<23>(self.bits()));
        fn int_to_float(self) -> Self = Self(_mm256_cvtepi32_ps(self.bits()));
        fn sum_lanes(self) -> f32 = {
            let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        };
        fn transpose(rows: &mut [Self; MAX_LANES]) -> () = {
            let [a, b, c, d, e, f, g, h, ..] = *rows;
            let (top, bottom) = (Self::transpose_halves([a, b, c, d]), Self::transpose_halves([e, f, g, h]));
            for i in 0..4 {
                rows[i] = Self(_mm256_permute2f128_ps::<0x20>(top[i], bottom[i]));
                rows[i + 4] = Self(_mm256_permute2f128_ps::<0x31>(top[i], bottom[i]));
            }
        };
    }

    intrinsics! {
        unsafe fn load(from: *const f32) -> Self = Self(_mm256_loadu_ps(from));
        unsafe fn load_first(from: *const f32, count: usize) -> Self = Self(_mm256_maskload_ps(from, Self::first(count)));
        unsafe fn load_f16(from: *const u16) -> Self = Self(_mm256_cvtph_ps(_mm_loadu_si128(from.cast())));
        unsafe fn load_bf16(from: *const u16) -> Self =
            Self::of_bits(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()))));
        unsafe fn load_i8(from: *const i8) -> Self = Self::of_bits(_mm256_cvtepi8_epi32(_mm_loadu_si64(from.cast())));
        unsafe fn store(self, to: *mut f32) = _mm256_storeu_ps(to, self.0);
        unsafe fn store_first(self, to: *mut f32, count: usize) = {
            // AMD's processors are slow to store through a mask.
            let mut rest = _mm256_castps256_ps128(self.0);
            if count == 8 {
                return self.store(to);
            }
            if count & 4 != 0 {
                _mm_storeu_ps(to, rest);
                rest = _mm256_extractf128_ps::<1>(self.0);
            }
            if count & 2 != 0 {
                _mm_storeu_si64(to.add(count & 4).cast(), _mm_castps_si128(rest));
                rest = _mm_movehl_ps(rest, rest);
            }
            if count & 1 != 0 {
                _mm_store_ss(to.add(count & 6), rest);
            }
        };
        unsafe fn store_non_temporal(self, to: *mut f32) = _mm256_stream_ps(to, self.0);
        unsafe fn store_f16(self, to: *mut u16) = _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<0>(self.0));
    }
}

/// [`Integers::gather_pairs`] by plain loads, since the gather instruction is slow on many processors.
#[inline(always)]
pub(super) unsafe fn gather_pairs(base: *const u8, offsets: *const i32) -> [__m256; 2] {
    /// Those of two lanes.
    #[inline(always)]
    unsafe fn two(base: *const u8, offsets: *const i32) -> __m128i {
        // Else the compiler may extract the offsets from a vector, which is slower.
        let (a, b) = (offsets.read_volatile() as isize, offsets.add(1).read_volatile() as isize);
        _mm_unpacklo_epi64(_mm_loadu_si64(base.wrapping_offset(a)), _mm_loadu_si64(base.wrapping_offset(b)))
    }
    /// Those of lanes 0, 1, 4 and 5.
    #[inline(always)]
    unsafe fn four(base: *const u8, offsets: *const i32) -> __m256 {
        _mm256_castsi256_ps(_mm256_set_m128i(two(base, offsets.add(4)), two(base, offsets)))
    }
    let (a, b) = (four(base, offsets), four(base, offsets.add(2)));
    [_mm256_shuffle_ps::<0x88>(a, b), _mm256_shuffle_ps::<0xdd>(a, b)]
}

impl Integers for F32x8 {
    #[inline(always)]
    fn scale_down<const NEGATIVES: bool>(self, multiplier: Self, bits: Self, rounding: Rounding) -> Self {
        #[inline(always)]
        unsafe fn nudged<const NEGATIVES: bool>(
            product: __m256i,
            bits: __m256i,
            [up, down]: [i64; 2],
        ) -> __m256 {
            let half = _mm256_sllv_epi64(_mm256_set1_epi64x(1 << 30), bits);
            let up = _mm256_castsi256_pd(_mm256_add_epi64(half, _mm256_set1_epi64x(up)));
            let down = _mm256_castsi256_pd(_mm256_add_epi64(half, _mm256_set1_epi64x(down)));
            let term = if NEGATIVES { _mm256_blendv_pd(up, down, _mm256_castsi256_pd(product)) } else { up };
            _mm256_castsi256_ps(_mm256_add_epi64(product, _mm256_castpd_si256(term)))
        }
        // SAFETY: the type is named only for a level that has the instructions.
        unsafe {
            let (a, b, bits, nudges) = (self.bits(), multiplier.bits(), bits.bits(), rounding.nudges());
            let even_bits = _mm256_blend_epi32::<0xaa>(bits, _mm256_setzero_si256());
            let even = nudged::<NEGATIVES>(_mm256_mul_epi32(a, b), even_bits, nudges);
            let odd = _mm256_mul_epi32(_mm256_shuffle_epi32::<0xf5>(a), _mm256_shuffle_epi32::<0xf5>(b));
            let odd = nudged::<NEGATIVES>(odd, _mm256_srli_epi64::<32>(bits), nudges);
            let high = Self(_mm256_blend_ps::<0xaa>(_mm256_movehdup_ps(even), odd));
            Self::of_bits(_mm256_srav_epi32(high.bits(), _mm256_sub_epi32(bits, _mm256_set1_epi32(1))))
        }
    }

    intrinsics! {
        fn add_i32(self, other: Self) -> Self = Self::of_bits(_mm256_add_epi32(self.bits(), other.bits()));
        fn sub_i32(self, other: Self) -> Self = Self::of_bits(_mm256_sub_epi32(self.bits(), other.bits()));
        fn mul_i32(self, other: Self) -> Self = Self::of_bits(_mm256_mullo_epi32(self.bits(), other.bits()));
        fn clamp_i32(self, low: Self, high: Self) -> Self =
            Self::of_bits(_mm256_min_epi32(_mm256_max_epi32(self.bits(), low.bits()), high.bits()));
        fn shift_left(self, bits: Self) -> Self = Self::of_bits(_mm256_sllv_epi32(self.bits(), bits.bits()));
        fn shift_right(self, bits: Self) -> Self = Self::of_bits(_mm256_srav_epi32(self.bits(), bits.bits()));
        fn shift_right_rounding(self, bits: Self) -> Self = {
            let half = _mm256_srli_epi32::<1>(_mm256_sllv_epi32(_mm256_set1_epi32(1), bits.bits()));
            let size = _mm256_srlv_epi32(_mm256_add_epi32(_mm256_abs_epi32(self.bits()), half), bits.bits());
            Self::of_bits(_mm256_sign_epi32(size, self.bits()))
        };
        fn high_product(self, other: Self) -> Self = {
            let (a, b, half) = (self.bits(), other.bits(), _mm256_set1_epi64x(1 << 30));
            let even = _mm256_add_epi64(_mm256_mul_epi32(a, b), half);
            let odd = _mm256_mul_epi32(_mm256_shuffle_epi32::<0xf5>(a), _mm256_shuffle_epi32::<0xf5>(b));
            let odd = _mm256_slli_epi64::<1>(_mm256_add_epi64(odd, half));
            let high = _mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<31>(even), odd);
            // Only the least integer's square gives the least integer.
            Self::of_bits(_mm256_xor_si256(high, _mm256_cmpeq_epi32(high, _mm256_set1_epi32(i32::MIN))))
        };
        fn rounded_product(self, other: Self, bits: Self) -> Self = {
            let (a, b) = (_mm256_abs_epi32(self.bits()), _mm256_abs_epi32(other.bits()));
            let even_bits = _mm256_blend_epi32::<0xaa>(bits.bits(), _mm256_setzero_si256());
            let even = Self::rounded_size(_mm256_mul_epu32(a, b), even_bits);
            let odd = _mm256_mul_epu32(_mm256_shuffle_epi32::<0xf5>(a), _mm256_shuffle_epi32::<0xf5>(b));
            let odd = Self::rounded_size(odd, _mm256_srli_epi64::<32>(bits.bits()));
            let sign = _mm256_or_si256(self.xor(other).bits(), _mm256_set1_epi32(1));
            Self::of_bits(_mm256_sign_epi32(_mm256_or_si256(even, _mm256_slli_epi64::<32>(odd)), sign))
        };
        fn field_at(first: u32, count: u32) -> [Self; 2] = {
            // An index with its top bit set gives 0.
            let zeros = 0x8080_8080_u32.unbounded_shl(8 * count);
            let lanes = _mm256_setr_epi32(0, 0x0404_0404, 0x0808_0808, 0x0c0c_0c0c, 0, 0x0404_0404, 0x0808_0808, 0x0c0c_0c0c);
            [Self::splat_bits((0x0302_0100 + first * 0x0101_0101) | zeros).add_i32(Self::of_bits(lanes)); 2]
        };
        fn field(self, place: [Self; 2]) -> Self = Self::of_bits(_mm256_shuffle_epi8(self.bits(), place[0].bits()));
        fn are_negative(self, count: usize) -> bool = !_mm256_movemask_ps(self.0) & ((1 << count) - 1) == 0;
        fn nearest_i32(self) -> Self = Self::of_bits(_mm256_cvtps_epi32(self.0));
        fn truncated_i32(self) -> Self = Self::of_bits(_mm256_cvttps_epi32(self.0));
    }

    intrinsics! {
        unsafe fn load_u8(from: *const u8) -> Self = Self::of_bits(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
        unsafe fn pick_bytes(runs: &[*const u8], indices: *const u32, first: usize) -> Self = {
            let indices = _mm256_loadu_si256(indices.add(first).cast());
            let even = _mm256_shuffle_epi8(_mm256_loadu_si256(runs[0].add(4 * first).cast()), indices);
            let [_, odd] = runs else { return Self::of_bits(even) };
            let odd = _mm256_shuffle_epi8(_mm256_loadu_si256(odd.add(4 * first).cast()), indices);
            Self::of_bits(_mm256_blend_epi32::<0xcc>(even, odd))
        };
        unsafe fn gather_pairs(base: *const u8, offsets: *const i32) -> [Self; 2] = {
            let [low, high] = gather_pairs(base, offsets);
            [Self(low), Self(high)]
        };
        unsafe fn store_saturated_i8(self, to: *mut u8) = {
            let eight = _mm_packs_epi32(_mm256_castsi256_si128(self.bits()), _mm256_extracti128_si256::<1>(self.bits()));
            _mm_storeu_si64(to, _mm_packs_epi16(eight, eight));
        };
        unsafe fn store_bytes(self, to: *mut u8) = {
            let fours = _mm256_shuffle_epi8(self.bits(), _mm256_set1_epi32(0x0c08_0400));
            let eight = _mm256_permutevar8x32_epi32(fours, _mm256_set1_epi64x(4 << 32));
            _mm_storeu_si64(to, _mm256_castsi256_si128(eight));
        };
    }
}
