//! Firmware's elementwise ops from 8-bit levels to levels, in two loops along runs of any stride.
//!
//! They take only their op's own expression, so that a model need not link the evaluator. They need no scratch.

use super::HostKernel;
use super::job::Job;
use super::runs::{Byte, Run, in_pieces, repeat};
use crate::DType;
use crate::capacities::MAP_LANES;
use crate::command::{OpKind, Pairing, Term};
use crate::elementwise::REQUANTIZE_ONCE;
use crate::elementwise::functions::{requantize, requantize_once};
use crate::expr::{Node, Step};

/// The last nodes of each expression here: `Quantization::rescale` writes them.
const RESCALING_NODES: usize = 8;

/// Before those it has its result.
pub(super) const PAIR: HostKernel = HostKernel::unfused(pair);

/// Before those it has a load, a cast, a zero point and their difference.
pub(super) const CAST: HostKernel = HostKernel::unfused(cast);

/// Like `repeat!`, with four turns between tests.
macro_rules! repeat_in_fours {
    ($len:expr, $body:expr) => {{
        let (fours, rest) = ($len / 4, $len % 4);
        if fours > 0 {
            repeat!(fours, ($body, $body, $body, $body));
        }
        if rest > 0 {
            repeat!(rest, $body);
        }
    }};
}

