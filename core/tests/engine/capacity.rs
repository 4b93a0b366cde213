//! Every capacity runs out, and every backend call fails, at every point of one scenario.

use crate::fake::{Controls, Fake, Memory};
use crate::support::{floats, limits, read, with_engine, with_tables};
use libtensor_core::engine::{Arg, Engine, Limits, TensorId};
use libtensor_core::ops::Axes;
use libtensor_core::{DType, Result, Status};
use std::rc::Rc;

const VALUES: [f32; 4] = [1.0, 2.0, 3.0, 4.0];

/// Makes, views, computes, records, replays and reads, and releases all that it made.
fn scenario(engine: &mut Engine<'_>, x: TensorId) -> Result<Vec<f32>> {
    engine.scope_begin()?;
    let result = (|| {
        let transposed = engine.view(x, |layout| layout.transpose(0, 1))?;
        let square = engine.matmul(None, x, transposed)?;
        engine.freeze(square)?;
        engine.record_begin(true)?;
        let output = (|| {
            let weight = engine.add(None, square.into(), Arg::Int(1))?;
            let product = engine.matmul(None, x, weight)?;
            let product = engine.neg(None, product)?;
            engine.sum(None, product, Axes { list: &[0], keepdims: false })
        })()
        .inspect_err(|error| engine.report(error));
        let recording = engine.record_end(output.as_ref().map_or(&[], std::slice::from_ref))?;
        let values = engine.replay(recording).and_then(|()| read(engine, output?));
        engine.release_recording(recording).and(values)
    })();
    engine.scope_end(&[]).and(result)
}

/// x @ x.T + 1 is [[6,12],[12,26]], and x times that is [[30,64],[66,140]].
const EXPECTED: [f32; 2] = [-96.0, -204.0];

/// Runs the scenario, which either gives the right result or fails without a trace.
fn attempt(limits: &Limits, pool_bytes: usize, memory: Option<Memory>, fail_at: u32) -> Result<()> {
    with_engine(limits, pool_bytes, |engine| {
        let controls = Rc::new(Controls::default());
        if let Some(memory) = memory {
            engine
                .attach(Fake::controlled(memory, &controls))
                .and_then(|device| engine.use_device(device))?;
        }
        let x = engine.from_bytes(DType::F32, &[2, 2], bytemuck::cast_slice(&VALUES))?;
        controls.fail_in.set(fail_at);
        let result = scenario(engine, x).map(|values| assert_eq!(values, EXPECTED));
        let unspent = controls.fail_in.replace(0) > 0;
        let left = engine.counters();
        assert_eq!((left.tensors, left.storages, left.commands), (1, 1, 0), "{result:?}");
        assert_eq!(read::<f32>(engine, x).unwrap(), VALUES);
        if fail_at > 0 {
            assert_eq!(scenario(engine, x).unwrap(), EXPECTED);
            return if unspent {
                result
            } else {
                result.and(Err(libtensor_core::error!(Device, "absorbed")))
            };
        }
        result
    })
}

#[test]
fn each_table_that_runs_out_names_its_limit() {
    type Field = fn(&mut Limits) -> &mut u32;
    let fields: [(&str, u32, Field); 5] = [
        ("tensors", 0, |limits| &mut limits.tensors),
        ("storages", 0, |limits| &mut limits.storages),
        ("commands", 0, |limits| &mut limits.commands),
        ("objects", 0, |limits| &mut limits.objects),
        ("devices", 1, |limits| &mut limits.devices),
    ];
    for (name, least, field) in fields {
        let mut limits = limits();
        *field(&mut limits) = least;
        while let Err(error) = attempt(&limits, 4 << 20, Some(Memory::Discrete), 0) {
            assert!(
                error.status() == Status::Limit
                    && error.to_string().contains(&format!("raise limits.{name} by 1")),
                "{error:?}"
            );
            *field(&mut limits) += 1;
        }
        assert!(*field(&mut limits) > least);
    }
}

#[test]
fn a_pool_that_runs_out_says_by_how_much() {
    for memory in [None, Some(Memory::Cached)] {
        let (mut pool_bytes, mut failures) = (0, 0);
        while let Err(error) = attempt(&limits(), pool_bytes, memory, 0) {
            let message = error.to_string();
            let (_, more) = message.split_once("raise pool_bytes by ").expect(&message);
            (pool_bytes, failures) = (pool_bytes + more.parse::<usize>().unwrap(), failures + 1);
        }
        assert!((3..40).contains(&failures), "{failures}");
    }
}

#[test]
fn each_backend_call_can_fail_and_a_retry_is_right() {
    for memory in [Memory::Discrete, Memory::Shared, Memory::Cached] {
        let mut fail_at = 1;
        while let Err(error) = attempt(&limits(), 4 << 20, Some(memory), fail_at) {
            assert_eq!(error.status(), Status::Device, "{error:?}");
            fail_at += 1;
        }
        assert!(fail_at > 10);
    }
}

/// The pool's bytes in use beside 40 recordings, each of which sums `terms` elements in one command.
fn pool_bytes_beside_commands(table_bytes: fn(&Limits) -> usize, terms: isize) -> usize {
    let mut limits = Limits::new(256, 32, 44);
    limits.objects = 40;
    with_tables(&limits, table_bytes(&limits), 1 << 20, |engine| {
        let x = floats(engine, &[5], &[1.0, 2.0, 3.0, 4.0, 5.0]);
        let total = floats(engine, &[1], &[0.0]);
        for count in 0..limits.objects {
            engine.record_begin(true).unwrap();
            let mut sum = Arg::Int(count.into());
            for term in 0..terms {
                let element = engine.view(x, |layout| layout.slice(0, term, term + 1, 1)).unwrap();
                let dst = (term == terms - 1).then_some(total);
                sum = engine.add(dst, element.into(), sum).unwrap().into();
            }
            let recording = engine.record_end(&[]).unwrap();
            engine.replay(recording).unwrap();
            let expected = count as isize + terms * (terms + 1) / 2;
            assert_eq!(read::<f32>(engine, total).unwrap(), [expected as f32]);
        }
        assert_eq!(engine.counters().commands, 40);
        engine.counters().pool_bytes
    })
}

#[test]
fn only_large_commands_in_small_tables_overflow_into_the_pool() {
    let without_commands = pool_bytes_beside_commands(Limits::table_bytes, 1);
    assert_eq!(pool_bytes_beside_commands(Limits::small_table_bytes, 1), without_commands);
    assert_eq!(pool_bytes_beside_commands(Limits::table_bytes, 5), without_commands);
    assert!(pool_bytes_beside_commands(Limits::small_table_bytes, 5) > without_commands);
}
