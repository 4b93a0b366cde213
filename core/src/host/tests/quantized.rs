//! The ops on 8-bit levels, in each format of microkernel and with each form of their epilogue.

use super::matmul_and_windows::{convolved, random_window, taps, window_on};
use super::*;
use crate::capacities::FAST_PATHS;
use crate::command::{Algorithms, Pairing, Pooling, Reduction, RowOp, Term, ZeroPoints};
use crate::elementwise::{CLAMP, EXACT_DIV, MUL, REQUANTIZE, ROUND, ROUNDED_PRODUCT, SUB};
use crate::host::{
    AVERAGE_POOL, DEQUANTIZE, MAX_POOL, QUANTIZE, QUANTIZED_CAST, QUANTIZED_CONV2D, QUANTIZED_MATMUL,
    QUANTIZED_MEAN, QUANTIZED_PAIR, QUANTIZED_SOFTMAX,
};

const LEVELS: [DType; 2] = [DType::I8, DType::U8];

fn least(dtype: DType) -> i32 {
    if dtype == DType::I8 { -128 } else { 0 }
}

/// Random levels whose `values` are less a zero point, and that.
fn levels(random: &mut Random, dtype: DType, shape: &[usize]) -> (Array, i32) {
    let zero_point = least(dtype) + random.pick(&[0, 0, 128, 128, 255, 37]);
    let mut array =
        Array::new(random.layout(dtype, shape), |_| (least(dtype) + random.below(256) as i32) as f32);
    array.values.iter_mut().for_each(|value| *value -= f64::from(zero_point));
    (array, zero_point)
}

/// `requantize`, in f64. The tests' products are small enough to be exact there.
fn rescaled(x: f64, multiplier: f64, shift: f64) -> f64 {
    ((x * shift.max(0.0).exp2() * multiplier / 31f64.exp2() + 0.5).floor() * shift.min(0.0).exp2()).round()
}

/// Checks the levels of sums with a bias, a factor for each index of `axis`, and a clamp.
fn check_levels(mut case: Case, random: &mut Random, axis: usize, sums: &[f64]) {
    let destination = case.command.operands[0].layout;
    let (shape, dtype, in_fixed_point) = (destination.shape(), destination.dtype, random.below(2) == 0);
    let sizes: Vec<_> = (0..shape.len()).map(|k| if k == axis { shape[k] } else { 1 }).collect();
    let reach = sums.iter().fold(1f64, |most, sum| most.max(sum.abs())).log2().ceil() as f32;
    let mut parameter = |dtype, value: &dyn Fn(f32) -> f32| {
        let mut array = Array::packed(dtype, &sizes, |_| value(random.below(256) as f32));
        array.layout = array.layout.broadcast_to(shape).unwrap();
        array
    };
    let bias = parameter(DType::I32, &|n| n - 128.0);
    let multipliers = parameter(DType::I32, &|n| (256.0 + n) * 22f32.exp2());
    let shifts = parameter(DType::I32, &|n| 7.0 + n % 3.0 - reach);
    let scales = parameter(DType::F32, &|n| (64.0 + n) / reach.exp2());
    let terms = [case.push(DType::I32, Step::Result), case.load(&bias)];
    let biased = case.command.epilogue.apply(DType::I32, &ADD, &terms).unwrap();
    let steps = if in_fixed_point {
        let args = [biased, case.load(&multipliers), case.load(&shifts)];
        case.push(DType::I32, Step::Apply(&REQUANTIZE, args))
    } else {
        let scale = case.load(&scales);
        let args = [case.push(DType::F32, Step::Cast(biased)), scale];
        let rounded = case.command.epilogue.apply(DType::F32, &ROUNDED_PRODUCT, &args).unwrap();
        case.push(DType::I32, Step::Cast(rounded))
    };
    let zero_point = least(dtype) + 100;
    // The nodes are in the ops' order, by which firmware's kernels know them.
    let [low, high] = [-90i32, 120].map(|value| case.push(DType::I32, Step::Constant(value as u32)));
    let bounded = case.push(DType::I32, Step::Apply(&CLAMP, [steps, low, high]));
    let zero = case.push(DType::I32, Step::Constant(zero_point as u32));
    case.push(dtype, Step::Apply(&ADD, [bounded, zero, zero]));
    let inner: usize = shape[axis + 1..].iter().product();
    let level = |(i, sum): (usize, &f64)| {
        let [bias, multiplier, shift, scale] =
            [&bias, &multipliers, &shifts, &scales].map(|array| array.values[i / inner % shape[axis]]);
        let steps = match in_fixed_point {
            true => rescaled(sum + bias, multiplier, shift),
            false => ((sum + bias) as f32 * scale as f32).round_ties_even().into(),
        };
        steps.clamp(-90.0, 120.0) + f64::from(zero_point)
    };
    case.check(&sums.iter().enumerate().map(level).collect::<Vec<_>>(), 0.0, 0.0);
}

