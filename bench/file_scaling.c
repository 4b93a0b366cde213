/* Times opening a safetensors file and loading every tensor by name, as the number of entries grows. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <tensor.h>
#include <time.h>

enum { MOST = 30000, ROUNDS = 21 };

static tensor_context *cx;
static char names[MOST][48];
static tensor_named tensors[MOST];
static _Alignas(8) char file[MOST * 256];

static void check(tensor_status status) {
    if (status) fprintf(stderr, "%s\n", TENSOR_ERROR_TEXT(cx)), exit(1);
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_ms(size_t count, size_t size_bytes) {
    double times_ms[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        tensor_scope_begin(cx);
        double start_ms = now_ms();
        tensor_file opened = tensor_file_open_bytes(cx, file, size_bytes);
        for (size_t at = 0; at < count; at++) tensor_load(cx, opened, names[at * 7919 % count]);
        times_ms[round] = now_ms() - start_ms;
        tensor_file_close(cx, opened);
        tensor_scope_end(cx, NULL, 0);
        check(tensor_error(cx));
    }
    qsort(times_ms, ROUNDS, sizeof *times_ms, ascending);
    return times_ms[ROUNDS / 2];
}

int main(void) {
    check(tensor_init(&(tensor_config){.limits.tensors = MOST + 1}, &cx));
    tensor_t x = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(4, 4));
    for (int at = 0; at < MOST; at++) {
        snprintf(names[at], sizeof *names, "model.layers.%d.self_attn.q_proj.weight", at);
        tensors[at] = (tensor_named){names[at], x};
    }
    puts("entries\tms\tns an entry");
    for (size_t count = 300, size_bytes; count <= MOST; count *= 10) {
        tensor_contents contents = {.tensors = tensors, .tensor_count = count};
        check(tensor_save_bytes(cx, &contents, file, sizeof file, &size_bytes));
        double time_ms = median_ms(count, size_bytes);
        printf("%zu\t%.2f\t%.0f\n", count, time_ms, time_ms * 1e6 / (double)count);
    }
    return tensor_destroy(cx);
}
