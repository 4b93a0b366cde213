/* A tensor above 4 GiB is right on the host, and right or clearly refused on a device. */
#include "check.h"

enum { ROWS = 4100, COLUMNS = 1 << 20 };

int main(int argc, char **argv) {
    tensor_context *cx = check_open(argc, argv);
    tensor_t x = tensor_full(cx, TENSOR_U8, TENSOR_DIMS(ROWS, COLUMNS), tensor_int(1));
    if (sizeof(size_t) < 8 || (!x.id && check_on_opencl(argc, argv))) {
        tensor_status status = tensor_error(cx);
        CHECK_THAT(status == (sizeof(size_t) < 8 ? TENSOR_ERROR_SHAPE : TENSOR_ERROR_UNSUPPORTED) ||
                   status == TENSOR_ERROR_MEMORY,
                   "%s", TENSOR_ERROR_TEXT(cx));
        return tensor_destroy(cx);
    }
    /* Element 2^32 + 5 would wrap to element 5. */
    CHECK_OK(cx, tensor_set(cx, x, TENSOR_DIMS(4096, 5), 200));
    tensor_t flat = tensor_reshape(cx, x, TENSOR_DIMS(TENSOR_INFER));
    tensor_add(cx, flat, flat, tensor_int(2));
    uint8_t greatest[ROWS];
    CHECK_OK(cx, tensor_read(cx, tensor_max(cx, TENSOR_NEW, x, TENSOR_AXES(1)), greatest, sizeof greatest));
    for (int row = 0; row < ROWS; row++) CHECK_EQ(greatest[row], row == 4096 ? 202 : 3);
    double value;
    CHECK_OK(cx, tensor_get(cx, tensor_flip(cx, x, 0), TENSOR_DIMS(3, 5), &value));
    CHECK_EQ(value, 202);
    return tensor_destroy(cx);
}
