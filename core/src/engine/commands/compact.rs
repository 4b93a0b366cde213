//! The compact form of shapes and operands: numbers of variable length, seven bits to a byte.

use crate::command::{Access, Operand};
use crate::{DType, Layout, Shape};

/// The bits of an operand's flags, above its rank and its [`Access`].
const ACCESS_SHIFT: u32 = 3;
const CONSTANT: usize = 1 << 5;
/// The strides follow from the shape, and are left out.
const ROW_MAJOR: usize = 1 << 6;

/// Hands bytes to a function, which counts them or keeps them.
pub struct Writer<'a>(pub &'a mut dyn FnMut(u8));

impl Writer<'_> {
    fn number(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.0(value as u8 | 0x80);
            value >>= 7;
        }
        self.0(value as u8);
    }

    /// The sign goes into the lowest bit, so that small values of either sign are short.
    fn signed(&mut self, value: isize) {
        self.number(((value << 1) ^ (value >> (isize::BITS - 1))) as usize);
    }

    pub fn shape(&mut self, shape: &[usize]) {
        self.number(shape.len());
        shape.iter().for_each(|&size| self.number(size));
    }

    pub fn operand(&mut self, operand: &Operand) {
        let layout = &operand.layout;
        let mut dense = *layout;
        dense.set_row_major_strides();
        let row_major = dense == *layout;
        let flag = |bit, set| if set { bit } else { 0 };
        let flags = flag(CONSTANT, operand.constant) | flag(ROW_MAJOR, row_major);
        self.number(layout.rank() | (operand.access as usize) << ACCESS_SHIFT | flags);
        self.number(layout.dtype as usize);
        // The highest bit marks the arena, and all bits mark no storage. Both end up short.
        self.signed(operand.storage.rotate_left(1) as i32 as isize);
        self.number(layout.offset_bytes);
        for (size, stride) in layout.axes() {
            self.number(size);
            if !row_major {
                self.signed(stride);
            }
        }
    }
}

/// Reads what a [`Writer`] wrote, in the same order.
#[derive(Clone)]
pub struct Reader<'a>(pub core::slice::Iter<'a, u8>);

impl Reader<'_> {
    #[inline]
    fn number(&mut self) -> usize {
        let (mut value, mut shift) = (0, 0);
        for &byte in &mut self.0 {
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
            shift += 7;
        }
        value
    }

    fn signed(&mut self) -> isize {
        let value = self.number();
        (value >> 1) as isize ^ -(value as isize & 1)
    }

    #[inline]
    pub fn shape(&mut self) -> Shape {
        let rank = self.number();
        Shape::from_fn(rank, || self.number())
    }

    #[inline(always)]
    pub fn operand(&mut self) -> Operand {
        let flags = self.number();
        let dtype = DType::from_code(self.number() as u32).unwrap_or(DType::U8);
        let storage = (self.signed() as u32).rotate_right(1);
        let mut layout = Layout::scalar(dtype, self.number());
        for _ in 0..flags % (1 << ACCESS_SHIFT) {
            let size = self.number();
            layout.push(size, if flags & ROW_MAJOR == 0 { self.signed() } else { 0 });
        }
        if flags & ROW_MAJOR != 0 {
            layout.set_row_major_strides();
        }
        let access = match flags >> ACCESS_SHIFT & 3 {
            1 => Access::Read,
            2 => Access::Write,
            _ => Access::ReadWrite,
        };
        Operand { layout, access, constant: flags & CONSTANT != 0, storage }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MAX_RANK;
    use proptest::prelude::*;
    use std::vec::Vec;

    fn any_width() -> impl Strategy<Value = usize> {
        (any::<usize>(), 0..usize::BITS).prop_map(|(value, shift)| value >> shift)
    }

    fn any_operand() -> impl Strategy<Value = Operand> {
        let axes = prop::collection::vec((any_width(), any_width(), any::<bool>()), 0..=MAX_RANK);
        let dtype = (0..32u32).prop_filter_map("a type", DType::from_code);
        let access = prop::sample::select(&[Access::Read, Access::Write, Access::ReadWrite][..]);
        let storage = prop_oneof![any::<u32>(), 0..9u32, Just(Operand::ARENA), Just(Operand::NO_STORAGE)];
        (axes, dtype, any_width(), access, storage, any::<[bool; 2]>()).prop_map(
            |(axes, dtype, offset_bytes, access, storage, [constant, row_major])| {
                let mut layout = Layout::scalar(dtype, offset_bytes);
                for (size, stride, negative) in axes {
                    layout.push(size, if negative { !stride } else { stride } as isize);
                }
                if row_major {
                    layout.set_row_major_strides();
                }
                Operand { layout, access, constant, storage }
            },
        )
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_written_is_read_again(operands in prop::collection::vec(any_operand(), 1..4)) {
            let mut bytes = Vec::new();
            let mut writer = Writer(&mut |byte| bytes.push(byte));
            writer.shape(operands[0].layout.shape());
            operands.iter().for_each(|operand| writer.operand(operand));
            let mut reader = Reader(bytes.iter());
            prop_assert_eq!(&*reader.shape(), operands[0].layout.shape());
            for operand in operands {
                prop_assert_eq!(reader.operand(), operand);
            }
            prop_assert_eq!(reader.0.len(), 0);
        }
    }
}
