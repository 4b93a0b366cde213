/* OpenCL devices, on the strict driver of the tests. It checks every call and makes every transfer, but neither
 * compiles nor runs a kernel. */
#include "../../tests/driver/strict/strict.h"

#include <sys/mman.h>

/* any_string gives these names. */
static const char KERNEL_SOURCE[] = "kernel void w(global float *x) {}\n"
                                    "kernel void k(global const float *x, tensor_metadata x_meta) {}\n"
                                    "kernel void x_1(constant int *x, local int *scratch, int count) {}\n";

/* The buffers that this run has made for tensor_wrap_native. */
static struct {
    cl_mem at[16];
    size_t count;
} native;

static void choose_profile(void) {
    static const char *const PROFILES[] = {"discrete", "mali,arm_import=1", "intel,khr_import=1", "vivante",
                                           "embedded"};
    char text[96];
    snprintf(text, sizeof text, "%s,dry=1,alone=1,buffer_bytes=%d", PICK(PROFILES), 4 * LARGE);
    strict_configure(text);
    native.count = 0;
}

static tensor_opencl_options *any_opencl_options(void) {
    tensor_opencl_options *options = zeroed(&run.passing, sizeof *options);
    options->library = STRICT_LIBRARY, options->cache_folder = "";
    options->device = rarely() ? any_string() : "";
    options->force_copies = maybe(), options->spare_bytes = (size_t)any_integer();
    return options;
}

static void open_opencl(void) {
    const tensor_opencl_options *options = any_opencl_options();
    begin(world.side->cx, "opencl_open");
    took_device(tensor_opencl_open(world.side->cx, options));
}

/* Makes the newest device current, and builds a kernel for it. */
static void start_with_a_kernel(void) {
    tensor_context *cx = world.side->cx;
    tensor_use(cx, (tensor_device){world.side->handles[DEVICES][(world.side->made[DEVICES] - 1) % SLOTS]});
    begin(cx, "build_kernel");
    took_kernel(tensor_build_kernel(cx, KERNEL_SOURCE, maybe() ? "k" : "w", NULL, NULL, 0));
}

/* Fails one of the next driver calls, or loses every device. */
static void upset_driver(void) {
    if (rarely())
        strict_lose((long)below(32));
    else
        strict_fail((long)below(32), 1, maybe() ? CL_OUT_OF_RESOURCES : CL_INVALID_OPERATION);
}

static tensor_device mostly_current(void) {
    if (world.nested || rarely()) return (tensor_device){any_handle(DEVICES)};
    return tensor_current_device(world.side->cx);
}

/* Null, or a new buffer of an OpenCL device: a wild cl_mem is beyond what a library can check. */
static void *any_native_buffer(void) {
    tensor_opencl_handles handles = {0};
    if (world.nested || native.count == COUNT(native.at) ||
        tensor_opencl_get_handles(world.side->cx, mostly_current(), &handles))
        return nothing();
    last_length = rarely() ? (size_t)any_integer() : 256, last_lent = NULL;
    cl_mem_flags flags = rarely() ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
    cl_mem buffer = clCreateBuffer(handles.context, flags, 256, NULL, NULL);
    return buffer ? native.at[native.count++] = buffer : NULL;
}

/* No descriptor, or that of a new memfd: any other number could name one of the fuzzer's own files. */
static int any_dma_buf(void) {
    static int newest = -1;
    last_lent = NULL;
    if (world.nested || rarely()) return -1;
    close(newest);
    newest = memfd_create("frame", 0);
    return ftruncate(newest, rarely() ? 64 : 4096) ? -1 : newest;
}

static void release_native_buffers(void) {
    while (native.count) clReleaseMemObject(native.at[--native.count]);
}
