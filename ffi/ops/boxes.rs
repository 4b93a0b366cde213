//! Boxes.

use libtensor_core::ops::BoxFormat;
use libtensor_core::{Result, error};

/// What the four numbers of a box are: one of the `TENSOR_BOX_` constants. Either axis may be the first of each pair.
pub type tensor_box_format = u32;

/// Two opposite corners, in either order.
pub const TENSOR_BOX_CORNERS: tensor_box_format = 0;
/// The centre, and then the size. A box with a negative size is empty.
pub const TENSOR_BOX_CENTER_SIZE: tensor_box_format = 1;

pub(super) fn to_box_format(code: tensor_box_format) -> Result<BoxFormat> {
    match code {
        TENSOR_BOX_CORNERS => Ok(BoxFormat::Corners),
        TENSOR_BOX_CENTER_SIZE => Ok(BoxFormat::CenterSize),
        _ => Err(error!(Argument, "{} is no format of boxes", code)),
    }
}
