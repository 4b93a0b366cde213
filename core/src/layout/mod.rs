//! Layouts: where each element of a view lies in its storage.

#![allow(
    clippy::needless_range_loop,
    clippy::manual_memcpy,
    reason = "counted loops take half the flash of zipped iterators"
)]

mod overlap;
mod relations;
mod runs;
mod shape;
mod views;

pub(crate) use shape::check_rank;
pub use shape::{MAX_RANK, Shape};
pub use views::{INFER, KEEP};

use crate::{BLOCK_LEN, DType, Result, ensure, error};
use core::ops::Range;
use shape::Rank;

/// A loop from the innermost axis out. Optimising for size, the compiler would leave a `for` loop's test at its top, and
/// add a jump and a comparison to each turn.
macro_rules! each_axis {
    ($axis:ident < $rank:expr => $body:expr) => {{
        let mut $axis: usize = $rank;
        if $axis > 0 {
            loop {
                $axis -= 1;
                $body;
                if $axis == 0 {
                    break;
                }
            }
        }
    }};
}

/// A view's element type, shape, signed strides in elements, and byte offset.
///
/// Element `i` lies `sum(i[k] * strides[k])` elements from `offset_bytes`. For a block type that
/// sum, divided by [`DType::block_len`], counts blocks: one axis has stride 1 and holds whole blocks, and
/// every other stride is a multiple of the block length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Layout {
    /// The element type.
    pub dtype: DType,
    rank: Rank,
    /// Where element `[0, 0, ...]` lies in the storage.
    pub offset_bytes: usize,
    /// Zero past `rank`, so that the derived comparisons hold; `strides` too.
    dims: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
}

impl Layout {
    /// A layout of rank 0, to [`push`](Self::push) axes onto.
    #[inline]
    #[doc(hidden)]
    pub const fn scalar(dtype: DType, offset_bytes: usize) -> Self {
        Self { dtype, offset_bytes, rank: Rank::Zero, dims: [0; _], strides: [0; _] }
    }

    /// The row-major layout of a shape, at offset 0.
    pub fn contiguous(dtype: DType, shape: &[usize]) -> Result<Self> {
        let mut layout = Self::scalar(dtype, 0);
        layout.set_contiguous(shape).map(|()| layout)
    }

    /// Gives a layout of rank 0 a shape, with row-major strides.
    #[doc(hidden)]
    pub fn set_contiguous(&mut self, shape: &[usize]) -> Result<()> {
        self.rank = Rank::new(shape.len())?;
        for axis in 0..self.rank().min(shape.len()) {
            self.dims[axis] = shape[axis];
        }
        let (count, dtype) = (self.set_row_major_strides(), self.dtype);
        self.check_addressable(count)?;
        let whole = !dtype.is_block() || matches!(shape, [.., row] if row % BLOCK_LEN == 0);
        ensure!(whole, Shape, "{} needs rows of whole 32-element blocks, not {}", dtype, shape);
        Ok(())
    }

    /// Gives the axes their strides in row-major order, and returns the stride that one more axis would have.
    #[inline]
    pub(crate) fn set_row_major_strides(&mut self) -> usize {
        let mut count = 1;
        for axis in (0..self.rank()).rev() {
            self.strides[axis] = count as isize;
            count = self.dims[axis].max(1).saturating_mul(count);
        }
        count
    }

    /// A layout with the given strides. It is checked against a storage when a view is made.
    pub fn strided(dtype: DType, shape: &[usize], strides: &[isize], offset_bytes: usize) -> Result<Self> {
        let mut layout = Self::scalar(dtype, offset_bytes);
        layout.set_strided(shape, strides).map(|()| layout)
    }

    /// Gives a layout of rank 0 a shape and strides.
    #[doc(hidden)]
    pub fn set_strided(&mut self, shape: &[usize], strides: &[isize]) -> Result<()> {
        ensure!(shape.len() == strides.len(), Shape, "{} has {} strides", shape, strides.len());
        self.rank = Rank::new(shape.len())?;
        for axis in 0..self.rank().min(shape.len()) {
            (self.dims[axis], self.strides[axis]) = (shape[axis], strides[axis]);
        }
        Ok(())
    }

    /// Appends an innermost axis. The caller sees to it that the rank is below [`MAX_RANK`].
    #[inline]
    #[doc(hidden)]
    pub fn push(&mut self, size: usize, stride: isize) {
        let at = self.rank();
        debug_assert!(at < MAX_RANK);
        if let Some(rank) = Rank::of(at + 1) {
            (self.dims[at], self.strides[at], self.rank) = (size, stride, rank);
        }
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank as usize
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.dims[..self.rank()]
    }

    /// A copy of its shape.
    #[inline(always)]
    pub(crate) fn owned_shape(&self) -> Shape {
        Shape { dims: self.dims, rank: self.rank }
    }

