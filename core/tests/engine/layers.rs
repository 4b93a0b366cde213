//! Layer names in errors, events, profiles and printed recordings.

use crate::fake::{Controls, Fake, Memory};
use crate::recordings::record;
use crate::support::{assert_fails, counting, limits, roomy, with_engine};
use libtensor_core::engine::{Arg, Engine, Event, Limits, Observer, RecordingId, TensorId, Watcher};
use libtensor_core::profile::Clock;
use libtensor_core::recording::Notation;
use libtensor_core::{DType, Result, Status};
use std::cell::RefCell;
use std::rc::Rc;

/// Keeps each launch as `layer/op`.
struct Lines(Rc<RefCell<Vec<String>>>);

impl Observer for Lines {
    fn observe(&mut self, event: &Event<'_>) {
        if let Event::Launch { name, layer, .. } = event {
            self.0.borrow_mut().push(format!("{layer}/{name}"));
        }
    }
}

fn watch(engine: &mut Engine<'_>) -> Rc<RefCell<Vec<String>>> {
    let lines = Rc::default();
    engine.set_observer(Watcher::User, Some(Lines(Rc::clone(&lines)))).unwrap();
    lines
}

/// Two matmuls, the first with a cast before it and a ReLU after it. The second has no name.
fn two_layers(engine: &mut Engine<'_>, x: TensorId, name: &str) -> Result<TensorId> {
    engine.set_layer("before")?;
    let wide = engine.cast(None, x, DType::F32)?;
    let gain = engine.full(DType::F32, &[2, 2], Arg::Int(2))?;
    engine.set_layer(name)?;
    let product = engine.matmul(None, gain, wide)?;
    engine.set_layer("after")?;
    let hidden = engine.relu(None, product)?;
    engine.set_layer("")?;
    engine.matmul(None, hidden, hidden)
}

fn halves(engine: &mut Engine<'_>) -> TensorId {
    let x = counting(engine, &[2, 2]);
    engine.cast(None, x, DType::F16).unwrap()
}

fn printed(engine: &Engine<'_>, recording: RecordingId, notation: Notation) -> String {
    let mut text = String::new();
    engine.describe_recording(recording, notation, &mut text).unwrap();
    text
}

#[test]
fn a_long_name_keeps_its_end_and_an_eager_one_takes_no_memory() {
    roomy(|engine| {
        let x = counting(engine, &[2]);
        let lines = watch(engine);
        let before = engine.counters();
        engine.set_layer(&("é".repeat(200) + "/end")).unwrap();
        assert_eq!(engine.layer(), "é".repeat(125) + "/end");
        for name in ["first", ""] {
            engine.set_layer(name).unwrap();
            engine.neg(Some(x), x).unwrap();
            assert_eq!(engine.counters().pool_bytes, before.pool_bytes);
        }
        assert_eq!(*lines.borrow(), ["first/neg", "/neg"]);
    });
}

#[test]
fn a_fused_command_has_the_name_of_its_op_kind() {
    roomy(|engine| {
        let (x, lines) = (halves(engine), watch(engine));
        let (recording, _) = record(engine, |engine| two_layers(engine, x, "dense"));
        assert_eq!(lines.take(), ["before/full"], "a folded command runs under its own name");
        engine.set_layer("other").unwrap();
        engine.replay(recording).unwrap();
        assert_eq!(lines.take(), ["dense/matmul", "/matmul"]);
    });
}

