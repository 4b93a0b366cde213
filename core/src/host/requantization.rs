//! The epilogue of an op on 8-bit levels, run in one pass with its values in registers.
//!
//! It adds a bias to i32 sums, scales and clamps them, and stores bytes. Results equal the evaluator's, bit for bit.

use super::grid::Tile;
use super::job::Job;
use super::view::View2d;
use crate::DType;
use crate::elementwise::{ADD, CLAMP, Elementwise, REQUANTIZE, ROUNDED_PRODUCT};
use crate::expr::{Node, Step};
use crate::simd::integers::Integers;
use crate::simd::with_vector;
use core::mem::MaybeUninit;

/// The columns whose parameters are loaded at once.
const COLS: usize = 256;
/// The rows that pass while a vector of parameters stays in registers.
const ROWS: usize = 16;

/// Such an epilogue.
#[derive(Clone, Copy)]
pub(super) struct Requantization {
    /// The leaf nodes of the bias, the multiplier and the shift. With no shift, the multiplier is an f32.
    parameters: [Option<u8>; 3],
    /// The least and the greatest steps from the zero point, and that itself.
    levels: [i32; 3],
}

struct Nodes<'a>(&'a [Node]);

impl Nodes<'_> {
    fn step(&self, node: u8, dtype: DType) -> Option<Step> {
        self.0.get(usize::from(node)).filter(|node| node.dtype == dtype).map(|node| node.step)
    }

    fn applying(&self, node: u8, dtype: DType, wanted: &Elementwise) -> Option<[u8; 3]> {
        let Step::Apply(op, args) = self.step(node, dtype)? else { return None };
        (op == wanted).then_some(args)
    }

    fn cast(&self, node: u8, dtype: DType) -> Option<u8> {
        let Step::Cast(from) = self.step(node, dtype)? else { return None };
        Some(from)
    }

    fn constant(&self, node: u8) -> Option<i32> {
        let Step::Constant(bits) = self.step(node, DType::I32)? else { return None };
        Some(bits as i32)
    }

    fn leaf(&self, node: u8, dtype: DType) -> Option<u8> {
        matches!(self.step(node, dtype)?, Step::Load(_) | Step::Constant(_)).then_some(node)
    }
}

impl Requantization {
    pub fn of(nodes: &[Node]) -> Option<Self> {
        let dtype =
            nodes.last().map(|last| last.dtype).filter(|dtype| matches!(dtype, DType::I8 | DType::U8))?;
        let (last, nodes) = (nodes.len() as u8 - 1, Nodes(nodes));
        let [bounded, zero, _] = nodes.applying(last, dtype, &ADD)?;
        let [steps, low, high] = nodes.applying(bounded, DType::I32, &CLAMP)?;
        let levels = [nodes.constant(low)?, nodes.constant(high)?, nodes.constant(zero)?];
        let (biased, multiplier, shift) = match nodes.applying(steps, DType::I32, &REQUANTIZE) {
            Some([biased, multiplier, shift]) => {
                (biased, nodes.leaf(multiplier, DType::I32)?, Some(nodes.leaf(shift, DType::I32)?))
            }
            None => {
                let [real, scale, _] =
                    nodes.applying(nodes.cast(steps, DType::I32)?, DType::F32, &ROUNDED_PRODUCT)?;
                (nodes.cast(real, DType::F32)?, nodes.leaf(scale, DType::F32)?, None)
            }
        };
        let (sums, bias) = match nodes.applying(biased, DType::I32, &ADD) {
            Some([sums, bias, _]) => (sums, Some(nodes.leaf(bias, DType::I32)?)),
            None => (biased, None),
        };
        (nodes.step(sums, DType::I32)? == Step::Result)
            .then_some(Self { parameters: [bias, Some(multiplier), shift], levels })
    }

