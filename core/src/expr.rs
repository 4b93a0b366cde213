//! Expressions: chains of elementwise steps that an op kind evaluates once for each element.

use crate::elementwise::Elementwise;
use crate::{DType, Result, ensure};

pub use crate::capacities::MAX_NODES;

/// How a [`Node`] gets its value. A `u8` names an operand of the command, or an earlier node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// The element of this operand at the current index.
    Load(u8),
    /// `offset_bytes + sum(index[k] * strides[k])` of this operand, modulo 2^32. The operand is a
    /// [position](crate::command::Operand::position), with no memory behind it; the node is u32.
    Position(u8),
    /// The bits of a value in the node's [`Lane`](crate::Lane), exact in the node's type.
    Constant(u32),
    /// What the op kind computed for this element, rounded (or wrapped) to the node's type.
    Result,
    /// This node, converted. Floats round to nearest even. To an integer type, values are
    /// truncated toward zero and saturate, and NaN is 0. To bool, all but zero is true.
    Cast(u8),
    /// An elementwise op on these nodes (unused ones repeat the last), computed in the lane of
    /// the last and then rounded (floats) or wrapped (integers) to the node's type.
    Apply(&'static Elementwise, [u8; 3]),
}

/// One value in an expression. Since each is rounded to its own type, fusing changes no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// The value's type; it always has a [`Lane`](crate::Lane).
    pub dtype: DType,
    /// How the value is made.
    pub step: Step,
}

/// Nodes in the order of evaluation; the last is the expression's value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Expr(heapless::Vec<Node, MAX_NODES, u8>);

impl Expr {
    /// An expression without nodes.
    #[inline]
    pub const fn new() -> Self {
        Self(heapless::Vec::new())
    }

    /// Makes this a copy of `nodes`, in place.
    pub(crate) fn assign(&mut self, nodes: &[Node]) {
        self.0.clear();
        let _ = self.0.extend_from_slice(nodes);
    }

    /// Appends a node and returns its index.
    #[inline(always)]
    pub fn push(&mut self, dtype: DType, step: Step) -> Result<u8> {
        let index = self.push_if_room(dtype, step);
        ensure!(index < MAX_NODES, Limit, "an expression has at most {} nodes", MAX_NODES);
        Ok(index as u8)
    }

    /// Returns how many nodes there were. Unlike a `Result`, that and the arguments fit in firmware's registers.
    #[inline]
    fn push_if_room(&mut self, dtype: DType, step: Step) -> usize {
        let index = self.0.len();
        let _ = self.0.push(Node { dtype, step });
        index
    }

    /// Appends `op` applied to one, two or three earlier nodes.
    #[inline(always)]
    pub fn apply(&mut self, dtype: DType, op: &'static Elementwise, args: &[u8]) -> Result<u8> {
        let args = match *args {
            [] => [0; 3],
            [a] => [a; 3],
            [a, b] => [a, b, b],
            [a, b, c, ..] => [a, b, c],
        };
        self.push(dtype, Step::Apply(op, args))
    }
}

impl core::ops::Deref for Expr {
    type Target = [Node];
    #[inline]
    fn deref(&self) -> &[Node] {
        &self.0
    }
}
