//! Routines: the launches of one command, ready to queue.

use crate::buffers::Buffers;
use crate::driver::{Call, Driver, Grid, Kernel};
use crate::lower::{self, Dispatch, Fallback, Memory, Needs, Request};
use crate::programs::Purpose;
use crate::state::State;
use libtensor_core::backend::{Bindings, Buffer};
use libtensor_core::command::Command;
use libtensor_core::engine::check_constant_size;
use libtensor_core::{Error, Result, Status, ensure, error};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

/// Stands for a null buffer among the ids of those that are set. 0 stands for none yet.
const NULL_ID: u64 = u64::MAX;

/// A kernel object, and the arguments that it holds, so that only those that change are set.
pub(crate) struct Bound {
    pub kernel: Kernel,
    /// The most work-items in one of its groups.
    pub group_limit: usize,
    /// The local memory that its source declares.
    pub local_bytes: u64,
    held: RefCell<Held>,
}

#[derive(Default)]
struct Held {
    buffer_ids: Vec<u64>,
    bytes: Vec<u8>,
}

impl Bound {
    pub(crate) fn new(driver: &Driver, kernel: Kernel) -> Call<Self> {
        let (group_limit, local_bytes) = (driver.work_group_limit(&kernel)?, driver.local_bytes(&kernel)?);
        Ok(Self { kernel, group_limit, local_bytes, held: RefCell::default() })
    }

    /// Makes room to remember the arguments, so that a run need not.
    fn reserve(&self, parameters: usize, size_bytes: usize) {
        let Held { buffer_ids, bytes } = &mut *self.held.borrow_mut();
        buffer_ids.resize(parameters.max(buffer_ids.len()), 0);
        bytes.reserve(size_bytes.saturating_sub(bytes.len()));
    }
}

#[derive(Clone)]
struct Step {
    kernel: Rc<Bound>,
    grid: Grid,
    packs: bool,
    /// In the routine's `buffers`.
    buffers: Range<usize>,
    /// In the routine's `bytes`: the argument that follows the buffers, if there is one.
    bytes: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Routine {
    steps: Vec<Step>,
    /// Each with the index of its parameter.
    buffers: Vec<(u8, Memory)>,
    bytes: Vec<u8>,
    pub needs: Needs,
    /// A bit for each parameter that a user's kernel declares `__constant`.
    pub constant_parameters: u32,
    /// If no other routine has its kernels: the ids of the buffers that its last run set on them.
    last_ids: Vec<Cell<u64>>,
}

impl Routine {
    /// An empty routine with room for this many usual launches, to be filled again and again.
    pub(crate) fn with_capacity(steps: usize) -> Self {
        let (buffers, bytes) = (Vec::with_capacity(steps * 8), Vec::with_capacity(steps * 256));
        Self { steps: Vec::with_capacity(steps), buffers, bytes, ..Self::default() }
    }

    /// Lets a finished routine, whose kernels are its own, leave their arguments be from run to run.
    pub(crate) fn keep_arguments(&mut self, command: &Command) {
        self.last_ids = vec![Cell::new(0); command.operands.len() + 2];
    }

    /// Becomes a copy of another routine, unless that would allocate.
    pub(crate) fn copy_if_room(&mut self, other: &Self) -> bool {
        let fits = other.steps.len() <= self.steps.capacity()
            && other.buffers.len() <= self.buffers.capacity()
            && other.bytes.len() <= self.bytes.capacity();
        if fits {
            self.steps.clone_from(&other.steps);
            self.buffers.clone_from(&other.buffers);
            self.bytes.clone_from(&other.bytes);
            self.needs = other.needs;
        }
        fits
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.steps.clear();
        self.buffers.clear();
        self.bytes.clear();
        self.needs = Needs::default();
        self.constant_parameters = 0;
    }

    /// Appends a launch.
    #[inline]
    pub(crate) fn push(
        &mut self,
        (kernel, grid, packs): (Rc<Bound>, Grid, bool),
        buffers: impl Iterator<Item = (u8, Memory)>,
        bytes: &[u8],
    ) {
        let (first_buffer, first_byte) = (self.buffers.len(), self.bytes.len());
        self.buffers.extend(buffers);
        self.bytes.extend_from_slice(bytes);
        kernel.reserve(
            self.buffers[first_buffer..].last().map_or(0, |last| usize::from(last.0) + 1),
            bytes.len(),
        );
        let (buffers, bytes) = (first_buffer..self.buffers.len(), first_byte..self.bytes.len());
        self.steps.push(Step { kernel, grid, packs, buffers, bytes });
    }