    /// Whether this is its shape.
    #[inline]
    pub(crate) fn has_shape(&self, shape: &[usize]) -> bool {
        if self.rank() != shape.len() {
            return false;
        }
        each_axis!(axis < self.rank() => if self.dims[axis] != shape[axis] {
            return false;
        });
        true
    }

    /// Whether another layout has the same shape.
    #[inline]
    pub(crate) fn has_shape_of(&self, other: &Self) -> bool {
        let [a, b] = [&self.dims, &other.dims];
        self.rank == other.rank
            && a[0] == b[0]
            && a[1] == b[1]
            && a[2] == b[2]
            && a[3] == b[3]
            && a[4] == b[4]
            && a[5] == b[5]
    }

    /// The stride of each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank()]
    }

    /// Each axis as `(size, stride)`, outermost first.
    #[inline]
    #[doc(hidden)]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator + Clone {
        self.shape().iter().copied().zip(self.strides.iter().copied())
    }

    /// The size and stride of one axis; `(1, 0)` for one that it lacks.
    #[inline]
    #[doc(hidden)]
    pub fn size_and_stride(&self, axis: usize) -> (usize, isize) {
        if axis < self.rank() { (self.dims[axis], self.strides[axis]) } else { (1, 0) }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        let mut count = 1;
        each_axis!(axis < self.rank() => count = self.dims[axis].saturating_mul(count));
        count
    }

    /// Whether some axis has size 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        each_axis!(axis < self.rank() => if self.dims[axis] == 0 {
            return true;
        });
        false
    }

    /// The bytes that the elements take when packed.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.dtype.bytes_of(self.len()).unwrap_or(usize::MAX)
    }

    /// Whether the elements lie packed in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.packed_axes().0 == 0 || self.is_empty()
    }

    /// The first of the innermost axes that lie packed in row-major order, and the elements in them.
    #[inline]
    fn packed_axes(&self) -> (usize, usize) {
        let mut count = 1usize;
        each_axis!(axis < self.rank() => if self.dims[axis] != 1 {
            if self.strides[axis] != count as isize {
                return (axis + 1, count);
            }
            count = count.wrapping_mul(self.dims[axis]);
        });
        (0, count)
    }

    /// The signed distance in bytes that `elements` elements make.
    #[inline]
    #[doc(hidden)]
    pub fn distance_bytes(&self, elements: isize) -> isize {
        let units = if self.dtype.is_block() { elements >> BLOCK_LEN.ilog2() } else { elements };
        units.wrapping_mul(self.dtype.size_bytes() as isize)
    }

    /// The bytes from the lowest element to the end of the highest, for a checked layout.
    #[inline]
    #[doc(hidden)]
    pub fn span(&self) -> Range<usize> {
        // How many elements it reaches back from its first, and in all.
        let (mut back, mut reach) = (0usize, 0usize);
        each_axis!(axis < self.rank() => {
            let Some(last) = self.dims[axis].checked_sub(1) else { return 0..0 };
            let distance = self.strides[axis].unsigned_abs().wrapping_mul(last);
            reach = reach.wrapping_add(distance);
            if self.strides[axis] < 0 {
                back = back.wrapping_add(distance);
            }
        });
        self.bytes_between(back, reach)
    }

    /// The span of elements that lie from `back` before the first to `reach` after that.
    #[inline(always)]
    fn bytes_between(&self, back: usize, reach: usize) -> Range<usize> {
        let (shift, size_bytes) = (self.dtype.block_len().ilog2(), self.dtype.size_bytes());
        let low = (back as isize).wrapping_neg();
        let (low, high) = ((low >> shift) as usize, (low.wrapping_add_unsigned(reach) >> shift) as usize);
        self.offset_bytes.wrapping_add(low.wrapping_mul(size_bytes))
            ..self.offset_bytes.wrapping_add(high.wrapping_add(1).wrapping_mul(size_bytes))
    }

    /// Whether two indices may reach the same element, as in a broadcast. It errs toward yes on
    /// axes that interleave.
    #[doc(hidden)]
    pub fn may_overlap_itself(&self) -> bool {
        for axis in 0..self.rank() {
            // How far the other axes reach that have no longer a stride.
            let (stride, mut reach) = (self.strides[axis].unsigned_abs(), 0usize);
            for other in 0..self.rank() {
                let step = self.strides[other].unsigned_abs();
                if other != axis && step <= stride {
                    reach = reach.wrapping_add(self.dims[other].wrapping_sub(1).wrapping_mul(step));
                }
            }
            if self.dims[axis] > 1 && reach >= stride {
                return !self.is_empty();
            }
        }
        false
    }

    /// Checks that the bytes of `count` elements can be addressed.
    #[inline(always)]
    fn check_addressable(&self, count: usize) -> Result<()> {
        let is_small = count <= isize::MAX as usize / 8;
        let fits = is_small || (count <= isize::MAX as usize && self.dtype.bytes_of(count).is_some());
        ensure!(fits, Shape, "{} is too large to address", self.shape());
        Ok(())
    }

    /// Checks that every element is aligned and lies within a storage of `storage_bytes`, that no
    /// arithmetic on the layout overflows, and that no block is cut.
    #[doc(hidden)]
    pub fn check(&self, storage_bytes: usize) -> Result<()> {
        let dtype = self.dtype;
        let aligned = self.offset_bytes & (dtype.align_bytes() - 1) == 0;
        ensure!(aligned, Argument, "byte offset {} is not aligned for {}", self.offset_bytes, dtype);
        let (mut count, mut back, mut reach) = (1, 0usize, 0usize);
        each_axis!(axis < self.rank() => if let size @ 2.. = self.dims[axis] {
            let distance = self.strides[axis].unsigned_abs().saturating_mul(size - 1);
            (count, reach) = (size.saturating_mul(count), reach.saturating_add(distance));
            if self.strides[axis] < 0 {
                back = back.wrapping_add(distance);
            }
        });
        self.check_addressable(count.max(reach.saturating_add(1)))?;
        self.check_blocks()?;
        let span = self.bytes_between(back, reach);
        let inside =
            self.offset_bytes <= storage_bytes && span.start <= span.end && span.end <= storage_bytes;
        ensure!(inside || self.is_empty(), Argument, "the view reaches outside its {} bytes", storage_bytes);
        Ok(())
    }

    /// Checks that one axis runs along whole blocks, and that every other steps from block to block.
    pub(crate) fn check_blocks(&self) -> Result<()> {
        if !self.dtype.is_block() {
            return Ok(());
        }
        let mut along = 0;
        for axis in 0..self.rank() {
            match (self.dims[axis], self.strides[axis]) {
                (0, _) => return Ok(()),
                (size, 1) if size % BLOCK_LEN == 0 => along += 1,
                (2.., stride) if stride % BLOCK_LEN as isize != 0 => along = 2,
                _ => {}
            }
        }
        ensure!(along == 1, Shape, "the view would cut a {} block", self.dtype);
        Ok(())
    }

    /// Checks that the shape is one of `wanted`, in which a negative size matches any.
    #[doc(hidden)]
    pub fn check_shape<'a>(&self, wanted: impl Iterator<Item = Result<&'a [isize]>>) -> Result<()> {
        let (mut first, mut count) = (Shape::default(), 0usize);
        for sizes in wanted {
            let sizes = sizes?;
            let fits = |(&actual, &size): (&usize, &isize)| size < 0 || size as usize == actual;
            if sizes.len() == self.rank() && self.shape().iter().zip(sizes).all(fits) {
                return Ok(());
            }
            (first, count) = (Shape::new(bytemuck::cast_slice(sizes))?, count + 1);
        }
        ensure!(
            count != 1 || first.iter().any(|&size| (size as isize) < 0),
            Shape,
            "the shape is {}, not {}",
            self.shape(),
            &first
        );
        Err(error!(Shape, "the shape is {}, which matches none of {} patterns", self.shape(), count))
    }

    /// The axis that `axis` names, counting from the end when it is negative.
    #[doc(hidden)]
    pub fn axis(&self, axis: isize) -> Result<usize> {
        wrap_index(axis, self.rank()).ok_or_else(|| error!(Argument, "{} has no axis {}", self.shape(), axis))
    }
}

