//! How each storage type widens to its lane, one element or one vector at a time.

use super::cast::to_bf16;
use crate::simd::{MAX_LANES, Vector};
use crate::{BLOCK_LEN, DType};
use core::sync::atomic::{Ordering, compiler_fence};

/// A storage type. `at` counts elements from `base`, which for a block type starts a block.
pub(super) trait Element {
    /// The bytes of [`BLOCK_LEN`] elements.
    const BLOCK_BYTES: usize;

    /// Adds to each sum the products of [`BLOCK_LEN`] floats of its run with those of `x`. The runs
    /// alternate, so that none waits for its own sum.
    #[inline(always)]
    unsafe fn dot_blocks<V: Vector, const N: usize>(runs: [*const u8; N], x: *const f32, sums: &mut [V; N]) {
        for i in 0..BLOCK_LEN / V::LANES {
            let x = V::load(x.add(i * V::LANES));
            for j in 0..N {
                sums[j] = Self::load::<V>(runs[j], (i * V::LANES) as isize).fma(x, sums[j]);
            }
        }
    }

    /// The lane's bits of `V::LANES` neighbours. For a block type, `at` is a multiple of that.
    unsafe fn load<V: Vector>(base: *const u8, at: isize) -> V;

    /// The lane's bits of one element.
    #[inline(always)]
    unsafe fn get(base: *const u8, at: isize) -> u32 {
        Self::load::<f32>(base, at).to_bits()
    }
}

/// Any type of 32 bits.
pub(super) struct Word;
pub(super) struct F16;
pub(super) struct BF16;
pub(super) struct Q8;
pub(super) struct Q4;

impl Element for Word {
    const BLOCK_BYTES: usize = 4 * BLOCK_LEN;

    #[inline(always)]
    unsafe fn load<V: Vector>(base: *const u8, at: isize) -> V {
        V::load(base.cast::<f32>().offset(at))
    }

    #[inline(always)]
    unsafe fn get(base: *const u8, at: isize) -> u32 {
        *base.cast::<u32>().offset(at)
    }
}

impl Element for F16 {
    const BLOCK_BYTES: usize = 2 * BLOCK_LEN;

    #[inline(always)]
    unsafe fn load<V: Vector>(base: *const u8, at: isize) -> V {
        V::load_f16(base.cast::<u16>().offset(at))
    }
}

impl Element for BF16 {
    const BLOCK_BYTES: usize = 2 * BLOCK_LEN;

    #[inline(always)]
    unsafe fn load<V: Vector>(base: *const u8, at: isize) -> V {
        V::load_bf16(base.cast::<u16>().offset(at))
    }
}

macro_rules! integers {
    ($($type:ty: $stored:ty, $widen:expr;)*) => {$(
        impl Element for $type {
            const BLOCK_BYTES: usize = size_of::<$stored>() * BLOCK_LEN;

            #[inline(always)]
            unsafe fn load<V: Vector>(base: *const u8, at: isize) -> V {
                let mut lanes = [0; MAX_LANES];
                for i in 0..V::LANES {
                    lanes[i] = Self::get(base, at + i as isize);
                }
                V::load(lanes.as_ptr().cast())
            }

            #[inline(always)]
            unsafe fn get(base: *const u8, at: isize) -> u32 {
                $widen(*base.cast::<$stored>().offset(at))
            }
        }
    )*};
}

integers! {
    bool: u8, |x| u32::from(x != 0);
    u8: u8, u32::from;
    i8: i8, |x| x as u32;
    u16: u16, u32::from;
    i16: i16, |x| x as u32;
}

/// A block type: an f16 scale, then the quants.
pub(super) trait Block {
    const BYTES: usize;

    /// `V::LANES` values from element `at` of a block, before scaling.
    unsafe fn quants<V: Vector>(block: *const u8, at: usize) -> V;

    /// A block's scale, in every lane.
    #[inline(always)]
    unsafe fn scale<V: Vector>(block: *const u8) -> V {
        V::load_f16([*block.cast::<u16>(); MAX_LANES].as_ptr())
    }
}

impl Block for Q8 {
    const BYTES: usize = DType::Q8_0.size_bytes();

