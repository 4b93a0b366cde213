//! Reading a `ModelProto` into the graph. Local functions are written out, and `Constant` nodes become weights.

use super::external::ExternalFiles;
use super::message::Message;
use super::weights::{self, Weight, Weights};
use super::{ops, types};
use crate::error::{ensure, error, quoted};
use crate::graph::{Attribute, Body, Constant, Graph, Node, Value, ValueId};
use crate::limits::{Budget, MAX_DEPTH};
use crate::{Bytes, OpenFile, Result};
use libtensor_core::DType;
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;

pub const OPSETS: RangeInclusive<i64> = 7..=29;

type Name<'a> = &'a [u8];

struct Reader<'a> {
    graph: Graph,
    budget: &'a mut Budget,
    weights: Weights<'a>,
    /// By domain, name and overload.
    functions: HashMap<[Name<'a>; 3], &'a [u8]>,
    is_supplied: &'a dyn Fn(&str) -> bool,
    depth: usize,
}

/// The names of the main graph or of one call of a function, and of the subgraphs that are being read in it.
#[derive(Default)]
struct Scope<'a> {
    /// `None` stands for a function's input that was left out.
    names: Vec<HashMap<Name<'a>, Option<ValueId>>>,
    /// The version of the default domain.
    opset: i64,
    /// The attributes of the call.
    arguments: HashMap<String, Attribute>,
    /// What goes before its nodes' names.
    prefix: String,
}

pub fn read<'a>(
    file: &'a Bytes,
    place: Option<(&'a Path, OpenFile<'a>)>,
    budget: &'a mut Budget,
    is_supplied: &'a dyn Fn(&str) -> bool,
) -> Result<Graph> {
    let model = Message::new(file, budget)?;
    ensure!(model.has(7), Format, "it has no graph; the file is cut off, or is not ONNX");
    ensure!(model.has(8), Format, "it names no opset; the file is cut off, or is not ONNX");
    let mut functions = HashMap::new();
    for bytes in model.each(25) {
        let bytes = bytes?;
        let function = Message::new(bytes, budget)?;
        functions.insert([function.bytes(10)?, function.bytes(1)?, function.bytes(13)?], bytes);
    }
    let weights = Weights { file, external: ExternalFiles { place, opened: HashMap::new() } };
    let mut reader = Reader { graph: Graph::default(), budget, weights, functions, is_supplied, depth: 0 };
    let mut scope = Scope { opset: reader.opset(&model, 8)?.unwrap_or(*OPSETS.end()), ..Scope::default() };
    reader.graph.main = reader.body(model.bytes(7)?, &mut scope)?;
    reader.graph.bodies[reader.graph.main].nested = false;
    Ok(reader.graph)
}

fn tensor_attribute(weight: Weight) -> Attribute {
    weight.map_or_else(Attribute::Foreign, Attribute::Constant)
}

impl<'a> Reader<'a> {
    fn opset(&mut self, message: &Message, field: u32) -> Result<Option<i64>> {
        for import in message.each(field) {
            let import = Message::new(import?, self.budget)?;
            if let b"" | b"ai.onnx" = import.bytes(1)? {
                return import.integer(2).map(Some);
            }
        }
        Ok(None)
    }

    fn new_value(&mut self, name: Name) -> Result<ValueId> {
        let mut value = Value::default();
        value.port.name = self.budget.text(name)?;
        self.budget.push(&mut self.graph.values, value)?;
        Ok(self.graph.values.len() - 1)
    }

    /// The value of this name in the innermost graph, which is new unless that has it already.
    fn declare(&mut self, name: Name<'a>, scope: &mut Scope<'a>) -> Result<ValueId> {
        let innermost = scope.names.len() - 1;
        if let Some(&Some(value)) = scope.names[innermost].get(name) {
            return Ok(value);
        }
        let value = self.new_value(name)?;
        scope.names[innermost].insert(name, Some(value));
        Ok(value)
    }

    /// The value that a name stands for. An unknown name gets one that nothing makes, which sorting reports.
    fn resolve(&mut self, name: Name<'a>, scope: &mut Scope<'a>) -> Result<Option<ValueId>> {
        match scope.names.iter().rev().find_map(|names| names.get(name)) {
            _ if name.is_empty() => Ok(None),
            Some(&value) => Ok(value),
            None => self.declare(name, scope).map(Some),
        }
    }

    fn set_weight(&mut self, value: ValueId, weight: Result<Weight>) -> Result<()> {
        let value = &mut self.graph.values[value];
        let weight =
            weight.map_err(|error| error.within(format_args!("the weight {}", quoted(&value.port.name))))?;
        value.foreign_type = weight.as_ref().err().copied();
        value.constant = Some(weight.unwrap_or_else(|_| Constant::placeholder()));
        Ok(())
    }

