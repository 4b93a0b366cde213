//! Arithmetic that leaves out what changes nothing.

use crate::Result;
use crate::tensor::Tensor;
use libtensor_core::DType;

pub fn plus(x: Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    bias.map_or(Ok(x.clone()), |bias| x.add(bias))
}

pub fn times(x: Tensor, factor: f64) -> Result<Tensor> {
    if factor == 1.0 { Ok(x) } else { x.mul(factor) }
}

pub fn power(base: &Tensor, exponent: &Tensor) -> Result<Tensor> {
    let is_float = base.dtype().is_float();
    let in_floats = || base.saturate(DType::F32)?.pow(exponent.saturate(DType::F32)?)?.saturate(base.dtype());
    match exponent.known_value()?.filter(|_| exponent.rank() <= base.rank()) {
        Some(1.0) => Ok(base.clone()),
        Some(2.0) => base.square(),
        Some(3.0) => base.square()?.mul(base),
        Some(number @ (0.5 | -1.0)) if is_float => base.pow(number),
        _ if is_float => in_floats(),
        _ => {
            // By squaring, which is exact. Only 0, 1 and -1 have higher powers than 31, and floats hold those.
            let count = exponent.saturate(DType::I32)?;
            let is_whole = count.saturate(DType::F32)?.equal(exponent.saturate(DType::F32)?)?;
            let (mut result, mut factor) = (base.like(1.0)?, base.clone());
            for bit in 0..5 {
                result = result.mul(&factor)?.or_else(&count.bit_and(1 << bit)?.not_equal(0)?, &result)?;
                factor = factor.square()?;
            }
            result.or_else(&count.shift_right(5)?.equal(0)?.bit_and(is_whole)?, in_floats()?)
        }
    }
}
