/* Counts the instructions of every op on the Cortex-M4, in each type that it takes: on one element, and on 4,096.
 * It prints lines of `op|form|type|work|instructions`, with no work for one element, which scripts/sweep_firmware.py reads. */
#include "test.h"

enum { LARGE_SIDE = 16 };

static tensor_dtype dtype;
/* Most inputs are [1, side, side, side]. */
static ptrdiff_t side;

static void print_row(const char *op, const char *form, ptrdiff_t work, uint32_t count) {
    const char *names[] = {op, form, tensor_dtype_name(dtype)};
    for (int i = 0; i < 3; i++) board_print(names[i]), board_print("|");
    board_print_number(side == 1 ? 0 : (uint32_t)work), board_print("|");
    board_print_number(count), board_print("\n");
}

/* Whether a first call made a result. It may fail only because the op lacks the type. */
static bool takes_type(tensor_t result) {
    CHECK(result.id || tensor_error(cx) == TENSOR_ERROR_DTYPE);
    return result.id;
}

/* The instructions of a statement, without those of counting them. */
#define COUNT(result, ...)                                                                                   \
    do {                                                                                                     \
        uint32_t before = (uint32_t)board_instructions(), start = (uint32_t)board_instructions();            \
        __VA_ARGS__;                                                                                         \
        result = (uint32_t)board_instructions() - start - (start - before);                                  \
    } while (0)

