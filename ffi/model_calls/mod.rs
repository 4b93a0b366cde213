//! What is behind the entry points of `models`, which only the hosted library has.

#[cfg(not(feature = "hosted"))]
mod bare;
#[cfg(feature = "hosted")]
mod custom;
#[cfg(feature = "hosted")]
mod hosted;

#[cfg(not(feature = "hosted"))]
pub(crate) use bare::*;
#[cfg(feature = "hosted")]
pub(crate) use hosted::*;

use crate::types::tensor_context;

/// The address of a context, which a model enters again for each of its ops.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "hosted"), expect(dead_code, reason = "bare metal applies no model"))]
pub(crate) struct Place(*mut tensor_context);

impl Place {
    pub fn of(cx: &Option<&mut tensor_context>) -> Self {
        Self(cx.as_deref().map_or(core::ptr::null(), core::ptr::from_ref).cast_mut())
    }
}
