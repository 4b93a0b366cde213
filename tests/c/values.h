/* Shorthands for the tests of the tensor API. They use the program's one context, `cx`. */
#ifndef TENSOR_TEST_VALUES_H
#define TENSOR_TEST_VALUES_H

#include "check.h"

static tensor_context *cx;

#define OK(call) CHECK_OK(cx, call)
/* Checks that a call which returns a handle gives null, with this status. */
#define CHECK_REFUSED(call, status) CHECK_EQ((call).id ? TENSOR_OK : tensor_error(cx), status)

/* Checks every element, in row-major order. */
#define CHECK_VALUES(x, ...)                                                                                 \
    do {                                                                                                     \
        const double wanted_[] = {__VA_ARGS__};                                                              \
        tensor_t x_ = (x);                                                                                   \
        CHECK_EQ(describe(x_).count, sizeof wanted_ / sizeof *wanted_);                                      \
        for (size_t i_ = 0; i_ < sizeof wanted_ / sizeof *wanted_; i_++) {                                   \
            double value_;                                                                                   \
            OK(tensor_get_flat(cx, x_, (ptrdiff_t)i_, &value_));                                             \
            CHECK_THAT(value_ == wanted_[i_], "%s[%zu] is %g, not %g", #x, i_, value_, wanted_[i_]);         \
        }                                                                                                    \
    } while (0)

#define CHECK_TEXT(text, expected) CHECK_THAT(!strcmp(text, expected), "the text is \"%s\"", text)

static inline tensor_descriptor describe(tensor_t x) {
    tensor_descriptor descriptor = {0};
    OK(tensor_describe(cx, x, &descriptor));
    return descriptor;
}

static inline tensor_counters counters(void) {
    tensor_counters now = {0};
    OK(tensor_get_counters(cx, &now));
    return now;
}

/* f32 0, 1, 2, ... in this shape, written by the current device. */
static inline tensor_t counting(tensor_dims shape) {
    size_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++) count *= (size_t)shape.at[axis];
    tensor_t flat = tensor_arange(cx, TENSOR_NEW, TENSOR_F32, count, tensor_int(0), tensor_int(1));
    tensor_t shaped = tensor_reshape(cx, flat, shape);
    OK(tensor_release(cx, flat));
    return shaped;
}

#endif
