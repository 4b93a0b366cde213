//! Taking a copy away without losing a byte.

#![allow(unsafe_code)]

use super::{HOST, Machine, Origin};
use crate::Result;
use crate::command::Access;

impl Machine<'_> {
    /// Frees a device's copy, once the host has whatever only that device had.
    pub fn evict(&mut self, storage: u32, device: u8) -> Result<()> {
        if self.storages[storage].shared != device {
            self.gather(storage, device, HOST)?;
        }
        // Gathering may have made the device's buffer the host's copy.
        if self.storages[storage].shared == device {
            self.bind(storage, HOST, Access::ReadWrite)?;
            if self.storages[storage].origin == Origin::Device {
                return self.move_into_pool(storage, device);
            }
        }
        self.free_copy(storage, device);
        Ok(())
    }

    /// Replaces a host copy that is a device's buffer, and is mapped, by a block of the pool.
    fn move_into_pool(&mut self, storage: u32, device: u8) -> Result<()> {
        let (from, size_bytes) = (self.host_address(storage)?, self.storages[storage].size_bytes);
        let block = self.pool.allocate(size_bytes)?;
        // SAFETY: both hold the whole storage, and the block is fresh.
        unsafe { block.copy_from_nonoverlapping(from, size_bytes) };
        let valid = self.replicas(storage).first().map(|host| host.valid).unwrap_or_default();
        self.free_copy(storage, device);
        self.replicas_mut(storage).iter_mut().take(1).for_each(|host| host.valid = valid);
        (self.storages[storage].origin, self.storages[storage].address) = (Origin::Pool, Some(block));
        Ok(())
    }

    /// Frees the host's copy, once `keeper` has whatever only the host had. Memory that a device
    /// shares stays, as that device's.
    pub fn evict_host(&mut self, storage: u32, keeper: u8) -> Result<()> {
        if self.storages[storage].shared == HOST {
            self.gather(storage, HOST, keeper)?;
        }
        if self.storages[storage].shared == HOST {
            self.free_copy(storage, HOST);
        }
        Ok(())
    }
}
