/* Checks for the test programs of this folder, in C and C++. The first that fails ends the program.
 * Each program is run twice, with "host" and with "opencl" as its argument. */
#ifndef TENSOR_TEST_CHECK_H
#define TENSOR_TEST_CHECK_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensor.h"

#define CHECK_THAT(condition, ...)                                                                           \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fprintf(stderr, "%s:%d: ", __FILE__, __LINE__);                                                  \
            fprintf(stderr, __VA_ARGS__);                                                                    \
            fputc('\n', stderr);                                                                             \
            exit(1);                                                                                         \
        }                                                                                                    \
    } while (0)

/* Variadic, so that the commas of a compound literal or a template need no parentheses. */
#define CHECK(...) CHECK_THAT((__VA_ARGS__), "%s is false", #__VA_ARGS__)

#define CHECK_EQ(actual, expected)                                                                           \
    do {                                                                                                     \
        long long actual_ = (long long)(actual), expected_ = (long long)(expected);                          \
        CHECK_THAT(actual_ == expected_, "%s is %lld, not %lld", #actual, actual_, expected_);               \
    } while (0)

#define CHECK_NEAR(actual, expected, tolerance)                                                              \
    do {                                                                                                     \
        double actual_ = (double)(actual), expected_ = (double)(expected);                                   \
        CHECK_THAT(fabs(actual_ - expected_) <= (tolerance), "%s is %.9g, not %.9g", #actual, actual_,       \
                   expected_);                                                                               \
    } while (0)

/* One expression, so that `text` may lie in a temporary. */
#define CHECK_CONTAINS(text, part) check_contains(__FILE__, __LINE__, (text), (part))

static inline void check_contains(const char *file, int line, const char *text, const char *part) {
    if (strstr(text, part)) return;
    fprintf(stderr, "%s:%d: \"%s\" lacks \"%s\"\n", file, line, text, part);
    exit(1);
}

#define CHECK_OK(cx, call)                                                                                   \
    do {                                                                                                     \
        char message_[256];                                                                                  \
        CHECK_THAT((call) == TENSOR_OK, "%s failed: %s", #call, tensor_error_message(cx, message_, 256));    \
    } while (0)

/* Whether this run is the one on OpenCL. */
static inline int check_on_opencl(int argc, char **argv) {
    CHECK_THAT(argc == 2 && (!strcmp(argv[1], "host") || !strcmp(argv[1], "opencl")), "usage: %s host|opencl",
               argv[0]);
    return !strcmp(argv[1], "opencl");
}

/* A context with the default limits, whose current device is this run's. */
static inline tensor_context *check_open(int argc, char **argv) {
    tensor_context *cx;
    CHECK(!tensor_init(NULL, &cx));
    if (check_on_opencl(argc, argv)) CHECK_OK(cx, tensor_use(cx, tensor_opencl_open(cx, NULL)));
    return cx;
}

#endif
