//! Making, describing and releasing tensors.

use crate::call::{Outcome, call};
use crate::errors::tensor_status;
use crate::pointers::{array, memory, write_struct, write_text};
use crate::types::{tensor_context, tensor_device, tensor_dims, tensor_dtype, tensor_t, to_dtype};
use core::ffi::{c_char, c_void};
use libtensor_core::command::Access;
use libtensor_core::engine::{Kind, TensorId};
use libtensor_core::{BLOCK_LEN, Result, Shape, Status, error};

/// Who may write a storage: ::TENSOR_KIND_READ_WRITE, ::TENSOR_KIND_UNIFORM or ::TENSOR_KIND_CONSTANT.
pub type tensor_kind = u32;

/// The host, ops and kernels. Tensors start so.
pub const TENSOR_KIND_READ_WRITE: tensor_kind = 0;
/// Only the host. Custom kernels may take it as `__constant`, up to the device's limit.
pub const TENSOR_KIND_UNIFORM: tensor_kind = 1;
/// Nobody, ever again. Recordings do work on constants once, and rearrange weights for speed.
pub const TENSOR_KIND_CONSTANT: tensor_kind = 2;

/// In tensor_check_shape(): any size.
pub const TENSOR_ANY: isize = -1;

/// A tensor's view of its storage. Element `i` lies `sum(i[k] * strides.at[k])` elements from `offset_bytes`.
#[repr(C)]
pub struct tensor_descriptor {
    /// `sizeof(tensor_descriptor)`, or 0; the caller sets it.
    pub size: u32,
    /// The element type.
    pub dtype: tensor_dtype,
    /// The size of each axis.
    pub shape: tensor_dims,
    /// The stride of each axis, in elements; it may be negative or 0.
    pub strides: tensor_dims,
    /// Where element `[0, 0, ...]` lies in the storage.
    pub offset_bytes: usize,
    /// The number of elements.
    pub count: usize,
    /// The bytes that they take when packed, as tensor_read() gives them.
    pub size_bytes: usize,
    /// The elements of this type that the whole storage holds.
    pub capacity: usize,
    /// The size of the whole storage.
    pub storage_bytes: usize,
    /// For caches: the same for all views of one storage, and never that of another in this context.
    pub key: u64,
    /// Elements in a block: 32 for the block types, else 1.
    pub block_length: u32,
    /// Bytes in a block, or in an element.
    pub block_bytes: u32,
    /// Who may write the storage.
    pub kind: tensor_kind,
    /// Whether the elements lie packed in row-major order.
    pub contiguous: bool,
    /// Whether the storage is constant or wraps read-only memory.
    pub read_only: bool,
}

/// A contiguous tensor for the current device. It takes no memory until it is used, and reading it
/// before it is written is ::TENSOR_ERROR_UNWRITTEN.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_empty(
    cx: Option<&mut tensor_context>,
    dtype: tensor_dtype,
    shape: tensor_dims,
) -> tensor_t {
    call(cx, &"empty", |engine| engine.empty(to_dtype(dtype)?, shape.shape()?))
}

/// As tensor_empty(), for a chosen device, where its memory is taken at once.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_empty_on(
    cx: Option<&mut tensor_context>,
    device: tensor_device,
    dtype: tensor_dtype,
    shape: tensor_dims,
) -> tensor_t {
    call(cx, &"empty_on", |engine| engine.empty_on(device.get(), to_dtype(dtype)?, shape.shape()?))
}

/// A contiguous tensor with a copy of `data`. Unless `size_bytes` is exactly its size: ::TENSOR_ERROR_SHAPE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_from(
    cx: Option<&mut tensor_context>,
    dtype: tensor_dtype,
    shape: tensor_dims,
    data: *const c_void,
    size_bytes: usize,
) -> tensor_t {
    call(cx, &"from", |engine| {
        let tensor = engine.empty(to_dtype(dtype)?, shape.shape()?)?;
        // SAFETY: the caller passes that many bytes.
        engine.keep_if(tensor, |engine| unsafe {
            engine.copy_packed(tensor, memory(data, size_bytes)?, Access::Write)
        })
    })
}

/// A contiguous copy of another context's tensor. It blocks until the values are on the host.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_import(
    cx: Option<&mut tensor_context>,
    from: Option<&mut tensor_context>,
    x: tensor_t,
) -> tensor_t {
    call(cx, &"import", |engine| match crate::call::Entered::new(from) {
        Ok(mut from) => engine.import(&mut from.inner().engine, x.get()),
        Err(Status::Busy) => Err(error!(Busy, "the source context is in use, or is this one")),
        Err(_) => Err(error!(Argument, "there is no source context")),
    })
}

/// Gives `x` a new shape of any size; it becomes contiguous and unwritten.
///
/// If nothing else uses its storage and the size fits, it keeps its memory on every device. Else it
/// gets a new storage, and other views and recordings keep the old one with its contents. Wrapped
/// memory is ::TENSOR_ERROR_ARGUMENT.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_resize_storage(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    shape: tensor_dims,
) -> tensor_status {
    call(cx, &"resize_storage", |engine| engine.resize(x.get(), shape.shape()?))
}

