//! Camera frames to RGB. A frame of even sizes is one map over its views, so it fuses with what follows.

use super::types::BYTES;
use super::{Bytes, Destination, Draft, position, size_of_axis, word};
use crate::command::{OpKind, Operand};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::{DType, Layout, Result, elementwise, error, host};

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

impl Engine<'_> {
    /// An NV12 frame, as the planes `y` `[H,W]` and `uv` `[H/2,W/2,2]`, to `[H,W,3]`.
    ///
    /// Half of an odd size is rounded up. For NV21, flip the last axis of `uv`. Types: u8.
    pub fn nv12_to_rgb(
        &mut self,
        dst: Destination,
        y: TensorId,
        uv: TensorId,
        space: ColorSpace,
    ) -> Result<Bytes> {
        // An odd last row or column has its chroma to itself, so it is a part with cells of another size.
        let parts = if self.layout(y)?.shape().iter().all(|size| size % 2 == 0) { 1 } else { 4 };
        self.op_in_parts("nv12_to_rgb", dst, parts, &mut |engine, draft, part| {
            let (mut y, mut uv) = (engine.input(y)?, engine.input(uv)?);
            BYTES.check(y.layout.dtype).and(BYTES.check(uv.layout.dtype))?;
            let size = match (y.layout.shape(), uv.layout.shape()) {
                (&[h, w], chroma) if chroma == [h.div_ceil(2), w.div_ceil(2), 2] => [h, w],
                (luma, chroma) => {
                    return Err(error!(
                        Shape,
                        "y is {} and uv is {}, not [H,W] and [H/2,W/2,2] rounded up", luma, chroma
                    ));
                }
            };
            let (mut out, mut cell) = (engine.destination(draft, DType::U8, &[size[0], size[1], 3])?, [2, 2]);
            for axis in 0..2 {
                let (pairs, is_last) = ((size[axis] / 2) as isize, part >> axis & 1 == 1);
                for (operand, scale) in [(&mut out, 2), (&mut y, 2), (&mut uv, 1)] {
                    let (start, stop) =
                        if is_last { (pairs * scale, isize::MAX) } else { (0, pairs * scale) };
                    operand.layout = operand.layout.slice(axis as isize, start, stop, 1)?;
                }
                cell[axis] -= usize::from(is_last);
            }
            write_rgb(draft, out, &y, &uv, cell, space)
        })
    }

    /// A YUYV frame, `[H,W,2]` with an even `W`, to `[H,W,3]`. For UYVY, flip its last axis. Types: u8.
    pub fn yuyv_to_rgb(&mut self, dst: Destination, frame: TensorId, space: ColorSpace) -> Result<Bytes> {
        self.op("yuyv_to_rgb", dst, &mut |engine, draft| {
            let mut y = engine.input(frame)?;
            BYTES.check(y.layout.dtype)?;
            let (height, width) = match *y.layout.shape() {
                [height, width, 2] if width % 2 == 0 => (height, width),
                _ => {
                    return Err(error!(
                        Shape,
                        "the frame is {}, not [H,W,2] with an even W",
                        y.layout.shape()
                    ));
                }
            };
            let uv = y.with(y.layout.select(2, 1)?.reshape(&[height, width / 2, 2])?);
            y.layout = y.layout.select(2, 0)?;
            let out = engine.destination(draft, DType::U8, &[height, width, 3])?;
            write_rgb(draft, out, &y, &uv, [1, 2], space)
        })
    }
}

/// Each pair of `uv` colours a cell of `rows` by `columns` pixels of `y`.
fn write_rgb(
    draft: &mut Draft,
    mut out: Operand,
    y: &Operand,
    uv: &Operand,
    [rows, columns]: [usize; 2],
    space: ColorSpace,
) -> Result<()> {
    let shape = [size_of_axis(&uv.layout, 0), rows, size_of_axis(&uv.layout, 1), columns, 3];
    // Every operand is a view over the cells.
    let cells =
        |strides: [isize; 5], offset_bytes| Layout::strided(DType::U8, &shape, &strides, offset_bytes);
    let by_pixel = |image: &Layout| {
        let [down, across, channel] = [0, 1, 2].map(|axis| stride_of(image, axis));
        [down.wrapping_mul(rows as isize), down, across.wrapping_mul(columns as isize), across, channel]
    };
    out.layout = cells(by_pixel(&out.layout), out.layout.offset_bytes)?;
    let command = draft.begin(OpKind::Map, &host::MAP, &out)?;
    let luma = by_pixel(&y.layout);
    let chroma = [stride_of(&uv.layout, 0), 0, stride_of(&uv.layout, 1), 0, 0];
    for (plane, strides, skip) in [(y, luma, 0), (uv, chroma, 0), (uv, chroma, stride_of(&uv.layout, 2))] {
        let layout = cells(strides, plane.layout.offset_bytes.wrapping_add_signed(skip))?;
        let operand = command.push(plane.with(layout))?;
        command.epilogue.push(DType::U8, Step::Load(operand))?;
    }
    let pixel = command.epilogue.apply(DType::U32, &elementwise::PACK_YUV, &[0, 1, 2])?;
    let (channel, space) = (position(command, cells([0, 0, 0, 0, 1], 0)?)?, word(command, space as u32)?);
    command.epilogue.apply(DType::U8, &elementwise::YUV_TO_RGB, &[pixel, channel, space]).map(drop)
}

/// The stride of an axis; 0 if there is no such axis.
fn stride_of(layout: &Layout, axis: usize) -> isize {
    layout.strides().get(axis).copied().unwrap_or(0)
}
