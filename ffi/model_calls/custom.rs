//! Calling an op that a C program supplies.

use super::Place;
use super::hosted::c_string;
use crate::errors::TENSOR_OK;
use crate::models::{tensor_model_attribute, tensor_model_node, tensor_model_op};
use crate::types::{NONE, tensor_t};
use core::ptr::null;
use libtensor_core::engine::{Engine, TensorId};
use libtensor_core::{Result, error};
use libtensor_models::{Attribute, CustomOp, Error, Node};
use std::ffi::CString;

/// An attribute for C, and the texts that it points into.
fn attribute((name, value): (&str, &Attribute)) -> Option<(tensor_model_attribute, CString, Vec<u8>)> {
    let (name, mut text) = (c_string(name), Vec::new());
    let mut made = tensor_model_attribute {
        name: name.as_ptr(),
        count: 0,
        integers: null(),
        floats: null(),
        text: null(),
    };
    match value {
        Attribute::Integers(list) => (made.count, made.integers) = (list.len(), list.as_ptr()),
        Attribute::Floats(list) => (made.count, made.floats) = (list.len(), list.as_ptr()),
        Attribute::Texts(list) => {
            text = list.iter().map(|bytes| &**bytes).collect::<Vec<_>>().join(&0);
            text.push(0);
            (made.count, made.text) = (text.len() - 1, text.as_ptr().cast());
        }
        _ => return None,
    }
    Some((made, name, text))
}

/// Ends the op's scope, and keeps a handle of each output, which may be the same as another or as an input.
fn end_scope(engine: &mut Engine<'_>, depth: usize, outputs: &[tensor_t]) -> Result<Vec<TensorId>> {
    let aliases: Result<Vec<_>> =
        outputs.iter().map(|output| engine.view(output.get(), |layout| Ok(*layout))).collect();
    while engine.scope_depth() > depth {
        engine.scope_end(aliases.as_deref().unwrap_or_default())?;
    }
    aliases
}

pub(super) fn op(
    place: Place,
    &tensor_model_op { lowering, user, .. }: &tensor_model_op,
) -> Result<CustomOp> {
    let lowering = lowering.ok_or_else(|| error!(Argument, "an op's lowering is null"))?;
    Ok(Box::new(move |node: &Node, inputs| {
        let (attributes, _texts): (Vec<_>, Vec<_>) =
            node.attributes().filter_map(attribute).map(|(made, name, text)| (made, (name, text))).unzip();
        let inputs: Vec<_> =
            inputs.iter().map(|input| tensor_t { id: input.map_or(NONE, |id| id.0) }).collect();
        let (name, op, mut outputs) =
            (c_string(node.name()), c_string(node.op()), vec![tensor_t { id: 0 }; node.output_count()]);
        let described = tensor_model_node {
            name: name.as_ptr(),
            op: op.as_ptr(),
            attributes: attributes.as_ptr(),
            attribute_count: attributes.len(),
            inputs: inputs.as_ptr(),
            input_count: inputs.len(),
            outputs: outputs.as_mut_ptr(),
            output_count: outputs.len(),
        };
        let mut entered = place.enter()?;
        let depth = entered.inner().engine.scope_depth();
        entered.inner().engine.scope_begin()?;
        let earlier_error = entered.error().take();
        drop(entered);

        // SAFETY: the program gave the callback for this, and all that the node points at is alive.
        let status = unsafe { lowering(user, place.pointer(), &described) };

        let mut entered = place.enter()?;
        let cause = core::mem::replace(entered.error(), earlier_error);
        let aliases =
            end_scope(&mut entered.inner().engine, depth, if status == TENSOR_OK { &outputs } else { &[] });
        match (aliases, cause) {
            (Ok(aliases), _) if status == TENSOR_OK => Ok(aliases),
            (_, Some(cause)) => Err(cause.into()),
            (Err(error), _) => Err(Error::from(error).within("an output of the supplied op")),
            _ => Err(Error::with_code(status, format!("the supplied op returned the status {status}"))),
        }
    }))
}
