//! Arithmetic on a vector's lanes as i32, for the ops on 8-bit levels.

use super::{MAX_LANES, Vector};
use crate::elementwise::functions::{high_product, rounded_product, shift_right_rounding};

/// How a product in fixed point is rounded: as in the elementwise op `requantize`, or `requantize_once`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    Twice,
    Once,
}

impl Rounding {
    /// Either is one shift of a 64-bit product, which has first gained half a step and a little more or less.
    /// These are that little, for a product that is not negative and for one that is.
    #[inline(always)]
    #[allow(dead_code, reason = "only x86-64 is quicker that way")]
    pub fn nudges(self) -> [i64; 2] {
        if self == Self::Twice { [1 << 30, -(1 << 30)] } else { [0, -1] }
    }
}

/// An index for [`Integers::pick_bytes`]. A shuffle makes zeros of its other three bytes.
#[inline(always)]
pub(crate) fn byte_index(byte: u8) -> u32 {
    0xffff_ff00 | u32::from(byte)
}

/// Each method has a body for any width, which an instruction set may replace. Sums and products wrap.
pub(crate) trait Integers: Vector {
    /// Applies a scalar function to each pair of lanes.
    #[inline(always)]
    fn each_i32(self, other: Self, f: impl Fn(i32, i32) -> i32) -> Self {
        self.each_with(other, |a, b| f32::from_bits(f(a.to_bits() as i32, b.to_bits() as i32) as u32))
    }

    #[inline(always)]
    fn splat_i32(value: i32) -> Self {
        Self::splat_bits(value as u32)
    }

    #[inline(always)]
    fn add_i32(self, other: Self) -> Self {
        self.each_i32(other, i32::wrapping_add)
    }

    #[inline(always)]
    fn sub_i32(self, other: Self) -> Self {
        self.each_i32(other, i32::wrapping_sub)
    }

    #[inline(always)]
    fn mul_i32(self, other: Self) -> Self {
        self.each_i32(other, i32::wrapping_mul)
    }

    #[inline(always)]
    fn clamp_i32(self, low: Self, high: Self) -> Self {
        self.each_i32(low, i32::max).each_i32(high, i32::min)
    }

    /// By 0 to 31 bits.
    #[inline(always)]
    fn shift_left(self, bits: Self) -> Self {
        self.each_i32(bits, |x, bits| x.wrapping_shl(bits as u32))
    }

    /// By 0 to 31 bits, keeping the sign.
    #[inline(always)]
    fn shift_right(self, bits: Self) -> Self {
        self.each_i32(bits, |x, bits| x.wrapping_shr(bits as u32))
    }

    /// By 0 to 31 bits, with halves rounded away from zero.
    #[inline(always)]
    fn shift_right_rounding(self, bits: Self) -> Self {
        self.each_i32(bits, |x, bits| shift_right_rounding(x, bits as u32))
    }

    /// The product over 2^31, with halves rounded up. It saturates.
    #[inline(always)]
    fn high_product(self, other: Self) -> Self {
        self.each_i32(other, high_product)
    }

    /// The product over `2^(bits + 1)`, for 0 to 61 bits, with halves rounded away from zero. It saturates.
    #[inline(always)]
    fn rounded_product(self, other: Self, bits: Self) -> Self {
        let (mut lanes, other, bits) = (self.lanes(), other.lanes(), bits.lanes());
        for i in 0..Self::LANES {
            let product =
                rounded_product(lanes[i].to_bits() as i32, other[i].to_bits() as i32, bits[i].to_bits());
            lanes[i] = f32::from_bits(product as u32);
        }
        // SAFETY: the array holds every lane.
        unsafe { Self::load(lanes.as_ptr()) }
    }

    /// The elementwise op of this name.
    #[inline(always)]
    fn requantize(self, multiplier: Self, shift: Self) -> Self {
        let none = Self::splat_i32(0);
        let left = shift.clamp_i32(none, Self::splat_i32(30));
        let right = none.sub_i32(shift.clamp_i32(Self::splat_i32(-31), none));
        self.shift_left(left).high_product(multiplier).shift_right_rounding(right)
    }

    /// Likewise.
    #[inline(always)]
    fn requantize_once(self, multiplier: Self, shift: Self) -> Self {
        let most = Self::splat_i32(30);
        self.rounded_product(multiplier, most.sub_i32(shift.clamp_i32(Self::splat_i32(-31), most)))
    }

    /// Either of those for a shift to the right, by 1 to 31 bits. Without `NEGATIVES`, a negative result may be
    /// another that is not above 0.
    #[inline(always)]
    fn scale_down<const NEGATIVES: bool>(self, multiplier: Self, bits: Self, rounding: Rounding) -> Self {
        match rounding {
            Rounding::Twice => self.high_product(multiplier).shift_right_rounding(bits),
            Rounding::Once => self.rounded_product(multiplier, bits.add_i32(Self::splat_i32(30))),
        }
    }

