//! Random calls over overlapping views on three fake devices, against flat arrays.

use crate::fake::{Controls, Fake, Memory};
use crate::support::{Random, limits, places, read, with_engine};
use libtensor_core::command::Access;
use libtensor_core::engine::{Arg, DeviceId, Engine, RecordingId, TensorId};
use libtensor_core::{DType, Layout, Result, Status};
use std::ptr::NonNull;
use std::rc::Rc;

const SHAPE: [usize; 2] = [8, 6];
const LEN: usize = SHAPE[0] * SHAPE[1];

struct Model {
    tensor: TensorId,
    /// `None` is never written: it reads as an error, or as 0 once the engine has filled a gap.
    values: [Option<u8>; LEN],
    /// A failure may have destroyed bytes, which then read as errors.
    damaged: bool,
    wrapped: Option<Box<[u8; LEN]>>,
}

#[derive(Clone, Copy)]
struct View {
    model: usize,
    layout: Layout,
}

struct World<'e, 'm> {
    engine: &'e mut Engine<'m>,
    random: Random,
    devices: Vec<DeviceId>,
    models: Vec<Model>,
    /// Computes `[0] = [1] + [2] + 1`, then `[3] = 7`.
    recording: Option<(RecordingId, [View; 4])>,
    controls: Rc<Controls>,
    faulty: bool,
    checked: usize,
}

impl World<'_, '_> {
    fn fresh(&mut self) -> Model {
        let (mut values, layout) = ([None; LEN], Layout::contiguous(DType::U8, &SHAPE).unwrap());
        self.engine.use_device(self.random.pick(&self.devices)).unwrap();
        let mut wrapped = self.random.one_in(3).then(|| self.frame(&mut values));
        let tensor = match &mut wrapped {
            // SAFETY: the box outlives the storage.
            Some(bytes) => unsafe { self.engine.wrap(NonNull::from(&mut bytes[..]), true, &layout, None) },
            None => self.engine.empty(DType::U8, &SHAPE),
        };
        Model { tensor: tensor.unwrap(), values, damaged: false, wrapped }
    }

    fn frame(&mut self, values: &mut [Option<u8>; LEN]) -> Box<[u8; LEN]> {
        let bytes = Box::new(std::array::from_fn(|_| self.random.below(256) as u8));
        *values = bytes.map(Some);
        bytes
    }

    fn views<const N: usize>(&mut self) -> [View; N] {
        let whole = Layout::contiguous(DType::U8, &SHAPE).unwrap();
        let shape = match self.random.below(8) {
            0 => SHAPE,
            1..=3 => [1, 1 + self.random.below(SHAPE[1])],
            _ => SHAPE.map(|size| 1 + self.random.below(size)),
        };
        std::array::from_fn(|_| {
            let transposed = shape[0] <= SHAPE[1] && self.random.one_in(4);
            let layout =
                self.random.window(&if transposed { whole.transpose(0, 1).unwrap() } else { whole }, &shape);
            View { model: self.random.below(self.models.len()), layout }
        })
    }

