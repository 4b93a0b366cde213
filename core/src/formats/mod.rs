//! Tensor file formats and DLPack.
