//! A resize that has taken over a pad. Each margin is a map, and the rest an ordinary resize into a view.

use super::job::Job;
use crate::command::{Command, MAX_OPERANDS, OpKind, Operand};
use crate::expr::{Node, Step};
use crate::resampling::Margins;
use core::ops::Range;

/// Fills the margins, and has `resize` fill what they surround.
#[inline(never)]
pub(super) unsafe fn run(job: &Job<'_>, margins: &Margins, resize: unsafe fn(&Job<'_>)) {
    let Some(&[height, width]) = job.layout(0).shape().last_chunk() else { return };
    let [[top, bottom], [left, right]] = margins.sides;
    let (rows, columns) = (top..height - bottom, left..width - right);
    let mut operands = heapless::Vec::<Operand, MAX_OPERANDS, u8>::new();
    cut(job, [rows.clone(), columns.clone()], &mut operands);
    resize(&Job { operands: &operands, ..*job });
    let regions = [
        [0..top, 0..width],
        [rows.end..height, 0..width],
        [rows.clone(), 0..left],
        [rows, columns.end..width],
    ];
    for region in regions.into_iter().filter(|region| !region.iter().any(Range::is_empty)) {
        fill(job, margins, region);
    }
}

/// Gives the operands, with the destination and those of the epilogue cut down to some rows and columns.
fn cut(job: &Job<'_>, region: [Range<usize>; 2], out: &mut heapless::Vec<Operand, MAX_OPERANDS, u8>) {
    let inputs = 1..=job.command.kind.inputs();
    for (slot, operand) in job.operands.iter().enumerate() {
        let mut layout = operand.layout;
        for (axis, range) in (-2..).zip(&region).filter(|_| !inputs.contains(&slot)) {
            layout = layout.slice(axis, range.start as isize, range.end as isize, 1).unwrap_or(layout);
        }
        let _ = out.push(operand.with(layout));
    }
}

/// Apart, so that its command is off the stack while the resize runs.
#[inline(never)]
unsafe fn fill(job: &Job<'_>, margins: &Margins, region: [Range<usize>; 2]) {
    let mut map = Command::new(job.command.name, OpKind::Map, &super::MAP);
    cut(job, region, &mut map.operands);
    // A map orders its loops by all its operands, and this one reads none of the inputs.
    let destination = map.operands[0].layout;
    map.operands
        .iter_mut()
        .skip(1)
        .take(job.command.kind.inputs())
        .for_each(|input| input.layout = destination);
    let constant = Step::Constant(margins.bits);
    if margins.is_stored {
        map.epilogue.assign(&[Node { dtype: destination.dtype, step: constant }]);
    } else {
        for node in job.command.epilogue.iter() {
            let _ =
                map.epilogue.push(node.dtype, if node.step == Step::Result { constant } else { node.step });
        }
    }
    super::map::run(&Job { command: &map, operands: &map.operands, ..*job });
}
