//! `tensor inspect`.

use crate::Result;
use libtensor::model::{self, Format, Options, Port};
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

pub fn inspect(path: &Path, out: &mut dyn Write) -> Result<()> {
    let (context, mut options) = (libtensor::context()?, Options::default());
    options.allow_unsupported = true;
    // SAFETY: as for any program that maps its input, the user does not change the file meanwhile.
    let model = unsafe { model::map(&context, path, options) }?;
    let summary = model.summary();
    writeln!(out, "format: {}", if summary.format == Format::Onnx { "ONNX" } else { "TFLite" })?;
    for (title, ports) in [("inputs", model.inputs()), ("outputs", model.outputs())] {
        writeln!(out, "{title}:")?;
        for port in ports {
            writeln!(out, "  {}: {port}{}", port.name.escape_debug(), quantization(port))?;
        }
    }
    writeln!(out, "ops: {} nodes", summary.ops.values().sum::<usize>())?;
    counts(&summary.ops, out)?;
    writeln!(
        out,
        "weights: {} bytes",
        summary.weights.values().map(|(_, size_bytes)| size_bytes).sum::<usize>()
    )?;
    for (dtype, (count, size_bytes)) in &summary.weights {
        writeln!(out, "  {dtype}: {size_bytes} bytes in {count} tensors")?;
    }
    writeln!(out, "unsupported:{}", if summary.unsupported.is_empty() { " nothing" } else { "" })?;
    counts(&summary.unsupported, out)
}

fn quantization(port: &Port) -> String {
    match &port.quantization {
        Some(all) if all.scales.len() == 1 => {
            format!(", scale {}, zero point {}", all.scales[0], all.zero_points[0])
        }
        Some(all) => format!(", {} scales along axis {}", all.scales.len(), all.axis),
        None => String::new(),
    }
}

/// The most frequent first.
fn counts(counts: &BTreeMap<String, usize>, out: &mut dyn Write) -> Result<()> {
    let mut sorted = Vec::from_iter(counts);
    sorted.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    Ok(sorted.iter().try_for_each(|(name, count)| writeln!(out, "  {count:5} {}", name.escape_debug()))?)
}
