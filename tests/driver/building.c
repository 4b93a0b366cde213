/* The cache, the tuner, and the checks on custom kernels. */
#include "common.h"

#include <glob.h>
#include <sys/wait.h>
#include <unistd.h>

static const char SCALE[] =
    "kernel void scale(global float *out, constant float *in, float by, local int *spare) {\n"
    "    out[get_global_id(0)] = in[get_global_id(0)] * by;\n}";

static tensor_status scale(tensor_context *cx, tensor_kernel kernel, tensor_t out, tensor_t in, float by) {
    tensor_arg args[] = {TENSOR_OUT(out), TENSOR_IN(in), TENSOR_SCALAR(by), TENSOR_LOCAL(4)};
    return tensor_launch(cx, kernel, tensor_shape(cx, out), TENSOR_NO_DIMS, args, COUNT(args));
}

/* Starts afresh, runs one op, and returns how many programs were built from source. */
static long builds_of_a_start(const char *profile, tensor_opencl_options options) {
    strict_configure(profile);
    const long before = strict_count().source_builds;
    tensor_context *cx = new_context();
    MUST(tensor_use(cx, open_strict(cx, options)));
    tensor_t x = ramp(cx, 757, 0);
    MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, x, x), 757, 0, 2));
    const long builds = strict_count().source_builds - before;
    CHECK(counters_of(cx).builds == (size_t)builds && counters_of(cx).cache_loads == !builds);
    close_strict(cx);
    return builds;
}

/* The driver aborts on a binary that is damaged, or is another device's or driver's. */
TEST(the_cache_never_gives_the_driver_a_stale_or_damaged_binary) {
    tensor_opencl_options cached = {.cache_folder = scratch_folder()};
    CHECK_EQ(builds_of_a_start("mali", cached), 1);
    CHECK_EQ(builds_of_a_start("mali", cached), 0);
    CHECK_EQ(builds_of_a_start("mali,compiler=0", cached), 0);
    glob_t files;
    CHECK(!chdir(cached.cache_folder) && !glob("*", 0, NULL, &files) && files.gl_pathc == 1);
    const long lengths[] = {0, 16, 1000};
    FOR(k, COUNT(lengths)) {
        CHECK(!truncate(files.gl_pathv[0], lengths[k]));
        CHECK_EQ(builds_of_a_start("mali", cached), 1);
    }
    CHECK_EQ(builds_of_a_start("mali,driver_version=2", cached), 1);
    CHECK_EQ(builds_of_a_start("intel", cached), 1);
    CHECK_EQ(builds_of_a_start("mali", (tensor_opencl_options){.cache_folder = "/proc/read-only"}), 1);

    tensor_context *cx = strict_context("mali,compiler=0");
    REFUSED(tensor_neg(cx, TENSOR_NEW, ramp(cx, 3, 0)), TENSOR_ERROR_BUILD, "no compiler");
    close_strict(cx);
}

TEST(child_uses_the_default_cache) {
    FOR(k, 20) {
        tensor_context *cx = new_context();
        strict_configure(k % 2 ? "mali" : "mali,driver_version=1");
        MUST(tensor_use(
            cx, tensor_opencl_open(cx, &(tensor_opencl_options){.library = STRICT_LIBRARY, .device = ""})));
        tensor_t x = ramp(cx, 757, 0);
        MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, x, x), 757, 0, 2));
        close_strict(cx);
    }
}

TEST(two_processes_share_the_users_cache) {
    const char *folder = scratch_folder();
    setenv("HOME", folder, 1), unsetenv("XDG_CACHE_HOME"), unsetenv("TENSOR_CACHE_DIR");
    pid_t other = fork();
    bool passed = run_test("child_uses_the_default_cache");
    if (other == 0) _exit(!passed);
    int status;
    CHECK(passed && waitpid(other, &status, 0) == other && status == 0);
    glob_t files;
    CHECK(!chdir(folder) && !glob(".cache/libtensor/*", 0, NULL, &files));
    CHECK_EQ(files.gl_pathc, 2);
    CHECK_EQ(builds_of_a_start("mali", (tensor_opencl_options){.cache_folder = ".cache/libtensor"}), 0);
}

typedef struct entry {
    char key[33], data[1 << 18];
    size_t size;
} entry;

static size_t load_entry(void *user, const char *key, void *data, size_t capacity) {
    const entry *own = user;
    if (strcmp(key, own->key)) return 0;
    if (own->size <= capacity) memcpy(data, own->data, own->size);
    return own->size;
}

