//! The instructions that a GEMM multiplies with, and what they ask of its inputs.

use super::problem::Gemm;
use crate::family::Family;
use crate::lower::launch::MAX_ITERATIONS;
use crate::lower::{Kernel, Lowering, Variant};
use crate::properties::{DotProducts, Properties};
use libtensor_core::DType;

/// How products are made and added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arithmetic {
    /// Each factor is widened to f32 or u32.
    Widened,
    /// In f16, for a few products at a time. Their totals are f32.
    Half,
    /// By 8-bit dot products. The kernels see words of four bytes along K, as elements of u32.
    Dot,
}

/// With fewer columns, each element of `a` is read too seldom to repay a copy of it.
const COLUMNS_WORTH_A_COPY: usize = 8;

impl Arithmetic {
    /// The elements of an input that one k of a kernel stands for.
    pub fn elements(self) -> usize {
        if self == Self::Dot { 4 } else { 1 }
    }

    pub fn best(lowering: &Lowering<'_, '_>, gemm: &Gemm) -> Self {
        let (properties, types) = (lowering.properties, [gemm.a.dtype, gemm.b.dtype]);
        let are_bytes = types.iter().all(|dtype| matches!(dtype, DType::I8 | DType::U8));
        // One work-item adds up each row and column, in a padded copy of the image.
        let dots_suit = gemm.k() <= MAX_ITERATIONS && !gemm.is_mostly_padding();
        let may_be_half = lowering.command.allows_f16_arithmetic() && types == [DType::F16; 2];
        if lowering.cpu || matches!(lowering.variant, Variant::Widened { .. }) {
            Self::Widened
        } else if are_bytes && dots_suit && properties.dot_products.is_some() {
            Self::Dot
        } else if may_be_half && properties.has_half_arithmetic && lowering.has_few_registers() {
            Self::Half
        } else {
            Self::Widened
        }
    }

    /// The GEMM's [`depth_step`](Gemm::depth_step). Aligned vec4s double the share of arithmetic in a small GPU's loop. That
    /// repays a copy of `a`, and a third more products with zeros.
    pub fn depth_step(self, lowering: &Lowering<'_, '_>, gemm: &Gemm) -> usize {
        let vec4 = 4 * self.elements();
        let repays = lowering.has_few_registers()
            && (lowering.recorded || gemm.image.is_some())
            && gemm.columns() >= COLUMNS_WORTH_A_COPY
            && gemm.channels.next_multiple_of(vec4) - gemm.channels <= gemm.channels / 3
            && !gemm.is_mostly_padding();
        if repays { vec4 } else { self.elements() }
    }
}

/// The type that the bytes of `b` are packed as for dot products. A Mali multiplies two of one sign, and
/// an Adreno any but two signed ones.
pub(super) fn dot_type_of_b(lowering: &Lowering<'_, '_>, gemm: &Gemm) -> DType {
    match lowering.properties {
        Properties { family: Family::Mali, .. } | Properties { dot_products: Some(DotProducts::Arm), .. } => {
            gemm.a.dtype
        }
        Properties { family: Family::Adreno, .. } if gemm.a.dtype == DType::I8 => DType::U8,
        _ => gemm.b.dtype,
    }
}

/// Tells `dot.cl` which instruction to use, for bytes of these types.
pub(super) fn bind_dot_products(kernel: &mut Kernel<'_>, types: [DType; 2]) {
    let name = match kernel.request.properties.dot_products {
        Some(DotProducts::Arm) => "ARM_DOT",
        Some(DotProducts::Nvidia) => "NVIDIA_DOT",
        _ => "KHRONOS_DOT",
    };
    kernel.define(name, 1);
    kernel.needs_newest_c = kernel.request.properties.dot_products == Some(DotProducts::Khronos);
    kernel.defines(["A_SIGNED", "B_SIGNED"].into_iter().zip(types.map(|dtype| (dtype == DType::I8).into())));
}
