//! Brings a GEMM's inputs into the layouts that its kernel reads.

use super::choice::vector_width;
use super::problem::{Gemm, Image, Sizes, Strided, bind_sizes, count};
use super::{ACCUMULATE, bind_accumulator, linear};
use crate::lower::{Kernel, Lowering, Memory, check_working_memory};
use core::ops::Range;
use libtensor_core::backend::Packing;
use libtensor_core::command::Upsampling;
use libtensor_core::command::Window;
use libtensor_core::{DType, Result};

static PACK: [&str; 1] = [include_str!("../../../kernels/gemm/pack.cl")];
static PAD_INPUT: [&str; 2] = [ACCUMULATE, include_str!("../../../kernels/gemm/pad_input.cl")];

/// The most elements of `b` that a run packs at once, unless one panel has more. They stay in the
/// cache, and quantized weights never lie in memory at full size.
const SCRATCH_ELEMENTS: usize = 2 << 20;

/// Columns of `b`, packed side by side in sets of `width`.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    /// The first panel, with the strides of [`Gemm::b`].
    pub array: Strided,
    pub width: usize,
    /// The distance from one panel to the next.
    pub stride: usize,
    /// How many there is room for.
    pub room: usize,
}

impl Panels {
    /// Claims memory for panels of a `b` with these sizes: for all, unless it is scratch and `in_parts`.
    pub fn claim(
        lowering: &mut Lowering<'_, '_>,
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
            room = room.div_ceil(room.div_ceil((SCRATCH_ELEMENTS / stride.max(1)).max(1)));
        }
        let array = Strided::claim_many(lowering, memory, dtype, one, room);
        Self { array, width, stride, room }
    }

    /// Room for the panels of a GEMM's `b`: floats as f32, and integers as they are. Those of constants
    /// are kept, if they are filters or no larger than `b` itself.
    pub fn of(lowering: &mut Lowering<'_, '_>, gemm: &Gemm, width: usize, in_parts: bool) -> Self {
        let dtype = if gemm.accumulator() == DType::F32 { DType::F32 } else { gemm.b.dtype };
        let is_small = gemm.image.is_some() || dtype == gemm.b.dtype;
        let kept = lowering.recorded && lowering.command.operands[2].constant && is_small;
        let memory = if kept { Memory::Packed } else { Memory::Scratch };
        if kept {
            lowering.needs.packing = Some(Packing::new(lowering.command, 2, width, 0));
        }
        let mut panels = Self::claim(lowering, memory, dtype, sizes_of_b(gemm), width, in_parts);
        panels.array.zero_point = gemm.b.zero_point;
        panels
    }

    /// The first panel as a GEMM's `b`, whose slot 1 runs through all of K.
    pub fn view(&self) -> Strided {
        let mut array = self.array;
        array.strides[1] = self.width as isize;
        array
    }

    /// Fills them with some of the GEMM's panels.
    pub fn fill(&self, lowering: &mut Lowering<'_, '_>, gemm: &Gemm, part: Range<usize>) -> Result<()> {
        check_working_memory(self.array.offset.saturating_add(count(&[self.room, self.stride])))?;
        let (sizes, width) = (sizes_of_b(gemm), vector_width(lowering));
        let mut kernel = Kernel::new(lowering, &PACK);
        // What runs once is not worth a program for each shape.
        kernel.request.recorded &= self.array.memory != Memory::Packed;
        kernel.width(width);
        bind_sizes(&mut kernel, sizes);
        kernel.param("PANEL", self.width);
        kernel.param("PANEL_STRIDE", self.stride);
        self.bind_part(&mut kernel, gemm, &part);
        gemm.b.bind(&mut kernel, "b", false);
        self.array.bind(&mut kernel, "panels", true);
        let squares = count(&[part.len() * self.width / width, sizes[1].div_ceil(width), count(&sizes[2..])]);
        let grid = linear(lowering, squares, width * width);
        if self.array.memory == Memory::Packed {
            lowering.pack(&mut kernel, "pack", grid)
        } else {
            lowering.launch(&mut kernel, "pack", grid)
        }
    }

    /// Says which of the GEMM's panels these are. All parts share one program.
    pub fn bind_part(&self, kernel: &mut Kernel<'_>, gemm: &Gemm, part: &Range<usize>) {
        let is_all = self.room * self.width >= gemm.columns();
        let bind = if is_all { Kernel::param } else { Kernel::arg };
        bind(kernel, "FIRST_PANEL", part.start);
        bind(kernel, "PANELS", part.len());
    }
}

/// The sizes along the slots of [`Gemm::b`]; a broadcast batch counts once.
fn sizes_of_b(gemm: &Gemm) -> Sizes {
    let (mut sizes, [taps_y, taps_x]) = (gemm.b.distinct(gemm.sizes, gemm.row_end()), gemm.taps());
    sizes[1] = gemm.channels;
    if gemm.image.is_some() {
        (sizes[2], sizes[3]) = (taps_x, taps_y);
    }
    sizes
}

/// The `a` that the direct kernel reads. It checks no borders, so an image gets its
/// padding first, or if that is too large, one row and column of zeros to stand for it. And a
/// processor converts single elements slowly, so 16-bit floats are widened.
pub(super) fn pad_input(lowering: &mut Lowering<'_, '_>, gemm: &Gemm) -> Result<Strided> {
    const UNMOVED: Window = Window {
        size: [1; 2],
        stride: [1; 2],
        dilation: [1; 2],
        padding: [0; 2],
        upsampling: Upsampling::NONE,
    };
    let (a, width) = (gemm.a, vector_width(lowering));
    let mut sizes = a.distinct(gemm.sizes, gemm.row_end());
    sizes[0] = gemm.channels;
    let mut image =
        gemm.image.unwrap_or(Image { window: UNMOVED, size: [sizes[2], sizes[1]], upsampling: [1; 2] });
    let mut needed = lowering.cpu && matches!(a.dtype, DType::F16 | DType::BF16);
    // Elements that lie far apart along K each take a cache line, again for every panel.
    needed |= lowering.cpu
        && lowering.recorded
        && a.strides[0].abs() > 1
        && gemm.columns() >= 256
        && gemm.accumulator() == DType::F32;
    if gemm.image.is_some() {
        [sizes[2], sizes[1]] = gemm.reach(image.window);
        let inside = image.window.padding == [0; 2] && sizes[2] <= image.size[0] && sizes[1] <= image.size[1];
        needed |= !(lowering.recorded && inside) || image.upsampling != [1; 2];
    }
    if gemm.is_mostly_padding() {
        ([sizes[2], sizes[1]], image.window) = (image.size.map(|size| size + 1), UNMOVED);
    }
    if !needed {
        return Ok(a);
    }
    let padded = Strided::claim(lowering, Memory::Scratch, gemm.accumulator(), sizes);
    let mut kernel = Kernel::new(lowering, &PAD_INPUT);
    bind_accumulator(&mut kernel, gemm.accumulator(), [("a_zero", a.zero_point)]);
    kernel.width(width);
    bind_sizes(&mut kernel, sizes);
    image.bind(&mut kernel);
    a.bind(&mut kernel, "a", false);
    padded.bind(&mut kernel, "padded", true);
    let vectors = count(&sizes[1..]).saturating_mul(sizes[0].div_ceil(width));
    lowering.launch(&mut kernel, "pad_input", linear(lowering, vectors, width))?;
    Ok(padded)
}
