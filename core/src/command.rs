//! Commands: what an op asks a backend to compute, once it is checked and its shapes are known.

use crate::expr::Expr;
use crate::fourier::Fourier;
use crate::host::HostKernel;
use crate::memory::IfHosted;
use crate::resampling::Resampling;
use crate::sampling::{Places, Sampling};
use crate::yuv::Yuv;
use crate::{DType, Layout, MAX_RANK, Result, Shape, ensure};

pub use crate::capacities::{MAX_KERNEL_ARGS, MAX_OPERANDS};

/// What a kernel, an op or a map does with a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Access {
    /// Only reads them.
    Read = 1,
    /// Writes every element of the view, and reads none.
    Write = 2,
    /// Reads them, or writes only some.
    ReadWrite = 3,
}

impl Access {
    /// Whether the old contents matter.
    #[inline]
    pub fn reads(self) -> bool {
        self != Self::Write
    }

    /// Whether the contents change.
    #[inline]
    pub fn writes(self) -> bool {
        self != Self::Read
    }
}

/// One view that a command reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    /// Where its elements lie in its buffer. Any strides can occur: negative, zero, unaligned to
    /// a vector. A view that is written never overlaps itself.
    pub layout: Layout,
    /// What the command does with it.
    pub access: Access,
    /// The contents never change, so a recorded command may keep a packed form of them. On a
    /// destination: a recording is folding the command, so it may build programs for these shapes.
    pub constant: bool,
    /// The engine's index of the storage, a number from [`Operand::ARENA`] on, or [`Operand::NO_STORAGE`].
    pub(crate) storage: u32,
}

impl Operand {
    pub(crate) const NO_STORAGE: u32 = u32::MAX;
    /// The operand lies in its recording's arena. The numbers above this also name its writer.
    pub(crate) const ARENA: u32 = 1 << 31;

    #[inline]
    pub(crate) fn has_storage(&self) -> bool {
        self.storage < Self::ARENA
    }

    pub(crate) fn is_in_arena(&self) -> bool {
        (Self::ARENA..Self::NO_STORAGE).contains(&self.storage)
    }

    /// The same access in the arena, where the launch `writer` left bytes that it reads or keeps.
    pub(crate) fn in_arena(&self, layout: Layout, writer: Option<u32>) -> Self {
        Self { layout, storage: Self::ARENA + writer.map_or(0, |writer| writer + 1), ..*self }
    }

    /// What [`in_arena`](Self::in_arena) was given.
    pub(crate) fn arena_writer(&self) -> Option<u32> {
        self.storage.checked_sub(Self::ARENA + 1).filter(|_| self.is_in_arena())
    }

    /// Whether it has elements in a storage, so that coherence applies.
    #[inline]
    pub(crate) fn is_tracked(&self) -> bool {
        self.has_storage() && !self.layout.is_empty()
    }

    #[inline]
    pub(crate) fn is_tracked_write(&self) -> bool {
        self.access.writes() && self.is_tracked()
    }

    /// Whether both name the same element at every index.
    pub(crate) fn is_same_view(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.layout, &other.layout);
        (self.storage, ours.dtype, ours.offset_bytes, ours.rank())
            == (other.storage, theirs.dtype, theirs.offset_bytes, theirs.rank())
            && ours.axes().zip(theirs.axes()).all(|(a, b)| a.0 == b.0 && (a.0 == 1 || a.1 == b.1))
    }

    /// An operand with no storage of the engine's, for driving a backend directly.
    pub fn detached(layout: Layout, access: Access) -> Self {
        Self { layout, access, constant: false, storage: Self::NO_STORAGE }
    }

    /// An operand for [`Step::Position`](crate::expr::Step::Position). Its layout is of type u8,
    /// so that views of it move `offset_bytes` by one for each element.
    pub fn position(layout: Layout) -> Self {
        debug_assert_eq!(layout.dtype, DType::U8);
        Self { constant: true, ..Self::detached(layout, Access::Read) }
    }

    /// The same storage under another layout, which the caller has derived from this one.
    #[inline]
    pub fn with(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }
}

/// How [`OpKind::Reduce`] combines values. Floats accumulate in f32, integers wrap in their lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The sum; 0 of no values. A mean is this with a division in the epilogue.
    Sum,
    /// The product; 1 of no values.
    Product,
    /// The least value, or NaN if there is one. There is at least one value, here and below.
    Min,
    /// The greatest value, or NaN if there is one.
    Max,
    /// The row-major index among the reduced axes, as i32, of the first NaN, else the first least value.
    ArgMin,
    /// Likewise, of the first greatest value.
    ArgMax,
    /// The sum of squared distances from the mean, computed stably; floats only, 0 of no values.
    SquaredDeviations,
}

