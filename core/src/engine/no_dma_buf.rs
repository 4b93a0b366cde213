//! What stands for `dma_buf.rs` on bare metal, which has no dma-bufs.

#![allow(unsafe_code, missing_docs, clippy::missing_safety_doc)]

use super::{DeviceId, Engine, Owner, TensorId};
use crate::{Layout, Result, error};

impl Engine<'_> {
    pub unsafe fn wrap_dma_buf(
        &mut self,
        _: DeviceId,
        _: i32,
        _: usize,
        _: bool,
        _: &Layout,
        _: Option<Owner>,
    ) -> Result<TensorId> {
        Err(error!(Unsupported, "this build of the library has no dma-bufs"))
    }

    pub unsafe fn rebind_dma_buf(&mut self, _: TensorId, _: i32) -> Result<()> {
        Err(error!(Argument, "the tensor does not wrap a dma-buf"))
    }
}
