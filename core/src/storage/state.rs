//! Storages: what owns a tensor's bytes, and who may touch them.

use super::HOST;
use crate::backend::{Buffer, FenceNumber};
use crate::capacities::{HOSTED, READY_COPIES};
use crate::{Layout, Result, ensure};
use core::ffi::c_void;
use core::ops::Range;
use core::ptr::NonNull;

/// Who may write a storage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Kind {
    /// The host, ops and kernels.
    #[default]
    ReadWrite = 0,
    /// Only the host. Custom kernels may take it as `__constant`.
    Uniform = 1,
    /// Nobody, ever again. Recordings fold and pack what is constant.
    Constant = 2,
}

/// How borrowed memory goes back to its owner.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    /// Called once with `data`, when nothing uses the memory any more.
    pub release: unsafe extern "C" fn(*mut c_void),
    /// The owner's own.
    pub data: *mut c_void,
}

/// Where the host's copy comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// The host has not needed one yet.
    #[default]
    Unplaced,
    Pool,
    /// Pinned memory of the device in `Storage::pinned_by`. Its buffer is in the host's replica.
    Pinned,
    /// The caller's memory.
    Wrapped,
    /// The buffer of the device in `Storage::shared`.
    Device,
}

/// A device's copy holds all of a storage, and the device may touch it at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ready {
    /// `Buffer::NONE` if no copy is known to be ready.
    pub buffer: Buffer,
    pub device: u8,
    /// No other copy has valid bytes, so a write changes nothing about them.
    pub only: bool,
}

/// Its default is all zeros, which takes the least code to write.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Storage {
    pub pending_device: u8,
    pub pending_download: bool,
    /// Open maps.
    pub maps: u16,
    pub mapped_for_writing: bool,
    pub origin: Origin,
    pub pinned_by: u8,
    /// The device whose buffer is the very memory of the host's copy, else `HOST`. The two then
    /// share the host's replica's valid bytes.
    pub shared: u8,
    /// The shared buffer is mapped: the host may touch it, and the device may not.
    pub host_holds: bool,
    /// While it is: only in parts or only for reading, so that `address` will not do.
    pub holds_parts: [bool; HOSTED as usize],
    /// The device whose buffer is the user's own, else `HOST`.
    pub adopted: u8,
    /// The device that it was made for, which chooses the host's memory.
    pub home: u8,
    /// One more than the device that wrote last; 0 if none has.
    pub last_writer: u8,
    pub kind: Kind,
    /// The strictest alignment among the element types that it has been viewed as.
    pub align_bytes: u8,
    /// The borrowed memory cannot be written.
    pub read_only: bool,
    /// A failure destroyed some bytes, so bytes that are valid nowhere may not be taken as zeros.
    pub damaged: bool,
    pub size_bytes: usize,
    /// Tensors, and operands of recorded commands.
    pub references: u32,
    /// A recorded op has it as its destination, which may be why it is not written yet.
    pub recorded_result: bool,
    /// What firmware remembers in place of [`ready`](Self::ready), where it has room: the host's copy is, and
    /// also is the only one.
    pub ready_on_host: [bool; 2],
    /// The host's copy, where it has an address now.
    pub address: Option<NonNull<u8>>,
    /// The fields of its [`Owner`], if it has one.
    pub release: Option<unsafe extern "C" fn(*mut c_void)>,
    pub owner_data: *mut c_void,
    /// A range that holds every open map; it ends at 0 if there is none.
    pub mapped_bytes: (usize, usize),
    /// The last transfer that may still touch the host's copy; 0 for none.
    pub pending: FenceNumber,
    /// What the last command found. [`Storages::copies`](super::Storages::copies) forgets it.
    pub ready: [Ready; READY_COPIES],
}

impl Storage {
    /// The replica that holds a device's valid bytes.
    #[inline]
    pub fn place(&self, device: u8) -> usize {
        usize::from(if device == self.shared { HOST } else { device })
    }

    /// Whether a device shares the host's copy, and has not mapped all of it for any access.
    #[inline(always)]
    pub fn needs_mapping(&self) -> bool {
        self.shared != HOST && (!self.host_holds || matches!(self.holds_parts[..], [true]))
    }

    /// Whether an op or a kernel may write it.
    #[inline]
    pub fn takes_results(&self) -> bool {
        self.kind == Kind::ReadWrite && !self.read_only
    }

    /// Checks that the host, or else a command, may write it.
    #[inline]
    pub fn check_writable(&self, by_host: bool) -> Result<()> {
        let fixed = self.read_only || self.kind == Kind::Constant;
        ensure!(!fixed, ReadOnly, "the tensor is constant or read-only; copy it to write");
        ensure!(by_host || self.kind != Kind::Uniform, ReadOnly, "only the host writes a uniform tensor");
        Ok(())
    }

    /// Checks that the host, or else a command, may write this view of it.
    #[inline]
    pub fn check_destination(&self, view: &Layout, by_host: bool) -> Result<()> {
        self.check_writable(by_host)?;
        let distinct = view.is_contiguous() || !view.may_overlap_itself();
        ensure!(distinct, Overlap, "the destination repeats elements, as a broadcast view does");
        Ok(())
    }

    #[inline]
    pub fn check_unmapped(&self) -> Result<()> {
        ensure!(self.maps == 0, Busy, "the tensor's storage is mapped; unmap it first");
        Ok(())
    }

    /// Counts a map of these bytes.
    #[inline]
    pub fn begin_map(&mut self, span: Range<usize>, writes: bool) {
        let (start, end) = self.mapped_bytes;
        if span.start < span.end {
            self.mapped_bytes =
                (if end == 0 { span.start } else { start.min(span.start) }, end.max(span.end));
        }
        self.mapped_for_writing |= writes;
        self.maps += 1;
    }

    #[inline]
    pub fn end_map(&mut self) {
        self.maps -= 1;
        if self.maps == 0 {
            (self.mapped_bytes.1, self.mapped_for_writing) = (0, false);
        }
    }

    /// Whether its copy on a device is the user's own memory.
    pub fn borrows_on(&self, device: u8) -> bool {
        if device == HOST { self.origin == Origin::Wrapped } else { device == self.adopted }
    }

    /// Whether the memory belongs to the user, on the host or on a device.
    pub fn is_borrowed(&self) -> bool {
        self.origin == Origin::Wrapped || self.adopted != HOST
    }
}
