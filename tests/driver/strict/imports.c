/* The strict driver's imports of dma-bufs, by the specifications of Arm's and Khronos's extensions.
 *
 * Under Arm's, kernels work in the memory itself. Under Khronos's they have a copy, which acquiring fills and
 * releasing empties, and nobody else may write the memory in between. */
#include "internal.h"

#include <CL/cl_ext.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* As in both, the buffer keeps the memory alive. Null if the descriptor names none of that size. */
static cl_mem import_buffer(cl_context context, cl_mem_flags flags, int descriptor, size_t size) {
    REQUIRE(flags == CL_MEM_READ_WRITE || flags == CL_MEM_READ_ONLY, "the strict driver takes no such flags");
    struct stat status;
    REQUIRE(!fstat(descriptor, &status), "the descriptor is not open");
    REQUIRE(size <= (size_t)status.st_size, "the dma-buf is smaller than the buffer");
    /* Only a memfd has seals. */
    if (fcntl(descriptor, F_GET_SEALS) < 0) return NULL;
    const int protection = PROT_READ | (flags == CL_MEM_READ_WRITE ? PROT_WRITE : 0);
    void *memory = mmap(NULL, size, protection, MAP_SHARED, descriptor, 0);
    REQUIRE(memory != MAP_FAILED, "the descriptor does not allow these flags");
    cl_mem buffer = new_buffer(context, flags, size);
    buffer->import = (import){.memory = memory, .descriptor = -1};
    counts.imports++;
    return buffer;
}

void drop_import(cl_mem buffer) {
    if (!buffer->import.memory) return;
    REQUIRE(!buffer->import.holder || device_lost || counts.faults, "the buffer was never released");
    REQUIRE(buffer->import.descriptor < 0 || !close(buffer->import.descriptor),
            "the driver's descriptor was closed for it");
    munmap(buffer->import.memory, buffer->size);
    free(buffer->import.snapshot);
}

static cl_mem import_for_arm(cl_context context, cl_mem_flags flags, const cl_import_properties_arm *properties,
                             void *memory, size_t size, cl_int *status) {
    ENTER_CREATE_AS("clImportMemoryARM");
    REQUIRE(properties && properties[0] == CL_IMPORT_TYPE_ARM && properties[1] == CL_IMPORT_TYPE_DMA_BUF_ARM &&
                !properties[2],
            "the properties are not those of a dma-buf");
    cl_mem buffer = import_buffer(context, flags, *(int *)memory, size);
    if (!buffer) FAIL_WITH(CL_INVALID_VALUE);
    buffer->bytes = buffer->import.memory;
    return buffer;
}

cl_mem clCreateBufferWithProperties(cl_context context, const cl_ulong *properties, cl_mem_flags flags,
                                    size_t size, void *host, cl_int *status) {
    ENTER_CREATE();
    REQUIRE(settings.khr_import, "the device imports nothing");
    REQUIRE(properties && properties[0] == CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR && !properties[2] && !host,
            "the arguments are not those of a dma-buf");
    cl_mem buffer = import_buffer(context, flags, (int)properties[1], size);
    if (!buffer) FAIL_WITH(CL_INVALID_PROPERTY);
    buffer->import.descriptor = (int)properties[1];
    buffer->import.snapshot = malloc(size);
    return buffer;
}

static void run_acquire(cl_event command) {
    const cl_mem buffer = command->buffers[0];
    memcpy(buffer->import.snapshot, buffer->import.memory, buffer->size);
    memcpy(buffer->bytes, buffer->import.memory, buffer->size);
}

static void run_release(cl_event command) {
    const cl_mem buffer = command->buffers[0];
    const import *import = &buffer->import;
    REQUIRE(!memcmp(import->memory, import->snapshot, buffer->size), "the dma-buf was written while acquired");
    if (memcmp(buffer->bytes, import->snapshot, buffer->size)) {
        REQUIRE(buffer->flags != CL_MEM_READ_ONLY, "a kernel wrote to a read-only buffer");
        memcpy(import->memory, buffer->bytes, buffer->size);
    }
    memset(buffer->bytes, RUBBISH, buffer->size);
    counts.acquired--;
}

#define HANDOVER                                                                                             \
    cl_command_queue queue, cl_uint buffer_count, const cl_mem *buffers, cl_uint count,                      \
        const cl_event *after, cl_event *event

static cl_int acquire(HANDOVER) {
    ENTER_AS("clEnqueueAcquireExternalMemObjectsKHR");
    REQUIRE(buffer_count == 1 && is_alive(*buffers, BUFFER) && (*buffers)->import.snapshot,
            "the strict driver takes one imported buffer");
    REQUIRE(!(*buffers)->import.holder, "the buffer is acquired already");
    cl_event command = new_command(__func__, queue, count, after);
    (*buffers)->import.holder = queue;
    const cl_int status = use_buffer(__func__, command, *buffers);
    if (status) (*buffers)->import.holder = NULL;
    counts.acquisitions += !status, counts.acquired += !status;
    command->run = run_acquire;
    return submit(command, status, CL_FALSE, event);
}

static cl_int release(HANDOVER) {
    ENTER_AS("clEnqueueReleaseExternalMemObjectsKHR");
    REQUIRE(buffer_count == 1 && is_alive(*buffers, BUFFER) && (*buffers)->import.snapshot,
            "the strict driver takes one imported buffer");
    cl_event command = new_command(__func__, queue, count, after);
    use_buffer(__func__, command, *buffers);
    (*buffers)->import.holder = NULL;
    command->run = run_release;
    return submit(command, CL_SUCCESS, CL_FALSE, event);
}

void *clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    REQUIRE(platform && name, "the arguments are invalid");
    typedef void (*function)(void);
    const struct {
        const char *name;
        bool present;
        union {
            function function;
            void *address;
        } as;
    } functions[] = {
        {"clImportMemoryARM", settings.arm_import, {(function)import_for_arm}},
        {"clEnqueueAcquireExternalMemObjectsKHR", settings.khr_import, {(function)acquire}},
        {"clEnqueueReleaseExternalMemObjectsKHR", settings.khr_import, {(function)release}},
    };
    for (size_t k = 0; k < sizeof functions / sizeof *functions; k++) {
        if (strcmp(name, functions[k].name)) continue;
        REQUIRE(functions[k].present, "the device lacks that extension");
        return functions[k].as.address;
    }
    return NULL;
}
