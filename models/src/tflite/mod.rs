//! TFLite: reading a file, and lowering its ops. Slots and codes are those of LiteRT's `schema.fbs`.

mod flatbuffer;
mod flexbuffer;
pub mod halves;
pub mod ops;
mod read;
pub mod refusals;
mod sparse;

pub use read::read;
