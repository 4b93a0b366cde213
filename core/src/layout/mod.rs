//! Shapes and layouts: where each element of a view lies in its storage.

mod relations;
mod views;

use crate::{BLOCK_LEN, DType, Result, ensure, error};
use core::ops::{Deref, DerefMut, Range};

/// The most axes that a tensor has.
pub const MAX_RANK: usize = 6;

/// The sizes of up to [`MAX_RANK`] axes, outermost first. It dereferences to a slice.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Zero past `rank`, so that the derived comparisons hold.
    dims: [usize; MAX_RANK],
    rank: u8,
}

impl Shape {
    /// Copies the sizes; fails above [`MAX_RANK`].
    #[inline]
    pub fn new(dims: &[usize]) -> Result<Self> {
        ensure!(dims.len() <= MAX_RANK, Shape, "rank {} is above the limit of 6", dims.len());
        let mut shape = Self { dims: [0; _], rank: dims.len() as u8 };
        shape.dims.iter_mut().zip(dims).for_each(|(to, from)| *to = *from);
        Ok(shape)
    }

    /// The shape that NumPy's broadcasting gives `a` and `b` together.
    pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Self> {
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut shape = Self::new(long)?;
        for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
            let fits = *size == other || *size == 1 || other == 1;
            ensure!(fits, Shape, "{} and {} do not broadcast together", a, b);
            *size = if *size == 1 { other } else { *size };
        }
        Ok(shape)
    }
}

impl Deref for Shape {
    type Target = [usize];
    #[inline]
    fn deref(&self) -> &[usize] {
        &self.dims[..usize::from(self.rank).min(MAX_RANK)]
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.dims[..usize::from(self.rank).min(MAX_RANK)]
    }
}

impl core::fmt::Debug for Shape {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        (**self).fmt(f)
    }
}

/// A view's element type, shape, signed strides in elements, and byte offset.
///
/// Element `i` lies `sum(i[k] * strides[k])` elements from `offset_bytes`. For a block type that
/// sum, divided by [`BLOCK_LEN`], counts blocks: one axis has stride 1 and holds whole blocks, and
/// every other stride is a multiple of the block length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The element type.
    pub dtype: DType,
    /// Where element `[0, 0, ...]` lies in the storage.
    pub offset_bytes: usize,
    rank: u8,
    /// Zero past `rank`, so that the derived comparisons hold; `strides` too.
    dims: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
}

impl Layout {
    /// A layout of rank 0, to [`push`](Self::push) axes onto.
    #[inline]
    pub const fn scalar(dtype: DType, offset_bytes: usize) -> Self {
        Self { dtype, offset_bytes, rank: 0, dims: [0; _], strides: [0; _] }
    }

    /// The row-major layout of a shape, at offset 0.
    pub fn contiguous(dtype: DType, shape: &[usize]) -> Result<Self> {
        let Shape { dims, rank } = Shape::new(shape)?;
        let mut layout = Self { dtype, offset_bytes: 0, rank, dims, strides: [0; _] };
        let mut count = 1usize;
        for (stride, &size) in layout.strides.iter_mut().zip(shape).rev() {
            *stride = count as isize;
            count = count.saturating_mul(size.max(1));
        }
        let fits = count <= isize::MAX as usize && dtype.bytes_of(count).is_some();
        ensure!(fits, Shape, "{} is too large to address", shape);
        let whole = !dtype.is_block() || shape.last().is_some_and(|n| n % BLOCK_LEN == 0);
        ensure!(whole, Shape, "{} needs rows of whole 32-element blocks, not {}", dtype, shape);
        Ok(layout)
    }

    /// A layout with the given strides. Check it against a storage with [`check`](Self::check).
    pub fn strided(dtype: DType, shape: &[usize], strides: &[isize], offset_bytes: usize) -> Result<Self> {
        ensure!(shape.len() == strides.len(), Shape, "{} has {} strides", shape, strides.len());
        let Shape { dims, rank } = Shape::new(shape)?;
        let mut layout = Self { dtype, offset_bytes, rank, dims, strides: [0; _] };
        layout.strides.iter_mut().zip(strides).for_each(|(to, from)| *to = *from);
        Ok(layout)
    }

    /// Appends an innermost axis. The caller sees to it that the rank is below [`MAX_RANK`].
    #[inline]
    pub fn push(&mut self, size: usize, stride: isize) {
        let at = usize::from(self.rank);
        debug_assert!(at < MAX_RANK);
        if at < MAX_RANK {
            (self.dims[at], self.strides[at]) = (size, stride);
            self.rank += 1;
        }
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        usize::from(self.rank).min(MAX_RANK)
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.dims[..self.rank()]
    }

