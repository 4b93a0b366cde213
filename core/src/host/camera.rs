//! Maps that begin by turning a camera's frame into RGB.
//!
//! The evaluator would work out a whole pixel for each channel. Here a cell's row of pixels is worked
//! out at once, to the same bits, and what was fused with them runs as an epilogue.

use super::grid::{PerAxis, Tile, div_rem, div_up, size, stride};
use super::job::Job;
use super::rearrange;
use super::view::View2d;
use crate::command::{Command, OpKind};
use crate::elementwise::{PACK_YUV, YUV_TO_RGB, YuvMatrix};
use crate::expr::{Node, Step};
use crate::simd::{CACHE_LINE_BYTES, Level, prefetch, with_widest_vector};
use crate::{DType, Layout};
use core::mem::MaybeUninit;

/// How many cells of a row are converted at a time.
const CELLS: usize = 512;

/// The node whose value is the RGB.
const RGB: u8 = 6;

/// The operands that hold Y, U and V, and the matrix, if the command is such a map. Its axes are
/// the rows of cells, a cell's rows, the columns of cells, a cell's columns, and the channels.
fn recognise(job: &Job<'_>) -> Option<([usize; 3], YuvMatrix)> {
    let [y, u, v, pixel, channel, space, rgb]: &[Node; 7] = job.command.epilogue.first_chunk()?;
    let (Step::Load(y), Step::Load(u), Step::Load(v), Step::Position(channel), Step::Constant(space)) =
        (y.step, u.step, v.step, channel.step, space.step)
    else {
        return None;
    };
    let (planes, channel) = ([y, u, v].map(usize::from), job.layout(channel.into()));
    let [y, u, v] = planes.map(|operand| job.layout(operand).strides());
    let matches = pixel.step == Step::Apply(&PACK_YUV, [0, 1, 2])
        && *rgb == Node { dtype: DType::U8, step: Step::Apply(&YUV_TO_RGB, [3, 4, 5]) }
        && planes.iter().all(|&operand| job.layout(operand).dtype == DType::U8)
        && matches!(job.layout(0).shape(), [_, _, _, 1 | 2, 3])
        && (channel.strides(), channel.offset_bytes) == (&[0, 0, 0, 0, 1], 0)
        && matches!((y, u, v), ([.., 0], [_, _, _, 0, 0], [_, _, _, 0, 0]))
        && (job.layout(0).shape()[1] == 1 || (u[1], v[1]) == (0, 0))
        && joins_columns(job.layout(planes[0]))
        && joins_columns(job.layout(0));
    matches.then(|| (planes, YuvMatrix::of(space)))
}

/// Whether the columns of all cells in a row are as one axis.
fn joins_columns(layout: &Layout) -> bool {
    size(layout.shape(), 3) == 1 || stride(layout, 2) == stride(layout, 3).wrapping_mul(2)
}

/// Gives a command the epilogue that follows the RGB, unless that needs earlier nodes or cuts across cells.
fn keep_the_rest(job: &Job<'_>, rest: &mut Command) -> Option<()> {
    rest.epilogue.assign(&[Node { dtype: DType::U8, step: Step::Result }]);
    for node in job.command.epilogue.get(usize::from(RGB) + 1..)? {
        let renamed = |node: u8| node.checked_sub(RGB);
        let step = match node.step {
            Step::Load(operand) | Step::Position(operand) if !joins_columns(job.layout(operand.into())) => {
                return None;
            }
            Step::Cast(from) => Step::Cast(renamed(from)?),
            Step::Apply(op, [a, b, c]) => Step::Apply(op, [renamed(a)?, renamed(b)?, renamed(c)?]),
            step => step,
        };
        rest.epilogue.push(node.dtype, step).ok()?;
    }
    Some(())
}

/// Runs the command, unless it is another map.
#[inline]
pub(super) unsafe fn run(job: &Job<'_>) -> bool {
    recognise(job).is_some_and(|(planes, matrix)| run_frame(job, planes, matrix))
}

#[inline(never)]
unsafe fn run_frame(job: &Job<'_>, [y, u, v]: [usize; 3], matrix: YuvMatrix) -> bool {
    let mut rest = Command::new(job.command.name, OpKind::Map, job.command.host);
    let (Some(()), &[height, rows, width, columns, _]) =
        (keep_the_rest(job, &mut rest), job.layout(0).shape())
    else {
        return false;
    };
    let (job, level, pieces) = (&Job { command: &rest, ..*job }, job.level, div_up(width, CELLS));
    // The axis along which a row's pixels follow one another.
    let across = 1 + columns;
    job.split(height * pieces, job.layout(0).len(), &|numbers, _| {
        // Red, green and blue, and then U, V and Y.
        let mut planes = MaybeUninit::<[[u8; 2 * CELLS]; 6]>::uninit();
        let planes = View2d::packed(DType::U8, planes.as_mut_ptr(), 2 * CELLS);
        // An operand's samples along an axis, as a run.
        let run_of = |operand, index: &PerAxis, axis, len, plane| {
            let view = job.view_at(operand, index, [4, axis]);
            if view.strides[1] == 1 {
                return view.address();
            }
            rearrange::copy(level, view, planes.at(plane, 0), 1, len);
            planes.at(plane, 0).address()
        };
        job.with_evaluator(|evaluator| {
            for (line, piece) in numbers.map(|number| div_rem(number, pieces)) {
                let cells = CELLS.min(width - piece * CELLS);
                let mut tile = Tile {
                    index: PerAxis::default(),
                    axes: [4, across as u8],
                    rows: 3,
                    cols: columns * cells,
                };
                (tile.index[0], tile.index[2]) = (line, piece * CELLS);
                let mut chroma = None;
                for row in 0..rows {
                    tile.index[1] = row;
                    let samples = Samples::packed(job, [y, u, v], &tile.index).unwrap_or_else(|| {
                        let [u, v] = *chroma.get_or_insert_with(|| {
                            [run_of(u, &tile.index, 2, cells, 3), run_of(v, &tile.index, 2, cells, 4)]
                        });
                        let runs = [run_of(y, &tile.index, across, tile.cols, 5), u, v];
                        if columns == 2 { Samples::Pairs(runs) } else { Samples::Singles(runs) }
                    });
                    convert(level, matrix, samples, planes.address(), job.view(0, &tile).address(), cells);
                    evaluator.finish(&tile, planes);
                }
            }
        });
    });
    true
}

