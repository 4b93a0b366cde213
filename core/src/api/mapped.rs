//! Maps: a tensor's elements in place, shown to the host for the length of a closure.

#![allow(unsafe_code)]

use super::{Access, ElementType, Finally, Number, Tensor};
use crate::capacities::HOSTED;
use crate::{Layout, Result};
use core::marker::PhantomData;
use core::ops::{Deref, Index, IndexMut};
use core::ptr::NonNull;

impl<'c, T: ElementType> Tensor<'c, T> {
    /// Runs `f` with the address of the first element. They are all aligned and initialised.
    fn with_map<R>(&self, access: Access, f: impl FnOnce(NonNull<u8>) -> R) -> Result<R> {
        let first = self.call(&"map", |engine, id| {
            let stale = access == Access::Write && engine.residency(id)?.current & 1 == 0;
            // A driver may show anything in a map that is only for writing.
            let access = if HOSTED && access == Access::Write && !stale { Access::ReadWrite } else { access };
            let (first, layout) = (engine.map(id, access)?, self.layout());
            if stale {
                for run in layout.runs() {
                    let distance = run.start.wrapping_sub(layout.offset_bytes) as isize;
                    // SAFETY: the run lies within the view, which is mapped for writing.
                    unsafe { first.offset(distance).write_bytes(0, run.len()) };
                }
            }
            Ok(first)
        })?;
        let _unmap = Finally(|| _ = self.call(&"unmap", |engine, id| engine.unmap(id)));
        Ok(f(first))
    }

    /// A contiguous copy in the host's memory, made by the host.
    pub fn to_host(&self) -> Result<Self> {
        self.context().make(&"to_host", |engine| {
            let copy = engine.empty_on(engine.host(), self.dtype(), self.shape())?;
            engine.keep_if(copy, |engine| {
                let bytes =
                    NonNull::slice_from_raw_parts(engine.map(copy, Access::Write)?, self.size_bytes());
                // SAFETY: the map holds that many bytes, for writing.
                unsafe { engine.copy_packed(self.id(), bytes, Access::Read) }?;
                engine.unmap(copy)
            })
        })
    }
}

/// Maps. While one lasts, ops on the storage fail as [`Busy`](crate::Status::Busy), and so does
/// any other access that could conflict, and a second map of this very handle. Each waits for the
/// bytes that it needs. To map bools, view them as `u8`.
impl<T: Number> Tensor<'_, T> {
    /// Shows the elements to `f` where they are, once they are up to date on the host.
    pub fn map<R>(&self, f: impl FnOnce(Mapped<'_, T>) -> R) -> Result<R> {
        self.with_map(Access::Read, |first| f(self.mapped(first)))
    }

    /// Shows the elements to `f`, to read and change.
    pub fn map_mut<R>(&self, f: impl FnOnce(MappedMut<'_, T>) -> R) -> Result<R> {
        self.with_map(Access::ReadWrite, |first| f(MappedMut(self.mapped(first), PhantomData)))
    }

    /// Shows the elements to `f`, to replace them all. Nothing is downloaded for it, so they start
    /// as the old values or as zeros, and the tensor may be unwritten.
    pub fn map_overwrite<R>(&self, f: impl FnOnce(MappedMut<'_, T>) -> R) -> Result<R> {
        self.with_map(Access::Write, |first| f(MappedMut(self.mapped(first), PhantomData)))
    }

    fn mapped(&self, first: NonNull<u8>) -> Mapped<'_, T> {
        Mapped { first: first.cast().as_ptr(), layout: *self.layout(), elements: PhantomData }
    }
}

/// Names an element of a map: a `usize` counts in row-major order, and `[usize; N]` has an index
/// for each axis. Indexing panics outside the view, as a slice does; `get` does not.
pub trait Position: sealed::Distance {}

impl Position for usize {}
impl<const N: usize> Position for [usize; N] {}

mod sealed {
    use crate::Layout;

    pub trait Distance: Copy + core::fmt::Debug {
        /// How many elements it lies from the view's first, if it is inside the view.
        fn distance(self, layout: &Layout) -> Option<isize>;
    }

    impl Distance for usize {
        #[inline]
        fn distance(self, layout: &Layout) -> Option<isize> {
            let (mut rest, mut distance) = (self, 0);
            for (size, stride) in layout.axes().rev() {
                distance += rest.checked_rem(size)? as isize * stride;
                rest /= size;
            }
            (rest == 0).then_some(distance)
        }
    }

    impl<const N: usize> Distance for [usize; N] {
        #[inline]
        fn distance(self, layout: &Layout) -> Option<isize> {
            let step = |sum, ((size, stride), index)| (index < size).then(|| sum + index as isize * stride);
            layout.axes().zip(self).try_fold(0, step).filter(|_| N == layout.rank())
        }
    }
}

/// A tensor's elements on the host, to read.
#[derive(Debug)]
pub struct Mapped<'a, T> {
    /// Every element of `layout` lies at its distance from here, aligned and initialised.
    first: *mut T,
    layout: Layout,
    elements: PhantomData<&'a [T]>,
}

