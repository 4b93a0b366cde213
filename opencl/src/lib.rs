//! The OpenCL 1.2 backend of libtensor.
//!
//! Use it through `libtensor::opencl`.
//!
//! `OpenCl::open` loads the driver at run time and opens the best device; a context takes it from
//! there. Inside, `lower` turns a command into kernel source and launches without a driver,
//! `programs` builds and caches them, `plan` picks a variant, `launch_list` queues its launches,
//! `timeline` keeps the queues and fences, and `memory`, `mapping` and `imports` the buffers;
//! `state` holds them all. Only
//! `driver` calls OpenCL.

#![deny(unsafe_code)]

mod backend;
mod bound;
mod buffers;
mod cache;
mod custom;
mod discover;
mod dma_buf;
mod driver;
mod eager;
mod family;
mod host_ranges;
mod images;
mod imports;
mod launch_list;
mod lower;
mod mapping;
mod memory;
mod options;
mod plan;
#[doc(hidden)]
pub mod process;
mod programs;
mod properties;
mod spares;
mod staging;
mod state;
mod timeline;
mod timing;
mod tuner;
mod user_kernel;

pub use backend::Handles;
pub use cache::{Cache, CacheStore};
pub use discover::devices;
pub use options::Options;
pub use properties::{DeviceKind, Properties};
#[doc(hidden)]
pub use {backend::OpenCl, cache::MAX_CACHE_ENTRY_BYTES};
