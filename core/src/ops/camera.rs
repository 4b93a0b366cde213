//! Camera frames to RGB. Each is one map over views of the frame, so it fuses with what follows.

use super::types::BYTES;
use super::{Draft, position, size_of_axis, word};
use crate::command::Operand;
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::{DType, Layout, Result, elementwise as row, ensure, error};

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
    /// An NV12 frame, as the u8 planes `y` `[H, W]` and `uv` `[H / 2, W / 2, 2]`, to u8 `[H, W, 3]`.
    /// For NV21, flip the last axis of `uv`.
    pub fn nv12_to_rgb(
        &mut self,
        dst: Option<TensorId>,
        y: TensorId,
        uv: TensorId,
        space: ColorSpace,
    ) -> Result<TensorId> {
        self.op("nv12_to_rgb", dst, &mut |engine, draft| {
            let (y, uv) = (engine.input(y)?, engine.input(uv)?);
            BYTES.check(y.layout.dtype).and(BYTES.check(uv.layout.dtype))?;
            let (luma, chroma) = (y.layout.shape(), uv.layout.shape());
            let fits =
                matches!((luma, chroma), (&[h, w], &[rows, pairs, 2]) if [h, w] == [rows * 2, pairs * 2]);
            ensure!(fits, Shape, "y is {} and uv is {}, not [H,W] and [H/2,W/2,2]", luma, chroma);
            engine.write_rgb(draft, &y, &uv, 2, space)
        })
    }

    /// A YUYV frame, u8 `[H, W, 2]` with an even `W`, to u8 `[H, W, 3]`. For UYVY, flip its last axis.
    pub fn yuyv_to_rgb(
        &mut self,
        dst: Option<TensorId>,
        frame: TensorId,
        space: ColorSpace,
    ) -> Result<TensorId> {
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
            engine.write_rgb(draft, &y, &uv, 1, space)
        })
    }

    /// Each pair of `uv` `[H / rows, W / 2, 2]` colours `rows` by 2 pixels of `y` `[H, W]`.
    fn write_rgb(
        &mut self,
        draft: &mut Draft,
        y: &Operand,
        uv: &Operand,
        rows: usize,
        space: ColorSpace,
    ) -> Result<()> {
        let [bands, pairs] = [0, 1].map(|axis| size_of_axis(&uv.layout, axis));
        let command = self.begin_map(draft, DType::U8, &[bands * rows, pairs * 2, 3])?;
        // Every operand is a view over the cells of pixels that share their chroma.
        let cells = |strides: [isize; 5], offset_bytes| {
            Layout::strided(DType::U8, &[bands, rows, pairs, 2, 3], &strides, offset_bytes)
        };
        let by_pixel = |image: &Layout| {
            let [down, across, channel] = [0, 1, 2].map(|axis| stride_of(image, axis));
            [down.wrapping_mul(rows as isize), down, across.wrapping_mul(2), across, channel]
        };
        if let Some(out) = command.operands.first_mut() {
            out.layout = cells(by_pixel(&out.layout), out.layout.offset_bytes)?;
        }
        let luma = by_pixel(&y.layout);
        let chroma = [stride_of(&uv.layout, 0), 0, stride_of(&uv.layout, 1), 0, 0];
        for (plane, strides, skip) in [(y, luma, 0), (uv, chroma, 0), (uv, chroma, stride_of(&uv.layout, 2))]
        {
            let layout = cells(strides, plane.layout.offset_bytes.wrapping_add_signed(skip))?;
            let operand = command.push(plane.with(layout))?;
            command.epilogue.push(DType::U8, Step::Load(operand))?;
        }
        let pixel = command.epilogue.apply(DType::U32, &row::PACK_YUV, &[0, 1, 2])?;
        let (channel, space) = (position(command, cells([0, 0, 0, 0, 1], 0)?)?, word(command, space as u32)?);
        command.epilogue.apply(DType::U8, &row::YUV_TO_RGB, &[pixel, channel, space]).map(drop)
    }
}

/// The stride of an axis; 0 if there is no such axis.
fn stride_of(layout: &Layout, axis: usize) -> isize {
    layout.strides().get(axis).copied().unwrap_or(0)
}
