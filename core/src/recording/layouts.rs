//! Laying temporaries out channels-last, where a device's convolutions prefer that.

use super::graph::Graph;
use crate::Layout;
use crate::command::{Operand, Skeleton};

/// In `Usage::note`, beside `2 * position + slot` of the operand that shows the storage as an image.
const UNDECIDED: u32 = u32::MAX;
const REFUSED: u32 = u32::MAX - 1;

impl Graph<'_, '_> {
    pub fn lay_out_channels_last(&mut self) {
        self.usage
            .iter_mut()
            .for_each(|usage| usage.note = if usage.temporary { UNDECIDED } else { REFUSED });
        self.each_operand(&mut |graph, at, slot, operand| {
            if graph.usage(operand).note == UNDECIDED && graph.is_image(at, slot, operand) {
                graph.usage(operand).note = (2 * at + slot) as u32;
            }
        });
        self.each_operand(&mut |graph, at, _, operand| {
            if graph.is_custom(at) || graph.channels_last(operand).is_none() {
                graph.usage(operand).note = REFUSED;
            }
        });
        self.each_operand(&mut |graph, at, slot, operand| {
            if let Some(layout) = graph.channels_last(operand) {
                graph.recorded_mut(at).command.operands[slot].layout = layout;
            }
        });
    }

    /// Whether the operand is a whole storage in NCHW order, which a window moves over.
    fn is_image(&self, at: usize, slot: usize, operand: &Operand) -> bool {
        let machine = &self.engine.machine;
        slot < 2
            && matches!(self.command(at).skeleton, Skeleton::Conv2d(..) | Skeleton::Pool(..))
            && machine.devices.backend(self.recorded(at).fixed.device).traits().channels_last
            && operand.layout.is_contiguous()
            && operand.layout.size_bytes() == machine.storages[operand.storage].size_bytes
    }

    /// The operand's layout once its storage is channels-last.
    fn channels_last(&self, operand: &Operand) -> Option<Layout> {
        let note =
            self.usage.get(operand.storage as usize).map(|usage| usage.note).filter(|&note| note < REFUSED)?
                as usize;
        let image = &self.command(note / 2).operands.get(note % 2)?.layout;
        let &[batch, channels, height, width] = image.shape() else { return None };
        let dense = Layout::contiguous(image.dtype, image.shape()).ok()?;
        let new = Layout::contiguous(image.dtype, &[batch, height, width, channels])
            .ok()?
            .permute(&[0, 3, 1, 2])
            .ok()?;
        new.seen_through(&dense, &operand.layout)
    }
}
