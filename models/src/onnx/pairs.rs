//! Finding the ops between quantize/dequantize pairs, so that they run on 8-bit levels.
//!
//! Such a node takes its inputs from before `DequantizeLinear`, and the output of the `QuantizeLinear` that alone
//! reads it. Sorting then drops whichever of those nothing needs.

use super::ops::between_pairs::{BINARY, CONCAT, LAYERS, MEAN, UNARY, WEIGHT_AXIS};
use crate::call::Op;
use crate::graph::{Attribute, Graph, Node, Value, ValueId};
use libtensor_core::DType;
use std::collections::HashMap;

/// Functions of one value, which become tables.
const FUNCTIONS: [&str; 13] = [
    "Abs",
    "Elu",
    "Erf",
    "Exp",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Mish",
    "Relu",
    "Sigmoid",
    "Softplus",
    "Tanh",
];
/// Ops that only pick or move the values of their first input, and so keep its levels.
const MOVES: [&str; 10] = [
    "DepthToSpace",
    "Expand",
    "Flatten",
    "MaxPool",
    "Reshape",
    "Slice",
    "SpaceToDepth",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
];

/// `is_supplied` says which ops are the caller's. Those stay as they are.
pub fn join(graph: &mut Graph, is_supplied: &dyn Fn(&str) -> bool) {
    let mut reads = vec![0usize; graph.values.len()];
    let inputs = graph.nodes().flat_map(|node| node.inputs.iter().flatten());
    inputs.chain(graph.bodies.iter().flat_map(|body| &body.outputs)).for_each(|&value| reads[value] += 1);
    let values = &graph.values;
    for body in &mut graph.bodies {
        let ours = || body.nodes.iter().enumerate().filter(|(_, node)| !is_supplied(&node.op_name));
        let of = |op: &'static str| ours().filter_map(move |(at, node)| Conversion::of(values, at, node, op));
        let finder = Finder {
            values,
            before: of("DequantizeLinear").map(|found| (found.output, found)).collect(),
            after: of("QuantizeLinear")
                .filter(|found| reads[found.input] == 1)
                .map(|found| (found.input, found))
                .collect(),
        };
        let found: Vec<_> = ours().filter_map(|(at, node)| Some((at, finder.joined(node)?))).collect();
        let mut is_absorbed = vec![false; body.nodes.len()];
        for (at, Joined { op, inputs, weight_axis, after }) in found {
            let node = &mut body.nodes[at];
            (node.op, node.inputs) = (op, inputs);
            node.attributes
                .extend(weight_axis.map(|axis| (WEIGHT_AXIS.into(), Attribute::Integers(vec![axis]))));
            if let Some(after) = after {
                (node.outputs, is_absorbed[after.at]) = (vec![Some(after.output)], true);
            }
        }
        let mut is_absorbed = is_absorbed.into_iter();
        body.nodes.retain(|_| is_absorbed.next() == Some(false));
    }
}

/// A node that quantizes or dequantizes.
#[derive(Clone, Copy)]
struct Conversion {
    at: usize,
    input: ValueId,
    scale: ValueId,
    zero_point: Option<ValueId>,
    output: ValueId,
    /// That of its scales, if it has several.
    axis: Option<i64>,
}

impl Conversion {
    /// The node, if it has this op and constant parameters of f32 and bytes, without blocks.
    fn of(values: &[Value], at: usize, node: &Node, op: &str) -> Option<Self> {
        let integer = |name| match node.attribute(name) {
            Some(Attribute::Integers(list)) => list.first().copied(),
            _ => None,
        };
        let is_plain = ["block_size", "output_dtype"].iter().all(|name| integer(name).unwrap_or(0) == 0);
        (node.op_name.trim_start_matches("com.microsoft.") == op && is_plain).then_some(())?;
        let (input, scale, output) =
            ((*node.inputs.first()?)?, (*node.inputs.get(1)?)?, (*node.outputs.first()?)?);
        let zero_point = node.inputs.get(2).copied().flatten();
        let scales = values[scale].constant.as_ref().filter(|scales| scales.dtype == DType::F32)?;
        match zero_point {
            Some(zero) => {
                values[zero].constant.as_ref().filter(|zero| zero.dtype.size_bytes() == 1 && !zero.widened)
            }
            // Only a weight's type is known without one.
            None => values[input].constant.as_ref().filter(|_| op == "DequantizeLinear"),
        }?;
        let axis = (scales.bytes.len() != 4).then(|| integer("axis").unwrap_or(1));
        Some(Self { at, input, scale, zero_point, output, axis })
    }

