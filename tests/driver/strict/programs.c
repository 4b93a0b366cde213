/* The strict driver's programs and kernels, which PoCL builds and runs within the profile's limits. */
#include "internal.h"

#include <stdio.h>

struct _cl_program {
    object base;
    char *source;
    bool from_binary, described, built;
    cl_program real;
};

struct _cl_kernel {
    object base;
    cl_program program;
    cl_kernel real;
    const char *declared; /* without PoCL, the parameters of a kernel that is described */
    cl_ulong local_bytes;
    cl_uint count;
    argument arguments[MAX_ARGUMENTS];
};

/* A binary is this, then the source: enough to tell when one is damaged or another driver's. */
static cl_ulong seal(const char *source, size_t size) {
    cl_ulong hash = 14695981039346656037u ^ settings.driver_version ^ (cl_ulong)*settings.name << 32;
    while (size--) hash = (hash ^ (unsigned char)*source++) * 1099511628211u;
    return hash;
}

static void destroy_program(void *self) {
    free(((cl_program)self)->source);
}

static cl_program new_program(cl_context context, const char *source, size_t size) {
    REQUIRE_ALIVE(context, CONTEXT);
    cl_program program = make(PROGRAM, sizeof *program, context, destroy_program);
    program->source = strndup(source, size);
    return program;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *sizes, cl_int *status) {
    ENTER_CREATE();
    REQUIRE(count == 1 && *texts, "the strict driver takes one string");
    return new_program(context, *texts, sizes && *sizes ? *sizes : strlen(*texts));
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries, cl_int *each,
                                     cl_int *status) {
    ENTER_CREATE();
    REQUIRE(count == 1 && is_device(*devices) && *sizes > sizeof(cl_ulong), "the arguments are invalid");
    const char *source = (const char *)*binaries + sizeof(cl_ulong);
    const size_t size = *sizes - sizeof(cl_ulong);
    REQUIRE(!memcmp(*binaries, &(cl_ulong){seal(source, size)}, sizeof(cl_ulong)),
            "the binary is damaged or stale");
    cl_program program = new_program(context, source, size);
    program->from_binary = true;
    if (each) *each = CL_SUCCESS;
    return program;
}

/* Text that breaks every type and keyword which the profile lacks. */
static void forbid_words(char *text, size_t room) {
    static const char *const TYPES[] = {"double", "long", "ulong"}, *const WIDTHS[] = {"",  "2", "3",
                                                                                       "4", "8", "16"};
    size_t used = 0;
    for (int type = 0; type < (settings.embedded ? 3 : 1); type++) {
        for (int width = 0; width < 6; width++) {
            used +=
                snprintf(text + used, room - used, "#define %s%s no_such_type\n", TYPES[type], WIDTHS[width]);
        }
    }
    if (settings.plain_compiler) {
        used += snprintf(text + used, room - used,
                         "#undef __clang__\n#define inline no_hints\n#define always_inline (\n"
                         "#undef _Pragma\n#define _Pragma no_hints\n");
    }
    snprintf(text + used, room - used, "#undef cl_khr_fp64\n#line 1\n");
}

/* PoCL has no subgroups, but those of one work-item need none. They are numbered backwards, as they may be. */
static const char SUBGROUP_FUNCTIONS[] =
    "#define get_max_sub_group_size() 1u\n#define get_sub_group_local_id() 0u\n"
    "#define get_sub_group_id() (uint)(get_local_size(0) - 1 - get_local_id(0))\n"
    "#define sub_group_reduce_add(x) (x)\n#define sub_group_reduce_min(x) (x)\n"
    "#define sub_group_reduce_max(x) (x)\n#define sub_group_any(x) (x)\n";

/* Arm's 8-bit dot products, by their specification: those of each setting of arm_dot. */
#define ARM_DOT(sum, bytes)                                                                     \
    "__attribute__((overloadable)) " sum " arm_dot(" bytes " a, " bytes " b) {\n"               \
    "    return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;\n"                               \
    "}\n"
#define ARM_DOTS ARM_DOT("int", "char4") ARM_DOT("uint", "uchar4")
static const char *const ARM_DOT_FUNCTIONS[] = {
    "", ARM_DOTS,
    ARM_DOTS "#define cl_arm_integer_dot_product_accumulate_int8 1\n"
             "#define arm_dot_acc(a, b, sum) (arm_dot(a, b) + (sum))\n"};

