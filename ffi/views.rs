//! Views and arenas.
//!
//! A view is a new tensor on the same storage: it copies nothing and waits for nothing, writes
//! through it are seen by every other view, and it keeps the storage alive. An axis or index out of
//! range is ::TENSOR_ERROR_ARGUMENT, and sizes that do not fit are ::TENSOR_ERROR_SHAPE.

use crate::call::call;
use crate::errors::tensor_status;
use crate::pointers::{borrow_struct, span, store};
use crate::types::{tensor_context, tensor_dims, tensor_dtype, tensor_t, to_dtype};
use core::mem::MaybeUninit;
use libtensor_core::recording::Lifetime;
use libtensor_core::{DType, Layout, Result};

/// In tensor_reshape(): the size that makes the number of elements come out.
pub const TENSOR_INFER: isize = -1;
/// In tensor_reshape(): the size that this axis has now.
pub const TENSOR_KEEP: isize = -2;

const _: () =
    assert!(TENSOR_INFER == libtensor_core::engine::INFER && TENSOR_KEEP == libtensor_core::engine::KEEP);

/// A layout of the caller's making.
#[repr(C)]
pub struct tensor_layout {
    /// `sizeof(tensor_layout)`, or 0.
    pub size: u32,
    /// The element type. It has no default.
    pub dtype: tensor_dtype,
    /// The size of each axis.
    pub shape: tensor_dims,
    /// The stride of each axis, in elements. Default: contiguous.
    pub strides: tensor_dims,
    /// Where element `[0, 0, ...]` lies, from the start of the memory; a multiple of the element's size.
    pub offset_bytes: usize,
}

impl tensor_layout {
    /// # Safety
    /// `from` is null or points at a layout.
    pub(crate) unsafe fn read(from: *const Self) -> Result<Layout> {
        let mut layout = Layout::scalar(DType::U8, 0);
        // SAFETY: the caller's promise.
        unsafe { Self::read_into(from, &mut layout) }.map(|()| layout)
    }

    /// # Safety
    /// As for [`read`](Self::read). `layout` has rank 0.
    unsafe fn read_into(from: *const Self, layout: &mut Layout) -> Result<()> {
        let mut room = MaybeUninit::uninit();
        // SAFETY: the caller's promise.
        let given = unsafe { borrow_struct(from, &mut room) }?;
        (layout.dtype, layout.offset_bytes) = (to_dtype(given.dtype)?, given.offset_bytes);
        let shape = given.shape.shape()?;
        match given.strides.list()? {
            [] => layout.set_contiguous(shape),
            strides => layout.set_strided(shape, strides),
        }
    }
}

/// One block for tensor_plan_arena().
#[repr(C)]
pub struct tensor_lifetime {
    /// Its size.
    pub size_bytes: usize,
    /// The step that writes it.
    pub first: u32,
    /// The last step that reads it.
    pub last: u32,
    /// Where the planner put it.
    pub offset_bytes: usize,
}

/// Another handle to the same view.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_alias(cx: Option<&mut tensor_context>, x: tensor_t) -> tensor_t {
    call(cx, &"alias", |engine| engine.view(x.get(), |layout| Ok(*layout)))
}

/// The same elements in row-major order, under another shape. A size may be ::TENSOR_KEEP, and one
/// ::TENSOR_INFER. Where strides cannot express it, as after a transpose, it fails: see tensor_reshape_or_copy().
#[unsafe(no_mangle)]
pub extern "C" fn tensor_reshape(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    shape: tensor_dims,
) -> tensor_t {
    call(cx, &"reshape", |engine| engine.reshape(x.get(), shape.list()?))
}

/// Sets `*possible` to whether tensor_reshape() would succeed. Asking fails no recording, unless no
/// copy could have that shape either.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_can_reshape(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    shape: tensor_dims,
    possible: *mut bool,
) -> tensor_status {
    // SAFETY: the caller passes a place for the result.
    call(cx, &"can_reshape", |engine| unsafe { store(possible, engine.can_reshape(x.get(), shape.list()?)?) })
}

/// NumPy's `reshape`: tensor_reshape() where that succeeds, and else of a tensor_copy() of `x`. Use it for
/// reading, since a write reaches `x` only in the first case. In a recording, the copy can fuse away.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_reshape_or_copy(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    shape: tensor_dims,
) -> tensor_t {
    call(cx, &"reshape_or_copy", |engine| engine.reshape_or_copy(x.get(), shape.list()?))
}