static void store_entry(void *user, const char *key, const void *data, size_t size) {
    entry *own = user;
    CHECK(strlen(key) == 32 && size <= sizeof own->data);
    strcpy(own->key, key), memcpy(own->data, data, own->size = size);
}

TEST(callbacks_can_stand_in_for_the_folder) {
    static entry only;
    tensor_opencl_options options = {
        .cache_load = load_entry, .cache_store = store_entry, .cache_user = &only};
    CHECK_EQ(builds_of_a_start("mali", options), 1);
    CHECK_EQ(builds_of_a_start("mali", options), 0);
    only.data[only.size / 2] ^= 1;
    CHECK_EQ(builds_of_a_start("mali", options), 1);
}

/* Tunes a product of ones, and returns the launches that tuning took. */
static long launches_to_tune(const char *folder, long *builds) {
    tensor_context *cx = new_context();
    MUST(tensor_use(cx, open_strict(cx, (tensor_opencl_options){.cache_folder = folder})));
    tensor_t ones = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(48, 48), tensor_float(1));
    MUST(tensor_record_begin(cx));
    tensor_t product = tensor_matmul(cx, TENSOR_NEW, ones, ones);
    tensor_recording step = tensor_record_end(cx, &product, 1);
    long launches = strict_count().launches;
    MUST(tensor_tune(cx, step, 600000, NULL, NULL));
    launches = strict_count().launches - launches;
    MUST(tensor_replay(cx, step));
    MUST(read_ramp(cx, product, 48 * 48, 48, 0));
    *builds = counters_of(cx).builds;
    close_strict(cx);
    return launches;
}

TEST(tuning_keeps_results_right_and_is_remembered) {
    strict_configure("mali");
    const char *folder = scratch_folder();
    long builds;
    CHECK(launches_to_tune(folder, &builds) > 0 && builds > 2);
    CHECK(launches_to_tune(folder, &builds) == 0 && builds == 0);
}

TEST(a_custom_kernels_arguments_are_checked_before_the_driver_sees_them) {
    tensor_context *cx = strict_context("vivante");
    char log[512];
    REFUSED(tensor_build_kernel(cx, "\nkernel void k() { oops; }", "k", NULL, log, sizeof log),
            TENSOR_ERROR_BUILD, "line 2:");
    CHECK_CONTAINS(log, "oops");
    REFUSED(tensor_build_kernel(cx, SCALE, "shift", NULL, NULL, 0), TENSOR_ERROR_NOT_FOUND,
            "no kernel shift");
    tensor_kernel kernel = tensor_build_kernel(cx, SCALE, "scale", NULL, NULL, 0);
    tensor_t in = ramp(cx, 1024, 0), out = ramp(cx, 1024, 0), large = ramp(cx, 1025, 0);
    const float by = 3;
    const double wide = 3;
    const tensor_arg right[] = {TENSOR_OUT(out), TENSOR_IN(in), TENSOR_SCALAR(by), TENSOR_LOCAL(4)};
    const struct {
        size_t index;
        tensor_arg arg;
        tensor_status status;
        const char *words;
    } wrong[] = {
        {0, TENSOR_SCALAR(wide), TENSOR_ERROR_ARGUMENT, "argument 0 is a scalar"},
        {1, TENSOR_LOCAL(8), TENSOR_ERROR_ARGUMENT, "argument 1 is local memory"},
        {1, TENSOR_IN_OUT(in), TENSOR_ERROR_READ_ONLY, "only reads"},
        {1, TENSOR_IN(large), TENSOR_ERROR_LIMIT, "at most 4096 bytes"},
        {2, TENSOR_IN(in), TENSOR_ERROR_ARGUMENT, "declares float"},
        {2, TENSOR_SCALAR(wide), TENSOR_ERROR_ARGUMENT, "declares float"},
        {2, TENSOR_METADATA(in), TENSOR_ERROR_ARGUMENT, "metadata"},
        {3, TENSOR_LOCAL(1 << 20), TENSOR_ERROR_LIMIT, "local memory, of 16384"},
    };
    FOR(k, COUNT(wrong)) {
        tensor_arg args[4];
        memcpy(args, right, sizeof args);
        args[wrong[k].index] = wrong[k].arg;
        REFUSED(tensor_launch(cx, kernel, TENSOR_DIMS(1024), TENSOR_NO_DIMS, args, 4), wrong[k].status,
                wrong[k].words);
    }
    REFUSED(tensor_launch(cx, kernel, TENSOR_DIMS(1024), TENSOR_NO_DIMS, right, 3), TENSOR_ERROR_ARGUMENT,
            "takes 4");
    REFUSED(tensor_launch(cx, kernel, TENSOR_DIMS(1024), TENSOR_DIMS(16), right, 4), TENSOR_ERROR_LIMIT,
            "at most 12");
    REFUSED(tensor_launch(cx, kernel, TENSOR_DIMS(1 << 20, 1 << 20), TENSOR_NO_DIMS, right, 4),
            TENSOR_ERROR_ARGUMENT, "work-items");
    MUST(read_ramp(cx, out, 1024, 0, 1));

    /* A recording has its own kernel object, so a later launch leaves its arguments alone. */
    MUST(tensor_record_begin(cx));
    MUST(scale(cx, kernel, out, in, 2));
    tensor_recording step = tensor_record_end(cx, NULL, 0);
    MUST(scale(cx, kernel, out, in, 5));
    MUST(read_ramp(cx, out, 1024, 0, 5));
    MUST(tensor_release_kernel(cx, kernel));
    MUST(tensor_replay(cx, step));
    MUST(read_ramp(cx, out, 1024, 0, 2));
    close_strict(cx);
}

