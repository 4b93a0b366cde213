/* Host memory that the driver is given must never be touched in a way that crashes the program. */
#include "common.h"

#include <sys/mman.h>

enum { PAGE = 4096, FLOATS = PAGE / sizeof(float) };

static float *new_page(void) {
    float *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    FOR(i, FLOATS) page[i] = i;
    return page;
}

static tensor_t wrap_page(tensor_context *cx, float *page) {
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(FLOATS)};
    return tensor_wrap(cx, page, PAGE, &layout, NULL);
}

static tensor_opencl_handles handles_of(tensor_context *cx) {
    tensor_opencl_handles handles = {0};
    MUST(tensor_opencl_get_handles(cx, tensor_current_device(cx), &handles));
    return handles;
}

TEST(transfers_arrive_under_a_time_out) {
    const char *profiles[] = {"discrete", "intel"};
    setenv("TENSOR_DEVICE_TIMEOUT_MS", "600000", 1);
    FOR(k, COUNT(profiles)) {
        tensor_context *cx = strict_context(profiles[k]);
        float *input = new_page(), *output = new_page();
        tensor_t x = wrap_page(cx, input), y = wrap_page(cx, output);
        MUST(read_ramp(cx, tensor_add(cx, y, x, x), FLOATS, 0, 2));
        FOR(i, FLOATS) CHECK(output[i] == 2 * i);
        close_strict(cx);
    }
}

/* The device wakes up after it was given up, and carries out its uploads, kernels and downloads. */
TEST(a_device_that_timed_out_leaves_the_hosts_memory_alone) {
    const char *profiles[][2] = {{"discrete", "discrete,hang=1"}, {"intel", "intel,hang=1"}};
    setenv("TENSOR_DEVICE_TIMEOUT_MS", "200", 1);
    FOR(k, COUNT(profiles)) {
        tensor_context *cx = strict_context(profiles[k][0]);
        cl_command_queue queue = handles_of(cx).queue;
        float *input = new_page(), *output = new_page();
        tensor_t x = wrap_page(cx, input), y = wrap_page(cx, output);
        strict_configure(profiles[k][1]);
        REFUSED(read_ramp(cx, tensor_add(cx, y, x, x), FLOATS, 0, 2), TENSOR_ERROR_LOST, "timed out");
        CHECK_EQ(tensor_destroy(cx), TENSOR_OK);
        CHECK(!mprotect(input, PAGE, PROT_NONE) && !mprotect(output, PAGE, PROT_NONE));
        CHECK(strict_count().pending > 0);
        strict_configure(profiles[k][0]);
        CHECK(!clFinish(queue) && strict_count().pending == 0);
    }
}

TEST(a_buffer_over_unaligned_memory_is_refused) {
    tensor_context *cx = strict_context("intel");
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(4)};
    float *page = new_page();
    cl_mem aligned = clCreateBuffer(handles_of(cx).context, CL_MEM_USE_HOST_PTR, 16, page + 4, NULL);
    cl_mem unaligned = clCreateBuffer(handles_of(cx).context, CL_MEM_USE_HOST_PTR, 16, page + 9, NULL);
    tensor_device device = tensor_current_device(cx);
    REFUSED(tensor_wrap_native(cx, device, unaligned, 16, &layout, NULL), TENSOR_ERROR_ARGUMENT, "aligned");
    MUST(read_ramp(cx, tensor_wrap_native(cx, device, aligned, 16, &layout, NULL), 4, 4, 1));
    CHECK(!clReleaseMemObject(aligned) && !clReleaseMemObject(unaligned));
    close_strict(cx);
}
