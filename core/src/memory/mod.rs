//! Memory without a heap: tables carved from the caller's bytes, and the pool.

mod pool;
mod region;
mod table;

pub(crate) use pool::{POOL_ALIGN_BYTES, Placed, Pool};
pub(crate) use region::{Region, Stack};
pub(crate) use table::{NO_INDEX, Table};
