//! The ways to compute a GEMM, as data, and an estimate of what each costs on a device.
//!
//! Costs are in multiply-adds at the peak rate of one core. The constants were fitted to
//! timings on an NVIDIA H200 and on PoCL with AVX2; elsewhere the tuner tries the runners-up.

use super::arithmetic::Arithmetic;
use super::problem::{Gemm, Vec4Layout};
use crate::family::Family;
use crate::lower::launch::MAX_ITERATIONS;
use crate::lower::{Lowering, Variant};

/// The shape of the tiled kernel, which uses local memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tile {
    /// The M, N and K that a work-group takes at once.
    pub size: [usize; 3],
    /// The rows and columns of a work-item.
    pub item: [usize; 2],
    /// The sets of work-items that share each step along K.
    pub slices: usize,
    /// The one way in which its program reads `a` and `b`, if it is built for no other.
    pub only: Option<[Vec4Layout; 2]>,
    /// The time of a multiply-add, over its time at the peak rate.
    cost: f32,
}

/// The shape of the direct kernel, which uses none.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Block {
    /// The rows of a work-item.
    pub rows: usize,
    /// Its columns, in vectors.
    pub vectors: usize,
    /// As for a [`Tile`].
    cost: f32,
}

const fn tile(size: [usize; 3], item: [usize; 2], slices: usize, cost: f32) -> Tile {
    Tile { size, item, slices, only: None, cost }
}

const fn block(rows: usize, vectors: usize, cost: f32) -> Block {
    Block { rows, vectors, cost }
}

/// Two of its groups take all of a compute unit's registers, and one alone takes as long.
const LARGEST: Tile = tile([128, 128, 8], [16, 8], 1, 1.1);

/// The largest tile has no registers left to find out at run time how its inputs lie.
const fn largest_for(b_along_k: bool, aligned: bool, cost: f32) -> Tile {
    Tile {
        only: Some([Vec4Layout { along_k: true, aligned }, Vec4Layout { along_k: b_along_k, aligned }]),
        cost,
        ..LARGEST
    }
}

/// For devices with some 256 registers to a work-item.
const DISCRETE_TILES: &[Tile] = &[
    LARGEST,
    tile([64, 64, 16], [8, 8], 2, 1.33),
    tile([32, 64, 32], [8, 4], 4, 1.72),
    tile([16, 32, 64], [4, 4], 8, 2.5),
];

/// Their eager matmuls.
const EAGER_MATMUL_TILES: &[Tile] = &[
    largest_for(false, true, 1.1),
    largest_for(true, true, 1.15),
    largest_for(false, false, 1.3),
    tile([32, 64, 32], [8, 4], 4, 2.3),
];

/// Their eager convolutions.
const EAGER_CONV_TILES: &[Tile] = &[tile([64, 128, 16], [8, 8], 2, 1.7), tile([32, 64, 32], [8, 4], 4, 2.3)];

/// For the rest, and for whatever none of the above fits. Eager commands use the first that fits.
const SMALL_TILES: &[Tile] = &[
    tile([64, 64, 16], [4, 4], 1, 1.5),
    tile([32, 32, 16], [4, 4], 1, 1.7),
    tile([64, 64, 8], [8, 4], 1, 1.6),
];

/// For 16 vector registers, but for the last, which needs 32. Eager commands use the first.
const CPU_BLOCKS: &[Block] = &[
    block(6, 2, 1.2),
    block(5, 2, 1.24),
    block(4, 3, 1.26),
    block(4, 2, 1.35),
    block(8, 1, 1.6),
    block(8, 3, 1.5),
];

/// Eager commands use the first.
const GPU_BLOCKS: &[Block] = &[block(4, 1, 2.0), block(4, 2, 1.7), block(8, 1, 1.8)];

/// A Mali has no registers for 32 sums.
const MALI_BLOCKS: &[Block] = &[block(4, 1, 2.0), block(2, 2, 2.5)];

/// It makes more work-items of a tiny layer, but under half of its loop is arithmetic. Only the tuner tries it.
const SMALLEST_BLOCK: Block = block(2, 1, 3.0);

/// The time of a multiply-add in f16, over that of one in f32.
const HALF_COST: f32 = 0.6;

/// What a launch costs: a few microseconds.
pub(super) const LAUNCH_COST: f32 = 1.4e6;

/// The most of K that the direct kernel takes in one split. A k that is a run of its own takes four
/// loop iterations.
pub(super) const DIRECT_MAX_K: usize = MAX_ITERATIONS / 4;

