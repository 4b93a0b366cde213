/* Convolutions, matrix products and pools of many shapes and layouts. Each is checked against plain loops, and reports its
 * instructions for 100 multiply-adds or taps, the whole call included. The values are small integers, so sums are exact. */
#include "test.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))
enum { MOST = 1 << 17 };

/* What follows the sums. Those after BIAS are recorded, and have a bias too; NEGATED needs the evaluator. */
typedef enum { PLAIN, BIAS, RELU, CLAMPED, NEGATED, ENDINGS } ending;
static const char *const ENDING_NAMES[] = {"plain", "bias", "relu", "clamped", "negated"};

/* The order in memory of an image or of weights, outermost first. */
typedef const int order[4];
static order NCHW = {0, 1, 2, 3}, NHWC = {0, 2, 3, 1}, HWIO = {2, 3, 1, 0};

typedef struct {
    int channels, height, width, filters, groups, rows, cols, stride, padded;
} layer;

typedef struct {
    tensor_t tensor;
    void *memory;
    int strides[4];
} array;

static float inputs[MOST], weights[MOST], biases[MOST], outputs[MOST];

static int random_below(int count) {
    static uint32_t state = 1;
    return (int)((state = state * 1664525 + 1013904223) >> 16) % count;
}

/* A tensor of random values over `memory`. */
static array make(tensor_dtype dtype, void *memory, order axes, int a, int b, int c, int d) {
    array made = {.memory = memory};
    int shape[4] = {a, b, c, d}, count = 1, *s = made.strides;
    for (int k = 3; k >= 0; k--) s[axes[k]] = count, count *= shape[axes[k]];
    CHECK(count <= MOST);
    for (int i = 0; i < count; i++)
        if (dtype == TENSOR_F32) ((float *)memory)[i] = (float)(random_below(9) - 4);
        else ((uint8_t *)memory)[i] = (uint8_t)random_below(256);
    tensor_layout layout = {.dtype = dtype, .shape = TENSOR_DIMS(a, b, c, d), .strides = TENSOR_DIMS(s[0], s[1], s[2], s[3])};
    made.tensor = tensor_wrap(cx, memory, sizeof inputs, &layout, NULL);
    return made;
}

static int element(tensor_dtype dtype, const array *x, int a, int b, int c, int d) {
    int at = a * x->strides[0] + b * x->strides[1] + c * x->strides[2] + d * x->strides[3];
    return dtype == TENSOR_I8    ? ((int8_t *)x->memory)[at]
           : dtype == TENSOR_U8  ? ((uint8_t *)x->memory)[at]
           : dtype == TENSOR_I32 ? ((int32_t *)x->memory)[at]
                                 : (int)((float *)x->memory)[at];
}

static tensor_t make_bias(int count) {
    make(TENSOR_F32, biases, NCHW, 1, 1, 1, count);
    return tensor_wrap(cx, biases, sizeof biases, &(tensor_layout){.dtype = TENSOR_F32, .shape = TENSOR_DIMS(count)}, NULL);
}

static int ended(int sum, int channel, ending end) {
    if (end != PLAIN) sum += (int)biases[channel];
    return end == NEGATED ? -sum : end >= RELU && sum < 0 ? 0 : end == CLAMPED && sum > 6 ? 6 : sum;
}

/* Ends a recording with `end` of `sums`, and counts its second replay. */
static uint32_t count_replay(tensor_t out, tensor_t sums, ending end) {
    if (end == RELU) tensor_relu(cx, out, sums);
    if (end == CLAMPED) tensor_clamp(cx, out, sums, tensor_float(0), tensor_float(6));
    if (end == NEGATED) tensor_neg(cx, out, sums);
    tensor_scope_end(cx, NULL, 0);
    tensor_recording recording = tensor_record_end(cx, NULL, 0);
    tensor_replay(cx, recording);
    uint64_t start = board_instructions();
    tensor_replay(cx, recording);
    return (uint32_t)(board_instructions() - start);
}

#define COUNT(count, ...)                                                                                    \
    do {                                                                                                     \
        uint64_t start_ = board_instructions();                                                              \
        __VA_ARGS__;                                                                                         \
        count = (uint32_t)(board_instructions() - start_);                                                   \
    } while (0)

