//! The loops of [`Nhwc`](super::nhwc::Nhwc), each over a block of neighbouring windows.

use super::{Prefetcher, clamp};
use crate::DType;
use crate::host::blocked::windows::WindowAxis;
use crate::simd::integers::{Integers, Widened};
use crate::simd::{Level, unrolled, with_widest_vector};

/// How many neighbouring windows share each weight that is loaded.
pub(super) const WINDOWS: usize = 4;

/// Which loop a command takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Max,
    /// Each window loads its own taps.
    Weighted,
    /// Windows of three or five neighbouring pixels, one or two apart, share the pixels that they load. It needs vectors.
    Sliding {
        taps: usize,
        stride: usize,
    },
}

impl Form {
    pub fn weighted(x: &WindowAxis, level: Level) -> Self {
        match (x.taps, x.stride, x.dilation, x.subsampling) {
            (taps @ (3 | 5), stride @ (1 | 2), 1, 1) if level.has_vectors() => Self::Sliding { taps, stride },
            _ => Self::Weighted,
        }
    }
}

/// What is stored.
#[derive(Clone, Copy)]
pub(super) enum Values {
    /// The results, in the lane of the input's type.
    Results,
    /// Their values under a [`Clamp`](clamp::Clamp).
    Clamped { terms: *const f32, bounds: [f32; 2], non_temporal: bool },
}

/// Where it goes: rows of pixels, whose channels are neighbours.
#[derive(Clone, Copy)]
pub(super) struct Output {
    pub first: *mut f32,
    pub pitches: [isize; 2],
    pub values: Values,
}

impl Output {
    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> Self {
        let offset = self.pitches[0]
            .wrapping_mul(row as isize)
            .wrapping_add(self.pitches[1].wrapping_mul(col as isize));
        Self { first: self.first.wrapping_offset(offset), ..self }
    }
}

/// Rows and columns of windows. They have the same rows of taps inside the image, and unless they slide, the same
/// columns. Distances are in elements, down and across.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub windows: [usize; 2],
    pub channels: usize,
    /// The first window's first such tap.
    pub input: *const u8,
    pub zero_point: i32,
    pub window_steps: [isize; 2],
    pub tap_steps: [isize; 2],
    pub taps: [usize; 2],
    /// That tap's column, which wraps around in the padding, and the image's columns.
    pub input_col: usize,
    pub input_cols: usize,
    /// That tap's weight for each channel. A maximum reads none.
    pub weights: *const f32,
    pub weight_row_pitch: usize,
    pub output: Output,
    /// Input that later windows will read, and how many of its pixels go by for each window.
    pub ahead: *const u8,
    pub prefetched_pixels: usize,
}

/// Loads f32, or bytes as the f32 of their steps from a zero point.
#[inline(always)]
unsafe fn load<V: Integers, T: Widened>(from: *const T, zero_point: V) -> V {
    if size_of::<T>() == 1 { T::load::<V>(from).sub_i32(zero_point).int_to_float() } else { T::load(from) }
}

pub(super) unsafe fn compute(level: Level, dtype: DType, form: Form, block: &Block) {
    unsafe fn of_type<T: Widened>(level: Level, form: Form, block: &Block) {
        match form {
            Form::Max | Form::Weighted => with_widest_vector!(level, separate::<V, T, false>(*block)),
            Form::Sliding { taps: 3, stride: 1 } => with_widest_vector!(level, sliding::<V, T, 3, 1>(*block)),
            Form::Sliding { taps: 3, .. } => with_widest_vector!(level, sliding::<V, T, 3, 2>(*block)),
            Form::Sliding { stride: 1, .. } => with_widest_vector!(level, sliding::<V, T, 5, 1>(*block)),
            Form::Sliding { .. } => with_widest_vector!(level, sliding::<V, T, 5, 2>(*block)),
        }
    }
    match dtype {
        _ if form == Form::Max => with_widest_vector!(level, separate::<V, f32, true>(*block)),
        DType::I8 => of_type::<i8>(level, form, block),
        DType::U8 => of_type::<u8>(level, form, block),
        _ => of_type::<f32>(level, form, block),
    }
}

