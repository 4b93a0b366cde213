//! The entry points of the ops.

pub mod elementwise;
pub mod functions;
pub mod make;
pub mod moves;
pub mod products;
pub mod reduce;
