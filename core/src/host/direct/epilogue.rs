//! The epilogues that sums of products run themselves, with the evaluator's bits: a bias, then a ReLU or a lower bound,
//! then an upper bound, each optional. After nine products, the evaluator would cost several times as much as they do.

use super::nest::address;
use super::parts::Output;
use crate::expr::{Node, Step};
use crate::host::job::Job;
use crate::{DType, Layout};

/// Each is infinite if there is none. No sum is -0, and no bound -0 or NaN, so a plain comparison serves.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub low: f32,
    pub high: f32,
}

impl Bounds {
    pub const NONE: Self = Self { low: f32::NEG_INFINITY, high: f32::INFINITY };
}

#[derive(Clone, Copy)]
pub(super) struct Epilogue {
    pub output: Output,
    /// The operand to add.
    pub bias: Option<u8>,
    pub bounds: Bounds,
    /// How many nodes these are, if the others are to run in place.
    pub cut: Option<u8>,
}

impl Epilogue {
    /// What a kernel does of a command's epilogue: all, the most that leaves the rest to run in place, or nothing.
    #[inline(never)]
    pub fn of(job: &Job<'_>) -> Self {
        let (mut nodes, mut cut): (&[Node], _) = (&job.command.epilogue, None);
        loop {
            if let Some(epilogue) = Self::parse(job, nodes) {
                return Self { cut, ..epilogue };
            }
            let Some(count) = job.fused.and_then(|fused| (fused.cut)(job, 4, nodes.len())) else {
                return Self {
                    output: Output::Buffered(DType::F32),
                    bias: None,
                    bounds: Bounds::NONE,
                    cut: None,
                };
            };
            (nodes, cut) = (nodes.get(..count).unwrap_or_default(), Some(count as u8));
        }
    }

    /// Runs what follows the cut, once every result is stored.
    #[inline(always)]
    pub unsafe fn finish(&self, job: &Job<'_>) {
        if let (Some(cut), Some(fused)) = (self.cut, job.fused) {
            (fused.finish_in_place)(job, cut.into());
        }
    }

    #[inline(always)]
    fn parse(job: &Job<'_>, nodes: &[Node]) -> Option<Self> {
        let dtype = job.layout(0).dtype;
        let mut all = Self { output: Output::Stored, bias: None, bounds: Bounds::NONE, cut: None };
        // The node that has the running value, and how many of the three steps are past.
        let (mut value, mut past) = (usize::MAX, 0);
        for (i, node) in nodes.iter().enumerate() {
            let (op, [a, b, _]) = match node.step {
                _ if node.dtype != dtype || dtype.size_bytes() != 4 => return None,
                Step::Load(_) | Step::Constant(_) => continue,
                Step::Result if value == usize::MAX => {
                    value = i;
                    continue;
                }
                Step::Apply(op, args) if dtype == DType::F32 => (op, args),
                _ => return None,
            };
            let (a, b) = (usize::from(a), usize::from(b));
            let other = nodes
                .get(if a == value {
                    b
                } else if b == value {
                    a
                } else {
                    return None;
                })?
                .step;
            // By name, since an op's address would link its loops.
            let kind = ["add", "relu", "maximum", "minimum"].iter().position(|name| *name == op.name)?;
            match (kind, other) {
                // A result may be computed twice, so it must not replace its own bias.
                (0, Step::Load(bias))
                    if past == 0
                        && job.layout(bias.into()).dtype == dtype
                        && address(job, bias.into()) != address(job, 0) =>
                {
                    (all.bias, past) = (Some(bias), 1);
                }
                (1, _) if past < 2 => (all.bounds.low, past) = (0.0, 2),
                (2 | 3, Step::Constant(bits))
                    if past < kind && bits != 1 << 31 && !f32::from_bits(bits).is_nan() =>
                {
                    *if kind == 2 { &mut all.bounds.low } else { &mut all.bounds.high } =
                        f32::from_bits(bits);
                    past = kind;
                }
                _ => return None,
            }
            value = i;
        }
        (value.wrapping_add(1) == nodes.len()).then_some(all)
    }

    /// The address of the bias's first element, and its layout. Without one, it is a zero with no axes.
    #[inline(never)]
    pub fn bias<'a>(&self, job: &'a Job<'_>) -> (usize, &'a Layout) {
        let operand = self.bias.map_or(usize::MAX, usize::from);
        (if self.bias.is_some() { address(job, operand) } else { no_bias() }, job.layout(operand))
    }
}

/// The address of a zero.
#[inline]
pub(super) fn no_bias() -> usize {
    static ZERO: f32 = 0.0;
    (&raw const ZERO).expose_provenance()
}
