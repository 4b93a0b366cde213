//! The host's loops over runs of lanes, one for each op, lane and width.

#![allow(unsafe_code)]
#![allow(unsafe_op_in_unsafe_fn, reason = "each body rests on the contract of `Loop`")]

use crate::capacities::FAST_PATHS;
use crate::simd::{Level, Vector, with_vector, with_widest_vector};
use core::mem::MaybeUninit;

/// Computes `out[i] = f(a[i], b[i], c[i])` for `i < len`, on the bits of a lane.
///
/// Each pointer is valid for `len` lanes. The output may be the very same memory as an input.
pub(crate) type Loop = unsafe fn(Level, out: *mut u32, args: &[*const u32; 3], len: usize);

/// The loops for lanes of one and of two bytes, whose pointers are to those. Firmware has none.
pub(crate) type Narrow = [Option<[Loop; 2]>; FAST_PATHS as usize];

/// Elements that lie evenly apart.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub first: *mut u8,
    pub step_bytes: isize,
}

impl Run {
    #[inline(always)]
    pub fn packed<T>(first: *mut T) -> Self {
        Self { first: first.cast(), step_bytes: size_of::<T>() as isize }
    }

    /// One lane at every place, or its low bytes.
    #[inline(always)]
    pub fn repeating(bits: &u32) -> Self {
        Self { first: core::ptr::from_ref(bits).cast_mut().cast(), step_bytes: 0 }
    }

    /// The run from this element on.
    #[inline(always)]
    pub fn at(self, start: usize) -> Self {
        Self { first: self.first.wrapping_offset(self.step_bytes.wrapping_mul(start as isize)), ..self }
    }

    /// Moves past the first element, and returns its address.
    #[inline(always)]
    pub fn next(&mut self) -> *mut u8 {
        let first = self.first;
        self.first = first.wrapping_offset(self.step_bytes);
        first
    }
}

/// Evaluates `$body` once or more. Optimising for size, the compiler would leave a loop's test at its top, and add a jump.
macro_rules! repeat {
    ($count:expr, $body:expr) => {{
        let mut left: usize = $count;
        debug_assert!(left > 0);
        loop {
            $body;
            left -= 1;
            if left == 0 {
                break;
            }
        }
    }};
}
pub(crate) use repeat;

/// Like a [`Loop`], on one byte or more at any steps.
pub(crate) type ByteLoop = unsafe fn(out: Run, args: &[Run; 3], len: usize);

/// What firmware has in place of the [`Narrow`] loops.
pub(crate) type Bytes = [Option<ByteLoop>; !FAST_PATHS as usize];

/// An op's loops in one lane.
pub(crate) type Loops = (Loop, Narrow, Bytes);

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
    const SIGNED: bool;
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
        with_widest_vector!(level, run::<V, Op>(out.cast(), args, len))
    }
    entry::<Op>
}

/// A lane of integers.
trait Width: Copy {
    fn widen(self, signed: bool) -> u32;
    fn wrap(bits: u32) -> Self;
}

macro_rules! widths {
    ($($unsigned:ty, $signed:ty;)*) => {$(
        impl Width for $unsigned {
            #[inline(always)]
            fn widen(self, signed: bool) -> u32 {
                if signed { self as $signed as u32 } else { self as u32 }
            }

            #[inline(always)]
            fn wrap(bits: u32) -> Self {
                bits as Self
            }
        }
    )*};
}

widths! { u8, i8; u16, i16; u32, i32; }

/// A plain loop, which the compiler vectorises at the lanes' own width.
#[inline(always)]
unsafe fn each<Op: IntegerOp, T: Width>(out: *mut u32, [a, b, c]: [*const u32; 3], len: usize) {
    for i in 0..len {
        let arg = |run: *const u32| (*run.cast::<T>().add(i)).widen(Op::SIGNED);
        *out.cast::<T>().add(i) = T::wrap(Op::apply([arg(a), arg(b), arg(c)]));
    }
}

/// Firmware's loop.
#[inline(always)]
unsafe fn along_runs<Op: IntegerOp, T: Width>(mut out: Run, &[mut a, mut b, mut c]: &[Run; 3], len: usize) {
    repeat!(len, {
        let args = [*a.next().cast::<T>(), *b.next().cast::<T>(), *c.next().cast::<T>()];
        let args = [args[0].widen(Op::SIGNED), args[1].widen(Op::SIGNED), args[2].widen(Op::SIGNED)];
        *out.next().cast() = T::wrap(Op::apply(args));
    });
}

/// Runs a loop in place by way of a buffer, since its vectors are used only where nothing overlaps.
#[inline(never)]
unsafe fn in_place(
    apart: Loop,
    size: usize,
    level: Level,
    out: *mut u32,
    args: &[*const u32; 3],
    len: usize,
) {
    const BYTES: usize = 2048;
    let mut buffer = MaybeUninit::<[u32; BYTES / 4]>::uninit();
    for at in (0..len * size).step_by(BYTES) {
        let bytes = BYTES.min(len * size - at);
        apart(level, buffer.as_mut_ptr().cast(), &args.map(|run| run.byte_add(at)), bytes / size);
        out.cast::<u8>().add(at).copy_from_nonoverlapping(buffer.as_ptr().cast(), bytes);
    }
}

unsafe fn entry<Op: IntegerOp, T: Width>(level: Level, out: *mut u32, args: &[*const u32; 3], len: usize) {
    #[inline(never)]
    unsafe fn apart<Op: IntegerOp, T: Width>(
        level: Level,
        out: *mut u32,
        args: &[*const u32; 3],
        len: usize,
    ) {
        let args = *args;
        with_vector!(level, each::<Op, T>(out, args, len), {
            if size_of::<T>() == 4 {
                each::<Op, T>(out, args, len);
            }
        });
    }
    if !FAST_PATHS {
        let packed = |run: *const u32| Run::packed(run.cast::<T>().cast_mut());
        if len > 0 {
            along_runs::<Op, T>(packed(out), &[packed(args[0]), packed(args[1]), packed(args[2])], len);
        }
    } else if args.contains(&out.cast_const()) {
        in_place(apart::<Op, T>, size_of::<T>(), level, out, args, len);
    } else {
        apart::<Op, T>(level, out, args, len);
    }
}

/// The [`Loop`] of an [`IntegerOp`].
pub(crate) const fn integers<Op: IntegerOp>() -> Loop {
    entry::<Op, u32>
}

pub(crate) const fn all_widths<Op: IntegerOp>() -> Loops {
    (entry::<Op, u32>, [Some([entry::<Op, u8>, entry::<Op, u16>]); _], [Some(along_runs::<Op, u8>); _])
}

pub(crate) const fn words_only(words: Loop) -> Loops {
    (words, [None; _], [None; _])
}
