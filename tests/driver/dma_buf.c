/* Tensors over dma-bufs, for which memfds stand, under each extension and under neither. */
#include "common.h"

#include <CL/cl_ext.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BYTES = 8192, FLOATS = BYTES / 4 };

#define ARM "mali,arm_import=1"
#define KHRONOS "intel,khr_import=1"
#define NEITHER "mali"

static const char *const IMPORTING[] = {ARM, KHRONOS}, *const ALL[] = {ARM, KHRONOS, NEITHER};
static const tensor_loan READ_ONLY = {.read_only = true};
#define DENSE (&(tensor_layout){.dtype = TENSOR_F32, .shape = TENSOR_DIMS(FLOATS)})

/* The host's accesses that have begun, for reading and for writing, and those that have not ended. */
static struct {
    int reads, writes, open, calls;
} syncs;

/* Stands for the kernel's part, and is interrupted now and then. */
int ioctl(int descriptor, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    const struct dma_buf_sync *sync = va_arg(rest, void *);
    va_end(rest);
    if (request != DMA_BUF_IOCTL_SYNC) return syscall(SYS_ioctl, descriptor, request, sync);
    if (syncs.calls++ % 3 == 0) return errno = EINTR, -1;
    CHECK_EQ(strict_count().acquired, 0);
    syncs.open += sync->flags & DMA_BUF_SYNC_END ? -1 : 1;
    if (syncs.open) sync->flags & DMA_BUF_SYNC_WRITE ? syncs.writes++ : syncs.reads++;
    return 0;
}

/* A buffer as its producer sees it. */
typedef struct frame {
    int descriptor;
    float *values;
} frame;

static void expose(frame frame, float first) {
    CHECK_THAT(strict_count().acquired == 0, "the camera would write while the device holds a buffer%s", "");
    FOR(i, FLOATS) frame.values[i] = first + i;
}

static frame new_frame(float first) {
    frame made = {.descriptor = memfd_create("frame", MFD_CLOEXEC)};
    CHECK(!ftruncate(made.descriptor, BYTES));
    made.values = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, made.descriptor, 0);
    CHECK(made.values != MAP_FAILED);
    FOR(i, FLOATS) made.values[i] = first + i;
    return made;
}

static tensor_t wrap(tensor_context *cx, int descriptor, const tensor_loan *loan) {
    return tensor_wrap_dma_buf(cx, tensor_current_device(cx), descriptor, BYTES, DENSE, loan);
}

static int open_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

TEST(a_recording_follows_a_cameras_ring_which_is_imported_once) {
    FOR(k, COUNT(ALL)) {
        tensor_context *cx = strict_context(ALL[k]);
        const frame ring[] = {new_frame(0), new_frame(0), new_frame(0)};
        const int descriptors = open_descriptors();
        const strict_counts before = strict_count();
        tensor_t x = wrap(cx, ring[0].descriptor, &READ_ONLY);
        MUST(tensor_record_begin(cx));
        tensor_t y[] = {tensor_add(cx, TENSOR_NEW, x, x), tensor_max(cx, TENSOR_NEW, x, TENSOR_ALL_AXES)};
        tensor_recording step = tensor_record_end(cx, y, 2);
        FOR(n, 12) {
            /* Some frames come in the same buffer as the last, and each under a descriptor that then goes. */
            const frame next = ring[n * 2 / 3 % 3];
            expose(next, 100 * n);
            const int descriptor = dup(next.descriptor);
            MUST(tensor_rebind_dma_buf(cx, x, descriptor));
            CHECK(!close(descriptor));
            MUST(tensor_replay(cx, step));
            MUST(read_ramp(cx, y[0], FLOATS, 200 * n, 2));
            MUST(read_ramp(cx, y[1], 1, 100 * n + FLOATS - 1, 0));
        }
        const bool copies = !strcmp(ALL[k], NEITHER);
        CHECK_EQ(strict_count().imports - before.imports, copies ? 0 : 3);
        CHECK_EQ(strict_count().acquisitions - before.acquisitions, strcmp(ALL[k], KHRONOS) ? 0 : 12);
        CHECK_EQ(counters_of(cx).upload_bytes, copies ? 13 * BYTES : 0);
        CHECK(syncs.reads == (copies ? 13 : 0) && !syncs.writes && !syncs.open);
        MUST(tensor_release_recording(cx, step));
        MUST(tensor_release(cx, x));
        CHECK_EQ(open_descriptors(), descriptors);
        close_strict(cx);
    }
}

