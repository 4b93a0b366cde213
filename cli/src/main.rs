//! The `tensor` command. It uses only the public Rust API.

mod check;
mod compile;
mod devices;
mod inputs;
mod inspect;
mod progress;
mod run;

use clap::Parser;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Runs ONNX and TFLite models on the CPU or an OpenCL device, inspects them, and compiles them to C.
#[derive(Parser)]
#[command(name = "tensor", version)]
enum Command {
    /// Run a model on tensors from a file, or on random ones
    Run(run::Options),
    /// Show a model's inputs, outputs, ops and weights, and what would not run
    Inspect {
        /// An .onnx or .tflite file
        model: PathBuf,
    },
    /// Turn a model of fixed shapes into C, for firmware
    Compile(compile::Options),
    /// List the devices
    Devices,
    /// Test an OpenCL device against the host, measure it, and write a report
    Check(check::Options),
}

fn main() -> ExitCode {
    let out = &mut io::stdout().lock();
    let result = match Command::parse() {
        Command::Run(options) => run::run(&options, out),
        Command::Inspect { model } => inspect::inspect(&model, out),
        Command::Compile(options) => compile::compile(&options, out),
        Command::Devices => devices::list(out),
        Command::Check(options) => return check::main(&options, out),
    };
    match result {
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) =>
        {
            eprintln!("tensor: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
