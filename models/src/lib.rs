//! ONNX and TFLite files as functions of tensors. Programs use this through `libtensor::model` or `tensor.h`.
//!
//! ```text
//! onnx::read ──┐                                        ┌─ onnx::ops ───┐
//!              ├─▶ graph ─▶ rewrite ─▶ schedule ─▶ run ─┤               ├─▶ compose ─▶ tensor ─▶ core's ops
//! tflite::read ┘                                        └─ tflite::ops ─┘
//! ```
//!
//! | modules | job |
//! |---|---|
//! | `onnx::read`, `tflite::read` | turn a file into the `graph`, and nothing else |
//! | `rewrite`, `schedule` | find what exporters take apart; order the nodes, and set apart those on weights alone |
//! | `run`, `call`, `state` | apply the graph node by node; what an op sees of its node; what lasts between calls |
//! | `precision` | at f16, chooses the types that each node runs in |
//! | `onnx::ops`, `tflite::ops` | a table of each format's ops, and their lowering to `tensor`'s methods |
//! | `compose` | lowerings that both formats share |
//! | `tensor` | a handle that releases itself, and issues core's ops |
//! | `compile` | writes those ops down, plans their memory, and gives them as C |
//!
//! There is no executor here. Applying a model only issues ops, so core records, fuses and profiles them like
//! any others. An op whose inputs are all known, such as arithmetic on a shape, runs at once on the host.

mod bounds;
mod bytes;
mod call;
mod compile;
mod compose;
mod error;
mod graph;
mod limits;
mod model;
mod onnx;
mod precision;
mod refusal;
mod rewrite;
mod run;
mod schedule;
mod sniff;
mod state;
mod tensor;
mod tflite;

pub use bytes::Bytes;
pub use compile::{CompileOptions, Compiled};
pub use error::{Error, Result};
pub use graph::{Attribute, Axis, Node, Port, Quantization};
pub use model::{CustomOp, Format, Model, OpenFile, Options, Summary, supported_ops};
pub use tensor::Door;
