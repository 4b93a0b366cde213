//! The ops, as a table. Each row is a method of [`Tensor`] that makes its result, and one of
//! [`Assign`] that writes into a given tensor.

use super::create::concatenate;
use super::{
    ColorSpace, Conv2dOptions, Dyn, Element, ElementType, Extreme, Input, Interpolation, Name, Pool2dOptions,
    Tensor,
};
use crate::engine::{Arg, Engine, TensorId};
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

/// A row is `name<generics>(argument: type = what the engine takes, ...) -> element type`. The
/// tensor that the method is called on comes before the arguments, and has the type `$first`.
macro_rules! ops {
    ($first:ty; $(
        $(#[$doc:meta])*
        $op:ident $(<$generic:ident>)? ($($arg:ident: $type:ty $(= $lowered:expr)?),*) -> $result:ty;
    )*) => {
        #[allow(clippy::useless_conversion, reason = "the table converts every argument alike")]
        /// Ops. Each returns once it is queued on the current device. Shapes broadcast as in NumPy, types
        /// never mix, and negative axes count from the end. `x` is the tensor that it is called on.
        impl<'c, T: ElementType> Tensor<'c, T> {$(
            $(#[$doc])*
            pub fn $op $(<$generic: ElementType>)? (&self, $($arg: $type),*) -> Result<Tensor<'c, $result>> {
                $($(let $arg = $lowered;)?)*
                self.context().make(&stringify!($op), |engine| engine.$op(None, self.into(), $($arg.into()),*))
            }
        )*}

        #[allow(clippy::useless_conversion, reason = "the table converts every argument alike")]
        impl<D: ElementType> Assign<'_, D> {$(
            $(#[$doc])*
            pub fn $op<T: ElementType $(, $generic: ElementType)?>(self, x: $first, $($arg: $type),*) -> Result<()> {
                $($(let $arg = $lowered;)?)*
                self.run(&stringify!($op), |engine, to| engine.$op(to, x.into(), $($arg.into()),*))
            }
        )*}
    };
}

ops! { impl Input<T>;
    /// `x + y`; integers wrap.
    add(y: impl Input<T>) -> T;
    /// `x - y`; integers wrap.
    sub(y: impl Input<T>) -> T;
    /// `x * y`; integers wrap.
    mul(y: impl Input<T>) -> T;
    /// `x / y`. Integers divide as NumPy's `//`: toward minus infinity, and by 0 to 0.
    div(y: impl Input<T>) -> T;
    /// NumPy's `x % y`: the sign is `y`'s.
    remainder(y: impl Input<T>) -> T;
    /// `x` to the power `y`.
    pow(y: impl Input<T>) -> T;
    /// The lesser of each pair, or NaN if either is.
    minimum(y: impl Input<T>) -> T;
    /// The greater of each pair, or NaN if either is.
    maximum(y: impl Input<T>) -> T;
    /// `x & y`, of integers or bools.
    bit_and(y: impl Input<T>) -> T;
    /// `x | y`, of integers or bools.
    bit_or(y: impl Input<T>) -> T;
    /// `x ^ y`, of integers or bools.
    bit_xor(y: impl Input<T>) -> T;
    /// `x << y`; a negative or too large count gives 0.
    shift_left(y: impl Input<T>) -> T;
    /// `x >> y`, keeping the sign.
    shift_right(y: impl Input<T>) -> T;
    /// `x` where it is not negative, else `x * slope`.
    leaky_relu(slope: impl Input<T>) -> T;
    /// `x == y`.
    equal(y: impl Input<T>) -> bool;
    /// `x != y`.
    not_equal(y: impl Input<T>) -> bool;
    /// `x < y`.
    less(y: impl Input<T>) -> bool;
    /// `x <= y`.
    less_equal(y: impl Input<T>) -> bool;
    /// `x > y`.
    greater(y: impl Input<T>) -> bool;
    /// `x >= y`.
    greater_equal(y: impl Input<T>) -> bool;
}

