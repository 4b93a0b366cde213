/* Fusing changes no result: random chains of two or three ops give the same bits recorded as at once.
 * Constants come from few values, since fusing merges those that coincide. */
#include "test.h"

#define CHAINS 6000
#define SHAPE TENSOR_DIMS(1, 4, 4, 4)
#define LEN 64
#define NEW TENSOR_NEW

static uint32_t seed;

static int below(int count) {
    seed ^= seed << 13, seed ^= seed >> 17, seed ^= seed << 5;
    return (int)((seed >> 4) % (uint32_t)count);
}

#define PICK(...) ((const int[]){__VA_ARGS__}[below(sizeof((const int[]){__VA_ARGS__}) / sizeof(int))])

static const tensor_dtype dtypes[] = {TENSOR_I8, TENSOR_U8, TENSOR_I32, TENSOR_F32};
enum { I8, U8, I32, F32, TYPES };
static tensor_t inputs[TYPES], filters[TYPES], biases[TYPES], indices;

/* A tensor of SHAPE, and its place among the types. */
typedef struct {
    tensor_t tensor;
    int type;
} value;

static int level(int type) { return type == U8 ? PICK(0, 0, 1, 77, 128, 255) : PICK(-128, -128, 0, 0, 1, -51, 127); }

static float scale(void) { return (float)PICK(16, 16, 32, 20, 51) / 64; }

static tensor_quantization quantization(int from, int to) {
    tensor_quantization all = {.round_once = !below(4)};
    all.input.scale = scale(), all.second.scale = scale(), all.output.scale = scale();
    all.input.zero_point = level(from), all.second.zero_point = level(from), all.output.zero_point = level(to);
    int low = level(to), high = level(to);
    if (low < high) all.clamp[0] = low, all.clamp[1] = high;
    return all;
}

/* The value itself, an input, or a number for each channel. */
static tensor_t partner(value x) {
    int choice = below(4);
    if (choice == 0) return x.tensor;
    return choice == 1 ? tensor_reshape(cx, biases[x.type], TENSOR_DIMS(4, 1, 1)) : inputs[x.type];
}

static tensor_t widened(tensor_t x) { return tensor_broadcast(cx, x, SHAPE); }

static value any_op(value x) {
    tensor_t t = x.tensor, other = partner(x), number = tensor_int(level(x.type));
    int to = below(TYPES);
    switch (below(14)) {
    case 0: return (value){tensor_cast(cx, NEW, t, dtypes[to]), to};
    case 1: t = tensor_relu(cx, NEW, t); break;
    case 2: t = tensor_neg(cx, NEW, t); break;
    case 3: t = tensor_add(cx, NEW, t, below(2) ? other : number); break;
    case 4: t = tensor_sub(cx, NEW, below(2) ? other : number, t); break;
    case 5: t = tensor_mul(cx, NEW, t, below(2) ? other : number); break;
    case 6: t = tensor_clamp(cx, NEW, t, number, tensor_int(level(x.type))); break;
    case 7: t = tensor_minimum(cx, NEW, t, number); break;
    case 8: t = x.type == F32 ? tensor_abs(cx, NEW, t) : tensor_bit_not(cx, NEW, t); break;
    case 9: t = tensor_copy(cx, NEW, tensor_transpose(cx, t, below(4) % 3 + 1, 3)); break;
    case 10: t = tensor_gather_along(cx, NEW, t, indices, 3); break;
    case 11:
        t = tensor_slice(cx, t, 3, 0, 3, 1);
        t = tensor_pad(cx, NEW, t, TENSOR_DIMS(0, 0, 0, 1), TENSOR_DIMS(0, 0, 0, 0), 0, number);
        break;
    case 12: t = widened(tensor_max_pool2d(cx, NEW, t, 4, 1, NULL)); break;
    default: t = tensor_resize2d(cx, NEW, tensor_slice(cx, t, 3, 0, 2, 1), 4, 4, TENSOR_NEAREST);
    }
    return (value){t, x.type};
}

