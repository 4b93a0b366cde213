//! Chains: epilogues of cheap f32 steps, run in one pass with the running value in registers.
//!
//! Bias, residual and activation are of this kind. Results equal the evaluator's, bit for bit.

use super::grid::{Tile, div_up};
use super::job::Job;
use super::view::View2d;
use crate::DType;
use crate::elementwise::{self as ops, Elementwise};
use crate::expr::{Node, Step};
use crate::simd::{MAX_LANES, Vector, prefetch, with_vector};
use core::mem::MaybeUninit;
use core::ptr::slice_from_raw_parts_mut;

/// The most links of a chain.
const MAX_LINKS: usize = 16;
/// The most vectors that pass down the links together.
const GROUP: usize = 8;
/// Shorter rows are not worth a walk down the links.
const MIN_COLS: usize = 24;

/// Rows shorter than this run as one, with the operands that repeat for each row written out.
const JOINED_COLS: usize = 256;
/// The floats of a group on any level.
const GROUP_FLOATS: usize = GROUP * MAX_LANES;

/// What a link does to the running value, with its operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Op {
    Take,
    Add,
    Sub,
    SubFrom,
    Mul,
    Div,
    Min,
    Max,
    Relu,
    Abs,
    Neg,
}

/// Each elementwise op's link when the running value is its first argument, and when it is the second.
static OPS: [(&Elementwise, Op, Option<Op>); 10] = [
    (&ops::ADD, Op::Add, Some(Op::Add)),
    (&ops::MUL, Op::Mul, Some(Op::Mul)),
    (&ops::RELU, Op::Relu, None),
    (&ops::SUB, Op::Sub, Some(Op::SubFrom)),
    (&ops::DIV, Op::Div, None),
    (&ops::EXACT_DIV, Op::Div, None),
    (&ops::MINIMUM, Op::Min, None),
    (&ops::MAXIMUM, Op::Max, None),
    (&ops::ABS, Op::Abs, None),
    (&ops::NEG, Op::Neg, None),
];

/// An epilogue as ops on a running value, each with the leaf node that is its operand.
#[derive(Clone, Copy)]
pub(super) struct Chain {
    links: [(Op, u8); MAX_LINKS],
    len: usize,
}

/// A link with its operand in a tile: rows `pitch` apart, or one value for each row.
#[derive(Clone, Copy)]
struct Link {
    op: Op,
    values: *const f32,
    pitch: isize,
    /// Where the current row's first operand is. Masks on the column and on the place within a
    /// period give the distance from there; both are 0 for one value.
    row: *const f32,
    mask: usize,
    phase_mask: usize,
}

impl Chain {
    pub fn of(nodes: &[Node]) -> Option<Self> {
        let is_leaf = |node: u8| {
            matches!(
                nodes.get(usize::from(node)),
                Some(Node { step: Step::Load(_) | Step::Constant(_) | Step::Result, .. })
            )
        };
        let (mut chain, mut running) = (Self { links: [(Op::Take, 0); _], len: 1 }, None);
        for (i, node) in nodes.iter().enumerate() {
            match node.step {
                _ if node.dtype != DType::F32 => return None,
                Step::Apply(op, [a, b, _]) => {
                    if running.is_none() {
                        chain.links[0].1 = Some(a).filter(|&a| is_leaf(a))?;
                    }
                    let (value, &(_, first, second)) =
                        (running.unwrap_or(a), OPS.iter().find(|known| known.0 == op)?);
                    *chain.links.get_mut(chain.len)? = match () {
                        () if a == value && (op.arity == 1 || is_leaf(b)) => (first, b),
                        () if b == value && is_leaf(a) => (second?, a),
                        () => return None,
                    };
                    (chain.len, running) = (chain.len + 1, Some(i as u8));
                }
                _ if is_leaf(i as u8) => {}
                _ => return None,
            }
        }
        (usize::from(running.unwrap_or(0)) + 1 == nodes.len()).then_some(chain)
    }

    /// Each op, with the node that is its operand.
    #[inline]
    pub fn links(&self) -> impl Iterator<Item = (Op, u8)> {
        self.links.iter().take(self.len).copied()
    }

