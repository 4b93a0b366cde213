/* What the tests of this folder share. Each TEST runs in a process of its own. */
#ifndef TENSOR_TEST_DRIVER_COMMON_H
#define TENSOR_TEST_DRIVER_COMMON_H

#define _GNU_SOURCE
#include "../c/check.h"
#include "strict/strict.h"

void add_test(const char *name, void (*run)(void));

/* A test whose name starts with "child" runs only through run_test. */
#define TEST(name)                                                                                           \
    static void name(void);                                                                                  \
    __attribute__((constructor)) static void add_##name(void) {                                              \
        add_test(#name, name);                                                                               \
    }                                                                                                        \
    static void name(void)

/* Runs a test in a new process, with this one's environment, and says whether it passed. */
bool run_test(const char *name);

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define FOR(i, count) for (size_t i = 0; i < (size_t)(count); i++)

/* These two check a call on the context `cx`. */
#define MUST(call) CHECK_OK(cx, call)
#define REFUSED(call, status, words)                                                                         \
    do {                                                                                                     \
        MUST(tensor_error(cx));                                                                              \
        (void)(call);                                                                                        \
        CHECK_THAT(tensor_error(cx) == (status), "%s: '%s'", #call, TENSOR_ERROR_TEXT(cx));                  \
        CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), words);                                                        \
        tensor_clear_error(cx);                                                                              \
    } while (0)

/* A context with one thread and no device. */
tensor_context *new_context(void);

/* Opens the strict driver. The options that are left zero name it, and no cache. */
tensor_device open_strict(tensor_context *cx, tensor_opencl_options options);

/* A context on the strict driver under a profile, with default options. */
tensor_context *strict_context(const char *profile);

/* Destroys the context, and checks that the driver has no object left. */
void close_strict(tensor_context *cx);

tensor_counters counters_of(tensor_context *cx);

/* `count` floats: first, first + 1, and so on. */
tensor_t ramp(tensor_context *cx, size_t count, float first);

/* Reads `count` floats, and checks that element i is first + i * step, unless reading fails. */
tensor_status read_ramp(tensor_context *cx, tensor_t x, size_t count, float first, float step);

/* An empty folder that goes when the test ends. */
const char *scratch_folder(void);

#endif
