//! Elementwise ops with settings, activations, and matrix products.

use crate::Result;
use crate::call::Call;
use crate::compose::einsum;
use crate::compose::math::{plus, times};
use crate::error::{ensure, error, quoted};
use crate::onnx::types::named_type;
use crate::tensor::{Layer, Tensor};
use libtensor_core::DType;

pub fn type_of(node: &Call, attribute: &str) -> Result<DType> {
    named_type(node.integer(attribute, 0)?)
}

pub fn fold(node: &Call, op: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    node.inputs_from(1)?.iter().try_fold(node.x()?.clone(), |result, next| op(&result, next))
}

pub fn bit_shift(node: &Call) -> Result<Tensor> {
    let (x, count) = (node.x()?, node.input(1)?);
    if node.choice("direction", &[("RIGHT", true), ("LEFT", false)])? {
        return x.shift_right(count);
    }
    ensure!(
        x.dtype().size_bytes() < 8,
        Unsupported,
        "{} is computed in 32 bits, and so cannot shift left",
        x.dtype()
    );
    x.shift_left(count)
}

pub fn bitwise_not(node: &Call) -> Result<Tensor> {
    ensure!(
        node.x()?.dtype() != DType::U64,
        Unsupported,
        "u64 is computed in 32 bits, which cannot hold the result"
    );
    node.x()?.bit_not()
}

pub fn log1p(node: &Call) -> Result<Tensor> {
    ensure!(
        node.x()?.dtype() != DType::F64,
        Unsupported,
        "f64 is computed as f32, which loses the digits next to -1"
    );
    node.x()?.log1p()
}

pub fn clip(node: &Call) -> Result<Tensor> {
    let x = node.x()?;
    let bound = |at, name| match node.optional(at) {
        None if node.has(name) => x.like(node.float(name, 0.0)?).map(Some),
        bound => bound.map(|bound| bound.reshape(&[])).transpose(),
    };
    match (bound(1, "min")?, bound(2, "max")?) {
        (Some(low), Some(high)) => x.clamp(low, high),
        (Some(low), None) => x.maximum(low),
        (None, Some(high)) => x.minimum(high),
        (None, None) => Ok(x.clone()),
    }
}

pub fn is_infinite(node: &Call) -> Result<Tensor> {
    let x = node.x()?;
    // Nothing equals NaN.
    let is = |name, infinity| x.equal(if node.integer(name, 1)? != 0 { infinity } else { f64::NAN });
    is("detect_negative", f64::NEG_INFINITY)?.bit_or(is("detect_positive", f64::INFINITY)?)
}

pub fn modulo(node: &Call) -> Result<Tensor> {
    if node.flag("fmod")? { node.x()?.fmod(node.input(1)?) } else { node.x()?.remainder(node.input(1)?) }
}

/// The defaults of an activation's `alpha` and `beta`, for as many as it takes.
pub fn parameters(name: &str) -> &'static [f64] {
    match name {
        "Affine" => &[1.0, 0.0],
        "ScaledTanh" => &[1.0, 1.0],
        "HardSigmoid" => &[0.2, 0.5],
        "LeakyRelu" => &[0.01],
        "Celu" | "Elu" | "ThresholdedRelu" => &[1.0],
        _ => &[],
    }
}

/// The activations that are ops, or that a recurrent layer names.
pub fn activation(name: &str, x: &Tensor, [alpha, beta]: [f64; 2]) -> Result<Tensor> {
    match name {
        "Affine" => x.mul(alpha)?.add(beta),
        "Celu" => x.or_else(&x.greater(0)?, x.div(alpha)?.expm1()?.mul(alpha)?),
        "Elu" => x.or_else(&x.greater(0)?, times(x.expm1()?, alpha)?),
        "HardSigmoid" => x.mul(alpha)?.add(beta)?.clamp(0, 1),
        "LeakyRelu" => x.leaky_relu(alpha),
        "Relu" => x.relu(),
        "ScaledTanh" => x.mul(beta)?.tanh()?.mul(alpha),
        "Sigmoid" => x.sigmoid(),
        "Softplus" => x.softplus(),
        "Softsign" => x.div(x.abs()?.add(1)?),
        "Tanh" => x.tanh(),
        "ThresholdedRelu" => x.or_else(&x.greater(alpha)?, 0),
        _ => Err(error!(Unsupported, "the activation {} is unsupported", quoted(name))),
    }
}