/* The driver aborts on a __constant buffer that is too large. */
TEST(the_limit_on_constant_memory_is_on_the_whole_buffer) {
    tensor_context *cx = strict_context("mali");
    tensor_kernel kernel = tensor_build_kernel(cx, SCALE, "scale", NULL, NULL, 0);
    tensor_t out = ramp(cx, 16, 0), slice = tensor_slice(cx, ramp(cx, 1 << 20, 1), 0, 0, 16, 1);
    REFUSED(scale(cx, kernel, out, slice, 2), TENSOR_ERROR_LIMIT, "at most 65536 bytes, but its storage has 4194304");
    MUST(tensor_record_begin(cx));
    CHECK_EQ(scale(cx, kernel, out, slice, 2), TENSOR_ERROR_LIMIT);
    CHECK(!tensor_record_end(cx, NULL, 0).id);
    tensor_clear_error(cx);

    tensor_opencl_handles handles = {0};
    MUST(tensor_opencl_get_handles(cx, tensor_current_device(cx), &handles));
    cl_mem own = clCreateBuffer(handles.context, CL_MEM_READ_WRITE, 65537, NULL, NULL);
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(16)};
    tensor_t adopted = tensor_wrap_native(cx, tensor_current_device(cx), own, 64, &layout, NULL);
    REFUSED(scale(cx, kernel, out, adopted, 2), TENSOR_ERROR_LIMIT, "has 65537");
    MUST(tensor_record_begin(cx));
    tensor_add(cx, out, out, tensor_int(1));
    MUST(scale(cx, kernel, out, adopted, 2));
    tensor_recording step = tensor_record_end(cx, NULL, 0);
    REFUSED(tensor_replay(cx, step), TENSOR_ERROR_LIMIT, "has 65537");
    CHECK(!clReleaseMemObject(own));
    MUST(read_ramp(cx, out, 16, 0, 1));

    MUST(scale(cx, kernel, out, tensor_copy(cx, TENSOR_NEW, slice), 2));
    MUST(read_ramp(cx, out, 16, 2, 2));
    MUST(scale(cx, kernel, out, tensor_slice(cx, ramp(cx, 1 << 14, 1), 0, 0, 16, 1), 3));
    MUST(read_ramp(cx, out, 16, 3, 3));
    close_strict(cx);
}

TEST(a_cached_custom_kernel_runs_without_a_compiler) {
    const char *folder = scratch_folder(), *profiles[] = {"embedded", "embedded,compiler=0"};
    FOR(k, COUNT(profiles)) {
        strict_configure(profiles[k]);
        tensor_context *cx = new_context();
        MUST(tensor_use(cx, open_strict(cx, (tensor_opencl_options){.cache_folder = folder})));
        tensor_t out = ramp(cx, 9, 0);
        MUST(scale(cx, tensor_build_kernel(cx, SCALE, "scale", NULL, NULL, 0), out, ramp(cx, 9, 1), 2));
        MUST(read_ramp(cx, out, 9, 2, 2));
        close_strict(cx);
    }
}
