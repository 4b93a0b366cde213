//! Lowering the nodes that `rewrite` took for attention: as core's op if shapes and types suit, and else one by one.

use crate::Result;
use crate::call::{Call, Lower, Op, one};
use crate::error::error;
use crate::graph::{Node, ValueId};
use crate::tensor::Tensor;
use libtensor_core::{DType, Shape};
use std::collections::HashMap;

/// It is in no table, so no file can name it.
pub static FUSED: Op = one("fused attention", lower);

/// The most elements of a value. On OpenCL, wider ones make the op compute its scores several times.
const MOST_COLUMNS: usize = 256;
/// Exporters hide a key by replacing its score with this or less.
const HIDING_SCORE: f64 = -1e4;
/// Any score that is added to this or less is lost in rounding, just as if it were replaced.
const ABSORBING_SCORE: f64 = -1e30;

/// What a node does in attention.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Matmul,
    Multiply,
    Divide,
    Add,
    Where,
    Softmax,
    IsNan,
    Cast,
    /// It gives its first input, perhaps in another shape.
    View,
}

impl Step {
    pub fn of(node: &Node) -> Option<Self> {
        let (step, inputs) = match node.op?.name {
            "MatMul" | "BATCH_MATMUL" => (Self::Matmul, 2..=2),
            "Mul" | "MUL" => (Self::Multiply, 2..=2),
            "Div" | "DIV" => (Self::Divide, 2..=2),
            "Add" | "ADD" => (Self::Add, 2..=2),
            "Where" | "SELECT_V2" => (Self::Where, 3..=3),
            "Softmax" | "SOFTMAX" => (Self::Softmax, 1..=1),
            "IsNaN" => (Self::IsNan, 1..=1),
            "Cast" => (Self::Cast, 1..=1),
            "Identity" | "Reshape" | "RESHAPE" => (Self::View, 1..=2),
            _ => return None,
        };
        (inputs.contains(&node.inputs.len()) && node.inputs.iter().all(Option::is_some)).then_some(step)
    }
}

/// The parts of a node, and the tensors that they read. The scores are not among those.
struct Parts<'a> {
    whole: &'a Call<'a>,
    tensors: HashMap<ValueId, Tensor>,
    /// Whether any is [halved](crate::precision). Then core's op takes f16, and the parts alone run in f32.
    halves: bool,
}

fn lower(whole: &Call) -> Result<Tensor> {
    let inputs = whole.node.inputs.iter().zip(&whole.inputs);
    let tensors: HashMap<_, _> =
        inputs.filter_map(|(value, tensor)| Some(((*value)?, tensor.clone()?))).collect();
    let halves = tensors.iter().any(|(&value, x)| whole.run.is_halved(value) && x.dtype() == DType::F16);
    let mut parts = Parts { whole, tensors, halves };
    match parts.fused()? {
        Some(result) => Ok(result),
        None => parts.one_by_one(&whole.node.parts),
    }
}

