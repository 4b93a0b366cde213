//! The model against `transformers` computing in f32; make_expected.py wrote expected.json.

use chat::{Config, Model, Sampling, Session};
use libtensor::{Context, DType, Result, opencl};
use serde_json::Value;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes everything on to the system's allocator.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

fn prefix() -> String {
    let models = std::env::var("LIBTENSOR_MODELS").expect("LIBTENSOR_MODELS; run `make test-chat`");
    format!("{models}/SmolLM2-135M-Instruct-")
}

fn cases() -> Vec<Value> {
    let mut all: Value = serde_json::from_str(include_str!("expected.json")).unwrap();
    serde_json::from_value(all["cases"].take()).unwrap()
}

fn tokens(list: &Value) -> Vec<i32> {
    serde_json::from_value(list.clone()).unwrap()
}

fn load(cx: &Context, weights: DType) -> Result<Model<'_>> {
    let config = Config::parse(&std::fs::read_to_string(prefix() + "config.json").unwrap()).unwrap();
    assert_eq!(config, Config::SMOLLM2);
    let file = libtensor::files::open(cx, prefix() + "model.safetensors")?;
    Model::new(config, weights, &|name, shape| file.load_shaped(name, shape))
}

/// The relative L2 distance of the logits after the prompt from the expected ones.
fn logit_error(session: &Session<'_, '_>, case: &Value) -> Result<f64> {
    let expected: Vec<f64> = serde_json::from_value(case["logits"].clone()).unwrap();
    let step = case["logit_step"].as_i64().unwrap() as isize;
    let actual: Vec<f32> = session.logits().slice(1, 0, isize::MAX, step)?.collect()?;
    assert_eq!(actual.len(), expected.len());
    let distance: f64 = actual.iter().zip(&expected).map(|(&a, e)| (f64::from(a) - e).powi(2)).sum();
    Ok((distance / expected.iter().map(|e| e * e).sum::<f64>()).sqrt())
}

/// Returns the downloads that decoding made, and their bytes. A token takes at most `launches`.
fn check_greedy_reply(cx: &Context, model: &Model<'_>, case: &Value, launches: u64) -> Result<(u64, u64)> {
    let expected = tokens(&case["reply_tokens"]);
    let mut session = Session::new(model, &tokens(&case["prompt_tokens"]), 32, Sampling::default())?;
    let error = logit_error(&session, case)?;
    println!("bf16 on {}: the logits are off by {error:.1e}", cx.current_device()?);
    assert!(error < 1e-4);

    let mut reply = Vec::with_capacity(32);
    for token in session.by_ref().take(2) {
        reply.push(token?);
    }
    let (before, heap) = (cx.counters()?, ALLOCATIONS.get());
    for token in session.by_ref() {
        reply.push(token?);
    }
    let after = cx.counters()?;
    assert_eq!(ALLOCATIONS.get(), heap, "decoding used the heap");
    assert_eq!(reply, expected);
    assert_eq!(
        (after.builds, after.cache_loads, after.allocations),
        (before.builds, before.cache_loads, before.allocations),
        "decoding built a kernel or allocated a buffer"
    );
    assert_eq!((after.pool_bytes, after.uploads), (before.pool_bytes, before.uploads));
    assert!(after.launches - before.launches <= 30 * launches);
    Ok((after.downloads - before.downloads, after.download_bytes - before.download_bytes))
}

#[test]
fn greedy_tokens_on_the_host_are_those_of_transformers() -> Result<()> {
    let cx = libtensor::context()?;
    let model = load(&cx, DType::BF16)?;
    cases().iter().try_for_each(|case| check_greedy_reply(&cx, &model, case, 280).map(drop))
}

#[test]
fn opencl_gives_the_same_tokens_and_downloads_nothing_else() -> Result<()> {
    let (cx, mut options) = (libtensor::context()?, opencl::Options::default());
    options.force_copies = true;
    let device = libtensor::opencl::open(&cx, &options)?;
    cx.use_device(device)?;
    let model = load(&cx, DType::BF16)?;
    assert_eq!(check_greedy_reply(&cx, &model, &cases()[0], 220)?, (30, 30 * 4));
    Ok(())
}

#[test]
fn quantized_logits_stay_close() -> Result<()> {
    let cx = libtensor::context()?;
    for (weights, bound) in [(DType::Q8_0, 0.02), (DType::Q4_0, 0.3)] {
        let model = load(&cx, weights)?;
        for case in cases() {
            let session = Session::new(&model, &tokens(&case["prompt_tokens"]), 1, Sampling::default())?;
            let error = logit_error(&session, &case)?;
            println!("{weights}: the logits are off by {error:.4}");
            assert!(error > 1e-4 && error < bound);
        }
    }
    Ok(())
}

#[test]
fn a_seed_decides_a_sampled_reply() -> Result<()> {
    let cx = libtensor::context()?;
    let model = Model::random(&cx, Config { layers: 1, vocabulary: 500, ..Config::SMOLLM2 }, DType::BF16)?;
    let reply =
        |temperature, seed| Session::new(&model, &[1, 2], 12, Sampling { temperature, seed })?.collect();
    let [first, again, other, cold, greedy]: [Result<Vec<i32>>; 5] =
        [reply(2.0, 1), reply(2.0, 1), reply(2.0, 2), reply(1e-6, 1), reply(0.0, 0)];
    assert_eq!(first.as_ref().map(Vec::len), Ok(12));
    assert!(first == again && first != other && first != greedy && cold == greedy);
    Ok(())
}

#[cfg(feature = "text")]
#[test]
fn the_program_streams_the_expected_text_and_names_what_is_missing() {
    let chat = |model: &str, prompt: &str| {
        let arguments = ["--device", "host", "--tokens", "32", "--model", model, prompt];
        std::process::Command::new(env!("CARGO_BIN_EXE_chat")).args(arguments).output().unwrap()
    };
    let case = &cases()[2];
    let output = chat(&prefix(), case["prompt"].as_str().unwrap());
    assert!(output.status.success(), "{output:?}");
    assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{}\n", case["reply"].as_str().unwrap()));

    let output = chat("nowhere/", "Hello");
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("chat: nowhere/config.json: No such file"));
}
