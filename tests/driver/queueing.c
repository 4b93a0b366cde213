/* Fences, overlap, bounded queues and launches, and lost devices. */
#include "common.h"

TEST(polling_ends_on_a_driver_that_needs_a_flush) {
    tensor_context *cx = strict_context("discrete");
    tensor_t x = ramp(cx, 757, 0);
    tensor_add(cx, x, x, x);
    tensor_fence fences[] = {tensor_flush(cx, tensor_current_device(cx)),
                             tensor_sync(cx, x, tensor_host(cx))};
    FOR(k, COUNT(fences)) {
        int polls = 0;
        for (bool reached = false; !reached; polls++) MUST(tensor_poll(cx, fences[k], &reached));
        CHECK(polls > 1);
    }
    CHECK_EQ(strict_count().pending, 0);
    MUST(read_ramp(cx, x, 757, 0, 2));
    fences[1].number += 100;
    REFUSED(tensor_wait(cx, fences[1], 0), TENSOR_ERROR_ARGUMENT, "fence");
    close_strict(cx);
}

TEST(a_wait_times_out_and_the_work_goes_on) {
    tensor_context *cx = strict_context("discrete");
    tensor_t x = ramp(cx, 757, 0);
    tensor_add(cx, x, x, x);
    tensor_fence fence = tensor_flush(cx, tensor_current_device(cx));
    strict_configure("discrete,hang=1");
    REFUSED(tensor_wait(cx, fence, 2000000), TENSOR_ERROR_TIMEOUT, "in time");
    strict_configure("discrete");
    MUST(read_ramp(cx, x, 757, 0, 2));
    close_strict(cx);
}

/* The strict driver aborts in any call that would block. */
TEST(a_hung_device_is_lost_after_its_time_out) {
    const char *profiles[][2] = {{"discrete", "discrete,hang=1"}, {"mali", "mali,hang=1"}};
    setenv("TENSOR_DEVICE_TIMEOUT_MS", "200", 1);
    FOR(k, COUNT(profiles)) {
        tensor_context *cx = strict_context(profiles[k][0]);
        tensor_t x = ramp(cx, 757, 0);
        strict_configure(profiles[k][1]);
        REFUSED(read_ramp(cx, tensor_add(cx, x, x, x), 757, 0, 2), TENSOR_ERROR_LOST,
                "timed out after 200 ms");
        CHECK_EQ(tensor_destroy(cx), TENSOR_OK);
    }
}

TEST(a_lost_device_stays_lost_and_its_data_is_an_error) {
    const char *profiles[] = {"discrete", "mali"};
    FOR(k, COUNT(profiles)) {
        tensor_context *cx = strict_context(profiles[k]);
        tensor_t x = ramp(cx, 757, 0), y = tensor_add(cx, TENSOR_NEW, x, x);
        tensor_t safe = tensor_empty_on(cx, tensor_host(cx), TENSOR_F32, TENSOR_DIMS(1));
        MUST(tensor_write(cx, safe, &(float){3}, 4));
        strict_lose(0);
        REFUSED(read_ramp(cx, y, 757, 0, 2), TENSOR_ERROR_LOST, "lost");
        strict_heal();
        CHECK(read_ramp(cx, y, 757, 0, 2) != TENSOR_OK);
        tensor_clear_error(cx);
        REFUSED(tensor_add(cx, TENSOR_NEW, safe, safe), TENSOR_ERROR_LOST, "lost");
        MUST(tensor_use(cx, open_strict(cx, (tensor_opencl_options){0})));
        MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, safe, safe), 1, 6, 0));
        close_strict(cx);
    }
}

/* Frame n + 1 is filled and arrives while the kernel of frame n has not even started. */
TEST(the_next_frame_overtakes_queued_kernels) {
    const char *profiles[] = {"discrete", "mali"};
    FOR(k, COUNT(profiles)) {
        tensor_context *cx = strict_context(profiles[k]);
        tensor_t frames[] = {ramp(cx, 757, 0), ramp(cx, 757, 1)},
                 out = tensor_empty(cx, TENSOR_F32, TENSOR_DIMS(757));
        FOR(n, 6) {
            tensor_t next = frames[(n + 1) % 2];
            tensor_add(cx, out, frames[n % 2], frames[n % 2]);
            /* Where memory is copied, a second map waits for the first upload. */
            for (size_t again = k; again < 2; again++) {
                float *values = tensor_map(cx, next, TENSOR_WRITE);
                CHECK(values);
                FOR(i, 757) values[i] = n + again + i;
                MUST(tensor_unmap(cx, next));
                CHECK(tensor_sync(cx, next, tensor_current_device(cx)).device.id);
            }
            CHECK_EQ(strict_count().pending_kernels, 1);
            MUST(read_ramp(cx, out, 757, 2 * n, 2));
        }
        close_strict(cx);
    }
}

