//! Attention: picks a kernel of `kernels/attention/`, and cuts the keys into parts if the device would idle.

#[cfg(test)]
mod tests;

use super::launch::{ELEMENT_WORK, MAX_ITERATIONS};
use super::{Axes, Grid, Kernel, Lowering, Memory, Occasion, Variant, Variants};
use libtensor_core::command::Attention;
use libtensor_core::{DType, MAX_RANK, Result};

const TASKS: &str = include_str!("../../../kernels/attention/tasks.cl");
const TILED: &str = include_str!("../../../kernels/attention/tiled.cl");
static STAGED: [&str; 3] = [TASKS, TILED, include_str!("../../../kernels/attention/staged.cl")];
static UNSTAGED: [&str; 3] = [TASKS, TILED, include_str!("../../../kernels/attention/unstaged.cl")];
static ROWS: [&str; 2] = [TASKS, include_str!("../../../kernels/attention/rows.cl")];
static LANES: [&str; 2] = [TASKS, include_str!("../../../kernels/attention/lanes.cl")];

/// The most parts that the keys are cut into to keep a device busy.
const MOST_PARTS: usize = 32;
/// The most panels whose sums a work-item of the tiled kernel keeps in registers, and the most vec4s of
/// them if it has many registers, or few.
const MOST_PANELS: usize = 4;
const MOST_SUMS: [usize; 2] = [16, 4];
/// The rows of a work-item of `lanes.cl`, and the fewest for which that beats `rows.cl`.
const LANE_ROWS: usize = 16;
const FEWEST_LANE_ROWS: usize = 6;

/// Whether the tiled kernel copies its inputs to local memory.
fn is_staged(lowering: &Lowering<'_, '_>) -> bool {
    lowering.local_bytes() > 0
}

/// A work-group of `tiled.cl`.
#[derive(Clone, Copy)]
struct Tile {
    items_x: usize,
    items_y: usize,
    item_rows: usize,
}

/// The tiles of one width, from the most rows to the fewest.
type Family = [Tile; 3];

const fn tile(items_x: usize, items_y: usize, item_rows: usize) -> Tile {
    Tile { items_x, items_y, item_rows }
}

/// A device takes the first family that fits it.
const FAMILIES: [Family; 3] = [
    [tile(16, 8, 8), tile(16, 8, 4), tile(16, 16, 1)],
    [tile(8, 16, 4), tile(8, 16, 2), tile(8, 16, 1)],
    [tile(8, 8, 4), tile(8, 8, 2), tile(8, 8, 1)],
];

impl Tile {
    fn items(self) -> usize {
        self.items_x * self.items_y
    }

    fn rows(self) -> usize {
        self.items_y * self.item_rows
    }

    /// The keys of a block, and the columns of a panel.
    fn side(self) -> usize {
        4 * self.items_x
    }

    fn fits(self, lowering: &Lowering<'_, '_>) -> bool {
        let floats = (self.rows() + self.side()) * (self.side() + 4) + self.rows() * self.items_x;
        // Some drivers keep a little for themselves.
        lowering.group(self.items()) == self.items() && 4 * floats + 64 <= lowering.any_local_bytes()
    }
}

#[derive(Clone, Copy)]
enum Method {
    Tiled(Tile),
    Rows,
    Lanes,
}

/// A command as a batch of matrices, each of which has one head of keys and values.
struct Problem {
    /// The destination's, the last one first.
    axes: Axes,
    matrices: usize,
    /// The heads of queries in a matrix, and all their queries.
    sharers: usize,
    rows: usize,
    keys: usize,
    depth: usize,
    columns: usize,
}

/// How a method divides the work.
struct Tasks {
    /// The results of one.
    rows: usize,
    columns: usize,
    /// The keys that it takes at once, and the turns that a work-item's loops make for them.
    block: usize,
    block_turns: usize,
    /// How many keep the device busy, and the fewest keys that are worth one.
    enough: usize,
    fewest_keys: usize,
}

impl Problem {
    fn of(lowering: &Lowering<'_, '_>) -> Self {
        let [dst, keys] = [0, 2].map(|operand| lowering.command.operands[operand].layout.shape());
        let last = dst.len() - 1;
        let axes = (0..=last).rev().fold(Axes::default(), |axes, axis| axes.then(dst[axis], axis));
        let sharers = dst[last - 2] / keys[last - 2];
        Self {
            axes: axes.pad(MAX_RANK),
            matrices: axes.count(2..MAX_RANK) / sharers,
            sharers,
            rows: sharers * dst[last - 1],
            keys: keys[last - 1],
            depth: keys[last],
            columns: dst[last],
        }
    }

