//! Launches the two product kernels.

use super::choice::{Block, Form, Method, Tile, vector_width};
use super::prepare::{Panels, stage};
use super::shape::{Output, Product, Quads, Side, bind_sizes, count};
use super::{TERMS, linear};
use crate::lower::{Grid, Kernel, Lowering, Memory};
use libtensor_core::{DType, Result};

const SUMS: &str = include_str!("../../../kernels/product/sums.cl");
static TILED: [&str; 3] = [TERMS, SUMS, include_str!("../../../kernels/product/tiled.cl")];
static DIRECT: [&str; 3] = [TERMS, SUMS, include_str!("../../../kernels/product/direct.cl")];

/// About how many work-items share a panel before the next is taken. Their rows stay in the cache.
const CPU_BAND: usize = 10;
const GPU_BAND: usize = 8;

/// Computes a product. `packed` is its `b`, if that is in panels already.
pub(super) fn multiply(
    l: &mut Lowering<'_, '_>,
    product: &Product,
    method: Method,
    packed: Option<Panels>,
) -> Result<()> {
    let mut sizes = product.sizes;
    sizes[0] = sizes[0].next_multiple_of(vector_width(l));
    let sums = match product.output {
        Output::Kept(sums) => sums,
        Output::Finished(_) => {
            let parts = if method.splits > 1 { method.splits } else { 0 };
            Side::claim_many(l, Memory::Scratch, product.term(), sizes, parts)
        }
    };
    let run = Run { product, method, packed, sums, split_stride: count(&sizes) };
    match method.form {
        Form::Tiled(tile) => run.tiled(l, tile),
        Form::Direct(block) => run.direct(l, block),
    }
}

struct Run<'p> {
    product: &'p Product,
    method: Method,
    packed: Option<Panels>,
    /// Takes the sums that are not finished at once: each split's, `split_stride` apart.
    sums: Side,
    split_stride: usize,
}