#[test]
fn names_stay_text_and_a_profile_outlives_its_recording() {
    roomy(|engine| {
        let x = halves(engine);
        let run = |engine: &mut Engine<'_>| {
            let name = "a\"\\&\n\x1bz";
            let (recording, y) = record(engine, |engine| two_layers(engine, x, name));
            assert!(printed(engine, recording, Notation::Text).contains(" bytes, in a\"\\&  z\n"));
            assert!(printed(engine, recording, Notation::Graphviz).contains(r#"="a\"\\&amp;  z\nmatmul"#));
            engine.begin_profile(5, Clock::new(|| 0)).unwrap();
            (0..2).for_each(|_| engine.replay(recording).unwrap());
            engine.release_recording(recording).unwrap();
            for layer in ["eager", "dropped"] {
                engine.set_layer(layer).unwrap();
                engine.neg(Some(y), y).unwrap();
            }
            engine.end_profile().unwrap();
            let profile = engine.profile().unwrap();
            let layers: Vec<_> = (0..6).map(|index| profile.layer(index).as_str()).collect();
            assert_eq!(layers, [name, "", name, "", "eager", ""]);
            let table = profile.to_string();
            let rows: Vec<_> =
                table.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
            let expected = [
                "0 matmul 2 0.000 0.000 0% a\"\\& z",
                "0 matmul 2 0.000 0.000 0%",
                "0 neg 1 0.000 0.000 0% eager",
            ];
            assert_eq!(rows[1..4], expected);
            let mut trace = String::new();
            profile.format_trace(&mut trace).unwrap();
            assert!(
                trace.contains(r#""layer":"a\u0022\u005c&\u000a\u001bz","op":"matmul","index":2"#),
                "{trace}"
            );
            engine.drop_profile();
            engine.release(y).unwrap();
        };
        let before = engine.counters().pool_bytes;
        run(engine);
        assert_eq!(engine.counters().pool_bytes, before);
    });
}

#[test]
fn thousands_of_layers_each_have_a_row() {
    with_engine(&Limits::new(4, 4, 0), 64 << 20, |engine| {
        let x = counting(engine, &[1]);
        engine.begin_profile(40_000, Clock::new(|| 0)).unwrap();
        for number in 0..40_000 {
            engine.set_layer(&format!("node{}", number % 20_000)).unwrap();
            engine.neg(Some(x), x).unwrap();
        }
        engine.end_profile().unwrap();
        let table = engine.profile().unwrap().to_string();
        assert_eq!(table.lines().count(), 20_001);
        for (number, line) in table.lines().skip(1).enumerate() {
            assert!(line.ends_with(&format!(" node{number}")) && line.split_whitespace().nth(2) == Some("2"));
        }
    });
}

#[test]
fn errors_name_the_layer_of_their_command_and_no_other() {
    roomy(|engine| {
        let (x, blank) = (counting(engine, &[2, 3]), engine.empty(DType::F16, &[2, 2]).unwrap());
        engine.record_begin(true).unwrap();
        engine.set_layer("bad\nshape").unwrap();
        let error = engine.matmul(None, x, x).unwrap_err();
        assert!(engine.in_layer(error).to_string().starts_with("bad shape: a is [2,3]"));
        engine.report(&error);
        engine.set_layer("later").unwrap();
        assert_fails(engine.record_end(&[]), Status::Shape, "bad shape: a is");

        engine.record_begin(true).unwrap();
        let unwritten = engine.empty(DType::F32, &[2]).unwrap();
        let y = engine.neg(None, unwritten).unwrap();
        engine.set_layer("").unwrap();
        assert_fails(engine.record_end(&[y]), Status::Unwritten, "later: neg reads");

        for (name, start) in [("dense", "dense: "), ("", "bytes ")] {
            let (recording, _) = record(engine, |engine| two_layers(engine, blank, name));
            engine.set_layer("current").unwrap();
            let error = engine.replay(recording).unwrap_err();
            let message = engine.in_layer(error).to_string();
            assert!(message.starts_with(start) && !message.contains("current"), "{message}");
        }

        let (controls, x) = (Rc::new(Controls::default()), halves(engine));
        let device = engine.attach(Fake::controlled(Memory::Discrete, &controls)).unwrap();
        engine.use_device(device).unwrap();
        let (recording, _) = record(engine, |engine| two_layers(engine, x, "dense"));
        engine.replay(recording).unwrap();
        controls.fail_in.set(1);
        assert_fails(engine.replay(recording), Status::Device, "dense: ");
    });
}

#[test]
fn a_pool_too_small_for_the_names_leaks_none() {
    let mut failures = 0;
    for pool_bytes in (2048..16 << 10).step_by(256) {
        with_engine(&limits(), pool_bytes, |engine| {
            let x = halves(engine);
            let before = engine.counters().pool_bytes;
            engine.record_begin(true).unwrap();
            let y = two_layers(engine, x, "dense").inspect_err(|error| engine.report(error));
            match engine.record_end(y.as_ref().map_or(&[], std::slice::from_ref)) {
                Ok(recording) => engine.release_recording(recording).and(engine.release(y.unwrap())).unwrap(),
                Err(_) => failures += 1,
            }
            assert_eq!(engine.counters().pool_bytes, before);
        });
    }
    assert!((1..56).contains(&failures), "{failures}");
}
