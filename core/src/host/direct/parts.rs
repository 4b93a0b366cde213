//! Divides a destination into boxes of results, and sees that they are stored.

use super::nest::{address, moved, pitch, pointer};
use crate::capacities::FAST_PATHS;
use crate::host::evaluator::Evaluator;
use crate::host::grid::{PerAxis, Tile, div_rem, div_up, size};
use crate::host::job::{FinishFused, Job};
use crate::host::view::View2d;
use crate::{DType, Layout};
use core::mem::MaybeUninit;
use core::ops::Range;

/// The results that wait for the evaluator at a time.
const BUFFERED: usize = 16;
/// The side of the largest block of results, which parts are multiples of.
const SIDE: usize = 4;

/// Where a kernel puts its results.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Output {
    /// In the destination, having run the epilogue itself.
    Stored,
    /// In a buffer of this type, for the evaluator.
    Buffered(DType),
}

/// How a destination is divided.
pub(super) struct Division<'a> {
    pub job: &'a Job<'a>,
    output: Output,
    /// Runs the epilogue on buffered results, in firmware.
    finish: FinishFused,
    compute: &'a dyn Fn(&Part<'_>),
    /// The axes of a buffer's columns and rows.
    axes: [u8; 2],
    /// The most results of a part along each axis.
    steps: PerAxis,
}

/// A box of results.
pub(super) struct Part<'a> {
    division: &'a Division<'a>,
    pub first: PerAxis,
    /// Where the first result goes.
    pub out: usize,
}

impl<'a> Part<'a> {
    #[inline(always)]
    pub fn job(&self) -> &'a Job<'a> {
        self.division.job
    }

    #[inline(never)]
    pub fn len(&self, axis: usize) -> usize {
        self.division.steps[axis].min(size(self.job().layout(0).shape(), axis) - self.first[axis])
    }

    /// The bytes between results along an axis.
    #[inline(never)]
    pub fn pitch(&self, axis: usize) -> usize {
        let across = self.division.axes[0].into();
        match self.division.output {
            Output::Stored => pitch(self.job().layout(0), axis),
            Output::Buffered(dtype) => dtype.size_bytes() * if axis == across { 1 } else { self.len(across) },
        }
    }

    /// Moves an operand's address to where the part begins along its first axes.
    #[inline(never)]
    pub fn offset(&self, mut address: usize, layout: &Layout, axes: usize) -> usize {
        for axis in 0..axes {
            if self.first[axis] > 0 {
                address = moved(address, pitch(layout, axis), self.first[axis]);
            }
        }
        address
    }

    /// Runs the epilogue on buffered results. In firmware, the evaluator is on the stack only meanwhile.
    #[inline(never)]
    unsafe fn finish(&self, dtype: DType, evaluator: Option<&mut Evaluator<'_>>) {
        let [across, down] = self.division.axes;
        let (rows, cols) = (self.len(down.into()), self.len(across.into()));
        let tile = Tile { index: self.first, axes: [down, across], rows, cols };
        let results = View2d::packed(dtype, pointer::<u8>(self.out), cols);
        match evaluator {
            Some(evaluator) if FAST_PATHS => evaluator.finish(&tile, results),
            _ => (self.division.finish)(self.job(), &tile, &results),
        }
    }
}

/// Has `compute` make every result, at `cost` each. Stored parts span all three `axes`. Buffered ones span the first,
/// along which most work is shared, and the second. The third may be one that the destination lacks.
#[inline(always)]
pub(super) unsafe fn for_parts(
    job: &Job<'_>,
    axes: [usize; 3],
    output: Output,
    finish: FinishFused,
    cost: usize,
    compute: &dyn Fn(&Part<'_>),
) {
    let mut division =
        Division { job, output, finish, compute, axes: [0; 2], steps: const { PerAxis([1; _]) } };
    let (count, cost) = division.divide(&axes, cost);
    let division = &division;
    job.split(count, cost, &move |numbers, _| match division.output {
        Output::Buffered(_) if FAST_PATHS => {
            division.job.with_evaluator(|evaluator| division.visit(numbers, Some(evaluator)))
        }
        _ => division.visit(numbers, None),
    });
}

impl Division<'_> {
    /// Sets the steps, and gives the number of parts and the cost of them all.
    #[inline(never)]
    fn divide(&mut self, axes: &[usize; 3], cost: usize) -> (usize, usize) {
        self.axes = [axes[0] as u8, axes[1] as u8];
        let (shape, steps) = (self.job.layout(0).shape(), &mut self.steps);
        if self.output == Output::Stored {
            let mut longest = axes[0];
            for &axis in axes {
                steps[axis] = size(shape, axis);
                longest = if steps[axis] > steps[longest] { axis } else { longest };
            }
            steps[longest] = div_up(steps[longest], SIDE * self.job.worker_count()) * SIDE;
        } else {
            steps[axes[0]] = size(shape, axes[0]).min(BUFFERED / size(shape, axes[1]).clamp(1, SIDE));
            steps[axes[1]] = div_rem(BUFFERED, steps[axes[0]]).0;
        }
        let count = (0..shape.len()).fold(1, |count, axis| count * div_up(shape[axis], steps[axis]));
        (count, self.job.layout(0).len().saturating_mul(cost.max(1)))
    }

    #[inline(always)]
    unsafe fn visit(&self, numbers: Range<usize>, mut evaluator: Option<&mut Evaluator<'_>>) {
        let mut buffer = MaybeUninit::<[u32; BUFFERED]>::uninit();
        let mut part = Part {
            division: self,
            first: const { PerAxis([0; _]) },
            out: buffer.as_mut_ptr().expose_provenance(),
        };
        for number in numbers {
            self.place(&mut part, number);
            (self.compute)(&part);
            if let Output::Buffered(dtype) = self.output {
                part.finish(dtype, evaluator.as_deref_mut());
            }
        }
    }

    #[inline(never)]
    fn place(&self, part: &mut Part<'_>, mut number: usize) {
        let destination = self.job.layout(0);
        for (axis, &len) in destination.shape().iter().enumerate().rev() {
            let (step, mut place) = (self.steps[axis], 0);
            if step < len {
                (number, place) = div_rem(number, div_up(len, step));
            }
            part.first[axis] = place * step;
        }
        if self.output == Output::Stored {
            part.out = part.offset(address(self.job, 0), destination, destination.rank());
        }
    }
}
