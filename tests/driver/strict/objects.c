/* The strict driver's objects, their reference counts, and its injected faults. */
#include "internal.h"

#include <pthread.h>
#include <search.h>
#include <stdint.h>
#include <stdio.h>

strict_counts counts;
bool device_lost;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *living;
static long serials, first_failing, last_failing, losing;
static cl_int failing_code;
static bool torn_down, forked;

void violation(const char *call, const char *what) {
    fprintf(stderr, "strict driver: %s: %s\n", call, what);
    abort();
}

static void tear_down(void) {
    torn_down = true;
}

static void note_fork(void) {
    forked = true;
}

cl_int enter(const char *call) {
    if (forked) violation(call, "the driver was started before a fork");
    if (torn_down) violation(call, "the driver's global destructors have run");
    pthread_mutex_lock(&lock);
    if (!counts.calls) {
        start_pocl();
        atexit(tear_down);
        pthread_atfork(NULL, NULL, note_fork);
    }
    counts.calls++;
    device_lost |= counts.calls == losing;
    if (counts.calls < first_failing || counts.calls > last_failing) return CL_SUCCESS;
    counts.faults++, counts.failed_call = call;
    return failing_code;
}

void leave(const cl_int *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

strict_counts strict_count(void) {
    pthread_mutex_lock(&lock);
    strict_counts now = counts;
    pthread_mutex_unlock(&lock);
    return now;
}

void strict_fail(long skip, long count, cl_int code) {
    first_failing = counts.calls + skip + 1;
    last_failing = counts.calls + skip + count;
    failing_code = code;
}

void strict_lose(long skip) {
    losing = counts.calls + skip + 1;
}

void strict_heal(void) {
    last_failing = losing = 0;
    device_lost = false;
    strict_refuse(NULL, CL_SUCCESS);
}

static int by_address(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *make(kind kind, size_t size, cl_context context, void (*destroy)(void *)) {
    object *self = calloc(1, size);
    REQUIRE(self && tsearch(self, &living, by_address), "out of memory");
    *self = (object){.kind = kind, .serial = ++serials, .references = 1, .holds = 1, .destroy = destroy};
    if (context) hold(self->context = context);
    counts.objects++;
    counts.events += kind == EVENT;
    return self;
}

/* A context or a queue may be named for as long as anything holds it; the rest need a reference. */
bool is_alive(const void *handle, kind kind) {
    const object *self = handle;
    return tfind(handle, &living, by_address) && self->kind == kind &&
           (self->references > 0 || kind == CONTEXT);
}

void hold(void *handle) {
    ((object *)handle)->holds++;
}

void drop(void *handle) {
    object *self = handle;
    if (--self->holds > 0) return;
    if (self->destroy) self->destroy(self);
    if (self->context) drop(self->context);
    counts.objects--;
    counts.events -= self->kind == EVENT;
    tdelete(self, &living, by_address);
    free(self);
}

static cl_int retain(const char *call, void *handle, kind kind) {
    LOCK(call);
    if (!is_alive(handle, kind)) violation(call, "the object is released or invented");
    object *self = handle;
    if (!fault && self->references++ == 0) hold(self);
    return fault;
}

static cl_int release(const char *call, void *handle, kind kind) {
    LOCK(call);
    object *self = handle;
    if (!is_alive(handle, kind) || self->references == 0)
        violation(call, "the object is released or invented");
    if (--self->references > 0) return fault;
    if (kind == QUEUE) drain(handle);
    if (kind == BUFFER && ((cl_mem)handle)->maps && !device_lost && counts.calls > last_failing + 2) {
        violation(call, "the buffer is still mapped");
    }
    drop(self);
    return fault;
}

#define COUNTED(Name, type, kind)                                                                            \
    cl_int clRetain##Name(type handle) {                                                                     \
        return retain(__func__, handle, kind);                                                               \
    }                                                                                                        \
    cl_int clRelease##Name(type handle) {                                                                    \
        return release(__func__, handle, kind);                                                              \
    }

COUNTED(Context, cl_context, CONTEXT)
COUNTED(CommandQueue, cl_command_queue, QUEUE)
COUNTED(MemObject, cl_mem, BUFFER)
COUNTED(Program, cl_program, PROGRAM)
COUNTED(Kernel, cl_kernel, KERNEL)
COUNTED(Event, cl_event, EVENT)

cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *size_out) {
    REQUIRE(!out || room >= size, "the answer does not fit");
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return CL_SUCCESS;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *devices,
                           void (*notify)(const char *, const void *, size_t, void *), void *data,
                           cl_int *status) {
    ENTER_CREATE();
    REQUIRE(properties && properties[0] == CL_CONTEXT_PLATFORM, "the platform is left to the driver");
    REQUIRE(count == 1 && is_device(devices[0]) && (notify || !data), "the arguments are invalid");
    cl_context context = make(CONTEXT, sizeof *context, NULL, NULL);
    context->device = devices[0];
    disturb_caller();
    return context;
}

cl_int clGetContextInfo(cl_context context, cl_context_info name, INFO) {
    ENTER();
    REQUIRE_ALIVE(context, CONTEXT);
    switch (name) {
        ANSWER(CL_CONTEXT_REFERENCE_COUNT, cl_uint, context->base.references);
    default: UNKNOWN_QUESTION;
    }
}
