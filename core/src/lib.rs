//! Fixed-capacity tensors with coherent host and device copies.

#![no_std]
#![deny(unsafe_code)]

#[cfg(test)]
extern crate std;

pub mod api;
pub mod backend;
pub mod command;
mod dtype;
pub mod elementwise;
pub mod engine;
pub mod error;
pub mod expr;
pub mod formats;
pub mod host;
pub mod layout;
mod machine;
mod memory;
pub mod ops;
pub mod profile;
pub mod recording;

pub use dtype::{BLOCK_LEN, DType, Lane};
pub use error::{Error, Result, Status};
pub use layout::{Layout, MAX_RANK, Shape};

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
