//! The layouts of views. None of these copies, and each stays within the elements of its source.

use super::{Layout, MAX_RANK, Rank, check_rank, wrap_index};
use crate::{BLOCK_LEN, Result, ensure, error};
use core::ops::Range;

/// In a reshape: the size that makes the number of elements come out.
pub const INFER: isize = -1;
/// In a reshape: the size that this axis has now.
pub const KEEP: isize = -2;

#[doc(hidden)]
impl Layout {
    /// The layout of only these axes, with every other index at 0.
    pub fn sub_axes(&self, axes: Range<usize>) -> Self {
        let mut view = Self::scalar(self.dtype, self.offset_bytes);
        view.append(self, axes);
        view
    }

    /// Appends these axes of another layout.
    fn append(&mut self, from: &Self, axes: Range<usize>) {
        for axis in axes.start..axes.end.min(from.rank()) {
            self.push(from.dims[axis], from.strides[axis]);
        }
    }

    /// Keeps `count` elements of `axis`, from `start` and `step` apart; the caller has checked them.
    fn narrow(&self, axis: usize, start: usize, count: usize, step: isize) -> Result<Self> {
        let mut view = *self;
        if let (Some(size), Some(stride)) = (view.dims.get_mut(axis), view.strides.get_mut(axis)) {
            let skipped = if count == 0 { 0 } else { stride.wrapping_mul(start as isize) };
            let whole = !self.dtype.is_block() || skipped % BLOCK_LEN as isize == 0;
            ensure!(whole, Shape, "the view would cut a {} block", self.dtype);
            view.offset_bytes = self.offset_bytes.wrapping_add_signed(self.distance_bytes(skipped));
            *size = count;
            *stride = if count > 1 { stride.wrapping_mul(step) } else { *stride };
        }
        Ok(view)
    }

    /// Python's `start:stop:step` on one axis: negative bounds count from the end, and bounds past
    /// either end are clamped, so `isize::MIN` and `isize::MAX` stand for an open end.
    pub fn slice(&self, axis: isize, start: isize, stop: isize, step: isize) -> Result<Self> {
        let axis = self.axis(axis)?;
        ensure!(step != 0, Argument, "the step is 0");
        let size = self.shape().get(axis).map_or(0, |&size| size as isize);
        let back = isize::from(step < 0);
        let clamp = |at: isize| (if at < 0 { at + size } else { at }).max(-back).min(size - back);
        let (start, stop) = (clamp(start), clamp(stop));
        let distance = if step < 0 { start - stop } else { stop - start }.max(0) as usize;
        self.narrow(axis, start as usize, distance.div_ceil(step.unsigned_abs().max(1)), step)
    }

    /// Picks one index of an axis, and drops the axis.
    pub fn select(&self, axis: isize, index: isize) -> Result<Self> {
        let at = self.axis(axis)?;
        let size = self.shape().get(at).copied().unwrap_or(0);
        let Some(index) = wrap_index(index, size) else {
            return Err(error!(Argument, "index {} is outside axis {} of {}", index, at, self.shape()));
        };
        self.narrow(at, index, 1, 1)?.squeeze(axis)
    }

    /// Picks an index of the last axis, which the caller has checked, and drops the axis in place.
    pub(crate) fn select_last(&mut self, index: isize) {
        if let Some(rank) = Rank::of(self.rank().wrapping_sub(1)) {
            let last = (rank as usize).min(MAX_RANK - 1);
            self.offset_bytes = self
                .offset_bytes
                .wrapping_add_signed(self.distance_bytes(self.strides[last].wrapping_mul(index)));
            (self.dims[last], self.strides[last], self.rank) = (0, 0, rank);
        }
    }

    /// Drops the third axis from the end, and makes the next `count` times as long, with its own stride or with that one's.
    pub(crate) fn fold_third_last(&mut self, count: usize, takes_stride: bool) {
        let (Some(axis), Some(rank)) = (self.rank().checked_sub(3), Rank::of(self.rank().wrapping_sub(1)))
        else {
            return;
        };
        self.dims[axis] = self.dims[axis + 1].wrapping_mul(count);
        self.strides[axis] = self.strides[axis + usize::from(!takes_stride)];
        (self.dims[axis + 1], self.strides[axis + 1]) = (self.dims[axis + 2], self.strides[axis + 2]);
        (self.dims[axis + 2], self.strides[axis + 2], self.rank) = (0, 0, rank);
    }

    /// Reverses one axis.
    pub fn flip(&self, axis: isize) -> Result<Self> {
        self.slice(axis, isize::MAX, isize::MIN, -1)
    }

    /// Frames of `size` elements that begin `step` apart: the axis counts them, and a new last axis runs along each.
    pub fn unfold(&self, axis: isize, size: usize, step: usize) -> Result<Self> {
        let axis = self.axis(axis)?;
        let (length, stride) = self.size_and_stride(axis);
        check_rank(self.rank() + 1)?;
        ensure!(size > 0 && step > 0, Argument, "the size and the step must not be 0");
        ensure!(
            size <= length,
            Shape,
            "a frame of {} is longer than axis {} of {}",
            size,
            axis,
            self.shape()
        );
        let mut view = self.narrow(axis, 0, (length - size) / step.max(1) + 1, step as isize)?;
        view.push(size, stride);
        Ok(view)
    }

    /// Reorders the axes: axis `k` of the view is axis `order[k]` of this layout.
    pub fn permute(&self, order: &[isize]) -> Result<Self> {
        let (mut view, mut unseen) = (*self, (1u32 << self.rank()) - 1);
        for to in 0..order.len().min(self.rank()) {
            let axis = self.axis(order[to])?.min(MAX_RANK - 1);
            (view.dims[to], view.strides[to]) = (self.dims[axis], self.strides[axis]);
            unseen &= !(1 << axis);
        }
        let each_once = order.len() == self.rank() && unseen == 0;
        ensure!(each_once, Argument, "the order must name each axis of {} once", self.shape());
        Ok(view)
    }

