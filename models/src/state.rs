//! What a model keeps in its engine from one application to the next: weights, what follows from them, and variables.

use crate::Result;
use crate::error::ensure;
use crate::graph::{Node, ValueId};
use crate::tensor::{Builder, Origin, Tensor};
use libtensor_core::DType;
use libtensor_core::engine::{Engine, Held};
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    /// A weight, or a result of a prelude, at a precision.
    Value(ValueId, DType),
    /// One that is [halved](crate::precision).
    Halved(ValueId),
    /// What a node has made of its weights at a precision, under a name of its choice and the first of those inputs.
    Derived(*const Node, DType, &'static str, Option<usize>),
    /// What a variable holds now, and after a reset.
    Variable(Variable),
    Initial(Variable),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Variable {
    /// A value of the graph that its op updates.
    Value(ValueId),
    /// One that TFLite's ops name by a handle.
    Resource(i64),
    /// The seed of the next random numbers.
    Seed,
    /// The input with this number, which a compiled model takes from an output.
    Carried(usize),
}

/// Every builder and engine that it is given leads to the same engine, as `Model`'s methods demand.
#[derive(Default)]
pub struct State {
    tensors: RefCell<HashMap<Key, (Held, DType)>>,
    /// The bodies whose preludes have run, and at what precision.
    pub prepared: RefCell<HashSet<(usize, DType)>>,
    /// The bodies that have given variables their first values.
    pub called: RefCell<HashSet<usize>>,
}

impl State {
    pub fn get(&self, builder: &Builder, key: Key) -> Result<Option<Tensor>> {
        let tensors = self.tensors.borrow();
        let Some((held, dtype)) = tensors.get(&key) else { return Ok(None) };
        // SAFETY: the builder's engine holds it.
        let id = builder.engine(|engine| unsafe { engine.held_tensor(held) })?;
        let origin = if matches!(key, Key::Variable(_)) { Origin::Computed } else { Origin::Known };
        builder.take(id, *dtype, origin).map(Some)
    }

    pub fn keep(&self, key: Key, tensor: &Tensor) -> Result<()> {
        let mut tensors = self.tensors.borrow_mut();
        tensors.try_reserve(1)?;
        tensor.builder().engine(|engine| {
            let old = tensors.insert(key, (engine.hold(tensor.id())?, tensor.dtype()));
            // SAFETY: the builder's engine holds it.
            old.into_iter().for_each(|(held, _)| unsafe { engine.release_held(held) });
            Ok(())
        })
    }

    /// The variable itself, which starts as the known tensor that `initial` gives.
    fn variable(
        &self,
        builder: &Builder,
        name: Variable,
        initial: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Tensor> {
        if let Some(variable) = self.get(builder, Key::Variable(name))? {
            return Ok(variable);
        }
        let initial = initial()?;
        ensure!(initial.is_known(), Unsupported, "a variable's first value depends on the inputs");
        let id = builder.engine(|engine| engine.at_once(|engine| engine.copy(None, initial.id())))?;
        let variable = builder.take(id, initial.dtype(), Origin::Computed)?;
        self.keep(Key::Initial(name), &initial)?;
        self.keep(Key::Variable(name), &variable)?;
        Ok(variable)
    }

    /// [`variable`](Self::variable), which a trace is told of.
    fn traced_variable(
        &self,
        builder: &Builder,
        name: Variable,
        initial: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Tensor> {
        let variable = self.variable(builder, name, initial)?;
        if !builder.is_tracing() {
            return Ok(variable);
        }
        if let Some(initial) = self.get(builder, Key::Initial(name))? {
            variable.trace_as_variable(name, &initial);
        }
        Ok(variable)
    }

    /// A copy of what a variable holds.
    pub fn read(
        &self,
        builder: &Builder,
        name: Variable,
        initial: impl FnOnce() -> Result<Tensor>,
    ) -> Result<Tensor> {
        self.traced_variable(builder, name, initial)?.copy()
    }

    /// Gives a variable its first value, unless it has one.
    pub fn initialize(&self, name: Variable, value: &Tensor) -> Result<()> {
        self.variable(value.builder(), name, || Ok(value.clone())).map(drop)
    }

    /// Writes a variable in place, so that each replay of a recording reads what the last one wrote.
    pub fn write(&self, name: Variable, value: &Tensor) -> Result<()> {
        let builder = value.builder();
        let variable =
            self.traced_variable(builder, name, || builder.full(value.dtype(), value.shape(), 0.0))?;
        let (old, new) = (variable.shape(), value.shape());
        ensure!(old == new, Unsupported, "a variable of {old:?} cannot change its shape to {new:?}");
        variable.assign(value)
    }

    /// # Safety
    /// `engine` is the builders'.
    pub unsafe fn reset(&self, engine: &mut Engine<'_>) -> libtensor_core::Result<()> {
        let tensors = self.tensors.borrow();
        for (key, (variable, _)) in tensors.iter() {
            let Key::Variable(name) = *key else { continue };
            engine.scope_begin()?;
            // SAFETY: the caller's promise.
            let copied = unsafe {
                engine.held_tensor(variable).and_then(|variable| {
                    let initial = engine.held_tensor(&tensors[&Key::Initial(name)].0)?;
                    engine.copy(Some(variable), initial)
                })
            };
            engine.scope_end(&[]).and(copied)?;
        }
        Ok(())
    }

    /// # Safety
    /// `engine` is the builders'.
    pub unsafe fn release(&self, engine: &mut Engine<'_>) {
        // SAFETY: the caller's promise.
        self.tensors.take().into_values().for_each(|(held, _)| unsafe { engine.release_held(held) });
        self.prepared.take();
        self.called.take();
    }
}
