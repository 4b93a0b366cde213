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
    use core::sync::atomic::{AtomicBool, Ordering, compiler_fence};

    unsafe extern "C" {
        safe fn tensor_port_log_begin();
        fn tensor_port_log_write(bytes: *const u8, size_bytes: usize);
        safe fn tensor_port_log_end();
    }

    /// Whether a frame is being written. The hooks keep out other threads and interrupts, but not a
    /// hook's own call of the library.
    static IN_FRAME: AtomicBool = AtomicBool::new(false);

    /// Belongs to whoever set `IN_FRAME`.
    static mut ENCODER: defmt::Encoder = defmt::Encoder::new();

    /// # Safety
    /// The caller set `IN_FRAME`.
    unsafe fn encoder() -> &'static mut defmt::Encoder {
        let encoder = &raw mut ENCODER;
        // SAFETY: the caller's promise; nobody else gets past `acquire` meanwhile.
        unsafe { &mut *encoder }
    }

    fn sink(bytes: &[u8]) {
        // SAFETY: it is a slice's address and length.
        unsafe { tensor_port_log_write(bytes.as_ptr(), bytes.len()) }
    }

    #[defmt::global_logger]
    struct Logger;

    // SAFETY: the hooks and `IN_FRAME` make a frame exclusive, and
    // defmt calls `write` and `release` only within one.
    unsafe impl defmt::Logger for Logger {
        fn acquire() {
            tensor_port_log_begin();
            // The Cortex-M0 has no swap. An interrupt between the load and the store ends its frame
            // before we begin ours, as long as no access of the encoder moves above the store.
            assert!(!IN_FRAME.load(Ordering::Acquire), "a defmt frame began inside another");
            IN_FRAME.store(true, Ordering::Relaxed);
            compiler_fence(Ordering::SeqCst);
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
            IN_FRAME.store(false, Ordering::Release);
            tensor_port_log_end();
        }

        // Every byte has gone to the write hook already.
        unsafe fn flush() {}
    }

    // The default timestamp is found by its symbol, which sealing hides.
    defmt::timestamp!("");
};
