/* Seeded quantized convolutions and matmuls, against the arithmetic that tensor.h describes. Inputs lie against fences,
 * and every byte around and between the results must stay. */
#include "fences.h"
#include "test.h"

enum { CASES = 700, MOST_PRODUCTS = 60000, GUARD_BYTES = 32, UNTOUCHED = 0x5a };

static uint32_t seed = 1;

static uint32_t random_word(void) {
    seed ^= seed << 13, seed ^= seed >> 17, seed ^= seed << 5;
    return seed;
}

static int below(int count) { return (int)((random_word() >> 4) % (uint32_t)count); }
#define PICK(...) ((const int[]){__VA_ARGS__}[below(sizeof((const int[]){__VA_ARGS__}) / sizeof(int))])

/* Four axes. A matmul leaves out the last. */
typedef struct {
    tensor_dtype dtype;
    int shape[4], strides[4];
    uint8_t *memory;
    int size_bytes, first, zero_point;
} array;

static int element_bytes(tensor_dtype dtype) { return dtype == TENSOR_I8 || dtype == TENSOR_U8 ? 1 : 4; }

/* Mostly dense, with the axes of `usual` from the innermost on; else in any order, or with gaps and reversed axes. */
static void lay_out(array *a, const int usual[4]) {
    int order[4] = {usual[0], usual[1], usual[2], usual[3]}, kind = below(8), step = kind == 0 ? PICK(1, 1, 2) : 1,
        last = 0;
    for (int i = 1; i < 4 && kind == 1; i++) {
        int j = below(i + 1), axis = order[i];
        order[i] = order[j], order[j] = axis;
    }
    a->first = 0;
    for (int i = 0; i < 4; i++) {
        int axis = kind == 2 ? 3 - i : order[i], reach = a->shape[axis] ? (a->shape[axis] - 1) * step : 0;
        bool is_reversed = kind == 0 && !below(4);
        a->strides[axis] = is_reversed ? -step : step;
        a->first += is_reversed ? reach : 0, last += reach;
        step += reach + (kind == 0 ? PICK(0, 0, 1, 3) : 0);
    }
    a->size_bytes = (last + 1) * element_bytes(a->dtype);
}

static int place(const array *a, int i, int j, int k, int l) {
    return a->first + i * a->strides[0] + j * a->strides[1] + k * a->strides[2] + l * a->strides[3];
}

static int centred(const array *a, int at) {
    return (a->dtype == TENSOR_I8 ? (int8_t)a->memory[at] : a->memory[at]) - a->zero_point;
}

static int least(tensor_dtype dtype) { return dtype == TENSOR_I8 ? -128 : 0; }

/* Random levels, which begin or end at a fence. */
static void fill(array *a, int yard) {
    CHECK(a->size_bytes <= YARD_BYTES);
    a->memory = yards[yard].bytes + (below(4) ? YARD_BYTES - a->size_bytes : 0);
    for (int i = 0; i < a->size_bytes; i++) a->memory[i] = (uint8_t)(random_word() >> 8);
    a->zero_point = least(a->dtype) + PICK(0, 0, 128, 128, 128, 255, 37);
}

static tensor_t wrap(const array *a, uint32_t rank) {
    tensor_layout layout = {.dtype = a->dtype, .offset_bytes = (size_t)(a->first * element_bytes(a->dtype))};
    layout.shape.rank = layout.strides.rank = (int32_t)rank;
    for (uint32_t i = 0; i < rank; i++) layout.shape.at[i] = a->shape[i], layout.strides.at[i] = a->strides[i];
    return tensor_wrap(cx, a->memory, (size_t)a->size_bytes, &layout, NULL);
}

static int64_t halves_away(int64_t x, int bits) {
    int64_t size = ((x < 0 ? -x : x) + ((int64_t)1 << bits >> 1)) >> bits;
    return x < 0 ? -size : size;
}

static int64_t requantized(int32_t x, int32_t multiplier, int32_t shift, bool once) {
    shift = shift < -31 ? -31 : shift > 30 ? 30 : shift;
    if (once) return halves_away((int64_t)x * multiplier, 31 - shift);
    int64_t high = ((int64_t)(int32_t)((uint32_t)x << (shift > 0 ? shift : 0)) * multiplier + (1 << 30)) >> 31;
    return halves_away(high > INT32_MAX ? INT32_MAX : high, shift < 0 ? -shift : 0);
}

static int rounded_to_even(float x) {
    if (x != x) return 0;
    float size = x < -999 || x > 999 ? 999 : x < 0 ? -x : x;
    int whole = (int)size;
    whole += size - (float)whole > 0.5f || (size - (float)whole == 0.5f && whole % 2);
    return x < 0 ? -whole : whole;
}

typedef union {
    int32_t integer;
    float real;
} word;

enum { NO_SCALES, FIXED_POINT, FLOATS };

