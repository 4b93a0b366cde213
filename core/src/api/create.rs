//! Making tensors.

use super::{Context, Device, Element, ElementType, Input, Tensor};
use crate::engine::{Engine, MelStyle, TensorId};
use crate::{DType, Result};
use bytemuck::TransparentWrapper;
use core::ops::Range;

impl Context {
    /// A contiguous tensor for the current device. It is unwritten, and takes no memory until used.
    pub fn empty<T: Element>(&self, shape: &[usize]) -> Result<Tensor<'_, T>> {
        self.make(&"empty", |engine| engine.empty(T::DTYPE, shape))
    }

    /// [`empty`](Self::empty), with the element type as a value.
    pub fn empty_dyn(&self, dtype: DType, shape: &[usize]) -> Result<Tensor<'_>> {
        self.make(&"empty", |engine| engine.empty(dtype, shape))
    }

    /// [`empty`](Self::empty) for a chosen device, where its memory is taken at once.
    pub fn empty_on<T: Element>(&self, device: Device<'_>, shape: &[usize]) -> Result<Tensor<'_, T>> {
        self.make(&"empty_on", |engine| engine.empty_on(device.id, T::DTYPE, shape))
    }

    /// Unwritten bytes, in which [`Tensor::view_at`] places tensors of any type.
    pub fn arena(&self, size_bytes: usize) -> Result<Tensor<'_, u8>> {
        self.empty(&[size_bytes])
    }

    /// A tensor with a copy of these elements, in row-major order. The length must be exact.
    pub fn from_slice<T: Element>(&self, shape: &[usize], elements: &[T]) -> Result<Tensor<'_, T>> {
        self.make(&"from_slice", |engine| engine.from_bytes(T::DTYPE, shape, bytemuck::cast_slice(elements)))
    }

    /// A tensor with a copy of these bytes, in row-major order. The size must be exact.
    pub fn from_bytes(&self, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Tensor<'_>> {
        self.make(&"from_bytes", |engine| engine.from_bytes(dtype, shape, bytes))
    }

    /// A tensor of zeros.
    pub fn zeros<T: Element>(&self, shape: &[usize]) -> Result<Tensor<'_, T>> {
        self.make(&"zeros", |engine| engine.zeros(T::DTYPE, shape))
    }

    /// A tensor filled with a scalar.
    pub fn full<T: Element>(&self, shape: &[usize], value: impl Input<T>) -> Result<Tensor<'_, T>> {
        self.make(&"full", |engine| engine.full(T::DTYPE, shape, value.into()))
    }

    /// `count` values, `start + i * step`. Either may be a tensor of one element, which a replay reads anew.
    pub fn arange<T: Element>(
        &self,
        count: usize,
        start: impl Input<T>,
        step: impl Input<T>,
    ) -> Result<Tensor<'_, T>> {
        self.make(&"arange", |engine| engine.arange(None, T::DTYPE, count, start.into(), step.into()))
    }

    /// Uniform random floats. A seed gives the same stream on every device; it may be a tensor of
    /// one element, which a replay reads anew.
    pub fn uniform<T: Element>(
        &self,
        shape: &[usize],
        range: Range<f32>,
        seed: impl Input<u32>,
    ) -> Result<Tensor<'_, T>> {
        self.make(&"uniform", |engine| {
            engine.uniform(None, T::DTYPE, shape, range.start, range.end, seed.into(), 0)
        })
    }

    /// Normal random floats, with a seed as in [`uniform`](Self::uniform).
    pub fn normal<T: Element>(
        &self,
        shape: &[usize],
        mean: f32,
        deviation: f32,
        seed: impl Input<u32>,
    ) -> Result<Tensor<'_, T>> {
        self.make(&"normal", |engine| engine.normal(None, T::DTYPE, shape, mean, deviation, seed.into(), 0))
    }

    /// A constant matrix `[length/2+1,bands]`. A [`power_spectrum`](Tensor::power_spectrum) of that `length`, multiplied by it,
    /// gives the energy in each band. The filters span `hertz`, which ends at most at half the sample rate. It acts at
    /// once on the host, and is not recorded.
    pub fn mel_filters(
        &self,
        style: MelStyle,
        bands: usize,
        length: usize,
        sample_rate: f32,
        hertz: Range<f32>,
    ) -> Result<Tensor<'_, f32>> {
        self.make(&"mel_filters", |engine| {
            engine.mel_filters(style, bands, length, sample_rate, [hertz.start, hertz.end])
        })
    }

    /// Joins tensors along `axis`, the only one on which their shapes may differ.
    pub fn concatenate<T: ElementType>(
        &self,
        parts: &[&Tensor<'_, T>],
        axis: isize,
    ) -> Result<Tensor<'_, T>> {
        self.make(&"concatenate", |engine| concatenate(engine, None, parts, axis))
    }

    /// A contiguous copy of a tensor of any context. From another, it waits for the values.
    pub fn import<T: ElementType>(&self, source: &Tensor<'_, T>) -> Result<Tensor<'_, T>> {
        if core::ptr::eq(self, source.context()) {
            return self.make(&"import", |engine| engine.copy(None, source.id()));
        }
        self.make(&"import", |engine| source.call(&"import", |from, id| engine.import(from, id)))
    }
}

/// The engine takes a slice of handles, which the pool holds meanwhile.
pub(super) fn concatenate<T: ElementType>(
    engine: &mut Engine<'_>,
    to: Option<TensorId>,
    parts: &[&Tensor<'_, T>],
    axis: isize,
) -> Result<TensorId> {
    let mut handles = engine.storages.pool.place_array::<u64>(parts.len())?;
    handles.iter_mut().zip(parts).for_each(|(handle, part)| *handle = part.id().0);
    let result = engine.concatenate(to, TransparentWrapper::wrap_slice(&handles), axis);
    engine.storages.pool.remove(handles);
    result
}

// SAFETY: it is `repr(transparent)` over a `u64`, and any value may be given as a handle.
#[allow(unsafe_code)]
unsafe impl TransparentWrapper<u64> for TensorId {}
