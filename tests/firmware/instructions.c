/* Counts instructions on the Cortex-M4. Under QEMU's -icount shift=8 each takes 256 ns, and SysTick ticks every 40. */
#include "test.h"

#define SYSTICK ((volatile uint32_t *)0xE000E010)
enum { CONTROL, RELOAD, CURRENT, TICK_MASK = 0xffffff, N = 32 };

#define COUNT(result, ...)                                                                                   \
    do {                                                                                                     \
        uint32_t start_ = SYSTICK[CURRENT];                                                                  \
        __VA_ARGS__;                                                                                         \
        result = ((start_ - SYSTICK[CURRENT]) & TICK_MASK) * 40 / 256;                                       \
    } while (0)

static float a[N][N], b[N][N], out[N][N];

int main(void) {
    uint32_t count;
    SYSTICK[RELOAD] = TICK_MASK;
    SYSTICK[CONTROL] = 5; /* on, from the processor's clock */
    open_context();
    COUNT(count, __asm__ volatile(".rept 1000\nnop\n.endr"));
    CHECK(count >= 1000 && count <= 1005);

    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) a[i][j] = (float)((3 * i + j) % 7 - 3), b[i][j] = (float)((i + 5 * j) % 11 - 5);
    tensor_t x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(N, N), a, sizeof a);
    tensor_t y = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(N, N), b, sizeof b);
    tensor_t z = tensor_empty(cx, TENSOR_F32, TENSOR_DIMS(N, N));

    COUNT(count, tensor_matmul(cx, z, x, y));
    report("matmul", count);
    CHECK(!tensor_read(cx, z, out, sizeof out));
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
            float sum = 0;
            for (int k = 0; k < N; k++) sum += a[i][k] * b[k][j];
            CHECK(out[i][j] == sum);
        }

    tensor_record_begin(cx);
    tensor_add(cx, z, x, y);
    tensor_recording add = tensor_record_end(cx, NULL, 0);
    COUNT(count, tensor_replay(cx, add));
    report("add", count);
    CHECK(!tensor_read(cx, z, out, sizeof out));
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) CHECK(out[i][j] == a[i][j] + b[i][j]);
    return 0;
}