/* scripts/size.py takes the greatest figure of each kind. */
static void report_rate(const char *kind, const char *how, const int *numbers, size_t length, uint32_t count, int work) {
    board_print("measured "), board_print(kind), board_print(" "), board_print(how);
    for (size_t i = 0; i < length; i++) board_print(i ? "," : " "), board_print_number((uint32_t)numbers[i]);
    board_print(" "), board_print_number((uint32_t)((uint64_t)count * 100 / (uint32_t)work)), board_print("\n");
}

static void report_layer(const char *kind, const char *how, layer l, order axes, uint32_t count, int work) {
    int numbers[] = {axes == NHWC, l.channels, l.height, l.width, l.filters, l.groups, l.rows, l.cols, l.stride, l.padded};
    if (kind) report_rate(kind, how, numbers, LENGTH(numbers), count, work);
}

static int results(int inputs, int taps, layer l) { return (inputs + l.padded * (taps / 2) * 2 - taps) / l.stride + 1; }

/* The input's coordinate under a tap, or -1 in the padding. */
static int under(int result, int tap, int inputs, int taps, layer l) {
    int at = result * l.stride + tap - l.padded * (taps / 2);
    return at < inputs && at >= 0 ? at : -1;
}

#define WINDOW(l) .stride = {l.stride, l.stride}, .padding = {l.padded * (l.rows / 2), l.padded * (l.cols / 2)}
#define FOR_RESULTS(channels)                                                                                \
    for (int o = 0; o < channels; o++)                                                                       \
        for (int y = 0; y < height; y++)                                                                     \
            for (int x = 0; x < width; x++)
#define FOR_TAPS(l)                                                                                          \
    for (int i = 0, row, col; i < l.rows; i++)                                                               \
        for (int j = 0; j < l.cols; j++)                                                                     \
            if ((row = under(y, i, l.height, l.rows, l)) >= 0 && (col = under(x, j, l.width, l.cols, l)) >= 0)

static void convolve(const char *kind, layer l, order axes, order weight_axes, ending end) {
    int height = results(l.height, l.rows, l), width = results(l.width, l.cols, l), depth = l.channels / l.groups;
    open_context();
    array in = make(TENSOR_F32, inputs, axes, 1, l.channels, l.height, l.width);
    array filters = make(TENSOR_F32, weights, weight_axes, l.filters, depth, l.rows, l.cols);
    array out = make(TENSOR_F32, outputs, axes, 1, l.filters, height, width);
    tensor_t bias = end == PLAIN ? TENSOR_NONE : make_bias(l.filters);
    tensor_conv2d_options options = {WINDOW(l), .groups = l.groups};
    uint32_t count;
    if (end < RELU) COUNT(count, tensor_conv2d(cx, out.tensor, in.tensor, filters.tensor, bias, &options));
    else {
        tensor_record_begin(cx), tensor_scope_begin(cx);
        count = count_replay(out.tensor, tensor_conv2d(cx, TENSOR_NEW, in.tensor, filters.tensor, bias, &options), end);
    }
    CHECK(!tensor_error(cx));
    report_layer(kind, ENDING_NAMES[end], l, axes, count, l.filters * height * width * depth * l.rows * l.cols);
    FOR_RESULTS(l.filters) {
        int sum = 0, first = o / (l.filters / l.groups) * depth;
        FOR_TAPS(l)
            for (int c = 0; c < depth; c++)
                sum += element(TENSOR_F32, &in, 0, first + c, row, col) * element(TENSOR_F32, &filters, o, c, i, j);
        CHECK(element(TENSOR_F32, &out, 0, o, y, x) == ended(sum, o, end));
    }
}

