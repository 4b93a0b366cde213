//! Launches the two GEMM kernels.

use super::arithmetic::{Arithmetic, bind_dot_products};
use super::choice::{Block, Method, Tile, Tiling, vector_width};
use super::pack::Panels;
use super::pad_input::pad_input;
use super::problem::{Gemm, Output, Strided, Vec4Layout, bind_sizes, count};
use super::windows::Runs;
use super::zero_points::{column_sums, row_sums};
use super::{ACCUMULATE, bind_accumulator, linear};
use crate::images::Texel;
use crate::lower::{Grid, Kernel, Lowering, Memory, Variant};
use libtensor_core::{Result, error};

const DOT: &str = include_str!("../../../kernels/gemm/dot.cl");
const OUTPUT: &str = include_str!("../../../kernels/gemm/output.cl");
const TILED: &str = include_str!("../../../kernels/gemm/tiled.cl");
const DIRECT: &str = include_str!("../../../kernels/gemm/direct.cl");
const DIRECT_CPU: &str = include_str!("../../../kernels/gemm/direct_cpu.cl");
const DIRECT_GPU: &str = include_str!("../../../kernels/gemm/direct_gpu.cl");

/// Each kernel's program, and that with dot products.
static TILED_TEXTS: [[&str; 3]; 2] = [[ACCUMULATE, OUTPUT, TILED], [DOT, OUTPUT, TILED]];
static GPU_TEXTS: [[&str; 4]; 2] =
    [[ACCUMULATE, OUTPUT, DIRECT, DIRECT_GPU], [DOT, OUTPUT, DIRECT, DIRECT_GPU]];
static CPU_TEXT: [&str; 4] = [ACCUMULATE, OUTPUT, DIRECT, DIRECT_CPU];

/// About how many blocks share a panel before the next is taken. Their rows stay in the cache.
const CPU_BAND: usize = 10;
const GPU_BAND: usize = 8;

/// The K that makes a work-item worth a CPU's while.
const CPU_ITEM_K: usize = 1024;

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
    let run = Run { gemm, method, splits, sums, split_stride: count(&sizes) };
    match method.tiling {
        Tiling::Tiled(tile) => run.tiled(lowering, tile, packed),
        Tiling::Direct(block) => run.direct(lowering, block, packed),
    }
}

struct Run<'p> {
    gemm: &'p Gemm,
    method: Method,
    /// Those of one launch.
    splits: usize,
    /// Takes the sums that are not finished at once: each split's, `split_stride` apart.
    sums: Strided,
    split_stride: usize,
}

