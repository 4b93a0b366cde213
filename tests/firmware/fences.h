/* Yards of memory between fences that fault when they are touched. The Cortex-M0 has no unit for that, so there they do
 * not. */
#ifndef FENCES_H
#define FENCES_H

#include <stdint.h>

enum { YARDS = 3, FENCE_BYTES = 4096, YARD_BYTES = 15 * FENCE_BYTES };

static _Alignas(FENCE_BYTES) struct {
    uint8_t fence[FENCE_BYTES], bytes[YARD_BYTES];
} yards[YARDS + 1];

static void raise_fences(void) {
#if defined(__riscv)
    /* Locked entries of the PMP, without permissions, each for a power of two. */
#define PMP_ADDRESS(i) "r"(((uintptr_t)yards[i].fence + FENCE_BYTES / 2 - 1) >> 2)
    __asm__ volatile(".option push\n.option arch, +zicsr\n"
                     "csrw pmpaddr0, %0\ncsrw pmpaddr1, %1\ncsrw pmpaddr2, %2\ncsrw pmpaddr3, %3\n"
                     "csrw pmpcfg0, %4\n.option pop" ::PMP_ADDRESS(0),
                     PMP_ADDRESS(1), PMP_ADDRESS(2), PMP_ADDRESS(3), "r"(0x98989898)
                     : "memory");
#elif __ARM_ARCH >= 7
    enum { CONTROL, NUMBER, BASE, SIZE_OR_LIMIT };
    volatile uint32_t *mpu = (volatile uint32_t *)0xE000ED94;
    for (uint32_t region = 0; region < 2 * (YARDS + 1); region++) {
        /* Armv7's regions can allow nothing. Armv8's cannot, but fault where two overlap. */
        uintptr_t fence = (uintptr_t)yards[region / 2].fence;
        mpu[NUMBER] = region, mpu[BASE] = fence;
        mpu[SIZE_OR_LIMIT] = (__ARM_ARCH == 7 ? (__builtin_ctz(FENCE_BYTES) - 1) << 1 : fence + FENCE_BYTES - 32) | 1;
    }
    mpu[CONTROL] = 5; /* on, and other memory is as before */
    __asm__ volatile("dsb\nisb" ::: "memory");
#endif
}

#endif
