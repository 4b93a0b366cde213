//! The copies and fills that the compiler calls on bare-metal Arm. Rust's own take 3 KB of flash to
//! speed up unaligned data; these move aligned data by words, and the rest by bytes.
//!
//! Their accesses are volatile, or the compiler would turn each loop into a call of itself.

use core::mem::MaybeUninit;

type Byte = MaybeUninit<u8>;
type Word = MaybeUninit<u32>;

/// Defines a function under each of the names that Arm's run-time ABI gives it, one for each alignment.
macro_rules! entries {
    ($($name:ident)* = $parameters:tt { $body:expr }) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "aapcs" fn $name $parameters {
            // SAFETY: the compiler passes valid memory.
            unsafe { $body }
        }
    )*};
}

entries!(__aeabi_memcpy __aeabi_memcpy4 __aeabi_memcpy8 = (to: *mut Byte, from: *const Byte, size_bytes: usize) {
    copy_upward(to, from, size_bytes)
});

entries!(__aeabi_memmove __aeabi_memmove4 __aeabi_memmove8 = (to: *mut Byte, from: *const Byte, size_bytes: usize) {
    copy_either_way(to, from, size_bytes)
});

entries!(__aeabi_memset __aeabi_memset4 __aeabi_memset8 = (to: *mut u8, size_bytes: usize, value: i32) {
    fill(to, size_bytes, value as u8)
});

entries!(__aeabi_memclr __aeabi_memclr4 __aeabi_memclr8 = (to: *mut u8, size_bytes: usize) {
    fill(to, size_bytes, 0)
});

#[inline(never)]
unsafe fn copy_upward(mut to: *mut Byte, mut from: *const Byte, size_bytes: usize) {
    // SAFETY: both hold that many bytes, and words are aligned.
    unsafe {
        let end = from.add(size_bytes);
        if (to.addr() | from.addr()).is_multiple_of(4) {
            while from != end.sub(size_bytes % 4) {
                to.cast::<Word>().write_volatile(from.cast::<Word>().read_volatile());
                (to, from) = (to.add(4), from.add(4));
            }
        }
        while from != end {
            to.write_volatile(from.read_volatile());
            (to, from) = (to.add(1), from.add(1));
        }
    }
}

#[inline(never)]
unsafe fn copy_either_way(to: *mut Byte, from: *const Byte, size_bytes: usize) {
    // SAFETY: both hold that many bytes, and no byte is overwritten before it is read.
    unsafe {
        if to.addr().wrapping_sub(from.addr()) >= size_bytes {
            return copy_upward(to, from, size_bytes);
        }
        (0..size_bytes).rev().for_each(|at| to.add(at).write_volatile(from.add(at).read_volatile()));
    }
}

#[inline(never)]
unsafe fn fill(to: *mut u8, size_bytes: usize, value: u8) {
    let words = if to.addr().is_multiple_of(4) { size_bytes / 4 } else { 0 };
    // SAFETY: it holds that many bytes, and words are aligned.
    unsafe {
        (0..words).for_each(|at| to.cast::<u32>().add(at).write_volatile(u32::from_ne_bytes([value; 4])));
        (4 * words..size_bytes).for_each(|at| to.add(at).write_volatile(value));
    }
}