static void multiply(const char *kind, tensor_dtype dtype, int m, int n, int k, bool transposed, ending end) {
    static order COLUMNS = {0, 1, 3, 2};
    tensor_dtype total = dtype == TENSOR_F32 ? dtype : TENSOR_I32;
    open_context();
    array a = make(dtype, inputs, transposed && n == 1 ? COLUMNS : NCHW, 1, 1, m, k);
    array b = make(dtype, weights, transposed ? COLUMNS : NCHW, 1, 1, k, n), out = make(total, outputs, NCHW, 1, 1, m, n);
    uint32_t count;
    if (end == PLAIN) COUNT(count, tensor_matmul(cx, out.tensor, a.tensor, b.tensor));
    else {
        tensor_t bias = make_bias(n);
        tensor_record_begin(cx), tensor_scope_begin(cx);
        count = count_replay(out.tensor, tensor_add(cx, TENSOR_NEW, tensor_matmul(cx, TENSOR_NEW, a.tensor, b.tensor), bias), end);
    }
    CHECK(!tensor_error(cx));
    if (kind) report_rate(kind, ENDING_NAMES[end], (int[]){transposed, m, n, k}, 4, count, m * n * k);
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            int sum = 0;
            for (int at = 0; at < k; at++) sum += element(dtype, &a, 0, 0, i, at) * element(dtype, &b, 0, 0, at, j);
            CHECK(element(total, &out, 0, 0, i, j) == ended(sum, j, end));
        }
}

static void pool(bool reports, tensor_dtype dtype, bool is_max, layer l, order axes) {
    int height = results(l.height, l.rows, l), width = results(l.width, l.cols, l);
    open_context();
    array in = make(dtype, inputs, axes, 1, l.channels, l.height, l.width), out = make(dtype, outputs, axes, 1, l.channels, height, width);
    tensor_pool2d_options options = {WINDOW(l)};
    uint32_t count;
    COUNT(count, (is_max ? tensor_max_pool2d : tensor_average_pool2d)(cx, out.tensor, in.tensor, l.rows, l.cols, &options));
    CHECK(!tensor_error(cx));
    const char *kind = !reports ? NULL : dtype == TENSOR_F32 ? "float-pool" : "byte-pool";
    report_layer(kind, is_max ? "max" : "average", l, axes, count, l.channels * height * width * l.rows * l.cols);
    FOR_RESULTS(l.channels) {
        int sum = 0, max = -128, taps = 0;
        FOR_TAPS(l) {
            int value = element(dtype, &in, 0, o, row, col);
            sum += value, taps++, max = value > max ? value : max;
        }
        if (is_max) CHECK(element(dtype, &out, 0, o, y, x) == max);
        else if (dtype != TENSOR_F32) CHECK(element(dtype, &out, 0, o, y, x) == (2 * sum + (sum < 0 ? -taps : taps)) / (2 * taps));
        else CHECK(outputs[o * out.strides[1] + y * out.strides[2] + x * out.strides[3]] == (float)sum / (float)taps);
    }
}

static tensor_t floats(float *memory, tensor_dims shape) {
    return tensor_wrap(cx, memory, sizeof inputs, &(tensor_layout){.dtype = TENSOR_F32, .shape = shape}, NULL);
}

/* Added one by one, these 2^17 tenths would be 0.1% off. */
static void long_sums_carry_their_error(void) {
    open_context();
    for (int i = 0; i < MOST; i++) inputs[i] = 0.1f, weights[i] = 1;
    tensor_t image = floats(inputs, TENSOR_DIMS(1, MOST / 8, 2, 4)), filter = floats(weights, TENSOR_DIMS(1, MOST / 8, 2, 4));
    tensor_t row = floats(inputs, TENSOR_DIMS(1, MOST)), column = floats(weights, TENSOR_DIMS(MOST, 1));
    tensor_t sums[] = {
        tensor_conv2d(cx, TENSOR_NEW, image, tensor_broadcast(cx, filter, TENSOR_DIMS(9, MOST / 8, 2, 4)), TENSOR_NONE, NULL),
        tensor_matmul(cx, TENSOR_NEW, tensor_broadcast(cx, row, TENSOR_DIMS(5, MOST)), tensor_broadcast(cx, column, TENSOR_DIMS(MOST, 9))),
        tensor_mul(cx, TENSOR_NEW, tensor_average_pool2d(cx, TENSOR_NEW, floats(inputs, TENSOR_DIMS(1, 1, 1, MOST)), 1, MOST, NULL), tensor_float(MOST)),
    };
    static const size_t counts[] = {9, 45, 1};
    for (size_t i = 0; i < LENGTH(sums); i++) {
        CHECK(!tensor_read(cx, sums[i], outputs, counts[i] * sizeof(float)));
        for (size_t j = 0; j < counts[i]; j++) CHECK(outputs[j] > 13107.2f - 0.05f && outputs[j] < 13107.2f + 0.05f);
    }
}

