//! `Convert`: casts and copies of the 64-bit and block types.

use super::axes::by_stride;
use super::launch::ELEMENT_WORK;
use super::walk::{WALK, Walk};
use super::{Axes, Grid, Kernel, Lowering, Operands};
use libtensor_core::{BLOCK_LEN, DType, Lane, MAX_RANK, Result};

static WIDE: [&str; 1] = [include_str!("../../kernels/wide.cl")];
static BLOCKS: [&str; 2] = [WALK, include_str!("../../kernels/blocks.cl")];

pub(super) fn lower(lowering: &mut Lowering<'_, '_>) -> Result<()> {
    let (command, dst, x) =
        (lowering.command, &lowering.command.operands[0].layout, &lowering.command.operands[1].layout);
    // A block type's shortest step is along its blocks, so they lie along slot 0.
    let order = by_stride(if x.dtype.is_block() && !dst.dtype.is_block() { x } else { dst }, 0..dst.rank());
    let axes = Axes::default().merge(command, Operands::one(0) | Operands::one(1), dst.shape(), order);
    let axes = axes.pad(MAX_RANK);
    let blocks = dst.dtype.is_block() || x.dtype.is_block();
    let mut kernel = Kernel::new(lowering, if blocks { &BLOCKS } else { &WIDE });
    kernel.tensor("dst", 0, &axes);
    kernel.tensor("x", 1, &axes);
    if blocks {
        let width = lowering.lanes();
        kernel.width(1 | width);
        let span = if dst.dtype.is_block() { BLOCK_LEN } else { width };
        return Walk { axes, span, band: 1, loads: 2 }.launch(lowering, &mut kernel);
    }
    describe(&mut kernel, ["X_BITS", "X_FRACTION", "X_SIGNED", "X_IS_BOOL"], x.dtype);
    describe(&mut kernel, ["DST_BITS", "DST_FRACTION", "DST_SIGNED", "DST_IS_BOOL"], dst.dtype);
    kernel.sizes(&axes);
    kernel.param("ELEMENTS", dst.len());
    lowering.launch(&mut kernel, "convert", Grid::linear(dst.len(), lowering.tuned_group(), 8 * ELEMENT_WORK))
}

fn describe(kernel: &mut Kernel<'_>, names: [&'static str; 4], dtype: DType) {
    let fraction = match dtype {
        DType::BF16 => 7,
        DType::F16 => 10,
        DType::F32 => 23,
        DType::F64 => 52,
        _ => 0,
    };
    let signed = dtype.is_float() || dtype == DType::I64 || dtype.lane() == Some(Lane::Signed);
    let values = [8 * dtype.size_bytes(), fraction, signed.into(), (dtype == DType::Bool).into()];
    kernel.defines(names.into_iter().zip(values));
}
