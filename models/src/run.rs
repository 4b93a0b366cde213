//! Applying a model: its inputs are checked, and its nodes lowered one after another.

use crate::call::{Call, Lower};
use crate::error::{ensure, error, quoted};
use crate::graph::{Axis, Node, Port, ValueId};
use crate::limits::{MAX_DEPTH, MAX_ITERATIONS, filled};
use crate::state::Key;
use crate::tensor::{Builder, Origin, Tensor, stored};
use crate::{CustomOp, Model, Result, precision};
use libtensor_core::DType;
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};

/// One application of a model.
pub struct Run<'m> {
    pub model: &'m Model,
    pub builder: Builder,
    /// The values that are still to be read, but for those that the model keeps.
    values: RefCell<Vec<Option<Tensor>>>,
    /// The builder's, when the application began.
    pub precision: DType,
    /// The values that are [halved](precision), and what was converted of any between f16 and f32.
    halved: RefCell<HashSet<ValueId>>,
    converted: RefCell<HashMap<ValueId, Tensor>>,
    depth: Cell<usize>,
    iterations: Cell<usize>,
    /// Whether assigning a variable gives it its first value.
    pub initializing: Cell<bool>,
    /// The caller's name for the layer, which the nodes' names follow.
    outer_layer: String,
}

impl<'m> Run<'m> {
    pub fn new(model: &'m Model, builder: Builder) -> Result<Self> {
        let outer_layer = builder.engine(|engine| Ok(engine.layer().to_owned()))?;
        let values = RefCell::new(filled(model.graph.values.len(), None)?);
        let precision = builder.precision();
        let (halved, converted, depth, iterations, initializing) = Default::default();
        Ok(Self {
            model,
            builder,
            values,
            precision,
            halved,
            converted,
            depth,
            iterations,
            initializing,
            outer_layer,
        })
    }

    /// Gives the model's outputs, each a tensor of its own.
    pub fn main(self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let inputs = self.model.inputs().iter().zip(inputs).map(|(port, tensor)| {
            Self::input(port, tensor).map_err(|error| error.within(port.title("input")))
        });
        let outputs = self.body(self.model.graph.main, inputs.collect::<Result<_>>()?);
        self.values.take();
        self.converted.take();
        self.name_layer("")?;
        // A supplied op sees the stored types, so only the file knows that its i32 is an i64.
        let outputs = outputs?.into_iter().zip(self.model.outputs()).map(|(output, port)| {
            self.builder.trace_place(|| port.title("output"));
            let dtype = port.dtype.unwrap_or(output.dtype());
            output.retyped(dtype).into_output()
        });
        outputs.collect()
    }

    fn input(port: &Port, tensor: Tensor) -> Result<Tensor> {
        tensor.builder().trace_place(|| port.title("input"));
        let (dtype, shape) = (tensor.layout().dtype, tensor.shape());
        let wanted = port.dtype.unwrap_or(dtype);
        ensure!(
            dtype == wanted || dtype == stored(wanted),
            DType,
            "it is {dtype}, but the model takes {port}"
        );
        let fits = |(axis, size): (&Axis, &usize)| !matches!(axis, Axis::Fixed(fixed) if fixed != size);
        let fits = port
            .shape
            .as_ref()
            .is_none_or(|axes| axes.len() == shape.len() && axes.iter().zip(shape).all(fits));
        ensure!(fits, Shape, "it is {shape:?}, but the model takes {port}");
        tensor.narrowed().map(|tensor| tensor.retyped(wanted))
    }

    /// Runs a body of the graph, and returns its outputs.
    pub fn body(&self, index: usize, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let body = self
            .model
            .graph
            .bodies
            .get(index)
            .ok_or_else(|| error!(Format, "there is no subgraph {index}"))?;
        let (wanted, given) = (body.inputs.len(), inputs.len());
        ensure!(given == wanted, Format, "a subgraph takes {wanted} inputs, not {given}");
        ensure!(self.depth.get() <= MAX_DEPTH, Limit, "subgraphs nest over {MAX_DEPTH} deep");
        self.depth.set(self.depth.get() + 1);
        if !self.model.state.prepared.borrow().contains(&(index, self.precision)) {
            body.prelude.iter().try_for_each(|node| self.node(node))?;
            self.model.state.prepared.borrow_mut().insert((index, self.precision));
        }
        for (&value, tensor) in body.inputs.iter().zip(inputs) {
            self.set(value, Some(tensor), false);
        }
        body.nodes.iter().try_for_each(|node| self.node(node))?;
        self.depth.set(self.depth.get() - 1);
        let declared = |&value| {
            let tensor = self.value(value)?;
            if self.is_halved(value) { tensor.widened() } else { Ok(tensor) }
        };
        body.outputs.iter().map(declared).collect()
    }

    /// Refuses `count` more iterations before the first, if they would pass the limit.
    pub fn foresee_iterations(&self, count: usize) -> Result<()> {
        let total = self.iterations.get().saturating_add(count);
        ensure!(total <= MAX_ITERATIONS, Limit, "loops run over {MAX_ITERATIONS} iterations");
        Ok(())
    }

    /// Counts an iteration of a loop.
    pub fn iterate(&self) -> Result<()> {
        self.foresee_iterations(1).map(|()| self.iterations.set(self.iterations.get() + 1))
    }

    /// Whether a value that has been read is f16 in place of f32.
    pub fn is_halved(&self, id: ValueId) -> bool {
        self.halved.borrow().contains(&id)
    }