/* Each text is built once and kept, since tests open the same device thousands of times. */
static cl_int build_with_pocl(cl_program program, const char *options) {
    static struct build {
        struct build *next;
        char *key;
        cl_program real;
        cl_int status;
    } *builds;
    char prefix[2048], *key;
    forbid_words(prefix, sizeof prefix);
    const bool has_subgroups =
        settings.subgroups == INTEL_SUBGROUPS || (settings.subgroups && strstr(options, "-cl-std=CL3.0"));
    const char *defect = getenv("STRICT_DEFECT") ? getenv("STRICT_DEFECT") : "";
    REQUIRE(asprintf(&key, "%s -cl-kernel-arg-info\n%s\n%s%s%s%s", options, defect,
                     has_subgroups ? SUBGROUP_FUNCTIONS : "", ARM_DOT_FUNCTIONS[settings.arm_dot], prefix,
                     program->source) > 0,
            "out of memory");
    struct build *build = builds;
    while (build && (build->status || strcmp(build->key, key))) build = build->next;
    if (build) {
        free(key);
    } else {
        char *all_options = strndup(key, strcspn(key, "\n"));
        const char *text = key + strlen(all_options) + 1;
        cl_program real = pocl->clCreateProgramWithSource(pocl_context, 1, &text, NULL, NULL);
        build = malloc(sizeof *build);
        *build = (struct build){builds, key, real,
                                pocl->clBuildProgram(real, 1, &pocl_device, all_options, NULL, NULL)};
        free(all_options);
        builds = build;
    }
    program->real = build->real;
    return build->status;
}

static const char *refused_text;
static cl_int refusal;

void strict_refuse(const char *text, cl_int code) {
    refused_text = text, refusal = code;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *data) {
    ENTER_AS(program && program->from_binary ? "clBuildProgram of a binary" : __func__);
    REQUIRE_ALIVE(program, PROGRAM);
    REQUIRE(count == 1 && is_device(*devices) && options && !notify && !data, "the arguments are invalid");
    REQUIRE(program->from_binary || settings.compiler, "the device has no compiler");
    REQUIRE(!strstr(options, "-cl-std=CL2"), "the device has OpenCL C 1.2 and 3.0");
    REQUIRE(!strstr(options, "correctly-rounded"), "the device cannot round division correctly");
    disturb_caller();
    if (refused_text && strstr(program->source, refused_text)) return counts.refused_builds++, refusal;
    cl_int status = pocl ? build_with_pocl(program, options) : CL_SUCCESS;
    program->built = !status;
    program->described = !program->from_binary && strstr(options, "-cl-kernel-arg-info");
    counts.source_builds += !program->from_binary;
    return status;
}

cl_int clGetProgramInfo(cl_program program, cl_program_info name, INFO) {
    ENTER();
    REQUIRE_ALIVE(program, PROGRAM);
    const size_t size = strlen(program->source);
    switch (name) {
        ANSWER(CL_PROGRAM_DEVICES, cl_device_id, program->base.context->device);
        ANSWER(CL_PROGRAM_BINARY_SIZES, size_t, sizeof(cl_ulong) + size);
    case CL_PROGRAM_BINARIES:
        REQUIRE(program->built && out && room == sizeof(char *), "the arguments are invalid");
        memcpy(*(char **)out, &(cl_ulong){seal(program->source, size)}, sizeof(cl_ulong));
        memcpy(*(char **)out + sizeof(cl_ulong), program->source, size);
        return CL_SUCCESS;
    default: UNKNOWN_QUESTION;
    }
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info name, INFO) {
    ENTER();
    REQUIRE(is_alive(program, PROGRAM) && is_device(device) && name == CL_PROGRAM_BUILD_LOG,
            "the arguments are invalid");
    if (!program->real) return answer("", 1, room, out, size_out);
    return pocl->clGetProgramBuildInfo(program->real, pocl_device, name, room, out, size_out);
}

static void destroy_kernel(void *self) {
    cl_kernel kernel = self;
    for (cl_uint k = 0; k < kernel->count; k++) free(kernel->arguments[k].value);
    if (pocl) pocl->clReleaseKernel(kernel->real);
    drop(kernel->program);
}

