//! A convolution of any types, strides and groups, with no scratch memory.
//!
//! Padding is never read: each region of results has only the taps that lie inside the input.

use super::blocks::*;
use super::epilogue::Epilogue;
use super::nest::{Axis, moved, pitch};
use super::parts::{Part, for_parts};
use super::products::{Blocks, Products};
use super::window::{Span, for_regions, part_axes, tap_count};
use crate::command::{OpKind, Window};
use crate::host::grid::{div_rem, size};
use crate::host::job::{Job, finish_fused};

const BLOCKS: Blocks = Blocks {
    tiles: &[SQUARE, GROUPS_CHANNELS_LAST, GROUPS_OF_THREE_TAPS, GROUPS_OF_PLANES, GROUPS, TWO_FILTERS],
    lines: &[
        LINE_OF_THREE_TAPS,
        LINE_OF_NEIGHBOURS,
        LINE,
        LINE_CHANNELS_LAST,
        SHORT_LINE,
        LINE_OF_GROUPS,
        ONE,
    ],
};

/// Some filters of some groups: what their regions share, beside the strides of the results.
#[derive(Default)]
struct Filters {
    /// The addresses of their first result, with the input's and the weights' at the top left corner.
    origin: [usize; 4],
    /// The lengths of the first and last axes of the results.
    lens: [usize; 2],
    /// The channels of a group.
    channels: usize,
    /// The input's and the weights' strides along the channels, the height and the width.
    pitches: [[usize; 2]; 3],
}

pub(in crate::host) unsafe fn conv2d(job: &Job<'_>) {
    let OpKind::Conv2d(ref window, ref groups, ..) = job.command.kind else { return };
    let (epilogue, cost) =
        (Epilogue::of(job), size(job.layout(2).shape(), 1).saturating_mul(tap_count(window)));
    for_parts(job, part_axes(job), epilogue.output, finish_fused, cost, &|part| {
        let (mut products, mut filters, mut done) = (Products::ONE, Filters::default(), 0);
        while done < part.len(1) {
            products.begin(part, &epilogue);
            done += filters.describe(&mut products, part, (window, *groups, &epilogue), done);
            for_regions(window, part, |spans| {
                filters.describe_region(&mut products, window, spans);
                products.run(&BLOCKS);
            });
        }
    });
    epilogue.finish(job);
}

impl Filters {
    /// Takes a part's next channels after `done`, and counts them: whole groups if it can, or else a piece of one.
    #[inline(never)]
    fn describe(
        &mut self,
        products: &mut Products,
        part: &Part<'_>,
        (window, groups, epilogue): (&Window, u32, &Epilogue),
        done: usize,
    ) -> usize {
        let job = part.job();
        let (x, weights, bias) = (job.layout(1), job.layout(2), epilogue.bias(job).1);
        let (per_group, left) = (div_rem(size(weights.shape(), 0), groups as usize).0, part.len(1) - done);
        let ((group, within), (whole, _)) =
            (div_rem(part.first[1] + done, per_group), div_rem(left, per_group));
        let lens =
            if within == 0 && whole > 0 { [per_group, whole] } else { [(per_group - within).min(left), 1] };

        self.channels = size(weights.shape(), 1);
        for k in 0..3 {
            self.pitches[k] = [pitch(x, 1 + k), pitch(weights, 1 + k)];
        }
        for k in 0..2 {
            let step = moved(0, self.pitches[1 + k][A], window.stride[k] as usize);
            products.results[2 - k].strides = [step, 0, part.pitch(2 + k), pitch(bias, 2 + k)];
        }
        let by_filter = Axis { len: 0, strides: [0, pitch(weights, 0), part.pitch(1), pitch(bias, 1)] };
        let mut by_group = [moved(0, self.pitches[0][A], self.channels), 0, 0, 0];
        by_filter.advance(&mut by_group, per_group);

        self.origin = products.start;
        self.origin[A] = moved(part.offset(self.origin[A], x, 1), by_group[A], group);
        self.origin[B] = moved(self.origin[B], by_filter.strides[B], part.first[1]);
        by_filter.advance(&mut self.origin, done);
        // Blocks lie across filters, which share their input, unless there are too few to repay a short sum.
        let first = usize::from(lens[1] >= 4 && (lens[0] == 1 || lens[0] < 4 && self.channels == 1));
        (products.results[3 * first].strides, products.results[3 - 3 * first].strides) =
            (by_filter.strides, by_group);
        self.lens = [lens[first], lens[1 - first]];
        lens[0] * lens[1]
    }

    #[inline(never)]
    fn describe_region(&self, products: &mut Products, window: &Window, spans: &[Span; 2]) {
        (products.start, products.results[0].len, products.results[3].len) =
            (self.origin, self.lens[0], self.lens[1]);
        products.terms.axes[0] = Axis { len: self.channels, strides: self.pitches[0] };
        for k in 0..2 {
            let (span, [x, weights], pixels) = (&spans[k], self.pitches[1 + k], &mut products.results[2 - k]);
            let start = &mut products.start;
            (start[A], start[B]) =
                (moved(start[A], x, span.coordinate), moved(start[B], weights, span.first_tap));
            start[OUT] = moved(start[OUT], pixels.strides[OUT], span.at);
            start[BIAS] = moved(start[BIAS], pixels.strides[BIAS], span.at);
            pixels.len = span.len;
            products.terms.axes[2 - k] =
                Axis { len: span.taps, strides: [moved(0, x, window.dilation[k] as usize), weights] };
        }
    }
}
