//! Streams a reply to a prompt.

use crate::{Options, Outcome};
use chat::{Config, Model, Session};
use libtensor::{Context, DType};
use std::io::Write;
use std::time::Instant;
use tokenizers::Tokenizer;

const SYSTEM: &str = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";

/// Reads and parses one of the model's files, and names it in any error.
fn read<T, E: Into<Box<dyn std::error::Error + Send + Sync>>>(
    path: String,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Outcome<T> {
    let parsed =
        std::fs::read_to_string(&path).map_err(Into::into).and_then(|text| parse(&text).map_err(Into::into));
    parsed.map_err(|error| format!("{path}: {error}").into())
}

/// The tokens of SmolLM2's chat template. Whatever the prompt holds stays text.
fn encode(tokenizer: &mut Tokenizer, prompt: &str) -> Outcome<Vec<i32>> {
    let pieces = [
        format!("<|im_start|>system\n{SYSTEM}<|im_end|>\n<|im_start|>"),
        format!("user\n{prompt}"),
        "<|im_end|>\n<|im_start|>assistant\n".into(),
    ];
    let mut tokens = Vec::new();
    for (piece, is_text) in pieces.into_iter().zip([false, true, false]) {
        tokenizer.set_encode_special_tokens(is_text);
        tokens.extend(tokenizer.encode(piece, false)?.get_ids().iter().map(|&id| id as i32));
    }
    Ok(tokens)
}

pub fn run(cx: &Context, prefix: &str, prompt: &str, weights: DType, options: &Options) -> Outcome {
    let config = read(format!("{prefix}config.json"), Config::parse)?;
    let mut tokenizer = read(format!("{prefix}tokenizer.json"), str::parse::<Tokenizer>)?;
    let prompt = encode(&mut tokenizer, prompt)?;
    let room = config.max_positions.saturating_sub(prompt.len());
    if room == 0 {
        return Err(format!(
            "the prompt has {} tokens; the model holds {}",
            prompt.len(),
            config.max_positions
        )
        .into());
    }
    let file = libtensor::files::open(cx, format!("{prefix}model.safetensors"))?;
    let model = Model::new(config, weights, &|name, shape| file.load_shaped(name, shape))?;
    let session = Session::new(&model, &prompt, options.tokens.unwrap_or(256).min(room), options.sampling)?;

    let (mut text, mut out) = (tokenizer.decode_stream(true), std::io::stdout().lock());
    let (mut start, mut steps) = (None, 0);
    for (step, token) in session.enumerate() {
        let token = token?;
        (start, steps) = (start.or_else(|| Some(Instant::now())), step);
        if token == config.end_token {
            break;
        }
        out.write_all(text.step(token as u32)?.unwrap_or_default().as_bytes())?;
        out.flush()?;
    }
    writeln!(out)?;
    if let Some(start) = start.filter(|_| steps > 0) {
        eprintln!("{:.1} tokens/s", steps as f64 / start.elapsed().as_secs_f64());
    }
    Ok(())
}