/* A block that overlaps the one before it must not add twice. */
static void a_product_adds_to_its_destination(void) {
    open_context();
    for (int i = 0; i < 64; i++) inputs[i] = weights[i] = 1, outputs[i] = (float)i;
    tensor_t a = floats(inputs, TENSOR_DIMS(1, 3)), b = floats(weights, TENSOR_DIMS(3, 15)), y = floats(outputs, TENSOR_DIMS(1, 15));
    tensor_record_begin(cx), tensor_scope_begin(cx);
    tensor_add(cx, y, tensor_matmul(cx, TENSOR_NEW, a, b), y);
    tensor_scope_end(cx, NULL, 0);
    CHECK(!tensor_replay(cx, tensor_record_end(cx, NULL, 0)));
    for (int i = 0; i < 15; i++) CHECK(outputs[i] == (float)(i + 3));
}

static void a_maximum_keeps_nan(void) {
    for (int at = 0; at < 14; at++) {
        open_context();
        for (int i = 0; i < 14; i++) inputs[i] = i == at ? __builtin_nanf("") : (float)i;
        tensor_max_pool2d(cx, floats(outputs, TENSOR_DIMS(1, 1, 1, 7)), floats(inputs, TENSOR_DIMS(1, 1, 1, 14)), 1, 2, NULL);
        for (int i = 0; i < 7; i++) CHECK(i == at / 2 ? outputs[i] != outputs[i] : outputs[i] == (float)(2 * i + 1));
    }
}

static void open_large_context(void) {
    static uint8_t tables[TENSOR_TABLE_BYTES(32, 32, 8, 1)], pool[256 << 10];
    static const tensor_config config = {.tables = tables, .table_bytes = sizeof tables, .pool = pool, .pool_bytes = sizeof pool,
                                         .limits = {.tensors = 32, .commands = 8, .devices = 1}};
    CHECK(!tensor_init(&config, &cx));
}

/* These kernels are deepest for a long sum, and have most beneath them when a recording folds them. */
static void measure_stack(void) {
    for (int evaluated = 0; evaluated < 3; evaluated++) {
        open_large_context();
        tensor_t other = floats(biases, TENSOR_DIMS(1)), out = floats(outputs, TENSOR_DIMS(1, 8, 4, 4));
        tensor_record_begin(cx), tensor_scope_begin(cx);
        tensor_dtype dtype = evaluated ? TENSOR_F16 : TENSOR_F32;
        tensor_t x = tensor_from(cx, dtype, TENSOR_DIMS(1, 128, 6, 6), inputs, 128 * 36 * (evaluated ? 2 : 4));
        tensor_t weight = tensor_from(cx, dtype, TENSOR_DIMS(8, 128, 3, 3), weights, 8 * 128 * 9 * (evaluated ? 2 : 4));
        /* Widening waits for fusion, so this is folded with an epilogue. */
        if (evaluated == 2) x = tensor_cast(cx, TENSOR_NEW, x, TENSOR_F32), weight = tensor_cast(cx, TENSOR_NEW, weight, TENSOR_F32);
        tensor_t sums = tensor_conv2d(cx, TENSOR_NEW, x, weight, TENSOR_NONE, NULL);
        if (evaluated == 2) sums = tensor_max_pool2d(cx, TENSOR_NEW, tensor_pow(cx, TENSOR_NEW, sums, tensor_float(0.3f)), 1, 1, NULL);
        tensor_add(cx, out, tensor_cast(cx, TENSOR_NEW, sums, TENSOR_F32), other);
        tensor_scope_end(cx, NULL, 0);
        CALL(tensor_record_end(cx, NULL, 0));
    }
}