    /// Whether any launch takes this memory.
    pub(crate) fn uses(&self, memory: Memory) -> bool {
        self.buffers.iter().any(|&(_, used)| used == memory)
    }

    #[inline]
    fn set_arguments(&self, step: &Step, driver: &Driver, table: &Buffers, bindings: &Bindings<'_>) -> Call {
        let (kernel, held) = (&step.kernel.kernel, &mut *step.kernel.held.borrow_mut());
        for &(index, memory) in &self.buffers[step.buffers.clone()] {
            let slot = table.get(bound(bindings, memory));
            let (id, held_id) =
                (slot.map_or(NULL_ID, |slot| slot.id), &mut held.buffer_ids[usize::from(index)]);
            if *held_id != id {
                *held_id = 0;
                driver.set_buffer(kernel, index.into(), slot.map(|slot| &slot.mem))?;
                *held_id = id;
            }
        }
        let bytes = &self.bytes[step.bytes.clone()];
        if held.bytes != bytes {
            held.bytes.clear();
            driver.set_value(kernel, step.buffers.len(), bytes)?;
            held.bytes.extend_from_slice(bytes);
        }
        Ok(())
    }
}

#[inline]
fn bound(bindings: &Bindings<'_>, memory: Memory) -> Buffer {
    match memory {
        Memory::Operand(index) => bindings.operands.get(usize::from(index)).copied().unwrap_or(Buffer::NONE),
        Memory::Scratch => bindings.scratch,
        Memory::Packed => bindings.packed,
    }
}

/// Whether a kernel failed in a way that another might not: it did not build, the compiler ran out of
/// resources, or what it built does not fit the device.
pub(crate) fn gives_way(error: &Error) -> bool {
    matches!(error.status(), Status::Build | Status::Memory | Status::Limit)
}

impl State {
    /// Makes `routine` of exactly this variant of a command.
    pub(crate) fn prepare(
        &mut self,
        routine: &mut Routine,
        command: &Command,
        purpose: Purpose,
        variant: u32,
    ) -> Result<()> {
        self.lower(routine, command, purpose, (purpose != Purpose::Eager, variant, Fallback::None))
    }

    /// Makes `routine` of a command's default variant, or else of the first fallback that builds and
    /// fits. After those for its exact shapes, a recorded command has the programs of an eager one.
    pub(crate) fn prepare_default(
        &mut self,
        routine: &mut Routine,
        command: &Command,
        purpose: Purpose,
    ) -> Result<()> {
        let failed_before = self.programs.failed.len();
        let error = match self.prepare(routine, command, purpose, 0) {
            Err(error) if gives_way(&error) => error,
            result => return result,
        };
        let recorded = if purpose == Purpose::Eager { &[false][..] } else { &[true, false] };
        for &recorded in recorded {
            for fallback in lower::fallbacks(command) {
                if self.lower(routine, command, purpose, (recorded, 0, fallback)).is_ok() {
                    return Ok(());
                }
            }
        }
        // When nothing builds, the cause may pass, as a full disk does. The next call tries afresh.
        self.programs.failed.truncate(failed_before);
        Err(error)
    }

    /// Lowers a command into `routine`, building what is missing. If a kernel turns out to take
    /// smaller work-groups than the lowering assumed, lowers again under that limit.
    fn lower(
        &mut self,
        routine: &mut Routine,
        command: &Command,
        purpose: Purpose,
        (recorded, variant, fallback): (bool, u32, Fallback),
    ) -> Result<()> {
        let properties = &self.properties;
        let mut request =
            Request { command, properties, recorded, variant, group_limit: properties.max_work_group };
        loop {
            routine.clear();
            let mut group_limit = request.group_limit;
            let mut sink = |dispatch: &Dispatch<'_>| {
                let kernel = self.programs.kernel(&self.timeline.driver, dispatch, purpose)?;
                let (entry, global, local) = (dispatch.entry, dispatch.global, dispatch.local);
                if local > kernel.group_limit {
                    group_limit = group_limit.min(kernel.group_limit);
                    return Err(error!(
                        Limit,
                        "the kernel {} takes at most {} work-items", entry, group_limit
                    ));
                }
                let (bytes, limit) = (kernel.local_bytes as usize, properties.local_memory_bytes);
                ensure!(
                    bytes <= limit,
                    Limit,
                    "the kernel {} needs {} bytes of local memory, of {}",
                    entry,
                    bytes,
                    limit
                );
                let grid = Grid { dimensions: 1, global: [global, 1, 1], local: [local, 1, 1] };
                let launch = (kernel, grid, dispatch.packs);
                routine.push(launch, (0..).zip(dispatch.buffers.iter().copied()), dispatch.bytes);
                Ok(())
            };
            match lower::lower_by(&request, fallback, Some(&mut sink)) {
                Err(_) if group_limit < request.group_limit => request.group_limit = group_limit,
                needs => return needs.map(|needs| routine.needs = needs),
            }
        }
    }

