//! Naming the layer that ops belong to.

use super::Engine;
use crate::{Error, Result};

impl Engine<'_> {
    /// Names the ops that follow, until it is called again; `""` ends that. The name is copied. One of more
    /// than [`MAX_LAYER_BYTES`](super::MAX_LAYER_BYTES) keeps its end. Bare metal ignores it.
    #[inline]
    pub fn set_layer(&mut self, name: &str) -> Result<()> {
        self.storages.layers.set(name);
        Ok(())
    }

    /// The name that ops get now; empty if there is none.
    #[inline]
    pub fn layer(&self) -> &str {
        self.storages.layers.current().as_str()
    }

    /// Names the current layer in an error that names no layer or file yet. The C and Rust APIs do so for
    /// every failed call; code that sets a layer and ends it within one call does so before it ends it.
    #[must_use]
    #[inline(always)]
    pub fn in_layer(&self, error: Error) -> Error {
        self.storages.layers.current().blame(error)
    }

    /// Names a recorded command's layer in its error.
    #[inline(always)]
    pub(crate) fn in_layer_of(&self, index: u32, error: Error) -> Error {
        if !crate::capacities::HOSTED {
            return error;
        }
        let id = self.commands.entry(index).map(|(_, entry)| entry.layer);
        self.storages.layers.get(id.unwrap_or_default()).blame(error)
    }
}
