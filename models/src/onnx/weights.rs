//! A `TensorProto`, in each of the ways that it can hold its values.

use super::external::ExternalFiles;
use super::message::Message;
use super::types::{INT4, UINT4, element_type};
use crate::error::{ensure, error, quoted};
use crate::graph::Constant;
use crate::limits::{Budget, element_count, sizes};
use crate::{Bytes, Result};
use libtensor_core::DType;

const DIMS: u32 = 1;
const DATA_TYPE: u32 = 2;
const FLOAT_DATA: u32 = 4;
const INT32_DATA: u32 = 5;
const INT64_DATA: u32 = 7;
pub const NAME: u32 = 8;
const RAW_DATA: u32 = 9;
const DOUBLE_DATA: u32 = 10;
const UINT64_DATA: u32 = 11;
const EXTERNAL_DATA: u32 = 13;
const DATA_LOCATION: u32 = 14;

/// A weight, or the name of its type if that is none of ours.
pub type Weight = Result<Constant, &'static str>;

pub struct Weights<'a> {
    pub file: &'a Bytes,
    pub external: ExternalFiles<'a>,
}

impl Weights<'_> {
    pub fn dense(&mut self, tensor: &Message, budget: &mut Budget) -> Result<Weight> {
        let (code, shape) = (tensor.integer(DATA_TYPE)?, sizes(&tensor.integers(DIMS, budget)?)?);
        let count = element_count(&shape)?;
        if let INT4 | UINT4 = code {
            let packed = self.bytes(tensor, DType::U8, count.div_ceil(2), budget)?;
            let dtype = if code == INT4 { DType::I8 } else { DType::U8 };
            return Constant::from_nibbles(dtype, shape, &packed, budget.zeros(count.min(2 * packed.len()))?)
                .map(Ok);
        }
        match element_type(code) {
            Ok(dtype) => Constant::new(dtype, shape, self.bytes(tensor, dtype, count, budget)?).map(Ok),
            Err(name) => Ok(Err(name)),
        }
    }

    /// A `SparseTensorProto`, made dense.
    pub fn sparse(&mut self, tensor: &Message, budget: &mut Budget) -> Result<Weight> {
        let (values, indices) = (tensor.message(1, budget)?, tensor.message(2, budget)?);
        let (values, indices) = match (self.dense(&values, budget)?, self.dense(&indices, budget)?) {
            (Ok(values), Ok(indices)) => (values, indices),
            (Err(name), _) | (_, Err(name)) => return Ok(Err(name)),
        };
        let (shape, width) = (sizes(&tensor.integers(3, budget)?)?, values.dtype.size_bytes());
        let count = element_count(&shape)?;
        let mut dense = budget.zeros(count.saturating_mul(width))?;
        // An index is one number in row-major order, or one for each axis.
        let axes = if indices.shape.len() == 1 { &[count] } else { &shape[..] };
        let fits = indices.dtype == DType::I64 && !axes.is_empty();
        ensure!(
            fits && indices.bytes.len() / 8 / axes.len() == values.bytes.len() / width,
            Format,
            "its indices do not fit"
        );
        for (value, index) in values.bytes.chunks(width).zip(indices.bytes.chunks_exact(8 * axes.len())) {
            let mut number = 0;
            for (coordinate, &size) in index.as_chunks().0.iter().zip(axes) {
                let coordinate = u64::from_le_bytes(*coordinate);
                ensure!(coordinate < size as u64, Format, "an index is out of range");
                number = number * size + coordinate as usize;
            }
            dense[number * width..][..width].copy_from_slice(value);
        }
        Constant::new(values.dtype, shape, Bytes::new(dense)).map(Ok)
    }

    fn bytes(&mut self, tensor: &Message, dtype: DType, count: usize, budget: &mut Budget) -> Result<Bytes> {
        let width = dtype.size_bytes();
        if tensor.integer(DATA_LOCATION)? == 1 {
            return self.external_bytes(tensor, count as u64 * width as u64, budget);
        }
        let field = match dtype {
            _ if tensor.has(RAW_DATA) => return Ok(self.file.part(tensor.bytes(RAW_DATA)?)),
            DType::F32 => FLOAT_DATA,
            DType::F64 => DOUBLE_DATA,
            DType::I64 => INT64_DATA,
            DType::U32 | DType::U64 => UINT64_DATA,
            _ => INT32_DATA,
        };
        if let (FLOAT_DATA | DOUBLE_DATA, 1, Ok(packed)) =
            (field, tensor.all(field).count(), tensor.bytes(field))
        {
            return Ok(self.file.part(packed));
        }
        // Each number takes a byte of the file at least.
        let mut bytes = budget.zeros(if tensor.has(field) {
            count.min(self.file.len()).saturating_mul(width)
        } else {
            0
        })?;
        let mut places = bytes.chunks_mut(width);
        let mut store = |bits: u64| -> Result<()> {
            let place = places.next().ok_or_else(|| error!(Format, "it has more values than its shape"))?;
            place.copy_from_slice(&bits.to_le_bytes()[..width]);
            Ok(())
        };
        for value in tensor.all(field) {
            match field {
                FLOAT_DATA => value.get_repeated_fixed32()?.try_for_each(|bits| store(bits?.into())),
                DOUBLE_DATA => value.get_repeated_fixed64()?.try_for_each(|bits| store(bits?)),
                _ => value.get_repeated_uint64()?.try_for_each(|bits| store(bits?)),
            }?;
        }
        ensure!(places.next().is_none(), Format, "it has fewer values than its shape");
        Ok(Bytes::new(bytes))
    }

    fn external_bytes(&mut self, tensor: &Message, size_bytes: u64, budget: &mut Budget) -> Result<Bytes> {
        let (mut location, mut offset, mut length) = (String::new(), 0, size_bytes);
        for entry in tensor.each(EXTERNAL_DATA) {
            let entry = Message::new(entry?, budget)?;
            let text = budget.text(entry.bytes(2)?)?;
            let number =
                || text.parse().map_err(|_| error!(Format, "{} is no offset or length", quoted(&text)));
            match entry.bytes(1)? {
                b"offset" => offset = number()?,
                b"length" => length = number()?,
                b"location" => location = text,
                _ => {}
            }
        }
        let file = self.external.open(&location)?;
        let cut = || {
            error!(Format, "its external data {} is cut off after {} bytes", quoted(&location), file.len())
        };
        file.at(offset, if length == 0 { size_bytes } else { length }).ok_or_else(cut)
    }
}