/* The driver runs each queue as late as it may, and aborts if two race. */
TEST(uploads_never_overtake_a_kernel_that_reads_the_buffer) {
    const char *profiles[] = {"discrete", "mali"};
    FOR(k, COUNT(profiles)) {
        tensor_context *cx = strict_context(profiles[k]);
        tensor_t inputs[3], sum = ramp(cx, 16, 0);
        FOR(n, 3) inputs[n] = ramp(cx, 16, 0);
        float held[3] = {0}, total = 0, step = 1, values[16];
        srand(1);
        FOR(round, 3000) {
            int n = rand() % 3, action = rand() % 8;
            if (action < 2) {
                held[n] = rand() % 9;
                FOR(i, 16) values[i] = held[n] + i;
                MUST(tensor_write(cx, inputs[n], values, sizeof values));
            } else if (action == 2) {
                CHECK(tensor_sync(cx, inputs[n], tensor_current_device(cx)).device.id);
            } else if (action == 3) {
                MUST(tensor_release(cx, inputs[n]));
                inputs[n] = ramp(cx, 16, held[n] = rand() % 9);
            } else if (action == 4 && n == 0) {
                MUST(read_ramp(cx, sum, 16, total, step));
            } else if (action == 4) {
                MUST(tensor_poll(cx, tensor_flush(cx, tensor_current_device(cx)), &(bool){false}));
            } else {
                CHECK(tensor_add(cx, sum, sum, inputs[n]).id);
                total += held[n], step += 1;
            }
        }
        MUST(read_ramp(cx, sum, 16, total, step));
        close_strict(cx);
    }
}

TEST(the_callers_own_work_follows_an_upload_that_overtook) {
    tensor_context *cx = strict_context("discrete");
    tensor_t busy = ramp(cx, 16, 0), x = ramp(cx, 16, 5);
    tensor_add(cx, busy, busy, busy);
    void *buffer;
    tensor_opencl_handles handles = {0};
    MUST(tensor_native(cx, x, tensor_current_device(cx), TENSOR_READ, &buffer, &(size_t){0}));
    MUST(tensor_opencl_get_handles(cx, tensor_current_device(cx), &handles));
    float first;
    CHECK(!clEnqueueReadBuffer(handles.queue, buffer, CL_TRUE, 0, sizeof first, &first, 0, NULL, NULL));
    CHECK_EQ(first, 5);
    close_strict(cx);
}

TEST(a_hundred_thousand_ops_keep_live_objects_bounded) {
    tensor_context *cx = strict_context("discrete,dry=1");
    tensor_t x = ramp(cx, 16, 0);
    long most_objects = 0, most_events = 0;
    FOR(k, 100000) {
        MUST(tensor_release(cx, tensor_add(cx, TENSOR_NEW, x, x)));
        strict_counts now = strict_count();
        most_objects = now.objects > most_objects ? now.objects : most_objects;
        most_events = now.events - now.pending > most_events ? now.events - now.pending : most_events;
    }
    CHECK_THAT(most_objects < 17000 && most_events <= 64, "%ld objects, %ld events", most_objects,
               most_events);
    close_strict(cx);
}

TEST(a_replay_makes_one_driver_call_for_each_launch) {
    tensor_context *cx = strict_context("discrete");
    tensor_t x = ramp(cx, 757, 0);
    MUST(tensor_record_begin(cx));
    tensor_t y = tensor_add(cx, TENSOR_NEW, x, x);
    tensor_recording step = tensor_record_end(cx, &y, 1);
    MUST(tensor_replay(cx, step));
    const long calls = strict_count().calls;
    FOR(k, 10) MUST(tensor_replay(cx, step));
    CHECK_EQ(strict_count().calls - calls, 10);

    /* A new buffer is noticed, even where the driver gives it the address of the old. */
    MUST(tensor_remove_copy(cx, x, tensor_current_device(cx)));
    MUST(tensor_replay(cx, step));
    MUST(read_ramp(cx, y, 757, 0, 2));
    close_strict(cx);
}

static void normalise_many_times(tensor_context *cx, tensor_t x, int times) {
    FOR(k, times) CHECK(tensor_softmax(cx, x, x, 0).id);
}

