/* Tensors of gigabytes are right wherever the limits allow them, and else refused with the limit named. */
#include "check.h"

#include <inttypes.h>

/* OpenCL ops index at most MAX_ROWS rows of this length. */
enum { COLUMNS = 1 << 20, MAX_ROWS = 2032 };

static void check_refusal(tensor_context *cx, tensor_status status, const char *words, uint64_t limit) {
    char text[80];
    snprintf(text, sizeof text, "%s %" PRIu64, words, limit);
    CHECK_THAT(tensor_error(cx) == status, "'%s' is not about '%s'", TENSOR_ERROR_TEXT(cx), text);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), text);
}

/* The last row lies past 2^32 bytes, or at the end of what can be indexed, where an index would wrap. */
static void check_values(tensor_context *cx, tensor_t x, int rows) {
    CHECK_OK(cx, tensor_error(cx));
    tensor_t last = tensor_select(cx, x, 0, rows - 1), flat = tensor_reshape(cx, x, TENSOR_DIMS(TENSOR_INFER));
    CHECK(tensor_fill(cx, tensor_slice(cx, last, 0, COLUMNS - 1, COLUMNS, 1), tensor_int(200)).id);
    CHECK(tensor_add(cx, flat, flat, tensor_int(2)).id);
    tensor_t greatest = tensor_max(cx, TENSOR_NEW, x, TENSOR_AXES(1));
    double value;
    for (int row = 0; row < rows; row++) {
        CHECK_OK(cx, tensor_get(cx, greatest, TENSOR_DIMS(row), &value));
        CHECK_EQ(value, row == rows - 1 ? 202 : 3);
    }
    CHECK_OK(cx, tensor_get(cx, tensor_flip(cx, x, 0), TENSOR_DIMS(0, COLUMNS - 1), &value));
    CHECK_EQ(value, 202);
}

static void check_size(int argc, char **argv, tensor_dtype dtype, uint64_t element_bytes, int rows) {
    const uint64_t bytes = element_bytes * rows * COLUMNS;
    const bool on_opencl = check_on_opencl(argc, argv);
    tensor_context *cx = check_open(argc, argv);
    tensor_opencl_properties device = {0};
    if (on_opencl) CHECK_OK(cx, tensor_opencl_get_properties(cx, tensor_current_device(cx), &device));
    tensor_t x = tensor_full(cx, dtype, TENSOR_DIMS(rows, COLUMNS), tensor_int(1));
    if (bytes > PTRDIFF_MAX) {
        CHECK_EQ(tensor_error(cx), TENSOR_ERROR_SHAPE);
    } else if (on_opencl && rows > MAX_ROWS) {
        check_refusal(cx, TENSOR_ERROR_UNSUPPORTED, "index at most", (uint64_t)MAX_ROWS * COLUMNS);
    } else if (on_opencl && bytes > device.max_buffer_bytes) {
        check_refusal(cx, TENSOR_ERROR_MEMORY, "largest buffer,", device.max_buffer_bytes);
    } else {
        check_values(cx, x, rows);
    }
    CHECK(!tensor_destroy(cx));
}

int main(int argc, char **argv) {
    check_size(argc, argv, TENSOR_U8, 1, 4100);
    if (!check_on_opencl(argc, argv)) return 0;
    check_size(argc, argv, TENSOR_U8, 1, MAX_ROWS + 1);
    check_size(argc, argv, TENSOR_U8, 1, MAX_ROWS);
    check_size(argc, argv, TENSOR_I32, 4, 1025);
    return 0;
}
