/* What the strict driver's files share. */
#ifndef STRICT_INTERNAL_H
#define STRICT_INTERNAL_H

#define _GNU_SOURCE
#include "strict.h"

#include <CL/cl_icd.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(hidden)

typedef struct profile {
    const char *name, *vendor;
    size_t type, unified, embedded, address_bits, compute_units, vector_width;
    size_t work_group, kernel_work_group, local_bytes, dedicated_local, parameter_bytes, constant_bytes;
    size_t memory_bytes, buffer_bytes;
    size_t in_place_alignment; /* at which CL_MEM_USE_HOST_PTR makes no hidden copy; 0 for never */
    size_t added_local_bytes;  /* what the compiler adds to a kernel that declares local memory */
    size_t rounds_up;          /* starting and building leave the caller's rounding mode changed */
    size_t subgroups;          /* 0, or one of the kinds below. Each has one work-item */
    size_t arm_dot;            /* 1 for Arm's 8-bit dot product; 2 if it also has the form that accumulates */
    size_t compiler, driver_version;
    size_t plain_compiler; /* it is not Clang, and takes no hints about inlining and unrolling */
    size_t arm_import;     /* it has cl_arm_import_memory_dma_buf, as it was before version 1.1.0 */
    size_t khr_import;     /* it has cl_khr_external_memory_dma_buf */
    size_t platforms; /* the last has the device; with three, the first has a CPU and the second nothing */
    size_t devices;
    size_t dry;   /* kernels are checked but not run */
    size_t alone; /* with `dry`: nor are they compiled, and PoCL is not loaded */
    size_t hang;  /* no command ever ends */
} profile;

/* cl_khr_subgroups, cl_intel_subgroups, or the feature of OpenCL 3.0 without either. */
enum { KHRONOS_SUBGROUPS = 1, INTEL_SUBGROUPS, CORE_SUBGROUPS };

typedef enum { CONTEXT, QUEUE, BUFFER, PROGRAM, KERNEL, EVENT } kind;

/* The start of every object. It lives while the user or the driver holds it. */
typedef struct object {
    kind kind;
    long serial;
    int references, holds;
    void (*destroy)(void *self);
    struct _cl_context *context;
} object;

struct _cl_context {
    object base;
    cl_device_id device;
};

/* An open map. */
typedef struct map {
    struct map *next;
    cl_map_flags flags;
    size_t offset, size;
    unsigned char *address;
    unsigned char *pages; /* around it, with one that faults at each end; null over the host's memory */
    size_t pages_size;
} map;

/* The dma-buf under a buffer. */
typedef struct import {
    unsigned char *memory;
    unsigned char *snapshot; /* of the memory when it was acquired; null under Arm's extension */
    int descriptor;          /* that the driver owns, or -1 */
    cl_command_queue holder; /* that has acquired it, by the commands queued so far */
} import;

struct _cl_mem {
    object base;
    cl_mem_flags flags;
    size_t size;
    unsigned char *bytes; /* the device's; null until the first use */
    unsigned char *host;  /* given with CL_MEM_USE_HOST_PTR */
    void *host_argument;  /* the same, or the descriptor that named it */
    cl_mem next_over_host;
    map *maps;
    import import;
    size_t charged;
    bool committed;
    cl_mem real;
    cl_event last_use; /* null once that has run */
};

enum { MAX_ARGUMENTS = 64, GUARD = 0xa5, RUBBISH = 0xff };

typedef struct argument {
    cl_kernel_arg_address_qualifier space;
    size_t size; /* 0 until it is set */
    void *value;
    cl_mem buffer;
    long serial;
} argument;

typedef struct launch {
    struct _cl_kernel *kernel;
    cl_uint dimensions, count;
    size_t offset[3], global[3], local[3];
    argument arguments[];
} launch;

/* Every command is an event, whether or not the user has asked for it. */
struct _cl_event {
    object base;
    cl_command_queue queue;
    cl_event next, after;
    cl_int status;
    bool timed;
    cl_ulong times[4];
    void (*run)(cl_event self);
    cl_mem buffers[MAX_ARGUMENTS];
    int buffer_count;
    void *to, *owned; /* `owned` is freed with the command */
    const void *from;
    size_t size;
    launch *launch;
};

extern profile settings;
extern strict_counts counts;
extern bool device_lost;
extern const cl_icd_dispatch *pocl;
extern cl_device_id pocl_device;
extern cl_context pocl_context;
extern cl_command_queue pocl_queue;

/* objects.c */
_Noreturn void violation(const char *call, const char *what);
cl_int enter(const char *call);
void leave(const cl_int *unused);
void *make(kind kind, size_t size, cl_context context, void (*destroy)(void *));
bool is_alive(const void *handle, kind kind);
void hold(void *handle);
void drop(void *handle);
cl_int answer(const void *value, size_t size, size_t room, void *out, size_t *size_out);

/* profiles.c */
void start_pocl(void);
void disturb_caller(void);
bool is_device(cl_device_id device);

/* queues.c */
cl_event new_command(const char *call, cl_command_queue queue, cl_uint count, const cl_event *after);
cl_int use_buffer(const char *call, cl_event command, cl_mem buffer);
cl_int submit(cl_event command, cl_int status, cl_bool blocking, cl_event *event);
void drain(cl_command_queue queue);

/* buffers.c */
cl_int commit(cl_mem buffer);
void check_guards(cl_mem buffer);
cl_mem new_buffer(cl_context context, cl_mem_flags flags, size_t size);
cl_int use_range(const char *call, cl_event command, cl_mem buffer, size_t offset, size_t size);
void run_copy(cl_event command);

/* maps.c */
void drop_maps(cl_mem buffer);

/* imports.c */
void drop_import(cl_mem buffer);

/* declarations.c */
const char *find_parameters(const char *source, const char *name);
cl_uint count_parameters(const char *parameters);
cl_int describe_parameter(const char *parameters, cl_uint index, cl_kernel_arg_info name, size_t room,
                          void *out, size_t *size_out);

/* programs.c */
void free_launch(launch *launch);

#pragma GCC visibility pop

#define REQUIRE(condition, what) ((condition) ? (void)0 : violation(__func__, what))
#define REQUIRE_ALIVE(handle, kind) REQUIRE(is_alive(handle, kind), "a " #kind " is released or invented")

/* Opens an entry point: holds the driver's lock until it returns, and sets `fault`. */
#define LOCK(call) __attribute__((cleanup(leave))) const cl_int fault = enter(call)
#define ENTER_AS(call)                                                                                       \
    LOCK(call);                                                                                              \
    if (fault) return fault
#define ENTER() ENTER_AS(__func__)
#define FAIL_WITH(code) return (status ? (void)(*status = (code)) : (void)0), NULL
#define ENTER_CREATE_AS(call)                                                                                \
    LOCK(call);                                                                                              \
    if (fault) FAIL_WITH(fault);                                                                             \
    if (status) *status = CL_SUCCESS
#define ENTER_CREATE() ENTER_CREATE_AS(__func__)

/* The last three parameters of every clGet...Info, and a case of its switch. */
#define INFO size_t room, void *out, size_t *size_out
#define ANSWER(name, type, value)                                                                            \
    case name: return answer(&(type){value}, sizeof(type), room, out, size_out)
#define ANSWER_TEXT(name, text)                                                                              \
    case name: return answer(text, strlen(text) + 1, room, out, size_out)
#define UNKNOWN_QUESTION violation(__func__, "the strict driver has no answer to this question")

#endif