/* Nothing starts on the strict driver before a flush. */
TEST(a_gpu_starts_within_a_few_launches_and_a_replay_needs_no_wait) {
    tensor_context *cx = strict_context("mali,dry=1,alone=1");
    tensor_t x = ramp(cx, 16, 0);
    normalise_many_times(cx, x, 100);
    CHECK(strict_count().launches >= 100 && strict_count().unflushed_kernels < 8);
    CHECK(strict_count().largest_submission == 8 && strict_count().flushes <= strict_count().launches / 8 + 2);
    for (int length = 1; length <= 11; length += 5) {
        MUST(tensor_record_begin(cx));
        normalise_many_times(cx, x, length);
        tensor_recording step = tensor_record_end(cx, NULL, 0);
        FOR(frame, 8) {
            MUST(tensor_replay(cx, step));
            CHECK_EQ(strict_count().unflushed_kernels, 0);
        }
    }
    CHECK_EQ(strict_count().largest_submission, 8);
    close_strict(cx);
}

TEST(a_driver_that_starts_launches_by_itself_is_not_flushed_for_them) {
    const char *devices[][2] = {{"discrete,dry=1,alone=1", ""}, {"mali,platforms=3,dry=1,alone=1", "cpu"}};
    FOR(k, COUNT(devices)) {
        strict_configure(devices[k][0]);
        tensor_context *cx = new_context();
        MUST(tensor_use(cx, open_strict(cx, (tensor_opencl_options){.device = devices[k][1]})));
        tensor_t x = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(16));
        const long flushes = strict_count().flushes;
        normalise_many_times(cx, x, 100);
        CHECK_EQ(strict_count().flushes, flushes);
        close_strict(cx);
    }
}

TEST(a_large_product_is_cut_into_launches_that_a_watchdog_allows) {
    tensor_context *cx = strict_context("mali,dry=1");
    tensor_t a = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(2048, 2048));
    const long launches = strict_count().launches;
    CHECK(tensor_matmul(cx, TENSOR_NEW, a, a).id);
    /* At 2^33 multiply-adds, each of eight launches takes about 100 ms on a small Mali. */
    CHECK(strict_count().launches - launches >= 8);
    /* The first piece goes with the launches that pack its operands. */
    CHECK(strict_count().flushes >= 8 && strict_count().unflushed_kernels == 0);
    CHECK(strict_count().largest_submission <= 3);
    close_strict(cx);
}

TEST(every_work_group_limit_gives_right_results) {
    const char *profiles[] = {"discrete,kernel_work_group=1",
                              "discrete,kernel_work_group=12",
                              "discrete,work_group=16",
                              "mali",
                              "discrete",
                              "mali,kernel_work_group=384"};
    const size_t lengths[] = {1, 757, 65537};
    FOR(k, COUNT(profiles)) {
        strict_configure(profiles[k]);
        tensor_context *cx = new_context();
        /* Exact buffers put the driver's guard bytes right behind the data. */
        MUST(tensor_use(cx, open_strict(cx, (tensor_opencl_options){.spare_bytes = 1})));
        FOR(n, COUNT(lengths)) {
            tensor_t x = tensor_slice(cx, ramp(cx, lengths[n] + 1, 0), 0, 1, lengths[n] + 1, 1);
            MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, x, x), lengths[n], 2, 2));
            MUST(read_ramp(cx, tensor_max(cx, TENSOR_NEW, x, TENSOR_ALL_AXES), 1, lengths[n], 0));
        }
        close_strict(cx);
    }
}

TEST(long_sums_and_products_are_right_on_rusticl) {
    setenv("RUSTICL_ENABLE", "llvmpipe", 1);
    tensor_context *cx = new_context();
    MUST(tensor_use(
        cx, tensor_opencl_open(cx, &(tensor_opencl_options){.device = "rusticl", .cache_folder = ""})));
    tensor_t ones = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(9, 70001), tensor_float(1));
    tensor_t columns = tensor_transpose(cx, ones, 0, 1);
    MUST(read_ramp(cx, tensor_sum(cx, TENSOR_NEW, ones, TENSOR_AXES(1)), 9, 70001, 0));
    MUST(read_ramp(cx, tensor_matmul(cx, TENSOR_NEW, ones, columns), 81, 70001, 0));
    MUST(read_ramp(cx, tensor_matmul(cx, TENSOR_NEW, tensor_slice(cx, ones, 0, 0, 1, 1), columns), 9, 70001,
                   0));
    CHECK_EQ(tensor_destroy(cx), TENSOR_OK);
}
