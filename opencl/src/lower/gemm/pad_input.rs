//! Copies a GEMM's `a`, where its kernel cannot read it as it lies, or only slowly.

use super::arithmetic::Arithmetic;
use super::choice::{Tiling, vector_width};
use super::problem::{Gemm, Image, Strided, bind_sizes, count};
use super::{ACCUMULATE, bind_accumulator, linear};
use crate::lower::launch::ELEMENT_WORK;
use crate::lower::{Grid, Kernel, Lowering, Memory, Variant};
use libtensor_core::command::{Upsampling, Window};
use libtensor_core::{DType, Result};

static TEXT: [&str; 2] = [ACCUMULATE, include_str!("../../../kernels/gemm/pad_input.cl")];

/// About the most that a CPU's work-item copies.
const CPU_ITEM_ELEMENTS: usize = 4096;

const UNMOVED: Window =
    Window { size: [1; 2], stride: [1; 2], dilation: [1; 2], padding: [0; 2], upsampling: Upsampling::NONE };

fn needs_copy(lowering: &Lowering<'_, '_>, gemm: &Gemm, tiling: Tiling) -> bool {
    // Only the tiled kernel checks borders, and its padding has no zero point.
    let checks_borders = matches!(tiling, Tiling::Tiled(_)) && gemm.arithmetic != Arithmetic::Dot;
    let may_have_borders = gemm.image.is_some_and(|image| {
        let [down, across] = gemm.reach(image.window);
        let inside = image.window.padding == [0; 2] && down <= image.size[0] && across <= image.size[1];
        !(lowering.recorded && inside) || image.upsampling != [1; 2]
    });
    // A processor converts single elements slowly. And elements that lie far apart along K each take a
    // cache line, again for every panel.
    let is_narrow = matches!(gemm.a.dtype, DType::F16 | DType::BF16);
    let is_scattered = lowering.recorded
        && gemm.a.strides[0].abs() > 1
        && gemm.columns() >= 256
        && gemm.accumulator() == DType::F32;
    // Other shapes would need the program.
    let may_have_steps = gemm.depth_step > 1 || (lowering.has_few_registers() && gemm.image.is_some());
    let builds_ahead = may_have_steps && matches!(lowering.variant, Variant::Tiling(_));
    (may_have_borders && !checks_borders)
        || (lowering.cpu && (is_narrow || is_scattered))
        || !gemm.has_whole_steps()
        || builds_ahead
}

/// The GEMM with the `a` that its kernel reads. A copy has its channels side by side, up to the depth. An image's has its
/// padding too, or if that is too large, one row and column of zeros to stand for it.
pub(super) fn pad_input(lowering: &mut Lowering<'_, '_>, gemm: &Gemm, tiling: Tiling) -> Result<Gemm> {
    if !needs_copy(lowering, gemm, tiling) {
        return Ok(*gemm);
    }
    let (a, width, mut read) = (gemm.a, vector_width(lowering), *gemm);
    let mut sizes = a.distinct(gemm.sizes, gemm.row_end());
    sizes[0] = gemm.depth();
    let mut image =
        gemm.image.unwrap_or(Image { window: UNMOVED, size: [sizes[2], sizes[1]], upsampling: [1; 2] });
    if gemm.is_mostly_padding() {
        ([sizes[2], sizes[1]], image.window) = (image.size.map(|size| size + 1), UNMOVED);
    } else if gemm.image.is_some() {
        let (size, window) = (gemm.reach(image.window), Window { padding: [0; 2], ..image.window });
        [sizes[2], sizes[1]] = size;
        read.image = Some(Image { window, size, upsampling: [1; 2] });
    }
    let keeps_type = !lowering.cpu && (gemm.arithmetic == Arithmetic::Dot || a.dtype == DType::F16);
    let (dtype, zero_point) = if keeps_type { (a.dtype, a.zero_point) } else { (gemm.accumulator(), 0) };
    read.a = Strided { zero_point, ..Strided::claim(lowering, Memory::Scratch, dtype, sizes) };
    read.channels = sizes[0];

    let mut kernel = Kernel::new(lowering, &TEXT);
    bind_accumulator(
        &mut kernel,
        gemm.accumulator(),
        [("a_zero", a.zero_point), ("padded_zero", zero_point)],
    );
    kernel.width(1 | width);
    bind_sizes(&mut kernel, sizes);
    kernel.param("CHANNELS", gemm.channels);
    image.bind(&mut kernel);
    a.bind(&mut kernel, "a", false);
    read.a.bind(&mut kernel, "padded", true);
    let grid = if lowering.cpu {
        let run = CPU_ITEM_ELEMENTS.div_ceil(sizes[0].max(1));
        kernel.param("RUN", run);
        let items = count(&sizes[2..]).saturating_mul(sizes[1].div_ceil(run));
        Grid::linear(items, 1, (run * sizes[0]).saturating_mul(ELEMENT_WORK))
    } else {
        linear(lowering, count(&sizes[1..]).saturating_mul(sizes[0].div_ceil(width)), width)
    };
    lowering.launch(&mut kernel, "pad_input", grid)?;
    Ok(read)
}
