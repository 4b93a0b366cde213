//! The taps of a camera's frame. Each plane is fetched in windows, and each tap then becomes RGB.

use super::Lanes;
use super::blend::{Fold, Image, Results, Square};
use super::windows::{Plane, Squares, WORD_BYTES};
use crate::elementwise::YuvMatrix;
use crate::host::job::Job;
use crate::simd::integers::Integers;
use crate::simd::{Level, unrolled, with_widest_vector};
use crate::yuv::Yuv;
use core::mem::MaybeUninit;

#[derive(Clone, Copy)]
pub(super) struct Frame {
    yuv: Yuv,
    matrix: YuvMatrix,
    first_channel: usize,
    luma: Plane,
    /// U, and V too unless that has a plane of its own.
    chroma: Plane,
    v: Option<Plane>,
    /// The bytes of U and V in their words.
    bytes: [u32; 2],
}

/// For each row of a square, where its left tap's sample lies in a plane.
type Offsets = MaybeUninit<[Lanes; 2]>;

impl Frame {
    pub fn new(job: &Job<'_>, yuv: Yuv, image: &Image) -> Self {
        let (last, buffers) = (job.command.kind.inputs(), job.bindings.operands);
        let plane = |operand| Plane::new(job.layout(operand), job.base(operand));
        let (u, v) = (plane(last - 1), plane(last));
        let apart = v.first.addr().wrapping_sub(u.first.addr()) as isize;
        let are_interleaved = buffers.get(last - 1) == buffers.get(last)
            && u.steps == v.steps
            && apart.unsigned_abs() < WORD_BYTES as usize;
        let (chroma, v, apart) =
            if are_interleaved { (u.reaching(apart), None, apart as i32) } else { (u, Some(v), 0) };
        Self {
            yuv,
            matrix: YuvMatrix::of(yuv.space as u32),
            first_channel: image.first_channel,
            luma: Plane::new(job.layout(1), image.first),
            chroma,
            v,
            bytes: [(-apart).max(0) as u32, apart.max(0) as u32],
        }
    }

    /// Folds a square's taps of every channel into the results.
    #[inline(never)]
    pub unsafe fn blend(&self, level: Level, square: &Square<'_>, out: &Results) {
        let mut lines = [None; 3];
        for channel in 0..out.channels {
            // Channels that repeat a colour take a turn each.
            let colour = self.yuv.colour(self.first_channel + channel) % 3;
            if lines[colour].is_some() {
                self.blend_colours(level, square, lines);
                lines = [None; 3];
            }
            lines[colour] = Some(out.line(channel));
        }
        self.blend_colours(level, square, lines);
    }

    /// Likewise for red, green and blue, where they have `lines` of results.
    #[inline(never)]
    unsafe fn blend_colours(&self, level: Level, square: &Square<'_>, lines: [Option<*mut f32>; 3]) {
        with_widest_vector!(
            level,
            match square.fold {
                Fold::Sum => self.fold::<V>(*square, Fold::Sum, lines),
                fold => self.fold::<V>(*square, fold, lines),
            }
        );
    }

    /// [`Yuv::chroma_index`] of the indices that lie `further` on.
    #[inline(always)]
    fn chroma_index<V: Integers>(&self, axis: usize, indices: V, further: usize) -> V {
        let (phase, shift) = (i32::from(self.yuv.phase[axis]), i32::from(self.yuv.shift[axis] & 1));
        indices.add_i32(V::splat_i32(phase + further as i32)).shift_right(V::splat_i32(shift))
    }

    #[inline(always)]
    unsafe fn chroma_offsets<V: Integers>(
        &self,
        square: Square<'_>,
        plane: &Plane,
        room: &mut Offsets,
    ) -> [*mut f32; 2] {
        let (first, [down, across]) = (room.as_mut_ptr().cast::<Lanes>(), plane.steps);
        let out = [first.cast::<f32>(), first.add(1).cast()];
        for at in square.vectors::<V>() {
            let [rows, columns] = square.corners::<V>(at);
            let left = self.chroma_index(1, columns, 0).mul_i32(V::splat_i32(across as i32));
            for row in 0..2 {
                let line = self.chroma_index(0, rows, row).mul_i32(V::splat_i32(down as i32));
                line.add_i32(left).store(out[row].add(at));
            }
        }
        out
    }

    #[inline(always)]
    unsafe fn fold<V: Integers>(self, square: Square<'_>, fold: Fold, lines: [Option<*mut f32>; 3]) {
        let Self { luma, chroma, matrix, bytes, .. } = self;
        let clips = Square::MAY_STICK_OUT;
        let fields = [V::field_at(0, 1), V::field_at(bytes[0], 1), V::field_at(bytes[1], 1)];
        let (mut luma_room, mut u_room, mut v_room) =
            (MaybeUninit::<Lanes>::uninit(), Offsets::uninit(), Offsets::uninit());
        let luma_offsets = luma_room.as_mut_ptr().cast();
        square.write_offsets::<V>(luma.steps, luma_offsets);
        let u_offsets = self.chroma_offsets::<V>(square, &chroma, &mut u_room);
        let v_offsets = match &self.v {
            Some(v) if v.steps[0] != chroma.steps[0] || v.steps[1] != chroma.steps[1] => {
                self.chroma_offsets::<V>(square, v, &mut v_room)
            }
            _ => u_offsets,
        };
        for at in square.vectors::<V>() {
            let (weights, [_, columns]) = (square.weights::<V>(at), square.corners::<V>(at));
            let samples_on = self.chroma_index(1, columns, 1).sub_i32(self.chroma_index(1, columns, 0));
            let shares_chroma = samples_on.int_to_float().is_equal(V::zero());
            let mut results = [V::zero(); 3];
            unrolled!(colour < 3 => if let Some(line) = lines[colour] {
                results[colour] = fold.load(line.add(at));
            }, 0 1 2);
            unrolled!(row < 2 => if 2 * row < fold.taps() {
                let [y, _] = luma.row::<V>(luma.fetch(fold), luma_offsets.add(at), row as isize * luma.steps[0], clips);
                let [mut u, _] = chroma.row::<V>(chroma.fetch(fold), u_offsets[row].add(at), 0, clips);
                let mut v = match &self.v {
                    Some(plane) => plane.row::<V>(plane.fetch(fold), v_offsets[row].add(at), 0, clips)[0],
                    None => u,
                };
                (u[1], v[1]) = (V::select(shares_chroma, u[0], u[1]), V::select(shares_chroma, v[0], v[1]));
                unrolled!(column < 2 => if column < fold.taps() {
                    let rgb = matrix.rgb(y[column].field(fields[0]), u[column].field(fields[1]), v[column].field(fields[2]));
                    for colour in 0..3 {
                        results[colour] = fold.join(results[colour], rgb[colour], weights[2 * row + column]);
                    }
                }, 0 1);
            }, 0 1);
            unrolled!(colour < 3 => if let Some(line) = lines[colour] {
                results[colour].store(line.add(at));
            }, 0 1 2);
        }
    }
}
