//! Packs a GEMM's `b` into panels.

use super::arithmetic::{Arithmetic, dot_type_of_b};
use super::choice::vector_width;
use super::problem::{Gemm, Sizes, Strided, bind_sizes, count};
use super::{ACCUMULATE, bind_accumulator, linear};
use crate::lower::{Kernel, Lowering, Memory, check_working_memory};
use core::ops::Range;
use libtensor_core::backend::Packing;
use libtensor_core::command::Command;
use libtensor_core::{DType, Result};

static PACK: [&str; 2] = [ACCUMULATE, include_str!("../../../kernels/gemm/pack.cl")];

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

    /// Room for the panels of a GEMM's `b`. Those of constants are kept, if they are filters or of `b`'s own width.
    pub fn of(lowering: &mut Lowering<'_, '_>, gemm: &Gemm, width: usize, in_parts: bool) -> Self {
        let (b, command) = (gemm.b, lowering.command);
        let dtype = match gemm.arithmetic {
            Arithmetic::Dot => dot_type_of_b(lowering, gemm),
            _ if gemm.accumulator() != DType::F32 => b.dtype,
            _ => float_panel_type(command),
        };
        let is_small =
            gemm.image.is_some() || (!b.dtype.is_block() && dtype.size_bytes() == b.dtype.size_bytes());
        let kept = lowering.recorded && command.operands[2].constant && is_small;
        let memory = if kept { Memory::Packed } else { Memory::Scratch };
        if kept {
            let depth_step =
                if gemm.depth() == gemm.channels { gemm.arithmetic.elements() } else { gemm.depth_step };
            // Words have a type of their own, whose sign is that of their bytes.
            let element = match (gemm.arithmetic, dtype) {
                (Arithmetic::Dot, DType::I8) => DType::I32,
                (Arithmetic::Dot, _) => DType::U32,
                _ => dtype,
            };
            lowering.needs.packing =
                Some(Packing { element, depth_step: depth_step as u8, ..Packing::new(command, 2, width, 0) });
        }
        let mut sizes = sizes_of_b(gemm);
        sizes[1] = gemm.depth();
        let mut panels = Self::claim(lowering, memory, dtype, sizes, width, in_parts);
        panels.array.zero_point = match (b.dtype, dtype) {
            (DType::I8, DType::U8) => b.zero_point + 128,
            (DType::U8, DType::I8) => b.zero_point - 128,
            _ => b.zero_point,
        };
        panels
    }

    /// The first panel as a GEMM's `b`, whose slot 1 runs through all of K.
    pub fn view(&self) -> Strided {
        let mut array = self.array;
        array.strides[1] = self.width as isize;
        array
    }

    /// Panels of bytes as the words that dot products take.
    pub fn words(self) -> Self {
        Self { array: self.array.words(), stride: self.stride / 4, ..self }
    }

    /// Fills them with some of the GEMM's panels.
    pub fn fill(&self, lowering: &mut Lowering<'_, '_>, gemm: &Gemm, part: Range<usize>) -> Result<()> {
        check_working_memory(self.array.offset.saturating_add(count(&[self.room, self.stride])))?;
        let (sizes, width) = (sizes_of_b(gemm), vector_width(lowering));
        let mut kernel = Kernel::new(lowering, &PACK);
        // What runs once is not worth a program for each shape.
        kernel.request.recorded &= self.array.memory != Memory::Packed;
        let zeros = [("b_zero", gemm.b.zero_point), ("panels_zero", self.array.zero_point)];
        bind_accumulator(&mut kernel, gemm.accumulator(), zeros);
        kernel.define("IN_WORDS", usize::from(gemm.arithmetic == Arithmetic::Dot));
        kernel.width(width);
        bind_sizes(&mut kernel, sizes);
        kernel.param("DEPTH", gemm.depth());
        kernel.param("PANEL", self.width);
        kernel.param("PANEL_STRIDE", self.stride);
        self.bind_part(&mut kernel, gemm, &part);
        gemm.b.bind(&mut kernel, "b", false);
        self.array.bind(&mut kernel, "panels", true);
        let squares =
            count(&[part.len() * self.width / width, gemm.depth().div_ceil(width), count(&sizes[2..])]);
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

/// The type that floats are packed as: f32, which needs no converting, unless the precision is f16.
pub(super) fn float_panel_type(command: &Command) -> DType {
    let stays_half = command.allows_f16_arithmetic() && command.operands[2].layout.dtype == DType::F16;
    if stays_half { DType::F16 } else { DType::F32 }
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
