//! A storage from its creation to its last release, and memory that it borrows meanwhile.

use super::coherence::Replica;
use super::intervals::Intervals;
use super::{Copies, Storage, Storages};
use crate::backend::Buffer;
use crate::command::Access;
use crate::error::Topic;
use crate::{DType, Result};

impl Storages<'_> {
    /// A storage with one reference. It takes no memory until a copy is needed.
    pub fn create_storage(&mut self, size_bytes: usize, dtype: DType, home: u8) -> Result<u32> {
        self.replicas.reserve(self.devices.replicas_of(self.table.next_index() + 1).start)?;
        let storage = self.table.insert(Topic::Storages, Storage::default)?;
        if let Some(state) = self.table.get_mut(storage) {
            (state.size_bytes, state.references) = (size_bytes, 1);
            (state.home, state.align_bytes) = (home, dtype.align_bytes() as u8);
        }
        self.replicas.grow_to(self.devices.replicas_of(storage + 1).start);
        Ok(storage)
    }

    pub fn release_storage(&mut self, storage: u32) {
        self.table[storage].references -= 1;
        if self.table[storage].references == 0 {
            self.destroy_storage(storage);
        }
    }

    pub(super) fn destroy_storage(&mut self, storage: u32) {
        let mut copies = self.copies(storage);
        // A release cannot fail, so results that cannot reach the user's memory are given up.
        let _ = copies.write_back();
        (0..copies.devices.count()).rev().for_each(|device| copies.free_copy(device));
        copies.return_to_owner();
        self.table.remove(storage);
    }

    /// Makes the user's memory on one device the only valid copy of a storage, for all bytes.
    pub fn borrow(&mut self, storage: u32, device: u8, buffer: Buffer) {
        let mut copies = self.copies(storage);
        copies.forget_contents();
        let Replica { buffer: kept, valid } = &mut copies.replicas[usize::from(device)];
        *kept = buffer;
        if copies.state.size_bytes > 0 {
            valid.set(&(0..copies.state.size_bytes), true);
        }
    }
}

impl Copies<'_, '_> {
    /// Brings results home to the memory that the user lent.
    pub fn write_back(&mut self) -> Result<()> {
        self.devices.work().map_or(Ok(()), |work| (work.gather_home)(self))
    }

    /// [`write_back`](Self::write_back), where other devices may have some.
    pub(super) fn gather_home(&mut self) -> Result<()> {
        let keeper = self.state.adopted;
        if self.state.is_borrowed() && self.state.last_writer != 0 {
            for device in 0..self.devices.count() {
                self.gather(device, keeper)?;
            }
            self.bind(keeper, Access::Read)?;
        }
        Ok(())
    }

    #[allow(unsafe_code)]
    pub fn return_to_owner(&mut self) {
        if let Some(release) = self.state.release.take() {
            // SAFETY: whoever lent the memory vouched for this call, and `take` makes it the only one.
            unsafe { release(self.state.owner_data) };
        }
    }

    /// Makes every byte unwritten, and keeps the memory.
    pub fn forget_contents(&mut self) {
        self.replicas.iter_mut().for_each(|replica| replica.valid = Intervals::default());
        (self.state.damaged, self.state.last_writer) = (false, 0);
    }

    /// Whether no byte is valid anywhere.
    pub fn is_blank(&self) -> bool {
        self.replicas.iter().all(|replica| replica.valid.is_empty())
    }
}
