//! The names by which a declaration says what a parameter or a result is for. `make generate` gives
//! each its form in C, C++ and Rust.

use crate::engine::{Arg, TensorId};

/// Where a result goes. `None` makes a new contiguous tensor.
pub type Destination = Option<TensorId>;
/// A tensor of integers, whatever the first input's type.
pub type Indices = TensorId;
/// A tensor that may have a narrower type than the first input.
pub type Weights = TensorId;
/// A tensor of bools or floats, whatever the first input's type.
pub type Mask = TensorId;
/// Floats that say where an image is sampled, whatever its type.
pub type Locations = TensorId;
/// The number of an image for each box: integers, which in Rust are i32.
pub type ImageIndices = TensorId;
/// A tensor of integers that says which class each box has, whatever the first input's type.
pub type Classes = TensorId;
/// A second destination, of i32.
pub type Count = TensorId;
/// A bias, which has the type of the weights' totals.
pub type TotalsBias = TensorId;
/// A bias of i32, for the sums of a quantized layer.
pub type SumsBias = TensorId;
/// The factors of a quantized layer: floats, or numbers in fixed point.
pub type Scales = TensorId;
/// A tensor or a scalar of the result's type, which need not be the first input's.
pub type ResultArg = Arg;
/// An axis that is usually the last.
pub type LastAxis = isize;

/// The axes of a reduction.
#[derive(Clone, Copy)]
pub struct Axes<'a> {
    /// None means all of them.
    pub list: &'a [isize],
    /// They stay in the result, with size 1.
    pub keepdims: bool,
}

/// A result of the type that the arguments choose. A plain `TensorId` has the first input's type.
pub type Chosen = TensorId;
/// A result in which bools and narrow integers have widened to 32 bits.
pub type Totals = TensorId;
/// The totals of `conv2d`. Its Rust method gives the first input's type, and `conv2d_integer` the totals'.
pub type Convolved = TensorId;
/// A result of bools.
pub type Bools = TensorId;
/// A result of u8.
pub type Bytes = TensorId;
/// A result of i32 indices.
pub type Positions = TensorId;
