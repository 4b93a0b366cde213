//! Asking the devices before a pass moves a temporary: a backend may refuse any strides or offset.

use super::graph::Graph;
use super::usage::Placement;
use crate::Layout;
use crate::command::{Command, Operand};
use crate::storage::HOST;

/// A temporary that stays as it was can make a device refuse the next command. Refusals may
/// spread like that this many times, and then the pass changes nothing.
const ROUNDS: usize = 4;

/// An operand's layout under its storage's [`Placement`], unless that is unchanged.
pub type Moved<'a> = &'a dyn Fn(&Graph<'_, '_>, &Operand) -> Option<Layout>;

impl Graph<'_, '_> {
    /// Leaves the temporaries of each command unchanged that its device would refuse once they are
    /// `moved`. Says whether there were any; the pass then asks again, with the next `round`.
    pub fn withdraw_refused(&mut self, trial: &mut Command, round: usize, moved: Moved<'_>) -> bool {
        let mut refused = false;
        self.each_command(&mut |graph, at| {
            // The host takes any layout.
            if graph.device(at) == HOST {
                return;
            }
            graph.command(at).unpack(trial);
            let mut changed = false;
            for operand in &mut trial.operands {
                if let Some(layout) = moved(graph, operand) {
                    (operand.layout, changed) = (layout, true);
                }
            }
            if changed && !graph.is_accepted(at, trial) {
                refused = true;
                for operand in &trial.operands {
                    graph.usages.set_placement(operand, Placement::Unchanged);
                }
            }
        });
        if refused && round + 1 == ROUNDS {
            self.usages.place_temporaries(Placement::Unchanged);
        }
        refused
    }
}
