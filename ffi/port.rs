//! Port hooks.
//!
//! Firmware defines these functions, which are all that a bare-metal archive leaves undefined.
//! A hosted library uses none of them.
//!
//! An interrupt handler may call the functions that take no context, and any function on a context
//! of its own. On a context that the interrupted code is in, it gets ::TENSOR_ERROR_BUSY.

#[cfg(not(feature = "hosted"))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn tensor_port_panic();
    }
    loop {
        tensor_port_panic();
    }
}

#[cfg(feature = "defmt")]
const _: () = {
    unsafe extern "C" {
        safe fn tensor_port_log_begin();
        fn tensor_port_log_write(bytes: *const u8, size_bytes: usize);
        safe fn tensor_port_log_end();
    }

    /// Belongs to whoever is between the begin and end hooks.
    static mut ENCODER: defmt::Encoder = defmt::Encoder::new();

    /// # Safety
    /// The caller is between the begin and end hooks.
    unsafe fn encoder() -> &'static mut defmt::Encoder {
        let encoder = &raw mut ENCODER;
        // SAFETY: the hooks keep everyone else out.
        unsafe { &mut *encoder }
    }

    fn sink(bytes: &[u8]) {
        // SAFETY: it is a slice's address and length.
        unsafe { tensor_port_log_write(bytes.as_ptr(), bytes.len()) }
    }

    #[defmt::global_logger]
    struct Logger;

    // SAFETY: the hooks make a frame exclusive, and defmt calls `write` and `release` only within one.
    unsafe impl defmt::Logger for Logger {
        fn acquire() {
            tensor_port_log_begin();
            // SAFETY: the frame has just begun.
            unsafe { encoder() }.start_frame(sink);
        }

        unsafe fn write(bytes: &[u8]) {
            // SAFETY: defmt has acquired the logger.
            unsafe { encoder() }.write(bytes, sink);
        }

        unsafe fn release() {
            // SAFETY: defmt has acquired the logger.
            unsafe { encoder() }.end_frame(sink);
            tensor_port_log_end();
        }

        unsafe fn flush() {}
    }

    // The default timestamp is found by its symbol, which sealing hides.
    defmt::timestamp!("");
};
