//! Whether the device's result is near enough to the host's.

use super::input::{bytes_of, has_fractions};
use libtensor::{Context, DType, Result, Tensor};

/// The error allowed in an element is the sum of these.
#[derive(Clone, Copy, PartialEq)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
    /// A share of the result's largest element, for sums whose terms cancel.
    pub of_largest: f64,
    /// All that is allowed in integers.
    pub levels: f64,
}

impl Tolerance {
    pub const EXACT: Self = Self { relative: 0.0, absolute: 0.0, of_largest: 0.0, levels: 0.0 };
    /// OpenCL allows its functions up to 16 steps of an f32, and the host errs too.
    pub const FUNCTION: Self = Self { relative: 3e-6, absolute: 1e-30, ..Self::EXACT };
    /// Devices add in another order.
    pub const SUM: Self = Self::of_largest(4e-6);

    pub const fn of_largest(share: f64) -> Self {
        Self { of_largest: share, ..Self::EXACT }
    }

    pub const fn or_within(self, absolute: f64) -> Self {
        Self { absolute, ..self }
    }

    fn bound(self, dtype: DType, expected: f64, largest: f64) -> f64 {
        if self == Self::EXACT || !has_fractions(dtype) {
            return self.levels;
        }
        // The least error can round the other way in a narrow type.
        let (step, least_step) = match dtype {
            DType::F16 => (2f64.powi(-10), 2f64.powi(-24)),
            DType::BF16 => (2f64.powi(-7), 0.0),
            _ => (0.0, 0.0),
        };
        (self.relative + step) * expected.abs() + self.of_largest * largest + self.absolute + least_step
    }
}

/// A tensor's elements, as the host reads its bytes.
pub struct Elements {
    dtype: DType,
    shape: Vec<usize>,
    values: Vec<f64>,
}

impl Elements {
    pub fn of(tensor: &Tensor<'_>, host: &Context) -> Result<Self> {
        let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
        let copy = host.from_bytes(dtype, &shape, &bytes_of(tensor)?)?;
        let copy = if dtype.is_block() { copy.cast_dyn(DType::F32)? } else { copy };
        Ok(Self { dtype, shape, values: copy.cast::<f64>()?.collect()? })
    }

    fn index(&self, mut flat: usize) -> Vec<usize> {
        let mut index = vec![0; self.shape.len()];
        for (place, size) in index.iter_mut().zip(&self.shape).rev() {
            (*place, flat) = (flat % size, flat / size);
        }
        index
    }

    fn show(&self, flat: usize) -> String {
        match self.values[flat] {
            value if !has_fractions(self.dtype) => format!("{value}"),
            value if self.dtype == DType::F64 => format!("{value:?}"),
            value => format!("{:?}", value as f32),
        }
    }
}

#[derive(Default)]
pub struct Comparison {
    /// The greatest share of its tolerance that a right element took.
    pub nearest_miss: f64,
    /// A line for each op that has wrong elements.
    pub faults: Vec<String>,
}

pub fn compare(actual: &Elements, expected: &Elements, parts: &[(&str, Tolerance)]) -> Comparison {
    let mut comparison = Comparison::default();
    let finite = expected.values.iter().filter(|value| value.is_finite());
    let largest = finite.fold(0.0, |largest, value| value.abs().max(largest));
    let count = expected.values.len() / parts.len();
    for (part, (op, tolerance)) in parts.iter().enumerate() {
        let bound = |k: usize| tolerance.bound(expected.dtype, expected.values[k], largest);
        let mut wrong = Vec::new();
        for k in part * count..(part + 1) * count {
            let (got, wanted) = (actual.values[k], expected.values[k]);
            if got == wanted || (got.is_nan() && wanted.is_nan()) {
                continue;
            }
            match (got - wanted).abs() / bound(k) {
                share if share <= 1.0 => comparison.nearest_miss = comparison.nearest_miss.max(share),
                _ => wrong.push(k),
            }
        }
        if let Some(&first) = wrong.first() {
            comparison.faults.push(format!(
                "{op}: {} of {count} elements are wrong. The first, {:?} of {} {:?}, is {} and should be {} within {:.1e}",
                wrong.len(),
                expected.index(first),
                expected.dtype,
                expected.shape,
                actual.show(first),
                expected.show(first),
                if expected.values[first].is_finite() { bound(first) } else { 0.0 },
            ));
        }
    }
    comparison
}
