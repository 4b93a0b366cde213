//! A call of one of core's ops, in the two forms that it is needed in: to run now, and to write down as C.

use super::CoreResult;
use libtensor_core::DType;
use libtensor_core::engine::{Arg, Engine, TensorId};
use libtensor_core::ops::{
    AttentionOptions, Axes, BoxFormat, Combine, Conv2dOptions, Extreme, Padding, Pool2dOptions, Quantization,
    ResampleOptions, RoiAlignOptions, SampleOptions,
};

/// An argument of an op, where a `T` names a tensor.
pub enum Argument<T> {
    Tensor(T),
    Tensors(Vec<T>),
    Setting(Setting),
}

/// An argument that is no tensor.
#[derive(Clone)]
pub enum Setting {
    /// An optional tensor that is left out.
    NoTensor,
    /// A number in the place of a tensor.
    Scalar(Arg),
    Integer(i64),
    Float(f32),
    /// A height and a width.
    Size([usize; 2]),
    Sizes(Vec<usize>),
    /// With whether they stay in the shape.
    Axes(Vec<isize>, bool),
    Type(DType),
    Padding(Padding),
    Extreme(Extreme),
    Combine(Combine),
    BoxFormat(BoxFormat),
    Conv2d(Conv2dOptions),
    Pool2d(Pool2dOptions),
    Resample(ResampleOptions),
    Sample(SampleOptions),
    RoiAlign(RoiAlignOptions),
    Attention(AttentionOptions),
    Quantization(Quantization),
}

/// The arguments after the destination, by the names that they have in `tensor.h`.
pub type Arguments<T> = Vec<(&'static str, Argument<T>)>;

macro_rules! arguments {
    ($($value:ident: $type:ty => $argument:expr;)*) => {$(
        impl From<$type> for Argument<TensorId> {
            fn from($value: $type) -> Self {
                $argument.into()
            }
        }
    )*};
}

arguments! {
    setting: Setting => Self::Setting(setting);
    id: TensorId => Self::Tensor(id);
    ids: &[TensorId] => Self::Tensors(ids.to_vec());
    id: Option<TensorId> => id.map_or(Self::Setting(Setting::NoTensor), Self::Tensor);
    arg: Arg => if let Arg::Tensor(id) = arg { Self::Tensor(id) } else { Setting::Scalar(arg).into() };
    number: isize => Setting::Integer(number as i64);
    number: usize => Setting::Integer(number as i64);
    number: u32 => Setting::Integer(number.into());
    number: f32 => Setting::Float(number);
    size: [usize; 2] => Setting::Size(size);
    size: [u32; 2] => Setting::Size(size.map(|side| side as usize));
    sizes: &[usize] => Setting::Sizes(sizes.to_vec());
    axes: Axes<'_> => Setting::Axes(axes.list.to_vec(), axes.keepdims);
    dtype: DType => Setting::Type(dtype);
    padding: Padding => Setting::Padding(padding);
    extreme: Extreme => Setting::Extreme(extreme);
    combine: Combine => Setting::Combine(combine);
    format: BoxFormat => Setting::BoxFormat(format);
    options: &Conv2dOptions => Setting::Conv2d(*options);
    options: &Pool2dOptions => Setting::Pool2d(*options);
    options: &ResampleOptions => Setting::Resample(*options);
    options: &SampleOptions => Setting::Sample(*options);
    options: &RoiAlignOptions => Setting::RoiAlign(*options);
    options: &AttentionOptions => Setting::Attention(*options);
    quantization: &Quantization => Setting::Quantization(*quantization);
}

/// What [`invoke!`] makes.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    /// Its name in `tensor.h`, without `tensor_`.
    pub function: &'static str,
    /// Whether its destination may be the very view of an input.
    pub works_in_place: bool,
    pub arguments: &'a dyn Fn() -> Arguments<TensorId>,
    pub run: &'a dyn Fn(&mut Engine<'static>) -> CoreResult<TensorId>,
}

impl Invocation<'_> {
    pub fn in_place(self) -> Self {
        Self { works_in_place: true, ..self }
    }
}

/// The [`Invocation`] of an op, as in `invoke!(softmax(x = id, axis = -1))`. The result is a new tensor, or for
/// `invoke!(id, scatter(...))` that one. It lasts for the statement that it is in.
macro_rules! invoke {
    ($op:ident $arguments:tt) => {
        $crate::tensor::invoke!(None, $op $arguments)
    };
    ($destination:expr, $op:ident($($name:ident = $value:expr),*)) => {
        $crate::tensor::Invocation {
            function: stringify!($op).trim_start_matches("r#"),
            works_in_place: false,
            arguments: &|| vec![$((stringify!($name), $value.into())),*],
            run: &|engine| engine.$op($destination, $($value),*),
        }
    };
}

pub(crate) use invoke;
