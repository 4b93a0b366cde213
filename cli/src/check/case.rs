//! What a case is: calls that run alike on the host and on the device.

use super::compare::Tolerance;
use super::input::Input;
use libtensor::{DType, Result, Tensor};
use std::fmt;

/// How the device runs a case. The host always runs it eagerly, at full precision.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Eager,
    Recorded,
    /// Recorded, at the precision of f16.
    Half,
    /// Recorded and tuned, which builds kernels for the exact shapes.
    Tuned,
}

type Body = dyn for<'c> Fn(&[Tensor<'c>]) -> Result<Tensor<'c>>;

/// An op in place gives back its first input.
pub struct Call {
    pub inputs: Vec<Input>,
    pub body: Box<Body>,
}

pub fn call(
    inputs: impl Into<Vec<Input>>,
    body: impl for<'c> Fn(&[Tensor<'c>]) -> Result<Tensor<'c>> + 'static,
) -> Call {
    Call { inputs: inputs.into(), body: Box::new(body) }
}

pub struct Case {
    pub title: String,
    /// The ops that it checks. Each call's result has an equal part for each, in this order.
    pub parts: Vec<(&'static str, Tolerance)>,
    pub dtype: DType,
    pub mode: Mode,
    pub calls: Vec<Call>,
    /// It repeats one op of the case before, and runs only if that failed.
    pub is_retry: bool,
}

impl Case {
    pub fn ops(&self) -> impl Iterator<Item = &'static str> {
        self.parts.iter().map(|(op, _)| *op)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = match self.mode {
            Mode::Eager => "eager",
            Mode::Recorded => "recorded",
            Mode::Half => "recorded at f16 precision",
            Mode::Tuned => "tuned",
        };
        write!(f, "{}; {}, {mode}", self.title, self.dtype)
    }
}
