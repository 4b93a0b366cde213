//! What a user's backend sees of a command.

use crate::command::{self, OpKind, Pairing, Pooling};
use crate::{DType, Layout, expr};
use core::fmt;

/// One checked unit of work, which has a *kind*, *operands* and *steps*.
///
/// For each element of the destination, the steps are evaluated in order, and the last one's value is stored. A plain
/// matmul has the one step [`Result`](StepKind::Result). Fused with a bias and a ReLU, it goes on with a
/// [`Load`](StepKind::Load), and an [`Apply`](StepKind::Apply) each of `add` and `relu`.
#[repr(transparent)]
pub struct Command(command::Command);

/// What a command computes. Ops of other kinds are not offered to a backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u32)] // The numbers are those of the C API.
pub enum CommandKind {
    /// No inputs: the steps alone. Elementwise ops, casts, copies and fills. A loaded operand may be the destination's very view.
    Map = 1,
    /// Inputs `[..., M, K]` and `[..., K, N]`, with the batch axes broadcast already; the destination is `[..., M, N]`. `K` may be 0.
    Matmul = 2,
    /// Inputs `[N, C, H, W]` and `[O, C / groups, KH, KW]`; the destination is `[N, O, H', W']`. A bias is in the steps.
    /// Both inputs are floats, or both are integers.
    Conv2d = 3,
    /// Input `[N, C, H, W]`; the destination is `[N, C, H', W']`.
    MaxPool = 4,
    /// Likewise. A mean of i8 or u8 is rounded, with halves away from zero. On bare metal, one that counts its padding is
    /// not offered if `ceil_mode` makes a window overhang; when hosted, it comes in parts that do not.
    AveragePool = 5,
    /// A matmul whose inputs are each i8 or u8, and are taken less the zero points of [`Command::levels`]. Sums are i32.
    QuantizedMatmul = 6,
    /// Likewise a convolution, whose padding adds nothing.
    QuantizedConv2d = 7,
    /// Two inputs of the destination's shape, both i8 or both u8; either may be its very view. The result is the i32 sum
    /// of their terms, each `requantize((x - zero_point) << 20, multiplier, shift)` with the numbers of [`Command::levels`].
    QuantizedAdd = 8,
    /// Likewise the first term less the second.
    QuantizedSub = 9,
    /// Likewise the product of the inputs less their zero points.
    QuantizedMul = 10,
}

/// The parameters of a convolution or a pool. Each pair is `[vertical, horizontal]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// The taps of the window.
    pub size: [u32; 2],
    /// The distance between windows.
    pub stride: [u32; 2],
    /// The distance between taps.
    pub dilation: [u32; 2],
    /// The padding above and to the left; the destination's shape implies the rest.
    pub padding: [u32; 2],
    /// A convolution's groups; 0 for a pool.
    pub groups: u32,
    /// Whether an average counts the padding as zeros.
    pub count_padding: bool,
}

/// The numbers of a quantized command's two inputs; 0 where its kind has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InputLevels {
    /// What each input is taken less.
    pub zero_points: [i32; 2],
    /// The factors of a sum's or a difference's terms.
    pub multipliers: [i32; 2],
    /// The shifts that go with those.
    pub shifts: [i32; 2],
}

/// One value for each element. It is rounded or wrapped to its type before a later step uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// How it gets its value.
    pub kind: StepKind,
    /// The value's type.
    pub dtype: DType,
}

/// How a [`Step`] gets its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepKind {
    /// What the command's kind computed for this element.
    Result,
    /// The element of the operand at this index.
    Load(usize),
    /// These bits, as an f32 for the float types, and else as an i32 or u32.
    Constant(u32),
    /// The earlier step at this index, converted as by [`Tensor::cast`](crate::api::Tensor::cast).
    Cast(usize),
    /// The elementwise op of this name, such as `add` or `relu`, on these earlier steps. An op with fewer than three
    /// arguments repeats its last.
    ///
    /// Names and arguments are those of the methods of a tensor, with the exceptions that `tensor.h` lists under
    /// "Commands for your own backend". Later versions may add names, so accept only those that you know.
    Apply(&'static str, [usize; 3]),
    /// `offset_bytes` plus the sum of index times stride, of the operand at this index.
    Position(usize),
}