    /// Swaps two axes.
    pub fn transpose(&self, a: isize, b: isize) -> Result<Self> {
        let (a, b) = (self.axis(a)?.min(MAX_RANK - 1), self.axis(b)?.min(MAX_RANK - 1));
        let mut view = *self;
        view.dims.swap(a, b);
        view.strides.swap(a, b);
        Ok(view)
    }

    /// Swaps an axis, which the caller has checked, with the last in place.
    pub(crate) fn swap_with_last(&mut self, axis: usize) {
        if let Some(last) = self.rank().checked_sub(1).filter(|&last| axis < last) {
            self.dims.swap(axis, last);
            self.strides.swap(axis, last);
        }
    }

    /// Stretches the layout to `shape` by NumPy's rules, with strides of 0.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        let mut view = *self;
        view.broadcast(shape).map(|()| view)
    }

    /// [`broadcast_to`](Self::broadcast_to) in place. A failure changes nothing.
    pub(crate) fn broadcast(&mut self, shape: &[usize]) -> Result<()> {
        let rank = Rank::new(shape.len())?;
        let mut fits = self.rank() <= shape.len();
        let added = shape.len().wrapping_sub(self.rank());
        for axis in 0..self.rank() {
            fits &= self.dims[axis] == 1 || shape.get(axis.wrapping_add(added)) == Some(&self.dims[axis]);
        }
        ensure!(fits, Shape, "{} does not broadcast to {}", self.shape(), shape);
        for axis in (0..(rank as usize).min(shape.len())).rev() {
            let (size, stride) = self.size_and_stride(axis.wrapping_sub(added));
            (self.dims[axis], self.strides[axis]) =
                (shape[axis], if size == shape[axis] { stride } else { 0 });
        }
        self.rank = rank;
        Ok(())
    }

    /// Drops an axis of size 1.
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        let at = self.axis(axis)?;
        ensure!(self.dims.get(at) == Some(&1), Shape, "axis {} of {} is not of size 1", at, self.shape());
        let mut view = self.sub_axes(0..at);
        view.append(self, at + 1..MAX_RANK);
        Ok(view)
    }

    /// Inserts an axis of size 1, which becomes axis `axis` of the view.
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        check_rank(self.rank() + 1)?;
        let Some(at) = wrap_index(axis, self.rank() + 1) else {
            return Err(error!(Argument, "{} has no axis {}", self.shape(), axis));
        };
        let mut view = self.sub_axes(0..at);
        let (size, stride) = self.size_and_stride(at);
        view.push(1, if at < self.rank() { stride.wrapping_mul(size as isize) } else { 1 });
        view.append(self, at..MAX_RANK);
        Ok(view)
    }

    /// The same elements in row-major order under another shape, if strides can express that.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let mut view = Self::contiguous(self.dtype, shape);
        if let Ok(contiguous) = &mut view
            && let Err(error) = self.lay_out(contiguous)
        {
            view = Err(error);
        }
        view
    }

    /// Gives a contiguous layout the offset and strides under which it has this one's elements.
    fn lay_out(&self, view: &mut Self) -> Result<()> {
        view.offset_bytes = self.offset_bytes;
        ensure!(
            view.len() == self.len(),
            Shape,
            "{} and {} differ in their number of elements",
            self.shape(),
            view.shape()
        );
        if self.is_contiguous() {
            return Ok(());
        }
        // From the innermost axis out, `left` elements remain in a run that is `stride` apart.
        let (mut old_axis, mut left, mut stride) = (self.rank(), 1usize, 1isize);
        for axis in (0..view.rank()).rev() {
            let size = view.dims[axis].max(1);
            while left % size != 0 {
                old_axis = old_axis.wrapping_sub(1).min(MAX_RANK - 1);
                let (more, outer) = (self.dims[old_axis], self.strides[old_axis]);
                if left == 1 {
                    stride = outer;
                }
                let follows = more == 1 || outer == stride.wrapping_mul(left as isize);
                ensure!(
                    follows,
                    Shape,
                    "this view of {} cannot become {} without a copy; use reshape_or_copy",
                    self.shape(),
                    view.shape()
                );
                left *= more;
            }
            view.strides[axis] = stride;
            (left, stride) = (left / size, stride.wrapping_mul(size as isize));
        }
        Ok(())
    }

    /// As [`reshape`](Self::reshape), where a size may be [`KEEP`], and one [`INFER`].
    pub(crate) fn reshape_inferring(&self, sizes: &[isize]) -> Result<Self> {
        let (mut shape, mut inferred, mut known) = ([0; MAX_RANK], MAX_RANK, 1);
        for axis in 0..check_rank(sizes.len())? {
            shape[axis] = match sizes[axis] {
                size @ 0.. => size as usize,
                KEEP if axis < self.rank() => self.dims[axis],
                INFER if inferred == MAX_RANK => {
                    inferred = axis;
                    continue;
                }
                size => return Err(error!(Shape, "axis {} cannot have size {}", axis, size)),
            };
            known = shape[axis].saturating_mul(known);
        }
        if let Some(size) = shape.get_mut(inferred) {
            let len = self.len();
            ensure!(
                known > 0 && len.is_multiple_of(known),
                Shape,
                "{} does not divide into groups of {}",
                self.shape(),
                known
            );
            *size = len / known;
        }
        self.reshape(&shape[..sizes.len()])
    }
}