static struct {
    bool is_matmul, has_bias, is_recorded;
    int outputs, depth, scaling;
    array x, weight, bias, scales, out;
    tensor_conv2d_options options;
    tensor_quantization levels;
} layer;

static word *parameter(const array *a, int channel, int column) {
    return (word *)(void *)a->memory + place(a, a->shape[0] > 1 ? channel : 0, column, 0, 0);
}

/* Returns the products of a batch. */
static int choose_matmul(void) {
    int batch = PICK(1, 1, 1, 3), m = PICK(1, 1, 1, 2, 3, 4, 5, 9), n = PICK(1, 2, 3, 7, 8, 32, 33, 70);
    int k = PICK(0, 1, 2, 3, 7, 8, 16, 24, 27, 64, 96, 129, 160, 243, 320, 1256);
    layer.x = (array){.shape = {batch, m, k, 1}}, layer.weight = (array){.shape = {PICK(1, batch), k, n, 1}};
    layer.out = (array){.shape = {batch, m, n, 1}}, layer.outputs = n, layer.depth = k;
    return batch * m * n * (k + 8);
}

static int choose_convolution(void) {
    bool is_depthwise = !below(3), is_pointwise = !is_depthwise && !below(3);
    int groups = is_depthwise ? PICK(2, 3, 4, 8, 11, 16, 32, 45) : PICK(1, 1, 1, 2, 3), images = PICK(1, 1, 1, 2);
    int channels = is_depthwise ? 1 : PICK(0, 1, 1, 3, 3, 4, 8, 8, 16, 17, 40, 136, 250);
    int filters = is_depthwise ? PICK(1, 1, 1, 1, 2, 3, 9) : PICK(1, 2, 5, 8, 35);
    layer.x = (array){.shape = {images, groups * channels}}, layer.out = (array){.shape = {images, groups * filters}};
    layer.weight = (array){.shape = {groups * filters, channels}};
    layer.options = (tensor_conv2d_options){.groups = (uint32_t)groups};
    layer.outputs = groups * filters, layer.depth = channels;
    for (int side = 0; side < 2; side++) {
        int len = PICK(1, 2, 3, 5, 6, 9, 14), taps = is_pointwise ? 1 : PICK(1, 1, 2, 3, 3, 3, 5, 7, 12);
        int stride = PICK(1, 1, 1, 1, 2, 3), dilation = PICK(1, 1, 1, 2);
        int before = PICK(0, 0, taps / 2, taps / 2, taps / 2, taps), extra = PICK(0, 0, 0, 0, 1, -(before > 0));
        int room = len + 2 * before + extra - (taps - 1) * dilation - 1;
        if (room < 0) return INT32_MAX;
        layer.x.shape[2 + side] = len, layer.weight.shape[2 + side] = taps,
                          layer.out.shape[2 + side] = room / stride + 1;
        layer.options.stride[side] = (uint32_t)stride, layer.options.dilation[side] = (uint32_t)dilation;
        layer.options.padding[side] = (uint32_t)before, layer.options.extra_padding[side] = extra;
        layer.depth *= taps;
    }
    if (images * groups * channels * layer.x.shape[2] * layer.x.shape[3] > YARD_BYTES / 8) return INT32_MAX;
    if (layer.outputs * layer.depth > YARD_BYTES / 8) return INT32_MAX;
    return images * layer.outputs * layer.out.shape[2] * layer.out.shape[3] * (layer.depth + 8);
}

/* Factors that spread the sums over the levels. Some layers have short multipliers, for many halves, and some extremes.
 */
