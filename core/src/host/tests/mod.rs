//! Drives the kernels directly, at each level and with several workers, against sums in f64.

mod attention;
mod chains;
mod elementwise;
mod folds;
mod matmul_and_windows;
mod quantized;

use super::{Host, HostKernel, Workers};
use crate::backend::{Backend, Bindings, Buffer};
use crate::capacities::{MAX_NODES, MAX_OPERANDS};
use crate::command::{Access, Command, OpKind, Operand};
use crate::elementwise::{ADD, RELU};
use crate::expr::Step;
use crate::simd::Level;
use crate::{BLOCK_LEN, DType, Layout};
use core::ops::Range;
use core::ptr::NonNull;
use half::{bf16, f16};
use std::vec::Vec;
use std::{format, vec};

/// What surrounds and separates elements: a NaN in every float type, so a stray read shows too.
const GUARD: u8 = 0xff;
const GUARD_BYTES: usize = 256;

/// Three threads, which take the tasks last to first.
struct Threads;

// SAFETY: each thread has its own worker number and its own third of the tasks.
unsafe impl Workers for Threads {
    fn count(&self) -> usize {
        3
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize, usize) + Sync)) {
        std::thread::scope(|scope| {
            for worker in 0..3 {
                scope.spawn(move || (worker..tasks).step_by(3).rev().for_each(|index| task(index, worker)));
            }
        });
    }
}

/// A seeded stream of numbers.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Row-major, channels-last, reversed, or any order of axes with gaps and flips.
    fn layout(&mut self, dtype: DType, shape: &[usize]) -> Layout {
        let (mut order, kind): (Vec<usize>, _) = ((0..shape.len()).collect(), self.below(4));
        match kind {
            1 if shape.len() > 2 => order[1..].rotate_left(1),
            2 => order.reverse(),
            3 => (1..order.len()).for_each(|end| order.swap(end, self.below(end + 1))),
            _ => {}
        }
        let (mut strides, mut reach, mut first) = (vec![0; shape.len()], 1, 0);
        for &axis in order.iter().rev() {
            reach += if kind == 3 { self.below(2) } else { 0 };
            let flipped = kind == 3 && self.below(3) == 0;
            strides[axis] = if flipped { -(reach as isize) } else { reach as isize };
            first += if flipped { reach * shape[axis].saturating_sub(1) } else { 0 };
            reach *= shape[axis].max(1);
        }
        Layout::strided(dtype, shape, &strides, first * dtype.size_bytes()).unwrap()
    }

    /// Values from -1 to 1 in some layout.
    fn array(&mut self, dtype: DType, shape: &[usize]) -> Array {
        let layout = self.layout(dtype, shape);
        self.filled(layout)
    }

    fn filled(&mut self, layout: Layout) -> Array {
        Array::new(layout, |_| self.below(2001) as f32 / 1000.0 - 1.0)
    }

    /// Rows of random blocks.
    fn blocks(&mut self, dtype: DType, shape: &[usize]) -> Array {
        let layout = Layout::contiguous(dtype, shape).unwrap();
        let mut array = Array { layout, memory: Guarded::new(layout.size_bytes()), values: Vec::new() };
        for block in array.memory.inside().chunks_mut(dtype.size_bytes()) {
            let scale = f16::from_f32((self.below(200) as f32 - 100.0) / 1e4);
            block.fill_with(|| self.below(256) as u8);
            block[..2].copy_from_slice(&scale.to_le_bytes());
            array.values.extend((0..BLOCK_LEN).map(|i| match dtype {
                DType::Q8_0 => scale.to_f64() * f64::from(block[2 + i] as i8),
                _ => scale.to_f64() * (f64::from(block[2 + i % 16] >> (i / 16 * 4) & 15) - 8.0),
            }));
        }
        array
    }
}

/// Bytes between guards.
#[derive(Clone)]
struct Guarded(Vec<u64>, Range<usize>);

impl Guarded {
    fn new(size_bytes: usize) -> Self {
        Self::skewed(size_bytes, 0)
    }

    /// The bytes begin this far into a cache line.
    fn skewed(size_bytes: usize, skew_bytes: usize) -> Self {
        let words = vec![u64::from_ne_bytes([GUARD; 8]); (size_bytes + 2 * GUARD_BYTES + 64).div_ceil(8)];
        let start = GUARD_BYTES + skew_bytes.wrapping_sub(words.as_ptr().addr()) % 64;
        Self(words, start..start + size_bytes)
    }

