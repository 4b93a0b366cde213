//! Matmuls and convolutions as one GEMM: batches of rows (M) times columns (N), summed over K.

use super::arithmetic::Arithmetic;
use crate::lower::kernel::View;
use crate::lower::{Axes, Kernel, Lowering, MAX_INDEX, Memory, Operands};
use libtensor_core::command::{Algorithms, Command, OpKind, Window};
use libtensor_core::{DType, Lane, MAX_RANK, Result, ensure};

/// A size for each slot.
pub(super) type Sizes = [usize; MAX_RANK];

/// Elements in a buffer, with a stride for each slot.
#[derive(Clone, Copy)]
pub(super) struct Strided {
    pub memory: Memory,
    pub dtype: DType,
    /// In the units of [`View::offset`].
    pub offset: usize,
    pub strides: [isize; MAX_RANK],
    /// What each element is taken less.
    pub zero_point: i32,
}

impl Strided {
    fn operand(command: &Command, operand: u8, axes: &Axes) -> Self {
        let layout = &command.operands[usize::from(operand)].layout;
        let offset = layout.offset_bytes >> layout.dtype.align_bytes().trailing_zeros();
        let strides = core::array::from_fn(|slot| axes.stride(layout, slot));
        let zero_point = command.zero_points()[usize::from(operand == 2)];
        Self { memory: Memory::Operand(operand), dtype: layout.dtype, offset, strides, zero_point }
    }

    /// Claims scratch or packed memory for an array with slot 0 innermost. A slot of size 1 gets a
    /// stride of 0, and so broadcasts.
    pub fn claim(lowering: &mut Lowering<'_, '_>, memory: Memory, dtype: DType, sizes: Sizes) -> Self {
        Self::claim_many(lowering, memory, dtype, sizes, 1)
    }

    /// Likewise for some such arrays in a row; it returns the first.
    pub fn claim_many(
        lowering: &mut Lowering<'_, '_>,
        memory: Memory,
        dtype: DType,
        sizes: Sizes,
        arrays: usize,
    ) -> Self {
        let (mut strides, mut len) = ([0; MAX_RANK], 1usize);
        for (stride, size) in strides.iter_mut().zip(sizes) {
            *stride = if size == 1 { 0 } else { len as isize };
            len = len.saturating_mul(size);
        }
        let per_word = 4 / dtype.size_bytes();
        let words = len.saturating_mul(arrays).div_ceil(per_word);
        let first = if memory == Memory::Packed { lowering.packed(words) } else { lowering.scratch(words) };
        Self { memory, dtype, offset: first.saturating_mul(per_word), strides, zero_point: 0 }
    }

    /// The same elements under other strides.
    pub fn with(self, strides: [isize; MAX_RANK]) -> Self {
        Self { strides, ..self }
    }

    /// `sizes`, but 1 in each slot from `first` on where this array broadcasts.
    pub fn distinct(&self, sizes: Sizes, first: usize) -> Sizes {
        core::array::from_fn(|slot| if slot >= first && self.strides[slot] == 0 { 1 } else { sizes[slot] })
    }

    /// Whether a slot is contiguous, and starts at a multiple of `width` elements wherever the others are.
    pub fn is_aligned(&self, slot: usize, width: usize) -> bool {
        let is_whole = |(other, &stride): (usize, &isize)| other == slot || stride % width as isize == 0;
        let starts_whole = self.dtype.is_block() || self.offset.is_multiple_of(width);
        self.strides[slot] == 1 && starts_whole && self.strides.iter().enumerate().all(is_whole)
    }

    /// Whether `len` elements along a slot are aligned vectors of `width`, wherever they start.
    pub fn has_vectors(&self, slot: usize, len: usize, width: usize) -> bool {
        len.is_multiple_of(width) && self.is_aligned(slot, width)
    }

    /// Bytes as words of four, where a stride of 1 stays.
    pub fn words(self) -> Self {
        let strides = self.strides.map(|stride| if stride == 1 { 1 } else { stride / 4 });
        Self { dtype: DType::U32, offset: self.offset / 4, strides, ..self }
    }

    /// Makes it a view of the kernel.
    pub fn bind(&self, kernel: &mut Kernel<'_>, name: &'static str, writable: bool) {
        let (memory, dtype, offset) = (Some(self.memory), self.dtype, self.offset as u32);
        let strides = self.strides.map(|stride| stride as i32);
        let view = View { name, number: None, memory, dtype, writable, offset, slots: MAX_RANK, strides };
        kernel.overflowed |= kernel.views.push(view).is_err();
    }
}

/// Makes the parameters `SIZE0` to `SIZE5`.
pub(super) fn bind_sizes(kernel: &mut Kernel<'_>, sizes: Sizes) {
    kernel.sizes(&sizes.iter().fold(Axes::default(), |axes, &size| axes.then(size, NO_AXIS)));
}

