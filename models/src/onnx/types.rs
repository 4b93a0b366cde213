//! ONNX's element types, and what a file says of a value.

use super::message::Message;
use crate::Result;
use crate::error::error;
use crate::graph::{Axis, Value};
use crate::limits::Budget;
use libtensor_core::DType;

pub const UINT4: i64 = 21;
pub const INT4: i64 = 22;

/// The type with this code, or else its name.
pub fn element_type(code: i64) -> Result<DType, &'static str> {
    Ok(match code {
        1 => DType::F32,
        2 => DType::U8,
        3 => DType::I8,
        4 => DType::U16,
        5 => DType::I16,
        6 => DType::I32,
        7 => DType::I64,
        9 => DType::Bool,
        10 => DType::F16,
        11 => DType::F64,
        12 => DType::U32,
        13 => DType::U64,
        16 => DType::BF16,
        8 => return Err("strings"),
        14 | 15 => return Err("complex numbers"),
        17..=20 | 23 | 24 | 27 | 28 => return Err("floats of 8 bits or fewer"),
        UINT4 | INT4 | 25 | 26 => return Err("integers of 4 bits or fewer"),
        _ => return Err("an unknown type"),
    })
}

/// The type that an attribute names.
pub fn named_type(code: i64) -> Result<DType> {
    element_type(code).map_err(|name| error!(Unsupported, "tensors of {name} are unsupported"))
}

/// Notes a `ValueInfoProto`'s type and shape.
pub fn describe(value: &mut Value, info: &Message, budget: &mut Budget) -> Result<()> {
    const KINDS: [(u32, &str); 4] = [(4, "sequences"), (5, "maps"), (8, "sparse tensors"), (9, "optionals")];
    let kind = info.message(2, budget)?;
    if let Some((_, name)) = KINDS.into_iter().find(|(number, _)| kind.has(*number)) {
        value.foreign_type = Some(name);
        return Ok(());
    }
    let tensor = kind.message(1, budget)?;
    match tensor.integer(1)? {
        0 => {}
        code => match element_type(code) {
            Ok(dtype) => value.port.dtype = Some(dtype),
            Err(name) => value.foreign_type = Some(name),
        },
    }
    if tensor.has(2) {
        let mut axes = Vec::new();
        for dimension in tensor.message(2, budget)?.each(1) {
            let dimension = Message::new(dimension?, budget)?;
            let axis = match usize::try_from(dimension.integer(1)?) {
                Ok(size) if dimension.has(1) => Axis::Fixed(size),
                _ => Axis::Free(budget.text(dimension.bytes(2)?)?),
            };
            budget.push(&mut axes, axis)?;
        }
        value.port.shape = Some(axes);
    }
    Ok(())
}