/// A tensor's elements on the host, to read and write. No two of them are the same.
#[derive(Debug)]
pub struct MappedMut<'a, T>(Mapped<'a, T>, PhantomData<&'a mut [T]>);

// SAFETY: it gives out only `&T`. `MappedMut` holds a `&mut [T]` marker too, and so also needs `T: Send`.
unsafe impl<T: Sync> Send for Mapped<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Mapped<'_, T> {}

impl<T> Mapped<'_, T> {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The stride of each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        self.layout.strides()
    }

    #[inline]
    fn address(&self, at: impl Position) -> Option<*mut T> {
        at.distance(&self.layout).map(|distance| self.first.wrapping_offset(distance))
    }

    fn all(&self) -> Option<*mut [T]> {
        let first = if self.layout.is_empty() { NonNull::dangling().as_ptr() } else { self.first };
        self.layout.is_contiguous().then(|| core::ptr::slice_from_raw_parts_mut(first, self.layout.len()))
    }

    fn addresses(&self) -> impl Iterator<Item = *mut T> {
        let contiguous = self.layout.is_contiguous();
        let address =
            move |flat| if contiguous { Some(self.first.wrapping_add(flat)) } else { self.address(flat) };
        (0..self.layout.len()).map_while(address)
    }

    /// An element, if it is inside the view.
    #[inline]
    pub fn get(&self, at: impl Position) -> Option<&T> {
        // SAFETY: it is one of the view's elements, which nothing writes while `self` is borrowed.
        self.address(at).map(|element| unsafe { &*element })
    }

    /// All the elements, if they are contiguous.
    pub fn as_slice(&self) -> Option<&[T]> {
        // SAFETY: as in `get`.
        self.all().map(|elements| unsafe { &*elements })
    }

    /// The elements in row-major order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: as in `get`.
        self.addresses().map(|element| unsafe { &*element })
    }
}

impl<'a, T> MappedMut<'a, T> {
    /// An element, if it is inside the view.
    #[inline]
    pub fn get_mut(&mut self, at: impl Position) -> Option<&mut T> {
        // SAFETY: it is one of the view's elements, which only `self` reaches.
        self.0.address(at).map(|element| unsafe { &mut *element })
    }

    /// All the elements, if they are contiguous.
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        // SAFETY: as in `get_mut`.
        self.0.all().map(|elements| unsafe { &mut *elements })
    }

    /// The elements in row-major order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        // SAFETY: as in `get_mut`, and each element comes once.
        self.0.addresses().map(|element| unsafe { &mut *element })
    }

    /// Splits an axis into at most `parts` disjoint parts of nearly equal size, which can go to
    /// other threads. Each comes with the index at which it starts on that axis.
    pub fn split(self, axis: isize, parts: usize) -> Result<impl Iterator<Item = (usize, MappedMut<'a, T>)>> {
        let Mapped { first, layout, elements } = self.0;
        let at = layout.axis(axis).map_err(|error| error.in_call(&"split"))?;
        let (size, stride) = layout.axes().nth(at).unwrap_or_default();
        let parts = parts.max(1).min(size);
        let start = move |part: usize| part * (size / parts) + part.min(size % parts);
        Ok((0..parts).map_while(move |part| {
            let layout = layout.slice(axis, start(part) as isize, start(part + 1) as isize, 1).ok()?;
            let first = first.wrapping_offset((start(part) as isize).wrapping_mul(stride));
            Some((start(part), MappedMut(Mapped { first, layout, elements }, PhantomData)))
        }))
    }
}

impl<'a, T> Deref for MappedMut<'a, T> {
    type Target = Mapped<'a, T>;

    fn deref(&self) -> &Mapped<'a, T> {
        &self.0
    }
}

#[cold]
#[track_caller]
fn outside(at: &dyn core::fmt::Debug) -> ! {
    panic!("index {at:?} is outside the mapped view")
}

impl<T, P: Position> Index<P> for Mapped<'_, T> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, at: P) -> &T {
        let Some(element) = self.get(at) else { outside(&at) };
        element
    }
}

impl<T, P: Position> Index<P> for MappedMut<'_, T> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, at: P) -> &T {
        &self.0[at]
    }
}

impl<T, P: Position> IndexMut<P> for MappedMut<'_, T> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, at: P) -> &mut T {
        let Some(element) = self.get_mut(at) else { outside(&at) };
        element
    }
}
