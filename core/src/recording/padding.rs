//! Folding a pad into the convolution or the pool that reads it, whose window then does the padding.

use super::graph::Graph;
use crate::command::{Border, Command, OpKind, Pooling, Window};
use crate::elementwise::RELU;
use crate::expr::{Node, Step};
use crate::{DType, Lane, Layout, MAX_RANK, Result};

/// A pad with a constant, which stores its result as it is.
pub struct ConstantPad {
    pub before: [usize; MAX_RANK],
    /// The constant, in the lane of the input's type.
    pub bits: u32,
}

impl Graph<'_, '_> {
    pub fn constant_pad(&self, at: usize) -> Option<ConstantPad> {
        let command = self.command(at);
        let OpKind::Pad(before, Border::Constant(bits)) = command.kind else { return None };
        let input = command.operand(1).layout;
        let is_plain = *command.epilogue() == [Node { dtype: input.dtype, step: Step::Result }];
        (is_plain && !input.is_empty()).then_some(ConstantPad { before, bits })
    }

    /// Lets a window read the input of each pad in front of it. A pad goes with its last reader.
    pub fn fold_padding(&mut self, at: usize, command: &mut Command) -> Result<()> {
        while let Some(from) = self.without_pad(at, command) {
            let mut writers = self.vertices[at].writers;
            writers[1] = self.vertices[from].writers[1];
            self.replace(at, command, &writers)?;
            if self.vertices[from].readers == 0 {
                self.forget_write(from);
                self.remove(from);
            }
        }
        Ok(())
    }

    /// Makes `command` the one at `at` with the padding of its input's writer, and returns that writer.
    fn without_pad(&self, at: usize, command: &mut Command) -> Option<usize> {
        let (OpKind::Conv2d(window, ..) | OpKind::Pool(window, _)) = self.command(at).kind else {
            return None;
        };
        let from = self.live_writer(at, 1)?;
        let pad = self.constant_pad(from)?;
        let (padded, input, view) =
            (self.operand(from, 0), self.operand(from, 1), self.operand(at, 1).layout);
        let unchanged =
            self.is_constant(&input) || self.usages.writer(&input) == self.vertices[from].writers[1];
        if !(unchanged && self.device(from) == self.device(at) && self.replaces_storage(&padded)) {
            return None;
        }
        let (image, before) = unpadded(&view, &padded.layout, &input.layout, &pad.before)?;
        let padding = [0, 1].map(|k| window.padding[k] + before[k] as u32);
        let (wider, result) = (Window { padding, ..window }, self.operand(at, 0).layout);
        self.command(at).unpack(command);
        command.operands[1] = input.with(image);
        // What adds nothing to a convolution's sums; 0 unless it is one on levels.
        let zero_point = command.zero_points()[0].cast_unsigned();
        match &mut command.kind {
            OpKind::Conv2d(window, ..) if pad.bits == zero_point => *window = wider,
            OpKind::Pool(window, pooling) if always_reaches(&wider, &image, &result) => {
                match pooling {
                    Pooling::Max if pad.bits == lowest_bits(image.dtype) => {}
                    Pooling::Max if pad.bits == 0 && self.reads_a_relu(from) => {}
                    Pooling::Average { count_padding }
                        if pad.bits == 0
                            && image.dtype.is_float()
                            && (*count_padding || stays_inside(window, &view, &result)) =>
                    {
                        *count_padding = true;
                    }
                    _ => return None,
                }
                *window = wider;
            }
            _ => return None,
        }
        self.is_accepted(at, command).then_some(from)
    }

    /// Whether a command's first input is the result of a ReLU, and so has nothing below 0.
    fn reads_a_relu(&self, at: usize) -> bool {
        let Some(from) = self.live_writer(at, 1) else { return false };
        let (last, result) = (self.command(from).epilogue().last(), self.operand(from, 0));
        matches!(last, Some(Node { step: Step::Apply(op, _), .. }) if **op == RELU)
            && result.layout.dtype == self.operand(at, 1).layout.dtype
            && self.replaces_storage(&result)
    }
}

/// The pad's `input` as an image, and the padding above it and to its left.
///
/// `view` must be all of `padded` with its axes in any order, and only its last two may have padding.
fn unpadded(
    view: &Layout,
    padded: &Layout,
    input: &Layout,
    before: &[usize; MAX_RANK],
) -> Option<(Layout, [usize; 2])> {
    let same_elements = (view.dtype, view.offset_bytes) == (padded.dtype, padded.offset_bytes)
        && view.len() == padded.len()
        && view.is_dense();
    let (mut image, mut padding) = (Layout::scalar(input.dtype, input.offset_bytes), [0; 2]);
    for (k, (size, stride)) in view.axes().enumerate() {
        if size == 1 {
            image.push(1, 0);
            continue;
        }
        let axis = padded.axes().position(|other| other == (size, stride))?;
        let (inner_size, inner_stride) = input.size_and_stride(axis);
        if inner_size != size {
            *padding.get_mut(k.checked_sub(2)?)? = before[axis];
        }
        image.push(inner_size, inner_stride);
    }
    same_elements.then_some((image, padding))
}

/// Down (0) or across (1): where the last window starts in the padded image, and how far a window spans.
fn last_window(window: &Window, result: &Layout, k: usize) -> (usize, usize) {
    let start = (result.size_and_stride(2 + k).0 - 1) * window.stride[k] as usize;
    (start, (window.size[k] as usize - 1) * window.dilation[k] as usize + 1)
}

/// Whether every window has a tap inside the image.
fn always_reaches(window: &Window, image: &Layout, result: &Layout) -> bool {
    (0..2).all(|k| {
        let ((start, span), before) = (last_window(window, result, k), window.padding[k] as usize);
        let size = image.size_and_stride(2 + k).0;
        before < span && start < before + size && window.dilation[k] as usize <= size
    })
}

/// Whether no window has a tap outside the image.
fn stays_inside(window: &Window, image: &Layout, result: &Layout) -> bool {
    (0..2).all(|k| {
        let (start, span) = last_window(window, result, k);
        window.padding[k] == 0 && start + span <= image.size_and_stride(2 + k).0
    })
}

/// The lowest value of a type, in its lane.
fn lowest_bits(dtype: DType) -> u32 {
    match dtype.lane() {
        Some(Lane::Float) => f32::NEG_INFINITY.to_bits(),
        Some(Lane::Signed) => u32::MAX << (8 * dtype.size_bytes() - 1),
        _ => 0,
    }
}
