//! Launch lists: the launches of one command, ready to queue.

use crate::bound::Bound;
use crate::buffers::Buffers;
use crate::driver::{Call, Driver, Grid};
use crate::lower::{Memory, Needs};
use crate::state::State;
use libtensor_core::Result;
use libtensor_core::backend::{Bindings, Buffer};
use libtensor_core::command::Command;
use libtensor_core::engine::check_constant_size;
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

/// Stands for a null buffer among the ids of those that are set. 0 stands for none yet.
const NULL_ID: u64 = u64::MAX;

#[derive(Clone)]
struct Step {
    kernel: Rc<Bound>,
    grid: Grid,
    packs: bool,
    /// In the launch list's `buffers`.
    buffers: Range<usize>,
    /// In the launch list's `bytes`: the argument that follows the buffers, if there is one.
    bytes: Range<usize>,
}

#[derive(Default)]
pub(crate) struct LaunchList {
    steps: Vec<Step>,
    /// Each with the index of its parameter.
    buffers: Vec<(u8, Memory)>,
    bytes: Vec<u8>,
    pub needs: Needs,
    /// A bit for each parameter that a user's kernel declares `__constant`.
    pub constant_parameters: u32,
    /// If no other launch list has its kernels: the ids of the buffers that its last run set on them.
    last_ids: Vec<Cell<u64>>,
}

impl LaunchList {
    /// An empty launch list with room for this many usual launches, to be filled again and again.
    pub(crate) fn with_capacity(steps: usize) -> Self {
        let (buffers, bytes) = (Vec::with_capacity(steps * 8), Vec::with_capacity(steps * 256));
        Self { steps: Vec::with_capacity(steps), buffers, bytes, ..Self::default() }
    }

    /// Lets a finished launch list, whose kernels are its own, leave their arguments be from run to run.
    pub(crate) fn keep_arguments(&mut self, command: &Command) {
        self.last_ids = vec![Cell::new(0); command.operands.len() + 2];
    }

    /// Becomes a copy of another launch list, unless that would allocate.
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
                let mem = match (slot, memory) {
                    (Some(slot), Memory::PackedImage(texel)) => {
                        let texels = (slot.size_bytes / texel.size_bytes()).min(table.max_image_texels);
                        Some(slot.images.get(driver, &slot.mem, texel, texels)?)
                    }
                    _ => slot.map(|slot| &slot.mem),
                };
                driver.set_buffer(kernel, index.into(), mem)?;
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
        Memory::Packed | Memory::PackedImage(_) => bindings.packed,
    }
}

impl State {
    /// Queues the launches that fill the packed memory, or else those of a run.
    #[inline]
    pub(crate) fn launch(
        &mut self,
        list: &LaunchList,
        command: &Command,
        bindings: &Bindings<'_>,
        packs: bool,
    ) -> Result<()> {
        self.timeline.check()?;
        if list.constant_parameters != 0 {
            self.check_constant_buffers(list, bindings)?;
        }
        // The steps that pack are not those of a run, and a failure leaves arguments unset.
        let launched = self
            .claim(list, command, bindings)
            .and_then(|is_set| self.queue(list, bindings, packs, is_set && !packs));
        if packs || launched.is_err() {
            list.last_ids.iter().for_each(|id| id.set(0));
        }
        launched
    }

    /// The limit on `__constant` is on the whole buffer, however little of it a view takes.
    fn check_constant_buffers(&self, list: &LaunchList, bindings: &Bindings<'_>) -> Result<()> {
        for &(index, memory) in &list.buffers {
            if list.constant_parameters >> index & 1 == 1
                && let Some(slot) = self.buffers.get(bound(bindings, memory))
            {
                check_constant_size(index.into(), slot.size_bytes, self.properties.max_constant_bytes)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn queue(&mut self, list: &LaunchList, bindings: &Bindings<'_>, packs: bool, is_set: bool) -> Result<()> {
        let timed = self.timing.is_some() && !packs;
        let (mut first, mut last) = (None, None);
        for (index, step) in list.steps.iter().enumerate().filter(|(_, step)| step.packs == packs) {
            let event = self.attempt(|State { timeline, buffers, .. }| {
                if !is_set {
                    list.set_arguments(step, &timeline.driver, buffers, bindings)?;
                }
                timeline.driver.launch(&timeline.main, &step.kernel.kernel, &step.grid, timed)
            });
            match event {
                Ok(event) if first.is_none() => first = event,
                Ok(event) => last = event,
                Err(error) => {
                    let earlier = list.steps[..index].iter().filter(|step| !step.packs && !packs);
                    let mut taken = earlier.flat_map(|step| &list.buffers[step.buffers.clone()]);
                    let wrote = taken.any(|&(_, memory)| memory == Memory::Operand(0));
                    return Err(if wrote { error.after_writing() } else { error });
                }
            }
            self.timeline.note_launch(step.grid.is_piece)?;
        }
        if let Some(timing) = self.timing.as_mut().filter(|_| timed) {
            timing.push(&mut self.timeline, first, last);
        }
        Ok(())
    }

    /// Notes the use of every bound buffer, and says whether all are those of the launch list's last run.
    #[inline]
    fn claim(&mut self, list: &LaunchList, command: &Command, bindings: &Bindings<'_>) -> Result<bool> {
        let place = self.timeline.advance()?;
        self.timeline.launched = place;
        if place >= self.next_review {
            self.review_spares(place);
        }
        let (operands, mut same) = (bindings.operands, true);
        for at in 0..operands.len() + 2 {
            let working = if at == operands.len() { bindings.scratch } else { bindings.packed };
            let mut id = NULL_ID;
            if let Some(slot) = self.buffers.get_mut(operands.get(at).copied().unwrap_or(working)) {
                if !slot.writable {
                    slot.check_access(
                        command.operands.get(at).is_none_or(|operand| operand.access.writes()),
                    )?;
                }
                self.timeline.touch(&mut slot.last, place)?;
                if let Some(handover) = slot.handover() {
                    self.timeline.acquire(slot.id, &slot.mem, handover, false)?;
                }
                id = slot.id;
            }
            same &= list.last_ids.get(at).is_some_and(|last| last.replace(id) == id);
        }
        Ok(same)
    }
}
