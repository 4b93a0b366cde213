//! What recordings fuse, fold, refuse and print.

use crate::fake::{Controls, Fake, Lack, Memory};
use crate::support::{assert_fails, counting, floats, read, roomy, with_engine};
use libtensor_core::engine::{Arg, Engine, Kind, Limits, RecordingId, TensorId};
use libtensor_core::ops::Axes;
use libtensor_core::recording::Notation;
use libtensor_core::{DType, Layout, Result, Status};
use std::rc::Rc;

pub fn record(
    engine: &mut Engine<'_>,
    f: impl FnOnce(&mut Engine<'_>) -> Result<TensorId>,
) -> (RecordingId, TensorId) {
    engine.record_begin(true).unwrap();
    let output = f(engine).unwrap();
    (engine.record_end(&[output]).unwrap(), output)
}

/// The launches of a recording, and what its replay gives.
fn replayed(
    engine: &mut Engine<'_>,
    f: impl FnOnce(&mut Engine<'_>) -> Result<TensorId>,
) -> (usize, Vec<f32>) {
    let (recording, output) = record(engine, f);
    engine.replay(recording).unwrap();
    (engine.recording_summary(recording).unwrap().launches, read(engine, output).unwrap())
}

#[test]
fn a_chain_through_views_and_casts_is_one_launch() {
    roomy(|engine| {
        let x = counting(engine, &[2, 3]);
        let found = replayed(engine, |engine| {
            let doubled = engine.mul(None, x.into(), Arg::Int(2))?;
            let transposed = engine.view(doubled, |layout| layout.transpose(0, 1)?.flip(0))?;
            let whole = engine.cast(None, transposed, DType::I8)?;
            let flat = engine.reshape(whole, &[6])?;
            let back = engine.cast(None, flat, DType::F32)?;
            let positive = engine.relu(None, back)?;
            engine.add(None, positive.into(), back.into())
        });
        assert_eq!(found, (1, vec![8.0, 20.0, 4.0, 16.0, 0.0, 12.0]));
    });
}

#[test]
fn chains_ride_before_and_after_a_reduction_and_a_matmul() {
    roomy(|engine| {
        let (x, bias) = (counting(engine, &[2, 2]), floats(engine, &[2], &[-4.0, 1.0]));
        let half = engine.cast(None, x, DType::F16).unwrap();
        let norm = replayed(engine, |engine| {
            let squares = engine.mul(None, x.into(), x.into())?;
            let sums = engine.sum(None, squares, Axes { list: &[0], keepdims: false })?;
            engine.add(None, sums.into(), bias.into())
        });
        assert_eq!(norm, (1, vec![0.0, 11.0]));
        let layer = replayed(engine, |engine| {
            let weight = engine.cast(None, half, DType::F32)?;
            let y = engine.matmul(None, x, weight)?;
            engine.add(Some(y), y.into(), bias.into())?;
            engine.relu(Some(y), y)
        });
        assert_eq!(layer, (1, vec![0.0, 4.0, 2.0, 12.0]));
    });
}

#[test]
fn constants_are_folded_and_replays_see_new_inputs_without_allocating() {
    roomy(|engine| {
        let device = engine.attach(Fake::new(Memory::Discrete)).unwrap();
        engine.use_device(device).unwrap();
        let x = counting(engine, &[2]);
        let (recording, y) = record(engine, |engine| {
            let table = counting(engine, &[2, 2]);
            let sums = engine.sum(None, table, Axes { list: &[1], keepdims: false })?;
            engine.argmax(None, x, Axes { list: &[], keepdims: false })?;
            engine.add(None, x.into(), sums.into())
        });
        assert_fails(read::<f32>(engine, y), Status::Unwritten, "never written");
        let mut seen = Vec::new();
        for value in [10f32, 20.0, 30.0] {
            engine.write(x, bytemuck::cast_slice(&[value; 2])).unwrap();
            engine.replay(recording).unwrap();
            assert_eq!(read::<f32>(engine, y).unwrap(), [value + 1.0, value + 5.0]);
            seen.push(engine.counters());
        }
        let [before, after] = [seen[1], seen[2]];
        assert_eq!(
            (after.allocations, after.builds, after.pool_bytes),
            (before.allocations, before.builds, before.pool_bytes)
        );
        let totals = [before, after].map(|all| [all.launches, all.uploads, all.downloads]);
        assert_eq!(totals[1], totals[0].map(|count| count + 1));
    });
}

#[test]
fn a_plain_copy_of_large_weights_is_never_made() {
    roomy(|engine| {
        let (x, weight) = (counting(engine, &[2, 128]), counting(engine, &[128, 128]));
        engine.freeze(weight).unwrap();
        record(engine, |engine| {
            engine.cast(None, weight, DType::F32).and_then(|same| engine.matmul(None, x, same))
        });
        assert_eq!((engine.counters().storages, engine.counters().launches), (3, 0));
    });
}

#[test]
fn a_failure_inside_fails_the_recording_and_keeps_nothing() {
    roomy(|engine| {
        let x = counting(engine, &[2, 3]);
        engine.record_begin(true).unwrap();
        assert_fails(engine.record_begin(true), Status::State, "already");
        assert_fails(engine.scope_end(&[]), Status::State, "no scope");
        let y = engine.neg(None, x).unwrap();
        let error = engine.matmul(None, y, x).unwrap_err();
        engine.report(&error);
        assert_fails(engine.record_end(&[y]), Status::Shape, "a is [2,3] but b is [2,3]");
        assert_fails(engine.record_end(&[]), Status::State, "no recording");
        engine.record_begin(true).unwrap();
        let blank = engine.empty(DType::F32, &[2]).unwrap();
        let y = engine.neg(None, blank).unwrap();
        assert_fails(engine.record_end(&[y]), Status::Unwritten, "neg reads a tensor that was never written");
        let left = engine.counters();
        assert_eq!((left.tensors, left.storages, left.commands, engine.scope_depth()), (1, 1, 0, 0));
    });
}

/// The expected bytes are those of the scalar, which the test lays out itself.
#[test]
fn a_fill_seen_as_another_type_keeps_its_bytes() {
    let ones = |dtype| match dtype {
        DType::F16 => vec![0, 0x3c],
        DType::BF16 => vec![0x80, 0x3f],
        DType::F32 => 1f32.to_le_bytes().into(),
        DType::F64 => 1f64.to_le_bytes().into(),
        _ => 1u64.to_le_bytes()[..dtype.size_bytes()].into(),
    };
    let types = || DType::ALL.iter().copied().filter(|dtype| !dtype.is_block());
    roomy(|engine| {
        // A large fill is left for its reader to absorb, and a small one is folded.
        for size_bytes in [64, 32768] {
            for (from, to) in types().flat_map(|from| types().map(move |to| (from, to))) {
                let (recording, copy) = record(engine, |engine| {
                    let filled = engine.full(from, &[size_bytes / from.size_bytes()], Arg::Int(1))?;
                    let view =
                        engine.view(filled, |_| Layout::contiguous(to, &[size_bytes / to.size_bytes()]))?;
                    engine.copy(None, view)
                });
                engine.replay(recording).unwrap();
                let (mut found, mut expected) = (vec![0; size_bytes], ones(from).repeat(size_bytes));
                expected
                    .iter_mut()
                    .filter(|_| to == DType::Bool)
                    .for_each(|byte| *byte = u8::from(*byte != 0));
                engine.read(copy, &mut found).unwrap();
                assert!(found == expected[..size_bytes], "{from} as {to}");
                engine.release_recording(recording).and(engine.release(copy)).unwrap();
            }
        }
    });
}

#[test]
fn a_temporary_that_is_frozen_still_follows_its_input() {
    roomy(|engine| {
        let (x, weight) = (counting(engine, &[64, 64]), counting(engine, &[64, 64]));
        for kind in [Kind::Constant, Kind::Uniform] {
            let (recording, y) = record(engine, |engine| {
                let positive = engine.relu(None, weight)?;
                engine.set_kind(positive, kind)?;
                engine.matmul(None, x, positive)
            });
            for scale in [2f32, -1.0] {
                let diagonal: Vec<_> =
                    (0..64 * 64).map(|at| if at % 65 == 0 { scale } else { 0.0 }).collect();
                engine.write(weight, bytemuck::cast_slice(&diagonal)).unwrap();
                engine.replay(recording).unwrap();
                let expected: Vec<_> = (0..64 * 64).map(|at| at as f32 * scale.max(0.0)).collect();
                assert!(read::<f32>(engine, y).unwrap() == expected);
            }
        }
    });
}

#[test]
fn a_constant_that_each_replay_would_write_is_refused() {
    roomy(|engine| {
        let x = counting(engine, &[64, 64]);
        for dst in [None, Some(counting(engine, &[64, 64]))] {
            engine.record_begin(true).unwrap();
            let weight = engine.relu(dst, x).unwrap();
            engine.freeze(weight).unwrap();
            let y = engine.matmul(None, x, weight).unwrap();
            assert_fails(
                engine.record_end(&[y, weight]),
                Status::ReadOnly,
                "compute it before the recording",
            );
        }
    });
}

#[test]
fn reading_a_result_too_early_names_the_recording() {
    roomy(|engine| {
        let x = counting(engine, &[2]);
        engine.record_begin(true).unwrap();
        let y = engine.neg(None, x).unwrap();
        assert_fails(read::<f32>(engine, y), Status::Unwritten, "only when it is replayed");
        engine.record_end(&[y]).unwrap();
        assert_fails(engine.neg(None, y), Status::Unwritten, "only when it is replayed");
    });
}

#[test]
fn a_small_recording_needs_little_memory_however_many_tensors_there_were() {
    let limits = Limits::new(20_000, 20_000, 8);
    with_engine(&limits, 32 << 10, |engine| {
        let many: Vec<_> = (0..19_000).map(|_| engine.empty(DType::F32, &[1]).unwrap()).collect();
        let x = counting(engine, &[2]);
        many.into_iter().for_each(|tensor| engine.release(tensor).unwrap());
        assert_eq!(replayed(engine, |engine| engine.neg(None, x)), (1, vec![0.0, -1.0]));
    });
}

#[test]
#[cfg(not(feature = "firmware-capacities"))] // Firmware keeps its scratch memory.
fn large_scratch_memory_goes_with_the_tensors_and_recordings_that_needed_it() {
    use libtensor_core::{command::Access, ops::Extreme};
    const COUNT: usize = 4 << 20;
    roomy(|engine| {
        let one = counting(engine, &[1]);
        let (many, before) =
            (engine.view(one, |layout| layout.broadcast_to(&[COUNT])).unwrap(), engine.counters());
        let sort = |engine: &mut Engine<'_>| engine.arg_top_k(None, many, COUNT, 0, Extreme::Largest);
        let (recording, order) = record(engine, sort);
        assert!(engine.counters().pool_bytes > 8 * COUNT);
        engine.release(order).and(engine.release_recording(recording)).unwrap();
        assert_eq!(engine.counters().pool_bytes, before.pool_bytes);
        // The op takes its scratch memory before it finds that its input is mapped.
        let order = engine.empty(DType::I32, &[COUNT]).unwrap();
        engine.map(one, Access::Read).unwrap();
        assert_fails(engine.arg_top_k(Some(order), many, COUNT, 0, Extreme::Largest), Status::Busy, "mapped");
        assert!(engine.counters().pool_bytes > 4 * COUNT);
        engine.release(order).unwrap();
        assert_eq!(engine.counters().pool_bytes, before.pool_bytes);
    });
}

#[test]
fn the_graph_leads_from_each_piece_of_a_temporary_to_its_reader() {
    roomy(|engine| {
        let x = counting(engine, &[2, 2]);
        let (recording, _) = record(engine, |engine| {
            engine.neg(None, x)?;
            let joined = engine.concatenate(None, &[x, x], 1)?;
            let sums = engine.cumsum(None, x, 0)?;
            engine.matmul(None, sums, joined)
        });
        let mut graph = String::new();
        engine.describe_recording(recording, Notation::Graphviz, &mut graph).unwrap();
        let edges = graph.lines().filter_map(|line| line.trim().split(" [").next());
        let between_launches: Vec<_> = edges.filter(|edge| edge.matches("launch").count() == 2).collect();
        assert_eq!(between_launches, ["launch0 -> launch1", "launch2 -> launch3", "launch1 -> launch3"]);
    });
}

#[test]
fn a_missing_op_falls_back_only_if_allowed_and_the_text_shows_the_transfers() {
    roomy(|engine| {
        let controls = Rc::new(Controls::default());
        controls.lacks.set(Lack::Matmul);
        let device = engine.attach(Fake::controlled(Memory::Discrete, &controls)).unwrap();
        engine.use_device(device).unwrap();
        let x = counting(engine, &[2, 2]);
        assert_fails(engine.matmul(None, x, x), Status::Unsupported, "does not run on fake");
        engine.set_fallback(true);
        let (recording, y) = record(engine, |engine| {
            let product = engine.matmul(None, x, x)?;
            let sums = engine.cumsum(None, product, 0)?;
            let sums = engine.neg(None, sums)?;
            engine.sum(None, sums, Axes { list: &[1], keepdims: false })
        });
        engine.replay(recording).unwrap();
        assert_eq!((read::<f32>(engine, y).unwrap(), engine.counters().fallbacks), (vec![-5.0, -22.0], 1));
        let [text, graph] = [Notation::Text, Notation::Graphviz].map(|notation| {
            let mut text = String::new();
            engine.describe_recording(recording, notation, &mut text).map(|()| text).unwrap()
        });
        for part in [
            "launch matmul on device 0",
            "to device 1: 16 bytes",
            "cumsum {neg}",
            "3 launches from 4 commands",
        ] {
            assert!(text.contains(part), "{text}");
        }
        assert!(
            graph.starts_with("digraph") && graph.contains("launch1 -> launch2") && graph.contains("dashed"),
            "{graph}"
        );
    });
}
