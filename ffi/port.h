/**
 * Reports a bug in the library, or a defmt frame that begins inside another; no input is known to
 * reach it. It should not return: reset or halt.
 */
void tensor_port_panic(void);

/**
 * With defmt only: a frame begins. If threads or interrupts use other contexts, lock them out here.
 * The three log hooks must not call the library: a frame inside a frame ends in tensor_port_panic().
 */
void tensor_port_log_begin(void);

/** With defmt only: the next bytes of the frame, for a UART, RTT or any other sink. */
void tensor_port_log_write(const uint8_t *bytes, size_t size_bytes);

/** With defmt only: the frame is whole. Undo tensor_port_log_begin(). */
void tensor_port_log_end(void);
