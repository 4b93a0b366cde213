//! The parameters of `yuv.cl`, for the kernels that can sample a camera's frame in its planes.

use super::{Axes, Kernel};
use libtensor_core::elementwise::YuvMatrix;

pub(super) const YUV: &str = include_str!("../../kernels/yuv.cl");

/// Defines `IS_YUV`, and binds the rest if the command reads a frame.
pub(super) fn bind(kernel: &mut Kernel<'_>) {
    const GAINS: [&str; 5] = ["LUMA_GAIN", "RED_FROM_V", "GREEN_FROM_U", "GREEN_FROM_V", "BLUE_FROM_U"];
    let command = kernel.request.command;
    kernel.define("IS_YUV", command.kind.yuv().is_some().into());
    let Some(yuv) = command.kind.yuv() else { return };
    let last = command.kind.inputs();
    for (name, operand) in [("u", last - 1), ("v", last)] {
        kernel.tensor(name, operand, &Axes::of(command.operands[operand].layout.shape(), &[0, 1]));
    }
    kernel.pair(["SHIFT_DOWN", "SHIFT_ACROSS"], yuv.shift.map(u32::from));
    kernel.pair(["PHASE_DOWN", "PHASE_ACROSS"], yuv.phase.map(u32::from));
    kernel.params([("FIRST_COLOUR", yuv.first_colour.into()), ("COLOUR_STEP", yuv.colour_step as usize)]);
    let matrix = YuvMatrix::of(yuv.space as u32);
    kernel.params(GAINS.into_iter().zip(matrix.gains.map(|gain| gain as usize)));
    kernel.param("BLACK", matrix.black as usize);
}