TEST(every_wait_for_eager_work_leaves_its_dma_buf_released) {
    const char *profiles[] = {ARM, KHRONOS, "discrete,khr_import=1"};
    FOR(k, COUNT(profiles)) {
        tensor_context *cx = strict_context(profiles[k]);
        const tensor_device device = tensor_current_device(cx);
        const frame in = new_frame(0), out = new_frame(0);
        tensor_t x = wrap(cx, in.descriptor, &READ_ONLY), y = wrap(cx, out.descriptor, NULL);
        FOR(way, 6) {
            expose(in, way);
            MUST(tensor_rebind_dma_buf(cx, x, in.descriptor));
            CHECK(tensor_add(cx, y, x, x).id);
            /* Enough for a fence of the library's own to fall among them. */
            FOR(again, way == 0 ? 300 : 0) CHECK(tensor_add(cx, y, x, x).id);
            tensor_t last = tensor_max(cx, TENSOR_NEW, y, TENSOR_ALL_AXES);
            if (way == 0) MUST(tensor_finish(cx));
            if (way == 1) MUST(tensor_wait(cx, tensor_flush(cx, device), TENSOR_FOREVER));
            if (way == 2) MUST(tensor_wait(cx, tensor_sync(cx, last, tensor_host(cx)), TENSOR_FOREVER));
            if (way == 3) MUST(read_ramp(cx, last, 1, 2 * (way + FLOATS - 1), 0));
            if (way == 4) MUST(tensor_rebind_dma_buf(cx, x, in.descriptor));
            if (way == 5) MUST(tensor_release(cx, y));
            CHECK_EQ(strict_count().acquired, 0);
            FOR(i, FLOATS) CHECK_EQ(out.values[i], 2 * (way + i));
        }
        close_strict(cx);
    }
}

TEST(planes_lie_at_offsets_in_padded_rows) {
    FOR(k, COUNT(ALL)) {
        tensor_context *cx = strict_context(ALL[k]);
        const frame frame = new_frame(0);
        tensor_layout layout = {
            .dtype = TENSOR_F32, .shape = TENSOR_DIMS(5, 3), .strides = TENSOR_DIMS(64, 1), .offset_bytes = 4 * 101};
        tensor_t x = tensor_wrap_dma_buf(cx, tensor_current_device(cx), frame.descriptor, 4 * 360, &layout,
                                         &READ_ONLY);
        CHECK(!close(frame.descriptor));
        MUST(read_ramp(cx, tensor_sum(cx, TENSOR_NEW, x, TENSOR_AXES(1)), 5, 101 + 102 + 103, 3 * 64));
        MUST(read_ramp(cx, tensor_select(cx, x, 1, 2), 5, 103, 64));
        close_strict(cx);
    }
}

static void count_call(void *count) {
    ++*(int *)count;
}

TEST(the_host_reads_and_writes_a_dma_buf_between_the_devices_work) {
    FOR(k, COUNT(IMPORTING)) {
        tensor_context *cx = strict_context(IMPORTING[k]);
        const frame first = new_frame(0), second = new_frame(7);
        int returns = 0;
        tensor_t x = wrap(cx, first.descriptor, &(tensor_loan){.release = count_call, .user = &returns});
        tensor_t pair = tensor_slice(cx, x, 0, 10, 12, 1);
        syncs.reads = syncs.writes = 0;
        MUST(read_ramp(cx, tensor_add(cx, x, x, x), FLOATS, 0, 2));
        MUST(tensor_write(cx, pair, (float[]){1, 2}, 8));
        MUST(read_ramp(cx, tensor_add(cx, pair, pair, pair), 2, 2, 2));
        CHECK(syncs.reads == 2 && syncs.writes == 1 && !syncs.open);

        /* What the host wrote last goes to the buffer that is given back. */
        MUST(tensor_write(cx, pair, (float[]){5, 6}, 8));
        CHECK_EQ(returns, 0);
        MUST(tensor_rebind_dma_buf(cx, x, second.descriptor));
        CHECK(returns == 1 && first.values[9] == 18 && first.values[10] == 5 && first.values[12] == 24);
        MUST(read_ramp(cx, x, FLOATS, 7, 1));
        expose(second, 9);
        MUST(tensor_rebind_dma_buf(cx, x, second.descriptor));
        MUST(tensor_use(cx, tensor_host(cx)));
        CHECK(tensor_add(cx, x, x, x).id);
        close_strict(cx);
        FOR(i, FLOATS) CHECK_EQ(second.values[i], 2 * (9 + i));
        CHECK_EQ(returns, 1);
    }
}

