/* The platforms and devices that the strict driver pretends to have. */
#include "internal.h"

#include <dlfcn.h>
#include <fenv.h>
#include <stddef.h>
#include <stdio.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define MAX_NUM_SUB_GROUPS 0x105C /* from OpenCL 2.1 on */
#define GPU .type = CL_DEVICE_TYPE_GPU, .compiler = 1, .platforms = 1, .devices = 1

/* clang-format off */
static const profile PROFILES[] = {
    {"mali", "ARM", GPU, .unified = 1, .address_bits = 64, .compute_units = 4, .vector_width = 4,
     .work_group = 384, .kernel_work_group = 64, .local_bytes = 32 * KIB, .parameter_bytes = 1024,
     .constant_bytes = 64 * KIB, .memory_bytes = 2048 * MIB, .buffer_bytes = 512 * MIB},
    {"mali-g610", "ARM", GPU, .unified = 1, .address_bits = 64, .compute_units = 4, .vector_width = 4,
     .work_group = 1024, .kernel_work_group = 512, .local_bytes = 32 * KIB, .parameter_bytes = 1024,
     .constant_bytes = 64 * KIB, .memory_bytes = 4096 * MIB, .buffer_bytes = 1024 * MIB,
     .subgroups = KHRONOS_SUBGROUPS, .arm_dot = 2},
    {"adreno", "QUALCOMM", GPU, .unified = 1, .address_bits = 64, .compute_units = 3, .vector_width = 1,
     .work_group = 1024, .kernel_work_group = 512, .local_bytes = 32 * KIB, .dedicated_local = 1,
     .parameter_bytes = 1024, .constant_bytes = 64 * KIB, .memory_bytes = 2048 * MIB,
     .buffer_bytes = 512 * MIB, .subgroups = KHRONOS_SUBGROUPS},
    {"vivante", "Vivante Corporation", GPU, .unified = 1, .embedded = 1, .address_bits = 32,
     .compute_units = 1, .vector_width = 4, .work_group = 16, .kernel_work_group = 12,
     .local_bytes = 16 * KIB, .dedicated_local = 1, .parameter_bytes = 256, .constant_bytes = 4 * KIB,
     .memory_bytes = 256 * MIB, .buffer_bytes = 128 * MIB, .plain_compiler = 1},
    {"intel", "Intel(R) Corporation", GPU, .unified = 1, .address_bits = 64, .compute_units = 24,
     .vector_width = 1, .work_group = 256, .kernel_work_group = 256, .local_bytes = 64 * KIB,
     .dedicated_local = 1, .parameter_bytes = 1024, .constant_bytes = 64 * KIB,
     .memory_bytes = 2048 * MIB, .buffer_bytes = 1024 * MIB, .in_place_alignment = 4096,
     .subgroups = INTEL_SUBGROUPS},
    {"discrete", "NVIDIA Corporation", GPU, .address_bits = 64, .compute_units = 20, .vector_width = 1,
     .work_group = 1024, .kernel_work_group = 256, .local_bytes = 48 * KIB, .dedicated_local = 1,
     .parameter_bytes = 4352, .constant_bytes = 64 * KIB, .memory_bytes = 4096 * MIB,
     .buffer_bytes = 1024 * MIB},
    {"embedded", "Nobody", GPU, .embedded = 1, .address_bits = 32, .compute_units = 1, .vector_width = 1,
     .work_group = 1, .kernel_work_group = 1, .local_bytes = KIB, .dedicated_local = 1,
     .parameter_bytes = 256, .constant_bytes = KIB, .memory_bytes = 256 * MIB, .buffer_bytes = 64 * MIB},
};

#define SETTING(name) {#name, offsetof(profile, name)}
static const struct { const char *name; size_t offset; } SETTINGS[] = {
    SETTING(work_group), SETTING(kernel_work_group), SETTING(memory_bytes), SETTING(buffer_bytes),
    SETTING(compiler), SETTING(driver_version), SETTING(platforms), SETTING(devices), SETTING(dry),
    SETTING(alone), SETTING(hang), SETTING(in_place_alignment), SETTING(added_local_bytes),
    SETTING(rounds_up), SETTING(dedicated_local), SETTING(subgroups),
    SETTING(arm_import), SETTING(khr_import), SETTING(arm_dot),
};
/* clang-format on */

