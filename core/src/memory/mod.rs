//! Memory without a heap: tables and a pool, in the caller's bytes or in what a [`System`] gives.

mod blocks;
mod growing;
mod interned;
mod pool;
mod region;
mod system;
mod table;

pub(crate) use blocks::block_bytes;
pub(crate) use interned::{EntryId, Interned};
pub(crate) use pool::{Placed, Pool};
pub(crate) use region::{Region, Stack};
pub use system::{Filling, Growth, IfHosted, System, refused};
pub(crate) use table::{NO_INDEX, Table};
