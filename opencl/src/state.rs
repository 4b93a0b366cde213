//! The parts of an open device.

use crate::buffers::Buffers;
use crate::cache::DeviceCache;
use crate::driver::{Driver, Importer, Queue};
use crate::programs::Programs;
use crate::timeline::Timeline;
use crate::timing::Timing;
use crate::user_kernel::UserKernel;
use crate::{Options, Properties};
use libtensor_core::Result;
use slab::Slab;
use std::collections::HashMap;

/// What the driver asks of host memory before it uses it in place.
#[derive(Clone, Copy)]
pub(crate) struct Sharing {
    pub align_bytes: usize,
    pub size_step_bytes: usize,
}

/// What is known about one command's variants, by their places among those for tuning.
#[derive(Clone, Copy, Default)]
pub(crate) struct Verdict {
    pub winner: u32,
    /// How many have been tried, so that tuning goes on where a budget ended it.
    pub tried: u32,
}

/// Everything that launch lists run on. The queues and the context come last, and so are dropped last.
pub(crate) struct State {
    pub properties: Properties,
    pub shares_memory: bool,
    /// Unknown until first needed; then `None` if the driver would copy host memory.
    pub sharing: Option<Option<Sharing>>,
    /// `None` if dma-bufs must be copied.
    pub importer: Option<Importer>,
    pub allocations: u64,
    /// The place in the main queue from which a launch has the spares reviewed.
    pub next_review: u64,
    pub verdicts: HashMap<u64, Verdict>,
    pub timing: Option<Timing>,
    pub user_kernels: Slab<UserKernel>,
    pub programs: Programs,
    pub buffers: Buffers,
    pub timeline: Timeline,
}

impl State {
    pub(crate) fn new(
        driver: Driver,
        queue: Option<Queue>,
        properties: Properties,
        options: &Options,
    ) -> Result<Self> {
        Ok(Self {
            shares_memory: properties.unified_memory && !options.force_copies,
            sharing: None,
            importer: driver.importer(&properties.extensions).filter(|_| !options.force_copies),
            allocations: 0,
            next_review: 0,
            verdicts: HashMap::new(),
            timing: None,
            user_kernels: Slab::new(),
            programs: Programs::new(DeviceCache::new(&options.cache, &properties), &properties),
            buffers: Buffers::new(&properties, options),
            timeline: Timeline::new(driver, queue, options.device_timeout()?, properties.needs_flushes)?,
            properties,
        })
    }
}