/// Computes and stores the first `$count` windows of a group: `$wide` vectors of channels at a time, and then one.
/// `$results` gives those of `VECTORS` from `$channel`.
macro_rules! all_channels {
    ($group:ident, $count:expr, $wide:literal $(if $fits:expr)?, |$channel:ident| $results:expr) => {
        let mut $channel = 0;
        while $($fits &&)? $channel + $wide * V::LANES <= $group.channels {
            const VECTORS: usize = $wide;
            $group.store::<V, T, _, VECTORS>($count, $channel, &$results);
            $channel += VECTORS * V::LANES;
        }
        while $channel < $group.channels {
            const VECTORS: usize = 1;
            // The last vector overlaps the one before it.
            $channel = $channel.min($group.channels - V::LANES);
            $group.store::<V, T, _, VECTORS>($count, $channel, &$results);
            $channel += V::LANES;
        }
    };
}

#[inline(always)]
unsafe fn separate<V: Integers, T: Widened, const MAX: bool>(block: Block) {
    let [rows, cols] = block.windows;
    for row in 0..rows {
        for col in (0..cols / WINDOWS).map(|group| group * WINDOWS) {
            let group = block.at::<T>(row, col);
            all_channels!(group, WINDOWS, 2, |channel| group
                .separate::<V, T, MAX, WINDOWS, VECTORS>(channel));
        }
        for col in cols - cols % WINDOWS..cols {
            let group = block.at::<T>(row, col);
            all_channels!(group, 1, 4, |channel| group.separate::<V, T, MAX, 1, VECTORS>(channel));
        }
    }
}

#[inline(always)]
unsafe fn sliding<V: Integers, T: Widened, const TAPS: usize, const STRIDE: usize>(block: Block) {
    if const { V::LANES == 1 } {
        return;
    }
    let ([rows, cols], pixels) = (block.windows, (WINDOWS - 1) * STRIDE + TAPS);
    // Two vectors of so many bytes would not stay in registers while they are widened.
    let two_fit = const { size_of::<T>() > 1 || TAPS * STRIDE < 10 };
    let first_bits = |count: isize| (1u32 << count.clamp(0, pixels as isize)) - 1;
    for row in 0..rows {
        for col in (0..cols).step_by(WINDOWS) {
            let (group, count) = (block.at::<T>(row, col), WINDOWS.min(cols - col));
            let first = block.input_col.wrapping_add(col * STRIDE) as isize;
            let inside = first_bits(block.input_cols as isize - first) & !first_bits(-first);
            // With a constant, the usual case has no branches.
            if inside == first_bits(isize::MAX) {
                all_channels!(group, count, 2 if two_fit, |channel| group
                    .sliding::<V, T, TAPS, STRIDE, VECTORS>(channel, !0));
            } else {
                all_channels!(group, count, 2 if two_fit, |channel| group
                    .sliding::<V, T, TAPS, STRIDE, VECTORS>(channel, inside));
            }
        }
    }
}

impl Block {
    /// The block that starts at one of its windows.
    #[inline(always)]
    fn at<T>(&self, row: usize, col: usize) -> Self {
        let [down, across] = self.window_steps;
        let passed = (col * self.prefetched_pixels * self.channels) as isize;
        let moved = |from: *const u8, by: isize| {
            from.cast::<T>().wrapping_offset(down.wrapping_mul(row as isize).wrapping_add(by)).cast()
        };
        let (input, ahead) =
            (moved(self.input, across.wrapping_mul(col as isize)), moved(self.ahead, passed));
        Self { input, ahead, output: self.output.at(row, col), ..*self }
    }