struct _cl_platform_id {
    cl_device_id device;
};
struct _cl_device_id {
    cl_platform_id platform;
};

static struct _cl_platform_id platforms[3];
static struct _cl_device_id cpu = {&platforms[0]}, gpu = {&platforms[2]};
static struct _cl_platform_id platforms[3] = {{&cpu}, {NULL}, {&gpu}};

profile settings;
const cl_icd_dispatch *pocl;
cl_device_id pocl_device;
cl_context pocl_context;
cl_command_queue pocl_queue;

static bool starts_item(const char *text, const char *name, char end) {
    size_t length = strlen(name);
    return !strncmp(text, name, length) && (text[length] == end || !text[length]);
}

void strict_configure(const char *text) {
    size_t k = 0, count = sizeof PROFILES / sizeof *PROFILES;
    while (k < count && !starts_item(text, PROFILES[k].name, ',')) k++;
    REQUIRE(k < count, "there is no such profile");
    settings = PROFILES[k];
    while ((text = strchr(text, ','))) {
        text++;
        count = sizeof SETTINGS / sizeof *SETTINGS;
        for (k = 0; k < count && !starts_item(text, SETTINGS[k].name, '=');) k++;
        REQUIRE(k < count && strchr(text, '='), "there is no such setting");
        *(size_t *)((char *)&settings + SETTINGS[k].offset) = strtoull(strchr(text, '=') + 1, NULL, 0);
    }
}

void start_pocl(void) {
    if (!settings.name) strict_configure(getenv("STRICT_PROFILE") ? getenv("STRICT_PROFILE") : "discrete");
    if (settings.alone) return;
    void *library = dlopen("libpocl.so.2", RTLD_NOW), *(*find)(const char *) = NULL;
    REQUIRE(library, "PoCL is not installed");
    cl_int (*list)(cl_uint, cl_platform_id *, cl_uint *) = NULL;
    *(void **)&find = dlsym(library, "clGetExtensionFunctionAddress");
    *(void **)&list = find ? find("clIcdGetPlatformIDsKHR") : NULL;
    cl_platform_id platform;
    REQUIRE(list && !list(1, &platform, NULL), "PoCL has no platform");
    pocl = *(const cl_icd_dispatch **)(void *)platform;
    REQUIRE(!pocl->clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &pocl_device, NULL), "PoCL has no device");
    pocl_context = pocl->clCreateContext(NULL, 1, &pocl_device, NULL, NULL, NULL);
    pocl_queue = pocl->clCreateCommandQueue(pocl_context, pocl_device, 0, NULL);
    REQUIRE(pocl_queue, "PoCL's device does not open");
}

void disturb_caller(void) {
    if (settings.rounds_up) fesetround(FE_UPWARD);
}

bool is_device(cl_device_id device) {
    return device == &cpu || device == &gpu;
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *out, cl_uint *count) {
    ENTER();
    REQUIRE(out ? room > 0 : count != NULL, "the arguments are invalid");
    disturb_caller();
    if (count) *count = settings.platforms;
    for (size_t k = 0; out && k < room && k < settings.platforms; k++)
        out[k] = &platforms[3 - settings.platforms + k];
    return settings.platforms ? CL_SUCCESS : CL_PLATFORM_NOT_FOUND_KHR;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, INFO) {
    ENTER();
    REQUIRE(platform >= platforms && platform < platforms + 3, "the platform is invented");
    switch (name) {
        ANSWER_TEXT(CL_PLATFORM_NAME, "Strict");
    default: UNKNOWN_QUESTION;
    }
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *out,
                      cl_uint *count) {
    ENTER();
    REQUIRE(type && (out ? room > 0 : count != NULL), "the arguments are invalid");
    if (!platform->device || !settings.devices) return CL_DEVICE_NOT_FOUND;
    if (count) *count = 1;
    if (out) *out = platform->device;
    return CL_SUCCESS;
}

