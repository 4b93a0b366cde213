//! Stacking more tensors than an engine has handles for, such as the steps of a long sequence.

use crate::Result;
use crate::tensor::Tensor;

/// This many are joined at a time, which releases their handles.
const GROUP: usize = 256;

/// Tensors that are joined along a new axis as they come.
#[derive(Clone)]
pub struct Stack {
    axis: usize,
    groups: Vec<Tensor>,
    latest: Vec<Tensor>,
}

impl Stack {
    pub fn along(axis: usize) -> Self {
        Self { axis, groups: Vec::new(), latest: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.latest.is_empty()
    }

    pub fn push(&mut self, x: &Tensor) -> Result<()> {
        if self.latest.len() == GROUP {
            self.groups.push(Tensor::concatenate(&std::mem::take(&mut self.latest), self.axis)?);
        }
        self.latest.push(x.unsqueeze(self.axis as isize)?);
        Ok(())
    }

    pub fn finish(self) -> Result<Tensor> {
        Tensor::concatenate(&[self.groups, self.latest].concat(), self.axis)
    }
}
