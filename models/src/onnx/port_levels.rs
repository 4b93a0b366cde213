//! The scales and zero points of a model's integer inputs and outputs. ONNX has them only in the nodes beside those.

use crate::graph::{Graph, Node, Quantization, Value};
use libtensor_core::DType;
use std::collections::HashSet;

/// For an op, the inputs that are the scale of its first input and of its output. Each zero point follows its scale.
const SCALES: [(&str, Option<usize>, Option<usize>); 9] = [
    ("QuantizeLinear", None, Some(1)),
    ("DequantizeLinear", Some(1), None),
    ("QLinearConv", Some(1), Some(6)),
    ("QLinearMatMul", Some(1), Some(6)),
    ("QLinearAdd", Some(1), Some(6)),
    ("QLinearMul", Some(1), Some(6)),
    ("QLinearSigmoid", Some(1), Some(3)),
    ("QLinearSoftmax", Some(1), Some(3)),
    ("QGemm", Some(1), Some(7)),
];

/// Gives them to the ports of the main graph.
pub fn note(Graph { values, bodies, main }: &mut Graph) {
    let body = &bodies[*main];
    let ports: HashSet<_> = body.inputs.iter().chain(&body.outputs).collect();
    for node in &body.nodes {
        let op = node.op_name.trim_start_matches("com.microsoft.");
        let Some(&(_, input_scale, output_scale)) = SCALES.iter().find(|(name, ..)| *name == op) else {
            continue;
        };
        for (value, scale) in [(node.inputs.first(), input_scale), (node.outputs.first(), output_scale)] {
            if let (Some(&Some(value)), Some(scale)) = (value, scale)
                && ports.contains(&value)
            {
                values[value].port.quantization = levels(values, node, scale);
            }
        }
    }
}

/// The one scale at an input of a node, and its zero point of bytes, if both are constant.
fn levels(values: &[Value], node: &Node, scale_at: usize) -> Option<Quantization> {
    let input = |at: usize| Some(&values[(*node.inputs.get(at)?)?]);
    let scale = input(scale_at)?.constant.as_ref().filter(|scale| scale.dtype == DType::F32)?;
    let zero_point = match input(scale_at + 1) {
        None => 0,
        Some(zero) => match zero.constant.as_ref().map(|zero| (zero.dtype, &zero.bytes[..]))? {
            (DType::I8, &[byte]) => byte.cast_signed().into(),
            (DType::U8, &[byte]) => byte.into(),
            _ => return None,
        },
    };
    let scale = f32::from_le_bytes(scale.bytes[..].try_into().ok()?);
    Some(Quantization { scales: vec![scale], zero_points: vec![zero_point], axis: 0 })
}