/// What [`OpKind::Row`] computes along the last axis. All but the last two take floats only.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowOp {
    /// `exp(x - max) / sum(exp(x - max))`.
    Softmax,
    /// `x - max - log(sum(exp(x - max)))`.
    LogSoftmax,
    /// `(x - mean) / sqrt(variance + epsilon)`; scale and bias are in the epilogue.
    LayerNorm(f32),
    /// `x / sqrt(mean(x * x) + epsilon)`.
    RmsNorm(f32),
    /// The inclusive running sum.
    CumSum,
    /// `quantized_softmax` of i8 or u8, where a level is this many halvings, with 19 bits after the point. Only
    /// firmware issues it; a hosted program has two reductions and a map, which OpenCL runs too.
    SoftmaxOfLevels(u32),
}

/// How a window moves over the last two axes; each pair is `[vertical, horizontal]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The taps of the window.
    pub size: [u32; 2],
    /// The distance between windows.
    pub stride: [u32; 2],
    /// The distance between taps.
    pub dilation: [u32; 2],
    /// The padding above and to the left; the destination's shape implies the rest.
    pub padding: [u32; 2],
    /// Only a recording sets it, for a convolution of one group.
    pub upsampling: Upsampling,
}

/// How often each pixel of an input repeats, down and across, in the image that a [`Window`] moves over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Upsampling(IfHosted<[u8; 2]>);

impl Upsampling {
    /// Each pixel is there once.
    pub const NONE: Self = Self(IfHosted::new(None));

    /// On bare metal it is always [`NONE`](Self::NONE).
    pub fn by(factors: [u8; 2]) -> Self {
        Self(IfHosted::new(Some(factors)))
    }

    /// Whether any pixel repeats.
    #[inline(always)]
    pub fn repeats(self) -> bool {
        self.0.get().is_some_and(|[down, across]| down > 1 || across > 1)
    }

    /// Each is at least 1.
    #[inline]
    pub fn factors(self) -> [usize; 2] {
        self.0.get().map_or([1; 2], |factors| factors.map(|factor| factor.max(1).into()))
    }
}

/// Which algorithms may compute a [`OpKind::Conv2d`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithms {
    /// Winograd's too, which rounds more and spreads a NaN.
    Any,
    /// Only those that add up each output's own products.
    Plain,
}

/// The zero points of a matmul's or a convolution's two inputs, as the bits of their types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ZeroPoints(pub [u8; 2]);

/// How [`OpKind::QuantizedPair`] combines its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pairing {
    /// The sum of the scaled terms.
    Add,
    /// The first scaled term less the second.
    Sub,
    /// The product of the levels less their zero points, which are not scaled.
    Mul,
}

/// One input of [`OpKind::QuantizedPair`]. Scaled, it is `requantize((x - zero_point) << SPARE_BITS, multiplier, shift)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    /// From 0 to 2^31 - 1.
    pub multiplier: i32,
    /// From -31 to 0. It is 0 only beside a multiplier of 0 or 2^30, and in a sum one term at least has the latter.
    pub shift: i8,
    /// The input's.
    pub zero_point: i16,
}

impl Term {
    /// The bits that a scaled term has below a step of its input.
    pub const SPARE_BITS: i32 = 20;
}

/// How [`OpKind::Pool`] combines a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pooling {
    /// The greatest tap inside the input, or NaN if there is one; the lane's lowest value (minus
    /// infinity) if none is inside. Any type with a lane.
    Max,
    /// The mean of the taps inside the input, of floats or bytes. With padding counted, it is the sum
    /// divided by the window's size. A mean of bytes is rounded, with halves away from zero.
    Average {
        /// Whether taps in the padding count as zeros.
        count_padding: bool,
    },
    /// A mean that counts its padding, where the last window down and across has this many taps past the padded
    /// image, which do not count. Only firmware issues it, and only to the host; a hosted program has a command for each.
    OverhangingAverage([u32; 2]),
}

/// What [`OpKind::Pad`] puts outside the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Border {
    /// A value, as the bits of the input's lane.
    Constant(u32),
    /// The nearest element.
    Edge,
    /// The mirror image, without repeating the edge. The padding is less than the axis' size.
    Reflect,
}

/// How a scatter combines a value with what is in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Combine {
    /// The sum; integers wrap.
    Add,
    /// The product; integers wrap.
    Multiply,
    /// The lesser, or NaN if either is.
    Minimum,
    /// The greater, or NaN if either is.
    Maximum,
}