/* The questions that a driver may refuse, and still be used. */
static bool is_optional(cl_device_info name) {
    return name == CL_DEVICE_HOST_UNIFIED_MEMORY || name == MAX_NUM_SUB_GROUPS ||
           name == CL_DEVICE_IMAGE_SUPPORT || name == CL_DEVICE_IMAGE_MAX_BUFFER_SIZE ||
           name == CL_DEVICE_HALF_FP_CONFIG;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, INFO) {
    ENTER_AS(is_optional(name) ? "clGetDeviceInfo of an optional feature" : __func__);
    REQUIRE(is_device(device), "the device is invented");
    const profile *s = &settings;
    const size_t sides[3] = {s->work_group, s->work_group, s->work_group < 64 ? s->work_group : 64};
    const cl_device_fp_config floats = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
    char text[32], extensions[256] = "cl_khr_byte_addressable_store";
    if (s->subgroups == KHRONOS_SUBGROUPS) strcat(extensions, " cl_khr_subgroups");
    if (s->subgroups == INTEL_SUBGROUPS) strcat(extensions, " cl_intel_subgroups");
    if (s->arm_import) strcat(extensions, " cl_arm_import_memory cl_arm_import_memory_dma_buf");
    if (s->khr_import) strcat(extensions, " cl_khr_external_memory cl_khr_external_memory_dma_buf");
    if (s->arm_dot) strcat(extensions, " cl_arm_integer_dot_product_int8");
    snprintf(text, sizeof text, "%zu.0", s->driver_version);
    switch (name) {
        ANSWER_TEXT(CL_DEVICE_NAME, device == &cpu ? "a strict CPU" : s->name);
        ANSWER_TEXT(CL_DEVICE_VENDOR, s->vendor);
        ANSWER_TEXT(CL_DEVICE_VERSION, "OpenCL 3.0 strict");
        ANSWER_TEXT(CL_DEVICE_OPENCL_C_VERSION, "OpenCL C 1.2");
        ANSWER_TEXT(CL_DRIVER_VERSION, text);
        ANSWER_TEXT(CL_DEVICE_PROFILE, s->embedded ? "EMBEDDED_PROFILE" : "FULL_PROFILE");
        ANSWER_TEXT(CL_DEVICE_EXTENSIONS, extensions);
        ANSWER(CL_DEVICE_PLATFORM, cl_platform_id, device->platform);
        ANSWER(CL_DEVICE_TYPE, cl_device_type, device == &cpu ? CL_DEVICE_TYPE_CPU : s->type);
        ANSWER(CL_DEVICE_VENDOR_ID, cl_uint, 0);
        ANSWER(CL_DEVICE_AVAILABLE, cl_bool, CL_TRUE);
        ANSWER(CL_DEVICE_ENDIAN_LITTLE, cl_bool, CL_TRUE);
        ANSWER(CL_DEVICE_COMPILER_AVAILABLE, cl_bool, s->compiler);
        ANSWER(CL_DEVICE_HOST_UNIFIED_MEMORY, cl_bool, s->unified);
        ANSWER(CL_DEVICE_MAX_COMPUTE_UNITS, cl_uint, device == &cpu ? 256 : s->compute_units);
        ANSWER(CL_DEVICE_MAX_CLOCK_FREQUENCY, cl_uint, 800);
        ANSWER(CL_DEVICE_ADDRESS_BITS, cl_uint, s->address_bits);
        ANSWER(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, cl_uint, s->vector_width);
        ANSWER(CL_DEVICE_SINGLE_FP_CONFIG, cl_device_fp_config,
               floats | (s->embedded ? 0 : CL_FP_DENORM | CL_FP_FMA));
        ANSWER(CL_DEVICE_MAX_WORK_GROUP_SIZE, size_t, s->work_group);
        ANSWER(CL_DEVICE_MAX_PARAMETER_SIZE, size_t, s->parameter_bytes);
        ANSWER(CL_DEVICE_LOCAL_MEM_SIZE, cl_ulong, s->local_bytes);
        ANSWER(CL_DEVICE_LOCAL_MEM_TYPE, cl_uint, s->dedicated_local ? CL_LOCAL : CL_GLOBAL);
        ANSWER(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, cl_ulong, s->constant_bytes);
        ANSWER(MAX_NUM_SUB_GROUPS, cl_uint, s->subgroups ? s->work_group : 0);
        ANSWER(CL_DEVICE_MAX_CONSTANT_ARGS, cl_uint, 4);
        ANSWER(CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl_ulong, s->buffer_bytes);
        ANSWER(CL_DEVICE_GLOBAL_MEM_SIZE, cl_ulong, s->memory_bytes);
        ANSWER(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, cl_ulong, 256 * KIB);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return answer(sides, sizeof sides, room, out, size_out);
    default: UNKNOWN_QUESTION;
    }
}
