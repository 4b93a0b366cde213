/* The start of the file that conformance.py writes. It needs no C library. */

#include <tensor.h>

/* A tensor's contents, packed. A transposed one is used through a view. */
typedef struct {
    tensor_dtype dtype;
    tensor_dims shape;
    bool transposed;
    const void *bytes;
    size_t size_bytes;
} data;

/* A result is right if each element lies from `low`'s to `high`'s, or is NaN where they are. */
typedef struct {
    const char *name;
    tensor_t (*call)(tensor_context *cx);
    data low;
    const void *high;
} vector;

static tensor_t input(tensor_context *cx, const data *from) {
    tensor_t x = tensor_from(cx, from->dtype, from->shape, from->bytes, from->size_bytes);
    return from->transposed ? tensor_transpose(cx, x, -1, -2) : x;
}

/* An element as an unsigned number in the same order. Zeros are equal, and so are NaNs. */
static uint64_t key(tensor_dtype dtype, const uint8_t *bytes, size_t size) {
    uint64_t bits = 0, sign = (uint64_t)1 << (8 * size - 1), infinity = 0;
    while (size--) bits = bits << 8 | bytes[size];
    switch (dtype) {
    case TENSOR_I8: case TENSOR_I16: case TENSOR_I32: case TENSOR_I64: return bits ^ sign;
    case TENSOR_F16: infinity = 0x7c00; break;
    case TENSOR_BF16: infinity = 0x7f80; break;
    case TENSOR_F32: infinity = 0x7f800000; break;
    case TENSOR_F64: infinity = 0x7ff0000000000000; break;
    default: return bits;
    }
    uint64_t magnitude = bits & (sign - 1);
    return magnitude > infinity ? UINT64_MAX : bits & sign ? sign - magnitude : sign + magnitude;
}

static __attribute__((noinline)) bool is_right(tensor_context *cx, tensor_t result, const vector *own) {
    static uint8_t actual[4096];
    static tensor_descriptor found;
    const data *low = &own->low;
    if (tensor_describe(cx, result, &found) || found.dtype != low->dtype) return false;
    if (tensor_check_shape(cx, result, &low->shape, 1) || tensor_read(cx, result, actual, low->size_bytes)) return false;
    size_t size = low->dtype >= TENSOR_Q8_0 ? 1 : tensor_dtype_bytes(low->dtype);
    for (size_t at = 0; at < low->size_bytes; at += size) {
        uint64_t value = key(low->dtype, actual + at, size);
        if (value < key(low->dtype, (const uint8_t *)low->bytes + at, size)) return false;
        if (value > key(low->dtype, (const uint8_t *)own->high + at, size)) return false;
    }
    return true;
}

extern const vector *const conformance_vectors[];
extern const int conformance_count;

/* Runs every vector, reports those that fail, and returns how many did. */
int conformance_run(tensor_context *cx, void (*report)(const char *failed_case)) {
    int failures = 0;
    for (int k = 0; k < conformance_count; k++) {
        const vector *own = conformance_vectors[k];
        tensor_scope_begin(cx);
        if (!is_right(cx, own->call(cx), own)) {
            report(own->name);
            failures++;
        }
        tensor_scope_end(cx, NULL, 0);
    }
    return failures;
}
