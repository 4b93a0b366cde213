//! The default parallel-for.
