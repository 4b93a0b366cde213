//! Ops that sample images at places which a tensor gives.

use super::resize::nearest_element;
use super::types::{FLOATS, INDICES, NUMBERS};
use super::{Destination, Draft, ImageIndices, Locations, size_of_axis};
use crate::command::OpKind;
use crate::engine::{Engine, TensorId};
use crate::expr::Step;
use crate::sampling::{Places, RoiAlignOptions, SampleBorder, SampleOptions, Sampling};
use crate::{DType, Layout, Result, elementwise, ensure, error, host};

impl Engine<'_> {
    /// Samples images along affine or perspective maps, as OpenCV does with `WARP_INVERSE_MAP`.
    ///
    /// `x` is `[N,C,H,W]` or `[C,H,W]`; for an image stored as `[H,W,C]`, pass a permuted view. `matrices` are floats:
    /// `[B,2,3]` for affine maps, `[B,3,3]` for perspective ones, or one matrix without `B`. The result is
    /// `[B,C,height,width]`, and lacks `B` if both inputs do. `N` and `B` broadcast, so one image gives a batch of crops.
    ///
    /// A matrix takes a result's `(column, row, 1)` to a position in `x`, where pixels' centres lie at whole numbers.
    /// Any matrix is safe: a position that is NaN counts as far outside. Nothing antialiases. Integers round to nearest
    /// even and saturate. Each side is below 2^24. Types: integers and floats.
    pub fn warp(
        &mut self,
        dst: Destination,
        x: TensorId,
        matrices: Locations,
        size: [usize; 2],
        options: &SampleOptions,
    ) -> Result<TensorId> {
        self.op(crate::short_text!("warp"), dst, &mut |engine, draft| {
            let given = engine.layout(matrices)?;
            let places = match given.shape() {
                [2, 3] | [_, 2, 3] => Places::Affine,
                [3, 3] | [_, 3, 3] => Places::Perspective,
                shape => return Err(error!(Shape, "the matrices are {}, not [B,2,3] or [B,3,3]", shape)),
            };
            let batch = (given.rank() == 3).then(|| size_of_axis(given, 0));
            engine.write_sampling(draft, [x, matrices], batch, size, &Sampling::new(places, options))?;
            rearrange(draft, 2, |matrices| with_batch(matrices, 3))
        })
    }

    /// Samples images at the positions of a grid, as ONNX's GridSample and PyTorch's `grid_sample` do.
    ///
    /// `x` is as in [`warp`](Self::warp), and so are the rules for batches and values. `grid` is `[B,H',W',2]` or
    /// `[H',W',2]`, of floats, and the result is `[B,C,H',W']`. Each pair is a horizontal and then a vertical position,
    /// from -1 to 1 over the image. The padding that those two call "reflection" is the reflecting border if the
    /// corners are aligned, and else the symmetric one. Types: integers and floats.
    pub fn grid_sample(
        &mut self,
        dst: Destination,
        x: TensorId,
        grid: Locations,
        options: &SampleOptions,
    ) -> Result<TensorId> {
        self.op("grid_sample", dst, &mut |engine, draft| {
            let (batch, size) = match *engine.layout(grid)?.shape() {
                [height, width, 2] => (None, [height, width]),
                [batch, height, width, 2] => (Some(batch), [height, width]),
                ref shape => return Err(error!(Shape, "the grid is {}, not [B,H,W,2]", shape)),
            };
            let sampling = Sampling::new(Places::Grid(options.align_corners), options);
            engine.write_sampling(draft, [x, grid], batch, size, &sampling)?;
            rearrange(draft, 2, |grid| with_batch(grid, 4)?.permute(&[0, 3, 1, 2]))
        })
    }

    /// Pools each box into `height` by `width` bins of bilinear samples, as ONNX's RoiAlign does.
    ///
    /// `x` is `[N,C,H,W]` or `[C,H,W]`. `boxes` is `[B,4]`, of floats: left, top, right and bottom. The result is
    /// `[B,C,height,width]`. `indices` is `[B]`, of integers, and names each box's image; one that is negative or too
    /// large gives zeros. Without it, `N` and `B` broadcast.
    ///
    /// A sample that lies over a pixel outside the outermost centres, or is NaN, counts as 0. Any box is safe: at a
    /// sampling ratio of 0, a bin has at most 16 samples a side, or as many as if its box were twice as large as the
    /// image. Integers round to nearest even. Each side is below 2^24. Types: integers and floats.
    pub fn roi_align(
        &mut self,
        dst: Destination,
        x: TensorId,
        boxes: Locations,
        indices: Option<ImageIndices>,
        size: [usize; 2],
        options: &RoiAlignOptions,
    ) -> Result<TensorId> {
        self.op("roi_align", dst, &mut |engine, draft| {
            let count = match *engine.layout(boxes)?.shape() {
                [count, 4] => count,
                ref shape => return Err(error!(Shape, "the boxes are {}, not [B,4]", shape)),
            };
            if let Some(indices) = indices {
                let given = engine.layout(indices)?;
                INDICES.check(given.dtype)?;
                ensure!(
                    given.has_shape(&[count]),
                    Shape,
                    "the indices are {}, not [{}]",
                    given.shape(),
                    count
                );
            }
            let sampling = box_sampling(options, indices.is_some())?;
            engine.write_sampling(draft, [x, boxes], Some(count), size, &sampling)?;
            indices.map_or(Ok(()), |indices| engine.push_input(&mut draft.command, indices).map(drop))
        })
    }

    /// Drafts the command for an image and its places, which have a batch axis of this size, or none.
    #[inline(never)]
    fn write_sampling(
        &mut self,
        draft: &mut Draft,
        [x, places]: [TensorId; 2],
        batch: Option<usize>,
        [height, width]: [usize; 2],
        sampling: &Sampling,
    ) -> Result<()> {
        let image = self.layout(x)?;
        let dtype = NUMBERS.check(image.dtype)?;
        FLOATS.check(self.layout(places)?.dtype)?;
        let (images, channels, largest) = match *image.shape() {
            [channels, rows @ 1..=usize::MAX, columns @ 1..=usize::MAX] => {
                (None, channels, rows.max(columns))
            }
            [images, channels, rows @ 1..=usize::MAX, columns @ 1..=usize::MAX] => {
                (Some(images), channels, rows.max(columns))
            }
            ref shape => {
                return Err(error!(Shape, "x is {}, not [N,C,H,W] or [C,H,W] with pixels in it", shape));
            }
        };
        let largest = largest.max(height).max(width);
        ensure!(largest < Sampling::REACH, Limit, "a side of {} is above the limit of 2^24 - 1", largest);
        ensure!(
            Sampling::can_address(image),
            Limit,
            "a channel of x spans 2^31 elements, which is the limit"
        );
        let results = match (images.unwrap_or(1), batch.unwrap_or(1)) {
            (0, 1..) if matches!(sampling.places, Places::Boxes(_, true)) => {
                return Err(error!(Shape, "x has no image for the boxes"));
            }
            (_, batch) if matches!(sampling.places, Places::Boxes(_, true)) => batch,
            (1, results) | (results, 1) => results,
            (images, batch) if images == batch => batch,
            (images, batch) => {
                return Err(error!(Shape, "{} images do not go with a batch of {}", images, batch));
            }
        };
        let shape = [results, channels, height, width];
        let shape = if images.or(batch).is_some() { &shape[..] } else { &shape[1..] };
        let out = self.destination(draft, dtype, shape)?;
        let kind = OpKind::Sample(Sampling { value: nearest_element(sampling.value, dtype), ..*sampling });
        let command = draft.begin(kind, &host::SAMPLE, &out)?;
        self.push_input(command, x)?;
        self.push_input(command, places)?;
        if dtype.is_float() || sampling.keeps_bits(dtype) {
            command.epilogue.push(dtype, Step::Result)?;
        } else {
            let result = command.epilogue.push(DType::F32, Step::Result)?;
            let whole = command.epilogue.apply(DType::F32, &elementwise::ROUND, &[result])?;
            command.epilogue.push(dtype, Step::Cast(whole))?;
        }
        (0..2).try_for_each(|operand| rearrange(draft, operand, |images| with_batch(images, 4)))
    }
}

