//! `Fourier`: one launch for whole rows, or one for each pass of a GPU's long rows and of Bluestein's algorithm.
//! `fourier.cl` explains the names.

use super::axes::by_stride;
use super::launch::ELEMENT_WORK;
use super::{Axes, Grid, Kernel, Lowering, Memory, Operands};
use core::f64::consts::FRAC_PI_2;
use libtensor_core::fourier::{Fourier, Transform, radices};
use libtensor_core::{DType, MAX_RANK, Result};

static FOURIER: [&str; 1] = [include_str!("../../kernels/fourier.cl")];

/// The greatest radix whose butterfly is one work-item's. A greater one has a work-item for each result.
const MAX_SMALL_RADIX: usize = 7;
/// The most points in a work-group's local memory: 32 KiB.
const MAX_LOCAL_POINTS: usize = 4096;
/// The most turns of a work-item's loops in the passes of a row in local memory. More work-items would do better.
const MAX_TEAM_TURNS: usize = 4096;
/// The rows in a CPU's vector, and the most points for which their buffers stay in its cache.
const CPU_LANES: usize = 8;
const MAX_POINTS_IN_LANES: usize = 4096;

/// The work-items that one pass of a row can use, and the turns of each one's inner loop.
fn pass_size(points: usize, radix: usize) -> (usize, usize) {
    if radix <= MAX_SMALL_RADIX { (points / radix, 1) } else { (points, radix) }
}

/// About the multiply-adds of a row.
fn row_work(points: usize) -> usize {
    points.saturating_mul(4 * (ELEMENT_WORK + radices(points).sum::<usize>()))
}

pub(super) fn lower(lowering: &mut Lowering<'_, '_>, fourier: &Fourier) -> Result<()> {
    let (command, length, padded) = (lowering.command, fourier.length, fourier.padded_points());
    let points = padded.unwrap_or(fourier.points());
    let axis = fourier.batch_rank(command.domain.len());
    let axes = slots(lowering, fourier, axis);
    // An eager program may not depend on the number of rows.
    let has_lanes = lowering.cpu && lowering.recorded && axes.size(0) > 2 && points <= MAX_POINTS_IN_LANES;
    let width = if has_lanes { CPU_LANES } else { 1 };
    let tasks =
        command.domain[..axis].iter().product::<usize>() / axes.size(0) * axes.size(0).div_ceil(width);

    let kernel = &mut Kernel::new(lowering, &FOURIER);
    kernel.sizes(&axes);
    kernel.prologue(&axes, &[width]);
    kernel.epilogue(&axes, &[width]);
    kernel.define("TRANSFORM", fourier.transform as usize);
    kernel.params([
        ("LENGTH", length),
        ("POINTS", fourier.points()),
        ("COUNT", command.domain[axis]),
        ("TASKS", tasks),
    ]);
    let quotient = |dividend: f64, divisor: usize| ((dividend / divisor as f64) as f32).to_bits() as usize;
    kernel.params([("ANGLE_UNIT", quotient(FRAC_PI_2, length)), ("SCALE", quotient(1.0, length))]);
    kernel.define("BLUESTEIN", usize::from(padded.is_some()));
    if let Some(padded) = padded {
        kernel.params([
            ("PADDED", padded),
            ("PADDED_UNIT", quotient(FRAC_PI_2, padded)),
            ("CHIRP_UNIT", quotient(FRAC_PI_2, 2 * fourier.points())),
            ("FILTER_SCALE", quotient(1.0, padded)),
        ]);
    }
    let table_words = 2 * (length + padded.map_or(0, |padded| padded + fourier.points()));
    // A command that is being folded runs once.
    let packs = lowering.recorded && !command.operands[0].constant;
    let offset = if packs { lowering.packed(table_words) } else { lowering.scratch(table_words) };
    kernel.buffer("roots", if packs { Memory::Packed } else { Memory::Scratch }, DType::F32, offset);

    let method = Method::choose(lowering, kernel, fourier, tasks);
    let rows = tasks + usize::from(padded.is_some());
    let buffers = match method {
        Method::Threads(items) => items,
        Method::Teams(_) => 0,
        Method::Passes => rows,
    };
    let offset = lowering.scratch(buffers.saturating_mul(4 * points * width));
    kernel.buffer("work", Memory::Scratch, DType::F32, offset);

    let roots = Grid::linear(length.max(points), lowering.group(64), 2 * ELEMENT_WORK);
    if packs {
        lowering.pack(kernel, "make_roots", roots)
    } else {
        lowering.launch(kernel, "make_roots", roots)
    }?;
    let grid = match method {
        Method::Threads(items) => {
            Grid::linear(items, 1, row_work(points).saturating_mul(tasks.div_ceil(items)))
        }
        Method::Teams(team) => Grid::reductions(tasks, team, lowering.tuned_group(), row_work(points) / team),
        Method::Passes => return launch_passes(lowering, kernel, fourier, rows),
    };
    lowering.launch(kernel, "transform_rows", grid)
}

