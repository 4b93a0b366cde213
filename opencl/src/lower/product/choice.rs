//! The ways to compute a product, as data, and an estimate of what each costs on a device.
//!
//! Costs are in multiply-adds at the peak rate of one compute unit. The constants were fitted to
//! timings on an NVIDIA H200 and on PoCL with AVX2; elsewhere the tuner tries the runners-up.

use super::shape::{Product, Quads};
use crate::lower::Lowering;
use crate::lower::launch::MAX_ITERATIONS;

/// The shape of the kernel that uses local memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tile {
    /// The rows, columns and terms that a work-group takes at once.
    pub size: [usize; 3],
    /// The rows and columns of a work-item.
    pub item: [usize; 2],
    /// The sets of work-items that share the terms.
    pub slices: usize,
    /// The one way in which its program reads `a` and `b`, if it is built for no other.
    pub only: Option<[Quads; 2]>,
    /// The time of a multiply-add, over its time at the peak rate.
    cost: f32,
}

/// The shape of the kernel without local memory.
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
const fn largest_for(b_along_k: bool, whole: bool, cost: f32) -> Tile {
    Tile {
        only: Some([Quads { along_k: true, whole }, Quads { along_k: b_along_k, whole }]),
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

/// Their eager matrix products.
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
const GPU_BLOCKS: &[Block] = &[block(4, 1, 2.0), block(4, 2, 2.1), block(8, 1, 2.2), block(2, 1, 3.0)];

/// What a launch costs: a few microseconds.
pub(super) const LAUNCH_COST: f32 = 1.4e6;

/// The terms that either kernel can sum without a split. Without local memory, a term that is a
/// run of its own takes four turns of loops.
pub(super) const SAFE_DEPTH: usize = MAX_ITERATIONS / 4;

impl Tile {
    /// The work-items of a group.
    pub fn items(&self) -> usize {
        self.size[0] / self.item[0] * (self.size[1] / self.item[1]) * self.slices
    }

    fn fits(&self, l: &Lowering<'_, '_>) -> bool {
        let [rows, columns, terms] = self.size;
        2 * terms * (rows + columns + 8) * 4 < l.local_bytes() && l.group(self.items()) == self.items()
    }
}

/// One of the two kernels.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Tiled(&'static Tile),
    Direct(&'static Block),
}

/// A way to compute one product.
#[derive(Clone, Copy)]
pub(super) struct Method {
    pub form: Form,
    /// The parts that each sum is cut into; at least 1.
    pub splits: usize,
    /// The terms of each part but the last.
    pub split_depth: usize,
    pub cost: f32,
}

/// The lanes in a vector of sums.
pub(super) fn vector_width(l: &Lowering<'_, '_>) -> usize {
    if l.cpu { 1 << l.properties.vector_width.min(16).ilog2() } else { 4 }
}

impl Form {
    /// The rows and columns of a work-group, or of a work-item.
    pub fn size(self, l: &Lowering<'_, '_>) -> [usize; 2] {
        match self {
            Self::Tiled(tile) => [tile.size[0], tile.size[1]],
            Self::Direct(block) => [block.rows, block.vectors * vector_width(l)],
        }
    }

    /// This form, with each sum cut into about `splits` parts.
    pub fn method(self, l: &Lowering<'_, '_>, product: &Product, splits: usize) -> Method {
        let (depth, [rows, columns]) = (product.depth(), self.size(l));
        let (step, most) = match self {
            Self::Tiled(tile) => (tile.size[2], MAX_ITERATIONS),
            Self::Direct(_) => (4, SAFE_DEPTH),
        };
        let split_depth = depth.div_ceil(splits).max(1).next_multiple_of(step).min(most);
        let splits = depth.div_ceil(split_depth).max(1);
        let per_unit =
            (self.count(l, product) as f32 * splits as f32 / l.properties.compute_units as f32).ceil();
        // Starting and ending a sum takes as long as some terms, and a unit that is not full waits
        // for memory as long as some more groups or items would take.
        let (idle, terms, cost) = match self {
            Self::Tiled(tile) if tile.item == LARGEST.item => (per_unit % 2.0, 50, tile.cost),
            Self::Tiled(tile) => (40.0 / tile.items() as f32, 50, tile.cost),
            Self::Direct(block) if l.cpu => (0.0, 16, block.cost),
            Self::Direct(block) => (150.0, 16, block.cost),
        };
        let cost = (per_unit + idle) * (rows * columns * (split_depth + terms)) as f32 * cost;
        Method { form: self, splits, split_depth, cost: if splits > 1 { cost + LAUNCH_COST } else { cost } }
    }

    /// How many work-groups, or work-items, cover the result.
    fn count(self, l: &Lowering<'_, '_>, product: &Product) -> usize {
        let [rows, columns] = self.size(l);
        product.rows().div_ceil(rows) * product.columns().div_ceil(columns) * product.batches()
    }

    /// This form with the cheapest split: none, or one that fills the device once or twice.
    fn best(self, l: &Lowering<'_, '_>, product: &Product) -> Method {
        let per_unit = if l.cpu || matches!(self, Self::Tiled(_)) { 1 } else { 256 };
        let fills = 2 * per_unit * l.properties.compute_units / self.count(l, product);
        let splits = [fills / 2, fills].into_iter().filter(|&splits| splits > 1 && product.may_split());
        let methods = splits.map(|splits| self.method(l, product, splits));
        methods.fold(self.method(l, product, 1), |best, next| if next.cost < best.cost { next } else { best })
    }
}

/// The forms that a command chooses from by default. When it is eager, they do not depend on its shape.
pub(super) fn forms(l: &Lowering<'_, '_>, product: &Product) -> heapless::Vec<Form, 8> {
    let eager = if product.image.is_some() { EAGER_CONV_TILES } else { EAGER_MATMUL_TILES };
    let discrete = if l.recorded { DISCRETE_TILES } else { eager };
    let most = if l.recorded { usize::MAX } else { 1 };
    let mut forms = heapless::Vec::new();
    if !l.properties.unified_memory && discrete.iter().all(|tile| tile.fits(l)) {
        forms.extend(discrete.iter().map(Form::Tiled));
    } else {
        forms.extend(SMALL_TILES.iter().filter(|tile| tile.fits(l)).take(most).map(Form::Tiled));
    }
    if forms.is_empty() {
        let blocks = if l.cpu { CPU_BLOCKS } else { GPU_BLOCKS };
        forms.extend(blocks.iter().take(most).map(Form::Direct));
    }
    forms
}

/// How many methods the tuner tries for a product.
pub(in crate::lower) const RANKS: u32 = 4;

/// The method of this rank, from the cheapest on. The last rank is a guess against the estimates:
/// no local memory on a device that has it, and else the form for a larger register file.
pub(super) fn choose(l: &Lowering<'_, '_>, product: &Product, rank: u32) -> Method {
    let forms = forms(l, product);
    let against = match forms[0] {
        Form::Direct(_) if l.cpu => Form::Direct(&CPU_BLOCKS[CPU_BLOCKS.len() - 1]),
        Form::Direct(_) => Form::Direct(&GPU_BLOCKS[GPU_BLOCKS.len() - 1]),
        Form::Tiled(_) => Form::Direct(&GPU_BLOCKS[1]),
    };
    let suits = |form: &Form| match form {
        Form::Tiled(Tile { only: Some(only), .. }) => (only.iter().zip(product.quads()))
            .all(|(only, best)| only.along_k == best.along_k && (best.whole || !only.whole)),
        _ => true,
    };
    let mut methods: heapless::Vec<Method, 8> =
        forms.into_iter().filter(suits).map(|form| form.best(l, product)).collect();
    methods.sort_unstable_by(|a, b| a.cost.total_cmp(&b.cost));
    methods
        .get(rank as usize)
        .copied()
        .filter(|_| rank + 1 < RANKS)
        .unwrap_or_else(|| against.best(l, product))
}