/* Chains of ops that a recording may fuse. From FIRST_SLOW on, fusing leaves the evaluator much more to do. */
#define CHAINS(X)                                                                                            \
    X("depthwise, batch norm, relu", tensor_relu(cx, NEW, tensor_batch_norm(cx, NEW, DEPTHWISE_OF(x), each, ones, gains, shifts, 1e-3f))) \
    X("depthwise, hard swish", tensor_hard_swish(cx, NEW, DEPTHWISE_OF(x)))                                  \
    X("1x1, residual", tensor_add(cx, NEW, POINTWISE_OF(x), x))                                              \
    X("1x1, gated by itself", (y = POINTWISE_OF(x), tensor_mul(cx, NEW, y, y)))                              \
    X("1x1, plus a product", tensor_add(cx, NEW, POINTWISE_OF(x), tensor_mul(cx, NEW, x, two)))              \
    X("1x1, relu, residual", tensor_add(cx, NEW, tensor_relu(cx, NEW, POINTWISE_OF(x)), x))                  \
    X("1x1, to i32", tensor_cast(cx, NEW, POINTWISE_OF(x), TENSOR_I32))                                      \
    X("matmul, leaky relu", tensor_leaky_relu(cx, NEW, tensor_matmul(cx, NEW, x, x), tensor_float(0.1f)))    \
    X("f32 pool, scaled", tensor_mul(cx, NEW, tensor_average_pool2d(cx, NEW, x, 2, 2, NULL), two))           \
    X("i8 pool, relu", tensor_relu(cx, NEW, tensor_max_pool2d(cx, NEW, levels, 2, 2, NULL)))                 \
    X("mul, quantize", QUANTIZE(tensor_mul(cx, NEW, x, two)))                                                \
    X("cast, quantize", QUANTIZE(tensor_cast(cx, NEW, levels, TENSOR_F32)))                                  \
    X("mul by the scale, quantize", QUANTIZE(tensor_mul(cx, NEW, x, tensor_float(0.3f))))                    \
    X("quantize, concatenate", JOINED(QUANTIZE(x)))                                                          \
    X("mul, quantize half away", tensor_quantize_half_away(cx, NEW, tensor_mul(cx, NEW, x, two), two, tensor_int(3), TENSOR_I8)) \
    X("i8 1x1, relu", tensor_relu(cx, NEW, tensor_quantized_conv2d(cx, NEW, levels, level_filters, TENSOR_NONE, TENSOR_NONE, &q, NULL, TENSOR_I8))) \
    X("i8 matmul, relu", tensor_relu(cx, NEW, tensor_quantized_matmul(cx, NEW, levels, levels, TENSOR_NONE, TENSOR_NONE, &q, TENSOR_I8))) \
    X("quantized cast, concatenate", JOINED(tensor_quantized_cast(cx, NEW, levels, &q, TENSOR_I8)))          \
    X("dequantize, relu", tensor_relu(cx, NEW, tensor_dequantize(cx, NEW, levels, two, tensor_int(3), TENSOR_F32))) \
    X("1x1, to f16", tensor_cast(cx, NEW, POINTWISE_OF(x), TENSOR_F16))                                      \
    X("1x1, quantize", QUANTIZE(tensor_conv2d(cx, NEW, x, filters, TENSOR_NONE, NULL)))
enum { FIRST_SLOW = 18 };
#define NEW TENSOR_NEW
#define DEPTHWISE_OF(x) tensor_conv2d(cx, NEW, x, planes, each, &(tensor_conv2d_options){.padding = {1, 1}, .groups = 16})
#define POINTWISE_OF(x) tensor_conv2d(cx, NEW, x, filters, each, NULL)
#define QUANTIZE(x) tensor_quantize(cx, NEW, x, tensor_float(0.3f), tensor_int(3), TENSOR_I8)
#define JOINED(part) tensor_concatenate(cx, NEW, (tensor_t[]){part, levels}, 2, 1)
#define NAME(name, ...) name,
#define ISSUE(name, ...) if (left-- == 0) y = __VA_ARGS__;