    fn inside(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.0)[self.1.clone()]
    }

    fn buffer(&mut self) -> Buffer {
        Buffer(self.0.as_mut_ptr().expose_provenance() + self.1.start)
    }

    fn guards_hold(&self) -> bool {
        let bytes: &[u8] = bytemuck::cast_slice(&self.0);
        bytes[..self.1.start].iter().chain(&bytes[self.1.end..]).all(|&byte| byte == GUARD)
    }
}

/// The byte offset of each element, in row-major order.
fn offsets(layout: &Layout) -> Vec<usize> {
    layout.axes().fold(vec![layout.offset_bytes], |outer, (size, stride)| {
        let step = layout.distance_bytes(stride);
        outer
            .iter()
            .flat_map(|at| (0..size).map(move |i| at.wrapping_add_signed(i as isize * step)))
            .collect()
    })
}

fn decode(dtype: DType, bytes: &[u8]) -> f64 {
    match dtype {
        DType::F16 => bytemuck::pod_read_unaligned::<f16>(bytes).to_f64(),
        DType::BF16 => bytemuck::pod_read_unaligned::<bf16>(bytes).to_f64(),
        DType::F32 => bytemuck::pod_read_unaligned::<f32>(bytes).into(),
        DType::I32 => bytemuck::pod_read_unaligned::<i32>(bytes).into(),
        DType::I16 => bytemuck::pod_read_unaligned::<i16>(bytes).into(),
        DType::I8 => (bytes[0] as i8).into(),
        _ => bytes[0].into(),
    }
}

/// An operand in guarded memory, with its exact values in row-major order.
#[derive(Clone)]
struct Array {
    layout: Layout,
    memory: Guarded,
    values: Vec<f64>,
}

impl Array {
    /// Takes the float types, i32, i16 and bytes.
    fn new(layout: Layout, mut value: impl FnMut(usize) -> f32) -> Self {
        let (mut memory, size) = (Guarded::new(layout.span().end), layout.dtype.size_bytes());
        let mut values = Vec::new();
        for (i, at) in offsets(&layout).into_iter().enumerate() {
            let (bytes, value) = (&mut memory.inside()[at..at + size], value(i));
            match layout.dtype {
                DType::F16 => bytes.copy_from_slice(&f16::from_f32(value).to_ne_bytes()),
                DType::BF16 => bytes.copy_from_slice(&bf16::from_f32(value).to_ne_bytes()),
                DType::F32 => bytes.copy_from_slice(&value.to_ne_bytes()),
                DType::I32 => bytes.copy_from_slice(&(value as i32).to_ne_bytes()),
                DType::I16 => bytes.copy_from_slice(&(value as i16).to_ne_bytes()),
                DType::I8 => bytes[0] = value as i8 as u8,
                _ => bytes[0] = value as u8,
            }
            values.push(decode(layout.dtype, bytes));
        }
        Self { layout, memory, values }
    }

    fn packed(dtype: DType, shape: &[usize], value: impl FnMut(usize) -> f32) -> Self {
        Self::new(Layout::contiguous(dtype, shape).unwrap(), value)
    }
}

/// A command in the making, with its operands after the destination.
struct Case {
    command: Command,
    inputs: Vec<Guarded>,
}

impl Case {
    fn new(kind: OpKind, kernel: &'static HostKernel, destination: Layout, inputs: &[&Array]) -> Self {
        let mut case = Self { command: Command::new("test", kind, kernel), inputs: Vec::new() };
        case.command.push(Operand::detached(destination, Access::Write)).unwrap();
        inputs.iter().for_each(|input| _ = case.operand(input));
        case
    }

    fn operand(&mut self, array: &Array) -> u8 {
        self.inputs.push(array.memory.clone());
        self.command
            .push(Operand { constant: true, ..Operand::detached(array.layout, Access::Read) })
            .unwrap()
    }

    /// Whether the command can take one more operand and two more nodes.
    fn has_room(&self) -> bool {
        self.command.operands.len() < MAX_OPERANDS && self.command.epilogue.len() + 2 <= MAX_NODES
    }

    fn push(&mut self, dtype: DType, step: Step) -> u8 {
        self.command.epilogue.push(dtype, step).unwrap()
    }

    fn load(&mut self, array: &Array) -> u8 {
        let operand = self.operand(array);
        self.push(array.layout.dtype, Step::Load(operand))
    }

