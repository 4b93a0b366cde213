//! Loops over runs of 32-bit lanes: the rows of the elementwise table, casts and rounding.
//!
//! In each, the output may be the very same memory as an input.

use super::BARE_METAL;
use super::simd::{Level, Vector, with_vector};
use crate::{DType, Lane};

/// Computes `out[i] = f(a[i], b[i], c[i])` for `i < len`, on the bits of a lane.
pub(crate) type Loop = unsafe fn(Level, out: *mut u32, args: &[*const u32; 3], len: usize);

/// An instruction on two floats that every FPU has.
#[derive(Clone, Copy)]
pub(crate) enum Instruction {
    Add,
    Sub,
    Mul,
}

/// A row's function in the float lane.
pub(crate) trait FloatOp {
    /// The one instruction that it is. That costs less than the loop around it, which is then unrolled.
    const INSTRUCTION: Option<Instruction> = None;
    fn apply<V: Vector>(args: [V; 3]) -> V;
}

/// A row's function in an integer lane.
pub(crate) trait IntegerOp {
    fn apply(args: [u32; 3]) -> u32;
}

/// Applies an instruction to `count` times eight floats (at least once), and moves the pointers on.
/// Optimising for size, the compiler would spend an instruction or more on each load and store.
#[cfg(all(target_arch = "arm", target_os = "none", target_abi = "eabihf"))]
#[inline(always)]
unsafe fn apply_in_eights(
    instruction: Instruction,
    out: &mut *mut f32,
    [a, b, _]: &mut [*const f32; 3],
    count: usize,
) {
    // The target does not declare its FPU to `asm!`, so float registers cannot be operands.
    macro_rules! run {
        ($mnemonic:literal) => { run!($mnemonic, 0 8, 1 9, 2 10, 3 11, 4 12, 5 13, 6 14, 7 15) };
        ($mnemonic:literal, $($x:literal $y:literal),*) => {
            core::arch::asm!(
                "2: vldmia r1!, {{s0-s7}}",
                "vldmia r2!, {{s8-s15}}",
                $(concat!($mnemonic, ".f32 s", $x, ", s", $x, ", s", $y),)*
                "vstmia r0!, {{s0-s7}}",
                "subs r3, #1",
                "bne 2b",
                inout("r0") *out, inout("r1") *a, inout("r2") *b, inout("r3") count => _,
                out("d0") _, out("d1") _, out("d2") _, out("d3") _,
                out("d4") _, out("d5") _, out("d6") _, out("d7") _,
                options(nostack),
            )
        };
    }
    match instruction {
        Instruction::Add => run!("vadd"),
        Instruction::Sub => run!("vsub"),
        Instruction::Mul => run!("vmul"),
    }
}

/// The [`Loop`] of a [`FloatOp`].
pub(crate) const fn floats<Op: FloatOp>() -> Loop {
    #[inline(always)]
    unsafe fn run<V: Vector, Op: FloatOp>(mut out: *mut f32, mut args: [*const f32; 3], mut len: usize) {
        #[cfg(all(target_arch = "arm", target_os = "none", target_abi = "eabihf"))]
        if let Some(instruction) = Op::INSTRUCTION
            && len >= 8
        {
            apply_in_eights(instruction, &mut out, &mut args, len / 8);
            len %= 8;
        }
        macro_rules! turns {
            ($($i:literal)*) => {
                let step = [$($i),*].len() * V::LANES;
                while len >= step {
                    let [a, b, c] = args;
                    $(
                        let at = $i * V::LANES;
                        Op::apply([V::load(a.add(at)), V::load(b.add(at)), V::load(c.add(at))]).store(out.add(at));
                    )*
                    (out, args, len) = (out.add(step), [a.add(step), b.add(step), c.add(step)], len - step);
                }
            };
        }
        if Op::INSTRUCTION.is_some() && V::LANES > 1 {
            turns!(0 1 2 3);
        }
        turns!(0);
        if V::LANES > 1 && len > 0 {
            let [a, b, c] = args;
            Op::apply([V::load_first(a, len), V::load_first(b, len), V::load_first(c, len)])
                .store_first(out, len);
        }
    }
    unsafe fn entry<Op: FloatOp>(level: Level, out: *mut u32, args: &[*const u32; 3], len: usize) {
        let args = [args[0].cast(), args[1].cast(), args[2].cast()];
        with_vector!(level, run::<V, Op>(out.cast(), args, len))
    }
    entry::<Op>
}

/// The [`Loop`] of an [`IntegerOp`].
pub(crate) const fn integers<Op: IntegerOp>() -> Loop {
    unsafe fn entry<Op: IntegerOp>(_: Level, out: *mut u32, &[a, b, c]: &[*const u32; 3], len: usize) {
        for i in 0..len {
            *out.add(i) = Op::apply([*a.add(i), *b.add(i), *c.add(i)]);
        }
    }
    entry::<Op>
}