static value op_on_levels(value x) {
    int kind = below(10), to = kind < 3 ? below(2) : x.type;
    tensor_quantization all = quantization(x.type, to);
    tensor_t t = x.tensor, other = partner(x), bias = below(2) ? biases[I32] : TENSOR_NONE;
    if (kind < 2) all.output.scale *= 128, to = below(2) ? to : PICK(I32, F32);
    switch (kind) {
    case 0: t = tensor_quantized_conv2d(cx, NEW, t, filters[x.type], bias, TENSOR_NONE, &all, NULL, dtypes[to]); break;
    case 1: t = tensor_quantized_matmul(cx, NEW, t, inputs[x.type], bias, TENSOR_NONE, &all, dtypes[to]); break;
    case 2: t = tensor_quantized_cast(cx, NEW, t, &all, dtypes[to]); break;
    case 3: t = tensor_quantized_add(cx, NEW, t, other, &all); break;
    case 4: t = tensor_quantized_sub(cx, NEW, other, t, &all); break;
    case 5: all.output.scale *= 32, t = tensor_quantized_mul(cx, NEW, t, other, &all); break;
    case 6: t = tensor_quantized_mean(cx, NEW, tensor_unsqueeze(cx, t, 4), TENSOR_AXES(4), &all); break;
    case 7: t = tensor_quantized_softmax(cx, NEW, t, all.input.scale / 8, -1); break;
    case 8: t = widened(tensor_average_pool2d(cx, NEW, t, 4, 1, NULL)); break;
    default: to = F32, t = tensor_dequantize(cx, NEW, t, tensor_float(scale()), tensor_int(all.input.zero_point), TENSOR_F32);
    }
    return (value){t, to};
}

static value op_on_floats(value x) {
    int to = below(2);
    tensor_t t = x.tensor, step = tensor_float(scale()), zero = tensor_int(level(to));
    switch (below(4)) {
    case 0: return (value){tensor_quantize(cx, NEW, t, step, zero, dtypes[to]), to};
    case 1: return (value){tensor_quantize_half_away(cx, NEW, t, step, zero, dtypes[to]), to};
    case 2: return (value){tensor_matmul(cx, NEW, t, inputs[F32]), F32};
    default: return (value){tensor_conv2d(cx, NEW, t, filters[F32], below(2) ? biases[F32] : TENSOR_NONE, NULL), F32};
    }
}

/* The chain that a number stands for. Only its result outlives it, so the rest may fuse. */
static value chain(uint32_t number) {
    seed = (number + 1) * 2654435761u;
    int type = PICK(I8, I8, U8, U8, F32);
    value x = {inputs[type], type};
    tensor_scope_begin(cx);
    for (int ops = 2 + below(2); ops > 0; ops--) {
        if (x.type == I32 || below(2)) x = any_op(x);
        else x = x.type == F32 ? op_on_floats(x) : op_on_levels(x);
    }
    tensor_scope_end(cx, &x.tensor, 1);
    return x;
}

static tensor_t random_tensor(int type, tensor_dims shape, size_t len, int low, int high) {
    int32_t words[LEN];
    for (size_t i = 0; i < len; i++) words[i] = low + below(high - low + 1);
    tensor_scope_begin(cx);
    tensor_t made = tensor_cast(cx, NEW, tensor_from(cx, TENSOR_I32, shape, words, 4 * len), dtypes[type]);
    tensor_scope_end(cx, &made, 1);
    return made;
}

int main(void) {
    open_context();
    seed = 1;
    for (int type = 0; type < TYPES; type++) {
        int low = type == U8 ? 0 : -128;
        inputs[type] = random_tensor(type, SHAPE, LEN, low, low + 255);
        filters[type] = random_tensor(type, TENSOR_DIMS(4, 4, 1, 1), 16, low, low + 255);
        biases[type] = random_tensor(type, TENSOR_DIMS(4), 4, low, low + 255);
    }
    indices = random_tensor(I8, SHAPE, LEN, 0, 3);
    uint32_t wrong = 0;
    for (uint32_t number = 0; number < CHAINS; number++) {
        uint8_t expected[4 * LEN], found[4 * LEN];
        tensor_scope_begin(cx);
        value y = chain(number);
        size_t size_bytes = y.type < I32 ? LEN : 4 * LEN, same = 0;
        CHECK(!tensor_read(cx, y.tensor, expected, size_bytes) && !tensor_record_begin(cx));
        y = chain(number);
        tensor_recording recording = tensor_record_end(cx, &y.tensor, 1);
        CHECK(!tensor_replay(cx, recording) && !tensor_read(cx, y.tensor, found, size_bytes));
        CHECK(!tensor_release_recording(cx, recording) && !tensor_scope_end(cx, NULL, 0) && !tensor_error(cx));
        while (same < size_bytes && found[same] == expected[same]) same++;
        if (same < size_bytes) wrong++, report("a wrong chain", number);
    }
    CHECK(wrong == 0);
    return 0;
}
