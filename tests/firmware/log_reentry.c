/* A log hook that logs: the inner frame must end in the panic hook, before it writes a byte. */
#include "test.h"

static int frames;

void __wrap_tensor_port_panic(void) { board_exit(frames == 2 ? 0 : 1); }

void tensor_port_log_begin(void) { frames++; }

void tensor_port_log_write(const uint8_t *bytes, size_t size_bytes) {
    static uint8_t tables[TENSOR_TABLE_BYTES(4, 4, 0, 1)], pool[1 << 10];
    static const tensor_config config = {.tables = tables, .table_bytes = sizeof tables, .pool = pool,
                                         .pool_bytes = sizeof pool, .limits = {.tensors = 4, .devices = 1}};
    tensor_context *other;
    (void)bytes, (void)size_bytes;
    CHECK(frames == 1);
    CHECK(!tensor_init(&config, &other));
    tensor_empty(other, 0, TENSOR_DIMS(1));
}

void tensor_port_log_end(void) {}

int main(void) {
    open_context();
    tensor_empty(cx, 0, TENSOR_DIMS(1));
    return 1;
}
