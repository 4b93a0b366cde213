//! An op of a format, and what its lowering sees of a node: the inputs and the attributes.

use crate::Result;
use crate::error::{ensure, error};
use crate::graph::{Attribute, Node, Value};
use crate::limits::size;
use crate::run::Run;
use crate::state::Key;
use crate::tensor::{Builder, Tensor};
use libtensor_core::DType;

/// An entry of a format's table.
pub struct Op {
    pub name: &'static str,
    pub lower: Lower,
    /// Whether it keeps state or draws random numbers, and so must run each time.
    pub has_effects: bool,
    /// What the list of ops says of it.
    pub note: &'static str,
}

#[derive(Clone, Copy)]
pub enum Lower {
    One(fn(&Call) -> Result<Tensor>),
    /// It may leave out the last outputs, if they are not [wanted](Call::wants).
    Many(fn(&Call) -> Result<Vec<Tensor>>),
}

/// An op with one output.
pub const fn one(name: &'static str, lower: fn(&Call) -> Result<Tensor>) -> Op {
    Op { name, lower: Lower::One(lower), has_effects: false, note: "" }
}

/// An op with any number of outputs.
pub const fn many(name: &'static str, lower: fn(&Call) -> Result<Vec<Tensor>>) -> Op {
    Op { name, lower: Lower::Many(lower), has_effects: false, note: "" }
}

impl Op {
    pub const fn with_effects(self) -> Self {
        Self { has_effects: true, ..self }
    }

    pub const fn noting(self, note: &'static str) -> Self {
        Self { note, ..self }
    }

    /// For an op that always needs the values of its inputs.
    pub const fn reading_back(self) -> Self {
        self.noting("reads values back")
    }
}

/// A node, while it is lowered.
pub struct Call<'a> {
    pub run: &'a Run<'a>,
    pub node: &'a Node,
    pub inputs: Vec<Option<Tensor>>,
}

