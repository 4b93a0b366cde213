//! Folding a pad or a nearest upsampling into the convolution or the pool that reads it, whose window then does that work.

use super::graph::Graph;
use crate::capacities::HOSTED;
use crate::command::{Border, Command, OpKind, Operand, Pooling, Upsampling, Window};
use crate::elementwise::RELU;
use crate::expr::{Node, Step};
use crate::resampling::{Method, Resampling};
use crate::{DType, Lane, Layout, MAX_RANK, Result};

/// A pad with a constant, which stores its result as it is.
pub struct ConstantPad {
    pub before: [usize; MAX_RANK],
    /// The constant, in the lane of the input's type.
    pub bits: u32,
}

impl Graph<'_, '_> {
    pub fn constant_pad(&self, at: usize) -> Option<ConstantPad> {
        let OpKind::Pad(before, Border::Constant(bits)) = self.command(at).kind else { return None };
        self.passes_input_on(at).then_some(ConstantPad { before, bits })
    }

    /// Whether a command stores its result as it is, in the type of an input that has elements.
    fn passes_input_on(&self, at: usize) -> bool {
        let input = self.operand(at, 1).layout;
        *self.command(at).epilogue() == [Node { dtype: input.dtype, step: Step::Result }] && !input.is_empty()
    }

    /// Lets a window read the input of each pad in front of it, and then that of an upsampling. Each goes with its
    /// last reader.
    pub fn fold_into_window(&mut self, at: usize, command: &mut Command) -> Result<()> {
        while let Some(from) = self.without_pad(at, command) {
            self.bypass(at, from, command)?;
        }
        self.without_upsampling(at, command).map_or(Ok(()), |from| self.bypass(at, from, command))
    }

    /// Puts `command` at `at`. It reads the input of `from`.
    fn bypass(&mut self, at: usize, from: usize, command: &Command) -> Result<()> {
        let mut writers = self.vertices[at].writers;
        writers[1] = self.vertices[from].writers[1];
        self.replace(at, command, &writers)?;
        self.remove_if_unread(from);
        Ok(())
    }

    /// The input of `from`, which enlarges it into the image at `at`, as an image too; and the axes of it that grow
    /// into the height and the width.
    fn smaller_image(&self, at: usize, from: usize) -> Option<(Operand, [Option<usize>; 2])> {
        let (larger, input) = (self.operand(from, 0), self.operand(from, 1));
        let unchanged =
            self.is_constant(&input) || self.usages.writer(&input) == self.vertices[from].writers[1];
        if !(unchanged && self.device(from) == self.device(at) && self.replaces_storage(&larger)) {
            return None;
        }
        let (image, axes) = as_image(&self.operand(at, 1).layout, &larger.layout, &input.layout)?;
        Some((input.with(image), axes))
    }

    /// Makes `command` the convolution at `at` with the upsampling of its input's writer, and returns that writer.
    fn without_upsampling(&self, at: usize, command: &mut Command) -> Option<usize> {
        let (OpKind::Conv2d(_, 1, ..), from) = (&self.command(at).kind, self.live_writer(at, 1)?) else {
            return None;
        };
        let resize = self.command(from);
        let is_nearest = matches!(resize.kind, OpKind::Resize(Resampling { method: Method::Quotient, .. }))
            && resize.kind.yuv().is_none();
        if !(HOSTED && is_nearest && self.passes_input_on(from)) {
            return None;
        }
        let ((input, _), view) = (self.smaller_image(at, from)?, self.operand(at, 1).layout);
        let factor = |axis: usize| {
            let (large, small) = (view.size_and_stride(axis).0, input.layout.size_and_stride(axis).0);
            large.checked_div(small).filter(|factor| *factor > 0 && factor * small == large)?.try_into().ok()
        };
        self.command(at).unpack(command);
        command.operands[1] = input;
        let OpKind::Conv2d(window, ..) = &mut command.kind else { return None };
        window.upsampling = Upsampling::by([factor(2)?, factor(3)?]);
        self.is_accepted(at, command).then_some(from)
    }

    /// Makes `command` the one at `at` with the padding of its input's writer, and returns that writer.
    fn without_pad(&self, at: usize, command: &mut Command) -> Option<usize> {
        let (OpKind::Conv2d(window, ..) | OpKind::Pool(window, _)) = self.command(at).kind else {
            return None;
        };
        let from = self.live_writer(at, 1)?;
        let pad = self.constant_pad(from)?;
        let ((input, axes), view) = (self.smaller_image(at, from)?, self.operand(at, 1).layout);
        let (image, before) = (input.layout, axes.map(|axis| axis.map_or(0, |axis| pad.before[axis])));
        let padding = [0, 1].map(|k| window.padding[k] + before[k] as u32);
        let (wider, result) = (Window { padding, ..window }, self.operand(at, 0).layout);
        self.command(at).unpack(command);
        command.operands[1] = input;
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

/// `input` as an image, and those of its axes that are the height and the width, if they differ in `larger`.
///
/// `view` must be all of `larger` with its axes in any order, and only its last two may differ.
fn as_image(view: &Layout, larger: &Layout, input: &Layout) -> Option<(Layout, [Option<usize>; 2])> {
    let same_elements = (view.dtype, view.offset_bytes) == (larger.dtype, larger.offset_bytes)
        && view.len() == larger.len()
        && view.is_dense();
    let (mut image, mut axes) = (Layout::scalar(input.dtype, input.offset_bytes), [None; 2]);
    for (k, (size, stride)) in view.axes().enumerate() {
        if size == 1 {
            image.push(1, 0);
            continue;
        }
        let axis = larger.axes().position(|other| other == (size, stride))?;
        let (inner_size, inner_stride) = input.size_and_stride(axis);
        if inner_size != size {
            *axes.get_mut(k.checked_sub(2)?)? = Some(axis);
        }
        image.push(inner_size, inner_stride);
    }
    same_elements.then_some((image, axes))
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
