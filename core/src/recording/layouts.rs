//! Laying temporaries out channels-last, where a device's convolutions prefer that.

use super::graph::Graph;
use super::usage::Placement;
use crate::capacities::FAST_PATHS;
use crate::command::{Command, OpKind, Operand};
use crate::memory::NO_INDEX;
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
            if graph.usages.placement(operand) == Placement::Undecided
                && graph.is_window_over(at, slot)
                && graph.is_whole(operand)
            {
                graph
                    .usages
                    .set_placement(operand, Placement::ChannelsLast { at: at as u32, slot: slot as u8 });
            }
        });
        if FAST_PATHS {
            self.find_sliced_images();
            self.spread_channels_last();
        }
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

    /// Finds the images of which windows see only some channels, as of a split or a concatenation.
    fn find_sliced_images(&mut self) {
        self.each_operand(&mut |graph, at, slot, operand| {
            let is_slice = || {
                let (&[batch, (2..), height, width], &[_, plane, ..]) =
                    (operand.layout.shape(), operand.layout.strides())
                else {
                    return false;
                };
                plane == (height * width) as isize
                    && operand.layout.sub_axes(2..4).is_contiguous()
                    && graph.len_of_storage(operand).is_multiple_of(batch * height * width)
            };
            if graph.usages.placement(operand) == Placement::Undecided
                && graph.is_window_over(at, slot)
                && is_slice()
            {
                graph
                    .usages
                    .set_placement(operand, Placement::ChannelsLast { at: at as u32, slot: slot as u8 });
            }
        });
    }

    fn len_of_storage(&self, operand: &Operand) -> usize {
        self.engine.storages.table[operand.storage].size_bytes / operand.layout.dtype.size_bytes()
    }

    /// Makes the neighbours of channels-last images so too, forward and then backward. The pads, resizes, maps and
    /// concatenations between two windows then transpose nothing.
    fn spread_channels_last(&mut self) {
        self.each_operand(&mut |graph, at, _, operand| {
            let takes_any_order =
                graph.keeps_channels(at) || matches!(graph.command(at).kind, OpKind::Reduce(_));
            if !takes_any_order && graph.usages.placement(operand) == Placement::Undecided {
                graph.usages.set_placement(operand, Placement::Unchanged);
            }
        });
        let positions = 0..self.vertices.len();
        for at in positions.clone().chain(positions.rev()) {
            if self.vertices[at].index == NO_INDEX || !self.keeps_channels(at) {
                continue;
            }
            let weights = matches!(self.command(at).kind, OpKind::Conv2d(..)).then_some(2);
            let slots = (0..self.command(at).operand_count()).filter(|&slot| Some(slot) != weights);
            let leads = |slot| self.channels_last(&self.operand(at, slot)).is_some_and(has_channels_inside);
            if !slots.clone().any(leads) {
                continue;
            }
            for slot in slots {
                let operand = &self.operand(at, slot);
                if self.usages.placement(operand) == Placement::Undecided && self.is_whole(operand) {
                    self.usages
                        .set_placement(operand, Placement::ChannelsLast { at: at as u32, slot: slot as u8 });
                }
            }
        }
    }

    /// Whether a command runs best with all its images in one order.
    fn keeps_channels(&self, at: usize) -> bool {
        self.has_window(at)
            || (self.command(at).operand_count() > 1
                && self.command(at).kind.looks_up(&self.operand(at, 1).layout))
            || matches!(
                self.command(at).kind,
                OpKind::Map
                    | OpKind::QuantizedPair(..)
                    | OpKind::Pad(..)
                    | OpKind::Resize(_)
                    | OpKind::Sample(_)
            )
    }

    fn has_window(&self, at: usize) -> bool {
        matches!(self.command(at).kind, OpKind::Conv2d(..) | OpKind::Pool(..))
    }

    /// Whether a window moves over the operand, on a device that prefers channels-last.
    #[inline(always)]
    fn is_window_over(&self, at: usize, slot: usize) -> bool {
        slot < 2
            && self.has_window(at)
            && self.engine.storages.devices.backend(self.device(at)).traits().channels_last
    }

    /// Whether the operand is all of its storage, in row-major order.
    #[inline(always)]
    fn is_whole(&self, operand: &Operand) -> bool {
        operand.layout.is_contiguous()
            && operand.layout.size_bytes() == self.engine.storages.table[operand.storage].size_bytes
    }

    /// The operand's layout once its storage is channels-last.
    fn channels_last(&self, operand: &Operand) -> Option<Layout> {
        let Placement::ChannelsLast { at, slot } = self.usages.placement(operand) else { return None };
        let image = self.operand(at as usize, usize::from(slot)).layout;
        let &[batch, mut channels, height, width] = image.shape() else { return None };
        if FAST_PATHS {
            let len = self.len_of_storage(&operand.with(image));
            channels = len.checked_div(batch * height * width)?;
        }
        let dense = Layout::contiguous(image.dtype, &[batch, channels, height, width]).ok()?;
        let new = Layout::contiguous(image.dtype, &[batch, height, width, channels])
            .ok()?
            .permute(&[0, 3, 1, 2])
            .ok()?;
        new.seen_through(&dense, &operand.layout)
    }
}

/// Whether a view is an image of several pixels, each with several channels side by side.
fn has_channels_inside(layout: Layout) -> bool {
    let moves = |axis| matches!(layout.size_and_stride(axis), (2.., stride) if stride != 0);
    layout.rank() == 4 && matches!(layout.size_and_stride(1), (2.., 1)) && (moves(2) || moves(3))
}