/// The longest axis of the batch, the transformed axis, that of a bin's parts if there is one, and the rest of the batch.
fn slots(lowering: &Lowering<'_, '_>, fourier: &Fourier, axis: usize) -> Axes {
    let command = lowering.command;
    let operands = Operands::of(&command.prologue) | Operands::stored(command);
    let batch = Axes::default().merge(
        command,
        operands,
        &command.domain,
        by_stride(&command.operands[0].layout, 0..axis),
    );
    let longest = (0..batch.len()).max_by_key(|&slot| batch.size(slot)).unwrap_or(0);
    let own = if fourier.transform == Transform::Power { 1 } else { 2 };
    // Any size but 1 keeps a slot's strides.
    (0..own).fold(batch.moved(longest, 0).pad(MAX_RANK - own), |axes, k| {
        axes.then(2, axis + k).moved(axes.len(), 1 + k)
    })
}

#[derive(Clone, Copy)]
enum Method {
    /// So many work-items of a CPU each take a run of rows.
    Threads(usize),
    /// So many work-items of a group share a row, in local memory.
    Teams(usize),
    /// A launch for each pass, through the scratch memory.
    Passes,
}

impl Method {
    /// It also binds what the method's entry points need.
    fn choose(lowering: &Lowering<'_, '_>, kernel: &mut Kernel<'_>, fourier: &Fourier, tasks: usize) -> Self {
        let points = fourier.points();
        if fourier.padded_points().is_some() {
            kernel.defines([("IN_ONE_LAUNCH", 0), ("IN_MANY_LAUNCHES", 1)]);
            bind_pass(kernel);
            return Self::Passes;
        }
        if lowering.cpu {
            let items = tasks.min(lowering.busy_items());
            kernel.defines([("IN_ONE_LAUNCH", 1), ("IN_MANY_LAUNCHES", 0)]);
            kernel.param("ITEMS", items);
            return Self::Threads(items);
        }
        // Some drivers keep a little for themselves.
        let room =
            (lowering.any_local_bytes().saturating_sub(64) / size_of::<[f32; 2]>()).min(MAX_LOCAL_POINTS);
        let (group, most_rows) = (lowering.tuned_group(), room / (2 * points));
        let team = (points / 4).max(group.div_ceil(most_rows.max(1))).next_power_of_two().min(group);
        let turns = radices(points)
            .map(|radix| pass_size(points, radix))
            .map(|(items, turns)| items.div_ceil(team) * turns);
        let fits = most_rows > 0 && turns.sum::<usize>() <= MAX_TEAM_TURNS;
        let needed =
            if lowering.recorded && fits { (group / team * 2 * points).next_power_of_two() } else { room };
        kernel.define("LOCAL_POINTS", needed.min(room));
        kernel.define("IN_ONE_LAUNCH", usize::from(fits || (room > 0 && !lowering.recorded)));
        kernel.offer("IN_MANY_LAUNCHES", !fits);
        kernel.param("TEAM_BITS", team.ilog2() as usize);
        bind_pass(kernel);
        if fits { Self::Teams(team) } else { Self::Passes }
    }
}

/// The arguments that change from one launch of `launch_passes` to the next.
fn bind_pass(kernel: &mut Kernel<'_>) {
    ["PER_TASK", "SIDE", "STRIDE", "RADIX"].into_iter().for_each(|name| kernel.arg(name, 0));
}

fn launch_passes(
    lowering: &mut Lowering<'_, '_>,
    kernel: &mut Kernel<'_>,
    fourier: &Fourier,
    rows: usize,
) -> Result<()> {
    let (padded, group) = (fourier.padded_points(), lowering.tuned_group());
    let points = padded.unwrap_or(fourier.points());
    let mut launch = |kernel: &mut Kernel<'_>, entry, (items, turns): (usize, usize)| {
        kernel.arg("PER_TASK", items);
        lowering.launch(
            kernel,
            entry,
            Grid::linear(rows.saturating_mul(items), group, 8 * (ELEMENT_WORK + turns)),
        )
    };
    launch(kernel, "load_points", (points, 1))?;
    let mut side = 0;
    for fft in 0..if padded.is_some() { 2 } else { 1 } {
        if fft > 0 {
            launch(kernel, "convolve", (points, 1))?;
        }
        let mut stride = 1;
        for radix in radices(points) {
            kernel.arg("STRIDE", stride);
            kernel.arg("RADIX", radix);
            launch(kernel, "run_pass", pass_size(points, radix))?;
            (side, stride) = (1 - side, stride * radix);
            kernel.arg("SIDE", side);
        }
    }
    let outputs = if fourier.transform == Transform::Inverse { fourier.points() } else { fourier.bins() };
    launch(kernel, "store_results", (outputs, 1))
}
