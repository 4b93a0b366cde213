//! The copies and fills that the compiler calls on bare-metal Arm. Rust's own take 3 KB of flash to
//! speed up unaligned data; these move aligned data by several words at a time, and the rest by bytes.
//!
//! Accesses in Rust are volatile, or the compiler would turn each loop into a call of itself. The assembly
//! keeps to the Cortex-M0's instructions.

use core::arch::naked_asm;
use core::mem::MaybeUninit;

type Byte = MaybeUninit<u8>;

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

entries!(__aeabi_memcpy4 __aeabi_memcpy8 = (to: *mut Byte, from: *const Byte, size_bytes: usize) {
    __aeabi_memcpy(to, from, size_bytes)
});

entries!(__aeabi_memmove __aeabi_memmove4 __aeabi_memmove8 = (to: *mut Byte, from: *const Byte, size_bytes: usize) {
    copy_either_way(to, from, size_bytes)
});

entries!(__aeabi_memset = (to: *mut u8, size_bytes: usize, value: i32) { fill(to, size_bytes, value as u8) });

entries!(__aeabi_memset4 __aeabi_memset8 = (to: *mut u8, size_bytes: usize, value: i32) {
    fill_aligned(to, size_bytes, u32::from_ne_bytes([value as u8; 4]))
});

entries!(__aeabi_memclr = (to: *mut u8, size_bytes: usize) { fill(to, size_bytes, 0) });

entries!(__aeabi_memclr4 __aeabi_memclr8 = (to: *mut u8, size_bytes: usize) { fill_aligned(to, size_bytes, 0) });

/// Copies upward. After the loop for aligned data, each of the low four bits of the size asks for one more move.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "aapcs" fn __aeabi_memcpy(to: *mut Byte, from: *const Byte, size_bytes: usize) {
    naked_asm!(
        "push {{r4-r6, lr}}",
        "23: movs r3, r0",
        "orrs r3, r1",
        "lsls r3, r3, #30",
        "bne 24f",
        "subs r2, #16",
        "blo 3f",
        "2: ldmia r1!, {{r3-r6}}",
        "stmia r0!, {{r3-r6}}",
        "subs r2, #16",
        "bhs 2b",
        "3: lsls r2, r2, #29",
        "bcc 4f",
        "ldmia r1!, {{r3, r4}}",
        "stmia r0!, {{r3, r4}}",
        "4: bne 5f",
        "pop {{r4-r6, pc}}",
        "5: bpl 6f",
        "ldmia r1!, {{r3}}",
        "stmia r0!, {{r3}}",
        "6: lsls r2, r2, #2",
        "bcc 7f",
        "ldrh r3, [r1]",
        "strh r3, [r0]",
        "adds r0, #2",
        "adds r1, #2",
        "7: lsrs r2, r2, #31",
        "9: movs r4, #0",
        "b 22f",
        "8: ldrb r3, [r1, r4]",
        "strb r3, [r0, r4]",
        "adds r4, #1",
        "22: cmp r4, r2",
        "bne 8b",
        "pop {{r4-r6, pc}}",
        // If both are misaligned alike, a few bytes put that right.
        "24: subs r3, r0, r1",
        "lsls r3, r3, #30",
        "bne 9b",
        "cmp r2, #4",
        "blo 9b",
        "ldrb r3, [r1]",
        "strb r3, [r0]",
        "adds r0, #1",
        "adds r1, #1",
        "subs r2, #1",
        "b 23b",
    )
}

/// Fills with a word whose bytes are alike, in the same way.
#[unsafe(naked)]
unsafe extern "aapcs" fn fill_aligned(to: *mut u8, size_bytes: usize, word: u32) {
    naked_asm!(
        "movs r3, r2",
        "subs r1, #16",
        "blo 3f",
        "2: stmia r0!, {{r2, r3}}",
        "stmia r0!, {{r2, r3}}",
        "subs r1, #16",
        "bhs 2b",
        "3: lsls r1, r1, #29",
        "bcc 4f",
        "stmia r0!, {{r2, r3}}",
        "4: bne 5f",
        "bx lr",
        "5: bpl 6f",
        "stmia r0!, {{r2}}",
        "6: lsls r1, r1, #2",
        "bcc 7f",
        "strh r2, [r0]",
        "adds r0, #2",
        "7: cmp r1, #0",
        "beq 8f",
        "strb r2, [r0]",
        "8: bx lr",
    )
}

#[inline(never)]
unsafe fn copy_either_way(to: *mut Byte, from: *const Byte, size_bytes: usize) {
    // SAFETY: both hold that many bytes, and no byte is overwritten before it is read.
    unsafe {
        if to.addr().wrapping_sub(from.addr()) >= size_bytes {
            return __aeabi_memcpy(to, from, size_bytes);
        }
        (0..size_bytes).rev().for_each(|at| to.add(at).write_volatile(from.add(at).read_volatile()));
    }
}

#[inline(never)]
unsafe fn fill(to: *mut u8, size_bytes: usize, value: u8) {
    // SAFETY: it holds that many bytes.
    unsafe {
        if to.addr().is_multiple_of(4) {
            return fill_aligned(to, size_bytes, u32::from_ne_bytes([value; 4]));
        }
        (0..size_bytes).for_each(|at| to.add(at).write_volatile(value));
    }
}
