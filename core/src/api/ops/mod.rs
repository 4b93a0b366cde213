//! The ops as methods: of [`Tensor`], which make their result, and of [`Assign`], which write into a given one.

use super::create::concatenate;
use super::{
    AttentionOptions, BoxFormat, ColorSpace, Combine, Conv2dOptions, Dyn, Element, ElementType, Extreme,
    Input, Interpolation, Name, Pool2dOptions, Quantization, ResampleOptions, RoiAlignOptions, SampleOptions,
    SortOrder, Tensor,
};
use crate::engine::{Arg, Engine, TensorId};
use crate::ops::Axes;
use crate::{DType, Result};
use core::ops::Range;

/// A tensor as the destination of one op: `y.assign().add(&a, &b)` is `y = a + b`, in place.
///
/// The tensor must have the result's type and shape. It may be an input of an elementwise op or a
/// normalisation, but may not overlap an input in any other way.
#[must_use = "nothing is written until an op is called"]
pub struct Assign<'a, D>(&'a Tensor<'a, D>);

impl<D: ElementType> core::fmt::Debug for Assign<'_, D> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_tuple("Assign").field(self.0).finish()
    }
}

/// What [`Tensor::pad`] puts around a tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Padding {
    /// A scalar. Around integers or bools, it is a whole number that their type holds.
    Constant(f64),
    /// The nearest element.
    Edge,
    /// The mirror image, without repeating the edge; less padding than the axis is long.
    Reflect,
}

impl Padding {
    fn lowered(self) -> crate::ops::Padding {
        use crate::ops::Padding as Lowered;
        match self {
            // By their bits, so that -0.0 stays a float.
            Self::Constant(value) if (value as i64 as f64).to_bits() == value.to_bits() => {
                Lowered::Constant(Arg::Int(value as i64))
            }
            Self::Constant(value) => Lowered::Constant(Arg::Float(value as f32)),
            Self::Edge => Lowered::Edge,
            Self::Reflect => Lowered::Reflect,
        }
    }
}

impl<D: ElementType> Assign<'_, D> {
    #[inline]
    fn run(
        self,
        name: Name,
        op: impl FnOnce(&mut Engine<'_>, Option<TensorId>) -> Result<TensorId>,
    ) -> Result<()> {
        self.0.call(name, |engine, id| op(engine, Some(id)).map(drop))
    }
}

// A row of `methods.rs` is `"name" method<element types>(parameters) -> element type = (what the engine
// takes);`. Its first parameter is the tensor that the method is called on, or the first input of `Assign`'s.

macro_rules! ops {
    ($(
        $(#[$doc:meta])*
        $name:literal $op:ident<$($generic:ident),*>($x:ident: $first:ty $(, $parameter:ident: $type:ty)*)
            -> $result:ty = ($($argument:expr),*);
    )*) => {
        /// Ops. Each returns once it is queued on the current device. Shapes broadcast as in NumPy, types
        /// never mix, and negative axes count from the end. The first input, such as `x` or `a`, is the tensor
        /// that it is called on, and `dst` is one given through [`assign`](Self::assign).
        ///
        /// A reduction without `axes` takes all of them, and with `keepdims` they stay, with size 1.
        impl<'c, T: ElementType> Tensor<'c, T> {$(
            $(#[$doc])*
            #[allow(clippy::too_many_arguments, reason = "they are those of the C function")]
            pub fn $op<$($generic: ElementType),*>(&self, $($parameter: $type),*) -> Result<Tensor<'c, $result>> {
                self.context().make(&$name, |engine| engine.$op(None, self.into(), $($argument),*))
            }
        )*}

        impl<D: ElementType> Assign<'_, D> {$(
            $(#[$doc])*
            #[allow(clippy::too_many_arguments, reason = "they are those of the C function")]
            pub fn $op<T: ElementType, $($generic: ElementType),*>(
                self,
                $x: $first,
                $($parameter: $type),*
            ) -> Result<()> {
                self.run(&$name, |engine, to| engine.$op(to, $x.into(), $($argument),*))
            }
        )*}
    };
}

/// Ops whose last argument is the result's element type, `U`.
macro_rules! conversions {
    ($(
        $(#[$doc:meta])*
        $name:literal $op:ident<$($generic:ident),*>($x:ident: $first:ty $(, $parameter:ident: $type:ty)*)
            -> U = ($($argument:expr),*);
    )*) => {
        /// Ops that change the element type; `dtype` is `U`.
        impl<'c, T: ElementType> Tensor<'c, T> {$(
            $(#[$doc])*
            pub fn $op<U: Element, $($generic: ElementType),*>(&self, $($parameter: $type),*) -> Result<Tensor<'c, U>> {
                self.context().make(&$name, |engine| engine.$op(None, self.id(), $($argument,)* U::DTYPE))
            }
        )*}

        /// Ops that change the element type; `dtype` is the destination's.
        impl<U: ElementType> Assign<'_, U> {$(
            $(#[$doc])*
            pub fn $op<T: ElementType, $($generic: ElementType),*>(self, $x: $first, $($parameter: $type),*) -> Result<()> {
                let dtype = self.0.dtype();
                self.run(&$name, |engine, to| engine.$op(to, $x.id(), $($argument,)* dtype))
            }
        )*}
    };
}

