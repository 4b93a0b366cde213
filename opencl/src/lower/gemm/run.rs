//! Launches the two GEMM kernels.

use super::choice::{Block, Method, Tile, Tiling, vector_width};
use super::pack::{Panels, pad_input};
use super::problem::{Gemm, Output, Strided, Vec4Layout, bind_sizes, count};
use super::{ACCUMULATE, bind_accumulator, linear};
use crate::lower::{Grid, Kernel, Lowering, Memory};
use libtensor_core::Result;

const OUTPUT: &str = include_str!("../../../kernels/gemm/output.cl");
static TILED: [&str; 3] = [ACCUMULATE, OUTPUT, include_str!("../../../kernels/gemm/tiled.cl")];
static DIRECT: [&str; 3] = [ACCUMULATE, OUTPUT, include_str!("../../../kernels/gemm/direct.cl")];

/// About how many work-items share a panel before the next is taken. Their rows stay in the cache.
const CPU_BAND: usize = 10;
const GPU_BAND: usize = 8;

/// Computes a GEMM. `packed` is its `b`, if that is in panels already.
pub(super) fn run(
    lowering: &mut Lowering<'_, '_>,
    gemm: &Gemm,
    method: Method,
    packed: Option<Panels>,
) -> Result<()> {
    let mut sizes = gemm.sizes;
    sizes[0] = sizes[0].next_multiple_of(vector_width(lowering));
    let splits = method.splits_at_once(lowering, gemm);
    let sums = match gemm.output {
        Output::Kept(sums) => sums,
        Output::Finished(_) => {
            let parts = if splits > 1 { splits } else { 0 };
            Strided::claim_many(lowering, Memory::Scratch, gemm.accumulator(), sizes, parts)
        }
    };
    let run = Run { gemm, method, splits, packed, sums, split_stride: count(&sizes) };
    match method.tiling {
        Tiling::Tiled(tile) => run.tiled(lowering, tile),
        Tiling::Direct(block) => run.direct(lowering, block),
    }
}

struct Run<'p> {
    gemm: &'p Gemm,
    method: Method,
    /// Those of one launch.
    splits: usize,
    packed: Option<Panels>,
    /// Takes the sums that are not finished at once: each split's, `split_stride` apart.
    sums: Strided,
    split_stride: usize,
}