    /// Checks the op kind's f32 results under the epilogue `relu(result + bias + other)`, where the
    /// bias varies along one axis.
    fn check_fused(mut self, random: &mut Random, axis: usize, results: &[f64], tolerance: f64) {
        let shape = self.command.operands[0].layout.shape().to_vec();
        let sizes: Vec<_> = (0..shape.len()).map(|k| if k == axis { shape[k] } else { 1 }).collect();
        let (dtype, alike) = (random.pick(&FLOATS), random.below(2) == 0);
        let layout = if alike { self.command.operands[0].layout } else { random.layout(DType::F32, &shape) };
        let (mut bias, other) = (random.array(dtype, &sizes), random.filled(layout));
        bias.layout = bias.layout.broadcast_to(&shape).unwrap();
        let mut sum = self.push(DType::F32, Step::Result);
        for term in [&bias, &other] {
            let term = self.load(term);
            sum = self.push(DType::F32, Step::Apply(&ADD, [sum, term, term]));
        }
        self.push(DType::F32, Step::Apply(&RELU, [sum; 3]));
        let inner: usize = shape[axis + 1..].iter().product();
        let fused =
            |(i, result)| f64::max(result + bias.values[i / inner % shape[axis]] + other.values[i], 0.0);
        self.check(
            &results
                .iter()
                .enumerate()
                .map(|(i, &result): (usize, &f64)| fused((i, result)))
                .collect::<Vec<_>>(),
            tolerance,
            0.0,
        );
    }

    /// Runs at each level, eagerly and recorded, alone and in threads, and compares each result.
    fn check(&mut self, expected: &[f64], absolute: f64, relative: f64) {
        let best = Level::default();
        // A level between the best and the one that they extend has code of its own only for bytes.
        let has_bytes = self.command.operands.iter().any(|operand| operand.layout.dtype.size_bytes() == 1);
        let others =
            Level::available().filter(|&level| level != best && (has_bytes || level.extends().is_none()));
        let runs = others.map(|level| (level, true, true)).chain([(best, false, true), (best, true, false)]);
        for (level, threads, recorded) in runs {
            let workers = threads.then(|| NonNull::from(&Threads as &dyn Workers));
            let values = self.run(Host { workers, level, ..Host::default() }, recorded);
            assert_eq!(values.len(), expected.len());
            for (i, (&got, &want)) in values.iter().zip(expected).enumerate() {
                let near = want.is_finite() && (got - want).abs() <= absolute + relative * want.abs();
                let context =
                    || format!("{level:?}, threads {threads}, recorded {recorded}: {:?}", self.command);
                assert!(
                    near || got == want || (got.is_nan() && want.is_nan()),
                    "[{i}] is {got}, not {want}; {}",
                    context()
                );
            }
        }
    }

    fn run(&mut self, mut host: Host, recorded: bool) -> Vec<f64> {
        let (command, layout) = (&self.command, self.command.operands[0].layout);
        let plan = host.plan(command, recorded).unwrap();
        let skewed = |size_bytes| Guarded::skewed(size_bytes, if recorded { 0 } else { 8 });
        let mut buffers = [layout.span().end, plan.scratch_bytes, plan.packed_bytes].map(skewed);
        let [destination, scratch, packed] = buffers.each_mut().map(Guarded::buffer);
        let operands: Vec<_> =
            [destination].into_iter().chain(self.inputs.iter_mut().map(Guarded::buffer)).collect();
        let bindings = Bindings { operands: &operands, scratch, packed };
        // SAFETY: each buffer holds its layout, or what the plan asks for.
        unsafe { host.pack(command, &plan, &bindings).and(host.run(command, &plan, &bindings)) }.unwrap();
        assert!(buffers.iter().all(Guarded::guards_hold), "wrote outside a buffer: {command:?}");
        let take = |at: usize| {
            let bytes = &mut buffers[0].inside()[at..at + layout.dtype.size_bytes()];
            (decode(layout.dtype, bytes), bytes.fill(GUARD)).0
        };
        let values = offsets(&layout).into_iter().map(take).collect();
        assert!(buffers[0].inside().iter().all(|&byte| byte == GUARD), "wrote between elements: {command:?}");
        values
    }
}

const FLOATS: [DType; 4] = [DType::F32, DType::F32, DType::F16, DType::BF16];
