//! Views, which copy nothing unless strides cannot express them.

use super::{CoreResult, Tensor, stored};
use crate::Result;
use crate::error::ensure;
use crate::limits::element_count;
use libtensor_core::{DType, Layout, MAX_RANK};

impl Tensor {
    fn view(&self, f: impl FnOnce(&Layout) -> CoreResult<Layout>) -> Result<Self> {
        let layout = f(self.layout())?;
        element_count(layout.shape())?;
        if layout == *self.layout() {
            return Ok(self.clone());
        }
        let id = self.builder().engine(|engine| engine.view(self.id(), |_| Ok(layout)))?;
        Ok(Self { whole: self.whole.clone(), ..self.builder().take(id, self.dtype, self.origin)? })
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        ensure!(
            shape.len() <= MAX_RANK,
            Limit,
            "a tensor of {} axes is above the limit of {MAX_RANK}",
            shape.len()
        );
        ensure!(element_count(shape)? == self.len(), Shape, "{:?} cannot become {shape:?}", self.shape());
        match self.layout().reshape(shape) {
            Ok(layout) => self.view(|_| Ok(layout)),
            Err(_) => self.copy()?.view(|layout| layout.reshape(shape)),
        }
    }

    /// [`reshape`](Self::reshape), where one size may be -1 for the rest.
    pub fn reshape_inferring(&self, sizes: &[i64]) -> Result<Self> {
        ensure!(
            sizes.len() <= MAX_RANK,
            Limit,
            "a tensor of {} axes is above the limit of {MAX_RANK}",
            sizes.len()
        );
        let inferred = sizes.iter().position(|&size| size == -1);
        let given = sizes.iter().enumerate().map(|(at, &size)| if Some(at) == inferred { 1 } else { size });
        let mut shape = crate::limits::sizes(&given.collect::<Vec<_>>())?;
        if let Some(at) = inferred {
            let others = element_count(&shape)?;
            ensure!(
                others > 0 && self.len().is_multiple_of(others),
                Shape,
                "{:?} cannot become {sizes:?}",
                self.shape()
            );
            shape[at] = self.len() / others;
        }
        self.reshape(&shape)
    }

    /// All elements along one axis.
    pub fn flatten(&self) -> Result<Self> {
        self.reshape(&[self.len()])
    }

    /// A matrix, whose rows are the indices of the axes before `axis`.
    pub fn matrix(&self, axis: usize) -> Result<Self> {
        let (rows, columns) = self.shape().split_at(axis.min(self.rank()));
        self.reshape(&[rows.iter().product(), columns.iter().product()])
    }

    /// Replaces `count` axes from `first` by others with as many elements.
    pub fn regroup(&self, first: usize, count: usize, sizes: &[usize]) -> Result<Self> {
        let shape = self.shape();
        ensure!(first + count <= shape.len(), Shape, "{shape:?} has too few axes");
        self.reshape(&[&shape[..first], sizes, &shape[first + count..]].concat())
    }

    /// Splits an axis into `groups`, and the elements of each.
    pub fn split_axis(&self, axis: usize, groups: usize) -> Result<Self> {
        let size = self.size(axis as i64)?;
        ensure!(
            groups > 0 && size.is_multiple_of(groups),
            Shape,
            "{size} does not divide into {groups} groups"
        );
        self.regroup(axis, 1, &[groups, size / groups])
    }

    /// Joins an axis with the next.
    pub fn merge_axes(&self, axis: usize) -> Result<Self> {
        self.regroup(axis, 2, &[self.size(axis as i64)? * self.size(axis as i64 + 1)?])
    }

