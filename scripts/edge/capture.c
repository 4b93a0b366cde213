/* An OpenCL driver that runs nothing. It passes questions, builds and launches to capture.py, a line
 * each, on the socket whose descriptor is in EDGE_SOCKET. A reply is a status, a size and that many bytes. */
#define _POSIX_C_SOURCE 200809L
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define INFO cl_uint question, size_t room, void *out, size_t *size_out
#define WAITS cl_uint count, const cl_event *after, cl_event *event
#define GIVE(value, size) give(value, size, room, out, size_out)

struct _cl_mem {
    char *bytes;
};
struct _cl_program {
    int number;
};
struct _cl_kernel {
    int program;
    char *name;
};

/* Stands for every object that has no state. */
static int anything;
#define ANYTHING ((void *)&anything)

static FILE *stream(const char *mode) {
    static FILE *streams[2];
    FILE **one = &streams[*mode == 'w'];
    const char *descriptor = getenv("EDGE_SOCKET");
    if (!*one && (!descriptor || !(*one = fdopen(atoi(descriptor), mode)))) abort();
    return *one;
}
#define TELL(...) fprintf(stream("w"), __VA_ARGS__)

static cl_int give(const void *value, size_t size, size_t room, void *out, size_t *size_out) {
    if (out && room < size) return CL_INVALID_VALUE;
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return CL_SUCCESS;
}

static cl_int reply(size_t room, void *out, size_t *size_out) {
    static char value[1 << 16];
    int32_t head[2];
    fflush(stream("w"));
    if (fread(head, sizeof head, 1, stream("r")) != 1 || (size_t)head[1] > sizeof value) _Exit(1);
    if (fread(value, 1, head[1], stream("r")) != (size_t)head[1]) _Exit(1);
    return head[0] ? head[0] : GIVE(value, head[1]);
}

static void *made(void *object, cl_int *status) {
    if (!object) abort();
    if (status) *status = CL_SUCCESS;
    return object;
}

static cl_int enqueued(cl_event *event) {
    if (event) *event = ANYTHING;
    return CL_SUCCESS;
}

/* ---- The device ---- */

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *out, cl_uint *count) {
    if (out) *out = ANYTHING;
    if (count) *count = 1;
    return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *out,
                      cl_uint *count) {
    if (out) *out = ANYTHING;
    if (count) *count = 1;
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, INFO) {
    TELL("device %u\n", question);
    return reply(room, out, size_out);
}

cl_int clGetDeviceInfo(cl_device_id device, INFO) {
    TELL("device %u\n", question);
    return reply(room, out, size_out);
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *user,
                           cl_int *status) {
    return made(ANYTHING, status);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int *status) {
    return made(ANYTHING, status);
}

/* ---- Programs ---- */

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **parts, const size_t *sizes,
                                     cl_int *status) {
    static int programs;
    cl_program program = made(malloc(sizeof *program), status);
    program->number = programs++;
    for (cl_uint k = 0; k < count; k++) {
        size_t size = sizes && sizes[k] ? sizes[k] : strlen(parts[k]);
        TELL("source %d %zu\n", program->number, size);
        fwrite(parts[k], 1, size, stream("w"));
    }
    return program;
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries, cl_int *statuses,
                                     cl_int *status) {
    if (status) *status = CL_INVALID_BINARY;
    return NULL;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *user) {
    TELL("options %d %s\n", program->number, options ? options : "");
    return CL_SUCCESS;
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, INFO) {
    return GIVE("", 1);
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status) {
    cl_kernel kernel = made(malloc(sizeof *kernel), status);
    *kernel = (struct _cl_kernel){program->number, made(strdup(name), status)};
    return kernel;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, INFO) {
    TELL("kernel %d %s %u\n", kernel->program, kernel->name, question);
    return reply(room, out, size_out);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offsets,
                              const size_t *global, const size_t *local, WAITS) {
    size_t items = 1, group = 1;
    for (cl_uint k = 0; k < rank; k++) items *= global[k], group *= local ? local[k] : 0;
    TELL("launch %d %s %zu %zu\n", kernel->program, kernel->name, items, group);
    fflush(stream("w"));
    return enqueued(event);
}