    fn descend(&mut self) -> Result<()> {
        ensure!(
            self.depth <= MAX_DEPTH,
            Limit,
            "subgraphs and functions nest over {MAX_DEPTH} deep, or one calls itself"
        );
        self.depth += 1;
        Ok(())
    }

    /// Reads a `GraphProto`, and returns its index among the bodies.
    fn body(&mut self, bytes: &'a [u8], scope: &mut Scope<'a>) -> Result<usize> {
        self.descend()?;
        let (message, mut body) =
            (Message::new(bytes, self.budget)?, Body { nested: true, ..Body::default() });
        scope.names.push(HashMap::new());
        for (field, sparse) in [(5, false), (15, true)] {
            for tensor in message.each(field) {
                let tensor = Message::new(tensor?, self.budget)?;
                let (name, weight) = match sparse {
                    false => (tensor.bytes(weights::NAME)?, self.weights.dense(&tensor, self.budget)),
                    true => (
                        tensor.message(1, self.budget)?.bytes(weights::NAME)?,
                        self.weights.sparse(&tensor, self.budget),
                    ),
                };
                let value = self.declare(name, scope)?;
                self.set_weight(value, weight)?;
            }
        }
        for info in message.each(11) {
            let info = Message::new(info?, self.budget)?;
            let value = self.declare(info.bytes(1)?, scope)?;
            // Older files list their weights among the inputs.
            if self.graph.values[value].constant.is_none() {
                types::describe(&mut self.graph.values[value], &info, self.budget)?;
                body.inputs.push(value);
            }
        }
        self.nodes(&message, 1, scope, &mut body)?;
        for info in message.each(12) {
            let info = Message::new(info?, self.budget)?;
            let value = self
                .resolve(info.bytes(1)?, scope)?
                .ok_or_else(|| error!(Format, "an output has no name"))?;
            if self.graph.values[value].port.dtype.is_none() {
                types::describe(&mut self.graph.values[value], &info, self.budget)?;
            }
            body.outputs.push(value);
        }
        scope.names.pop();
        self.depth -= 1;
        self.budget.push(&mut self.graph.bodies, body)?;
        Ok(self.graph.bodies.len() - 1)
    }

    /// Reads the nodes of a graph or a function. Their outputs come first, since the nodes may be in any order.
    fn nodes(
        &mut self,
        owner: &Message<'a>,
        field: u32,
        scope: &mut Scope<'a>,
        body: &mut Body,
    ) -> Result<()> {
        let mut nodes = Vec::new();
        for bytes in owner.each(field) {
            let (message, mut node) = (Message::new(bytes?, self.budget)?, Node::default());
            for name in message.each(2) {
                let name = name?;
                node.outputs.push((!name.is_empty()).then(|| self.declare(name, scope)).transpose()?);
            }
            self.budget.push(&mut nodes, (message, node))?;
        }
        nodes.into_iter().try_for_each(|(message, node)| self.node(&message, node, scope, body))
    }

    fn node(
        &mut self,
        message: &Message<'a>,
        mut node: Node,
        scope: &mut Scope<'a>,
        body: &mut Body,
    ) -> Result<()> {
        let (domain, op) = (message.bytes(7)?, message.bytes(4)?);
        let name = if message.bytes(3)?.is_empty() {
            message.each(2).next().unwrap_or(Ok(op))?
        } else {
            message.bytes(3)?
        };
        let is_standard = matches!(domain, b"" | b"ai.onnx");
        node.name = self.budget.text(&[scope.prefix.as_bytes(), name].concat())?;
        node.op_name =
            self.budget.text(&if is_standard { op.to_vec() } else { [domain, b".", op].concat() })?;
        (node.op, node.version) = (ops::find(&node.op_name), scope.opset);
        if is_standard && !OPSETS.contains(&scope.opset) {
            (node.op, node.op_name) = (None, format!("{} of opset {}", node.op_name, scope.opset));
        }
        for name in message.each(1) {
            node.inputs.push(self.resolve(name?, scope)?);
        }
        if let ("Constant", &[Some(value)], Some(attribute)) =
            (&*node.op_name, &node.outputs[..], message.each(5).next())
        {
            let attribute = Message::new(attribute?, self.budget)?;
            let weight = self.constant(&attribute, scope);
            return self.set_weight(value, weight);
        }
        for attribute in message.each(5) {
            let attribute = Message::new(attribute?, self.budget)?;
            let name = self.budget.text(attribute.bytes(1)?)?;
            if let Some(value) =
                self.attribute(&attribute, scope).map_err(|error| error.within(node.title()))?
            {
                self.budget.push(&mut node.attributes, (name, value))?;
            }
        }
        match self.functions.get(&[domain, op, message.bytes(8)?]) {
            Some(&function) if node.op.is_none() && !(self.is_supplied)(&node.op_name) => {
                self.call(function, node, scope.opset, body)
            }
            _ => self.budget.push(&mut body.nodes, node),
        }
    }

