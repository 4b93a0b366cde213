/* The strict driver's buffers: allocated late, and guarded. */
#include "internal.h"

#include <CL/cl_ext.h>
#include <stdint.h>

enum { GUARD_BYTES = 128 };

/* The buffers over the host's memory that are alive, or that queued work still uses. */
static cl_mem over_host;

/* A discrete card's host-visible buffers take none of its memory. */
static bool takes_device_memory(cl_mem buffer) {
    return !buffer->host && (settings.unified || !(buffer->flags & CL_MEM_ALLOC_HOST_PTR));
}

static bool has_guards(cl_mem buffer) {
    return buffer->bytes && buffer->bytes != buffer->host && buffer->bytes != buffer->import.memory;
}

static void destroy_buffer(void *self) {
    cl_mem buffer = self;
    drop_maps(buffer);
    for (cl_mem *link = &over_host; buffer->host && *link; link = &(*link)->next_over_host) {
        if (*link != buffer) continue;
        *link = buffer->next_over_host;
        break;
    }
    if (buffer->real) pocl->clReleaseMemObject(buffer->real);
    if (has_guards(buffer)) free(buffer->bytes - GUARD_BYTES);
    drop_import(buffer);
    counts.buffer_bytes -= buffer->charged;
}

cl_int commit(cl_mem buffer) {
    if (buffer->committed) return CL_SUCCESS;
    if (takes_device_memory(buffer)) {
        if (counts.buffer_bytes + buffer->size > settings.memory_bytes)
            return CL_MEM_OBJECT_ALLOCATION_FAILURE;
        counts.buffer_bytes += buffer->charged = buffer->size;
    }
    if (!buffer->bytes) {
        void *start;
        REQUIRE(!posix_memalign(&start, GUARD_BYTES, buffer->size + 2 * GUARD_BYTES), "out of memory");
        buffer->bytes = (unsigned char *)start + GUARD_BYTES;
        memset(start, GUARD, GUARD_BYTES);
        memset(buffer->bytes + buffer->size, GUARD, GUARD_BYTES);
        if (!settings.dry) memset(buffer->bytes, RUBBISH, buffer->size);
    }
    buffer->committed = true;
    if (!pocl) return CL_SUCCESS;
    buffer->real = pocl->clCreateBuffer(pocl_context, CL_MEM_USE_HOST_PTR, buffer->size, buffer->bytes, NULL);
    REQUIRE(buffer->real, "PoCL made no buffer");
    return CL_SUCCESS;
}

void check_guards(cl_mem buffer) {
    for (size_t k = 0; k < GUARD_BYTES && has_guards(buffer); k++) {
        REQUIRE(*(buffer->bytes - 1 - k) == GUARD, "a kernel wrote before a buffer");
        REQUIRE(buffer->bytes[buffer->size + k] == GUARD, "a kernel wrote past a buffer");
    }
}

/* Under cl_qcom_ion_host_ptr, the argument describes the memory. */
static void *place_over_host(cl_mem buffer, void *argument) {
    unsigned char *host = buffer->host_argument = argument;
    if (buffer->flags & CL_MEM_EXT_HOST_PTR_QCOM) {
        const cl_mem_ion_host_ptr *ion = argument;
        REQUIRE(ion->ext_host_ptr.allocation_type == CL_MEM_ION_HOST_PTR_QCOM, "the allocation is not ION's");
        host = ion->ion_hostptr;
        REQUIRE(host && (uintptr_t)host % 4096 == 0, "the ION memory is not aligned to a page");
    }
    for (cl_mem other = over_host; other; other = other->next_over_host) {
        const bool apart = host + buffer->size <= other->host || other->host + other->size <= host;
        REQUIRE(apart || other->base.context != buffer->base.context, "two buffers overlap in host memory");
    }
    buffer->next_over_host = over_host, over_host = buffer;
    return buffer->host = host;
}