/// Checks the sums themselves, or their levels, by the destination's type.
fn check_sums(mut case: Case, random: &mut Random, axis: usize, sums: &[f64]) {
    if case.command.operands[0].layout.dtype != DType::I32 {
        return check_levels(case, random, axis, sums);
    }
    case.push(DType::I32, Step::Result);
    case.check(sums, 0.0, 0.0);
}

fn types(random: &mut Random) -> [DType; 3] {
    [random.pick(&LEVELS), random.pick(&LEVELS), random.pick(&[DType::I32, DType::I32, DType::I8, DType::U8])]
}

#[test]
fn matmul_is_exact_for_any_zero_points() {
    let random = &mut Random(21);
    let large = [[1, 280, 40, 37], [1, 9, 530, 70], [1, 3, 35, 4500], [1, 1, 300, 130], [2, 140, 3, 33]];
    for round in 0..70 {
        let mut side = || random.pick(&[1, 2, 5, 6, 7, 8, 9, 16, 17, 33]);
        let small = [1 + round % 2, side(), side(), random.pick(&[0, 1, 3, 15, 16, 37, 64])];
        let ([batch, m, n, k], types) = (large.get(round / 3).copied().unwrap_or(small), types(random));
        let ((a, a_zero), (b, b_zero)) =
            (levels(random, types[0], &[batch, m, k]), levels(random, types[1], &[batch, k, n]));
        let term = |i: usize, j| a.values[i / n * k + j] * b.values[(i / n / m * k + j) * n + i % n];
        let sums: Vec<f64> = (0..batch * m * n).map(|i| (0..k).map(|j| term(i, j)).sum()).collect();
        let kind = OpKind::Matmul(Some(ZeroPoints([a_zero as u8, b_zero as u8])));
        let case = Case::new(kind, &QUANTIZED_MATMUL, random.layout(types[2], &[batch, m, n]), &[&a, &b]);
        check_sums(case, random, 2, &sums);
    }
}

#[test]
fn convolution_is_exact_for_any_zero_points_and_window() {
    let random = &mut Random(22);
    for round in 0..110 {
        let mut image = [random.pick(&[1, 5, 9]), random.pick(&[2, 7, 30])];
        let (mut window, mut pick) = (random_window(random, image), |choices: &[usize]| random.pick(choices));
        let mut sizes = [pick(&[1, 2]), pick(&[1, 1, 3]), pick(&[0, 1, 3, 8, 37]), pick(&[1, 2, 16, 35])];
        match round {
            ..6 => sizes = [1, 1, 141, 20],
            6..30 => sizes = [1, pick(&[1, 3, 16, 21]), 1, 1],
            // Its sums are too large to be exact in floats.
            30 => {
                (sizes, image, window) =
                    ([1, 2, 1, 1], [20; 2], window_on([20; 2], [17; 2], [1; 2], [1; 2], [1; 2]))
            }
            _ => {}
        }
        let ([images, groups, channels, filters], types) = (sizes, types(random));
        let ([rows, cols], [height, width]) = (window.0.size.map(|taps| taps as usize), window.1);
        let (x, x_zero) = levels(random, types[0], &[images, groups * channels, image[0], image[1]]);
        let (weights, weight_zero) = levels(random, types[1], &[groups * filters, channels, rows, cols]);
        let zero_points = Some(ZeroPoints([x_zero as u8, weight_zero as u8]));
        let kind = OpKind::Conv2d(window.0, groups as u32, Algorithms::Plain, zero_points);
        let destination = random.layout(types[2], &[images, groups * filters, height, width]);
        let case = Case::new(kind, &QUANTIZED_CONV2D, destination, &[&x, &weights]);
        check_sums(case, random, 1, &convolved(&x, &weights, window));
    }
}

