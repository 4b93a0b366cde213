//! An open model.

use crate::error::{ensure, error, quoted};
use crate::graph::{Graph, Node, Port};
use crate::limits::Budget;
use crate::run::Run;
use crate::state::State;
use crate::tensor::{Builder, Door, Tensor};
use crate::{Bytes, Result, bounds, onnx, precision, refusal, rewrite, schedule, sniff, tflite};
use libtensor_core::engine::{Engine, TensorId};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

/// The format of a model's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// ONNX.
    Onnx,
    /// TFLite, which LiteRT runs.
    Tflite,
}

/// An op of the caller's. It borrows the handles of its node's inputs, and gives away one for each output.
pub type CustomOp = Box<dyn Fn(&Node, &[Option<TensorId>]) -> Result<Vec<TensorId>>>;

/// Reads or maps a whole file.
pub type OpenFile<'a> = &'a dyn Fn(&Path) -> std::io::Result<Bytes>;

/// How to open a model.
#[derive(Default)]
pub struct Options {
    /// By the op's name. They take the place of any of ours.
    pub ops: HashMap<String, CustomOp>,
    /// Whether a model that cannot run opens all the same.
    pub allow_unsupported: bool,
}

/// What a model is made of.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Its file's format.
    pub format: Format,
    /// How many nodes have each op.
    pub ops: BTreeMap<String, usize>,
    /// The ops, or ops of a type or with a setting, that cannot run, and how many nodes have each.
    pub unsupported: BTreeMap<String, usize>,
    /// For each element type of the weights, the number of tensors and their bytes.
    pub weights: BTreeMap<&'static str, (usize, usize)>,
}

/// A graph, and the tensors that it keeps in one engine.
pub struct Model {
    format: Format,
    pub(crate) graph: Graph,
    pub(crate) custom_ops: HashMap<String, CustomOp>,
    pub(crate) state: State,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    unsupported: BTreeMap<String, usize>,
}

/// The names of the ops of a format that run, each with any restriction.
pub fn supported_ops(format: Format) -> Vec<(&'static str, &'static str)> {
    match format {
        Format::Onnx => onnx::ops::OPS.iter().map(|op| (op.name, op.note)).collect(),
        Format::Tflite => tflite::ops::OPS.iter().map(|entry| (entry.op.name, entry.op.note)).collect(),
    }
}

impl Model {
    /// Opens a file, and any external data beside it, with `open`.
    pub fn from_path(path: &Path, open: OpenFile<'_>, options: Options) -> Result<Self> {
        open(path)
            .map_err(|cause| error!(Io, "cannot open it: {cause}"))
            .and_then(|bytes| Self::new(&bytes, Some((path, open)), options))
            .map_err(|error| error.within(path.display()))
    }

    /// Opens a file in memory, which has no external data.
    pub fn from_bytes(bytes: &Bytes, options: Options) -> Result<Self> {
        Self::new(bytes, None, options)
    }

    fn new(bytes: &Bytes, place: Option<(&Path, OpenFile<'_>)>, options: Options) -> Result<Self> {
        let (format, budget) = (sniff::format_of(bytes)?, &mut Budget::default());
        let is_supplied = |op: &str| options.ops.contains_key(op);
        let mut graph = match format {
            Format::Onnx => onnx::read(bytes, place, budget, &is_supplied)?,
            Format::Tflite => tflite::read(bytes, budget)?,
        };
        onnx::port_levels::note(&mut graph);
        onnx::pairs::join(&mut graph, &is_supplied);
        tflite::halves::skip_widening(&mut graph, &is_supplied);
        rewrite::rewrite(&mut graph, &is_supplied);
        schedule::sort(&mut graph, budget)?;
        bounds::mark_data(&mut graph, &is_supplied);
        rewrite::attention::fuse(&mut graph, &is_supplied);
        schedule::plan(&mut graph, &is_supplied);
        precision::mark_layer_inputs(&mut graph, &is_supplied);

        let rule = if format == Format::Onnx { onnx::refusals::rule } else { tflite::refusals::rule };
        let unsupported = refusal::unsupported(&graph, rule, &is_supplied);
        ensure!(
            unsupported.is_empty() || options.allow_unsupported,
            Unsupported,
            "{}",
            refusal::message(&unsupported)
        );
        let mut ports = |values: &[usize]| -> Result<Vec<Port>> {
            let ports = values.iter().map(|&value| &graph.values[value].port);
            ports.map(|port| budget.spend(port.size_bytes()).map(|()| port.clone())).collect()
        };
        let main = &graph.bodies[graph.main];
        let (inputs, outputs) = (ports(&main.inputs)?, ports(&main.outputs)?);
        Ok(Self {
            format,
            inputs,
            outputs,
            unsupported,
            graph,
            custom_ops: options.ops,
            state: State::default(),
        })
    }

    /// What it takes, in order.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What it gives, in order.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// What it is made of.
    pub fn summary(&self) -> Summary {
        let (mut ops, mut weights) = (BTreeMap::new(), BTreeMap::new());
        self.graph.nodes().for_each(|node| *ops.entry(node.op_name.clone()).or_default() += 1);
        for constant in self.graph.values.iter().filter_map(|value| value.constant.as_ref()) {
            let (count, size_bytes): &mut (usize, usize) = weights.entry(constant.dtype.name()).or_default();
            (*count, *size_bytes) = (*count + 1, size_bytes.saturating_add(constant.bytes.len()));
        }
        Summary { format: self.format, ops, unsupported: self.unsupported.clone(), weights }
    }

    /// Issues the model's ops on `inputs`, and returns a new handle for each output.
    /// `door` is dropped before this returns.
    ///
    /// # Safety
    /// `door` leads to the same engine as in every other call on this model.
    pub unsafe fn apply(&self, door: Box<dyn Door>, inputs: &[TensorId]) -> Result<Vec<TensorId>> {
        self.check_runs(inputs.len())?;
        let builder = Builder::new(door);
        let borrow =
            |(port, &id): (&Port, _)| builder.borrow(id).map_err(|error| error.within(port.title("input")));
        let inputs = self.inputs.iter().zip(inputs).map(borrow).collect::<Result<_>>()?;
        Ok(Run::new(self, builder)?.main(inputs)?.into_iter().map(Tensor::into_id).collect())
    }

    /// Checks that it can run, and on this many inputs.
    pub(crate) fn check_runs(&self, given: usize) -> Result<()> {
        ensure!(self.unsupported.is_empty(), Unsupported, "{}", refusal::message(&self.unsupported));
        if given != self.inputs.len() {
            let names: Vec<_> = self.inputs.iter().take(16).map(|port| quoted(&port.name)).collect();
            let (count, names) = (self.inputs.len(), names.join(", "));
            return Err(error!(Argument, "the model takes {count} inputs ({names}), not {given}"));
        }
        Ok(())
    }

    /// Issues the ops that give the model's variables their first values again.
    ///
    /// # Safety
    /// `engine` is the one that the model was applied in, if any.
    pub unsafe fn reset(&self, engine: &mut Engine<'_>) -> libtensor_core::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.state.reset(engine) }
    }

    /// Releases the model's tensors. Recordings keep those that they use.
    ///
    /// # Safety
    /// As for [`reset`](Self::reset).
    pub unsafe fn close(&self, engine: &mut Engine<'_>) {
        // SAFETY: the caller's promise.
        unsafe { self.state.release(engine) }
    }
}
