//! Elementwise ops, casts and random numbers.

use super::{BITS, Cases, FLOATS, INTEGERS, LANES, NUMBERS};
use crate::check::case::Mode::{Eager, Recorded};
use crate::check::case::{Call, Case, call};
use crate::check::compare::Tolerance;
use crate::check::input::View::{Offset, Packed, Stepped, Transposed};
use crate::check::input::{Input, random, range};
use libtensor::DType::{self, *};
use libtensor::{Result, Tensor};

const EXACT: Tolerance = Tolerance::EXACT;
const FUNCTION: Tolerance = Tolerance::FUNCTION;

type Function = for<'c> fn(&Tensor<'c>, &Tensor<'c>) -> Result<Tensor<'c>>;

/// An op, as a function of two tensors whose result has their type.
struct Op(&'static str, &'static [DType], Tolerance, Function);

macro_rules! ops {
    ($($types:ident, $tolerance:expr, $form:ident: $($name:ident)*;)*) => {
        &[$($(Op(stringify!($name), $types, $tolerance, ops!(@$form $name)),)*)*]
    };
    (@unary $name:ident) => { |x, _| x.$name() };
    (@binary $name:ident) => { |x, y| x.$name(y) };
    (@comparison $name:ident) => { |x, y| x.$name(y)?.cast_dyn(x.dtype()) };
    (@bounded $name:ident) => { |x, y| x.$name(y, 3) };
}

const OPS: &[Op] = ops! {
    NUMBERS, EXACT, binary: add sub mul remainder fmod;
    NUMBERS, EXACT, unary: abs neg sign relu;
    NUMBERS, EXACT, bounded: clamp;
    LANES, EXACT, binary: minimum maximum;
    LANES, EXACT, comparison: equal not_equal less less_equal greater greater_equal;
    BITS, EXACT, binary: bit_and bit_or bit_xor;
    BITS, EXACT, unary: bit_not;
    INTEGERS, EXACT, binary: shift_left shift_right;
    NUMBERS, FUNCTION, binary: div;
    FLOATS, EXACT, binary: leaky_relu;
    FLOATS, EXACT, unary: floor ceil round;
    FLOATS, FUNCTION, binary: atan2;
    FLOATS, Tolerance { relative: 5e-6, ..FUNCTION }, binary: pow;
    FLOATS, FUNCTION, unary: sqrt rsqrt exp expm1 log1p tan asin acos atan sinh cosh tanh asinh acosh atanh erf;
    FLOATS, FUNCTION, unary: sigmoid softplus silu;
    FLOATS, FUNCTION.or_within(2e-7), unary: log sin cos gelu_tanh;
    FLOATS, FUNCTION.or_within(2e-6), unary: gelu hard_swish;
};

/// The ops that share a kernel.
const CHAIN_LENGTH: usize = 9;

/// Two rows of values: every pair of the type's awkward ones, and then ordinary ones.
fn operands(dtype: DType) -> [Input; 2] {
    const COUNT: usize = 757;
    let (low, high) = if dtype.is_float() { (-4.0, 4.0) } else { range(dtype) };
    let edges: Vec<f64> = if dtype.is_float() {
        let sizes = [0.0, 0.5, 1.0, 2.5, 3.0, 1e-3, 20.0, 100.0, 6e4, f64::INFINITY];
        sizes.into_iter().flat_map(|size| [size, -size]).chain([f64::NAN]).collect()
    } else {
        let small = [-7.0, -1.0, 0.0, 1.0, 2.0, 7.0, 8.0, 31.0, 32.0];
        small.into_iter().filter(|value| (low..high).contains(value)).chain([low, high - 1.0]).collect()
    };
    [edges.len(), 1].map(|repeats| {
        let pairs = (0..edges.len().pow(2)).map(|k| edges[k / repeats % edges.len()]);
        random(dtype, &[COUNT]).between(low, high).starting_with(pairs.collect())
    })
}

