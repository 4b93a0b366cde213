//! Camera frames to RGB. A frame of even sizes is one map over its views, so it fuses with what follows.

use super::types::BYTES;
use super::{Bytes, Destination, Draft, position, word};
use crate::command::{OpKind, Operand};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::yuv::Frame;
use crate::{DType, Layout, Result, elementwise, ensure, error, host};

/// How a frame's Y, U and V stand for colours. The numbers are those of the C API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ColorSpace {
    /// BT.601 with Y from 16 to 235: most webcams, and standard-definition video.
    #[default]
    Bt601 = 0,
    /// BT.709 with Y from 16 to 235: high-definition video.
    Bt709 = 1,
    /// BT.601 with Y from 0 to 255, as in JPEG.
    Bt601Full = 2,
    /// BT.709 with Y from 0 to 255.
    Bt709Full = 3,
}

impl ColorSpace {
    /// In the order of their numbers.
    pub(crate) const ALL: [Self; 4] = [Self::Bt601, Self::Bt709, Self::Bt601Full, Self::Bt709Full];
}

impl Engine<'_> {
    /// An NV12 frame, as the planes `y` `[H,W]` and `uv` `[H/2,W/2,2]`, to `[H,W,3]`.
    ///
    /// Half of an odd size is rounded up. In a recording, the resizes and warps that read this or another format
    /// convert only the pixels that they sample. Types: u8.
    pub fn nv12_to_rgb(
        &mut self,
        dst: Destination,
        y: TensorId,
        uv: TensorId,
        space: ColorSpace,
    ) -> Result<Bytes> {
        self.semi_planar_to_rgb("nv12_to_rgb", dst, [y, uv], 0, space)
    }

    /// Likewise an NV21 frame, in whose pairs V comes first. Types: u8.
    pub fn nv21_to_rgb(
        &mut self,
        dst: Destination,
        y: TensorId,
        vu: TensorId,
        space: ColorSpace,
    ) -> Result<Bytes> {
        self.semi_planar_to_rgb("nv21_to_rgb", dst, [y, vu], 1, space)
    }

    /// An I420 frame, as the planes `y` `[H,W]`, and `u` and `v` `[H/2,W/2]`, to `[H,W,3]`.
    ///
    /// Half of an odd size is rounded up. `u` and `v` may also have the full size on either axis, so `[H,W/2]` is
    /// 4:2:2 and `[H,W]` is 4:4:4. YV12 has the same planes, with `v` stored first. Types: u8.
    pub fn i420_to_rgb(
        &mut self,
        dst: Destination,
        y: TensorId,
        u: TensorId,
        v: TensorId,
        space: ColorSpace,
    ) -> Result<Bytes> {
        self.op_in_parts("i420_to_rgb", dst, self.parts_of_frame(y)?, &mut |engine, draft, part| {
            let planes = [engine.bytes(y)?, engine.bytes(u)?, engine.bytes(v)?];
            let [y, u, v] = planes.each_ref().map(|plane| plane.layout.shape());
            ensure!(u == v, Shape, "u is {} but v is {}", u, v);
            let cell = match (y, u) {
                (&[height, width], &[rows, columns]) => {
                    cell_side(height, rows).zip(cell_side(width, columns))
                }
                _ => None,
            };
            let (rows, columns) = cell.ok_or_else(|| {
                error!(
                    Shape,
                    "y is {} and u is {}, not [H,W] and each size whole or halved, rounded up", y, u
                )
            })?;
            engine.write_rgb(draft, &planes, [rows, columns], part, space)
        })
    }

    /// A YUYV frame, `[H,W,2]` with an even `W`, to `[H,W,3]`. Types: u8.
    pub fn yuyv_to_rgb(&mut self, dst: Destination, frame: TensorId, space: ColorSpace) -> Result<Bytes> {
        self.packed_to_rgb("yuyv_to_rgb", dst, frame, 0, space)
    }

    /// Likewise a UYVY frame, in whose pixels Y comes second. Types: u8.
    pub fn uyvy_to_rgb(&mut self, dst: Destination, frame: TensorId, space: ColorSpace) -> Result<Bytes> {
        self.packed_to_rgb("uyvy_to_rgb", dst, frame, 1, space)
    }

    /// U is at `u_index` in each pair of `chroma`.
    fn semi_planar_to_rgb(
        &mut self,
        name: &'static str,
        dst: Destination,
        [y, chroma]: [TensorId; 2],
        u_index: isize,
        space: ColorSpace,
    ) -> Result<Bytes> {
        self.op_in_parts(name, dst, self.parts_of_frame(y)?, &mut |engine, draft, part| {
            let (y, chroma) = (engine.bytes(y)?, engine.bytes(chroma)?);
            let (luma, pairs) = (y.layout.shape(), chroma.layout.shape());
            ensure!(
                matches!(*luma, [h, w] if pairs == [h.div_ceil(2), w.div_ceil(2), 2]),
                Shape,
                "y is {} and the chroma is {}, not [H,W] and [H/2,W/2,2] rounded up",
                luma,
                pairs
            );
            let planes = [y, member(&chroma, u_index)?, member(&chroma, 1 - u_index)?];
            engine.write_rgb(draft, &planes, [2, 2], part, space)
        })
    }

    /// Y is at `y_index` in each pixel.
    fn packed_to_rgb(
        &mut self,
        name: &'static str,
        dst: Destination,
        frame: TensorId,
        y_index: isize,
        space: ColorSpace,
    ) -> Result<Bytes> {
        self.op(name, dst, &mut |engine, draft| {
            let frame = engine.bytes(frame)?;
            let pairs = match *frame.layout.shape() {
                [height, width, 2] if width % 2 == 0 => [height, width / 2, 2],
                ref shape => return Err(error!(Shape, "the frame is {}, not [H,W,2] with an even W", shape)),
            };
            let chroma = frame.with(member(&frame, 1 - y_index)?.layout.reshape(&pairs)?);
            let planes = [member(&frame, y_index)?, member(&chroma, 0)?, member(&chroma, 1)?];
            engine.write_rgb(draft, &planes, [1, 2], 0, space)
        })
    }

    fn bytes(&self, plane: TensorId) -> Result<Operand> {
        let plane = self.input(plane)?;
        BYTES.check(plane.layout.dtype).map(|_| plane)
    }

    /// How many parts a frame with this Y plane may have.
    fn parts_of_frame(&self, y: TensorId) -> Result<usize> {
        Ok(if self.layout(y)?.shape().iter().all(|size| size % 2 == 0) { 1 } else { Frame::PARTS })
    }

    /// Drafts one part of the conversion of Y, U and V, whose shapes suit the `cell`.
    fn write_rgb(
        &mut self,
        draft: &mut Draft,
        planes: &[Operand; 3],
        cell: [usize; 2],
        part: usize,
        space: ColorSpace,
    ) -> Result<()> {
        let [y, u, v] = planes;
        let shape = [y.layout.size_and_stride(0).0, y.layout.size_and_stride(1).0, 3];
        let out = self.destination(draft, DType::U8, &shape)?;
        let frame = Frame { views: [out.layout, y.layout, u.layout, v.layout], cell };
        let cells = frame.part(part, 0)?;
        let command = draft.begin(OpKind::Map, &host::MAP, &out.with(cells))?;
        for (view, plane) in (1..).zip(planes) {
            let operand = command.push(plane.with(frame.part(part, view)?))?;
            command.epilogue.push(DType::U8, Step::Load(operand))?;
        }
        let pixel = command.epilogue.apply(DType::U32, &elementwise::PACK_YUV, &[0, 1, 2])?;
        let channel = position(command, Layout::strided(DType::U8, cells.shape(), &[0, 0, 0, 0, 1], 0)?)?;
        let space = word(command, space as u32)?;
        command.epilogue.apply(DType::U8, &elementwise::YUV_TO_RGB, &[pixel, channel, space]).map(drop)
    }
}

/// One member of each pair along the third axis.
fn member(pairs: &Operand, index: isize) -> Result<Operand> {
    Ok(pairs.with(pairs.layout.select(2, index)?))
}

/// How many of some pixels share each of these samples of chroma, if that is 1 or 2.
fn cell_side(pixels: usize, samples: usize) -> Option<usize> {
    if samples == pixels { Some(1) } else { (samples == pixels.div_ceil(2)).then_some(2) }
}
