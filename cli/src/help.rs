//! What `--help` says after the options, and the manual page, which has the same words.
//!
//! Each text is a list of sections: a title with a colon, indented lines, and an empty line.

use crate::Result;
use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use std::io::Write;

pub const TENSOR: &str = "\
Examples:
  tensor inspect model.onnx            See what a model takes and gives
  tensor run model.onnx in.npy         Run it, and print its outputs
  tensor compile kws.tflite --out src  Turn a model into C for firmware
  tensor help run                      Read about one command

Environment:
  TENSOR_DEVICE             The OpenCL device: an index from 0, gpu, cpu, or
                            part of a name [default: the best GPU]
  TENSOR_THREADS            The host's threads [default: one for each core]
  TENSOR_INSTRUCTION_SET    The best instruction set that the host may use,
                            of those that `tensor devices` lists
  TENSOR_CACHE_DIR          Where built kernels are kept; empty for nowhere
                            [default: ~/.cache/libtensor]
  TENSOR_DEVICE_TIMEOUT_MS  How long to wait for a device [default: for ever]
  OPENCL_DYLIB_PATH         The OpenCL library to load

Exit status:
  0  It worked
  1  It failed, and standard error says why
  2  The command line is wrong, or `tensor check` could not run";

pub const RUN: &str = "\
Examples:
  tensor run model.onnx in.npy
  tensor run model.onnx in.safetensors out.safetensors
  tensor run --repeat 100 --profile --shape x=1,3,224,224 model.onnx
  TENSOR_DEVICE=mali tensor run --precision f16 model.tflite";

pub const INSPECT: &str = "\
Examples:
  tensor inspect model.onnx
  tensor inspect model.tflite";

pub const COMPILE: &str = "\
Examples:
  tensor compile kws.tflite --out src
  tensor compile model.onnx --name vad --shape frames=49 --state h_in=h_out";

pub const CHECK: &str = "\
Examples:
  tensor check
  tensor check matmul conv2d speed
  TENSOR_DEVICE=mali tensor check --thorough --report mali.txt

Exit status:
  0  All passed
  1  Something failed, and the report says what
  2  The check could not run";

pub const COMPLETIONS: &str = "\
Examples:
  source <(tensor completions bash)    # in ~/.bashrc
  source <(tensor completions zsh)     # in ~/.zshrc, after compinit
  tensor completions fish | source     # in ~/.config/fish/config.fish";

pub const MANUAL: &str = "\
Examples:
  tensor manual | man -l -";

/// One page, with a section for each subcommand.
pub fn write_manual(command: Command, out: &mut dyn Write) -> Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let page = Man::new(command.clone()).title("TENSOR").date("\"\"").manual("libtensor");
    page.render_title(out)?;
    page.render_name_section(out)?;
    write_usage(&command, out)?;
    for subcommand in command.get_subcommands() {
        let title = format!("tensor {}", subcommand.get_name()).to_uppercase();
        Roff::new().control("SH", [title.as_str()]).to_writer(out)?;
        let mut sections = Vec::new();
        write_usage(subcommand, &mut sections)?;
        out.write_all(String::from_utf8(sections)?.replace("\n.SH ", "\n.SS ").as_bytes())?;
    }
    Ok(())
}

fn write_usage(command: &Command, out: &mut dyn Write) -> Result<()> {
    let page = Man::new(command.clone());
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;

    // clap_mangen would run the lines of these sections together.
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut roff = Roff::new();
    for (title, body) in text.split("\n\n").filter_map(|section| section.split_once(":\n")) {
        roff.control("SH", [title.to_uppercase().as_str()]).control("nf", []);
        for line in body.lines() {
            roff.text([roman(line.strip_prefix("  ").unwrap_or(line))]);
        }
        roff.control("fi", []);
    }
    Ok(roff.to_writer(out)?)
}
