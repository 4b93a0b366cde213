//! The OpenCL backend of libtensor.

mod properties;

pub use properties::{DeviceKind, Properties, Vendor};
