//! The numbers that a kernel is described with, and how much its program knows of each.
//!
//! | program | is for | knows |
//! |---|---|---|
//! | eager | any shapes | only what is defined |
//! | shared | recorded commands of one kind | facts that many layers have in common |
//! | exact | a tuned command | everything but the offsets |

use super::kernel::{Binding, Kernel, Value, View};
use super::launch::is_vector_cpu;
use core::fmt::{self, Display, Formatter};
use libtensor_core::expr::Step;

/// Which number a word is. It displays as the name of its macro.
#[derive(Clone, Copy)]
pub(super) enum Word<'a> {
    Value(&'static str),
    /// With the shift, it stands for a division by the value of this name.
    Multiplier(&'static str),
    Shift(&'static str),
    Offset(&'a View),
    Stride(&'a View, usize),
    /// Of the node at this index, in the expression with this prefix.
    Constant(&'static str, usize),
}

impl Display for Word<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(name) => f.write_str(name),
            Self::Multiplier(name) => write!(f, "{name}_multiplier"),
            Self::Shift(name) => write!(f, "{name}_shift"),
            Self::Offset(view) => write!(f, "{view}_offset"),
            Self::Stride(view, slot) => write!(f, "{view}_s{slot}"),
            Self::Constant(prefix, index) => write!(f, "{prefix}_constant{index}"),
        }
    }
}

/// What a program knows of a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Known {
    /// It is a constant in the source.
    Exactly,
    /// It is an argument, and a multiple of this power of two.
    MultipleOf(u8),
}

pub(super) const NOTHING: Known = Known::MultipleOf(1);

/// The multiplier and the shift for which `n / divisor` is `mul_hi(2 * n, multiplier) >> shift`, if
/// `n` is below 2³¹: Granlund and Montgomery's division by an invariant integer.
fn reciprocal(divisor: u32) -> (u32, u32) {
    let shift = divisor.next_power_of_two().ilog2();
    ((1u64 << (31 + shift)).div_ceil(divisor.into()) as u32, shift)
}

impl Kernel<'_> {
    /// Calls `each` with every word, its value and what the program knows of it. Those that are
    /// arguments come in their order.
    #[inline]
    pub fn each_word(&self, mut each: impl FnMut(Word<'_>, i32, Known)) {
        for value in &self.values {
            each(Word::Value(value.name), value.value, self.known_value(value));
            if self.has_reciprocal(value) {
                let (multiplier, shift) = reciprocal(value.value as u32);
                each(Word::Multiplier(value.name), multiplier as i32, NOTHING);
                each(Word::Shift(value.name), shift as i32, NOTHING);
            }
        }
        for view in &self.views {
            each(Word::Offset(view), view.offset as i32, self.known_offset(view));
            for (slot, &stride) in view.strides[..view.slots].iter().enumerate() {
                each(Word::Stride(view, slot), stride, self.known_stride(view, slot));
            }
        }
        let known = if self.request.is_exact() { Known::Exactly } else { NOTHING };
        for (prefix, expr, _) in self.expressions() {
            for (index, node) in expr.iter().enumerate() {
                if let Step::Constant(bits) = node.step {
                    each(Word::Constant(prefix, index), bits as i32, known);
                }
            }
        }
    }

    /// Whether a division by the value is a multiplication, by further arguments.
    #[inline]
    pub fn has_reciprocal(&self, value: &Value) -> bool {
        value.is_divisor && self.request.is_shared() && self.known_value(value) != Known::Exactly
    }

    #[inline]
    fn known_value(&self, value: &Value) -> Known {
        match value.binding {
            Binding::Define => Known::Exactly,
            Binding::Arg => NOTHING,
            _ if !self.request.recorded => NOTHING,
            _ if self.request.exact || (value.is_divisor && value.value <= 0) => Known::Exactly,
            Binding::Fact => Known::Exactly,
            Binding::Stride if matches!(value.value, 0 | 1) => Known::Exactly,
            Binding::Stride if self.minds_alignment() => self.in_vectors(value.value),
            Binding::Size if self.minds_whole_vectors() => self.in_vectors(value.value),
            Binding::Stride | Binding::Size | Binding::Param => NOTHING,
        }
    }

    /// That a number is whole vectors, of the greatest width in use for which it is.
    fn in_vectors(&self, number: i32) -> Known {
        let dividing = |&width: &u8| self.widths & width != 0 && number % i32::from(width) == 0;
        Known::MultipleOf([16, 8, 4, 2].into_iter().find(dividing).unwrap_or(1))
    }

    /// A CPU loads vectors from any address.
    fn minds_alignment(&self) -> bool {
        self.request.is_exact() || (self.request.recorded && !is_vector_cpu(self.request.properties))
    }

    /// Half of a network's sizes are no multiple of 16, and a CPU with so many lanes has masks for the rest.
    fn minds_whole_vectors(&self) -> bool {
        !is_vector_cpu(self.request.properties) || self.request.properties.vector_width < 16
    }

    #[inline]
    fn known_offset(&self, view: &View) -> Known {
        match self.minds_alignment() && view.is_aligned() {
            true => Known::MultipleOf(16 / view.dtype.align_bytes() as u8),
            false => NOTHING,
        }
    }

    #[inline]
    fn known_stride(&self, view: &View, slot: usize) -> Known {
        if !self.request.is_shared() {
            return if self.request.recorded { Known::Exactly } else { NOTHING };
        }
        // Such as a bias, which a loop over the other slots need load only once.
        let is_row = view.number.is_some() && view.strides[1..view.slots].iter().all(|&stride| stride == 0);
        match view.strides[slot] {
            0 if slot == 0 || slot >= self.varying_slots || is_row => Known::Exactly,
            1 if slot <= 1 => Known::Exactly,
            _ if self.has_aligned_strides(view) => Known::MultipleOf(self.alignment(view)),
            _ => NOTHING,
        }
    }

    /// The elements to which a view's widest vectors are aligned, if they are.
    fn alignment(&self, view: &View) -> u8 {
        (1 << self.widths.max(1).ilog2()).min(16 / view.dtype.align_bytes() as u8)
    }

    /// Whether the program knows that no step spoils a view's alignment, but one along its vectors.
    fn has_aligned_strides(&self, view: &View) -> bool {
        let (strides, alignment) = (&view.strides[..view.slots], i32::from(self.alignment(view)));
        let along = strides.iter().take(2).position(|&stride| stride == 1);
        self.minds_alignment()
            && view.memory.is_some()
            && strides.iter().enumerate().all(|(slot, stride)| Some(slot) == along || stride % alignment == 0)
    }

    /// Whether it knows that of the view's offset too.
    pub fn is_known_aligned(&self, view: &View) -> bool {
        view.is_aligned() && self.has_aligned_strides(view)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_reciprocal_gives_the_quotient_beside_every_multiple() {
        const MOST: u32 = i32::MAX as u32;
        let mut random = fastrand::Rng::with_seed(1);
        let powers = (1..31).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]);
        for divisor in (1..2000).chain(powers).chain([MOST]) {
            let (multiplier, shift) = super::reciprocal(divisor);
            for multiple in [1, random.u32(1..=MOST / divisor), MOST / divisor].map(|times| times * divisor) {
                for number in [0, multiple - 1, multiple, MOST] {
                    let high = (u64::from(2 * number) * u64::from(multiplier)) >> 32;
                    assert_eq!(high >> shift, u64::from(number / divisor), "{number} / {divisor}");
                }
            }
        }
    }
}