/* A replay gives the bits of the eager calls. Reports its instructions for 100 of theirs. */
static void replay_chains(order axes) {
    static const char *const names[] = {CHAINS(NAME)};
    static const tensor_quantization q = {.input = {0.02f, -128}, .second = {0.03f, 0}, .output = {0.5f, 5}};
    for (size_t chain = 0; chain < LENGTH(names); chain++) {
        open_large_context();
        tensor_t x = make(TENSOR_F32, inputs, axes, 1, 16, 16, 16).tensor, levels = make(TENSOR_I8, inputs + 4096, axes, 1, 16, 16, 16).tensor;
        tensor_t planes = make(TENSOR_F32, weights, NCHW, 16, 1, 3, 3).tensor, filters = make(TENSOR_F32, weights + 256, NCHW, 16, 16, 1, 1).tensor;
        tensor_t level_filters = make(TENSOR_I8, weights + 512, NCHW, 16, 16, 1, 1).tensor, each = make_bias(16);
        tensor_t ones = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(16), tensor_int(1)), two = tensor_float(2), y = TENSOR_NONE;
        tensor_t gains = tensor_neg(cx, NEW, each), shifts = tensor_add(cx, NEW, each, two);
        uint32_t counts[2], *bits[2] = {(uint32_t *)outputs, (uint32_t *)outputs + 4096};
        for (int recorded = 0; recorded < 2; recorded++) {
            size_t left = chain;
            if (recorded) tensor_record_begin(cx);
            tensor_scope_begin(cx);
            COUNT(counts[recorded], CHAINS(ISSUE));
            tensor_scope_end(cx, &y, 1);
            if (recorded) {
                tensor_recording recording = tensor_record_end(cx, &y, 1);
                CALL(tensor_replay(cx, recording));
                COUNT(counts[recorded], tensor_replay(cx, recording));
            }
            for (int i = 0; i < 4096; i++) bits[recorded][i] = 0;
            tensor_descriptor info = {0};
            CHECK(!tensor_describe(cx, y, &info) && !tensor_read(cx, y, bits[recorded], info.size_bytes));
        }
        for (int i = 0; i < 4096; i++) CHECK(bits[0][i] == bits[1][i]);
        report_rate(chain < FIRST_SLOW ? "replayed-chain" : "slow-chain", names[chain], (int[]){axes == NHWC}, 1, counts[1], (int)counts[0]);
    }
}

/* Channels, height, width, filters, groups, the window's rows and columns, its stride, and whether it is padded. */
static const layer CONVOLUTIONS[] = {
    {32, 8, 8, 32, 1, 1, 1, 1, 0},   {9, 17, 15, 13, 1, 1, 1, 1, 0},  {16, 12, 12, 16, 1, 3, 3, 1, 1},
    {32, 7, 7, 18, 1, 3, 3, 2, 1},   {3, 31, 33, 7, 1, 3, 3, 2, 1},   {1, 28, 28, 8, 1, 3, 3, 1, 1},
    {1, 49, 10, 16, 1, 10, 4, 2, 1}, {1, 64, 64, 1, 1, 3, 3, 1, 1},   {8, 20, 20, 2, 1, 3, 3, 1, 1},
    {16, 11, 11, 24, 4, 3, 3, 1, 1}, {12, 13, 13, 6, 3, 3, 3, 1, 1},  {6, 1, 128, 10, 1, 1, 5, 1, 1},
    {8, 100, 1, 8, 1, 3, 1, 2, 1},   {1, 1, 2000, 1, 1, 1, 15, 1, 0}, {64, 3, 3, 64, 1, 3, 3, 1, 1},
};
static const layer DEPTHWISE[] = {
    {16, 16, 16, 16, 16, 3, 3, 1, 1}, {32, 24, 24, 32, 32, 3, 3, 2, 1}, {64, 25, 5, 64, 64, 3, 3, 1, 1},
    {64, 7, 7, 64, 64, 3, 3, 1, 1},   {19, 18, 18, 19, 19, 3, 3, 1, 1}, {8, 16, 16, 16, 8, 3, 3, 1, 1},
    {24, 14, 14, 24, 24, 5, 5, 2, 1}, {32, 1, 100, 32, 32, 1, 9, 1, 1},
};
/* Too few channels or pixels for whole blocks, or too little work to outweigh the call. */
static const layer THIN[] = {{1, 28, 28, 6, 1, 3, 3, 2, 0}, {256, 3, 3, 256, 256, 3, 3, 1, 1}, {3, 48, 48, 3, 3, 3, 3, 1, 1}};
static const layer POOLS[] = {
    {64, 25, 5, 0, 0, 25, 5, 1, 0}, {64, 8, 8, 0, 0, 8, 8, 1, 0},  {16, 32, 32, 0, 0, 2, 2, 2, 0},
    {13, 31, 29, 0, 0, 3, 3, 2, 1}, {1, 96, 96, 0, 0, 3, 3, 1, 1}, {24, 1, 400, 0, 0, 1, 4, 4, 0},
};
static const int MATRICES[][2] = {{128, 128}, {128, 640}, {640, 128}, {10, 4096}, {501, 33}, {77, 301}};

