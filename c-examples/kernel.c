/* A kernel of your own between the library's ops: it takes any view, and is recorded with them. */
#include <stdio.h>

#include <tensor.h>

/* tensor_metadata and tensor_index() come with every source. */
static const char source[] =
    "__kernel void collatz(__global const int *x, tensor_metadata x_meta, __global int *steps, int most) {\n"
    "    int i = get_global_id(0), n = x[tensor_index(x_meta, i)], count = 0;\n"
    "    for (; n > 1 && count < most; count++) n = n % 2 ? 3 * n + 1 : n / 2;\n"
    "    steps[i] = count;\n"
    "}\n";

static int fail(tensor_context *cx, const char *log) {
    fprintf(stderr, "kernel: %s\n%s", TENSOR_ERROR_TEXT(cx), log);
    tensor_destroy(cx);
    return 1;
}

int main(void) {
    tensor_context *cx;
    if (tensor_init(NULL, &cx)) return 1;
    if (tensor_use(cx, tensor_opencl_open(cx, NULL))) return fail(cx, "");

    char text[4096] = "";
    tensor_kernel collatz = tensor_build_kernel(cx, source, "collatz", NULL, text, sizeof text);
    if (!collatz.id) return fail(cx, text);

    /* A recording keeps the scalar `most` as it is now, and reads the tensor `first` at each replay. */
    int32_t most = 1000;
    tensor_t first = tensor_empty(cx, TENSOR_I32, TENSOR_DIMS(1));
    tensor_record_begin(cx);
    tensor_t numbers = tensor_arange(cx, TENSOR_NEW, TENSOR_I32, 12, first, tensor_int(1));
    tensor_t odd = tensor_slice(cx, numbers, 0, 0, PTRDIFF_MAX, 2);
    tensor_t steps = tensor_empty(cx, TENSOR_I32, TENSOR_DIMS(6));
    tensor_arg args[] = {TENSOR_IN(odd), TENSOR_METADATA(odd), TENSOR_OUT(steps), TENSOR_SCALAR(most)};
    tensor_launch(cx, collatz, TENSOR_DIMS(6), TENSOR_NO_DIMS, args, 4);
    tensor_t outputs[] = {steps, tensor_max(cx, TENSOR_NEW, steps, TENSOR_ALL_AXES)};
    tensor_recording run = tensor_record_end(cx, outputs, 2);

    for (int32_t from = 1; from <= 21; from += 20) {
        int32_t longest;
        if (tensor_write(cx, first, &from, sizeof from) || tensor_replay(cx, run) ||
            tensor_format(cx, steps, text, sizeof text, NULL) ||
            tensor_read(cx, outputs[1], &longest, sizeof longest))
            return fail(cx, "");
        printf("odd numbers from %d take %s steps; the most is %d\n", from, text, longest);
    }
    return tensor_destroy(cx);
}