/// For a slot along which no operand steps.
const NO_AXIS: usize = MAX_RANK;

/// The product of some sizes, or `usize::MAX`.
pub(super) fn count(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// Where a GEMM's sums go.
#[derive(Clone, Copy)]
pub(super) enum Output {
    /// Through the epilogue, over these axes of the destination.
    Finished(Axes),
    /// As they are, to rows of whole vectors.
    Kept(Strided),
}

/// How the tiled kernel reads one input, in vec4s.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Vec4Layout {
    /// Whether they run along K, rather than along M or N.
    pub along_k: bool,
    /// Whether they are one aligned vector.
    pub aligned: bool,
}

impl Vec4Layout {
    /// That of a packed `b`.
    pub const PANELS: Self = Self { along_k: false, aligned: true };
}

/// What makes a GEMM an implicit one: `a` is an image, whose im2col matrix is never stored.
#[derive(Clone, Copy)]
pub(super) struct Image {
    pub window: Window,
    /// The input's height and width, once each pixel is repeated `upsampling` times.
    pub size: [usize; 2],
    pub upsampling: [usize; 2],
}

impl Image {
    /// Makes the parameters that place a coordinate inside the image or in its padding.
    pub fn bind(&self, kernel: &mut Kernel<'_>) {
        kernel.param("IMAGE_Y", self.size[0]);
        kernel.param("IMAGE_X", self.size[1]);
        kernel.pair(["PAD_Y", "PAD_X"], self.window.padding);
        kernel.define("UPSAMPLING_Y", self.upsampling[0]);
        kernel.define("UPSAMPLING_X", self.upsampling[1]);
    }

    /// Makes those too that find the coordinates of a tap.
    pub fn bind_taps(&self, kernel: &mut Kernel<'_>) {
        self.bind(kernel);
        kernel.pair(["STRIDE_Y", "STRIDE_X"], self.window.stride);
        kernel.pair(["DILATION_Y", "DILATION_X"], self.window.dilation);
    }
}

/// A matmul has the slots column, row and four of the batch. A convolution has filter, x,
/// y, image and group.
#[derive(Clone, Copy)]
pub(super) struct Gemm {
    pub sizes: Sizes,
    /// A matmul's K, or that of one tap.
    pub channels: usize,
    /// The kernel takes the channels in aligned vectors of this many, with zeros after the last.
    /// An `a` that does not lie so is copied first.
    pub depth_step: usize,
    pub arithmetic: Arithmetic,
    /// Slot 0 steps to the next k, or channel; slots 1 and 2 of an image, to the next input pixel.
    pub a: Strided,
    /// Slot 1 steps to the next k, or channel; slots 2 and 3 of filters, to the next tap.
    pub b: Strided,
    pub image: Option<Image>,
    pub allows_winograd: bool,
    pub output: Output,
}

impl Gemm {
    /// That of the lowering's command.
    pub fn of(lowering: &Lowering<'_, '_>) -> Result<Self> {
        let command = lowering.command;
        let gemm = match command.kind {
            OpKind::Conv2d(window, groups, algorithms, _) => {
                Self::conv2d(command, window, groups as usize, algorithms)?
            }
            _ => Self::matmul(command),
        };
        let arithmetic = Arithmetic::best(lowering, &gemm);
        Ok(Self { arithmetic, depth_step: arithmetic.depth_step(lowering, &gemm), ..gemm })
    }

    fn matmul(command: &Command) -> Self {
        let shape = command.operands[0].layout.shape();
        let (row, column) = (shape.len() - 2, shape.len() - 1);
        let operands = Operands::stored(command) | Operands::one(1) | Operands::one(2);
        let axes =
            Axes::of(shape, &[column, row]).merge(command, operands, shape, (0..row).rev()).pad(MAX_RANK);
        Self {
            sizes: core::array::from_fn(|slot| axes.size(slot)),
            channels: command.operands[1].layout.shape()[column],
            depth_step: 1,
            arithmetic: Arithmetic::Widened,
            a: Strided::operand(command, 1, &axes),
            b: Strided::operand(command, 2, &axes),
            image: None,
            allows_winograd: false,
            output: Output::Finished(axes),
        }
    }