/// Python's `start:stop:step` on one axis. Negative bounds count from the end, and bounds past either
/// end are clamped, so `PTRDIFF_MAX` and `PTRDIFF_MIN` leave an end open. The step may be negative.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_slice(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    axis: isize,
    start: isize,
    stop: isize,
    step: isize,
) -> tensor_t {
    call(cx, &"slice", |engine| engine.slice(x.get(), axis, start, stop, step))
}

/// One index of an axis, without that axis. Writing to `tensor_select(cx, x, 0, n)` loads batch entry `n`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_select(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    axis: isize,
    index: isize,
) -> tensor_t {
    call(cx, &"select", |engine| engine.select(x.get(), axis, index))
}

/// The axes reordered: axis `k` of the view is axis `order.at[k]` of `x`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_permute(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    order: tensor_dims,
) -> tensor_t {
    call(cx, &"permute", |engine| engine.permute(x.get(), order.list()?))
}

/// Two axes swapped.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_transpose(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    axis_a: isize,
    axis_b: isize,
) -> tensor_t {
    call(cx, &"transpose", |engine| engine.transpose(x.get(), axis_a, axis_b))
}

/// One axis reversed.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_flip(cx: Option<&mut tensor_context>, x: tensor_t, axis: isize) -> tensor_t {
    call(cx, &"flip", |engine| engine.flip(x.get(), axis))
}

/// Frames of `size` elements that begin `step` apart along an axis, as PyTorch's `unfold`. The axis counts the whole
/// frames, and a new last axis runs along each: `[n]` becomes `[(n-size)/step+1,size]`. Frames that overlap cannot be
/// written.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_unfold(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    axis: isize,
    size: usize,
    step: usize,
) -> tensor_t {
    call(cx, &"unfold", |engine| engine.view(x.get(), |layout| layout.unfold(axis, size, step)))
}

/// `x` stretched to a shape, by NumPy's rules. A view that repeats elements cannot be written.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_broadcast(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    shape: tensor_dims,
) -> tensor_t {
    call(cx, &"broadcast", |engine| engine.view(x.get(), |layout| layout.broadcast_to(shape.shape()?)))
}

/// `x` without an axis of size 1.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_squeeze(cx: Option<&mut tensor_context>, x: tensor_t, axis: isize) -> tensor_t {
    call(cx, &"squeeze", |engine| engine.squeeze(x.get(), axis))
}

/// `x` with a new axis of size 1, which becomes axis `axis`.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_unsqueeze(cx: Option<&mut tensor_context>, x: tensor_t, axis: isize) -> tensor_t {
    call(cx, &"unsqueeze", |engine| engine.unsqueeze(x.get(), axis))
}

/// Any view of `x`'s storage: of any type, with any strides, at any offset from the storage's start.
/// One that reaches outside the storage is ::TENSOR_ERROR_ARGUMENT.
///
/// This makes an *arena* of a tensor: `tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(n))` with typed views in it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_view(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    layout: *const tensor_layout,
) -> tensor_t {
    // SAFETY: the caller passes a layout.
    let read = |view: &mut Layout| unsafe { tensor_layout::read_into(layout, view) };
    call(cx, &"view", |engine| engine.view_anew(x.get(), read))
}

/// Packs `count` blocks by lifetime: sets each `offset_bytes` to a multiple of `align_bytes` (a power of
/// two), such that blocks alive at the same step lie apart, and sets `*arena_bytes` to the size needed.
/// Meanwhile it takes up to 72 bytes of the pool for each block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_plan_arena(
    cx: Option<&mut tensor_context>,
    blocks: *mut tensor_lifetime,
    count: usize,
    align_bytes: usize,
    arena_bytes: *mut usize,
) -> tensor_status {
    // SAFETY: the caller passes that many blocks, which are laid out as `Lifetime`, and a place for the result.
    call(cx, &"plan_arena", |engine| unsafe {
        span(arena_bytes, 1)?;
        store(arena_bytes, engine.plan_arena(span(blocks.cast::<Lifetime>(), count)?.as_mut(), align_bytes)?)
    })
}
