//! Work of several commands, a replay or an op in parts, is refused before the first changes anything.

use crate::fake::{Controls, Fake, Lack, Memory};
use crate::recordings::record;
use crate::support::{Random, assert_fails, counting, floats, read, roomy};
use libtensor_core::command::Access;
use libtensor_core::engine::{Arg, DeviceId, Engine, RecordingId, TensorId};
use libtensor_core::ops::{Axes, ColorSpace, Extreme};
use libtensor_core::{DType, Result, Status};
use std::rc::Rc;

fn use_fake(engine: &mut Engine<'_>) -> (DeviceId, Rc<Controls>) {
    let controls = Rc::new(Controls::default());
    let device = engine.attach(Fake::controlled(Memory::Discrete, &controls)).unwrap();
    engine.use_device(device).unwrap();
    (device, controls)
}

/// A recording that counts its replays, and then does `rest`.
struct Counted {
    recording: RecordingId,
    count: TensorId,
}

impl Counted {
    fn new(
        engine: &mut Engine<'_>,
        rest: impl FnOnce(&mut Engine<'_>) -> Result<TensorId>,
    ) -> (Self, TensorId) {
        let count = engine.zeros(DType::F32, &[]).unwrap();
        let (recording, output) = record(engine, |engine| {
            engine.add(Some(count), count.into(), Arg::Int(1))?;
            rest(engine)
        });
        (Self { recording, count }, output)
    }

    #[track_caller]
    fn assert_refused(&self, engine: &mut Engine<'_>, status: Status, words: &str) {
        assert_fails(engine.replay(self.recording), status, words);
        assert_eq!(read::<f32>(engine, self.count).unwrap(), [0.0]);
    }
}

#[test]
fn an_input_that_is_unwritten_or_mapped_stops_a_replay() {
    roomy(|engine| {
        let late = engine.empty(DType::F32, &[2]).unwrap();
        let (counted, _) = Counted::new(engine, |engine| engine.neg(None, late));
        counted.assert_refused(engine, Status::Unwritten, "never written");
        engine.map(late, Access::Write).unwrap();
        counted.assert_refused(engine, Status::Busy, "mapped");
    });
}

/// The model is a value for each element, and the device that has it.
#[test]
fn a_replay_is_refused_exactly_when_it_would_read_what_is_not_there() {
    const LEN: usize = 12;
    let (random, mut outcomes) = (&mut Random(8), [0; 3]);
    roomy(|engine| {
        let (device, _) = use_fake(engine);
        for _ in 0..3000 {
            engine.scope_begin().unwrap();
            let cache = engine.empty(DType::F32, &[LEN]).unwrap();
            let piece = |engine: &mut Engine<'_>, random: &mut Random, most: usize| {
                let start = random.below(LEN);
                let end = LEN.min(start + 1 + random.below(most));
                (engine.slice(cache, 0, start as isize, end as isize, 1).unwrap(), start..end)
            };
            let mut model = [None; LEN];
            for _ in 0..random.below(4) {
                let (view, elements) = piece(engine, random, 8);
                let writer = random.pick(&[device, engine.host()]);
                engine.use_device(writer).and(engine.fill(view, Arg::Int(1))).unwrap();
                model[elements].fill(Some((1.0, writer)));
            }
            engine.use_device(device).unwrap();
            let mut elements_read = 0..0;
            let (counted, total) = Counted::new(engine, |engine| {
                for _ in 0..random.below(6) {
                    let (view, elements) = piece(engine, random, 5);
                    engine.fill(view, Arg::Int(10))?;
                    model[elements].fill(Some((10.0, device)));
                }
                let view;
                (view, elements_read) = piece(engine, random, LEN);
                engine.sum(None, view, Axes { list: &[], keepdims: false })
            });
            let (seen, strict) = (&model[elements_read], random.one_in(2));
            let unwritten = seen.contains(&None);
            let forbidden = strict && seen.iter().flatten().any(|&(_, holder)| holder != device);
            engine.set_strict(strict);
            // Firmware's three ranges are too few for every pattern, and joining them is a transfer too.
            let may_join = strict && cfg!(feature = "firmware-capacities");
            let mut joined = false;
            match engine.replay(counted.recording).map_err(|error| error.status()) {
                Ok(()) if !unwritten && !forbidden => {
                    let expected: f32 = seen.iter().flatten().map(|(value, _)| value).sum();
                    assert_eq!(read::<f32>(engine, total).unwrap(), [expected]);
                    outcomes[0] += 1;
                }
                Err(Status::Unwritten) if unwritten => outcomes[1] += 1,
                Err(Status::Transfer) if forbidden => outcomes[2] += 1,
                Err(Status::Transfer) if may_join => joined = true,
                other => panic!("{other:?} for {seen:?}"),
            }
            if !joined {
                let replays = if unwritten || forbidden { 0.0 } else { 1.0 };
                assert_eq!(read::<f32>(engine, counted.count).unwrap(), [replays]);
            }
            engine.set_strict(false);
            engine.release_recording(counted.recording).and(engine.scope_end(&[])).unwrap();
        }
    });
    assert!(outcomes.iter().all(|&count| count > 200), "{outcomes:?}");
}

#[test]
fn strict_mode_stops_a_replay_that_keeps_bytes_from_another_device() {
    roomy(|engine| {
        let (device, _) = use_fake(engine);
        let matrix = counting(engine, &[2, 2]);
        let column = engine.select(matrix, 1, 0).unwrap();
        let (counted, _) = Counted::new(engine, |engine| engine.fill(column, Arg::Int(7)));
        engine.set_strict(true);
        counted.assert_refused(engine, Status::Transfer, "sync the tensor first");
        engine.sync(matrix, device).and(engine.replay(counted.recording)).unwrap();
        assert_eq!(read::<f32>(engine, matrix).unwrap(), [7.0, 1.0, 7.0, 3.0]);
    });
}

