//! The floating-point mode that the host computes in: IEEE 754's default, whatever the thread's own.
//!
//! The kernels, and the compiler's view of them, rest on rounding to nearest, on subnormals, and on
//! exceptions that do not trap. A firmware owns its processor, and its mode is left alone.

#![allow(unsafe_code)]

use core::marker::PhantomData;

cfg_select! {
    all(target_arch = "x86_64", not(target_os = "none")) => {
        /// MXCSR, but for its flags.
        mod register {
            use core::arch::asm;
            pub type Bits = u32;
            pub const MODE: Bits = 0xffc0;
            pub const DEFAULT: Bits = 0x1f80;

            #[inline(always)]
            pub fn read() -> Bits {
                let mut bits = core::mem::MaybeUninit::<Bits>::uninit();
                // SAFETY: it stores four bytes there.
                unsafe {
                    asm!("stmxcsr [{}]", in(reg) bits.as_mut_ptr(), options(nostack, preserves_flags));
                    bits.assume_init()
                }
            }

            pub unsafe fn write(bits: Bits) {
                // SAFETY: the caller's promise.
                unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) }
            }
        }
    }
    all(any(target_arch = "aarch64", all(target_arch = "arm", target_abi = "eabihf")), not(target_os = "none")) => {
        /// FPCR, or the same fields of FPSCR: the half format, default NaN, flushing, rounding and traps.
        mod register {
            use core::arch::asm;
            pub type Bits = usize;
            pub const MODE: Bits = if cfg!(target_arch = "arm") { 0x07c8_9f00 } else { 0x07c8_9f07 };
            pub const DEFAULT: Bits = 0;

            #[inline(always)]
            pub fn read() -> Bits {
                let bits;
                // SAFETY: reading it has no effect.
                unsafe {
                    #[cfg(target_arch = "aarch64")]
                    asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags));
                    #[cfg(target_arch = "arm")]
                    asm!("vmrs {}, fpscr", out(reg) bits, options(nostack, preserves_flags));
                }
                bits
            }

            pub unsafe fn write(bits: Bits) {
                // SAFETY: the caller's promise.
                unsafe {
                    #[cfg(target_arch = "aarch64")]
                    asm!("msr fpcr, {}", in(reg) bits, options(nostack));
                    #[cfg(target_arch = "arm")]
                    asm!("vmsr fpscr, {}", in(reg) bits, options(nostack));
                }
            }
        }
    }
    _ => {
        /// No mode to keep.
        mod register {
            pub type Bits = u8;
            pub const MODE: Bits = 0;
            pub const DEFAULT: Bits = 0;

            #[inline(always)]
            pub fn read() -> Bits {
                DEFAULT
            }

            pub unsafe fn write(_: Bits) {}
        }
    }
}

use register::{Bits, DEFAULT, MODE};

/// Keeps its thread in the default mode, until it is dropped.
pub struct DefaultFloatMode {
    /// The register as it was found, on a processor that has one.
    found: [Bits; (MODE != 0) as usize],
    thread: PhantomData<*const ()>,
}

impl DefaultFloatMode {
    /// Sets the default mode, unless the thread is in it.
    #[inline(always)]
    pub fn enter() -> Self {
        let mode = Self { found: [register::read(); _], thread: PhantomData };
        if let Some(found) = mode.unusual() {
            set(found & !MODE | DEFAULT);
        }
        mode
    }

    #[inline(always)]
    #[allow(clippy::bad_bit_mask, reason = "the mask is empty where there is no register")]
    fn unusual(&self) -> Option<Bits> {
        if let [found] = self.found[..] { (found & MODE != DEFAULT).then_some(found) } else { None }
    }
}

impl Drop for DefaultFloatMode {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(found) = self.unusual() {
            set(found);
        }
    }
}

#[cold]
#[inline(never)]
fn set(bits: Bits) {
    // SAFETY: the bits are the mode that Rust assumes, or the one that this thread came in with.
    unsafe { register::write(bits) }
}
