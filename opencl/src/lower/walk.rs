//! The traversal that every op kind with independent outputs shares, and `Map`, which is just that.

use super::axes::by_stride;
use super::launch::{ELEMENT_WORK, LINE_BYTES};
use super::usual::{Fact, Usual};
use super::{Axes, Grid, Kernel, Lowering, Operands};
use libtensor_core::command::OpKind;
use libtensor_core::{MAX_RANK, Result};

pub(super) const WALK: &str = include_str!("../../kernels/walk.cl");
static MAP: [&str; 2] = [WALK, include_str!("../../kernels/map.cl")];

static DENSE_ROWS: Usual = Usual {
    entry: "walk",
    twin: "walk_usual",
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

/// The most lines that a CPU can be filling with streaming stores at once.
const MAX_STREAMS: usize = 4;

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
    pub fn describe(&self, l: &Lowering<'_, '_>, kernel: &mut Kernel<'_>) -> Grid {
        /// The loads that make a work-item worth a CPU's while, and the most that it takes.
        const RUN_LOADS: [usize; 2] = [1 << 12, 1 << 16];
        let Self { axes, span, band, loads } = *self;
        let bands = axes.size(1).div_ceil(band);
        let cells = axes.size(0).div_ceil(span) * bands * axes.count(2..MAX_RANK);
        let visit_loads = span.saturating_mul(loads);
        let visit_work = visit_loads.saturating_mul(ELEMENT_WORK);
        if !l.cpu {
            self.bind(kernel, [bands, cells], None);
            return Grid::linear(cells * band, l.tuned_group(), visit_work);
        }
        let [least, most] = RUN_LOADS.map(|loads| loads.div_ceil(visit_loads.saturating_mul(band)));
        let run = cells.div_ceil(4 * l.properties.compute_units).clamp(least, most);
        self.bind(kernel, [bands, cells], Some(run));
        Grid::linear(cells.div_ceil(run), 1, visit_work.saturating_mul(run * band))
    }

    /// Every entry point of a program takes the same parameters. Only a CPU's have a `run`.
    fn bind(&self, kernel: &mut Kernel<'_>, [bands, cells]: [usize; 2], run: Option<usize>) {
        kernel.sizes(&self.axes);
        kernel.define("SPAN", self.span);
        kernel.param("BAND", self.band);
        kernel.param("BANDS", bands);
        kernel.param("CELLS", cells);
        if let Some(run) = run {
            kernel.param("RUN", run);
            kernel.define("AHEAD", if kernel.request.command.kind == OpKind::Map { 256 } else { 0 });
        }
    }

    /// Launches `map.cl`'s transposing entry point, for a CPU. A work-item takes `run` of slot 1.
    fn turn(&self, l: &mut Lowering<'_, '_>, kernel: &mut Kernel<'_>, run: usize) -> Result<()> {
        let bands = self.axes.size(0).div_ceil(self.band);
        let items = self.axes.size(1).div_ceil(run) * bands * self.axes.count(2..MAX_RANK);
        self.bind(kernel, [bands, items], Some(run));
        l.launch(kernel, "turn", Grid::linear(items, 1, run * self.band * ELEMENT_WORK))
    }

    pub fn launch(&self, l: &mut Lowering<'_, '_>, kernel: &mut Kernel<'_>) -> Result<()> {
        let grid = self.describe(l, kernel);
        l.launch(kernel, "walk", grid)
    }
}

pub(super) fn map(l: &mut Lowering<'_, '_>) -> Result<()> {
    let (command, dst) = (l.command, &l.command.operands[0].layout);
    let operands = Operands::stored(command);
    let axes = Axes::default().merge(command, operands, dst.shape(), by_stride(dst, 0..dst.rank()));
    let mut width = l.width();
    let mut walk = Walk::new(axes, width);
    // An input whose adjacent elements lie along another slot is read in bands of that slot.
    let transposed = operands.iter().skip(1).find_map(|k| {
        let step = |slot| axes.stride(&command.operands[k].layout, slot).unsigned_abs();
        (1..axes.len()).filter(|&slot| (1..step(0)).contains(&step(slot))).min_by_key(|&slot| step(slot))
    });
    let mut turns = false;
    if let Some(slot) = transposed.filter(|_| walk.band == 1) {
        let runs_along = |k: usize| matches!(axes.stride(&command.operands[k].layout, slot), 0 | 1);
        turns =
            l.cpu && axes.size(0).min(axes.size(slot)) >= width && operands.iter().skip(1).all(runs_along);
        walk.axes = walk.axes.moved(slot, usize::from(!turns));
        walk.band = axes.size(slot).min(if l.cpu { 128 } else { 8 });
    }
    let mut streams = l.streams(&walk.axes, usize::from(turns)) && (turns || walk.band <= MAX_STREAMS);
    if turns {
        // Each row of a square goes to another place, so only whole lines can stream.
        if streams && l.recorded {
            (width, walk.span) = (16, 16);
        }
        streams &= width * dst.dtype.size_bytes() >= LINE_BYTES;
        // Streaming leaves only the reads to keep in order, so they go far along each row.
        walk.band = if streams { 1024 } else { 128 };
    }
    let mut kernel = Kernel::new(l, &MAP);
    (kernel.in_place, kernel.usual) = (true, Some(&DENSE_ROWS));
    kernel.epilogue(&walk.axes, &[width]);
    kernel.offer("MAY_TURN", turns);
    if l.cpu {
        kernel.param("STREAMS", streams.into());
    }
    match turns {
        true => walk.turn(l, &mut kernel, if streams { 128 } else { 2048 }),
        false => walk.launch(l, &mut kernel),
    }
}