    /// Calls `f` with a tensor for each view, and judges its failure. Returns what it gave.
    fn attempt<T, const N: usize>(
        &mut self,
        views: [View; N],
        f: impl FnOnce(&mut Engine<'_>, [TensorId; N]) -> Result<T>,
    ) -> Option<T> {
        let tensors =
            views.map(|view| self.engine.view(self.models[view.model].tensor, |_| Ok(view.layout)).unwrap());
        let result = f(self.engine, tensors);
        tensors.iter().for_each(|&tensor| self.engine.release(tensor).unwrap());
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let unsure = |view: &View| {
            let model = &self.models[view.model];
            model.damaged || places(&view.layout).iter().any(|&at| model.values[at].is_none())
        };
        match error.status() {
            Status::Unwritten => assert!(views.iter().any(unsure), "{error:?}"),
            Status::Device | Status::Lost => assert!(self.faulty, "{error:?}"),
            Status::Overlap => {
                assert!(views[1..].iter().any(|view| view.model == views[0].model), "{error:?}")
            }
            Status::State | Status::Argument => {}
            _ => panic!("{error:?}"),
        }
        let midway = matches!(error.status(), Status::Device | Status::Lost) && (N > 3 || error.wrote());
        let lost = self.controls.fatal.get();
        views.iter().for_each(|view| self.models[view.model].damaged |= midway || lost);
        None
    }

    /// The values of a view that the engine has just agreed to read.
    fn values(&mut self, view: &View) -> Vec<u8> {
        places(&view.layout).iter().map(|&at| *self.models[view.model].values[at].get_or_insert(0)).collect()
    }

    fn store(&mut self, view: &View, values: impl IntoIterator<Item = u8>) {
        places(&view.layout)
            .iter()
            .zip(values)
            .for_each(|(&at, value)| self.models[view.model].values[at] = Some(value));
    }

    fn add(&mut self, [to, a, b]: [View; 3], more: u8) {
        let (a, b) = (self.values(&a), self.values(&b));
        self.store(&to, a.iter().zip(b).map(|(a, b)| a.wrapping_add(b).wrapping_add(more)));
    }

    fn step(&mut self) {
        let (device, value) = (self.random.pick(&self.devices), self.random.below(256) as u8);
        self.engine.use_device(device).unwrap();
        if self.faulty && self.controls.fail_in.get() == 0 && self.random.one_in(8) {
            self.controls.fail_in.set(1 + self.random.below(12) as u32);
            self.controls.midway.set(self.random.one_in(2));
        }
        let views @ [view, ..] = self.views::<3>();
        let len = view.layout.len();
        match self.random.below(40) {
            0..=9 => {
                if let Some(found) = self.attempt([view], |engine, [x]| read::<u8>(engine, x)) {
                    assert_eq!(found, self.values(&view));
                    self.checked += 1;
                }
            }
            10..=14 => {
                let values: Vec<u8> = (0..len).map(|at| value.wrapping_add(at as u8)).collect();
                if self.attempt([view], |engine, [x]| engine.write(x, &values)).is_some() {
                    self.store(&view, values);
                }
            }
            15..=20 => {
                if self.attempt([view], |engine, [x]| engine.fill(x, Arg::Int(value.into()))).is_some() {
                    self.store(&view, std::iter::repeat(value));
                }
            }
            21..=28 => {
                let views = if self.random.one_in(4) { [view, view, views[2]] } else { views };
                if self
                    .attempt(views, |engine, [to, a, b]| engine.add(Some(to), a.into(), b.into()))
                    .is_some()
                {
                    self.add(views, 0);
                }
            }
            29 | 30 => self.change_first_through_a_map(view, value),
            31 | 32 => _ = self.attempt([view], |engine, [x]| engine.sync(x, device)),
            33 => _ = self.attempt([view], |engine, [x]| engine.remove_copy(x, device)),
            34 if self.random.one_in(2) => _ = self.attempt([view], |engine, [x]| engine.move_to(x, device)),
            34 => _ = self.attempt([view], |engine, [x]| engine.add_copy(x, device)),
            35 if self.random.one_in(4) => self.replace(view.model),
            35 if self.random.one_in(3) => self.rebind(view),
            36 if self.random.one_in(3) => self.record(),
            _ => self.replay(),
        }
    }

    fn change_first_through_a_map(&mut self, view: View, value: u8) {
        let swap = |engine: &mut Engine<'_>, [x]: [_; 1]| {
            // SAFETY: a map gives the address of the first element.
            Ok(unsafe { engine.map(x, Access::ReadWrite)?.replace(value) })
        };
        if let Some(old) = self.attempt([view], swap) {
            assert_eq!(old, self.values(&view)[0]);
            self.store(&view, [value]);
        }
    }

    fn forget_recording(&mut self) {
        if let Some((recording, _)) = self.recording.take() {
            self.engine.release_recording(recording).unwrap();
        }
    }

    fn record(&mut self) {
        self.forget_recording();
        let views = self.views::<4>();
        let devices: [_; 2] = std::array::from_fn(|_| self.random.pick(&self.devices));
        let recording = self.attempt(views, |engine, [to, a, b, other]| {
            engine.record_begin(true)?;
            let sum = engine.add(None, a.into(), b.into())?;
            engine.use_device(devices[0])?;
            engine.add(Some(to), sum.into(), Arg::Int(1))?;
            engine.use_device(devices[1])?;
            engine.fill(other, Arg::Int(7))?;
            engine.record_end(&[])
        });
        // Where the second write replaces a whole storage, the first may be dropped, inputs and all.
        self.recording = recording.map(|recording| (recording, views));
        if views[0].model == views[3].model {
            self.forget_recording();
        }
    }

