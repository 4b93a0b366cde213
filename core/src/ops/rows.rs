//! Ops along one axis (softmax, running sums, top-k, sorting), and normalisation.

use super::reduce::check_indexable;
use super::types::{FLOATS, LANES, total_type};
use super::{Destination, LastAxis, Positions, Totals};
use super::{consume, float, same_type, size_of_axis, stretch, with_size};
use crate::command::{Command, OpKind, RowOp};
use crate::engine::{Arg, Engine, TensorId};
use crate::expr::Step;
use crate::host::{self, HostKernel};
use crate::{DType, Result, elementwise, ensure};

/// Which end of the order top-k takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Extreme {
    /// The greatest values, greatest first.
    #[default]
    Largest,
    /// The least values, least first.
    Smallest,
}

/// Which way a sort goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SortOrder {
    /// From the least value to the greatest, and then NaN.
    #[default]
    Ascending,
    /// NaN, and then from the greatest value to the least.
    Descending,
}

/// Writes the epilogue of a row op, given the destination's type and shape.
type Finish<'a> = &'a dyn Fn(&Engine<'_>, &mut Command, DType, &[usize]) -> Result<()>;

fn as_it_is(_: &Engine<'_>, command: &mut Command, dtype: DType, _: &[usize]) -> Result<()> {
    command.epilogue.push(dtype, Step::Result).map(drop)
}

impl Engine<'_> {
    /// `exp(x) / sum(exp(x))` along `axis`, without overflow. `dst` may be `x`. Types: floats.
    pub fn softmax(&mut self, dst: Destination, x: TensorId, axis: LastAxis) -> Result<TensorId> {
        self.along(("softmax", RowOp::Softmax, &host::SOFTMAX), dst, x, axis, &as_it_is)
    }

    /// The logarithm of [`softmax`](Self::softmax), without underflow. `dst` may be `x`. Types: floats.
    pub fn log_softmax(&mut self, dst: Destination, x: TensorId, axis: LastAxis) -> Result<TensorId> {
        self.along(("log_softmax", RowOp::LogSoftmax, &host::LOG_SOFTMAX), dst, x, axis, &as_it_is)
    }

    /// The inclusive running sum along `axis`. Its type is as in [`sum`](Self::sum). `dst` may be `x`. Types:
    /// bools, integers and floats.
    pub fn cumsum(&mut self, dst: Destination, x: TensorId, axis: isize) -> Result<Totals> {
        self.along(("cumsum", RowOp::CumSum, &host::CUM_SUM), dst, x, axis, &as_it_is)
    }

    /// `(x - mean) / sqrt(variance + epsilon) * scale + bias` along the last axis.
    ///
    /// `scale` and `bias` have the type of `x` and broadcast to it. `dst` may be `x`. Types: floats.
    pub fn layer_norm(
        &mut self,
        dst: Destination,
        x: TensorId,
        scale: Option<TensorId>,
        bias: Option<TensorId>,
        epsilon: f32,
    ) -> Result<TensorId> {
        let op = ("layer_norm", RowOp::LayerNorm(epsilon), &host::LAYER_NORM);
        self.along(op, dst, x, -1, &|engine, command, dtype, shape| {
            engine.affine(command, dtype, shape, scale, bias)
        })
    }

    /// `x / sqrt(mean(x * x) + epsilon) * scale` along the last axis.
    ///
    /// `scale` has the type of `x` and broadcasts to it. `dst` may be `x`. Types: floats.
    pub fn rms_norm(
        &mut self,
        dst: Destination,
        x: TensorId,
        scale: Option<TensorId>,
        epsilon: f32,
    ) -> Result<TensorId> {
        let op = (crate::short_text!("rms_norm"), RowOp::RmsNorm(epsilon), &host::RMS_NORM);
        self.along(op, dst, x, -1, &|engine, command, dtype, shape| {
            engine.affine(command, dtype, shape, scale, None)
        })
    }

    /// The epilogue `result * scale + bias`, which rounds to `dtype` once.
    fn affine(
        &self,
        command: &mut Command,
        dtype: DType,
        shape: &[usize],
        scale: Option<TensorId>,
        bias: Option<TensorId>,
    ) -> Result<()> {
        let wide_if = |more: Option<TensorId>| if more.is_some() { DType::F32 } else { dtype };
        let mut value = command.epilogue.push(wide_if(scale.or(bias)), Step::Result)?;
        for (op, tensor, result) in
            [(&elementwise::MUL, scale, wide_if(bias)), (&elementwise::ADD, bias, dtype)]
        {
            if let Some(tensor) = tensor {
                let other = self.load(command, Arg::Tensor(tensor), dtype, shape)?;
                value = command.epilogue.apply(result, op, &[value, other])?;
            }
        }
        Ok(())
    }

    fn along(
        &mut self,
        (name, op, kernel): (&'static str, RowOp, &'static HostKernel),
        dst: Destination,
        x: TensorId,
        axis: isize,
        finish: Finish<'_>,
    ) -> Result<TensorId> {
        self.op(name, dst, &mut |engine, draft| {
            if let RowOp::LayerNorm(epsilon) | RowOp::RmsNorm(epsilon) = op {
                check_epsilon(epsilon)?;
            }
            let mut input = engine.input(x)?;
            let types = if matches!(op, RowOp::CumSum) { &LANES } else { &FLOATS };
            let (dtype, axis) = (total_type(types.check(input.layout.dtype)?), input.layout.axis(axis)?);
            let mut out = engine.destination(draft, dtype, input.layout.shape())?;
            input.layout.swap_with_last(axis);
            out.layout.swap_with_last(axis);
            let command = draft.begin(OpKind::Row(op), kernel, &out)?;
            consume(command, &input)?;
            finish(engine, command, dtype, out.layout.shape())
        })
    }

    /// The i32 indices of the values that [`top_k`](Self::top_k) gives; among equals, the lower index comes
    /// first.
    ///
    /// [`gather_along`](Self::gather_along) turns them into the values, without a second search. Types:
    /// bools, integers and floats.
    pub fn arg_top_k(
        &mut self,
        dst: Destination,
        x: TensorId,
        k: usize,
        axis: LastAxis,
        extreme: Extreme,
    ) -> Result<Positions> {
        self.op("arg_top_k", dst, &mut |engine, draft| {
            let mut input = engine.input(x)?;
            LANES.check(input.layout.dtype)?;
            let axis = input.layout.axis(axis)?;
            let count = size_of_axis(&input.layout, axis);
            ensure!(
                k <= count,
                Argument,
                "k is {} but axis {} of {} is shorter",
                k,
                axis,
                input.layout.shape()
            );
            check_indexable(count)?;
            let mut out =
                engine.destination(draft, DType::I32, &with_size(input.layout.shape(), axis, k)?)?;
            input.layout.swap_with_last(axis);
            out.layout.swap_with_last(axis);
            let command = draft.begin(OpKind::TopK(extreme == Extreme::Largest), &host::TOP_K, &out)?;
            consume(command, &input)?;
            command.epilogue.push(DType::I32, Step::Result).map(drop)
        })
    }

    /// The `k` largest or smallest values along `axis`, in order. NaN counts as largest. Types: bools,
    /// integers and floats.
    pub fn top_k(
        &mut self,
        dst: Destination,
        x: TensorId,
        k: usize,
        axis: LastAxis,
        extreme: Extreme,
    ) -> Result<TensorId> {
        let indices = self.arg_top_k(None, x, k, axis, extreme)?;
        self.releasing(indices, |engine| engine.gather_along(dst, x, indices, axis))
    }

    /// The i32 indices that put `x` in order along `axis`. It is stable: in either order, equal values keep
    /// theirs. Types: bools, integers and floats.
    pub fn argsort(
        &mut self,
        dst: Destination,
        x: TensorId,
        axis: LastAxis,
        order: SortOrder,
    ) -> Result<Positions> {
        let layout = self.layout(x)?;
        let count = size_of_axis(layout, layout.axis(axis)?);
        let first = if order == SortOrder::Ascending { Extreme::Smallest } else { Extreme::Largest };
        self.arg_top_k(dst, x, count, axis, first)
    }

    /// The values of `x` in order along `axis`. NaN counts as largest, and -0 equals 0. Types: bools, integers and
    /// floats.
    pub fn sort(
        &mut self,
        dst: Destination,
        x: TensorId,
        axis: LastAxis,
        order: SortOrder,
    ) -> Result<TensorId> {
        let indices = self.argsort(None, x, axis, order)?;
        self.releasing(indices, |engine| engine.gather_along(dst, x, indices, axis))
    }

    /// Batch norm for inference: `(x - mean) / sqrt(variance + epsilon) * scale + bias`.
    ///
    /// `x` is `[N,C,...]`, and the other four are `[C]`, of its type. When they are constant, as loaded
    /// weights are, a recording keeps only one multiplication and one addition for each element. `dst` may be
    /// `x`. Types: floats.
    #[allow(clippy::too_many_arguments, reason = "they are those of the C function")]
    pub fn batch_norm(
        &mut self,
        dst: Destination,
        x: TensorId,
        mean: TensorId,
        variance: TensorId,
        scale: TensorId,
        bias: TensorId,
        epsilon: f32,
    ) -> Result<TensorId> {
        let parameters = [mean, variance, scale, bias];
        let (name, [mean, variance, scale, bias]) = ("batch_norm", parameters.map(Arg::Tensor));
        let (dtype, channels) = self.check_batch_norm(x, &parameters, epsilon)?;
        let each = &[channels];
        let gain = self.op(name, None, &mut |engine, draft| {
            let command = engine.begin_map(draft, DType::F32, each)?;
            let terms = [engine.load(command, variance, dtype, each)?, float(command, epsilon)?];
            let spread = command.epilogue.apply(DType::F32, &elementwise::ADD, &terms)?;
            let spread = command.epilogue.apply(DType::F32, &elementwise::SQRT, &[spread])?;
            let scale = engine.load(command, scale, dtype, each)?;
            command.epilogue.apply(DType::F32, &elementwise::DIV, &[scale, spread]).map(drop)
        })?;
        self.releasing(gain, |engine| {
            let shift = engine.op(name, None, &mut |engine, draft| {
                let command = engine.begin_map(draft, DType::F32, each)?;
                let gain = engine.load(command, Arg::Tensor(gain), DType::F32, each)?;
                let mean = engine.load(command, mean, dtype, each)?;
                let centre = command.epilogue.apply(DType::F32, &elementwise::MUL, &[mean, gain])?;
                let bias = engine.load(command, bias, dtype, each)?;
                command.epilogue.apply(DType::F32, &elementwise::SUB, &[bias, centre]).map(drop)
            })?;
            engine.releasing(shift, |engine| {
                engine.op(name, dst, &mut |engine, draft| {
                    let shape = engine.layout(x)?.owned_shape();
                    let command = engine.begin_map(draft, dtype, &shape)?;
                    let x = engine.load(command, Arg::Tensor(x), dtype, &shape)?;
                    let gain = engine.load_channels(command, gain, &shape)?;
                    let scaled = command.epilogue.apply(DType::F32, &elementwise::MUL, &[x, gain])?;
                    let shift = engine.load_channels(command, shift, &shape)?;
                    command.epilogue.apply(dtype, &elementwise::ADD, &[scaled, shift]).map(drop)
                })
            })
        })
    }

    /// The type of a batch norm, and its number of channels.
    #[inline(never)]
    fn check_batch_norm(&self, x: TensorId, parameters: &[TensorId], epsilon: f32) -> Result<(DType, usize)> {
        check_epsilon(epsilon)?;
        let x = self.layout(x)?;
        ensure!(x.rank() >= 2, Shape, "x is {}, not [N,C,...]", x.shape());
        let (dtype, channels) = (FLOATS.check(x.dtype)?, size_of_axis(x, 1));
        for &parameter in parameters {
            let given = self.layout(parameter)?;
            same_type(dtype, given.dtype)?;
            ensure!(
                given.shape() == [channels],
                Shape,
                "x is {} but a parameter is {}",
                x.shape(),
                given.shape()
            );
        }
        Ok((dtype, channels))
    }

    /// Loads a `[C]` tensor along axis 1 of `shape`.
    pub(super) fn load_channels(
        &self,
        command: &mut Command,
        tensor: TensorId,
        shape: &[usize],
    ) -> Result<u8> {
        let mut operand = self.input(tensor)?;
        (2..shape.len()).for_each(|_| operand.layout.push(1, 0));
        stretch(&mut operand, shape)?;
        let index = command.push(operand)?;
        command.epilogue.push(operand.layout.dtype, Step::Load(index))
    }
}

fn check_epsilon(epsilon: f32) -> Result<()> {
    ensure!(epsilon >= 0.0 && epsilon.is_finite(), Argument, "epsilon must be finite and not negative");
    Ok(())
}
