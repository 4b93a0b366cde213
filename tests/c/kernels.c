/* Custom kernels, choosing a device, and working with the caller's own OpenCL objects. */
#define _POSIX_C_SOURCE 200809L
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <time.h>

#include "values.h"

static char text[4096];

/* out[i] = x[i] * scale + table[0], reversed within each pair through local memory; and calls[i] += 1. */
static tensor_kernel build_for(tensor_t x, tensor_t table) {
    char x_parameters[128], table_parameters[128], element[128], source[1024];
    OK(tensor_format_declaration(cx, x, "x", TENSOR_READ, x_parameters, 128, NULL));
    OK(tensor_format_declaration(cx, table, "table", TENSOR_READ, table_parameters, 128, NULL));
    OK(tensor_format_element(cx, x, "x", element, 128, NULL));
    CHECK_TEXT(x_parameters, "__global const float *x, tensor_metadata x_meta");
    CHECK_TEXT(table_parameters, "__constant float *table, tensor_metadata table_meta");
    snprintf(source, sizeof source,
             "__kernel void mix_up(%s, %s, __global float *out, __global float *calls, float scale,\n"
             "                     __local float *pair) {\n"
             "    int i = get_global_id(0);\n"
             "    pair[i %% 2] = %s * scale + table[0];\n"
             "    barrier(CLK_LOCAL_MEM_FENCE);\n"
             "    out[i] = pair[1 - i %% 2], calls[i] += STEP;\n"
             "}\n",
             x_parameters, table_parameters, element);
    return tensor_build_kernel(cx, source, "mix_up", "-DSTEP=1", text, sizeof text);
}

/* The tensors are written by this run's device, so the host's run crosses devices both ways. */
static void a_kernel_takes_any_view_and_is_recorded(tensor_device device) {
    tensor_device own = tensor_current_device(cx);
    tensor_t base = counting(TENSOR_DIMS(2, 3)), calls = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(4));
    tensor_t x = tensor_flip(cx, tensor_slice(cx, base, 1, 1, 3, 1), 0); /* 4 5 1 2 */
    tensor_t table = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(1), (float[]){100}, 4);
    tensor_t out = tensor_empty(cx, TENSOR_F32, TENSOR_DIMS(4));
    OK(tensor_set_kind(cx, table, TENSOR_KIND_UNIFORM));
    OK(tensor_use(cx, device));
    tensor_counters before = counters();
    tensor_kernel kernel = build_for(x, table);
    CHECK_THAT(kernel.id, "%s", text);
    CHECK(counters().builds + counters().cache_loads > before.builds + before.cache_loads);
    OK(tensor_use(cx, own));

    float scale = 2;
    tensor_arg args[] = {TENSOR_IN(x),    TENSOR_METADATA(x),   TENSOR_IN(table),     TENSOR_METADATA(table),
                         TENSOR_OUT(out), TENSOR_IN_OUT(calls), TENSOR_SCALAR(scale), TENSOR_LOCAL(8)};
    OK(tensor_launch(cx, kernel, TENSOR_DIMS(4), TENSOR_DIMS(2), args, 8));
    CHECK_VALUES(out, 110, 108, 104, 102);
    CHECK_EQ(tensor_launch(cx, kernel, TENSOR_DIMS(4), TENSOR_DIMS(3), args, 8), TENSOR_ERROR_ARGUMENT);
    CHECK_EQ(tensor_launch(cx, kernel, TENSOR_DIMS(4), TENSOR_DIMS(2), args, 7), TENSOR_ERROR_ARGUMENT);
    args[2].kind = TENSOR_ARG_IN_OUT;
    CHECK_EQ(tensor_launch(cx, kernel, TENSOR_DIMS(4), TENSOR_DIMS(2), args, 8), TENSOR_ERROR_READ_ONLY);
    args[2].kind = TENSOR_ARG_IN;

    OK(tensor_record_begin(cx));
    OK(tensor_launch(cx, kernel, TENSOR_DIMS(4), TENSOR_DIMS(2), args, 8));
    tensor_t total = tensor_add(cx, TENSOR_NEW, out, calls);
    tensor_recording step = tensor_record_end(cx, &total, 1);
    OK(tensor_release_kernel(cx, kernel));
    OK(tensor_set_flat(cx, table, 0, 200));
    OK(tensor_replay(cx, step));
    CHECK_VALUES(total, 212, 210, 206, 204);
}

static void a_bad_source_gives_its_log(tensor_device device) {
    static const char source[] = "__kernel void k(__global int *x) { x[0] = misspelt; }";
    OK(tensor_use(cx, tensor_host(cx)));
    CHECK_REFUSED(tensor_build_kernel(cx, source, "k", NULL, NULL, 0), TENSOR_ERROR_UNSUPPORTED);
    OK(tensor_use(cx, device));
    CHECK_REFUSED(tensor_build_kernel(cx, source, "k", NULL, text, sizeof text), TENSOR_ERROR_BUILD);
    CHECK_CONTAINS(text, "misspelt");
}