ops! { &Tensor<'_, T>;
    /// A deep, contiguous copy, made on the current device.
    copy() -> T;
    /// The absolute value.
    abs() -> T;
    /// `-x`.
    neg() -> T;
    /// `!x`, of integers or bools.
    bit_not() -> T;
    /// The square root.
    sqrt() -> T;
    /// `1 / sqrt(x)`.
    rsqrt() -> T;
    /// `e` to the power `x`.
    exp() -> T;
    /// The natural logarithm.
    log() -> T;
    /// The sine, of radians.
    sin() -> T;
    /// The cosine, of radians.
    cos() -> T;
    /// The hyperbolic tangent.
    tanh() -> T;
    /// The error function.
    erf() -> T;
    /// Rounds down.
    floor() -> T;
    /// Rounds up.
    ceil() -> T;
    /// Rounds to the nearest integer, and halves to even.
    round() -> T;
    /// `max(x, 0)`.
    relu() -> T;
    /// `1 / (1 + exp(-x))`.
    sigmoid() -> T;
    /// The exact GELU.
    gelu() -> T;
    /// `x * sigmoid(x)`.
    silu() -> T;
    /// `x * clamp(x + 3, 0, 6) / 6`.
    hard_swish() -> T;
    /// `minimum(maximum(x, low), high)`.
    clamp(low: impl Input<T>, high: impl Input<T>) -> T;
    /// `a` where the bools `x` are true, else `b`.
    r#where<U>(a: impl Input<U>, b: impl Input<U>) -> U;

    /// The sum over `axes`, or over all if there are none. With `keepdims` they stay, with size 1.
    sum(axes: &[isize], keepdims: bool) -> T::Total;
    /// The product, over axes as in [`sum`](Self::sum).
    product(axes: &[isize], keepdims: bool) -> T::Total;
    /// The mean, over axes as in [`sum`](Self::sum).
    mean(axes: &[isize], keepdims: bool) -> T;
    /// The squared deviations from the mean, divided by their count less `correction`.
    variance(axes: &[isize], keepdims: bool, correction: u32) -> T;
    /// The least value, or NaN if there is one, over axes as in [`sum`](Self::sum).
    min(axes: &[isize], keepdims: bool) -> T;
    /// The greatest value, or NaN if there is one, over axes as in [`sum`](Self::sum).
    max(axes: &[isize], keepdims: bool) -> T;
    /// The index of the first least value, row-major among `axes`.
    argmin(axes: &[isize], keepdims: bool) -> i32;
    /// The index of the first greatest value, row-major among `axes`.
    argmax(axes: &[isize], keepdims: bool) -> i32;
    /// The inclusive running sum along `axis`.
    cumsum(axis: isize) -> T::Total;
    /// The `k` largest or smallest values along `axis`, in order.
    top_k(k: usize, axis: isize, extreme: Extreme) -> T;
    /// The indices of the values of [`top_k`](Self::top_k).
    arg_top_k(k: usize, axis: isize, extreme: Extreme) -> i32;

    /// `exp(x) / sum(exp(x))` along `axis`, without overflow.
    softmax(axis: isize) -> T;
    /// The logarithm of [`softmax`](Self::softmax), without underflow.
    log_softmax(axis: isize) -> T;
    /// `(x - mean) / sqrt(variance + epsilon) * scale + bias` along the last axis.
    layer_norm(
        scale: Option<&Tensor<'_, T>> = scale.map(Tensor::id),
        bias: Option<&Tensor<'_, T>> = bias.map(Tensor::id),
        epsilon: f32
    ) -> T;
    /// `x / sqrt(mean(x * x) + epsilon) * scale` along the last axis.
    rms_norm(scale: Option<&Tensor<'_, T>> = scale.map(Tensor::id), epsilon: f32) -> T;

    /// NumPy's `x @ y`. `y` has `x`'s type, or holds narrower weights: f16, bf16 or blocks.
    matmul<W>(y: &Tensor<'_, W>) -> T::Total;
    /// The cross-correlation of `[N, C, H, W]` with `weight` `[O, C / groups, KH, KW]`, plus `bias`.
    conv2d<W>(weight: &Tensor<'_, W>, bias: Option<&Tensor<'_, W>> = bias.map(Tensor::id), options: &Conv2dOptions) -> T;
    /// The greatest value in each window over `[N, C, H, W]`.
    max_pool2d(size: [u32; 2], options: &Pool2dOptions) -> T;
    /// The mean of each window over `[N, C, H, W]`.
    average_pool2d(size: [u32; 2], options: &Pool2dOptions) -> T;

    /// NumPy's `take`. Indices out of range give 0, and rows of a block type come out as f32.
    gather<I>(indices: &Tensor<'_, I>, axis: isize) -> T;
    /// NumPy's `take_along_axis`.
    gather_along<I>(indices: &Tensor<'_, I>, axis: isize) -> T;
    /// Adds `before[k]` and `after[k]` elements to each axis; short lists apply to the last axes.
    pad(before: &[usize], after: &[usize], padding: Padding = padding.lowered()) -> T;
    /// Resamples the last two axes to `[height, width]`.
    resize2d(size: [usize; 2], interpolation: Interpolation) -> T;
    /// The NV12 planes `x` `[H, W]` and `uv` `[H / 2, W / 2, 2]` as RGB `[H, W, 3]`.
    nv12_to_rgb(uv: &Tensor<'_, T>, space: ColorSpace) -> u8;
    /// A YUYV frame `[H, W, 2]` as RGB `[H, W, 3]`.
    yuyv_to_rgb(space: ColorSpace) -> u8;
}

/// Ops that change the element type or take many tensors, and ops in place.
impl<'c, T: ElementType> Tensor<'c, T> {
    /// This tensor as the destination of an op.
    pub fn assign(&self) -> Assign<'_, T> {
        Assign(self)
    }

    /// The values as `U`. Floats round to nearest even; to integers they truncate and saturate.
    pub fn cast<U: Element>(&self) -> Result<Tensor<'c, U>> {
        self.context().make(&"cast", |engine| engine.cast(None, self.id(), U::DTYPE))
    }

    /// [`cast`](Self::cast), with the type as a value. To a block type it quantizes.
    pub fn cast_dyn(&self, dtype: DType) -> Result<Tensor<'c, Dyn>> {
        self.context().make(&"cast", |engine| engine.cast(None, self.id(), dtype))
    }

    /// `round(x / scale) + zero_point`, saturating.
    pub fn quantize<U: Element>(
        &self,
        scale: impl Input<T>,
        zero_point: impl Input<U>,
    ) -> Result<Tensor<'c, U>> {
        let (scale, zero_point) = (scale.into(), zero_point.into());
        self.context()
            .make(&"quantize", |engine| engine.quantize(None, self.id(), scale, zero_point, U::DTYPE))
    }

    /// `(x - zero_point) * scale`.
    pub fn dequantize<U: Element>(
        &self,
        scale: impl Input<U>,
        zero_point: impl Input<T>,
    ) -> Result<Tensor<'c, U>> {
        let (scale, zero_point) = (scale.into(), zero_point.into());
        self.context()
            .make(&"dequantize", |engine| engine.dequantize(None, self.id(), scale, zero_point, U::DTYPE))
    }

    /// Batch norm of `[N, C, ...]` for inference: `(x - mean) / sqrt(variance + epsilon) * scale + bias`.
    /// The four are `[C]`.
    pub fn batch_norm(
        &self,
        mean: &Tensor<'_, T>,
        variance: &Tensor<'_, T>,
        scale: &Tensor<'_, T>,
        bias: &Tensor<'_, T>,
        epsilon: f32,
    ) -> Result<Self> {
        let parameters = [mean, variance, scale, bias].map(Tensor::id);
        self.context().make(&"batch_norm", |engine| engine.batch_norm(None, self.id(), parameters, epsilon))
    }

    /// Sets every element to a scalar.
    pub fn fill(&self, value: impl Input<T>) -> Result<()> {
        self.call(&"fill", |engine, id| engine.fill(id, value.into()).map(drop))
    }

    /// The reverse of [`gather`](Self::gather): stores slices of `values` at `indices` along `axis`.
    pub fn scatter<I: ElementType>(
        &self,
        indices: &Tensor<'_, I>,
        values: impl Input<T>,
        axis: isize,
    ) -> Result<()> {
        self.call(&"scatter", |engine, id| engine.scatter(id, indices.id(), values.into(), axis).map(drop))
    }

    /// NumPy's `put_along_axis`.
    pub fn scatter_along<I: ElementType>(
        &self,
        indices: &Tensor<'_, I>,
        values: impl Input<T>,
        axis: isize,
    ) -> Result<()> {
        self.call(&"scatter_along", |engine, id| {
            engine.scatter_along(id, indices.id(), values.into(), axis).map(drop)
        })
    }
}

