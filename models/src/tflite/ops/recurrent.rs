//! Layers that keep their state in a variable tensor, from one application to the next.

use super::layers::activate;
use super::quantized::{Levels, UNBOUNDED, rescale, with_real_inputs};
use crate::Result;
use crate::call::Call;
use crate::compose::math::plus;
use crate::compose::stack::Stack;
use crate::error::error;
use crate::graph::Axis;
use crate::state::Variable;
use crate::tensor::Tensor;
use libtensor_core::DType;

/// The variable at an input, and a copy of its value. It starts at zero, with a row for each of the batch.
fn state(node: &Call, at: usize, batch: usize) -> Result<(Variable, Tensor)> {
    let missing = || error!(Format, "input {at} is not a variable");
    let (id, value) =
        node.node.inputs.get(at).copied().flatten().zip(node.input_value(at)).ok_or_else(missing)?;
    let (Some(dtype), Some([.., Axis::Fixed(width)])) = (value.port.dtype, value.port.shape.as_deref())
    else {
        return Err(missing());
    };
    let zeros = || {
        node.builder().full(
            dtype,
            &[batch, *width],
            Levels::input(node, at).map_or(0.0, |levels| levels.zero as f64),
        )
    };
    Ok((Variable::Value(id), node.run.model.state.read(node.builder(), Variable::Value(id), zeros)?))
}

/// The input times the transposed weights at `at`.
fn product(node: &Call, x: &Tensor, at: usize) -> Result<Tensor> {
    x.matmul(&node.input(at)?.transpose(0, 1)?)
}

/// Runs `step` on each step of the input, or on the one that it is. The first of a state is its output.
fn unroll<const N: usize>(
    node: &Call,
    variables: [usize; N],
    step: fn(&Call, &Tensor, &[Tensor; N]) -> Result<[Tensor; N]>,
) -> Result<Tensor> {
    let x = node.x()?;
    let node = &with_real_inputs(node)?;
    let time_axis = usize::from(!node.flag("time_major")?);
    let sequence = if x.rank() == 2 { x.unsqueeze(time_axis as isize)? } else { x.clone() };
    let batch = sequence.dims::<3>()?[1 - time_axis];
    let (names, values): (Vec<_>, Vec<_>) =
        variables.iter().map(|&at| state(node, at, batch)).collect::<Result<_>>()?;
    let (mut values, mut outputs) = (std::array::from_fn(|at| values[at].clone()), Stack::along(time_axis));
    node.run.foresee_iterations(sequence.shape()[time_axis])?;
    for time in 0..sequence.shape()[time_axis] {
        node.run.iterate()?;
        values = step(node, &sequence.select(time_axis, time as i64)?, &values)?;
        outputs.push(&values[0])?;
    }
    names.into_iter().zip(&values).try_for_each(|(name, value)| node.run.model.state.write(name, value))?;
    if x.rank() == 2 { Ok(values[0].clone()) } else { outputs.finish() }
}

pub fn rnn(node: &Call) -> Result<Tensor> {
    unroll(node, [4], |node, x, [hidden]| {
        Ok([activate(node, product(node, x, 1)?.add(product(node, hidden, 2)?)?.add(node.input(3)?)?)?])
    })
}

fn clipped(node: &Call, x: Tensor, name: &str) -> Result<Tensor> {
    let bound = node.float(name, 0.0)?;
    if bound > 0.0 { x.clamp(-bound, bound) } else { Ok(x) }
}

pub fn lstm(node: &Call) -> Result<Tensor> {
    unroll(node, [18, 19], |node, x, [hidden, memory]| {
        // Each kind of input has four in a row, for the input, forget, cell and output gates.
        let (weights, recurrence, bias, norm) = (1, 5, 12, 20);
        let gate = |which: usize, peephole: Option<(usize, &Tensor)>| {
            let mut sum =
                product(node, x, weights + which)?.add(product(node, hidden, recurrence + which)?)?;
            if let Some((weights, memory)) =
                peephole.and_then(|(at, memory)| Some((node.optional(at)?, memory)))
            {
                sum = sum.add(memory.mul(weights)?)?;
            }
            match node.optional(norm + which) {
                Some(scale) => sum.layer_norm(Some(scale), node.optional(bias + which), 1e-8),
                None => plus(sum, node.optional(bias + which)),
            }
        };
        let forget = gate(1, Some((10, memory)))?.sigmoid()?;
        let input = if node.optional(weights).is_some() {
            gate(0, Some((9, memory)))?.sigmoid()?
        } else {
            forget.neg()?.add(1)?
        };
        let memory = clipped(
            node,
            memory.mul(forget)?.add(input.mul(activate(node, gate(2, None)?)?)?)?,
            "cell_clip",
        )?;
        let mut hidden = gate(3, Some((11, &memory)))?.sigmoid()?.mul(activate(node, memory.clone())?)?;
        if node.optional(16).is_some() {
            hidden = clipped(node, plus(product(node, &hidden, 16)?, node.optional(17))?, "proj_clip")?;
        }
        Ok([hidden, memory])
    })
}

/// A filter over the features, and then one over the last values of each result.
pub fn svdf(node: &Call) -> Result<Tensor> {
    let levels = [0, 1, 2, 4].map(|at| Levels::input(node, at));
    let (node, quantized) = match (levels, Levels::output(node)) {
        ([Some(input), Some(features), Some(times), Some(memory)], Some(output)) => {
            (node.with_inputs(node.inputs.clone()), Some((input, features, times, memory, output)))
        }
        _ => (with_real_inputs(node)?, None),
    };
    let (x, [filters, length], rank) = (node.x()?, node.input(2)?.dims()?, node.size("rank")?.max(1));
    let (name, history) = state(&node, 4, x.size(0)?)?;
    let newest = match quantized {
        Some((input, features, _, memory, _)) => {
            let sums = input
                .centre(x, DType::I16)?
                .matmul(&node.input(1)?.saturate(DType::I16)?.transpose(0, 1)?)?;
            memory.store(&rescale(&sums, (input.scale * features.scale / memory.scale).into())?, UNBOUNDED)?
        }
        None => product(&node, x, 1)?,
    };
    let older = history.split_axis(1, filters)?.narrow(2, 1, length.saturating_sub(1))?;
    let history = Tensor::concatenate(&[older, newest.unsqueeze(2)?], 2)?;
    node.run.model.state.write(name, &history.merge_axes(1)?)?;
    let sums =
        |terms: Tensor| plus(terms.split_axis(1, filters / rank)?.sum(&[2, 3], false)?, node.optional(3));
    let Some((_, _, times, memory, output)) = quantized else {
        return activate(&node, sums(history.mul(node.input(2)?)?)?);
    };
    let sums = sums(memory.centre(&history, DType::I32)?.mul(node.input(2)?.saturate(DType::I32)?)?)?;
    output.store(&rescale(&sums, (memory.scale * times.scale / output.scale).into())?, UNBOUNDED)
}