impl<'a> Parts<'a> {
    fn call(&self, node: &'a Node) -> Call<'a> {
        let inputs = node.inputs.iter().map(|value| self.tensors.get(&(*value)?).cloned()).collect();
        Call { run: self.whole.run, node, inputs }
    }

    /// The type that the file gives a tensor.
    fn declared(&self, x: &Tensor) -> DType {
        if self.halves && x.dtype() == DType::F16 { DType::F32 } else { x.dtype() }
    }

    /// Lowers nodes as they are, and returns the last result.
    fn one_by_one(&mut self, nodes: &'a [Node]) -> Result<Tensor> {
        let mut last = Err(error!(Format, "the node has no parts"));
        for (at, node) in nodes.iter().enumerate() {
            let result = lower_part(&self.call(node))?;
            let is_read_later =
                |value| nodes[at + 1..].iter().any(|later| later.inputs.contains(&Some(value)));
            self.tensors.retain(|&value, _| is_read_later(value));
            self.tensors.extend(node.outputs[0].map(|value| (value, result.clone())));
            last = Ok(result);
        }
        last
    }

    /// The result of core's op, unless that cannot stand for the parts.
    fn fused(&self) -> Result<Option<Tensor>> {
        let nodes = &self.whole.node.parts[..];
        let first = nodes.iter().position(|node| Step::of(node) == Some(Step::Matmul)).unwrap_or(0);
        let (scalings, [product, steps @ .., last]) = nodes.split_at(first) else { return Ok(None) };
        for node in nodes {
            if self.call(node).integer("activation", 0)? != 0 {
                return Ok(None);
            }
        }
        let (q, q_scale) = self.unscaled(product, 0, scalings)?;
        let (k, k_scale) = self.unscaled(product, 1, scalings)?;
        let (product, last) = (self.call(product), self.call(last));
        let v = last.input(1)?;
        let suits = |x: &Tensor| x.rank() >= 2 && !x.is_empty() && self.declared(x) == self.declared(&q);
        if !q.dtype().is_float() || ![&q, &k, v].into_iter().all(suits) || last.flag("adj_x")? {
            return Ok(None);
        }
        let turned = |x: &Tensor, turns: bool| if turns { x.transpose(-1, -2) } else { Ok(x.clone()) };
        let (q, k) = (turned(&q, product.flag("adj_x")?)?, turned(&k, !product.flag("adj_y")?)?);
        let dtype = self.declared(&q);
        let Some(mut scores) = Scores::new(q, k, dtype, q_scale * k_scale)? else { return Ok(None) };
        for node in steps {
            if !scores.follow(&self.call(node))? {
                return Ok(None);
            }
        }
        scores.attend(&turned(v, last.flag("adj_y")?)?, self.halves)
    }

    /// An input of the first matmul, and the factor that it still lacks.
    fn unscaled(&self, product: &'a Node, input: usize, scalings: &'a [Node]) -> Result<(Tensor, f64)> {
        let Some(scaling) = scalings.iter().find(|node| node.outputs[0] == product.inputs[input]) else {
            return Ok((self.call(product).input(input)?.clone(), 1.0));
        };
        let call = self.call(scaling);
        for at in 0..2 {
            let x = call.input(at)?;
            if let Some(factor) = factor(&call, at, x.rank(), self.declared(x))? {
                return Ok((x.clone(), factor));
            }
        }
        Ok((lower_part(&call)?, 1.0))
    }
}

fn is_halved(call: &Call, at: usize) -> bool {
    call.node.inputs[at].is_some_and(|value| call.run.is_halved(value))
}

fn lower_part(call: &Call) -> Result<Tensor> {
    let declared = call.inputs.iter().enumerate().map(|(at, input)| match input {
        Some(x) if is_halved(call, at) => x.widened().map(Some),
        other => Ok(other.clone()),
    });
    let call = &call.with_inputs(declared.collect::<Result<_>>()?);
    let lowered = match call.node.op.map(|op| op.lower) {
        Some(Lower::One(lower)) => lower(call),
        _ => Err(error!(Unsupported, "the op is unsupported")),
    };
    lowered.map_err(|error| error.within(call.node.title()))
}

/// The value of a float that is known now, if it broadcasts to any tensor of this rank and type.
fn number(x: Option<&Tensor>, rank: usize, dtype: DType) -> Result<Option<f64>> {
    x.filter(|x| x.rank() <= rank && x.dtype() == dtype && dtype.is_float())
        .map_or(Ok(None), Tensor::known_value)
}

/// The number by which a multiplication or a division scales its input `at`, which has this rank and type.
fn factor(call: &Call, at: usize, rank: usize, dtype: DType) -> Result<Option<f64>> {
    let other = number(call.optional(1 - at), rank, dtype)?;
    Ok(if Step::of(call.node) == Some(Step::Divide) {
        other.filter(|_| at == 0).map(f64::recip)
    } else {
        other
    })
}

/// One thing that is done to the scores before the softmax.
enum Mask {
    Add(Tensor),
    /// Where the condition has this value, the score becomes `by`.
    Replace {
        condition: Tensor,
        when: bool,
        by: f64,
    },
}

/// Scores that are not computed, and what has been done to them.
struct Scores {
    /// As core takes them, and the shape of their product.
    q: Tensor,
    k: Tensor,
    first_shape: Vec<usize>,
    /// The type that the file gives those.
    first_dtype: DType,
    /// What the model takes the scores for by now.
    shape: Vec<usize>,
    dtype: DType,
    scale: f64,
    /// They broadcast to `masked_shape`.
    masks: Vec<Mask>,
    masked_shape: Vec<usize>,
    has_softmax: bool,
}

/// The axes before the last two, of which there are as many.
fn batch_of(shape: &[usize]) -> &[usize] {
    &shape[..shape.len() - 2]
}

fn broadcasts(from: &[usize], to: &[usize]) -> bool {
    Shape::broadcast(from, to).is_ok_and(|both| *both == *to)
}

/// A batch of matrices that broadcasts to the batch of `from`, in that of `to`, which has as many.
fn rebatched(x: &Tensor, from: &[usize], to: &[usize]) -> Result<Tensor> {
    if from == to {
        return Ok(x.clone());
    }
    let matrix = &x.shape()[x.rank() - 2..];
    x.broadcast_to(&[batch_of(from), matrix].concat())?.reshape(&[batch_of(to), matrix].concat())
}

impl Scores {
    fn new(q: Tensor, k: Tensor, dtype: DType, scale: f64) -> Result<Option<Self>> {
        let batch = Shape::broadcast(batch_of(q.shape()), batch_of(k.shape())).ok();
        let Some(batch) = batch.filter(|_| q.shape().last() == k.shape().last()) else { return Ok(None) };
        let shape = [&batch[..], &[q.size(-2)?, k.size(-2)?]].concat();
        let (first_shape, masked_shape) = (shape.clone(), shape.clone());
        Ok(Some(Self {
            q,
            k,
            first_shape,
            first_dtype: dtype,
            shape,
            dtype,
            scale,
            masks: Vec::new(),
            masked_shape,
            has_softmax: false,
        }))
    }

