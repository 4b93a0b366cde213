//! Copies that stand in for host memory in transfers that a time-out may abandon.
//!
//! OpenCL cannot cancel a command. A device that was given up may still carry out its transfers, long
//! after their memory has been freed or reused, so it must only ever have seen memory of ours.

#![allow(unsafe_code)] // Copies to and from the memory that a transfer was asked for.

use crate::driver::driver_is_gone;
use crate::spares::Spares;
use libtensor_core::{Result, error};
use std::ptr::NonNull;

/// The most bytes of copies that are kept for reuse.
const MAX_SPARE_BYTES: usize = 1 << 30;

/// The memory that one transfer works on.
pub(crate) struct Staged {
    bytes: Vec<u8>,
    /// Where the bytes of a download go when it has ended.
    home: Option<NonNull<[u8]>>,
}

impl Staged {
    /// What to give the driver. It stays in place for as long as `self` lives.
    pub(crate) fn memory(&mut self) -> NonNull<[u8]> {
        NonNull::from(&mut self.bytes[..])
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // Nothing can be waited for any more.
        if driver_is_gone() {
            std::mem::forget(std::mem::take(&mut self.bytes));
        }
    }
}

pub(crate) struct Staging {
    pub spares: Spares<(), Vec<u8>>,
}

impl Staging {
    pub(crate) fn new() -> Self {
        Self { spares: Spares::new(MAX_SPARE_BYTES) }
    }

    /// Stands in for an upload's source, or for the destination of what `is_download`.
    ///
    /// # Safety
    /// A source is valid now. A destination stays valid and untouched until the result is given to
    /// [`land`](Self::land), if it ever is.
    pub(crate) unsafe fn stage(&mut self, memory: NonNull<[u8]>, is_download: bool) -> Result<Staged> {
        // Pages past the length are never touched, and so take no memory.
        let capacity = memory.len().checked_next_power_of_two().unwrap_or(memory.len());
        let sizes = capacity..=capacity;
        let bytes = self.spares.take((), &sizes).unwrap_or_else(|| {
            self.spares.recall((), &sizes);
            Vec::new()
        });
        let mut staged = Staged { bytes, home: is_download.then_some(memory) };
        staged.bytes.clear();
        let refused = |_| error!(Memory, "there is no memory for a copy of {} bytes", memory.len());
        staged.bytes.try_reserve_exact(capacity).map_err(refused)?;
        staged.bytes.resize(memory.len(), 0);
        if !is_download {
            // SAFETY: the caller's promise; the vector is as long, and is ours.
            unsafe {
                staged.bytes.as_mut_ptr().copy_from_nonoverlapping(memory.as_ptr().cast(), memory.len())
            };
        }
        Ok(staged)
    }

    /// Takes the copy of a transfer that is complete, and delivers it if it was a download.
    pub(crate) fn land(&mut self, mut staged: Staged) {
        if let Some(home) = staged.home {
            // SAFETY: `stage` was promised this memory until now, and made the vector as long.
            unsafe { staged.bytes.as_ptr().copy_to_nonoverlapping(home.as_ptr().cast(), home.len()) };
        }
        self.spares.keep((), staged.bytes.capacity(), std::mem::take(&mut staged.bytes));
        while self.spares.take_excess().is_some() {}
    }
}
