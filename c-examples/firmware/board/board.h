/* The little that a program needs from QEMU's boards. There is no C library. */
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>
#include <stdint.h>

/* These write to the emulator's standard output. */
void board_write(const void *bytes, size_t size_bytes);
void board_print(const char *text);
void board_print_number(uint32_t number);

/* The instructions run so far; take the difference of two calls, which includes a few dozen of their own.
 * QEMU needs `-icount shift=7` for Arm, and `-icount shift=0` for RISC-V. */
uint64_t board_instructions(void);

/* Ends the emulator with this exit code, as returning from main does. */
_Noreturn void board_exit(int code);

/* The lowest word of the stack; from the linker script. */
extern uint32_t board_stack_limit[];

/* board.c has these, since the compiler may call them. The archive has its own. */
void *memcpy(void *to, const void *from, size_t size_bytes);
void *memset(void *to, int value, size_t size_bytes);
int memcmp(const void *a, const void *b, size_t size_bytes);

#endif