/// How a resize samples. Neither way antialiases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// Source index `floor(i * in / out)`, in exact integers.
    Nearest,
    /// Half-pixel centres (`align_corners=False`), clamped at the edges, and computed in f32.
    Bilinear,
}

/// How [`OpKind::Attention`] makes its scores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// The factor of the dot products.
    pub scale: f32,
    /// Whether query `i` sees only the keys up to `i + S - L`.
    pub causal: bool,
    /// Whether there is a mask.
    pub masked: bool,
}

/// What the four numbers of a box are. Either axis may be the first of each pair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BoxFormat {
    /// Two opposite corners, in either order.
    #[default]
    Corners,
    /// The centre, and then the size. A box with a negative size is empty.
    CenterSize,
}

/// Which boxes [`OpKind::Suppress`] keeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Suppression {
    /// A box is dropped if its IoU with a kept one is above this, which is from 0 to 1.
    pub iou_threshold: f32,
    /// Only a box that scores above this counts.
    pub score_threshold: f32,
    /// That of the boxes.
    pub format: BoxFormat,
    /// Whether there are classes.
    pub by_class: bool,
}

/// One argument of a custom kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelArg {
    /// The buffer of this operand.
    Buffer(u8),
    /// The shape, strides and offset of this operand, by value.
    Metadata(u8),
    /// The first `.1` of these bytes, by value.
    Scalar([u8; 16], u8),
    /// This many bytes of local memory.
    Local(u32),
}

/// A launch of a kernel that the user wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// What [`Backend::build_kernel`](crate::backend::Backend::build_kernel) returned.
    pub kernel: usize,
    /// How many of the three dimensions are in use.
    pub dimensions: u8,
    /// Work-items in each dimension; none is 0.
    pub global: [usize; 3],
    /// The work-group's size, or zeros to leave it to the driver.
    pub local: [usize; 3],
    /// The arguments, in order.
    pub args: heapless::Vec<KernelArg, MAX_KERNEL_ARGS, u8>,
}

