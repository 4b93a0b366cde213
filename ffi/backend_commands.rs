//! Commands for your own backend.
//!
//! What tensor_backend::supports and tensor_backend::run are told. A command has a *kind*, *operands*
//! and *steps*. Operand 0 is the destination, which is never empty; the kind's inputs follow, and then
//! tensors that steps load, broadcast to the destination's shape. For each element of the
//! destination, the steps are evaluated in order, and the last one's value is stored. A plain matmul
//! has the one step RESULT. Fused with a bias and a ReLU, it has RESULT, LOAD, APPLY `add` and APPLY `relu`.
//!
//! An APPLY step has the name of the elementwise function that computes it, without `tensor_`, and that
//! function's arguments in order. These are the exceptions:
//!
//! | function | its steps |
//! |---|---|
//! | tensor_remainder() | `mod` |
//! | tensor_greater(), tensor_greater_equal() | `less`, `less_equal`, with the arguments swapped |
//! | tensor_bit_not() | `bit_xor` with a constant |
//! | tensor_clamp() | `maximum`, then `minimum` |
//! | tensor_pow() with some scalar exponents, on a hosted system | `mul` and `div`; or `sqrt` or `rsqrt`, `abs`, `equal` and `where`; `pow` if you refuse those |
//! | tensor_quantize(), tensor_dequantize(), tensor_arange() | casts, `add`, `sub`, `mul`, `div` and `round` |
//! | tensor_quantize_half_away() | those of tensor_quantize(), with `round_half_away` for `round` |
//! | an 8-bit result of a quantized op | `requantize` or `requantize_once`; or a cast, `rounded_product` and a cast. Then `clamp`, and `add` of the zero point |
//! | tensor_quantized_softmax() | among others, `fixed_exp` and `share` |
//! | tensor_uniform(), tensor_normal() | among others, `philox` and `box_muller` |
//! | tensor_nv12_to_rgb() and the other camera formats | `pack_yuv` and `yuv_to_rgb` |
//!
//! `rounded_product` is `round(a * b)`, and `clamp` takes a value and its bounds. `requantize_once` is `requantize` with
//! one rounding, of halves away from zero.
//! The names in the last three rows are internal, and later versions may add names. Accept only those that you know.
//!
//! These functions take no context, so callbacks may call them. Ops of other kinds are not offered;
//! see tensor_set_fallback().

use crate::errors::{TENSOR_ERROR_ARGUMENT, TENSOR_OK, tensor_status};
use crate::pointers::write_struct;
use crate::types::{tensor_dims, tensor_dtype};
use core::ffi::c_char;
use libtensor_core::api::backend::{Command, InputLevels, StepKind};

/// One checked unit of work.
pub struct tensor_command {}

/// What a command computes: a constant from ::TENSOR_COMMAND_MAP on. Later versions may add kinds.
pub type tensor_command_kind = u32;

/// No inputs: the steps alone. Elementwise ops, casts, copies and fills. A loaded operand may be the destination's very view.
pub const TENSOR_COMMAND_MAP: tensor_command_kind = 1;
/// Inputs `[..., M, K]` and `[..., K, N]`, with the batch axes broadcast already; the destination is `[..., M, N]`. `K` may be 0.
pub const TENSOR_COMMAND_MATMUL: tensor_command_kind = 2;
/// Inputs `[N, C, H, W]` and `[O, C / groups, KH, KW]`; the destination is `[N, O, H', W']`. A bias is in the steps.
/// Both inputs are floats, or both are integers.
pub const TENSOR_COMMAND_CONV2D: tensor_command_kind = 3;
/// Input `[N, C, H, W]`; the destination is `[N, C, H', W']`.
pub const TENSOR_COMMAND_MAX_POOL: tensor_command_kind = 4;
/// Likewise. A mean of i8 or u8 is rounded, with halves away from zero. On bare metal, one that counts its padding is
/// not offered if `ceil_mode` makes a window overhang; when hosted, it comes in parts that do not.
pub const TENSOR_COMMAND_AVERAGE_POOL: tensor_command_kind = 5;
/// A matmul whose inputs are each i8 or u8, and are taken less the zero points of tensor_command_levels(). Sums are i32.
pub const TENSOR_COMMAND_QUANTIZED_MATMUL: tensor_command_kind = 6;
/// Likewise a convolution, whose padding adds nothing.
pub const TENSOR_COMMAND_QUANTIZED_CONV2D: tensor_command_kind = 7;
/// Two inputs of the destination's shape, both i8 or both u8; either may be its very view. The result is the i32 sum
/// of their terms, each `requantize((x - zero_point) << 20, multiplier, shift)` with the numbers of tensor_command_levels().
pub const TENSOR_COMMAND_QUANTIZED_ADD: tensor_command_kind = 8;
/// Likewise the first term less the second.
pub const TENSOR_COMMAND_QUANTIZED_SUB: tensor_command_kind = 9;
/// Likewise the product of the inputs less their zero points.
pub const TENSOR_COMMAND_QUANTIZED_MUL: tensor_command_kind = 10;

