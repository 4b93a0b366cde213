//! Tensor files by path: opened by mapping them, and saved atomically.
//!
//! ```
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.safetensors");
//! let cx = libtensor::context()?;
//! let weight = cx.from_slice(&[2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
//! libtensor::files::save(&cx, &path, &[("weight", &weight.transpose(0, 1)?)], &[("epoch", "3")])?;
//!
//! let file = libtensor::files::open(&cx, &path)?;
//! assert_eq!(file.directory().metadata("epoch")?, "3");
//! assert_eq!(file.load_shaped::<f32>("weight", &[2, 2])?.to_array()?, [1.0, 3.0, 2.0, 4.0]);
//! # Ok::<(), libtensor::Error>(())
//! ```

use core::ffi::c_void;
use libtensor_core::api::{self, Context, ElementType, Tensor};
use libtensor_core::engine::{Engine, Owner};
use libtensor_core::formats::{Contents, FileId, Format, Keeper};
use libtensor_core::{Error, Result, ensure, error};
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;

/// The most bytes that are taken from a pipe or a device, which cannot be mapped.
const MAX_STREAM_BYTES: u64 = 1 << 30;

/// A file's bytes and path, which last as long as the file is open or a tensor uses them.
struct Source {
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
    path: String,
}

unsafe extern "C" fn retain(source: *mut c_void) {
    // SAFETY: the engine passes the pointer of a live `Arc<Source>`.
    unsafe { Arc::increment_strong_count(source.cast::<Source>()) }
}

unsafe extern "C" fn release(source: *mut c_void) {
    // SAFETY: as in `retain`, and once for each call of it.
    unsafe { Arc::decrement_strong_count(source.cast::<Source>()) }
}

/// Opens a safetensors or .npy file, telling the two apart by their contents.
///
/// The file is mapped, so no program may change or cut it in place while it is open or its tensors
/// live. It may be deleted, or replaced as [`save`] does. Where that cannot be known, read it and use
/// [`open_owned`].
pub fn open(context: &Context, path: impl AsRef<Path>) -> Result<api::File<'_>> {
    let path = path.as_ref();
    // SAFETY: the closure only opens a file, whose source may go to any thread.
    unsafe { context.file_from_engine(|engine| open_in(engine, path)) }
}

/// [`open`] for a file in memory, which is dropped once the file is closed and its tensors are gone.
pub fn open_owned(context: &Context, bytes: Vec<u8>) -> Result<api::File<'_>> {
    let source = Source { bytes: Box::new(bytes), path: String::new() };
    // SAFETY: as in `open`.
    unsafe { context.file_from_engine(|engine| open_source(engine, source)) }
}

/// Saves tensors in the format that the path's extension names, `.safetensors` or `.npy`; see
/// [`Context::save_with`]. After a failure or a crash, `path` holds the whole old file or the whole new one.
///
/// A file that is replaced passes on its permissions, and a symbolic link is followed.
pub fn save<T: ElementType>(
    context: &Context,
    path: impl AsRef<Path>,
    tensors: &[(&str, &Tensor<'_, T>)],
    metadata: &[(&str, &str)],
) -> Result<()> {
    let (path, id) = (path.as_ref(), |tensor: &&Tensor<'_, T>| tensor.id());
    let write = |engine: &mut Engine<'_>| {
        Contents::with(format_of(path)?, tensors, id, metadata, |contents| save_from(engine, path, contents))
    };
    // SAFETY: the closure only reads tensors.
    unsafe { context.with_engine(&"save", write) }
}

/// [`open`], for the C API.
#[doc(hidden)]
pub fn open_in(engine: &mut Engine<'_>, path: &Path) -> Result<FileId> {
    let name = path.to_string_lossy().into_owned();
    let bytes = contents_of(path).map_err(|error| failed("open", &error).in_file(&name))?;
    open_source(engine, Source { bytes, path: name })
}

fn open_source(engine: &mut Engine<'_>, source: Source) -> Result<FileId> {
    let source = Arc::into_raw(Arc::new(source));
    let keeper = Keeper { retain, owner: Owner { release, data: source.cast_mut().cast() } };
    // SAFETY: the `Arc` counts the users of the bytes and the path, and we are one until it is dropped.
    unsafe {
        let source = Arc::from_raw(source);
        engine.open_kept((*source.bytes).as_ref(), &source.path, keeper)
    }
}

fn contents_of(path: &Path) -> io::Result<Box<dyn AsRef<[u8]> + Send + Sync>> {
    let file = File::open(path)?;
    if file.metadata()?.is_file() {
        // SAFETY: nothing in this process writes to the mapping; `open` asks the same of others.
        return Ok(Box::new(unsafe { memmap2::Mmap::map(&file) }?));
    }
    let mut bytes = Vec::new();
    if file.take(MAX_STREAM_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_STREAM_BYTES {
        return Err(io::Error::other("a stream has at most 1 GiB; save it to a file first"));
    }
    Ok(Box::new(bytes))
}

/// The format that a path's extension names: `.safetensors` or `.npy`, in any case.
#[doc(hidden)]
pub fn format_of(path: &Path) -> Result<Format> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("safetensors") => Ok(Format::Safetensors),
        Some("npy") => Ok(Format::Npy),
        _ => {
            Err(error!(Argument, "the name must end in .safetensors or .npy")
                .in_file(&path.to_string_lossy()))
        }
    }
}

/// [`save`], for the C API: writes a file beside `path`, flushes it to the disk and renames it.
#[doc(hidden)]
pub fn save_from(engine: &mut Engine<'_>, path: &Path, contents: &Contents<'_>) -> Result<()> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    replace(&target, &mut |out| engine.save(contents, &mut |piece| out.write_all(piece).map_err(unwritten)))
        .map_err(|error| error.in_file(&path.to_string_lossy()))
}

fn replace(path: &Path, write: &mut dyn FnMut(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    let old = fs::metadata(path).ok();
    ensure!(old.as_ref().is_none_or(fs::Metadata::is_file), Io, "only a regular file can be replaced");
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let new = tempfile::Builder::new().make_in(folder, |path| File::create_new(path)).map_err(unwritten)?;
    if let Some(old) = old {
        // Some file systems have no permissions to set.
        _ = new.as_file().set_permissions(old.permissions());
    }
    let mut out = BufWriter::with_capacity(1 << 16, new.as_file());
    write(&mut out)?;
    out.into_inner().map_err(io::IntoInnerError::into_error).and_then(File::sync_all).map_err(unwritten)?;
    new.persist(path).map_err(|failure| unwritten(failure.error))?;
    // The file is in place by now; this only hastens the rename to the disk.
    _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

fn unwritten(error: io::Error) -> Error {
    failed("write", &error)
}

#[cold]
fn failed(verb: &str, error: &io::Error) -> Error {
    error!(Io, "cannot {} the file: {}", verb, error.to_string().as_str())
}