/// `sum + a * b / 2^32`, with halves rounded up.
#[inline(always)]
fn add_high_product(a: i32, b: i32, sum: i32) -> i32 {
    cfg_select! {
        has_dsp => {
            let result;
            // SAFETY: it only computes.
            unsafe {
                core::arch::asm!(
                    "smmlar {}, {}, {}, {}",
                    lateout(reg) result, in(reg) a, in(reg) b, in(reg) sum,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            result
        }
        _ => sum.wrapping_add(((i64::from(a) * i64::from(b) + (1 << 31)) >> 32) as i32),
    }
}

#[inline(never)]
pub(super) fn constant(node: &Node) -> i32 {
    if let Step::Constant(bits) = node.step { bits as i32 } else { 0 }
}

/// Makes a level of `sign * (x + offset)`: `requantize` or `requantize_once`, a clamp, and adding the zero point.
pub(super) struct Rescale<'a> {
    nodes: &'a [Node; RESCALING_NODES],
    sign: i32,
    offset: i32,
    quick: Option<Quick>,
}

/// What rescales with one product of words. It counts steps from the lower bound, so that one comparison finds those outside either.
#[derive(Clone, Copy)]
struct Quick {
    /// `x * gain + offset` is twice what the multiplier takes.
    gain: i32,
    offset: i32,
    multiplier: i32,
    /// Half a step less the lower bound, before the shift.
    origin: i32,
    /// 1 if a negative half needs a nudge to round away from zero.
    nudge: i32,
    range: i32,
    /// The shift to the right in the low byte, and above it the lower bound's level.
    bits_and_level: i32,
}

impl<'a> Rescale<'a> {
    /// The size of `x + offset` has at most `value_bits`.
    #[inline(always)]
    pub fn new(nodes: &'a [Node], value_bits: i32, sign: i32, offset: i32) -> Option<Self> {
        let mut rescale = Self { nodes: nodes.last_chunk()?, sign, offset, quick: None };
        let ([multiplier, shift], [low, high], zero_point) = rescale.constants();
        // Within these shifts, the value and the clamp's bounds fit at each step.
        if shift >= -22 && shift.max(0) + value_bits <= 30 && multiplier >= 0 {
            let (gain, bits) = ((2 * sign).wrapping_shl(shift.max(0) as u32), shift.min(0).unsigned_abs());
            rescale.quick = Some(Quick {
                gain,
                offset: offset.wrapping_mul(gain),
                multiplier,
                origin: (1i32.wrapping_shl(bits) >> 1) - low.wrapping_shl(bits),
                nudge: i32::from(bits > 0),
                range: high - low,
                bits_and_level: bits as i32 | (low + zero_point) << 8,
            });
        }
        Some(rescale)
    }

    /// The multiplier and the shift, the clamp's bounds in steps, and the zero point.
    #[inline(always)]
    fn constants(&self) -> ([i32; 2], [i32; 2], i32) {
        let [multiplier, shift, _, low, high, _, zero_point, _] = self.nodes;
        ([constant(multiplier), constant(shift)], [constant(low), constant(high)], constant(zero_point))
    }

    #[inline(always)]
    fn rounds_once(&self) -> bool {
        matches!(self.nodes[2].step, Step::Apply(op, _) if *op == REQUANTIZE_ONCE)
    }

    #[inline(always)]
    pub unsafe fn store(&self, out: Run, values: *const i32, len: usize) {
        match &self.quick {
            Some(quick) if self.rounds_once() => quick.store_rounding_once(out, values, len),
            Some(quick) => quick.store(out, values, len),
            None => self.store_plainly(out, values, len),
        }
    }

    #[inline(never)]
    unsafe fn store_plainly(&self, mut out: Run, mut values: *const i32, len: usize) {
        let (([multiplier, shift], [low, high], zero_point), rounds_once) =
            (self.constants(), self.rounds_once());
        repeat!(len, {
            let value = self.sign * (*values + self.offset);
            let steps = if rounds_once {
                requantize_once(value, multiplier, shift)
            } else {
                requantize(value, multiplier, shift)
            };
            *out.next() = (steps.max(low).min(high) + zero_point) as u8;
            values = values.add(1);
        });
    }
}

impl Quick {
    #[inline(never)]
    unsafe fn store_rounding_once(&self, mut out: Run, mut values: *const i32, len: usize) {
        let Self { gain, offset, multiplier, origin, nudge, range, bits_and_level } = *self;
        // Without a shift, half a step lies in the product's low word.
        let origin = i64::from(origin) << 32 | i64::from((nudge as u32 ^ 1) << 31);
        repeat!(len, {
            let value = (*values).wrapping_mul(gain).wrapping_add(offset);
            let sum = i64::from(value) * i64::from(multiplier) + (origin + i64::from(value >> 31));
            let steps = ((sum >> 32) as i32).wrapping_shr(bits_and_level as u32);
            *out.next() = (steps.max(0).min(range) + (bits_and_level >> 8)) as u8;
            values = values.add(1);
        });
    }

    #[inline(never)]
    unsafe fn store(&self, mut out: Run, mut values: *const i32, len: usize) {
        let Self { gain, offset, multiplier, origin, nudge, range, bits_and_level } = *self;
        repeat_in_fours!(len, {
            let mut value = (*values).wrapping_mul(gain).wrapping_add(offset);
            cfg_select! {
                // The compiler's own code takes four instructions more, partly for lack of registers.
                has_dsp => core::arch::asm!(
                    "smmla {sum}, {value}, {nudge}, {origin}",
                    "smmlar {value}, {value}, {multiplier}, {sum}",
                    "asr {value}, {value}, {bits_and_level}",
                    "cmp {value}, {range}",
                    "it hi",
                    "bichi {value}, {range}, {value}, asr #31",
                    "add {value}, {value}, {bits_and_level}, lsr #8",
                    value = inout(reg) value, sum = out(reg) _, nudge = in(reg) nudge, origin = in(reg) origin,
                    multiplier = in(reg) multiplier, range = in(reg) range,
                    bits_and_level = in(reg) bits_and_level,
                    options(pure, nomem, nostack),
                ),
                _ => {
                    value = add_high_product(value, multiplier, origin + (value >> 31 & -nudge)).wrapping_shr(bits_and_level as u32);
                    value = value.max(0).min(range) + (bits_and_level >> 8);
                }
            }
            *out.next() = value as u8;
            values = values.add(1);
        });
    }
}

unsafe fn cast(job: &Job<'_>) {
    let nodes @ [x, _, zero_point, ..] = &job.command.epilogue[..] else { return };
    let Some(rescale) = &Rescale::new(nodes, 8, 1, -constant(zero_point)) else { return };
    job.each_run(3, &|runs, part| {
        in_pieces::<MAP_LANES>(part, |start, values, len| {
            runs.of(1).at(start).load(x.dtype, values.cast(), len);
            rescale.store(runs.of(0).at(start), values, len);
        });
    });
}

/// What two levels become before they are rescaled.
struct Pair {
    /// Writes those values.
    combine: unsafe fn(&Self, &[Run; 2], *mut i32, usize),
    /// In a sum the second has the greater scale, so that its term is a multiple of its level.
    operands: [u8; 2],
    zero_points: [i32; 2],
    /// The first term of a sum has a multiplier and a shift to the right, by 1 or more. The second has a weight.
    multiplier: i32,
    bits: u32,
    weight: i32,
}

impl Pair {
    unsafe fn products<T: Byte>(&self, &[mut a, mut b]: &[Run; 2], mut out: *mut i32, len: usize) {
        let [a_zero, b_zero] = self.zero_points;
        repeat!(len, {
            *out = (a.next_level::<T>() - a_zero) * (b.next_level::<T>() - b_zero);
            out = out.add(1);
        });
    }

    /// The second's zero point is left to the rescaling.
    unsafe fn sums<T: Byte>(&self, &[mut a, mut b]: &[Run; 2], mut out: *mut i32, len: usize) {
        const DOUBLED_BITS: i32 = Term::SPARE_BITS + 1;
        let Self { multiplier, bits, weight, .. } = *self;
        // Else the compiler would subtract and then shift, which is two instructions.
        let [origin, half] =
            core::hint::black_box([-self.zero_points[0] << DOUBLED_BITS, 1i32.wrapping_shl(bits - 1)]);
        repeat_in_fours!(len, {
            let doubled = (a.next_level::<T>() << DOUBLED_BITS) + origin;
            let term = (add_high_product(doubled, multiplier, half) + (doubled >> 31)).wrapping_shr(bits);
            *out = term + b.next_level::<T>() * weight;
            out = out.add(1);
        });
    }
}

unsafe fn pair(job: &Job<'_>) {
    let OpKind::QuantizedPair(pairing, ref terms) = job.command.kind else { return };
    let is_halved = |term: &Term| term.multiplier == 1 << 30 && term.shift == 0;
    let (first, is_signed) = (usize::from(!is_halved(&terms[1])), job.layout(1).dtype == DType::I8);
    let (scaled, halved, sign) =
        (&terms[first], &terms[1 - first], if pairing == Pairing::Sub { -1 } else { 1 });
    let pair = &Pair {
        combine: match (pairing, is_signed) {
            (Pairing::Mul, true) => Pair::products::<i8>,
            (Pairing::Mul, false) => Pair::products::<u8>,
            (_, true) => Pair::sums::<i8>,
            (_, false) => Pair::sums::<u8>,
        },
        operands: [1 + first as u8, 2 - first as u8],
        zero_points: [scaled.zero_point.into(), halved.zero_point.into()],
        // With a shift by one, this too halves.
        multiplier: if is_halved(scaled) { i32::MAX } else { scaled.multiplier },
        bits: scaled.shift.unsigned_abs().max(1).into(),
        weight: sign << (Term::SPARE_BITS - 1),
    };
    let (value_bits, offset) = match pairing {
        Pairing::Mul => (16, 0),
        _ => (8 + Term::SPARE_BITS, -pair.weight * pair.zero_points[1]),
    };
    let Some(rescale) =
        &Rescale::new(&job.command.epilogue, value_bits, if first == 1 { sign } else { 1 }, offset)
    else {
        return;
    };
    job.each_run(3, &|runs, part| {
        in_pieces::<MAP_LANES>(part, |start, values, len| {
            let [a, b] = pair.operands;
            (pair.combine)(pair, &[runs.of(a).at(start), runs.of(b).at(start)], values, len);
            rescale.store(runs.of(0).at(start), values, len);
        });
    });
}
