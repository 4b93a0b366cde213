/* Sharing, mapping, recycling and running out of memory. */
#include "common.h"

#include <malloc.h>
#include <sys/mman.h>

enum { MIB = 1 << 20, FLOATS_PER_MIB = MIB / 4 };

TEST(shared_memory_is_never_copied_though_each_map_moves) {
    tensor_context *cx = strict_context("mali");
    tensor_t x = tensor_empty(cx, TENSOR_F32, TENSOR_DIMS(757)),
             y = tensor_empty(cx, TENSOR_F32, TENSOR_DIMS(757));
    float *previous = NULL;
    FOR(frame, 5) {
        float *values = tensor_map(cx, x, TENSOR_WRITE);
        CHECK(values && values != previous);
        FOR(i, 757) values[i] = frame + i;
        REFUSED(tensor_add(cx, y, x, x), TENSOR_ERROR_BUSY, "mapped");
        MUST(tensor_unmap(cx, x));
        MUST(read_ramp(cx, tensor_add(cx, y, x, x), 757, 2 * frame, 2));
        previous = values;
    }
    CHECK_EQ(strict_count().copied_bytes, 0);
    close_strict(cx);
}

TEST(copies_can_be_forced) {
    strict_configure("mali");
    tensor_context *cx = new_context();
    MUST(tensor_use(cx, open_strict(cx, (tensor_opencl_options){.force_copies = 1})));
    tensor_t x = ramp(cx, 1000, 0);
    MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, x, x), 1000, 0, 2));
    CHECK_EQ(strict_count().copied_bytes, 8000);
    close_strict(cx);
}

/* Doubles wrapped memory twice, with a refill between, and returns the bytes that were uploaded. */
static size_t uploads_for_wrapping(const char *profile, size_t offset_bytes, size_t count, bool read_only) {
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    float *values = (float *)(void *)(pages + offset_bytes);
    tensor_context *cx = strict_context(profile);
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(count)};
    tensor_t x = tensor_wrap(cx, values, 4 * count, &layout, &(tensor_loan){.read_only = read_only});
    FOR(frame, 2) {
        CHECK(!mprotect(pages, 8192, PROT_READ | PROT_WRITE));
        FOR(i, count) values[i] = frame + i;
        CHECK(!read_only || !mprotect(pages, 8192, PROT_READ));
        MUST(tensor_rebind(cx, x, values, 4 * count));
        MUST(read_ramp(cx, tensor_add(cx, read_only ? TENSOR_NEW : x, x, x), count, 2 * frame, 2));
        MUST(read_ramp(cx, x, count, read_only ? frame : 2 * frame, read_only ? 1 : 2));
        CHECK_EQ(values[1], read_only ? frame + 1 : 2 * (frame + 1));
    }
    size_t bytes = counters_of(cx).upload_bytes;
    close_strict(cx);
    munmap(pages, 8192);
    return bytes;
}

TEST(wrapped_memory_is_used_in_place_only_where_the_driver_would_not_copy) {
    FOR(read_only, 2) {
        CHECK_EQ(uploads_for_wrapping("intel", 0, 160, read_only), 0);
        CHECK_EQ(uploads_for_wrapping("intel", 64, 160, read_only), 2 * 640);
        CHECK_EQ(uploads_for_wrapping("intel", 0, 161, read_only), 2 * 644);
        CHECK_EQ(uploads_for_wrapping("mali", 0, 160, read_only), 2 * 640);
        CHECK_EQ(uploads_for_wrapping("discrete", 4, 160, read_only), 2 * 640);
    }
}

TEST(running_out_of_memory_loses_nothing_and_a_retry_works) {
    const char *profiles[] = {"discrete,memory_bytes=0x900000", "mali,memory_bytes=0x900000"};
    FOR(k, COUNT(profiles)) {
        tensor_context *cx = strict_context(profiles[k]);
        const size_t count = 4 * FLOATS_PER_MIB;
        tensor_t x = ramp(cx, count, 0), y = tensor_add(cx, TENSOR_NEW, x, x);
        REFUSED(tensor_add(cx, TENSOR_NEW, y, y), TENSOR_ERROR_MEMORY, "out of memory");
        MUST(read_ramp(cx, y, count, 0, 2));
        MUST(tensor_release(cx, x));
        MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, y, y), count, 0, 4));
        close_strict(cx);
    }
}

TEST(a_buffer_above_the_cap_is_refused_and_the_host_still_works) {
    tensor_context *cx = strict_context("mali,buffer_bytes=0x100000");
    tensor_t fits = ramp(cx, FLOATS_PER_MIB, 0), x = ramp(cx, FLOATS_PER_MIB + 1, 0);
    MUST(read_ramp(cx, tensor_add(cx, fits, fits, fits), FLOATS_PER_MIB, 0, 2));
    REFUSED(tensor_add(cx, x, x, x), TENSOR_ERROR_MEMORY, "largest buffer, 1048576");
    MUST(tensor_use(cx, tensor_host(cx)));
    MUST(read_ramp(cx, tensor_add(cx, x, x, x), FLOATS_PER_MIB + 1, 0, 2));
    close_strict(cx);
}