impl Run<'_> {
    /// What `sums.cl` needs, and the two inputs.
    fn kernel<'a>(
        &self,
        l: &Lowering<'a, '_>,
        text: &'static [&'static str],
        a: Side,
        b: Side,
    ) -> Kernel<'a> {
        let (product, width) = (self.product, vector_width(l));
        let mut kernel = Kernel::new(l, text);
        kernel.define("INTEGERS", usize::from(product.term() != DType::F32));
        kernel.define("ROW_END", product.row_end());
        kernel.define("FINISHES", usize::from(matches!(product.output, Output::Finished(_))));
        kernel.offer("MAY_SPLIT", self.method.splits > 1);
        kernel.width(1 | width);
        bind_sizes(&mut kernel, product.sizes);
        kernel.param("DEPTH", product.depth());
        kernel.param("SPLITS", self.method.splits);
        kernel.param("SPLIT_DEPTH", self.method.split_depth);
        kernel.param("SPLIT_STRIDE", self.split_stride);
        a.bind(&mut kernel, "a", false);
        b.bind(&mut kernel, "b", false);
        self.sums.bind(&mut kernel, "sums", true);
        if let Output::Finished(axes) = &product.output {
            kernel.epilogue(axes, &[width]);
        }
        kernel
    }

    /// Adds up the splits, if there are several.
    fn combine(&self, l: &mut Lowering<'_, '_>, kernel: &mut Kernel<'_>) -> Result<()> {
        let (width, splits) = (vector_width(l), self.method.splits);
        if splits == 1 {
            return Ok(());
        }
        l.launch(kernel, "combine", linear(l, self.split_stride / width, width * splits))
    }

    fn tiled(&self, l: &mut Lowering<'_, '_>, tile: &Tile) -> Result<()> {
        let (product, [rows, columns, terms]) = (self.product, tile.size);
        let tiles = [product.rows().div_ceil(rows), product.columns().div_ceil(columns)];
        let mut panels = self.packed;
        if panels.is_none() && product.image.is_some() {
            panels.insert(Panels::of(l, product, columns, false)).fill(l, product, 0..tiles[1])?;
        }
        let b = panels.map_or(product.b, |panels| panels.view());
        let mut kernel = self.kernel(l, &TILED, product.a, b);
        let shape = [("TILE_M", rows), ("TILE_N", columns), ("TILE_K", terms), ("SLICES", tile.slices)];
        for (name, value) in shape.into_iter().chain(["ITEM_M", "ITEM_N"].into_iter().zip(tile.item)) {
            kernel.define(name, value);
        }
        let panel_stride = panels.map_or(columns.wrapping_mul(b.strides[0] as usize), |panels| panels.stride);
        kernel.param("PANEL_STRIDE", panel_stride);
        self.bind_quads(&mut kernel, tile, panels.is_some());
        if let Some(image) = &product.image {
            image.bind_taps(&mut kernel);
            kernel.param("CHANNELS", product.channels.max(1));
            kernel.param("TAPS_X", product.taps()[1].max(1));
        }
        let groups = count(&[tiles[0], tiles[1], product.batches(), self.method.splits]);
        let group_work = rows * columns * self.method.split_depth;
        l.launch(&mut kernel, "product", Grid { groups, local: tile.items(), group_work })?;
        self.combine(l, &mut kernel)
    }

    /// Says how each input's quads lie. What no shape can change is fixed in the program.
    fn bind_quads(&self, kernel: &mut Kernel<'_>, tile: &Tile, is_packed: bool) {
        let [a, mut b] = tile.only.unwrap_or_else(|| self.product.quads());
        if is_packed {
            b = Quads { along_k: false, whole: true };
        }
        for (name, value, is_fixed) in [
            ("A_ALONG_K", a.along_k, self.product.image.is_some()),
            ("A_WHOLE", a.whole, false),
            ("B_ALONG_K", b.along_k, is_packed),
            ("B_WHOLE", b.whole, is_packed),
        ] {
            let bind = if is_fixed || tile.only.is_some() { Kernel::define } else { Kernel::param };
            bind(kernel, name, value.into());
        }
    }

    fn direct(&self, l: &mut Lowering<'_, '_>, block: &Block) -> Result<()> {
        let (product, [rows, columns]) = (self.product, self.method.form.size(l));
        let (blocks, all) = (product.rows().div_ceil(rows), product.columns().div_ceil(columns));
        let bands = blocks.div_ceil(if l.cpu { CPU_BAND } else { GPU_BAND });
        let band = blocks.div_ceil(bands);
        let (a, runs) = runs(product, stage(l, product)?);
        let panels = self.packed.unwrap_or_else(|| Panels::of(l, product, columns, true));
        let mut kernel = self.kernel(l, &DIRECT, a, panels.view());
        kernel.define("ITEM_M", rows);
        kernel.define("VECTORS", block.vectors);
        if let Some(image) = &product.image {
            image.bind_taps(&mut kernel);
            kernel.param("FINDS_TAPS", product.is_mostly_padding().into());
        }
        let grid = [("BAND", band), ("BATCHES", product.batches()), ("PANEL_STRIDE", panels.stride)];
        grid.into_iter().chain(runs).for_each(|(name, value)| kernel.param(name, value));
        for first in (0..all).step_by(panels.room) {
            let part = first..all.min(first + panels.room);
            if self.packed.is_none() {
                panels.fill(l, product, part.clone())?;
            }
            panels.bind_part(&mut kernel, product, &part);
            let items = count(&[bands * band, part.len(), product.batches(), self.method.splits]);
            let group = if l.cpu { 1 } else { l.group(64) };
            l.launch(
                &mut kernel,
                "product",
                Grid::linear(items, group, rows * columns * self.method.split_depth),
            )?;
        }
        self.combine(l, &mut kernel)
    }
}

/// `a` with the strides from one window to the next, and the runs of terms within a window. Taps
/// whose channels follow each other make one run. A kernel that finds each tap steps by itself.
fn runs(product: &Product, mut a: Side) -> (Side, [(&'static str, usize); 4]) {
    let (mut run, mut runs_x, mut steps) = (product.channels, product.taps()[1], [0; 2]);
    if let Some(image) = product.image.filter(|_| !product.is_mostly_padding()) {
        for (d, step) in steps.iter_mut().enumerate() {
            *step = a.strides[2 - d].wrapping_mul(image.window.dilation[d] as isize);
            a.strides[2 - d] = a.strides[2 - d].wrapping_mul(image.window.stride[d] as isize);
        }
        if run == 1 {
            a.strides[0] = steps[1];
        }
        if a.strides[0].wrapping_mul(run as isize) == steps[1] {
            (run, runs_x) = (run * runs_x, 1);
        }
    }
    let [step_y, step_x] = steps.map(|step| step as usize);
    (a, [("RUN", run.max(1)), ("RUNS_X", runs_x.max(1)), ("STEP_X", step_x), ("STEP_Y", step_y)])
}
