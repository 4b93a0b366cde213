//! Running one command: coherence for its operands, then the backend.

#![allow(unsafe_code)]

use super::coherence::Replica;
use super::state::Ready;
use super::{Cause, Event, HOST, Naming, Storage, Storages};
use crate::backend::{Bindings, Buffer, Plan};
use crate::capacities::{HOSTED, MAX_KERNEL_ARGS, READY_COPIES};
use crate::command::{Access, Command, MAX_OPERANDS, OpKind, Operand};
use crate::memory::{EntryId, IfHosted};
use crate::{Result, ensure};

/// What a command runs with besides its operands' storages.
#[derive(Clone, Copy, Default)]
pub struct PreparedLaunch {
    pub device: u8,
    /// The entry of `packed` among the constants that commands share.
    pub shared: IfHosted<EntryId>,
    pub plan: Plan,
    /// For the operands that a recording has packed into its arena.
    pub arena: Buffer,
    pub packed: Buffer,
}

pub const OVERLAP: &str = "the destination overlaps an input; use another tensor for the result";

/// Checks that no input overlaps the destination in a way that the op kind does not allow.
#[inline(always)]
pub fn check_overlap(command: &Command) -> Result<()> {
    let [destination, inputs @ ..] = &command.operands[..] else { return Ok(()) };
    for input in inputs {
        let fine = input.storage != destination.storage || may_share(&command.kind, destination, input);
        ensure!(fine, Overlap, OVERLAP);
    }
    Ok(())
}

/// Whether an input may lie as it does in the destination's storage.
#[inline(never)]
fn may_share(kind: &OpKind, destination: &Operand, input: &Operand) -> bool {
    (matches!(kind, OpKind::Map | OpKind::Row(_) | OpKind::QuantizedPair(..))
        && destination.is_same_view(input))
        || matches!(kind, OpKind::Custom(_))
        || destination.layout.is_apart_from(&input.layout)
}

/// Looks whether a device's copy is ready, and notes it in the storage.
#[cfg_attr(not(target_os = "none"), inline(never))]
fn find_ready(state: &mut Storage, replicas: &[Replica], device: u8) -> Option<Ready> {
    let place = state.place(device);
    let buffer = match device {
        _ if !replicas.get(place)?.valid.is_all(state.size_bytes) => return None,
        HOST if state.pending != 0 || state.needs_mapping() => return None,
        HOST => Buffer(state.address?.as_ptr().expose_provenance()),
        _ if state.shared == device && state.host_holds => return None,
        _ => replicas.get(usize::from(device))?.buffer,
    };
    let only = replicas.iter().enumerate().all(|(at, other)| at == place || other.valid.is_empty());
    let ready = Ready { buffer, device, only };
    state.ready = [ready; _];
    if READY_COPIES == 0 && device == HOST {
        state.ready_on_host = [true, only];
    }
    Some(ready)
}