    fn conv2d(command: &Command, window: Window, groups: usize, algorithms: Algorithms) -> Result<Self> {
        let [dst, x, weight] = [0, 1, 2].map(|k| command.operands[k].layout.shape());
        let (filters, channels, upsampling) = (dst[1] / groups, weight[1], window.upsampling.factors());
        let axes = Axes::default().then(filters, 1).then(dst[3], 3).then(dst[2], 2).then(dst[0], 0);
        let mut a = Strided::operand(command, 1, &axes);
        let mut b = Strided::operand(command, 2, &Axes::of(weight, &[0, 1, 3, 2]));
        if groups > 1 {
            a.strides[4] = a.strides[0] * channels as isize;
            b.strides[4] = b.strides[0] * filters as isize;
        }
        let gemm = Self {
            sizes: [filters, dst[3], dst[2], dst[0], groups, 1],
            channels,
            depth_step: 1,
            arithmetic: Arithmetic::Widened,
            a,
            b,
            image: Some(Image { window, size: [x[2] * upsampling[0], x[3] * upsampling[1]], upsampling }),
            allows_winograd: matches!(algorithms, Algorithms::Any),
            output: Output::Finished(axes),
        };
        let fits = gemm.reach(window).iter().all(|&reach| reach <= MAX_INDEX);
        ensure!(fits, Unsupported, "the padded image is too large for 32-bit indices");
        Ok(gemm)
    }

    /// The height and width of the padded image that the windows cover.
    pub fn reach(&self, window: Window) -> [usize; 2] {
        core::array::from_fn(|d| {
            let last = (self.sizes[2 - d] - 1).saturating_mul(window.stride[d] as usize);
            let taps =
                (window.size[d] as usize).saturating_sub(1).saturating_mul(window.dilation[d] as usize);
            last.saturating_add(taps).saturating_add(1)
        })
    }

    /// Whether it is a convolution whose image would be several times as large with its padding.
    pub fn is_mostly_padding(&self) -> bool {
        self.image.is_some_and(|image| {
            count(&self.reach(image.window)) / 4 > count(&image.size.map(|size| size + 1))
        })
    }

    /// The first slot of the batch.
    pub fn row_end(&self) -> usize {
        if self.image.is_some() { 4 } else { 2 }
    }

    pub fn columns(&self) -> usize {
        self.sizes[0]
    }

    pub fn rows(&self) -> usize {
        count(&self.sizes[1..self.row_end()])
    }

    pub fn batches(&self) -> usize {
        count(&self.sizes[self.row_end()..])
    }

    /// The window's height and width.
    pub fn taps(&self) -> [usize; 2] {
        self.image.map_or([1; 2], |image| image.window.size.map(|size| size as usize))
    }

    /// The channels, and the zeros after them.
    pub fn depth(&self) -> usize {
        self.channels.next_multiple_of(self.depth_step)
    }

    /// The length of each sum, in the kernel's steps.
    pub fn k(&self) -> usize {
        self.depth() / self.arithmetic.elements() * count(&self.taps())
    }

    /// Whether `a` lies as the `depth_step` asks.
    pub fn has_whole_steps(&self) -> bool {
        self.depth_step == 1 || self.a.has_vectors(0, self.channels, self.depth_step)
    }

    /// Where `a` has its padding: `a` with the strides from one window to the next, and the distances
    /// from one tap to the next, down and across.
    pub fn windows(&self) -> (Strided, [isize; 2]) {
        let (mut a, mut steps) = (self.a, [0; 2]);
        if let Some(Image { window, .. }) = self.image {
            for (d, step) in steps.iter_mut().enumerate() {
                *step = a.strides[2 - d].wrapping_mul(window.dilation[d] as isize);
                a.strides[2 - d] = a.strides[2 - d].wrapping_mul(window.stride[d] as isize);
            }
        }
        (a, steps)
    }

    /// Whether split-K is allowed: sums that are kept have no room for that.
    pub fn may_split(&self) -> bool {
        matches!(self.output, Output::Finished(_))
    }

    /// Whether even the tiled kernel reads `b` from panels.
    pub fn needs_panels(&self) -> bool {
        self.image.is_some() || self.depth() != self.channels || self.arithmetic == Arithmetic::Dot
    }

    /// The best way to read `a`, once it has whole steps, and `b`.
    pub fn vec4_layouts(&self) -> [Vec4Layout; 2] {
        let (a, b, vec4) = (&self.a, &self.b, 4 * self.arithmetic.elements());
        let of_a = if !self.has_whole_steps() {
            Vec4Layout { along_k: true, aligned: self.depth().is_multiple_of(vec4) }
        } else if self.image.is_some() || a.strides[1] != 1 || a.strides[0] == 1 {
            Vec4Layout { along_k: true, aligned: a.has_vectors(0, self.channels, vec4) }
        } else {
            Vec4Layout { along_k: false, aligned: a.has_vectors(1, self.rows(), 4) }
        };
        let of_b = if self.needs_panels() {
            Vec4Layout::PANELS
        } else if b.strides[1] == 1 && b.strides[0] != 1 {
            Vec4Layout { along_k: true, aligned: b.has_vectors(1, self.channels, 4) }
        } else {
            Vec4Layout { along_k: false, aligned: b.has_vectors(0, self.columns(), 4) }
        };
        [of_a, of_b]
    }

    /// The type of the sums.
    pub fn accumulator(&self) -> DType {
        if self.a.dtype.lane() == Some(Lane::Float) { DType::F32 } else { DType::U32 }
    }
}