    /// Writes each link with its operand in a tile, and those of `affine`. Returns how many there are.
    #[inline(always)]
    unsafe fn bind(
        &self,
        job: &Job<'_>,
        tile: &Tile,
        results: &View2d,
        affine: Option<&[f32; 3]>,
        links: *mut Link,
    ) -> Option<usize> {
        let mut len = 0;
        let mut push = |op, values, [pitch, across]: [isize; 2]| {
            let mask = (across as usize).wrapping_neg();
            links.add(len).write(Link { op, values, pitch, row: values, mask, phase_mask: 0 });
            len += 1;
        };
        for (op, node) in self.links() {
            let step = job.command.epilogue.get(usize::from(node)).map(|node| &node.step);
            let view = match step {
                _ if matches!(op, Op::Relu | Op::Abs | Op::Neg) => View2d::repeating(&0),
                Some(Step::Load(operand)) => job.view((*operand).into(), tile),
                Some(Step::Constant(bits)) => View2d::repeating(bits),
                _ if affine.is_some() && op != Op::Take => return None,
                _ => *results,
            };
            if !matches!(view.strides[1], 0 | 1) {
                return None;
            }
            push(op, view.address().cast_const().cast(), view.strides);
            if let (Op::Take, Some(Step::Result), Some([centre, scale, shift])) = (op, step, affine) {
                let terms = [(Op::Sub, centre, 0.0), (Op::Mul, scale, 1.0), (Op::Add, shift, 0.0)];
                for (op, term, neutral) in terms {
                    if *term != neutral {
                        push(op, term, [0, 0]);
                    }
                }
            }
        }
        Some(len)
    }

    /// Stores the chain's values in a tile, unless some operand's rows do not suit it.
    ///
    /// With `affine` terms, the results are first taken to `(x - terms[0]) * terms[1] + terms[2]`.
    /// `room` is aligned for vectors, and is written only if the chain runs.
    pub unsafe fn run(
        &self,
        job: &Job<'_>,
        tile: &Tile,
        results: &View2d,
        affine: Option<&[f32; 3]>,
        non_temporal: bool,
        room: *mut [f32],
    ) -> bool {
        let mut links = MaybeUninit::<[Link; MAX_LINKS + 3]>::uninit();
        let (links, to) = (links.as_mut_ptr().cast::<Link>(), job.view(0, tile));
        let Some(len) = self.bind(job, tile, results, affine, links) else { return false };
        // The room holds a group for each link, and then the periods.
        let Some(spare) = room.len().checked_sub(len * GROUP_FLOATS) else { return false };
        if to.strides[1] != 1 || tile.len() < MIN_COLS {
            return false;
        }
        let (links, repeated) = (core::slice::from_raw_parts_mut(links, len), room.cast::<f32>());
        let periods =
            slice_from_raw_parts_mut(repeated.add(len * GROUP_FLOATS).cast(), spare / PERIOD_FLOATS);
        let period = (to.strides[0] == tile.cols as isize).then(|| join_rows(links, tile, periods)).flatten();
        let (rows, cols) = if period.is_some() { (1, tile.len()) } else { (tile.rows, tile.cols) };
        if cols < MIN_COLS {
            return false;
        }
        // A softmax's or a norm's next row arrives while this one is stored.
        let ahead = if affine.is_some() { cols } else { 512 };
        let sizes = [rows, cols, period.unwrap_or(usize::MAX)];
        with_vector!(job.level, run::<V>(links, repeated.cast(), to, sizes, ahead, non_temporal));
        true
    }
}

/// Room for an operand of one period and one group.
const PERIOD_FLOATS: usize = JOINED_COLS + GROUP_FLOATS;

/// Lets the links run through a tile's rows as one, if they can, and returns their period.
unsafe fn join_rows(links: &mut [Link], tile: &Tile, periods: *mut [[f32; PERIOD_FLOATS]]) -> Option<usize> {
    let repeats = |link: &Link| link.pitch == 0 && link.mask != 0;
    let follows = |link: &Link| link.pitch as usize == tile.cols & link.mask;
    let room = if tile.cols < JOINED_COLS && tile.rows >= 8 { periods.len().min(4) } else { 0 };
    if !links.iter().all(|link| repeats(link) || follows(link))
        || links.iter().filter(|link| repeats(link)).count() > room
    {
        return None;
    }
    let (period, mut next) = (div_up(GROUP_FLOATS, tile.cols) * tile.cols, periods.cast::<f32>());
    for link in links.iter_mut().filter(|link| repeats(link)) {
        for start in (0..period + GROUP_FLOATS).step_by(tile.cols.max(1)) {
            next.add(start)
                .copy_from_nonoverlapping(link.values, tile.cols.min(period + GROUP_FLOATS - start));
        }
        (link.values, link.mask, link.phase_mask) = (next, 0, usize::MAX);
        next = next.add(PERIOD_FLOATS);
    }
    Some(period)
}

