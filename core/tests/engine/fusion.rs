//! Random programs of all that a user can do while recording, on devices that refuse various
//! commands: a replay gives what running op by op gives. The checker looks at each pass meanwhile.

use crate::fake::{Controls, Fake, Lack, Memory};
use crate::support::{Random, floats, read, roomy};
use libtensor_core::command::{Access, Interpolation};
use libtensor_core::engine::{Arg, DeviceId, Engine, Kind, TensorId};
use libtensor_core::ops::{Axes, Conv2dOptions, Extreme, Padding, Pool2dOptions};
use libtensor_core::{DType, Layout, Result};
use std::rc::Rc;

const SHAPE: [usize; 4] = [1, 4, 4, 6];
const LEN: usize = 96;
const INTEGERS: [DType; 6] = [DType::U8, DType::I8, DType::U16, DType::I16, DType::U32, DType::I32];

/// Whole numbers stay exact whatever the order of a sum, so results are compared exactly.
fn input(engine: &mut Engine<'_>, random: &mut Random, shape: &[usize]) -> TensorId {
    let values: Vec<_> = (0..shape.iter().product()).map(|_: usize| random.below(7) as f32 - 3.0).collect();
    floats(engine, shape, &values)
}

/// Makes the same calls for the same seed. Each value is f32, of `SHAPE`, and a small whole number.
struct Program<'a, 'm> {
    engine: &'a mut Engine<'m>,
    random: Random,
    devices: &'a [DeviceId],
    inputs: &'a [TensorId],
    /// For a matmul and for a convolution.
    weights: [TensorId; 2],
    /// The inputs, then the results so far.
    values: Vec<TensorId>,
}

impl Program<'_, '_> {
    /// Runs or records the calls, and returns the outputs.
    fn run(mut self) -> Result<Vec<TensorId>> {
        self.engine.use_device(self.random.pick(self.devices))?;
        for _ in 0..1 + self.random.below(16) {
            let back = usize::from(self.random.one_in(4));
            let (newest, other) = (self.values[self.values.len() - 1 - back], self.random.pick(&self.values));
            let (a, b) = (self.view(newest)?, self.view(other)?);
            match self.random.below(12) {
                0 | 1 => self.overwrite(a, b)?,
                2 => self.change_state()?,
                3 => {
                    self.engine.scope_begin()?;
                    let result = self.roundabout(a, b)?;
                    self.engine.scope_end(&[result])?;
                    self.values.push(result);
                }
                4 | 5 => {
                    self.engine.scope_begin()?;
                    let result = if self.random.one_in(2) { self.joined(a, b) } else { self.padded(a, b) }?;
                    self.engine.scope_end(&[result])?;
                    self.values.push(result);
                }
                _ => self.op(a, b).map(|result| self.values.push(result))?,
            }
        }
        let mut outputs = Vec::new();
        for (at, &value) in self.values.iter().enumerate() {
            if at + 1 == self.values.len() || self.random.one_in(8) {
                // A replay could not write an output that is frozen.
                let writable = self.engine.residency(value)?.kind == Kind::ReadWrite;
                outputs.push(if writable { value } else { self.engine.copy(None, value)? });
            }
        }
        Ok(outputs)
    }

    fn axis(&mut self) -> isize {
        1 + self.random.below(3) as isize
    }

    /// A view of `x` that has `x`'s shape.
    fn view(&mut self, x: TensorId) -> Result<TensorId> {
        let (axis, index, engine) = (self.axis(), self.random.below(4) as isize, &mut *self.engine);
        match self.random.below(12) {
            0 => engine.transpose(x, 1, 2),
            1 => engine.flip(x, axis),
            2 => engine.view(x, |layout| layout.slice(axis, index, index + 1, 1)?.broadcast_to(&SHAPE)),
            3 => engine.reshape_or_copy(x, &[1, 6, 4, 4]).and_then(|x| engine.permute(x, &[0, 2, 3, 1])),
            _ => Ok(x),
        }
    }

