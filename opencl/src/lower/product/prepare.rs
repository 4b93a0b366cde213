//! Brings a product's inputs into the layouts that its kernel reads.

use super::choice::vector_width;
use super::shape::{Image, Product, Side, Sizes, bind_sizes, count};
use super::{TERMS, linear};
use crate::lower::{Kernel, Lowering, Memory};
use core::ops::Range;
use libtensor_core::command::Window;
use libtensor_core::{DType, Result};

static PACK: [&str; 2] = [TERMS, include_str!("../../../kernels/product/pack.cl")];
static STAGE: [&str; 1] = [include_str!("../../../kernels/product/stage.cl")];

/// The most elements of `b` that a run packs at once, unless one panel has more. They stay in the
/// cache, and quantized weights never lie in memory at full size.
const SCRATCH_WORDS: usize = 2 << 20;

/// Columns of `b`, packed side by side in sets of `width`.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    /// The first panel, with the strides of [`Product::b`].
    pub side: Side,
    pub width: usize,
    /// The distance from one panel to the next.
    pub stride: usize,
    /// How many there is room for.
    pub room: usize,
}

impl Panels {
    /// Claims memory for panels of a `b` with these sizes: for all, unless it is scratch and `in_parts`.
    pub fn claim(
        l: &mut Lowering<'_, '_>,
        memory: Memory,
        dtype: DType,
        sizes: Sizes,
        width: usize,
        in_parts: bool,
    ) -> Self {
        let (mut one, mut room) = (sizes, sizes[0].div_ceil(width));
        one[0] = width;
        let stride = count(&one);
        if in_parts && memory == Memory::Scratch {
            room = room.div_ceil(room.div_ceil((SCRATCH_WORDS / stride.max(1)).max(1)));
        }
        let side = Side::claim_many(l, memory, dtype, one, room);
        Self { side, width, stride, room }
    }

    /// Room for the panels of a product's `b`. Those of constants are kept, if they are filters or no
    /// larger than `b` itself.
    pub fn of(l: &mut Lowering<'_, '_>, product: &Product, width: usize, in_parts: bool) -> Self {
        let is_small = product.image.is_some() || product.b.dtype.size_bytes() == 4;
        let kept = l.recorded && l.command.operands[2].constant && is_small;
        let memory = if kept { Memory::Packed } else { Memory::Scratch };
        Self::claim(l, memory, product.term(), sizes_of_b(product), width, in_parts)
    }

    /// The first panel as a product's `b`, whose slot 1 runs through all terms.
    pub fn view(&self) -> Side {
        let mut side = self.side;
        side.strides[1] = self.width as isize;
        side
    }

    /// Fills them with some of the product's panels.
    pub fn fill(&self, l: &mut Lowering<'_, '_>, product: &Product, part: Range<usize>) -> Result<()> {
        let (sizes, width) = (sizes_of_b(product), vector_width(l));
        let mut kernel = Kernel::new(l, &PACK);
        // What runs once is not worth a program for each shape.
        kernel.request.recorded &= self.side.memory != Memory::Packed;
        kernel.define("INTEGERS", usize::from(product.term() != DType::F32));
        kernel.width(width);
        bind_sizes(&mut kernel, sizes);
        kernel.param("PANEL", self.width);
        kernel.param("PANEL_STRIDE", self.stride);
        self.bind_part(&mut kernel, product, &part);
        product.b.bind(&mut kernel, "b", false);
        self.side.bind(&mut kernel, "panels", true);
        let squares = count(&[part.len() * self.width / width, sizes[1].div_ceil(width), count(&sizes[2..])]);
        let grid = linear(l, squares, width * width);
        if self.side.memory == Memory::Packed {
            l.pack(&mut kernel, "pack", grid)
        } else {
            l.launch(&mut kernel, "pack", grid)
        }
    }

    /// Says which of the product's panels these are. All parts share one program.
    pub fn bind_part(&self, kernel: &mut Kernel<'_>, product: &Product, part: &Range<usize>) {
        let is_all = self.room * self.width >= product.columns();
        let bind = if is_all { Kernel::param } else { Kernel::arg };
        bind(kernel, "FIRST_PANEL", part.start);
        bind(kernel, "PANELS", part.len());
    }
}

/// The sizes along the slots of [`Product::b`]; a broadcast batch counts once.
fn sizes_of_b(product: &Product) -> Sizes {
    let (mut sizes, [taps_y, taps_x]) =
        (product.b.distinct(product.sizes, product.row_end()), product.taps());
    sizes[1] = product.channels;
    if product.image.is_some() {
        (sizes[2], sizes[3]) = (taps_x, taps_y);
    }
    sizes
}

/// The `a` that the kernel without local memory reads. It checks no borders, so an image gets its
/// padding first, or if that is too large, one row and column of zeros to stand for it. And a
/// processor converts single elements slowly, so 16-bit floats are widened.
pub(super) fn stage(l: &mut Lowering<'_, '_>, product: &Product) -> Result<Side> {
    const UNMOVED: Window = Window { size: [1; 2], stride: [1; 2], dilation: [1; 2], padding: [0; 2] };
    let (a, width) = (product.a, vector_width(l));
    let mut sizes = a.distinct(product.sizes, product.row_end());
    sizes[0] = product.channels;
    let mut image = product.image.unwrap_or(Image { window: UNMOVED, size: [sizes[2], sizes[1]] });
    let mut needed = l.cpu && matches!(a.dtype, DType::F16 | DType::BF16);
    // Terms that lie far apart each take a cache line, again for every panel.
    needed |= l.cpu
        && l.recorded
        && a.strides[0].abs() > 1
        && product.columns() >= 256
        && product.term() == DType::F32;
    if product.image.is_some() {
        [sizes[2], sizes[1]] = product.reach(image.window);
        let inside = image.window.padding == [0; 2] && sizes[2] <= image.size[0] && sizes[1] <= image.size[1];
        needed |= !(l.recorded && inside);
    }
    if product.is_mostly_padding() {
        ([sizes[2], sizes[1]], image.window) = (image.size.map(|size| size + 1), UNMOVED);
    }
    if !needed {
        return Ok(a);
    }
    let staged = Side::claim(l, Memory::Scratch, DType::F32, sizes);
    let mut kernel = Kernel::new(l, &STAGE);
    kernel.width(width);
    bind_sizes(&mut kernel, sizes);
    image.bind(&mut kernel);
    a.bind(&mut kernel, "a", false);
    staged.bind(&mut kernel, "staged", true);
    let vectors = count(&sizes[1..]).saturating_mul(sizes[0].div_ceil(width));
    l.launch(&mut kernel, "stage", linear(l, vectors, width))?;
    Ok(staged)
}
