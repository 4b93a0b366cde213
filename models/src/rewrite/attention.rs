//! Finding attention: a matmul, some steps on its scores of which one is a softmax, and another matmul.
//!
//! Those nodes become the [parts](Node::parts) of one. Shapes and types are not known until the model is applied, so
//! `compose::attention` decides then whether core's op can stand for them.

use crate::compose::attention::{FUSED, Step};
use crate::graph::{Body, Graph, Node, ValueId};
use crate::schedule::reads;
use std::collections::{HashMap, HashSet};
use std::mem::take;

/// The most nodes from the first matmul to the second.
const MOST_STEPS: usize = 16;

/// Takes a sorted graph, and leaves it sorted. `is_supplied` says which ops are the caller's.
pub fn fuse(graph: &mut Graph, is_supplied: &dyn Fn(&str) -> bool) {
    for index in 0..graph.bodies.len() {
        let mut body = take(&mut graph.bodies[index]);
        let (finder, mut taken) = (Finder::new(graph, &body, is_supplied), HashSet::new());
        let mut found: Vec<_> = (0..body.nodes.len()).filter_map(|at| finder.parts(at)).collect();
        // The matmul that ends one may begin the next.
        found.retain(|parts| {
            let is_free = !parts.iter().any(|at| taken.contains(at));
            taken.extend(parts.iter().copied().filter(|_| is_free));
            is_free
        });
        let mut nodes: Vec<_> = take(&mut body.nodes).into_iter().map(Some).collect();
        for places in found {
            let parts = places.iter().filter_map(|&at| nodes[at].take()).collect();
            nodes[places[places.len() - 1]] = Some(joined(parts));
        }
        body.nodes = nodes.into_iter().flatten().collect();
        graph.bodies[index] = body;
    }
}

/// The node that reads what its parts read of other nodes, and makes what the last one makes.
fn joined(parts: Vec<Node>) -> Node {
    let is_inner = |value: &&Option<ValueId>| parts.iter().any(|part| part.outputs.contains(value));
    let inputs =
        parts.iter().flat_map(|part| &part.inputs).filter(|value| !is_inner(value)).copied().collect();
    let last = &parts[parts.len() - 1];
    let (name, outputs) = (last.name.clone(), last.outputs.clone());
    Node { name, op_name: FUSED.name.into(), op: Some(&FUSED), inputs, outputs, parts, ..Node::default() }
}

struct Finder<'a> {
    graph: &'a Graph,
    nodes: &'a [Node],
    is_supplied: &'a dyn Fn(&str) -> bool,
    producers: HashMap<ValueId, usize>,
    /// A node for each time that a value is read. An output of the body has one past the last.
    readers: HashMap<ValueId, Vec<usize>>,
}

impl<'a> Finder<'a> {
    fn new(graph: &'a Graph, body: &'a Body, is_supplied: &'a dyn Fn(&str) -> bool) -> Self {
        let (mut producers, mut readers) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for (at, node) in body.nodes.iter().enumerate() {
            producers.extend(node.outputs.iter().flatten().map(|&value| (value, at)));
            reads(graph, node).for_each(|value| readers.entry(value).or_default().push(at));
        }
        body.outputs.iter().for_each(|&value| readers.entry(value).or_default().push(body.nodes.len()));
        Self { graph, nodes: &body.nodes, is_supplied, producers, readers }
    }

    /// What a node could be in attention, and its result.
    fn step(&self, at: usize) -> Option<(Step, ValueId)> {
        let node = self.nodes.get(at)?;
        let &[Some(result)] = &node.outputs[..] else { return None };
        let has_state = node.inputs.iter().flatten().any(|&value| self.graph.values[value].variable);
        let is_ours = !(self.is_supplied)(&node.op_name) && node.bodies().next().is_none();
        Step::of(node).filter(|_| is_ours && !has_state).map(|step| (step, result))
    }

    fn readers(&self, value: ValueId) -> &[usize] {
        self.readers.get(&value).map_or(&[], Vec::as_slice)
    }

    fn is_weight(&self, value: Option<ValueId>) -> bool {
        value.is_some_and(|value| self.graph.values[value].constant.is_some())
    }

    /// The node that scales an input of the first matmul, if nothing else reads its result.
    fn scaling(&self, input: ValueId) -> Option<usize> {
        let at = *self.producers.get(&input)?;
        let scales = matches!(self.step(at)?.0, Step::Multiply | Step::Divide);
        (scales && self.readers(input).len() == 1).then_some(at)
    }

    /// The nodes of the attention whose first matmul is here, in their order. Nothing else reads the scores.
    fn parts(&self, first: usize) -> Option<Vec<usize>> {
        // A product with weights is a layer, which a recording packs.
        let is_product = |at: usize| !self.nodes[at].inputs.iter().any(|&input| self.is_weight(input));
        let (_, mut scores) =
            self.step(first).filter(|&(step, _)| step == Step::Matmul && is_product(first))?;
        let mut parts: Vec<_> =
            self.nodes[first].inputs.iter().filter_map(|&input| self.scaling(input?)).collect();
        parts.push(first);
        let mut has_softmax = false;
        for _ in 0..MOST_STEPS {
            let next = match *self.readers(scores) {
                [next] => next,
                [test, next] => {
                    self.step(test)
                        .filter(|&(step, flags)| step == Step::IsNan && self.readers(flags) == [next])?;
                    parts.push(test);
                    next
                }
                _ => return None,
            };
            let (step, result) = self.step(next)?;
            parts.push(next);
            if step == Step::Matmul {
                return (has_softmax && self.nodes[next].inputs[0] == Some(scores) && is_product(next))
                    .then_some(parts);
            }
            (scores, has_softmax) = (result, has_softmax || step == Step::Softmax);
        }
        None
    }
}
