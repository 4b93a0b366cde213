//! Reading files.
//!
//! An open file is a list of *rows*, one for each tensor, in the order of its header. A safetensors
//! file also has rows of metadata; an .npy file has one tensor, whose name is empty. An .npz
//! archive has NumPy's names. A sharded model has the rows of its index, and the metadata of its shards.
//!
//! @code{.c}
//! tensor_file file = tensor_file_open(cx, "model.safetensors");
//! tensor_t weight = tensor_load_shaped(cx, file, "fc.weight", TENSOR_DIMS(1000, 512));
//! tensor_file_close(cx, file);  // the tensor stays valid
//! @endcode

use crate::call::{Outcome, call};
use crate::errors::tensor_status;
use crate::pointers::{array, optional_string, store, string, write_struct, write_text};
use crate::types::{tensor_context, tensor_dims, tensor_dtype, tensor_t};
use core::ffi::{c_char, c_void};
use libtensor_core::formats::{FileId, Format, Text};
use libtensor_core::{Result, Status};

/// An open file.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tensor_file {
    /// 0 for null.
    pub id: u64,
}

impl Outcome<FileId> for tensor_file {
    fn success(file: FileId) -> Self {
        Self { id: file.0 }
    }

    fn failure(_: Status) -> Self {
        Self { id: 0 }
    }
}

/// A file format. Only ::TENSOR_SAFETENSORS and ::TENSOR_NPY can be saved, or read on bare metal.
pub type tensor_file_format = u32;

/// Any number of named tensors, and metadata.
pub const TENSOR_SAFETENSORS: tensor_file_format = 1;
/// NumPy's .npy: one tensor, without its name, and no metadata.
pub const TENSOR_NPY: tensor_file_format = 2;
/// NumPy's .npz: a zip archive of named .npy files, stored or deflated.
pub const TENSOR_NPZ: tensor_file_format = 3;
/// Safetensors files that an index names, such as `model.safetensors.index.json`.
pub const TENSOR_SHARDED: tensor_file_format = 4;

/// What an open file holds. A row that is not below its count is ::TENSOR_ERROR_ARGUMENT.
#[repr(C)]
pub struct tensor_file_info {
    /// `sizeof(tensor_file_info)`, or 0; the caller sets it.
    pub size: u32,
    /// The format.
    pub format: tensor_file_format,
    /// The rows of tensors.
    pub tensor_count: usize,
    /// The rows of metadata.
    pub metadata_count: usize,
}

/// What a file says of one tensor.
#[repr(C)]
pub struct tensor_file_entry {
    /// `sizeof(tensor_file_entry)`, or 0; the caller sets it.
    pub size: u32,
    /// The element type, or 0 for one that this library lacks.
    pub dtype: tensor_dtype,
    /// The size of each axis.
    pub shape: tensor_dims,
    /// The bytes that the elements take; 0 for a type that this library lacks in an .npz archive.
    pub size_bytes: usize,
    /// The element type as the file spells it, such as `F8_E4M3` or `<f4`.
    pub type_name: [c_char; 24],
}

/// Opens a file of any ::tensor_file_format, telling them apart by their contents, and checks its whole
/// header; it blocks meanwhile. It takes one of `limits.objects`, and three words of the pool for each row.
///
/// For a sharded model, pass the index's path. Every shard is opened, and must be in the index's folder or
/// below it; symbolic links are followed. An .npz archive may inflate to 1 GiB or to 100 times its size,
/// whichever is more. The rows of these two are on the heap.
///
/// The file is mapped until it is closed and the tensors that use it are released. Meanwhile it may be
/// deleted, or replaced as tensor_save() does, but must not be changed or cut in place. A pipe is read
/// to its end, up to 1 GiB.
///
/// Errors, which name the file: ::TENSOR_ERROR_IO; ::TENSOR_ERROR_FORMAT if it is damaged or of another
/// kind; ::TENSOR_ERROR_LIMIT above 100 MB of header, a million rows or 32 levels of nesting; for an
/// .npy file, ::TENSOR_ERROR_DTYPE and ::TENSOR_ERROR_SHAPE. On bare metal: ::TENSOR_ERROR_UNSUPPORTED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_file_open(
    cx: Option<&mut tensor_context>,
    path: *const c_char,
) -> tensor_file {
    // SAFETY: the caller passes a string, and leaves the file unchanged.
    call(cx, &"file_open", |engine| unsafe { crate::paths::open(engine, path) })
}

/// tensor_file_open() for a file in memory, at any alignment. The bytes must stay unchanged until the
/// file is closed, and the tensors loaded from it and the recordings that use those are released.
/// The index of a sharded model needs its path.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_file_open_bytes(
    cx: Option<&mut tensor_context>,
    data: *const c_void,
    size_bytes: usize,
) -> tensor_file {
    call(cx, &"file_open_bytes", |engine| {
        // SAFETY: the caller lends the bytes while the file or its tensors last, and only those hold them.
        crate::paths::open_bytes(engine, unsafe { array(data.cast(), size_bytes) }?)
    })
}

/// tensor_file_open_bytes() for safetensors alone, so that a firmware links no .npy reader. Align the
/// file to 8 bytes, and its tensors stay in flash.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_file_open_safetensors(
    cx: Option<&mut tensor_context>,
    data: *const c_void,
    size_bytes: usize,
) -> tensor_file {
    call(cx, &"file_open_safetensors", |engine| {
        // SAFETY: the caller lends the bytes while the file or its tensors last, and only those hold them.
        engine.open_safetensors(unsafe { array(data.cast(), size_bytes) }?)
    })
}

/// Closes a file. The tensors that were loaded from it stay valid. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_file_close(cx: Option<&mut tensor_context>, file: tensor_file) -> tensor_status {
    call(cx, &"file_close", |engine| if file.id == 0 { Ok(()) } else { engine.close_file(FileId(file.id)) })
}

