//! Writing files.
//!
//! @code{.c}
//! tensor_named tensors[] = {{"weight", weight}, {"bias", bias}};
//! tensor_save(cx, "model.safetensors", &(tensor_contents){.tensors = tensors, .tensor_count = 2});
//! @endcode
//!
//! Each view is written in row-major order, and aligned so that it loads in place. A save blocks until
//! the tensors' bytes have reached the host. Before it writes anything, it refuses a name or key that
//! comes twice (::TENSOR_ERROR_FORMAT), and a type that the format lacks (::TENSOR_ERROR_DTYPE): the
//! block types, and bf16 in .npy. `contents` is never null, and for .npy has one tensor and no metadata.

use crate::call::call;
use crate::errors::tensor_status;
use crate::files::{TENSOR_NPY, TENSOR_SAFETENSORS, tensor_file_format};
use crate::pointers::{array, memory, optional_string, read_struct, span, store, string};
use crate::types::{tensor_context, tensor_t};
use core::ffi::{c_char, c_void};
use libtensor_core::formats::{Contents, Format, Named};
use libtensor_core::{Result, ensure, error};

/// A tensor to save.
#[repr(C)]
pub struct tensor_named {
    /// Any text but `__metadata__`. Null is the empty name.
    pub name: *const c_char,
    /// Any view.
    pub tensor: tensor_t,
}

/// A row of metadata to save.
#[repr(C)]
pub struct tensor_key_value {
    /// Any text.
    pub key: *const c_char,
    /// Any text.
    pub value: *const c_char,
}

/// What goes into a file.
#[repr(C)]
pub struct tensor_contents {
    /// `sizeof(tensor_contents)`, or 0.
    pub size: u32,
    /// Default: the one that the path's extension names, and without a path, safetensors.
    pub format: tensor_file_format,
    /// The tensors, in the order that the file is to list them.
    pub tensors: *const tensor_named,
    /// How many there are.
    pub tensor_count: usize,
    /// The metadata.
    pub metadata: *const tensor_key_value,
    /// How many rows it has.
    pub metadata_count: usize,
}

/// Takes the next bytes of a file, and returns 0; anything else ends the save with ::TENSOR_ERROR_IO.
pub type tensor_write_fn =
    Option<unsafe extern "C" fn(user: *mut c_void, data: *const c_void, size_bytes: usize) -> i32>;

/// Calls `f` with the contents, and with whether their format is the default.
///
/// # Safety
/// `contents` is null or valid, with its arrays and their strings, and none of them changes meanwhile.
unsafe fn decode(
    contents: *const tensor_contents,
    f: impl FnOnce(Contents<'_>, bool) -> Result<()>,
) -> Result<()> {
    span(contents, 1)?;
    // SAFETY: the caller's promise.
    unsafe {
        let given = read_struct(contents)?;
        let format = match given.format {
            0 | TENSOR_SAFETENSORS => Format::Safetensors,
            TENSOR_NPY => Format::Npy,
            other => return Err(error!(Argument, "{} is no file format that can be saved", other)),
        };
        let (tensors, metadata) =
            (array(given.tensors, given.tensor_count)?, array(given.metadata, given.metadata_count)?);
        let no_row = || error!(Argument, "there is no such row");
        let tensor = |row| {
            tensors
                .get(row)
                .ok_or_else(no_row)
                .and_then(|item: &tensor_named| Ok((optional_string(item.name)?, item.tensor.get())))
        };
        let pair = |row| {
            metadata
                .get(row)
                .ok_or_else(no_row)
                .and_then(|item: &tensor_key_value| Ok((string(item.key)?, string(item.value)?)))
        };
        let (tensors, metadata) =
            (Named { len: tensors.len(), get: &tensor }, Named { len: metadata.len(), get: &pair });
        f(Contents { format, tensors, metadata }, given.format == 0)
    }
}

/// Saves a file atomically: after a failure or a crash, `path` holds the whole old file or the whole
/// new one. It blocks until the file is on the disk. A file that is replaced passes on its permissions
/// and may still be open, and a symbolic link is followed.
///
/// Errors: ::TENSOR_ERROR_IO; ::TENSOR_ERROR_ARGUMENT if no format is given and the path ends in neither
/// `.safetensors` nor `.npy`. On bare metal: ::TENSOR_ERROR_UNSUPPORTED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_save(
    cx: Option<&mut tensor_context>,
    path: *const c_char,
    contents: *const tensor_contents,
) -> tensor_status {
    // SAFETY: the caller passes a string and the contents.
    call(cx, &"save", |engine| unsafe {
        decode(contents, |contents, by_extension| crate::paths::save(engine, path, contents, by_extension))
    })
}

/// Saves a file into `data`, which no tensor may be using, and sets `*size_bytes` to the file's size. If
/// `data` is null it only does the latter. If `capacity` is too small: ::TENSOR_ERROR_LIMIT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_save_bytes(
    cx: Option<&mut tensor_context>,
    contents: *const tensor_contents,
    data: *mut c_void,
    capacity: usize,
    size_bytes: *mut usize,
) -> tensor_status {
    // SAFETY: the caller passes the contents, a buffer of its own or null, and a place for the result.
    call(cx, &"save_bytes", |engine| unsafe {
        span(size_bytes, 1)?;
        decode(contents, |contents, _| match data.is_null() {
            true => store(size_bytes, engine.saved_bytes(&contents)?),
            false => store(size_bytes, engine.save_into(&contents, memory(data, capacity)?.as_mut())?),
        })
    })
}

/// Saves a file by passing its bytes in order to `write`, with `user`, in pieces of any size but 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_save_with(
    cx: Option<&mut tensor_context>,
    contents: *const tensor_contents,
    write: tensor_write_fn,
    user: *mut c_void,
) -> tensor_status {
    /// Headers and strided views come a few bytes at a time, and are gathered up to this size.
    const BATCH_BYTES: usize = libtensor_core::capacities::WRITE_BATCH_BYTES;
    call(cx, &"save_with", |engine| {
        let write = write.ok_or_else(|| error!(Argument, "the callback is null"))?;
        let pass = |piece: &[u8]| {
            if piece.is_empty() {
                return Ok(());
            }
            // SAFETY: the caller passes a callback that takes `user`.
            let code = unsafe { write(user, piece.as_ptr().cast(), piece.len()) };
            ensure!(code == 0, Io, "the callback returned {}", code);
            Ok(())
        };
        let mut batch = heapless::Vec::<u8, BATCH_BYTES>::new();
        let mut sink = |piece: &[u8]| {
            if piece.len() > BATCH_BYTES - batch.len() {
                pass(&batch)?;
                batch.clear();
            }
            batch.extend_from_slice(piece).or_else(|_| pass(piece))
        };
        // SAFETY: the caller passes the contents.
        unsafe { decode(contents, |contents, _| engine.save(&contents, &mut sink)) }?;
        pass(&batch)
    })
}