    /// Stores a tile, unless its rows are no runs or have parameters of their own.
    ///
    /// Inlined, its buffers would be on the stack of every epilogue.
    #[inline(never)]
    pub unsafe fn run(&self, job: &Job<'_>, tile: &Tile, results: &View2d) -> bool {
        let views = self.parameters.map(|node| {
            match node.map(|node| &job.command.epilogue[usize::from(node)].step) {
                Some(Step::Load(operand)) => job.view((*operand).into(), tile),
                Some(Step::Constant(bits)) => View2d::repeating(bits),
                _ => View2d::repeating(&0),
            }
        });
        let to = job.view(0, tile);
        let varies_down = tile.rows > 1 && views.iter().any(|view| view.strides[0] != 0);
        if varies_down || to.strides[1] != 1 || results.strides[1] != 1 {
            return false;
        }
        // Packed rows that all have one bias and one scale run as one.
        let is_packed = [to, *results].iter().all(|view| view.strides[0] == tile.cols as isize);
        let joins = is_packed && views.iter().all(|view| view.strides[1] == 0);
        let (rows, cols) = if joins { (1, tile.len()) } else { (tile.rows, tile.cols) };
        let mut parameters = MaybeUninit::<[[u32; COLS]; 3]>::uninit();
        let parameters = parameters.as_mut_ptr().cast::<u32>();
        for col in (0..cols).step_by(COLS) {
            let len = COLS.min(cols - col);
            if col == 0 || !joins {
                for (k, view) in views.iter().enumerate() {
                    view.at(0, col).load(job.level, 1, len, parameters.add(k * COLS), len);
                }
            }
            let block = Block { results: results.at(0, col), to: to.at(0, col), rows, cols: len, parameters };
            match self.parameters[2] {
                Some(_) => with_vector!(job.level, block.run::<V, true>(self.levels)),
                None => with_vector!(job.level, block.run::<V, false>(self.levels)),
            }
        }
        true
    }
}

/// Up to [`COLS`] columns of a tile, with a run of that length for each parameter.
#[derive(Clone, Copy)]
struct Block {
    results: View2d,
    to: View2d,
    rows: usize,
    cols: usize,
    parameters: *const u32,
}

impl Block {
    #[inline(always)]
    unsafe fn run<V: Integers, const FIXED_POINT: bool>(self, levels: [i32; 3]) {
        for first in (0..self.rows).step_by(ROWS) {
            let rows = first..self.rows.min(first + ROWS);
            if self.cols < V::LANES {
                for col in 0..self.cols {
                    self.columns::<f32, FIXED_POINT>(rows.clone(), col, levels);
                }
                continue;
            }
            for col in (0..self.cols).step_by(V::LANES) {
                // The last vector overlaps the one before it.
                self.columns::<V, FIXED_POINT>(rows.clone(), col.min(self.cols - V::LANES), levels);
            }
        }
    }

    /// One vector of each of some rows.
    #[inline(always)]
    unsafe fn columns<V: Integers, const FIXED_POINT: bool>(
        &self,
        rows: core::ops::Range<usize>,
        col: usize,
        [low, high, zero]: [i32; 3],
    ) {
        let parameters = self.parameters.add(col).cast::<f32>();
        let (bias, multiplier) = (V::load(parameters), V::load(parameters.add(COLS)));
        let (shift, none) = (V::load(parameters.add(2 * COLS)), V::splat_i32(0));
        let left = shift.clamp_i32(none, V::splat_i32(30));
        let right = none.sub_i32(shift.clamp_i32(V::splat_i32(-31), none));
        let (from, to) = (self.results.base.cast::<f32>(), self.to.base.cast_mut());
        for row in rows {
            let sums = V::load(from.offset(self.results.offset(row, 0)).add(col)).add_i32(bias);
            let steps = if FIXED_POINT {
                let steps = sums.shift_left(left).high_product(multiplier).shift_right_rounding(right);
                steps.clamp_i32(V::splat_i32(low), V::splat_i32(high))
            } else {
                let real = sums.int_to_float() * multiplier;
                let real = V::select(real.is_equal(real), real, V::zero());
                real.max(V::splat(low as f32)).min(V::splat(high as f32)).nearest_i32()
            };
            steps.add_i32(V::splat_i32(zero)).store_bytes(to.offset(self.to.offset(row, 0)).add(col));
        }
    }
}
