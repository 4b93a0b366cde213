//! Random chains of steps, in every shape of tile and form of operand, against one step at a time in scalars.

use super::*;
use crate::elementwise::{self as ops, Elementwise};
use crate::host::MAP;

type Reference = fn(f64, f64, f64) -> f64;

fn single(x: f64) -> f64 {
    f64::from(x as f32)
}

fn wrapped(dtype: DType, x: f64) -> f64 {
    match dtype {
        DType::I8 => (x as i64 as i8).into(),
        DType::U8 => (x as i64 as u8).into(),
        DType::I32 => (x as i64 as i32).into(),
        _ => single(x),
    }
}

fn cast(dtype: DType, x: f64) -> f64 {
    match dtype {
        DType::I8 => (x as i8).into(),
        DType::U8 => (x as u8).into(),
        DType::I32 => (x as i32).into(),
        _ => single(x),
    }
}

/// `x / 2^bits`, with halves away from zero.
fn shifted(x: i128, bits: i32) -> f64 {
    (x.signum() * ((2 * x.abs() + (1 << bits)) >> (bits + 1))) as f64
}

fn requantized(x: f64, multiplier: f64, shift: f64) -> f64 {
    let x = (x as i32) << (shift as i32).max(0);
    let high = (i128::from(x) * multiplier as i128 + (1 << 30)).div_euclid(1 << 31);
    shifted(high.min(i32::MAX.into()), (-shift as i32).max(0))
}

fn requantized_once(x: f64, multiplier: f64, shift: f64) -> f64 {
    shifted(x as i128 * multiplier as i128, 31 - shift as i32).clamp(-f64::from(i32::MAX), i32::MAX.into())
}

/// A map in the making, with its last node and that node's values.
struct Steps<'a> {
    random: &'a mut Random,
    case: Case,
    shape: [usize; 2],
    node: u8,
    values: Vec<f64>,
}

impl<'a> Steps<'a> {
    /// The input and the destination have the same gaps between their rows.
    fn new(random: &'a mut Random, from: DType, value: fn(&mut Random) -> f32) -> Self {
        let shape = [random.pick(&[1, 3, 19, 140]), random.pick(&[3, 8, 12, 24, 45, 64, 301, 530])];
        let strides = [(shape[1] + random.pick(&[0, 0, 5])) as isize, 1];
        let x = Array::new(Layout::strided(from, &shape, &strides, 0).unwrap(), |_| value(random));
        let mut case = Case::new(OpKind::Map, &MAP, x.layout, &[]);
        let node = case.load(&x);
        Self { random, case, shape, node, values: x.values }
    }

    fn dtype(&self) -> DType {
        self.case.command.epilogue[usize::from(self.node)].dtype
    }

    /// A scalar, a row, a column or a matrix.
    fn any_sizes(&mut self) -> [usize; 2] {
        self.shape.map(|size| self.random.pick(&[1, size]))
    }

    /// A node of new values, and those at each index.
    fn operand(
        &mut self,
        dtype: DType,
        sizes: [usize; 2],
        value: impl Fn(&mut Random) -> f32,
    ) -> (u8, Vec<f64>) {
        let step = self.random.pick(&[1, 1, 2]);
        let layout = Layout::strided(dtype, &sizes, &[sizes[1] as isize * step, step], 0).unwrap();
        let mut array = Array::new(layout, |_| value(self.random));
        array.layout = array.layout.broadcast_to(&self.shape).unwrap();
        let at = |i: usize| array.values[i / self.shape[1] % sizes[0] * sizes[1] + i % sizes[1]];
        let values = (0..self.values.len()).map(at).collect();
        (self.case.load(&array), values)
    }

    fn constant(&mut self, value: i32) -> (u8, Vec<f64>) {
        (self.case.push(DType::I32, Step::Constant(value as u32)), vec![value.into(); self.values.len()])
    }

