//! Listing the devices, and choosing one.

use crate::Result;
use libtensor::Context;
use libtensor::opencl::{self, DeviceKind, Options};
use std::io::Write;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Choice {
    /// A GPU if there is one, and else the host
    Auto,
    /// The CPU, without OpenCL
    Host,
    /// The best OpenCL device, or the one that TENSOR_DEVICE names
    Opencl,
}

pub fn list(out: &mut dyn Write) -> Result<()> {
    let (threads, in_use) = (std::thread::available_parallelism()?, libtensor::instruction_set()?);
    let all = libtensor::instruction_sets().collect::<Vec<_>>().join(", ");
    writeln!(out, "host: the CPU, {threads} threads, instruction set {in_use} (it has {all})")?;
    match opencl::devices(&Options::default()) {
        Err(error) => writeln!(out, "opencl: none ({error})")?,
        Ok(devices) => {
            for device in devices {
                let (kind, units, mebibytes) = (
                    format!("{:?}", device.kind).to_uppercase(),
                    device.compute_units,
                    device.memory_bytes >> 20,
                );
                writeln!(
                    out,
                    "opencl: {} ({kind}, {units} compute units, {mebibytes} MiB; {})",
                    device.name, device.platform
                )?;
            }
        }
    }
    Ok(())
}

/// Makes the chosen device current, and returns its name unless it is the host.
pub fn choose(context: &Context, choice: Choice) -> Result<Option<String>> {
    let options = Options::default();
    let is_asked_for = std::env::var_os("TENSOR_DEVICE").is_some_and(|name| !name.is_empty());
    // The host's own kernels start at once, where a CPU's OpenCL has to compile each.
    let has_gpu =
        || opencl::devices(&options).is_ok_and(|all| all.iter().any(|device| device.kind != DeviceKind::Cpu));
    if choice == Choice::Host || (choice == Choice::Auto && !is_asked_for && !has_gpu()) {
        return Ok(None);
    }
    let device = opencl::open(context, &options)?;
    context.use_device(device)?;
    context.set_fallback(choice == Choice::Auto)?;
    Ok(Some(opencl::properties(device)?.name))
}
