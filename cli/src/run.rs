//! `tensor run`.

use crate::devices::{self, Choice};
use crate::inputs::{self, GivenShape};
use crate::{Result, progress};
use clap::ValueHint;
use libtensor::model::{self, Model};
use libtensor::{Config, Context, DType, Kind, Recording, Status, Tensor, files};
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

#[derive(clap::Args)]
pub struct Options {
    /// Where to run it
    #[arg(long, value_enum, default_value = "auto")]
    device: Choice,
    /// The host's threads [default: TENSOR_THREADS, or one for each core]
    #[arg(long, value_name = "N", value_hint = ValueHint::Other)]
    threads: Option<NonZeroUsize>,
    /// Run it N more times, and give the median time from the inputs on the host to the outputs there
    #[arg(long, value_name = "N", value_hint = ValueHint::Other)]
    repeat: Option<NonZeroUsize>,
    /// Show the time of each layer
    #[arg(long)]
    profile: bool,
    /// The type of a float model's weights and activations; its inputs and outputs keep theirs
    #[arg(long, value_enum, default_value = "f32")]
    precision: Precision,
    /// Save memory at some cost in speed: keep no packed weights that are larger than the originals
    #[arg(long)]
    compact_weights: bool,
    /// For random inputs: an input's sizes, as in x=1,3,224,224, or a free axis', as in batch=4.
    /// It may be repeated, and other free axes get 1
    #[arg(long, value_name = "NAME=SIZES", conflicts_with = "inputs", value_hint = ValueHint::Other)]
    shape: Vec<GivenShape>,
    /// An .onnx or .tflite file
    #[arg(value_hint = ValueHint::FilePath)]
    model: PathBuf,
    /// A safetensors file with each input under its name, or an .npy file with the only one [default: random values]
    #[arg(value_hint = ValueHint::FilePath)]
    inputs: Option<PathBuf>,
    /// Where to save the outputs, as .safetensors or .npy [default: they are printed]
    #[arg(value_hint = ValueHint::FilePath)]
    outputs: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    /// As the file has them
    F32,
    /// Half precision, which takes less memory and is less exact
    F16,
}

/// The most launches and transfers that a profile keeps.
const PROFILE_SPANS: usize = 1 << 17;

/// A model with its inputs, ready to run again and again.
struct Runner<'c> {
    model: &'c Model<'c>,
    /// Each input's tensor, and the values that every run writes into it; none if it is constant.
    inputs: Vec<(Tensor<'c>, Option<Vec<u8>>)>,
    recording: Option<Recording<'c>>,
    outputs: Vec<Tensor<'c>>,
    /// The outputs on the host.
    results: Vec<Vec<u8>>,
}

fn read_into(tensor: &Tensor<'_>, bytes: &mut Vec<u8>) -> Result<()> {
    bytes.try_reserve_exact(tensor.size_bytes().saturating_sub(bytes.len()))?;
    bytes.resize(tensor.size_bytes(), 0);
    Ok(tensor.read_bytes(bytes)?)
}

impl<'c> Runner<'c> {
    /// The values get tensors of their own, since a recording would fold all its work on constant ones.
    fn new(context: &'c Context, model: &'c Model<'c>, values: &[Tensor<'c>]) -> Result<Self> {
        let mut inputs = Vec::new();
        for (value, port) in values.iter().zip(model.inputs()) {
            let mut bytes = Vec::new();
            read_into(value, &mut bytes)?;
            port.check_values(value.dtype(), &bytes)?;
            inputs.push((context.from_bytes(value.dtype(), value.shape(), &bytes)?, Some(bytes)));
        }
        let results = vec![Vec::new(); model.outputs().len()];
        Ok(Self { model, inputs, recording: None, outputs: Vec::new(), results })
    }

    fn apply(&self) -> libtensor::Result<Vec<Tensor<'c>>> {
        self.model.apply(&self.inputs.iter().map(|(tensor, _)| tensor).collect::<Vec<_>>())
    }

    /// Records the model, or says why it has to run eagerly.
    fn record(&mut self, context: &'c Context) -> Result<String> {
        let mut recorded = context.record(|| self.apply());
        // A lone integer beside other inputs is a setting, such as a sample rate. Branches on it can be taken now.
        let is_setting = |tensor: &Tensor<'_>| tensor.len() == 1 && !tensor.dtype().is_float();
        let settings = self.inputs.iter().filter(|(tensor, _)| is_setting(tensor)).count();
        if recorded.as_ref().is_err_and(|error| error.status() == Status::State)
            && (1..self.inputs.len()).contains(&settings)
        {
            for (tensor, bytes) in self.inputs.iter_mut().filter(|(tensor, _)| is_setting(tensor)) {
                tensor.set_kind(Kind::Constant)?;
                *bytes = None;
            }
            recorded = context.record(|| self.apply());
        }
        match recorded {
            Ok((recording, outputs)) => {
                let launches = recording.summary()?.launches;
                (self.recording, self.outputs) = (Some(recording), outputs);
                Ok(format!("recorded as {launches} launches"))
            }
            Err(error) if error.status() == Status::State => {
                Ok("eagerly, since its shapes or branches depend on values".into())
            }
            // An unrolled loop may be too long for a recording. Any other limit stops an eager run too.
            Err(error) if error.status() == Status::Limit => Ok("eagerly".into()),
            Err(error) => Err(error.into()),
        }
    }

    /// One run, from the host to the host.
    fn run(&mut self) -> Result<()> {
        for (tensor, bytes) in &self.inputs {
            bytes.iter().try_for_each(|bytes| tensor.write_bytes(bytes))?;
        }
        match &self.recording {
            Some(recording) => recording.replay()?,
            None => self.outputs = self.apply()?,
        }
        self.outputs.iter().zip(&mut self.results).try_for_each(|(tensor, bytes)| read_into(tensor, bytes))
    }
}

pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let mut config = Config::default();
    config.threads = options.threads.map_or(0, NonZeroUsize::get);
    let context = libtensor::context_with(&config)?;
    context.set_compact_weights(options.compact_weights)?;
    context.set_precision(match options.precision {
        Precision::F32 => DType::F32,
        Precision::F16 => DType::F16,
    })?;
    // SAFETY: as for any program that maps its input, the user does not change the file meanwhile.
    let model = unsafe { model::map(&context, &options.model, Default::default()) }?;
    options.outputs.iter().try_for_each(|path| check_destination(path, model.outputs().len()))?;
    let values = match &options.inputs {
        Some(path) => inputs::load(&context, path, model.inputs())?,
        None => inputs::random(&context, model.inputs(), &options.shape)?,
    };
    let device = devices::choose(&context, options.device)?;
    let mut runner = Runner::new(&context, &model, &values)?;
    let mut first_run = || runner.record(&context).and_then(|how| runner.run().map(|()| how));
    let how = if device.is_some() { progress::while_building(&context, first_run) } else { first_run() }?;
    eprintln!("ran on {}, {how}", device.as_deref().unwrap_or("the host"));

    let mut named: Vec<_> =
        model.outputs().iter().map(|port| port.name.as_str()).zip(&runner.outputs).collect();
    let mut seen = std::collections::HashSet::new();
    named.retain(|(name, _)| seen.insert(*name));
    match &options.outputs {
        Some(path) => files::save(&context, path, &named, &[])?,
        None => {
            for (name, tensor) in named {
                writeln!(out, "{}: {} {:?}\n{tensor}", name.escape_debug(), tensor.dtype(), tensor.shape())?;
            }
        }
    }
    if options.profile {
        let mut result = Ok(());
        let work = || {
            result = runner.run();
            Ok(())
        };
        let table =
            context.profile(PROFILE_SPANS, libtensor::system_clock(), work, |profile| profile.to_string())?;
        result?;
        write!(out, "{table}")?;
    }
    if let Some(count) = options.repeat {
        let mut time = |_| {
            let start = Instant::now();
            runner.run().map(|()| start.elapsed())
        };
        let mut times: Vec<_> = (0..count.get()).map(&mut time).collect::<Result<_>>()?;
        times.sort_unstable();
        let median = (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2;
        eprintln!("median {:.4} ms", median.as_secs_f64() * 1e3);
    }
    Ok(())
}

/// Refuses now what saving would refuse after a long run.
fn check_destination(path: &Path, output_count: usize) -> Result<()> {
    let (name, folder) = (path.display(), path.parent().filter(|folder| !folder.as_os_str().is_empty()));
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        _ if folder.is_some_and(|folder| !folder.is_dir()) => {
            Err(format!("{name}: there is no such folder").into())
        }
        Some("npy") if output_count != 1 => {
            Err(format!("{name}: the model has {output_count} outputs; save them as .safetensors").into())
        }
        Some("npy" | "safetensors") => Ok(()),
        _ => Err(format!("{name}: the name must end in .safetensors or .npy").into()),
    }
}