    /// The value of an `AttributeProto`, unless it is of a kind that no op of ours takes.
    fn attribute(&mut self, message: &Message<'a>, scope: &mut Scope<'a>) -> Result<Option<Attribute>> {
        if message.has(21) {
            let argument = scope.arguments.get(&self.budget.text(message.bytes(21)?)?);
            self.budget.spend(argument.map_or(0, Attribute::size_bytes))?;
            return Ok(argument.cloned());
        }
        // The attribute's kind, and the field that holds such a value.
        const FIELDS: [(i64, u32); 9] =
            [(1, 2), (2, 3), (3, 4), (4, 5), (5, 6), (6, 7), (7, 8), (8, 9), (11, 22)];
        let kind = message.integer(20)?;
        let found = FIELDS
            .into_iter()
            .find(|&(other, field)| if kind == 0 { message.has(field) } else { other == kind });
        Ok(match found.map_or(0, |(_, field)| field) {
            2 => Some(Attribute::Floats(vec![message.floats(2, self.budget)?.pop().unwrap_or(0.0)])),
            3 => Some(Attribute::Integers(vec![message.integer(3)?])),
            4 => Some(Attribute::Texts(vec![self.weights.file.part(message.bytes(4)?)])),
            5 => Some(tensor_attribute(self.weights.dense(&message.message(5, self.budget)?, self.budget)?)),
            6 => Some(Attribute::Body(self.body(message.bytes(6)?, scope)?)),
            7 => Some(Attribute::Floats(message.floats(7, self.budget)?)),
            8 => Some(Attribute::Integers(message.integers(8, self.budget)?)),
            9 => Some(Attribute::Texts(
                message.each(9).map(|text| Ok(self.weights.file.part(text?))).collect::<Result<_>>()?,
            )),
            22 => {
                Some(tensor_attribute(self.weights.sparse(&message.message(22, self.budget)?, self.budget)?))
            }
            _ => None,
        })
    }

    /// What the one attribute of a `Constant` node holds.
    fn constant(&mut self, attribute: &Message<'a>, scope: &mut Scope<'a>) -> Result<Weight> {
        let is_list = attribute.bytes(1)?.ends_with(b"s");
        let numbers = |dtype, count, bytes: &[u8]| {
            Constant::new(dtype, if is_list { vec![count] } else { Vec::new() }, Bytes::new(bytes.to_vec()))
                .map(Ok)
        };
        match self.attribute(attribute, scope)? {
            Some(Attribute::Constant(constant)) => Ok(Ok(constant)),
            Some(Attribute::Integers(list)) => numbers(DType::I64, list.len(), bytemuck::cast_slice(&list)),
            Some(Attribute::Floats(list)) => numbers(DType::F32, list.len(), bytemuck::cast_slice(&list)),
            Some(Attribute::Foreign(name)) => Ok(Err(name)),
            Some(Attribute::Texts(_)) => Ok(Err("strings")),
            _ => Err(error!(Format, "its values are missing")),
        }
    }

    /// Writes out a `FunctionProto` in the place of the node that calls it.
    fn call(&mut self, function: &'a [u8], call: Node, opset: i64, body: &mut Body) -> Result<()> {
        self.descend().map_err(|error| error.within(call.op_name.escape_debug()))?;
        let function = Message::new(function, self.budget)?;
        let actual = call.inputs.iter().copied().chain(std::iter::repeat(None));
        let names =
            function.each(4).zip(actual).map(|(name, value)| Ok((name?, value))).collect::<Result<_>>()?;
        let mut scope = Scope {
            names: vec![names],
            opset: self.opset(&function, 9)?.unwrap_or(opset),
            arguments: call.attributes.into_iter().collect(),
            prefix: call.name.clone() + "/",
        };
        for default in function.each(11) {
            let default = Message::new(default?, self.budget)?;
            if let Some(value) = self.attribute(&default, &mut scope)? {
                scope.arguments.entry(self.budget.text(default.bytes(1)?)?).or_insert(value);
            }
        }
        self.nodes(&function, 7, &mut scope, body)?;
        for (name, output) in function.each(5).zip(call.outputs) {
            let (inputs, outputs) = (vec![self.resolve(name?, &mut scope)?], vec![output]);
            let (name, op_name) = (self.budget.text(call.name.as_bytes())?, "Identity".to_owned());
            let node = Node { op: ops::find(&op_name), name, op_name, inputs, outputs, ..Node::default() };
            self.budget.push(&mut body.nodes, node)?;
        }
        self.depth -= 1;
        Ok(())
    }
}