    /// Whether the first `count` lanes are all below 0.
    #[inline(always)]
    fn are_negative(self, count: usize) -> bool {
        self.lanes().iter().take(count).all(|lane| lane.is_sign_negative())
    }

    /// The nearest integer, or the even one of two, of floats that are within an i32's range.
    #[inline(always)]
    fn nearest_i32(self) -> Self {
        self.round_even().each(|x| f32::from_bits(x as i32 as u32))
    }

    /// Likewise toward zero.
    #[inline(always)]
    fn truncated_i32(self) -> Self {
        self.each(|x| f32::from_bits(x as i32 as u32))
    }

    /// Zero-extends bytes.
    #[inline(always)]
    unsafe fn load_u8(from: *const u8) -> Self {
        Self::load_i8(from.cast()).and(Self::splat_bits(0xff))
    }

    /// Zero-extends a byte for each lane, which its [index](byte_index) picks from a window of 16 bytes. Each four
    /// lanes have a window in each of one or two `runs`; with two, the last two lanes pick from the second. The lanes
    /// are numbered from `first`, a multiple of their count.
    #[inline(always)]
    unsafe fn pick_bytes(runs: &[*const u8], indices: *const u32, first: usize) -> Self {
        let mut lanes = [0u32; MAX_LANES];
        for at in first..first + Self::LANES {
            let window = runs[at / 2 % runs.len()].add(at / 4 * 16);
            lanes[at - first] = (*window.add(usize::from(*indices.add(at) as u8))).into();
        }
        Self::load(lanes.as_ptr().cast())
    }

    /// What tells [`field`](Self::field) to take `count` bytes from the `first` on, which all lie in a lane.
    #[inline(always)]
    fn field_at(first: u32, count: u32) -> [Self; 2] {
        [Self::splat_bits(8 * first % 32), Self::splat_bits(u32::MAX.wrapping_shr(32 - 8 * count))]
    }

    /// Zero-extends some bytes of each lane.
    #[inline(always)]
    fn field(self, [bits_below, mask]: [Self; 2]) -> Self {
        self.shift_right(bits_below).and(mask)
    }

    /// The first and the second word of the eight bytes at each lane's offset.
    #[inline(always)]
    unsafe fn gather_pairs(base: *const u8, offsets: *const i32) -> [Self; 2] {
        let mut words = [[0u32; MAX_LANES]; 2];
        for i in 0..Self::LANES {
            let pair = base.wrapping_offset(*offsets.add(i) as isize).cast::<[u32; 2]>();
            [words[0][i], words[1][i]] = pair.read_unaligned();
        }
        [Self::load(words[0].as_ptr().cast()), Self::load(words[1].as_ptr().cast())]
    }

    /// Sign-extends `count <= LANES` bytes.
    #[inline(always)]
    unsafe fn load_first_i8(from: *const i8, count: usize) -> Self {
        let mut bytes = [0; MAX_LANES];
        copy_few::<Self>(from.cast(), bytes.as_mut_ptr(), count);
        Self::load_i8(bytes.as_ptr().cast())
    }

    /// Stores each lane as the nearest i8.
    #[inline(always)]
    unsafe fn store_saturated_i8(self, to: *mut u8) {
        self.clamp_i32(Self::splat_i32(-128), Self::splat_i32(127)).store_bytes(to);
    }

    /// Stores the low bytes of `count <= LANES` lanes.
    #[inline(always)]
    unsafe fn store_first_bytes(self, to: *mut u8, count: usize) {
        let mut bytes = [0; MAX_LANES];
        self.store_bytes(bytes.as_mut_ptr());
        copy_few::<Self>(bytes.as_ptr(), to, count);
    }

    /// Stores the low byte of each lane.
    #[inline(always)]
    unsafe fn store_bytes(self, to: *mut u8) {
        let lanes = self.lanes();
        for i in 0..Self::LANES {
            *to.add(i) = lanes[i].to_bits() as u8;
        }
    }
}

/// A type whose elements load as 32-bit lanes.
pub(crate) trait Widened {
    unsafe fn load<V: Integers>(from: *const Self) -> V;
}

macro_rules! widened {
    ($($type:ty: $load:ident),*) => {$(
        impl Widened for $type {
            #[inline(always)]
            unsafe fn load<V: Integers>(from: *const Self) -> V {
                V::$load(from.cast())
            }
        }
    )*};
}

widened!(i8: load_i8, u8: load_u8, i32: load, f32: load);

/// Copies `count <= LANES` bytes, in one move for each bit of the count.
#[inline(always)]
unsafe fn copy_few<V: Vector>(from: *const u8, to: *mut u8, count: usize) {
    for bit in 0..=V::LANES.ilog2() {
        let (size, before) = (1 << bit, count >> (bit + 1) << (bit + 1));
        if count & size != 0 {
            to.add(before).copy_from_nonoverlapping(from.add(before), size);
        }
    }
}

impl Integers for f32 {}

#[cfg(test)]
impl Integers for super::emulated::F32x16 {}