TEST(a_tensor_too_large_to_index_is_refused) {
    tensor_context *cx = strict_context("vivante,dry=1,buffer_bytes=0x200000000,memory_bytes=0x400000000");
    tensor_t huge = tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(5, 1 << 30));
    REFUSED(tensor_fill(cx, huge, tensor_int(1)), TENSOR_ERROR_UNSUPPORTED,
            "reaches 5368709120 elements, and OpenCL ops index at most 2130706432");
    REFUSED(tensor_fill(cx, tensor_select(cx, tensor_select(cx, huge, 0, 4), 0, 7), tensor_int(1)),
            TENSOR_ERROR_UNSUPPORTED, "fill");
    CHECK_EQ(strict_count().launches, 0);
    close_strict(cx);
}

TEST(spare_buffers_are_reused_bounded_and_given_back) {
    strict_configure("discrete,memory_bytes=0x800000");
    tensor_context *cx = new_context();
    MUST(tensor_use(cx, open_strict(cx, (tensor_opencl_options){.spare_bytes = 4 * MIB})));
    FOR(k, 100)
        MUST(tensor_release(cx, tensor_full(cx, TENSOR_F32, TENSOR_DIMS(10000 - k), tensor_float(1))));
    CHECK_EQ(strict_count().buffers_made, 1);
    for (size_t count = 1000; count < FLOATS_PER_MIB * 2; count += count / 2) {
        MUST(tensor_release(cx, tensor_full(cx, TENSOR_F32, TENSOR_DIMS(count), tensor_float(1))));
        MUST(tensor_finish(cx));
        CHECK(strict_count().buffer_bytes <= 4 * MIB);
    }
    MUST(tensor_release(cx, tensor_full(cx, TENSOR_F32, TENSOR_DIMS(3 * FLOATS_PER_MIB), tensor_float(1))));
    CHECK(strict_count().buffer_bytes >= 3 * MIB);
    MUST(read_ramp(cx, tensor_full(cx, TENSOR_F32, TENSOR_DIMS(7 * FLOATS_PER_MIB), tensor_float(5)),
                   7 * FLOATS_PER_MIB, 5, 0));
    close_strict(cx);
}

static tensor_t floats(tensor_context *cx, size_t count) {
    return tensor_full(cx, TENSOR_F32, TENSOR_DIMS(count), tensor_float(1));
}

static long held_bytes(tensor_context *cx) {
    MUST(tensor_finish(cx));
    return strict_count().buffer_bytes;
}

TEST(spare_buffers_follow_use) {
    tensor_context *cx = strict_context("intel,dry=1,alone=1");
    tensor_t grown = floats(cx, 16000), part = floats(cx, 16000), many[16];
    FOR(step, 149) {
        tensor_t next = tensor_concatenate(cx, TENSOR_NEW, (tensor_t[]){grown, part}, 2, 0);
        MUST(tensor_release(cx, grown));
        grown = next;
    }
    CHECK(held_bytes(cx) <= 42 * MIB);

    /* What is released once goes back. A loop keeps what it reuses, until it ends. */
    MUST(tensor_release(cx, grown));
    long made = 0;
    FOR(frame, 5) {
        FOR(k, COUNT(many)) many[k] = floats(cx, 16 * FLOATS_PER_MIB);
        FOR(k, COUNT(many)) MUST(tensor_release(cx, many[k]));
        CHECK(frame > 0 || held_bytes(cx) <= 33 * MIB);
        if (frame == 1) made = strict_count().buffers_made;
    }
    CHECK_EQ(strict_count().buffers_made, made);
    FOR(launch, 2 << 14) CHECK(tensor_fill(cx, part, tensor_float(1)).id);
    CHECK(held_bytes(cx) <= 33 * MIB);
    close_strict(cx);
}

static size_t heap_bytes(void) {
    return mallinfo2().uordblks + mallinfo2().hblkhd;
}

/* Under a time-out, wrapped memory travels through a copy. */
TEST(the_copy_for_one_large_transfer_is_not_kept) {
    enum { BYTES = 64 * MIB };
    setenv("TENSOR_DEVICE_TIMEOUT_MS", "600000", 1);
    tensor_context *cx = strict_context("discrete,dry=1,alone=1");
    tensor_layout layout = {.dtype = TENSOR_U8, .shape = TENSOR_DIMS(BYTES)};
    tensor_t x = tensor_wrap(cx, calloc(1, BYTES), BYTES, &layout, NULL);
    const size_t before = heap_bytes();
    MUST(tensor_wait(cx, tensor_sync(cx, x, tensor_current_device(cx)), TENSOR_FOREVER));
    MUST(tensor_remove_copy(cx, x, tensor_current_device(cx)));
    CHECK(held_bytes(cx) == 0 && heap_bytes() < before + MIB);
    close_strict(cx);
}

TEST(empty_tensors_never_reach_the_driver) {
    tensor_context *cx = strict_context("mali");
    tensor_t none = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(0, 3));
    MUST(tensor_read(cx, tensor_add(cx, TENSOR_NEW, none, none), NULL, 0));
    MUST(read_ramp(cx, tensor_sum(cx, TENSOR_NEW, none, TENSOR_AXES(0)), 3, 0, 0));
    MUST(read_ramp(cx, tensor_matmul(cx, TENSOR_NEW, tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(2, 0)), none),
                   6, 0, 0));
    REFUSED(tensor_max(cx, TENSOR_NEW, none, TENSOR_AXES(0)), TENSOR_ERROR_SHAPE, "max");
    close_strict(cx);
}
