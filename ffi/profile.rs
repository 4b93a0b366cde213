//! Profiles.
//!
//! A profile has one *span* for each transfer and launch. An OpenCL device times its own, which adds a few
//! microseconds to each. The times are those of queueing on a device that was opened later, on a backend
//! written in C, and on an OpenCL queue that you hold and that lacks `CL_QUEUE_PROFILING_ENABLE`.
//!
//! @code{.c}
//! tensor_profile_begin(cx, NULL);
//! tensor_replay(cx, step);
//! tensor_profile_end(cx, NULL);
//! tensor_save_trace(cx, "trace.json");   // open it in Perfetto
//! @endcode

use crate::call::call;
use crate::counters::{TENSOR_EVENT_DOWNLOAD, TENSOR_EVENT_LAUNCH, TENSOR_EVENT_UPLOAD, tensor_event_kind};
use crate::errors::tensor_status;
use crate::pointers::{read_struct, span, store, write_grown_struct, write_text};
use crate::types::tensor_context;
use core::ffi::{c_char, c_void};
use core::fmt::Write;
use core::mem::offset_of;
use libtensor_core::profile::{Clock, SpanKind};
use libtensor_core::{Result, error};

/// How to take a profile.
#[repr(C)]
pub struct tensor_profile_options {
    /// `sizeof(tensor_profile_options)`, or 0.
    pub size: u32,
    /// The most spans to keep, up to 1048576; the table and the trace count the rest. Each takes
    /// up to 48 bytes of the pool. Default 16384, or 64 on bare metal. Layers take more as they are met; a span
    /// whose layer finds no room has none.
    pub spans: u32,
    /// Returns a rising count of nanoseconds. Default: the system's clock; bare metal must give one.
    pub clock_ns: Option<unsafe extern "C" fn(user: *mut c_void) -> u64>,
    /// Yours, for the clock.
    pub user: *mut c_void,
}

/// One transfer or launch of a profile.
#[repr(C)]
pub struct tensor_span {
    /// `sizeof(tensor_span)`; the caller sets it. With 0, the fields from `layer` on are left alone.
    pub size: u32,
    /// ::TENSOR_EVENT_UPLOAD, ::TENSOR_EVENT_DOWNLOAD or ::TENSOR_EVENT_LAUNCH.
    pub kind: tensor_event_kind,
    /// The device's number.
    pub device: u32,
    /// The op's name, or "upload" or "download", without a closing NUL. It is never freed.
    pub name: *const c_char,
    /// The bytes in `name`.
    pub name_length: usize,
    /// For a transfer, its size.
    pub bytes: usize,
    /// When it began, since the profile did.
    pub start_ns: u64,
    /// How long it took.
    pub duration_ns: u64,
    /// For a launch, its name from tensor_set_layer(), without a closing NUL. It is valid until the next call
    /// that does not read the profile.
    pub layer: *const c_char,
    /// The bytes in `layer`; 0 if there is none.
    pub layer_length: usize,
}

/// Blocks until the devices are idle, drops any earlier profile, and begins a new one. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_profile_begin(
    cx: Option<&mut tensor_context>,
    options: *const tensor_profile_options,
) -> tensor_status {
    call(cx, &"profile_begin", |engine| {
        // SAFETY: the caller passes options or null.
        let options = unsafe { read_struct(options) }?;
        // SAFETY: the caller passes a clock that takes its `user`.
        let given_clock = options.clock_ns.map(|now_ns| unsafe { Clock::foreign(now_ns, options.user) });
        let spans = if options.spans == 0 { platform::SPANS } else { options.spans as usize };
        engine.begin_profile(spans, given_clock.map_or_else(platform::clock, Ok)?)
    })
}

