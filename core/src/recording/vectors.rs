//! Rewrites of layers that multiply one vector. They do so little that a launch is much of their cost.

use super::graph::Graph;
use super::splice::{Part, Splice};
use crate::command::{Command, OpKind, RowOp};
use crate::expr::{Node, Step};
use crate::{Result, host};

impl Graph<'_, '_> {
    pub fn part(&self, at: usize) -> Part<'_> {
        Part { command: self.command(at), writers: &self.vertices[at].writers }
    }

    /// Whether it is a convolution of floats that multiplies a matrix by the one pixel of each image.
    fn multiplies_pixel(&self, at: usize) -> bool {
        let OpKind::Conv2d(window, 1, _, None) = self.command(at).kind else { return false };
        let is_pixel = |slot| matches!(self.operand(at, slot).layout.shape(), [_, _, 1, 1]);
        window.padding == [0; 2] && (0..3).all(is_pixel) && self.operand(at, 1).layout.dtype.is_float()
    }

    /// Splices such a convolution with the map that repeats its result over an image, as in a squeeze-and-excite
    /// block. Each pixel then computes it again, so it must cost the device less than a launch.
    pub fn spread(&self, from: usize, at: usize, slot: usize, splice: &mut Splice<'_>) -> bool {
        if !self.multiplies_pixel(from) || self.command(at).kind != OpKind::Map {
            return false;
        }
        let multiply_adds =
            self.operand(at, 0).layout.len().saturating_mul(self.operand(from, 1).layout.shape()[1]);
        let traits = self.engine.storages.devices.backend(self.device(at)).traits();
        traits.launch_multiply_adds.get().is_some_and(|most| multiply_adds <= most)
            && splice.spread(self.part(from), self.part(at), slot).is_some()
            && self.is_accepted(at, splice.command)
    }

    /// Makes a matmul of each such convolution. Backends have kernels for one row of that, and pack nothing for them.
    pub fn multiply_pixels_as_vectors(&mut self, command: &mut Command) -> Result<()> {
        self.try_each_command(&mut |graph, at| {
            if !graph.multiplies_pixel(at) {
                return Ok(());
            }
            graph.command(at).unpack(command);
            (command.kind, command.host) = (OpKind::Matmul(None), &host::MATMUL);
            command.operands.iter_mut().for_each(|operand| operand.layout = operand.layout.sub_axes(0..2));
            command.operands[2].layout = command.operands[2].layout.transpose(0, 1)?;
            if graph.is_accepted(at, command) { graph.store(at, command) } else { Ok(()) }
        })
    }

    /// Lets a matmul of one row compute the RMS norm that makes that row. The norm goes with its last reader.
    pub fn fold_norm(&mut self, at: usize, splice: &mut Splice<'_>) -> Result<()> {
        let Some(from) = self.with_norm(at, splice) else { return Ok(()) };
        self.replace(at, splice.command, &splice.writers)?;
        self.remove_if_unread(from);
        Ok(())
    }

    /// Splices the matmul at `at` with the norm in front of it, and returns that norm.
    fn with_norm(&self, at: usize, splice: &mut Splice<'_>) -> Option<usize> {
        let (OpKind::Matmul(None), from) = (&self.command(at).kind, self.live_writer(at, 1)?) else {
            return None;
        };
        let norm = self.command(from);
        let (OpKind::Row(RowOp::RmsNorm(epsilon)), [Node { step: Step::Load(source), .. }]) =
            (&norm.kind, norm.prologue())
        else {
            return None;
        };
        let (normed, row) = (self.operand(from, 0), self.operand(at, 1).layout);
        let is_one_row = normed.layout.shape().last() == Some(&row.len()) && normed.layout.len() == row.len();
        let possible = is_one_row
            && self.usages.of(&normed).is_some_and(|usage| usage.temporary)
            && norm.operands().skip(1).all(|input| input.storage != normed.storage)
            && self.can_wait(from, at, 1);
        possible.then(|| splice.normalize(self.part(from), self.part(at), *source, *epsilon))??;
        self.is_accepted(at, splice.command).then_some(from)
    }
}