/// `index` within `0..len`, counting from the end when it is negative.
#[inline]
pub(crate) fn wrap_index(index: isize, len: usize) -> Option<usize> {
    let wrapped = if index < 0 { len.wrapping_add_signed(index) } else { index as usize };
    (wrapped < len).then_some(wrapped)
}

/// Drops the axes of size 1 from layouts of one shape, and joins neighbouring axes wherever every
/// layout runs through them as one. The order of the elements stays. The result may have rank 0.
pub fn merge_axes(layouts: &mut [Layout]) {
    let Some(&Layout { dims, rank, .. }) = layouts.first() else { return };
    let mut kept = 0;
    for (axis, &size) in dims.iter().enumerate().take(rank as usize).filter(|(_, size)| **size != 1) {
        let last = usize::max(kept, 1).min(MAX_RANK) - 1;
        let joins = kept > 0
            && layouts.iter().all(|l| l.strides[last] == l.strides[axis].wrapping_mul(size as isize));
        let to = if joins { last } else { kept.min(axis) };
        for layout in layouts.iter_mut() {
            layout.dims[to] = if joins { layout.dims[to] * size } else { size };
            layout.strides[to] = layout.strides[axis];
        }
        kept = to + 1;
    }
    for layout in layouts {
        *layout = layout.sub_axes(0..kept);
    }
}
