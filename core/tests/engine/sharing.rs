//! Commands and recordings share packed constants.

use crate::fake::{Controls, Fake, Memory};
use crate::recordings::record;
use crate::support::{Random, floats, read, roomy, with_engine};
use libtensor_core::engine::{Engine, Limits, RecordingId, TensorId};
use libtensor_core::ops::Conv2dOptions;
use libtensor_core::{DType, Result};
use std::rc::Rc;

/// A tensor of small integers, whose sums are exact, with its values.
struct Known {
    id: TensorId,
    values: Vec<f32>,
}

fn known(engine: &mut Engine<'_>, shape: &[usize], seed: u64) -> Known {
    let mut random = Random(seed);
    let values: Vec<_> = (0..shape.iter().product()).map(|_: usize| random.below(7) as f32 - 3.0).collect();
    Known { id: floats(engine, shape, &values), values }
}

fn constant(engine: &mut Engine<'_>, shape: &[usize], seed: u64) -> Known {
    let weights = known(engine, shape, seed);
    engine.freeze(weights.id).unwrap();
    weights
}

/// A recording, and what it must give.
struct Step {
    recording: RecordingId,
    tensors: [TensorId; 2],
    expected: Vec<f32>,
}

impl Step {
    fn new(
        engine: &mut Engine<'_>,
        x: Known,
        expected: Vec<f32>,
        op: impl FnOnce(&mut Engine<'_>, TensorId) -> Result<TensorId>,
    ) -> Result<Self> {
        engine.record_begin(true)?;
        let y = op(engine, x.id)?;
        let recording = engine.record_end(&[y]).inspect_err(|_| engine.release(x.id).unwrap())?;
        Ok(Self { recording, tensors: [x.id, y], expected })
    }

    fn check(&self, engine: &mut Engine<'_>) {
        engine.replay(self.recording).unwrap();
        let found = read::<f32>(engine, self.tensors[1]).unwrap();
        assert_eq!(found.len(), self.expected.len());
        assert!(found.iter().zip(&self.expected).all(|(found, expected)| (found - expected).abs() < 0.05));
    }

    fn release(self, engine: &mut Engine<'_>) {
        engine.release_recording(self.recording).unwrap();
        self.tensors.into_iter().for_each(|tensor| engine.release(tensor).unwrap());
    }

    fn packed_bytes(&self, engine: &Engine<'_>) -> usize {
        engine.recording_summary(self.recording).unwrap().packed_bytes
    }
}

/// `rows` by a square matrix of this `size`, or by its transpose.
fn matmul(
    engine: &mut Engine<'_>,
    weights: &Known,
    size: usize,
    rows: usize,
    transposes: bool,
) -> Result<Step> {
    let x = known(engine, &[rows, size], rows as u64);
    let weight = |k, column| weights.values[if transposes { column * size + k } else { k * size + column }];
    let sum = |at: usize| (0..size).map(|k| x.values[at / size * size + k] * weight(k, at % size)).sum();
    let expected = (0..rows * size).map(sum).collect();
    Step::new(engine, x, expected, |engine, x| {
        let view = engine.view(weights.id, |layout| layout.transpose(0, transposes.into()))?;
        engine.matmul(None, x, view)
    })
}

/// A padded 3×3 convolution with `CHANNELS` in each group, and `FILTERS` in all.
fn conv(engine: &mut Engine<'_>, weights: &Known, [groups, side]: [usize; 2]) -> Step {
    let x = known(engine, &[1, groups * CHANNELS, side, side], side as u64);
    let sum = |at: usize| {
        let (filter, row, column) = (at / side / side, at / side % side, at % side);
        let term = |tap: usize| {
            let (y, x_at) = ((row + tap / 3 % 3).wrapping_sub(1), (column + tap % 3).wrapping_sub(1));
            let channel = filter / (FILTERS / groups) * CHANNELS + tap / 9;
            let pixel =
                if y < side && x_at < side { x.values[(channel * side + y) * side + x_at] } else { 0.0 };
            pixel * weights.values[filter * CHANNELS * 9 + tap]
        };
        (0..CHANNELS * 9).map(term).sum()
    };
    let expected = (0..FILTERS * side * side).map(sum).collect();
    let mut options = Conv2dOptions::default();
    (options.padding, options.groups) = ([1, 1], groups as u32);
    Step::new(engine, x, expected, |engine, x| engine.conv2d(None, x, weights.id, None, &options)).unwrap()
}

const CHANNELS: usize = 64;
const FILTERS: usize = 64;

/// The bytes of the pool that releasing only the recording gives back.
fn freed_by(engine: &mut Engine<'_>, step: &Step) -> usize {
    let before = engine.counters().pool_bytes;
    engine.release_recording(step.recording).unwrap();
    before - engine.counters().pool_bytes
}

#[test]
fn a_copy_goes_with_the_last_of_its_recordings_in_any_order() {
    const SIZE: usize = 96;
    for seed in 0..8 {
        roomy(|engine| {
            let (weights, mut random) = (constant(engine, &[SIZE, SIZE], 1), Random(seed));
            let mut steps = [16, 64, 128, 256]
                .map(|rows| matmul(engine, &weights, SIZE, rows, false).unwrap())
                .into_iter()
                .collect::<Vec<_>>();
            assert!(steps.iter().all(|step| step.packed_bytes(engine) / (4 * SIZE * SIZE) == 1));
            engine.tune(steps[1].recording, 0, &mut |_, _| true).unwrap();
            engine.release(weights.id).unwrap();
            while !steps.is_empty() {
                steps.iter().for_each(|step| step.check(engine));
                let step = steps.swap_remove(random.below(steps.len()));
                // The last frees the weights too.
                assert_eq!(freed_by(engine, &step) / (4 * SIZE * SIZE), if steps.is_empty() { 2 } else { 0 });
            }
        });
    }
}

#[test]
fn other_views_devices_groups_and_owners_of_an_index_share_nothing() {
    roomy(|engine| {
        let device = engine.attach(Fake::controlled(Memory::Discrete, &Rc::default())).unwrap();
        let mut pool_bytes = Vec::new();
        for seed in 0..3 {
            let (weights, filters) =
                (constant(engine, &[32, 32], seed), constant(engine, &[FILTERS, CHANNELS, 3, 3], seed));
            let mut steps = Vec::new();
            for device in [device, engine.host()] {
                engine.use_device(device).unwrap();
                steps.extend(
                    [false, true].map(|transposes| matmul(engine, &weights, 32, 20, transposes).unwrap()),
                );
            }
            steps.extend([[2, 5], [4, 5], [1, 2]].map(|sizes| conv(engine, &filters, sizes)));
            assert!(steps.iter().all(|step| step.packed_bytes(engine) > 0));
            steps.iter().for_each(|step| step.check(engine));
            steps.into_iter().for_each(|step| step.release(engine));
            [weights.id, filters.id].into_iter().for_each(|tensor| engine.release(tensor).unwrap());
            pool_bytes.push(engine.counters().pool_bytes);
        }
        assert_eq!(pool_bytes[1], pool_bytes[2]);
    });
}

#[test]
fn a_convolution_takes_the_format_that_is_there_unless_it_is_slow_or_forbidden() {
    roomy(|engine| {
        let weights = constant(engine, &[FILTERS, CHANNELS, 3, 3], 1);
        let points = |engine: &Engine<'_>, step: &Step| step.packed_bytes(engine) / (4 * FILTERS * CHANNELS);
        // The largest image that takes F(2x2) by itself depends on the processor's vectors.
        let small = (10..16).rfind(|&side| {
            let alone = conv(engine, &weights, [1, side]);
            (points(engine, &alone) == 16, alone.release(engine)).0
        });
        let mut steps = Vec::from([32, small.unwrap(), 20, 2].map(|side| conv(engine, &weights, [1, side])));
        engine.set_winograd(false);
        steps.push(conv(engine, &weights, [1, 32]));
        assert_eq!(Vec::from_iter(steps.iter().map(|step| points(engine, step))), [36, 36, 36, 9, 9]);
        steps.iter().for_each(|step| step.check(engine));
        let freed = steps.iter().map(|step| freed_by(engine, step) / (4 * FILTERS * CHANNELS));
        assert_eq!(Vec::from_iter(freed), [0, 0, 36, 0, 9]);
    });
}

#[test]
fn thousands_of_commands_count_each_copy_once() {
    with_engine(&Limits::new(8192, 8192, 4096), 64 << 20, |engine| {
        let x = known(engine, &[32, 32], 0).id;
        let all = constant(engine, &[1000, 32, 32], 1).id;
        let mut packed_bytes = |commands: isize| {
            let (recording, _) = record(engine, |engine| {
                (0..commands).try_fold(x, |x, number| {
                    let weights = engine.view(all, |layout| layout.select(0, number % 1000))?;
                    engine.matmul(None, x, weights)
                })
            });
            engine.recording_summary(recording).unwrap().packed_bytes
        };
        let one = packed_bytes(1);
        assert!(one >= 4096 && packed_bytes(3000) == 1000 * one);
    });
}

#[test]
fn a_failure_at_any_call_leaks_nothing_and_spares_the_other_recording() {
    for has_other in [false, true] {
        for fail_at in 1.. {
            // The fake device checks at its end that all buffers and plans were given back.
            let failed = roomy(|engine| {
                let controls = Rc::new(Controls::default());
                let device = engine.attach(Fake::controlled(Memory::Discrete, &controls)).unwrap();
                engine.use_device(device).unwrap();
                let weights = constant(engine, &[32, 32], 1);
                let other = has_other.then(|| matmul(engine, &weights, 32, 16, false).unwrap());
                controls.fail_in.set(fail_at);
                let tuned = matmul(engine, &weights, 32, 48, false)
                    .and_then(|step| engine.tune(step.recording, 0, &mut |_, _| true));
                let failed = controls.fail_in.replace(0) == 0;
                assert!(failed || (tuned.is_ok() && fail_at > 3));
                matmul(engine, &weights, 32, 48, false).unwrap().check(engine);
                other.inspect(|other| other.check(engine));
                failed
            });
            if !failed {
                break;
            }
        }
    }
}

#[test]
fn compact_weights_are_packed_only_where_they_do_not_grow() {
    roomy(|engine| {
        let (matrix, narrow) = (constant(engine, &[96, 96], 1), constant(engine, &[84, 84], 2));
        let filters = constant(engine, &[FILTERS, CHANNELS, 3, 3], 3);
        let halved = |engine: &mut Engine<'_>, weights: &Known| {
            let id = engine.cast(None, weights.id, DType::F16).unwrap();
            engine.freeze(id).unwrap();
            Known { id, values: weights.values.clone() }
        };
        let (half_matrix, half_filters) = (halved(engine, &matrix), halved(engine, &filters));
        // The packed bytes, as a percentage of the originals'.
        let mut percentages = |compact| {
            engine.set_compact_weights(compact);
            let steps = [
                (matmul(engine, &matrix, 96, 64, false).unwrap(), &matrix),
                (matmul(engine, &half_matrix, 96, 64, false).unwrap(), &half_matrix),
                (matmul(engine, &narrow, 84, 33, false).unwrap(), &narrow),
                (conv(engine, &filters, [1, 24]), &filters),
                (conv(engine, &half_filters, [1, 24]), &half_filters),
            ];
            steps.map(|(step, weights)| {
                step.check(engine);
                let percentage =
                    100 * step.packed_bytes(engine) / engine.layout(weights.id).unwrap().size_bytes();
                step.release(engine);
                percentage
            })
        };
        let (quick, compact) = (percentages(false), percentages(true));
        assert!(quick[0] == 100 && quick[2..].iter().all(|&percentage| percentage > 110), "{quick:?}");
        assert_eq!(compact[..3], [100, 0, 0]);
        assert!(compact[3] <= 100 && compact[4] == 0, "{compact:?}");
    });
}
