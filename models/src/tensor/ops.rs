//! Core's other ops, one method each.

use super::make::scalar_arg;
use super::{Invocation, Tensor, invoke};
use crate::Result;
use crate::error::error;
use crate::limits::{check_products, check_transform, element_count};
use libtensor_core::DType;
use libtensor_core::engine::{Arg, TensorId};
use libtensor_core::ops::{
    AttentionOptions, Axes, BoxFormat, Combine, Conv2dOptions, Extreme, Padding, Pool2dOptions,
    ResampleOptions, RoiAlignOptions, SampleOptions,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Reduction {
    Sum,
    Product,
    Mean,
    Min,
    Max,
    Variance,
    ArgMin,
    ArgMax,
}

impl Tensor {
    /// Issues an op on this tensor and others.
    pub(super) fn op(&self, others: &[Option<&Self>], op: Invocation) -> Result<Self> {
        let inputs: Vec<_> = [self].into_iter().chain(others.iter().flatten().copied()).collect();
        self.builder().issue(&inputs, op)
    }

    /// Reduces along `axes`, which may be none. The result has this type, or i64 for indices.
    pub fn reduce(&self, reduction: Reduction, axes: &[usize], keepdims: bool) -> Result<Self> {
        if axes.is_empty() {
            return self.along(0, 2)?.reduce(reduction, &[1], false)?.reshape(self.shape());
        }
        let is_empty = axes.iter().any(|&axis| self.shape().get(axis) == Some(&0));
        if is_empty && matches!(reduction, Reduction::Min | Reduction::Max) {
            let (least, most) = self.extremes();
            let shape = self.reduce(Reduction::Sum, axes, keepdims)?.shape().to_vec();
            return self.builder().full(
                self.dtype,
                &shape,
                if reduction == Reduction::Min { most } else { least },
            );
        }
        if reduction == Reduction::Mean && !self.dtype.is_float() {
            let total = self.saturate(DType::I32)?.reduce(Reduction::Sum, axes, keepdims)?;
            return total
                .truncating_div(&total.like((self.len() / total.len().max(1)) as f64)?)?
                .cast(self.dtype);
        }
        let list: Vec<_> = axes.iter().map(|&axis| axis as isize).collect();
        let (x, axes) = (self.id(), Axes { list: &list, keepdims });
        let result = match reduction {
            Reduction::Sum => self.op(&[], invoke!(sum(x = x, axes = axes))),
            Reduction::Product => self.op(&[], invoke!(product(x = x, axes = axes))),
            Reduction::Mean => self.op(&[], invoke!(mean(x = x, axes = axes))),
            Reduction::Min => self.op(&[], invoke!(min(x = x, axes = axes))),
            Reduction::Max => self.op(&[], invoke!(max(x = x, axes = axes))),
            Reduction::Variance => self.op(&[], invoke!(variance(x = x, axes = axes, correction = 0u32))),
            Reduction::ArgMin => self.op(&[], invoke!(argmin(x = x, axes = axes))),
            Reduction::ArgMax => self.op(&[], invoke!(argmax(x = x, axes = axes))),
        }?;
        result.cast(if matches!(reduction, Reduction::ArgMin | Reduction::ArgMax) {
            DType::I64
        } else {
            self.dtype
        })
    }

    pub fn sum(&self, axes: &[usize], keepdims: bool) -> Result<Self> {
        self.reduce(Reduction::Sum, axes, keepdims)
    }

    pub fn softmax(&self, axis: usize) -> Result<Self> {
        self.op(&[], invoke!(softmax(x = self.id(), axis = axis as isize)).in_place())
    }

    pub fn log_softmax(&self, axis: usize) -> Result<Self> {
        self.op(&[], invoke!(log_softmax(x = self.id(), axis = axis as isize)).in_place())
    }

    pub fn cumsum(&self, axis: usize) -> Result<Self> {
        self.op(&[], invoke!(cumsum(x = self.id(), axis = axis as isize)).in_place())?.cast(self.dtype)
    }

    /// Along the last axis.
    pub fn layer_norm(&self, scale: Option<&Self>, bias: Option<&Self>, epsilon: f64) -> Result<Self> {
        let [scale_id, bias_id] = [scale, bias].map(|tensor| tensor.map(Self::id));
        let (x, epsilon) = (self.id(), epsilon as f32);
        self.op(
            &[scale, bias],
            invoke!(layer_norm(x = x, scale = scale_id, bias = bias_id, epsilon = epsilon)).in_place(),
        )
    }

    /// Along the last axis.
    pub fn rms_norm(&self, epsilon: f64) -> Result<Self> {
        self.op(
            &[],
            invoke!(rms_norm(x = self.id(), scale = None::<TensorId>, epsilon = epsilon as f32)).in_place(),
        )
    }

    /// The i64 indices of the `k` largest or smallest values, in order.
    pub fn arg_top_k(&self, k: usize, axis: usize, largest: bool) -> Result<Self> {
        let extreme = if largest { Extreme::Largest } else { Extreme::Smallest };
        let indices =
            self.op(&[], invoke!(arg_top_k(x = self.id(), k = k, axis = axis as isize, extreme = extreme)));
        Ok(indices?.retyped(DType::I64))
    }

    /// The i32 indices of those of these boxes that are kept, and then -1.
    pub fn non_max_suppression(
        &self,
        scores: &Self,
        max_results: usize,
        iou_threshold: f32,
        score_threshold: f32,
        format: BoxFormat,
    ) -> Result<Self> {
        check_products([scores.len(), max_results])?;
        let kept = self.op(
            &[Some(scores)],
            invoke!(non_max_suppression(
                boxes = self.id(),
                scores = scores.id(),
                classes = None::<TensorId>,
                max_results = max_results,
                iou_threshold = iou_threshold,
                score_threshold = score_threshold,
                format = format,
                count = None::<TensorId>
            )),
        );
        Ok(kept?.retyped(DType::I32))
    }

    /// `[...,n]` to `[...,length/2+1,2]`.
    pub fn rfft(&self, length: usize) -> Result<Self> {
        check_transform(&self.shape()[..self.axis(-1)?], length)?;
        self.op(&[], invoke!(rfft(x = self.id(), length = length)))
    }

    /// `[...,n,2]` to `[...,length]`.
    pub fn irfft(&self, length: usize) -> Result<Self> {
        check_transform(&self.shape()[..self.axis(-2)?], length)?;
        self.op(&[], invoke!(irfft(spectrum = self.id(), length = length)))
    }

    /// Narrow integers give i32 or u32.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        self.check_matmul(other)?;
        self.op(&[Some(other)], invoke!(matmul(a = self.id(), b = other.id())))
    }

    pub(super) fn check_matmul(&self, other: &Self) -> Result<()> {
        // Each row of the first meets each column of the second, in each matrix of the result.
        let [own, others] = [self, other].map(|x| x.shape().split_at(x.rank().saturating_sub(2)));
        if let Ok(batch) = libtensor_core::Shape::broadcast(own.0, others.0) {
            check_products(batch.iter().chain(own.1).chain(others.1.get(1)).copied())?;
        }
        Ok(())
    }

    /// These are the queries. The scale is not 0.
    pub fn attention(
        &self,
        k: &Self,
        v: &Self,
        mask: Option<&Self>,
        scale: f32,
        causal: bool,
    ) -> Result<Self> {
        let (queries, keys) = (&self.shape()[..self.rank().saturating_sub(1)], k.size(-2)?);
        let batch = libtensor_core::Shape::broadcast(queries, &[&k.shape()[..k.rank() - 2], &[1]].concat());
        // Grouped heads do not broadcast, and there the queries have the larger batch.
        let rows = batch.as_deref().unwrap_or(queries);
        check_products(rows.iter().copied().chain([keys, self.size(-1)?.max(v.size(-1)?)]))?;
        let mut options = AttentionOptions::default();
        (options.scale, options.causal) = (scale, causal);
        self.op(
            &[Some(k), Some(v), mask],
            invoke!(attention(
                q = self.id(),
                k = k.id(),
                v = v.id(),
                mask = mask.map(Self::id),
                options = &options
            )),
        )
    }

    pub fn conv2d(&self, weight: &Self, bias: Option<&Self>, options: &Conv2dOptions) -> Result<Self> {
        self.op(
            &[Some(weight), bias],
            invoke!(conv2d(
                x = self.id(),
                weight = weight.id(),
                bias = bias.map(Self::id),
                options = options
            )),
        )
    }

    pub fn conv_transpose2d(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        options: &Conv2dOptions,
    ) -> Result<Self> {
        self.op(
            &[Some(weight), bias],
            invoke!(conv_transpose2d(
                x = self.id(),
                weight = weight.id(),
                bias = bias.map(Self::id),
                options = options
            )),
        )
    }

    pub fn max_pool2d(&self, size: [u32; 2], options: &Pool2dOptions) -> Result<Self> {
        self.op(&[], invoke!(max_pool2d(x = self.id(), size = size, options = options)))
    }

    pub fn average_pool2d(&self, size: [u32; 2], options: &Pool2dOptions) -> Result<Self> {
        self.op(&[], invoke!(average_pool2d(x = self.id(), size = size, options = options)))
    }

    pub fn resample2d(&self, size: [usize; 2], options: &ResampleOptions) -> Result<Self> {
        element_count(&[&self.shape()[..self.rank().saturating_sub(2)], &size].concat())?;
        self.op(&[], invoke!(resample2d(x = self.id(), size = size, options = options)))
    }

    /// Of `[N,C,H,W]`.
    pub fn grid_sample(&self, grid: &Self, options: &SampleOptions) -> Result<Self> {
        let ([images, channels, ..], [batch, height, width, _]) = (self.dims::<4>()?, grid.dims()?);
        element_count(&[images.max(batch), channels, height, width])?;
        self.op(&[Some(grid)], invoke!(grid_sample(x = self.id(), grid = grid.id(), options = options)))
    }

    /// Likewise.
    pub fn roi_align(
        &self,
        boxes: &Self,
        indices: &Self,
        size: [usize; 2],
        options: &RoiAlignOptions,
    ) -> Result<Self> {
        element_count(&[indices.len(), self.dims::<4>()?[1], size[0], size[1]])?;
        let named = Some(indices.id());
        self.op(
            &[Some(boxes), Some(indices)],
            invoke!(roi_align(
                x = self.id(),
                boxes = boxes.id(),
                indices = named,
                size = size,
                options = options
            )),
        )
    }

    /// NumPy's `take`.
    pub fn gather(&self, indices: &Self, axis: usize) -> Result<Self> {
        self.op(
            &[Some(indices)],
            invoke!(gather(x = self.id(), indices = indices.id(), axis = axis as isize)),
        )
    }

    /// NumPy's `take_along_axis`.
    pub fn gather_along(&self, indices: &Self, axis: usize) -> Result<Self> {
        self.op(
            &[Some(indices)],
            invoke!(gather_along(x = self.id(), indices = indices.id(), axis = axis as isize)),
        )
    }

    /// A copy, with `values` stored at `indices` as by NumPy's `put_along_axis`, or combined with what is there.
    pub fn scatter_along(
        &self,
        indices: &Self,
        values: &Self,
        axis: usize,
        combine: Option<Combine>,
    ) -> Result<Self> {
        let copy = self.writable_copy(&[indices, values])?;
        let (inputs, at, values, axis) =
            ([indices, values], indices.id(), Arg::Tensor(values.id()), axis as isize);
        match combine {
            None => copy.update(
                &inputs,
                invoke!(copy.id(), scatter_along(indices = at, values = values, axis = axis)),
            ),
            Some(combine) => copy.update(
                &inputs,
                invoke!(
                    copy.id(),
                    scatter_reduce(indices = at, values = values, axis = axis, combine = combine)
                ),
            ),
        }?;
        Ok(copy)
    }

    /// Adds `before` and `after` elements to the last axes.
    pub fn pad_with(&self, before: &[usize], after: &[usize], padding: Padding) -> Result<Self> {
        if before.iter().chain(after).all(|&size| size == 0) {
            return Ok(self.clone());
        }
        let mut shape = self.shape().to_vec();
        let added = before.iter().zip(after).map(|(before, after)| before.saturating_add(*after));
        shape.iter_mut().rev().zip(added.rev()).for_each(|(size, added)| *size = size.saturating_add(added));
        element_count(&shape)?;
        self.op(&[], invoke!(pad(x = self.id(), before = before, after = after, padding = padding)))
    }

    /// [`pad_with`](Self::pad_with) a number.
    pub fn pad(&self, before: &[usize], after: &[usize], value: f64) -> Result<Self> {
        self.pad_with(before, after, Padding::Constant(scalar_arg(self.dtype, value)))
    }

    pub fn concatenate(parts: &[Self], axis: usize) -> Result<Self> {
        let first = parts.first().ok_or_else(|| error!(Format, "there is nothing to join"))?;
        first.builder().step(parts.len())?;
        // Exporters join empty tensors of any shape.
        let full: Vec<_> = parts.iter().filter(|part| part.shape() != [0]).collect();
        if let [] | [_] = full[..] {
            return Ok(full.first().map_or(first, |only| only).clone());
        }
        let ids: Vec<_> = full.iter().map(|part| part.id()).collect();
        first.builder().issue(&full, invoke!(concatenate(parts = &ids[..], axis = axis as isize)))
    }

    /// Joins tensors along a new axis.
    pub fn stack(parts: &[Self], axis: usize) -> Result<Self> {
        let parts: Vec<_> = parts.iter().map(|part| part.unsqueeze(axis as isize)).collect::<Result<_>>()?;
        Self::concatenate(&parts, axis)
    }
}
