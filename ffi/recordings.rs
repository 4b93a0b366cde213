//! Recordings.
//!
//! Between tensor_record_begin() and tensor_record_end(), ops and launches are captured, not run; other
//! calls act at once. Ending does work on constants once, fuses chains of elementwise ops into their
//! neighbours, packs the temporaries into one arena, and builds the kernels. A replay reads what its
//! tensors hold *then*, so anything that changes between replays (a frame, a position) is a tensor.
//!
//! Constant weights are rearranged once, and commands and recordings that read the same view share that copy.
//!
//! Making a temporary constant changes nothing: whatever comes from constants alone is computed once anyway.
//! An output, or a tensor from before, cannot be constant if the recording writes it: ::TENSOR_ERROR_READ_ONLY.

use crate::call::call;
use crate::errors::tensor_status;
use crate::pointers::{write_struct, write_text};
use crate::tensors::tensor_list;
use crate::types::{tensor_context, tensor_recording, tensor_t};
use core::ffi::{c_char, c_void};
use libtensor_core::error;
use libtensor_core::recording::Notation;

/// How tensor_format_recording() writes: ::TENSOR_AS_TEXT or ::TENSOR_AS_GRAPHVIZ.
pub type tensor_notation = u32;

/// A line for each launch and for each transfer that a replay may make, with their bytes.
pub const TENSOR_AS_TEXT: tensor_notation = 0;
/// Graphviz's DOT language.
pub const TENSOR_AS_GRAPHVIZ: tensor_notation = 1;

/// What became of a recording's ops.
#[repr(C)]
pub struct tensor_summary {
    /// `sizeof(tensor_summary)`, or 0; the caller sets it.
    pub size: u32,
    /// The commands that were captured.
    pub recorded: usize,
    /// The commands that a replay runs.
    pub launches: usize,
    /// The size of the arenas that hold the temporaries.
    pub arena_bytes: usize,
    /// The most bytes of temporaries alive at once, each rounded up to 64 bytes (16 on bare metal).
    pub peak_bytes: usize,
    /// The rearranged copies of constants that it used when it ended, each counted once. Other recordings may
    /// share them, and count them too.
    pub packed_bytes: usize,
}

/// Starts a recording, which is also a scope. Recordings do not nest: ::TENSOR_ERROR_STATE.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_record_begin(cx: Option<&mut tensor_context>) -> tensor_status {
    call(cx, &"record_begin", |engine| engine.record_begin(true))
}

/// Ends the recording, and releases the tensors made in it except `count` `outputs`, which are unwritten
/// until the first replay. Tensors from before may be written too, and need not be listed. It blocks while
/// kernels build, and ::TENSOR_EVENT_PLAN tells how far it is. If any call failed since the start, it fails with
/// the first such error and keeps nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_record_end(
    cx: Option<&mut tensor_context>,
    outputs: *const tensor_t,
    count: usize,
) -> tensor_recording {
    call(cx, &"record_end", |engine| {
        // SAFETY: the caller passes that many handles.
        let outputs = unsafe { tensor_list(outputs, count) }.inspect_err(|error| engine.report(error));
        engine.record_end(outputs.unwrap_or_default())
    })
}

/// Queues the recording's commands. It builds and allocates nothing. Inside a recording: ::TENSOR_ERROR_STATE.
/// A replay that is refused, as for reading what was never written, has changed nothing. If a device fails
/// part-way, what the replay had written by then reads as an error. So it does if strict mode forbids the
/// transfer that joins a tensor's valid ranges when there are too many.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_replay(
    cx: Option<&mut tensor_context>,
    recording: tensor_recording,
) -> tensor_status {
    call(cx, &"replay", |engine| engine.replay(recording.get()))
}

/// Tries other kernels for the recording's shapes, for about `budget_ms`, on data of its own. It checks
/// each, keeps the fastest, and remembers them in the device's cache. It blocks. `progress`, which may
/// be null, gets the commands done and their total, and returns false to stop early.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_tune(
    cx: Option<&mut tensor_context>,
    recording: tensor_recording,
    budget_ms: u32,
    progress: Option<unsafe extern "C" fn(user: *mut c_void, done: usize, total: usize) -> bool>,
    user: *mut c_void,
) -> tensor_status {
    // SAFETY: the caller passes a function that takes its `user`.
    let mut progress = |done, total| progress.is_none_or(|progress| unsafe { progress(user, done, total) });
    call(cx, &"tune", |engine| engine.tune(recording.get(), u64::from(budget_ms) * 1_000_000, &mut progress))
}

/// Fills `*summary`, which starts as `{0}` or with its `size` set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_recording_summary(
    cx: Option<&mut tensor_context>,
    recording: tensor_recording,
    summary: *mut tensor_summary,
) -> tensor_status {
    call(cx, &"recording_summary", |engine| {
        let found = engine.recording_summary(recording.get())?;
        let value = tensor_summary {
            size: 0,
            recorded: found.recorded,
            launches: found.launches,
            arena_bytes: found.arena_bytes,
            peak_bytes: found.peak_bytes,
            packed_bytes: found.packed_bytes,
        };
        // SAFETY: the caller passes the struct.
        unsafe { write_struct(summary, &value) }
    })
}

/// Writes out the recording's launches, transfers and bytes, as text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_format_recording(
    cx: Option<&mut tensor_context>,
    recording: tensor_recording,
    notation: tensor_notation,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> tensor_status {
    call(cx, &"format_recording", |engine| {
        let notation = match notation {
            TENSOR_AS_TEXT => Notation::Text,
            TENSOR_AS_GRAPHVIZ => Notation::Graphviz,
            _ => return Err(error!(Argument, "{} is no notation", notation)),
        };
        // SAFETY: the caller passes a text buffer.
        unsafe {
            write_text(text, capacity, length, |out| {
                engine.describe_recording(recording.get(), notation, out)
            })
        }
    })
}

/// Frees the recording's commands, kernels and memory. Queued replays still finish. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_release_recording(
    cx: Option<&mut tensor_context>,
    recording: tensor_recording,
) -> tensor_status {
    call(cx, &"release_recording", |engine| {
        if recording.id == 0 { Ok(()) } else { engine.release_recording(recording.get()) }
    })
}
