//! The taps of an image of bytes, or of a camera's frame, gathered as 32-bit words.
//!
//! One word holds all the channels of an RGB or RGBA pixel. In a plane, or in NV12's chroma, it holds both taps of a row.
//! A word that would end past its plane is read from further back, and shifted.

use super::Lanes;
use super::blend::{Image, Results, Square, offset};
use crate::elementwise::YuvMatrix;
use crate::host::job::Job;
use crate::sampling::Sampling;
use crate::simd::integers::Integers;
use crate::simd::{Level, with_widest_vector};
use crate::yuv::Yuv;
use crate::{Layout, MAX_RANK};

const WORD_BYTES: usize = 4;

/// Pixels of one to four bytes.
#[derive(Clone, Copy)]
struct Plane {
    /// The lowest address of the first pixel.
    first: *const u8,
    /// This and the next two are `[down, across]`.
    strides: [i32; 2],
    /// The image's index `i` is the plane's `(i + phase) >> shift`.
    phase: [u8; 2],
    shift: [u8; 2],
    /// The offset of its last word, unless it is too small to have one.
    last_word: Option<i32>,
    /// Whether a word holds two neighbours in a row.
    has_pairs: bool,
}

impl Plane {
    /// The last two axes of a layout, whose pixels span `pixel_bytes` from `first` on.
    fn new(layout: &Layout, first: *const u8, pixel_bytes: usize) -> Self {
        let axes = [2, 1].map(|back| layout.size_and_stride(layout.rank().wrapping_sub(back).min(MAX_RANK)));
        let reaches = axes.map(|(size, stride)| (size as isize - 1) * stride);
        let (low, high) = (reaches[0].min(0) + reaches[1].min(0), reaches[0].max(0) + reaches[1].max(0));
        let last_word = high + pixel_bytes as isize - WORD_BYTES as isize;
        let last_word = (last_word >= low).then_some(last_word as i32);
        let has_pairs = last_word.is_some() && axes[1].1.unsigned_abs() <= WORD_BYTES - pixel_bytes;
        Self {
            first,
            strides: axes.map(|(_, stride)| stride as i32),
            phase: [0; 2],
            shift: [0; 2],
            last_word,
            has_pairs,
        }
    }

    /// The plane that holds `count` channels which lie `apart`, if a word can. With it comes the first one's byte in a pixel.
    fn joining(layout: &Layout, first: *const u8, apart: isize, count: usize) -> Option<(Self, isize)> {
        let reach =
            apart.checked_mul(count as isize - 1).filter(|reach| reach.unsigned_abs() < WORD_BYTES)?;
        let plane = Self::new(layout, first.wrapping_offset(reach.min(0)), reach.unsigned_abs() + 1);
        plane.last_word.map(|_| (plane, -reach.min(0)))
    }

    /// The offsets of some rows (axis 0) or columns (1) of the image.
    #[inline(always)]
    unsafe fn offsets<V: Integers>(&self, axis: usize, indices: &Lanes, at: usize) -> V {
        let mut indices = V::load(indices.as_ptr().add(at));
        if self.shift != [0; 2] {
            let (phase, shift) =
                (V::splat_i32(self.phase[axis].into()), V::splat_i32(self.shift[axis].into()));
            indices = indices.add_i32(phase).shift_right(shift);
        }
        indices.mul_i32(V::splat_i32(self.strides[axis]))
    }
}

/// A square's taps in one plane, row by row.
#[derive(Clone, Copy)]
pub(super) struct Words {
    /// Each lane is first the offset of its word, and then the word.
    words: [Lanes; 4],
    /// The bits below the tap's pixel in its word.
    shifts: [Lanes; 4],
    /// Whether the taps on the right lie in the words of those on the left.
    has_pairs: bool,
}

impl Words {
    pub const EMPTY: Self = Self { words: [[0.0; _]; 4], shifts: [[0.0; _]; 4], has_pairs: false };