/// The numbers of a quantized command's two inputs; 0 where its kind has none.
#[repr(C)]
pub struct tensor_input_levels {
    /// `sizeof(tensor_input_levels)`, or 0; the caller sets it.
    pub size: u32,
    /// What each input is taken less.
    pub zero_points: [i32; 2],
    /// The factors of a sum's or a difference's terms.
    pub multipliers: [i32; 2],
    /// With those.
    pub shifts: [i32; 2],
}

/// A command's kind and parameters. Each pair is `{vertical, horizontal}`, and 0 for a kind without a window.
#[repr(C)]
#[derive(Default)]
pub struct tensor_command_info {
    /// `sizeof(tensor_command_info)`, or 0; the caller sets it.
    pub size: u32,
    /// What it computes.
    pub kind: tensor_command_kind,
    /// How many operands it has, the destination included.
    pub operands: u32,
    /// How many steps it has; at least 1.
    pub steps: u32,
    /// The taps of the window.
    pub window: [u32; 2],
    /// The distance between windows.
    pub stride: [u32; 2],
    /// The distance between taps.
    pub dilation: [u32; 2],
    /// The padding above and to the left; the destination's shape implies the rest.
    pub padding: [u32; 2],
    /// A convolution's groups.
    pub groups: u32,
    /// Whether an average counts the padding as zeros.
    pub count_padding: bool,
}

/// Where an operand's elements lie in its buffer. Strides may be negative or 0.
#[repr(C)]
pub struct tensor_operand {
    /// `sizeof(tensor_operand)`, or 0; the caller sets it.
    pub size: u32,
    /// The element type.
    pub dtype: tensor_dtype,
    /// The size of each axis.
    pub shape: tensor_dims,
    /// The distance along each axis, in elements.
    pub strides: tensor_dims,
    /// Where element `[0, 0, ...]` lies.
    pub offset_bytes: usize,
    /// Whether the elements lie packed in row-major order.
    pub contiguous: bool,
}

/// How a step gets its value: a constant from ::TENSOR_STEP_RESULT on. Later versions may add kinds.
pub type tensor_step_kind = u32;

/// What the command's kind computed for this element.
pub const TENSOR_STEP_RESULT: tensor_step_kind = 1;
/// The element of operand `args[0]`.
pub const TENSOR_STEP_LOAD: tensor_step_kind = 2;
/// `bits`, as an f32 for the float types, and else as an i32 or u32.
pub const TENSOR_STEP_CONSTANT: tensor_step_kind = 3;
/// Step `args[0]`, converted as by tensor_cast().
pub const TENSOR_STEP_CAST: tensor_step_kind = 4;
/// The op `name` on the steps `args`.
pub const TENSOR_STEP_APPLY: tensor_step_kind = 5;
/// `offset_bytes` plus the sum of index times stride of operand `args[0]`, which has no buffer.
pub const TENSOR_STEP_POSITION: tensor_step_kind = 6;

/// One value for each element. It is rounded or wrapped to its type before a later step uses it.
#[repr(C)]
pub struct tensor_step {
    /// `sizeof(tensor_step)`, or 0; the caller sets it.
    pub size: u32,
    /// How it gets its value.
    pub kind: tensor_step_kind,
    /// The value's type.
    pub dtype: tensor_dtype,
    /// An operand or earlier steps; an op with fewer than three repeats its last.
    pub args: [u32; 3],
    /// A constant's value.
    pub bits: u32,
    /// The op of an APPLY step, such as `add`, `relu`, or `mod` for tensor_remainder(); else empty.
    pub name: [c_char; 20],
}

