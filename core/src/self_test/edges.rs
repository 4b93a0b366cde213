//! Commands at the edges where kernels go wrong: tails of tiles, narrow accumulators, and windows.
//!
//! Each keeps its operands and its result within 3.5 KiB, so only one axis is long at a time. 135, 67
//! and 35 leave a tail after any tile whose size is a power of two.

use super::commands::Values::{self, Large, Least, Small};
use super::commands::{Op, shapes};
use crate::DType::{self, F16, F32, I8, I16, I32, U8};
use crate::error::Reason;
use crate::ops::{Conv2dOptions, Pool2dOptions};
use crate::{Shape, Status};

pub(super) struct Edge {
    pub op: Op,
    pub dtypes: &'static [DType],
    pub shapes: [Shape; 2],
    pub values: Values,
    /// Its details are the type and the two shapes.
    pub fault: Reason,
}

const FLOATS: &[DType] = &[F32, F16];
const NUMBERS: &[DType] = &[F32, F16, I8, I32];

const ADD: Op = |engine, a, b| engine.add(None, a.into(), b.into());
const MATMUL: Op = |engine, a, b| engine.matmul(None, a, b);

pub(super) const CONV2D: Conv2dOptions =
    Conv2dOptions { stride: [1; 2], padding: [0; 2], extra_padding: [0; 2], dilation: [1; 2], groups: 1 };
pub(super) const POOL: Pool2dOptions = Pool2dOptions {
    stride: [0; 2],
    padding: [0; 2],
    extra_padding: [0; 2],
    dilation: [0; 2],
    count_padding: false,
    ceil_mode: false,
};

// Options are constants, and so take no stack.
macro_rules! conv2d {
    ($($field:ident: $value:expr),*) => {
        |engine, x, weight| engine.conv2d(None, x, weight, None, &Conv2dOptions { $($field: $value,)* ..CONV2D })
    };
}

macro_rules! pool {
    ($op:ident $size:tt $(, $field:ident: $value:expr)*) => {
        |engine, x, _| engine.$op(None, x, $size, &Pool2dOptions { $($field: $value,)* ..POOL })
    };
}

macro_rules! edges {
    ($($what:literal: $op:expr, $dtypes:expr, $values:expr, $a:tt $b:tt;)*) => {
        pub(super) static EDGES: &[Edge] = &[$(Edge {
            op: $op,
            dtypes: $dtypes,
            shapes: shapes(&$a, &$b),
            values: $values,
            fault: Reason::worded(Status::Device, concat!($what, " differs from the host's ({}, {} and {})")),
        }),*];
    };
}

edges! {
    "add with a tail in each row": ADD, NUMBERS, Small, [2, 135] [2, 135];
    "add of many rows and a column": ADD, NUMBERS, Small, [67, 3] [67, 1];
    "add that broadcasts four axes": ADD, NUMBERS, Small, [2, 1, 4, 5] [3, 4, 1];
    "add of integers that f32 cannot hold": ADD, &[I32], Large, [8, 16] [8, 16];

    "matmul with a tail in K": MATMUL, NUMBERS, Small, [2, 135] [135, 3];
    "matmul with a tail in K": MATMUL, NUMBERS, Small, [8, 35] [35, 8];
    "matmul with K in several tiles": MATMUL, NUMBERS, Small, [8, 48] [48, 8];
    "matmul with a tail in M": MATMUL, NUMBERS, Small, [135, 2] [2, 3];
    "matmul with a tail in N": MATMUL, NUMBERS, Small, [3, 2] [2, 135];
    "matmul with tails in M, K and N": MATMUL, NUMBERS, Small, [19, 13] [13, 17];
    "matmul of one row": MATMUL, NUMBERS, Small, [1, 35] [35, 19];
    "matmul of one column": MATMUL, NUMBERS, Small, [19, 35] [35, 1];
    "matmul with broadcast batches": MATMUL, NUMBERS, Small, [2, 1, 3, 5] [3, 5, 4];
    "matmul whose sums need 32 bits": MATMUL, &[I8, U8, I16, I32], Least, [8, 16] [16, 8];
    "matmul whose sums need 32 bits": MATMUL, &[I8, U8], Least, [3, 67] [67, 5];
    "matmul whose sums f32 cannot hold": MATMUL, &[I8], Least, [1, 1501] [1501, 1];

    "conv2d with a tail in its channels": conv2d!(), FLOATS, Small, [1, 35, 2, 3] [2, 35, 2, 2];
    "conv2d with a tail in its filters": conv2d!(), FLOATS, Small, [1, 3, 2, 3] [35, 3, 1, 1];
    "conv2d with a tail in its width": conv2d!(padding: [1, 1]), FLOATS, Small, [1, 2, 2, 67] [2, 2, 3, 3];
    "conv2d with a tail in its height": conv2d!(padding: [1, 1]), FLOATS, Small, [1, 2, 67, 2] [2, 2, 3, 3];
    "conv2d with strides": conv2d!(stride: [2, 3]), FLOATS, Small, [2, 2, 8, 10] [3, 2, 3, 3];
    "conv2d with uneven padding": conv2d!(padding: [2, 0], extra_padding: [-1, 1]), FLOATS, Small, [1, 2, 5, 6] [3, 2, 3, 3];
    "conv2d with dilation": conv2d!(dilation: [2, 3]), FLOATS, Small, [1, 2, 7, 9] [3, 2, 3, 3];
    "conv2d with groups": conv2d!(groups: 2), FLOATS, Small, [1, 4, 4, 5] [6, 2, 3, 3];
    "depthwise conv2d": conv2d!(groups: 11, padding: [1, 1]), FLOATS, Small, [1, 11, 4, 5] [11, 1, 3, 3];

    "max_pool2d with a tail in its width": pool!(max_pool2d [2, 2]), NUMBERS, Small, [1, 2, 3, 71] [1, 1];
    "max_pool2d with a tail in its channels": pool!(max_pool2d [2, 2]), NUMBERS, Small, [1, 35, 2, 4] [1, 1];
    "max_pool2d with strides and dilation": pool!(max_pool2d [3, 2], stride: [1, 3], dilation: [2, 3]), NUMBERS, Small, [1, 2, 7, 11] [1, 1];
    "max_pool2d of negative values with padding": pool!(max_pool2d [3, 3], stride: [2, 2], padding: [1, 1]), NUMBERS, Least, [1, 2, 5, 6] [1, 1];
    "average_pool2d that counts its padding": pool!(average_pool2d [3, 2], stride: [2, 1], padding: [1, 1], count_padding: true), FLOATS, Small, [1, 2, 5, 6] [1, 1];
    "average_pool2d over a whole image": pool!(average_pool2d [7, 5]), FLOATS, Small, [1, 19, 7, 5] [1, 1];
}
