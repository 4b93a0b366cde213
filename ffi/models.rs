//! Models.
//!
//! A model is an ONNX or TFLite file, and a function of tensors: applying it issues its ops on the current device.
//! So in a recording it fuses with the ops around it. docs/models.md has the rules and the limits, and
//! docs/model-ops.md the ops. On bare metal, opening one is ::TENSOR_ERROR_UNSUPPORTED: there a model is the C that
//! `tensor compile` makes of it.
//!
//! @code{.c}
//! tensor_model net = tensor_model_open(cx, "detector.tflite", NULL);
//! tensor_record_begin(cx);
//! tensor_t input = letterbox(frame), outputs[2];    // your own ops
//! tensor_model_apply(cx, net, &input, 1, outputs, 2);
//! tensor_t boxes = decode(outputs[0], outputs[1]);  // and more of them
//! tensor_recording step = tensor_record_end(cx, &boxes, 1);
//! @endcode

use crate::call::{Outcome, call};
use crate::errors::tensor_status;
use crate::model_calls as calls;
use crate::types::{tensor_context, tensor_dims, tensor_dtype, tensor_t};
use core::ffi::{c_char, c_void};
use libtensor_core::Status;

/// An open model.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tensor_model {
    /// 0 for null.
    pub id: u64,
}

impl Outcome<Self> for tensor_model {
    fn success(model: Self) -> Self {
        model
    }

    fn failure(_: Status) -> Self {
        Self { id: 0 }
    }
}

/// A setting of a node. It has `count` integers, floats or bytes, and the other two pointers are null.
#[repr(C)]
pub struct tensor_model_attribute {
    /// Its name.
    pub name: *const c_char,
    /// How many values it has; 1 for a single number.
    pub count: usize,
    /// Integers, flags and codes.
    pub integers: *const i64,
    /// Floats.
    pub floats: *const f32,
    /// A text, with a NUL after its bytes. Several texts have a NUL after each.
    pub text: *const c_char,
}

/// A node of a model, as an op of yours sees it. It lasts until that returns.
#[repr(C)]
pub struct tensor_model_node {
    /// Its name in the file, or else that of its first output.
    pub name: *const c_char,
    /// Its op.
    pub op: *const c_char,
    /// Its settings, but for tensors and subgraphs. A custom op of TFLite has its options' bytes as the text
    /// `options`, and each number among them too if they are a FlexBuffers map.
    pub attributes: *const tensor_model_attribute,
    /// How many those are.
    pub attribute_count: usize,
    /// Its inputs; ::TENSOR_NONE for one that is left out. What the model calls i64 is i32 here, and f64 is f32.
    pub inputs: *const tensor_t,
    /// How many those are.
    pub input_count: usize,
    /// Where the op stores a tensor for each output.
    pub outputs: *mut tensor_t,
    /// How many those are.
    pub output_count: usize,
}

/// An op of yours. It runs each time that its model is applied, and returns ::TENSOR_OK or why it failed.
///
/// Unlike other callbacks it may use the context, and issues ops as any code does. So in a recording they are
/// recorded, and it must not read values. It runs in a scope of its own, and does not release its inputs.
pub type tensor_model_lowering = Option<
    unsafe extern "C" fn(
        user: *mut c_void,
        cx: *mut tensor_context,
        node: *const tensor_model_node,
    ) -> tensor_status,
>;

/// An op that you supply, or that replaces the library's.
#[repr(C)]
pub struct tensor_model_op {
    /// As errors spell it: `Fancy` in TFLite and in ONNX's default domain, and else as in `com.example.Fancy`.
    pub name: *const c_char,
    /// What it does.
    pub lowering: tensor_model_lowering,
    /// Passed to that.
    pub user: *mut c_void,
}

/// How to open a model.
#[repr(C)]
pub struct tensor_model_options {
    /// `sizeof(tensor_model_options)`, or 0.
    pub size: u32,
    /// If not 0, a model with unsupported ops opens all the same. It can then be described, but not applied.
    pub allow_unsupported: u32,
    /// Your ops, which are copied.
    pub ops: *const tensor_model_op,
    /// How many those are.
    pub op_count: usize,
}

/// What a model takes and gives.
#[repr(C)]
pub struct tensor_model_info {
    /// `sizeof(tensor_model_info)`, or 0; the caller sets it.
    pub size: u32,
    /// How many inputs it takes.
    pub input_count: usize,
    /// How many outputs it gives.
    pub output_count: usize,
}

