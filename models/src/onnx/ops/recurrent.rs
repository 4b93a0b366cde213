//! Recurrent layers. One matmul applies the input weights to all steps, and the steps are unrolled.

use super::math::{activation, parameters};
use crate::Result;
use crate::call::Call;
use crate::compose::math::plus;
use crate::compose::stack::Stack;
use crate::error::ensure;
use crate::tensor::Tensor;

/// One direction of a layer.
struct Cell<'a> {
    node: &'a Call<'a>,
    direction: i64,
    /// `[hidden, gates * hidden]`.
    recurrence: Tensor,
    /// The bias that goes with it, unless it is added with the input's.
    recurrence_bias: Option<Tensor>,
    activations: &'a [(&'a str, [f64; 2])],
}

/// The next state, from the input's part of the gates and the last state. The first of a state is its output.
type Step = fn(&Cell, &Tensor, &[Tensor]) -> Result<Vec<Tensor>>;

impl Cell<'_> {
    fn activate(&self, which: usize, x: &Tensor) -> Result<Tensor> {
        let (name, parameters) = self.activations[which];
        activation(name, x, parameters)
    }

    /// An activation of a gate, whose input may be clipped.
    fn gate(&self, which: usize, x: &Tensor) -> Result<Tensor> {
        let clip = self.node.float("clip", f32::INFINITY)?;
        self.activate(which, &if clip.is_finite() { x.clamp(-clip, clip)? } else { x.clone() })
    }
}

pub fn rnn(node: &Call) -> Result<Vec<Tensor>> {
    layer(node, &["Tanh"], 1, |cell, x, state| {
        Ok(vec![cell.gate(0, &state[0].matmul(&cell.recurrence)?.add(x)?)?])
    })
}

pub fn gru(node: &Call) -> Result<Vec<Tensor>> {
    layer(node, &["Sigmoid", "Tanh"], 1, |cell, x, state| {
        let (hidden, size) = (&state[0], state[0].size(1)?);
        let recurrent = |of: &Tensor, first: usize, count: usize| {
            let bias = cell.recurrence_bias.as_ref().map(|bias| bias.narrow(0, first, count)).transpose()?;
            plus(of.matmul(&cell.recurrence.narrow(1, first, count)?)?, bias.as_ref())
        };
        let [update, reset] =
            cell.gate(0, &recurrent(hidden, 0, 2 * size)?.add(x.narrow(1, 0, 2 * size)?)?)?.chunks()?;
        let candidate = match cell.node.flag("linear_before_reset")? {
            true => recurrent(hidden, 2 * size, size)?.mul(reset)?,
            false => recurrent(&hidden.mul(reset)?, 2 * size, size)?,
        };
        let candidate = cell.gate(1, &candidate.add(x.narrow(1, 2 * size, size)?)?)?;
        Ok(vec![hidden.sub(&candidate)?.mul(update)?.add(candidate)?])
    })
}

pub fn lstm(node: &Call) -> Result<Vec<Tensor>> {
    layer(node, &["Sigmoid", "Tanh", "Tanh"], 2, |cell, x, state| {
        let [input, output, forget, candidate] = state[0].matmul(&cell.recurrence)?.add(x)?.chunks()?;
        let peepholes =
            cell.node.optional(7).map(|all| all.select(0, cell.direction)?.chunks::<3>()).transpose()?;
        let gate = |sum: Tensor, at: usize, memory: &Tensor| {
            let peep = peepholes.as_ref().map(|peepholes| memory.mul(&peepholes[at])).transpose()?;
            cell.gate(0, &plus(sum, peep.as_ref())?)
        };
        let input = gate(input, 0, &state[1])?;
        let forget =
            if cell.node.flag("input_forget")? { input.neg()?.add(1)? } else { gate(forget, 2, &state[1])? };
        let memory = forget.mul(&state[1])?.add(input.mul(cell.gate(1, &candidate)?)?)?;
        Ok(vec![gate(output, 1, &memory)?.mul(cell.activate(2, &memory)?)?, memory])
    })
}

