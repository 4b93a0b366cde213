//! Ops that make, fill, copy and cast tensors.
//!
//! Each returns its destination. The types that they name are explained with the elementwise ops.