int main(void) {
    for (int last = 0; last < 2; last++) {
        const int *axes = last ? NHWC : NCHW;
        for (ending end = BIAS; end <= RELU; end++) {
            for (size_t i = 0; i < LENGTH(CONVOLUTIONS); i++) convolve("convolution", CONVOLUTIONS[i], axes, axes, end);
            for (size_t i = 0; i < LENGTH(DEPTHWISE); i++) convolve("depthwise", DEPTHWISE[i], axes, last ? HWIO : NCHW, end);
        }
        for (size_t i = 0; i < LENGTH(THIN); i++) convolve("corner", THIN[i], axes, last ? HWIO : NCHW, RELU);
        convolve("corner", DEPTHWISE[0], axes, axes, CLAMPED);
        convolve("corner", CONVOLUTIONS[2], axes, axes, NEGATED);
        multiply("corner", TENSOR_F32, 1, 64, 64, last, PLAIN);
        for (size_t i = 0; i < LENGTH(MATRICES); i++) {
            multiply("matrix-vector", TENSOR_F32, 1, MATRICES[i][0], MATRICES[i][1], last, i % 2 ? RELU : PLAIN);
            multiply("matrix-vector", TENSOR_F32, MATRICES[i][0], 1, MATRICES[i][1], last, PLAIN);
        }
        replay_chains(axes);
        multiply("byte-product", TENSOR_I8, 32, 32, 32, last, PLAIN);
        for (size_t i = 0; i < 2 * LENGTH(POOLS); i++) {
            pool(true, TENSOR_I8, i % 2, POOLS[i / 2], axes);
            pool(true, TENSOR_F32, i % 2, POOLS[i / 2], axes);
        }
    }

    long_sums_carry_their_error();
    a_product_adds_to_its_destination();
    a_maximum_keeps_nan();
    measure_stack();

    /* Every edge of every block, unreported: these are too small to outweigh a call. */
    for (int round = 0; round < 400; round++) {
        int groups = random_below(2) ? 1 : 1 + random_below(11), rows = 1 + random_below(4), cols = 1 + random_below(4);
        int depth = round % 20 ? 1 + random_below(3) : 70, filters = 1 + random_below(groups > 1 ? 5 : 14);
        layer l = {groups * depth, rows + random_below(7), cols + random_below(14), groups * filters, groups, rows, cols,
                   1 + random_below(2), random_below(2)};
        const int *axes = random_below(2) ? NHWC : NCHW, *weight_axes = random_below(2) ? HWIO : axes;
        convolve(NULL, l, axes, weight_axes, (ending)random_below(ENDINGS));
        pool(false, (tensor_dtype[]){TENSOR_F32, TENSOR_I8, TENSOR_U8}[round % 3], random_below(2), l, axes);
        ending end = (ending)random_below(ENDINGS);
        multiply(NULL, round % 8 ? TENSOR_F32 : TENSOR_I8, 1 + random_below(10), 1 + random_below(19),
                 1 + random_below(round % 5 ? 20 : 700), random_below(2), round % 8 && end != BIAS ? end : PLAIN);
    }
    return 0;
}
