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

enum { PIXELS = 64, DIGITS = 10, TENSORS = 16, COMMANDS = 8 };

static uint8_t tables[TENSOR_TABLE_BYTES(TENSORS, TENSORS, COMMANDS, 2)], pool[4 << 10];
static const tensor_config config = {
    .tables = tables, .table_bytes = sizeof tables,
    .pool = pool, .pool_bytes = sizeof pool,
    .limits = {.tensors = TENSORS, .commands = COMMANDS},
};
static tensor_context *cx;

static tensor_file open_file(const uint8_t *start, const uint8_t *end) {
    return tensor_file_open_safetensors(cx, start, (uintptr_t)end - (uintptr_t)start);
}

static tensor_recording record_network(tensor_t pixels, tensor_t *probabilities) {
    tensor_device device = tensor_backend_open(cx, &accelerator);
    tensor_file file = open_file(weights_file, weights_file_end);

    tensor_record_begin(cx);
    tensor_t x = tensor_cast(cx, TENSOR_NEW, pixels, TENSOR_F32);
    tensor_use(cx, device);
    x = tensor_matmul(cx, TENSOR_NEW, x, tensor_load(cx, file, "hidden.weight"));
    tensor_use(cx, tensor_host(cx));
    x = tensor_relu(cx, TENSOR_NEW, tensor_add(cx, TENSOR_NEW, x, tensor_load(cx, file, "hidden.bias")));
    x = tensor_matmul(cx, TENSOR_NEW, x, tensor_load(cx, file, "output.weight"));
    x = tensor_add(cx, TENSOR_NEW, x, tensor_load(cx, file, "output.bias"));
    *probabilities = tensor_softmax(cx, TENSOR_NEW, x, -1);
    return tensor_record_end(cx, probabilities, 1);
}

/* Stands in for a sensor: copies one row of a tensor in flash. */
static tensor_status read_row(tensor_t rows, ptrdiff_t index, void *to, size_t size_bytes) {
    tensor_t row = tensor_select(cx, rows, 0, index);
    tensor_read(cx, row, to, size_bytes);
    tensor_release(cx, row);
    return tensor_error(cx);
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
    tensor_t probabilities, pixels = tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(1, PIXELS));
    tensor_recording network = record_network(pixels, &probabilities);

    tensor_file samples = open_file(samples_file, samples_file_end);
    tensor_t images = tensor_load(cx, samples, "images"), labels = tensor_load(cx, samples, "labels");
    ptrdiff_t count = tensor_shape(cx, images).at[0];
    if (tensor_error(cx)) return fail();

    uint32_t right = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        uint8_t image[PIXELS], label, digit = 0;
        float chance[DIGITS];
        if (read_row(images, i, image, sizeof image) || read_row(labels, i, &label, 1) ||
            tensor_write(cx, pixels, image, sizeof image) || tensor_replay(cx, network) ||
            tensor_read(cx, probabilities, chance, sizeof chance))
            return fail();
        for (uint8_t other = 1; other < DIGITS; other++)
            if (chance[other] > chance[digit]) digit = other;
        right += digit == label;
        print(digit, " with a chance of ");
        print((uint32_t)(chance[digit] * 1e6f), " in a million\n");
    }

    tensor_counters counters = {0};
    tensor_get_counters(cx, &counters);
    print(right, " of ");
    print((uint32_t)count, " right; ");
    print((uint32_t)counters.upload_bytes, " bytes uploaded, ");
    print((uint32_t)counters.pool_peak_bytes, " bytes of the pool used\n");
    return 0;
}
