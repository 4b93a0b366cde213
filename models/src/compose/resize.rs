//! Resizing along any axes, two at a time.

use crate::Result;
use crate::tensor::Tensor;
use libtensor_core::ops::ResampleOptions;

/// What becomes of one axis.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub axis: usize,
    pub size: usize,
    /// As in `ResampleOptions`.
    pub scale: f32,
    pub region: [f32; 2],
}

impl Stretch {
    pub fn to(axis: usize, size: usize) -> Self {
        Self { axis, size, scale: 0.0, region: [0.0, 1.0] }
    }
}

/// `stretches` are in rising order of their axes.
pub fn resize(x: &Tensor, stretches: &[Stretch], mut options: ResampleOptions) -> Result<Tensor> {
    stretches.rchunks(2).try_fold(x.clone(), |x, pair| {
        let (x, [down, across]) = match *pair {
            [down, across] => (x, [down, across]),
            _ => (x.unsqueeze(0)?, [Stretch::to(0, 1), Stretch { axis: pair[0].axis + 1, ..pair[0] }]),
        };
        options.scale = [down.scale, across.scale];
        options.region = [down.region[0], across.region[0], down.region[1], across.region[1]];
        let last = x.rank() - 1;
        let image = x.move_axis(across.axis, last)?.move_axis(down.axis, last - 1)?;
        let resized = image.resample2d([down.size, across.size], &options)?;
        let resized = resized.move_axis(last - 1, down.axis)?.move_axis(last, across.axis)?;
        if pair.len() == 1 { resized.squeeze(0) } else { Ok(resized) }
    })
}
