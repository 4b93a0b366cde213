//! The vector maths over the whole range of floats, and maps over awkward views.

use super::*;
use crate::command::Border;
use crate::elementwise::{self as ops, Elementwise};
use crate::host::{GATHER, MAP, PAD};

#[test]
fn functions_are_accurate_over_every_exponent() {
    type Reference = fn(f64) -> f64;
    let functions: [(&Elementwise, Reference, f64); 22] = [
        (&ops::EXP, f64::exp, 2e-45),
        (&ops::LOG, f64::ln, 0.0),
        (&ops::SIN, f64::sin, 2e-45),
        (&ops::COS, f64::cos, 0.0),
        (&ops::TANH, f64::tanh, 0.0),
        (&ops::ASIN, f64::asin, 2e-45),
        (&ops::ACOS, f64::acos, 0.0),
        (&ops::ASINH, f64::asinh, 2e-45),
        (&ops::ACOSH, f64::acosh, 0.0),
        (&ops::ATANH, f64::atanh, 2e-45),
        (&ops::ERF, libm::erf, 2e-45),
        (&ops::SIGMOID, |x| 1.0 / (1.0 + (-x).exp()), 1e-38),
        (&ops::SILU, |x| x / (1.0 + (-x).exp()), 1e-36),
        (&ops::GELU, |x| 0.5 * x * libm::erfc(-x / core::f64::consts::SQRT_2), 4e-7),
        (&ops::HARD_SWISH, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0, 2e-45),
        (&ops::SQRT, f64::sqrt, 0.0),
        (&ops::RSQRT, |x| 1.0 / x.sqrt(), 0.0),
        (&ops::FLOOR, f64::floor, 0.0),
        (&ops::CEIL, f64::ceil, 0.0),
        (&ops::ROUND, f64::round_ties_even, 0.0),
        (&ops::RELU, |x| if x < 0.0 { 0.0 } else { x }, 0.0),
        (&ops::ABS, f64::abs, 0.0),
    ];
    let special =
        [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, f32::MIN, 1e-45, 88.72, 88.73];
    let every_exponent = (0..=u32::MAX).step_by(200_003).map(f32::from_bits);
    let inputs: Vec<_> =
        special.into_iter().chain(every_exponent).chain((-14000..14000).map(|i| i as f32 / 128.0)).collect();
    let x = Array::packed(DType::F32, &[inputs.len()], |i| inputs[i]);
    for (op, reference, absolute) in functions {
        let mut case = Case::new(OpKind::Map, &MAP, x.layout, &[]);
        let node = case.load(&x);
        case.push(DType::F32, Step::Apply(op, [node; 3]));
        let expected: Vec<_> = x.values.iter().map(|&x| f64::from(reference(x) as f32)).collect();
        case.check(&expected, absolute, 5e-7);
    }
}

#[test]
fn powers_are_accurate_over_every_exponent() {
    let special =
        [0.0, 0.5, 1.0, 2.0, 3.0, 1.000_000_1, 1e-45, 16_777_215.0, 3e9, f32::MAX, f32::INFINITY, f32::NAN];
    let every_exponent = (0..=u32::MAX).step_by(20_000_003).map(f32::from_bits);
    let numbers = special.into_iter().flat_map(|x| [x, -x]).chain(every_exponent);
    let numbers: Vec<_> = numbers.chain((-30..30).map(|i| i as f32 / 7.0)).collect();
    let count = numbers.len();
    let [x, y] =
        [count, 1].map(|period| Array::packed(DType::F32, &[count * count], |i| numbers[i / period % count]));
    let mut case = Case::new(OpKind::Map, &MAP, x.layout, &[]);
    let (base, exponent) = (case.load(&x), case.load(&y));
    case.push(DType::F32, Step::Apply(&ops::POW, [base, exponent, exponent]));
    let expected: Vec<_> =
        x.values.iter().zip(&y.values).map(|(x, y)| f64::from(x.powf(*y) as f32)).collect();
    case.check(&expected, 2e-45, 2e-7);
}

#[test]
fn maps_are_right_between_any_layouts_and_types() {
    let random = &mut Random(9);
    let dtypes = [DType::F32, DType::F32, DType::F16, DType::BF16, DType::U8, DType::U8, DType::I32];
    for round in 0..200 {
        let shapes: [&[usize]; 8] =
            [&[], &[9001], &[67, 131], &[50, 31, 3], &[3, 20, 41], &[2, 3, 1, 9, 4, 10], &[2, 99], &[4, 800]];
        let (shape, from, to) = (shapes[round % 8], random.pick(&dtypes), random.pick(&dtypes));
        // Small whole numbers are exact in every type.
        let [a, b] = [(); 2].map(|()| Array::new(random.layout(from, shape), |_| random.below(100) as f32));
        let mut case = Case::new(OpKind::Map, &MAP, random.layout(to, shape), &[]);
        let (mut node, mut expected) = (case.load(&a), a.values.clone());
        if random.below(2) == 0 {
            let other = case.load(&b);
            node = case.push(from, Step::Apply(&ADD, [node, other, other]));
            expected.iter_mut().zip(&b.values).for_each(|(sum, b)| *sum += b);
        }
        if from != to {
            case.push(to, Step::Cast(node));
        }
        case.check(&expected, 0.0, 0.0);
    }
}

