//! Kernel objects that remember their arguments.

use crate::driver::{Call, Driver, Kernel};
use std::cell::RefCell;

/// A kernel object, and the arguments that it holds, so that only those that change are set.
pub(crate) struct Bound {
    pub kernel: Kernel,
    /// The most work-items in one of its groups.
    pub group_limit: usize,
    /// The local memory that its source declares.
    pub local_bytes: u64,
    pub held: RefCell<Held>,
}

#[derive(Default)]
pub(crate) struct Held {
    pub buffer_ids: Vec<u64>,
    pub bytes: Vec<u8>,
}

impl Bound {
    pub(crate) fn new(driver: &Driver, kernel: Kernel) -> Call<Self> {
        let (group_limit, local_bytes) = (driver.work_group_limit(&kernel)?, driver.local_bytes(&kernel)?);
        Ok(Self { kernel, group_limit, local_bytes, held: RefCell::default() })
    }

    /// Makes room to remember the arguments, so that a run need not.
    pub(crate) fn reserve(&self, parameters: usize, size_bytes: usize) {
        let Held { buffer_ids, bytes } = &mut *self.held.borrow_mut();
        buffer_ids.resize(parameters.max(buffer_ids.len()), 0);
        bytes.reserve(size_bytes.saturating_sub(bytes.len()));
    }
}
