/* A backend of plain loops for the layers of 8-bit levels, sound or with one flaw. It needs no C library. */
#include "tensor.h"

typedef enum {
    SOUND, IGNORES_INPUT_ZERO, IGNORES_SECOND_ZERO, IGNORES_OUTPUT_ZERO, PADS_WITH_0, IGNORES_BIAS, TAKES_FIRST_SCALE,
    IGNORES_CLAMP, ROUNDS_ONCE, ROUNDS_TWICE, ROUNDS_HALVES_UP, ROUNDS_FLOATS_AWAY, TRUNCATES, READS_U8_AS_I8,
    IGNORES_STRIDES, IGNORES_RESULT_STRIDES, IGNORES_OFFSETS, IGNORES_BIAS_OFFSET, IGNORES_WINDOW_STRIDE
} flaw;

/* A depthwise convolution counts as a kind of its own. */
enum { EVERY_KIND = 0, DEPTHWISE = 100 };

#ifndef DEVICE_BYTES
#define DEVICE_BYTES 4096
#endif

static struct {
    flaw flaw;
    tensor_command_kind kind;
    bool only_channels_last;
    unsigned runs, buffers;
    size_t used_bytes;
    _Alignas(16) uint8_t memory[DEVICE_BYTES];
} dev;

/* Memory comes back when all of it is free. */
static void *allocate(void *user, size_t size_bytes) {
    (void)user;
    if (size_bytes > DEVICE_BYTES - dev.used_bytes) return NULL;
    void *buffer = dev.memory + dev.used_bytes;
    dev.used_bytes += (size_bytes + 15) / 16 * 16, dev.buffers++;
    return buffer;
}

static void free_buffer(void *user, void *buffer) {
    (void)user, (void)buffer;
    if (!--dev.buffers) dev.used_bytes = 0;
}

static tensor_status upload(void *user, void *buffer, size_t offset, const void *from, size_t size_bytes) {
    return (void)user, __builtin_memcpy((char *)buffer + offset, from, size_bytes), TENSOR_OK;
}

static tensor_status download(void *user, void *buffer, size_t offset, void *to, size_t size_bytes) {
    return (void)user, __builtin_memcpy(to, (char *)buffer + offset, size_bytes), TENSOR_OK;
}

/* The command at hand, with its operands' axes padded to four. */
static tensor_command_info info;
static tensor_input_levels levels;
static tensor_step steps[12];
static struct operand {
    tensor_dtype dtype;
    uint8_t *start;
    ptrdiff_t shape[4], strides[4];
} operands[6], *const out = operands, *const a = operands + 1, *const b = operands + 2;

static void describe(const tensor_command *command, void *const *buffers) {
    tensor_command_describe(command, &info), tensor_command_levels(command, &levels);
    for (uint32_t i = 0; i < info.steps && i < 12; i++) tensor_command_step(command, i, &steps[i]);
    for (uint32_t i = 0; i < info.operands && i < 6; i++) {
        static tensor_operand x;
        tensor_command_operand(command, i, &x);
        struct operand *own = &operands[i];
        bool from_start = i < 3 ? dev.flaw == IGNORES_OFFSETS : i == 3 && dev.flaw == IGNORES_BIAS_OFFSET;
        own->dtype = x.dtype, own->start = buffers ? (uint8_t *)buffers[i] + (from_start ? 0 : x.offset_bytes) : NULL;
        for (int axis = 0, from = x.shape.rank - 4; axis < 4; axis++, from++) {
            own->shape[axis] = from < 0 ? 1 : x.shape.at[from], own->strides[axis] = from < 0 ? 0 : x.strides.at[from];
            if (buffers && own->strides[axis] == 2 && i < 2 && dev.flaw == (i ? IGNORES_STRIDES : IGNORES_RESULT_STRIDES))
                own->strides[axis] = 1;
        }
    }
}

static bool is_byte(tensor_dtype dtype) { return dtype == TENSOR_I8 || dtype == TENSOR_U8; }