/* The first call makes the destination `out`, and the last is counted. `work` is its elements or multiply-adds. */
#define ROW(op, form, work, ...)                                                                             \
    do {                                                                                                     \
        uint32_t count;                                                                                      \
        tensor_t out = TENSOR_NEW;                                                                           \
        tensor_scope_begin(cx);                                                                              \
        if (takes_type(out = tensor_##op(cx, __VA_ARGS__))) {                                                \
            if (side == 1) tensor_##op(cx, __VA_ARGS__);                                                     \
            COUNT(count, out = tensor_##op(cx, __VA_ARGS__));                                                \
            CHECK(out.id);                                                                                   \
            print_row(#op, form, work, count);                                                               \
        }                                                                                                    \
        tensor_scope_end(cx, NULL, 0);                                                                       \
    } while (0)

/* Random values of a type, on which no function takes a way out. */
static tensor_t values(tensor_dtype type, tensor_dims shape) {
    static int seed;
    bool is_byte = type == TENSOR_U8 || type == TENSOR_I8, is_float = type >= TENSOR_F16;
    float low = type == TENSOR_I8 ? -128.0f : 0.05f, high = is_float ? 0.95f : is_byte ? low + 255 : (float)side;
    tensor_t floats = tensor_uniform(cx, TENSOR_NEW, TENSOR_F32, shape, low, high, tensor_int(seed++), 0);
    tensor_t result = tensor_cast(cx, TENSOR_NEW, floats, type);
    CHECK(result.id && !tensor_release(cx, floats));
    return result;
}

static tensor_t image(tensor_dtype type) { return values(type, TENSOR_DIMS(1, side, side, side)); }

static tensor_t flat(tensor_t x) { return tensor_reshape(cx, x, TENSOR_DIMS(TENSOR_INFER)); }

static tensor_t channels_last(tensor_dtype type) { return tensor_permute(cx, image(type), TENSOR_AXES(0, 3, 1, 2)); }

/* Runs a group of rows, and releases its inputs. */
static void group(void (*rows)(tensor_t x, ptrdiff_t n)) {
    tensor_scope_begin(cx);
    rows(image(dtype), side * side * side);
    tensor_scope_end(cx, NULL, 0);
}

static void unary(tensor_t x, ptrdiff_t n) {
    x = flat(x);
#define UNARY(op) ROW(op, "", n, out, x)
    UNARY(abs); UNARY(neg); UNARY(sign); UNARY(sqrt); UNARY(rsqrt); UNARY(exp); UNARY(log); UNARY(expm1);
    UNARY(log1p); UNARY(sin); UNARY(cos); UNARY(tan); UNARY(asin); UNARY(acos); UNARY(atan); UNARY(sinh);
    UNARY(cosh); UNARY(tanh); UNARY(asinh); UNARY(acosh); UNARY(atanh); UNARY(erf); UNARY(floor); UNARY(ceil);
    UNARY(round); UNARY(relu); UNARY(sigmoid); UNARY(gelu); UNARY(gelu_tanh); UNARY(softplus); UNARY(silu);
    UNARY(hard_swish); UNARY(bit_not); UNARY(copy);
    ROW(cast, "to f32", n, out, x, TENSOR_F32);
    ROW(cast, "to i32", n, out, x, TENSOR_I32);
    ROW(cast, "to i8", n, out, x, TENSOR_I8);
    ROW(cast, "to u8", n, out, x, TENSOR_U8);
    ROW(clamp, "", n, out, x, tensor_int(0), tensor_int(6));
    ROW(leaky_relu, "", n, out, x, tensor_float(0.1f));
}

static void binary(tensor_t x, ptrdiff_t n) {
    tensor_t y = flat(image(dtype)), condition = flat(image(TENSOR_BOOL)), row = values(dtype, TENSOR_DIMS(side, 1, 1));
    tensor_t turned = channels_last(dtype), turned_out = channels_last(dtype);
    ROW(add, "broadcast", n, out, x, row);
    x = flat(x);
#define BINARY(op) ROW(op, "", n, out, x, y)
    BINARY(add); BINARY(sub); BINARY(mul); BINARY(div); BINARY(remainder); BINARY(fmod); BINARY(atan2); BINARY(pow);
    BINARY(minimum); BINARY(maximum); BINARY(equal); BINARY(not_equal); BINARY(less); BINARY(less_equal);
    BINARY(greater); BINARY(greater_equal); BINARY(bit_and); BINARY(bit_or); BINARY(bit_xor); BINARY(shift_left);
    BINARY(shift_right);
    ROW(add, "a scalar", n, out, x, tensor_int(1));
    ROW(add, "channels-last", n, turned_out, turned, turned);
    ROW(copy, "transposed", n, out, turned);
    ROW(where, "", n, out, condition, x, y);
    ROW(requantize, "", n, out, x, tensor_int(1 << 30), tensor_int(-3));
}

static void quantizing(tensor_t x, ptrdiff_t n) {
    static const tensor_quantization levels = {.input = {0.02f, 3}, .second = {0.03f, 5}, .output = {0.04f, 7}};
    tensor_t y = image(dtype), real = image(TENSOR_F32), scales = values(TENSOR_F32, TENSOR_DIMS(side, 1, 1));
    tensor_t row = values(dtype, TENSOR_DIMS(side, 1, 1)), turned = channels_last(dtype), turned_out = channels_last(dtype);
    ROW(quantize, "", n, out, real, tensor_float(0.01f), tensor_int(3), dtype);
    ROW(quantize, "broadcast", n, out, real, scales, row, dtype);
    ROW(quantize_half_away, "", n, out, real, tensor_float(0.01f), tensor_int(3), dtype);
    ROW(dequantize, "", n, out, x, tensor_float(0.01f), tensor_int(3), TENSOR_F32);
    ROW(dequantize, "broadcast", n, out, x, scales, row, TENSOR_F32);
    ROW(quantized_add, "", n, out, x, y, &levels);
    ROW(quantized_add, "broadcast", n, turned_out, turned, row, &levels);
    ROW(quantized_sub, "", n, out, x, y, &levels);
    ROW(quantized_mul, "", n, out, x, y, &levels);
    ROW(quantized_mul, "broadcast", n, turned_out, turned, row, &levels);
    ROW(quantized_cast, "", n, out, x, &levels, TENSOR_I8);
    ROW(quantized_mean, "", n, out, turned, TENSOR_AXES(2, 3), &levels);
    ROW(quantized_softmax, "", n, out, x, 0.1f, -1);
}

static void making(tensor_t x, ptrdiff_t n) {
    tensor_dims shape = TENSOR_DIMS(n);
    ROW(fill, "", n, x, tensor_int(1));
    ROW(full, "", n, dtype, shape, tensor_int(1));
    ROW(zeros, "", n, dtype, shape);
    ROW(arange, "", n, out, dtype, (size_t)n, tensor_int(0), tensor_int(dtype > TENSOR_I8));
    ROW(uniform, "", n, out, dtype, shape, 0, 1, tensor_int(1), 0);
    ROW(normal, "", n, out, dtype, shape, 0, 1, tensor_int(1), 0);
}

static void reducing(tensor_t x, ptrdiff_t n) {
    tensor_dims axes = TENSOR_AXES(2, 3);
    tensor_t rows = tensor_reshape(cx, x, TENSOR_DIMS(side, side * side));
    tensor_t scale = values(dtype, TENSOR_DIMS(side * side)), channel = values(dtype, TENSOR_DIMS(side));
#define REDUCTION(op) ROW(op, "", n, out, x, axes)
    REDUCTION(sum); REDUCTION(product); REDUCTION(mean); REDUCTION(min); REDUCTION(max); REDUCTION(argmin);
    REDUCTION(argmax);
    ROW(variance, "", n, out, x, axes, 0);
    ROW(softmax, "", n, out, rows, -1);
    ROW(log_softmax, "", n, out, rows, -1);
    ROW(cumsum, "", n, out, rows, -1);
    ROW(layer_norm, "", n, out, rows, scale, scale, 1e-5f);
    ROW(rms_norm, "", n, out, rows, scale, 1e-5f);
    ROW(batch_norm, "", n, out, x, channel, channel, channel, channel, 1e-5f);
    ROW(top_k, "", n, out, rows, side > 1 ? 5 : 1, -1, TENSOR_LARGEST);
    ROW(arg_top_k, "", n, out, rows, side > 1 ? 5 : 1, -1, TENSOR_LARGEST);
    ROW(sort, "", n, out, rows, -1, TENSOR_ASCENDING);
    ROW(argsort, "", n, out, rows, -1, TENSOR_ASCENDING);
    tensor_t boxes = values(dtype, TENSOR_DIMS(side * side, 4)), counts = values(TENSOR_I32, TENSOR_DIMS(side));
    ROW(non_max_suppression, "", n, out, boxes, rows, TENSOR_NONE, 8, 0.5f, 0.75f, TENSOR_BOX_CORNERS, counts);
}

static void transforms(tensor_t x, ptrdiff_t n) {
    size_t length = (size_t)(side * side);
    tensor_t rows = tensor_reshape(cx, x, TENSOR_DIMS(side, side * side));
    tensor_t bins = values(dtype, TENSOR_DIMS(side, side * side / 2 + 1, 2));
    ROW(rfft, "", n, out, rows, length);
    ROW(power_spectrum, "", n, out, rows, length);
    ROW(irfft, "", n, out, bins, length);
}

static void moving(tensor_t x, ptrdiff_t n) {
    static const tensor_resample_options cubic = {.filter = TENSOR_FILTER_CUBIC};
    tensor_t y = image(dtype), places = image(TENSOR_I32), rows = values(TENSOR_I32, TENSOR_DIMS(side));
    tensor_t table = values(dtype, TENSOR_DIMS(256)), bytes = image(TENSOR_I8), parts[] = {x, y};
    tensor_dims border = TENSOR_DIMS(side > 1, side > 1);
    size_t size = (size_t)side;
    ROW(gather, "", n, out, x, rows, 1);
    ROW(gather, "a table of 256", n, out, table, bytes, 0);
    ROW(gather_along, "", n, out, x, places, 3);
    ROW(scatter, "", n, y, rows, x, 1);
    ROW(scatter_along, "", n, y, places, x, 3);
    ROW(scatter_reduce, "", n, y, places, x, 3, TENSOR_COMBINE_ADD);
    ROW(pad, "", side * (side + 2) * (side + 2), out, x, border, border, TENSOR_PAD_CONSTANT, tensor_int(0));
    ROW(pad, "reflect", side * (side + 2) * (side + 2), out, x, border, border, TENSOR_PAD_REFLECT, tensor_int(0));
    ROW(concatenate, "", 2 * n, out, parts, 2, 3);
    ROW(resize2d, "nearest", 2 * n, out, x, size, 2 * size - (side == 1), TENSOR_NEAREST);
    ROW(resize2d, "bilinear", 2 * n, out, x, size, 2 * size - (side == 1), TENSOR_BILINEAR);
    ROW(resample2d, "cubic", 2 * n, out, x, size, 2 * size - (side == 1), &cubic);
}

static void sampling(tensor_t x, ptrdiff_t n) {
    tensor_t matrix = values(TENSOR_F32, TENSOR_DIMS(2, 3)), box = values(TENSOR_F32, TENSOR_DIMS(1, 4));
    tensor_t grid = values(TENSOR_F32, TENSOR_DIMS(side, side, 2));
    static const tensor_roi_align_options two_by_two = {.sampling_ratio = 2};
    size_t size = (size_t)side;
    ROW(warp, "", n, out, x, matrix, size, size, NULL);
    ROW(grid_sample, "", n, out, x, grid, NULL);
    ROW(roi_align, "", n, out, x, box, TENSOR_NONE, size, size, &two_by_two);
}

static void camera(tensor_t x, ptrdiff_t n) {
    (void)x, (void)n;
    tensor_t luma = values(dtype, TENSOR_DIMS(2 * side, 2 * side)), chroma = values(dtype, TENSOR_DIMS(side, side, 2));
    tensor_t frame = values(dtype, TENSOR_DIMS(2 * side, 2 * side, 2));
    tensor_t plane = values(dtype, TENSOR_DIMS(side, side));
    ROW(nv12_to_rgb, "", 12 * side * side, out, luma, chroma, TENSOR_BT601);
    ROW(nv21_to_rgb, "", 12 * side * side, out, luma, chroma, TENSOR_BT601);
    ROW(i420_to_rgb, "", 12 * side * side, out, luma, plane, plane, TENSOR_BT601);
    ROW(yuyv_to_rgb, "", 12 * side * side, out, frame, TENSOR_BT601);
    ROW(uyvy_to_rgb, "", 12 * side * side, out, frame, TENSOR_BT601);
}

static void layers(tensor_t x, ptrdiff_t n) {
    static const tensor_quantization levels = {.input = {0.02f, 3}, .second = {0.003f, 0}, .output = {0.4f, 7}};
    static const tensor_conv2d_options same = {.padding = {1, 1}};
    static const tensor_pool2d_options halves = {.stride = {2, 2}};
    const tensor_conv2d_options depthwise = {.padding = {1, 1}, .groups = (uint32_t)side};
    uint32_t window = side > 1 ? 2 : 1;
    tensor_t turned = channels_last(dtype), none = TENSOR_NONE, bias = values(TENSOR_I32, TENSOR_DIMS(side));
    tensor_t filters = tensor_permute(cx, values(dtype, TENSOR_DIMS(side, 3, 3, side)), TENSOR_AXES(0, 3, 1, 2));
    tensor_t planes = tensor_permute(cx, values(dtype, TENSOR_DIMS(1, 3, 3, side)), TENSOR_AXES(3, 0, 1, 2));
    tensor_t rows = tensor_reshape(cx, x, TENSOR_DIMS(side, side * side)), columns = tensor_transpose(cx, rows, 0, 1);
    tensor_t vector = tensor_select(cx, rows, 0, 0);
    ROW(matmul, "", n * side, out, rows, columns);
    ROW(matmul, "a vector", n, out, vector, columns);
    ROW(conv2d, "3x3", 9 * n * side, out, turned, filters, none, &same);
    ROW(conv2d, "depthwise", 9 * n, out, turned, planes, none, &depthwise);
    ROW(conv_transpose2d, "3x3", 9 * n * side, out, turned, filters, none, &same);
    ROW(quantized_matmul, "", n * side, out, rows, columns, bias, none, &levels, dtype);
    ROW(quantized_matmul, "a vector", n, out, vector, columns, bias, none, &levels, dtype);
    ROW(quantized_conv2d, "3x3", 9 * n * side, out, turned, filters, bias, none, &levels, &same, dtype);
    ROW(quantized_conv2d, "depthwise", 9 * n, out, turned, planes, bias, none, &levels, &depthwise, dtype);
    ROW(quantized_conv_transpose2d, "3x3", 9 * n * side, out, turned, filters, bias, none, &levels, &same, dtype);
    ROW(max_pool2d, "2x2", n, out, turned, window, window, &halves);
    ROW(average_pool2d, "2x2", n, out, turned, window, window, &halves);
    ROW(attention, "", 2 * n * side, out, x, x, x, none, NULL);
}

int main(void) {
    static const tensor_dtype dtypes[] = {TENSOR_F32, TENSOR_F16, TENSOR_I32, TENSOR_I16, TENSOR_I8, TENSOR_U8};
    static uint8_t tables[TENSOR_TABLE_BYTES(32, 32, 0, 1)], pool[192 << 10];
    static const tensor_config config = {.tables = tables, .table_bytes = sizeof tables, .pool = pool,
                                         .pool_bytes = sizeof pool, .limits = {.tensors = 32, .devices = 1}};
    CHECK(!tensor_init(&config, &cx));
    for (side = 1; side <= LARGE_SIDE; side *= LARGE_SIDE)
        for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
            dtype = dtypes[i];
            group(unary), group(binary), group(quantizing), group(making);
            group(reducing), group(transforms), group(moving), group(sampling), group(camera), group(layers);
        }
    return 0;
}
