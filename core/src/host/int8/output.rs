//! Walks the tiles of a block of channels, and turns their sums into the destination's elements.

use super::epilogue::{Epilogue, Kind, PerChannel};
use super::layer::{Axis, Layer, Taps, steps};
use super::microkernel::{self, Scaling, portable};
use super::{PIXELS, Rows, Scratch};
use crate::host::grid::{PerAxis, stride};
use crate::host::job::Job;
use core::ptr::null;

/// `count` output channels, `step` apart.
pub(super) struct Block {
    pub first: usize,
    pub count: usize,
    pub step: usize,
}

/// A line of output pixels.
pub(super) struct Line<'a> {
    /// The axis along it.
    pub axis: &'a Axis,
    /// The first tap of its first window.
    pub x: *const u8,
    /// Its taps on the other axis that lie inside the input, and whether those are all.
    pub taps: Taps,
    pub is_inner: bool,
    /// What the sums of each channel start from.
    pub bias: *const i32,
}

impl Line<'_> {
    #[inline(always)]
    pub fn window(&self, at: usize) -> *const u8 {
        self.x.wrapping_offset(steps(at, self.axis.window_step))
    }
}

pub(super) trait Driver {
    /// Writes the tile of sums, from the bias on, of at least one and at `most` so many pixels. It returns how many.
    unsafe fn sum(&mut self, line: &Line<'_>, at: usize, most: usize) -> usize;
}

/// Stores the results of a tile.
type Store = unsafe fn(&Scaling);

pub(super) struct Output<'a> {
    job: &'a Job<'a>,
    pub scratch: *mut Scratch,
    /// That of the image or the matrix.
    pub index: PerAxis,
    epilogue: Epilogue,
    block: Block,
    bias: *const i32,
    /// What suits the factors in the scratch memory, once it has any.
    store: Option<Store>,
}

impl<'a> Output<'a> {
    #[inline(never)]
    pub fn new(job: &'a Job<'a>, channel_axis: usize) -> Self {
        let (epilogue, block) = (Epilogue::of(job, channel_axis), Block { first: 0, count: 0, step: 1 });
        Self {
            job,
            scratch: job.scratch(),
            index: PerAxis::default(),
            epilogue,
            block,
            bias: null(),
            store: None,
        }
    }

    /// Makes a block's bias and factors ready. No block is longer than the first.
    #[inline(never)]
    pub unsafe fn begin(&mut self, block: Block) {
        let Epilogue { bias, multipliers, shifts, .. } = &self.epilogue;
        let (bias, copy) = (bias.part(block.first, block.step), (&raw mut (*self.scratch).bias).cast());
        self.bias = bias.first;
        // Helium's drivers change the bias, and read whole vectors of it.
        if bias.step != 1 || cfg!(has_helium) {
            copy_words(bias, copy, block.count);
            self.bias = copy;
        }
        if self.store.is_none() || multipliers.step != 0 || shifts.step != 0 {
            self.store = Some(write_factors(&self.epilogue, &block, self.scratch));
        }
        self.block = block;
    }

    /// Computes and stores the block at every pixel. `x` is the first tap of its first window.
    #[inline(never)]
    pub unsafe fn fill(&self, layer: &Layer, x: *const u8, driver: &mut dyn Driver) {
        let ([lines, axis], block) = (layer.lines(), &self.block);
        let Some(store) = self.store else { return };
        let destination = self.job.layout(0);
        let size_bytes = destination.dtype.size_bytes();
        let channel_step = steps(size_bytes, stride(destination, layer.channel_axis));
        let (line_step, pitch) = (steps(size_bytes, lines.out_step), steps(size_bytes, axis.out_step));
        let out = layer.out.wrapping_offset(steps(block.first, channel_step));
        let mut scaling = Scaling {
            scratch: self.scratch,
            pixels: 0,
            channels: block.count,
            bounds: self.epilogue.bounds,
            kind: self.epilogue.kind,
            dtype: destination.dtype,
            out: Rows { first: out, pitch },
            channel_step: steps(block.step, channel_step),
        };
        for number in 0..lines.outputs {
            let x = x.wrapping_offset(steps(number, lines.window_step));
            let line = Line {
                axis,
                x,
                taps: lines.taps_inside(number),
                is_inner: lines.is_inner(number),
                bias: self.bias,
            };
            let (out, mut at) = (out.wrapping_offset(steps(number, line_step)), 0);
            while at < axis.outputs {
                scaling.pixels = driver.sum(&line, at, PIXELS.min(axis.outputs - at));
                scaling.out.first = out.wrapping_offset(steps(at, pitch));
                store(&scaling);
                at += scaling.pixels;
            }
        }
    }
}

#[inline(never)]
unsafe fn copy_words(mut from: PerChannel, mut to: *mut i32, count: usize) {
    if from.step == 1 && cfg!(has_helium) {
        return microkernel::copy_run(from.first.cast(), to.cast(), count * size_of::<i32>());
    }
    let end = to.add(count);
    loop {
        (*to, to) = (from.next(), to.add(1));
        if to == end {
            return;
        }
    }
}

/// Writes a block's factors, and returns what stores with them.
#[inline(always)]
unsafe fn write_factors(epilogue: &Epilogue, block: &Block, scratch: *mut Scratch) -> Store {
    let (multipliers, shifts) =
        ((&raw mut (*scratch).multipliers).cast(), (&raw mut (*scratch).shifts).cast());
    let from = epilogue.multipliers.part(block.first, block.step);
    let (mut exponents, is_twice) =
        (epilogue.shifts.part(block.first, block.step), epilogue.kind == Kind::RoundTwice);
    if (is_twice || epilogue.kind == Kind::RoundOnce)
        && write_fractions([from, exponents], block.count, is_twice, multipliers, shifts)
    {
        return if is_twice { microkernel::scale_down::<false> } else { microkernel::scale_down::<true> };
    }
    copy_words(from, multipliers, block.count);
    for channel in 0..block.count {
        *shifts.add(channel) = exponents.next().clamp(-31, 30) as u8;
    }
    if epilogue.kind == Kind::RoundFloat { microkernel::scale_by_floats } else { portable::store_any }
}

/// Writes factors as [`microkernel::scale_down`] takes them, if they are all such fractions.
#[inline(never)]
unsafe fn write_fractions(
    [mut from, mut exponents]: [PerChannel; 2],
    count: usize,
    is_twice: bool,
    mut multipliers: *mut i32,
    mut shifts: *mut u8,
) -> bool {
    let (end, is_uniform) = (shifts.add(count), from.step | exponents.step == 0);
    loop {
        let (mut multiplier, mut bits) =
            (from.next(), (i32::from(is_twice) - 2).wrapping_sub(exponents.next()));
        if multiplier >> 30 != 1 || bits as u32 > 29 + u32::from(is_twice) {
            if multiplier != 0 {
                return false;
            }
            // A factor of 2^-33 or less makes 0 of every sum too.
            (multiplier, bits) = (1 << 30, 31);
        }
        multiplier <<= u32::from(is_twice);
        loop {
            (*multipliers, *shifts) = (multiplier, bits as u8);
            (multipliers, shifts) = (multipliers.add(1), shifts.add(1));
            if shifts == end {
                return true;
            }
            if !is_uniform {
                break;
            }
        }
    }
}
