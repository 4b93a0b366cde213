//! A model at fixed shapes, as a list of calls of core's ops on views of buffers.

use crate::state::Variable;
use crate::tensor::{Argument, Arguments, Setting, Tensor};
use libtensor_core::Layout;
use std::collections::HashMap;
use std::rc::Rc;

/// An index of [`Program::buffers`].
pub type BufferId = usize;

#[derive(Default)]
pub struct Program {
    pub buffers: Vec<Buffer>,
    /// What a run does.
    pub steps: Vec<Step>,
    /// What gives the variables their first values.
    pub resets: Vec<Step>,
    /// Each is all of its buffer, in row-major order.
    pub inputs: Vec<View>,
    pub outputs: Vec<View>,
    /// While it is traced: the variables so far, and where in the model the next step comes from.
    pub variables: HashMap<Variable, BufferId>,
    pub place: Rc<str>,
}

pub struct Buffer {
    pub role: Role,
    pub size_bytes: usize,
}

pub enum Role {
    Input,
    Output,
    Temporary,
    /// A variable, which lasts from one run to the next.
    State,
    /// It has one view, which is of these values.
    Weight(Tensor),
}

#[derive(Clone, Copy)]
pub struct View {
    pub buffer: BufferId,
    pub layout: Layout,
}

/// One call.
pub struct Step {
    /// Its name in `tensor.h`, without `tensor_`.
    pub function: &'static str,
    pub destination: View,
    pub arguments: Arguments<View>,
    /// Whether the destination may be the very view of an argument.
    pub works_in_place: bool,
    /// The node or the port that it comes from.
    pub place: Rc<str>,
}

impl Program {
    pub fn buffer(&mut self, role: Role, size_bytes: usize) -> BufferId {
        self.buffers.push(Buffer { role, size_bytes });
        self.buffers.len() - 1
    }

    /// The view of a new weight.
    pub fn weight(&mut self, values: Tensor) -> View {
        View { layout: *values.layout(), buffer: self.buffer(Role::Weight(values), 0) }
    }

    /// A view's values, if it is a weight's.
    pub fn values(&self, view: &View) -> Option<&Tensor> {
        if let Role::Weight(values) = &self.buffers[view.buffer].role { Some(values) } else { None }
    }

    pub fn is_temporary(&self, view: &View) -> bool {
        matches!(self.buffers[view.buffer].role, Role::Temporary)
    }

    /// Whether a view has each byte of its buffer once, in any order.
    pub fn is_whole(&self, view: &View) -> bool {
        let size_bytes = self.buffers[view.buffer].size_bytes;
        size_bytes > 0 && view.layout.size_bytes() == size_bytes && view.layout.is_dense()
    }
}

impl Step {
    /// The tensors among its arguments.
    pub fn reads(&self) -> impl Iterator<Item = &View> {
        self.arguments.iter().flat_map(|(_, argument)| match argument {
            Argument::Tensor(view) => std::slice::from_ref(view),
            Argument::Tensors(views) => views,
            Argument::Setting(_) => &[],
        })
    }

    /// The destination, and then those.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        [&self.destination].into_iter().chain(self.reads())
    }

    pub fn views_mut(&mut self) -> impl Iterator<Item = &mut View> {
        let reads = self.arguments.iter_mut().flat_map(|(_, argument)| match argument {
            Argument::Tensor(view) => std::slice::from_mut(view),
            Argument::Tensors(views) => views,
            Argument::Setting(_) => &mut [],
        });
        [&mut self.destination].into_iter().chain(reads)
    }

    fn argument(&self, name: &str) -> Option<&Argument<View>> {
        self.arguments.iter().find_map(|(other, argument)| (*other == name).then_some(argument))
    }

    pub fn tensor(&self, name: &str) -> Option<View> {
        if let Argument::Tensor(view) = self.argument(name)? { Some(*view) } else { None }
    }

    pub fn setting(&self, name: &str) -> Option<&Setting> {
        if let Argument::Setting(setting) = self.argument(name)? { Some(setting) } else { None }
    }

    /// Replaces an argument.
    pub fn set(&mut self, name: &str, new: Argument<View>) {
        if let Some((_, argument)) = self.arguments.iter_mut().find(|(other, _)| *other == name) {
            *argument = new;
        }
    }

    /// The op's name, without the `quantized_` of one on levels.
    pub fn op(&self) -> &'static str {
        self.function.trim_start_matches("quantized_")
    }
}
