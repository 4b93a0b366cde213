//! Control flow. A loop is unrolled, so a recording holds each of its iterations.

use crate::Result;
use crate::call::Call;
use crate::compose::stack::Stack;
use crate::error::ensure;
use crate::graph::Axis;
use crate::tensor::{Tensor, axis_of};
use libtensor_core::DType;

pub fn branch(node: &Call) -> Result<Vec<Tensor>> {
    node.run_body(if node.x()?.value()? != 0.0 { "then_branch" } else { "else_branch" }, Vec::new())
}

/// What each iteration gave for the body's outputs from `first` on.
struct Collected {
    first: usize,
    lists: Vec<Stack>,
}

impl Collected {
    fn new(node: &Call, first: usize) -> Result<Self> {
        let count = node.run.model.graph.bodies[node.body("body")?].outputs.len();
        ensure!(count >= first, Format, "its body has too few outputs");
        Ok(Self { first, lists: vec![Stack::along(0); count - first] })
    }

    /// Runs the body, and returns the outputs before those that are collected.
    fn iterate(&mut self, node: &Call, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        node.run.iterate()?;
        let mut outputs = node.run_body("body", inputs)?;
        self.lists
            .iter_mut()
            .zip(outputs.drain(self.first..))
            .try_for_each(|(list, output)| list.push(&output))?;
        Ok(outputs)
    }

    /// Each output along a new first axis. With no iteration, only the file can tell the other axes.
    fn stacked(self, node: &Call) -> Result<Vec<Tensor>> {
        let graph = &node.run.model.graph;
        let ports = graph.bodies[node.body("body")?].outputs[self.first..]
            .iter()
            .map(|&value| &graph.values[value].port);
        let stacked = self.lists.into_iter().zip(ports).map(|(list, port)| {
            if !list.is_empty() {
                return list.finish();
            }
            let sizes =
                port.shape.iter().flatten().map(|axis| if let Axis::Fixed(size) = axis { *size } else { 0 });
            node.builder().full(
                port.dtype.unwrap_or(DType::F32),
                &[0].into_iter().chain(sizes).collect::<Vec<_>>(),
                0.0,
            )
        });
        stacked.collect()
    }
}

/// Whether a loop's body, which has run, gives the same condition each time.
fn keeps_its_condition(node: &Call) -> Result<bool> {
    let body = &node.run.model.graph.bodies[node.body("body")?];
    let mut source = body.outputs[0];
    for step in body.nodes.iter().rev() {
        if step.outputs.contains(&Some(source)) {
            let ("Identity", &[Some(input)]) = (step.op(), &step.inputs[..]) else { return Ok(false) };
            source = input;
        }
    }
    Ok(source == body.inputs[1] || !body.inputs.contains(&source))
}

pub fn repeat(node: &Call) -> Result<Vec<Tensor>> {
    let (builder, mut carried) = (node.builder(), node.inputs_from(2)?);
    let most = node.optional(0).map_or(Ok(i64::MAX), Tensor::integer)?;
    let mut condition =
        node.optional(1).map_or_else(|| builder.scalar(DType::Bool, 1.0), |first| Ok(first.clone()))?;
    let mut collected = Collected::new(node, 1 + carried.len())?;
    for iteration in 0..most {
        // As in ONNX Runtime, the body's condition counts even if the node has none.
        if condition.value()? == 0.0 {
            break;
        }
        if iteration == 1 && keeps_its_condition(node)? {
            node.run.foresee_iterations(usize::try_from(most - 1).unwrap_or(usize::MAX))?;
        }
        let inputs = [builder.scalar(DType::I64, iteration as f64)?, condition].into_iter().chain(carried);
        carried = collected.iterate(node, inputs.collect())?;
        condition = carried.remove(0);
    }
    Ok([carried, collected.stacked(node)?].concat())
}

pub fn scan(node: &Call) -> Result<Vec<Tensor>> {
    let (mut carried, count) = (node.inputs_from(0)?, node.size("num_scan_inputs")?);
    ensure!(
        (1..=carried.len()).contains(&count),
        Format,
        "it cannot scan {count} of {} inputs",
        carried.len()
    );
    let setting = |name, at: usize| {
        Ok::<_, crate::Error>(node.integers(name)?.and_then(|list| list.get(at).copied()).unwrap_or(0))
    };
    let turned = |x: Tensor, name, at| if setting(name, at)? != 0 { x.flip(0) } else { Ok(x) };
    let mut sequences = carried.split_off(carried.len() - count);
    for (at, x) in sequences.iter_mut().enumerate() {
        *x = turned(x.move_axis(x.axis(setting("scan_input_axes", at)?)?, 0)?, "scan_input_directions", at)?;
    }
    let mut collected = Collected::new(node, carried.len())?;
    node.run.foresee_iterations(sequences[0].shape()[0])?;
    for step in 0..sequences[0].shape()[0] {
        for sequence in &sequences {
            carried.push(sequence.select(0, step as i64)?);
        }
        carried = collected.iterate(node, carried)?;
    }
    for (at, x) in collected.stacked(node)?.into_iter().enumerate() {
        let axis = axis_of(setting("scan_output_axes", at)?, x.rank())?;
        carried.push(turned(x, "scan_output_directions", at)?.move_axis(0, axis)?);
    }
    Ok(carried)
}
