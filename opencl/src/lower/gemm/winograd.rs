//! 3x3 convolutions with constant filters, by Winograd's minimal filtering: 16 multiplications in place
//! of 36 for 2x2 outputs, or 36 in place of 144 for 4x4.

use super::arithmetic::Arithmetic;
use super::choice::{DIRECT_MAX_K, LAUNCH_COST, choose, vector_width};
use super::linear;
use super::pack::{Panels, float_panel_type};
use super::problem::{Gemm, Image, Output, Sizes, Strided, bind_sizes, count};
use super::run::run;
use crate::lower::launch::ELEMENT_WORK;
use crate::lower::{Grid, Kernel, Lowering, MAX_INDEX, Memory};
use libtensor_core::backend::Packing;
use libtensor_core::{DType, Result};

static TEXT: [&str; 1] = [include_str!("../../../kernels/gemm/winograd.cl")];

/// The outputs along each side of a square.
pub(super) const SPANS: [usize; 2] = [2, 4];

/// Words after each square's points, which keep a GEMM's rows in different cache sets.
const SQUARE_GAP: usize = 16;

/// The channels that a work-item transforms. A small GPU has registers for the points of one.
fn transform_width(lowering: &Lowering<'_, '_>) -> usize {
    if lowering.has_few_registers() { 1 } else { vector_width(lowering) }
}

/// A convolution in squares.
pub(super) struct Winograd<'p> {
    conv: &'p Gemm,
    image: Image,
    span: usize,
    /// The squares across, down and in the batch.
    squares: [usize; 3],
}

impl<'p> Winograd<'p> {
    /// `None` unless it is allowed, the filters are 3x3, dense and constant, and the memory is to be had.
    pub fn new(lowering: &Lowering<'_, '_>, conv: &'p Gemm, span: usize) -> Option<Self> {
        let image = conv
            .image
            .filter(|_| conv.allows_winograd && lowering.recorded && lowering.command.operands[2].constant)?;
        let window = image.window;
        let squares = [conv.sizes[1].div_ceil(span), conv.sizes[2].div_ceil(span), conv.sizes[3]];
        let this = Self { conv, image, span, squares };
        let dense = window.size == [3; 2] && window.stride == [1; 2] && window.dilation == [1; 2];
        let k_suits = conv.batches() == 1 && (8..=DIRECT_MAX_K).contains(&conv.channels);
        let most_words = (lowering.properties.max_buffer_bytes / 8).min(MAX_INDEX as u64 / 2) as f32;
        // Filters in f16 are too coarse for the larger squares.
        let is_precise = span == 2 || float_panel_type(lowering.command) == DType::F32;
        (dense
            && is_precise
            && k_suits
            && !conv.is_mostly_padding()
            && this.words().iter().all(|&words| words < most_words))
        .then_some(this)
    }

    fn points(&self) -> usize {
        (self.span + 2).pow(2)
    }

    /// About how many transformed elements the image and the result make, and how many the filters.
    fn words(&self) -> [f32; 2] {
        let (channels, filters) = (self.conv.channels as f32, self.conv.columns() as f32);
        [count(&self.squares) as f32 * (channels + filters), channels * filters]
            .map(|n| n * self.points() as f32)
    }

    /// The GEMMs of all points, from and to these arrays.
    fn gemm(&self, a: Strided, sums: Strided) -> Gemm {
        let sizes = [self.conv.columns(), count(&self.squares), self.points(), 1, 1, 1];
        let (depth_step, arithmetic) = (1, Arithmetic::Widened);
        Gemm { sizes, a, depth_step, arithmetic, image: None, output: Output::Kept(sums), ..*self.conv }
    }

    /// In the units of [`Method::cost`](super::choice::Method::cost).
    pub fn cost(&self, lowering: &Lowering<'_, '_>) -> f32 {
        // The multiply-adds that could be done while an element is transformed, and while one of a
        // filter is read. Those of the filters as they stand would be read anyway.
        let [transform, read] = if lowering.cpu { [30.0, 16.0] } else { [80.0, 40.0] };
        let [squares, filters] = self.words();
        let moved = squares * transform + filters * (1.0 - 9.0 / self.points() as f32) * read;
        let multiplied = choose(lowering, &self.gemm(self.conv.a, self.conv.a), 0).cost;
        multiplied + moved / lowering.cores() as f32 + 2.0 * LAUNCH_COST
    }

