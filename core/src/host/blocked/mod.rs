//! The cache-blocked kernels of matmul, convolution and pooling, which firmware leaves out.
//!
//! A *driver* tiles the work, packs operands into scratch memory and shares tasks among the workers.
//! It decides from the command, the target and the plan's `id` alone, so planning, packing and running agree.
//! What the drivers decline goes to the `direct` kernels.

mod arithmetic;
mod attention;
mod conv;
mod depthwise;
mod gemm;
mod gemv;
mod implicit_gemm;
mod long_sums;
mod matmul;
mod microkernel;
mod padded_tile;
mod planar;
mod planes;
mod pool;
mod scratch;
mod short_matmul;
mod tiling;
mod windows;
mod winograd;
mod zero_points;

use super::HostKernel;
pub(super) use conv::supports;

pub(super) const MATMUL: HostKernel =
    HostKernel { plan: Some(matmul::plan), pack: Some(matmul::pack), ..HostKernel::new(matmul::run) };
pub(super) const CONV2D: HostKernel =
    HostKernel { plan: Some(conv::plan), pack: Some(conv::pack), ..HostKernel::new(conv::run) };
pub(super) const ATTENTION: HostKernel =
    HostKernel { plan: Some(attention::plan), ..HostKernel::new(attention::run) };
pub(super) const POOL: HostKernel = HostKernel { plan: Some(pool::plan), ..HostKernel::new(pool::run) };