static cl_int parameter_info(cl_kernel kernel, cl_uint index, cl_kernel_arg_info name, INFO) {
    return pocl ? pocl->clGetKernelArgInfo(kernel->real, index, name, room, out, size_out)
                : describe_parameter(kernel->declared, index, name, room, out, size_out);
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status) {
    ENTER_CREATE();
    REQUIRE(is_alive(program, PROGRAM) && program->built, "the program is not built");
    cl_kernel real = pocl ? pocl->clCreateKernel(program->real, name, status) : NULL;
    const char *declared = !pocl && program->described ? find_parameters(program->source, name) : NULL;
    if (pocl && !real) return NULL;
    if (!pocl && program->described && !declared) FAIL_WITH(CL_INVALID_KERNEL_NAME);
    cl_kernel kernel = make(KERNEL, sizeof *kernel, program->base.context, destroy_kernel);
    hold(kernel->program = program);
    kernel->real = real, kernel->declared = declared;
    if (declared) kernel->count = count_parameters(declared);
    if (real) {
        pocl->clGetKernelInfo(real, CL_KERNEL_NUM_ARGS, sizeof kernel->count, &kernel->count, NULL);
        pocl->clGetKernelWorkGroupInfo(real, pocl_device, CL_KERNEL_LOCAL_MEM_SIZE, 8, &kernel->local_bytes,
                                       NULL);
        if (kernel->local_bytes) kernel->local_bytes += settings.added_local_bytes;
    }
    REQUIRE(kernel->count <= MAX_ARGUMENTS, "the kernel has too many parameters");
    for (cl_uint k = 0; k < kernel->count; k++) {
        void *space = &kernel->arguments[k].space;
        REQUIRE(!parameter_info(kernel, k, CL_KERNEL_ARG_ADDRESS_QUALIFIER, 4, space, NULL), "PoCL is silent");
    }
    return kernel;
}

cl_int clGetKernelInfo(cl_kernel kernel, cl_kernel_info name, INFO) {
    ENTER();
    REQUIRE_ALIVE(kernel, KERNEL);
    switch (name) {
        ANSWER(CL_KERNEL_NUM_ARGS, cl_uint, kernel->count);
    default: UNKNOWN_QUESTION;
    }
}

cl_int clGetKernelArgInfo(cl_kernel kernel, cl_uint index, cl_kernel_arg_info name, INFO) {
    ENTER();
    REQUIRE(is_alive(kernel, KERNEL) && index < kernel->count, "the arguments are invalid");
    if (!kernel->program->described) return CL_KERNEL_ARG_INFO_NOT_AVAILABLE;
    return parameter_info(kernel, index, name, room, out, size_out);
}

static size_t group_limit(void) {
    return settings.kernel_work_group < settings.work_group ? settings.kernel_work_group
                                                            : settings.work_group;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, INFO) {
    ENTER();
    REQUIRE(is_alive(kernel, KERNEL) && is_device(device), "the arguments are invalid");
    switch (name) {
        ANSWER(CL_KERNEL_WORK_GROUP_SIZE, size_t, group_limit());
        ANSWER(CL_KERNEL_LOCAL_MEM_SIZE, cl_ulong, kernel->local_bytes);
    default: UNKNOWN_QUESTION;
    }
}

/* A kernel that is neither compiled nor described has the parameters that it is given. */
static void infer_parameter(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    REQUIRE(index < MAX_ARGUMENTS, "the kernel has too many parameters");
    if (index >= kernel->count) kernel->count = index + 1;
    cl_mem buffer = kernel->arguments[index].buffer = NULL;
    if (value && size == sizeof buffer) memcpy(&buffer, value, size);
    kernel->arguments[index].space = !value                     ? CL_KERNEL_ARG_ADDRESS_LOCAL
                                     : is_alive(buffer, BUFFER) ? CL_KERNEL_ARG_ADDRESS_GLOBAL
                                                                : CL_KERNEL_ARG_ADDRESS_PRIVATE;
}

/* As the specification allows, a kernel does not keep its buffers alive. */
cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    ENTER();
    REQUIRE_ALIVE(kernel, KERNEL);
    if (!pocl && !kernel->declared) infer_parameter(kernel, index, size, value);
    REQUIRE(index < kernel->count && size > 0, "the arguments are invalid");
    argument *to = &kernel->arguments[index];
    counts.arguments_set++;
    if (to->space == CL_KERNEL_ARG_ADDRESS_LOCAL) {
        REQUIRE(!value, "local memory takes no value");
    } else if (to->space == CL_KERNEL_ARG_ADDRESS_PRIVATE) {
        cl_int status = pocl ? pocl->clSetKernelArg(kernel->real, index, size, value) : CL_SUCCESS;
        if (status) return status;
        to->value = memcpy(realloc(to->value, size), value, size);
    } else {
        REQUIRE(size == sizeof(cl_mem), "a value is given for a pointer");
        to->buffer = value ? *(const cl_mem *)value : NULL;
        if (to->buffer) REQUIRE_ALIVE(to->buffer, BUFFER);
        to->serial = to->buffer ? to->buffer->base.serial : 0;
    }
    to->size = size;
    return CL_SUCCESS;
}

