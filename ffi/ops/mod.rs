//! The ops. Each public module opens a section of tensor.h, with the types that its ops take.
//! The ops themselves are declared in libtensor-core.

pub mod boxes;
pub mod elementwise;
pub mod make;
pub mod moves;
pub mod products;
pub mod quantized;
pub mod reduce;
pub mod sampling;
pub mod sound;

use crate::call::call;
use crate::pointers::{read_grown_struct, read_struct};
use crate::tensors::tensor_list;
use crate::types::{tensor_context, tensor_dims, tensor_dtype, tensor_t, to_dtype};
use {boxes::*, moves::*, products::*, quantized::*, reduce::*, sampling::*};

/// Reads options. Inlined, it would leave their C form on firmware's stack while the op runs.
///
/// # Safety
/// As for [`read_struct`].
#[inline(never)]
unsafe fn decoded<C, T>(options: *const C, decode: impl FnOnce(C) -> T) -> libtensor_core::Result<T> {
    // SAFETY: the caller's promise.
    unsafe { read_struct(options) }.map(decode)
}

/// A result's value where it lies, which spares that stack a copy.
#[inline(always)]
fn borrowed<T>(result: &libtensor_core::Result<T>) -> libtensor_core::Result<&T> {
    result.as_ref().map_err(Clone::clone)
}

/// A line of `entries.rs` is `"name" entry(parameters) = the engine's method(arguments);`.
macro_rules! entries {
    ($($name:literal $entry:ident($($parameter:ident: $type:ty),*) = $op:ident($($argument:expr),*);)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "only some ops take a pointer")]
        unsafe extern "C" fn $entry(cx: Option<&mut tensor_context>, $($parameter: $type),*) -> tensor_t {
            // SAFETY: the caller passes null or a struct of options, and as many handles as it counts.
            call(cx, &libtensor_core::short_text!($name), |engine| unsafe { engine.$op($($argument),*) })
        }
    )*};
}

mod entries;
