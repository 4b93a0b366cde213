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
    HostKernel { run: matmul::run, plan: Some(matmul::plan), pack: Some(matmul::pack) };
pub(super) const CONV2D: HostKernel =
    HostKernel { run: conv::run, plan: Some(conv::plan), pack: Some(conv::pack) };
pub(super) const ATTENTION: HostKernel =
    HostKernel { run: attention::run, plan: Some(attention::plan), pack: None };
pub(super) const POOL: HostKernel = HostKernel { run: pool::run, plan: Some(pool::plan), pack: None };
