//! Which element types an op takes, and how a scalar becomes one of them.

use crate::engine::Arg;
use crate::error::{Detail, Reason};
use crate::simd::{round_to_f16, widen_f16};
use crate::{DType, Error, Lane, Result, Status, error};

/// A set of element types, with the message for any other.
pub(super) struct Types {
    codes: u32,
    refusal: Reason,
}

const fn codes(dtypes: &[DType]) -> u32 {
    match dtypes {
        [] => 0,
        [first, rest @ ..] => 1 << *first as u32 | codes(rest),
    }
}

const BOOL: u32 = codes(&[DType::Bool]);
const INTEGER: u32 = codes(&[DType::U8, DType::I8, DType::U16, DType::I16, DType::U32, DType::I32]);
const LEVEL: u32 = codes(&[DType::U8, DType::I8]);
const FLOAT: u32 = codes(&[DType::F16, DType::BF16, DType::F32]);

macro_rules! sets {
    ($($name:ident = $codes:expr, $words:literal;)*) => {$(
        pub(super) static $name: Types = Types { codes: $codes, refusal: Reason::new(Status::DType, $words) };
    )*};
}

sets! {
    FLOATS = FLOAT, "it takes f32, f16 or bf16, not {}";
    INTEGERS = INTEGER, "it takes integers of up to 32 bits, not {}";
    NUMBERS = INTEGER | FLOAT, "it takes integers and floats of up to 32 bits, not {}";
    BITS = BOOL | INTEGER, "it takes bools and integers of up to 32 bits, not {}";
    LANES = BOOL | INTEGER | FLOAT, "it takes bools, integers and floats of up to 32 bits, not {}";
    INDICES = INTEGER, "indices are integers of up to 32 bits, not {}; cast them to i32";
    CONDITIONS = BOOL, "the condition is {}, not bool";
    ACCUMULATORS = codes(&[DType::I32]), "it takes i32, not {}";
    LEVELS = LEVEL, "it takes i8 or u8, not {}";
    AVERAGED = LEVEL | FLOAT, "it takes floats, i8 or u8, not {}";
    LAYER_RESULTS = LEVEL | FLOAT | codes(&[DType::I32]), "it gives i8, u8, i32 or a float, not {}";
    BYTES = codes(&[DType::U8]), "it takes u8, not {}";
}

impl Types {
    /// Passes `dtype` on if it is in the set.
    #[inline(always)]
    pub(super) fn check(&'static self, dtype: DType) -> Result<DType> {
        let holds = self.codes >> dtype as u32 & 1 == 1;
        if holds { Ok(dtype) } else { Err(self.refuse(dtype)) }
    }

    #[cold]
    #[inline]
    fn refuse(&'static self, dtype: DType) -> Error {
        Error::new(&self.refusal, &[Detail::DType(dtype)])
    }
}

/// The 32-bit type of the lane that holds `dtype`.
pub(super) fn lane_type(dtype: DType) -> DType {
    match dtype.lane() {
        Some(Lane::Signed) => DType::I32,
        Some(Lane::Unsigned) => DType::U32,
        _ => DType::F32,
    }
}

/// The type of sums and products of `dtype`: narrow integers and bools widen to 32 bits.
pub(super) fn total_type(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { lane_type(dtype) }
}

/// Checks that an integer or bool type holds `value`.
pub(super) fn check_fits(value: i64, dtype: DType) -> Result<()> {
    let fits = match dtype {
        DType::Bool => matches!(value, 0 | 1),
        DType::U8 => u8::try_from(value).is_ok(),
        DType::I8 => i8::try_from(value).is_ok(),
        DType::U16 => u16::try_from(value).is_ok(),
        DType::I16 => i16::try_from(value).is_ok(),
        DType::U32 => u32::try_from(value).is_ok(),
        DType::I32 => i32::try_from(value).is_ok(),
        DType::U64 => value >= 0,
        _ => true,
    };
    if fits {
        return Ok(());
    }
    Err(match isize::try_from(value) {
        Ok(shown) => error!(Argument, "{} does not fit in {}", shown, dtype),
        Err(_) => error!(Argument, "the scalar does not fit in {}", dtype),
    })
}

/// The value of an integer scalar that `dtype` holds.
pub(super) fn integer(scalar: Arg, dtype: DType) -> Result<i64> {
    match scalar {
        Arg::Int(value) => check_fits(value, dtype).map(|()| value),
        Arg::Float(_) => Err(error!(DType, "a float scalar does not mix with {}", dtype)),
        Arg::Tensor(_) => Err(error!(Argument, "the value must be a scalar, not a tensor")),
    }
}

/// A scalar as the bits of `dtype`'s lane. Floats round to the type; integers must fit in it.
pub(super) fn constant(scalar: Arg, dtype: DType) -> Result<u32> {
    let value = match scalar {
        Arg::Float(value) if dtype.is_float() => value,
        Arg::Int(value) if dtype.is_float() => value as f32,
        _ => return integer(scalar, dtype).map(|value| value as u32),
    };
    Ok(rounded(value, dtype).to_bits())
}

/// The nearest value of a float type.
pub(super) fn rounded(value: f32, dtype: DType) -> f32 {
    match dtype {
        DType::F16 => widen_f16(round_to_f16(value)),
        DType::BF16 => half::bf16::from_f32(value).to_f32(),
        _ => value,
    }
}
