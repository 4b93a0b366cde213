//! Ops that make values from nothing.

use super::math::type_of;
use crate::Result;
use crate::call::Call;
use crate::error::error;
use crate::graph::Attribute;
use crate::limits::sizes;
use crate::state::Variable;
use crate::tensor::Tensor;
use libtensor_core::DType;

pub fn constant_of_shape(node: &Call) -> Result<Tensor> {
    let value = match node.node.attribute("value") {
        Some(Attribute::Constant(value)) => node.builder().load(value, false)?.reshape(&[])?,
        Some(_) => return Err(error!(Unsupported, "its value has an unsupported type")),
        None => node.builder().scalar(DType::F32, 0.0)?,
    };
    value.broadcast_to(&node.x()?.sizes()?)
}

/// The type that the node names, or else that of its input, or else f32.
fn result_type(node: &Call) -> Result<DType> {
    if node.has("dtype") {
        type_of(node, "dtype")
    } else {
        Ok(node.optional(0).map_or(DType::F32, Tensor::dtype))
    }
}

pub fn eye_like(node: &Call) -> Result<Tensor> {
    let ([rows, columns], builder) = (node.x()?.dims()?, node.builder());
    builder
        .arange(columns)?
        .sub(builder.positions(rows, 0, 2)?)?
        .equal(node.integer("k", 0)?)?
        .cast(result_type(node)?)
}

/// The seed is a variable, so that each replay draws new numbers.
pub fn random(node: &Call, normal: bool) -> Result<Tensor> {
    let (builder, state) = (node.builder(), &node.run.model.state);
    let count = state.read(builder, Variable::Seed, || builder.scalar(DType::U32, 0.0))?;
    state.write(Variable::Seed, &count.add(1)?)?;
    let seed = count.bit_xor(f64::from((node.float("seed", 0.0)? as f32).to_bits()))?;
    let shape = match node.optional(0) {
        Some(like) => like.shape().to_vec(),
        None => sizes(node.integers("shape")?.unwrap_or_default())?,
    };
    let (scale, shift) = match normal {
        true => (node.float("scale", 1.0)?, node.float("mean", 0.0)?),
        false => (node.float("high", 1.0)? - node.float("low", 0.0)?, node.float("low", 0.0)?),
    };
    builder.random(&shape, &seed, normal)?.mul(scale)?.add(shift)?.cast(result_type(node)?)
}
