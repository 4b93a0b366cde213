//! Fixed-capacity tensors with coherent host and device copies, without `std` or a heap.
//!
//! [`api`] is the way in. With an operating system, depend on `libtensor` instead, which re-exports
//! it and adds OpenCL, threads and files. To make a device of your own hardware, see [`api::backend`].
//!
//! ```
//! use core::mem::MaybeUninit;
//! use libtensor_core::api::{Context, Limits};
//!
//! static WEIGHTS: [f32; 4] = [1.0, -1.0, 0.5, 0.5]; // stays in flash
//! const LIMITS: Limits = Limits::new(8, 8, 4);
//! let mut tables = [MaybeUninit::uninit(); LIMITS.table_bytes()];
//! let mut pool = [MaybeUninit::uninit(); 1 << 16];
//! Context::scoped(&mut tables, &mut pool, &LIMITS, |cx| {
//!     let (weights, x) = (cx.wrap(&[2, 2], &WEIGHTS)?, cx.empty::<f32>(&[2])?);
//!     let (layer, y) = cx.record(|| weights.matmul(&x)?.relu())?; // one launch
//!     x.write(&[1.0, 3.0])?;
//!     layer.replay()?;
//!     assert_eq!(y.to_array()?, [0.0, 2.0]);
//!     Ok(())
//! })?;
//! # Ok::<(), libtensor_core::Error>(())
//! ```
//!
//! # The layers
//!
//! Each of these modules uses only those below it, except that a command names its host kernel.
//!
//! | module | its job |
//! |---|---|
//! | [`api`], `self_test` | typed tensors that borrow their context, beside which the C ABI stands; a porter's test |
//! | `ops`, `formats` | check arguments and infer shapes; read and write safetensors and .npy |
//! | `recording`, `profile` | fold constants, fuse commands and pack their temporaries; time what ran |
//! | `engine` | handles, views, maps, custom kernels, and capturing commands |
//! | `storage` | storages, and the transfers that keep their copies coherent by byte range |
//! | `host`, `backend` | the CPU's kernels, and the trait behind which they, OpenCL and a user's backend stand |
//! | `command`, `expr`, `elementwise` | one checked unit of work: a loop nest with expressions on it |
//! | `layout`, `memory`, `simd` | where elements lie; tables and a pool in the caller's bytes; vector types |
//! | `error` | a status, and a message that is made on demand |
//! | `capacities`, `dtype`, `float_mode`, `sort` | firmware's or a hosted program's limits; element types; the processor's float mode; heapsort |
//!
//! Only what this documentation shows is stable. The other modules serve the sibling
//! crates, and may change in any release.

#![no_std]
#![deny(unsafe_code)]

#[cfg(test)]
extern crate std;

pub mod api;
#[doc(hidden)]
pub mod backend;
#[doc(hidden)]
pub mod capacities;
#[doc(hidden)]
pub mod command;
mod dtype;
#[doc(hidden)]
pub mod elementwise;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod expr;
#[doc(hidden)]
pub mod float_mode;
#[doc(hidden)]
pub mod formats;
#[doc(hidden)]
pub mod fourier;
#[doc(hidden)]
pub mod host;
#[doc(hidden)]
pub mod layout;
mod memory;
#[doc(hidden)]
pub mod ops;
#[doc(hidden)]
pub mod profile;
#[doc(hidden)]
pub mod recording;
#[doc(hidden)]
pub mod resampling;
#[doc(hidden)]
pub mod sampling;
mod self_test;
mod simd;
mod sort;
mod storage;
#[doc(hidden)]
pub mod yuv;

pub use dtype::DType;
#[doc(hidden)]
pub use dtype::{BLOCK_LEN, Lane};
pub use error::{Error, Result, Status};
pub use layout::{Layout, MAX_RANK, Shape};

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