/// A constant tensor with the values that a file has under `name`. Null is the empty name, an .npy file's.
///
/// Aligned little-endian data is used in place; other data is copied. Fortran-order data gives a strided
/// view. Nothing moves to a device before an op needs it. tensor_copy() gives one that can be written.
///
/// Errors, which name the file and the tensor: ::TENSOR_ERROR_NOT_FOUND, ::TENSOR_ERROR_DTYPE for a type
/// that this library lacks, ::TENSOR_ERROR_SHAPE for a rank above 6, ::TENSOR_ERROR_FORMAT for a
/// damaged array of an .npz archive, whose CRC each load checks. The file's other tensors still load.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_load(
    cx: Option<&mut tensor_context>,
    file: tensor_file,
    name: *const c_char,
) -> tensor_t {
    // SAFETY: the caller passes a string or null.
    call(cx, &"load", |engine| engine.load_named(FileId(file.id), unsafe { optional_string(name) }?, None))
}

/// tensor_load() of a tensor that must have exactly `shape`. If not: ::TENSOR_ERROR_SHAPE, with both shapes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_load_shaped(
    cx: Option<&mut tensor_context>,
    file: tensor_file,
    name: *const c_char,
    shape: tensor_dims,
) -> tensor_t {
    call(cx, &"load_shaped", |engine| {
        // SAFETY: the caller passes a string or null.
        engine.load_named(FileId(file.id), unsafe { optional_string(name) }?, Some(shape.shape()?))
    })
}

/// tensor_load() by row.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_load_row(
    cx: Option<&mut tensor_context>,
    file: tensor_file,
    row: usize,
) -> tensor_t {
    call(cx, &"load_row", |engine| engine.load_row(FileId(file.id), row, None, None))
}

/// Fills `*info`, which starts as `{0}` or with its `size` set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_file_describe(
    cx: Option<&mut tensor_context>,
    file: tensor_file,
    info: *mut tensor_file_info,
) -> tensor_status {
    call(cx, &"file_describe", |engine| {
        let directory = engine.directory(FileId(file.id))?;
        let format = match directory.format() {
            Format::Npy => TENSOR_NPY,
            Format::Npz => TENSOR_NPZ,
            Format::Sharded => TENSOR_SHARDED,
            _ => TENSOR_SAFETENSORS,
        };
        let (tensor_count, metadata_count) = (directory.len(), directory.metadata_len());
        // SAFETY: the caller passes the struct.
        unsafe { write_struct(info, &tensor_file_info { size: 0, format, tensor_count, metadata_count }) }
    })
}

/// Sets `*row` to that of the tensor called `name`. If there is none: ::TENSOR_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_file_find(
    cx: Option<&mut tensor_context>,
    file: tensor_file,
    name: *const c_char,
    row: *mut usize,
) -> tensor_status {
    // SAFETY: the caller passes a string or null, and a place for the result.
    call(cx, &"file_find", |engine| unsafe {
        store(row, engine.directory(FileId(file.id))?.find(optional_string(name)?)?)
    })
}

/// Writes the name of a row's tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_file_name(
    cx: Option<&mut tensor_context>,
    file: tensor_file,
    row: usize,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> tensor_status {
    // SAFETY: the caller passes a text buffer.
    call(cx, &"file_name", |engine| unsafe {
        copy_text(engine.directory(FileId(file.id))?.name(row)?, text, capacity, length)
    })
}

/// Fills `*entry`, which starts as `{0}` or with its `size` set. For a rank above 6: ::TENSOR_ERROR_SHAPE.
/// It also fails for an array of an .npz archive that is structured, or whose header cannot be read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_file_describe_row(
    cx: Option<&mut tensor_context>,
    file: tensor_file,
    row: usize,
    entry: *mut tensor_file_entry,
) -> tensor_status {
    call(cx, &"file_describe_row", |engine| {
        let found = engine.directory(FileId(file.id))?.entry(row)?;
        let (dtype, shape) =
            (found.dtype.map_or(0, |dtype| dtype as u32), tensor_dims::of_shape(&found.shape));
        let mut value =
            tensor_file_entry { size: 0, dtype, shape, size_bytes: found.size_bytes(), type_name: [0; _] };
        // SAFETY: the text goes into our own field, and the caller passes the struct.
        unsafe {
            copy_text(found.type_name, value.type_name.as_mut_ptr(), value.type_name.len(), &mut 0)?;
            write_struct(entry, &value)
        }
    })
}

/// Writes the key of a row of metadata.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_file_metadata_key(
    cx: Option<&mut tensor_context>,
    file: tensor_file,
    row: usize,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> tensor_status {
    // SAFETY: the caller passes a text buffer.
    call(cx, &"file_metadata_key", |engine| unsafe {
        copy_text(engine.directory(FileId(file.id))?.metadata_key(row)?, text, capacity, length)
    })
}

/// Writes the value that the metadata has for `key`. If there is none: ::TENSOR_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_file_metadata(
    cx: Option<&mut tensor_context>,
    file: tensor_file,
    key: *const c_char,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> tensor_status {
    // SAFETY: the caller passes a string and a text buffer.
    call(cx, &"file_metadata", |engine| unsafe {
        copy_text(engine.directory(FileId(file.id))?.metadata(string(key)?)?, text, capacity, length)
    })
}

/// # Safety
/// As for [`write_text`].
unsafe fn copy_text(from: Text<'_>, text: *mut c_char, capacity: usize, length: *mut usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        write_text(text, capacity, length, |out| {
            from.for_each_piece(&mut |piece| out.push(piece.as_bytes()));
            Ok(())
        })
    }
}