/// Sets who may write `x`'s storage; other writes are ::TENSOR_ERROR_READ_ONLY. A constant stays constant.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_set_kind(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    kind: tensor_kind,
) -> tensor_status {
    call(cx, &"set_kind", |engine| match kind {
        TENSOR_KIND_READ_WRITE => engine.set_kind(x.get(), Kind::ReadWrite),
        TENSOR_KIND_UNIFORM => engine.set_kind(x.get(), Kind::Uniform),
        TENSOR_KIND_CONSTANT => engine.set_kind(x.get(), Kind::Constant),
        _ => Err(error!(Argument, "{} is no kind", kind)),
    })
}

/// Fills `*descriptor`, which starts as `{0}` or with its `size` set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_describe(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    descriptor: *mut tensor_descriptor,
) -> tensor_status {
    call(cx, &"describe", |engine| {
        let (layout, storage) = (*engine.layout(x.get())?, engine.residency(x.get())?);
        let (block_length, block_bytes) =
            (if layout.dtype.is_block() { BLOCK_LEN } else { 1 }, layout.dtype.size_bytes());
        let value = tensor_descriptor {
            size: 0,
            dtype: layout.dtype as tensor_dtype,
            shape: tensor_dims::of_shape(layout.shape()),
            strides: tensor_dims::of(layout.strides().iter().copied()),
            offset_bytes: layout.offset_bytes,
            count: layout.len(),
            size_bytes: layout.size_bytes(),
            capacity: storage.storage_bytes / block_bytes * block_length,
            storage_bytes: storage.storage_bytes,
            key: storage.key,
            block_length: block_length as u32,
            block_bytes: block_bytes as u32,
            kind: storage.kind as tensor_kind,
            contiguous: layout.is_contiguous(),
            read_only: storage.read_only,
        };
        // SAFETY: the caller passes a descriptor.
        unsafe { write_struct(descriptor, &value) }
    })
}

impl Outcome<Shape> for tensor_dims {
    fn success(shape: Shape) -> Self {
        Self::of_shape(&shape)
    }

    fn failure(_: Status) -> Self {
        Self { rank: -1, ..Self::default() }
    }
}

/// A tensor's shape. On failure its rank is -1 and its sizes are 0.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_shape(cx: Option<&mut tensor_context>, x: tensor_t) -> tensor_dims {
    call(cx, &"shape", |engine| Shape::new(engine.layout(x.get())?.shape()))
}

/// Gives ::TENSOR_ERROR_SHAPE unless `x` has one of `count` shapes, in which ::TENSOR_ANY matches any size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_check_shape(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    shapes: *const tensor_dims,
    count: usize,
) -> tensor_status {
    call(cx, &"check_shape", |engine| {
        // SAFETY: the caller passes that many shapes.
        let shapes = unsafe { array(shapes, count) }?;
        engine.layout(x.get())?.check_shape(shapes.iter().map(tensor_dims::list))
    })
}

/// Gives ::TENSOR_ERROR_DTYPE unless `x` has this element type.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_check_dtype(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    dtype: tensor_dtype,
) -> tensor_status {
    call(cx, &"check_dtype", |engine| {
        let (actual, dtype) = (engine.layout(x.get())?.dtype, to_dtype(dtype)?);
        libtensor_core::ensure!(actual == dtype, DType, "the tensor is {}, not {}", actual, dtype);
        Ok(())
    })
}

/// Writes a tensor's layout as text: `f32[2,3], strides [3,1], offset 0 bytes, contiguous`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_format_layout(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> tensor_status {
    use core::fmt::Write;
    // SAFETY: the caller passes a text buffer.
    call(cx, &"format_layout", |engine| unsafe {
        write_text(text, capacity, length, |out| {
            engine.layout(x.get()).map(|layout| _ = write!(out, "{layout}"))
        })
    })
}

/// Makes the handle stale, and ends its map. The storage goes with its last view or recording; queued
/// work still finishes, and device buffers are recycled. It blocks only where that ends a loan of
/// your memory, or a transfer still uses the host's copy. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_release(cx: Option<&mut tensor_context>, x: tensor_t) -> tensor_status {
    call(cx, &"release", |engine| if x.id == 0 { Ok(()) } else { engine.release(x.get()) })
}

/// Opens a scope, which owns the tensors made until it ends. Scopes nest.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_scope_begin(cx: Option<&mut tensor_context>) -> tensor_status {
    call(cx, &"scope_begin", |engine| engine.scope_begin())
}

/// Ends the innermost scope and releases its tensors, except `count` in `keep`, which pass to the
/// scope around it. If one of those is no tensor, that is the error, and the scope ends all the same.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_scope_end(
    cx: Option<&mut tensor_context>,
    keep: *const tensor_t,
    count: usize,
) -> tensor_status {
    // SAFETY: the caller passes that many handles.
    call(cx, &"scope_end", |engine| engine.scope_end(unsafe { tensor_list(keep, count) }?))
}

/// # Safety
/// As for [`array`].
pub(crate) unsafe fn tensor_list<'a>(first: *const tensor_t, count: usize) -> Result<&'a [TensorId]> {
    // SAFETY: the caller's promise; both types are one u64.
    unsafe { array(first.cast(), count) }
}
