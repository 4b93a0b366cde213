//! Random programs with views and writes in place: a replay gives what running op by op gives.

use crate::fake::{Fake, Memory};
use crate::support::{Random, floats, read, roomy};
use libtensor_core::engine::{Arg, DeviceId, Engine, TensorId};
use libtensor_core::ops::{Conv2dOptions, Pool2dOptions};
use libtensor_core::{DType, Result};

const SHAPE: [usize; 4] = [1, 4, 4, 6];

/// Whole numbers stay exact whatever the order of a sum, so results are compared exactly.
fn input(engine: &mut Engine<'_>, random: &mut Random, shape: &[usize]) -> TensorId {
    let values: Vec<_> = (0..shape.iter().product()).map(|_: usize| random.below(7) as f32 - 3.0).collect();
    floats(engine, shape, &values)
}

/// A view of `x` that has `x`'s shape.
fn view(engine: &mut Engine<'_>, random: &mut Random, x: TensorId) -> Result<TensorId> {
    let (axis, index) = (1 + random.below(3) as isize, random.below(4) as isize);
    match random.below(10) {
        0 => engine.view(x, |own| own.transpose(1, 2)),
        1 => engine.view(x, |own| own.flip(axis)),
        2 => engine.view(x, |own| own.slice(axis, index, index + 1, 1)?.broadcast_to(&SHAPE)),
        3 => engine.view(x, |own| own.reshape(&[1, 6, 4, 4])?.permute(&[0, 2, 3, 1])).or(Ok(x)),
        _ => Ok(x),
    }
}

fn op(
    engine: &mut Engine<'_>,
    random: &mut Random,
    [a, b]: [TensorId; 2],
    weights: [TensorId; 2],
) -> Result<TensorId> {
    let axis = 1 + random.below(3) as isize;
    let (mut conv, mut pool) = (Conv2dOptions::default(), Pool2dOptions::default());
    (conv.dilation, conv.padding, pool.stride, pool.padding) = ([2, 2], [1, 1], [1, 1], [1, 1]);
    let bounded = |engine: &mut Engine<'_>, x| engine.clamp(Some(x), x, Arg::Int(-9), Arg::Int(9));
    let result = match random.below(14) {
        0 => return engine.relu(None, a),
        1 => return engine.maximum(None, a.into(), b.into()),
        2 => return engine.copy(None, a),
        3 => return engine.cast(None, a, DType::F16).and_then(|half| engine.cast(None, half, DType::F32)),
        4 => return engine.max_pool2d(None, a, [3, 3], &pool),
        5 => engine.mul(None, a.into(), b.into())?,
        6 => engine.matmul(None, a, weights[0])?,
        7 => engine.conv2d(None, a, weights[1], None, &conv)?,
        8 => engine.cumsum(None, a, axis)?,
        9 => engine.sum(None, a, &[axis], true).and_then(|sum| engine.sub(None, sum.into(), b.into()))?,
        10 => engine
            .arange(None, DType::F32, 6, Arg::Int(0), Arg::Int(1))
            .and_then(|ramp| engine.add(None, ramp.into(), a.into()))?,
        11 => {
            let halves = [
                engine.view(a, |own| own.slice(axis, 2, 9, 1))?,
                engine.view(b, |own| own.slice(axis, 0, 2, 1))?,
            ];
            return engine.concatenate(None, &halves, axis);
        }
        _ => engine.add(None, a.into(), b.into())?,
    };
    bounded(engine, result)
}

/// Runs or records the program of a seed on `inputs`, and returns its outputs.
fn program(
    engine: &mut Engine<'_>,
    seed: u64,
    devices: &[DeviceId],
    inputs: &[TensorId],
    weights: [TensorId; 2],
) -> Vec<TensorId> {
    let (random, mut values) = (&mut Random(seed), inputs.to_vec());
    engine.use_device(random.pick(devices)).unwrap();
    for _ in 0..1 + random.below(12) {
        if random.one_in(12) {
            engine.use_device(random.pick(devices)).unwrap();
        }
        let newest = values[values.len() - 1 - usize::from(random.one_in(4))];
        let other = random.pick(&values);
        let args = [view(engine, random, newest).unwrap(), view(engine, random, other).unwrap()];
        if random.one_in(5) {
            // Refusals, of overlaps and of constants, are the same either way.
            let target = random.pick(&values);
            let part = engine.view(target, |own| own.slice(3, 1, 5, 1)).unwrap();
            let _ = match random.below(3) {
                0 => engine.fill(part, Arg::Int(2)),
                1 => engine.neg(Some(target), args[0]),
                _ => engine.minimum(Some(target), target.into(), args[1].into()),
            };
        } else {
            values.push(op(engine, random, args, weights).unwrap());
        }
    }
    let last = values.len() - 1;
    (0..=last).filter(|&at| at == last || random.one_in(8)).map(|at| values[at]).collect()
}

#[test]
fn replays_agree_with_eager_runs() {
    let (mut recorded, mut launches) = (0, 0);
    roomy(|engine| {
        for memory in [Memory::Discrete, Memory::Shared] {
            engine.attach(Fake::new(memory)).unwrap();
        }
        let devices: Vec<_> = engine.devices().collect();
        for seed in 0..4000 {
            engine.scope_begin().unwrap();
            let [eager, replayed] = [false, true].map(|records| {
                let random = &mut Random(seed);
                let inputs: Vec<_> = (0..3).map(|_| input(engine, random, &SHAPE)).collect();
                let weights = [input(engine, random, &[6, 6]), input(engine, random, &[4, 4, 2, 2])];
                [inputs[0], weights[seed as usize % 2]].into_iter().for_each(|x| engine.freeze(x).unwrap());
                let mut outputs = Vec::new();
                if records {
                    engine.record_begin(true).unwrap();
                    outputs = program(engine, seed, &devices, &inputs, weights);
                    let recording = engine.record_end(&outputs).unwrap();
                    (0..2).for_each(|_| engine.replay(recording).unwrap());
                    let summary = engine.recording_summary(recording).unwrap();
                    assert!(summary.arena_bytes * 10 <= summary.peak_bytes * 11, "{summary:?}");
                    (recorded, launches) = (recorded + summary.recorded, launches + summary.launches);
                    engine.release_recording(recording).unwrap();
                } else {
                    (0..2).for_each(|_| outputs = program(engine, seed, &devices, &inputs, weights));
                }
                outputs.iter().chain(&inputs).map(|&x| read::<f32>(engine, x).unwrap()).collect::<Vec<_>>()
            });
            assert_eq!(eager, replayed, "seed {seed}");
            engine.scope_end(&[]).unwrap();
            assert_eq!(engine.counters().storages, 0);
        }
    });
    assert!(launches * 2 < recorded, "{launches} launches of {recorded}");
}