#[test]
fn chains_of_bytes_are_right_in_any_layout() {
    let random = &mut Random(10);
    for _ in 0..30 {
        let shape = [random.pick(&[1, 3]), random.pick(&[2, 700]), random.pick(&[1, 5])];
        let [a, b] = [(); 2]
            .map(|()| Array::new(random.layout(DType::I8, &shape), |_| random.below(256) as f32 - 128.0));
        let flags = Array::new(random.layout(DType::Bool, &shape), |_| random.pick(&[0.0, 1.0, 200.0]));
        let mut case = Case::new(OpKind::Map, &MAP, random.layout(DType::U8, &shape), &[]);
        let ([x, y, flag], least) = (
            [&a, &b, &flags].map(|array| case.load(array)),
            case.push(DType::I8, Step::Constant(-20i32 as u32)),
        );
        let mut apply = |dtype, op, args: &[u8]| case.command.epilogue.apply(dtype, op, args).unwrap();
        let (sum, is_less) = (apply(DType::I8, &ADD, &[x, y]), apply(DType::Bool, &ops::LESS, &[x, least]));
        let differs = apply(DType::Bool, &ops::BIT_XOR, &[flag, is_less]);
        let chosen = apply(DType::I8, &ops::WHERE, &[differs, sum, y]);
        case.push(DType::U8, Step::Cast(chosen));
        let expected = |i: usize| {
            let (x, y) = (a.values[i] as i8, b.values[i] as i8);
            f64::from(if (flags.values[i] != 0.0) != (x < -20) { x.wrapping_add(y) } else { y }.max(0))
        };
        case.check(&(0..a.values.len()).map(expected).collect::<Vec<_>>(), 0.0, 0.0);
    }
}

#[test]
fn gathers_and_pads_move_elements_between_any_layouts() {
    let random = &mut Random(11);
    for _ in 0..40 {
        let (dtype, rows, cols) =
            (random.pick(&[DType::I8, DType::F16, DType::F32]), random.pick(&[1, 9]), random.pick(&[2, 90]));
        let x = Array::new(random.layout(dtype, &[rows, cols]), |_| random.below(100) as f32);
        let index_type = random.pick(&[DType::I8, DType::U8, DType::I32]);
        let indices =
            Array::new(random.layout(index_type, &[rows, 70]), |_| random.below(200) as f32 - 100.0);
        let mut case =
            Case::new(OpKind::Gather(1), &GATHER, random.layout(dtype, &[rows, 70]), &[&x, &indices]);
        case.push(dtype, Step::Result);
        let gathered = |(i, &index): (usize, &f64)| {
            let at = if index < 0.0 { index + cols as f64 } else { index };
            if (0.0..cols as f64).contains(&at) { x.values[i / 70 * cols + at as usize] } else { 0.0 }
        };
        case.check(&indices.values.iter().enumerate().map(gathered).collect::<Vec<_>>(), 0.0, 0.0);

        let (width, seven) = (cols + 3, if dtype == DType::I8 { 7 } else { 7f32.to_bits() });
        let kind = OpKind::Pad([1, 2, 0, 0, 0, 0], Border::Constant(seven));
        let mut case = Case::new(kind, &PAD, random.layout(dtype, &[rows + 1, width]), &[&x]);
        case.push(dtype, Step::Result);
        let padded = |i: usize| match ((i / width).checked_sub(1), (i % width).wrapping_sub(2)) {
            (Some(row), col) if col < cols => x.values[row * cols + col],
            _ => 7.0,
        };
        case.check(&(0..(rows + 1) * width).map(padded).collect::<Vec<_>>(), 0.0, 0.0);
    }
}

#[test]
fn casts_round_and_saturate() {
    let inputs = [
        f32::NAN,
        f32::INFINITY,
        -3e9,
        3e9,
        2_147_483_520.0,
        -0.9,
        255.9,
        256.0,
        65519.0,
        65520.0,
        1e-7,
        257.0,
    ];
    let x = Array::packed(DType::F32, &[5 * inputs.len()], |i| inputs[i % inputs.len()]);
    for dtype in [DType::F16, DType::BF16, DType::I32, DType::U8] {
        let expected = Array::packed(dtype, x.layout.shape(), |i| x.values[i] as f32);
        let mut case = Case::new(OpKind::Map, &MAP, expected.layout, &[]);
        let node = case.load(&x);
        case.push(dtype, Step::Cast(node));
        case.check(&expected.values, 0.0, 0.0);
    }
}