/// Each activation of each direction, with its parameters.
fn activations<'a>(
    node: &'a Call,
    defaults: &[&'a str],
    directions: usize,
) -> Result<Vec<(&'a str, [f64; 2])>> {
    let mut names = node.texts("activations")?;
    if names.is_empty() {
        names = defaults.repeat(directions);
    }
    ensure!(names.len() >= defaults.len() * directions, Format, "it names too few activations");
    let mut given = [node.floats("activation_alpha")?, node.floats("activation_beta")?]
        .map(|list| list.unwrap_or_default().iter());
    let with_parameters = names.into_iter().map(|name| {
        let mut values = [0.0; 2];
        for (at, &default) in parameters(name).iter().enumerate() {
            values[at] = given[at].next().map_or(default, |&value| value.into());
        }
        (name, values)
    });
    Ok(with_parameters.collect())
}

fn layer(node: &Call, default_activations: &[&str], state_count: usize, step: Step) -> Result<Vec<Tensor>> {
    let batch_first = node.flag("layout")?;
    let swapped = |x: &Tensor| if batch_first { x.transpose(0, 1) } else { Ok(x.clone()) };
    let (x, builder) = (swapped(node.x()?)?, node.builder());
    let ([steps, batch, _], [_, _, hidden]) = (x.dims()?, node.input(2)?.dims()?);
    ensure!(steps > 0, Shape, "the sequence is empty");
    let backwards: &[bool] = node.choice(
        "direction",
        &[("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])],
    )?;
    node.run.foresee_iterations(steps.saturating_mul(backwards.len()))?;
    let activations = activations(node, default_activations, backwards.len())?;
    let lengths = node.optional(4).map(|lengths| lengths.along(0, 2)).transpose()?;

    // For each direction, the outputs of all steps and then each part of the last state.
    let mut results = vec![Vec::new(); 1 + state_count];
    for ((direction, &backward), activations) in
        (0..).zip(backwards).zip(activations.chunks(default_activations.len()))
    {
        let weights = |at| node.input(at)?.select(0, direction)?.transpose(0, 1);
        let (mut bias, mut recurrence_bias) = (None, None);
        if let Some(both) = node.optional(3) {
            let [first, second] = both.select(0, direction)?.chunks()?;
            let apart = node.flag("linear_before_reset")?;
            (bias, recurrence_bias) =
                if apart { (Some(first), Some(second)) } else { (Some(first.add(second)?), None) };
        }
        let cell = Cell { node, direction, recurrence: weights(2)?, recurrence_bias, activations };
        let gates = plus(x.matmul(&weights(1)?)?, bias.as_ref())?;
        let initial = |at| match node.optional(5 + at) {
            Some(state) => swapped(state)?.select(0, direction),
            None => builder.full(x.dtype(), &[batch, hidden], 0.0),
        };
        let (mut state, mut outputs) =
            ((0..state_count).map(initial).collect::<Result<Vec<_>>>()?, Stack::along(0));
        for count in 0..steps {
            node.run.iterate()?;
            let time = if backward { steps - 1 - count } else { count };
            let next = step(&cell, &gates.select(0, time as i64)?, &state)?;
            // A sequence that has ended keeps its state, and gives zeros.
            let running = lengths.as_ref().map(|lengths| lengths.greater(time)).transpose()?;
            let or_else = |x: &Tensor, other: &Tensor| {
                running.as_ref().map_or(Ok(x.clone()), |running| x.or_else(running, other))
            };
            if node.wants(0) {
                outputs.push(&or_else(&next[0], &x.like(0.0)?)?)?;
            }
            state = next.iter().zip(&state).map(|(next, last)| or_else(next, last)).collect::<Result<_>>()?;
        }
        let sequence = if outputs.is_empty() { state[0].unsqueeze(0)? } else { outputs.finish()? };
        let sequence = if backward { sequence.flip(0)? } else { sequence };
        if let Some(lengths) = &lengths {
            // As in ONNX Runtime, an empty sequence ends in zeros, and not in its first state.
            state = state.iter().map(|last| last.or_else(&lengths.greater(0)?, 0)).collect::<Result<_>>()?;
        }
        results
            .iter_mut()
            .zip([sequence].into_iter().chain(state))
            .for_each(|(list, result)| list.push(result));
    }
    let sequence = Tensor::stack(&results[0], 1)?;
    let states = results[1..].iter().map(|list| swapped(&Tensor::stack(list, 0)?));
    [if batch_first { sequence.move_axis(2, 0) } else { Ok(sequence) }].into_iter().chain(states).collect()
}
