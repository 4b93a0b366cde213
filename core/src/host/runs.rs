//! Runs: firmware's walk through a command whose operands all have the destination's shape, and moves along them.
//!
//! A microcontroller has no cache that would favour one order, so the walk takes the longest runs, at any stride.
//! It needs no scratch.

use super::element::{self, BF16, Element, F16, with_element};
use super::grid::{NO_AXIS, Tile, div_rem, size, stride};
use super::job::Job;
use crate::DType;
use crate::command::MAX_OPERANDS;
pub(super) use crate::elementwise::{Run, repeat};
use core::mem::MaybeUninit;
use core::ops::Range;

/// A run of each operand, from the same index.
pub(super) struct Runs([MaybeUninit<Run>; MAX_OPERANDS]);

impl Runs {
    #[inline(always)]
    pub unsafe fn of(&self, operand: u8) -> Run {
        self.0.get_unchecked(usize::from(operand)).assume_init()
    }

    /// It must be started before it is read.
    #[inline(always)]
    pub fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; _])
    }

    /// Starts each at `[0, 0, ...]`, along an axis. Along one that they lack, they count as packed.
    unsafe fn start(&mut self, job: &Job<'_>, axis: usize) {
        let (mut operand, mut buffer) = (job.operands.as_ptr(), job.bindings.operands.as_ptr());
        let mut run = self.0.as_mut_ptr().cast::<Run>();
        repeat!(job.operands.len(), {
            let layout = &(*operand).layout;
            let step = layout.strides().get(axis).copied().unwrap_or(1);
            *run = Run {
                first: core::ptr::with_exposed_provenance_mut((*buffer).0.wrapping_add(layout.offset_bytes)),
                step_bytes: step.wrapping_mul(layout.dtype.size_bytes() as isize),
            };
            (operand, buffer, run) = (operand.add(1), buffer.add(1), run.add(1));
        });
    }

    /// Starts each at a tile's first element. Those of an op kind's inputs mean nothing.
    pub unsafe fn start_at(&mut self, job: &Job<'_>, tile: &Tile, axis: usize) {
        self.start(job, axis);
        for axis in 0..NO_AXIS {
            if tile.index.0[axis] != 0 {
                self.advance(job, axis, tile.index.0[axis]);
            }
        }
    }

    /// Moves each by `count` along an axis; a wrapped negative count moves back.
    pub unsafe fn advance(&mut self, job: &Job<'_>, axis: usize, count: usize) {
        let (mut operand, mut run) = (job.operands.as_ptr(), self.0.as_mut_ptr().cast::<Run>());
        repeat!(job.operands.len(), {
            let layout = &(*operand).layout;
            let elements = count.wrapping_mul(stride(layout, axis) as usize);
            (*run).first = (*run).first.wrapping_add(elements.wrapping_mul(layout.dtype.size_bytes()));
            (operand, run) = (operand.add(1), run.add(1));
        });
    }
}

/// Axes that every operand runs through as one.
#[derive(Clone, Copy)]
struct Line {
    /// The innermost of them.
    axis: usize,
    len: usize,
    /// A bit for each other axis whose size is not 1.
    outer: u32,
}

impl Line {
    /// The longest. One along which the destination is packed counts double.
    #[inline(never)]
    fn longest(job: &Job<'_>, operands: u32) -> Self {
        let (destination, mut axes) = (job.layout(0), 0);
        for axis in 0..destination.rank() {
            axes |= u32::from(size(destination.shape(), axis) != 1) << axis;
        }
        let (mut best, mut best_worth) = (Self { axis: 0, len: 1, outer: axes }, 0);
        let mut seeds = axes;
        while seeds != 0 {
            let axis = seeds.ilog2() as usize;
            let mut line = Self { axis, len: size(destination.shape(), axis), outer: axes ^ 1 << axis };
            let mut untried = line.outer;
            while untried != 0 {
                let next = untried.ilog2() as usize;
                untried ^= 1 << next;
                if line.goes_on_along(job, operands, next) {
                    (line.len, line.outer) =
                        (line.len * size(destination.shape(), next), line.outer ^ 1 << next);
                    untried = line.outer;
                }
            }
            let worth = line.len << usize::from(stride(destination, axis) == 1);
            if worth > best_worth {
                (best, best_worth) = (line, worth);
            }
            seeds &= line.outer;
        }
        best
    }

    #[inline(always)]
    fn goes_on_along(&self, job: &Job<'_>, mut operands: u32, next: usize) -> bool {
        for operand in job.operands {
            if operands & 1 != 0
                && stride(&operand.layout, next)
                    != stride(&operand.layout, self.axis).wrapping_mul(self.len as isize)
            {
                return false;
            }
            operands >>= 1;
        }
        true
    }
}

