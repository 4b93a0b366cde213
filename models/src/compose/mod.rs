//! The lowerings that ONNX and TFLite share, each made of core's ops.

pub mod attention;
pub mod einsum;
pub mod fourier;
pub mod indexing;
pub mod math;
pub mod moves;
pub mod resize;
pub mod stack;
pub mod windows;