    /// The elements along `axis` of a tensor with `rank` axes, so that they broadcast along the others.
    pub fn along(&self, axis: usize, rank: usize) -> Result<Self> {
        self.reshape(&(0..rank).map(|other| if other == axis { self.len() } else { 1 }).collect::<Vec<_>>())
    }

    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        let order: Vec<_> = order.iter().map(|&axis| axis as isize).collect();
        self.view(|layout| layout.permute(&order))
    }

    pub fn transpose(&self, a: isize, b: isize) -> Result<Self> {
        self.view(|layout| layout.transpose(a, b))
    }

    /// Moves one axis, and keeps the others in order.
    pub fn move_axis(&self, from: usize, to: usize) -> Result<Self> {
        ensure!(from.max(to) < self.rank(), Shape, "{:?} has too few axes", self.shape());
        let mut order: Vec<_> = (0..self.rank()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.permute(&order)
    }

    /// Python's `start:stop:step`.
    pub fn slice(&self, axis: usize, start: i64, stop: i64, step: i64) -> Result<Self> {
        let [start, stop, step] =
            [start, stop, step].map(|at| at.clamp(i32::MIN.into(), i32::MAX.into()) as isize);
        self.view(|layout| layout.slice(axis as isize, start, stop, step))
    }

    /// `count` elements from `start`, which must be there.
    pub fn narrow(&self, axis: usize, start: usize, count: usize) -> Result<Self> {
        let (size, end) = (self.size(axis as i64)?, start.saturating_add(count));
        ensure!(
            end <= size,
            Shape,
            "axis {axis} of {:?} has no elements from {start} up to {end}",
            self.shape()
        );
        self.slice(axis, start as i64, end as i64, 1)
    }

    /// Consecutive parts of these sizes, which make up the whole axis.
    pub fn split(&self, axis: usize, sizes: &[usize]) -> Result<Vec<Self>> {
        let total = sizes.iter().fold(0, |total, &size| size.saturating_add(total));
        ensure!(
            total == self.size(axis as i64)?,
            Shape,
            "the parts do not add up to axis {axis} of {:?}",
            self.shape()
        );
        let mut end = 0;
        let parts = sizes.iter().map(|&size| {
            end += size;
            self.narrow(axis, end - size, size)
        });
        parts.collect()
    }

    /// `N` equal parts of the last axis.
    pub fn chunks<const N: usize>(&self) -> Result<[Self; N]> {
        let parts = self.split(self.axis(-1)?, &[self.size(-1)? / N; N])?;
        Ok(std::array::from_fn(|at| parts[at].clone()))
    }

    pub fn select(&self, axis: usize, index: i64) -> Result<Self> {
        self.view(|layout| {
            layout.select(axis as isize, index.clamp(i32::MIN.into(), i32::MAX.into()) as isize)
        })
    }

    pub fn flip(&self, axis: usize) -> Result<Self> {
        self.view(|layout| layout.flip(axis as isize))
    }

    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        self.view(|layout| layout.squeeze(axis))
    }

    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        self.view(|layout| layout.unsqueeze(axis))
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        self.view(|layout| layout.broadcast_to(shape))
    }

    /// The shape that this and `other` broadcast to.
    pub fn common_shape(&self, other: &[usize]) -> Result<Vec<usize>> {
        Ok(libtensor_core::Shape::broadcast(self.shape(), other)?.to_vec())
    }

    /// The windows of `size` elements that start `step` apart along the last axis, as one more axis.
    pub fn frames(&self, size: usize, step: usize) -> Result<Self> {
        self.view(|layout| layout.unfold(-1, size, step))
    }

    /// The same bits as another type of their width.
    pub fn reinterpret(&self, dtype: DType) -> Result<Self> {
        let from = self.dtype;
        let alike = from.size_bytes() == dtype.size_bytes() && stored(from) == from && stored(dtype) == dtype;
        ensure!(alike, Unsupported, "the bits of {from} cannot be read as {dtype}");
        self.view(|layout| Layout::strided(dtype, layout.shape(), layout.strides(), layout.offset_bytes))
    }

    /// f32 `[...,2]` as one 64-bit element for each pair, which only views and copies take.
    pub fn into_complex(self) -> Result<Self> {
        let shape = &self.shape()[..self.axis(-1)?];
        self.copy()?.view(|_| Layout::contiguous(DType::U64, shape))
    }

    /// The reverse of [`into_complex`](Self::into_complex).
    pub fn complex_parts(&self) -> Result<Self> {
        ensure!(self.layout().dtype == DType::U64, DType, "the input is not complex");
        let shape = [self.shape(), &[2]].concat();
        self.copy()?.view(|_| Layout::contiguous(DType::F32, &shape))
    }
}
