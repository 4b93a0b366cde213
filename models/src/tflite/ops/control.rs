//! Control flow, and the variables that ops name by a handle.

use crate::Result;
use crate::call::Call;
use crate::error::error;
use crate::state::Variable;
use crate::tensor::Tensor;

pub fn branch(node: &Call) -> Result<Vec<Tensor>> {
    node.run_body(if node.x()?.value()? != 0.0 { "then" } else { "else" }, node.inputs_from(1)?)
}

pub fn repeat(node: &Call) -> Result<Vec<Tensor>> {
    let mut carried = node.inputs_from(0)?;
    loop {
        let condition = node.run_body("condition", carried.clone())?.pop();
        if condition.ok_or_else(|| error!(Format, "its condition has no output"))?.value()? == 0.0 {
            return Ok(carried);
        }
        node.run.iterate()?;
        carried = node.run_body("body", carried)?;
    }
}

/// Its body gives the variables the values that a reset goes back to.
pub fn call_once(node: &Call) -> Result<Vec<Tensor>> {
    let (body, called) = (node.body("body")?, &node.run.model.state.called);
    if !called.borrow().contains(&body) {
        let was_initializing = node.run.initializing.replace(true);
        node.run.body(body, Vec::new())?;
        node.run.initializing.set(was_initializing);
        called.borrow_mut().insert(body);
    }
    Ok(Vec::new())
}

fn variable(node: &Call) -> Result<Variable> {
    node.x()?.integer().map(Variable::Resource)
}

pub fn read(node: &Call) -> Result<Tensor> {
    node.run
        .model
        .state
        .read(node.builder(), variable(node)?, || Err(error!(Format, "the variable has no value yet")))
}

pub fn assign(node: &Call) -> Result<Vec<Tensor>> {
    let (state, name, value) = (&node.run.model.state, variable(node)?, node.input(1)?);
    if node.run.initializing.get() { state.initialize(name, value) } else { state.write(name, value) }
        .map(|()| Vec::new())
}
