//! The parts of an open device.

use crate::buffers::Buffers;
use crate::cache::DeviceCache;
use crate::custom::UserKernel;
use crate::driver::{Driver, Queue};
use crate::memory::Sharing;
use crate::programs::Programs;
use crate::timeline::Timeline;
use crate::timing::Timing;
use crate::tuner::Verdict;
use crate::{Options, Properties};
use libtensor_core::Result;
use slab::Slab;
use std::collections::HashMap;

/// Everything that launch lists run on. The queues and the context come last, and so are dropped last.
pub(crate) struct State {
    pub properties: Properties,
    pub shares_memory: bool,
    /// Unknown until first needed; then `None` if the driver would copy host memory.
    pub sharing: Option<Option<Sharing>>,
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
            allocations: 0,
            next_review: 0,
            verdicts: HashMap::new(),
            timing: None,
            user_kernels: Slab::new(),
            programs: Programs::new(DeviceCache::new(&options.cache, &properties), &properties),
            buffers: Buffers::new(&properties, options),
            timeline: Timeline::new(driver, queue, options.device_timeout()?)?,
            properties,
        })
    }
}
