//! A case's inputs: their values, which are the same on every run, and how they lie in memory.

use fastrand::Rng;
use libtensor::{Context, DType, Kind, Result, Tensor};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Packed,
    /// Rows with gaps between them, at no useful alignment.
    Offset,
    /// The last two axes lie the other way round.
    Transposed,
    /// Every second element of each row, backwards.
    Stepped,
    /// An image `[N,C,H,W]` that is stored as `[N,H,W,C]`.
    ChannelsLast,
}

#[derive(Clone)]
enum Values {
    /// From the first up to the second. Integers are rounded down.
    Between(f64, f64),
    /// Each index of the last axis once, along it.
    Shuffled,
    Given(Vec<f64>),
}

#[derive(Clone)]
pub struct Input {
    dtype: DType,
    shape: Vec<usize>,
    view: View,
    values: Values,
    /// These take the place of the first values.
    first: Vec<f64>,
    is_constant: bool,
}

/// The range of a type's ordinary values: all of an integer's, as far as an f64 holds them.
pub fn range(dtype: DType) -> (f64, f64) {
    let count = 2f64.powi((8 * dtype.size_bytes()).min(52) as i32);
    match dtype {
        DType::Bool => (0.0, 2.0),
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => (0.0, count),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => (-count / 2.0, count / 2.0),
        _ => (-1.0, 1.0),
    }
}

pub fn has_fractions(dtype: DType) -> bool {
    dtype.is_float() || dtype.is_block() || dtype == DType::F64
}

pub fn random(dtype: DType, shape: &[usize]) -> Input {
    let (low, high) = range(dtype);
    Input {
        dtype,
        shape: shape.to_vec(),
        view: View::Packed,
        values: Values::Between(low, high),
        first: Vec::new(),
        is_constant: false,
    }
}

/// Constant, so that a recording may rearrange it.
pub fn weights(dtype: DType, shape: &[usize]) -> Input {
    Input { is_constant: true, ..random(dtype, shape) }
}

impl Input {
    pub fn view(self, view: View) -> Self {
        Self { view, ..self }
    }

    pub fn between(self, low: f64, high: f64) -> Self {
        Self { values: Values::Between(low, high), ..self }
    }

    pub fn shuffled(self) -> Self {
        Self { values: Values::Shuffled, ..self }
    }

    /// These values, over and over.
    pub fn given(self, values: impl Into<Vec<f64>>) -> Self {
        Self { values: Values::Given(values.into()), ..self }
    }

    pub fn starting_with(self, first: Vec<f64>) -> Self {
        Self { first, ..self }
    }

    fn numbers(&self, random: &mut Rng) -> Vec<f64> {
        let count = self.shape.iter().product();
        match &self.values {
            Values::Between(low, high) => {
                let round = if has_fractions(self.dtype) { |x| x } else { f64::floor };
                (0..count).map(|_| round(low + random.f64() * (high - low))).collect()
            }
            Values::Shuffled => {
                let row = self.shape[self.shape.len() - 1];
                let mut numbers: Vec<_> = (0..count).map(|k| (k % row) as f64).collect();
                numbers.chunks_mut(row).for_each(|row| random.shuffle(row));
                numbers
            }
            Values::Given(values) => values.iter().copied().cycle().take(count).collect(),
        }
    }

    /// The whole storage, on the host. What lies between the elements spoils a result that reads it.
    pub fn storage<'c>(&self, host: &'c Context, random: &mut Rng) -> Result<Tensor<'c>> {
        let (mut shape, last) = (self.shape.clone(), self.shape.len().saturating_sub(1));
        match self.view {
            View::Packed => {}
            View::Offset => shape[last] += 3,
            View::Transposed => shape.swap(last - 1, last),
            View::Stepped => shape[last] *= 2,
            View::ChannelsLast => shape[1..].rotate_left(1),
        }
        let storage = host.full::<f64>(&shape, if has_fractions(self.dtype) { f32::NAN } else { 85.0 })?;
        let mut numbers = self.numbers(random);
        numbers[..self.first.len()].copy_from_slice(&self.first);
        self.view_of(storage.as_dyn())?.typed::<f64>()?.write(&numbers)?;
        if self.dtype.is_block() {
            storage.cast::<f32>()?.cast_dyn(self.dtype)
        } else {
            storage.cast_dyn(self.dtype)
        }
    }

    /// A copy of the storage in a context.
    pub fn place<'c>(&self, context: &'c Context, storage: &Tensor<'_>) -> Result<Tensor<'c>> {
        let copy = context.from_bytes(storage.dtype(), storage.shape(), &bytes_of(storage)?)?;
        copy.set_kind(if self.is_constant { Kind::Constant } else { Kind::ReadWrite })?;
        Ok(copy)
    }

    pub fn view_of<'c>(&self, storage: &Tensor<'c>) -> Result<Tensor<'c>> {
        match self.view {
            View::Packed => storage.alias(),
            View::Offset => storage.slice(-1, 1, -2, 1),
            View::Transposed => storage.transpose(-2, -1),
            View::Stepped => storage.slice(-1, isize::MAX, isize::MIN, -2),
            View::ChannelsLast => storage.permute(&[0, 3, 1, 2]),
        }
    }
}

pub fn bytes_of(tensor: &Tensor<'_>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; tensor.size_bytes()];
    tensor.read_bytes(&mut bytes).map(|()| bytes)
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let view = match self.view {
            View::Packed => "",
            View::Offset => " offset",
            View::Transposed => " transposed",
            View::Stepped => " stepped",
            View::ChannelsLast => " channels-last",
        };
        write!(f, "{} {:?}{view}{}", self.dtype, self.shape, if self.is_constant { " constant" } else { "" })
    }
}
