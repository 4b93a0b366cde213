//! Reading a tensor's values, where a shape or a branch depends on them.

use super::{Origin, Tensor};
use crate::Result;
use crate::error::{ensure, error};
use crate::limits::{MAX_READ_ELEMENTS, size};
use half::{bf16, f16};
use libtensor_core::DType;

pub(super) fn decode(dtype: DType, bytes: &[u8]) -> f64 {
    use bytemuck::pod_read_unaligned as read;
    match dtype {
        DType::I8 => read::<i8>(bytes).into(),
        DType::U16 => read::<u16>(bytes).into(),
        DType::I16 => read::<i16>(bytes).into(),
        DType::U32 => read::<u32>(bytes).into(),
        DType::I32 => read::<i32>(bytes).into(),
        DType::U64 => read::<u64>(bytes) as f64,
        DType::I64 => read::<i64>(bytes) as f64,
        DType::F16 => read::<f16>(bytes).into(),
        DType::BF16 => read::<bf16>(bytes).into(),
        DType::F32 => read::<f32>(bytes).into(),
        DType::F64 => read(bytes),
        _ => bytes[0].into(),
    }
}

impl Tensor {
    /// Whether its values can be read now.
    pub fn is_readable(&self) -> Result<bool> {
        Ok(self.origin <= Origin::Frozen || !self.builder().engine(|engine| Ok(engine.is_recording()))?)
    }

    /// Shows the bytes of its elements, in row-major order.
    pub fn each_run(&self, mut each: impl FnMut(&[u8])) -> Result<()> {
        self.builder().engine(|engine| {
            engine.read_with(self.id(), &mut |run| {
                each(run);
                Ok(())
            })
        })
    }

    fn read<T>(&self, convert: impl Fn(f64) -> T) -> Result<Vec<T>> {
        let mut values = Vec::new();
        if self.is_empty() {
            return Ok(values);
        }
        ensure!(
            self.is_known() || !self.builder().is_tracing(),
            Unsupported,
            "it needs values that follow from the inputs, so it cannot be compiled"
        );
        ensure!(
            self.is_readable()?,
            State,
            "it needs values that are not there until the replay; apply the model outside a recording, \
             or make the input that they follow from constant"
        );
        let len = self.len();
        ensure!(
            len <= MAX_READ_ELEMENTS,
            Limit,
            "it would read back {len} values; the limit is {MAX_READ_ELEMENTS}"
        );
        self.builder().step(len / 64)?;
        values.try_reserve_exact(len)?;
        let dtype = self.layout().dtype;
        self.each_run(|run| {
            values
                .extend(run.chunks_exact(dtype.size_bytes()).map(|element| convert(decode(dtype, element))));
        })?;
        Ok(values)
    }

    /// Its values in row-major order. It waits for them.
    pub fn values(&self) -> Result<Vec<f64>> {
        self.read(|value| value)
    }

    pub fn floats(&self) -> Result<Vec<f32>> {
        self.read(|value| value as f32)
    }

    pub fn integers(&self) -> Result<Vec<i64>> {
        self.read(|value| value as i64)
    }

    pub fn sizes(&self) -> Result<Vec<usize>> {
        self.integers()?.into_iter().map(size).collect()
    }

    /// The value of a tensor with one element.
    pub fn value(&self) -> Result<f64> {
        ensure!(self.len() == 1, Shape, "one value is needed, not {:?}", self.shape());
        self.values()?.pop().ok_or_else(|| error!(Shape, "one value is needed"))
    }

    pub fn integer(&self) -> Result<i64> {
        self.value().map(|value| value as i64)
    }

    /// Its value, if it has one that is known.
    pub fn known_value(&self) -> Result<Option<f64>> {
        (self.is_known() && self.len() == 1).then(|| self.value()).transpose()
    }
}
