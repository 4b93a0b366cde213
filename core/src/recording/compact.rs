//! Compact weights: a command whose packed constants would outgrow the originals reads those instead.

use crate::Result;
use crate::command::{Access, Algorithms, Command, OpKind};
use crate::engine::Engine;
use crate::storage::Cause;

/// What a backend may add to packed constants, to align them.
const ALIGNMENT_BYTES: usize = 64;

impl Engine<'_> {
    /// Changes a recorded command so that its plan packs no more bytes than its constant inputs have.
    pub(super) fn keep_weights_compact(&mut self, index: u32, command: &mut Command) -> Result<()> {
        let device = self.commands[index].prepared.device;
        self.commands[index].command.unpack(command);
        if let OpKind::Conv2d(_, _, algorithms, _) = &mut command.kind {
            *algorithms = Algorithms::Plain;
        }
        let inputs = 1..1 + command.kind.inputs();
        let weights = command.operands[inputs.clone()].iter().filter(|input| input.constant);
        // A broadcast matrix counts once.
        let original_bytes: usize =
            weights.map(|input| input.layout.size_bytes().min(input.layout.span().len())).sum();
        if original_bytes == 0 {
            return Ok(());
        }
        let plan = self.storages.plan_recorded(command, device)?;
        self.storages.devices.backend_mut(device).discard(&plan);
        if plan.packed_bytes > original_bytes + ALIGNMENT_BYTES {
            for input in
                command.operands[inputs].iter_mut().filter(|input| input.constant && input.is_tracked())
            {
                // A backend packs only what is marked constant. The weights still go to it now, and not in a replay.
                input.constant = false;
                self.storages.check_operand(input)?;
                self.storages.copies(input.storage).acquire(
                    device,
                    &input.layout,
                    Access::Read,
                    Cause::Asked,
                )?;
            }
        }
        self.store_command(index, command)
    }
}