    fn op(&mut self, a: TensorId, b: TensorId) -> Result<TensorId> {
        let (axis, engine) = (self.axis(), &mut *self.engine);
        let (mut conv, mut pool) = (Conv2dOptions::default(), Pool2dOptions::default());
        (conv.dilation, conv.padding, pool.stride, pool.padding) = ([2, 2], [1, 1], [1, 1], [1, 1]);
        let result = match self.random.below(18) {
            0 => return engine.relu(None, a),
            1 => return engine.maximum(None, a.into(), b.into()),
            2 => return engine.copy(None, a),
            3 => {
                let dtype = self.random.pick(&[DType::F16, DType::I8, DType::F64, DType::Bool]);
                return engine.cast(None, a, dtype).and_then(|other| engine.cast(None, other, DType::F32));
            }
            4 => return engine.max_pool2d(None, a, [3, 3], &pool),
            5 => {
                let halves = [engine.slice(a, axis, 2, 9, 1)?, engine.slice(b, axis, 0, 2, 1)?];
                return engine.concatenate(None, &halves, axis);
            }
            6 => {
                let inner = engine.slice(a, 3, 1, 5, 1)?;
                return engine.pad(None, inner, &[2], &[0], Padding::Reflect);
            }
            7 => {
                let part = engine.slice(a, 2, 0, 2, 1)?;
                return engine.resize2d(None, part, [4, 6], Interpolation::Nearest);
            }
            8 => {
                let order = engine.arg_top_k(None, b, SHAPE[axis as usize], axis, Extreme::Largest)?;
                return engine.gather_along(None, a, order, axis);
            }
            9 => engine.mul(None, a.into(), b.into())?,
            10 => engine.matmul(None, a, self.weights[0])?,
            11 | 12 => engine.conv2d(None, a, self.weights[1], None, &conv)?,
            13 => engine.cumsum(None, a, axis)?,
            14 => engine
                .sum(None, a, Axes { list: &[axis], keepdims: true })
                .and_then(|sum| engine.sub(None, sum.into(), b.into()))?,
            15 => {
                let ramp = engine.arange(None, DType::F32, 6, Arg::Int(0), Arg::Int(1))?;
                engine.add(None, ramp.into(), a.into())?
            }
            _ => engine.add(None, a.into(), b.into())?,
        };
        self.bounded(result)
    }

    /// A value by way of concatenations, whose parts are whole or split, have other readers, and may be written again.
    fn joined(&mut self, a: TensorId, b: TensorId) -> Result<TensorId> {
        let axis = self.random.below(4) as isize;
        let (size, mut parts, mut made) = (SHAPE[axis as usize] as isize, Vec::new(), vec![a]);
        let mut result = self.engine.neg(None, b)?;
        for _ in 0..1 + self.random.below(3) {
            let source = self.random.pick(&made);
            made.push(self.op(source, b)?);
            // Most ops clamp in place, and a part is placed only if nothing is written twice.
            let (engine, random) = (&mut *self.engine, &mut self.random);
            let part =
                if random.one_in(4) { random.pick(&made) } else { engine.abs(None, made[made.len() - 1])? };
            made.push(part);
            let cut = random.below(size as usize + 1) as isize;
            let pieces = [engine.slice(part, axis, 0, cut, 1)?, engine.slice(part, axis, cut, size, 1)?];
            parts.extend(random.pick(&[&[part][..], &pieces, &pieces, &[pieces[1], pieces[0]]]));
            let all = engine.concatenate(None, &parts, axis)?;
            if random.one_in(3) {
                parts = vec![all];
            }
            if random.one_in(8) {
                let _ = engine.fill(random.pick(&[all, part]), Arg::Int(1));
            }
            let start = random.below(engine.layout(all)?.shape()[axis as usize] - size as usize + 1) as isize;
            let read = if axis == 1 && random.one_in(2) {
                engine.max_pool2d(None, all, [1, 1], &Pool2dOptions::default())?
            } else {
                all
            };
            let window = engine.slice(read, axis, start, start + size, 1)?;
            let window = if random.one_in(4) {
                engine.max_pool2d(None, window, [1, 1], &Pool2dOptions::default())?
            } else {
                window
            };
            let (window, part) = (self.view(window)?, self.view(part)?);
            let difference = self.engine.sub(None, window.into(), part.into())?;
            result = self.engine.add(None, result.into(), difference.into())?;
        }
        self.bounded(result)
    }