static void devices_are_listed_and_chosen(void) {
    tensor_opencl_properties listed = {0}, last = {0}, opened = {0};
    uint32_t count = 0;
    for (; !tensor_opencl_describe(cx, NULL, count, &listed); count++) last = listed;
    CHECK(count > 0 && tensor_error(cx) == TENSOR_ERROR_NO_DEVICE && last.compute_units && last.memory_bytes);

    CHECK(!setenv("TENSOR_DEVICE", "no such device", 1));
    CHECK_REFUSED(tensor_opencl_open(cx, NULL), TENSOR_ERROR_NO_DEVICE);
    tensor_device by_option = tensor_opencl_open(cx, &(tensor_opencl_options){.device = last.name});
    OK(tensor_opencl_get_properties(cx, by_option, &opened));
    CHECK_TEXT(opened.name, last.name);
    snprintf(text, sizeof text, "%u", count - 1);
    CHECK(!setenv("TENSOR_DEVICE", text, 1));
    OK(tensor_opencl_get_properties(cx, tensor_opencl_open(cx, NULL), &opened));
    CHECK_TEXT(opened.name, last.name);
}

static void count_references(cl_context context, cl_command_queue queue, cl_mem buffer, cl_uint counts[3]) {
    CHECK(!clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof *counts, &counts[0], NULL));
    CHECK(!clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof *counts, &counts[1], NULL));
    CHECK(!clGetMemObjectInfo(buffer, CL_MEM_REFERENCE_COUNT, sizeof *counts, &counts[2], NULL));
}

static void the_callers_queue_and_buffers_are_adopted(tensor_device like, bool on_host) {
    tensor_opencl_handles handles = {0};
    OK(tensor_opencl_get_handles(cx, like, &handles));
    cl_device_id id = handles.device;
    cl_context context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, id, 0, NULL);
    float values[2][2] = {{1, 2}, {3, 4}};
    cl_mem buffers[2];
    for (int k = 0; k < 2; k++) {
        CHECK((buffers[k] = clCreateBuffer(context, CL_MEM_READ_WRITE, 8, NULL, NULL)));
        CHECK(!clEnqueueWriteBuffer(queue, buffers[k], CL_TRUE, 0, 8, values[k], 0, NULL, NULL));
    }
    CHECK(!clFinish(queue));
    cl_uint before[3], after[3];
    count_references(context, queue, buffers[0], before);

    tensor_context *outer = cx;
    CHECK(!tensor_init(NULL, &cx));
    tensor_device device = tensor_opencl_open(cx, &(tensor_opencl_options){.queue = queue});
    OK(tensor_use(cx, on_host ? tensor_host(cx) : device));
    tensor_layout pair = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(2)};
    tensor_t x = tensor_wrap_native(cx, device, buffers[0], 8, &pair, NULL);
    CHECK_VALUES(tensor_neg(cx, x, x), -1, -2);
    OK(tensor_rebind_native(cx, x, buffers[1]));
    CHECK_VALUES(tensor_neg(cx, x, x), -3, -4);
    OK(tensor_destroy(cx));
    cx = outer;

    for (int k = 0; k < 2; k++)
        CHECK(!clEnqueueReadBuffer(queue, buffers[k], CL_TRUE, 0, 8, values[k], 0, NULL, NULL));
    CHECK(!memcmp(values, (float[]){-1, -2, -3, -4}, sizeof values) && !clFinish(queue));
    /* A driver's own threads may hold a finished command's references a moment longer. */
    for (int tries = 0; tries < 2000; tries++) {
        count_references(context, queue, buffers[0], after);
        if (after[0] <= before[0] && after[1] <= before[1] && after[2] <= before[2]) break;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    for (int k = 0; k < 3; k++) CHECK(after[k] >= 1 && after[k] <= before[k]);
    CHECK(!clReleaseMemObject(buffers[0]) && !clReleaseMemObject(buffers[1]));
    CHECK(!clReleaseCommandQueue(queue) && !clReleaseContext(context));
}

int main(int argc, char **argv) {
    cx = check_open(argc, argv);
    bool on_host = !check_on_opencl(argc, argv);
    tensor_device device = on_host ? tensor_opencl_open(cx, NULL) : tensor_current_device(cx);
    a_kernel_takes_any_view_and_is_recorded(device);
    the_callers_queue_and_buffers_are_adopted(device, on_host);
    a_bad_source_gives_its_log(device);
    devices_are_listed_and_chosen();
    return tensor_destroy(cx);
}
