/* Host memory that the driver is given must never be touched in a way that crashes the program. */
#include "common.h"

#include <CL/cl_ext.h>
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

static tensor_t wrap_part(tensor_context *cx, float *first, size_t count) {
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(count)};
    return tensor_wrap(cx, first, count * sizeof *first, &layout, &(tensor_loan){.read_only = true});
}

/* Adds up two tensors over a ramp, and returns the bytes that were uploaded for it. */
static size_t uploads_for_sum(tensor_context *cx, tensor_t a, tensor_t b, size_t count, float first) {
    const size_t before = counters_of(cx).upload_bytes;
    MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, a, b), count, first, 2));
    return counters_of(cx).upload_bytes - before;
}

/* The driver aborts on two buffers over the same bytes. */
TEST(memory_that_is_wrapped_twice_lies_under_one_buffer) {
    tensor_context *cx = strict_context("intel");
    float *page = new_page();
    float *pages = aligned_alloc(PAGE, 5 * PAGE);
    FOR(i, 5 * FLOATS) pages[i] = i;
    const size_t count = 2 * FLOATS, bytes = 2 * PAGE;
    tensor_t middle = wrap_part(cx, pages + FLOATS, count);
    CHECK_EQ(uploads_for_sum(cx, middle, middle, count, 2 * FLOATS), 0);
    FOR(start, 4) {
        tensor_t other = wrap_part(cx, pages + start * FLOATS, count);
        CHECK_EQ(uploads_for_sum(cx, middle, other, count, (1 + start) * FLOATS), start < 3 ? bytes : 0);
        MUST(tensor_release(cx, other));
    }
    MUST(tensor_release(cx, middle));
    middle = wrap_part(cx, pages + FLOATS, count);
    CHECK_EQ(uploads_for_sum(cx, middle, middle, count, 2 * FLOATS), 0);

    /* The caller's own buffer counts too. */
    cl_mem own = clCreateBuffer(handles_of(cx).context, CL_MEM_USE_HOST_PTR, PAGE, page, NULL);
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(FLOATS)};
    tensor_t adopted = tensor_wrap_native(cx, tensor_current_device(cx), own, PAGE, &layout, NULL);
    CHECK_EQ(uploads_for_sum(cx, adopted, wrap_part(cx, page, FLOATS), FLOATS, 0), PAGE);
    CHECK(!clReleaseMemObject(own));
    close_strict(cx);
}

TEST(an_ion_buffer_is_taken_wherever_its_descriptor_lies) {
    tensor_context *cx = strict_context("intel");
    struct {
        _Alignas(16) void *before;
        cl_mem_ion_host_ptr ion;
    } frame = {.ion = {{CL_MEM_ION_HOST_PTR_QCOM, CL_MEM_HOST_UNCACHED_QCOM}, -1, new_page()}};
    const cl_mem_flags flags = CL_MEM_USE_HOST_PTR | CL_MEM_EXT_HOST_PTR_QCOM;
    cl_mem buffer = clCreateBuffer(handles_of(cx).context, flags, PAGE, &frame.ion, NULL);
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(FLOATS)};
    tensor_t x = tensor_wrap_native(cx, tensor_current_device(cx), buffer, PAGE, &layout, NULL);
    MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, x, x), FLOATS, 0, 2));
    CHECK(!clReleaseMemObject(buffer));
    close_strict(cx);
}