/// How far a row is done: the column, and its place within the period.
type Place = (usize, usize);

/// The values of `N` vectors from a place, with the operands that `load` gives.
#[inline(always)]
unsafe fn values<V: Vector, const N: usize>(
    links: &[Link],
    (col, phase): Place,
    load: impl Fn(*const f32) -> V,
) -> [V; N] {
    let mut values = [V::zero(); N];
    for link in links {
        let from = link.row.add(col & link.mask | phase & link.phase_mask);
        macro_rules! each {
            (|$x:pat_param, $y:pat_param| $value:expr) => {
                for i in 0..N {
                    let ($x, $y) = (values[i], load(from.add(i * V::LANES)));
                    values[i] = $value;
                }
            };
        }
        match link.op {
            Op::Take => each!(|_, y| y),
            Op::Add => each!(|x, y| x + y),
            Op::Sub => each!(|x, y| x - y),
            Op::SubFrom => each!(|x, y| y - x),
            Op::Mul => each!(|x, y| x * y),
            Op::Div => each!(|x, y| x / y),
            Op::Min => each!(|x, y| x.min_or_nan(y)),
            Op::Max => each!(|x, y| x.max_or_nan(y)),
            Op::Relu => each!(|x, _| V::zero().max(x)),
            Op::Abs => each!(|x, _| x.abs()),
            Op::Neg => each!(|x, _| x.negated()),
        }
    }
    values
}

/// Stores as many groups of `N` vectors as fit from a place, and returns the one after them.
#[inline(always)]
unsafe fn groups<V: Vector, const N: usize>(
    links: &[Link],
    out: *mut f32,
    (mut col, mut phase): Place,
    [cols, period]: [usize; 2],
    ahead: *const f32,
    non_temporal: bool,
) -> Place {
    while col + N * V::LANES <= cols {
        for line in 0..N * V::LANES / 16 {
            prefetch(ahead.wrapping_add(col + 16 * line));
        }
        let values = values::<V, N>(
            links,
            (col, phase),
            #[inline(always)]
            |from| V::load(from),
        );
        if non_temporal {
            for i in 0..N {
                values[i].store_non_temporal(out.add(col + i * V::LANES));
            }
        } else {
            for i in 0..N {
                values[i].store(out.add(col + i * V::LANES));
            }
        }
        (col, phase) = (col + N * V::LANES, phase + N * V::LANES);
        phase -= if phase >= period { period } else { 0 };
    }
    (col, phase)
}

#[inline(always)]
unsafe fn run<V: Vector>(
    links: &mut [Link],
    repeated: *mut [V; GROUP],
    to: View2d,
    [rows, cols, period]: [usize; 3],
    ahead: usize,
    non_temporal: bool,
) {
    for row in 0..rows {
        for k in 0..links.len() {
            let (link, group) = (&mut links[k], repeated.add(k));
            let from = link.values.offset(row as isize * link.pitch);
            if link.mask | link.phase_mask != 0 {
                link.row = from;
            } else if row == 0 || link.pitch != 0 {
                group.write([V::splat(*from); GROUP]);
                link.row = group.cast();
            }
        }
        let out = to.base.cast::<f32>().cast_mut().offset(to.offset(row, 0));
        let non_temporal = non_temporal && out.addr().is_multiple_of(size_of::<V>());
        let ahead = links.first().map_or(out.cast_const(), |link| link.row.wrapping_add(ahead));
        let place = groups::<V, GROUP>(links, out, (0, 0), [cols, period], ahead, non_temporal);
        let place = groups::<V, { GROUP / 2 }>(links, out, place, [cols, period], ahead, non_temporal);
        let (col, phase) = groups::<V, 1>(links, out, place, [cols, period], ahead, non_temporal);
        if col < cols {
            let [rest] = values::<V, 1>(
                links,
                (col, phase),
                #[inline(always)]
                |from| V::load_first(from, cols - col),
            );
            rest.store_first(out.add(col), cols - col);
        }
    }
}