/// The loop nest of a command, and what its first operands mean.
///
/// Operand 0 is the destination, which is never empty; the *inputs* named here follow it. Later
/// operands belong to the expressions. Those of the **prologue** have the command's `domain` as
/// their shape, and the prologue's value is what the op kind consumes. Those of the **epilogue**
/// have the destination's shape; its [`Step::Result`](crate::expr::Step::Result) is what the
/// op kind produced, and its value, of the destination's type, is stored.
///
/// No operand shares an element with the destination (they may interleave, as two columns of a
/// matrix do), with one exception: in `Map`, `Row` and `QuantizedPair`, an
/// operand may be the very same view.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "there is no heap to box a launch in")]
pub enum OpKind {
    /// No inputs: the epilogue alone, without a `Result`.
    Map,
    /// Input `x`, of the destination's shape; no expressions. A cast (by the rules of
    /// [`Step::Cast`](crate::expr::Step::Cast)) or copy in which a side has no lane: a 64-bit type,
    /// or a block type with f32, f16, bf16 or itself. Blocks run along the last axis.
    Convert,
    /// Prologue and epilogue. The domain is the destination's shape followed by the reduced axes
    /// (there may be none, and they may be empty).
    Reduce(Reduction),
    /// Prologue and epilogue. The domain is the destination's shape, of rank 1 or more.
    Row(RowOp),
    /// Prologue and epilogue. The domain is `[..., n]` and the destination `[..., k]`, with
    /// `k <= n`. The result is the i32 index of the j-th greatest value (or least, if the flag is
    /// false). NaN counts as greatest, and among equals the lower index comes first.
    TopK(bool),
    /// Inputs `boxes` `[..., n, 4]`, of floats, and perhaps `classes` `[..., n]`, of integers; a prologue, which gives
    /// the scores as floats, and an epilogue. The domain is `[..., n]`, where `n` may be 0, and the destination
    /// `[..., k]`. The result is the i32 index of the j-th box that is kept, or -1.
    Suppress(Suppression),
    /// Inputs `a` `[..., M, K]` and `b` `[..., K, N]`, and an epilogue; the destination is
    /// `[..., M, N]`. Batch axes are already broadcast, and `K` may be 0. Either both inputs are
    /// integers of one lane, and accumulate in it; or each is f32, f16 or bf16, and they
    /// accumulate in f32. Beside a float `a`, `b` may be a block type with its blocks along `K`.
    /// With zero points, each input is i8 or u8 and is taken less its own, and they accumulate in i32.
    Matmul(Option<ZeroPoints>),
    /// Inputs `x` `[N, C, H, W]` and `weight` `[O, C / groups, size...]`, and an epilogue; the
    /// destination is `[N, O, H', W']`. Each input is f32, f16 or bf16, or both are integers of one type,
    /// and accumulate in its lane. Padding adds nothing; `C` may be 0. Zero points are as in `Matmul`.
    Conv2d(Window, u32, Algorithms, Option<ZeroPoints>),
    /// Inputs `a` and `b`, both i8 or both u8 and of the destination's shape, and an epilogue. The result is i32.
    QuantizedPair(Pairing, [Term; 2]),
    /// Input `x` `[N, C, H, W]` and an epilogue; the destination is `[N, C, H', W']`.
    Pool(Window, Pooling),
    /// Inputs `x` and `index`, and an epilogue. `index` has the destination's shape and an integer
    /// lane, and `x` too has that shape except on this axis. The result at `i` is `x[i]` with the
    /// axis' coordinate replaced by `index[i]`, counted from the end if negative, and 0 if out of
    /// range. `x` has a lane, or is a block type (the result is f32) with blocks along its last
    /// axis, which is not this one.
    Gather(u8),
    /// Input `index` and a prologue, whose value has the destination's type; no epilogue. `index`
    /// has the domain's shape, and the destination too except on this axis. The value at `i` is
    /// stored at `i` with the axis' coordinate replaced as in `Gather`, or nowhere if out of range.
    /// With a `Combine`, each value in turn along the axis is combined with what is there, in the lane.
    Scatter(u8, Option<Combine>),
    /// Input `x` and an epilogue. The result at `i` is `x[i - before]`, or else the border.
    Pad([usize; MAX_RANK], Border),
    /// Input `x` `[..., H, W]`, not empty and of any type with a lane, and an epilogue; the
    /// destination is `[..., H', W']`.
    Resize(Resampling),
    /// Inputs `x` `[N, C, H, W]`, of integers or floats and with pixels in it, and floats that are its [`Places`];
    /// and an epilogue. The destination is `[B, C, H', W']`, and `N` is `B` or 1 unless boxes name their images.
    Sample(Sampling),
    /// Inputs `q` `[..., H, L, D]`, `k` `[..., G, S, D]`, `v` `[..., G, S, E]` and perhaps `mask` `[..., H, L, S]`,
    /// and an epilogue; the destination is `[..., H, L, E]`. Batch axes are already broadcast, `G` divides `H`, and
    /// `S` and `D` may be 0. Each input is f32, f16 or bf16; the mask may also be bool.
    Attention(Attention),
    /// `Matmul` of floats where `a` is one row, and the domain is its shape. The prologue's `Result` is that row's
    /// [`RowOp::RmsNorm`] with this epsilon, and its value is multiplied in the row's place. Only a hosted recording
    /// makes it, for a device that accepts it; the host does not.
    NormedMatmul(f32),
    /// Prologue and epilogue, of floats. The domain and the destination have the shapes that the
    /// [`Transform`](crate::fourier::Transform) gives. `n` may be 0, and is at most the length or the bins; zeros follow.
    Fourier(Fourier),
    /// A user's kernel. Every operand has its own access and may be empty; no expressions.
    Custom(Launch),
}

impl OpKind {
    /// Whether it is a gather from one table for all its results, given the layout of its first input.
    pub fn looks_up(&self, input: &Layout) -> bool {
        let Self::Gather(axis) = *self else { return false };
        input
            .axes()
            .enumerate()
            .all(|(other, (size, stride))| other == usize::from(axis) || size == 1 || stride == 0)
    }

    /// How many inputs follow the destination and belong to no expression.
    pub fn inputs(&self) -> usize {
        let chroma_planes = if self.yuv().is_some() { 2 } else { 0 };
        chroma_planes + self.own_inputs()
    }

    /// How the first input stands for a camera's frame, if it does.
    #[inline(always)]
    pub fn yuv(&self) -> Option<Yuv> {
        match self {
            Self::Resize(resampling) => resampling.yuv.get(),
            Self::Sample(sampling) => sampling.yuv.get(),
            _ => None,
        }
    }

    /// The inputs that it has without a frame's U and V.
    #[inline(always)]
    fn own_inputs(&self) -> usize {
        match self {
            Self::Map | Self::Reduce(_) | Self::Row(_) | Self::TopK(_) | Self::Custom(_) => 0,
            Self::Fourier(_) => 0,
            Self::Convert | Self::Pool(..) | Self::Scatter(..) | Self::Pad(..) | Self::Resize(_) => 1,
            Self::Matmul(_)
            | Self::NormedMatmul(_)
            | Self::Conv2d(..)
            | Self::QuantizedPair(..)
            | Self::Gather(_) => 2,
            Self::Sample(sampling) => 2 + usize::from(matches!(sampling.places, Places::Boxes(_, true))),
            Self::Suppress(suppression) => 1 + usize::from(suppression.by_class),
            Self::Attention(attention) => 3 + usize::from(attention.masked),
        }
    }

