/* An OpenCL driver that does nothing but print each call with its arguments, in a form that does not
 * depend on the processor. Built from the Khronos header, it sees what a real driver would see. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A handle is the address of one of these, and prints as its index. */
static struct object {
    size_t size;
    void *bytes;
} objects[4096];
static size_t made = 3;
#define PLATFORM ((void *)&objects[1])
#define DEVICE ((void *)&objects[2])
static void *context;

static void *make(cl_int *status) {
    if (status) *status = CL_SUCCESS;
    return &objects[made++];
}

static void handle(const void *object) {
    size_t index = object ? ((uintptr_t)object - (uintptr_t)objects) / sizeof *objects : 0;
    if (index >= made || (object && object != &objects[index])) abort();
    printf(" #%zu", index);
}

static void number(unsigned long long value) {
    printf(" %llu", value);
}

static void bytes(const void *data, size_t size) {
    uint32_t hash = 2166136261u;
    for (size_t k = 0; data && k < size; k++) hash = (hash ^ ((const unsigned char *)data)[k]) * 16777619u;
    printf(" %zu:%08x", size, (unsigned)hash);
}

static void sizes(const size_t *list, cl_uint count) {
    for (cl_uint k = 0; k < count; k++) list ? number(list[k]) : (void)printf(" -");
}

#define CALL(first) (printf("\n%s", __func__), handle(first))
#define WAITS cl_uint count, const cl_event *after, cl_event *event
#define ENQUEUED enqueued(count, after, event)

static cl_int enqueued(WAITS) {
    printf(" after");
    for (cl_uint k = 0; k < count; k++) handle(after[k]);
    if (!count != !after) abort();
    if (event) printf(" gives"), handle(*event = make(NULL));
    return CL_SUCCESS;
}

#define INFO cl_uint name, size_t room, void *out, size_t *size_out
#define GIVE(type, ...) answer(name, (type[]){__VA_ARGS__}, sizeof (type[]){__VA_ARGS__}, room, out, size_out)

/* The caller must have exactly the room that this processor's type needs. */
static cl_int answer(cl_uint name, const void *value, size_t size, size_t room, void *out, size_t *size_out) {
    printf(" 0x%x", name);
    if (out && room != size) abort();
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return CL_SUCCESS;
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *out, cl_uint *count) {
    CALL(NULL), number(room);
    out ? (void)(*out = PLATFORM) : (void)(*count = 1);
    return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *out,
                      cl_uint *count) {
    CALL(platform), number(type), number(room);
    out ? (void)(*out = DEVICE) : (void)(*count = 1);
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, INFO) {
    return CALL(platform), GIVE(char, "Recorder");
}

