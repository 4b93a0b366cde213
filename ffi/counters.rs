//! Counters and the trace callback.

use crate::call::call;
use crate::errors::tensor_status;
use crate::pointers::write_struct;
use crate::types::tensor_context;
use core::ffi::{c_char, c_void};
use libtensor_core::engine::{Event, Observer, Watcher};

/// What a context has done since it was made, and what it holds now.
#[repr(C)]
pub struct tensor_counters {
    /// `sizeof(tensor_counters)`, or 0; the caller sets it.
    pub size: u32,
    /// Copies from the host to a device. Where memory is shared there are none.
    pub uploads: u64,
    /// The bytes in those.
    pub upload_bytes: u64,
    /// Copies from a device to the host. From one device to another is one of each.
    pub downloads: u64,
    /// The bytes in those.
    pub download_bytes: u64,
    /// Commands run, on the host too.
    pub launches: u64,
    /// Times that the host waited for a device, or mapped its memory.
    pub waits: u64,
    /// Ops run or recorded on the host because the current device lacks them.
    pub fallbacks: u64,
    /// Programs compiled from source.
    pub builds: u64,
    /// Programs loaded from the cache.
    pub cache_loads: u64,
    /// Buffers obtained from a driver; a recycled one does not count.
    pub allocations: u64,
    /// Tensors alive now.
    pub tensors: usize,
    /// Storages alive now.
    pub storages: usize,
    /// Commands in recordings now.
    pub commands: usize,
    /// Bytes of the pool in use now.
    pub pool_bytes: usize,
    /// A tensor_config::pool_bytes that suffices for the same calls, with the same threads and devices: the
    /// furthest that the pool's blocks have reached, with the gaps between them.
    pub pool_peak_bytes: usize,
    /// The largest block that the pool could give now.
    pub pool_largest_free_bytes: usize,
}

/// Fills `*counters`, which starts as `{0}` or with its `size` set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_get_counters(
    cx: Option<&mut tensor_context>,
    counters: *mut tensor_counters,
) -> tensor_status {
    call(cx, &"get_counters", |engine| {
        let all = engine.counters();
        let value = tensor_counters {
            size: 0,
            uploads: all.uploads,
            upload_bytes: all.upload_bytes,
            downloads: all.downloads,
            download_bytes: all.download_bytes,
            launches: all.launches,
            waits: all.waits,
            fallbacks: all.fallbacks,
            builds: all.builds,
            cache_loads: all.cache_loads,
            allocations: all.allocations,
            tensors: all.tensors,
            storages: all.storages,
            commands: all.commands,
            pool_bytes: all.pool_bytes,
            pool_peak_bytes: all.pool_peak_bytes,
            pool_largest_free_bytes: all.pool_largest_free_bytes,
        };
        // SAFETY: the caller passes the struct.
        unsafe { write_struct(counters, &value) }
    })
}

/// What a ::tensor_event reports: a constant from ::TENSOR_EVENT_UPLOAD on. Later versions may add kinds.
pub type tensor_event_kind = u32;

/// An upload is about to be queued.
pub const TENSOR_EVENT_UPLOAD: tensor_event_kind = 1;
/// A download is about to be queued.
pub const TENSOR_EVENT_DOWNLOAD: tensor_event_kind = 2;
/// A command is about to be queued.
pub const TENSOR_EVENT_LAUNCH: tensor_event_kind = 3;
/// A call failed.
pub const TENSOR_EVENT_ERROR: tensor_event_kind = 4;
/// tensor_record_end() is about to plan a command, which may build kernels, or has planned the last. Not on bare metal.
pub const TENSOR_EVENT_PLAN: tensor_event_kind = 5;

/// Something that happened. It is valid during the callback.
#[repr(C)]
pub struct tensor_event {
    /// The library's `sizeof(tensor_event)`.
    pub size: u32,
    /// What happened.
    pub kind: tensor_event_kind,
    /// For a transfer or a launch, the device's number.
    pub device: u32,
    /// For an error, its status.
    pub status: tensor_status,
    /// For a transfer, its size.
    pub bytes: usize,
    /// For a launch, the op's name, without a closing NUL.
    pub name: *const c_char,
    /// The bytes in `name`.
    pub name_length: usize,
    /// For a launch, its name from tensor_set_layer(), without a closing NUL.
    pub layer: *const c_char,
    /// The bytes in `layer`; 0 if there is none.
    pub layer_length: usize,
    /// For planning, the commands that are done: from 0 to `total`.
    pub done: usize,
    /// For planning, the commands that a replay will run.
    pub total: usize,
}

struct Tracer {
    trace: unsafe extern "C" fn(*mut c_void, *const tensor_event),
    user: *mut c_void,
}

impl Observer for Tracer {
    fn observe(&mut self, event: &Event<'_>) {
        let blank = tensor_event {
            size: size_of::<tensor_event>() as u32,
            kind: 0,
            device: 0,
            status: 0,
            bytes: 0,
            name: c"".as_ptr(),
            name_length: 0,
            layer: c"".as_ptr(),
            layer_length: 0,
            done: 0,
            total: 0,
        };
        let event = match *event {
            Event::Upload { device, bytes, .. } => {
                tensor_event { kind: TENSOR_EVENT_UPLOAD, device: device.into(), bytes, ..blank }
            }
            Event::Download { device, bytes, .. } => {
                tensor_event { kind: TENSOR_EVENT_DOWNLOAD, device: device.into(), bytes, ..blank }
            }
            Event::Launch { device, name, layer, .. } => tensor_event {
                kind: TENSOR_EVENT_LAUNCH,
                device: device.into(),
                name: name.as_ptr().cast(),
                name_length: name.len(),
                layer: if layer.is_empty() { blank.layer } else { layer.as_ptr().cast() },
                layer_length: layer.len(),
                ..blank
            },
            Event::Error(error) => {
                tensor_event { kind: TENSOR_EVENT_ERROR, status: error.status() as tensor_status, ..blank }
            }
            Event::Plan { done, total, .. } => tensor_event { kind: TENSOR_EVENT_PLAN, done, total, ..blank },
            _ => return,
        };
        // SAFETY: the caller of `tensor_set_trace` passed a function that takes its `user`.
        unsafe { (self.trace)(self.user, &event) }
    }
}

/// Has `trace` called with `user` for every transfer, launch, error and step of planning, inside the call that
/// causes it. Null stops it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_set_trace(
    cx: Option<&mut tensor_context>,
    trace: Option<unsafe extern "C" fn(user: *mut c_void, event: *const tensor_event)>,
    user: *mut c_void,
) -> tensor_status {
    call(cx, &"set_trace", |engine| {
        engine.set_observer(Watcher::User, trace.map(|trace| Tracer { trace, user }))
    })
}
