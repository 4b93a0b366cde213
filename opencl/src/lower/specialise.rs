//! Specialised variants of eager entry points, compiled for a common case such as dense and aligned rows.
//!
//! The variant overwrites some arguments with what they are known to be, and the compiler drops every
//! other path and the registers that those need. It is in the same program, so no shape builds.

use super::kernel::{Binding, Kernel};
use super::words::Word;
use core::fmt::{self, Formatter};

/// Something that holds for a kernel's parameters in the common case.
pub(super) enum Fact {
    /// The parameter has this value.
    Is(&'static str, i32),
    /// The parameter is a multiple of the kernel's greatest width.
    Whole(&'static str),
    /// In the views of this name, every vector is aligned, and slot 0 has this stride if one is given.
    Aligned(&'static str, Option<i32>),
    /// The views of this name do not move along slot 0.
    Broadcast(&'static str),
}

/// An entry point, its specialised variant, and what that takes for granted.
pub(super) struct Specialisation {
    pub entry: &'static str,
    pub specialised: &'static str,
    pub facts: &'static [Fact],
}

impl Specialisation {
    /// Calls `each` with every argument that a fact is about, its value, a mask and some bits. The
    /// fact holds if the value is `value & mask | bits`.
    fn each_known(&self, kernel: &Kernel<'_>, mut each: impl FnMut(Word<'_>, i32, i32, i32)) {
        let width = 1 << kernel.widths.max(1).ilog2();
        for fact in self.facts {
            let (name, mask, bits) = match *fact {
                Fact::Is(name, value) | Fact::Aligned(name, Some(value)) => (name, 0, value),
                Fact::Broadcast(name) => (name, 0, 0),
                Fact::Whole(name) | Fact::Aligned(name, None) => (name, -width, 0),
            };
            for value in
                kernel.values.iter().filter(|value| value.binding != Binding::Define && value.name == name)
            {
                each(Word::Value(name), value.value, mask, bits);
            }
            for view in kernel.views.iter().filter(|view| view.name == name && view.memory.is_some()) {
                let whole = -width.min(16 / view.dtype.align_bytes() as i32);
                each(Word::Stride(view, 0), view.strides[0], if mask == 0 { 0 } else { whole }, bits);
                if matches!(fact, Fact::Aligned(..)) && !view.dtype.is_block() {
                    each(Word::Offset(view), view.offset as i32, whole, 0);
                    (1..view.slots)
                        .for_each(|slot| each(Word::Stride(view, slot), view.strides[slot], whole, 0));
                }
            }
        }
    }

    pub fn holds(&self, kernel: &Kernel<'_>) -> bool {
        let mut all = true;
        self.each_known(kernel, |_, value, mask, bits| all &= value & mask | bits == value);
        all
    }

    /// Writes the function `specialise`, which returns its arguments with the facts made plain.
    pub fn write(&self, f: &mut Formatter<'_>, kernel: &Kernel<'_>) -> fmt::Result {
        let mut result = f.write_str("INLINE Args specialise(Args args) {\n");
        self.each_known(kernel, |name, _, mask, bits| {
            result = result.and_then(|()| writeln!(f, "    {name} = {name} & {mask} | {bits};"));
        });
        result.and_then(|()| f.write_str("    return args;\n}\n"))
    }
}