#[test]
fn strict_mode_stops_a_replay_that_would_join_too_many_ranges() {
    roomy(|engine| {
        use_fake(engine);
        let matrix = counting(engine, &[40, 2]);
        let (counted, _) = Counted::new(engine, |engine| {
            let rows = (0..20).map(|row| engine.select(matrix, 0, 2 * row).unwrap()).collect::<Vec<_>>();
            rows.into_iter().try_fold(matrix, |_, row| engine.fill(row, Arg::Int(7)))
        });
        engine.set_strict(true);
        assert_fails(engine.replay(counted.recording), Status::Transfer, "sync the tensor first");
    });
}

#[test]
fn a_device_that_is_full_or_lost_stops_a_replay() {
    roomy(|engine| {
        let (device, controls) = use_fake(engine);
        engine.use_device(engine.host()).unwrap();
        let (counted, large) = Counted::new(engine, |engine| {
            let one = engine.zeros(DType::F32, &[])?;
            let large = engine.empty(DType::F32, &[1000])?;
            engine.use_device(device)?;
            engine.copy(Some(large), one)
        });
        engine.remove_copy(large, device).unwrap();
        controls.largest_bytes.set(Some(100));
        counted.assert_refused(engine, Status::Memory, "full");
        controls.largest_bytes.set(None);
        engine.add_copy(large, device).unwrap();
        controls.fatal.set(true);
        controls.fail_in.set(1);
        assert_fails(engine.fence(device), Status::Lost, "lost");
        counted.assert_refused(engine, Status::Lost, "lost");
    });
}

#[test]
fn scratch_memory_that_cannot_grow_stays_for_the_recordings() {
    roomy(|engine| {
        let (device, controls) = use_fake(engine);
        let (x, indices) = (counting(engine, &[4096]), engine.empty(DType::I32, &[4096]).unwrap());
        let (recording, best) = record(engine, |engine| engine.arg_top_k(None, x, 2, 0, Extreme::Largest));
        engine.sync(x, device).and(engine.add_copy(indices, device)).unwrap();
        controls.largest_bytes.set(Some(4096));
        assert_fails(engine.arg_top_k(Some(indices), x, 4096, 0, Extreme::Largest), Status::Memory, "full");
        controls.largest_bytes.set(Some(0));
        engine.replay(recording).unwrap();
        assert_eq!(read::<i32>(engine, best).unwrap(), [4095, 4094]);
    });
}

#[test]
fn a_concatenation_with_a_refused_part_writes_none() {
    roomy(|engine| {
        let (_, controls) = use_fake(engine);
        controls.lacks.set(Lack::Strides);
        let (dst, x) = (floats(engine, &[4], &[9.0; 4]), counting(engine, &[2]));
        let reversed = engine.flip(x, 0).unwrap();
        assert_fails(engine.concatenate(Some(dst), &[x, reversed], 0), Status::Unsupported, "does not run");
        assert_eq!(read::<f32>(engine, dst).unwrap(), [9.0; 4]);
    });
}

#[test]
fn parts_that_fall_back_are_not_uploaded() {
    roomy(|engine| {
        let (_, controls) = use_fake(engine);
        controls.lacks.set(Lack::Strides);
        engine.set_fallback(true);
        let (dst, x) = (engine.empty(DType::F32, &[2, 4]).unwrap(), counting(engine, &[2, 2]));
        engine.concatenate(Some(dst), &[x, x], 1).unwrap();
        assert_eq!(read::<f32>(engine, dst).unwrap(), [0.0, 1.0, 0.0, 1.0, 2.0, 3.0, 2.0, 3.0]);
        assert_eq!((engine.counters().uploads, engine.counters().fallbacks), (0, 2));
    });
}

#[test]
fn a_frame_of_odd_size_with_an_unwritten_edge_writes_nothing() {
    roomy(|engine| {
        let (y, uv) =
            (engine.empty(DType::U8, &[3, 2]).unwrap(), engine.zeros(DType::U8, &[2, 1, 2]).unwrap());
        let (dst, top) =
            (engine.full(DType::U8, &[3, 2, 3], Arg::Int(9)).unwrap(), engine.slice(y, 0, 0, 2, 1));
        engine.fill(top.unwrap(), Arg::Int(200)).unwrap();
        assert_fails(engine.nv12_to_rgb(Some(dst), y, uv, ColorSpace::Bt601), Status::Unwritten, "never");
        assert_eq!(read::<u8>(engine, dst).unwrap(), [9; 18]);
    });
}

#[test]
fn a_device_that_fails_between_two_parts_leaves_no_mixture() {
    let mut damaged = 0;
    for failing_call in 1..12 {
        roomy(|engine| {
            let (_, controls) = use_fake(engine);
            let (dst, x) = (floats(engine, &[4], &[9.0; 4]), counting(engine, &[2]));
            controls.fail_in.set(failing_call);
            let done = engine.concatenate(Some(dst), &[x, x], 0).is_ok();
            controls.fail_in.set(0);
            match read::<f32>(engine, dst) {
                Ok(values) => assert_eq!(values, if done { [0.0, 1.0, 0.0, 1.0] } else { [9.0; 4] }),
                Err(error) => {
                    assert!(!done && error.to_string().contains("lost in a failure"), "{error}");
                    damaged += 1;
                }
            }
        });
    }
    assert!(damaged > 0);
}