/// Where the samples of a row of cells lie.
#[derive(Clone, Copy)]
enum Samples {
    /// Runs of Y, U and V, for cells of one pixel.
    Singles([*mut u8; 3]),
    /// Likewise for cells of two.
    Pairs([*mut u8; 3]),
    /// A word for each cell, as in YUYV, and the bits below its first Y, its U and its V. The other Y is two bytes on.
    Packed(*const u32, [u32; 3]),
}

impl Samples {
    /// The words from `index` on, if the planes are interleaved in that way.
    fn packed(job: &Job<'_>, planes: [usize; 3], index: &PerAxis) -> Option<Self> {
        if !matches!((job.layout(planes[0]).strides(), job.layout(0).shape()), ([_, _, 4, 2, _], [.., 2, _]))
        {
            return None;
        }
        let [y, u, v] = planes.map(|operand| job.view_at(operand, index, [3, 2]));
        let first = y.address().min(u.address()).min(v.address());
        let places = [y, u, v].map(|plane| plane.address().addr() - first.addr());
        let is_packed = (u.strides[1], v.strides[1]) == (4, 4)
            && matches!(places, [0, 1, 3] | [0, 3, 1] | [1, 0, 2] | [1, 2, 0]);
        is_packed.then(|| Self::Packed(first.cast(), places.map(|place| 8 * place as u32)))
    }
}

#[inline(never)]
unsafe fn convert(
    level: Level,
    matrix: YuvMatrix,
    samples: Samples,
    rgb: *mut u8,
    ahead: *const u8,
    cells: usize,
) {
    let mut pairs = MaybeUninit::<[[u32; CELLS]; 3]>::uninit();
    let pairs = pairs.as_mut_ptr().cast::<u32>();
    with_widest_vector!(level, convert_as::<V>(matrix, samples, pairs, rgb, ahead, cells));
}

/// Writes a plane of `rgb` for each channel, and meanwhile fetches the memory `ahead`.
///
/// Two pixels' values are first kept as the i16s of one word, so that no lane has to move.
#[inline(always)]
#[allow(clippy::extra_unused_type_parameters, reason = "each level has its own copy")]
unsafe fn convert_as<V>(
    matrix: YuvMatrix,
    samples: Samples,
    pairs: *mut u32,
    rgb: *mut u8,
    ahead: *const u8,
    cells: usize,
) {
    let mut pixels = 2 * cells;
    match samples {
        Samples::Singles([y, u, v]) => {
            pixels = cells;
            for at in 0..pixels {
                let (luma, chroma) = (matrix.luma(*y.add(at)), matrix.chroma(*u.add(at), *v.add(at)));
                for channel in 0..3 {
                    *pairs.add(channel * CELLS).cast::<i16>().add(at) =
                        ((luma + chroma[channel]) >> 16) as i16;
                }
            }
        }
        Samples::Pairs([y, u, v]) => {
            for cell in 0..cells {
                let both = y.cast::<u16>().add(cell).read_unaligned();
                keep_pair(
                    matrix,
                    [both as u8, (both >> 8) as u8, *u.add(cell), *v.add(cell)],
                    pairs.add(cell),
                );
            }
        }
        Samples::Packed(words, [y, u, v]) => {
            for cell in 0..cells {
                let word = words.add(cell).read_unaligned();
                let (both, u, v) = (word.wrapping_shr(y), word.wrapping_shr(u), word.wrapping_shr(v));
                keep_pair(matrix, [both as u8, (both >> 16) as u8, u as u8, v as u8], pairs.add(cell));
            }
        }
    }
    for channel in 0..3 {
        for line in 0..pixels / CACHE_LINE_BYTES {
            prefetch(ahead.wrapping_add(pixels * channel + line * CACHE_LINE_BYTES));
        }
        for at in 2 * channel * CELLS..2 * channel * CELLS + pixels {
            *rgb.add(at) = (*pairs.cast::<i16>().add(at)).clamp(0, 255) as u8;
        }
    }
}

/// Writes a cell's word for each channel.
#[inline(always)]
unsafe fn keep_pair(matrix: YuvMatrix, [first, second, u, v]: [u8; 4], words: *mut u32) {
    let (low, high, chroma) = (matrix.luma(first), matrix.luma(second), matrix.chroma(u, v));
    for channel in 0..3 {
        let (low, high) = ((low + chroma[channel]) as u32, (high + chroma[channel]) as u32);
        *words.add(channel * CELLS) = low >> 16 | high & 0xffff_0000;
    }
}