/// Ops that take their type or shape from the destination, or that take many tensors.
impl<D: ElementType> Assign<'_, D> {
    /// [`Tensor::cast`]; `x` broadcasts to the destination.
    pub fn cast<T: ElementType>(self, x: &Tensor<'_, T>) -> Result<()> {
        let dtype = self.0.dtype();
        self.run(&"cast", |engine, to| engine.cast(to, x.id(), dtype))
    }

    /// [`Tensor::quantize`].
    pub fn quantize<T: ElementType>(
        self,
        x: &Tensor<'_, T>,
        scale: impl Input<T>,
        zero_point: impl Input<D>,
    ) -> Result<()> {
        let dtype = self.0.dtype();
        self.run(&"quantize", |engine, to| {
            engine.quantize(to, x.id(), scale.into(), zero_point.into(), dtype)
        })
    }

    /// [`Tensor::dequantize`].
    pub fn dequantize<T: ElementType>(
        self,
        x: &Tensor<'_, T>,
        scale: impl Input<D>,
        zero_point: impl Input<T>,
    ) -> Result<()> {
        let dtype = self.0.dtype();
        self.run(&"dequantize", |engine, to| {
            engine.dequantize(to, x.id(), scale.into(), zero_point.into(), dtype)
        })
    }

    /// [`Tensor::batch_norm`].
    pub fn batch_norm<T: ElementType>(
        self,
        x: &Tensor<'_, T>,
        mean: &Tensor<'_, T>,
        variance: &Tensor<'_, T>,
        scale: &Tensor<'_, T>,
        bias: &Tensor<'_, T>,
        epsilon: f32,
    ) -> Result<()> {
        let parameters = [mean, variance, scale, bias].map(Tensor::id);
        self.run(&"batch_norm", |engine, to| engine.batch_norm(to, x.id(), parameters, epsilon))
    }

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
        let (own, bounds) = (self.0.layout(), [range.start, range.end]);
        self.run(&"uniform", |engine, to| {
            engine.uniform(to, own.dtype, own.shape(), bounds, seed.into(), offset)
        })
    }

    /// [`Context::normal`](super::Context::normal), from number `offset` of the seed's stream on.
    pub fn normal(self, mean: f32, deviation: f32, seed: impl Input<u32>, offset: u32) -> Result<()> {
        let (own, moments) = (self.0.layout(), [mean, deviation]);
        self.run(&"normal", |engine, to| {
            engine.normal(to, own.dtype, own.shape(), moments, seed.into(), offset)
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