/// An input or an output of a model. The pointers last until the model is closed.
#[repr(C)]
pub struct tensor_model_port {
    /// `sizeof(tensor_model_port)`, or 0; the caller sets it.
    pub size: u32,
    /// The element type, or 0 if the file leaves it open.
    pub dtype: tensor_dtype,
    /// Its name in the file.
    pub name: *const c_char,
    /// Whether the file gives its axes, and there are no more than ::TENSOR_MAX_RANK.
    pub has_shape: bool,
    /// The size of each axis; -1 for a free one, which may have any.
    pub shape: tensor_dims,
    /// For each axis its name, such as `batch`, or an empty string.
    pub axis_names: *const *const c_char,
    /// How many scales it has: 0 unless it is quantized, and more than 1 if they vary along `quantized_axis`.
    pub scale_count: usize,
    /// An integer `q` stands for `(q - zero_point) * scale`.
    pub scales: *const f32,
    /// One for each scale.
    pub zero_points: *const i64,
    /// The axis along which they vary.
    pub quantized_axis: usize,
}

/// Opens an ONNX or TFLite file, telling them apart by their contents. `options` may be null. It takes one of
/// `limits.objects`, and keeps the graph on the heap.
///
/// The file and its external data are mapped, as by tensor_file_open(), until the model is closed and the
/// recordings that use it are released. Weights that are aligned there are not copied.
///
/// Errors, which name the file: ::TENSOR_ERROR_IO; ::TENSOR_ERROR_FORMAT if it is damaged or of another kind;
/// ::TENSOR_ERROR_UNSUPPORTED, with a list of all the ops that cannot run; ::TENSOR_ERROR_LIMIT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_model_open(
    cx: Option<&mut tensor_context>,
    path: *const c_char,
    options: *const tensor_model_options,
) -> tensor_model {
    let place = calls::Place::of(&cx);
    // SAFETY: the caller passes a string and options, and leaves the file unchanged.
    call(cx, &"model_open", |engine| unsafe { calls::open(engine, place, path, options) })
}

/// tensor_model_open() for a file in memory, at any alignment, which has no external data. The bytes must stay
/// unchanged until the model is closed and the recordings that use it are released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_model_open_bytes(
    cx: Option<&mut tensor_context>,
    data: *const c_void,
    size_bytes: usize,
    options: *const tensor_model_options,
) -> tensor_model {
    let place = calls::Place::of(&cx);
    // SAFETY: the caller passes options, and lends the bytes for as long as anything holds them.
    call(cx, &"model_open_bytes", |engine| unsafe {
        calls::open_bytes(engine, place, crate::pointers::array(data.cast(), size_bytes)?, options)
    })
}

/// Closes a model. Its outputs and the recordings that use it stay valid. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_model_close(cx: Option<&mut tensor_context>, model: tensor_model) -> tensor_status {
    call(cx, &"model_close", |engine| if model.id == 0 { Ok(()) } else { calls::close(engine, model) })
}

/// Counts a model's inputs and outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_model_describe(
    cx: Option<&mut tensor_context>,
    model: tensor_model,
    info: *mut tensor_model_info,
) -> tensor_status {
    // SAFETY: the caller passes the struct.
    call(cx, &"model_describe", |engine| unsafe {
        crate::pointers::write_struct(info, &calls::describe(engine, model)?)
    })
}

/// Describes the input at `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_model_input(
    cx: Option<&mut tensor_context>,
    model: tensor_model,
    index: usize,
    port: *mut tensor_model_port,
) -> tensor_status {
    // SAFETY: the caller passes the struct.
    call(cx, &"model_input", |engine| unsafe {
        crate::pointers::write_struct(port, &calls::port(engine, model, false, index)?)
    })
}

/// Describes the output at `index`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_model_output(
    cx: Option<&mut tensor_context>,
    model: tensor_model,
    index: usize,
    port: *mut tensor_model_port,
) -> tensor_status {
    // SAFETY: the caller passes the struct.
    call(cx, &"model_output", |engine| unsafe {
        crate::pointers::write_struct(port, &calls::port(engine, model, true, index)?)
    })
}

/// Issues a model's ops on the current device, at the shapes of these inputs, and stores a new contiguous tensor for
/// each output. The counts are the model's. On failure the outputs are null, and the message names the node.
///
/// An input may be any view, and may be i32 where the model takes i64. A node that needs values, as `NonZero` and
/// `If` do, reads them back. In a recording that is ::TENSOR_ERROR_STATE, unless they follow from shapes, weights, and
/// small integer inputs of ::TENSOR_KIND_CONSTANT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_model_apply(
    cx: Option<&mut tensor_context>,
    model: tensor_model,
    inputs: *const tensor_t,
    input_count: usize,
    outputs: *mut tensor_t,
    output_count: usize,
) -> tensor_status {
    // SAFETY: the caller passes as many handles as it counts, and room for the outputs.
    unsafe { calls::apply(cx, model, (inputs, input_count), (outputs, output_count)) }
}

/// Gives a streaming model's variables their first values again, in its recordings too. It issues ops.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_model_reset(cx: Option<&mut tensor_context>, model: tensor_model) -> tensor_status {
    call(cx, &"model_reset", |engine| calls::reset(engine, model))
}
