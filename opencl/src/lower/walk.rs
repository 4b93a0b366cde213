//! The traversal that every op kind with independent outputs shares, and `Map`, which is just that.

use super::axes::by_stride;
use super::launch::{ELEMENT_WORK, LINE_BYTES};
use super::specialise::{Fact, Specialisation};
use super::{Axes, Grid, Kernel, Lowering, Operands};
use libtensor_core::{MAX_RANK, Result};

pub(super) const WALK: &str = include_str!("../../kernels/walk.cl");
static MAP: [&str; 2] = [WALK, include_str!("../../kernels/map.cl")];

static DENSE_ROWS: Specialisation = Specialisation {
    entry: "walk",
    specialised: "walk_specialised",
    facts: &[
        Fact::Whole("SIZE0"),
        Fact::Is("SIZE3", 1),
        Fact::Is("SIZE4", 1),
        Fact::Is("SIZE5", 1),
        Fact::Is("BAND", 1),
        Fact::Aligned("dst", Some(1)),
        Fact::Aligned("epi", Some(1)),
    ],
};

/// The most lines that a CPU can be filling with non-temporal stores at once.
const MAX_WRITE_COMBINING_LINES: usize = 4;

/// How `walk.cl` goes through some axes.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    pub axes: Axes,
    /// The elements along slot 0 that one visit takes.
    pub span: usize,
    /// The neighbours along slot 1 that are visited together.
    pub band: usize,
    /// The cost of one element, in loads.
    pub loads: usize,
}

impl Walk {
    /// Along slot 0, unless that is too short to fill vectors and slot 1 is longer.
    pub fn new(axes: Axes, span: usize) -> Self {
        let axes = axes.pad(MAX_RANK);
        if axes.size(0) < span.min(6) && axes.size(1) >= 2 * span {
            return Self { axes: axes.moved(1, 0), span, band: axes.size(0), loads: 1 };
        }
        Self { axes, span, band: 1, loads: 1 }
    }

    /// Gives the kernel its sizes, and returns the grid for its entry point `walk`.
    pub fn describe(&self, lowering: &Lowering<'_, '_>, kernel: &mut Kernel<'_>) -> Grid {
        /// The loads that make a work-item worth a CPU's while, and the most that it takes.
        const RUN_LOADS: [usize; 2] = [1 << 12, 1 << 16];
        let Self { axes, span, band, loads } = *self;
        let bands = axes.size(1).div_ceil(band);
        let cells = axes.size(0).div_ceil(span) * bands * axes.count(2..MAX_RANK);
        let visit_loads = span.saturating_mul(loads);
        let visit_work = visit_loads.saturating_mul(ELEMENT_WORK);
        if !lowering.cpu {
            self.bind(kernel, [bands, cells], None);
            return Grid::linear(cells * band, lowering.tuned_group(), visit_work);
        }
        let [least, most] = RUN_LOADS.map(|loads| loads.div_ceil(visit_loads.saturating_mul(band)));
        let run = cells.div_ceil(4 * lowering.properties.compute_units).clamp(least, most);
        self.bind(kernel, [bands, cells], Some(run));
        Grid::linear(cells.div_ceil(run), 1, visit_work.saturating_mul(run * band))
    }

    /// Every entry point of a program takes the same parameters. Only a CPU's have a `run`.
    fn bind(&self, kernel: &mut Kernel<'_>, [bands, cells]: [usize; 2], run: Option<usize>) {
        kernel.sizes(&self.axes);
        kernel.define("SPAN", self.span);
        kernel.mostly("BAND", self.band, 1);
        kernel.params([("SPANS", self.axes.size(0).div_ceil(self.span)), ("BANDS", bands), ("CELLS", cells)]);
        kernel.divisors(&["BAND", "SPANS", "BANDS"]);
        if let Some(run) = run {
            kernel.param("RUN", run);
        }
    }

    /// Launches `map.cl`'s transposing entry point, for a CPU. A work-item takes `run` of slot 1.
    fn transpose(&self, lowering: &mut Lowering<'_, '_>, kernel: &mut Kernel<'_>, run: usize) -> Result<()> {
        let bands = self.axes.size(0).div_ceil(self.band);
        let items = self.axes.size(1).div_ceil(run) * bands * self.axes.count(2..MAX_RANK);
        self.bind(kernel, [bands, items], Some(run));
        lowering.launch(kernel, "transpose", Grid::linear(items, 1, run * self.band * ELEMENT_WORK))
    }

    pub fn launch(&self, lowering: &mut Lowering<'_, '_>, kernel: &mut Kernel<'_>) -> Result<()> {
        let grid = self.describe(lowering, kernel);
        lowering.launch(kernel, "walk", grid)
    }
}

pub(super) fn map(lowering: &mut Lowering<'_, '_>) -> Result<()> {
    let (command, dst) = (lowering.command, &lowering.command.operands[0].layout);
    let operands = Operands::stored(command);
    let axes = Axes::default().merge(command, operands, dst.shape(), by_stride(dst, 0..dst.rank()));
    let mut width = lowering.width();
    let mut walk = Walk::new(axes, width);
    // An input whose adjacent elements lie along another slot is read in bands of that slot.
    let transposed = operands.iter().skip(1).find_map(|k| {
        let step = |slot| axes.stride(&command.operands[k].layout, slot).unsigned_abs();
        (1..axes.len()).filter(|&slot| (1..step(0)).contains(&step(slot))).min_by_key(|&slot| step(slot))
    });
    let mut transposes = false;
    if let Some(slot) = transposed.filter(|_| walk.band == 1) {
        let runs_along = |k: usize| matches!(axes.stride(&command.operands[k].layout, slot), 0 | 1);
        transposes = lowering.cpu
            && axes.size(0).min(axes.size(slot)) >= width
            && operands.iter().skip(1).all(runs_along);
        walk.axes = walk.axes.moved(slot, usize::from(!transposes));
        walk.band = axes.size(slot).min(if lowering.cpu { 128 } else { 8 });
    }
    let mut non_temporal = lowering.non_temporal(&walk.axes, usize::from(transposes))
        && (transposes || walk.band <= MAX_WRITE_COMBINING_LINES);
    if transposes {
        // Each row of a square goes to another place, so only whole lines can bypass the cache.
        if non_temporal && lowering.recorded {
            (width, walk.span) = (16, 16);
        }
        non_temporal &= width * dst.dtype.size_bytes() >= LINE_BYTES;
        // Non-temporal stores leave only the reads to keep in order, so they go far along each row.
        walk.band = if non_temporal { 1024 } else { 128 };
    }
    let mut kernel = Kernel::new(lowering, &MAP);
    (kernel.in_place, kernel.specialisation) = (true, Some(&DENSE_ROWS));
    kernel.epilogue(&walk.axes, &[width]);
    kernel.offer("MAY_TRANSPOSE", transposes);
    if lowering.cpu {
        kernel.define("AHEAD", 256);
        kernel.fact("NON_TEMPORAL", non_temporal.into());
    }
    match transposes {
        true => walk.transpose(lowering, &mut kernel, if non_temporal { 128 } else { 2048 }),
        false => walk.launch(lowering, &mut kernel),
    }
}
