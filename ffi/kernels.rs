//! Custom kernels.
//!
//! Your own OpenCL C runs on tensors with automatic coherence, and can be recorded. A tensor is passed
//! as its buffer and, so that the kernel handles any view, as a block of metadata. Every source starts
//! with these:
//!
//! @code{.c}
//! typedef struct { int shape[6], strides[6], offset, rank, count, reserved; } tensor_metadata;
//! int tensor_index(tensor_metadata view, int i);  // where row-major element i lies in the buffer
//! @endcode
//!
//! Strides and offset count elements; past the rank, sizes are 1 and strides 0.

use crate::call::call;
use crate::errors::tensor_status;
use crate::pointers::{Text, array, optional_string, string, write_text};
use crate::types::{tensor_access, tensor_context, tensor_dims, tensor_kernel, tensor_t, to_access};
use core::ffi::{c_char, c_void};
use libtensor_core::command::MAX_KERNEL_ARGS;
use libtensor_core::engine::{KernelText, LaunchArg};
use libtensor_core::{Result, error};

/// What a ::tensor_arg passes: one of the constants from ::TENSOR_ARG_IN to ::TENSOR_ARG_LOCAL.
pub type tensor_arg_kind = u32;

/// A tensor's buffer, which the kernel only reads.
pub const TENSOR_ARG_IN: tensor_arg_kind = 1;
/// A tensor's buffer; the kernel writes every element of the view, and reads none.
pub const TENSOR_ARG_OUT: tensor_arg_kind = 2;
/// A tensor's buffer, which the kernel reads or writes in part.
pub const TENSOR_ARG_IN_OUT: tensor_arg_kind = 3;
/// A tensor's `tensor_metadata`, by value. A view with an offset or strides must come with it.
pub const TENSOR_ARG_METADATA: tensor_arg_kind = 4;
/// The `size_bytes` at `value`, by value; at most 16.
pub const TENSOR_ARG_SCALAR: tensor_arg_kind = 5;
/// `size_bytes` of local memory.
pub const TENSOR_ARG_LOCAL: tensor_arg_kind = 6;

/// One argument of a kernel. The macros from TENSOR_IN() to TENSOR_LOCAL() write these.
#[repr(C)]
pub struct tensor_arg {
    /// What it passes.
    pub kind: tensor_arg_kind,
    /// For a buffer or metadata.
    pub tensor: tensor_t,
    /// For a scalar. It is copied at the launch, and a recording keeps that copy.
    pub value: *const c_void,
    /// For a scalar or local memory.
    pub size_bytes: usize,
}

impl tensor_arg {
    /// # Safety
    /// A scalar's `value` points at its bytes.
    unsafe fn decode(&self) -> Result<LaunchArg<'_>> {
        Ok(match self.kind {
            TENSOR_ARG_IN | TENSOR_ARG_OUT | TENSOR_ARG_IN_OUT => {
                LaunchArg::Tensor(self.tensor.get(), to_access(self.kind)?)
            }
            TENSOR_ARG_METADATA => LaunchArg::Metadata(self.tensor.get()),
            // SAFETY: the caller passes that many bytes.
            TENSOR_ARG_SCALAR => LaunchArg::Scalar(unsafe { array(self.value.cast(), self.size_bytes) }?),
            TENSOR_ARG_LOCAL => LaunchArg::Local(self.size_bytes),
            kind => return Err(error!(Argument, "{} is no kind of argument", kind)),
        })
    }
}

/// Builds the kernel `entry` of an OpenCL C source for the current device, and blocks meanwhile. `options`
/// and `log` may be null. On ::TENSOR_ERROR_BUILD, `log` holds as much of the compiler's log as fits.
///
/// Other errors: ::TENSOR_ERROR_UNSUPPORTED unless an OpenCL device with a compiler is the current one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_build_kernel(
    cx: Option<&mut tensor_context>,
    source: *const c_char,
    entry: *const c_char,
    options: *const c_char,
    log: *mut c_char,
    log_capacity: usize,
) -> tensor_kernel {
    // SAFETY: the caller passes strings and a text buffer.
    call(cx, &"build_kernel", |engine| unsafe {
        let mut log = Text::new(log, log_capacity)?;
        engine.build_kernel(string(source)?, string(entry)?, optional_string(options)?, &mut |piece| {
            log.push(piece.as_bytes())
        })
    })
}

/// Queues or records a kernel on its own device, with up to 24 arguments, 16 of them tensors. `global` has
/// one to three sizes. `local` has as many, which divide them, or is ::TENSOR_NO_DIMS for the driver's
/// choice. The kernel must keep to the elements of its views, and to the access that each declares.
/// Views may overlap. A `global` size of 0 launches nothing.
///
/// Errors: ::TENSOR_ERROR_ARGUMENT if the arguments do not match the kernel's parameters, as far as the
/// driver tells them; ::TENSOR_ERROR_READ_ONLY; ::TENSOR_ERROR_OVERLAP if a view that is written repeats elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_launch(
    cx: Option<&mut tensor_context>,
    kernel: tensor_kernel,
    global: tensor_dims,
    local: tensor_dims,
    args: *const tensor_arg,
    count: usize,
) -> tensor_status {
    // SAFETY: the caller passes that many arguments, and vouches for the kernel.
    call(cx, &"launch", |engine| unsafe {
        let mut decoded = heapless::Vec::<_, MAX_KERNEL_ARGS>::new();
        for arg in array(args, count)? {
            decoded
                .push(arg.decode()?)
                .map_err(|_| error!(Limit, "a kernel has at most {} arguments", MAX_KERNEL_ARGS))?;
        }
        engine.launch(kernel.get(), global.shape()?, local.shape()?, &decoded)
    })
}

/// Writes the parameters by which a kernel takes `x` under a name, as text:
/// `__global const float *name, tensor_metadata name_meta`. A uniform tensor is `__constant`. A name that is
/// no C identifier is ::TENSOR_ERROR_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_format_declaration(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    name: *const c_char,
    access: tensor_access,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> tensor_status {
    // SAFETY: the caller passes a string and a text buffer.
    call(cx, &"format_declaration", |engine| unsafe {
        write_text(text, capacity, length, |out| {
            engine.kernel_text(x.get(), string(name)?, KernelText::Declaration(to_access(access)?), out)
        })
    })
}

/// Writes the expression for row-major element `i` of a tensor so declared, as text:
/// `name[tensor_index(name_meta, i)]`. For f16 it is a `vload_half`, and bf16 is its 16 bits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_format_element(
    cx: Option<&mut tensor_context>,
    x: tensor_t,
    name: *const c_char,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> tensor_status {
    // SAFETY: the caller passes a string and a text buffer.
    call(cx, &"format_element", |engine| unsafe {
        write_text(text, capacity, length, |out| {
            engine.kernel_text(x.get(), string(name)?, KernelText::Element, out)
        })
    })
}

/// Makes the handle stale. Recordings that launch the kernel keep it. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_release_kernel(
    cx: Option<&mut tensor_context>,
    kernel: tensor_kernel,
) -> tensor_status {
    call(
        cx,
        &"release_kernel",
        |engine| if kernel.id == 0 { Ok(()) } else { engine.release_kernel(kernel.get()) },
    )
}