impl Tile {
    /// The work-items of a group.
    pub fn items(&self) -> usize {
        self.size[0] / self.item[0] * (self.size[1] / self.item[1]) * self.slices
    }

    fn fits(&self, lowering: &Lowering<'_, '_>) -> bool {
        let [rows, columns, k] = self.size;
        2 * k * (rows + columns + 8) * 4 < lowering.local_bytes()
            && lowering.group(self.items()) == self.items()
    }
}

/// One of the two kernels.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tiling {
    Tiled(&'static Tile),
    Direct(&'static Block),
}

/// A way to compute one GEMM.
#[derive(Clone, Copy)]
pub(super) struct Method {
    pub tiling: Tiling,
    /// Split-K: the parts that each sum is cut into; at least 1.
    pub splits: usize,
    /// The K of each part but the last.
    pub split_k: usize,
    pub cost: f32,
}

/// The lanes in a vector of sums.
pub(super) fn vector_width(lowering: &Lowering<'_, '_>) -> usize {
    if lowering.cpu { 1 << lowering.properties.vector_width.min(16).ilog2() } else { 4 }
}

/// The work-items of the direct kernel that keep a GPU's core busy. Each has many products in flight, so a quarter of
/// those that the core holds will do.
fn filling_items(lowering: &Lowering<'_, '_>) -> usize {
    lowering.busy_items() / lowering.cores() / 4
}

impl Tiling {
    /// The rows and columns of a work-group, or of a work-item.
    pub fn size(self, lowering: &Lowering<'_, '_>) -> [usize; 2] {
        match self {
            Self::Tiled(tile) => [tile.size[0], tile.size[1]],
            Self::Direct(block) => [block.rows, block.vectors * vector_width(lowering)],
        }
    }

    /// This tiling, with each sum cut into about `splits` parts.
    pub fn method(self, lowering: &Lowering<'_, '_>, gemm: &Gemm, splits: usize) -> Method {
        let (k, [rows, columns]) = (gemm.k(), self.size(lowering));
        let (step, most) = match self {
            Self::Tiled(tile) => (tile.size[2], MAX_ITERATIONS),
            Self::Direct(_) => (4, DIRECT_MAX_K),
        };
        let split_k = k.div_ceil(splits).max(1).next_multiple_of(step).min(most);
        let splits = k.div_ceil(split_k).max(1);
        let per_core = (self.count(lowering, gemm) as f32 * splits as f32 / lowering.cores() as f32).ceil();
        // Starting and ending a sum takes as long as some more of K, and a core that is not full waits
        // for memory as long as some more groups or items would take.
        let (idle, extra_k, cost) = match self {
            Self::Tiled(tile) if tile.item == LARGEST.item => (per_core % 2.0, 50, tile.cost),
            Self::Tiled(tile) => (40.0 / tile.items() as f32, 50, tile.cost),
            Self::Direct(block) if lowering.cpu => (0.0, 16, block.cost),
            Self::Direct(block) => {
                let share = if gemm.arithmetic == Arithmetic::Half { HALF_COST } else { 1.0 };
                (filling_items(lowering) as f32 / 2.0, 16, block.cost * share)
            }
        };
        let cost = (per_core + idle) * (rows * columns * (split_k + extra_k)) as f32 * cost;
        Method { tiling: self, splits, split_k, cost: if splits > 1 { cost + LAUNCH_COST } else { cost } }
    }

    /// How many work-groups, or work-items, cover the result.
    fn count(self, lowering: &Lowering<'_, '_>, gemm: &Gemm) -> usize {
        let [rows, columns] = self.size(lowering);
        gemm.rows().div_ceil(rows) * gemm.columns().div_ceil(columns) * gemm.batches()
    }

    /// The splits whose work-groups, or work-items, fill the device twice.
    fn filling_splits(self, lowering: &Lowering<'_, '_>, gemm: &Gemm) -> usize {
        let per_core =
            if lowering.cpu || matches!(self, Self::Tiled(_)) { 1 } else { filling_items(lowering) };
        2 * per_core * lowering.cores() / self.count(lowering, gemm)
    }

    /// This tiling with the cheapest split: none, or one that fills the device once or twice.
    fn best(self, lowering: &Lowering<'_, '_>, gemm: &Gemm) -> Method {
        let fills = self.filling_splits(lowering, gemm);
        let splits = [fills / 2, fills].into_iter().filter(|&splits| splits > 1 && gemm.may_split());
        let methods = splits.map(|splits| self.method(lowering, gemm, splits));
        methods.fold(
            self.method(lowering, gemm, 1),
            |best, next| if next.cost < best.cost { next } else { best },
        )
    }
}

impl Method {
    /// The splits of one launch, each of which has partial sums in scratch memory. A matmul's inputs
    /// grow with K as those do. An image does not, so its splits take turns in the same memory.
    pub fn splits_at_once(&self, lowering: &Lowering<'_, '_>, gemm: &Gemm) -> usize {
        if gemm.image.is_none() {
            return self.splits;
        }
        let most = (4 * self.tiling.filling_splits(lowering, gemm)).max(2);
        self.splits.div_ceil(self.splits.div_ceil(most))
    }
}

fn blocks(lowering: &Lowering<'_, '_>) -> &'static [Block] {
    match lowering.properties.family {
        _ if lowering.cpu => CPU_BLOCKS,
        Family::Mali => MALI_BLOCKS,
        _ => GPU_BLOCKS,
    }
}

