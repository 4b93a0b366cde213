//! Writing down the ops that are issued, while a model is being compiled.

use super::{Argument, Builder, Invocation, Origin, Tensor};
use crate::Result;
use crate::compile::program::{Program, Role, Step, View};
use crate::error::ensure;
use crate::limits::MAX_COMPILED_CALLS;
use crate::state::Variable;
use libtensor_core::DType;

impl Builder {
    /// The ops that `issue` issues, and its result. They are captured by a recording, so they are checked, but do not run.
    pub fn traced<T>(&self, issue: impl FnOnce() -> Result<T>) -> Result<(Program, T)> {
        self.engine(|engine| engine.record_begin(false))?;
        self.0.trace.replace(Some(Program::default()));
        let result = issue();
        let program = self.0.trace.take().unwrap_or_default();
        self.engine(|engine| {
            engine.record_abandon();
            Ok(())
        })?;
        Ok((program, result?))
    }

    pub fn is_tracing(&self) -> bool {
        self.0.trace.borrow().is_some()
    }

    /// Says which part of the model the next ops come from.
    pub fn trace_place(&self, place: impl FnOnce() -> String) {
        if let Some(program) = &mut *self.0.trace.borrow_mut() {
            program.place = place().into();
        }
    }

    /// A tensor whose values a compiled model will be given.
    pub fn trace_input(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        crate::limits::element_count(shape)?;
        let tensor =
            self.take(self.engine(|engine| engine.empty(dtype, shape))?, DType::Bool, Origin::Borrowed)?;
        if let Some(program) = &mut *self.0.trace.borrow_mut() {
            tensor.destination_in(program, Role::Input);
        }
        Ok(tensor)
    }

    /// Notes an op that has been issued on `inputs`.
    pub(super) fn trace(&self, result: &Tensor, inputs: &[&Tensor], op: Invocation) -> Result<()> {
        let Some(program) = &mut *self.0.trace.borrow_mut() else { return Ok(()) };
        ensure!(
            program.steps.len() < MAX_COMPILED_CALLS,
            Limit,
            "a compiled model makes at most {MAX_COMPILED_CALLS} calls"
        );
        let mut view = |id| {
            let input = inputs.iter().find(|input| input.id() == id);
            input.expect("an op's tensors are among its inputs").view_in(program)
        };
        let arguments = (op.arguments)().into_iter().map(|(name, argument)| match argument {
            Argument::Tensor(id) => (name, Argument::Tensor(view(id))),
            Argument::Tensors(ids) => (name, Argument::Tensors(ids.into_iter().map(&mut view).collect())),
            Argument::Setting(setting) => (name, Argument::Setting(setting)),
        });
        let step = Step {
            arguments: arguments.collect(),
            destination: result.destination_in(program, Role::Temporary),
            function: op.function,
            works_in_place: op.works_in_place,
            place: program.place.clone(),
        };
        program.steps.push(step);
        Ok(())
    }
}

impl Tensor {
    /// As an op reads it. What no op of the trace has written is a weight.
    pub fn view_in(&self, program: &mut Program) -> View {
        match self.whole.get() {
            Some(buffer) => View { buffer, layout: *self.layout() },
            None => program.weight(self.clone()),
        }
    }

    /// As an op writes it. If this is the first, its storage becomes a buffer with this role.
    fn destination_in(&self, program: &mut Program, role: Role) -> View {
        let buffer = self.whole.get().unwrap_or_else(|| program.buffer(role, self.layout().size_bytes()));
        self.whole.set(Some(buffer));
        View { buffer, layout: *self.layout() }
    }

    /// A new variable of a trace, which a reset gives these values.
    pub fn into_variable(self, name: Variable) -> Result<Self> {
        let (builder, layout) = (self.builder(), self.layout());
        let id = builder.engine(|engine| engine.empty(layout.dtype, layout.shape()))?;
        let variable = builder.take(id, self.dtype, Origin::Computed)?;
        variable.trace_as_variable(name, &self);
        Ok(variable)
    }

    /// Tells a trace that this is a variable, and what a reset gives it.
    pub fn trace_as_variable(&self, name: Variable, initial: &Self) {
        let Some(program) = &mut *self.builder().0.trace.borrow_mut() else { return };
        if let Some(&buffer) = program.variables.get(&name) {
            return self.whole.set(Some(buffer));
        }
        let destination = self.destination_in(program, Role::State);
        let arguments = vec![("x", Argument::Tensor(initial.view_in(program)))];
        let place = program.place.clone();
        program.variables.insert(name, destination.buffer);
        program.resets.push(Step { function: "copy", destination, arguments, works_in_place: false, place });
    }
}
