//! Non-maximum suppression.

use super::reduce::check_indexable;
use super::types::{FLOATS, INTEGERS};
use super::{Classes, Count, Destination, Draft, Positions, consume, same_type, stretch};
use crate::command::{BoxFormat, Command, OpKind, Reduction, Suppression};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::storage::OVERLAP;
use crate::{DType, Layout, Result, Shape, elementwise, ensure, error, host};

impl Engine<'_> {
    /// The i32 indices of up to `max_results` boxes that no better box overlaps, best first, and then -1.
    ///
    /// `boxes` is `[...,n,4]`, and `scores`, of the same type, is `[...,n]`; the result is `[...,max_results]`.
    /// The boxes that score above `score_threshold`, which may be minus infinity, are taken from the highest score
    /// down, and among equals the lower index first. One is dropped if its intersection over union with a box that
    /// was kept is above `iou_threshold`, which is from 0 to 1. An empty box, or one with a NaN, overlaps nothing.
    ///
    /// `classes` is `[...,n]`, of integers; with it, only boxes of one class drop each other. The axes before `n`
    /// broadcast, so `[C,n]` scores beside `[n,4]` boxes give each of `C` classes its own results. `count` is a
    /// second destination, i32 and `[...]`, for how many boxes were kept. Types: floats.
    #[allow(clippy::too_many_arguments, reason = "they are those of the C function")]
    pub fn non_max_suppression(
        &mut self,
        dst: Destination,
        boxes: TensorId,
        scores: TensorId,
        classes: Option<Classes>,
        max_results: usize,
        iou_threshold: f32,
        score_threshold: f32,
        format: BoxFormat,
        count: Option<Count>,
    ) -> Result<Positions> {
        let (name, by_class) = ("non_max_suppression", classes.is_some());
        let kept = self.op(name, dst, &mut |engine, draft| {
            ensure!((0.0..=1.0).contains(&iou_threshold), Argument, "the IoU threshold must be from 0 to 1");
            ensure!(!score_threshold.is_nan(), Argument, "the score threshold is NaN");
            let kind = OpKind::Suppress(Suppression { iou_threshold, score_threshold, format, by_class });
            let domain = engine.domain_of_boxes(boxes, scores, classes)?;
            let out = engine.destination(draft, DType::I32, &ending_in(domain, max_results))?;
            let command = draft.begin(kind, &host::SUPPRESS, &out)?;
            engine.push_boxes(command, &domain, boxes, scores, classes)?;
            count.map_or(Ok(()), |count| engine.check_count(command, count))
        })?;
        if count.is_some() {
            self.op(name, count, &mut |engine, draft| engine.write_count(draft, kept))
                .inspect_err(|_| self.abandon(kept, dst.is_none()))?;
        }
        Ok(kept)
    }

    /// Checks the inputs, and gives the shape `[..., n]` that they broadcast to.
    #[inline(never)]
    fn domain_of_boxes(&self, boxes: TensorId, scores: TensorId, classes: Option<TensorId>) -> Result<Shape> {
        let boxes = self.layout(boxes)?;
        same_type(FLOATS.check(boxes.dtype)?, self.layout(scores)?.dtype)?;
        if let Some(classes) = classes {
            INTEGERS.check(self.layout(classes)?.dtype)?;
        }
        let [each @ .., 4] = boxes.shape() else { return Err(not_boxes(boxes)) };
        check_indexable(*each.last().ok_or_else(|| not_boxes(boxes))?)?;
        let mut domain = Shape::new(each)?;
        for other in [scores].into_iter().chain(classes) {
            let other = self.layout(other)?.shape();
            let fits = other.last() == each.last() && domain.grow_to(other);
            ensure!(fits, Shape, "the boxes are {} but their scores or classes are {}", boxes.shape(), other);
        }
        Ok(domain)
    }

    #[inline(never)]
    fn push_boxes(
        &self,
        command: &mut Command,
        domain: &Shape,
        boxes: TensorId,
        scores: TensorId,
        classes: Option<TensorId>,
    ) -> Result<()> {
        let mut with_corners = *domain;
        crate::layout::check_rank(domain.len() + 1)?;
        with_corners.push(4);
        stretch(self.push_input(command, boxes)?, &with_corners)?;
        if let Some(classes) = classes {
            stretch(self.push_input(command, classes)?, domain)?;
        }
        let mut scores = self.input(scores)?;
        stretch(&mut scores, domain)?;
        consume(command, &scores)?;
        command.epilogue.push(DType::I32, Step::Result).map(drop)
    }

    /// Checks the second destination before the first is written.
    #[inline(never)]
    fn check_count(&self, command: &Command, count: TensorId) -> Result<()> {
        let (count, batch) = (self.output(count)?, batch_of(&command.domain));
        let given = &count.layout;
        ensure!(given.dtype == DType::I32, DType, "the count is {}, not i32", given.dtype);
        ensure!(given.has_shape(batch), Shape, "the count is {} but the batch is {}", given.shape(), batch);
        let mut sharers = command.operands.iter().filter(|other| other.storage == count.storage);
        ensure!(sharers.all(|other| given.is_apart_from(&other.layout)), Overlap, OVERLAP);
        Ok(())
    }

    /// A command has one destination, so the count is a sum over the indices.
    fn write_count(&mut self, draft: &mut Draft, kept: TensorId) -> Result<()> {
        let kept = self.input(kept)?;
        let out = self.destination(draft, DType::I32, batch_of(kept.layout.shape()))?;
        let command = draft.begin(OpKind::Reduce(Reduction::Sum), &host::SUM, &out)?;
        consume(command, &kept)?;
        let zero_and_index = [command.prologue.push(DType::I32, Step::Constant(0))?, 0];
        let is_box = command.prologue.apply(DType::Bool, &elementwise::LESS_EQUAL, &zero_and_index)?;
        command.prologue.push(DType::I32, Step::Cast(is_box))?;
        command.epilogue.push(DType::I32, Step::Result).map(drop)
    }
}

fn not_boxes(layout: &Layout) -> crate::Error {
    error!(Shape, "the boxes are {}, not [...,n,4]", layout.shape())
}

/// All the axes but the last.
fn batch_of(shape: &[usize]) -> &[usize] {
    shape.split_last().map_or(shape, |(_, batch)| batch)
}

fn ending_in(mut shape: Shape, size: usize) -> Shape {
    if let Some(last) = shape.last_mut() {
        *last = size;
    }
    shape
}