    #[inline(always)]
    unsafe fn quants<V: Vector>(block: *const u8, at: usize) -> V {
        V::load_i8(block.add(2 + at).cast()).int_to_float()
    }
}

impl Block for Q4 {
    const BYTES: usize = DType::Q4_0.size_bytes();

    /// The low nibbles are the first half of the block. A high one is scaled down, not shifted.
    #[inline(always)]
    unsafe fn quants<V: Vector>(block: *const u8, at: usize) -> V {
        let (mask, unit) = if at < BLOCK_LEN / 2 { (0x0f, 1.0) } else { (0xf0, 1.0 / 16.0) };
        let bytes = V::load_i8(block.add(2 + at % (BLOCK_LEN / 2)).cast());
        bytes.and(V::splat_bits(mask)).int_to_float().fma(V::splat(unit), V::splat(-8.0))
    }
}

impl<B: Block> Element for B {
    const BLOCK_BYTES: usize = B::BYTES;

    #[inline(always)]
    unsafe fn dot_blocks<V: Vector, const N: usize>(
        blocks: [*const u8; N],
        x: *const f32,
        sums: &mut [V; N],
    ) {
        let mut unscaled = [V::zero(); N];
        for i in 0..BLOCK_LEN / V::LANES {
            let x = V::load(x.add(i * V::LANES));
            for j in 0..N {
                let quants = B::quants::<V>(blocks[j], i * V::LANES);
                unscaled[j] = if i == 0 { quants * x } else { quants.fma(x, unscaled[j]) };
            }
            // In NEON's narrow vectors, the compiler would load all the blocks first, and run out of registers.
            if V::LANES == 4 {
                compiler_fence(Ordering::SeqCst);
            }
        }
        for j in 0..N {
            sums[j] = unscaled[j].fma(B::scale(blocks[j]), sums[j]);
        }
    }

    #[inline(always)]
    unsafe fn load<V: Vector>(base: *const u8, at: isize) -> V {
        let block = base.offset((at >> BLOCK_LEN.ilog2()) * B::BYTES as isize);
        B::scale::<V>(block) * B::quants(block, at as usize % BLOCK_LEN)
    }
}

/// Evaluates `$body` with `E` as the [`Element`] of a type that has a lane or blocks.
macro_rules! with_element {
    ($dtype:expr, $body:expr) => {{
        use $crate::host::element::{BF16, F16, Q4, Q8, Word};
        with_element!($dtype, $body, Bool bool, U8 u8, I8 i8, U16 u16, I16 i16, F16 F16, BF16 BF16, Q8_0 Q8, Q4_0 Q4)
    }};
    ($dtype:expr, $body:expr, $($variant:ident $element:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type E = $element;
                $body
            })*
            _ => {
                type E = Word;
                $body
            }
        }
    };
}
pub(super) use with_element;

/// The lane's bits of one element of any type with a lane or blocks.
#[inline(always)]
pub(super) unsafe fn read(dtype: DType, base: *const u8, at: isize) -> u32 {
    #[inline(never)]
    unsafe fn any(dtype: DType, base: *const u8, at: isize) -> u32 {
        with_element!(dtype, E::get(base, at))
    }
    if dtype == DType::F32 || (crate::capacities::FAST_PATHS && dtype == DType::I32) {
        Word::get(base, at)
    } else {
        any(dtype, base, at)
    }
}

/// Stores a lane's bits as one element, rounding a float and wrapping an integer.
#[inline(always)]
pub(super) unsafe fn write(dtype: DType, base: *mut u8, at: isize, bits: u32) {
    match dtype {
        DType::Bool => *base.offset(at) = u8::from(bits != 0),
        DType::U8 | DType::I8 => *base.offset(at) = bits as u8,
        DType::U16 | DType::I16 => *base.cast::<u16>().offset(at) = bits as u16,
        DType::F16 => f32::from_bits(bits).store_f16(base.cast::<u16>().offset(at)),
        DType::BF16 => *base.cast::<u16>().offset(at) = to_bf16(bits),
        _ => *base.cast::<u32>().offset(at) = bits,
    }
}