    #[inline(never)]
    unsafe fn fetch(&mut self, level: Level, plane: &Plane, square: Square<'_>) {
        let (side, this) = (square.fold.side(), &mut *self);
        this.has_pairs = plane.has_pairs && side > 1;
        with_widest_vector!(level, this.locate::<V>(*plane, square));
        for row in 0..side {
            for column in 0..if self.has_pairs { 1 } else { side } {
                let lanes = &mut self.words[(2 * row + column) % 4];
                match plane.last_word {
                    Some(_) => {
                        gather(lanes, square.len, |at| u32::from_le_bytes(*plane.first.offset(at).cast()))
                    }
                    None => gather(lanes, square.len, |at| (*plane.first.offset(at)).into()),
                }
            }
        }
    }

    /// Writes the words' offsets, and the shifts.
    #[inline(always)]
    unsafe fn locate<V: Integers>(&mut self, plane: Plane, square: Square<'_>) {
        let (least, last_word) = (V::splat_i32(i32::MIN), V::splat_i32(plane.last_word.unwrap_or(i32::MAX)));
        let has_pairs = self.has_pairs;
        for at in (0..square.len).step_by(V::LANES) {
            let columns = &square.columns.indices;
            let (left, right) =
                (plane.offsets::<V>(1, &columns[0], at), plane.offsets::<V>(1, &columns[1], at));
            for row in 0..2 {
                let line = plane.offsets::<V>(0, &square.rows.indices[row], at);
                let taps = [line.add_i32(left), line.add_i32(right)];
                let mut starts = [taps[0].clamp_i32(least, last_word), taps[1].clamp_i32(least, last_word)];
                if has_pairs {
                    starts = [starts[0].clamp_i32(least, starts[1]); 2];
                }
                for column in 0..2 {
                    let shift = taps[column].sub_i32(starts[column]).shift_left(V::splat_i32(3));
                    starts[column].store(self.words[2 * row + column].as_mut_ptr().add(at));
                    shift.store(self.shifts[2 * row + column].as_mut_ptr().add(at));
                }
            }
        }
    }

    /// A tap of some pixels from one on, in the low bytes of each lane.
    #[inline(always)]
    unsafe fn tap<V: Integers>(&self, tap: usize, at: usize) -> V {
        let words = &self.words[if self.has_pairs { tap & 2 } else { tap }];
        V::load(words.as_ptr().add(at)).shift_right(V::load(self.shifts[tap].as_ptr().add(at)))
    }
}

/// Replaces `len` offsets by what is read there.
#[inline(always)]
fn gather(lanes: &mut Lanes, len: usize, read: impl Fn(isize) -> u32) {
    for lane in lanes.iter_mut().take(len) {
        *lane = f32::from_bits(read(offset(*lane)));
    }
}

/// One byte of each lane, as an i32.
#[inline(always)]
fn byte_of<V: Integers>(pixels: V, byte: isize) -> V {
    pixels.shift_right(V::splat_i32(8 * byte as i32)).and(V::splat_bits(0xff))
}

/// Folds a square's taps of every channel into the results.
#[inline(never)]
pub(super) unsafe fn blend(
    job: &Job<'_>,
    sampling: &Sampling,
    image: &Image,
    square: Square<'_>,
    room: &mut [Words; 3],
    out: Results,
) {
    if let Some(yuv) = sampling.yuv.get() {
        return blend_frame(job, &yuv, image, square, room, out);
    }
    let (x, apart, words) = (job.layout(1), image.channel_stride, &mut room[0]);
    let mut fold = |plane: &Plane, first_byte, out| {
        words.fetch(job.level, plane, square);
        let words = &*words;
        with_widest_vector!(job.level, fold_bytes::<V>(square, words, [first_byte, apart], out));
    };
    if let Some((plane, first_byte)) = Plane::joining(x, image.first, apart, out.channels) {
        return fold(&plane, first_byte, out);
    }
    let plane = Plane::new(x, image.first, 1);
    for channel in 0..out.channels {
        fold(
            &Plane { first: image.channel(channel), ..plane },
            0,
            Results { first: out.line(channel), channels: 1, ..out },
        );
    }
}

