/* The loops that Python is too slow for: the host's ceilings, and streams of tiny launches. */
#include <tensor.h>

#if defined(__AVX512F__)
typedef float floats __attribute__((vector_size(64)));
#elif defined(__AVX__)
typedef float floats __attribute__((vector_size(32)));
#else
typedef float floats __attribute__((vector_size(16)));
#endif

enum { CHAINS = 12, TURNS = 1 << 23, LANES = sizeof(floats) / sizeof(float) };

void host_add(float *restrict sum, const float *a, const float *b, size_t count, int threads) {
#pragma omp parallel for simd num_threads(threads)
    for (size_t i = 0; i < count; i++) sum[i] = a[i] + b[i];
}

/* Returns how many operations it did. With a factor below 1, `*mean` ends at factor / (1 - factor). */
size_t host_multiply_add(float *mean, float factor, int threads) {
    float total = 0;
#pragma omp parallel for num_threads(threads) reduction(+ : total)
    for (int thread = 0; thread < threads; thread++) {
        floats x[CHAINS];
        for (int k = 0; k < CHAINS; k++)
            for (int lane = 0; lane < LANES; lane++) x[k][lane] = (float)(k + lane + thread);
        for (int turn = 0; turn < TURNS; turn++)
#pragma GCC unroll 12
            for (int k = 0; k < CHAINS; k++) x[k] = x[k] * factor + factor;
        for (int k = 0; k < CHAINS; k++)
            for (int lane = 0; lane < LANES; lane++) total += x[k][lane];
    }
    *mean = total / (float)(threads * CHAINS * LANES);
    return (size_t)2 * threads * CHAINS * LANES * TURNS;
}

/* Each function below returns whether a call failed. */

bool add_many(tensor_context *cx, tensor_t sum, tensor_t a, tensor_t b, int count) {
    while (count--)
        if (!tensor_add(cx, sum, a, b).id) return true;
    return false;
}

bool add_and_release_many(tensor_context *cx, tensor_t a, tensor_t b, int count) {
    while (count--)
        if (tensor_release(cx, tensor_add(cx, TENSOR_NEW, a, b))) return true;
    return false;
}

typedef int32_t set_kernel_arg(void *kernel, uint32_t index, size_t size, const void *value);
typedef int32_t enqueue_kernel(void *queue, void *kernel, uint32_t dimensions, const size_t *offset,
                               const size_t *global, const size_t *local, uint32_t waits, void *events, void *event);

/* Launches `count` kernels through the driver's own entry points, setting `arguments` buffers each time. */
bool launch_many(set_kernel_arg *set, enqueue_kernel *enqueue, void *queue, void **kernels, void **buffers,
                 uint32_t arguments, size_t items, const size_t *group, int count) {
    while (count--) {
        void *kernel = *kernels++;
        for (uint32_t k = 0; k < arguments; k++)
            if (set(kernel, k, sizeof *buffers, buffers + k)) return true;
        if (enqueue(queue, kernel, 1, NULL, &items, group, 0, NULL, NULL)) return true;
    }
    return false;
}
