//! Scaled dot-product attention.

use super::matmul::activation_type;
use super::types::FLOATS;
use super::{Destination, Mask, Weights, same_type, size_of_axis};
use crate::command::{Attention, Command, OpKind};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::simd::Vector;
use crate::{DType, Layout, Result, Shape, ensure, error, host};

/// How attention scores its keys. Start from `default()` and set fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct AttentionOptions {
    /// The finite factor of the dot products; 0 means `1 / sqrt(D)`.
    pub scale: f32,
    /// Whether query `i` sees only the keys up to `i + S - L`. So the last query sees them all, as it must
    /// when earlier keys come from a cache.
    pub causal: bool,
}

impl Engine<'_> {
    /// `softmax(q @ transpose(k) * scale + mask) @ v`, without ever holding all the scores.
    ///
    /// `q` is `[...,H,L,D]`, `k` is `[...,G,S,D]` and `v` is `[...,G,S,E]`; the result is `[...,H,L,E]`. The
    /// axes before the last two broadcast, and may be missing. `H` may also be a multiple of `G`: then each
    /// head of `k` and `v` serves `H / G` neighbouring heads of `q`. Both have the type of `q`, or f16 or bf16
    /// beside f32.
    ///
    /// `mask` broadcasts to `[...,H,L,S]`. Floats of any type are added to the scores, and bools hide a key where
    /// they are false. A query whose scores are all hidden or minus infinity gives zeros. An infinity or a NaN in
    /// a hidden key or value may still spoil the result. Types: floats.
    pub fn attention(
        &mut self,
        dst: Destination,
        q: TensorId,
        k: Weights,
        v: Weights,
        mask: Option<Mask>,
        options: &AttentionOptions,
    ) -> Result<TensorId> {
        self.op("attention", dst, &mut |engine, draft| {
            let inputs = [engine.layout(q)?, engine.layout(k)?, engine.layout(v)?];
            let (dtype, shape) = (result_type(inputs)?, result_shape(inputs)?);
            let (scale, causal) = (scale_of(options, from_end(inputs[0], 1))?, options.causal);
            let kind = OpKind::Attention(Attention { scale, causal, masked: mask.is_some() });
            let out = engine.destination(draft, dtype, &shape)?;
            let command = draft.begin(kind, &host::ATTENTION, &out)?;
            for &input in [q, k, v].iter().chain(&mask) {
                command.push(engine.input(input)?)?;
            }
            arrange(command)?;
            command.epilogue.push(dtype, Step::Result).map(drop)
        })
    }
}

/// The size of the last axis (1), or of one before it; 1 for an axis that is missing.
fn from_end(layout: &Layout, place: usize) -> usize {
    size_of_axis(layout, layout.rank().wrapping_sub(place))
}

fn scale_of(options: &AttentionOptions, depth: usize) -> Result<f32> {
    ensure!(options.scale.is_finite(), Argument, "the scale must be finite");
    Ok(if options.scale == 0.0 { 1.0 / Vector::sqrt(depth.max(1) as f32) } else { options.scale })
}

#[inline(never)]
fn result_type([q, k, v]: [&Layout; 3]) -> Result<DType> {
    let dtype = FLOATS.check(q.dtype)?;
    for other in &[k, v] {
        if activation_type(dtype, FLOATS.check(other.dtype)?)? != dtype {
            same_type(dtype, other.dtype)?;
        }
    }
    Ok(dtype)
}

/// The heads of keys and values, of which one may be broadcast.
fn shared_heads(k: &Layout, v: &Layout) -> usize {
    if from_end(k, 3) == 1 { from_end(v, 3) } else { from_end(k, 3) }
}

#[inline(never)]
fn result_shape([q, k, v]: [&Layout; 3]) -> Result<Shape> {
    for layout in &[q, k, v] {
        ensure!(layout.rank() >= 2, Shape, "q, k and v need two axes, but one is {}", layout.shape());
    }
    let (a, b, c) = (q.shape(), k.shape(), v.shape());
    ensure!(from_end(q, 1) == from_end(k, 1), Shape, "q is {} but k is {}; the last sizes differ", a, b);
    ensure!(from_end(k, 2) == from_end(v, 2), Shape, "k is {} but v is {}; their lengths differ", b, c);
    let shared = shared_heads(k, v);
    ensure!(
        matches!(from_end(v, 3), 1) || from_end(v, 3) == shared,
        Shape,
        "k is {} but v is {}; their heads differ",
        b,
        c
    );
    let heads = if from_end(q, 3) == 1 { shared } else { from_end(q, 3) };
    ensure!(
        heads.is_multiple_of(shared),
        Shape,
        "{} heads of queries cannot share {} of keys",
        heads,
        shared
    );

    let mut batch = Shape::default();
    for shape in &[a, b, c] {
        let own = &shape[..shape.len().saturating_sub(3)];
        batch = Shape::broadcast(&batch, own)
            .map_err(|_| error!(Shape, "the batch axes {} and {} do not broadcast", &batch, own))?;
    }
    let heads = (a.len().max(b.len()).max(c.len()) > 2).then_some(heads);
    let (last, mut result) = ([from_end(q, 2), from_end(v, 1)], Layout::scalar(q.dtype, 0));
    batch.iter().chain(&heads).chain(&last).for_each(|&size| result.push(size, 0));
    Shape::new(result.shape())
}

/// Gives the destination an axis of heads, and broadcasts each input to the destination's batch.
#[inline(never)]
fn arrange(command: &mut Command) -> Result<()> {
    let [out, q, k, v, mask @ ..] = &mut command.operands[..] else { return Ok(()) };
    let (heads, queries, width) =
        (from_end(&out.layout, 3), from_end(&out.layout, 2), from_end(&out.layout, 1));
    let (shared, keys, depth) =
        (shared_heads(&k.layout, &v.layout), from_end(&k.layout, 2), from_end(&k.layout, 1));
    let mut shape = out.layout.owned_shape();
    let mut stretch = |layout: &mut Layout, last: [usize; 3]| -> Result<()> {
        shape.iter_mut().rev().zip(last.iter().rev()).for_each(|(size, wanted)| *size = *wanted);
        *layout = layout.broadcast_to(&shape)?;
        if layout.rank() == 2 {
            *layout = layout.unsqueeze(0)?;
        }
        Ok(())
    };
    if let [mask] = mask {
        let dtype = mask.layout.dtype;
        ensure!(
            dtype == DType::Bool || FLOATS.check(dtype).is_ok(),
            DType,
            "the mask is {}, not bool, f32, f16 or bf16",
            dtype
        );
        stretch(&mut mask.layout, [heads, queries, keys])?;
    }
    stretch(&mut q.layout, [heads, queries, depth])?;
    stretch(&mut k.layout, [shared, keys, depth])?;
    stretch(&mut v.layout, [shared, keys, width])?;
    stretch(&mut out.layout, [heads, queries, width])
}