#[test]
fn pools_of_bytes_are_exact() {
    let random = &mut Random(23);
    for round in 0..40 {
        let (dtype, channels, image) =
            (random.pick(&LEVELS), random.pick(&[1, 3, 20]), [6, random.pick(&[5, 40])]);
        let (size, stride) = ([2, random.pick(&[2, 3])], [random.pick(&[1, 2]); 2]);
        let (window, [height, width]) = window_on(image, size, stride, [1; 2], [random.pick(&[0, 1]); 2]);
        let (x, zero_point) = levels(random, dtype, &[1, channels, image[0], image[1]]);
        let pooled = |i: usize| {
            let plane = &x.values[i / (height * width) * image[0] * image[1]..];
            let taps = taps(&window, image, [i / width % height, i % width]);
            let values = taps.iter().map(|&(_, pixel)| plane[pixel] + f64::from(zero_point));
            if round % 2 == 0 {
                values.fold(f64::MIN, f64::max)
            } else {
                (values.sum::<f64>() / taps.len() as f64).round()
            }
        };
        let (pooling, kernel) = match round % 2 {
            0 => (Pooling::Max, &MAX_POOL),
            _ => (Pooling::Average { count_padding: false }, &AVERAGE_POOL),
        };
        let destination = random.layout(dtype, &[1, channels, height, width]);
        let mut case = Case::new(OpKind::Pool(window, pooling), kernel, destination, &[&x]);
        case.push(dtype, Step::Result);
        case.check(&(0..channels * height * width).map(pooled).collect::<Vec<_>>(), 0.0, 0.0);
    }
}

/// `requantize`, in integers that do not overflow.
fn rescaled_exactly(x: f64, [multiplier, shift]: [i32; 2]) -> f64 {
    let high = (((x as i128) << shift.max(0)) * i128::from(multiplier) + (1 << 30)) >> 31;
    (high as f64 * f64::from(shift.min(0)).exp2()).round()
}

/// Checks the levels of node `value` under a constant factor that spreads them, and a clamp.
fn check_rescaled(mut case: Case, random: &mut Random, value: u8, values: &[f64]) {
    let dtype = case.command.operands[0].layout.dtype;
    let reach = values.iter().fold(1f64, |most, value| most.max(value.abs())).log2().ceil() as i32;
    let factor = [random.pick(&[0x4000_0000, 0x5555_5555, i32::MAX]), 4 + random.below(6) as i32 - reach];
    let [low, high, zero_point] = random.pick(&[[-90, 120, 100], [0, 255, 0], [-255, 0, 255], [7, 7, 3]]);
    let constant = |case: &mut Case, value: i32| case.push(DType::I32, Step::Constant(value as u32));
    let args = [value, constant(&mut case, factor[0]), constant(&mut case, factor[1])];
    let steps = case.push(DType::I32, Step::Apply(&REQUANTIZE, args));
    let args = [steps, constant(&mut case, low), constant(&mut case, high)];
    let (bounded, zero) =
        (case.push(DType::I32, Step::Apply(&CLAMP, args)), constant(&mut case, least(dtype) + zero_point));
    case.push(dtype, Step::Apply(&ADD, [bounded, zero, zero]));
    let level = |&value| {
        rescaled_exactly(value, factor).clamp(low.into(), high.into()) + f64::from(least(dtype) + zero_point)
    };
    case.check(&values.iter().map(level).collect::<Vec<_>>(), 0.0, 0.0);
}

