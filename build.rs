//! Generates tensor.h.

fn main() {}
