//! The entry points of the ops.

mod elementwise;
mod functions;
mod make;
mod moves;
mod products;
mod reduce;
