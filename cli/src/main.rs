//! The `tensor` command. It uses only the public Rust API.

mod check;
mod compile;
mod devices;
mod help;
mod inputs;
mod inspect;
mod progress;
mod run;

use clap::{CommandFactory, Parser, ValueHint};
use clap_complete::Shell;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Run ONNX and TFLite models on the CPU or an OpenCL device, inspect them, and compile them to C
#[derive(Parser)]
#[command(name = "tensor", version, after_help = help::TENSOR, subcommand_value_name = "COMMAND")]
enum Command {
    /// Run a model on tensors from a file, or on random ones
    ///
    /// The outputs are those of the first run. Standard error says where it ran, and
    /// gives the time of --repeat. `tensor --help` lists the environment variables
    /// that choose a device.
    #[command(verbatim_doc_comment, after_help = help::RUN)]
    Run(run::Options),
    /// Show a model's inputs, outputs, ops and weights, and what would not run
    ///
    /// It does not run the model. Ops that libtensor lacks are listed under
    /// "unsupported", and the exit status is 0 all the same.
    #[command(verbatim_doc_comment, after_help = help::INSPECT)]
    Inspect {
        /// An .onnx or .tflite file
        #[arg(value_hint = ValueHint::FilePath)]
        model: PathBuf,
    },
    /// Turn a model of fixed shapes into C, for firmware
    ///
    /// It writes NAME.h and NAME.c, which suit every target. Add NAME.c to your
    /// firmware, and link the libtensor.a for your core. NAME.h says how to call the
    /// model, and how much memory it takes.
    #[command(verbatim_doc_comment, after_help = help::COMPILE)]
    Compile(compile::Options),
    /// List the host's instruction sets, and the OpenCL devices
    Devices,
    /// Test an OpenCL device against the host, measure it, and write a report
    ///
    /// It checks the best OpenCL device, or the one that TENSOR_DEVICE names.
    #[command(verbatim_doc_comment, after_help = help::CHECK)]
    Check(check::Options),
    /// Print a script with which a shell completes this command's arguments
    #[command(after_help = help::COMPLETIONS)]
    Completions {
        /// The shell that will read it
        shell: Shell,
    },
    /// Print the manual page, for man to read
    #[command(after_help = help::MANUAL)]
    Manual,
}

fn write_completions(shell: Shell, out: &mut dyn Write) -> Result<()> {
    // clap_complete panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "tensor", &mut script);
    Ok(out.write_all(&script)?)
}

fn main() -> ExitCode {
    let out = &mut io::stdout().lock();
    let result = match Command::parse() {
        Command::Run(options) => run::run(&options, out),
        Command::Inspect { model } => inspect::inspect(&model, out),
        Command::Compile(options) => compile::compile(&options, out),
        Command::Devices => devices::list(out),
        Command::Check(options) => return check::main(&options, out),
        Command::Completions { shell } => write_completions(shell, out),
        Command::Manual => help::write_manual(Command::command(), out),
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
