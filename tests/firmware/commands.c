/* What recorded commands take of the tables and of the pool. */
#include "test.h"

enum { RECORDINGS = 8, COMMANDS = RECORDINGS + 4, TENSORS = 16, SIDE = 4, CHANNELS = 4 };

static uint8_t tables[TENSOR_TABLE_BYTES(TENSORS, TENSORS, COMMANDS, 2)], pool[32 << 10];
static tensor_config config = {.tables = tables, .pool = pool, .pool_bytes = sizeof pool,
                               .limits = {.tensors = TENSORS, .commands = COMMANDS}};
static tensor_t x, y, weight, bias;

/* A typical command. Each result is the sum of 36 ones, and the bias. */
static void convolve(void) { tensor_relu(cx, y, tensor_conv2d(cx, TENSOR_NEW, x, weight, bias, NULL)); }

/* Fuses into one large command, with many nodes and strided operands. Each result is 32 and five ones. */
static void add_windows(void) {
    tensor_t sum = tensor_float(32);
    for (int corner = 0; corner < 5; corner++) {
        tensor_t rows = tensor_slice(cx, x, 2, corner / 3, corner / 3 + SIDE, 1);
        tensor_t window = tensor_slice(cx, rows, 3, corner % 3, corner % 3 + SIDE, 1);
        sum = tensor_add(cx, corner == 4 ? y : TENSOR_NEW, window, sum);
        CHECK(!tensor_release(cx, rows) && !tensor_release(cx, window));
    }
}

/* Records and checks `body` again and again, and gives the bytes of the pool that are in use then. */
static size_t pool_bytes_with(size_t table_bytes, void (*body)(void)) {
    static float results[CHANNELS * SIDE * SIDE];
    static tensor_counters counters = {.size = sizeof counters};
    config.table_bytes = table_bytes;
    CHECK(!tensor_init(&config, &cx));
    x = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(1, CHANNELS, SIDE + 2, SIDE + 2), tensor_float(1));
    y = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(1, CHANNELS, SIDE, SIDE), tensor_float(0));
    weight = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(CHANNELS, CHANNELS, 3, 3), tensor_float(1));
    bias = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(CHANNELS), tensor_float(1));
    for (int count = 0; count < RECORDINGS; count++) {
        tensor_fill(cx, y, tensor_float(0));
        tensor_record_begin(cx);
        body();
        CHECK(!tensor_replay(cx, tensor_record_end(cx, NULL, 0)) && !tensor_read(cx, y, results, sizeof results));
        for (int i = 0; i < CHANNELS * SIDE * SIDE; i++) CHECK(results[i] == 37);
    }
    CHECK(!tensor_get_counters(cx, &counters) && counters.commands == RECORDINGS && !tensor_destroy(cx));
    return counters.pool_bytes;
}

/* Tables for one command have no room to unpack it in, so a replay borrows that of the pool, as an op does. */
static void a_single_command_keeps_nothing_in_the_pool(void) {
    static tensor_config single = {.tables = tables, .table_bytes = TENSOR_TABLE_BYTES(4, 4, 1, 2), .pool = pool,
                                   .pool_bytes = 1728, .limits = {.tensors = 4, .commands = 1}};
    CHECK(!tensor_init(&single, &cx));
    x = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(1), tensor_float(1));
    tensor_record_begin(cx);
    tensor_add(cx, x, x, x);
    tensor_recording twice = tensor_record_end(cx, NULL, 0);
    y = tensor_full(cx, TENSOR_U8, TENSOR_DIMS(700), tensor_int(0));
    float result;
    CHECK(y.id && !tensor_replay(cx, twice) && !tensor_read(cx, x, &result, sizeof result) && result == 2);
    CHECK(!tensor_destroy(cx));
}

int main(void) {
    a_single_command_keeps_nothing_in_the_pool();
    size_t least = tensor_small_table_bytes(config.limits);
    CHECK(least <= TENSOR_SMALL_TABLE_BYTES(TENSORS, TENSORS, COMMANDS, 2));
    size_t without_commands = pool_bytes_with(sizeof tables, convolve);
    CHECK(pool_bytes_with(least, convolve) == without_commands);
    CHECK(pool_bytes_with(tensor_table_bytes(config.limits), add_windows) == without_commands);
    CHECK(pool_bytes_with(least, add_windows) > without_commands);

    config.limits.commands++;
    report("command", tensor_small_table_bytes(config.limits) - least);
    return 0;
}
