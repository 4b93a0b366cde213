//! Folding: work on constants is done once, when the recording ends.

use super::graph::Graph;
use crate::Result;
use crate::capacities::HOSTED;
use crate::command::{Command, OpKind};
use crate::engine::Kind;
use crate::expr::Step;
use crate::storage::{Cause, Naming, Storages};

/// Up to this size a result is always folded, so that work on it can be too.
const SMALL_BYTES: usize = 16 << 10;

impl Graph<'_, '_> {
    /// Runs each command that makes a temporary from constants alone; its result is a constant.
    /// Until `all`, large fills, widening casts and plain copies are left for their readers to absorb.
    pub fn fold(&mut self, command: &mut Command, all: bool) -> Result<()> {
        self.try_each_command(&mut |graph, at| {
            if !graph.is_foldable(at) {
                return Ok(());
            }
            graph.command(at).unpack(command);
            if all || !is_cheaper_unfolded(command) { graph.run_once(at, command) } else { Ok(()) }
        })?;
        self.connect()
    }

    /// Apart, so that its operands are off firmware's stack while a kernel runs.
    #[inline(never)]
    fn is_foldable(&self, at: usize) -> bool {
        if self.is_custom(at) {
            return false;
        }
        let destination = &self.operand(at, 0);
        self.command(at).operands().skip(1).all(|input| self.is_constant(&input))
            && self.replaces_storage(destination)
            && self.usages.of(destination).is_some_and(|usage| usage.temporary && usage.writes == 1)
    }

    fn run_once(&mut self, at: usize, command: &mut Command) -> Result<()> {
        if HOSTED {
            command.operands[0].constant = true;
        }
        let (destination, device) = (&command.operands[0], self.device(at));
        let naming = if HOSTED { Naming::recorded(self.recorded(at).layer) } else { Naming::default() };
        let storages = &mut self.engine.storages;
        let run = |storages: &mut Storages<'_>| storages.run_once(command, device, Cause::Asked, naming);
        // Firmware's stack has no room for a parallel-for between these frames and a kernel's.
        if HOSTED { run(storages) } else { storages.without_workers(run) }?;
        storages.table[destination.storage].kind = Kind::Constant;
        self.usages.of_mut(destination).into_iter().for_each(|usage| usage.temporary = false);
        self.remove(at);
        Ok(())
    }
}

/// Whether it is a large fill, a widening cast, or a copy that changes nothing.
fn is_cheaper_unfolded(command: &Command) -> bool {
    let [destination, inputs @ ..] = &command.operands[..] else { return false };
    let size_bytes = destination.layout.size_bytes();
    let read_bytes: usize =
        inputs.iter().filter(|input| input.is_tracked()).map(|input| input.layout.span().len()).sum();
    matches!(command.kind, OpKind::Map)
        && !command.epilogue.iter().any(|node| matches!(node.step, Step::Apply(..)))
        && size_bytes > SMALL_BYTES
        && (size_bytes > read_bytes
            || (size_bytes == read_bytes && inputs.iter().all(|input| input.layout.is_contiguous())))
}
