/* A small program that is both C99 and C++17. */
#include <stdio.h>
#include <tensor.h>

int main(void) {
    tensor_context *cx;
    float values[3] = {1, 2, 3};
    if (tensor_init(NULL, &cx)) return 1;
    tensor_t x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(3), values, sizeof values);
    x = tensor_add(cx, TENSOR_NEW, tensor_mul(cx, TENSOR_NEW, x, tensor_float(2)), tensor_int(1));
    if (tensor_read(cx, x, values, sizeof values)) return 1;
    printf("%g %g %g\n", values[0], values[1], values[2]);
    return tensor_destroy(cx);
}
