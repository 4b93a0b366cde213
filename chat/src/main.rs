//! Streams SmolLM2's reply to a prompt, or times its decoding.

#[cfg(feature = "text")]
mod reply;
mod timing;

use chat::Sampling;
use lexopt::prelude::*;
use libtensor::{Context, DType};
use std::io::Write;
use std::process::ExitCode;

const USAGE: &str = "\
usage: chat [OPTIONS] --model PREFIX PROMPT
       chat [OPTIONS] --time [--tune SECONDS] [--describe] [--profile]

  --model PREFIX     reads PREFIXconfig.json, PREFIXmodel.safetensors and PREFIXtokenizer.json
  --device DEVICE    auto (the default: a GPU, else the host), host or opencl
  --weights TYPE     bf16 (the default), q8 or q4
  --tokens COUNT     the longest reply; 256 by default, and 96 when timing
  --temperature T    0 (the default) takes the likeliest token
  --seed NUMBER      for a temperature above 0
  --time             decodes with random weights, and prints the speed
  --tune SECONDS     first lets the device try other kernels
  --describe         lists the launches of one step
  --profile          shows where the time of one step goes";

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Default)]
struct Options {
    model: Option<String>,
    prompt: Option<String>,
    device: Option<String>,
    weights: Option<DType>,
    tokens: Option<usize>,
    sampling: Sampling,
    time: bool,
    tune_seconds: u64,
    describe: bool,
    profile: bool,
}

fn parse() -> Outcome<Options> {
    let (mut options, mut parser) = (Options::default(), lexopt::Parser::from_env());
    while let Some(argument) = parser.next()? {
        match argument {
            Long("model") => options.model = Some(parser.value()?.string()?),
            Long("device") => options.device = Some(parser.value()?.string()?),
            Long("weights") => options.weights = Some(parser.value()?.parse_with(weight_type)?),
            Long("tokens") => options.tokens = Some(parser.value()?.parse::<u32>()? as usize),
            Long("temperature") => options.sampling.temperature = parser.value()?.parse()?,
            Long("seed") => options.sampling.seed = parser.value()?.parse()?,
            Long("time") => options.time = true,
            Long("tune") => options.tune_seconds = parser.value()?.parse()?,
            Long("describe") => options.describe = true,
            Long("profile") => options.profile = true,
            Long("help") | Short('h') => {
                writeln!(std::io::stdout(), "{USAGE}")?;
                std::process::exit(0);
            }
            Value(prompt) if options.prompt.is_none() => options.prompt = Some(prompt.string()?),
            _ => return Err(format!("{}\n{USAGE}", argument.unexpected()).into()),
        }
    }
    if !(0.0..f32::INFINITY).contains(&options.sampling.temperature) {
        return Err("the temperature must be finite and not negative".into());
    }
    Ok(options)
}

fn weight_type(name: &str) -> Result<DType, &'static str> {
    match name {
        "bf16" => Ok(DType::BF16),
        "q8" => Ok(DType::Q8_0),
        "q4" => Ok(DType::Q4_0),
        _ => Err("weights are bf16, q8 or q4"),
    }
}

fn choose_device(cx: &Context, choice: &str) -> Outcome {
    let mut options = libtensor::opencl::Options::default();
    let device = match choice {
        "host" => cx.host()?,
        "opencl" => libtensor::opencl::open(cx, &options)?,
        "auto" => {
            options.device = Some(std::env::var("TENSOR_DEVICE").unwrap_or("gpu".into()));
            libtensor::opencl::open(cx, &options).or_else(|_| cx.host())?
        }
        _ => return Err(format!("the device is auto, host or opencl, not {choice}").into()),
    };
    eprintln!("device: {device}");
    Ok(cx.use_device(device)?)
}

fn run() -> Outcome {
    let (options, cx) = (parse()?, libtensor::context()?);
    let weights = options.weights.unwrap_or(DType::BF16);
    choose_device(&cx, options.device.as_deref().unwrap_or("auto"))?;
    match (options.time, &options.model, &options.prompt) {
        (true, None, None) => timing::run(&cx, weights, &options),
        #[cfg(feature = "text")]
        (false, Some(model), Some(prompt)) => reply::run(&cx, model, prompt, weights, &options),
        #[cfg(not(feature = "text"))]
        (false, Some(_), Some(_)) => Err("this build has no tokenizer".into()),
        _ => Err(USAGE.into()),
    }
}

fn main() -> ExitCode {
    run().map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("chat: {error}");
        ExitCode::FAILURE
    })
}