    /// A value by way of a pad or an upsampling, which a window or a map reads.
    fn padded(&mut self, a: TensorId, b: TensorId) -> Result<TensorId> {
        let (engine, random) = (&mut *self.engine, &mut self.random);
        let x = match random.below(4) {
            0 => engine.relu(None, a)?,
            1 => engine.neg(None, a)?,
            2 => engine.max_pool2d(None, a, [1, 1], &Pool2dOptions::default())?,
            _ => a,
        };
        let (kind, only_axis) = (random.below(4), random.below(8));
        let mut widths = || {
            [0, 1, 2, 3].map(|axis| {
                if axis == only_axis || (only_axis > 3 && axis > 1) { random.below(3) } else { 0 }
            })
        };
        let (before, after) = (widths(), widths());
        let value = random.pick(&[0.0, 0.0, 0.0, 1.0, if kind == 1 { f32::NEG_INFINITY } else { 0.0 }]);
        let (order, back) = random.pick(&[([0, 1, 2, 3], [0, 1, 2, 3]), ([0, 2, 3, 1], [0, 3, 1, 2])]);
        let mut image = if random.one_in(5) {
            let size = [4 * (1 + random.below(2)), 6 * (1 + random.below(3))];
            engine.resize2d(None, x, size, Interpolation::Nearest)?
        } else {
            let (x, in_order) =
                (engine.permute(x, &order)?, |widths: [usize; 4]| order.map(|axis| widths[axis as usize]));
            let padded = engine.pad(
                None,
                x,
                &in_order(before),
                &in_order(after),
                Padding::Constant(Arg::Float(value)),
            )?;
            engine.permute(padded, &back)?
        };
        if random.one_in(8) {
            let _ = engine.fill(random.pick(&[x, image]), Arg::Int(2));
        }
        if random.one_in(8) {
            image = engine.flip(image, random.pick(&[1, 2, 3]))?;
        }
        let (mut conv, mut pool) = (Conv2dOptions::default(), Pool2dOptions::default());
        (conv.padding, conv.dilation) = ([1, 1 + random.below(2) as u32], [1 + random.below(2) as u32, 1]);
        // Quarters are exact, and so is each of the other counts that an average of 2 by 2 divides by.
        (pool.stride, pool.count_padding) = ([1, 1], random.one_in(2));
        let shape = engine.layout(image)?.shape().to_vec();
        pool.padding = [2, 3].map(|axis| u32::from(shape[axis] == SHAPE[axis] || random.one_in(4)));
        let mut result = match kind {
            0 if shape[1] == SHAPE[1] => engine.conv2d(None, image, self.weights[1], None, &conv)?,
            1 => engine.max_pool2d(None, image, [2, 2], &pool)?,
            2 => {
                let mean = engine.average_pool2d(None, image, [2, 2], &pool)?;
                engine.mul(None, mean.into(), Arg::Int(4))?
            }
            _ => image,
        };
        for (axis, size) in (0..).zip(SHAPE) {
            let start = random.below(engine.layout(result)?.shape()[axis as usize] - size + 1) as isize;
            result = engine.slice(result, axis, start, start + size as isize, 1)?;
        }
        let other = random.pick(&[x, b]);
        let result = engine.sub(None, result.into(), other.into())?;
        self.bounded(result)
    }

    fn bounded(&mut self, x: TensorId) -> Result<TensorId> {
        self.engine.clamp(Some(x), x, Arg::Int(-9), Arg::Int(9))
    }

    /// A value by way of tensors of other types, kinds and origins.
    fn roundabout(&mut self, a: TensorId, b: TensorId) -> Result<TensorId> {
        let (engine, random) = (&mut *self.engine, &mut self.random);
        let dtype = random.pick(&INTEGERS);
        let result = match random.below(6) {
            // A fill this large is not folded.
            0 => engine.full(dtype, &[20_000], Arg::Int(101)).and_then(|x| self.reinterpreted(x))?,
            1 => {
                let all = engine.concatenate(None, &[a, b, a, b], 0)?;
                let dtype = if random.one_in(3) { DType::F16 } else { dtype };
                engine.cast(None, all, dtype).and_then(|x| self.reinterpreted(x))?
            }
            2 => {
                let fresh = input(engine, random, &[6, 6]);
                let source = random.pick(&[fresh, self.weights[0]]);
                let weight = engine.relu(None, source)?;
                engine.set_kind(weight, random.pick(&[Kind::Constant, Kind::Uniform]))?;
                engine.matmul(None, a, weight)?
            }
            3 => {
                let pieces = engine.empty_on(random.pick(self.devices), DType::F32, &SHAPE)?;
                for (start, source) in [(1, a), (0, b)] {
                    let (to, from) =
                        (engine.slice(pieces, 1, start, 4, 2)?, engine.slice(source, 1, 0, 2, 1)?);
                    engine.neg(Some(to), from)?;
                }
                pieces
            }
            4 => {
                // The first result keeps its storage, for the ops that have read it.
                let reused = engine.neg(None, a)?;
                let first = engine.add(None, reused.into(), b.into())?;
                engine.resize(reused, &[6])?;
                engine.fill(reused, Arg::Int(1))?;
                let result = engine.sub(None, first.into(), reused.into())?;
                engine.release(first).map(|()| result)?
            }
            _ => {
                // It has a value at once, which every replay overwrites before reading.
                let written = input(engine, random, &SHAPE);
                let rows = engine.from_bytes(DType::I32, &[4], bytemuck::cast_slice(&[2, 0, 3, 1]))?;
                engine.scatter(written, rows, a.into(), 2)?;
                engine.add(None, written.into(), b.into())?
            }
        };
        self.bounded(result)
    }

