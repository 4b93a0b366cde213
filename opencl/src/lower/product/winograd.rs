//! 3x3 convolutions with constant filters, by Winograd's minimal filtering: 16 products in place
//! of 36 for 2x2 outputs, or 36 in place of 144 for 4x4.

use super::choice::{LAUNCH_COST, SAFE_DEPTH, choose, vector_width};
use super::linear;
use super::multiply::multiply;
use super::prepare::Panels;
use super::shape::{Image, Output, Product, Side, Sizes, bind_sizes, count};
use crate::lower::{Grid, Kernel, Lowering, MAX_INDEX, Memory};
use libtensor_core::command::{Algorithms, OpKind};
use libtensor_core::{DType, Result};

static TEXT: [&str; 1] = [include_str!("../../../kernels/product/winograd.cl")];

/// The outputs along each side of a patch.
pub(super) const SPANS: [usize; 2] = [2, 4];

/// Words after each patch's points, which keep a product's rows in different cache sets.
const PATCH_GAP: usize = 16;

/// A convolution in patches.
pub(super) struct Winograd<'p> {
    conv: &'p Product,
    image: Image,
    span: usize,
    /// The patches across, down and in the batch.
    patches: [usize; 3],
}

impl<'p> Winograd<'p> {
    /// `None` unless it is allowed, the filters are 3x3, dense and constant, and the memory is to be had.
    pub fn new(l: &Lowering<'_, '_>, conv: &'p Product, span: usize) -> Option<Self> {
        let allowed = matches!(l.command.kind, OpKind::Conv2d(.., Algorithms::Any));
        let image = conv.image.filter(|_| allowed && l.recorded && l.command.operands[2].constant)?;
        let window = image.window;
        let patches = [conv.sizes[1].div_ceil(span), conv.sizes[2].div_ceil(span), conv.sizes[3]];
        let this = Self { conv, image, span, patches };
        let dense = window.size == [3; 2] && window.stride == [1; 2] && window.dilation == [1; 2];
        let deep = conv.batches() == 1 && (8..=SAFE_DEPTH).contains(&conv.channels);
        let most_words = (l.properties.max_buffer_bytes / 8).min(MAX_INDEX as u64 / 2) as f32;
        (dense && deep && !conv.is_mostly_padding() && this.words().iter().all(|&words| words < most_words))
            .then_some(this)
    }

    fn points(&self) -> usize {
        (self.span + 2).pow(2)
    }

    /// About how many transformed elements the image and the result make, and how many the filters.
    fn words(&self) -> [f32; 2] {
        let (channels, filters) = (self.conv.channels as f32, self.conv.columns() as f32);
        [count(&self.patches) as f32 * (channels + filters), channels * filters]
            .map(|n| n * self.points() as f32)
    }

    /// The products of all points, from and to these sides.
    fn product(&self, a: Side, sums: Side) -> Product {
        let sizes = [self.conv.columns(), count(&self.patches), self.points(), 1, 1, 1];
        Product { sizes, a, image: None, output: Output::Kept(sums), ..*self.conv }
    }

    /// In the units of [`Method::cost`](super::choice::Method::cost).
    pub fn cost(&self, l: &Lowering<'_, '_>) -> f32 {
        // The multiply-adds that could be done while an element is transformed, and while one of a
        // filter is read. Those of the filters as they stand would be read anyway.
        let [transform, read] = if l.cpu { [30.0, 16.0] } else { [80.0, 40.0] };
        let [patches, filters] = self.words();
        let moved = patches * transform + filters * (1.0 - 9.0 / self.points() as f32) * read;
        let products = choose(l, &self.product(self.conv.a, self.conv.a), 0).cost;
        products + moved / l.properties.compute_units as f32 + 2.0 * LAUNCH_COST
    }

    pub fn lower(&self, l: &mut Lowering<'_, '_>, rank: u32) -> Result<()> {
        let (conv, width) = (self.conv, vector_width(l));
        let [inputs, outputs] = [conv.channels, conv.columns()].map(|channels| self.claim(l, channels));
        let product = self.product(inputs.by_point(), outputs.by_point());
        let method = choose(l, &product, rank);
        let panels = self.filters(l, method.form.size(l)[1])?;

        let (mut kernel, grid) = self.kernel(l, inputs.sizes, inputs.point_stride);
        self.image.bind(&mut kernel);
        conv.a.bind(&mut kernel, "a", false);
        inputs.side.bind(&mut kernel, "points", true);
        l.launch(&mut kernel, "transform", grid)?;

        multiply(l, &product, method, Some(panels))?;

        let (mut kernel, grid) = self.kernel(l, outputs.sizes, outputs.point_stride);
        kernel.param("IMAGE_X", conv.sizes[1]);
        kernel.param("IMAGE_Y", conv.sizes[2]);
        outputs.side.bind(&mut kernel, "points", false);
        if let Output::Finished(axes) = &conv.output {
            kernel.epilogue(axes, &[width]);
        }
        l.launch(&mut kernel, "transform", grid)
    }

    /// Transforms the filters, once, into panels for each point.
    fn filters(&self, l: &mut Lowering<'_, '_>, columns: usize) -> Result<Panels> {
        let (filters, channels) = (self.conv.columns(), self.conv.channels);
        let sizes = [filters, channels, self.points(), 1, 1, 1];
        let panels = Panels::claim(l, Memory::Packed, DType::F32, sizes, columns, false);
        let sizes = [filters.next_multiple_of(columns), channels, 1, 1, 1, 1];
        let (mut kernel, grid) = self.kernel(l, sizes, panels.side.strides[2] as usize);
        // It runs once, so all shapes share one program.
        kernel.request.recorded = false;
        kernel.param("FILTERS", filters);
        kernel.param("PANEL", columns);
        kernel.param("PANEL_STRIDE", panels.stride);
        self.conv.b.bind(&mut kernel, "b", false);
        panels.side.bind(&mut kernel, "points", true);
        l.pack(&mut kernel, "transform", grid)?;
        Ok(panels)
    }

    /// What all three transforms share.
    fn kernel<'a>(&self, l: &Lowering<'a, '_>, sizes: Sizes, point_stride: usize) -> (Kernel<'a>, Grid) {
        let (mut kernel, width) = (Kernel::new(l, &TEXT), vector_width(l));
        kernel.define("SPAN", self.span);
        kernel.width(width);
        bind_sizes(&mut kernel, sizes);
        kernel.param("POINT_STRIDE", point_stride);
        (kernel, linear(l, sizes[0].div_ceil(width) * count(&sizes[1..]), width * self.points()))
    }

    fn claim(&self, l: &mut Lowering<'_, '_>, channels: usize) -> Points {
        let ([across, down, images], point_stride) =
            (self.patches, channels.next_multiple_of(vector_width(l)));
        let patch_stride = point_stride * self.points() + PATCH_GAP;
        let side = Side::claim(l, Memory::Scratch, DType::F32, [patch_stride, across, down, images, 1, 1]);
        Points { side, sizes: [channels, across, down, images, 1, 1], point_stride, patch_stride }
    }
}

/// Transformed patches in scratch memory: patch after patch, and in each, point after point.
struct Points {
    /// The first point, along the slots of `sizes`: channel, and the patch's x, y and image.
    side: Side,
    sizes: Sizes,
    point_stride: usize,
    patch_stride: usize,
}

impl Points {
    /// Along the slots channel, patch and point.
    fn by_point(&self) -> Side {
        self.side.with([1, self.patch_stride as isize, self.point_stride as isize, 0, 0, 0])
    }
}
