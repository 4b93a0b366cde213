//! The sums of rows and columns with which `dot.cl` takes the zero points from a GEMM of bytes.

use super::linear;
use super::pack::Panels;
use super::problem::{Gemm, Sizes, Strided, bind_sizes, count};
use crate::lower::{Kernel, Lowering, Memory, Variant};
use libtensor_core::{DType, Result};

static TEXT: [&str; 1] = [include_str!("../../../kernels/gemm/sum_bytes.cl")];

/// Rows or columns of bytes, in whole words.
struct Lines {
    /// Where each starts.
    bytes: Strided,
    sizes: Sizes,
    /// The words of a tap, the taps across, and the taps down: how many, and how many words apart.
    loops: [(usize, isize); 3],
}

/// The sums of the panels' columns, each byte less its zero point. They are kept if the panels are.
pub(super) fn column_sums(lowering: &mut Lowering<'_, '_>, gemm: &Gemm, panels: &Panels) -> Result<Strided> {
    let mut sizes = gemm.b.distinct(gemm.sizes, gemm.row_end());
    sizes[..gemm.row_end()].fill(1);
    (sizes[0], sizes[1]) = (panels.width, panels.room);
    let mut bytes = panels.array;
    (bytes.strides[0], bytes.strides[1]) = (4, panels.stride as isize);
    let lines = Lines { bytes, sizes, loops: [(gemm.k(), panels.width as isize), (1, 0), (1, 0)] };
    let is_read = gemm.a.zero_point != 0 || bytes.memory == Memory::Packed;
    let mut sums = lines.sum(lowering, bytes.memory, is_read)?;
    // The panels' sums lie side by side, as one row.
    sums.strides[1] = 0;
    Ok(sums)
}

/// The sums of the rows of `a`, which has its padding. Only a `b` with a zero point needs them.
pub(super) fn row_sums(lowering: &mut Lowering<'_, '_>, gemm: &Gemm, b_zero: i32) -> Result<Strided> {
    let ((bytes, [step_y, step_x]), [taps_y, taps_x]) = (gemm.windows(), gemm.taps());
    let mut sizes = bytes.distinct(gemm.sizes, gemm.row_end());
    sizes[0] = 1;
    let loops = [(gemm.depth() / 4, 1), (taps_x, step_x / 4), (taps_y, step_y / 4)];
    Lines { bytes: Strided { zero_point: 0, ..bytes }, sizes, loops }.sum(
        lowering,
        Memory::Scratch,
        b_zero != 0,
    )
}

impl Lines {
    fn sum(&self, lowering: &mut Lowering<'_, '_>, memory: Memory, is_read: bool) -> Result<Strided> {
        let sums = Strided::claim(lowering, memory, DType::U32, self.sizes);
        // Other zero points would need the program.
        if !is_read && !matches!(lowering.variant, Variant::Tiling(_)) {
            return Ok(sums);
        }
        let mut kernel = Kernel::new(lowering, &TEXT);
        // All shapes share one program.
        kernel.request.recorded = false;
        kernel.width(1);
        bind_sizes(&mut kernel, self.sizes);
        let names = [["DEPTH", "STEP"], ["TAPS_X", "STEP_X"], ["TAPS_Y", "STEP_Y"]];
        for ([size_name, step_name], (size, step)) in names.into_iter().zip(self.loops) {
            kernel.params([(size_name, size), (step_name, step as usize)]);
        }
        let words = count(&self.loops.map(|(size, _)| size));
        let sign_bit = if self.bytes.dtype == DType::I8 { 0x80 } else { 0 };
        kernel.arg("SIGN_BITS", sign_bit * 0x0101_0101);
        kernel.arg("EXCESS", 4 * words * sign_bit.wrapping_add_signed(self.bytes.zero_point as isize));
        self.bytes.words().bind(&mut kernel, "words", false);
        sums.bind(&mut kernel, "sums", true);
        let grid = linear(lowering, count(&self.sizes), words);
        if memory == Memory::Packed {
            lowering.pack(&mut kernel, "sum_bytes", grid)?;
        } else {
            lowering.launch(&mut kernel, "sum_bytes", grid)?;
        }
        Ok(sums)
    }
}
