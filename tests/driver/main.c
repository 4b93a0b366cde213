/* Runs every test of this folder, or the one that is named. */
#include "common.h"

#include <ftw.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    const char *name;
    void (*run)(void);
} tests[256];
static size_t test_count;

void add_test(const char *name, void (*run)(void)) {
    CHECK(test_count < COUNT(tests));
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

bool run_test(const char *name) {
    pid_t child;
    int status;
    CHECK(!posix_spawn(&child, "/proc/self/exe", NULL, NULL, (char *[]){"driver", (char *)name, NULL},
                       environ));
    return waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv) {
    int failures = 0;
    FOR(k, test_count) {
        if (argc > 1 && !strcmp(argv[1], tests[k].name)) {
            tests[k].run();
            return 0;
        }
        if (argc > 1 || !strncmp(tests[k].name, "child", 5)) continue;
        bool passed = run_test(tests[k].name);
        printf("%s %s\n", passed ? "ok    " : "FAILED", tests[k].name);
        fflush(stdout);
        failures += !passed;
    }
    CHECK_THAT(argc == 1, "there is no test %s", argv[1]);
    return failures > 0;
}

tensor_context *new_context(void) {
    tensor_context *cx;
    CHECK_EQ(tensor_init(&(tensor_config){.threads = 1}, &cx), TENSOR_OK);
    return cx;
}

tensor_device open_strict(tensor_context *cx, tensor_opencl_options options) {
    if (!options.library) options.library = STRICT_LIBRARY;
    if (!options.device) options.device = "";
    if (!options.cache_folder) options.cache_folder = "";
    return tensor_opencl_open(cx, &options);
}

tensor_context *strict_context(const char *profile) {
    strict_configure(profile);
    tensor_context *cx = new_context();
    MUST(tensor_use(cx, open_strict(cx, (tensor_opencl_options){0})));
    return cx;
}

void close_strict(tensor_context *cx) {
    CHECK_EQ(tensor_destroy(cx), TENSOR_OK);
    CHECK_EQ(strict_count().objects, 0);
}

tensor_counters counters_of(tensor_context *cx) {
    tensor_counters counters = {0};
    MUST(tensor_get_counters(cx, &counters));
    return counters;
}

tensor_t ramp(tensor_context *cx, size_t count, float first) {
    float *values = malloc(count * sizeof *values);
    FOR(i, count) values[i] = first + i;
    tensor_t x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(count), values, count * sizeof *values);
    free(values);
    return x;
}

tensor_status read_ramp(tensor_context *cx, tensor_t x, size_t count, float first, float step) {
    float *values = malloc(count * sizeof *values);
    tensor_status status = tensor_read(cx, x, values, count * sizeof *values);
    FOR(i, status ? 0 : count) {
        CHECK_THAT(values[i] == first + i * step, "element %zu is %g, not %g", i, values[i],
                   first + i * step);
    }
    free(values);
    return status;
}

static char folder[] = "/tmp/libtensor-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_folder(void) {
    CHECK(mkdtemp(folder));
    atexit(remove_folder);
    return folder;
}
