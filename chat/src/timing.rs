//! Times decoding, with random weights of SmolLM2's shapes.

use crate::{Options, Outcome};
use chat::{Config, Model, Session};
use libtensor::{Context, DType};
use std::io::Write;
use std::time::{Duration, Instant};

const PROMPT_LEN: i32 = 32;

pub fn run(cx: &Context, weights: DType, options: &Options) -> Outcome {
    let (config, tokens) = (Config::SMOLLM2, options.tokens.unwrap_or(96));
    let most = config.max_positions - PROMPT_LEN as usize;
    if !(3..=most).contains(&tokens) {
        return Err(format!("timing takes 3 to {most} tokens").into());
    }
    let mut out = std::io::stdout().lock();
    let model = Model::random(cx, config, weights)?;
    let mut session = Session::new(&model, &Vec::from_iter(0..PROMPT_LEN), tokens, options.sampling)?;
    for step in session.recordings().filter(|_| options.tune_seconds > 0) {
        step.tune(Duration::from_secs(options.tune_seconds), |_, _| true)?;
    }
    let step = session.recordings().next().ok_or("nothing was recorded")?;
    let launches = step.summary()?.launches;
    if options.describe {
        writeln!(out, "{step}")?;
    }
    session.next().transpose()?;
    if options.profile {
        let one_step = || session.next().transpose().map(drop);
        cx.profile(4096, libtensor::system_clock(), one_step, |profile| writeln!(out, "{profile}"))??;
    }

    let (mut times, mut start) = (Vec::with_capacity(tokens), Instant::now());
    for token in session {
        token?;
        times.push(std::mem::replace(&mut start, Instant::now()).elapsed());
    }
    times.sort();
    let seconds = times[times.len() / 2].as_secs_f64();
    writeln!(
        out,
        "{weights}: {:.1} tokens/s, {:.1} GB/s of weights (median of {} tokens, {launches} launches each)",
        1.0 / seconds,
        model.matrix_bytes() as f64 / seconds / 1e9,
        times.len(),
    )?;
    Ok(())
}
