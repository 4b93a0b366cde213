//! Element types as Rust types, and what an op takes as an input.

use super::{Tensor, bf16, f16};
use crate::DType;
use crate::engine::Arg;

mod sealed {
    pub trait Type {
        /// What a tensor's element type must be, if anything.
        const REQUIRED: Option<crate::DType>;
    }

    pub trait Operand: Into<crate::engine::Arg> {}

    pub trait Decode: Sized {
        /// Fills `elements` from as many stored ones.
        fn decode(bytes: &[u8], elements: &mut [Self]);
    }
}

/// What a [`Tensor`] holds: an [`Element`], or [`Dyn`].
pub trait ElementType: sealed::Type + 'static {
    /// The type of its sums and products: bools and narrow integers widen to 32 bits.
    type Total: ElementType;
}

/// A Rust type that tensors store.
pub trait Element: ElementType + sealed::Decode + bytemuck::NoUninit + Default {
    /// Its name at run time.
    const DTYPE: DType;
}

/// An [`Element`] for which any bytes are a value, so that memory can be shown as it: all but `bool`.
pub trait Number: Element + bytemuck::Pod {}

impl<T: Element + bytemuck::Pod> Number for T {}

/// An element type that is known only at run time, as in a file. Block-quantized tensors have it too.
#[derive(Debug)]
pub enum Dyn {}

impl sealed::Type for Dyn {
    const REQUIRED: Option<DType> = None;
}

impl ElementType for Dyn {
    type Total = Self;
}

/// A stored bool may be any byte, so it is never reinterpreted.
impl sealed::Decode for bool {
    fn decode(bytes: &[u8], elements: &mut [Self]) {
        elements.iter_mut().zip(bytes).for_each(|(element, byte)| *element = *byte != 0);
    }
}

macro_rules! elements {
    ($($element:ident $dtype:ident $total:ident $($plain:ident)?;)*) => {$(
        impl sealed::Type for $element {
            const REQUIRED: Option<DType> = Some(DType::$dtype);
        }

        impl ElementType for $element {
            type Total = $total;
        }

        impl Element for $element {
            const DTYPE: DType = DType::$dtype;
        }

        $(impl sealed::Decode for $element {
            #[inline]
            fn decode($plain: &[u8], elements: &mut [Self]) {
                bytemuck::cast_slice_mut(elements).copy_from_slice($plain);
            }
        })?
    )*};
}

elements! {
    bool Bool u32;
    u8 U8 u32 bytes;
    i8 I8 i32 bytes;
    u16 U16 u32 bytes;
    i16 I16 i32 bytes;
    u32 U32 u32 bytes;
    i32 I32 i32 bytes;
    u64 U64 u64 bytes;
    i64 I64 i64 bytes;
    f16 F16 f16 bytes;
    bf16 BF16 bf16 bytes;
    f32 F32 f32 bytes;
    f64 F64 f64 bytes;
}

/// An input of an op on tensors of `T`: a `&Tensor<T>`, or a scalar, which takes that type.
pub trait Input<T>: sealed::Operand {}

impl<T: ElementType> sealed::Operand for &Tensor<'_, T> {}

impl<T: ElementType> Input<T> for &Tensor<'_, T> {}

impl<T: ElementType> From<&Tensor<'_, T>> for Arg {
    fn from(tensor: &Tensor<'_, T>) -> Self {
        Self::Tensor(tensor.id())
    }
}

macro_rules! scalars {
    ($($variant:ident: $($scalar:ident)*;)*) => {$($(
        impl sealed::Operand for $scalar {}

        impl<T: ElementType> Input<T> for $scalar {}

        impl From<$scalar> for Arg {
            fn from(value: $scalar) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

scalars! {
    Float: f32 f16 bf16;
    Int: bool u8 i8 u16 i16 u32 i32 i64;
}
