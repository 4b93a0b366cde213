//! Single elements as numbers: getting, setting and comparing them on the host.

#![allow(unsafe_code)]

use super::{Engine, TensorId};
use crate::capacities::HOSTED;
use crate::command::Access;
use crate::layout::wrap_index;
use crate::storage::{Cause, HOST};
use crate::{BLOCK_LEN, DType, Layout, Result, ensure, error};
use bytemuck::pod_read_unaligned as load;
use half::{bf16, f16};

/// The value of one element, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Of a bool.
    Bool(bool),
    /// Of a signed integer.
    Signed(i64),
    /// Of an unsigned integer.
    Unsigned(u64),
    /// Of an f32, a narrower float or a block type.
    Single(f32),
    /// Of an f64.
    Double(f64),
}

impl Value {
    /// The nearest f64.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => u8::from(value).into(),
            Self::Signed(value) => value as f64,
            Self::Unsigned(value) => value as f64,
            Self::Single(value) => value.into(),
            Self::Double(value) => value,
        }
    }

    /// Element `at` of the element or block in `unit`.
    fn decode(dtype: DType, unit: &[u8], at: usize) -> Self {
        let scaled = |level: i8| Self::Single(load::<f16>(&unit[..2]).to_f32() * f32::from(level));
        match dtype {
            DType::Bool => Self::Bool(unit[0] != 0),
            DType::U8 => Self::Unsigned(unit[0].into()),
            DType::U16 => Self::Unsigned(load::<u16>(unit).into()),
            DType::U32 => Self::Unsigned(load::<u32>(unit).into()),
            DType::U64 => Self::Unsigned(load(unit)),
            DType::I8 => Self::Signed(load::<i8>(unit).into()),
            DType::I16 => Self::Signed(load::<i16>(unit).into()),
            DType::I32 => Self::Signed(load::<i32>(unit).into()),
            DType::I64 => Self::Signed(load(unit)),
            DType::F16 => Self::Single(load::<f16>(unit).to_f32()),
            DType::BF16 => Self::Single(load::<bf16>(unit).to_f32()),
            DType::F32 => Self::Single(load(unit)),
            DType::F64 => Self::Double(load(unit)),
            DType::Q8_0 => scaled(unit[2 + at] as i8),
            DType::Q4_0 => scaled((unit[2 + at % 16] >> (at / 16 * 4) & 15) as i8 - 8),
        }
    }
}

/// `value` as an element, by the rules of a cast, in the first bytes.
fn encode(dtype: DType, value: f64) -> Result<[u8; 8]> {
    let mut unit = [0; 8];
    let mut put = |bytes: &[u8]| unit[..bytes.len()].copy_from_slice(bytes);
    match dtype {
        DType::Bool => put(&[u8::from(value != 0.0)]),
        DType::U8 => put(&[value as u8]),
        DType::U16 => put(&(value as u16).to_ne_bytes()),
        DType::U32 => put(&(value as u32).to_ne_bytes()),
        DType::U64 => put(&(value as u64).to_ne_bytes()),
        DType::I8 => put(&(value as i8).to_ne_bytes()),
        DType::I16 => put(&(value as i16).to_ne_bytes()),
        DType::I32 => put(&(value as i32).to_ne_bytes()),
        DType::I64 => put(&(value as i64).to_ne_bytes()),
        DType::F16 => put(&f16::from_f64(value).to_ne_bytes()),
        DType::BF16 => put(&bf16::from_f64(value).to_ne_bytes()),
        DType::F32 => put(&(value as f32).to_ne_bytes()),
        DType::F64 => put(&value.to_ne_bytes()),
        DType::Q8_0 | DType::Q4_0 => {
            return Err(error!(DType, "one element of a {} block cannot be set", dtype));
        }
    }
    Ok(unit)
}

/// Names one element of a view. Negative numbers count from the end.
#[derive(Clone, Copy, Debug)]
pub enum At<'a> {
    /// Its place in row-major order.
    Flat(isize),
    /// Its index on each axis.
    Index(&'a [isize]),
}

impl At<'_> {
    /// How many elements it lies from the view's first.
    fn distance(self, layout: &Layout) -> Result<isize> {
        let outside = |index: isize| error!(Argument, "index {} is outside {}", index, layout.shape());
        match self {
            At::Flat(index) => {
                Ok(flat_distance(layout, wrap_index(index, layout.len()).ok_or_else(|| outside(index))?))
            }
            At::Index(indices) => {
                ensure!(
                    indices.len() == layout.rank(),
                    Argument,
                    "{} takes {} indices, not {}",
                    layout.shape(),
                    layout.rank(),
                    indices.len()
                );
                layout.axes().zip(indices).try_fold(0, |sum, ((size, stride), &index)| {
                    Ok(sum + wrap_index(index, size).ok_or_else(|| outside(index))? as isize * stride)
                })
            }
        }
    }
}

