//! Tensors for edge devices, on the CPU and on any OpenCL 1.2 device.
//!
//! ```
//! let cx = libtensor::context()?;
//! if let Ok(device) = libtensor::opencl::open(&cx, &Default::default()) {
//!     cx.use_device(device)?; // else ops stay on the host
//! }
//! let a = cx.from_slice(&[2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
//! let b = a.matmul(&a.transpose(0, 1)?)?.add(0.5)?;
//! assert_eq!(b.to_array()?, [5.5, 11.5, 11.5, 25.5]);
//! # Ok::<(), libtensor::Error>(())
//! ```
//!
//! # A tour
//!
//! - A [`Context`] holds everything, and serves one thread at a time. [`context`] makes a roomy one.
//! - A [`Tensor`] is a view of a storage. Views ([`Tensor::at`], [`Tensor::permute`], ...) never
//!   copy. `Tensor<f32>` has its element type in Rust's; plain `Tensor` knows it at run time.
//! - A storage has a copy on each [`Device`] that uses it. The library moves the bytes that a copy
//!   lacks, so there is nothing to upload or download; [`Tensor::sync`] only does it sooner.
//! - Ops are methods that make their result, as in `a.add(&b)`, or that write into a tensor, as in
//!   `c.assign().add(&a, &b)`. They run on the current device, and return once they are queued.
//! - The host reaches values by copy ([`Tensor::read`], [`Tensor::write`]), in place
//!   ([`Tensor::map`]), or by lending its own memory ([`Tensor::lend`]).
//! - A [`Recording`] is the fast path: [`Context::record`] fuses the ops of a closure, and a replay
//!   builds and allocates nothing.
//! - A [`Kernel`] is your own OpenCL C, with the same coherence.
//!
//! ```
//! let cx = libtensor::context()?;
//! let frame = cx.empty::<u8>(&[2, 2, 3])?;
//! let (step, colour) = cx.record(|| frame.cast::<f32>()?.div(255.0)?.mean(&[0, 1], false))?;
//! assert_eq!(step.summary()?.launches, 1);
//! for shade in [51, 102] {
//!     let pixels = [shade; 12]; // from a camera
//!     frame.lend(&pixels, || step.replay())?;
//!     assert_eq!(colour.to_array()?, [f32::from(shade) / 255.0; 3]);
//! }
//! # Ok::<(), libtensor::Error>(())
//! ```
//!
//! # The crates
//!
//! This crate adds what needs an operating system (memory, [`threads`], [`files`] and [`opencl`]) to
//! [`libtensor_core`], whose API it re-exports. Firmware depends on that crate alone.

mod clock;
mod context;
pub mod files;
mod memory;
pub mod opencl;
pub mod threads;

pub use clock::system_clock;
pub use context::{Config, context, context_with, workers};
#[doc(hidden)]
pub use memory::Reserved;

pub use libtensor_core::api::*;
pub use libtensor_core::{DType, Error, Layout, MAX_RANK, Result, Shape, Status};

/// Runs the guide's Rust.
#[cfg(doctest)]
#[doc = include_str!("../../docs/guide.md")]
struct Guide;
