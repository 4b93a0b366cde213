//! What a compiled model takes of a context on bare metal, beside its arena.

use super::program::{Program, Step};
use crate::tensor::Setting;
use libtensor_core::Layout;
use libtensor_core::fourier::firmware_scratch_bytes;

pub struct Needs {
    pub tensors: usize,
    pub storages: usize,
    /// Whether it has a quantized convolution or matmul, whose scratch memory has one size.
    pub has_quantized_layer: bool,
    /// The most scratch memory of any other op.
    pub scratch_bytes: usize,
    /// The size of each tensor that an op makes for itself. One may not fit where a smaller one lay.
    pub temporary_bytes: Vec<usize>,
}

pub fn needs(program: &Program) -> Needs {
    let steps = || program.steps.iter().chain(&program.resets);
    let mut temporary_bytes = Vec::from_iter(steps().filter_map(|step| copied_bytes(program, step)));
    temporary_bytes.sort_unstable();
    temporary_bytes.dedup();
    // A transposed convolution makes a view or a copy of its weights.
    let handles = |step: &Step| step.views().count() + usize::from(step.op() == "conv_transpose2d");
    let is_layer = |step: &Step| matches!(step.op(), "conv2d" | "conv_transpose2d" | "matmul");
    // The arena and the weights are a tensor and a storage each.
    Needs {
        tensors: 2 + program.inputs.len() + program.outputs.len() + steps().map(handles).max().unwrap_or(0),
        storages: 2 + usize::from(!temporary_bytes.is_empty()),
        has_quantized_layer: steps().any(|step| is_layer(step) && step.op() != step.function),
        scratch_bytes: steps().map(scratch_bytes).max().unwrap_or(0),
        temporary_bytes,
    }
}

/// A transposed convolution of several groups copies its weights, unless strides can put the filters first.
fn copied_bytes(program: &Program, step: &Step) -> Option<usize> {
    let (Setting::Conv2d(options), weights) = (step.setting("options")?, step.tensor("weight")?) else {
        return None;
    };
    let (groups, shape) = (options.groups as usize, weights.layout.shape());
    let is_view =
        groups <= 1 || (program.values(&weights).is_some() && (shape[0] == groups || shape[1] == 1));
    (step.op() == "conv_transpose2d" && !is_view).then(|| weights.layout.size_bytes())
}

/// These keep 8 bytes for each result that they work on at once, and one more. Suppression keeps 8 for each box,
/// and 24 for each result. A Fourier transform keeps two rows and its twiddles.
fn scratch_bytes(step: &Step) -> usize {
    let result = &step.destination.layout;
    let row_len = |layout: &Layout| layout.shape().last().copied().unwrap_or(0);
    match (step.function, step.setting("k")) {
        ("arg_top_k", Some(&Setting::Integer(k))) => 8 * (k as usize + 1),
        ("non_max_suppression", _) => {
            let boxes = step.tensor("scores").map_or(0, |scores| row_len(&scores.layout));
            8 * (boxes + 1) + 24 * row_len(result)
        }
        ("rfft" | "irfft", _) if let Some(&Setting::Integer(length)) = step.setting("length") => {
            firmware_scratch_bytes(length as usize)
        }
        ("scatter_reduce", _) => 8 * (result.len() + 1),
        _ => 0,
    }
}