    fn replay(&mut self) {
        if let Some((recording, views @ [to, a, b, other])) = self.recording
            && self.attempt(views, |engine, _| engine.replay(recording)).is_some()
        {
            self.add([to, a, b], 1);
            self.store(&other, std::iter::repeat(7));
        } else if let Some((_, [to, ..])) = self.recording {
            // A damaged last destination can stop a replay after its first write.
            self.models[to.model].damaged |= self.faulty;
        }
    }

    /// Results must have reached the user's memory by the time it is given back.
    fn check_returned(&self, model: &Model) {
        if let Some(bytes) = model.wrapped.as_ref().filter(|_| !self.faulty) {
            assert_eq!(bytes.map(Some), model.values);
        }
    }

    fn replace(&mut self, index: usize) {
        self.forget_recording();
        let fresh = self.fresh();
        let old = std::mem::replace(&mut self.models[index], fresh);
        self.engine.release(old.tensor).unwrap();
        self.check_returned(&old);
    }

    fn rebind(&mut self, view: View) {
        let mut values = [None; LEN];
        let mut bytes = self.frame(&mut values);
        let memory = NonNull::from(&mut bytes[..]);
        // SAFETY: the box outlives its use by the storage.
        let rebound = self.attempt([view], |engine, [x]| unsafe { engine.rebind(x, memory) });
        if rebound.is_some() {
            self.check_returned(&self.models[view.model]);
            let model = &mut self.models[view.model];
            (model.values, model.wrapped, model.damaged) = (values, Some(bytes), false);
        }
    }
}

/// Returns how many reads were checked.
fn simulate(seed: u64, steps: usize, intervals: u32, faulty: bool, fatal: bool) -> usize {
    let mut limits = limits();
    limits.intervals = intervals;
    with_engine(&limits, 1 << 20, |engine| {
        let (mut random, controls) = (Random(seed), Rc::new(Controls::default()));
        for _ in 0..3 {
            let memory = random.pick(&[Memory::Discrete, Memory::Discrete, Memory::Shared, Memory::Cached]);
            engine.attach(Fake::controlled(memory, &controls)).unwrap();
        }
        let devices = engine.devices().collect();
        let mut world = World {
            engine,
            random,
            devices,
            models: Vec::new(),
            recording: None,
            controls,
            faulty,
            checked: 0,
        };
        world.models = (0..3).map(|_| world.fresh()).collect();
        for step in 0..steps {
            world.controls.fatal.set(fatal && step > steps * 3 / 4);
            world.step();
        }
        world.forget_recording();
        world.models.iter().for_each(|model| world.engine.release(model.tensor).unwrap());
        let left = world.engine.counters();
        assert_eq!((left.tensors, left.storages, left.commands), (0, 0, 0));
        world.checked
    })
}

fn run(seeds: std::ops::Range<u64>, steps: usize, intervals: u32, faulty: bool, fatal: bool) {
    let total = seeds.clone().count() * steps;
    let checked: usize = seeds
        .map(|seed| {
            let result = std::panic::catch_unwind(|| simulate(seed, steps, intervals, faulty, fatal));
            result.unwrap_or_else(|_| panic!("with seed {seed}"))
        })
        .sum();
    assert!(checked > total / 10, "only {checked} reads succeeded");
}

#[test]
fn a_million_steps_match_the_model() {
    run(0..200, 5000, u32::MAX, false, false);
}

#[test]
fn a_million_steps_match_the_model_with_one_interval() {
    run(200..400, 5000, 1, false, false);
}

#[test]
fn two_intervals_match_the_model() {
    run(400..440, 5000, 2, false, false);
}

#[test]
fn passing_faults_leave_old_values_or_errors() {
    run(500..530, 5000, 2, true, false);
    run(530..560, 5000, u32::MAX, true, false);
}

#[test]
fn lost_devices_leave_right_values_or_errors() {
    run(600..900, 400, 3, true, true);
}
