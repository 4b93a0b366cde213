//! Loop nests over addresses. An address or a stride is a `usize` that wraps, so a negative stride is a large one.

use crate::Layout;
use crate::host::grid::stride;
use crate::host::job::Job;
use crate::simd::unrolled;

/// One loop: how often it runs, and how far it moves each of `N` operands.
#[derive(Clone, Copy)]
pub(super) struct Axis<const N: usize> {
    pub len: usize,
    pub strides: [usize; N],
}

impl<const N: usize> Axis<N> {
    /// Moves the first `N` addresses `steps` along.
    #[inline(never)]
    pub fn advance<const ALL: usize>(&self, addresses: &mut [usize; ALL], steps: usize) {
        unrolled!(k < N => { addresses[k] = moved(addresses[k], self.strides[k], steps) });
    }
}

#[inline(always)]
pub(super) fn moved(address: usize, stride: usize, steps: usize) -> usize {
    address.wrapping_add(stride.wrapping_mul(steps))
}

#[inline(always)]
pub(super) fn pointer<T>(address: usize) -> *mut T {
    core::ptr::with_exposed_provenance_mut(address)
}

/// The address of an operand's first element.
#[inline(never)]
pub(super) fn address(job: &Job<'_>, operand: usize) -> usize {
    job.base(operand).expose_provenance()
}

/// The stride of an axis in bytes, or in elements for a block type.
#[inline(never)]
pub(super) fn pitch(layout: &Layout, axis: usize) -> usize {
    let unit = if layout.dtype.is_block() { 1 } else { layout.dtype.size_bytes() };
    (stride(layout, axis) as usize).wrapping_mul(unit)
}

/// The next address, by one addition. Left alone, the compiler gives each address of an unrolled loop a variable of
/// its own, and a small core runs out of registers.
#[inline(always)]
pub(super) fn step(address: usize, stride: usize) -> usize {
    #[allow(unused_mut, reason = "only some targets have the barrier")]
    let mut next = address.wrapping_add(stride);
    #[cfg(any(target_arch = "arm", target_arch = "riscv32"))]
    // SAFETY: it has no instructions.
    unsafe {
        core::arch::asm!("/* {} */", inout(reg) next, options(pure, nomem, nostack, preserves_flags));
    }
    next
}

/// Reads a value where it is needed. The compiler would read it before the loops, and keep a copy on the stack.
#[inline(always)]
pub(super) fn fresh<T: Copy>(value: &T) -> T {
    // SAFETY: it is a reference.
    unsafe { core::ptr::read_volatile(value) }
}

/// Gives a kernel a section of its own name. To save flash, the compiler makes subroutines of instructions that recur,
/// even in an inner loop, but not in such a function.
macro_rules! hot {
    ($name:ident, $function:item) => {
        #[cfg_attr(target_os = "none", unsafe(link_section = concat!(".text.direct.", stringify!($name))))]
        #[inline(never)]
        $function
    };
}
pub(super) use hot;