static void choose_parameters(void) {
    enum { PLAIN, HALVES, EXTREME_BIAS, EXTREME_FACTORS };
    int kind = PICK(PLAIN, PLAIN, HALVES, HALVES, EXTREME_BIAS, EXTREME_FACTORS);
    int bits = 7 + (31 - __builtin_clz((unsigned)layer.depth + 1)) / 2;
    layer.bias = (array){.dtype = TENSOR_I32, .shape = {layer.outputs, 1, 1, 1}};
    layer.scales = (array){.dtype = layer.scaling == FLOATS ? TENSOR_F32 : TENSOR_I32,
                           .shape = {below(4) ? layer.outputs : 1, layer.scaling == FLOATS ? 1 : 2, 1, 1}};
    lay_out(&layer.bias, (int[]){0, 1, 2, 3}), lay_out(&layer.scales, (int[]){1, 0, 2, 3});
    array *late = below(2) ? &layer.bias : &layer.scales;
    layer.bias.memory = layer.scales.memory = yards[2].bytes, late->memory += YARD_BYTES - late->size_bytes;
    if (kind == HALVES) {
        /* Small sums, which small shifts bring into range. */
        for (int i = 0; i < layer.x.size_bytes; i++)
            layer.x.memory[i] = (uint8_t)layer.x.zero_point ^ !below(layer.depth + 1);
        bits = PICK(1, 2, 2, 3);
    }
    for (int channel = 0; channel < layer.outputs; channel++) {
        int32_t bias = below(64 << bits) - (32 << bits), shift = -bits - below(2);
        int32_t multiplier = 1 << 30 | (kind == HALVES ? below(4) << 28 : (int32_t)(random_word() >> 2));
        word scale = {.integer = (126 + shift) << 23 | (multiplier >> 7 & 0x7fffff)};
        if (kind == EXTREME_BIAS) {
            bias = PICK(INT32_MIN, INT32_MAX, (int32_t)random_word()), shift = PICK(-2, -24, -25, -30, -31);
            multiplier = PICK(multiplier, multiplier, 1 << 30, INT32_MAX, 0);
        } else if (kind == EXTREME_FACTORS && !below(4)) {
            multiplier = PICK(multiplier, -multiplier, 0, 12345, INT32_MIN),
            shift = PICK(shift, -40, -32, -1, 0, 3, 31);
            scale.real = PICK(0, 1) ? -scale.real : (float[]){0, 1e30f, __builtin_inff(), __builtin_nanf("")}[below(4)];
        }
        parameter(&layer.bias, channel, 0)->integer = bias;
        if (layer.scaling == FLOATS)
            *parameter(&layer.scales, channel, 0) = scale;
        else
            parameter(&layer.scales, channel, 0)->integer = multiplier,
                                              parameter(&layer.scales, channel, 1)->integer = shift;
    }
}

static void choose_layer(bool may_record) {
    static const int channels_last[] = {1, 3, 2, 0}, outputs_last[] = {0, 3, 2, 1}, rows[] = {2, 1, 0, 3};
    layer.is_matmul = !below(4), layer.has_bias = below(5), layer.is_recorded = may_record && !below(4);
    while ((layer.is_matmul ? choose_matmul() : choose_convolution()) > MOST_PRODUCTS) continue;
    layer.x.dtype = PICK(TENSOR_I8, TENSOR_I8, TENSOR_U8), layer.weight.dtype = PICK(TENSOR_I8, TENSOR_I8, TENSOR_U8);
    layer.out.dtype = below(6) ? PICK(TENSOR_I8, TENSOR_U8) : PICK(TENSOR_I32, TENSOR_F32);
    layer.scaling = PICK(FIXED_POINT, FIXED_POINT, FIXED_POINT, FLOATS, NO_SCALES);
    if (element_bytes(layer.out.dtype) == 4) layer.scaling = layer.out.dtype == TENSOR_F32 ? FLOATS : NO_SCALES;
    lay_out(&layer.x, layer.is_matmul ? rows : channels_last),
        lay_out(&layer.out, layer.is_matmul ? rows : channels_last);
    lay_out(&layer.weight, !layer.is_matmul && layer.options.groups > 3 ? outputs_last : channels_last);
    fill(&layer.x, 0), fill(&layer.weight, 1), choose_parameters();
    int low = least(layer.out.dtype);
    layer.levels = (tensor_quantization){.input = {0.5f, layer.x.zero_point},
                                         .second = {0.75f, layer.weight.zero_point},
                                         .output = {128, low + PICK(0, 128, 100, 255)},
                                         .round_once = !below(3)};
    if (!below(3)) layer.levels.clamp[0] = low + below(100), layer.levels.clamp[1] = low + 130 + below(126);
}

static int32_t sum_of_products(int n, int o, int y, int x) {
    const array *image = &layer.x, *weight = &layer.weight;
    const tensor_conv2d_options *options = &layer.options;
    int32_t sum = 0;
    for (int k = 0; layer.is_matmul && k < layer.depth; k++)
        sum += centred(image, place(image, n, o, k, 0)) * centred(weight, place(weight, n % weight->shape[0], k, y, 0));
    if (layer.is_matmul) return sum;
    int channels = weight->shape[1], first = o / (layer.outputs / (int)options->groups) * channels;
    for (int i = 0; i < weight->shape[2]; i++)
        for (int j = 0; j < weight->shape[3]; j++) {
            int row = y * (int)options->stride[0] + i * (int)options->dilation[0] - (int)options->padding[0];
            int col = x * (int)options->stride[1] + j * (int)options->dilation[1] - (int)options->padding[1];
            if (row < 0 || row >= image->shape[2] || col < 0 || col >= image->shape[3]) continue;
            int pixel = place(image, n, first, row, col), tap = place(weight, o, 0, i, j);
            for (int c = 0; c < channels; c++)
                sum += centred(image, pixel + c * image->strides[1]) * centred(weight, tap + c * weight->strides[1]);
        }
    return sum;
}

/* A recording takes the maximum with this too. */
enum { FUSED_FLOOR = 3 };

