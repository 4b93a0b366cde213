//! Making tensors: from a file's weights, from numbers, and at random.

use super::read::decode;
use super::{Builder, Origin, Tensor, invoke, stored};
use crate::error::ensure;
use crate::graph::Constant;
use crate::limits::element_count;
use crate::{Bytes, Result};
use libtensor_core::engine::{Arg, Owner};
use libtensor_core::{DType, Layout};
use std::ffi::c_void;
use std::ptr::NonNull;

/// Smaller weights are copied, since a device keeps more for borrowed memory than for its own.
const LEAST_WRAPPED_BYTES: usize = 1024;

/// Refuses 64-bit elements that their stored type cannot hold, but for those that exporters write for "no bound".
pub fn check_fit(dtype: DType, bytes: &[u8]) -> Result<()> {
    let narrow = stored(dtype);
    if narrow == dtype {
        return Ok(());
    }
    let (least, most) = range_of(narrow);
    let unbounded = if dtype == DType::F64 { f64::MAX } else { (1u64 << 62) as f64 };
    for value in bytes.chunks_exact(dtype.size_bytes()).map(|element| decode(dtype, element)) {
        let is_misfit = (value < least || value > most) && value.abs() < unbounded;
        ensure!(!is_misfit, Unsupported, "{dtype} is computed as {narrow}, which cannot hold {value:e}");
    }
    Ok(())
}

unsafe extern "C" fn drop_bytes(bytes: *mut c_void) {
    // SAFETY: `wrap` made the box, and the engine calls this once.
    drop(unsafe { Box::from_raw(bytes.cast::<Bytes>()) });
}

impl Builder {
    /// A weight, over the file's own bytes if they are aligned. `is_bound` lets 64-bit values saturate.
    pub fn load(&self, constant: &Constant, is_bound: bool) -> Result<Tensor> {
        let Constant { dtype, shape, bytes, .. } = constant;
        let aligned = bytes.as_ptr().addr().is_multiple_of(dtype.size_bytes());
        let tensor = if aligned && bytes.len() >= LEAST_WRAPPED_BYTES {
            self.wrap(&Layout::contiguous(*dtype, shape)?, bytes)
        } else if bytes.len() >= LEAST_WRAPPED_BYTES {
            // Its memory is then of the kind that the current device prefers.
            let id = self.engine(|engine| engine.from_bytes(*dtype, shape, bytes))?;
            bytes.page_out();
            self.take(id, DType::Bool, Origin::Known)
        } else {
            self.known("load", |engine| engine.from_bytes(*dtype, shape, bytes))
        }?;
        self.engine(|engine| engine.freeze(tensor.id()))?;
        if is_bound { tensor.saturated() } else { tensor.narrowed() }
    }

    fn wrap(&self, layout: &Layout, bytes: &Bytes) -> Result<Tensor> {
        let id = self.engine(|engine| {
            let owner = Owner { release: drop_bytes, data: Box::into_raw(Box::new(bytes.clone())).cast() };
            // SAFETY: the owner keeps the bytes, which nothing writes. If this fails, the engine has not called it.
            unsafe {
                engine
                    .wrap(NonNull::from(&**bytes), false, layout, Some(owner))
                    .inspect_err(|_| drop_bytes(owner.data))
            }
        })?;
        self.take(id, DType::Bool, Origin::Known)
    }

    /// A list of i64, each of which fits in an i32.
    pub fn integers(&self, values: impl IntoIterator<Item = i64>) -> Result<Tensor> {
        let values: Vec<i32> =
            values.into_iter().map(|value| value.clamp(i32::MIN.into(), i32::MAX.into()) as i32).collect();
        let bytes = bytemuck::cast_slice(&values);
        Ok(self
            .known("load", |engine| engine.from_bytes(DType::I32, &[values.len()], bytes))?
            .retyped(DType::I64))
    }

    /// A list of sizes or indices, as i64.
    pub fn sizes(&self, values: &[usize]) -> Result<Tensor> {
        self.integers(values.iter().map(|&value| value as i64))
    }

    pub fn floats(&self, values: &[f32]) -> Result<Tensor> {
        self.known("load", |engine| {
            engine.from_bytes(DType::F32, &[values.len()], bytemuck::cast_slice(values))
        })
    }