    /// A value from the bytes of `x`, of which there are at least `4 * LEN`, read as integers.
    fn reinterpreted(&mut self, x: TensorId) -> Result<TensorId> {
        const { assert!(LEN == SHAPE[1] * SHAPE[2] * SHAPE[3]) };
        let dtype = self.random.pick(&INTEGERS);
        let view = self.engine.view(x, |_| Layout::contiguous(dtype, &SHAPE))?;
        let small = self.engine.remainder(None, view.into(), Arg::Int(7))?;
        self.engine.cast(None, small, DType::F32)
    }

    /// Refusals, of overlaps and of constants, are the same either way.
    fn overwrite(&mut self, a: TensorId, b: TensorId) -> Result<()> {
        let (engine, target) = (&mut *self.engine, self.random.pick(&self.values));
        let part = engine.slice(target, 3, 1, 5, 1)?;
        let _ = match self.random.below(3) {
            0 => engine.fill(part, Arg::Int(2)),
            1 => engine.neg(Some(target), a),
            _ => engine.minimum(Some(target), target.into(), b.into()),
        };
        Ok(())
    }

    /// Calls that act at once and change no value. Some are refused, as for a copy that is not there.
    fn change_state(&mut self) -> Result<()> {
        let (engine, random) = (&mut *self.engine, &mut self.random);
        let (device, value, input) =
            (random.pick(self.devices), random.pick(&self.values), random.pick(self.inputs));
        let result = self.values[self.inputs.len()..].last();
        match (random.below(8), result) {
            (0, Some(&result)) => engine.freeze(result)?,
            (1, Some(&result)) => _ = engine.set_kind(result, Kind::Uniform),
            (2, _) => _ = engine.add_copy(value, device),
            (3, _) => _ = engine.remove_copy(value, device),
            (4, _) => engine.move_to(value, device)?,
            (5, _) => _ = engine.sync(input, device)?,
            (6, _) => engine.map(input, Access::Read).and_then(|_| engine.unmap(input))?,
            _ => engine.use_device(device)?,
        }
        Ok(())
    }
}

#[test]
fn replays_agree_with_eager_runs() {
    let (mut recorded, mut launches) = (0, 0);
    roomy(|engine| {
        let controls = [Memory::Discrete, Memory::Shared, Memory::Cached].map(|memory| {
            let controls = Rc::new(Controls::default());
            engine.attach(Fake::controlled(memory, &controls)).unwrap();
            controls
        });
        let devices: &[_] = &Vec::from_iter(engine.devices());
        engine.set_fallback(true);
        for seed in 0..6000 {
            let (picky, random) = (seed % 2 == 1, &mut Random(!seed));
            controls
                .iter()
                .for_each(|fake| fake.lacks.set(if picky { random.pick(&Lack::ALL) } else { Lack::Nothing }));
            engine.scope_begin().unwrap();
            let [eager, replayed] = [false, true].map(|records| {
                let random = &mut Random(seed);
                let inputs: &[_] = &[(); 3].map(|()| input(engine, random, &SHAPE));
                let weights = [input(engine, random, &[6, 6]), input(engine, random, &[4, 4, 2, 2])];
                [inputs[0], random.pick(&weights)].into_iter().for_each(|x| engine.freeze(x).unwrap());
                let run = |engine: &mut Engine<'_>| {
                    let (random, values) = (Random(seed), inputs.to_vec());
                    let outputs = Program { engine, random, devices, inputs, weights, values }.run();
                    outputs.unwrap_or_else(|error| panic!("seed {seed}: {error}"))
                };
                let outputs;
                if records {
                    engine.record_begin(true).unwrap();
                    outputs = run(engine);
                    let recording = engine.record_end(&outputs).unwrap();
                    (0..2).for_each(|_| engine.replay(recording).unwrap());
                    let summary = engine.recording_summary(recording).unwrap();
                    assert!(summary.arena_bytes * 10 <= summary.peak_bytes * 11, "{summary:?}");
                    if !picky {
                        (recorded, launches) = (recorded + summary.recorded, launches + summary.launches);
                    }
                    engine.release_recording(recording).unwrap();
                } else {
                    run(engine);
                    outputs = run(engine);
                }
                outputs.iter().chain(inputs).map(|&x| read::<f32>(engine, x).unwrap()).collect::<Vec<_>>()
            });
            assert_eq!(eager, replayed, "seed {seed}");
            engine.scope_end(&[]).unwrap();
            assert_eq!(engine.counters().storages, 0);
        }
    });
    assert!(launches * 2 < recorded, "{launches} launches of {recorded}");
}
