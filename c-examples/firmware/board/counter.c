/* Counts instructions under QEMU's -icount, with no interrupt. */
#include "board.h"

#ifdef __riscv
#define READ_CSR(name, value) __asm__ volatile(".option push\n.option arch, +zicsr\ncsrr %0, " name "\n.option pop" : "=r"(value))

uint64_t board_instructions(void) {
    uint32_t high, low, high_after;
    do {
        READ_CSR("minstreth", high);
        READ_CSR("minstret", low);
        READ_CSR("minstreth", high_after);
    } while (high != high_after);
    return (uint64_t)high << 32 | low;
}
#else
/* Each instruction takes 128 ns. A fast timer tells them apart, and a slow one how often the fast one has wrapped. */
static uint64_t from_timers(uint32_t fast, uint32_t slow, uint32_t fast_per_slow, uint32_t half_ns_per_fast) {
    uint64_t roughly = (uint64_t)slow * fast_per_slow;
    uint64_t ticks = roughly + (uint64_t)(int64_t)(int32_t)(fast - (uint32_t)roughly);
    return (ticks * half_ns_per_fast + 128) / 256;
}

#ifdef __ARM_ARCH_6M__
/* One of the nRF51's timers, at 16 MHz >> prescaler. The first reading starts it. */
static uint32_t read_timer(uintptr_t address, uint32_t prescaler) {
    enum { START = 0, CAPTURE = 0x40 / 4, BITMODE = 0x508 / 4, PRESCALER = 0x510 / 4, CAPTURED = 0x540 / 4, BITS_32 = 3 };
    volatile uint32_t *timer = (volatile uint32_t *)address;
    if (timer[BITMODE] != BITS_32) timer[BITMODE] = BITS_32, timer[PRESCALER] = prescaler, timer[START] = 1;
    timer[CAPTURE] = 1;
    return timer[CAPTURED];
}

uint64_t board_instructions(void) { return from_timers(read_timer(0x40008000, 0), read_timer(0x40009000, 9), 512, 125); }
#else
/* The MPS2 and MPS3 have both timers among their FPGA's registers. */
static uint64_t from_fpga(uintptr_t address, uint32_t megahertz) {
    enum { CLOCK_100_HZ = 0x14 / 4, COUNTER = 0x18 / 4 };
    volatile uint32_t *fpga = (volatile uint32_t *)address;
    return from_timers(fpga[COUNTER], fpga[CLOCK_100_HZ], megahertz * 10000, 2000 / megahertz);
}

uint64_t board_instructions(void) {
#ifdef __ARM_ARCH_8M_MAIN__
    enum { CORTEX_M33 = 0xd21 };
    uint32_t part = *(volatile uint32_t *)0xE000ED00 >> 4 & 0xfff; /* CPUID */
    return from_fpga(part == CORTEX_M33 ? 0x40302000 : 0x49302000, 20);
#else
    return from_fpga(0x40028000, 25);
#endif
}
#endif
#endif
