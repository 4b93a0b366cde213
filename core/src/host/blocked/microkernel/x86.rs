//! The registers of x86-64, other than AVX2's floats.

use super::Format;
use super::broadcast::{Register, register};
use core::arch::asm;
use core::arch::x86_64::*;

/// The compiler would reorder a long sum of integers, and run out of registers.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn add_in_order(mut sums: __m256i, terms: __m256i) -> __m256i {
    asm!("vpaddd {0}, {0}, {1}", inout(ymm_reg) sums, in(ymm_reg) terms, options(pure, nomem, nostack));
    sums
}

register! {
    /// `vpmaddubsw` takes bytes, but saturates. So these are widened.
    Avx2Pairs(__m256i): Pairs x 8 with "avx2" {
        zeros = _mm256_setzero_si256();
        broadcast(word) = _mm256_set1_epi32(*word as i32);
        columns(from) = _mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast()));
        multiply_add(sums, a, b) = add_in_order(sums, _mm256_madd_epi16(a, b));
        sums = (_mm256_loadu_si256, _mm256_add_epi32, _mm256_storeu_si256);
    }
}

register! {
    Avx2Integers(__m256i): Integers x 8 with "avx2" {
        zeros = _mm256_setzero_si256();
        broadcast(word) = _mm256_set1_epi32(*word as i32);
        columns(from) = _mm256_loadu_si256(from.cast());
        multiply_add(sums, a, b) = add_in_order(sums, _mm256_mullo_epi32(a, b));
        sums = (_mm256_loadu_si256, _mm256_add_epi32, _mm256_storeu_si256);
    }
}

register! {
    AvxQuads(__m256i): UnsignedQuads x 8 with "avx2,avxvnni" {
        zeros = _mm256_setzero_si256();
        broadcast(word) = _mm256_set1_epi32(*word as i32);
        columns(from) = _mm256_loadu_si256(from.cast());
        multiply_add(sums, a, b) = _mm256_dpbusd_avx_epi32(sums, a, b);
        sums = (_mm256_loadu_si256, _mm256_add_epi32, _mm256_storeu_si256);
    }
}

register! {
    Avx512Floats(__m512): Floats x 16 with "avx512f" {
        zeros = _mm512_setzero_ps();
        broadcast(word) = _mm512_set1_ps(*word.cast());
        columns(from) = _mm512_loadu_ps(from.cast());
        multiply_add(sums, a, b) = _mm512_fmadd_ps(a, b, sums);
        sums = (_mm512_loadu_ps, _mm512_add_ps, _mm512_storeu_ps);
    }
}

register! {
    Avx512Integers(__m512i): Integers x 16 with "avx512f" {
        zeros = _mm512_setzero_si512();
        broadcast(word) = _mm512_set1_epi32(*word as i32);
        columns(from) = _mm512_loadu_si512(from.cast());
        multiply_add(sums, a, b) = _mm512_add_epi32(sums, _mm512_mullo_epi32(a, b));
        sums = (_mm512_loadu_si512, _mm512_add_epi32, _mm512_storeu_si512);
    }
}

register! {
    Avx512Quads(__m512i): UnsignedQuads x 16 with "avx512f,avx512vnni" {
        zeros = _mm512_setzero_si512();
        broadcast(word) = _mm512_set1_epi32(*word as i32);
        columns(from) = _mm512_loadu_si512(from.cast());
        multiply_add(sums, a, b) = _mm512_dpbusd_epi32(sums, a, b);
        sums = (_mm512_loadu_si512, _mm512_add_epi32, _mm512_storeu_si512);
    }
}
