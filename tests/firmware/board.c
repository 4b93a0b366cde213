/* The board itself: its count of instructions, and the room in its flash and RAM. */
#include <stdbool.h>

#include "board/board.h"

#define MIB (1u << 20)

static const uint8_t weights[3 * MIB] __attribute__((section(".files"))) = {[3 * MIB - 1] = 7};
static volatile uint8_t arena[3 * MIB];

/* Counts a loop of 1,000 instructions, with the few around it. */
static __attribute__((noinline)) uint64_t count_rounds(uint32_t rounds) {
    uint64_t start = board_instructions();
#ifdef __riscv
    __asm__ volatile("1: .rept 998\nnop\n.endr\naddi %0, %0, -1\nbnez %0, 1b" : "+r"(rounds));
#else
    __asm__ volatile(".syntax unified\n1: .rept 997\nnop\n.endr\nsubs %0, #1\nbeq 2f\nb 1b\n2:" : "+l"(rounds) : : "cc");
#endif
    return board_instructions() - start;
}

static void expect(bool holds, const char *what) {
    if (holds) return;
    board_print(what);
    board_exit(1);
}

int main(void) {
    arena[sizeof arena - 1] = ((const volatile uint8_t *)weights)[sizeof weights - 1];
    expect(arena[sizeof arena - 1] == 7, "the ends of flash and RAM are missing\n");

    board_instructions();
    uint64_t once = count_rounds(1);
    expect(once - 1000 < 200, "a short count is wrong\n");
    /* Long enough for every 32-bit counter to wrap. */
    expect(count_rounds(5000001) - once - 5000000000 + 2 <= 4, "a long count is wrong\n");
    return 0;
}