    pub fn lower(&self, lowering: &mut Lowering<'_, '_>, rank: u32) -> Result<()> {
        let (conv, width) = (self.conv, transform_width(lowering));
        let [inputs, outputs] =
            [conv.channels, conv.columns()].map(|channels| self.claim(lowering, channels));
        let gemm = self.gemm(inputs.by_point(), outputs.by_point());
        let method = choose(lowering, &gemm, rank);
        let panels = self.filters(lowering, method.tiling.size(lowering)[1])?;

        let (mut kernel, grid) = self.kernel(lowering, inputs.sizes, inputs.point_stride);
        self.image.bind(&mut kernel);
        conv.a.bind(&mut kernel, "a", false);
        inputs.array.bind(&mut kernel, "points", true);
        lowering.launch(&mut kernel, "transform", grid)?;

        run(lowering, &gemm, method, Some(panels))?;

        let (mut kernel, grid) = self.kernel(lowering, outputs.sizes, outputs.point_stride);
        kernel.param("IMAGE_X", conv.sizes[1]);
        kernel.param("IMAGE_Y", conv.sizes[2]);
        outputs.array.bind(&mut kernel, "points", false);
        if let Output::Finished(axes) = &conv.output {
            kernel.epilogue(axes, &[width]);
        }
        lowering.launch(&mut kernel, "transform", grid)
    }

    /// Transforms the filters, once, into panels for each point.
    fn filters(&self, lowering: &mut Lowering<'_, '_>, columns: usize) -> Result<Panels> {
        let (filters, channels) = (self.conv.columns(), self.conv.channels);
        let sizes = [filters, channels, self.points(), 1, 1, 1];
        let element = float_panel_type(lowering.command);
        let panels = Panels::claim(lowering, Memory::Packed, element, sizes, columns, false);
        lowering.needs.packing =
            Some(Packing { element, ..Packing::new(lowering.command, 2, columns, self.span) });
        let sizes = [filters.next_multiple_of(columns), channels, 1, 1, 1, 1];
        let (mut kernel, grid) = self.kernel(lowering, sizes, panels.array.strides[2] as usize);
        // It runs once, so all shapes share one program.
        kernel.request.recorded = false;
        kernel.param("FILTERS", filters);
        kernel.param("PANEL", columns);
        kernel.param("PANEL_STRIDE", panels.stride);
        self.conv.b.bind(&mut kernel, "b", false);
        panels.array.bind(&mut kernel, "points", true);
        lowering.pack(&mut kernel, "transform", grid)?;
        Ok(panels)
    }

    /// What all three transforms share.
    fn kernel<'a>(
        &self,
        lowering: &Lowering<'a, '_>,
        sizes: Sizes,
        point_stride: usize,
    ) -> (Kernel<'a>, Grid) {
        let (mut kernel, width) = (Kernel::new(lowering, &TEXT), transform_width(lowering));
        let bind = if lowering.cpu { Kernel::param } else { Kernel::define };
        bind(&mut kernel, "SPAN", self.span);
        kernel.width(width);
        bind_sizes(&mut kernel, sizes);
        kernel.param("POINT_STRIDE", point_stride);
        let (vectors, squares) = (sizes[0].div_ceil(width), count(&sizes[1..]));
        kernel.param("VECTORS", vectors);
        kernel.divisors(&["VECTORS"]);
        let elements = width * self.points();
        let grid = match lowering.cpu {
            true => Grid::linear(squares, 1, count(&[vectors, elements, ELEMENT_WORK])),
            false => linear(lowering, vectors * squares, elements),
        };
        (kernel, grid)
    }

    fn claim(&self, lowering: &mut Lowering<'_, '_>, channels: usize) -> Points {
        let ([across, down, images], point_stride) =
            (self.squares, channels.next_multiple_of(vector_width(lowering)));
        let square_stride = point_stride * self.points() + SQUARE_GAP;
        let array = Strided::claim(
            lowering,
            Memory::Scratch,
            DType::F32,
            [square_stride, across, down, images, 1, 1],
        );
        Points { array, sizes: [channels, across, down, images, 1, 1], point_stride, square_stride }
    }
}

/// Transformed squares in scratch memory: square after square, and in each, point after point.
struct Points {
    /// The first point, along the slots of `sizes`: channel, and the square's x, y and image.
    array: Strided,
    sizes: Sizes,
    point_stride: usize,
    square_stride: usize,
}

impl Points {
    /// Along the slots channel, square and point.
    fn by_point(&self) -> Strided {
        self.array.with([1, self.square_stride as isize, self.point_stride as isize, 0, 0, 0])
    }
}
