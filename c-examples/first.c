/* The shortest useful program: a matrix times its transpose, on the GPU if there is one. */
#include <stdio.h>

#include <tensor.h>

int main(void) {
    tensor_context *cx;
    if (tensor_init(NULL, &cx)) return 1;
    tensor_use(cx, tensor_opencl_open(cx, NULL)); /* on failure, ops stay on the host */

    float values[] = {1, 2, 3, 4, 5, 6};
    tensor_t a = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(2, 3), values, sizeof values);
    tensor_t product = tensor_matmul(cx, TENSOR_NEW, a, tensor_transpose(cx, a, 0, 1));

    char text[256];
    tensor_status failed = tensor_format(cx, product, text, sizeof text, NULL); /* one check suffices */
    fprintf(failed ? stderr : stdout, "%s\n", failed ? TENSOR_ERROR_TEXT(cx) : text);
    tensor_destroy(cx);
    return failed;
}