/// The nearest bf16, with ties to even.
#[inline(always)]
pub(super) fn to_bf16(bits: u32) -> u16 {
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (if f32::from_bits(bits).is_nan() { bits | 0x0040_0000 } else { rounded } >> 16) as u16
}

#[inline(always)]
unsafe fn each(from: *const u32, out: *mut u32, len: usize, f: impl Fn(u32) -> u32) {
    // With one pointer the compiler sees that working in place is safe to vectorise.
    if !BARE_METAL && from == out {
        (0..len).for_each(|i| *out.add(i) = f(*out.add(i)));
    } else {
        (0..len).for_each(|i| *out.add(i) = f(*from.add(i)));
    }
}

#[inline(always)]
unsafe fn round_to_f16<V: Vector>(from: *const f32, out: *mut f32, len: usize) {
    let mut halves = [0; super::simd::MAX_LANES];
    let mut at = 0;
    while at + V::LANES <= len {
        V::load(from.add(at)).store_f16(halves.as_mut_ptr());
        V::load_f16(halves.as_ptr()).store(out.add(at));
        at += V::LANES;
    }
    if at < len {
        V::load_first(from.add(at), len - at).store_f16(halves.as_mut_ptr());
        V::load_f16(halves.as_ptr()).store_first(out.add(at), len - at);
    }
}

/// Rounds (floats) or wraps (integers) values to a type of fewer than 32 bits.
pub(super) unsafe fn narrow(level: Level, dtype: DType, from: *const u32, out: *mut u32, len: usize) {
    let spare_bits = if dtype.size_bytes() == 1 { 24 } else { 16 };
    with_vector!(
        level,
        match dtype {
            DType::F16 => round_to_f16::<V>(from.cast(), out.cast(), len),
            DType::BF16 => each(from, out, len, |x| u32::from(to_bf16(x)) << 16),
            DType::Bool => each(from, out, len, |x| u32::from(x != 0)),
            DType::I8 | DType::I16 =>
                each(from, out, len, |x| ((x << spare_bits) as i32 >> spare_bits) as u32),
            _ => each(from, out, len, |x| x & u32::MAX >> spare_bits),
        }
    );
}

/// The least and the greatest value of an integer type of up to 32 bits.
#[inline(always)]
pub(super) fn bounds(dtype: DType) -> (i32, u32) {
    let unsigned_max = u32::MAX >> (32 - 8 * dtype.size_bytes().min(4) as u32).min(24);
    if dtype.lane() == Some(Lane::Signed) {
        (!(unsigned_max >> 1) as i32, unsigned_max >> 1)
    } else {
        (0, unsigned_max)
    }
}

#[inline(always)]
unsafe fn cast_as<V: Vector>(lane: Lane, dtype: DType, from: *const u32, out: *mut u32, len: usize) {
    let (low, high) = bounds(dtype);
    let float = f32::from_bits;
    match (lane, dtype) {
        (_, DType::Bool) => {
            let mask = if lane == Lane::Float { u32::MAX >> 1 } else { u32::MAX };
            each(from, out, len, |x| u32::from(x & mask != 0));
        }
        (Lane::Signed, _) if dtype.is_float() => each(from, out, len, |x| (x as i32 as f32).to_bits()),
        (_, _) if dtype.is_float() => each(from, out, len, |x| (x as f32).to_bits()),
        (Lane::Float, DType::U32) => each(from, out, len, |x| float(x) as u32),
        (Lane::Float, _) if V::LANES == 1 => {
            each(from, out, len, |x| (float(x) as i32).max(low).min(high as i32) as u32)
        }
        (Lane::Float, _) => {
            // `as` saturates too, but one lane at a time.
            let ceiling = (high as f32).min(2_147_483_520.0);
            each(from, out, len, |x| {
                let inside =
                    if float(x).is_nan() { 0.0 } else { ceiling.lesser((low as f32).greater(float(x))) };
                if float(x) > ceiling { high } else { inside.to_int_unchecked::<i32>() as u32 }
            });
        }
        (Lane::Signed, _) => {
            each(from, out, len, |x| (x as i32).max(low).min(high.min(u32::MAX >> 1) as i32) as u32)
        }
        (Lane::Unsigned, _) => each(from, out, len, |x| x.min(high)),
    }
}

/// Converts values of `lane` to `dtype`, which are not both floats. A float result is left as f32.
pub(super) unsafe fn cast(
    level: Level,
    lane: Lane,
    dtype: DType,
    from: *const u32,
    out: *mut u32,
    len: usize,
) {
    with_vector!(level, cast_as::<V>(lane, dtype, from, out, len));
}
