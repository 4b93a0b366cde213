//! Address space for a context's tables and pool.

use libtensor_core::{Result, error};
use memmap2::{MmapMut, MmapOptions};

/// Zeroed memory that costs nothing until it is touched.
pub struct Reserved(MmapMut);

impl Reserved {
    /// Reserves `size_bytes`.
    pub fn new(size_bytes: usize) -> Result<Self> {
        match MmapOptions::new().len(size_bytes).no_reserve_swap().map_anon() {
            Ok(map) => Ok(Self(map)),
            Err(_) => Err(error!(Memory, "the system will not reserve {} bytes", size_bytes)),
        }
    }

    /// Reserves a pool of `size_bytes`. With 0 it is as large as the machine's memory (at most
    /// 1 GiB in a 32-bit process), or as much of that as the system's limits allow.
    pub fn pool(size_bytes: usize) -> Result<Self> {
        let mut tried_bytes = if size_bytes == 0 { memory_bytes() } else { size_bytes };
        let mut pool = Self::new(tried_bytes);
        while size_bytes == 0 && pool.is_err() && tried_bytes > 1 << 20 {
            tried_bytes /= 2;
            pool = Self::new(tried_bytes);
        }
        // Only advice: large tensors miss the TLB less where the system takes it.
        #[cfg(target_os = "linux")]
        let _ = pool.as_ref().map(|pool| pool.0.advise(memmap2::Advice::HugePage));
        pool
    }

    /// The memory. It stays at its address when this value moves.
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

fn memory_bytes() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    let [pages, page_bytes] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let most_bytes = if usize::BITS < 64 { 1 << 30 } else { usize::MAX };
    (pages.max(1 << 16) as usize).saturating_mul(page_bytes.max(4096) as usize).min(most_bytes)
}
