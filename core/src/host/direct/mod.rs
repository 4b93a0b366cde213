//! Matmul, convolution and pooling computed straight from their operands, with no scratch memory.
//!
//! They serve firmware, and the shapes that the blocked kernels decline. Each describes a box of its results (`parts`)
//! as a loop nest over addresses (`nest`), so one kernel serves every layout. A matmul and a convolution are both sums of
//! products (`products`), which are cut into blocks whose sums stay in registers (`blocks`).

#![allow(unused_assignments, reason = "the last round of an unrolled loop also steps on")]

mod blocks;
mod conv;
mod epilogue;
mod long_sums;
mod matmul;
mod nest;
mod parts;
mod pool;
mod products;
mod window;

pub(super) use conv::conv2d;
pub(super) use matmul::matmul;
pub(super) use pool::{average_pool, max_pool};
pub(super) use window::{tap_count, taps, taps_inside};