fn flat_distance(layout: &Layout, mut flat: usize) -> isize {
    layout.axes().rev().fold(0, |sum, (size, stride)| {
        let index = flat % size.max(1);
        flat /= size.max(1);
        sum + index as isize * stride
    })
}

/// A view whose bytes are on the host, until the engine is next used.
pub(super) struct Reached {
    pub layout: Layout,
    storage_start: *const u8,
}

impl Reached {
    /// The element that lies `distance` elements from the first; it must be one of the view's.
    pub fn value(&self, distance: isize) -> Value {
        let dtype = self.layout.dtype;
        let at = self.layout.offset_bytes.wrapping_add_signed(self.layout.distance_bytes(distance));
        // SAFETY: the view's elements lie within the host's copy, which `reach` made ready.
        let unit =
            unsafe { core::slice::from_raw_parts(self.storage_start.wrapping_add(at), dtype.size_bytes()) };
        Value::decode(dtype, unit, distance as usize % BLOCK_LEN)
    }
}

impl Engine<'_> {
    pub(super) fn reach_all(&mut self, tensor: TensorId) -> Result<Reached> {
        let entry = *self.tensor(tensor)?;
        let storage_start = self.storages.reach(entry.storage, &entry.layout, Access::Read, Cause::Asked)?;
        Ok(Reached { layout: entry.layout, storage_start })
    }

    /// The storage and layout of just one element, or of its block, and its place in that.
    fn unit(&self, tensor: TensorId, at: At<'_>) -> Result<(u32, Layout, isize)> {
        let entry = self.tensor(tensor)?;
        let (dtype, distance) = (entry.layout.dtype, at.distance(&entry.layout)?);
        let mut unit = Layout::scalar(
            dtype,
            entry.layout.offset_bytes.wrapping_add_signed(entry.layout.distance_bytes(distance)),
        );
        let len = if dtype.is_block() { BLOCK_LEN } else { 1 };
        unit.push(len, 1);
        Ok((entry.storage, unit, distance.rem_euclid(len as isize)))
    }

    /// One element. It waits, and moves only that element.
    pub fn get(&mut self, tensor: TensorId, at: At<'_>) -> Result<Value> {
        let (storage, layout, within) = self.unit(tensor, at)?;
        let storage_start = self.storages.reach(storage, &layout, Access::Read, Cause::Asked)?;
        Ok(Reached { layout, storage_start }.value(within))
    }

    /// Sets one element, converting the value as a cast does.
    pub fn set(&mut self, tensor: TensorId, at: At<'_>, value: f64) -> Result<()> {
        let (storage, layout, _) = self.unit(tensor, at)?;
        let unit = encode(layout.dtype, value)?;
        let start = self.storages.reach(storage, &layout, Access::Write, Cause::Implied)?;
        // SAFETY: the element lies within the host's copy, and is of at most 8 bytes.
        unsafe {
            start
                .wrapping_add(layout.offset_bytes)
                .copy_from_nonoverlapping(unit.as_ptr(), layout.dtype.size_bytes())
        };
        Ok(())
    }

    /// Whether two tensors have the same type, shape and values; NaN equals nothing.
    pub fn same_contents(&mut self, a: TensorId, b: TensorId) -> Result<bool> {
        let (layout, other) = (self.layout(a)?, self.layout(b)?);
        if layout.dtype != other.dtype || layout.shape() != other.shape() {
            return Ok(false);
        }
        let (first, second) = (self.reach_all(a)?, self.reach_all(b)?);
        if HOSTED && self.lie_in_one_mapped_buffer(a, b)? {
            // Mapping the second view may have unmapped the first.
            return (0..first.layout.len() as isize).try_fold(true, |same, flat| {
                Ok(same && self.get(a, At::Flat(flat))? == self.get(b, At::Flat(flat))?)
            });
        }
        let value = |view: &Reached, flat| view.value(flat_distance(&view.layout, flat));
        Ok((0..first.layout.len()).all(|flat| value(&first, flat) == value(&second, flat)))
    }

    /// Whether both are views of one storage, whose host copy a device shares.
    fn lie_in_one_mapped_buffer(&self, a: TensorId, b: TensorId) -> Result<bool> {
        let storage = self.tensor(a)?.storage;
        Ok(storage == self.tensor(b)?.storage && self.storages.table[storage].shared != HOST)
    }
}