void free_launch(launch *launch) {
    for (cl_uint k = 0; k < launch->count; k++) free(launch->arguments[k].value);
    drop(launch->kernel);
    free(launch);
}

static void run_launch(cl_event command) {
    const launch *l = command->launch;
    if (settings.dry) return;
    cl_int status = CL_SUCCESS;
    for (cl_uint k = 0; k < l->count; k++) {
        const argument *from = &l->arguments[k];
        status |= pocl->clSetKernelArg(l->kernel->real, k, from->size,
                                       from->buffer ? &from->buffer->real : from->value);
    }
    status |= pocl->clEnqueueNDRangeKernel(pocl_queue, l->kernel->real, l->dimensions, l->offset, l->global,
                                           *l->local ? l->local : NULL, 0, NULL, NULL);
    REQUIRE(!status && !pocl->clFinish(pocl_queue), "PoCL refused the launch");
    for (int k = 0; k < command->buffer_count; k++) check_guards(command->buffers[k]);
}

static void take_grid(launch *to, const size_t *offset, const size_t *global, const size_t *local) {
    REQUIRE(to->dimensions >= 1 && to->dimensions <= 3, "the dimensions are invalid");
    size_t items = 1;
    for (cl_uint d = 0; d < to->dimensions; d++) {
        to->offset[d] = offset ? offset[d] : 0, to->global[d] = global[d],
        to->local[d] = local ? local[d] : 0;
        REQUIRE(global[d] > 0, "the launch is empty");
        REQUIRE(settings.address_bits > 32 || global[d] <= 0xffffffffu, "the launch is too large");
        REQUIRE(!local || (local[d] > 0 && global[d] % local[d] == 0),
                "work-groups do not divide the launch");
        REQUIRE(d < 2 || to->local[d] <= 64, "the work-group is too deep");
        items *= local ? local[d] : 1;
    }
    REQUIRE(items <= group_limit(), "the work-group is too large");
}

static cl_int take_arguments(cl_event command, cl_kernel kernel) {
    size_t parameter_bytes = 0, local_bytes = kernel->local_bytes;
    cl_int status = CL_SUCCESS;
    for (cl_uint k = 0; k < kernel->count; k++) {
        argument *to = &command->launch->arguments[k];
        *to = kernel->arguments[k];
        REQUIRE(to->size > 0, "an argument is not set");
        if (to->value) to->value = memcpy(malloc(to->size), to->value, to->size);
        parameter_bytes += to->value ? to->size : settings.address_bits / 8;
        local_bytes += to->space == CL_KERNEL_ARG_ADDRESS_LOCAL ? to->size : 0;
        if (!to->buffer) continue;
        cl_int code = use_buffer("clEnqueueNDRangeKernel", command, to->buffer);
        status = status ? status : code;
        REQUIRE(to->buffer->base.serial == to->serial, "an argument's buffer has been released");
        REQUIRE(!to->buffer->maps, "an argument's buffer is mapped");
        bool fits =
            to->space != CL_KERNEL_ARG_ADDRESS_CONSTANT || to->buffer->size <= settings.constant_bytes;
        REQUIRE(fits, "a __constant buffer is too large");
    }
    REQUIRE(parameter_bytes <= settings.parameter_bytes, "the arguments are too large");
    REQUIRE(local_bytes <= settings.local_bytes, "the kernel needs too much local memory");
    return status;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *global, const size_t *local, cl_uint count,
                              const cl_event *after, cl_event *event) {
    ENTER();
    REQUIRE_ALIVE(kernel, KERNEL);
    cl_event command = new_command(__func__, queue, count, after);
    launch *l = command->launch = calloc(1, sizeof *l + kernel->count * sizeof(argument));
    hold(l->kernel = kernel);
    l->dimensions = dimensions, l->count = kernel->count, command->run = run_launch;
    take_grid(l, offset, global, local);
    cl_int status = take_arguments(command, kernel);
    counts.launches += !status;
    counts.work_items += status ? 0 : global[0];
    return submit(command, status, CL_FALSE, event);
}
