//! The weights of a compiled model: each in the order that firmware's kernels read, and each once.

use super::program::{BufferId, Program, Step};
use super::{channels_last, lying_in};
use crate::Result;
use crate::error::ensure;
use crate::limits::MAX_COMPILED_WEIGHT_BYTES;
use crate::tensor::{Argument, Setting, Tensor};
use libtensor_core::{DType, Layout};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

/// Elements in flash.
#[derive(PartialEq, Eq, Hash)]
pub struct Array {
    pub dtype: DType,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Weights {
    pub arrays: Vec<Rc<Array>>,
    /// The array of each buffer that is a weight. Its view counts from the array's start.
    pub array_of: HashMap<BufferId, usize>,
    /// Of all arrays, with the gaps that align them.
    pub size_bytes: usize,
    numbers: HashMap<Rc<Array>, usize>,
}

/// Takes the zero point of a matmul's first input into its bias, as that times the sums of the weights.
/// A convolution keeps its own, since it pads with it.
pub fn fold_zero_points(program: &mut Program) -> Result<()> {
    for at in 0..program.steps.len() {
        let step = &program.steps[at];
        let (Some(a), Some(&Setting::Quantization(mut levels))) =
            (step.tensor("a"), step.setting("quantization"))
        else {
            continue;
        };
        let values = |name| step.tensor(name).map(|view| program.values(&view));
        let (Some(Some(weights)), bias @ (None | Some(Some(_)))) = (values("b"), values("bias")) else {
            continue;
        };
        let zero = std::mem::take(&mut levels.input.zero_point);
        if step.function != "quantized_matmul"
            || weights.rank() != 2
            || a.layout.dtype != DType::I8
            || zero == 0
        {
            continue;
        }
        let totals =
            weights.saturate(DType::I32)?.sub(levels.second.zero_point)?.sum(&[0], false)?.mul(-zero)?;
        let bias = program.weight(crate::compose::math::plus(totals, bias.flatten())?);
        program.steps[at].set("bias", Argument::Tensor(bias));
        program.steps[at].set("quantization", Argument::Setting(Setting::Quantization(levels)));
    }
    Ok(())
}

/// A quantized depthwise convolution with a multiplier, of fewer channels than a kernel's lanes, becomes an ordinary
/// one with zeros for the other channels. Its few weights grow, and it takes a fraction of the instructions.
pub fn join_thin_groups(program: &mut Program) -> Result<()> {
    const LANES: usize = 4;
    for at in 0..program.steps.len() {
        let step = &program.steps[at];
        let weights = step.tensor("weight").and_then(|view| program.values(&view));
        let (Some(weights), Some(&Setting::Conv2d(mut options)), Some(Setting::Quantization(levels))) =
            (weights, step.setting("options"), step.setting("quantization"))
        else {
            continue;
        };
        let ([filters, channels, ..], groups) =
            (weights.dims::<4>()?, std::mem::take(&mut options.groups) as usize);
        if step.op() != "conv2d" || channels != 1 || !(2..LANES).contains(&groups) || filters == groups {
            continue;
        }
        let builder = weights.builder();
        let is_own = builder
            .positions(filters, 0, 4)?
            .div(filters / groups)?
            .equal(builder.positions(groups, 1, 4)?)?;
        let dense = program.weight(weights.or_else(&is_own, levels.second.zero_point)?);
        program.steps[at].set("weight", Argument::Tensor(dense));
        program.steps[at].set("options", Argument::Setting(Setting::Conv2d(options)));
    }
    Ok(())
}

impl Weights {
    /// Reads the weights of all steps, and gives their views the strides that they then have.
    pub fn gather(program: &mut Program) -> Result<Self> {
        let mut weights = Self::default();
        let mut lists = [std::mem::take(&mut program.steps), std::mem::take(&mut program.resets)];
        for step in lists.iter_mut().flatten() {
            let (chosen, place) = (chosen_order(step), step.place.clone());
            for view in step.views_mut() {
                let Some(values) = program.values(view) else { continue };
                let order = match &chosen {
                    Some((buffer, order)) if *buffer == view.buffer => order.clone(),
                    _ => present_order(&view.layout),
                };
                view.layout =
                    weights.add(view.buffer, values, &order).map_err(|error| error.within(&place))?;
            }
        }
        [program.steps, program.resets] = lists;
        Ok(weights)
    }

    /// Stores `values` with their axes in this order, outermost first. What repeats along an axis is stored once.
    fn add(&mut self, buffer: BufferId, values: &Tensor, order: &[usize]) -> Result<Layout> {
        let mut distinct = values.clone();
        for (axis, (size, stride)) in values.layout().axes().enumerate() {
            if size > 1 && stride == 0 {
                distinct = distinct.narrow(axis, 0, 1)?;
            }
        }
        let (dtype, size_bytes) = (distinct.layout().dtype, distinct.layout().size_bytes());
        check_size(size_bytes)?;
        let mut bytes = Vec::with_capacity(size_bytes);
        distinct.permute(order)?.each_run(|run| bytes.extend_from_slice(run))?;
        let array = Rc::new(Array { dtype, bytes });
        let number = *self.numbers.entry(array.clone()).or_insert_with(|| {
            self.size_bytes += size_bytes.max(1).next_multiple_of(super::ALIGN_BYTES);
            self.arrays.push(array);
            self.arrays.len() - 1
        });
        check_size(self.size_bytes)?;
        self.array_of.insert(buffer, number);
        Ok(lying_in(order, dtype, distinct.shape())?.broadcast_to(values.shape())?)
    }
}

fn check_size(size_bytes: usize) -> Result<()> {
    let mebibytes = MAX_COMPILED_WEIGHT_BYTES >> 20;
    ensure!(
        size_bytes <= MAX_COMPILED_WEIGHT_BYTES,
        Limit,
        "a compiled model has at most {mebibytes} MiB of weights"
    );
    Ok(())
}

/// The weights of a layer, and the order of their axes in which the products of one result lie together.
/// A depthwise layer has few of those, so there the channels do.
fn chosen_order(step: &Step) -> Option<(BufferId, Vec<usize>)> {
    let weights = step.tensor("weight").or(step.tensor("b"))?;
    let rank = weights.layout.rank();
    let is_grouped = matches!(step.setting("options"), Some(Setting::Conv2d(options)) if options.groups > 1);
    let order = match step.op() {
        "conv2d" if !is_grouped || weights.layout.shape()[1] > 1 => channels_last(rank),
        // In this order, core need not copy them.
        "conv_transpose2d" if is_grouped => vec![0, 1, 2, 3],
        "conv2d" | "conv_transpose2d" => vec![1, 2, 3, 0],
        "matmul" if rank >= 2 => (0..rank - 2).chain([rank - 1, rank - 2]).collect(),
        _ => return None,
    };
    Some((weights.buffer, order))
}

fn present_order(layout: &Layout) -> Vec<usize> {
    let mut order = Vec::from_iter(0..layout.rank());
    order.sort_by_key(|&axis| Reverse(layout.strides()[axis].unsigned_abs()));
    order
}