cl_mem new_buffer(cl_context context, cl_mem_flags flags, size_t size) {
    REQUIRE_ALIVE(context, CONTEXT);
    REQUIRE(size > 0 && size <= settings.buffer_bytes, "the buffer is empty or too large");
    cl_mem buffer = make(BUFFER, sizeof *buffer, context, destroy_buffer);
    buffer->flags = flags, buffer->size = size;
    return buffer;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status) {
    const bool visible = flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR);
    ENTER_CREATE_AS(visible ? "clCreateBuffer that the host sees" : __func__);
    REQUIRE(!host == !(flags & CL_MEM_USE_HOST_PTR), "the flags and the host's memory disagree");
    cl_mem buffer = new_buffer(context, flags, size);
    if (host) host = place_over_host(buffer, host);
    counts.buffers_made++;
    size_t alignment = settings.in_place_alignment;
    if (host && alignment && (uintptr_t)host % alignment == 0 && size % 64 == 0) {
        buffer->bytes = host;
    } else if (host) {
        commit(buffer);
        memcpy(buffer->bytes, host, size);
    }
    return buffer;
}

cl_int clGetMemObjectInfo(cl_mem buffer, cl_mem_info name, INFO) {
    ENTER();
    REQUIRE_ALIVE(buffer, BUFFER);
    switch (name) {
        ANSWER(CL_MEM_CONTEXT, cl_context, buffer->base.context);
        ANSWER(CL_MEM_TYPE, cl_mem_object_type, CL_MEM_OBJECT_BUFFER);
        ANSWER(CL_MEM_SIZE, size_t, buffer->size);
        ANSWER(CL_MEM_FLAGS, cl_mem_flags, buffer->flags);
        ANSWER(CL_MEM_HOST_PTR, void *, buffer->host_argument);
        ANSWER(CL_MEM_REFERENCE_COUNT, cl_uint, buffer->base.references);
    default: UNKNOWN_QUESTION;
    }
}

void run_copy(cl_event command) {
    if (command->to != command->from) memcpy(command->to, command->from, command->size);
}

static void run_fill(cl_event command) {
    memset(command->to, *(unsigned char *)command->owned, command->size);
}

/* Makes `command` one on a range of a buffer, and points both of its ends there. */
cl_int use_range(const char *call, cl_event command, cl_mem buffer, size_t offset, size_t size) {
    cl_int status = use_buffer(call, command, buffer);
    if (!size || offset > buffer->size || size > buffer->size - offset)
        violation(call, "the range is invalid");
    if (buffer->maps && strcmp(call, "clEnqueueMapBuffer")) violation(call, "the buffer is mapped");
    if (buffer->import.memory && !buffer->import.snapshot) violation(call, "only kernels may use Arm's imports");
    if (!status) command->from = command->to = buffer->bytes + offset;
    command->size = size, command->run = run_copy;
    return status;
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                            size_t size, const void *from, cl_uint count, const cl_event *after,
                            cl_event *event) {
    ENTER();
    cl_event command = new_command(__func__, queue, count, after);
    cl_int status = use_range(__func__, command, buffer, offset, size);
    command->from = from;
    counts.copied_bytes += size;
    return submit(command, status, blocking, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, void *to, cl_uint count, const cl_event *after, cl_event *event) {
    ENTER();
    cl_event command = new_command(__func__, queue, count, after);
    cl_int status = use_range(__func__, command, buffer, offset, size);
    command->to = to;
    counts.copied_bytes += size;
    return submit(command, status, blocking, event);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t width,
                           size_t offset, size_t size, cl_uint count, const cl_event *after,
                           cl_event *event) {
    ENTER();
    REQUIRE(width && width <= 128 && !(width & (width - 1)), "the pattern's size is invalid");
    REQUIRE(offset % width == 0 && size % width == 0, "the pattern does not fit the range");
    REQUIRE(!memcmp(pattern, (const char *)pattern + 1, width - 1), "the strict driver fills with one byte");
    cl_event command = new_command(__func__, queue, count, after);
    cl_int status = use_range(__func__, command, buffer, offset, size);
    command->owned = memcpy(malloc(1), pattern, 1);
    command->run = run_fill;
    return submit(command, status, CL_FALSE, event);
}
