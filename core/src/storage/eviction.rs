//! Taking a copy away without losing a byte.

#![allow(unsafe_code)]

use super::{Copies, HOST, Origin};
use crate::Result;
use crate::command::Access;

impl Copies<'_, '_> {
    /// Frees a device's copy, once the host has whatever only that device had.
    pub fn evict(&mut self, device: u8) -> Result<()> {
        if self.state.shared != device {
            self.gather(device, HOST)?;
        }
        // Gathering may have made the device's buffer the host's copy.
        if self.state.shared == device {
            self.bind(HOST, Access::ReadWrite)?;
            if self.state.origin == Origin::Device {
                return self.move_into_pool(device);
            }
        }
        self.free_copy(device);
        Ok(())
    }

    /// Replaces a host copy that is a device's buffer, and is mapped, by a block of the pool.
    fn move_into_pool(&mut self, device: u8) -> Result<()> {
        let (from, size_bytes) = (self.host_address()?, self.state.size_bytes);
        let block = self.pool.allocate(size_bytes)?;
        // SAFETY: both hold the whole storage, and the block is fresh.
        unsafe { block.copy_from_nonoverlapping(from, size_bytes) };
        let valid = self.replica(HOST).valid;
        self.free_copy(device);
        self.replica(HOST).valid = valid;
        (self.state.origin, self.state.address) = (Origin::Pool, Some(block));
        Ok(())
    }

    /// Frees the host's copy, once `keeper` has whatever only the host had. Memory that a device
    /// shares stays, as that device's.
    pub fn evict_host(&mut self, keeper: u8) -> Result<()> {
        if self.state.shared == HOST {
            self.gather(HOST, keeper)?;
        }
        if self.state.shared == HOST {
            self.free_copy(HOST);
        }
        Ok(())
    }
}