impl Run<'_> {
    /// What `output.cl` needs, and the two inputs.
    fn kernel<'a>(
        &self,
        lowering: &Lowering<'a, '_>,
        text: &'static [&'static str],
        a: Strided,
        b: Strided,
    ) -> Kernel<'a> {
        let (gemm, width) = (self.gemm, vector_width(lowering));
        let mut kernel = Kernel::new(lowering, text);
        bind_accumulator(
            &mut kernel,
            gemm.accumulator(),
            [("a_zero", a.zero_point), ("b_zero", b.zero_point)],
        );
        kernel.define("ROW_END", gemm.row_end());
        kernel.define("FINISHES", usize::from(matches!(gemm.output, Output::Finished(_))));
        kernel.offer("MAY_SPLIT", self.splits > 1);
        kernel.width(1 | width);
        bind_sizes(&mut kernel, gemm.sizes);
        kernel.size("K", gemm.k());
        kernel.mostly("SPLITS", self.splits, 1);
        kernel.param("SPLIT_K", self.method.split_k);
        kernel.param("SPLIT_STRIDE", self.split_stride);
        if !self.may_take_turns(lowering) {
            kernel.define("FIRST_SPLIT", 0);
        }
        a.bind(&mut kernel, "a", false);
        b.bind(&mut kernel, "b", false);
        self.sums.bind(&mut kernel, "sums", true);
        if let Output::Finished(axes) = &gemm.output {
            kernel.epilogue(axes, &[width]);
        }
        kernel
    }

    /// Whether the program must allow for more splits than one launch takes.
    fn may_take_turns(&self, lowering: &Lowering<'_, '_>) -> bool {
        if lowering.recorded { self.splits < self.method.splits } else { self.gemm.image.is_some() }
    }

    /// Launches the GEMM for all its splits; `grid` is that of one launch.
    fn launch(&self, lowering: &mut Lowering<'_, '_>, kernel: &mut Kernel<'_>, grid: Grid) -> Result<()> {
        (0..self.method.splits).step_by(self.splits).try_for_each(|first| {
            if self.may_take_turns(lowering) {
                kernel.arg("FIRST_SPLIT", first);
            }
            lowering.launch(kernel, "gemm", grid)
        })
    }

    /// Adds up the splits, if there are several.
    fn sum_splits(&self, lowering: &mut Lowering<'_, '_>, kernel: &mut Kernel<'_>) -> Result<()> {
        let (width, splits) = (vector_width(lowering), self.splits);
        if splits == 1 {
            return Ok(());
        }
        lowering.launch(kernel, "sum_splits", linear(lowering, self.split_stride / width, width * splits))
    }

    fn tiled(&self, lowering: &mut Lowering<'_, '_>, tile: &Tile) -> Result<()> {
        let (gemm, [rows, columns, tile_k]) = (self.gemm, tile.size);
        let tiles = [gemm.rows().div_ceil(rows), gemm.columns().div_ceil(columns)];
        let mut panels = self.packed;
        if panels.is_none() && gemm.image.is_some() {
            panels.insert(Panels::of(lowering, gemm, columns, false)).fill(lowering, gemm, 0..tiles[1])?;
        }
        let b = panels.map_or(gemm.b, |panels| panels.view());
        let mut kernel = self.kernel(lowering, &TILED, gemm.a, b);
        kernel.defines([("TILE_M", rows), ("TILE_N", columns), ("TILE_K", tile_k), ("SLICES", tile.slices)]);
        kernel.defines([("ITEM_M", tile.item[0]), ("ITEM_N", tile.item[1])]);
        let panel_stride = panels.map_or(columns.wrapping_mul(b.strides[0] as usize), |panels| panels.stride);
        kernel.stride("PANEL_STRIDE", panel_stride);
        self.bind_vec4_layouts(&mut kernel, tile, panels.is_some());
        if let Some(image) = &gemm.image {
            image.bind_taps(&mut kernel);
            kernel.size("CHANNELS", gemm.channels.max(1));
            kernel.param("TAPS_X", gemm.taps()[1].max(1));
        }
        let groups = count(&[tiles[0], tiles[1], gemm.batches(), self.splits]);
        let group_work = rows * columns * self.method.split_k;
        self.launch(lowering, &mut kernel, Grid { groups, local: tile.items(), group_work })?;
        self.sum_splits(lowering, &mut kernel)
    }

    /// Says how each input's vec4s lie. What no shape can change is fixed in the program.
    fn bind_vec4_layouts(&self, kernel: &mut Kernel<'_>, tile: &Tile, is_packed: bool) {
        let [a, mut b] = tile.only.unwrap_or_else(|| self.gemm.vec4_layouts());
        if is_packed {
            b = Vec4Layout { along_k: false, aligned: true };
        }
        for (name, value, is_fixed) in [
            ("A_ALONG_K", a.along_k, self.gemm.image.is_some()),
            ("A_ALIGNED", a.aligned, false),
            ("B_ALONG_K", b.along_k, is_packed),
            ("B_ALIGNED", b.aligned, is_packed),
        ] {
            let bind = if is_fixed || tile.only.is_some() { Kernel::define } else { Kernel::fact };
            bind(kernel, name, value.into());
        }
    }

    fn direct(&self, lowering: &mut Lowering<'_, '_>, block: &Block) -> Result<()> {
        let (gemm, [rows, columns]) = (self.gemm, self.method.tiling.size(lowering));
        let (blocks, all) = (gemm.rows().div_ceil(rows), gemm.columns().div_ceil(columns));
        let bands = blocks.div_ceil(if lowering.cpu { CPU_BAND } else { GPU_BAND });
        let band = blocks.div_ceil(bands);
        let panels = self.packed.unwrap_or_else(|| Panels::of(lowering, gemm, columns, true));
        let (a, runs) = runs(gemm, pad_input(lowering, gemm)?);
        let mut kernel = self.kernel(lowering, &DIRECT, a, panels.view());
        kernel.define("ITEM_M", rows);
        kernel.define("VECTORS", block.vectors);
        if let Some(image) = &gemm.image {
            image.bind_taps(&mut kernel);
            kernel.fact("FINDS_TAPS", gemm.is_mostly_padding().into());
        }
        kernel.params([("BAND", band), ("BATCHES", gemm.batches()), ("PANEL_STRIDE", panels.stride)]);
        kernel.params(runs);
        for first in (0..all).step_by(panels.room) {
            let part = first..all.min(first + panels.room);
            if self.packed.is_none() {
                panels.fill(lowering, gemm, part.clone())?;
            }
            panels.bind_part(&mut kernel, gemm, &part);
            let items = count(&[bands * band, part.len(), gemm.batches(), self.splits]);
            let group = if lowering.cpu { 1 } else { lowering.group(64) };
            let grid = Grid::linear(items, group, rows * columns * self.method.split_k);
            self.launch(lowering, &mut kernel, grid)?;
        }
        self.sum_splits(lowering, &mut kernel)
    }
}

/// `a` with the strides from one window to the next, and the runs of K within a window. Taps
/// whose channels follow each other make one run. A kernel that finds each tap steps by itself.
fn runs(gemm: &Gemm, mut a: Strided) -> (Strided, [(&'static str, usize); 4]) {
    let (mut run, mut runs_x, mut steps) = (gemm.channels, gemm.taps()[1], [0; 2]);
    if let Some(image) = gemm.image.filter(|_| !gemm.is_mostly_padding()) {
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
