//! Views: other layouts of the same storage. Only `reshape_or_copy` may copy.

use super::{Element, ElementType, Name, Tensor};
use crate::{Layout, Result, engine, ensure};
use core::ops::{Range, RangeFrom, RangeFull, RangeTo};

/// In [`Tensor::reshape`], the size that makes the number of elements come out.
pub const INFER: usize = engine::INFER as usize;
/// In [`Tensor::reshape`], the size that this axis has now.
pub const KEEP: usize = engine::KEEP as usize;
/// In [`Tensor::check_shape`], any size.
pub const ANY: usize = usize::MAX;

/// What [`Tensor::at`] takes of one axis: made from an integer or a range of them.
#[derive(Clone, Copy, Debug)]
pub struct Pick {
    start: isize,
    /// `None` for one index, which drops the axis.
    stop: Option<isize>,
}

impl From<RangeFull> for Pick {
    fn from(_: RangeFull) -> Self {
        Self { start: 0, stop: Some(isize::MAX) }
    }
}

fn signed(index: impl TryInto<isize>) -> isize {
    index.try_into().unwrap_or(isize::MAX)
}

macro_rules! picks {
    ($($from:ty => |$value:ident| $start:expr, $stop:expr;)*) => {$(
        impl From<$from> for Pick {
            fn from($value: $from) -> Self {
                Self { start: signed($start), stop: $stop }
            }
        }
    )*};
    ($($index:ident)*) => {$(picks! {
        $index => |index| index, None;
        Range<$index> => |range| range.start, Some(signed(range.end));
        RangeFrom<$index> => |range| range.start, Some(isize::MAX);
        RangeTo<$index> => |range| 0, Some(signed(range.end));
    })*};
}

picks!(usize isize i32);

/// One [`Pick`], or a tuple of them for the leading axes.
pub trait Picks: sealed::List {}

impl<L: sealed::List> Picks for L {}

mod sealed {
    pub trait List {
        /// The picks, outermost axis first.
        fn picks(self) -> impl AsRef<[super::Pick]>;
    }
}

impl<P: Into<Pick>> sealed::List for P {
    fn picks(self) -> impl AsRef<[Pick]> {
        [self.into()]
    }
}

macro_rules! tuples {
    ($(($($pick:ident $field:tt)*))*) => {$(
        impl<$($pick: Into<Pick>),*> sealed::List for ($($pick,)*) {
            fn picks(self) -> impl AsRef<[Pick]> {
                [$(self.$field.into()),*]
            }
        }
    )*};
}

tuples! { (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5) }

fn picked(layout: &Layout, picks: &[Pick]) -> Result<Layout> {
    ensure!(picks.len() <= layout.rank(), Argument, "{} has fewer than {} axes", layout.shape(), picks.len());
    picks.iter().enumerate().rev().try_fold(*layout, |view, (axis, pick)| match pick.stop {
        Some(stop) => view.slice(axis as isize, pick.start, stop, 1),
        None => view.select(axis as isize, pick.start),
    })
}

macro_rules! views {
    ($($(#[$doc:meta])* $view:ident($($arg:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        pub fn $view(&self, $($arg: $type),*) -> Result<Self> {
            self.derive(&stringify!($view), |layout| layout.$view($($arg),*))
        }
    )*};
}

/// Views. A negative axis or index counts from the end.
impl<'c, T: ElementType> Tensor<'c, T> {
    fn derive<U: ElementType>(
        &self,
        name: Name,
        f: impl FnOnce(&Layout) -> Result<Layout>,
    ) -> Result<Tensor<'c, U>> {
        self.context().make(name, |engine| engine.view(self.id(), f))
    }

    views! {
        /// Python's `start:stop:step` on one axis; `isize::MIN` and `isize::MAX` are open ends.
        slice(axis: isize, start: isize, stop: isize, step: isize);
        /// One index of an axis, without the axis.
        select(axis: isize, index: isize);
        /// One axis reversed.
        flip(axis: isize);
        /// Frames of `size` elements that begin `step` apart along an axis, as PyTorch's `unfold`. The axis counts the whole
        /// frames, and a new last axis runs along each. Frames that overlap cannot be written.
        unfold(axis: isize, size: usize, step: usize);
        /// The axes reordered: axis `k` of the view is axis `order[k]` of this tensor.
        permute(order: &[isize]);
        /// Two axes swapped.
        transpose(a: isize, b: isize);
        /// The tensor without an axis of size 1.
        squeeze(axis: isize);
        /// The tensor with a new axis of size 1.
        unsqueeze(axis: isize);
    }

    /// The tensor stretched to `shape` by NumPy's rules. A view that repeats elements cannot be written.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        self.derive(&"broadcast", |layout| layout.broadcast_to(shape))
    }

    /// An index or a range of each leading axis: `x.at((1, .., 2..5))` is NumPy's `x[1, :, 2:5]`.
    pub fn at(&self, picks: impl Picks) -> Result<Self> {
        self.derive(&"at", |layout| picked(layout, picks.picks().as_ref()))
    }

    /// Another shape with as many elements, where a size may be [`KEEP`] and one [`INFER`]. It
    /// fails where that would need a copy.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        self.context().make(&"reshape", |engine| engine.reshape(self.id(), bytemuck::cast_slice(shape)))
    }

    /// Whether [`reshape`](Self::reshape) would succeed. It fails only if no copy could have the shape either.
    pub fn can_reshape(&self, shape: &[usize]) -> Result<bool> {
        self.call(&"can_reshape", |engine, id| engine.can_reshape(id, bytemuck::cast_slice(shape)))
    }

    /// NumPy's `reshape`: a view where that is possible, and else a [`copy`](Self::copy) of that shape.
    pub fn reshape_or_copy(&self, shape: &[usize]) -> Result<Self> {
        let sizes = bytemuck::cast_slice(shape);
        self.context().make(&"reshape_or_copy", |engine| engine.reshape_or_copy(self.id(), sizes))
    }

    /// Any shape and strides from the same first element, if they stay within the storage.
    pub fn restride(&self, shape: &[usize], strides: &[isize]) -> Result<Self> {
        self.derive(&"restride", |base| Layout::strided(base.dtype, shape, strides, base.offset_bytes))
    }

    /// The storage's bytes as contiguous elements of `U`, starting `offset_bytes` after this
    /// tensor's first element.
    pub fn view_at<U: Element>(&self, offset_bytes: usize, shape: &[usize]) -> Result<Tensor<'c, U>> {
        self.derive(&"view_at", |base| {
            let mut layout = Layout::contiguous(U::DTYPE, shape)?;
            layout.offset_bytes = base.offset_bytes.saturating_add(offset_bytes);
            Ok(layout)
        })
    }

    /// The storage under any layout that stays within it.
    pub fn view(&self, layout: &Layout) -> Result<Tensor<'c>> {
        self.derive(&"view", |_| Ok(*layout))
    }
}
