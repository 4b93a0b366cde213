//! The OpenCL backend of libtensor.