macro_rules! ops_in_place {
    ($(
        $(#[$doc:meta])*
        $name:literal $op:ident<$($generic:ident),*>(dst: $first:ty $(, $parameter:ident: $type:ty)*)
            -> T = ($($argument:expr),*);
    )*) => {
        /// Ops in place; `dst` is the tensor that they are called on.
        impl<T: ElementType> Tensor<'_, T> {$(
            $(#[$doc])*
            pub fn $op<$($generic: ElementType),*>(&self, $($parameter: $type),*) -> Result<()> {
                self.call(&$name, |engine, dst| engine.$op(dst, $($argument),*).map(drop))
            }
        )*}
    };
}

mod methods;

impl<'c, T: ElementType> Tensor<'c, T> {
    /// This tensor as the destination of an op.
    pub fn assign(&self) -> Assign<'_, T> {
        Assign(self)
    }

    /// [`cast`](Self::cast), with the type as a value. To a block type it quantizes.
    pub fn cast_dyn(&self, dtype: DType) -> Result<Tensor<'c, Dyn>> {
        self.context().make(&"cast", |engine| engine.cast(None, self.id(), dtype))
    }
}

impl<'c, T: ElementType> Tensor<'c, T> {
    /// [`conv2d`](Self::conv2d) of integers, whose bias and result are i32 or u32. That method's own signature
    /// fits only floats and [`Dyn`].
    pub fn conv2d_integer(
        &self,
        weight: &Tensor<'_, T>,
        bias: Option<&Tensor<'_, T::Total>>,
        options: &Conv2dOptions,
    ) -> Result<Tensor<'c, T::Total>> {
        let bias = bias.map(Tensor::id);
        self.context().make(&"conv2d", |engine| engine.conv2d(None, self.id(), weight.id(), bias, options))
    }
}

impl<D: ElementType> Assign<'_, D> {
    /// [`Tensor::conv2d_integer`].
    pub fn conv2d_integer<T: ElementType>(
        self,
        x: &Tensor<'_, T>,
        weight: &Tensor<'_, T>,
        bias: Option<&Tensor<'_, D>>,
        options: &Conv2dOptions,
    ) -> Result<()> {
        self.run(&"conv2d", |engine, to| {
            engine.conv2d(to, x.id(), weight.id(), bias.map(Tensor::id), options)
        })
    }
}

/// Ops without a first input, which take their type and shape from the destination.
impl<D: ElementType> Assign<'_, D> {
    /// [`Context::concatenate`](super::Context::concatenate).
    pub fn concatenate<T: ElementType>(self, parts: &[&Tensor<'_, T>], axis: isize) -> Result<()> {
        self.run(&"concatenate", |engine, to| concatenate(engine, to, parts, axis))
    }

    /// [`Context::arange`](super::Context::arange).
    pub fn arange(self, start: impl Input<D>, step: impl Input<D>) -> Result<()> {
        let (dtype, count) = (self.0.dtype(), self.0.len());
        self.run(&"arange", |engine, to| engine.arange(to, dtype, count, start.into(), step.into()))
    }

    /// [`Context::uniform`](super::Context::uniform), from number `offset` of the seed's stream on.
    pub fn uniform(self, range: Range<f32>, seed: impl Input<u32>, offset: u32) -> Result<()> {
        let layout = self.0.layout();
        self.run(&"uniform", |engine, to| {
            engine.uniform(to, layout.dtype, layout.shape(), range.start, range.end, seed.into(), offset)
        })
    }

    /// [`Context::normal`](super::Context::normal), from number `offset` of the seed's stream on.
    pub fn normal(self, mean: f32, deviation: f32, seed: impl Input<u32>, offset: u32) -> Result<()> {
        let layout = self.0.layout();
        self.run(&"normal", |engine, to| {
            engine.normal(to, layout.dtype, layout.shape(), mean, deviation, seed.into(), offset)
        })
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:ident;)*) => {$(
        impl<'c, T: ElementType, Y: Input<T>> core::ops::$operator<Y> for &Tensor<'c, T> {
            type Output = Result<Tensor<'c, T>>;

            fn $method(self, y: Y) -> Self::Output {
                Tensor::$op(self, y)
            }
        }

        operators!(@left f32 $operator $method $op);
        operators!(@left i32 $operator $method $op);
    )*};
    (@left $scalar:ident $operator:ident $method:ident $op:ident) => {
        impl<'c, T: ElementType> core::ops::$operator<&Tensor<'c, T>> for $scalar {
            type Output = Result<Tensor<'c, T>>;

            fn $method(self, y: &Tensor<'c, T>) -> Self::Output {
                y.context().make(&stringify!($op), |engine| engine.$op(None, self.into(), y.into()))
            }
        }
    };
}

operators! { Add add add; Sub sub sub; Mul mul mul; Div div div; Rem rem remainder; }

impl<'c, T: ElementType> core::ops::Neg for &Tensor<'c, T> {
    type Output = Result<Tensor<'c, T>>;

    fn neg(self) -> Self::Output {
        Tensor::neg(self)
    }
}