/* ---- Memory ---- */

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status) {
    cl_mem buffer = made(malloc(sizeof *buffer), status);
    buffer->bytes = made(flags & CL_MEM_USE_HOST_PTR ? host : calloc(1, size), status);
    if (flags & CL_MEM_COPY_HOST_PTR) memcpy(buffer->bytes, host, size);
    return buffer;
}

cl_mem clCreateSubBuffer(cl_mem whole, cl_mem_flags flags, cl_buffer_create_type type, const void *region,
                         cl_int *status) {
    cl_mem part = made(malloc(sizeof *part), status);
    part->bytes = whole->bytes + ((const cl_buffer_region *)region)->origin;
    return part;
}

cl_mem clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                     const cl_image_desc *description, void *host, cl_int *status) {
    return made(calloc(1, sizeof(struct _cl_mem)), status);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                            const void *from, WAITS) {
    memmove(buffer->bytes + offset, from, size);
    return enqueued(event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                           void *to, WAITS) {
    memmove(to, buffer->bytes + offset, size);
    return enqueued(event);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                           size_t offset, size_t size, WAITS) {
    for (size_t at = offset; at < offset + size; at += pattern_size)
        memcpy(buffer->bytes + at, pattern, pattern_size);
    return enqueued(event);
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags,
                         size_t offset, size_t size, WAITS, cl_int *status) {
    enqueued(event);
    return made(buffer->bytes + offset, status);
}

/* ---- Calls that have nothing to do ---- */

cl_int clGetEventInfo(cl_event event, INFO) {
    return GIVE(&(cl_int){CL_COMPLETE}, sizeof(cl_int));
}

cl_int clGetEventProfilingInfo(cl_event event, INFO) {
    return GIVE(&(cl_ulong){0}, sizeof(cl_ulong));
}

void *clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    return NULL;
}

#define RETURNS(result, name, ...) \
    cl_int name(__VA_ARGS__) { return result; }
#define UNCOUNTED(Kind, type) \
    RETURNS(CL_SUCCESS, clRetain##Kind, type object) RETURNS(CL_SUCCESS, clRelease##Kind, type object)

UNCOUNTED(Context, cl_context)
UNCOUNTED(CommandQueue, cl_command_queue)
UNCOUNTED(MemObject, cl_mem)
UNCOUNTED(Program, cl_program)
UNCOUNTED(Kernel, cl_kernel)
UNCOUNTED(Event, cl_event)
RETURNS(CL_SUCCESS, clFlush, cl_command_queue queue)
RETURNS(CL_SUCCESS, clFinish, cl_command_queue queue)
RETURNS(CL_SUCCESS, clWaitForEvents, cl_uint count, const cl_event *events)
RETURNS(CL_SUCCESS, clSetKernelArg, cl_kernel kernel, cl_uint index, size_t size, const void *value)
RETURNS(enqueued(event), clEnqueueMarkerWithWaitList, cl_command_queue queue, WAITS)
RETURNS(enqueued(event), clEnqueueBarrierWithWaitList, cl_command_queue queue, WAITS)
RETURNS(enqueued(event), clEnqueueUnmapMemObject, cl_command_queue queue, cl_mem buffer, void *map, WAITS)
RETURNS(CL_INVALID_VALUE, clGetCommandQueueInfo, cl_command_queue queue, INFO)
RETURNS(CL_INVALID_VALUE, clGetMemObjectInfo, cl_mem buffer, INFO)
RETURNS(CL_INVALID_VALUE, clGetProgramInfo, cl_program program, INFO)
RETURNS(CL_INVALID_VALUE, clGetKernelInfo, cl_kernel kernel, INFO)
RETURNS(CL_KERNEL_ARG_INFO_NOT_AVAILABLE, clGetKernelArgInfo, cl_kernel kernel, cl_uint index, INFO)
