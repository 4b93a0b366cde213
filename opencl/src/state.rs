//! The parts of an open device, and the choice of a routine for each command.

use crate::buffers::Buffers;
use crate::cache::DeviceCache;
use crate::custom::UserKernel;
use crate::driver::{Driver, Queue};
use crate::memory::Sharing;
use crate::programs::{Programs, Purpose};
use crate::routine::{Routine, gives_way};
use crate::timeline::Timeline;
use crate::timing::Timing;
use crate::tuner::Verdict;
use crate::{Options, Properties, lower};
use libtensor_core::command::{Command, OpKind};
use libtensor_core::{Result, Status};
use slab::Slab;
use std::collections::HashMap;

/// Everything that routines run on. The queues and the context come last, and so are dropped last.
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

    /// Makes `routine` of a command: the tuner's winner, if it is `recorded` and has one.
    pub(crate) fn plan(&mut self, routine: &mut Routine, command: &Command, recorded: bool) -> Result<()> {
        let planned = match &command.kind {
            OpKind::Custom(launch) => self.prepare_custom(routine, command, launch, recorded),
            _ if !recorded => self.plan_eager(routine, command),
            _ => {
                let winner = self.verdict(command).winner;
                self.prepare_winner(routine, command, winner)
            }
        };
        // A lost device fails to build, too, and that is the better thing to report.
        if planned.is_err_and(|error| matches!(error.status(), Status::Device | Status::Memory)) {
            self.timeline.finish()?;
        }
        planned
    }

    /// Prepares a recorded command's variant, or else its default.
    pub(crate) fn prepare_winner(
        &mut self,
        routine: &mut Routine,
        command: &Command,
        winner: u32,
    ) -> Result<()> {
        if winner > 0 && self.prepare(routine, command, Purpose::Recorded, winner).is_ok() {
            return Ok(());
        }
        self.prepare_default(routine, command, Purpose::Recorded)
    }

    /// A new program comes with those that other shapes of the command would need.
    fn plan_eager(&mut self, routine: &mut Routine, command: &Command) -> Result<()> {
        let programs = |state: &Self| state.programs.builds + state.programs.cache_loads;
        let before = programs(self);
        self.prepare_default(routine, command, Purpose::Eager)?;
        let siblings = if programs(self) == before { 0 } else { lower::siblings(command, &self.properties) };
        (1..=siblings).try_for_each(|sibling| {
            match self.prepare(&mut Routine::default(), command, Purpose::Eager, sibling) {
                // This shape may be past a limit of a kernel that it does not use, and
                // shapes that need a kernel which does not build have their fallbacks.
                Err(error) if error.status() == Status::Unsupported || gives_way(&error) => Ok(()),
                result => result,
            }
        })
    }
}