    /// The stride of each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank()]
    }

    /// Each axis as `(size, stride)`, outermost first.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator + Clone {
        self.shape().iter().copied().zip(self.strides.iter().copied())
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape().iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// Whether some axis has size 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// The bytes that the elements take when packed.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.dtype.bytes_of(self.len()).unwrap_or(usize::MAX)
    }

    /// Whether the elements lie packed in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1isize;
        self.axes().rev().all(|(size, stride)| {
            let fits = size == 1 || stride == expected;
            expected = expected.wrapping_mul(size as isize);
            fits
        }) || self.is_empty()
    }

    /// The signed distance in bytes that `elements` elements make.
    #[inline]
    pub fn distance_bytes(&self, elements: isize) -> isize {
        let units = if self.dtype.is_block() { elements >> BLOCK_LEN.ilog2() } else { elements };
        units.wrapping_mul(self.dtype.size_bytes() as isize)
    }

    /// The bytes from the lowest element to the end of the highest, for a checked layout.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        let (mut low, mut high) = (0isize, 0isize);
        for (size, stride) in self.axes() {
            if size == 0 {
                return 0..0;
            }
            let reach = stride.wrapping_mul(size as isize - 1);
            (low, high) = (low.wrapping_add(reach.min(0)), high.wrapping_add(reach.max(0)));
        }
        let at = |elements| self.offset_bytes.wrapping_add_signed(self.distance_bytes(elements));
        at(low)..at(high).wrapping_add(self.dtype.size_bytes())
    }

    /// Whether two indices may reach the same element, as in a broadcast. It errs toward yes on
    /// axes that interleave.
    pub fn may_overlap_itself(&self) -> bool {
        let moving = || self.axes().enumerate().filter(|(_, (size, _))| *size > 1);
        !self.is_empty()
            && moving().any(|(axis, (_, stride))| {
                let key = (stride.unsigned_abs(), axis);
                let inner = moving().filter(|(other, (_, s))| (s.unsigned_abs(), *other) < key);
                inner.map(|(_, (n, s))| (n - 1) * s.unsigned_abs()).sum::<usize>() >= key.0
            })
    }

    /// Checks that every element is aligned and lies within a storage of `storage_bytes`, that no
    /// arithmetic on the layout overflows, and that no block is cut.
    pub fn check(&self, storage_bytes: usize) -> Result<()> {
        let dtype = self.dtype;
        let aligned = self.offset_bytes & (dtype.align_bytes() - 1) == 0;
        ensure!(aligned, Argument, "byte offset {} is not aligned for {}", self.offset_bytes, dtype);
        let (mut count, mut reach) = (1usize, 1usize);
        for (size, stride) in self.axes() {
            count = count.saturating_mul(size.max(1));
            reach = reach.saturating_add(stride.unsigned_abs().saturating_mul(size.saturating_sub(1)));
        }
        let largest = count.max(reach);
        let fits = largest <= isize::MAX as usize && dtype.bytes_of(largest).is_some();
        ensure!(fits, Shape, "{} is too large to address", self.shape());
        ensure!(
            !dtype.is_block() || self.keeps_blocks_whole(),
            Shape,
            "the view would cut a {} block",
            dtype
        );
        let span = self.span();
        let inside =
            self.offset_bytes <= storage_bytes && span.start <= span.end && span.end <= storage_bytes;
        ensure!(inside || self.is_empty(), Argument, "the view reaches outside its {} bytes", storage_bytes);
        Ok(())
    }

    fn keeps_blocks_whole(&self) -> bool {
        let mut across = self.axes().filter(|&(size, stride)| size > 1 && stride % BLOCK_LEN as isize != 0);
        let along = across.next().is_some_and(|(size, stride)| stride == 1 && size % BLOCK_LEN == 0);
        self.is_empty() || (along && across.next().is_none())
    }

    /// Checks that the shape is one of `wanted`, in which a negative size matches any.
    pub fn check_shape<'a>(&self, wanted: impl Iterator<Item = Result<&'a [isize]>>) -> Result<()> {
        let (mut first, mut count) = (Shape::default(), 0usize);
        for sizes in wanted {
            let sizes = sizes?;
            let fits = |(&own, &size): (&usize, &isize)| size < 0 || size as usize == own;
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
    for (axis, &size) in dims.iter().enumerate().take(rank.into()).filter(|(_, size)| **size != 1) {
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
