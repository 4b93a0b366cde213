/* Linked into the classifier with ld's --wrap, to audit what each of its frames costs.
 *
 * Wrapping reaches only the calls of the program and of libtensor.a, so the allocations counted are
 * ours and not the driver's. AUDIT_COPIES=1 makes a device that shares memory copy all the same. */
#include <stdio.h>
#include <stdlib.h>

#include <tensor.h>

static _Atomic size_t heap_calls;

#define COUNTED(type, name, parameters, arguments)                                                           \
    type __real_##name parameters;                                                                           \
    type __wrap_##name parameters {                                                                          \
        heap_calls++;                                                                                        \
        return __real_##name arguments;                                                                      \
    }

COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(void *, realloc, (void *old, size_t size), (old, size))
COUNTED(int, posix_memalign, (void **block, size_t align, size_t size), (block, align, size))

tensor_device __real_tensor_opencl_open(tensor_context *, const tensor_opencl_options *);
tensor_status __real_tensor_write(tensor_context *, tensor_t, const void *, size_t);
tensor_status __real_tensor_read(tensor_context *, tensor_t, void *, size_t);

static tensor_counters before;
static size_t heap_calls_before;
static bool in_frame;

tensor_device __wrap_tensor_opencl_open(tensor_context *cx, const tensor_opencl_options *options) {
    (void)options;
    size_t calls = heap_calls;
    tensor_device device = __real_tensor_opencl_open(cx, &(tensor_opencl_options){.force_copies = !!getenv("AUDIT_COPIES")});
    fprintf(stderr, "open heap=%zu\n", heap_calls - calls);
    return device;
}

/* A frame begins with its pixels... */
tensor_status __wrap_tensor_write(tensor_context *cx, tensor_t x, const void *data, size_t size_bytes) {
    in_frame = !tensor_get_counters(cx, &before);
    heap_calls_before = heap_calls;
    return __real_tensor_write(cx, x, data, size_bytes);
}

/* ...and ends with its scores. */
tensor_status __wrap_tensor_read(tensor_context *cx, tensor_t x, void *data, size_t size_bytes) {
    tensor_status status = __real_tensor_read(cx, x, data, size_bytes);
    size_t heap = heap_calls - heap_calls_before;
    tensor_counters now = {0};
    if (in_frame && !tensor_get_counters(cx, &now)) {
#define SINCE(field) (size_t)(now.field - before.field)
        fprintf(stderr, "frame heap=%zu uploads=%zu downloads=%zu builds=%zu allocations=%zu pool=%zu launches=%zu\n", heap,
                SINCE(uploads), SINCE(downloads), SINCE(builds) + SINCE(cache_loads), SINCE(allocations),
                SINCE(pool_bytes), SINCE(launches));
    }
    in_frame = false;
    return status;
}
