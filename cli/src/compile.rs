//! `tensor compile`.

use crate::Result;
use crate::inputs::{self, FreeAxes, GivenShape};
use clap::ValueHint;
use libtensor::model::{self, CompileOptions};
use std::io::Write;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// An .onnx or .tflite file
    #[arg(value_hint = ValueHint::FilePath)]
    model: PathBuf,
    /// What the two files and the names in them begin with [default: the file's name]
    #[arg(long, value_hint = ValueHint::Other)]
    name: Option<String>,
    /// Where to write NAME.h and NAME.c; it is made if need be
    #[arg(long, value_name = "FOLDER", default_value = ".", value_hint = ValueHint::DirPath)]
    out: PathBuf,
    /// An input's sizes, as in x=1,3,96,96, or a free axis', as in frames=49. It may be repeated.
    /// A free first axis is 1 by default
    #[arg(long, value_name = "NAME=SIZES", value_hint = ValueHint::Other)]
    shape: Vec<GivenShape>,
    /// Keep a streaming model's state: this input starts as zeros, and is then the last run's output.
    /// It may be repeated
    #[arg(long, value_name = "INPUT=OUTPUT", value_parser = parse_state, value_hint = ValueHint::Other)]
    state: Vec<(String, String)>,
}

fn parse_state(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (input, output) = text.split_once('=').ok_or("a state is written as in h_in=h_out")?;
    Ok((input.into(), output.into()))
}

pub fn compile(given: &Options, out: &mut dyn Write) -> Result<()> {
    let context = libtensor::context()?;
    // SAFETY: as for any program that maps its input, the user does not change the file meanwhile.
    let model = unsafe { model::map(&context, &given.model, Default::default()) }?;
    let stem = given.model.file_stem().unwrap_or_default().to_string_lossy();
    let prefix = if stem.starts_with(|first: char| first.is_ascii_alphabetic()) { "" } else { "model_" };
    let mut options = CompileOptions::default();
    options.name = given
        .name
        .clone()
        .unwrap_or(prefix.to_owned() + &stem.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_"));
    options.shapes = inputs::shapes(model.inputs(), &given.shape, FreeAxes::FirstIsOne)?;
    options.states.clone_from(&given.state);
    let compiled = model.compile(&options)?;

    let failed = |path: &PathBuf, error| format!("cannot write {}: {error}", path.display());
    std::fs::create_dir_all(&given.out).map_err(|error| failed(&given.out, error))?;
    let [header, source] =
        ["h", "c"].map(|extension| given.out.join(&options.name).with_extension(extension));
    for path in [&header, &source] {
        let is_ours = |old: Vec<u8>| old.is_empty() || old.starts_with(b"/* The model `");
        if !std::fs::read(path).map_or(true, is_ours) {
            return Err(format!(
                "{} is there already, and is not a compiled model; choose another --name or --out",
                path.display()
            )
            .into());
        }
    }
    for (path, text) in [(&header, &compiled.header), (&source, &compiled.source)] {
        std::fs::write(path, text).map_err(|error| failed(path, error))?;
    }
    let (calls, weights, arena) = (compiled.calls, compiled.weight_bytes, compiled.arena_bytes);
    let (header, source) = (header.display(), source.display());
    Ok(writeln!(
        out,
        "{header} and {source}: {calls} calls, {weights} bytes of weights, an arena of {arena} bytes"
    )?)
}
