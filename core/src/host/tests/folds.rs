//! Reductions and rows, in both directions of memory and at lengths that need several passes.

use super::*;
use crate::command::{Reduction, RowOp};
use crate::elementwise::NEG;
use crate::{Shape, host};

/// A case whose prologue has the values of `x`: as they lie, or through two negations.
fn over(x: &Array, kind: OpKind, kernel: &'static HostKernel, destination: Layout, computed: bool) -> Case {
    let mut case = Case::new(kind, kernel, destination, &[x]);
    case.command.domain = Shape::new(x.layout.shape()).unwrap();
    let mut node = case.command.prologue.push(x.layout.dtype, Step::Load(1)).unwrap();
    for _ in 0..if computed { 2 } else { 0 } {
        node = case.command.prologue.apply(x.layout.dtype, &NEG, &[node]).unwrap();
    }
    case.push(destination.dtype, Step::Result);
    case
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn squares(values: &[f64], centre: f64) -> f64 {
    values.iter().map(|value| (value - centre).powi(2)).sum()
}

/// The index of the first NaN, else of the first greatest of the values times `sign`.
fn best(values: &[f64], sign: f64) -> usize {
    let greatest = values.iter().map(|value| value * sign).fold(f64::NEG_INFINITY, f64::max);
    let nan = values.iter().position(|value| value.is_nan());
    nan.or(values.iter().position(|value| value * sign == greatest)).unwrap()
}

#[test]
fn reductions_are_right_across_and_down() {
    type Reference = fn(&[f64]) -> f64;
    let reductions: [(Reduction, &HostKernel, DType, Reference); 6] = [
        (Reduction::Sum, &host::SUM, DType::F32, |x| x.iter().sum()),
        (Reduction::Min, &host::MIN, DType::F32, |x| x[best(x, -1.0)]),
        (Reduction::Max, &host::MAX, DType::F32, |x| x[best(x, 1.0)]),
        (Reduction::ArgMin, &host::ARG_MIN, DType::I32, |x| best(x, -1.0) as f64),
        (Reduction::ArgMax, &host::ARG_MAX, DType::I32, |x| best(x, 1.0) as f64),
        (Reduction::SquaredDeviations, &host::SQUARED_DEVIATIONS, DType::F32, |x| squares(x, mean(x))),
    ];
    let random = &mut Random(6);
    for shape in [
        [1, 1, 1, 1],
        [3, 37, 2, 3],
        [2, 1100, 1, 19],
        [1, 5, 130, 170],
        [1, 1, 3, 30011],
        [9, 7, 5, 45],
        [1, 7, 2, 4200],
    ] {
        for round in 1..4 {
            let (dtype, len) = (random.pick(&FLOATS), shape[2] * shape[3]);
            let x = Array::new(random.layout(dtype, &shape), |i| match (round, i % 20_011) {
                (3, 77) => f32::NAN,
                _ => random.below(2001) as f32 / 1000.0 - 1.0,
            });
            for (reduction, kernel, dtype, reference) in reductions {
                let expected: Vec<_> = x.values.chunks(len).map(reference).collect();
                let destination = random.layout(dtype, &shape[..2]);
                let mut case = over(&x, OpKind::Reduce(reduction), kernel, destination, round % 2 == 1);
                case.check(&expected, 1e-6 * (len as f64).sqrt(), 2e-6);
            }
        }
    }
}

#[test]
fn sums_of_millions_of_terms_are_accurate() {
    const TERMS: usize = 3_000_000;
    let mut x = Array::packed(DType::F32, &[1000], |i| 0.1 + i as f32 * 1e-4);
    let expected = x.values.iter().sum::<f64>() * (TERMS / 1000) as f64;
    x.layout = x.layout.broadcast_to(&[TERMS / 1000, 1000]).unwrap();
    let total = Layout::scalar(DType::F32, 0);
    over(&x, OpKind::Reduce(Reduction::Sum), &host::SUM, total, false).check(&[expected], 0.0, 1e-6);

    let mut ones = Array::packed(DType::F32, &[1, 1], |_| 0.1);
    ones.layout = ones.layout.broadcast_to(&[1, TERMS]).unwrap();
    let column = Array::packed(DType::F16, &[TERMS, 1], |_| 1.0);
    let mut case = Case::new(
        OpKind::Matmul(None),
        &host::MATMUL,
        Layout::contiguous(DType::F32, &[1, 1]).unwrap(),
        &[&ones, &column],
    );
    case.push(DType::F32, Step::Result);
    case.check(&[ones.values[0] * TERMS as f64], 0.0, 1e-4);
}

fn row_reference(op: RowOp, row: &[f64]) -> Vec<f64> {
    let (log_sum, mut sum) = (row.iter().map(|x| x.exp()).sum::<f64>().ln(), 0.0);
    let centre = if matches!(op, RowOp::LayerNorm(_)) { mean(row) } else { 0.0 };
    let variance = squares(row, centre) / row.len() as f64;
    let value = |&x: &f64| match op {
        RowOp::SoftmaxOfLevels(_) => unreachable!("it has a test of its own"),
        RowOp::Softmax => (x - log_sum).exp(),
        RowOp::LogSoftmax => x - log_sum,
        RowOp::LayerNorm(epsilon) | RowOp::RmsNorm(epsilon) => {
            (x - centre) / (variance + f64::from(epsilon)).sqrt()
        }
        RowOp::CumSum => {
            sum += x;
            sum
        }
    };
    row.iter().map(value).collect()
}

#[test]
fn rows_are_right_short_and_long() {
    let random = &mut Random(7);
    for shape in [[1, 1, 1], [3, 50, 7], [2, 9, 64], [1, 11, 3001], [2, 1, 9001]] {
        for (op, kernel, absolute) in [
            (RowOp::Softmax, &host::SOFTMAX, 0.0),
            (RowOp::LogSoftmax, &host::LOG_SOFTMAX, 1e-6),
            (RowOp::LayerNorm(1e-3), &host::LAYER_NORM, 2e-6),
            (RowOp::RmsNorm(1e-3), &host::RMS_NORM, 0.0),
            (RowOp::CumSum, &host::CUM_SUM, 2e-5),
        ] {
            for computed in [false, true] {
                let dtype = random.pick(&FLOATS);
                let x = random.array(dtype, &shape);
                let expected: Vec<_> =
                    x.values.chunks(shape[2]).flat_map(|row| row_reference(op, row)).collect();
                over(&x, OpKind::Row(op), kernel, random.layout(DType::F32, &shape), computed)
                    .check(&expected, absolute, 1e-5);
            }
        }
    }
}

#[test]
fn top_k_gives_each_worker_its_own_rows_or_part_of_one() {
    let random = &mut Random(8);
    let long = [(true, 20, 1), (true, 20, 40), (true, 20, 90), (false, 20, 3000), (true, 1, 2000)];
    let long = long.map(|(greatest, rows, k)| (greatest, rows, 3000, k));
    let short = [(true, 900, 5, 5), (false, 70, 27, 9), (true, 40, 128, 128), (false, 9, 255, 30)];
    for (greatest, rows, len, k) in long.into_iter().chain(short) {
        let x = random.array(DType::F16, &[rows, len]);
        let sorted = |row: &[f64]| {
            let (mut order, sign): (Vec<usize>, _) =
                ((0..row.len()).collect(), if greatest { -1.0 } else { 1.0 });
            order.sort_by(|&a, &b| (sign * row[a]).partial_cmp(&(sign * row[b])).unwrap());
            order.into_iter().take(k).map(|index| index as f64)
        };
        let expected: Vec<_> = x.values.chunks(len).flat_map(sorted).collect();
        over(&x, OpKind::TopK(greatest), &host::TOP_K, random.layout(DType::I32, &[rows, k]), false)
            .check(&expected, 0.0, 0.0);
    }
}

#[test]
fn layer_norm_is_stable_when_a_row_begins_far_from_its_mean() {
    let x = Array::packed(DType::F32, &[1, 4000], |i| if i < 32 { 0.0 } else { 1000.0 + (i % 7) as f32 });
    let op = RowOp::LayerNorm(1e-5);
    over(&x, OpKind::Row(op), &host::LAYER_NORM, x.layout, false).check(
        &row_reference(op, &x.values),
        1e-5,
        1e-5,
    );
}