pub fn activate(node: &Call, name: &str) -> Result<Tensor> {
    let default = |at: usize| parameters(name).get(at).map_or(0.0, |&value| value as f32);
    activation(name, node.x()?, [node.float("alpha", default(0))?, node.float("beta", default(1))?])
}

pub const SELU_ALPHA: f32 = 1.673_263_2;
pub const SELU_GAMMA: f32 = 1.050_701;

pub fn selu(node: &Call) -> Result<Tensor> {
    activation("Elu", node.x()?, [node.float("alpha", SELU_ALPHA)?, 0.0])?
        .mul(node.float("gamma", SELU_GAMMA)?)
}

pub fn gelu(node: &Call) -> Result<Tensor> {
    if node.choice("approximate", &[("none", false), ("tanh", true)])? {
        node.x()?.gelu_tanh()
    } else {
        node.x()?.gelu()
    }
}

pub fn swish(node: &Call) -> Result<Tensor> {
    match node.float("alpha", 1.0)? {
        1.0 => node.x()?.silu(),
        alpha => node.x()?.mul(alpha)?.sigmoid()?.mul(node.x()?),
    }
}

pub fn prelu(node: &Call) -> Result<Tensor> {
    let (x, slope) = (node.x()?, node.input(1)?);
    if x.dtype().is_float() { x.leaky_relu(slope) } else { x.mul(slope)?.or_else(&x.less(0)?, x) }
}

pub fn shrink(node: &Call) -> Result<Tensor> {
    let x = node.x()?.saturate(DType::F32)?;
    let shrunk = x.sub(x.sign()?.mul(node.float("bias", 0.0)?)?)?;
    shrunk.or_else(&x.abs()?.greater(node.float("lambd", 0.5)?)?, 0)?.saturate(node.x()?.dtype())
}

/// `a` times `b`, each transposed if the node says so.
pub fn transposed_product(node: &Call, a: &Tensor, b: &Tensor, layer: Layer) -> Result<Tensor> {
    let turned =
        |x: &Tensor, name| if node.flag(name)? && x.rank() > 1 { x.transpose(-1, -2) } else { Ok(x.clone()) };
    layer.matmul(&turned(a, "transA")?, &turned(b, "transB")?)
}

pub fn gemm(node: &Call) -> Result<Tensor> {
    let (a, alpha, beta) = (node.x()?, node.float("alpha", 1.0)?, node.float("beta", 1.0)?);
    let whole = a.dtype().is_float() || (alpha.fract() == 0.0 && beta.fract() == 0.0);
    ensure!(whole, Unsupported, "alpha and beta must be whole numbers beside {}", a.dtype());
    // In f32, since either term may be beyond f16 where their sum is not.
    let term = node.optional(2).filter(|_| beta != 0.0).map(|c| times(c.widened()?, beta)).transpose()?;
    // At the precision f16, the product is a layer's result like any other, unless `alpha` is still to scale it.
    let rows = if node.run.precision == DType::F16 && alpha == 1.0 { a.clone() } else { a.widened()? };
    let product = transposed_product(node, &rows, node.input(1)?, Layer::Plain(None))?.widened()?;
    plus(times(product, alpha)?, term.as_ref())?.cast(a.dtype())
}

pub fn einsum(node: &Call) -> Result<Tensor> {
    let lower =
        |node: &Call| einsum::einsum(node.texts("equation")?.first().unwrap_or(&""), &node.inputs_from(0)?);
    // What one product hands to the next may be beyond f16.
    if node.inputs.len() > 2 { node.in_f32(lower) } else { lower(node) }
}

pub fn grouped_matmul(node: &Call) -> Result<Tensor> {
    let (weights, groups) = (node.input(1)?, node.input(2)?);
    let weights = if node.flag("transB")? { weights.transpose(1, 2)? } else { weights.clone() };
    let rows = node.x()?.unsqueeze(1)?.unsqueeze(1)?;
    let bias = node.optional(3).map(|bias| bias.gather(groups, 0)).transpose()?;
    plus(rows.matmul(&weights.gather(groups, 0)?)?.squeeze(2)?, bias.as_ref())
}