impl Run<'_> {
    /// What `output.cl` needs.
    fn kernel<'a>(&self, lowering: &Lowering<'a, '_>, text: &'static [&'static str]) -> Kernel<'a> {
        let (gemm, width) = (self.gemm, vector_width(lowering));
        let mut kernel = Kernel::new(lowering, text);
        kernel.define("DOT_PRODUCTS", self.has_dot_products().into());
        kernel.define("ROW_END", gemm.row_end());
        kernel.define("FINISHES", usize::from(matches!(gemm.output, Output::Finished(_))));
        kernel.offer("MAY_SPLIT", self.splits > 1);
        kernel.width(1 | width);
        bind_sizes(&mut kernel, gemm.sizes);
        // A CPU's vectors do not run along K.
        let bind = if lowering.cpu { Kernel::param } else { Kernel::size };
        bind(&mut kernel, "K", gemm.k());
        kernel.mostly("SPLITS", self.splits, 1);
        let is_direct_gpu = !lowering.cpu && matches!(self.method.tiling, Tiling::Direct(_));
        let bind = if is_direct_gpu { Kernel::arg } else { Kernel::param };
        bind(&mut kernel, "SPLIT_K", self.method.split_k);
        kernel.param("SPLIT_STRIDE", self.split_stride);
        if !self.may_take_turns(lowering) {
            kernel.define("FIRST_SPLIT", 0);
        }
        self.sums.bind(&mut kernel, "sums", true);
        if let Output::Finished(axes) = &gemm.output {
            kernel.epilogue(axes, &[width]);
            if gemm.image.is_some() && !lowering.cpu {
                // Each group's channels follow those of the one before.
                let is_ragged = gemm.batches() > 1 && !gemm.columns().is_multiple_of(width);
                kernel.fact("STARTS_ANYWHERE", is_ragged.into());
            }
        }
        kernel
    }

    fn has_dot_products(&self) -> bool {
        self.gemm.arithmetic == Arithmetic::Dot
    }

    /// Gives the kernel `a`, which is that of `padded` under any strides, and `b` or its filled panels.
    fn bind_inputs(
        &self,
        lowering: &mut Lowering<'_, '_>,
        kernel: &mut Kernel<'_>,
        (padded, mut a): (&Gemm, Strided),
        mut panels: Option<Panels>,
    ) -> Result<()> {
        if let Some(panels) = panels.as_mut().filter(|_| self.has_dot_products()) {
            bind_dot_products(kernel, [a.dtype, panels.array.dtype]);
            column_sums(lowering, self.gemm, panels)?.bind(kernel, "column_sums", false);
            row_sums(lowering, padded, panels.array.zero_point)?.bind(kernel, "row_sums", false);
            (a, *panels) = (a.words(), panels.words());
        }
        let mut b = panels.map_or(self.gemm.b, |panels| panels.view());
        if lowering.variant == Variant::WeightsInImage {
            b.memory = image_of(lowering, &b)?;
        }
        bind_accumulator(
            kernel,
            self.gemm.accumulator(),
            [("a_zero", a.zero_point), ("b_zero", b.zero_point)],
        );
        a.bind(kernel, "a", false);
        b.bind(kernel, "b", false);
        let columns = self.method.tiling.size(lowering)[1];
        let panel_stride = panels.map_or(columns.wrapping_mul(b.strides[0] as usize), |panels| panels.stride);
        kernel.stride("PANEL_STRIDE", panel_stride);
        Ok(())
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

    fn tiled(&self, lowering: &mut Lowering<'_, '_>, tile: &Tile, mut panels: Option<Panels>) -> Result<()> {
        let (gemm, [rows, columns, tile_k]) = (self.gemm, tile.size);
        let tiles = [gemm.rows().div_ceil(rows), gemm.columns().div_ceil(columns)];
        if panels.is_none() && gemm.needs_panels() {
            panels.insert(Panels::of(lowering, gemm, columns, false)).fill(lowering, gemm, 0..tiles[1])?;
        }
        let padded = &pad_input(lowering, gemm, self.method.tiling)?;
        let mut kernel = self.kernel(lowering, &TILED_TEXTS[usize::from(self.has_dot_products())]);
        self.bind_inputs(lowering, &mut kernel, (padded, padded.a), panels)?;
        kernel.defines([("TILE_M", rows), ("TILE_N", columns), ("TILE_K", tile_k), ("SLICES", tile.slices)]);
        kernel.defines([("ITEM_M", tile.item[0]), ("ITEM_N", tile.item[1])]);
        bind_vec4_layouts(&mut kernel, padded, tile, panels.is_some());
        if let Some(image) = &padded.image {
            image.bind_taps(&mut kernel);
            let channels = gemm.depth() / gemm.arithmetic.elements();
            kernel.size("CHANNELS", channels.max(1));
            kernel.param("TAPS_X", gemm.taps()[1].max(1));
            kernel.facts(
                [("ONE_TAP", gemm.taps() == [1; 2]), ("WHOLE_TAPS", channels % 4 == 0)]
                    .map(|(name, is)| (name, is.into())),
            );
        }
        kernel.params([("TILES_M", tiles[0]), ("TILES_N", tiles[1])]);
        kernel.divisors(&["CHANNELS", "TAPS_X", "TILES_M", "TILES_N", "SPLITS"]);
        let groups = count(&[tiles[0], tiles[1], gemm.batches(), self.splits]);
        let group_work = rows * columns * self.method.split_k;
        self.launch(lowering, &mut kernel, Grid { groups, local: tile.items(), group_work })?;
        self.sum_splits(lowering, &mut kernel)
    }

    /// On a CPU, enough that their K adds up to [`CPU_ITEM_K`], unless that leaves its cores too few work-items.
    fn blocks_per_item(&self, lowering: &Lowering<'_, '_>, [rows, columns]: [usize; 2]) -> usize {
        if !lowering.cpu {
            return 1;
        }
        let down = self.gemm.rows().div_ceil(rows);
        let all = count(&[down, self.gemm.columns().div_ceil(columns), self.gemm.batches()]);
        let most = (CPU_ITEM_K / self.method.split_k).min(all / (4 * lowering.busy_items())).max(1);
        down.div_ceil(down.div_ceil(most))
    }

    fn direct(&self, lowering: &mut Lowering<'_, '_>, block: &Block, packed: Option<Panels>) -> Result<()> {
        let (gemm, [rows, columns]) = (self.gemm, self.method.tiling.size(lowering));
        let all = gemm.columns().div_ceil(columns);
        let blocks = self.blocks_per_item(lowering, [rows, columns]);
        let items_down = gemm.rows().div_ceil(rows * blocks);
        let bands = items_down.div_ceil(if lowering.cpu { CPU_BAND.div_ceil(blocks) } else { GPU_BAND });
        let band = items_down.div_ceil(bands);
        let panels = packed.unwrap_or_else(|| Panels::of(lowering, gemm, columns, !self.has_dot_products()));
        let padded = &pad_input(lowering, gemm, self.method.tiling)?;
        if packed.is_none() {
            panels.fill(lowering, gemm, 0..panels.room)?;
        }
        let runs = Runs::of(padded, gemm.is_mostly_padding());
        let text = if lowering.cpu { &CPU_TEXT } else { &GPU_TEXTS[usize::from(self.has_dot_products())] };
        let mut kernel = self.kernel(lowering, text);
        self.bind_inputs(lowering, &mut kernel, (padded, runs.a), Some(panels))?;
        kernel.define("ITEM_M", rows);
        kernel.define("VECTORS", block.vectors);
        if let Some(image) = &gemm.image {
            image.bind_taps(&mut kernel);
            kernel.fact("FINDS_TAPS", gemm.is_mostly_padding().into());
        }
        if lowering.cpu {
            kernel.param("BLOCKS", blocks);
        } else {
            kernel.define("IN_HALF", usize::from(gemm.arithmetic == Arithmetic::Half));
            kernel.define("B_IS_IMAGE", usize::from(lowering.variant == Variant::WeightsInImage));
            kernel.fact("A_ALIGNED", runs.are_aligned.into());
            kernel.define("A_IS_FAR", usize::from(is_far(lowering, &runs.a)));
        }
        kernel.params([("BAND", band), ("BANDS", bands), ("BATCHES", gemm.batches())]);
        kernel.params([("RUN", runs.len), ("RUNS_X", runs.across)]);
        kernel.params(["STEP_Y", "STEP_X"].into_iter().zip(runs.steps.map(|step| step as usize)));
        for first in (0..all).step_by(panels.room) {
            let part = first..all.min(first + panels.room);
            if first > 0 {
                panels.fill(lowering, gemm, part.clone())?;
            }
            panels.bind_part(&mut kernel, gemm, &part);
            kernel.divisors(&["BAND", "BANDS", "PANELS", "SPLITS", "RUN", "RUNS_X"]);
            let items = count(&[bands * band, part.len(), gemm.batches(), self.splits]);
            let group = if lowering.cpu { 1 } else { lowering.group(64) };
            let grid = Grid::linear(items, group, blocks * rows * columns * self.method.split_k);
            self.launch(lowering, &mut kernel, grid)?;
        }
        self.sum_splits(lowering, &mut kernel)
    }
}

/// The image through which a kernel reads these panels, if there can be one.
fn image_of(lowering: &Lowering<'_, '_>, panels: &Strided) -> Result<Memory> {
    let fits = |texel: &Texel| {
        (1..=lowering.properties.max_image_texels)
            .contains(&(lowering.needs.packed_bytes / texel.size_bytes()))
    };
    let texel = Texel::of(panels.dtype).filter(|_| panels.memory == Memory::Packed).filter(fits);
    texel.map(Memory::PackedImage).ok_or_else(|| error!(Unsupported, "the weights do not suit an image"))
}

/// Whether `a` may reach past 4 GiB into its buffer.
fn is_far(lowering: &Lowering<'_, '_>, a: &Strided) -> bool {
    let end_bytes = match a.memory {
        Memory::Operand(operand) => lowering.command.operands[usize::from(operand)].layout.span().end,
        _ => lowering.needs.scratch_bytes,
    };
    u32::try_from(end_bytes).is_err()
}

/// Tells the tiled kernel how each input's vec4s lie. What no shape can change is fixed in the program.
fn bind_vec4_layouts(kernel: &mut Kernel<'_>, gemm: &Gemm, tile: &Tile, is_packed: bool) {
    let [a, mut b] = tile.only.unwrap_or_else(|| gemm.vec4_layouts());
    if is_packed {
        b = Vec4Layout::PANELS;
    }
    for (name, value, is_fixed) in [
        ("A_ALONG_K", a.along_k, gemm.image.is_some()),
        ("A_ALIGNED", a.aligned, false),
        ("B_ALONG_K", b.along_k, is_packed),
        ("B_ALIGNED", b.aligned, is_packed),
    ] {
        let bind = if is_fixed || tile.only.is_some() { Kernel::define } else { Kernel::fact };
        bind(kernel, name, value.into());
    }
}
