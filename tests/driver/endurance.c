/* Threads, and a long run. */
#include "common.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 8 };

static void in_threads(void *(*run)(void *), void *argument) {
    pthread_t threads[THREADS];
    FOR(k, THREADS) CHECK(!pthread_create(&threads[k], NULL, run, argument));
    FOR(k, THREADS) CHECK(!pthread_join(threads[k], NULL));
}

static void *use_own_context(void *options) {
    static atomic_int next;
    const int own = ++next;
    tensor_context *cx = new_context();
    MUST(tensor_use(cx, tensor_opencl_open(cx, options)));
    tensor_t total = ramp(cx, 757, 0);
    FOR(round, 100) {
        tensor_t term = ramp(cx, 757, own);
        MUST(read_ramp(cx, tensor_add(cx, total, total, term), 757, own * (round + 1), round + 2));
        MUST(tensor_release(cx, term));
    }
    CHECK_EQ(tensor_destroy(cx), TENSOR_OK);
    return NULL;
}

TEST(eight_threads_with_a_context_each_are_right) {
    in_threads(use_own_context, &(tensor_opencl_options){.device = "pocl", .cache_folder = scratch_folder()});
    in_threads(use_own_context,
               &(tensor_opencl_options){.device = "", .library = STRICT_LIBRARY, .cache_folder = ""});
    CHECK_EQ(strict_count().objects, 0);
}

static tensor_t counter, ones;
static atomic_int accepted, refused;

static void *use_one_context(void *cx) {
    while (accepted < 2000 || refused == 0) {
        if (tensor_add(cx, counter, counter, ones).id) accepted++;
        else refused++;
    }
    return NULL;
}

TEST(threads_in_one_context_are_refused_and_corrupt_nothing) {
    tensor_context *cx = strict_context("discrete");
    counter = ramp(cx, 1, 0), ones = ramp(cx, 1, 1);
    CHECK(tensor_add(cx, counter, counter, counter).id);
    in_threads(use_one_context, cx);
    CHECK_EQ(tensor_error(cx), TENSOR_ERROR_BUSY);
    MUST(read_ramp(cx, counter, 1, accepted, 0));
    close_strict(cx);
}

/* What must not grow, once the queue is empty. */
typedef struct footprint {
    size_t heap_bytes, pool_bytes, largest_free_bytes, objects, buffers_made;
} footprint;

static footprint footprint_of(tensor_context *cx) {
    MUST(tensor_finish(cx));
    const tensor_counters counters = counters_of(cx);
    const struct mallinfo2 heap = mallinfo2();
    return (footprint){heap.uordblks + heap.hblkhd, counters.pool_bytes, counters.pool_largest_free_bytes,
                       strict_count().objects, strict_count().buffers_made};
}

static tensor_recording record_doubling(tensor_context *cx, tensor_t out, tensor_t frame) {
    MUST(tensor_record_begin(cx));
    tensor_add(cx, out, frame, frame);
    return tensor_record_end(cx, NULL, 0);
}

/* The work repeats after this many frames. */
enum { PERIOD = 500 };

/* `make soak` sets SOAK_FRAMES to a million. */
static void soak(const char *profile) {
    const size_t frames = getenv("SOAK_FRAMES") ? strtoul(getenv("SOAK_FRAMES"), NULL, 10) : 10000;
    CHECK_THAT(frames > 4 * PERIOD && frames % PERIOD == 0, "SOAK_FRAMES is a multiple of %d above %d", PERIOD,
               4 * PERIOD);
    tensor_context *cx = strict_context(profile);
    tensor_t frame = ramp(cx, 64, 0), out = ramp(cx, 64, 0), held[10] = {{0}};
    tensor_recording step = {0};
    footprint warm = {0};
    FOR(n, frames + 1) {
        if (n % PERIOD == 0) srand(1);
        if (n % 100 == 0) MUST(tensor_release_recording(cx, step));
        if (n % 100 == 0) step = record_doubling(cx, out, frame);
        float *values = tensor_map(cx, frame, TENSOR_WRITE);
        CHECK(values);
        FOR(i, 64) values[i] = n % 1000 + i;
        MUST(tensor_unmap(cx, frame));
        MUST(tensor_replay(cx, step));
        MUST(read_ramp(cx, out, 64, n % 1000 * 2, 2));

        /* Tensors of many sizes and lifetimes, in the pool and on the device. */
        tensor_t *slot = &held[rand() % COUNT(held)];
        tensor_device place = rand() % 2 ? tensor_host(cx) : tensor_current_device(cx);
        MUST(tensor_release(cx, *slot));
        *slot = tensor_empty_on(cx, place, TENSOR_U8, TENSOR_DIMS(1 + rand() % 5000));
        MUST(tensor_set_flat(cx, *slot, 0, 1));
        if (n != 4 * PERIOD && n != frames) continue;
        FOR(k, COUNT(held)) MUST(tensor_release(cx, held[k]));
        memset(held, 0, sizeof held);
        if (n != frames) warm = footprint_of(cx);
    }
    const footprint end = footprint_of(cx);
    CHECK_THAT(end.heap_bytes <= warm.heap_bytes + 16384, "the heap grew from %zu to %zu", warm.heap_bytes,
               end.heap_bytes);
    CHECK_EQ(end.pool_bytes, warm.pool_bytes);
    CHECK_EQ(end.largest_free_bytes, warm.largest_free_bytes);
    CHECK_EQ(end.objects, warm.objects);
    CHECK_EQ(end.buffers_made, warm.buffers_made);
    close_strict(cx);
}

TEST(soak_with_copies) {
    soak("discrete");
}

TEST(soak_with_shared_memory) {
    soak("mali");
}
