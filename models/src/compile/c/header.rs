//! `NAME.h`: the inputs and outputs, and the memory that the model takes.

use super::text::{comment, dtype_constant, fill, float};
use crate::compile::program::{Program, Step};
use crate::compile::{ALIGN_BYTES, Interface, Plan};
use crate::graph::Port;
use libtensor_core::Layout;

pub fn header(plan: &Plan) -> String {
    let Plan { name, interface: Interface { inputs, outputs, states }, program, weights, arena } = plan;
    let mut ports = String::new();
    for (side, list) in [("input", inputs), ("output", outputs), ("state", states)] {
        for (at, (port, tensor)) in list.iter().enumerate() {
            let title = comment(&port.title(side));
            ports += &format!("\n/* The {title}: {} {:?}. */\n", tensor.dtype(), tensor.shape());
            if side != "state" {
                ports += &macros(&format!("{name}_{side}_{at}").to_ascii_uppercase(), port, tensor.layout());
            }
        }
    }
    // Beside the arena and the weights, which stay, a step has its views and what its op makes for itself.
    let most =
        |count: fn(&Step) -> usize| program.steps.iter().chain(&program.resets).map(count).max().unwrap_or(0);
    let tensors =
        2 + inputs.len() + outputs.len() + most(|step| step.views().count() + temporaries(step).len());
    let parts = [
        ("ports", ports),
        ("input_count", inputs.len().to_string()),
        ("output_count", outputs.len().to_string()),
        ("input_slots", inputs.len().max(1).to_string()),
        ("output_slots", outputs.len().max(1).to_string()),
        ("weight_bytes", weights.size_bytes.max(ALIGN_BYTES).to_string()),
        ("arena_bytes", arena.size_bytes.to_string()),
        ("align_bytes", ALIGN_BYTES.to_string()),
        ("tensors", tensors.to_string()),
        ("storages", (2 + most(|step| temporaries(step).len())).to_string()),
        ("pool_bytes", pool_bytes(program)),
    ];
    fill(include_str!("model.h.in"), name, &parts)
}

fn macros(prefix: &str, port: &Port, layout: &Layout) -> String {
    let mut facts = vec![
        ("TYPE", dtype_constant(layout.dtype)),
        ("ELEMENTS", layout.len().to_string()),
        ("BYTES", layout.size_bytes().to_string()),
    ];
    if let Some(levels) =
        port.quantization.as_ref().filter(|all| all.scales.len() == 1 && !layout.dtype.is_float())
    {
        facts.extend([
            ("SCALE", float(levels.scales[0])),
            ("ZERO_POINT", format!("({})", levels.zero_points[0])),
        ]);
    }
    facts.iter().map(|(fact, value)| format!("#define {prefix}_{fact} {value}\n")).collect()
}

/// The bytes of each tensor that a step's op makes for itself, in the pool.
fn temporaries(step: &Step) -> Vec<usize> {
    let result = &step.destination.layout;
    match (step.function, result.shape().last()) {
        // For each row, its greatest level and its sum.
        ("quantized_softmax", Some(columns)) => vec![result.len() / columns, result.len() / columns * 4],
        _ => Vec::new(),
    }
}

/// A sum of the header's macros, so that it holds for any target and any later version.
fn pool_bytes(program: &Program) -> String {
    let mut terms = vec!["TENSOR_OP_POOL_BYTES".to_owned()];
    let is_layer = |step: &Step| {
        matches!(step.function, "quantized_conv2d" | "quantized_conv_transpose2d" | "quantized_matmul")
    };
    if program.steps.iter().any(is_layer) {
        terms.push("TENSOR_QUANTIZED_POOL_BYTES".into());
    }
    let largest = program.steps.iter().map(temporaries).max().unwrap_or_default();
    terms.extend(largest.iter().map(|size_bytes| format!("TENSOR_POOL_BLOCK_BYTES({size_bytes})")));
    terms.join(" + ")
}
