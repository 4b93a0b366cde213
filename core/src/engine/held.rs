//! What an extension needs to keep tensors of its own beside the user's, and to compute them.

use super::{Engine, TensorId};
use crate::storage::HOST;
use crate::{Layout, Result};
use core::mem::replace;

/// A view that no scope owns and no handle names, until it is given to [`Engine::release_held`].
#[derive(Debug)]
#[must_use]
pub struct Held {
    storage: u32,
    layout: Layout,
}

#[allow(unsafe_code)]
impl Engine<'_> {
    /// Keeps a tensor's view, whatever becomes of its handle.
    pub fn hold(&mut self, tensor: TensorId) -> Result<Held> {
        let &super::registry::Tensor { storage, layout, .. } = self.tensor(tensor)?;
        self.storages.table[storage].references += 1;
        Ok(Held { storage, layout })
    }

    /// A new handle of a held view.
    ///
    /// # Safety
    /// This engine holds it.
    pub unsafe fn held_tensor(&mut self, held: &Held) -> Result<TensorId> {
        self.storages.table[held.storage].references += 1;
        self.insert_tensor(held.storage, &held.layout)
    }

    /// Ends a hold.
    ///
    /// # Safety
    /// This engine holds it.
    pub unsafe fn release_held(&mut self, held: Held) {
        self.storages.release_storage(held.storage);
    }

    /// Whether ops are being recorded.
    pub fn is_recording(&self) -> bool {
        self.capture.is_some()
    }

    /// Runs the ops of `f` now and on the host, even while a recording is being made.
    pub fn at_once<T>(&mut self, f: impl FnOnce(&mut Self) -> T) -> T {
        let (capture, device) = (self.capture.take(), replace(&mut self.current, HOST));
        let result = f(self);
        (self.capture, self.current) = (capture, device);
        result
    }
}