    /// Notes what a node does to the scores, which are its missing input, and returns whether core's op can do that.
    fn follow(&mut self, call: &Call) -> Result<bool> {
        let (rank, at) = (self.shape.len(), call.inputs.iter().rposition(Option::is_none).unwrap_or(0));
        // A view of one element stands for the scores.
        let result_for = |shape: &[usize]| {
            let mut inputs = call.inputs.clone();
            inputs[0] = Some(call.builder().scalar(self.dtype, 0.0)?.broadcast_to(shape)?);
            lower_part(&call.with_inputs(inputs))
        };
        Ok(match (Step::of(call.node), self.has_softmax) {
            (Some(Step::View), _) if at == 0 => {
                let shape = result_for(&self.shape)?.shape().to_vec();
                let keeps_matrices = shape.ends_with(&self.shape[rank - 2..]);
                self.shape = shape;
                keeps_matrices
            }
            (Some(Step::Cast), _) => {
                self.dtype = result_for(&[])?.dtype();
                self.dtype == self.first_dtype || self.dtype == DType::F32
            }
            (Some(Step::Multiply | Step::Divide), false) if self.masks.is_empty() => {
                factor(call, at, rank, self.dtype)?.map(|factor| self.scale *= factor).is_some()
            }
            (Some(Step::Add), false) => {
                let terms = call.input(1 - at)?;
                let dtype = if is_halved(call, 1 - at) { DType::F32 } else { terms.dtype() };
                dtype == self.dtype && self.add_mask(terms.shape(), Mask::Add(terms.clone()))
            }
            (Some(Step::Where), false) if at > 0 => {
                let (condition, by) = (call.x()?, number(call.optional(3 - at), rank, self.dtype)?);
                by.filter(|&by| by <= HIDING_SCORE && condition.dtype() == DType::Bool).is_some_and(|by| {
                    self.add_mask(
                        condition.shape(),
                        Mask::Replace { condition: condition.clone(), when: at == 2, by },
                    )
                })
            }
            (Some(Step::Softmax), false) => {
                self.has_softmax = true;
                if call.node.op_name == "SOFTMAX" {
                    let beta = call.float("beta", 0.0)?;
                    self.scale *= beta;
                    return Ok(beta == 1.0 || self.masks.is_empty());
                }
                let axis = call.integer("axis", if call.version() < 13 { 1 } else { -1 })?;
                axis == -1 || axis == rank as i64 - 1
            }
            // `Where(IsNaN(weights), 0, weights)` gives zeros to a query that sees no key, as core does.
            (Some(Step::IsNan), true) => true,
            (Some(Step::Where), true) if at == 2 && call.optional(0).is_none() => {
                number(call.optional(1), rank, self.dtype)? == Some(0.0)
            }
            _ => false,
        })
    }

    fn add_mask(&mut self, shape: &[usize], mask: Mask) -> bool {
        if self.masks.is_empty() {
            self.masked_shape.clone_from(&self.shape);
        }
        self.masks.push(mask);
        self.masked_shape == self.shape && broadcasts(shape, &self.shape)
    }

    /// All the masks as one.
    fn mask(&self) -> Result<Option<Tensor>> {
        let mut all: Option<Tensor> = None;
        for mask in &self.masks {
            all = Some(match mask {
                Mask::Add(terms) => {
                    all.map_or(Ok(terms.clone()), |all| all.widened()?.add(terms.widened()?))?
                }
                Mask::Replace { condition, when, by } => {
                    let builder = condition.builder();
                    let kept =
                        all.map_or_else(|| builder.scalar(DType::F32, 0.0), |all| all.saturate(DType::F32))?;
                    let by = builder.scalar(DType::F32, by.min(ABSORBING_SCORE))?;
                    if *when { by.or_else(condition, &kept)? } else { kept.or_else(condition, &by)? }
                }
            });
        }
        Ok(all)
    }

    /// Their product with the values, which is f16 if it `halves`.
    fn attend(&self, v: &Tensor, halves: bool) -> Result<Option<Tensor>> {
        // Beside another mask, it matters just how low a replaced score is.
        let is_inexact = |mask: &Mask| matches!(mask, Mask::Replace { by, .. } if *by > ABSORBING_SCORE);
        let suits = self.has_softmax
            && self.dtype == self.first_dtype
            && (self.scale as f32).is_normal()
            && (self.masks.len() == 1 || !self.masks.iter().any(is_inexact))
            && v.size(-2)? == self.k.size(-2)?
            && v.size(-1)? <= MOST_COLUMNS
            && broadcasts(batch_of(v.shape()), batch_of(&self.shape));
        if !suits {
            return Ok(None);
        }
        let narrows = halves && self.dtype == DType::F32;
        let taken = |x: &Tensor, from: &[usize]| {
            rebatched(&x.saturate(if narrows { DType::F16 } else { x.dtype() })?, from, &self.masked_shape)
        };
        let [q, k] = [&self.q, &self.k].map(|x| taken(x, &self.first_shape));
        let v = taken(v, &self.shape)?;
        let result = q?.attention(&k?, &v, self.mask()?.as_ref(), self.scale as f32, false)?;
        rebatched(&result, &self.masked_shape, &self.shape).map(Some)
    }
}
