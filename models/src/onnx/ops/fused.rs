//! The ops into which ONNX Runtime's optimizer fuses others.

use super::{attention, math, windows};
use crate::Result;
use crate::call::Call;
use crate::compose::math::{plus, times};
use crate::error::{ensure, error};
use crate::limits::{size, sizes};
use crate::tensor::{Layer, Tensor};
use libtensor_core::DType;

/// The activation that the node names, if any. Those of its parameters that are not `given` have their defaults.
fn activate(node: &Call, x: Tensor, given: [Option<f64>; 2]) -> Result<Tensor> {
    let Some(&name) = node.texts("activation")?.first() else { return Ok(x) };
    let parameters = [0, 1].map(|at| given[at].or(math::parameters(name).get(at).copied()).unwrap_or(0.0));
    match name {
        "Clip" => x.clamp(given[0].unwrap_or(f64::NEG_INFINITY), given[1].unwrap_or(f64::INFINITY)),
        "Selu" => math::activation("Elu", &x, [node.float("activation_alpha", math::SELU_ALPHA)?, 0.0])?
            .mul(node.float("activation_gamma", math::SELU_GAMMA)?),
        _ => math::activation(name, &x, parameters),
    }
}

pub fn conv(node: &Call) -> Result<Tensor> {
    let sum = plus(windows::conv(node, node.x()?, node.input(1)?, node.optional(2))?, node.optional(3))?;
    let given = node.floats("activation_params")?.unwrap_or_default();
    activate(node, sum, [0, 1].map(|at| given.get(at).map(|&value| value.into())))
}

pub fn gemm(node: &Call) -> Result<Tensor> {
    let given = |name| node.has(name).then(|| node.float(name, 0.0)).transpose();
    activate(node, math::gemm(node)?, [given("activation_alpha")?, given("activation_beta")?])
}

pub fn matmul(node: &Call) -> Result<Tensor> {
    let (a, alpha) = (node.x()?, node.float("alpha", 1.0)?);
    // Such an operand has its rows first, before the axes of the batch.
    let rows_last =
        |x: &Tensor, name| if node.flag(name)? { x.move_axis(0, x.axis(-2)?) } else { Ok(x.clone()) };
    let first = rows_last(&if alpha == 1.0 { a.clone() } else { a.widened()? }, "transBatchA")?;
    times(
        math::transposed_product(
            node,
            &first,
            &rows_last(node.input(1)?, "transBatchB")?,
            Layer::Plain(None),
        )?,
        alpha,
    )?
    .cast(a.dtype())
}

fn epsilon(node: &Call) -> Result<f64> {
    node.float("epsilon", 1e-12)
}

/// The layer norm of an f32 sum, with the gain at `gain_at` and any bias after it.
fn layer_norm(node: &Call, sum: &Tensor, gain_at: usize) -> Result<Tensor> {
    let bias = node.optional(gain_at + 1).map(Tensor::widened).transpose()?;
    sum.layer_norm(Some(&node.input(gain_at)?.widened()?), bias.as_ref(), epsilon(node)?)
}

/// Normalizes the sum of the input, the skip and the bias at `bias_at`. That sum is the fourth output.
fn skip(
    node: &Call,
    bias_at: usize,
    normalize: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let (x, bias) = (node.x()?, node.optional(bias_at).map(Tensor::widened).transpose()?);
    let sum = plus(x.widened()?.add(node.input(1)?.widened()?)?, bias.as_ref())?;
    let y = normalize(&sum)?.cast(x.dtype())?;
    // A node that needs the two outputs between has been refused.
    Ok(if node.wants(3) { vec![y.clone(), y.clone(), y, sum.cast(x.dtype())?] } else { vec![y] })
}

pub fn skip_layer_norm(node: &Call) -> Result<Vec<Tensor>> {
    skip(node, 4, |sum| layer_norm(node, sum, 2))
}

pub fn skip_rms_norm(node: &Call) -> Result<Vec<Tensor>> {
    skip(node, 3, |sum| sum.rms_norm(epsilon(node)?)?.mul(node.input(2)?.widened()?))
}

/// The outputs are the normalized embeddings, the number of tokens that the mask leaves, and the embeddings.
pub fn embed_layer_norm(node: &Call) -> Result<Vec<Tensor>> {
    let ([batch, steps], builder, dtype) = (node.x()?.dims()?, node.builder(), node.input(2)?.dtype());
    let rows = |table, ids: &Tensor| node.input(table)?.gather(ids, 0)?.widened();
    let positions = node.optional(8).map_or_else(|| builder.arange(steps), |given| Ok(given.clone()))?;
    let segments = node.optional(1).map(|ids| rows(4, ids)).transpose()?;
    let sum = plus(rows(2, node.x()?)?.add(rows(3, &positions)?)?, segments.as_ref())?;
    let lengths = match node.optional(7) {
        Some(mask) => mask.equal(1)?.saturate(DType::I32)?.sum(&[1], false)?,
        None => builder.full(DType::I32, &[batch], 0.0)?,
    };
    let y = layer_norm(node, &sum, 5)?;
    Ok(vec![y.cast(dtype)?, lengths, sum.cast(dtype)?])
}