static bool supports(void *user, const tensor_command *command) {
    (void)user, describe(command, NULL);
    tensor_command_kind kind = info.groups > 1 ? DEPTHWISE : info.kind;
    if (info.kind < TENSOR_COMMAND_MAX_POOL || (dev.kind && kind != dev.kind) || !is_byte(out->dtype)) return false;
    if (info.kind <= TENSOR_COMMAND_AVERAGE_POOL && info.steps > 1) return false;
    if (!dev.only_channels_last) return true;
    if (kind == TENSOR_COMMAND_QUANTIZED_MATMUL) return b->strides[2] < b->strides[3];
    return out->strides[1] < out->strides[3] && a->strides[1] < a->strides[3];
}

static uint8_t *place(const struct operand *x, ptrdiff_t n, ptrdiff_t c, ptrdiff_t i, ptrdiff_t j) {
    ptrdiff_t at = n * x->strides[0] + c * x->strides[1] + i * x->strides[2] + j * x->strides[3];
    return x->start + at * (is_byte(x->dtype) ? 1 : 4);
}

static int32_t load(const struct operand *x, ptrdiff_t n, ptrdiff_t c, ptrdiff_t i, ptrdiff_t j) {
    const void *at = place(x, n, c, i, j);
    if (!is_byte(x->dtype)) return *(const int32_t *)at;
    return x->dtype == TENSOR_U8 && dev.flaw != READS_U8_AS_I8 ? *(const uint8_t *)at : *(const int8_t *)at;
}

static int32_t centred(int input, ptrdiff_t n, ptrdiff_t c, ptrdiff_t i, ptrdiff_t j) {
    bool ignores = dev.flaw == (input ? IGNORES_SECOND_ZERO : IGNORES_INPUT_ZERO) && operands[1 + input].dtype == TENSOR_I8;
    return load(&operands[1 + input], n, c, i, j) - (ignores ? 0 : levels.zero_points[input]);
}

/* To the nearest, with halves away from zero. */
static int64_t divide(int64_t x, int64_t by) {
    if (dev.flaw == TRUNCATES) return x / by;
    return x < 0 ? -((-x + (by - (dev.flaw == ROUNDS_HALVES_UP)) / 2) / by) : (x + by / 2) / by;
}

static int32_t requantize(int32_t x, int32_t multiplier, int32_t shift, bool once) {
    int64_t product = (int64_t)x * multiplier, one = 1;
    if (once) return (int32_t)divide(product, one << (31 - shift));
    if (shift > 0) product *= one << shift, shift = 0;
    return (int32_t)divide((product + (one << 30)) >> 31, one << -shift);
}

static int32_t window(ptrdiff_t n, ptrdiff_t c, ptrdiff_t i, ptrdiff_t j) {
    bool convolves = info.kind == TENSOR_COMMAND_QUANTIZED_CONV2D;
    ptrdiff_t channels = convolves ? b->shape[1] : 1, first = convolves ? c / (out->shape[1] / (ptrdiff_t)info.groups) * channels : c;
    int32_t sum = 0, greatest = -128, count = 0;
    for (uint32_t tap = 0; tap < info.window[0] * info.window[1]; tap++) {
        ptrdiff_t p = tap / info.window[1], q = tap % info.window[1], stride = dev.flaw == IGNORES_WINDOW_STRIDE ? 1 : info.stride[1];
        ptrdiff_t y = i * info.stride[0] + p * info.dilation[0] - info.padding[0], x = j * stride + q * info.dilation[1] - info.padding[1];
        bool inside = y >= 0 && y < a->shape[2] && x >= 0 && x < a->shape[3];
        count += inside || info.count_padding || dev.flaw == PADS_WITH_0;
        for (ptrdiff_t k = 0; k < channels && (inside || dev.flaw == PADS_WITH_0); k++) {
            int32_t value = inside ? centred(0, n, first + k, y, x) : a->dtype == TENSOR_I8 ? -levels.zero_points[0] : 0;
            sum += convolves ? value * centred(1, c, k, p, q) : value, greatest = value > greatest ? value : greatest;
        }
    }
    return convolves ? sum : info.kind == TENSOR_COMMAND_MAX_POOL ? greatest : (int32_t)divide(sum, count);
}