#[inline(always)]
fn kind_of(kind: &OpKind) -> Option<CommandKind> {
    Some(match kind {
        OpKind::Map => CommandKind::Map,
        OpKind::Matmul(None) => CommandKind::Matmul,
        OpKind::Conv2d(window, ..) if window.upsampling.repeats() => return None,
        OpKind::Conv2d(.., None) => CommandKind::Conv2d,
        OpKind::Matmul(_) => CommandKind::QuantizedMatmul,
        OpKind::Conv2d(..) => CommandKind::QuantizedConv2d,
        OpKind::QuantizedPair(Pairing::Add, _) => CommandKind::QuantizedAdd,
        OpKind::QuantizedPair(Pairing::Sub, _) => CommandKind::QuantizedSub,
        OpKind::QuantizedPair(Pairing::Mul, _) => CommandKind::QuantizedMul,
        OpKind::Pool(_, Pooling::Max) => CommandKind::MaxPool,
        OpKind::Pool(_, Pooling::Average { .. }) => CommandKind::AveragePool,
        _ => return None,
    })
}

impl Command {
    #[inline(always)]
    pub(super) fn is_offered(command: &command::Command) -> bool {
        kind_of(&command.kind).is_some()
    }

    /// The view of a command that [is offered](Self::is_offered).
    #[inline(always)]
    pub(super) fn of(command: &command::Command) -> &Self {
        // SAFETY: the struct is transparent.
        unsafe { &*core::ptr::from_ref(command).cast() }
    }

    /// What it computes.
    #[inline]
    pub fn kind(&self) -> CommandKind {
        kind_of(&self.0.kind).unwrap_or_else(|| unreachable!())
    }

    /// Where each operand's elements lie in its buffer. Strides may be negative or 0.
    ///
    /// The first is the destination, which is never empty. The kind's inputs follow, and then the tensors that
    /// steps load, broadcast to the destination's shape.
    #[inline]
    pub fn operands(&self) -> impl ExactSizeIterator<Item = &Layout> + Clone {
        self.0.operands.iter().map(|operand| &operand.layout)
    }

    /// The steps in the order of evaluation; there is at least one.
    #[inline]
    pub fn steps(&self) -> impl ExactSizeIterator<Item = Step> + Clone {
        self.0.epilogue.iter().map(|node| {
            let kind = match node.step {
                expr::Step::Result => StepKind::Result,
                expr::Step::Load(operand) => StepKind::Load(operand.into()),
                expr::Step::Constant(bits) => StepKind::Constant(bits),
                expr::Step::Cast(from) => StepKind::Cast(from.into()),
                expr::Step::Apply(op, [a, b, c]) => StepKind::Apply(op.name, [a.into(), b.into(), c.into()]),
                expr::Step::Position(operand) => StepKind::Position(operand.into()),
            };
            Step { kind, dtype: node.dtype }
        })
    }

    /// The window of a convolution or a pool.
    #[inline]
    pub fn window(&self) -> Option<Window> {
        let (window, groups, count_padding) = match &self.0.kind {
            OpKind::Conv2d(window, groups, ..) => (window, *groups, false),
            OpKind::Pool(window, pooling) => {
                (window, 0, *pooling == Pooling::Average { count_padding: true })
            }
            _ => return None,
        };
        let command::Window { size, stride, dilation, padding, .. } = *window;
        Some(Window { size, stride, dilation, padding, groups, count_padding })
    }

    /// The zero points and factors of a quantized command's inputs.
    #[inline]
    pub fn levels(&self) -> InputLevels {
        match self.0.kind {
            OpKind::QuantizedPair(_, terms) => InputLevels {
                zero_points: terms.map(|term| term.zero_point.into()),
                multipliers: terms.map(|term| term.multiplier),
                shifts: terms.map(|term| term.shift.into()),
            },
            _ => InputLevels { zero_points: self.0.zero_points(), multipliers: [0; 2], shifts: [0; 2] },
        }
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("kind", &self.kind())
            .field("operands", &fmt::from_fn(|f| f.debug_list().entries(self.operands()).finish()))
            .field("steps", &fmt::from_fn(|f| f.debug_list().entries(self.steps()).finish()))
            .field("window", &self.window())
            .field("levels", &self.levels())
            .finish()
    }
}