/// The tilings that a command chooses from by default. When it is eager, they do not depend on its shape.
pub(super) fn tilings(lowering: &Lowering<'_, '_>, gemm: &Gemm) -> heapless::Vec<Tiling, 8> {
    let eager = if gemm.image.is_some() { EAGER_CONV_TILES } else { EAGER_MATMUL_TILES };
    let discrete = if lowering.recorded { DISCRETE_TILES } else { eager };
    // In f16 each sum has a total beside it, which leaves no registers for a larger block.
    let most = if lowering.recorded && gemm.arithmetic != Arithmetic::Half { usize::MAX } else { 1 };
    // Only the direct kernel computes in f16 or reads images. And an Adreno's local memory holds the tiles of too few waves.
    let prefers_direct = gemm.arithmetic == Arithmetic::Half
        || lowering.variant == Variant::WeightsInImage
        || lowering.properties.family == Family::Adreno;
    let mut tilings = heapless::Vec::new();
    if !lowering.has_few_registers() && !prefers_direct && discrete.iter().all(|tile| tile.fits(lowering)) {
        tilings.extend(discrete.iter().map(Tiling::Tiled));
    } else if !prefers_direct {
        tilings.extend(SMALL_TILES.iter().filter(|tile| tile.fits(lowering)).take(most).map(Tiling::Tiled));
    }
    if tilings.is_empty() {
        tilings.extend(blocks(lowering).iter().take(most).map(Tiling::Direct));
    }
    tilings
}

/// How many methods the tuner tries for a GEMM.
pub(super) const RANKS: u32 = 4;

/// The method of this rank, from the cheapest on. The last rank is a guess against the estimates:
/// the other kernel on a device with local memory, and else a larger block on a CPU and a smaller on a GPU.
pub(super) fn choose(lowering: &Lowering<'_, '_>, gemm: &Gemm, rank: u32) -> Method {
    let tilings = tilings(lowering, gemm);
    let blocks = blocks(lowering);
    let against = match tilings[0] {
        Tiling::Direct(_) if SMALL_TILES[0].fits(lowering) => Tiling::Tiled(&SMALL_TILES[0]),
        Tiling::Direct(_) if lowering.cpu => Tiling::Direct(&blocks[blocks.len() - 1]),
        Tiling::Direct(_) => Tiling::Direct(&SMALLEST_BLOCK),
        Tiling::Tiled(_) => Tiling::Direct(&blocks[1]),
    };
    let suits = |tiling: &Tiling| match tiling {
        Tiling::Tiled(Tile { only: Some(only), .. }) => (only.iter().zip(gemm.vec4_layouts()))
            .all(|(only, best)| only.along_k == best.along_k && (best.aligned || !only.aligned)),
        _ => true,
    };
    let shares = |tiling: &Tiling| match lowering.variant {
        Variant::Sharing(packing) => tiling.size(lowering)[1] == packing.panel_columns.into(),
        _ => true,
    };
    let mut methods: heapless::Vec<Method, 8> =
        tilings.into_iter().filter(suits).filter(shares).map(|tiling| tiling.best(lowering, gemm)).collect();
    // Each block would cost a program for each epilogue. A CPU's first is nearly as fast, unless rows are few.
    if lowering.cpu && lowering.is_shared() && rank == 0 && gemm.rows() > 8 {
        methods.truncate(1);
    }
    methods.sort_unstable_by(|a, b| a.cost.total_cmp(&b.cost));
    methods
        .get(rank as usize)
        .copied()
        .filter(|_| rank + 1 < RANKS)
        .unwrap_or_else(|| against.best(lowering, gemm))
}
