//! Opening and closing files, whose bytes are held past a borrow in between.

#![allow(unsafe_code)]

use super::container::{Container, HOSTED, Hosted};
use super::index::Slot;
use super::safetensors::{Parts, Safetensors};
use super::{Entry, npy, sniff};
use crate::engine::{Engine, HandleKind, Owner};
use crate::{Result, error};
use core::any::Any;
use core::ffi::c_void;
use core::ptr::NonNull;

/// Names an open file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct FileId(pub u64);

/// Counts the users of a file's bytes: the open file, and each tensor that uses them in place.
#[derive(Clone, Copy)]
pub struct Keeper {
    /// Adds a user. It gets the owner's `data`.
    pub retain: unsafe extern "C" fn(*mut c_void),
    /// Takes one away.
    pub owner: Owner,
}

impl Keeper {
    /// Adds a user, which the result takes away again.
    ///
    /// # Safety
    /// The keeper has a user.
    pub(super) unsafe fn retain(self) -> Owner {
        // SAFETY: the caller's promise.
        unsafe { (self.retain)(self.owner.data) };
        self.owner
    }

    /// # Safety
    /// It matches one call of [`retain`](Self::retain), whose user is done with the bytes.
    pub(super) unsafe fn release(self) {
        // SAFETY: the caller's promise.
        unsafe { (self.owner.release)(self.owner.data) }
    }
}

pub(super) enum Listing<'a> {
    Safetensors(Safetensors<'a>),
    Npy(Entry<'a>),
    Container(&'a dyn Container, Hosted),
}

/// Its borrows last until it is closed, not for good; they go out only as long as the engine is borrowed.
pub(super) struct OpenFile {
    pub listing: Listing<'static>,
    pub path: &'static str,
    index: Option<NonNull<Slot>>,
    pub keeper: Option<Keeper>,
}

impl<'m> Engine<'m> {
    /// Opens the safetensors or .npy file that `bytes` hold, telling the two apart by their contents.
    pub fn open_file(&mut self, bytes: &'m [u8]) -> Result<FileId> {
        // SAFETY: the bytes outlive the engine.
        unsafe { self.open_any(bytes.into(), "", None) }
    }

    /// [`open_file`](Self::open_file) for safetensors alone, so that a firmware links no other reader.
    pub fn open_safetensors(&mut self, bytes: &'m [u8]) -> Result<FileId> {
        // SAFETY: the bytes outlive the engine.
        unsafe { self.index_safetensors(bytes.into(), "", None) }
    }

    /// [`open_file`](Self::open_file) for bytes that a keeper holds, such as a mapping. On success
    /// the file is one more of the keeper's users. `path` goes into the messages of errors.
    ///
    /// # Safety
    /// `bytes` and `path` stay valid and unchanged while the keeper has a user, and the caller is one.
    pub unsafe fn open_kept(&mut self, bytes: &[u8], path: &str, keeper: Keeper) -> Result<FileId> {
        // SAFETY: the file is a user for as long as it holds the path and the bytes.
        let opened = unsafe { self.open_any(bytes.into(), NonNull::from(path).as_ref(), Some(keeper)) };
        // SAFETY: the caller is a user.
        opened.inspect(|_| _ = unsafe { keeper.retain() }).map_err(|error| error.in_file(path))
    }

    /// [`open_kept`](Self::open_kept) for a container.
    ///
    /// # Safety
    /// `container` and `path` stay valid and unchanged while the keeper has a user, and the caller is
    /// one. An entry's data is empty, or has the size of its shape and type.
    pub unsafe fn open_container(
        &mut self,
        container: &(dyn Container + 'static),
        path: &str,
        keeper: Keeper,
    ) -> Result<FileId> {
        let Some(hosted) = HOSTED else { return Err(error!(Unsupported, "bare metal opens no containers")) };
        // SAFETY: the file is a user for as long as it holds the two.
        let (container, path) = unsafe { (NonNull::from(container).as_ref(), NonNull::from(path).as_ref()) };
        let listing = Listing::Container(container, hosted);
        let opened = self.insert_file(OpenFile { listing, path, index: None, keeper: Some(keeper) });
        // SAFETY: the caller is a user.
        opened.inspect(|_| _ = unsafe { keeper.retain() }).map_err(|error| error.in_file(path))
    }

    /// # Safety
    /// `bytes` stay valid and unchanged while the file is open or a tensor uses them.
    unsafe fn open_any(
        &mut self,
        bytes: NonNull<[u8]>,
        path: &'static str,
        keeper: Option<Keeper>,
    ) -> Result<FileId> {
        // SAFETY: the caller's promise.
        let file = unsafe { bytes.as_ref() };
        if !file.starts_with(sniff::NPY_MAGIC) {
            // SAFETY: the caller's promise.
            return unsafe { self.index_safetensors(bytes, path, keeper) };
        }
        self.insert_file(OpenFile { listing: Listing::Npy(npy::parse(file)?), path, index: None, keeper })
    }

    /// # Safety
    /// As for [`open_any`](Self::open_any).
    unsafe fn index_safetensors(
        &mut self,
        bytes: NonNull<[u8]>,
        path: &'static str,
        keeper: Option<Keeper>,
    ) -> Result<FileId> {
        // SAFETY: the caller's promise.
        let parts = Parts::split(unsafe { bytes.as_ref() })?;
        let counts = parts.scan(&mut [], 0)?;
        let mut slots = self.allocate_slots(counts.tensors + counts.metadata)?;
        let index = Some(slots.cast());
        // SAFETY: the slots are ours, and are freed only when the file is closed or fails to open.
        let file = parts.index(counts, unsafe { slots.as_mut() });
        file.and_then(|file| {
            self.insert_file(OpenFile { listing: Listing::Safetensors(file), path, index, keeper })
        })
        // SAFETY: nothing has kept the slots.
        .inspect_err(|_| unsafe { self.pool_free(slots.cast()) })
    }

    /// Makes a file's handle stale. Tensors that were loaded from it stay valid.
    pub fn close_file(&mut self, file: FileId) -> Result<()> {
        self.release_object::<OpenFile>(HandleKind::File, file.0)
    }

    fn insert_file(&mut self, file: OpenFile) -> Result<FileId> {
        self.insert_object(HandleKind::File, file, close).map(FileId)
    }

    fn allocate_slots(&mut self, len: usize) -> Result<NonNull<[Slot]>> {
        let first = self.pool_allocate(len.max(1).saturating_mul(size_of::<Slot>()))?.cast::<Slot>();
        // SAFETY: the block is aligned and holds `len` slots, for which zeros are a value.
        unsafe { first.write_bytes(0, len) };
        Ok(NonNull::slice_from_raw_parts(first, len))
    }

    /// Calls `f` with `len` slots of the pool.
    pub(super) fn with_slots(
        &mut self,
        len: usize,
        f: &mut dyn FnMut(&mut [Slot]) -> Result<()>,
    ) -> Result<()> {
        let mut slots = self.allocate_slots(len)?;
        // SAFETY: the slots are ours, and `f` cannot keep them.
        unsafe {
            let result = f(slots.as_mut());
            self.pool_free(slots.cast());
            result
        }
    }
}

fn close(engine: &mut Engine<'_>, file: &mut dyn Any) {
    let Some(file) = file.downcast_mut::<OpenFile>() else { return };
    if let Some(index) = file.index {
        // SAFETY: the index came from the pool, and only this file used it.
        unsafe { engine.pool_free(index.cast()) };
    }
    if let Some(keeper) = file.keeper {
        // SAFETY: `open_kept` made the file a user, and it is closed once.
        unsafe { keeper.release() };
    }
}