/// The channels are bytes of the words: the first, and then others that lie `apart`.
#[inline(always)]
unsafe fn fold_bytes<V: Integers>(
    square: Square<'_>,
    words: &Words,
    [first, apart]: [isize; 2],
    out: Results,
) {
    for at in (0..square.len).step_by(V::LANES) {
        let (weights, mut pixels) = (square.weights::<V>(at), [V::zero(); 4]);
        for tap in 0..4 {
            pixels[tap] = words.tap(tap, at);
        }
        for channel in 0..out.channels {
            let (results, mut taps) = (out.line(channel).add(at), pixels);
            for tap in 0..4 {
                taps[tap] = byte_of(pixels[tap], first + channel as isize * apart).int_to_float();
            }
            square.fold.apply(V::load(results), taps, weights).store(results);
        }
    }
}

/// Where a frame's taps are once they are fetched.
struct Frame<'a> {
    luma: &'a Words,
    /// The words of U and of V, each with its byte in a pixel.
    chroma: [(&'a Words, isize); 2],
    matrix: YuvMatrix,
    /// The results of red, green and blue, if the tile has them.
    results: [Option<*mut f32>; 3],
}

unsafe fn blend_frame(
    job: &Job<'_>,
    yuv: &Yuv,
    image: &Image,
    square: Square<'_>,
    room: &mut [Words; 3],
    out: Results,
) {
    let ([luma, first, second], level) = (room, job.level);
    luma.fetch(level, &Plane::new(job.layout(1), image.first, 1), square);
    let (u, v) = (job.command.kind.inputs() - 1, job.command.kind.inputs());
    let subsampled = |plane| Plane { phase: yuv.phase, shift: yuv.shift, ..plane };
    let apart = job.base(v).addr().wrapping_sub(job.base(u).addr()) as isize;
    let buffers = job.bindings.operands;
    let are_alike = job.layout(u).strides() == job.layout(v).strides() && buffers.get(u) == buffers.get(v);
    let chroma = match Plane::joining(job.layout(u), job.base(u), apart, 2).filter(|_| are_alike) {
        Some((plane, byte)) => {
            first.fetch(level, &subsampled(plane), square);
            [(&*first, byte), (&*first, byte + apart)]
        }
        None => [(first, u), (second, v)].map(|(words, operand)| {
            words.fetch(level, &subsampled(Plane::new(job.layout(operand), job.base(operand), 1)), square);
            (&*words, 0)
        }),
    };
    let mut frame = Frame { luma, chroma, matrix: YuvMatrix::of(yuv.space as u32), results: [None; 3] };
    for channel in 0..out.channels {
        // Channels that repeat a colour take a turn each.
        let colour = yuv.colour(image.first_channel + channel) % 3;
        if frame.results[colour].is_some() {
            frame.fold(level, square);
        }
        frame.results[colour] = Some(out.line(channel));
    }
    frame.fold(level, square);
}

impl Frame<'_> {
    #[inline(never)]
    unsafe fn fold(&mut self, level: Level, square: Square<'_>) {
        let frame = Frame { results: core::mem::take(&mut self.results), ..*self };
        with_widest_vector!(level, frame.fold_with::<V>(square));
    }

    #[inline(always)]
    unsafe fn fold_with<V: Integers>(self, square: Square<'_>) {
        let [(u, u_byte), (v, v_byte)] = self.chroma;
        for at in (0..square.len).step_by(V::LANES) {
            let mut taps = [[V::zero(); 4]; 3];
            for tap in 0..4 {
                let (u, v) = (byte_of(u.tap::<V>(tap, at), u_byte), byte_of(v.tap::<V>(tap, at), v_byte));
                [taps[0][tap], taps[1][tap], taps[2][tap]] =
                    self.matrix.rgb(byte_of(self.luma.tap(tap, at), 0), u, v);
            }
            let weights = square.weights::<V>(at);
            for colour in 0..3 {
                if let Some(results) = self.results[colour] {
                    square.fold.apply(V::load(results.add(at)), taps[colour], weights).store(results.add(at));
                }
            }
        }
    }
}
