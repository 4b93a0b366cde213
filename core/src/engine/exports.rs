//! Exporting a tensor's memory to another library, for longer than its handle or its scope lasts.

use super::{DeviceId, Engine, Native, TensorId};
use crate::Result;
use crate::command::Access;
use crate::storage::HOST;

/// A reference to a storage and a map of it, until it is given to [`Engine::end_export`].
#[derive(Debug)]
#[must_use]
pub struct Export {
    storage: u32,
}

impl Engine<'_> {
    /// Makes a view's memory on a device coherent for an access, waits for it, and keeps it in place.
    ///
    /// On the host the view counts as mapped, and the handle is the address of its element
    /// `[0, 0, ...]`. On another device the whole storage counts as mapped for writing.
    pub fn begin_export(
        &mut self,
        tensor: TensorId,
        device: DeviceId,
        access: Access,
    ) -> Result<(Export, Native)> {
        let storage = self.tensor(tensor)?.storage;
        let number = self.device_number(device)?;
        let native = if number == HOST {
            // The export's map is beside any that the tensor has, and ends apart from it.
            let earlier_map = core::mem::take(&mut self.tensors.get_mut(tensor)?.mapped);
            let first = self.map(tensor, access);
            self.tensors.get_mut(tensor)?.mapped = earlier_map;
            Native { handle: first?.as_ptr().expose_provenance(), offset_bytes: 0 }
        } else {
            let native = self.native(tensor, device, access)?;
            self.storages.devices.finish(number)?;
            let state = &mut self.storages.table[storage];
            state.begin_map(0..state.size_bytes, true);
            native
        };
        self.storages.table[storage].references += 1;
        Ok((Export { storage }, native))
    }

    /// Ends an export.
    ///
    /// # Safety
    /// This engine made it, and the other library is done with the memory.
    #[allow(unsafe_code)]
    pub unsafe fn end_export(&mut self, export: Export) {
        self.storages.table[export.storage].end_map();
        self.storages.release_storage(export.storage);
    }
}
