//! How one view of a storage maps through another.

use super::{Layout, MAX_RANK};

#[doc(hidden)]
impl Layout {
    /// Whether the elements fill their span exactly once, in any order of the axes.
    pub fn is_dense(&self) -> bool {
        self.span().len() == self.size_bytes() && !self.may_overlap_itself()
    }

    /// Where `self` would be read if `view` were read in place of `dense`.
    ///
    /// `dense` fills its storage, `self` has its shape, and `view` is any view of that storage.
    /// The result has `view`'s shape: at each index it names the element of `self` whose index in
    /// `dense` is the element that `view` names. It is `None` where strides cannot express that.
    pub fn seen_through(&self, dense: &Self, view: &Self) -> Option<Self> {
        if dense.dtype != view.dtype || dense.dtype.is_block() || self.dtype.is_block() || view.is_empty() {
            return None;
        }
        let (radix, origin) = Radix::new(dense, self)?;
        let first = (view.offset_bytes.checked_sub(dense.span().start)? / dense.dtype.size_bytes()) as isize;
        let start = radix.digits(first);
        let (mut low, mut high) = (start, start);
        let offset = self.distance_bytes(origin.wrapping_add(radix.weigh(&start)));
        let mut result = Self::scalar(self.dtype, self.offset_bytes.wrapping_add_signed(offset));
        for (size, stride) in view.axes() {
            let mut step = if size == 1 { start } else { radix.digits(first + stride) };
            for k in 0..MAX_RANK {
                step[k] -= start[k];
                let reach = step[k].saturating_mul(size as isize - 1);
                low[k] = low[k].saturating_add(reach.min(0));
                high[k] = high[k].saturating_add(reach.max(0));
            }
            result.push(size, radix.weigh(&step));
        }
        // The map is linear only while no digit carries into the next.
        (0..MAX_RANK).all(|k| low[k] >= 0 && high[k] < radix.sizes[k]).then_some(result)
    }
}

/// An element's place in a dense storage, as a number with mixed bases, lowest digit first, and
/// what each digit is worth in another layout.
struct Radix {
    sizes: [isize; MAX_RANK],
    weights: [isize; MAX_RANK],
}

impl Radix {
    /// Also gives the element of `other` that stands for the storage's first.
    fn new(dense: &Layout, other: &Layout) -> Option<(Self, isize)> {
        let mut radix = Self { sizes: [1; _], weights: [0; _] };
        let (mut digit, mut filled, mut origin) = (0, 1usize, 0isize);
        while filled < dense.len() {
            let mut axes = dense.axes().zip(other.strides());
            let ((size, stride), &weight) = axes.find(|((n, s), _)| *n > 1 && s.unsigned_abs() == filled)?;
            if stride < 0 {
                origin = origin.wrapping_add(weight.wrapping_mul(size as isize - 1));
            }
            let weight = weight.wrapping_mul(stride.signum());
            let continues = weight == radix.weights.get(digit)?.wrapping_mul(*radix.sizes.get(digit)?);
            if filled == 1 || !continues {
                digit += usize::from(filled > 1);
                *radix.weights.get_mut(digit)? = weight;
            }
            *radix.sizes.get_mut(digit)? *= size as isize;
            filled *= size;
        }
        Some((radix, origin))
    }

    fn digits(&self, element: isize) -> [isize; MAX_RANK] {
        let (mut rest, mut digits) = (element as usize, [0; MAX_RANK]);
        for (digit, &size) in digits.iter_mut().zip(&self.sizes) {
            let size = (size as usize).max(1);
            (*digit, rest) = ((rest % size) as isize, rest / size);
        }
        digits
    }

    fn weigh(&self, digits: &[isize; MAX_RANK]) -> isize {
        digits.iter().zip(&self.weights).fold(0, |sum, (d, w)| sum.wrapping_add(d.wrapping_mul(*w)))
    }
}
