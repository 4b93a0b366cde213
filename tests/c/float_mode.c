/* Results are those of IEEE 754's default mode, whatever the mode of the thread that computes them. */
#define _GNU_SOURCE
#include <fenv.h>
#include <pthread.h>

#include "check.h"

enum { COUNT = 1 << 18, WORKERS = 2 };

static void flush_to_zero(void) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
    unsigned long bits;
#if defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr\n orr %0, %0, #1 << 24\n msr fpcr, %0" : "=r"(bits));
#else
    __asm__ volatile("vmrs %0, fpscr\n orr %0, %0, #1 << 24\n vmsr fpscr, %0" : "=r"(bits));
#endif
#endif
}

static void round_up(void) { CHECK(!fesetround(FE_UPWARD)); }
static void round_down(void) { CHECK(!fesetround(FE_DOWNWARD)); }

/* Most Arm cores cannot trap, and refuse. */
static void trap(void) { feenableexcept(FE_UNDERFLOW); }

static void (*set_mode)(void);

/* What the processor makes of the three cases that the library is given, in this thread's mode. */
typedef struct {
    float square, third, tenth;
} results;

static results by_processor(void) {
    volatile float tiny = 1e-20f, three = 3;
    volatile double tenth = 0.1;
    volatile results own = {tiny * tiny, 1 / three, (float)tenth};
    return own;
}

static void check_all(tensor_context *cx, tensor_t x, const float *expected) {
    static float values[COUNT];
    CHECK_OK(cx, tensor_read(cx, x, values, sizeof values));
    for (int i = 0; i < COUNT; i++) CHECK_THAT(!memcmp(&values[i], expected, 4), "element %d differs", i);
}

static void check_results(tensor_context *cx, const results *expected) {
    float first;
    tensor_scope_begin(cx);
    tensor_t x = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(COUNT), tensor_float(1e-20f));
    check_all(cx, tensor_mul(cx, TENSOR_NEW, x, x), &expected->square);
    check_all(cx, tensor_div(cx, x, tensor_float(1), tensor_fill(cx, x, tensor_float(3))), &expected->third);
    CHECK_OK(cx, tensor_set_flat(cx, x, 0, 0.1));
    CHECK_OK(cx, tensor_read(cx, tensor_select(cx, x, 0, 0), &first, 4));
    CHECK(!memcmp(&first, &expected->tenth, 4));
    tensor_scope_end(cx, NULL, 0);
}

typedef struct {
    tensor_task task;
    const void *job;
    size_t tasks;
} share;

static void *work(void *argument) {
    const share *own = argument;
    set_mode();
    for (size_t index = 1; index < own->tasks; index++) own->task(own->job, index, 1);
    return NULL;
}

static void parallel_for(void *user, size_t tasks, tensor_task task, const void *job) {
    pthread_t thread;
    (void)user;
    CHECK(!pthread_create(&thread, NULL, work, &(share){task, job, tasks}) && !pthread_join(thread, NULL));
    task(job, 0, 0);
}

int main(int argc, char **argv) {
    void (*const modes[])(void) = {flush_to_zero, round_up, round_down, trap};
    const results expected = by_processor();
    setenv("TENSOR_THREADS", "3", 1);
    tensor_context *earlier = check_open(argc, argv), *later;
    tensor_use(earlier, tensor_host(earlier)); /* a device has its own mode */
    for (int i = 0; i < 4; i++) {
        (set_mode = modes[i])();
        const results unusual = set_mode == trap ? expected : by_processor();
        CHECK(!tensor_init(NULL, &later));
        check_results(earlier, &expected);
        check_results(later, &expected);
        CHECK_OK(later, tensor_set_parallel(later, WORKERS, parallel_for, NULL));
        check_results(later, &expected);
        CHECK(!tensor_destroy(later));

        /* The caller keeps its mode. */
        const results after = set_mode == trap ? expected : by_processor();
        CHECK(!memcmp(&after, &unusual, sizeof after) && !fesetenv(FE_DFL_ENV));
    }
    return tensor_destroy(earlier);
}
