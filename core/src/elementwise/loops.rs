//! The host's loops over runs of 32-bit lanes, one for each op and lane.

#![allow(unsafe_code)]
#![allow(unsafe_op_in_unsafe_fn, reason = "each body rests on the contract of `Loop`")]

use crate::simd::{Level, Vector, with_vector};

/// Computes `out[i] = f(a[i], b[i], c[i])` for `i < len`, on the bits of a lane.
///
/// Each pointer is valid for `len` lanes. The output may be the very same memory as an input.
pub(crate) type Loop = unsafe fn(Level, out: *mut u32, args: &[*const u32; 3], len: usize);

/// An instruction on two floats that every FPU has.
#[derive(Clone, Copy)]
pub(crate) enum Instruction {
    Add,
    Sub,
    Mul,
}

/// An op's function in the float lane.
pub(crate) trait FloatOp {
    /// The one instruction that it is. That costs less than the loop around it, which is then unrolled.
    const INSTRUCTION: Option<Instruction> = None;
    fn apply<V: Vector>(args: [V; 3]) -> V;
}

/// An op's function in an integer lane.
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
        macro_rules! steps {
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
            steps!(0 1 2 3);
        }
        steps!(0);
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