    /// The methods that a variant names by their place, from the most rows of a task to the fewest.
    fn methods(&self, lowering: &Lowering<'_, '_>) -> heapless::Vec<Method, 3> {
        // An eager program serves heads of every size.
        let is_narrow = lowering.recorded && self.depth.max(self.columns) <= FAMILIES[1][0].side();
        let few_registers = lowering.has_few_registers();
        let has_registers = |tile: &&Tile| match lowering.properties.family {
            crate::family::Family::Mali => tile.item_rows == 1,
            _ => tile.item_rows <= 2 || !few_registers,
        };
        // A large work-group pays only by sharing the copies.
        let first = if is_staged(lowering) { usize::from(is_narrow || few_registers) } else { 2 };
        match FAMILIES[first..].iter().find(|family| family.iter().all(|tile| tile.fits(lowering))) {
            Some(family) => family.iter().filter(has_registers).copied().map(Method::Tiled).collect(),
            None if lowering.cpu => [Method::Lanes, Method::Rows].into(),
            None => [Method::Rows].into(),
        }
    }

    fn method(&self, lowering: &Lowering<'_, '_>) -> Method {
        let methods = self.methods(lowering);
        let suits = |method: &&Method| match **method {
            // A large tile reads less for each product, if its rows exist and there are blocks for all units.
            Method::Tiled(tile) => {
                let blocks = (self.matrices * self.rows.div_ceil(tile.rows()))
                    .saturating_mul(self.keys.div_ceil(tile.side()));
                let sums = tile.item_rows * self.panels(lowering, tile);
                let enough = lowering.cores() * tile.item_rows.pow(2) / 16;
                let most_sums = MOST_SUMS[usize::from(lowering.has_few_registers())];
                2 * self.rows > tile.rows() && blocks >= enough && sums <= most_sums
            }
            Method::Lanes => self.rows >= FEWEST_LANE_ROWS,
            Method::Rows => true,
        };
        let chosen = match lowering.variant {
            Variant::Tiling(place) => methods.get(place),
            _ => methods.iter().find(suits),
        };
        *chosen.unwrap_or(&methods[methods.len() - 1])
    }

    fn panels(&self, lowering: &Lowering<'_, '_>, tile: Tile) -> usize {
        let needed = if lowering.recorded { self.columns } else { 64 }.div_ceil(tile.side());
        needed.div_ceil(needed.div_ceil(MOST_PANELS))
    }

    fn tasks(&self, lowering: &Lowering<'_, '_>, method: Method) -> Tasks {
        let (width, enough) = (lowering.loop_width(), lowering.busy_items());
        match method {
            Method::Tiled(tile) => {
                let (side, panels) = (tile.side(), self.panels(lowering, tile));
                let block_turns = (self.depth.div_ceil(side) + panels) * (tile.items_x + 1);
                let (rows, enough) = (tile.rows(), (enough / 512).max(2 * lowering.cores()));
                // A further launch costs about as much as one more block.
                let fewest_keys = if self.keys <= 2 * side { 2 * side } else { side };
                Tasks { rows, columns: panels * side, block: side, block_turns, enough, fewest_keys }
            }
            Method::Rows => {
                let most = if lowering.cpu { 128 } else { 32 };
                let columns = if lowering.recorded {
                    self.columns.next_multiple_of(width).min(most)
                } else {
                    most.min(64)
                };
                let block_turns = width / 4 * (self.depth / width + width) + width + 1;
                let fewest_keys = if lowering.cpu { 512 } else { 32 };
                Tasks { rows: 1, columns, block: width, block_turns, enough, fewest_keys }
            }
            Method::Lanes => {
                Tasks { rows: LANE_ROWS, columns: 256, block: 48, block_turns: 0, enough, fewest_keys: 512 }
            }
        }
    }
}

