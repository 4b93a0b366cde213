//! `NAME.h`: the inputs and outputs, and the memory that the model takes.

use super::text::{comment, dtype_constant, fill, float};
use crate::compile::needs::{Needs, needs};
use crate::compile::{ALIGN_BYTES, Interface, Plan};
use crate::graph::Port;
use libtensor_core::Layout;
use libtensor_core::capacities::QUANTIZED_SCRATCH_BYTES;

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
    let needs = needs(program);
    let parts = [
        ("ports", ports),
        ("input_count", inputs.len().to_string()),
        ("output_count", outputs.len().to_string()),
        ("input_slots", inputs.len().max(1).to_string()),
        ("output_slots", outputs.len().max(1).to_string()),
        ("weight_bytes", weights.size_bytes.max(ALIGN_BYTES).to_string()),
        ("arena_bytes", arena.size_bytes.to_string()),
        ("align_bytes", ALIGN_BYTES.to_string()),
        ("tensors", needs.tensors.to_string()),
        ("storages", needs.storages.to_string()),
        ("pool_bytes", pool_bytes(&needs)),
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

/// A sum of the header's macros, so that it holds for any target.
fn pool_bytes(needs: &Needs) -> String {
    let block = |size_bytes: &usize| format!("TENSOR_POOL_BLOCK_BYTES({size_bytes})");
    let scratch = match needs.scratch_bytes {
        ..=QUANTIZED_SCRATCH_BYTES if needs.has_quantized_layer => Some("TENSOR_QUANTIZED_POOL_BYTES".into()),
        0 => None,
        size_bytes => Some(block(&size_bytes)),
    };
    let terms = ["TENSOR_OP_POOL_BYTES".into()]
        .into_iter()
        .chain(scratch)
        .chain(needs.temporary_bytes.iter().map(block));
    Vec::from_iter(terms).join(" + ")
}
