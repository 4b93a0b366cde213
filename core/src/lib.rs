//! Fixed-capacity tensors with coherent host and device copies.

#![no_std]
#![deny(unsafe_code)]

#[cfg(test)]
extern crate std;

pub mod backend;
pub mod command;
mod dtype;
pub mod elementwise;
pub mod error;
pub mod expr;
pub mod formats;
pub mod host;
pub mod layout;
pub mod ops;

pub use dtype::{BLOCK_LEN, DType, Lane};
pub use error::{Error, Result, Status};
pub use layout::{Layout, MAX_RANK, Shape};
