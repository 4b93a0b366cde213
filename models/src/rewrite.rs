//! Finding the ops that exporters take apart. The norms are here, and the others are in the modules.

mod activations;
pub mod attention;

use crate::graph::{Attribute, Graph, Node, Value, ValueId};
use libtensor_core::DType;
use std::collections::HashMap;

/// The op, the input and the attributes of the one node that does the work of several.
type Found = (&'static str, ValueId, Vec<(String, Attribute)>);

/// Each node that ends an activation or a norm becomes one. Those before it are left for sorting to drop.
/// `is_supplied` says which ops are the caller's. Those are neither taken in nor made.
pub fn rewrite(graph: &mut Graph, is_supplied: &dyn Fn(&str) -> bool) {
    for body in &mut graph.bodies {
        let ours = || body.nodes.iter().enumerate().filter(|(_, node)| !is_supplied(&node.op_name));
        let producers =
            ours().filter_map(|(_, node)| Some((node.outputs.first().copied()??, node))).collect();
        let finder = Finder { values: &graph.values, producers };
        let found: Vec<_> = ours()
            .filter_map(|(at, node)| Some((at, finder.activation(node).or_else(|| finder.norm(node))?)))
            .filter(|(_, (op, ..))| !is_supplied(op))
            .collect();
        for (at, (op, x, attributes)) in found {
            let node = &mut body.nodes[at];
            (node.op_name, node.op) = (op.into(), crate::onnx::ops::find(op));
            (node.inputs, node.attributes) = (vec![Some(x)], attributes);
        }
    }
}

struct Finder<'a> {
    values: &'a [Value],
    producers: HashMap<ValueId, &'a Node>,
}

impl Finder<'_> {
    /// The inputs of the node that makes a value, if it has this op.
    fn made_by<const N: usize>(&self, op: &str, value: ValueId) -> Option<[ValueId; N]> {
        inputs(self.producers.get(&value)?, op)
    }

    /// The bytes of a constant of this type with one element and at most one axis.
    fn scalar<const N: usize>(&self, value: ValueId, dtype: DType) -> Option<[u8; N]> {
        let constant = self.values[value].constant.as_ref()?;
        (constant.dtype == dtype && constant.shape.len() <= 1).then(|| constant.bytes[..].try_into().ok())?
    }

    fn float(&self, value: ValueId) -> Option<f32> {
        self.scalar(value, DType::F32).map(f32::from_le_bytes)
    }

    /// `x`, if the value is its mean along the last axis, which stays.
    fn mean_of(&self, value: ValueId) -> Option<ValueId> {
        let node = self.producers.get(&value)?;
        let is = |name, expected| matches!(node.attribute(name), Some(Attribute::Integers(list)) if *list == [expected]);
        let keeps_axis = node.attribute("keepdims").is_none() || is("keepdims", 1);
        let x = match inputs(node, "ReduceMean") {
            Some([x, axes]) => (self.scalar(axes, DType::I64)? == (-1i64).to_le_bytes()).then_some(x),
            None => inputs(node, "ReduceMean").map(|[x]| x).filter(|_| is("axes", -1)),
        };
        x.filter(|_| keeps_axis)
    }

    /// `x`, if the value is `x - mean(x)`.
    fn centred(&self, value: ValueId) -> Option<ValueId> {
        let [x, mean] = self.made_by("Sub", value)?;
        (self.mean_of(mean)? == x).then_some(x)
    }

    fn root_of_square(&self, value: ValueId) -> Option<ValueId> {
        match self.made_by("Pow", value) {
            Some([base, exponent]) => (self.float(exponent)? == 2.0).then_some(base),
            None => self.made_by("Mul", value).and_then(|[a, b]| (a == b).then_some(a)),
        }
    }

    /// `x` and `y`, if the node makes `x / y` or `x * (1 / y)`.
    fn quotient(&self, node: &Node) -> Option<[ValueId; 2]> {
        let inverse_of = |value| match self.made_by("Div", value) {
            Some([one, y]) => (self.float(one)? == 1.0).then_some(y),
            None => self.made_by("Reciprocal", value).map(|[y]| y),
        };
        let Some([a, b]) = inputs(node, "Mul") else { return inputs(node, "Div") };
        [[a, b], [b, a]].into_iter().find_map(|[x, factor]| Some([x, inverse_of(factor)?]))
    }

    /// An RMS norm, if the node makes `x / sqrt(mean(x^2) + epsilon)`; or a layer norm, if that `x` is centred.
    fn norm(&self, node: &Node) -> Option<Found> {
        let [x, root] = self.quotient(node)?;
        let [sum] = self.made_by("Sqrt", root)?;
        let [mean, epsilon] = self.made_by("Add", sum)?;
        let epsilon = self.float(epsilon).filter(|epsilon| epsilon.is_finite() && *epsilon >= 0.0)?;
        let squared = self.root_of_square(self.mean_of(mean)?)?;
        let (op, x) = match self.centred(x) {
            Some(source) if self.centred(squared) == Some(source) => ("LayerNormalization", source),
            _ => (squared == x).then_some(("RMSNormalization", x))?,
        };
        Some((op, x, vec![("epsilon".into(), Attribute::Floats(vec![epsilon]))]))
    }
}

fn inputs<const N: usize>(node: &Node, op: &str) -> Option<[ValueId; N]> {
    let inputs: [Option<ValueId>; N] = node.inputs[..].try_into().ok().filter(|_| node.op_name == op)?;
    inputs.iter().all(Option::is_some).then(|| inputs.map(Option::unwrap_or_default))
}
