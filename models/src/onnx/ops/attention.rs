//! Attention, rotary embeddings, and the update of a cache of keys or values.

use crate::Result;
use crate::call::Call;
use crate::error::ensure;
use crate::tensor::{Reduction, Tensor};
use libtensor_core::DType;

/// `[batch, heads, steps, size]`, from that or from `[batch, steps, heads * size]`.
fn by_head(node: &Call, x: &Tensor, attribute: &str) -> Result<Tensor> {
    if x.rank() == 3 { x.split_axis(2, node.size(attribute)?)?.transpose(1, 2) } else { Ok(x.clone()) }
}

/// The reverse, if the node's first input has three axes.
fn like_input(node: &Call, y: Tensor) -> Result<Tensor> {
    if node.x()?.rank() == 3 { y.transpose(1, 2)?.merge_axes(2) } else { Ok(y) }
}

/// Which keys each query may see by their positions, if not all.
fn visible(node: &Call, queries: usize, keys: usize) -> Result<Option<Tensor>> {
    let builder = node.builder();
    let (key, lengths) =
        (builder.arange(keys)?, node.optional(6).map(|lengths| lengths.along(0, 4)).transpose()?);
    let query = builder.positions(queries, 0, 2)?;
    let query = match (node.optional(4), &lengths) {
        (Some(past), _) => query.add(past.size(2)?)?,
        (None, Some(lengths)) => query.add(lengths)?.sub(queries)?,
        (None, None) => query,
    };
    let window = |name| node.integer(name, -1).map(|size| size.min(i32::MAX.into()));
    let (left, right) =
        (window("left_window_size")?, if node.flag("is_causal")? { 0 } else { window("right_window_size")? });
    let rules = [
        (left >= 0).then(|| query.sub(&key)?.less_equal(left)),
        (right >= 0).then(|| key.sub(&query)?.less_equal(right)),
        lengths.map(|lengths| key.less(lengths)),
    ];
    rules.into_iter().flatten().reduce(|all, rule| all?.bit_and(rule?)).transpose()
}

/// What the masks add to the scores, if there are any.
fn bias(node: &Call, queries: usize, keys: usize) -> Result<Option<Tensor>> {
    let zero = node.builder().scalar(DType::F32, 0.0)?;
    let given = node.optional(3).map(|mask| {
        let terms = if mask.dtype() == DType::Bool {
            zero.or_else(mask, f64::NEG_INFINITY)?
        } else {
            mask.saturate(DType::F32)?
        };
        terms.pad(&[0], &[keys.saturating_sub(mask.size(-1)?)], f64::NEG_INFINITY)
    });
    match visible(node, queries, keys)? {
        Some(visible) => given.unwrap_or(Ok(zero))?.or_else(&visible, f64::NEG_INFINITY).map(Some),
        None => given.transpose(),
    }
}

/// The result as one of core's ops, which keeps no scores.
fn fused(node: &Call, [query, key, value]: [&Tensor; 3], scale: f32) -> Result<Tensor> {
    let (queries, keys) = (query.size(2)?, key.size(2)?);
    let seen = queries + node.optional(4).map_or(Ok(0), |past| past.size(2))?;
    let is_windowed = node.integer("left_window_size", -1)? >= 0 || node.optional(6).is_some();
    let fits = |mask: &Tensor| {
        mask.shape().last() == Some(&keys) && (mask.dtype() == DType::Bool || mask.dtype().is_float())
    };
    let value = if value.dtype() == query.dtype() { value.clone() } else { value.widened()? };
    let query = if value.dtype() == query.dtype() { query.clone() } else { query.widened()? };
    if node.flag("is_causal")? && !is_windowed && seen <= keys && node.optional(3).is_none_or(fits) {
        // ONNX aligns the first query with the first new key, and core the last query with the last key.
        let mask = node.optional(3).map(|mask| mask.narrow(mask.rank() - 1, 0, seen)).transpose()?;
        return query.attention(
            &key.narrow(2, 0, seen)?,
            &value.narrow(2, 0, seen)?,
            mask.as_ref(),
            scale,
            true,
        );
    }
    query.attention(key, &value, bias(node, queries, keys)?.as_ref(), scale, false)
}