    /// Queues the launches that fill the packed memory, or else those of a run.
    #[inline]
    pub(crate) fn launch(
        &mut self,
        routine: &Routine,
        command: &Command,
        bindings: &Bindings<'_>,
        packs: bool,
    ) -> Result<()> {
        self.timeline.check()?;
        if routine.constant_parameters != 0 {
            self.check_constant_buffers(routine, bindings)?;
        }
        // The steps that pack are not those of a run, and a failure leaves arguments unset.
        let launched = self
            .claim(routine, command, bindings)
            .and_then(|is_set| self.queue(routine, bindings, packs, is_set && !packs));
        if packs || launched.is_err() {
            routine.last_ids.iter().for_each(|id| id.set(0));
        }
        launched
    }

    /// The limit on `__constant` is on the whole buffer, however little of it a view takes.
    fn check_constant_buffers(&self, routine: &Routine, bindings: &Bindings<'_>) -> Result<()> {
        for &(index, memory) in &routine.buffers {
            if routine.constant_parameters >> index & 1 == 1
                && let Some(slot) = self.buffers.get(bound(bindings, memory))
            {
                check_constant_size(index.into(), slot.size_bytes, self.properties.max_constant_bytes)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn queue(&mut self, routine: &Routine, bindings: &Bindings<'_>, packs: bool, is_set: bool) -> Result<()> {
        let timed = self.timing.is_some() && !packs;
        let (mut first, mut last) = (None, None);
        for (index, step) in routine.steps.iter().enumerate().filter(|(_, step)| step.packs == packs) {
            let event = self.attempt(|State { timeline, buffers, .. }| {
                if !is_set {
                    routine.set_arguments(step, &timeline.driver, buffers, bindings)?;
                }
                timeline.driver.launch(&timeline.main, &step.kernel.kernel, &step.grid, timed)
            });
            match event {
                Ok(event) if first.is_none() => first = event,
                Ok(event) => last = event,
                Err(error) => {
                    let earlier = routine.steps[..index].iter().filter(|step| !step.packs && !packs);
                    let mut taken = earlier.flat_map(|step| &routine.buffers[step.buffers.clone()]);
                    let wrote = taken.any(|&(_, memory)| memory == Memory::Operand(0));
                    return Err(if wrote { error.after_writing() } else { error });
                }
            }
        }
        if let Some(timing) = self.timing.as_mut().filter(|_| timed) {
            timing.push(&mut self.timeline, first, last);
        }
        Ok(())
    }

    /// Notes the use of every bound buffer, and says whether all are those of the routine's last run.
    #[inline]
    fn claim(&mut self, routine: &Routine, command: &Command, bindings: &Bindings<'_>) -> Result<bool> {
        let place = self.timeline.advance()?;
        self.timeline.launched = place;
        if place >= self.next_review {
            self.review_spares(place);
        }
        let (operands, mut same) = (bindings.operands, true);
        for at in 0..operands.len() + 2 {
            let own = if at == operands.len() { bindings.scratch } else { bindings.packed };
            let mut id = NULL_ID;
            if let Some(slot) = self.buffers.get_mut(operands.get(at).copied().unwrap_or(own)) {
                let written = || command.operands.get(at).is_none_or(|operand| operand.access.writes());
                ensure!(slot.writable || !written(), ReadOnly, "the buffer is read-only to kernels");
                self.timeline.touch(&mut slot.last, place)?;
                id = slot.id;
            }
            same &= routine.last_ids.get(at).is_some_and(|last| last.replace(id) == id);
        }
        Ok(same)
    }
}