impl Job<'_> {
    /// Visits each element once, as a part of some runs that is not empty. An element costs as much as touching `cost`.
    #[inline(always)]
    pub(super) unsafe fn each_run(&self, cost: usize, visitor: &dyn Fn(&Runs, Range<usize>)) {
        self.each_run_of(u32::MAX, cost, visitor);
    }

    /// Likewise, but only the runs of the `operands` whose bits are set mean anything.
    #[inline(never)]
    pub(super) unsafe fn each_run_of(
        &self,
        operands: u32,
        cost: usize,
        visitor: &dyn Fn(&Runs, Range<usize>),
    ) {
        let shape = self.layout(0).shape();
        let mut count = 1;
        for axis in 0..shape.len() {
            count *= shape[axis];
        }
        if count == 1 {
            let mut runs = Runs::new();
            runs.start(self, NO_AXIS);
            return visitor(&runs, 0..1);
        }
        let line = Line::longest(self, operands);
        self.split(count, count.saturating_mul(cost), &|mut elements, _| {
            let (mut runs, mut current) = (Runs::new(), 0);
            runs.start(self, line.axis);
            while elements.start < elements.end {
                let (mut to, start) = div_rem(elements.start, line.len);
                let (mut from, mut outer) = (core::mem::replace(&mut current, to), line.outer);
                // The digits of a run's number are its places on the outer axes.
                while from != to && outer != 0 {
                    let axis = outer.ilog2() as usize;
                    let (old, new) = (div_rem(from, size(shape, axis)), div_rem(to, size(shape, axis)));
                    runs.advance(self, axis, new.1.wrapping_sub(old.1));
                    (from, to, outer) = (old.0, new.0, outer ^ 1 << axis);
                }
                let len = (line.len - start).min(elements.end - elements.start);
                visitor(&runs, start..start + len);
                elements.start += len;
            }
        });
    }
}

/// Calls `piece(start, lanes, len)` on the pieces of a part of some runs, with room for a lane of each element.
#[inline(always)]
pub(super) unsafe fn in_pieces<const LANES: usize>(
    mut part: Range<usize>,
    piece: impl Fn(usize, *mut i32, usize),
) {
    let mut lanes = MaybeUninit::<[i32; LANES]>::uninit();
    while part.start < part.end {
        let len = LANES.min(part.end - part.start);
        piece(part.start, lanes.as_mut_ptr().cast(), len);
        part.start += len;
    }
}

/// i8 or u8.
pub(super) trait Byte: Copy + Into<i32> {
    const RANGE: [i32; 2];
}

impl Byte for i8 {
    const RANGE: [i32; 2] = [-128, 127];
}

impl Byte for u8 {
    const RANGE: [i32; 2] = [0, 255];
}

/// Each of these takes one element or more, of a type that has a lane.
impl Run {
    /// Moves past the first element, and returns it.
    #[inline(always)]
    pub(super) unsafe fn next_level<T: Byte>(&mut self) -> i32 {
        (*self.next().cast::<T>()).into()
    }

    /// Widens elements into packed lanes.
    #[inline(never)]
    pub(super) unsafe fn load(mut self, dtype: DType, mut out: *mut u32, len: usize) {
        type Word = element::Word;
        with_element!(
            dtype,
            repeat!(len, {
                *out = E::get(self.next(), 0);
                out = out.add(1);
            }),
            Bool bool, U8 u8, I8 i8, U16 u16, I16 i16, F16 F16, BF16 BF16
        )
    }

    /// Narrows packed lanes into the run.
    #[inline(never)]
    pub(super) unsafe fn store(mut self, dtype: DType, mut values: *const u32, len: usize) {
        macro_rules! each {
            ($dtype:ident) => {
                repeat!(len, {
                    element::write(DType::$dtype, self.next(), 0, *values);
                    values = values.add(1);
                })
            };
        }
        match dtype {
            DType::Bool => each!(Bool),
            DType::U8 | DType::I8 => each!(U8),
            DType::U16 | DType::I16 => each!(U16),
            DType::F16 => each!(F16),
            DType::BF16 => each!(BF16),
            _ => each!(U32),
        }
    }

    /// Stores one lane's bits in every element.
    #[inline(never)]
    pub(super) unsafe fn fill(self, dtype: DType, bits: u32, len: usize) {
        let mut element = 0u32;
        Self::packed(&raw mut element).store(dtype, &bits, 1);
        if self.step_bytes == 1 {
            self.first.write_bytes(element as u8, len);
        } else {
            self.copy_from(Self::repeating(&element), dtype.size_bytes(), len);
        }
    }

    /// Copies the bits of elements, from the very same run or from one that lies apart.
    #[inline(never)]
    pub(super) unsafe fn copy_from(mut self, mut from: Self, size_bytes: usize, len: usize) {
        let is_packed = self.step_bytes == size_bytes as isize && from.step_bytes == self.step_bytes;
        match size_bytes {
            _ if is_packed => self.first.copy_from(from.first, len * size_bytes),
            1 => repeat!(len, *self.next() = *from.next()),
            2 => repeat!(len, *self.next().cast::<u16>() = *from.next().cast::<u16>()),
            _ => repeat!(len, *self.next().cast::<u32>() = *from.next().cast::<u32>()),
        }
    }
}
