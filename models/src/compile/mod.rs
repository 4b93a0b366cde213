//! A model as C source, for firmware: the calls of `tensor.h` that applying it would make, at fixed shapes.
//!
//! ```text
//! run ─▶ tensor::trace ─▶ program ─▶ simplify ─▶ weights ─▶ arena ─▶ c
//! ```

mod arena;
mod c;
mod needs;
pub mod program;
mod simplify;
mod weights;

use crate::error::{ensure, error, quoted};
use crate::graph::Port;
use crate::run::Run;
use crate::state::Variable;
use crate::tensor::{Builder, Door, Tensor};
use crate::{Model, Result};
use libtensor_core::{DType, Layout};
use program::{Program, Role};
use std::collections::BTreeMap;

/// The alignment of the arena, of each buffer in it, and of each weight.
const ALIGN_BYTES: usize = 16;

/// What to compile a model for. Start from `default()` and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompileOptions {
    /// What the two files and the names in them begin with: ASCII letters, digits and `_`, with a letter first.
    pub name: String,
    /// The shape of each of the model's inputs.
    pub shapes: Vec<Vec<usize>>,
    /// The names of an input and an output. Such an input starts as zeros, and is then what the output was in the run before.
    pub states: Vec<(String, String)>,
}

/// A compiled model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The text of `NAME.h`.
    pub header: String,
    /// The text of `NAME.c`.
    pub source: String,
    /// How many ops a run calls.
    pub calls: usize,
    /// The flash that its weights take.
    pub weight_bytes: usize,
    /// The RAM that its tensors take.
    pub arena_bytes: usize,
}

/// Ports of a model, each with its tensor.
type Ports<'m> = Vec<(&'m Port, Tensor)>;

/// What the caller of a compiled model writes and reads, and the inputs that the model carries itself.
#[derive(Default)]
struct Interface<'m> {
    inputs: Ports<'m>,
    outputs: Ports<'m>,
    states: Ports<'m>,
}

impl Model {
    /// Gives the model as C source. Its variables stay as they are.
    ///
    /// # Safety
    /// As for [`apply`](Self::apply).
    pub unsafe fn compile(&self, door: Box<dyn Door>, options: &CompileOptions) -> Result<Compiled> {
        c::check_name(&options.name)?;
        self.check_runs(options.shapes.len())?;
        let builder = Builder::new(door);
        let (mut program, interface) = builder.traced(|| self.issue(&builder, options))?;
        program.inputs = interface.inputs.iter().map(|(_, tensor)| tensor.view_in(&mut program)).collect();
        program.outputs = interface.outputs.iter().map(|(_, tensor)| tensor.view_in(&mut program)).collect();
        program.outputs.iter().for_each(|view| program.buffers[view.buffer].role = Role::Output);
        simplify::simplify(&mut program)?;
        weights::fold_zero_points(&mut program)?;
        weights::join_thin_groups(&mut program)?;
        let weights = weights::Weights::gather(&mut program)?;
        let arena = arena::plan(&program, &builder)?;

        let plan = Plan { name: &options.name, interface, program, weights, arena };
        Ok(Compiled {
            header: c::header(&plan),
            source: c::source(&plan),
            calls: plan.program.steps.len(),
            weight_bytes: plan.weights.size_bytes,
            arena_bytes: plan.arena.size_bytes,
        })
    }

    /// Issues the ops of one run.
    fn issue<'m>(&'m self, builder: &Builder, options: &CompileOptions) -> Result<Interface<'m>> {
        let (carried, mut interface) = (self.carried(options)?, Interface::default());
        let mut input = |at, port: &'m Port, shape| -> Result<Tensor> {
            let dtype = port.dtype.unwrap_or(DType::F32);
            if !carried.contains_key(&at) {
                return builder
                    .trace_input(dtype, shape)
                    .inspect(|tensor| interface.inputs.push((port, tensor.clone())));
            }
            let variable = builder.full(dtype, shape, 0.0)?.into_variable(Variable::Carried(at))?;
            interface.states.push((port, variable.clone()));
            variable.copy()
        };
        let inputs = self.inputs().iter().zip(&options.shapes).enumerate().map(|(at, (port, shape))| {
            builder.trace_place(|| port.title("input"));
            input(at, port, shape).map_err(|error| error.within(port.title("input")))
        });
        let results = Run::new(self, builder.clone())?.main(inputs.collect::<Result<_>>()?)?;
        for ((port, variable), &output) in interface.states.iter().zip(carried.values()) {
            let (result, title) = (&results[output], self.outputs()[output].title("output"));
            let [given, wanted] =
                [result, variable].map(|tensor| format!("{} {:?}", tensor.dtype(), tensor.shape()));
            ensure!(given == wanted, Shape, "{title} is {given}, but {} is {wanted}", port.title("input"));
            builder.trace_place(|| title);
            variable.assign(&result.clone().narrowed()?)?;
        }
        let outputs = self.outputs().iter().zip(results).enumerate();
        interface.outputs.extend(
            outputs.filter(|(at, _)| !carried.values().any(|output| output == at)).map(|(_, port)| port),
        );
        Ok(interface)
    }

    /// For the number of each input that is a state, that of its output.
    fn carried(&self, options: &CompileOptions) -> Result<BTreeMap<usize, usize>> {
        let find = |ports: &[Port], side, name: &str| {
            let found = ports.iter().position(|port| port.name == name);
            found.ok_or_else(|| error!(NotFound, "the model has no {side} {}", quoted(name)))
        };
        let mut pairs = BTreeMap::new();
        for (input, output) in &options.states {
            let old =
                pairs.insert(find(self.inputs(), "input", input)?, find(self.outputs(), "output", output)?);
            ensure!(old.is_none(), Argument, "{} is named as a state twice", quoted(input));
        }
        Ok(pairs)
    }
}

/// All that the C is written from.
struct Plan<'a> {
    name: &'a str,
    interface: Interface<'a>,
    program: Program,
    weights: weights::Weights,
    arena: arena::Arena,
}

/// The axes of `[N,C,...]` from the outermost in memory, if the channels are last.
fn channels_last(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// Whether two layouts of one shape step alike. No step is taken along an axis of one element.
fn have_same_strides(a: &Layout, b: &Layout) -> bool {
    a.axes().zip(b.strides()).all(|((size, stride), &other)| size == 1 || stride == other)
}

/// The dense layout whose axes lie in this order, outermost first.
fn lying_in(order: &[usize], dtype: DType, shape: &[usize]) -> Result<Layout> {
    let (mut strides, mut stride) = (vec![0; shape.len()], 1);
    for &axis in order.iter().rev() {
        strides[axis] = stride;
        stride *= shape[axis].max(1) as isize;
    }
    Ok(Layout::strided(dtype, shape, &strides, 0)?)
}
