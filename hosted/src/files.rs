//! Tensor files by path: read or mapped, and saved atomically.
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

mod members;
mod npz;
mod shards;

use crate::replace::{failed, replace, unwritten};
use core::ffi::c_void;
use libtensor_core::api::{self, Context, ElementType, Profile, Tensor};
use libtensor_core::engine::{Engine, Owner};
use libtensor_core::formats::{Contents, FileId, Format, Keeper};
use libtensor_core::{Result, ensure, error};
use members::Members;
use std::fs::File;
use std::io::{self, Read, Write};
use std::panic::RefUnwindSafe;
use std::path::Path;
use std::sync::Arc;

/// The most bytes that are taken from a pipe or a device, which may never end.
const MAX_STREAM_BYTES: u64 = 1 << 30;

pub(crate) type Bytes = Box<dyn AsRef<[u8]> + Send + Sync + RefUnwindSafe>;

/// Reads or maps a file.
type Reader<'a> = &'a dyn Fn(File) -> io::Result<Bytes>;

/// A file's contents and path, which last as long as the file is open or a tensor uses them.
struct Source {
    body: Body,
    path: String,
}

enum Body {
    /// A file that core reads.
    Plain(Bytes),
    Container(Members),
}

impl Source {
    fn from_path(engine: &mut Engine<'_>, path: &Path, reader: Reader<'_>) -> Result<Self> {
        let name = path.to_string_lossy().into_owned();
        let bytes =
            File::open(path).and_then(reader).map_err(|error| failed("open", &error).in_file(&name))?;
        if !shards::is_json((*bytes).as_ref()) {
            return Self::from_bytes(bytes, name);
        }
        Ok(Self { body: Body::Container(shards::open(engine, (*bytes).as_ref(), path, reader)?), path: name })
    }

    fn from_bytes(bytes: Bytes, path: String) -> Result<Self> {
        ensure!(
            !shards::is_json((*bytes).as_ref()),
            Format,
            "this is JSON text; an index of shards opens only by its path"
        );
        if !npz::is_zip((*bytes).as_ref()) {
            return Ok(Self { body: Body::Plain(bytes), path });
        }
        Ok(Self {
            body: Body::Container(npz::open(bytes, &path).map_err(|error| error.in_file(&path))?),
            path,
        })
    }

    fn open_in(self, engine: &mut Engine<'_>) -> Result<FileId> {
        let source = Arc::into_raw(Arc::new(self));
        let keeper = Keeper { retain, owner: Owner { release, data: source.cast_mut().cast() } };
        // SAFETY: the `Arc` counts the users of the body and the path, and we are one until it is dropped.
        // A member's data has the size that core's readers gave it.
        unsafe {
            let source = Arc::from_raw(source);
            match &source.body {
                Body::Plain(bytes) => engine.open_kept((**bytes).as_ref(), &source.path, keeper),
                Body::Container(members) => engine.open_container(members, &source.path, keeper),
            }
        }
    }
}

pub(crate) fn read(file: File) -> io::Result<Bytes> {
    let (mut bytes, about) = (Vec::new(), file.metadata()?);
    let most_bytes = MAX_STREAM_BYTES.max(about.len());
    bytes.try_reserve_exact(about.len().try_into().unwrap_or(usize::MAX))?;
    if file.take(most_bytes + 1).read_to_end(&mut bytes)? as u64 > most_bytes {
        return Err(io::Error::other("a stream has at most 1 GiB; save it to a file first"));
    }
    Ok(Box::new(bytes))
}

/// # Safety
/// Nothing changes or cuts the file while the result lives.
pub(crate) unsafe fn mapped(file: File) -> io::Result<Bytes> {
    // SAFETY: the caller's promise.
    if file.metadata()?.is_file() { Ok(Box::new(unsafe { memmap2::Mmap::map(&file) }?)) } else { read(file) }
}

unsafe extern "C" fn retain(source: *mut c_void) {
    // SAFETY: the engine passes the pointer of a live `Arc<Source>`.
    unsafe { Arc::increment_strong_count(source.cast::<Source>()) }
}

unsafe extern "C" fn release(source: *mut c_void) {
    // SAFETY: as in `retain`, and once for each call of it.
    unsafe { Arc::decrement_strong_count(source.cast::<Source>()) }
}

/// Reads a safetensors, .npy or .npz file, or a sharded model by its `model.safetensors.index.json`,
/// telling them apart by their contents.
///
/// The whole file, or every shard, stays in memory while it is open or a tensor uses its bytes.
/// [`map`] saves that copy. A pipe is read to its end, up to 1 GiB.
pub fn open(context: &Context, path: impl AsRef<Path>) -> Result<api::File<'_>> {
    open_source(context, |engine| Source::from_path(engine, path.as_ref(), &read))
}

/// [`open`] without reading the file: it is mapped, as the C API does, and only the pages that are
/// used are ever read.
///
/// # Safety
/// No program changes or cuts the file, or a shard, in place while it is open or a tensor uses its bytes. It may be
/// deleted, or replaced as [`save`] does.
pub unsafe fn map(context: &Context, path: impl AsRef<Path>) -> Result<api::File<'_>> {
    // SAFETY: the caller's promise.
    open_source(context, |engine| Source::from_path(engine, path.as_ref(), &|file| unsafe { mapped(file) }))
}

/// [`open`] for a file in memory, which is dropped once the file is closed and its tensors are gone.
pub fn open_owned(context: &Context, bytes: Vec<u8>) -> Result<api::File<'_>> {
    open_source(context, |_| Source::from_bytes(Box::new(bytes), String::new()))
}

fn open_source(
    context: &Context,
    source: impl FnOnce(&mut Engine<'_>) -> Result<Source>,
) -> Result<api::File<'_>> {
    // SAFETY: the closure only opens a file, whose source may go to any thread.
    unsafe { context.file_from_engine(|engine| source(engine)?.open_in(engine)) }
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

/// Saves a profile as the Trace Event JSON that Perfetto opens, atomically as [`save`] does.
pub fn save_trace(profile: &Profile<'_>, path: impl AsRef<Path>) -> Result<()> {
    let mut trace = String::new();
    // Writing to a string cannot fail.
    _ = profile.format_trace(&mut trace);
    replace(path.as_ref(), &mut |out| out.write_all(trace.as_bytes()).map_err(unwritten))
}

/// [`map`], for the C API.
///
/// # Safety
/// As for [`map`].
#[doc(hidden)]
pub unsafe fn map_in(engine: &mut Engine<'_>, path: &Path) -> Result<FileId> {
    // SAFETY: the caller's promise.
    Source::from_path(engine, path, &|file| unsafe { mapped(file) })?.open_in(engine)
}

/// [`open_owned`] for lent bytes, for the C API. What core can read takes no heap.
#[doc(hidden)]
pub fn open_bytes_in(engine: &mut Engine<'_>, bytes: &'static [u8]) -> Result<FileId> {
    if !npz::is_zip(bytes) && !shards::is_json(bytes) {
        return engine.open_file(bytes);
    }
    Source::from_bytes(Box::new(bytes), String::new())?.open_in(engine)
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

/// [`save`], for the C API.
#[doc(hidden)]
pub fn save_from(engine: &mut Engine<'_>, path: &Path, contents: &Contents<'_>) -> Result<()> {
    replace(path, &mut |out| engine.save(contents, &mut |piece| out.write_all(piece).map_err(unwritten)))
}
