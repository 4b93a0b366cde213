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
//! - A [`model`] from an ONNX or TFLite file is a function of tensors, which records like any other.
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
//! Writes through a view reach every other view, and a map shows the elements where they lie:
//!
//! ```
//! let cx = libtensor::context()?;
//! let grid = cx.zeros::<i32>(&[2, 3])?;
//! grid.at((.., 1))?.assign().arange(10, 10)?;
//! grid.map_mut(|mut all| all[[1, 2]] = all[[0, 1]] + 1)?;
//! assert_eq!(grid.to_string(), "[[ 0, 10,  0],\n [ 0, 20, 11]]");
//! # Ok::<(), libtensor::Error>(())
//! ```
//!
//! A kernel that takes a tensor's metadata handles any view of it:
//!
//! ```
//! use libtensor::{Access, KernelArg};
//!
//! let cx = libtensor::context()?;
//! cx.use_device(libtensor::opencl::open(&cx, &Default::default())?)?;
//! let source = "__kernel void number(__global int *x, tensor_metadata view) {
//!     x[tensor_index(view, get_global_id(0))] = get_global_id(0);
//! }";
//! let (kernel, x) = (cx.build_kernel(source, "number", "", &mut String::new())?, cx.empty::<i32>(&[3])?);
//! let reversed = x.flip(0)?;
//! let args = [KernelArg::tensor(&reversed, Access::Write), KernelArg::metadata(&reversed)];
//! // SAFETY: the arguments match, and three work-items write the view's three elements.
//! unsafe { kernel.launch(&[3], &[], &args) }?;
//! assert_eq!(x.to_array()?, [2, 1, 0]);
//! # Ok::<(), libtensor::Error>(())
//! ```
//!
//! # Conventions
//!
//! - **Errors.** A call that fails changes nothing. Its [`Error`] has a [`Status`] and a message of
//!   one line. Only indexing a map panics, as indexing a slice does.
//! - **Shapes** broadcast as in NumPy, and types are never promoted. Negative axes count from the end.
//! - **Aliasing.** A destination shares no element with an input and does not repeat elements, or the
//!   op fails as [`Status::Overlap`]. Elementwise ops, softmax and the norms also work in place.
//! - **Blocking.** Ops return once they are queued; on the host that is when they are done. The first of
//!   its kind on a device waits for its kernel to build. Calls that give values to the host wait for them.
//! - **Stack.** In an optimised build a call on the host takes at most 58 KiB. An OpenCL driver adds its own.
//! - **Processes.** After `fork`, the child may use the host and drop the context. The library's threads take
//!   no asynchronous signal. The host computes in the default floating-point mode, whatever the thread's is.
//! - **Closures.** Those of a map, a loan and a recording may use the context. Inside any other, such as
//!   a sink or a formatter, calls fail as [`Status::Busy`].
//! - **`unsafe`** is only for what the library cannot check: a custom kernel, a driver's handles, a
//!   mapped file, and the choice of a driver. The environment and the kernel cache's folder are trusted.
//!
//! ```
//! let cx = libtensor::context()?;
//! let (a, b) = (cx.zeros::<f32>(&[2, 3])?, cx.zeros::<f32>(&[4, 5])?);
//! let error = a.matmul(&b).unwrap_err();
//! assert_eq!(error.status(), libtensor::Status::Shape);
//! assert_eq!(error.to_string(), "matmul: a is [2,3] but b is [4,5]; the inner sizes differ");
//! # Ok::<(), libtensor::Error>(())
//! ```
//!
//! # The crates
//!
//! This crate adds what needs an operating system (memory, a [`ThreadPool`], [`files`], [`model`]s and
//! [`opencl`]) to [`libtensor_core`], whose API it re-exports. Firmware depends on that crate alone.
//!
//! The feature `serde` serializes tensors. The feature `opencl3` adds a module of that name, for programs that
//! hold queues and buffers of the `opencl3` crate.

mod clock;
mod context;
pub mod files;
mod helper;
mod instruction_set;
mod memory;
pub mod model;
pub mod opencl;
#[cfg(feature = "opencl3")]
pub mod opencl3;
mod replace;
mod threads;

pub use clock::system_clock;
pub use context::{Config, context, context_with};
pub use instruction_set::{instruction_set, instruction_sets};
pub use threads::ThreadPool;
#[doc(hidden)]
pub use {context::workers, memory::Memory};

pub use libtensor_core::api::*;
pub use libtensor_core::{DType, Error, Layout, MAX_RANK, Result, Shape, Status};

/// Runs the guide's Rust.
#[cfg(doctest)]
#[doc = include_str!("../../docs/guide.md")]
struct Guide;

/// Builds the Rust of the page on models.
#[cfg(doctest)]
#[doc = include_str!("../../docs/models.md")]
struct Models;