TEST(a_dma_buf_stays_acquired_for_the_callers_own_work) {
    tensor_context *cx = strict_context(KHRONOS);
    const frame frame = new_frame(5);
    tensor_t x = wrap(cx, frame.descriptor, &READ_ONLY);
    tensor_opencl_handles handles = {0};
    void *buffer;
    float first;
    MUST(tensor_opencl_get_handles(cx, tensor_current_device(cx), &handles));
    MUST(tensor_native(cx, x, tensor_current_device(cx), TENSOR_READ, &buffer, &(size_t){0}));
    MUST(tensor_finish(cx));
    CHECK(!clEnqueueReadBuffer(handles.queue, buffer, CL_FALSE, 0, sizeof first, &first, 0, NULL, NULL));
    MUST(tensor_rebind_dma_buf(cx, x, frame.descriptor));
    CHECK(first == 5 && strict_count().acquired == 0);
    close_strict(cx);
}

TEST(a_profile_changes_queues_only_once_dma_bufs_are_released) {
    tensor_context *cx = strict_context(KHRONOS);
    tensor_t x = wrap(cx, new_frame(5).descriptor, &READ_ONLY);
    FOR(ends, 2) {
        MUST(tensor_native(cx, x, tensor_current_device(cx), TENSOR_READ, &(void *){0}, &(size_t){0}));
        MUST(ends ? tensor_profile_end(cx, &(size_t){0}) : tensor_profile_begin(cx, NULL));
        MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, x, x), FLOATS, 10, 2));
    }
    close_strict(cx);
}

TEST(an_endless_stream_of_dma_bufs_holds_only_the_last_few) {
    FOR(k, COUNT(ALL)) {
        tensor_context *cx = strict_context(ALL[k]);
        tensor_t x = wrap(cx, new_frame(0).descriptor, &READ_ONLY);
        const int descriptors = open_descriptors();
        FOR(n, 100) {
            /* Each gets the number that the last one had. */
            const frame next = new_frame(n);
            MUST(tensor_rebind_dma_buf(cx, x, next.descriptor));
            CHECK(!close(next.descriptor));
            MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, x, x), FLOATS, 2 * n, 2));
        }
        CHECK(open_descriptors() - descriptors <= 2 * 31);
        close_strict(cx);
    }
}

static int reopened_for_reading(int descriptor) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return open(path, O_RDONLY);
}

TEST(what_is_wrong_with_a_dma_buf_is_said_and_changes_nothing) {
    FOR(k, COUNT(IMPORTING)) {
        tensor_context *cx = strict_context(IMPORTING[k]);
        const frame frame = new_frame(0), small = new_frame(0);
        const int read_only = reopened_for_reading(new_frame(3).descriptor), file = open(STRICT_LIBRARY, O_RDONLY);
        int pipe_ends[2];
        CHECK(!ftruncate(small.descriptor, BYTES / 2) && !pipe(pipe_ends));
        tensor_t x = wrap(cx, frame.descriptor, NULL), fixed = wrap(cx, read_only, &READ_ONLY);
        const int descriptors = open_descriptors();
        const struct {
            int descriptor;
            tensor_status status;
            const char *words;
        } cases[] = {
            {-1, TENSOR_ERROR_ARGUMENT, "the descriptor is -1"},
            {999, TENSOR_ERROR_ARGUMENT, "not that of a dma-buf"},
            {pipe_ends[0], TENSOR_ERROR_ARGUMENT, "not that of a dma-buf"},
            {small.descriptor, TENSOR_ERROR_ARGUMENT, "has 4096 bytes, not 8192"},
            {read_only, TENSOR_ERROR_READ_ONLY, "descriptor is read-only"},
        };
        FOR(n, COUNT(cases)) {
            REFUSED(wrap(cx, cases[n].descriptor, NULL), cases[n].status, cases[n].words);
            REFUSED(tensor_rebind_dma_buf(cx, x, cases[n].descriptor), cases[n].status, cases[n].words);
        }
        REFUSED(tensor_rebind_dma_buf(cx, fixed, file), TENSOR_ERROR_DEVICE, "CL_INVALID");
        REFUSED(tensor_wrap_dma_buf(cx, tensor_current_device(cx), frame.descriptor, 16, DENSE, NULL),
                TENSOR_ERROR_ARGUMENT, "16");
        REFUSED(tensor_wrap_dma_buf(cx, tensor_host(cx), frame.descriptor, BYTES, DENSE, NULL),
                TENSOR_ERROR_UNSUPPORTED, "imports no dma-buf");
        REFUSED(tensor_rebind_dma_buf(cx, ramp(cx, 4, 0), frame.descriptor), TENSOR_ERROR_ARGUMENT, "not wrap");
        REFUSED(tensor_add(cx, fixed, x, x), TENSOR_ERROR_READ_ONLY, "read-only");
        CHECK_EQ(open_descriptors(), descriptors);
        MUST(read_ramp(cx, tensor_add(cx, x, x, fixed), FLOATS, 3, 2));
        MUST(read_ramp(cx, fixed, FLOATS, 3, 1));
        close_strict(cx);
    }
}

