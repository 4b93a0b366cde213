//! Laying temporaries out channels-last, where a device's convolutions prefer that.

use super::graph::Graph;
use super::usage::Placement;
use crate::command::{Command, OpKind, Operand};
use crate::{Layout, Result};

impl Graph<'_, '_> {
    pub fn lay_out_channels_last(&mut self, buffer: &mut Command) -> Result<()> {
        let mut has_windows = false;
        self.each_command(&mut |graph, at| has_windows |= graph.has_window(at));
        if !has_windows {
            return Ok(());
        }
        self.usages.place_temporaries(Placement::Undecided);
        self.each_operand(&mut |graph, at, slot, operand| {
            if graph.usages.placement(operand) == Placement::Undecided && graph.is_image(at, slot, operand) {
                graph
                    .usages
                    .set_placement(operand, Placement::ChannelsLast { at: at as u32, slot: slot as u8 });
            }
        });
        self.each_operand(&mut |graph, at, _, operand| {
            if graph.is_custom(at) || graph.channels_last(operand).is_none() {
                graph.usages.set_placement(operand, Placement::Unchanged);
            }
        });
        let mut round = 0;
        while self.withdraw_refused(buffer, round, &|graph, operand| graph.channels_last(operand)) {
            round += 1;
        }
        self.change_operands(buffer, &mut |graph, _, _, operand| {
            Some(operand.with(graph.channels_last(operand)?))
        })
    }

    fn has_window(&self, at: usize) -> bool {
        matches!(self.command(at).kind, OpKind::Conv2d(..) | OpKind::Pool(..))
    }

    /// Whether the operand is a whole storage in NCHW order, which a window moves over.
    fn is_image(&self, at: usize, slot: usize, operand: &Operand) -> bool {
        let storages = &self.engine.storages;
        slot < 2
            && self.has_window(at)
            && storages.devices.backend(self.device(at)).traits().channels_last
            && operand.layout.is_contiguous()
            && operand.layout.size_bytes() == storages.table[operand.storage].size_bytes
    }

    /// The operand's layout once its storage is channels-last.
    fn channels_last(&self, operand: &Operand) -> Option<Layout> {
        let Placement::ChannelsLast { at, slot } = self.usages.placement(operand) else { return None };
        let image = self.operand(at as usize, usize::from(slot)).layout;
        let &[batch, channels, height, width] = image.shape() else { return None };
        let dense = Layout::contiguous(image.dtype, image.shape()).ok()?;
        let new = Layout::contiguous(image.dtype, &[batch, height, width, channels])
            .ok()?
            .permute(&[0, 3, 1, 2])
            .ok()?;
        new.seen_through(&dense, &operand.layout)
    }
}
