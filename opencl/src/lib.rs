//! The OpenCL backend of libtensor.

mod lower;
mod properties;

pub use properties::{DeviceKind, Properties, Vendor};
