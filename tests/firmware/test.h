/* What the firmware tests share: a context, checks, and the measuring of stack by painting. */
#ifndef TEST_H
#define TEST_H

#include "board/board.h"
#include "tensor.h"

static tensor_context *cx;

static inline void check(bool holds, uint32_t line) {
    if (holds) return;
    board_print("the check failed on line ");
    board_print_number(line);
    board_print("; the last error: ");
    board_print_number((uint32_t)tensor_error(cx));
    board_print("\n");
    board_exit(1);
}
#define CHECK(...) check((__VA_ARGS__), __LINE__)

/* scripts/size.py reads these lines. */
static inline void report(const char *what, uint32_t figure) {
    board_print("measured ");
    board_print(what);
    board_print(" ");
    board_print_number(figure);
    board_print("\n");
}

#define PAINT 0xc5c5c5c5u

static inline __attribute__((always_inline)) volatile uint32_t *stack_pointer(void) {
    uint32_t *sp;
#ifdef __riscv
    __asm__ volatile("mv %0, sp" : "=r"(sp));
#else
    __asm__ volatile("mov %0, sp" : "=r"(sp));
#endif
    return sp;
}

static inline __attribute__((always_inline)) void paint_stack(void) {
    for (volatile uint32_t *word = board_stack_limit, *top = stack_pointer(); word < top;) *word++ = PAINT;
}

/* How far below the caller's frame the stack has been written since then. */
static inline __attribute__((always_inline)) uint32_t stack_used(void) {
    volatile uint32_t *word = board_stack_limit, *top = stack_pointer();
    while (word < top && *word == PAINT) word++;
    return (uint32_t)(top - word) * 4;
}

/* Runs a statement, and reports its stack; callbacks count too. */
#define MEASURE_STACK(name, ...)                                                                             \
    do {                                                                                                     \
        paint_stack();                                                                                       \
        __VA_ARGS__;                                                                                         \
        report("stack " name, stack_used());                                                                 \
    } while (0)

/* Measures a call, which must leave no error. */
#define CALL(...)                                                                                            \
    do {                                                                                                     \
        MEASURE_STACK(#__VA_ARGS__, __VA_ARGS__);                                                            \
        CHECK(!tensor_error(cx));                                                                            \
    } while (0)

static inline void open_context(void) {
    static uint8_t tables[TENSOR_TABLE_BYTES(32, 32, 16, 3)], pool[64 << 10];
    static const tensor_config config = {.tables = tables, .table_bytes = sizeof tables,
                                         .pool = pool, .pool_bytes = sizeof pool,
                                         .limits = {.tensors = 32, .commands = 16, .devices = 3}};
    CHECK(!tensor_init(&config, &cx));
}

#endif
