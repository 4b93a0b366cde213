//! Packed constants, which commands share where their buffers would hold the same bytes.
//!
//! An entry lasts as long as a planned command uses it. Each of those holds a reference to the constant's storage, so
//! the storage's index cannot come to mean another meanwhile. Bare metal packs nothing, and has none of this.

use super::{PreparedLaunch, Storages};
use crate::backend::{Buffer, Packing, Plan};
use crate::capacities::HOSTED;
use crate::command::{Command, OpKind};
use crate::memory::{IfHosted, Interned};
use crate::{Layout, Result};

/// The most formats of a command's constants that a backend is told of.
#[cfg(not(target_os = "none"))]
const MAX_FORMATS: usize = 8;

/// The elements that were packed, and where.
#[derive(PartialEq, Eq, Hash)]
struct Source {
    device: u8,
    storage: u32,
    view: Layout,
}

impl Source {
    fn of(command: &Command, device: u8, slot: usize) -> Option<Self> {
        let operand =
            command.operands.get(slot).filter(|operand| operand.constant && operand.has_storage())?;
        let mut view = operand.layout;
        // A matrix is packed once for the whole batch that it is broadcast over.
        if matches!(command.kind, OpKind::Matmul(_)) {
            while view.rank() > 2 && matches!(view.size_and_stride(0), (1, _) | (_, 0)) {
                view = view.sub_axes(1..view.rank());
            }
        }
        Some(Self { device, storage: operand.storage, view })
    }
}

struct Packed {
    packing: Packing,
    size_bytes: usize,
    buffer: Buffer,
    /// The last of the [`Constants::counts`] that it was part of.
    counted: u64,
}

#[derive(Default)]
struct Constants {
    table: Interned<Source, Packed>,
    counts: u64,
}

#[derive(Default)]
pub struct PackedConstants([Constants; HOSTED as usize]);

impl PackedConstants {
    /// Begins a sum of [`uncounted_bytes`](Self::uncounted_bytes).
    #[inline(always)]
    pub fn begin_count(&mut self) {
        self.0.iter_mut().for_each(|constants| constants.counts += 1);
    }

    /// The size of a command's packed buffer, or 0 if this sum has it already.
    #[inline(always)]
    pub fn uncounted_bytes(&mut self, prepared: &PreparedLaunch) -> usize {
        if let (Some(Constants { table, counts }), Some(id)) = (self.0.first_mut(), prepared.shared.get())
            && table
                .value_mut(id)
                .is_some_and(|packed| core::mem::replace(&mut packed.counted, *counts) == *counts)
        {
            return 0;
        }
        prepared.plan.packed_bytes
    }
}

impl Storages<'_> {
    /// Plans a recorded command, and tells the backend how its constants are packed already.
    #[cfg(not(target_os = "none"))]
    pub fn plan_recorded(&mut self, command: &Command, device: u8) -> Result<Plan> {
        let mut formats = heapless::Vec::<Packing, MAX_FORMATS>::new();
        for slot in 1..=command.kind.inputs() {
            let Some(source) = Source::of(command, device, slot) else { continue };
            let found = self.packed.0.iter().flat_map(|constants| constants.table.find(&source));
            for (_, packed) in found.filter(|(_, packed)| usize::from(packed.packing.operand) == slot) {
                let _ = formats.push(packed.packing);
            }
        }
        self.devices.call(device, |backend| backend.plan_sharing(command, &formats))
    }

    #[cfg(target_os = "none")]
    #[inline(always)]
    pub fn plan_recorded(&mut self, command: &Command, device: u8) -> Result<Plan> {
        self.devices.call(device, |backend| backend.plan(command, true))
    }

    /// Gives a command the buffer that holds what it would pack, and says whether there is one.
    #[inline(always)]
    pub(super) fn find_packed(&mut self, command: &Command, prepared: &mut PreparedLaunch) -> bool {
        let (Some(Constants { table, .. }), Some((source, packing))) =
            (self.packed.0.first_mut(), wanted(command, prepared))
        else {
            return false;
        };
        let format = (packing, prepared.plan.packed_bytes);
        let found = table.find(&source).find(|(_, packed)| (packed.packing, packed.size_bytes) == format);
        let Some((id, &Packed { buffer, .. })) = found else { return false };
        table.retain(id);
        (prepared.packed, prepared.shared) = (buffer, IfHosted::new(Some(id)));
        true
    }

    /// Offers the buffer that a command has just filled to later ones.
    #[inline(always)]
    pub(super) fn offer_packed(&mut self, command: &Command, prepared: &mut PreparedLaunch) -> Result<()> {
        if let (Some(Constants { table, .. }), Some((source, packing))) =
            (self.packed.0.first_mut(), wanted(command, prepared))
        {
            let packed = Packed {
                packing,
                size_bytes: prepared.plan.packed_bytes,
                buffer: prepared.packed,
                counted: 0,
            };
            prepared.shared = IfHosted::new(Some(table.insert(&mut self.pool, source, packed)?));
        }
        Ok(())
    }

    /// Frees a command's packed buffer, unless another uses it.
    #[inline(always)]
    pub(super) fn release_packed(&mut self, prepared: &PreparedLaunch) {
        if let (Some(Constants { table, .. }), Some(id)) = (self.packed.0.first_mut(), prepared.shared.get())
            && table.release(&mut self.pool, id).is_none()
        {
            return;
        }
        self.free_untracked(prepared.device, prepared.packed);
    }
}

/// What a plan packs and how, if its backend says.
#[inline(always)]
fn wanted(command: &Command, prepared: &PreparedLaunch) -> Option<(Source, Packing)> {
    let packing = prepared.plan.packing.get()?;
    Some((Source::of(command, prepared.device, packing.operand.into())?, packing))
}
