//! A Llama-style language model, such as SmolLM2, on libtensor's safe API.

mod model;
mod session;

pub use model::{Config, Model};
pub use session::{Sampling, Session};
