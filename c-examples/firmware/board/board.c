/* Start-up, output through semihosting, and libtensor's port hook, for Cortex-M and RISC-V. */
#include "board.h"
#include "tensor.h"

int main(void);
_Noreturn void board_start(void);
_Noreturn void board_fault(void);

extern uint32_t board_data_image[], board_data_start[], board_data_end[], board_bss_end[], board_stack_top[];

enum { SYS_OPEN = 1, SYS_WRITE = 5, SYS_EXIT_EXTENDED = 0x20, MODE_WRITE = 5, APPLICATION_EXIT = 0x20026 };

#ifdef __riscv
__asm__(".section .vectors, \"ax\"\n"
        ".option arch, +zicsr\n"
        "  la sp, board_stack_top\n"
        "  la t0, 1f\n"
        "  csrw mtvec, t0\n"
#ifdef __riscv_flen
        "  li t0, 1 << 13\n" /* mstatus.FS: switch the FPU on */
        "  csrs mstatus, t0\n"
#endif
        "  tail board_start\n"
        ".balign 4\n"
        "1: tail board_fault\n"
        ".previous");

static uintptr_t semihost(uintptr_t call, const uintptr_t *arguments) {
    register uintptr_t a0 __asm__("a0") = call;
    register const uintptr_t *a1 __asm__("a1") = arguments;
    __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                     "slli zero, zero, 0x1f\nebreak\nsrai zero, zero, 7\n.option pop"
                     : "+r"(a0)
                     : "r"(a1)
                     : "memory");
    return a0;
}
#else
static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors __attribute__((section(".vectors"), used)) = {board_stack_top, {board_start, board_fault, board_fault}};

static uintptr_t semihost(uintptr_t call, const uintptr_t *arguments) {
    register uintptr_t r0 __asm__("r0") = call;
    register const uintptr_t *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}
#endif

static uintptr_t console;

void board_start(void) {
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* CPACR: switch the FPU and Helium on */
    __asm__ volatile("dsb\nisb" ::: "memory");
#endif
    memcpy(board_data_start, board_data_image, (uintptr_t)board_data_end - (uintptr_t)board_data_start);
    memset(board_data_end, 0, (uintptr_t)board_bss_end - (uintptr_t)board_data_end);
    console = semihost(SYS_OPEN, (uintptr_t[]){(uintptr_t)":tt", MODE_WRITE, 3});
    board_exit(main());
}

void board_exit(int code) {
    for (;;) semihost(SYS_EXIT_EXTENDED, (uintptr_t[]){APPLICATION_EXIT, (uintptr_t)code});
}

void board_fault(void) {
    board_print("processor fault\n");
    board_exit(98);
}

void tensor_port_panic(void) {
    board_print("libtensor panicked\n");
    board_exit(99);
}

void board_write(const void *bytes, size_t size_bytes) {
    semihost(SYS_WRITE, (uintptr_t[]){console, (uintptr_t)bytes, size_bytes});
}

void board_print(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    board_write(text, length);
}

void board_print_number(uint32_t number) {
    char digits[10], *end = digits + sizeof digits, *first = end;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    board_write(first, (size_t)(end - first));
}

void *memcpy(void *to, const void *from, size_t size_bytes) {
    for (size_t i = 0; i < size_bytes; i++) ((uint8_t *)to)[i] = ((const uint8_t *)from)[i];
    return to;
}

void *memset(void *to, int value, size_t size_bytes) {
    for (size_t i = 0; i < size_bytes; i++) ((uint8_t *)to)[i] = (uint8_t)value;
    return to;
}

int memcmp(const void *a, const void *b, size_t size_bytes) {
    const uint8_t *x = a, *y = b;
    for (size_t i = 0; i < size_bytes; i++)
        if (x[i] != y[i]) return x[i] - y[i];
    return 0;
}
