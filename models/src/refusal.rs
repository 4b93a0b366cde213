//! What a model has that cannot run, as far as its file tells. The rest is refused when the model is applied.

use crate::error::quoted;
use crate::graph::{Attribute, Constant, Graph, Node, Value};
use libtensor_core::{DType, MAX_RANK};
use std::collections::BTreeMap;
use std::fmt::Write;

/// A node of one of our ops, as the file describes it.
pub struct Form<'a> {
    pub node: &'a Node,
    values: &'a [Value],
}

/// A format's rule: why a node cannot run, in words that follow the op's name.
pub type Rule = fn(&Form) -> Option<String>;

impl Form<'_> {
    pub fn integers(&self, name: &str) -> &[i64] {
        if let Some(Attribute::Integers(list)) = self.node.attribute(name) { list } else { &[] }
    }

    pub fn flag(&self, name: &str) -> bool {
        self.integers(name).first().is_some_and(|&value| value != 0)
    }

    pub fn text(&self, name: &str) -> Option<&[u8]> {
        let Attribute::Texts(list) = self.node.attribute(name)? else { return None };
        list.first().map(|text| &text[..])
    }

    pub fn input(&self, at: usize) -> Option<&Value> {
        self.node.inputs.get(at)?.map(|value| &self.values[value])
    }

    /// An output that something reads.
    pub fn output(&self, at: usize) -> Option<&Value> {
        self.node.outputs.get(at)?.map(|value| &self.values[value])
    }

    pub fn weight(&self, at: usize) -> Option<&Constant> {
        self.input(at)?.constant.as_ref()
    }

    /// Whether an input is a weight with anything but zeros.
    pub fn is_set(&self, at: usize) -> bool {
        self.weight(at).is_some_and(|weight| weight.bytes.iter().any(|&byte| byte != 0))
    }

    /// The type of an input, if the file gives it.
    pub fn dtype(&self, at: usize) -> Option<DType> {
        self.weight(at).map(|weight| weight.dtype).or(self.input(at)?.port.dtype)
    }
}

/// Why no node can take or give a value.
fn flaw(value: &Value) -> Option<String> {
    let listed = || value.port.shape.as_ref().map_or(0, Vec::len);
    let rank = value.constant.as_ref().map_or_else(listed, |weight| weight.shape.len());
    value
        .foreign_type
        .map(str::to_owned)
        .or_else(|| (rank > MAX_RANK).then(|| format!("over {MAX_RANK} axes")))
}

/// The ops, types and settings that cannot run, each with the number of nodes that have it.
pub fn unsupported(graph: &Graph, rule: Rule, is_supplied: &dyn Fn(&str) -> bool) -> BTreeMap<String, usize> {
    let (mut counts, values) = (BTreeMap::new(), &graph.values[..]);
    for node in graph.nodes() {
        let (op, is_ours) = (node.op().escape_debug(), !is_supplied(node.op()));
        let what =
            match node.inputs.iter().chain(&node.outputs).flatten().find_map(|&value| flaw(&values[value])) {
                _ if is_ours && node.op.is_none() => Some(op.to_string()),
                Some(flaw) => Some(format!("{op} of {flaw}")),
                None if is_ours => rule(&Form { node, values }).map(|reason| format!("{op} {reason}")),
                None => None,
            };
        what.into_iter().for_each(|what| *counts.entry(what).or_default() += 1);
    }
    if counts.is_empty() {
        // An input or an output that no node touches.
        let main = &graph.bodies[graph.main];
        let mut ports = main.inputs.iter().chain(&main.outputs).map(|&value| &values[value]);
        counts.extend(
            ports.find_map(|value| Some((format!("{} of {}", quoted(&value.port.name), flaw(value)?), 0))),
        );
    }
    counts
}

/// Lists all that cannot run.
pub fn message(unsupported: &BTreeMap<String, usize>) -> String {
    const MOST_LISTED: usize = 200;
    if let Some((port, 0)) = unsupported.first_key_value() {
        return format!("{port} is unsupported");
    }
    let mut text = String::from("the model has unsupported ops:");
    for (at, (what, count)) in unsupported.iter().take(MOST_LISTED).enumerate() {
        let (comma, what) = (if at > 0 { "," } else { "" }, &what[..what.floor_char_boundary(100)]);
        _ = write!(text, "{comma} {what} ({count} node{})", if *count == 1 { "" } else { "s" });
    }
    if unsupported.len() > MOST_LISTED {
        _ = write!(text, " and {} more", unsupported.len() - MOST_LISTED);
    }
    text
}
