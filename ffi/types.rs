//! Handles, shapes and element types.
//!
//! A handle is 64 bits, and null when its `id` is 0. One that is stale, foreign or invented gets
//! ::TENSOR_ERROR_HANDLE. Tensors are row-major, of rank 0 to 6, and may be empty.

use crate::call::Outcome;
use core::ffi::c_char;
use libtensor_core::command::Access;
use libtensor_core::engine::{Arg, DeviceId, KernelId, RecordingId, TensorId};
use libtensor_core::{DType, MAX_RANK, Result, Status, ensure, error};

/// Holds tensors, devices and recordings; tensor_init() makes one.
pub struct tensor_context {}

/// A tensor: a view of a storage. As an op's input it may also be a scalar from tensor_float() or tensor_int().
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tensor_t {
    /// 0 for null.
    pub id: u64,
}

/// A device: the host, an OpenCL device, or a backend of your own.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tensor_device {
    /// 0 for null.
    pub id: u64,
}

/// A recording of ops.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tensor_recording {
    /// 0 for null.
    pub id: u64,
}

/// A custom kernel.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tensor_kernel {
    /// 0 for null.
    pub id: u64,
}

macro_rules! handles {
    ($($c:ident $rust:ident;)*) => {$(
        impl $c {
            #[inline]
            pub(crate) fn get(self) -> $rust {
                $rust(self.id)
            }
        }

        impl Outcome<$rust> for $c {
            #[inline]
            fn success(handle: $rust) -> Self {
                Self { id: handle.0 }
            }

            #[inline]
            fn failure(_: Status) -> Self {
                Self { id: 0 }
            }
        }
    )*};
}

handles! {
    tensor_t TensorId;
    tensor_device DeviceId;
    tensor_recording RecordingId;
    tensor_kernel KernelId;
}

// The low 24 bits of immediates. Bits 20 to 23 are a kind that no handle has. types.h repeats the first two.
pub(crate) const NONE: u64 = 0xc7_e50a;
const NEW: u64 = 0xd7_e50a;
const FLOAT: u64 = 0xe7_e50a;
const INT: u64 = 0xf7_e50a;
const TAG_BITS: u32 = 24;

impl tensor_t {
    /// As an op's destination: `None` for `TENSOR_NEW`.
    #[inline]
    pub(crate) fn dst(self) -> Option<TensorId> {
        (self.id != NEW).then_some(self.get())
    }

    /// As an op's optional input: `None` for `TENSOR_NONE`.
    #[inline]
    pub(crate) fn optional(self) -> Option<TensorId> {
        (self.id != NONE).then_some(self.get())
    }

    /// As an op's input, which may be a scalar.
    #[inline]
    pub(crate) fn arg(self) -> Arg {
        match self.id & ((1 << TAG_BITS) - 1) {
            INT => Arg::Int(self.id as i64 >> TAG_BITS),
            FLOAT => Arg::Float(f32::from_bits((self.id >> 32) as u32)),
            _ => Arg::Tensor(self.get()),
        }
    }
}

/// A scalar for an op on float tensors, as in `tensor_mul(cx, y, x, tensor_float(0.5f))`. It needs no release.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_float(value: f32) -> tensor_t {
    tensor_t { id: u64::from(value.to_bits()) << 32 | FLOAT }
}

/// A scalar for an op on tensors of any type that holds it. Past 40 bits, it is tensor_float() of the value.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_int(value: i64) -> tensor_t {
    match value << TAG_BITS >> TAG_BITS == value {
        true => tensor_t { id: (value << TAG_BITS) as u64 | INT },
        false => tensor_float(value as f32),
    }
}

/// The most axes that a tensor has.
pub const TENSOR_MAX_RANK: usize = 6;

/// One number for each axis: a shape, strides, an index, or a list of axes. Write one with TENSOR_DIMS().
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tensor_dims {
    /// How many of `at` are in use.
    pub rank: i32,
    /// The numbers, outermost axis first.
    pub at: [isize; TENSOR_MAX_RANK],
}