    /// Stores the results of the first `count` windows from a channel, and prefetches as much input.
    #[inline(always)]
    unsafe fn store<V: Integers, T: Widened, const N: usize, const VECTORS: usize>(
        &self,
        count: usize,
        channel: usize,
        results: &[[V; VECTORS]; N],
    ) {
        let next = self.ahead.wrapping_add(N * channel * size_of::<T>() * self.prefetched_pixels);
        let mut prefetcher = Prefetcher { next, step_bytes: N * VECTORS * V::LANES * size_of::<T>() };
        for _ in 0..self.prefetched_pixels {
            prefetcher.step();
        }
        let (out, out_pitch) = (self.output.first.add(channel), self.output.pitches[1]);
        macro_rules! each {
            (|$result:ident, $j:pat_param, $to:ident| $store:expr) => {
                unrolled!(i < N => if i < count {
                    unrolled!(j < VECTORS => {
                        let ($result, $j) = (results[i][j], j);
                        let $to = out.offset(i as isize * out_pitch).add(j * V::LANES);
                        $store;
                    })
                })
            };
        }
        match self.output.values {
            Values::Clamped { terms, bounds, non_temporal } if size_of::<T>() == size_of::<f32>() => {
                let mut loaded = [[V::zero(); 2]; VECTORS];
                for j in 0..VECTORS {
                    let scales = terms.add(channel + j * V::LANES);
                    loaded[j] = [V::load(scales), V::load(scales.add(self.channels))];
                }
                // Two loops keep the choice out of them.
                if non_temporal {
                    each!(|result, j, to| clamp::store(result, loaded[j], bounds, to, true));
                } else {
                    each!(|result, j, to| clamp::store(result, loaded[j], bounds, to, false));
                }
            }
            _ if size_of::<T>() == 1 => each!(|result, _, to| result.nearest_i32().store(to)),
            _ => each!(|result, _, to| result.store(to)),
        }
    }

    /// The results of windows that each load their own taps.
    #[inline(always)]
    unsafe fn separate<V: Integers, T: Widened, const MAX: bool, const N: usize, const VECTORS: usize>(
        &self,
        channel: usize,
    ) -> [[V; VECTORS]; N] {
        let Self {
            window_steps: [_, window_step],
            tap_steps: [down, across],
            taps: [rows, cols],
            channels,
            ..
        } = *self;
        let zero_point = V::splat_i32(self.zero_point);
        let mut results = [[V::splat(if MAX { f32::NEG_INFINITY } else { 0.0 }); VECTORS]; N];
        for row in 0..rows {
            for col in 0..cols {
                let input =
                    self.input.cast::<T>().offset(row as isize * down + col as isize * across).add(channel);
                let weights =
                    self.weights.wrapping_add(row * self.weight_row_pitch + col * channels + channel);
                for j in 0..VECTORS {
                    let weight = if MAX { V::zero() } else { V::load(weights.add(j * V::LANES)) };
                    for i in 0..N {
                        let x = load::<V, T>(
                            input.offset(i as isize * window_step).add(j * V::LANES),
                            zero_point,
                        );
                        results[i][j] =
                            if MAX { x.max_or_nan(results[i][j]) } else { x.fma(weight, results[i][j]) };
                    }
                }
            }
        }
        results
    }

    /// The results of sliding windows. `inside` has a bit for each of their pixels that is not in the padding.
    #[inline(always)]
    unsafe fn sliding<
        V: Integers,
        T: Widened,
        const TAPS: usize,
        const STRIDE: usize,
        const VECTORS: usize,
    >(
        &self,
        channel: usize,
        inside: u32,
    ) -> [[V; VECTORS]; WINDOWS] {
        let Self { tap_steps: [down, across], taps: [rows, _], channels, .. } = *self;
        let (mut input, mut weights) =
            (self.input.cast::<T>().wrapping_add(channel), self.weights.wrapping_add(channel));
        let (mut results, zero_point) = ([[V::zero(); VECTORS]; WINDOWS], V::splat_i32(self.zero_point));
        for _ in 0..rows {
            unrolled!(j < VECTORS => {
                let mut row_weights = [V::zero(); TAPS];
                for col in 0..TAPS {
                    row_weights[col] = V::load(weights.add(col * channels + j * V::LANES));
                }
                unrolled!(pixel < (WINDOWS - 1) * STRIDE + TAPS => if inside >> pixel & 1 != 0 {
                    let from = input.wrapping_offset(across.wrapping_mul(pixel as isize)).add(j * V::LANES);
                    let x = load::<V, T>(from, zero_point);
                    for i in 0..WINDOWS {
                        if let Some(&weight) = row_weights.get(pixel.wrapping_sub(i * STRIDE)) {
                            results[i][j] = x.fma(weight, results[i][j]);
                        }
                    }
                });
            });
            (input, weights) = (input.wrapping_offset(down), weights.add(TAPS * channels));
        }
        results
    }
}
