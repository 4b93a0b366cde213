//! Reductions, ops along an axis, and normalisation.
//!
//! `axes` lists the axes to reduce, as in `TENSOR_AXES(1, 2)`; ::TENSOR_ALL_AXES, the empty list, means
//! all of them. They leave the shape, unless the list ends in ::TENSOR_KEEPDIMS.

use crate::types::tensor_dims;
use libtensor_core::ops::{Axes, Extreme, SortOrder};
use libtensor_core::{Result, error};

/// As the last of a reduction's axes, as in `TENSOR_AXES(-1, TENSOR_KEEPDIMS)`: the reduced axes stay,
/// with size 1. On its own it reduces them all.
pub const TENSOR_KEEPDIMS: isize = 1000;

pub(super) fn to_axes(axes: &tensor_dims) -> Result<Axes<'_>> {
    Ok(match axes.list()? {
        [list @ .., TENSOR_KEEPDIMS] => Axes { list, keepdims: true },
        list => Axes { list, keepdims: false },
    })
}

/// Which end of the order top-k takes: ::TENSOR_LARGEST or ::TENSOR_SMALLEST.
pub type tensor_extreme = u32;

/// The greatest values, greatest first.
pub const TENSOR_LARGEST: tensor_extreme = 0;
/// The least values, least first.
pub const TENSOR_SMALLEST: tensor_extreme = 1;

pub(super) fn to_extreme(code: tensor_extreme) -> Result<Extreme> {
    match code {
        TENSOR_LARGEST => Ok(Extreme::Largest),
        TENSOR_SMALLEST => Ok(Extreme::Smallest),
        _ => Err(error!(Argument, "{} is no end of the order", code)),
    }
}

/// Which way a sort goes: ::TENSOR_ASCENDING or ::TENSOR_DESCENDING.
pub type tensor_sort_order = u32;

/// From the least value to the greatest, and then NaN.
pub const TENSOR_ASCENDING: tensor_sort_order = 2;
/// NaN, and then from the greatest value to the least.
pub const TENSOR_DESCENDING: tensor_sort_order = 3;

// The orders are apart from the extremes, so that TENSOR_LARGEST is refused here, and does not sort upward.
pub(super) fn to_sort_order(code: tensor_sort_order) -> Result<SortOrder> {
    match code {
        TENSOR_ASCENDING => Ok(SortOrder::Ascending),
        TENSOR_DESCENDING => Ok(SortOrder::Descending),
        _ => Err(error!(Argument, "{} is no order to sort in", code)),
    }
}