fn box_sampling(options: &RoiAlignOptions, has_indices: bool) -> Result<Sampling> {
    let (mut options, most) = (*options, RoiAlignOptions::MAX_SAMPLING_RATIO as usize);
    ensure!(options.spatial_scale.is_finite(), Argument, "the spatial scale must be finite");
    let ratio = options.sampling_ratio as usize;
    ensure!(ratio <= most, Limit, "a sampling ratio of {} is above the limit of {}", ratio, most);
    if options.spatial_scale == 0.0 {
        options.spatial_scale = 1.0;
    }
    let reading = SampleOptions { border: SampleBorder::Edge, ..SampleOptions::default() };
    Ok(Sampling::new(Places::Boxes(options, has_indices), &reading))
}

/// A view of this rank, which gains a batch of one if it lacks that axis.
fn with_batch(layout: &Layout, rank: usize) -> Result<Layout> {
    if layout.rank() < rank { layout.unsqueeze(0) } else { Ok(*layout) }
}

/// Replaces an operand by a view of it.
#[inline(never)]
fn rearrange(draft: &mut Draft, operand: usize, view: fn(&Layout) -> Result<Layout>) -> Result<()> {
    if let Some(operand) = draft.command.operands.get_mut(operand) {
        operand.layout = view(&operand.layout)?;
    }
    Ok(())
}