static word expected(int32_t sum, int channel) {
    const tensor_quantization *levels = &layer.levels;
    if (layer.has_bias) sum = (int32_t)((uint32_t)sum + (uint32_t)parameter(&layer.bias, channel, 0)->integer);
    word scale = *parameter(&layer.scales, channel, 0);
    if (layer.out.dtype == TENSOR_F32) return (word){.real = (float)sum * scale.real};
    int64_t level = sum;
    if (layer.out.dtype != TENSOR_I32) {
        if (layer.scaling == FLOATS)
            level = rounded_to_even((float)sum * scale.real);
        else if (layer.scaling == NO_SCALES)
            level = requantized(sum, 3 << 29, -8, levels->round_once); /* 0.5 * 0.75 / 128 */
        else
            level = requantized(sum, scale.integer, parameter(&layer.scales, channel, 1)->integer, levels->round_once);
        bool is_clamped = levels->clamp[0] || levels->clamp[1];
        int low = is_clamped ? levels->clamp[0] : least(layer.out.dtype),
            high = is_clamped ? levels->clamp[1] : low + 255;
        level += levels->output.zero_point;
        level = level < low ? low : level > high ? high : level;
    }
    return (word){.integer = layer.is_recorded && level < FUSED_FLOOR ? FUSED_FLOOR : (int32_t)level};
}

static uint32_t deepest_stack;

static void run_layer(void) {
    uint32_t rank = layer.is_matmul ? 3 : 4;
    tensor_scope_begin(cx);
    tensor_t x = wrap(&layer.x, rank), weight = wrap(&layer.weight, rank), out = wrap(&layer.out, rank);
    tensor_t bias = layer.has_bias ? wrap(&layer.bias, 1) : TENSOR_NONE;
    tensor_t scales = layer.scaling == NO_SCALES ? TENSOR_NONE : wrap(&layer.scales, layer.scaling == FLOATS ? 1 : 2);
    tensor_t to = layer.is_recorded ? TENSOR_NEW : out;
    if (layer.is_recorded) tensor_record_begin(cx);
    volatile uint32_t *top = stack_pointer(), *bottom = top - 1024, *painted;
    for (painted = bottom; painted < top;) *painted++ = PAINT;
    to = layer.is_matmul
             ? tensor_quantized_matmul(cx, to, x, weight, bias, scales, &layer.levels, layer.out.dtype)
             : tensor_quantized_conv2d(cx, to, x, weight, bias, scales, &layer.levels, &layer.options, layer.out.dtype);
    if (layer.is_recorded) {
        if (layer.out.dtype == TENSOR_F32)
            tensor_copy(cx, out, to);
        else
            tensor_maximum(cx, out, to, tensor_int(FUSED_FLOOR));
        tensor_release(cx, to);
        tensor_recording recording = tensor_record_end(cx, NULL, 0);
        tensor_replay(cx, recording), tensor_release_recording(cx, recording);
    }
    for (painted = bottom; *painted == PAINT;) painted++;
    if ((uint32_t)(top - painted) * 4 > deepest_stack) deepest_stack = (uint32_t)(top - painted) * 4;
    CHECK(!tensor_error(cx));
    tensor_scope_end(cx, NULL, 0);
}

/* Each result that is right is wiped, and then nothing may be left. */
static bool holds(void) {
    static _Alignas(4) uint8_t results[1 << 18];
    const array *out = &layer.out;
    int size = element_bytes(out->dtype), used = out->size_bytes + 2 * GUARD_BYTES + size;
    CHECK(used <= (int)sizeof results);
    memset(results, UNTOUCHED, (size_t)used);
    layer.out.memory = results + GUARD_BYTES + size * below(2);
    run_layer();
    for (int n = 0; n < out->shape[0]; n++)
        for (int o = 0; o < out->shape[1]; o++)
            for (int y = 0; y < out->shape[2]; y++)
                for (int x = 0; x < out->shape[3]; x++) {
                    word wanted = expected(sum_of_products(n, o, y, x), layer.is_matmul ? y : o);
                    uint8_t *found = out->memory + size * place(out, n, o, y, x);
                    bool is_nan = out->dtype == TENSOR_F32 && wanted.real != wanted.real;
                    if (is_nan ? *(float *)(void *)found == *(float *)(void *)found
                               : memcmp(found, &wanted, (size_t)size))
                        return false;
                    memset(found, UNTOUCHED, (size_t)size);
                }
    for (int i = 0; i < used; i++)
        if (results[i] != UNTOUCHED) return false;
    return true;
}

int main(void) {
    open_context();
    raise_fences();
    for (uint32_t number = 0; number < CASES; number++) {
        choose_layer(number >= CASES / 2);
        if (holds()) continue;
        report("wrong case", number);
        return 1;
    }
    report("stack quantized layers", deepest_stack);
    return 0;
}