/// Which keys each query may see, so that it broadcasts to `[batch, heads, steps, steps]`.
fn visible(mask: &Tensor, batch: usize, steps: usize) -> Result<Tensor> {
    let keys = mask.builder().arange(steps)?;
    let bounds = |first| mask.narrow(0, first, batch)?.along(0, 4);
    match *mask.shape() {
        [count] if count == batch => keys.less(bounds(0)?),
        [count] if count == 2 * batch => keys.less(bounds(0)?)?.bit_and(keys.greater_equal(bounds(batch)?)?),
        [_, _] => mask.greater(0)?.unsqueeze(1)?.unsqueeze(1),
        [_, _, _] => mask.greater(0)?.unsqueeze(1),
        _ => Err(error!(Unsupported, "a mask of {:?} is unsupported", mask.shape())),
    }
}

/// Self-attention with its three projections.
pub fn self_attention(node: &Call) -> Result<Tensor> {
    let (x, builder) = (node.x()?, node.builder());
    let ([batch, steps, _], all) = (x.dims()?, plus(x.matmul(node.input(1)?)?, node.optional(2))?);
    let widths = node.integers("qkv_hidden_sizes")?.map_or(Ok(vec![all.size(2)? / 3; 3]), sizes)?;
    ensure!(widths.len() == 3, Format, "qkv_hidden_sizes is not three numbers");
    ensure!(node.float("scale", 1.0)? != 0.0, Unsupported, "a scale of 0 is unsupported");
    let by_head = |part: Tensor| part.split_axis(2, node.size("num_heads")?)?.transpose(1, 2).map(Some);
    let mut inputs: Vec<_> = all.split(2, &widths)?.into_iter().map(by_head).collect::<Result<_>>()?;

    let zero = builder.scalar(DType::F32, 0.0)?;
    let mut bias = node.optional(5).map(Tensor::widened).transpose()?;
    if let Some(mask) = node.optional(3) {
        let terms = zero.or_else(&visible(mask, batch, steps)?, node.float("mask_filter_value", -1e4)?)?;
        bias = Some(plus(terms, bias.as_ref())?);
    }
    if node.flag("unidirectional")? {
        let is_past = builder.arange(steps)?.less_equal(builder.positions(steps, 0, 2)?)?;
        bias = Some(bias.unwrap_or(zero).or_else(&is_past, f64::NEG_INFINITY)?);
    }
    inputs.push(bias);
    attention::attention(&node.with_inputs(inputs))?[0].transpose(1, 2)?.merge_axes(2)
}

/// The first `count` numbers of `bits` bits in each of `rows` rows of bytes, the lowest bits first.
fn unpack(bytes: &Tensor, rows: usize, count: usize, bits: usize) -> Result<Tensor> {
    let shifts = bytes.builder().arange(8 / bits)?.mul(bits)?.cast(DType::U8)?;
    let numbers =
        bytes.reshape_inferring(&[rows as i64, -1, 1])?.shift_right(shifts)?.bit_and((1 << bits) - 1)?;
    numbers.matrix(1)?.narrow(1, 0, count)
}

/// A product with weights of a few bits, which have a scale and a zero point for each block of a row.
pub fn matmul_n_bits(node: &Call) -> Result<Tensor> {
    let weights = node.derived("real", &[1, 2, 3], || {
        let (rows, columns, block) = (node.size("N")?, node.size("K")?, node.size("block_size")?.max(1));
        let (bits, blocks, scales) =
            (size(node.integer("bits", 4)?)?, columns.div_ceil(block), node.input(2)?);
        let by_block = |x: &Tensor| x.reshape(&[rows, blocks, 1])?.saturate(DType::F32);
        let zero = match node.optional(3) {
            Some(packed) if packed.dtype() == DType::U8 => by_block(&unpack(packed, rows, blocks, bits)?)?,
            Some(zero) => by_block(zero)?,
            None => node.builder().scalar(DType::F32, f64::from(1 << (bits - 1)))?,
        };
        let levels = unpack(node.input(1)?, rows, blocks * block, bits)?.reshape(&[rows, blocks, block])?;
        let real = levels.saturate(DType::F32)?.sub(zero)?.mul(by_block(scales)?)?.cast(scales.dtype())?;
        real.matrix(1)?.narrow(1, 0, columns)
    })?;
    plus(node.x()?.matmul(&weights.transpose(0, 1)?)?, node.optional(5))
}