impl Call<'_> {
    pub fn builder(&self) -> &Builder {
        &self.run.builder
    }

    pub fn version(&self) -> i64 {
        self.node.version
    }

    pub fn optional(&self, at: usize) -> Option<&Tensor> {
        self.inputs.get(at)?.as_ref()
    }

    pub fn input(&self, at: usize) -> Result<&Tensor> {
        self.optional(at).ok_or_else(|| error!(Format, "input {at} is missing"))
    }

    /// The first input.
    pub fn x(&self) -> Result<&Tensor> {
        self.input(0)
    }

    /// The inputs from this one on.
    pub fn inputs_from(&self, first: usize) -> Result<Vec<Tensor>> {
        (first..self.inputs.len()).map(|at| self.input(at).cloned()).collect()
    }

    /// Whether anything reads this output.
    pub fn wants(&self, output: usize) -> bool {
        self.node.outputs.get(output).is_some_and(Option::is_some)
    }

    /// What the file says of an input.
    pub fn input_value(&self, at: usize) -> Option<&Value> {
        self.node.inputs.get(at)?.map(|value| &self.run.model.graph.values[value])
    }

    /// What the file says of an output that is wanted.
    pub fn output_value(&self, at: usize) -> Option<&Value> {
        self.node.outputs.get(at)?.map(|value| &self.run.model.graph.values[value])
    }

    /// The same node with other inputs.
    pub fn with_inputs(&self, inputs: Vec<Option<Tensor>>) -> Self {
        Self { run: self.run, node: self.node, inputs }
    }

    /// Runs a lowering on f32 in place of f16 and bf16, so that its steps round only once.
    pub fn in_f32(&self, lower: fn(&Call) -> Result<Tensor>) -> Result<Tensor> {
        let inputs = self.inputs.iter().map(|input| input.as_ref().map(Tensor::widened).transpose());
        lower(&self.with_inputs(inputs.collect::<Result<_>>()?))?.cast(self.x()?.dtype())
    }

    /// What `make` gives, which depends on these inputs alone. If they are weights it is made only once,
    /// and so recordings share it.
    pub fn derived(
        &self,
        name: &'static str,
        inputs: &[usize],
        make: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Tensor> {
        // An input that a lowering has added to those of the file may be anything.
        let is_weight =
            |&at: &usize| self.input_value(at).map_or(self.optional(at).is_none(), |value| value.kept);
        if !inputs.iter().all(is_weight) {
            return make();
        }
        let state = &self.run.model.state;
        let key = Key::Derived(self.node, self.run.precision, name, inputs.first().copied());
        match state.get(self.builder(), key)? {
            Some(tensor) => Ok(tensor),
            None => make().and_then(|tensor| state.keep(key, &tensor).map(|()| tensor)),
        }
    }

    /// Runs the subgraph of this name.
    pub fn run_body(&self, name: &str, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.run.body(self.body(name)?, inputs)
    }

    pub fn body(&self, name: &str) -> Result<usize> {
        match self.node.attribute(name) {
            Some(&Attribute::Body(body)) => Ok(body),
            _ => Err(error!(Format, "the subgraph {name} is missing")),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.node.attribute(name).is_some()
    }

    pub fn integers(&self, name: &str) -> Result<Option<&[i64]>> {
        match self.node.attribute(name) {
            Some(Attribute::Integers(list)) => Ok(Some(list)),
            Some(_) => Err(error!(Format, "the attribute {name} is not of integers")),
            None => Ok(None),
        }
    }

    pub fn floats(&self, name: &str) -> Result<Option<&[f32]>> {
        match self.node.attribute(name) {
            Some(Attribute::Floats(list)) => Ok(Some(list)),
            Some(_) => Err(error!(Format, "the attribute {name} is not of floats")),
            None => Ok(None),
        }
    }

    pub fn texts(&self, name: &str) -> Result<Vec<&str>> {
        let wrong = || error!(Format, "the attribute {name} is not text");
        match self.node.attribute(name) {
            Some(Attribute::Texts(list)) => {
                list.iter().map(|text| str::from_utf8(text).map_err(|_| wrong())).collect()
            }
            Some(_) => Err(wrong()),
            None => Ok(Vec::new()),
        }
    }

    pub fn integer(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.integers(name)?.and_then(<[_]>::first).copied().unwrap_or(default))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.integer(name, 0)? != 0)
    }

    /// An attribute that must be there, and is not negative.
    pub fn size(&self, name: &str) -> Result<usize> {
        ensure!(self.has(name), Format, "the attribute {name} is missing");
        size(self.integer(name, 0)?)
    }

    pub fn float(&self, name: &str, default: f32) -> Result<f64> {
        Ok(self.floats(name)?.and_then(<[_]>::first).copied().unwrap_or(default).into())
    }

    /// What a text attribute stands for. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.texts(name)?.first().copied().unwrap_or(choices[0].0);
        let found = choices.iter().find(|(other, _)| *other == text).map(|(_, choice)| *choice);
        found.ok_or_else(|| error!(Unsupported, "{name} {} is unsupported", crate::error::quoted(text)))
    }

    /// An axis of the first input.
    pub fn axis(&self, name: &str, default: i64) -> Result<usize> {
        self.x()?.axis(self.integer(name, default)?)
    }

    /// Integers that newer opsets take as an input, and older ones as an attribute.
    pub fn list(&self, input: usize, name: &str) -> Result<Option<Vec<i64>>> {
        match self.optional(input) {
            Some(tensor) => tensor.integers().map(Some),
            None => Ok(self.integers(name)?.map(<[_]>::to_vec)),
        }
    }

    pub fn required_list(&self, input: usize, name: &str) -> Result<Vec<i64>> {
        self.list(input, name)?.ok_or_else(|| error!(Format, "{name} is missing"))
    }

    /// The type that the file gives the first output.
    pub fn output_type(&self) -> Result<DType> {
        let dtype = self.output_value(0).and_then(|value| value.port.dtype);
        dtype.ok_or_else(|| error!(Format, "the output has no type"))
    }
}