impl Storages<'_> {
    /// Plans and queues a checked command, which its device supports, for one run.
    #[inline]
    pub fn run_once(&mut self, command: &Command, device: u8, cause: Cause, naming: Naming) -> Result<()> {
        let plan = self.devices.call(device, |backend| backend.plan(command, false))?;
        self.execute(command, &PreparedLaunch { device, plan, ..PreparedLaunch::default() }, cause, naming)
    }

    /// Queues a checked command, which its device supports, under its plan.
    #[inline]
    pub fn execute(
        &mut self,
        command: &Command,
        prepared: &PreparedLaunch,
        cause: Cause,
        naming: Naming,
    ) -> Result<()> {
        let device = prepared.device;
        let scratch = self.scratch(device, prepared.plan.scratch_bytes)?;
        let mut buffers = [Buffer::NONE; MAX_OPERANDS];
        let settled = self.find_buffers(command, prepared, &mut buffers);
        if !settled {
            self.prepare_operands(command, device, cause, &mut buffers)?;
        }
        let operands = &buffers[..command.operands.len().min(MAX_OPERANDS)];
        let bindings = Bindings { operands, scratch, packed: prepared.packed };
        self.emit_launch(device, command.name, naming);
        // SAFETY: ops keep their op kinds' rules, every layout is checked against its storage,
        // and each buffer has just been found ready or been bound.
        let result =
            self.devices.call(device, |backend| unsafe { backend.run(command, &prepared.plan, &bindings) });
        if let Err(error) = &result {
            if error.wrote() {
                self.note_failure(command);
            }
            return result;
        }
        self.devices.emit(&Event::Queued);
        self.devices.counters.launches += 1;
        // Only a user's kernel writes more than its first operand.
        let written = if matches!(command.kind, OpKind::Custom(_)) { MAX_OPERANDS } else { 1 };
        for operand in command.operands.iter().take(written).filter(|operand| operand.access.writes()) {
            match self.table.get_mut(operand.storage) {
                Some(state) if settled => state.last_writer = device + 1,
                Some(_) => self.note_result(operand, device),
                None => {}
            }
        }
        Ok(())
    }

    /// Finds the buffers of the operands that are ready, and says whether all are. Its frame is off firmware's stack
    /// while the kernel runs.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    fn find_buffers(
        &mut self,
        command: &Command,
        prepared: &PreparedLaunch,
        buffers: &mut [Buffer; MAX_OPERANDS],
    ) -> bool {
        let mut settled = true;
        for (operand, buffer) in command.operands.iter().zip(buffers) {
            if operand.has_storage() {
                let known = self.known_host_buffer(operand, prepared.device);
                match known.or_else(|| self.ready_buffer(operand, prepared.device)) {
                    Some(ready) => *buffer = ready,
                    None => settled = false,
                }
            } else if operand.storage != Operand::NO_STORAGE {
                *buffer = prepared.arena;
            }
        }
        settled
    }

    /// [`ready_buffer`](Self::ready_buffer), if firmware remembers it.
    #[inline(always)]
    fn known_host_buffer(&mut self, operand: &Operand, device: u8) -> Option<Buffer> {
        let (state, writes) = (self.table.get_mut(operand.storage)?, operand.access.writes());
        let is_known = READY_COPIES == 0 && device == HOST && state.ready_on_host[usize::from(writes)];
        let allowed = is_known && state.maps == 0 && (!writes || state.takes_results());
        if allowed { Some(Buffer(state.address?.as_ptr().expose_provenance())) } else { None }
    }

    #[inline(never)]
    fn note_result(&mut self, operand: &Operand, device: u8) {
        if operand.is_tracked() {
            self.copies(operand.storage).note_write(device, &operand.layout.span());
        }
    }

    /// The operand's buffer, if the whole storage is where the access needs it and stays so.
    #[inline]
    pub fn ready_buffer(&mut self, operand: &Operand, device: u8) -> Option<Buffer> {
        if let Some(known) = self.known_host_buffer(operand, device) {
            return Some(known);
        }
        let (state, writes) = (self.table.get_mut(operand.storage)?, operand.access.writes());
        let ready = match state.ready.first() {
            Some(&known) if known.device == device && known.buffer != Buffer::NONE => known,
            _ => find_ready(state, self.replicas.get(self.devices.replicas_of(operand.storage))?, device)?,
        };
        let allowed = state.maps == 0 && (!writes || (ready.only && state.takes_results()));
        allowed.then_some(ready.buffer)
    }

    /// Checks that nothing forbids the operand's access just now.
    pub fn check_operand(&self, operand: &Operand) -> Result<()> {
        let state = &self.table[operand.storage];
        state.check_unmapped()?;
        if operand.access.writes() { state.check_writable(false) } else { Ok(()) }
    }

    #[inline(never)]
    fn prepare_operands(
        &mut self,
        command: &Command,
        device: u8,
        cause: Cause,
        buffers: &mut [Buffer],
    ) -> Result<()> {
        #[derive(Clone, Copy, PartialEq)]
        enum Pass {
            Check,
            Read,
            Write,
            Bind,
        }
        let operands = &command.operands[..];
        // Only a user's kernel writes more than its first operand.
        let writes_several = matches!(command.kind, OpKind::Custom(_));
        // A bit for each operand that coherence applies to.
        let mut tracked = 0u32;
        for &pass in &[Pass::Check, Pass::Read, Pass::Write, Pass::Bind] {
            for at in 0..operands.len().min(buffers.len()) {
                let (operand, writes) = (&operands[at], operands[at].access.writes());
                tracked |= u32::from(pass == Pass::Check && operand.is_tracked()) << at;
                match pass {
                    _ if tracked >> at & 1 == 0 => {}
                    Pass::Check => self.check_operand(operand)?,
                    Pass::Read if writes || self.ready_buffer(operand, device).is_some() => {}
                    Pass::Write if !writes => {}
                    Pass::Read | Pass::Write => {
                        let copies = &mut self.copies(operand.storage);
                        let is_rival =
                            |other: &&Operand| other.is_tracked_write() && other.storage == operand.storage;
                        if MAX_KERNEL_ARGS > 1
                            && writes
                            && writes_several
                            && operands.iter().filter(is_rival).count() > 1
                        {
                            // One claim would disturb the other, so the device takes over the whole storage.
                            copies.take_over(device, cause)?;
                        }
                        copies.acquire(device, &operand.layout, operand.access, cause)?;
                    }
                    Pass::Bind => {
                        buffers[at] = match self.ready_buffer(operand, device) {
                            Some(ready) => ready,
                            None => self.copies(operand.storage).bind(device, operand.access)?,
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Stops trusting whatever the command writes.
    #[cold]
    pub fn note_failure(&mut self, command: &Command) {
        for operand in command.operands.iter().filter(|operand| operand.is_tracked_write()) {
            self.copies(operand.storage).note_damage(&operand.layout.span());
        }
    }

    /// Plans a recorded command, and takes and fills all the memory that running it needs.
    pub fn prepare(&mut self, command: &Command, device: u8, arena: Buffer) -> Result<PreparedLaunch> {
        let plan = self.plan_recorded(command, device)?;
        let mut prepared = PreparedLaunch { device, plan, arena, ..PreparedLaunch::default() };
        self.pack(command, &mut prepared).map(|()| prepared).inspect_err(|_| self.discard(&prepared))
    }

    fn pack(&mut self, command: &Command, prepared: &mut PreparedLaunch) -> Result<()> {
        let (device, plan) = (prepared.device, prepared.plan);
        // Fetching a constant may move the host's map of another in its storage, so all come before any is bound.
        for operand in command.operands.iter().filter(|operand| HOSTED && operand.is_tracked()) {
            if operand.constant {
                self.fetch_constant(operand, device)?;
            }
        }
        let mut buffers = [Buffer::NONE; MAX_OPERANDS];
        for (operand, buffer) in
            command.operands.iter().zip(&mut buffers).filter(|(operand, _)| operand.is_tracked())
        {
            if operand.constant {
                self.fetch_constant(operand, device)?;
                *buffer = self.copies(operand.storage).bind(device, Access::Read)?;
            } else if self.table[operand.storage].maps == 0 {
                self.copies(operand.storage).place(device)?;
            }
        }
        let scratch = self.scratch(device, plan.scratch_bytes)?;
        if plan.packed_bytes == 0 || self.find_packed(command, prepared) {
            return Ok(());
        }
        prepared.packed = self.allocate_untracked(device, plan.packed_bytes)?;
        let bindings = Bindings {
            operands: &buffers[..command.operands.len().min(MAX_OPERANDS)],
            scratch,
            packed: prepared.packed,
        };
        // SAFETY: as in `execute`, for the constant operands, which are all that it touches.
        self.devices.call(device, |backend| unsafe { backend.pack(command, &plan, &bindings) })?;
        self.offer_packed(command, prepared)
    }

    #[inline(always)]
    fn fetch_constant(&mut self, operand: &Operand, device: u8) -> Result<()> {
        self.check_operand(operand)?;
        self.copies(operand.storage).acquire(device, &operand.layout, Access::Read, Cause::Asked)
    }

    /// Undoes [`prepare`](Self::prepare).
    pub fn discard(&mut self, prepared: &PreparedLaunch) {
        self.devices.backend_mut(prepared.device).discard(&prepared.plan);
        self.release_packed(prepared);
    }
}