impl tensor_dims {
    pub(crate) fn of(numbers: impl Iterator<Item = isize>) -> Self {
        let mut dims = Self::default();
        for (to, number) in dims.at.iter_mut().zip(numbers) {
            (*to, dims.rank) = (number, dims.rank + 1);
        }
        dims
    }

    pub(crate) fn of_shape(shape: &[usize]) -> Self {
        Self::of(shape.iter().map(|&size| size as isize))
    }

    /// The numbers in use.
    pub(crate) fn list(&self) -> Result<&[isize]> {
        const { assert!(TENSOR_MAX_RANK == MAX_RANK) };
        self.at
            .get(..self.rank as usize)
            .ok_or_else(|| error!(Shape, "rank {} is not from 0 to 6", self.rank))
    }

    /// The numbers as sizes.
    pub(crate) fn shape(&self) -> Result<&[usize]> {
        let sizes = self.list()?;
        ensure!(sizes.iter().all(|&size| size >= 0), Shape, "a size is negative");
        Ok(bytemuck::cast_slice(sizes))
    }
}

/// An element type: one of the constants from ::TENSOR_BOOL to ::TENSOR_Q4_0.
pub type tensor_dtype = u32;

/// One byte; any value but 0 is true.
pub const TENSOR_BOOL: tensor_dtype = 1;
/// `uint8_t`.
pub const TENSOR_U8: tensor_dtype = 2;
/// `int8_t`.
pub const TENSOR_I8: tensor_dtype = 3;
/// `uint16_t`.
pub const TENSOR_U16: tensor_dtype = 4;
/// `int16_t`.
pub const TENSOR_I16: tensor_dtype = 5;
/// `uint32_t`.
pub const TENSOR_U32: tensor_dtype = 6;
/// `int32_t`.
pub const TENSOR_I32: tensor_dtype = 7;
/// `uint64_t`. The 64-bit types are stored, moved, viewed and cast, but take no arithmetic.
pub const TENSOR_U64: tensor_dtype = 8;
/// `int64_t`.
pub const TENSOR_I64: tensor_dtype = 9;
/// IEEE 754 binary16.
pub const TENSOR_F16: tensor_dtype = 10;
/// bfloat16.
pub const TENSOR_BF16: tensor_dtype = 11;
/// `float`.
pub const TENSOR_F32: tensor_dtype = 12;
/// `double`.
pub const TENSOR_F64: tensor_dtype = 13;
/// GGML's Q8_0: 32 elements in a block of 34 bytes. Shapes and strides count elements; no view cuts a block.
pub const TENSOR_Q8_0: tensor_dtype = 14;
/// GGML's Q4_0: 32 elements in a block of 18 bytes.
pub const TENSOR_Q4_0: tensor_dtype = 15;

pub(crate) fn to_dtype(code: tensor_dtype) -> Result<DType> {
    DType::from_code(code).ok_or_else(|| error!(Argument, "{} is no element type", code))
}

/// A type's lower-case name, such as `"f32"`, in static memory; null if there is no such type.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_dtype_name(dtype: tensor_dtype) -> *const c_char {
    DType::from_code(dtype).map_or(core::ptr::null(), |dtype| dtype.c_name().as_ptr())
}

/// The bytes in one element, or in one block of a block type; 0 if there is no such type.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_dtype_bytes(dtype: tensor_dtype) -> usize {
    DType::from_code(dtype).map_or(0, DType::size_bytes)
}

/// What is done with a tensor's elements: ::TENSOR_READ, ::TENSOR_WRITE or ::TENSOR_READ_WRITE.
pub type tensor_access = u32;

/// They are only read.
pub const TENSOR_READ: tensor_access = 1;
/// Every element of the view is written and none is read, so the old values need not be fetched.
pub const TENSOR_WRITE: tensor_access = 2;
/// They are read, or only some are written.
pub const TENSOR_READ_WRITE: tensor_access = 3;

pub(crate) fn to_access(code: tensor_access) -> Result<Access> {
    match code {
        TENSOR_READ => Ok(Access::Read),
        TENSOR_WRITE => Ok(Access::Write),
        TENSOR_READ_WRITE => Ok(Access::ReadWrite),
        _ => Err(error!(Argument, "{} is no access", code)),
    }
}
