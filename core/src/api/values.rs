//! Copying values between a tensor and the host.

use super::{Element, ElementType, Tensor, Value};
use crate::engine::{At, Engine, TensorId};
use crate::{Result, ensure};

/// Bytes and single values, of any element type. Reads wait for what they need.
impl<T: ElementType> Tensor<'_, T> {
    /// Copies the elements out in row-major order. The size must be exact.
    pub fn read_bytes(&self, bytes: &mut [u8]) -> Result<()> {
        self.call(&"read", |engine, id| engine.read(id, bytes))
    }

    /// Copies the elements in, in row-major order. The size must be exact.
    pub fn write_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.call(&"write", |engine, id| engine.write(id, bytes))
    }

    /// The element at an index on each axis, which counts from the end if negative.
    pub fn get(&self, index: &[isize]) -> Result<Value> {
        self.call(&"get", |engine, id| engine.get(id, At::Index(index)))
    }

    /// Sets the element at an index, converting as [`cast`](Self::cast) does.
    pub fn set(&self, index: &[isize], value: f64) -> Result<()> {
        self.call(&"set", |engine, id| engine.set(id, At::Index(index), value))
    }

    /// [`get`](Self::get), by an element's place in row-major order.
    pub fn get_flat(&self, index: isize) -> Result<Value> {
        self.call(&"get", |engine, id| engine.get(id, At::Flat(index)))
    }

    /// [`set`](Self::set), by an element's place in row-major order.
    pub fn set_flat(&self, index: isize, value: f64) -> Result<()> {
        self.call(&"set", |engine, id| engine.set(id, At::Flat(index), value))
    }

    /// Whether both have the same type, shape and values; NaN equals nothing.
    pub fn same_contents<U: ElementType>(&self, other: &Tensor<'_, U>) -> Result<bool> {
        self.call(&"same_contents", |engine, id| engine.same_contents(id, other.id()))
    }
}

/// Typed elements, in row-major order. Reads wait for what they need.
impl<T: Element> Tensor<'_, T> {
    /// Copies the elements out. The length must be exact.
    pub fn read(&self, elements: &mut [T]) -> Result<()> {
        self.call(&"read", |engine, id| {
            check_len(engine, id, elements.len())?;
            let mut rest = elements;
            engine.read_with(id, &mut |run| {
                T::decode(run, rest.split_off_mut(..run.len() / size_of::<T>()).unwrap_or_default());
                Ok(())
            })
        })
    }

    /// [`read`](Self::read), which lets other tasks run while the device works.
    pub async fn read_async(&self, elements: &mut [T]) -> Result<()> {
        self.sync(self.context().host()?)?.await?;
        self.read(elements)
    }

    /// Copies the elements in. The length must be exact.
    pub fn write(&self, elements: &[T]) -> Result<()> {
        self.call(&"write", |engine, id| {
            check_len(engine, id, elements.len())?;
            engine.write(id, bytemuck::cast_slice(elements))
        })
    }

    /// The elements of a tensor that has exactly `N`.
    pub fn to_array<const N: usize>(&self) -> Result<[T; N]> {
        let mut elements = [T::default(); N];
        self.read(&mut elements).map(|()| elements)
    }

    /// The element of a tensor that has exactly one.
    pub fn item(&self) -> Result<T> {
        self.to_array().map(|[element]| element)
    }

    /// The elements in a collection, such as a `Vec`.
    pub fn collect<C: Default + Extend<T>>(&self) -> Result<C> {
        let mut all = C::default();
        let decoded = |bytes: &[u8]| {
            let mut element = [T::default()];
            T::decode(bytes, &mut element);
            element[0]
        };
        let sink = &mut |run: &[u8]| {
            all.extend(run.chunks_exact(size_of::<T>()).map(decoded));
            Ok(())
        };
        self.call(&"collect", |engine, id| engine.read_with(id, sink))?;
        Ok(all)
    }
}

fn check_len(engine: &Engine<'_>, tensor: TensorId, len: usize) -> Result<()> {
    let layout = engine.layout(tensor)?;
    ensure!(layout.len() == len, Shape, "{} has {} elements, not {}", layout.shape(), layout.len(), len);
    Ok(())
}
