/* Firmware that reads handwritten digits with a two-layer network, in 32 KiB of RAM and with no heap.
 * The weights stay in flash. The large product runs on an accelerator, and the rest on the CPU.
 * train.py made both files, and credits the data. `make firmware` runs this on four boards. */
#include "accelerator.h"
#include "board/board.h"
#include "tensor.h"

/* Links a file into flash, aligned so that its tensors can be used in place. */
#define LINK_FILE(name, path)                                                                                \
    __asm__(".section .files, \"a\"\n.balign 8\n" #name ": .incbin \"" path "\"\n" #name "_end:\n.previous");  \
    extern const uint8_t name[], name##_end[]

LINK_FILE(weights_file, "digits.safetensors");
LINK_FILE(samples_file, "samples.safetensors");

enum { PIXELS = 64, DIGITS = 10, SAMPLES = 360, TENSORS = 12 };

static uint8_t tables[TENSOR_TABLE_BYTES(TENSORS, TENSORS, 0, 2)], pool[4 << 10];
static const tensor_config config = {
    .tables = tables, .table_bytes = sizeof tables,
    .pool = pool, .pool_bytes = sizeof pool,
    .limits = {.tensors = TENSORS},
};
static tensor_context *cx;

static tensor_file open_file(const uint8_t *start, const uint8_t *end) {
    return tensor_file_open_safetensors(cx, start, (uintptr_t)end - (uintptr_t)start);
}

typedef struct {
    tensor_device accelerator;
    tensor_t hidden_weight, hidden_bias, output_weight, output_bias;
} network;

/* The library moves the bytes: the weights go to the accelerator once, and each image when it is needed. */
static tensor_status classify(const network *net, const float pixels[PIXELS], float chance[DIGITS]) {
    tensor_scope_begin(cx);
    tensor_t x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(1, PIXELS), pixels, PIXELS * sizeof(float));
    tensor_use(cx, net->accelerator);
    x = tensor_matmul(cx, TENSOR_NEW, x, net->hidden_weight);
    tensor_use(cx, tensor_host(cx));
    tensor_relu(cx, x, tensor_add(cx, x, x, net->hidden_bias));
    x = tensor_matmul(cx, TENSOR_NEW, x, net->output_weight);
    tensor_softmax(cx, x, tensor_add(cx, x, x, net->output_bias), -1);
    tensor_read(cx, x, chance, DIGITS * sizeof(float));
    tensor_scope_end(cx, NULL, 0);
    return tensor_error(cx); /* one check for the whole chain */
}

static void print(uint32_t number, const char *then) {
    board_print_number(number);
    board_print(then);
}

static int fail(void) {
    char message[120];
    board_print(tensor_error_message(cx, message, sizeof message));
    board_print("\n");
    return 1;
}

int main(void) {
    if (tensor_init(&config, &cx)) return fail();
    tensor_file file = open_file(weights_file, weights_file_end);
    const network net = {
        tensor_backend_open(cx, &accelerator),
        tensor_load(cx, file, "hidden.weight"), tensor_load(cx, file, "hidden.bias"),
        tensor_load(cx, file, "output.weight"), tensor_load(cx, file, "output.bias"),
    };

    /* These stand in for a sensor. Mapping a tensor in flash gives its address there. */
    file = open_file(samples_file, samples_file_end);
    const uint8_t *image = tensor_map(cx, tensor_load_shaped(cx, file, "images", TENSOR_DIMS(SAMPLES, PIXELS)), TENSOR_READ);
    const uint8_t *labels = tensor_map(cx, tensor_load_shaped(cx, file, "labels", TENSOR_DIMS(SAMPLES)), TENSOR_READ);
    if (tensor_error(cx)) return fail();

    uint32_t right = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        float pixels[PIXELS], chance[DIGITS];
        for (int i = 0; i < PIXELS; i++) pixels[i] = *image++;
        if (classify(&net, pixels, chance)) return fail();
        uint8_t digit = 0;
        for (uint8_t other = 1; other < DIGITS; other++)
            if (chance[other] > chance[digit]) digit = other;
        right += digit == labels[sample];
        print(digit, " with a chance of ");
        print((uint32_t)(chance[digit] * 1e6f), " in a million\n");
    }

    tensor_counters counters = {0};
    tensor_get_counters(cx, &counters);
    print(right, " of ");
    print(SAMPLES, " right; ");
    print((uint32_t)counters.upload_bytes, " bytes uploaded, ");
    print((uint32_t)counters.pool_peak_bytes, " bytes of the pool used\n");
    return 0;
}
