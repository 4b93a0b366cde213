//! ONNX: reading a file, and lowering its ops. The fields' numbers are those of ONNX's `onnx.proto`.

mod external;
mod message;
pub mod ops;
pub mod pairs;
pub mod port_levels;
mod read;
pub mod refusals;
mod types;
mod weights;

pub use read::read;