pub fn attention(node: &Call) -> Result<Vec<Tensor>> {
    let with_past = |at, past| {
        let new = by_head(node, node.input(at)?, "kv_num_heads")?;
        node.optional(past).map_or(Ok(new.clone()), |past| Tensor::concatenate(&[past.clone(), new], 2))
    };
    let (query, key, value) = (by_head(node, node.x()?, "q_num_heads")?, with_past(1, 4)?, with_past(2, 5)?);
    let ([_, _, queries, size], [_, groups, keys, _]) = (query.dims()?, key.dims()?);
    let scale = node.float("scale", (size as f32).powf(-0.5))?;
    if !node.wants(3) && node.float("softcap", 0.0)? == 0.0 && (scale as f32).is_normal() {
        let result = fused(node, [&query, &key, &value], scale as f32)?.cast(query.dtype())?;
        return Ok(vec![like_input(node, result)?, key, value]);
    }
    // The heads of a group share one head of `shared`.
    let product = |x: &Tensor, shared: &Tensor| {
        x.split_axis(1, groups)?.matmul(&shared.widened()?.unsqueeze(2)?)?.merge_axes(1)
    };

    let scores = product(&query.widened()?, &key.transpose(2, 3)?)?.mul(scale)?;
    let capped = match node.float("softcap", 0.0)? {
        0.0 => scores.clone(),
        cap => scores.div(cap)?.tanh()?.mul(cap)?,
    };
    let (mut masked, bias) = (capped.clone(), bias(node, queries, keys)?);
    if let Some(bias) = &bias {
        masked = masked.add(bias)?;
    }
    let mut weights = masked.softmax(3)?;
    if let Some(bias) = &bias {
        // A query that sees no key gives zeros.
        weights = weights.or_else(
            &bias.reduce(Reduction::Max, &[bias.axis(-1)?], true)?.not_equal(f64::NEG_INFINITY)?,
            0,
        )?;
    }
    let mut outputs = vec![like_input(node, product(&weights, &value)?.cast(query.dtype())?)?, key, value];
    if node.wants(3) {
        let (stages, mode) = ([scores, capped, masked, weights], node.integer("qk_matmul_output_mode", 0)?);
        ensure!((0..4).contains(&mode), Format, "qk_matmul_output_mode is {mode}");
        outputs.push(stages[mode as usize].cast(query.dtype())?);
    }
    Ok(outputs)
}

pub fn rotary_embedding(node: &Call) -> Result<Tensor> {
    let x = by_head(node, node.x()?, "num_heads")?;
    let size = x.dims::<4>()?[3];
    let rotated = match crate::limits::size(node.integer("rotary_embedding_dim", 0)?)? {
        0 => size,
        count => count,
    };
    let table = |at| {
        let all = node.input(at)?;
        node.optional(3)
            .map_or(Ok(all.clone()), |positions| all.gather(positions, 0))?
            .narrow(2, 0, rotated / 2)?
            .unsqueeze(1)
    };
    let (cosine, sine) = (table(1)?, table(2)?);
    let (pairs, axis) = match node.flag("interleaved")? {
        true => (x.narrow(3, 0, rotated)?.split_axis(3, rotated / 2)?, 4),
        false => (x.narrow(3, 0, rotated)?.split_axis(3, 2)?, 3),
    };
    let (real, imaginary) = (pairs.select(axis, 0)?, pairs.select(axis, 1)?);
    let parts =
        [real.mul(&cosine)?.sub(imaginary.mul(&sine)?)?, real.mul(&sine)?.add(imaginary.mul(&cosine)?)?];
    let mut y = Tensor::stack(&parts, axis)?.merge_axes(3)?;
    if rotated < size {
        y = Tensor::concatenate(&[y, x.narrow(3, rotated, size - rotated)?], 3)?;
    }
    like_input(node, y)
}

pub fn tensor_scatter(node: &Call) -> Result<Tensor> {
    let (cache, update, axis) = (node.x()?, node.input(1)?, node.axis("axis", -2)?);
    let mut places = node.builder().positions(update.size(axis as i64)?, axis, cache.rank())?;
    if let Some(firsts) = node.optional(2) {
        places = places.add(firsts.along(0, cache.rank())?)?;
    }
    if node.choice("mode", &[("linear", false), ("circular", true)])? {
        places = places.remainder(cache.shape()[axis])?;
    }
    cache.scatter_along(&places, update, axis, None)
}
