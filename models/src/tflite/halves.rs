//! Convolutions read f16 weights from the file, so that no f32 copy lies beside their packed one.

use crate::graph::Graph;
use libtensor_core::DType;
use std::collections::HashMap;

/// Gives each convolution the f16 weights that a `DEQUANTIZE` widens for it. That node is left for sorting to drop.
/// `is_supplied` says which ops are the caller's.
pub fn skip_widening(graph: &mut Graph, is_supplied: &dyn Fn(&str) -> bool) {
    if is_supplied("DEQUANTIZE") || is_supplied("CONV_2D") {
        return;
    }
    let is_halves =
        |value: usize| graph.values[value].constant.as_ref().is_some_and(|all| all.dtype == DType::F16);
    for body in &mut graph.bodies {
        let widenings = body.nodes.iter().filter(|node| node.op_name == "DEQUANTIZE");
        let halves_of: HashMap<_, _> = widenings
            .filter_map(|node| Some((node.outputs.first().copied()??, node.inputs.first().copied()??)))
            .filter(|&(_, halves)| is_halves(halves))
            .collect();
        for node in body.nodes.iter_mut().filter(|node| node.op_name == "CONV_2D") {
            if let Some(Some(weights)) = node.inputs.get_mut(1) {
                *weights = halves_of.get(weights).copied().unwrap_or(*weights);
            }
        }
    }
}
