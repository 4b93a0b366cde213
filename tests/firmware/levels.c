/* The self-test passes a backend of 8-bit layers, within its stack and the memory that it asks for, and names a flaw. */
#include "../c/levels_backend.h"
#include "test.h"

int main(void) {
    static uint8_t tables[TENSOR_TABLE_BYTES(12, 12, 4, 2)], pool[12 << 10];
    static const tensor_config config = {.tables = tables, .table_bytes = sizeof tables, .pool = pool,
                                         .pool_bytes = sizeof pool, .limits = {.tensors = 12, .commands = 4}};
    CHECK(!tensor_init(&config, &cx));
    tensor_device device = tensor_backend_open(cx, &levels_backend);
    MEASURE_STACK("of the self-test's 8-bit layers", CHECK(!tensor_backend_test(cx, device, NULL)));
    CHECK(dev.runs > 400);

    dev.flaw = PADS_WITH_0, dev.kind = TENSOR_COMMAND_QUANTIZED_CONV2D;
    CHECK(tensor_backend_test(cx, device, NULL) == TENSOR_ERROR_DEVICE);
    static const char words[] = "padded quantized_conv2d (input's zero point) differs from the host's";
    static char message[sizeof words + 1];
    CHECK(!memcmp(tensor_error_message(cx, message, sizeof message), words, sizeof words));
    return 0;
}