    /// An f16 value's tensor as f32, or the reverse. All its readers share one.
    pub fn converted(&self, id: ValueId, tensor: &Tensor, dtype: DType) -> Result<Tensor> {
        let mut converted = self.converted.borrow_mut();
        if let Some(tensor) = converted.get(&id) {
            return Ok(tensor.clone());
        }
        tensor.saturate(dtype).inspect(|tensor| _ = converted.insert(id, tensor.clone()))
    }

    /// Gives a value its tensor for this application, or takes that away.
    fn set(&self, id: ValueId, tensor: Option<Tensor>, is_halved: bool) {
        self.values.borrow_mut()[id] = tensor;
        if self.precision == DType::F16 {
            self.converted.borrow_mut().remove(&id);
            let mut halved = self.halved.borrow_mut();
            _ = if is_halved { halved.insert(id) } else { halved.remove(&id) };
        }
    }

    /// Has the model keep a value, and returns what it keeps. Of a layer's weights at f16, that is no f32 copy.
    fn keep(&self, id: ValueId, tensor: Tensor, is_halved: bool) -> Result<Tensor> {
        let may_halve = self.precision == DType::F16 && self.model.graph.values[id].feeds_layer;
        let is_halved = is_halved || (may_halve && precision::halves_weights(&tensor)?);
        let (key, tensor) = match is_halved {
            true => (Key::Halved(id), tensor.saturate(DType::F16)?),
            false => (Key::Value(id, self.precision), tensor),
        };
        self.set(id, None, is_halved);
        self.model.state.keep(key, &tensor).map(|()| tensor)
    }

    fn value(&self, id: ValueId) -> Result<Tensor> {
        let (value, state) = (&self.model.graph.values[id], &self.model.state);
        if let Some(tensor) = self.values.borrow()[id].clone() {
            return Ok(tensor);
        }
        if let Some(tensor) = state.get(&self.builder, Key::Value(id, self.precision))? {
            return Ok(tensor);
        }
        if self.precision == DType::F16
            && let Some(tensor) = state.get(&self.builder, Key::Halved(id))?
        {
            self.halved.borrow_mut().insert(id);
            return Ok(tensor);
        }
        let name = || quoted(&value.port.name);
        let constant =
            value.constant.as_ref().ok_or_else(|| error!(Format, "{} has no value yet", name()))?;
        let tensor = self.builder.load(constant, !value.is_data).map_err(|error| error.within(name()))?;
        if value.kept { self.keep(id, tensor, false) } else { Ok(tensor) }
    }

    fn node(&self, node: &Node) -> Result<()> {
        self.lower(node).map_err(|error| error.within(node.title()))
    }

    fn lower(&self, node: &Node) -> Result<()> {
        let values = &self.model.graph.values;
        self.builder.step(1 + node.inputs.len())?;
        self.name_layer(&node.name)?;
        self.builder.trace_place(|| format!("{} {}", node.op_name.escape_debug(), quoted(&node.name)));
        // An op reads its variables itself.
        let inputs = node.inputs.iter().map(|input| input.filter(|&value| !values[value].variable));
        let inputs = inputs.map(|input| input.map(|value| self.value(value)).transpose());
        let mut call = Call { run: self, node, inputs: inputs.collect::<Result<_>>()? };
        let halves = self.precision == DType::F16 && precision::choose_types(&mut call)?;
        let results = match (self.model.custom_ops.get(&node.op_name), node.op.map(|op| op.lower)) {
            (Some(op), _) => self.custom(op, &call)?,
            (_, Some(Lower::One(lower))) => vec![lower(&call)?],
            (_, Some(Lower::Many(lower))) => lower(&call)?,
            (None, None) => return Err(error!(Unsupported, "the op is unsupported")),
        };
        node.last_uses.iter().for_each(|&value| self.set(value, None, false));
        for (at, value) in node.outputs.iter().enumerate().filter_map(|(at, value)| Some((at, (*value)?))) {
            let result = results.get(at).ok_or_else(|| error!(Unsupported, "it gives no output {at}"))?;
            let is_halved = halves && result.dtype() == DType::F16;
            if values[value].kept {
                self.keep(value, result.clone(), is_halved)?;
            } else {
                self.set(value, Some(result.clone()), is_halved);
            }
        }
        Ok(())
    }

    fn custom(&self, op: &CustomOp, call: &Call) -> Result<Vec<Tensor>> {
        ensure!(!self.builder.is_tracing(), Unsupported, "an op that the caller supplies cannot be compiled");
        let inputs: Vec<_> = call.inputs.iter().map(|input| input.as_ref().map(Tensor::id)).collect();
        // Every handle gets its owner before any failure is passed on.
        let take = |id| self.builder.take(id, DType::Bool, Origin::Borrowed);
        let results: Vec<_> = op(call.node, &inputs)?.into_iter().map(take).collect();
        results.into_iter().map(|result| result?.narrowed()).collect()
    }

    /// Names the ops that follow after a node, or as the caller had them named.
    fn name_layer(&self, name: &str) -> Result<()> {
        self.builder.engine(|engine| match (self.outer_layer.as_str(), name) {
            (name, "") | ("", name) => engine.set_layer(name),
            (outer, name) => engine.set_layer(&format!("{outer}/{}", name.trim_start_matches('/'))),
        })
    }
}