    pub fn scalar(&self, dtype: DType, value: f64) -> Result<Tensor> {
        let full = self.known("full", |engine| engine.full(stored(dtype), &[], scalar_arg(dtype, value)))?;
        Ok(full.retyped(dtype))
    }

    /// One value, seen at every index.
    pub fn full(&self, dtype: DType, shape: &[usize], value: f64) -> Result<Tensor> {
        self.scalar(dtype, value)?.broadcast_to(shape)
    }

    /// 0, 1, 2 and so on, as i64.
    pub fn arange(&self, count: usize) -> Result<Tensor> {
        let range =
            self.known("arange", |engine| engine.arange(None, DType::I32, count, Arg::Int(0), Arg::Int(1)));
        Ok(range?.retyped(DType::I64))
    }

    /// Each index along `axis`, in a tensor of `rank` axes that broadcasts along the others.
    pub fn positions(&self, count: usize, axis: usize, rank: usize) -> Result<Tensor> {
        self.arange(count)?.along(axis, rank)
    }

    /// Random f32 from a u32 `seed`: standard normal ones, or uniform ones from 0 up to 1.
    pub fn random(&self, shape: &[usize], seed: &Tensor, normal: bool) -> Result<Tensor> {
        element_count(shape)?;
        let (dtype, id) = (DType::F32, Arg::Tensor(seed.id()));
        if normal {
            seed.op(
                &[],
                invoke!(normal(
                    dtype = dtype,
                    shape = shape,
                    mean = 0f32,
                    deviation = 1f32,
                    seed = id,
                    offset = 0u32
                )),
            )
        } else {
            seed.op(
                &[],
                invoke!(uniform(
                    dtype = dtype,
                    shape = shape,
                    low = 0f32,
                    high = 1f32,
                    seed = id,
                    offset = 0u32
                )),
            )
        }
    }
}

pub(super) fn scalar_arg(dtype: DType, value: f64) -> Arg {
    if dtype.is_float() { Arg::Float(value as f32) } else { Arg::Int(value as i64) }
}

impl Tensor {
    /// A scalar of this tensor's type.
    pub fn like(&self, value: f64) -> Result<Self> {
        self.builder().scalar(self.dtype, value)
    }

    /// A 64-bit tensor as it is stored. A value that does not fit is refused, if it can be seen without a wait.
    pub fn narrowed(self) -> Result<Self> {
        let dtype = self.layout().dtype;
        if stored(dtype) == dtype {
            return Ok(self);
        }
        let is_on_host = |engine: &mut libtensor_core::engine::Engine<'_>| {
            Ok(!engine.is_recording() && engine.residency(self.id())?.current & 1 == 1)
        };
        if self.origin <= Origin::Frozen || self.builder().engine(is_on_host)? {
            let mut fits = Ok(());
            self.each_run(|bytes| {
                if fits.is_ok() {
                    fits = check_fit(dtype, bytes);
                }
            })?;
            fits?;
        }
        self.saturated()
    }

    fn saturated(self) -> Result<Self> {
        let dtype = self.layout().dtype;
        if stored(dtype) == dtype {
            return Ok(self);
        }
        self.op(&[], invoke!(cast(x = self.id(), dtype = stored(dtype))).in_place())
    }

    /// The least and the greatest value of its stored type; infinite for floats.
    pub fn extremes(&self) -> (f64, f64) {
        if self.dtype.is_float() { (f64::NEG_INFINITY, f64::INFINITY) } else { range_of(stored(self.dtype)) }
    }
}

/// The least and the greatest value of a type that is not 64 bits wide. All floats count as f32.
pub fn range_of(dtype: DType) -> (f64, f64) {
    match dtype {
        DType::Bool => (0.0, 1.0),
        DType::U8 => (0.0, u8::MAX.into()),
        DType::I8 => (i8::MIN.into(), i8::MAX.into()),
        DType::U16 => (0.0, u16::MAX.into()),
        DType::I16 => (i16::MIN.into(), i16::MAX.into()),
        DType::U32 => (0.0, u32::MAX.into()),
        DType::I32 => (i32::MIN.into(), i32::MAX.into()),
        _ => (f32::MIN.into(), f32::MAX.into()),
    }
}