TEST(a_dma_buf_is_written_only_where_it_is_imported_and_the_device_can_be_waited_for) {
    const struct {
        const char *profile, *words;
        tensor_opencl_options options;
    } cases[] = {
        {NEITHER, "mali imports no dma-buf", {0}},
        {ARM, "mali imports no dma-buf", {.force_copies = 1}},
        {ARM, "time-out", {.device_timeout_ms = 600000}},
    };
    FOR(k, COUNT(cases)) {
        strict_configure(cases[k].profile);
        tensor_context *cx = new_context();
        MUST(tensor_use(cx, open_strict(cx, cases[k].options)));
        const frame frame = new_frame(0);
        REFUSED(wrap(cx, frame.descriptor, NULL), TENSOR_ERROR_UNSUPPORTED, cases[k].words);
        tensor_t x = wrap(cx, frame.descriptor, &READ_ONLY);
        MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, x, x), FLOATS, 0, 2));
        close_strict(cx);
    }
}

/* Two frames. A step that fails is tried once more, and the end must be as without the fault. */
static void follow_two_frames(tensor_context *cx, const frame frames[2], tensor_t y) {
    tensor_t x = wrap(cx, frames[0].descriptor, &READ_ONLY);
    if (!x.id) tensor_clear_error(cx), x = wrap(cx, frames[0].descriptor, &READ_ONLY);
    FOR(n, 2) {
        CHECK(!tensor_rebind_dma_buf(cx, x, frames[n].descriptor) ||
              !tensor_rebind_dma_buf(cx, x, frames[n].descriptor));
        CHECK(tensor_add(cx, y, x, x).id || tensor_add(cx, y, x, x).id);
        CHECK(!read_ramp(cx, y, FLOATS, 2 * n, 2) || !read_ramp(cx, y, FLOATS, 2 * n, 2));
        CHECK_EQ(strict_count().acquired, 0);
    }
    CHECK(!tensor_release(cx, x));
}

TEST(every_driver_call_on_a_dma_buf_can_fail) {
    FOR(k, COUNT(ALL)) {
        tensor_context *cx = strict_context(ALL[k]);
        const frame frames[] = {new_frame(0), new_frame(1)};
        tensor_t y = ramp(cx, FLOATS, 0);
        follow_two_frames(cx, frames, y);
        const int descriptors = open_descriptors();
        for (long n = 0, faults = -1; strict_count().faults > faults; n++) {
            faults = strict_count().faults;
            strict_fail(n, 1, n % 2 ? CL_OUT_OF_HOST_MEMORY : CL_INVALID_OPERATION);
            follow_two_frames(cx, frames, y);
            strict_heal();
            CHECK_EQ(open_descriptors(), descriptors);
        }
        close_strict(cx);
    }
}

/* Uses an import of its own as the extension asks, less the step that the variable SKIP names. */
TEST(child_uses_an_import) {
    cl_mem clCreateBufferWithProperties(cl_context, const cl_ulong *, cl_mem_flags, size_t, void *, cl_int *);
    tensor_context *cx = strict_context(KHRONOS ",dry=1,alone=1");
    tensor_opencl_handles own = {0};
    MUST(tensor_opencl_get_handles(cx, tensor_current_device(cx), &own));
    CHECK(freopen("/dev/null", "w", stderr));
    cl_platform_id platform;
    CHECK(!clGetPlatformIDs(1, &platform, NULL));
    clEnqueueAcquireExternalMemObjectsKHR_fn acquire, release;
    *(void **)&acquire = clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueAcquireExternalMemObjectsKHR");
    *(void **)&release = clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueReleaseExternalMemObjectsKHR");
    const cl_ulong properties[] = {CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR, new_frame(0).descriptor, 0};
    cl_mem buffer = clCreateBufferWithProperties(own.context, properties, CL_MEM_READ_ONLY, BYTES, NULL, NULL);
    CHECK(!strcmp(getenv("SKIP"), "acquire") || !acquire(own.queue, 1, &buffer, 0, NULL, NULL));
    CHECK(!clEnqueueReadBuffer(own.queue, buffer, CL_TRUE, 0, 4, &(float){0}, 0, NULL, NULL));
    CHECK(!strcmp(getenv("SKIP"), "release") || !release(own.queue, 1, &buffer, 0, NULL, NULL));
    CHECK(!clReleaseMemObject(buffer));
    close_strict(cx);
}

TEST(the_driver_catches_a_missing_acquire_or_release) {
    const char *skipped[] = {"nothing", "acquire", "release"};
    FOR(k, COUNT(skipped)) {
        setenv("SKIP", skipped[k], 1);
        CHECK_EQ(run_test("child_uses_an_import"), k == 0);
    }
}
