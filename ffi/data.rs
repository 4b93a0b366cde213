//! Reading and writing on the host.
//!
//! The host touches a tensor's bytes only through these calls, so the library sees every write. Each
//! blocks until the bytes that it needs have arrived, and moves only those that are missing. They act
//! at once, even while a recording is being made.

use crate::call::call;
use crate::errors::tensor_status;
use crate::pointers::{memory, store, write_text};
use crate::types::{tensor_access, tensor_context, tensor_dims, tensor_t, to_access};
use core::ffi::{c_char, c_void};
use libtensor_core::command::Access;
use libtensor_core::engine::At;

/// Copies the elements out, packed in row-major order. Unless `size_bytes` is exactly their size:
/// ::TENSOR_ERROR_SHAPE. To read without blocking, tensor_sync() to the host and wait for its fence first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_read(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    data: *mut c_void,
    size_bytes: usize,
) -> tensor_status {
    // SAFETY: the caller passes room for that many bytes.
    call(cx, &"read", |engine| unsafe {
        engine.copy_packed(x.get(), memory(data, size_bytes)?, Access::Read)
    })
}

/// Copies the elements in, as tensor_read() gives them. `data` may change as soon as it returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_write(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    data: *const c_void,
    size_bytes: usize,
) -> tensor_status {
    // SAFETY: the caller passes that many bytes.
    call(cx, &"write", |engine| unsafe {
        engine.copy_packed(x.get(), memory(data, size_bytes)?, Access::Write)
    })
}

/// Maps `x` for the host until tensor_unmap(), without a copy. It returns the address of element
/// `[0, 0, ...]`, which may differ each time; the others follow by the tensor's strides.
///
/// While any view of a storage is mapped, ops on that storage are ::TENSOR_ERROR_BUSY. Maps for reading
/// may overlap; others must lie apart. Any thread may use the memory, so parts of the work can be
/// mapped as slices of `x`, or divided by the strides.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_map(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    access: tensor_access,
) -> *mut c_void {
    call(cx, &"map", |engine| engine.map(x.get(), to_access(access)?))
}

/// Ends a tensor's map. If it has none: ::TENSOR_ERROR_STATE.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_unmap(cx: Option<&mut tensor_context>, x: tensor_t) -> tensor_status {
    call(cx, &"unmap", |engine| engine.unmap(x.get()))
}

/// Sets `*value` to the element at `index`, as the nearest double. Negative indices count from the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_get(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    index: tensor_dims,
    value: *mut f64,
) -> tensor_status {
    // SAFETY: the caller passes a place for the result.
    call(cx, &"get", |engine| unsafe {
        store(value, engine.get(x.get(), At::Index(index.list()?))?.to_f64())
    })
}

/// Sets the element at `index`, converting as tensor_cast() does.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_set(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    index: tensor_dims,
    value: f64,
) -> tensor_status {
    call(cx, &"set", |engine| engine.set(x.get(), At::Index(index.list()?), value))
}

/// tensor_get() by an element's place in row-major order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_get_flat(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    index: isize,
    value: *mut f64,
) -> tensor_status {
    // SAFETY: the caller passes a place for the result.
    call(cx, &"get_flat", |engine| unsafe { store(value, engine.get(x.get(), At::Flat(index))?.to_f64()) })
}

/// tensor_set() by an element's place in row-major order.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_set_flat(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    index: isize,
    value: f64,
) -> tensor_status {
    call(cx, &"set_flat", |engine| engine.set(x.get(), At::Flat(index), value))
}

/// Sets `*same` to whether two tensors have the same type, shape and values. NaN equals nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_same_contents(
    cx: Option<&mut tensor_context>,
    a: tensor_t,
    b: tensor_t,
    same: *mut bool,
) -> tensor_status {
    // SAFETY: the caller passes a place for the result.
    call(cx, &"same_contents", |engine| unsafe { store(same, engine.same_contents(a.get(), b.get())?) })
}

/// Writes the values as text, in nested brackets as NumPy does. Above 1000 elements, each axis shows
/// its first and last three.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_format(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> tensor_status {
    // SAFETY: the caller passes a text buffer.
    call(cx, &"format", |engine| unsafe {
        write_text(text, capacity, length, |out| engine.print(x.get(), out))
    })
}