cl_int clGetDeviceInfo(cl_device_id device, INFO) {
    CALL(device);
    switch (name) {
    case CL_DEVICE_NAME:
    case CL_DEVICE_VENDOR:
    case CL_DEVICE_VERSION:
    case CL_DRIVER_VERSION:
    case CL_DEVICE_PROFILE:
    case CL_DEVICE_EXTENSIONS: return GIVE(char, "OpenCL 1.2 recorder");
    case CL_DEVICE_PLATFORM: return GIVE(void *, PLATFORM);
    case CL_DEVICE_TYPE: return GIVE(cl_ulong, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_SINGLE_FP_CONFIG: return GIVE(cl_ulong, CL_FP_INF_NAN);
    case CL_DEVICE_GLOBAL_MEM_SIZE: return GIVE(cl_ulong, (cl_ulong)5 << 32);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return GIVE(cl_ulong, (cl_ulong)1 << 32);
    case CL_DEVICE_GLOBAL_MEM_CACHE_SIZE:
    case CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE:
    case CL_DEVICE_LOCAL_MEM_SIZE: return GIVE(cl_ulong, 32768);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
    case CL_DEVICE_MAX_PARAMETER_SIZE: return GIVE(size_t, 256);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return GIVE(size_t, 256, 128, 64);
    case CL_DEVICE_ADDRESS_BITS: return GIVE(cl_uint, 32);
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
        return GIVE(cl_uint, context != NULL); /* from the second opening on */
    default: return GIVE(cl_uint, 1);
    }
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *user,
                           cl_int *status) {
    CALL((void *)properties[1]), number(properties[0]), number(properties[2]), number(count),
        handle(*devices);
    number(notify || user);
    return context = make(status);
}

cl_command_queue clCreateCommandQueue(cl_context owner, cl_device_id device,
                                      cl_command_queue_properties flags, cl_int *status) {
    return CALL(owner), handle(device), number(flags), make(status);
}

cl_int clGetCommandQueueInfo(cl_command_queue queue, INFO) {
    CALL(queue);
    return name == CL_QUEUE_PROPERTIES ? GIVE(cl_ulong, 0)
                                       : GIVE(void *, name == CL_QUEUE_DEVICE ? DEVICE : context);
}

cl_mem clCreateBuffer(cl_context owner, cl_mem_flags flags, size_t size, void *host, cl_int *status) {
    CALL(owner), number(flags), number(size), number(host != NULL);
    objects[made] = (struct object){size, calloc(size, 1)};
    return make(status);
}

cl_int clGetMemObjectInfo(cl_mem buffer, INFO) {
    CALL(buffer);
    if (name == CL_MEM_SIZE) return GIVE(size_t, ((struct object *)buffer)->size);
    if (name == CL_MEM_TYPE) return GIVE(cl_uint, CL_MEM_OBJECT_BUFFER);
    return name == CL_MEM_FLAGS ? GIVE(cl_ulong, CL_MEM_READ_WRITE) : GIVE(void *, context);
}

cl_program clCreateProgramWithSource(cl_context owner, cl_uint count, const char **texts,
                                     const size_t *lengths, cl_int *status) {
    return CALL(owner), number(count), bytes(*texts, *lengths), make(status);
}

cl_program clCreateProgramWithBinary(cl_context owner, cl_uint count, const cl_device_id *devices,
                                     const size_t *lengths, const unsigned char **binaries, cl_int *each,
                                     cl_int *status) {
    CALL(owner), number(count), handle(*devices), bytes(*binaries, *lengths), number(each != NULL);
    return make(status);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *user) {
    return CALL(program), number(count), handle(*devices), printf(" '%s'", options), number(notify || user),
           0;
}

cl_int clGetProgramInfo(cl_program program, INFO) {
    CALL(program);
    if (name == CL_PROGRAM_BINARIES)
        return memcpy(*(void **)out, "binary", 6), number(room / sizeof(void *)), 0;
    return name == CL_PROGRAM_DEVICES ? GIVE(void *, DEVICE) : GIVE(size_t, 6);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, INFO) {
    return CALL(program), handle(device), GIVE(char, "a log");
}

cl_kernel clCreateKernel(cl_program program, const char *entry, cl_int *status) {
    return CALL(program), printf(" %s", entry), make(status);
}

cl_int clGetKernelInfo(cl_kernel kernel, INFO) {
    return CALL(kernel), GIVE(cl_uint, 4);
}

/* The scenario's own kernel: a buffer, two values and local memory. */
cl_int clGetKernelArgInfo(cl_kernel kernel, cl_uint index, INFO) {
    const cl_uint spaces[] = {CL_KERNEL_ARG_ADDRESS_GLOBAL, CL_KERNEL_ARG_ADDRESS_PRIVATE,
                              CL_KERNEL_ARG_ADDRESS_PRIVATE, CL_KERNEL_ARG_ADDRESS_LOCAL};
    CALL(kernel), number(index);
    if (name == CL_KERNEL_ARG_TYPE_NAME) return GIVE(char, "thing");
    return name == CL_KERNEL_ARG_TYPE_QUALIFIER ? GIVE(cl_ulong, 0) : GIVE(cl_uint, spaces[index]);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, INFO) {
    return CALL(kernel), handle(device),
           name == CL_KERNEL_LOCAL_MEM_SIZE ? GIVE(cl_ulong, 0) : GIVE(size_t, 256);
}

/* The scenario passes no value of a pointer's size. */
cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    return CALL(kernel), number(index),
           size == sizeof(cl_mem) ? handle(*(void *const *)value) : bytes(value, size), 0;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                              const size_t *global, const size_t *local, WAITS) {
    return CALL(queue), handle(kernel), sizes(offset, rank), sizes(global, rank), sizes(local, rank),
           ENQUEUED;
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                            size_t size, const void *from, WAITS) {
    return CALL(queue), handle(buffer), number(blocking), number(offset), bytes(from, size), ENQUEUED;
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, void *to, WAITS) {
    return CALL(queue), handle(buffer), number(blocking), number(offset), number(size), memset(to, 7, size),
           ENQUEUED;
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t width,
                           size_t offset, size_t size, WAITS) {
    return CALL(queue), handle(buffer), bytes(pattern, width), number(offset), number(size), ENQUEUED;
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags,
                         size_t offset, size_t size, WAITS, cl_int *status) {
    CALL(queue), handle(buffer), number(blocking), number(flags), number(offset), number(size);
    *status = ENQUEUED;
    return (char *)((struct object *)buffer)->bytes + offset;
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void *address, WAITS) {
    return CALL(queue), handle(buffer), number(address == ((struct object *)buffer)->bytes), ENQUEUED;
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, WAITS) {
    return CALL(queue), ENQUEUED;
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, WAITS) {
    return CALL(queue), ENQUEUED;
}

cl_int clGetEventInfo(cl_event event, INFO) {
    return CALL(event), GIVE(cl_int, CL_COMPLETE);
}

cl_int clGetEventProfilingInfo(cl_event event, INFO) {
    return CALL(event), GIVE(cl_ulong, (cl_ulong)name << 32);
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events) {
    return CALL(*events), number(count), 0;
}

#define PLAIN(name, type)                                                                                    \
    cl_int name(type object) {                                                                               \
        return CALL(object), 0;                                                                              \
    }

PLAIN(clRetainContext, cl_context)
PLAIN(clReleaseContext, cl_context)
PLAIN(clRetainCommandQueue, cl_command_queue)
PLAIN(clReleaseCommandQueue, cl_command_queue)
PLAIN(clRetainMemObject, cl_mem)
PLAIN(clReleaseMemObject, cl_mem)
PLAIN(clReleaseProgram, cl_program)
PLAIN(clReleaseKernel, cl_kernel)
PLAIN(clRetainEvent, cl_event)
PLAIN(clReleaseEvent, cl_event)
PLAIN(clFlush, cl_command_queue)
PLAIN(clFinish, cl_command_queue)
