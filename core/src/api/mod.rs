//! The safe Rust API: a [`Context`], and typed tensors that borrow it and release themselves.
//!
//! A map, and a loan of the caller's memory, last for the length of a closure. So
//! `mem::forget` can leak but cannot dangle, and mapped elements cannot escape their map:
//!
//! ```compile_fail
//! fn first<'a>(x: &'a libtensor_core::api::Tensor<'a, f32>) -> libtensor_core::api::Mapped<'a, f32> {
//!     x.map(|all| all).unwrap()
//! }
//! ```
//!
//! ```
//! fn first(x: &libtensor_core::api::Tensor<'_, f32>) -> f32 {
//!     x.map(|all| all[0]).unwrap()
//! }
//! ```
//!
//! Only tensors and scalars are inputs, so a handle cannot be forged:
//!
//! ```compile_fail,E0277
//! struct Forged;
//! impl From<Forged> for libtensor_core::engine::Arg {
//!     fn from(_: Forged) -> Self {
//!         Self::Tensor(libtensor_core::engine::TensorId(1))
//!     }
//! }
//! impl libtensor_core::api::Input<f32> for Forged {}
//! ```

pub mod backend;
mod context;
mod copies;
mod create;
mod device;
mod element;
mod file;
mod kernel;
mod lend;
mod mapped;
mod native;
mod observe;
mod ops;
mod recording;
#[cfg(feature = "serde")]
mod serialize;
mod tensor;
mod values;
mod views;

pub use context::Context;
pub use device::{Device, Fence};
pub use element::{Dyn, Element, ElementType, Input, Number};
pub use file::File;
pub use kernel::{Kernel, KernelArg};
pub use mapped::{Mapped, MappedMut, Position};
pub use native::Native;
pub use ops::{Assign, Padding};
pub use recording::Recording;
#[cfg(feature = "serde")]
pub use serialize::TensorSeed;
pub use tensor::Tensor;
pub use views::{ANY, INFER, KEEP, Pick, Picks};

pub use crate::command::{Access, Interpolation};
pub use crate::engine::{Counters, Event, Kind, Layer, Limits, MelStyle, Metadata, Value};
pub use crate::formats::{Directory, Entry, Format, Text};
pub use crate::host::Workers;
pub use crate::ops::{
    AttentionOptions, BoxFormat, ColorSpace, Combine, Conv2dOptions, Coordinates, Extreme, Filter, Levels,
    Pool2dOptions, Quantization, ResampleOptions, RoiAlignOptions, SampleBorder, SampleFilter, SampleOptions,
    SortOrder, fixed_point,
};
pub use crate::profile::{Clock, Profile, Span, SpanKind};
pub use crate::recording::{Lifetime, Notation, Summary};
pub use half::{bf16, f16};

/// A call's name, as errors carry it.
pub(crate) type Name = &'static &'static str;

/// Runs a closure when it is dropped, so also when a user's closure panics.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

fn nanoseconds(duration: core::time::Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(crate::backend::FOREVER)
}
