/* The self-test, within the memory that it asks for, passes plain loops for 8-bit layers, and catches each flaw in each
 * kind of layer, also on a device that takes only that kind, and only channels-last. */
#include "check.h"
#include "levels_backend.h"

/* Each class has the flaws of those before it. */
enum { MAX, AVERAGE, PAIR, SUMS, WINDOWS = 8 };

static const struct { tensor_command_kind kind; const char *name; int class; bool has_window; } kinds[] = {
    {TENSOR_COMMAND_QUANTIZED_CONV2D, "quantized_conv2d (", SUMS, true},
    {DEPTHWISE, "depthwise quantized_conv2d (", SUMS, true},
    {TENSOR_COMMAND_QUANTIZED_MATMUL, "quantized_matmul (", SUMS, false},
    {TENSOR_COMMAND_QUANTIZED_ADD, "quantized_add (", PAIR, false},
    {TENSOR_COMMAND_QUANTIZED_SUB, "quantized_sub (", PAIR, false},
    {TENSOR_COMMAND_QUANTIZED_MUL, "quantized_mul (", PAIR, false},
    {TENSOR_COMMAND_AVERAGE_POOL, "average_pool2d of bytes (", AVERAGE, true},
    {TENSOR_COMMAND_MAX_POOL, "max_pool2d", MAX, true},
};

/* A flaw without words may show in any trial. */
static const struct { flaw flaw; int class; const char *words; } flaws[] = {
    {READS_U8_AS_I8, MAX, "(u8"},
    {IGNORES_OFFSETS, MAX, "(offset"},
    {IGNORES_STRIDES, MAX, ""},
    {IGNORES_RESULT_STRIDES, MAX, ""},
    {PADS_WITH_0, WINDOWS, ""},
    {IGNORES_WINDOW_STRIDE, WINDOWS, "(plain"},
    {TRUNCATES, AVERAGE, "(plain"},
    {ROUNDS_HALVES_UP, AVERAGE, ""},
    {IGNORES_INPUT_ZERO, PAIR, "(input's zero point)"},
    {IGNORES_SECOND_ZERO, PAIR, "(second zero point)"},
    {IGNORES_OUTPUT_ZERO, PAIR, "(output's zero point)"},
    {IGNORES_CLAMP, PAIR, "(clamp)"},
    {IGNORES_BIAS, SUMS, "(plain)"},
    {IGNORES_BIAS_OFFSET, SUMS, "(offset)"},
    {TAKES_FIRST_SCALE, SUMS, "(scale per channel)"},
    {ROUNDS_ONCE, SUMS, ""},
    {ROUNDS_TWICE, SUMS, "(round_once)"},
    {ROUNDS_FLOATS_AWAY, SUMS, "(f32 scales)"},
};

static char message[256];

static tensor_status self_test(flaw with, tensor_command_kind kind, bool only_channels_last) {
    static _Alignas(64) uint8_t pool[96 << 10];
    const tensor_config config = {.pool = pool, .pool_bytes = sizeof pool, .threads = 1, .limits = {.tensors = 12, .commands = 4}};
    tensor_context *cx;
    CHECK(!tensor_init(&config, &cx));
    dev.flaw = with, dev.kind = kind, dev.only_channels_last = only_channels_last, dev.runs = 0;
    tensor_status status = tensor_backend_test(cx, tensor_backend_open(cx, &levels_backend), NULL);
    tensor_error_message(cx, message, sizeof message);
    CHECK(!tensor_destroy(cx) && !dev.buffers);
    return status;
}

int main(int argc, char **argv) {
    if (check_on_opencl(argc, argv)) return 0; /* the device is a C backend, so once is enough */
    CHECK_THAT(!self_test(SOUND, EVERY_KIND, false) && dev.runs > 400, "%s", message);
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++)
        for (size_t f = 0; f < sizeof flaws / sizeof *flaws; f++)
            for (int last = 0; last < 2; last++) {
                if (flaws[f].class == WINDOWS ? !kinds[k].has_window : flaws[f].class > kinds[k].class) continue;
                tensor_status status = self_test(flaws[f].flaw, kinds[k].kind, last);
                CHECK_THAT(status == TENSOR_ERROR_DEVICE, "missed flaw %d in %s %d", flaws[f].flaw, kinds[k].name, last);
                CHECK_CONTAINS(message, kinds[k].name);
                CHECK_CONTAINS(message, flaws[f].words);
            }
    return 0;
}