static int32_t result(ptrdiff_t n, ptrdiff_t c, ptrdiff_t i, ptrdiff_t j) {
    int32_t sum = 0;
    switch (info.kind) {
    case TENSOR_COMMAND_QUANTIZED_MATMUL:
        for (ptrdiff_t k = 0; k < a->shape[3]; k++) sum += centred(0, n, c, i, k) * centred(1, n, c, k, j);
        return sum;
    case TENSOR_COMMAND_QUANTIZED_MUL:
        return centred(0, n, c, i, j) * centred(1, n, c, i, j);
    case TENSOR_COMMAND_QUANTIZED_ADD:
    case TENSOR_COMMAND_QUANTIZED_SUB:
        for (int k = 0; k < 2; k++) {
            int32_t term = requantize(centred(k, n, c, i, j) * (1 << 20), levels.multipliers[k], levels.shifts[k], false);
            sum += k && info.kind == TENSOR_COMMAND_QUANTIZED_SUB ? -term : term;
        }
        return sum;
    default:
        return window(n, c, i, j);
    }
}

typedef union { int32_t integer; float real; } value;

static bool is_named(const tensor_step *step, const char *name) {
    for (const char *own = step->name; *own == *name; own++, name++)
        if (!*own) return true;
    return false;
}

static value apply(const tensor_step *step, value x, value y, value z) {
    if (is_named(step, "add")) {
        bool ignores = is_byte(step->dtype) ? dev.flaw == IGNORES_OUTPUT_ZERO && step->dtype == TENSOR_I8 : dev.flaw == IGNORES_BIAS;
        return (value){x.integer + (ignores ? 0 : y.integer)};
    }
    if (is_named(step, "clamp")) {
        if (dev.flaw == IGNORES_CLAMP && z.integer - y.integer < 255) y.integer = -128, z.integer = 127;
        return x.integer < y.integer ? y : x.integer > z.integer ? z : x;
    }
    if (is_named(step, "rounded_product")) {
        float product = x.real * y.real, size = product < 0 ? -product : product;
        int32_t whole = (int32_t)(size + 0.5f);
        if ((float)whole - size == 0.5f && dev.flaw != ROUNDS_FLOATS_AWAY) whole &= ~1;
        return (value){.real = (float)(product < 0 ? -whole : whole)};
    }
    bool once = dev.flaw == ROUNDS_ONCE || (is_named(step, "requantize_once") && dev.flaw != ROUNDS_TWICE);
    return (value){requantize(x.integer, y.integer, z.integer, once)};
}

static tensor_status run(void *user, const tensor_command *command, void *const *buffers) {
    (void)user, describe(command, buffers), dev.runs++;
    const ptrdiff_t *size = out->shape;
    for (ptrdiff_t at = 0; at < size[0] * size[1] * size[2] * size[3]; at++) {
        ptrdiff_t j = at % size[3], i = at / size[3] % size[2], c = at / size[3] / size[2] % size[1], n = at / size[3] / size[2] / size[1];
        static value values[12];
        for (uint32_t k = 0; k < info.steps; k++) {
            const tensor_step *step = &steps[k];
            const uint32_t *args = step->args;
            bool first = dev.flaw == TAKES_FIRST_SCALE && args[0] > 3;
            if (step->kind == TENSOR_STEP_RESULT) values[k].integer = result(n, c, i, j);
            if (step->kind == TENSOR_STEP_LOAD) values[k].integer = load(&operands[args[0]], n, first ? 0 : c, i, first ? 0 : j);
            if (step->kind == TENSOR_STEP_CONSTANT) values[k].integer = (int32_t)step->bits;
            if (step->kind == TENSOR_STEP_APPLY) values[k] = apply(step, values[args[0]], values[args[1]], values[args[2]]);
            if (step->kind != TENSOR_STEP_CAST) continue;
            if (step->dtype == TENSOR_F32) values[k].real = (float)values[args[0]].integer;
            else values[k].integer = (int32_t)values[args[0]].real;
        }
        *place(out, n, c, i, j) = (uint8_t)values[info.steps - 1].integer;
    }
    return TENSOR_OK;
}

static const tensor_backend levels_backend = {.name = "levels", .allocate = allocate, .free = free_buffer, .upload = upload,
                                              .download = download, .supports = supports, .run = run};