/// Blocks until the devices are idle, ends the profile, and sets `*spans`, unless it is null, to their number.
/// The calls below read it, and give ::TENSOR_ERROR_STATE before then. If there are layers, the table takes
/// memory from the pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_profile_end(
    cx: Option<&mut tensor_context>,
    spans: *mut usize,
) -> tensor_status {
    call(cx, &"profile_end", |engine| {
        let wanted = span(spans, usize::from(!spans.is_null()))?.len() == 1;
        engine.end_profile()?;
        // SAFETY: the caller passes a place for the result.
        if wanted { unsafe { store(spans, engine.profile()?.spans().len()) } } else { Ok(()) }
    })
}

/// Fills `*span`, which starts as `{0}` or with its `size` set. Spans are in the order of queueing.
/// Past the last: ::TENSOR_ERROR_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_profile_span(
    cx: Option<&mut tensor_context>,
    index: usize,
    span: *mut tensor_span,
) -> tensor_status {
    call(cx, &"profile_span", |engine| {
        let profile = engine.profile()?;
        let (spans, layer) = (profile.spans(), profile.layer(index));
        let found =
            spans.get(index).ok_or_else(|| error!(Argument, "the profile has {} spans", spans.len()))?;
        let kind = match found.kind {
            SpanKind::Upload => TENSOR_EVENT_UPLOAD,
            SpanKind::Download => TENSOR_EVENT_DOWNLOAD,
            _ => TENSOR_EVENT_LAUNCH,
        };
        let (name, name_length, device) = (found.name.as_ptr().cast(), found.name.len(), found.device.into());
        let (bytes, start_ns, duration_ns) = (found.bytes, found.start_ns, found.duration_ns);
        let (layer, layer_length) = (layer.as_str().as_ptr().cast(), layer.len());
        let value = tensor_span {
            size: 0,
            kind,
            device,
            name,
            name_length,
            bytes,
            start_ns,
            duration_ns,
            layer,
            layer_length,
        };
        // SAFETY: the caller passes the struct.
        unsafe { write_grown_struct(span, &value, offset_of!(tensor_span, layer)) }
    })
}

/// Writes a table, as text, with the count, the time and the share of each op of each layer on each device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_format_profile(
    cx: Option<&mut tensor_context>,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> tensor_status {
    // SAFETY: the caller passes a text buffer, which takes any text.
    call(cx, &"format_profile", |engine| unsafe {
        write_text(text, capacity, length, |out| engine.profile().map(|profile| _ = write!(out, "{profile}")))
    })
}

/// Writes the Trace Event JSON that Perfetto opens, as text. Each device has a track for its launches, one for
/// uploads and one for downloads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_format_trace(
    cx: Option<&mut tensor_context>,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> tensor_status {
    // SAFETY: the caller passes a text buffer, which takes any text.
    call(cx, &"format_trace", |engine| unsafe {
        write_text(text, capacity, length, |out| {
            engine.profile().map(|profile| _ = profile.format_trace(out))
        })
    })
}

/// Saves that JSON atomically, as tensor_save() does, and blocks meanwhile.
///
/// Errors: ::TENSOR_ERROR_IO. On bare metal: ::TENSOR_ERROR_UNSUPPORTED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_save_trace(
    cx: Option<&mut tensor_context>,
    path: *const c_char,
) -> tensor_status {
    // SAFETY: the caller passes a string.
    call(cx, &"save_trace", |engine| unsafe { crate::paths::save_trace(&engine.profile()?, path) })
}

/// Ends any profile, and gives its memory back to the pool.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_release_profile(cx: Option<&mut tensor_context>) -> tensor_status {
    call(cx, &"release_profile", |engine| {
        engine.drop_profile();
        Ok(())
    })
}

#[cfg(feature = "hosted")]
mod platform {
    use super::*;

    pub(super) const SPANS: usize = 16384;

    pub fn clock() -> Result<Clock> {
        Ok(libtensor::system_clock())
    }
}

#[cfg(not(feature = "hosted"))]
mod platform {
    use super::*;

    pub(super) const SPANS: usize = 64;

    pub fn clock() -> Result<Clock> {
        Err(error!(Argument, "a profile needs a clock on bare metal"))
    }
}
