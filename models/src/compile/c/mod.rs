//! Writing a planned program as C. The parts that are the same for every model are in the templates.

mod header;
mod settings;
mod source;
mod text;

pub(super) use header::header;
pub(super) use source::source;
pub use text::check_name;
