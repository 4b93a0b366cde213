//! Where each buffer lies in the one arena. Those that are never alive at once share bytes.

use super::program::{Program, Role, Step, View};
use super::{ALIGN_BYTES, have_same_strides};
use crate::Result;
use crate::error::ensure;
use crate::tensor::Builder;
use libtensor_core::recording::Lifetime;

pub struct Arena {
    pub size_bytes: usize,
    /// For each buffer; 0 for those that are not in the arena.
    pub offsets: Vec<usize>,
}

/// Moment 0 is when the caller writes the inputs. The steps follow, and then the caller reads the outputs.
pub fn plan(program: &Program, builder: &Builder) -> Result<Arena> {
    let end = program.steps.len() as u32 + 1;
    let mut spans = vec![None; program.buffers.len()];
    let mut touch = |view: &View, moment: u32| {
        if program.values(view).is_none() {
            let (first, last) = spans[view.buffer].unwrap_or((moment, moment));
            spans[view.buffer] = Some((first.min(moment), last.max(moment)));
        }
    };
    let variables = || program.resets.iter().map(|step| &step.destination);
    program.inputs.iter().chain(variables()).for_each(|view| touch(view, 0));
    program.outputs.iter().chain(variables()).for_each(|view| touch(view, end));
    for (moment, step) in (1..).zip(&program.steps) {
        step.views().for_each(|view| touch(view, moment));
    }

    // A result that takes an argument's place joins that one's block.
    let mut blocks: Vec<Lifetime> = Vec::new();
    let mut block_of: Vec<Option<usize>> = vec![None; spans.len()];
    let mut alive: Vec<_> = (0..spans.len()).filter_map(|buffer| Some((spans[buffer]?, buffer))).collect();
    alive.sort_unstable();
    for ((first, last), buffer) in alive {
        let writer = first.checked_sub(1).and_then(|at| program.steps.get(at as usize));
        let replaced = writer.filter(|step| step.destination.buffer == buffer).and_then(|step| {
            let mut candidates = step.reads().filter(|view| can_overwrite(program, step, view));
            candidates.find_map(|view| block_of[view.buffer].filter(|&block| blocks[block].last == first))
        });
        block_of[buffer] = replaced.inspect(|&block| blocks[block].last = last).or_else(|| {
            blocks.push(Lifetime::new(program.buffers[buffer].size_bytes, first, last));
            Some(blocks.len() - 1)
        });
    }

    let size_bytes = builder.engine(|engine| engine.plan_arena(&mut blocks, ALIGN_BYTES))?;
    ensure!(
        size_bytes <= i32::MAX as usize,
        Limit,
        "the arena would take {size_bytes} bytes; the limit is 2 GiB"
    );
    let offsets = block_of.iter().map(|block| block.map_or(0, |block| blocks[block].offset_bytes)).collect();
    Ok(Arena { size_bytes: size_bytes.max(ALIGN_BYTES), offsets })
}

/// Whether a step could write its result over an argument, if nothing else needed that.
fn can_overwrite(program: &Program, step: &Step, argument: &View) -> bool {
    let result = &step.destination.layout;
    let lies_alike = |view: &View| {
        let layout = &view.layout;
        (layout.dtype, layout.offset_bytes, layout.shape())
            == (result.dtype, result.offset_bytes, result.shape())
            && have_same_strides(layout, result)
    };
    // Core copies the 64-bit types by a kernel of their own, which needs them apart.
    step.works_in_place
        && result.dtype.lane().is_some()
        && matches!(program.buffers[argument.buffer].role, Role::Temporary | Role::Input)
        && program.is_whole(&step.destination)
        && step.reads().filter(|view| view.buffer == argument.buffer).all(lies_alike)
}
