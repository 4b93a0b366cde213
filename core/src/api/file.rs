//! Tensor files in memory: opening them, loading from them, and saving.

#![allow(unsafe_code)]

use super::{Context, ElementType, Tensor};
use crate::engine::Engine;
use crate::formats::{Contents, Directory, FileId, Format};
use crate::{Result, ensure};
use core::mem::MaybeUninit;

/// An open file of any [`Format`]. Dropping it closes it; the tensors loaded from it stay valid.
///
/// Loaded tensors are constant. Aligned little-endian data is used in place, and other data is copied.
pub struct File<'c> {
    context: &'c Context,
    id: FileId,
    /// Always there. It lasts until the file is closed, so it goes out only as long as `self` is borrowed,
    /// and the wrapper keeps the compiler from assuming that it outlasts a `drop(file)`.
    directory: MaybeUninit<Directory<'c>>,
}

impl Context {
    /// Opens the safetensors or .npy file that `bytes` hold, telling the two apart by their contents.
    ///
    /// The bytes are static because a device may go on reading them if a tensor is leaked. An .npz
    /// archive takes a heap: open its bytes with the hosted crate's `files::open_owned`.
    pub fn open_bytes(&self, bytes: &'static [u8]) -> Result<File<'_>> {
        // SAFETY: the closure only opens a file.
        unsafe { self.file_from_engine(|engine| engine.open_file(bytes)) }
    }

    /// [`open_bytes`](Self::open_bytes) for safetensors alone, so that a firmware links no other reader.
    pub fn open_safetensors(&self, bytes: &'static [u8]) -> Result<File<'_>> {
        // SAFETY: the closure only opens a file.
        unsafe { self.file_from_engine(|engine| engine.open_safetensors(bytes)) }
    }

    /// [`with_engine`](Self::with_engine), for an `f` that opens a file, which the result then owns.
    ///
    /// # Safety
    /// As for [`with_engine`](Self::with_engine), and nothing else owns the handle.
    #[doc(hidden)]
    pub unsafe fn file_from_engine(
        &self,
        f: impl FnOnce(&mut Engine<'static>) -> Result<FileId>,
    ) -> Result<File<'_>> {
        self.call(&"file_open", |engine| {
            let id = f(engine)?;
            // SAFETY: an open file neither moves nor changes, and only dropping the result closes it.
            let directory =
                unsafe { core::mem::transmute::<Directory<'_>, Directory<'_>>(engine.directory(id)?) };
            Ok(File { context: self, id, directory: MaybeUninit::new(directory) })
        })
    }

    /// Passes a file's bytes to `sink` in order, in pieces of any size. Each view is written in
    /// row-major order. An .npy file takes one tensor, drops its name, and has no metadata.
    ///
    /// It waits for the values. If `sink` returns false, it stops and fails as [`Io`](crate::Status::Io).
    pub fn save_with<T: ElementType>(
        &self,
        format: Format,
        tensors: &[(&str, &Tensor<'_, T>)],
        metadata: &[(&str, &str)],
        mut sink: impl FnMut(&[u8]) -> bool,
    ) -> Result<()> {
        let sink = &mut |piece: &[u8]| {
            ensure!(sink(piece), Io, "the sink refused the bytes");
            Ok(())
        };
        self.saving(format, tensors, metadata, |engine, contents| engine.save(contents, sink))
    }

    /// [`save_with`](Self::save_with) into the start of `buffer`. Returns the file's size. A buffer
    /// that is too small is [`Limit`](crate::Status::Limit), and is left as it was.
    pub fn save_bytes<T: ElementType>(
        &self,
        format: Format,
        tensors: &[(&str, &Tensor<'_, T>)],
        metadata: &[(&str, &str)],
        buffer: &mut [u8],
    ) -> Result<usize> {
        self.saving(format, tensors, metadata, |engine, contents| engine.save_into(contents, buffer))
    }

    /// The size of the file that a save would write. It reads no values.
    pub fn file_size_bytes<T: ElementType>(
        &self,
        format: Format,
        tensors: &[(&str, &Tensor<'_, T>)],
        metadata: &[(&str, &str)],
    ) -> Result<usize> {
        self.saving(format, tensors, metadata, |engine, contents| engine.saved_bytes(contents))
    }

    fn saving<T: ElementType, R>(
        &self,
        format: Format,
        tensors: &[(&str, &Tensor<'_, T>)],
        metadata: &[(&str, &str)],
        f: impl FnOnce(&mut Engine<'static>, &Contents<'_>) -> Result<R>,
    ) -> Result<R> {
        let id = |tensor: &&Tensor<'_, T>| tensor.id();
        self.call(&"save", |engine| {
            Contents::with(format, tensors, id, metadata, |contents| f(engine, contents))
        })
    }
}

impl<'c> File<'c> {
    /// What the file holds: names, types, shapes and metadata.
    pub fn directory(&self) -> Directory<'_> {
        // SAFETY: `file_from_engine` set it, and the file is open while `self` is borrowed.
        unsafe { self.directory.assume_init() }
    }

    /// The tensor with this name; an .npy file's has the empty name. Unless `T` is
    /// [`Dyn`](super::Dyn), the file must have it in that type.
    pub fn load<T: ElementType>(&self, name: &str) -> Result<Tensor<'c, T>> {
        self.load_checked(self.directory().find(name), None)
    }

    /// [`load`](Self::load) of a tensor that must have exactly this shape.
    pub fn load_shaped<T: ElementType>(&self, name: &str, shape: &[usize]) -> Result<Tensor<'c, T>> {
        self.load_checked(self.directory().find(name), Some(shape))
    }

    /// [`load`](Self::load) by row of the [`directory`](Self::directory).
    pub fn load_row<T: ElementType>(&self, row: usize) -> Result<Tensor<'c, T>> {
        self.load_checked(Ok(row), None)
    }

    fn load_checked<T: ElementType>(
        &self,
        row: Result<usize>,
        shape: Option<&[usize]>,
    ) -> Result<Tensor<'c, T>> {
        self.context.make(&"load", |engine| engine.load_row(self.id, row?, T::REQUIRED, shape))
    }
}

impl Drop for File<'_> {
    fn drop(&mut self) {
        let _ = self.context.call(&"file_close", |engine| engine.close_file(self.id));
    }
}

impl core::fmt::Debug for File<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("File").field("tensors", &self.directory().len()).finish_non_exhaustive()
    }
}