/// Row `k` of the result is that of op `k`. Each value has one reader, so a recording fuses them all.
fn chain(ops: &[&Op], dtype: DType) -> Call {
    let functions: Vec<_> = ops.iter().map(|op| op.3).collect();
    let rows = random(U8, &[ops.len(), 1]).given((0..ops.len()).map(|k| k as f64).collect::<Vec<_>>());
    let [x, y] = operands(dtype);
    call([x, y, rows], move |inputs| {
        let shape = [functions.len(), inputs[0].len()];
        let (x, y, rows) =
            (inputs[0].broadcast(&shape)?, inputs[1].broadcast(&shape)?, inputs[2].broadcast(&shape)?);
        let mut result = functions[0](&x, &y)?;
        for (row, function) in (1..).zip(&functions[1..]) {
            result = rows.equal(row)?.r#where(&function(&x, &y)?, &result)?;
        }
        Ok(result)
    })
}

fn add_chains(cases: &mut Cases<'_>) {
    // One type for each kind of arithmetic: float, signed and unsigned.
    for &dtype in if cases.is_thorough { LANES } else { &[F32, I32, U8] } {
        let ops: Vec<_> = OPS.iter().filter(|op| op.1.contains(&dtype) && (cases.is_wanted)(op.0)).collect();
        let case = |ops: &[&Op], mode, is_retry| {
            let title = ops.iter().map(|op| op.0).collect::<Vec<_>>().join(" ");
            let parts = ops.iter().map(|op| (op.0, op.2)).collect();
            Case { title, parts, dtype, mode, calls: vec![chain(ops, dtype)], is_retry }
        };
        for ops in ops.chunks(CHAIN_LENGTH) {
            cases.chosen.push(case(ops, Recorded, false));
            // An op that does not build, or that crashes, hides the others of its chain.
            if ops.len() > 1 || cases.is_thorough {
                cases.chosen.extend(ops.chunks(1).map(|op| case(op, Eager, !cases.is_thorough)));
            }
        }
    }
}

pub fn add(cases: &mut Cases<'_>) {
    add_chains(cases);
    cases.add("add, of views", EXACT, NUMBERS, &[(F32, Eager), (F16, Eager), (I16, Eager)], |t| {
        let pairs: [(&[usize], _, &[usize], _); 7] = [
            (&[65537], Packed, &[65537], Packed),
            (&[], Packed, &[], Packed),
            (&[0, 3], Packed, &[3], Packed),
            (&[5, 67], Offset, &[5, 67], Stepped),
            (&[33, 19], Packed, &[33, 19], Transposed),
            (&[3, 1, 21], Offset, &[4, 1], Packed),
            (&[2, 3, 1, 2, 3, 4], Stepped, &[3, 2, 1, 3, 1], Packed),
        ];
        let sum = |(a, a_view, b, b_view)| {
            call([random(t, a).view(a_view), random(t, b).view(b_view)], |x| x[0].add(&x[1]))
        };
        pairs.map(sum).into()
    });
    cases.add("where", EXACT, LANES, &[(BF16, Eager)], |t| {
        let inputs = [random(Bool, &[9, 37]), random(t, &[9, 37]).view(Offset), random(t, &[37])];
        vec![call(inputs, |x| x[0].r#where(&x[1], &x[2]))]
    });
    let targets = [F16, BF16, U8, I32, I64, Q8_0, Q4_0].map(|t| (t, Eager));
    cases.add("cast from f32", EXACT, DType::ALL, &targets, |t| {
        let ordinary = random(F32, &[7, 96]).between(-300.0, 300.0).view(Offset);
        let [awkward, _] = operands(F32);
        let inputs = if t.is_block() { vec![ordinary] } else { vec![ordinary, awkward] };
        inputs.into_iter().map(|input| call([input], move |x| x[0].cast_dyn(t))).collect()
    });
    cases.add("cast to f32", EXACT, DType::ALL, &[(U32, Eager), (F64, Eager), (Q4_0, Eager)], |t| {
        vec![call([random(t, &[7, 96])], |x| x[0].cast_dyn(F32))]
    });
    cases.add("uniform", EXACT, FLOATS, &[(F32, Eager)], |t| {
        vec![call([random(t, &[9, 77]).view(Offset)], |x| {
            x[0].assign().uniform(-2.0..3.0, 7, 5).and(x[0].alias())
        })]
    });
    cases.add("normal", Tolerance::SUM, FLOATS, &[(F32, Eager)], |t| {
        vec![call([random(t, &[757])], |x| x[0].assign().normal(1.0, 2.0, 7, 0).and(x[0].alias()))]
    });
}
