//! The commands of all recordings, each in no more bytes than it needs.
//!
//! A command's fixed part is an entry of a table. Its nodes and operands, its *body*, are a block of the
//! *command memory*: the rest of the tables' bytes. A block that does not fit there is taken from the pool.

mod compact;
mod stored;

pub use stored::StoredCommand;

use crate::capacities::{POOL_ALIGN_BYTES, TYPICAL_BODY_BYTES};
use crate::command::Command;
use crate::memory::{IfHosted, Placed, Pool, System};
use crate::storage::{LayerId, PreparedLaunch};
use crate::{Result, memory};
use core::mem::MaybeUninit;
use stored::MAX_BODY_BYTES;

/// The least by which command memory grows.
const SEGMENT_BYTES: usize = 60 << 10;

/// A command in the engine's table. It holds a reference to each operand's storage.
#[repr(C)]
pub struct Recorded {
    pub prepared: PreparedLaunch,
    pub next: u32,
    /// An object that the command needs, or `NO_INDEX`.
    pub object: u32,
    pub layer: LayerId,
    /// A bit for each operand that is read, and whose storage no earlier command writes.
    pub inputs: u16,
    /// A bit for each operand that may need bytes from before the replay; the inputs are among them.
    pub inherits: u16,
    /// A bit for each operand that may need bytes that another device wrote during the replay.
    pub crossings: u16,
    pub planned: bool,
    pub owns_arena: bool,
    pub command: StoredCommand,
}

/// The rest of the tables' bytes, as an allocator.
pub struct CommandMemory<'m> {
    blocks: Pool<'m>,
    /// Where tables that grow get more.
    system: IfHosted<&'m dyn System>,
    /// Room to unpack one command, where the stack has none. It is kept while there are commands.
    pub buffer: Option<Placed<[Command]>>,
}

impl<'m> CommandMemory<'m> {
    /// The bytes for the bodies of `count` of the largest commands.
    pub const fn most_bytes(count: u32) -> usize {
        let alignment_bytes = if count > 0 { POOL_ALIGN_BYTES } else { 0 };
        memory::block_bytes(MAX_BODY_BYTES).saturating_mul(count as usize).saturating_add(alignment_bytes)
    }

    /// The bytes for those of `count` typical commands and one of any size, or for the buffer in its place.
    pub const fn least_bytes(count: u32) -> usize {
        const SPARE_BYTES: usize = memory::block_bytes(size_of::<Command>()) + POOL_ALIGN_BYTES;
        let bytes = TYPICAL_BODY_BYTES.saturating_mul(count as usize).saturating_add(SPARE_BYTES);
        if count > 1 { bytes } else { count as usize * const { Self::most_bytes(1) } }
    }

    #[inline(always)]
    pub fn new(bytes: &'m mut [MaybeUninit<u8>], system: Option<&'m dyn System>) -> Self {
        Self { blocks: Pool::new(bytes), system: IfHosted::new(system), buffer: None }
    }

    /// An array of `len` default values, here if there is room and else in `pool`.
    pub fn place<T: Default>(&mut self, pool: &mut Pool<'_>, len: usize) -> Result<Placed<[T]>> {
        if let Ok(array) = self.blocks.place_array(len) {
            return Ok(array);
        }
        let Some(system) = self.system.get() else { return pool.place_array(len) };
        self.blocks.extend(system, SEGMENT_BYTES)?;
        self.blocks.place_array(len)
    }

    /// Whether what [`place`](Self::place) returned lies here, and not in the pool.
    pub fn holds<T>(&self, array: &Placed<[T]>) -> bool {
        self.system.get().is_some() || self.blocks.began_with(array)
    }

    /// Gives back what `place` returned, if anything.
    pub fn remove<T>(&mut self, pool: &mut Pool<'_>, array: Option<Placed<[T]>>) {
        match array {
            Some(array) if self.holds(&array) => self.blocks.remove(array),
            Some(array) => pool.remove(array),
            None => {}
        }
    }
}