    fn parameters(&self) -> [Option<ValueId>; 2] {
        [Some(self.scale), self.zero_point]
    }

    fn inputs(&self) -> [Option<ValueId>; 3] {
        [Some(self.input), Some(self.scale), self.zero_point]
    }
}

/// What a node becomes.
struct Joined {
    op: Option<&'static Op>,
    inputs: Vec<Option<ValueId>>,
    weight_axis: Option<i64>,
    after: Option<Conversion>,
}

struct Finder<'a> {
    values: &'a [Value],
    /// By the real value that each makes, and that each reads.
    before: HashMap<ValueId, Conversion>,
    after: HashMap<ValueId, Conversion>,
}

impl Finder<'_> {
    fn joined(&self, node: &Node) -> Option<Joined> {
        let before = |at: usize| self.before.get(&(*node.inputs.get(at)?)?).copied();
        let has_one_scale = |conversion: &Conversion| conversion.axis.is_none();
        let (x, name) = (before(0).filter(has_one_scale)?, node.op_name.as_str());
        let [Some(output)] = node.outputs[..] else { return None };
        let after = self.after.get(&output).copied().filter(has_one_scale);
        let result = after.map_or([None; 2], |after| after.parameters());
        let (op, inputs, weight_axis) = if let Some(op) = LAYERS.iter().find(|op| op.name == name) {
            let (weight, bias) = (before(1)?, node.inputs.get(2).copied().flatten());
            (Some(op), [&x.inputs()[..], &weight.inputs(), &result, &[bias]].concat(), weight.axis)
        } else if let Some(op) = BINARY.iter().find(|op| op.name == name && after.is_some()) {
            (Some(op), [&x.inputs()[..], &before(1).filter(has_one_scale)?.inputs(), &result].concat(), None)
        } else if FUNCTIONS.contains(&name) && after.is_some() && node.op.is_some() {
            (Some(&UNARY), [&x.inputs()[..], &result].concat(), None)
        } else if name == MEAN.name && after.is_some() {
            (Some(&MEAN), [&x.inputs()[..], &result].concat(), None)
        } else if name == CONCAT.name && after.is_some() {
            let parts: Option<Vec<_>> =
                (0..node.inputs.len()).map(|at| before(at).filter(has_one_scale)).collect();
            (
                Some(&CONCAT),
                result.into_iter().chain(parts?.iter().flat_map(Conversion::inputs)).collect(),
                None,
            )
        } else if MOVES.contains(&name) && self.keeps_levels(&x, &after?) {
            (node.op, [&[Some(x.input)], &node.inputs[1..]].concat(), None)
        } else {
            return None;
        };
        Some(Joined { op, inputs, weight_axis, after })
    }

    /// Whether both have the same zero point and the same scale, which is positive.
    fn keeps_levels(&self, before: &Conversion, after: &Conversion) -> bool {
        let contents = |conversion: &Conversion| {
            conversion.parameters().map(|value| {
                let constant = self.values[value?].constant.as_ref()?;
                Some((constant.dtype, &constant.bytes[..]))
            })
        };
        let is_positive =
            |(_, bytes): (_, &[u8])| bytes.try_into().is_ok_and(|bytes| f32::from_le_bytes(bytes) > 0.0);
        contents(before) == contents(after) && contents(before)[0].is_some_and(is_positive)
    }
}
