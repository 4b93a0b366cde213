//! Which instructions the host's kernels use.

use crate::Result;
use libtensor_core::{error, host};

/// The instruction sets that the host's kernels can use on this processor, the best first. The last is `portable`.
pub fn instruction_sets() -> impl Iterator<Item = &'static str> {
    host::instruction_sets()
}

/// The one of the [`instruction_sets`] that a new context uses: the best, unless the `TENSOR_INSTRUCTION_SET` variable
/// names another. If that names none of them, this fails as [`Argument`](crate::Status::Argument), and so does making
/// a context.
pub fn instruction_set() -> Result<&'static str> {
    let wanted = std::env::var_os("TENSOR_INSTRUCTION_SET").unwrap_or_default();
    instruction_sets().find(|&name| wanted.is_empty() || wanted == name).ok_or_else(|| {
        let (wanted, names) = (wanted.to_string_lossy(), instruction_sets().collect::<Vec<_>>().join(", "));
        error!(Argument, "TENSOR_INSTRUCTION_SET may be {} here, but is '{}'", names.as_str(), &*wanted)
    })
}
