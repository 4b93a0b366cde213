//! A dma-buf as Linux shows it: which one a descriptor names, its size, and the host's access to its bytes.

#![allow(unsafe_code)] // Makes system calls.

use libtensor_core::{Error, Result, ensure, error};
use memmap2::{MmapOptions, MmapRaw};
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::ptr::NonNull;

/// Of `linux/dma-buf.h`: the request `_IOW('b', 0, __u64)`, and its flags.
const DMA_BUF_IOCTL_SYNC: u32 = 0x4008_6200;
const SYNC_READ: u64 = 1;
const SYNC_WRITE: u64 = 2;
const SYNC_END: u64 = 4;

/// A descriptor of the caller's, for the length of one call.
pub(crate) struct Descriptor {
    file: ManuallyDrop<File>,
    inode: (u64, u64),
    /// Before Linux 5.3 it is 0, and all dma-bufs have one inode.
    stated_bytes: u64,
}

fn refused(cause: io::Error) -> Error {
    error!(Argument, "the descriptor is not that of a dma-buf: {}", cause.to_string().as_str())
}

fn status_flags(file: &File) -> i32 {
    // SAFETY: this request takes no argument.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETFL) }
}

impl Descriptor {
    pub(crate) fn new(descriptor: RawFd) -> Result<Self> {
        ensure!(descriptor >= 0, Argument, "the descriptor is {}", descriptor);
        // SAFETY: it is never closed here, and one that is not open fails the next call.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
        let status = file.metadata().map_err(refused)?;
        Ok(Self { inode: (status.dev(), status.ino()), stated_bytes: status.size(), file })
    }

    /// Whether it names the dma-buf that has this descriptor and inode.
    fn names(&self, file: &File, inode: (u64, u64)) -> bool {
        self.inode == inode && (self.stated_bytes > 0 || shares_status(file, &self.file))
    }
}

/// Whether a change to the status flags of one descriptor shows in the other. A dma-buf ignores this flag.
fn shares_status(ours: &File, other: &File) -> bool {
    let flags = status_flags(ours);
    // SAFETY: this request takes a number.
    let set = |flags: i32| unsafe { libc::fcntl(ours.as_raw_fd(), libc::F_SETFL, flags) };
    let agreed = status_flags(other) == flags;
    set(flags ^ libc::O_NONBLOCK);
    let followed = status_flags(other) == flags ^ libc::O_NONBLOCK;
    set(flags);
    agreed && followed
}

/// A reference of our own to a dma-buf.
pub(crate) struct DmaBuf {
    /// Made when the host first touches it.
    mapping: Option<MmapRaw>,
    file: File,
    inode: (u64, u64),
    pub size_bytes: usize,
    writable: bool,
}

impl DmaBuf {
    /// Fails unless it has `least_bytes`, and may be written if it is to be `writable`.
    pub(crate) fn new(descriptor: &Descriptor, least_bytes: usize, writable: bool) -> Result<Self> {
        let file = descriptor.file.try_clone().map_err(refused)?;
        let size_bytes = match descriptor.stated_bytes {
            0 => (&file).seek(SeekFrom::End(0)).map_err(refused)?,
            stated_bytes => stated_bytes,
        };
        let size_bytes = usize::try_from(size_bytes).unwrap_or(usize::MAX);
        let least_bytes = least_bytes.max(1);
        ensure!(
            size_bytes >= least_bytes,
            Argument,
            "the dma-buf has {} bytes, not {}",
            size_bytes,
            least_bytes
        );
        let allowed = !writable || status_flags(&file) & libc::O_ACCMODE == libc::O_RDWR;
        ensure!(allowed, ReadOnly, "the dma-buf's descriptor is read-only, and the tensor is not");
        Ok(Self { mapping: None, file, inode: descriptor.inode, size_bytes, writable })
    }

    pub(crate) fn is(&self, descriptor: &Descriptor) -> bool {
        descriptor.names(&self.file, self.inode)
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Gives `work` the address of its bytes, with the processor's caches in step before and after.
    pub(crate) fn access<T>(&mut self, writes: bool, work: impl FnOnce(NonNull<u8>) -> T) -> Result<T> {
        ensure!(self.writable || !writes, ReadOnly, "the dma-buf is read-only");
        let unreachable = |cause: io::Error| {
            error!(Device, "the host cannot map the dma-buf: {}", cause.to_string().as_str())
        };
        let address = self.map().map_err(unreachable)?;
        // A write may cover part of a cache line, whose rest must be fresh.
        let flags = if writes { SYNC_READ | SYNC_WRITE } else { SYNC_READ };
        self.sync(flags).map_err(unreachable)?;
        let result = work(address);
        self.sync(flags | SYNC_END).map(|()| result).map_err(unreachable)
    }

    fn map(&mut self) -> io::Result<NonNull<u8>> {
        let mut options = MmapOptions::new();
        options.len(self.size_bytes);
        let mapping = match &mut self.mapping {
            Some(mapping) => mapping,
            none if self.writable => none.insert(options.map_raw(&self.file)?),
            none => none.insert(options.map_raw_read_only(&self.file)?),
        };
        NonNull::new(mapping.as_mut_ptr()).ok_or(io::ErrorKind::AddrNotAvailable.into())
    }

    fn sync(&self, flags: u64) -> io::Result<()> {
        // SAFETY: the request reads one 64-bit word.
        while unsafe { libc::ioctl(self.file.as_raw_fd(), DMA_BUF_IOCTL_SYNC as _, &raw const flags) } != 0 {
            let cause = io::Error::last_os_error();
            match cause.raw_os_error() {
                Some(libc::EINTR | libc::EAGAIN) => {}
                // An ordinary file needs none, and Linux before 4.6 has none.
                Some(libc::ENOTTY) => break,
                _ => return Err(cause),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Event counters stand for an old kernel's dma-bufs: they have one inode between them, and no size.
    #[test]
    fn files_with_one_inode_are_told_apart() {
        // SAFETY: each descriptor is new.
        let [ours, other] = [(); 2].map(|()| unsafe { File::from_raw_fd(libc::eventfd(0, 0)) });
        let (copy, flags) = (ours.try_clone().unwrap(), status_flags(&ours));
        for (file, expected) in [(&ours, true), (&copy, true), (&other, false)] {
            let descriptor = Descriptor::new(file.as_raw_fd()).unwrap();
            assert_eq!(descriptor.names(&ours, descriptor.inode), expected);
            assert_eq!(status_flags(&ours), flags);
        }
    }
}