    /// Applies an op to the running value and some others, which come after it unless it is `second`.
    fn apply(
        &mut self,
        dtype: DType,
        (op, f): (&'static Elementwise, Reference),
        others: &[(u8, Vec<f64>)],
        second: bool,
    ) {
        let mut args: Vec<_> =
            [(self.node, self.values.clone())].into_iter().chain(others.to_vec()).collect();
        args.rotate_left(second.into());
        let nodes: Vec<_> = args.iter().map(|arg| arg.0).collect();
        self.node = self.case.command.epilogue.apply(dtype, op, &nodes).unwrap();
        for (i, value) in self.values.iter_mut().enumerate() {
            let [a, b, c] = [0, 1, 2].map(|k| args[k.min(args.len() - 1)].1[i]);
            *value = wrapped(dtype, f(a, b, c));
        }
    }

    fn cast(&mut self, dtype: DType) {
        self.node = self.case.push(dtype, Step::Cast(self.node));
        self.values.iter_mut().for_each(|value| *value = cast(dtype, *value));
    }

    fn float_step(&mut self) {
        let step = self.random.pick::<(&Elementwise, Reference)>(&[
            (&ADD, |a, b, _| a + b),
            (&ops::SUB, |a, b, _| a - b),
            (&ops::MUL, |a, b, _| a * b),
            (&ops::DIV, |a, b, _| a / b),
            (&ops::MINIMUM, |a, b, _| if a.is_nan() || a < b { a } else { b }),
            (&ops::MAXIMUM, |a, b, _| if a.is_nan() || a > b { a } else { b }),
            (&ops::LEAKY_RELU, |a, b, _| if a < 0.0 { a * b } else { a }),
            (&ops::ROUNDED_PRODUCT, |a, b, _| single(a * b).round_ties_even()),
            (&RELU, |a, _, _| if a < 0.0 { 0.0 } else { a }),
            (&ops::ROUND, |a, _, _| a.round_ties_even()),
            (&ops::ABS, |a, _, _| a.abs()),
            (&ops::NEG, |a, _, _| -a),
            (&ops::FLOOR, |a, _, _| a.floor()),
        ]);
        if step.0.arity == 1 {
            return self.apply(DType::F32, step, &[], false);
        }
        let (dtype, sizes) =
            (self.random.pick(&[DType::F32, DType::F32, DType::F16, DType::I8]), self.any_sizes());
        let mut other = self.operand(dtype, sizes, |random| random.below(41) as f32 / 4.0 - 5.0);
        if dtype != DType::F32 {
            other.0 = self.case.push(DType::F32, Step::Cast(other.0));
        }
        let second = self.random.below(4) == 0;
        self.apply(DType::F32, step, &[other], second);
    }

    fn integer_step(&mut self) {
        let (sizes, bound) = (self.any_sizes(), self.random.below(200) as i32 - 100);
        let (step, others): ((_, Reference), _) = match self.random.below(5) {
            0 => ((&ops::SUB, |a, b, _| a - b), vec![self.operand(DType::I32, sizes, small)]),
            1 => ((&ops::MINIMUM, |a, b, _| a.min(b)), vec![self.constant(bound)]),
            2 => ((&ops::MAXIMUM, |a, b, _| a.max(b)), vec![self.constant(bound)]),
            3 => ((&ops::CLAMP, f64::clamp), vec![self.constant(bound), self.constant(bound + 90)]),
            _ => ((&ADD, |a, b, _| a + b), vec![self.operand(DType::I32, sizes, small)]),
        };
        let may_wrap = *step.0 == ADD;
        let dtype = if may_wrap { self.random.pick(&[DType::I32, DType::I8, DType::U8]) } else { DType::I32 };
        self.apply(dtype, step, &others, false);
    }

    fn check(mut self) {
        let dtype = self.dtype();
        self.case.command.operands[0].layout.dtype = dtype;
        self.case.check(&self.values, 0.0, 0.0);
    }
}

fn small(random: &mut Random) -> f32 {
    random.below(256) as f32 - 100.0
}

#[test]
fn mixed_steps_round_as_single_steps_do() {
    let random = &mut Random(10);
    let types = [DType::F32, DType::F32, DType::I32, DType::I8, DType::U8];
    for _ in 0..300 {
        let (from, count) = (random.pick(&types), 1 + random.below(8));
        let mut steps =
            Steps::new(random, from, |random| small(random) * random.pick(&[1.0, 1.0, 0.25, 3e7]));
        for _ in 0..count {
            let command = &steps.case.command;
            if command.operands.len() == MAX_OPERANDS || command.epilogue.len() + 3 > MAX_NODES {
                break;
            }
            match (steps.random.below(4), steps.dtype()) {
                (1.., DType::F32) => steps.float_step(),
                (1.., DType::I32) => steps.integer_step(),
                _ => {
                    let dtype = steps.random.pick(&types);
                    steps.cast(dtype);
                }
            }
        }
        steps.check();
    }
}

#[test]
fn levels_are_exact_for_any_sums_and_factors() {
    let random = &mut Random(11);
    // Few bits make many halves, and the extremes overflow.
    let sums: fn(&mut Random) -> f32 =
        |random| small(random) * random.pick(&[1.0, 1.0, 37.0, 4096.0, 1e5, 3e7]);
    for round in 0..200 {
        let mut steps = Steps::new(random, DType::I32, sums);
        let sizes =
            if round % 4 == 0 { steps.any_sizes() } else { [1, steps.random.pick(&[1, steps.shape[1]])] };
        let bias = steps.operand(DType::I32, sizes, small);
        steps.apply(DType::I32, (&ADD, |a, b, _| a + b), &[bias], false);
        let multiplier = steps.operand(DType::I32, sizes, |random| {
            let usual = (256 + random.below(256)) as f32 * 22f32.exp2();
            random.pick(&[usual, usual, usual, -usual, 30f32.exp2(), 0.0, f32::MIN, f32::MAX])
        });
        let most = steps.random.pick(&[-1.0, -1.0, 2.0]);
        let shift =
            steps.operand(DType::I32, sizes, |random| most - random.pick(&[0., 1., 2., 7., 12., 23., 30.]));
        let step: [(_, Reference); 2] =
            [(&ops::REQUANTIZE, requantized), (&ops::REQUANTIZE_ONCE, requantized_once)];
        steps.apply(DType::I32, step[round % 3 / 2], &[multiplier, shift], false);
        let (dtype, [low, high, zero]) = steps.random.pick(&[
            (DType::I8, [0, 255, -128]),
            (DType::I8, [-133, 122, 5]),
            (DType::U8, [0, 200, 9]),
            (DType::U8, [-128, 127, 128]),
        ]);
        let (bounds, zero) = ([steps.constant(low), steps.constant(high)], steps.constant(zero));
        steps.apply(DType::I32, (&ops::CLAMP, f64::clamp), &bounds, false);
        steps.apply(dtype, (&ADD, |a, b, _| a + b), &[zero], false);
        steps.check();
    }
}
