//! Tensor files by path.