#[test]
fn pairs_are_exact() {
    let random = &mut Random(24);
    for round in 0..60 {
        let (types, shape) = (types(random), [2, random.pick(&[1, 9, 300]), random.pick(&[3, 17])]);
        let inputs = [0, 1].map(|_| levels(random, types[0], &shape));
        let halved = random.pick(&[[true, false], [false, true], [true; 2]]);
        let factors = halved.map(|halved| match halved {
            true => [1 << 30, 0],
            false => [(1 << 30) + random.below(1 << 30) as i32, random.pick(&[-1, -1, -2, -5, -20, -31])],
        });
        let terms = [0, 1].map(|k| Term {
            multiplier: factors[k][0],
            shift: factors[k][1] as i8,
            zero_point: inputs[k].1 as i16,
        });
        let pairing = [Pairing::Add, Pairing::Sub, Pairing::Mul][round % 3];
        let result = |i: usize| {
            let [a, b] = [0, 1].map(|k| inputs[k].0.values[i]);
            let scaled = |x: f64, k: usize| rescaled_exactly(x * 20f64.exp2(), factors[k]);
            match pairing {
                Pairing::Add => scaled(a, 0) + scaled(b, 1),
                Pairing::Sub => scaled(a, 0) - scaled(b, 1),
                Pairing::Mul => a * b,
            }
        };
        // Firmware's kernel takes only the op's own epilogue.
        let is_fused = FAST_PATHS && round % 2 == 0;
        let destination = random.layout(types[if is_fused { 2 } else { 0 }], &shape);
        let (kind, results) =
            (OpKind::QuantizedPair(pairing, terms), (0..destination.len()).map(result).collect::<Vec<_>>());
        let mut case = Case::new(kind, &QUANTIZED_PAIR, destination, &[&inputs[0].0, &inputs[1].0]);
        if is_fused {
            check_sums(case, random, 1, &results);
        } else {
            let value = case.push(DType::I32, Step::Result);
            check_rescaled(case, random, value, &results);
        }
    }
}

#[test]
fn casts_of_levels_are_exact() {
    let random = &mut Random(25);
    for _ in 0..30 {
        let ([from, to, _], shape) = (types(random), [3, random.pick(&[1, 150]), random.pick(&[2, 17])]);
        let (x, zero_point) = levels(random, from, &shape);
        let mut case = Case::new(OpKind::Map, &QUANTIZED_CAST, random.layout(to, &shape), &[]);
        let levels = case.load(&x);
        let (wide, zero) = (
            case.push(DType::I32, Step::Cast(levels)),
            case.push(DType::I32, Step::Constant(zero_point as u32)),
        );
        let steps = case.push(DType::I32, Step::Apply(&SUB, [wide, zero, zero]));
        check_rescaled(case, random, steps, &x.values);
    }
}

