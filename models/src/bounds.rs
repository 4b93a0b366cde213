//! Finding the values that serve only as bounds, such as the end of a slice. Those may saturate to 32 bits.

use crate::graph::{Attribute, Graph, Node};

/// What a node does with an input.
#[derive(PartialEq)]
enum Role {
    /// Any number beyond an i32 has the effect of the last i32.
    Bound,
    /// Its elements may go to the output unchanged.
    Moved,
    Data,
}

fn role(node: &Node, input: usize) -> Role {
    const I64: i64 = 7;
    match (node.op(), input) {
        ("Slice", 1 | 2 | 4) | ("Loop", 0) => Role::Bound,
        ("Expand" | "Flatten" | "Gather" | "Identity" | "Reshape" | "Slice" | "Squeeze" | "Unsqueeze", 0)
        | ("Clip" | "Concat" | "Max" | "Min", _)
        | ("Where", 1 | 2) => Role::Moved,
        ("Cast", 0) if matches!(node.attribute("to"), Some(Attribute::Integers(to)) if *to == [I64]) => {
            Role::Moved
        }
        _ => Role::Data,
    }
}

/// Marks each value that is more than a bound to some reader. The bodies are sorted, and not yet planned.
pub fn mark_data(graph: &mut Graph, is_supplied: &dyn Fn(&str) -> bool) {
    let values = &mut graph.values;
    for body in &graph.bodies {
        body.outputs.iter().for_each(|&output| values[output].is_data = true);
        for node in body.nodes.iter().rev() {
            let gives_data = node.outputs.iter().flatten().any(|&output| values[output].is_data);
            for (at, input) in node.inputs.iter().enumerate() {
                let role = if is_supplied(node.op()) { Role::Data } else { role(node, at) };
                if let Some(input) = *input {
                    values[input].is_data |= role == Role::Data || (role == Role::Moved && gives_data);
                }
            }
        }
    }
}