pub(super) fn lower(lowering: &mut Lowering<'_, '_>, options: &Attention) -> Result<()> {
    let problem = Problem::of(lowering);
    let (method, Problem { matrices, rows, keys, depth, columns, .. }) = (problem.method(lowering), &problem);
    let tasks = problem.tasks(lowering, method);
    let tiles = matrices * rows.div_ceil(tasks.rows) * columns.div_ceil(tasks.columns);
    let mut part_keys = keys.div_ceil(tasks.enough.div_ceil(tiles).min(MOST_PARTS)).max(tasks.fewest_keys);
    if !lowering.cpu {
        // That also keeps a work-item clear of watchdogs.
        part_keys = part_keys.min((MAX_ITERATIONS / 2 / tasks.block_turns).max(1) * tasks.block);
    }
    let part_keys = part_keys.next_multiple_of(tasks.block);
    let (parts, lines) = (keys.div_ceil(part_keys).max(1), matrices * rows);
    lowering.check_iterations((part_keys / tasks.block).saturating_mul(tasks.block_turns).max(2 * parts))?;

    let width = lowering.loop_width();
    let mut kernel = bind_views(lowering, &problem, options, method);
    kernel.offer("MAY_SPLIT", parts > 1);
    kernel.defines([("TILE_ROWS", tasks.rows), ("TILE_COLUMNS", tasks.columns)]);
    kernel.mostly("PARTS", parts, 1);
    kernel.params([("PART_KEYS", part_keys), ("LINES", lines)]);
    let vectors = columns.div_ceil(width);
    let state_words = lines.saturating_mul(parts).saturating_mul((vectors + 1) * width);
    let offset = lowering.scratch(if parts > 1 { state_words } else { 0 });
    kernel.buffer("partials", Memory::Scratch, DType::F32, offset);

    let count = tiles.saturating_mul(parts);
    let work = (tasks.rows * part_keys.min(*keys)).saturating_mul(depth + tasks.columns.min(*columns));
    let group = lowering.group(if lowering.cpu { 1 } else { 64 });
    let grid = match method {
        Method::Tiled(tile) => {
            kernel.defines([
                ("ITEMS_X", tile.items_x),
                ("ITEMS_Y", tile.items_y),
                ("ITEM_ROWS", tile.item_rows),
            ]);
            kernel.define("STAGED", is_staged(lowering).into());
            if !is_staged(lowering) {
                kernel.arg("ROLLED_DEPTH", *depth);
            } else if lowering.has_few_registers() {
                kernel.arg("ROLLED_STEPS", tile.items_x);
            }
            kernel.define("PANELS", tasks.columns / tile.side());
            Grid { groups: count, local: tile.items(), group_work: work }
        }
        Method::Rows => {
            kernel.param("TASKS", count);
            Grid::linear(count, group, work.saturating_mul(ELEMENT_WORK / 4))
        }
        Method::Lanes => {
            kernel.param("TASKS", count);
            // A vector of 16 takes two of AVX2's 16 registers, and four of NEON's 32.
            kernel.define("RUNS", if lowering.lanes() == 16 { 8 } else { 6 });
            Grid::linear(count, group, work)
        }
    };
    lowering.launch(&mut kernel, "attend", grid)?;
    if parts > 1 {
        let grid = Grid::linear(lines * vectors, lowering.group(64), parts * width * ELEMENT_WORK);
        lowering.launch(&mut kernel, "merge_parts", grid)?;
    }
    Ok(())
}

/// A method's kernel, with the operands and their sizes.
fn bind_views<'a>(
    lowering: &Lowering<'a, '_>,
    problem: &Problem,
    options: &Attention,
    method: Method,
) -> Kernel<'a> {
    let text: &[&str] = match method {
        Method::Tiled(_) if is_staged(lowering) => &STAGED,
        Method::Tiled(_) => &UNSTAGED,
        Method::Rows => &ROWS,
        Method::Lanes => &LANES,
    };
    let mut kernel = Kernel::new(lowering, text);
    kernel.uses_math = true;
    kernel.width(1);
    kernel.sizes(&problem.axes);
    // A model has one size of head.
    kernel.make_fact("SIZE0");
    kernel.params([("KEYS", problem.keys), ("SCALE", options.scale.to_bits() as usize)]);
    kernel.facts([("DEPTH", problem.depth), ("SHARERS", problem.sharers), ("CAUSAL", options.causal.into())]);
    let mask = options.masked.then(|| lowering.command.operands[4].layout.dtype);
    kernel.define("MASK", mask.map_or(0, |dtype| if dtype == DType::Bool { 1 } else { 2 }));
    for (operand, name) in (1..=lowering.command.kind.inputs()).zip(["queries", "keys", "values", "mask"]) {
        kernel.tensor(name, operand, &problem.axes);
    }
    kernel.epilogue(&problem.axes, &[lowering.loop_width()]);
    kernel
}

pub(super) fn variants(lowering: &Lowering<'_, '_>, occasion: Occasion) -> Variants {
    let methods = Problem::of(lowering).methods(lowering).len();
    let all = (0..if methods > 1 { methods } else { 0 }).map(Variant::Tiling);
    match occasion {
        Occasion::Tuning => [Variant::Default].into_iter().chain(all).collect(),
        Occasion::BuildingAhead => all.collect(),
        Occasion::Fallback => {
            [Variant::Default, Variant::Tiling(methods - 1), Variant::WithoutLocalMemory].into()
        }
    }
}