    /// The zero points of a matmul or a convolution, if it has any.
    #[inline]
    pub fn zero_points(&self) -> Option<ZeroPoints> {
        match *self {
            Self::Matmul(zero_points) | Self::Conv2d(.., zero_points) => zero_points,
            _ => None,
        }
    }
}

/// One checked unit of work for a backend, with room for the largest. What every launch reads comes first.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Command {
    /// The op's name, for messages and traces.
    pub name: &'static str,
    /// The host's code for it. Naming it here lets a linker drop the kernels of unused ops.
    pub host: &'static HostKernel,
    /// The destination, the op kind's inputs, then the expressions' operands.
    pub operands: heapless::Vec<Operand, MAX_OPERANDS, u8>,
    /// The loop nest and its parameters.
    pub kind: OpKind,
    /// The shape over which the prologue runs; rank 0 where there is no prologue.
    pub domain: Shape,
    /// Makes the values that are stored; empty where the op kind has none.
    pub epilogue: Expr,
    /// Makes the values that the op kind consumes; empty where the op kind has none.
    pub prologue: Expr,
    pub(crate) f16_arithmetic: IfHosted<()>,
}

impl Default for Command {
    #[inline]
    fn default() -> Self {
        Self::new("", OpKind::Map, &crate::host::NONE)
    }
}

impl Command {
    /// A command without operands or expressions.
    #[inline]
    pub fn new(name: &'static str, kind: OpKind, host: &'static HostKernel) -> Self {
        let (domain, operands) = (Shape::default(), heapless::Vec::new());
        let (prologue, epilogue) = (Expr::new(), Expr::new());
        Self { name, kind, host, domain, operands, prologue, epilogue, f16_arithmetic: IfHosted::default() }
    }

    /// Marks an op's command, before any fusion, as issued at the precision f16. Only products of f16 heed that.
    pub fn issue_at_f16(&mut self) {
        let multiplies = matches!(self.kind, OpKind::Matmul(_) | OpKind::Conv2d(..) | OpKind::Attention(_));
        let gives_f16 = self.operands.first().is_some_and(|result| result.layout.dtype == DType::F16);
        self.f16_arithmetic = IfHosted::new((multiplies && gives_f16).then_some(()));
    }

    /// Whether it is a matmul, a convolution or an attention that may multiply in f16, and add short runs of
    /// products in f16 too. Their totals are still f32. The factors are then f16, or blocks.
    #[inline]
    pub fn allows_f16_arithmetic(&self) -> bool {
        self.f16_arithmetic.get().is_some()
    }

    /// The values that are taken from the elements of a matmul's or a convolution's inputs; else zeros.
    pub fn zero_points(&self) -> [i32; 2] {
        let ZeroPoints(bits) = self.kind.zero_points().unwrap_or(ZeroPoints([0; 2]));
        let level = |input: usize, bits: u8| match self.operands.get(input) {
            Some(input) if input.layout.dtype == DType::I8 => (bits as i8).into(),
            _ => bits.into(),
        };
        [level(1, bits[0]), level(2, bits[1])]
    }

    /// Appends an operand and returns its index.
    #[inline(always)]
    pub fn push(&mut self, operand: Operand) -> Result<u8> {
        let index = self.operands.len() as u8;
        let pushed = self.push_view(&operand.layout, operand.storage)?;
        (pushed.access, pushed.constant) = (operand.access, operand.constant);
        Ok(index)
    }

    /// Appends an operand that reads a view of a storage. Its layout is copied only once.
    #[inline]
    pub(crate) fn push_view(&mut self, layout: &Layout, storage: u32) -> Result<&mut Operand> {
        self.push_view_inlined(layout, storage)
    }

    #[allow(unsafe_code)]
    #[inline(always)]
    pub(crate) fn push_view_inlined(&mut self, layout: &Layout, storage: u32) -> Result<&mut Operand> {
        let len = self.operands.len();
        ensure!(len < MAX_OPERANDS, Limit, "a command has at most {} tensors", MAX_OPERANDS);
        // SAFETY: there is room for one more, which is written before it counts.
        unsafe {
            let operand = Operand { layout: *layout, access: Access::Read, constant: false, storage };
            self.operands.as_mut_ptr().add(len).write(operand);
            self.operands.set_len(len + 1);
            Ok(&mut *self.operands.as_mut_ptr().add(len))
        }
    }
}
