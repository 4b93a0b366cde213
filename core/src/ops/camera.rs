//! Camera frames to RGB. Each is one map over views of the frame, so it fuses with what follows.

use super::types::BYTES;
use super::{Name, named, position, word};
use crate::command::{Operand, Skeleton};
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::{DType, Layout, Result, elementwise as row, ensure, error, host};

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
        let name = &"nv12_to_rgb";
        named(name, || {
            let (y, uv) = (self.input(y)?, self.input(uv)?);
            BYTES.check(y.layout.dtype).and(BYTES.check(uv.layout.dtype))?;
            let (luma, chroma) = (y.layout.shape(), uv.layout.shape());
            let fits =
                matches!((luma, chroma), (&[h, w], &[rows, pairs, 2]) if [h, w] == [rows * 2, pairs * 2]);
            ensure!(fits, Shape, "y is {} and uv is {}, not [H,W] and [H/2,W/2,2]", luma, chroma);
            self.yuv_to_rgb(name, dst, &y, &uv, 2, space)
        })
    }

    /// A YUYV frame, u8 `[H, W, 2]` with an even `W`, to u8 `[H, W, 3]`. For UYVY, flip its last axis.
    pub fn yuyv_to_rgb(
        &mut self,
        dst: Option<TensorId>,
        frame: TensorId,
        space: ColorSpace,
    ) -> Result<TensorId> {
        let name = &"yuyv_to_rgb";
        named(name, || {
            let mut y = self.input(frame)?;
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
            self.yuv_to_rgb(name, dst, &y, &uv, 1, space)
        })
    }

    /// Each pair of `uv` `[H / rows, W / 2, 2]` colours `rows` by 2 pixels of `y` `[H, W]`.
    fn yuv_to_rgb(
        &mut self,
        name: Name,
        dst: Option<TensorId>,
        y: &Operand,
        uv: &Operand,
        rows: usize,
        space: ColorSpace,
    ) -> Result<TensorId> {
        let [bands, pairs] = [0, 1].map(|axis| super::size_of_axis(&uv.layout, axis));
        let cells = [bands, rows, pairs, 2, 3];
        self.produce(dst, DType::U8, &[bands * rows, pairs * 2, 3], &mut |engine, mut out| {
            out.layout = out.layout.reshape(&cells)?;
            engine.emit(name, Skeleton::Map, &host::MAP, &out, |_, command| {
                for plane in 0..3 {
                    let operand = command.push(plane_over(y, uv, plane, &cells)?)?;
                    command.epilogue.push(DType::U8, Step::Load(operand))?;
                }
                let pixel = command.epilogue.apply(DType::U32, &row::PACK_YUV, &[0, 1, 2])?;
                let channel = position(command, Layout::contiguous(DType::U8, &[3])?.broadcast_to(&cells)?)?;
                let space = word(command, space as u32)?;
                command.epilogue.apply(DType::U8, &row::YUV_TO_RGB, &[pixel, channel, space]).map(drop)
            })
        })
    }
}

/// Plane 0 (Y), 1 (U) or 2 (V), broadcast over the cells of pixels that share their chroma.
#[inline(never)]
fn plane_over(y: &Operand, uv: &Operand, plane: isize, cells: &[usize; 5]) -> Result<Operand> {
    let [bands, rows, pairs, ..] = *cells;
    let (source, layout) = match plane {
        0 => (y, y.layout.reshape(&[bands, rows, pairs, 2, 1])?),
        _ => (uv, uv.layout.select(2, plane - 1)?.reshape(&[bands, 1, pairs, 1, 1])?),
    };
    Ok(source.with(layout.broadcast_to(cells)?))
}