#[test]
fn means_of_levels_are_exact() {
    let random = &mut Random(28);
    for _ in 0..30 {
        let (dtype, shape) =
            (random.pick(&LEVELS), [2, random.pick(&[1, 21]), random.pick(&[1, 7]), random.pick(&[3, 40])]);
        let ((x, zero_point), kept) = (levels(random, dtype, &shape), random.below(4));
        let count: usize = shape[kept..].iter().product();
        let mut case = Case::new(
            OpKind::Reduce(Reduction::Sum),
            &QUANTIZED_MEAN,
            random.layout(dtype, &shape[..kept]),
            &[&x],
        );
        case.command.domain = x.layout.owned_shape();
        case.command.prologue.push(dtype, Step::Load(1)).unwrap();
        case.command.prologue.push(DType::I32, Step::Cast(0)).unwrap();
        let (sum, zeros) = (
            case.push(DType::I32, Step::Result),
            case.push(DType::I32, Step::Constant((-zero_point * count as i32) as u32)),
        );
        let steps = case.push(DType::I32, Step::Apply(&ADD, [sum, zeros, zeros]));
        check_rescaled(
            case,
            random,
            steps,
            &x.values.chunks(count).map(|values| values.iter().sum()).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn quantizing_is_exact_in_any_layout() {
    let random = &mut Random(26);
    let special = [f32::NAN, f32::INFINITY, f32::MIN, 3e9, -5e6, 0.125, 0.375, -0.625, -0.0];
    for _ in 0..20 {
        let (dtype, shape) = (random.pick(&LEVELS), [2, 5, random.pick(&[3, 150])]);
        let x = Array::new(random.layout(DType::F32, &shape), |i| {
            special.get(i).copied().unwrap_or(random.below(999) as f32 / 8.0 - 60.0)
        });
        let mut scales = Array::packed(DType::F32, &[5, 1], |channel| [0.25, 0.3, 1.0, 0.01, 7.0][channel]);
        let mut zeros = Array::packed(dtype, &[5, 1], |_| (least(dtype) + random.below(256) as i32) as f32);
        for array in [&mut scales, &mut zeros] {
            array.layout = array.layout.broadcast_to(&shape).unwrap();
        }
        let terms = |i: usize| [&scales, &zeros].map(|array| array.values[i / shape[2] % 5] as f32);
        let apply =
            |case: &mut Case, op, args: &[u8]| case.command.epilogue.apply(DType::F32, op, args).unwrap();

        let level = |i| (x.values[i] as f32 / terms(i)[0]).round_ties_even() + terms(i)[1];
        let expected = Array::new(random.layout(dtype, &shape), level);
        let mut case = Case::new(OpKind::Map, &QUANTIZE, expected.layout, &[]);
        let [real, scale, zero] = [&x, &scales, &zeros].map(|array| case.load(array));
        let (zero, quotient) =
            (case.push(DType::F32, Step::Cast(zero)), apply(&mut case, &EXACT_DIV, &[real, scale]));
        let steps = apply(&mut case, &ROUND, &[quotient]);
        let sum = apply(&mut case, &ADD, &[steps, zero]);
        case.push(dtype, Step::Cast(sum));
        case.check(&expected.values, 0.0, 0.0);

        let mut case = Case::new(OpKind::Map, &DEQUANTIZE, random.layout(DType::F32, &shape), &[]);
        let levels = case.load(&expected);
        let (levels, scale, zero) =
            (case.push(DType::F32, Step::Cast(levels)), case.load(&scales), case.load(&zeros));
        let zero = case.push(DType::F32, Step::Cast(zero));
        let steps = apply(&mut case, &SUB, &[levels, zero]);
        apply(&mut case, &MUL, &[steps, scale]);
        let real = |(i, &level): (usize, &f64)| f64::from((level as f32 - terms(i)[1]) * terms(i)[0]);
        case.check(&expected.values.iter().enumerate().map(real).collect::<Vec<_>>(), 0.0, 0.0);
    }
}

#[test]
fn softmax_of_levels_is_within_a_step_in_any_layout() {
    let random = &mut Random(27);
    for _ in 0..20 {
        let (dtype, len) = (random.pick(&LEVELS), random.pick(&[1, 12, 200]));
        let (x, _) = levels(random, dtype, &[2, 3, len]);
        let kind = OpKind::Row(RowOp::SoftmaxOfLevels(1 << 15));
        let mut case = Case::new(kind, &QUANTIZED_SOFTMAX, random.layout(dtype, &[2, 3, len]), &[&x]);
        case.command.prologue.push(dtype, Step::Load(1)).unwrap();
        case.push(dtype, Step::Result);
        let power = |level: &f64| (level / 16.0).exp2();
        let level = |i: usize| {
            let sum: f64 = x.values[i / len * len..][..len].iter().map(power).sum();
            (256.0 * power(&x.values[i]) / sum).min(255.0) + f64::from(least(dtype))
        };
        case.check(&(0..6 * len).map(level).collect::<Vec<_>>(), 1.0, 0.0);
    }
}
