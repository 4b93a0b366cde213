//! Bare metal opens no model, so no handle names one.

use super::Place;
use crate::call::call;
use crate::errors::tensor_status;
use crate::models::{tensor_model, tensor_model_info, tensor_model_options, tensor_model_port};
use crate::types::{tensor_context, tensor_t};
use core::ffi::c_char;
use libtensor_core::engine::Engine;
use libtensor_core::{Result, error};

fn refuse<T>() -> Result<T> {
    Err(error!(Unsupported, "bare metal has no models"))
}

pub(crate) unsafe fn open(
    _: &mut Engine<'_>,
    _: Place,
    _: *const c_char,
    _: *const tensor_model_options,
) -> Result<tensor_model> {
    refuse()
}

pub(crate) unsafe fn open_bytes(
    _: &mut Engine<'_>,
    _: Place,
    _: &[u8],
    _: *const tensor_model_options,
) -> Result<tensor_model> {
    refuse()
}

pub(crate) fn close(_: &mut Engine<'_>, _: tensor_model) -> Result<()> {
    refuse()
}

pub(crate) use close as reset;

pub(crate) fn describe(_: &Engine<'_>, _: tensor_model) -> Result<tensor_model_info> {
    refuse()
}

pub(crate) fn port(_: &Engine<'_>, _: tensor_model, _: bool, _: usize) -> Result<tensor_model_port> {
    refuse()
}

pub(crate) unsafe fn apply(
    cx: Option<&mut tensor_context>,
    _: tensor_model,
    _: (*const tensor_t, usize),
    _: (*mut tensor_t, usize),
) -> tensor_status {
    call(cx, &"model_apply", |_| refuse::<()>())
}