/// The command as a callback sees it.
pub(crate) fn opaque(command: &Command) -> *const tensor_command {
    core::ptr::from_ref(command).cast()
}

/// Stores what `f` finds in a command.
///
/// # Safety
/// `command` is null or what [`opaque`] gave the running callback, and `to` is null or a struct that states its size.
unsafe fn answer<T>(
    command: *const tensor_command,
    to: *mut T,
    f: impl FnOnce(&Command) -> Option<T>,
) -> tensor_status {
    // SAFETY: the caller's promise.
    let written =
        unsafe { command.cast::<Command>().as_ref().and_then(f).map(|value| write_struct(to, &value)) };
    if matches!(written, Some(Ok(()))) { TENSOR_OK } else { TENSOR_ERROR_ARGUMENT }
}

/// Fills `*info`, which starts as `{0}` or with its `size` set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_command_describe(
    command: *const tensor_command,
    info: *mut tensor_command_info,
) -> tensor_status {
    let describe = |command: &Command| {
        let mut info = tensor_command_info {
            kind: command.kind() as tensor_command_kind,
            operands: command.operands().len() as u32,
            steps: command.steps().len() as u32,
            ..Default::default()
        };
        if let Some(window) = command.window() {
            (info.window, info.stride) = (window.size, window.stride);
            (info.dilation, info.padding) = (window.dilation, window.padding);
            (info.groups, info.count_padding) = (window.groups, window.count_padding);
        }
        Some(info)
    };
    // SAFETY: the caller passes its callback's command, and the struct.
    unsafe { answer(command, info, describe) }
}

/// Fills `*levels` in the same way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_command_levels(
    command: *const tensor_command,
    levels: *mut tensor_input_levels,
) -> tensor_status {
    let describe = |command: &Command| {
        let InputLevels { zero_points, multipliers, shifts, .. } = command.levels();
        Some(tensor_input_levels { size: 0, zero_points, multipliers, shifts })
    };
    // SAFETY: the caller passes its callback's command, and the struct.
    unsafe { answer(command, levels, describe) }
}

/// Fills `*operand` in the same way. Past the last: ::TENSOR_ERROR_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_command_operand(
    command: *const tensor_command,
    index: u32,
    operand: *mut tensor_operand,
) -> tensor_status {
    let describe = |command: &Command| {
        let layout = command.operands().nth(index as usize)?;
        Some(tensor_operand {
            size: 0,
            dtype: layout.dtype as tensor_dtype,
            shape: tensor_dims::of_shape(layout.shape()),
            strides: tensor_dims::of(layout.strides().iter().copied()),
            offset_bytes: layout.offset_bytes,
            contiguous: layout.is_contiguous(),
        })
    };
    // SAFETY: the caller passes its callback's command, and the struct.
    unsafe { answer(command, operand, describe) }
}

/// Fills `*step` in the same way. Past the last: ::TENSOR_ERROR_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_command_step(
    command: *const tensor_command,
    index: u32,
    step: *mut tensor_step,
) -> tensor_status {
    let describe = |command: &Command| {
        let found = command.steps().nth(index as usize)?;
        let (kind, args, bits, op) = match found.kind {
            StepKind::Result => (TENSOR_STEP_RESULT, [0; 3], 0, ""),
            StepKind::Load(operand) => (TENSOR_STEP_LOAD, [operand; 3], 0, ""),
            StepKind::Constant(bits) => (TENSOR_STEP_CONSTANT, [0; 3], bits, ""),
            StepKind::Cast(from) => (TENSOR_STEP_CAST, [from; 3], 0, ""),
            StepKind::Apply(name, args) => (TENSOR_STEP_APPLY, args, 0, name),
            StepKind::Position(operand) => (TENSOR_STEP_POSITION, [operand; 3], 0, ""),
            _ => return None,
        };
        let mut name = [0; 20];
        name.iter_mut().take(19).zip(op.bytes()).for_each(|(to, from)| *to = from as c_char);
        Some(tensor_step {
            size: 0,
            kind,
            dtype: found.dtype as tensor_dtype,
            args: args.map(|arg| arg as u32),
            bits,
            name,
        })
    };
    // SAFETY: the caller passes its callback's command, and the struct.
    unsafe { answer(command, step, describe) }
}
