//! Putting each body's nodes in an order that can run, without those that nothing needs.

use crate::Result;
use crate::error::{error, quoted};
use crate::graph::{Body, Graph, Node, ValueId};
use crate::limits::Budget;
use std::collections::{HashMap, HashSet};
use std::mem::take;

/// Sorts every body, and finds its captures.
pub fn sort(graph: &mut Graph, budget: &mut Budget) -> Result<()> {
    for index in 0..graph.bodies.len() {
        let mut body = take(&mut graph.bodies[index]);
        for node in &body.nodes {
            budget.spend(reads(graph, node).count() * size_of::<ValueId>())?;
        }
        sort_body(graph, &mut body)?;
        graph.bodies[index] = body;
    }
    Ok(())
}

/// The values that a node and its bodies read.
pub fn reads<'a>(graph: &'a Graph, node: &'a Node) -> impl Iterator<Item = ValueId> {
    let captures = node.bodies().filter_map(|body| graph.bodies.get(body)).flat_map(|body| &body.captures);
    node.inputs.iter().flatten().chain(captures).copied()
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    /// Its producers are being visited.
    Open,
    Done,
}

fn sort_body(graph: &Graph, body: &mut Body) -> Result<()> {
    let name = |value: ValueId| quoted(&graph.values[value].port.name);
    let mut producers = HashMap::new();
    for (at, node) in body.nodes.iter().enumerate() {
        for &value in node.outputs.iter().flatten() {
            if producers.insert(value, at).is_some() || graph.values[value].constant.is_some() {
                return Err(error!(Format, "{} is made twice", name(value)).within(node.title()));
            }
        }
    }

    // Depth first from each node in the file's order, which is thus kept wherever it can run.
    let (mut marks, mut order) = (vec![Mark::Unseen; body.nodes.len()], Vec::new());
    let mut stack: Vec<_> = (0..body.nodes.len()).rev().map(|at| (at, false)).collect();
    while let Some((at, producers_done)) = stack.pop() {
        if producers_done {
            marks[at] = Mark::Done;
            order.push(at);
        } else if marks[at] == Mark::Unseen {
            marks[at] = Mark::Open;
            stack.push((at, true));
            for &producer in reads(graph, &body.nodes[at]).filter_map(|value| producers.get(&value)) {
                if marks[producer] == Mark::Open {
                    return Err(error!(Format, "the graph has a cycle through {}", body.nodes[at].title()));
                }
                stack.push((producer, false));
            }
        }
    }

    let mut needed: HashSet<ValueId> = body.outputs.iter().copied().collect();
    let mut nodes = take(&mut body.nodes);
    for at in order.into_iter().rev() {
        let mut node = take(&mut nodes[at]);
        node.outputs.iter_mut().for_each(|output| *output = output.filter(|value| needed.remove(value)));
        let keeps_state = node.op.is_some_and(|op| op.has_effects);
        if keeps_state || node.outputs.is_empty() || node.outputs.iter().any(Option::is_some) {
            needed.extend(reads(graph, &node));
            body.nodes.push(node);
        }
    }
    body.nodes.reverse();

    body.inputs.iter().for_each(|input| _ = needed.remove(input));
    needed.retain(|&value| graph.values[value].constant.is_none() && !graph.values[value].variable);
    body.captures = needed.into_iter().collect();
    body.captures.sort_unstable();
    match body.captures.first().filter(|_| !body.nested) {
        None => Ok(()),
        Some(&value) => {
            let missing =
                error!(Format, "{} is missing: it is no input or weight, and no node makes it", name(value));
            let reader = body.nodes.iter().find(|node| reads(graph, node).any(|read| read == value));
            Err(match reader {
                Some(node) => missing.within(node.title()),
                None => missing,
            })
        }
    }
}

/// Moves the nodes that depend on weights alone into the preludes, and finds where each value is last read.
/// `is_supplied` says which ops are the caller's.
pub fn plan(graph: &mut Graph, is_supplied: &dyn Fn(&str) -> bool) {
    for index in 0..graph.bodies.len() {
        let mut body = take(&mut graph.bodies[index]);
        let mut folded = HashSet::<ValueId>::new();
        let is_fixed = |value: &ValueId, folded: &HashSet<_>| {
            graph.values[*value].constant.is_some() || folded.contains(value)
        };
        for node in take(&mut body.nodes) {
            let is_ours = !is_supplied(&node.op_name) && node.bodies().next().is_none();
            let pure = is_ours && node.op.is_some_and(|op| !op.has_effects);
            if pure && node.inputs.iter().flatten().all(|value| is_fixed(value, &folded)) {
                folded.extend(node.outputs.iter().flatten());
                body.prelude.push(node);
            } else {
                body.nodes.push(node);
            }
        }
        let read = body.nodes.iter().flat_map(|node| reads(graph, node)).chain(body.outputs.iter().copied());
        let kept: Vec<_> = read.filter(|value| is_fixed(value, &folded)).collect();
        kept.into_iter().for_each(|value| graph.values[value].kept = true);

        let outlives: HashSet<_> = body.outputs.iter().chain(&body.captures).copied().collect();
        for nodes in [&mut body.prelude, &mut body.nodes] {
            let mut read_later = outlives.clone();
            for node in nodes.iter_mut().rev() {
                node.last_uses = reads(graph, node).filter(|&value| read_later.insert(value)).collect();
            }
        }
        graph.bodies[index] = body;
    }
}
