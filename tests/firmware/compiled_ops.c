/* Runs many compiled models, each in just the memory that its header asks for, and prints their outputs.
 * test_compiled_ops.py writes the models, and models.h. */
#include "test.h"

static void print_output(tensor_t output, size_t size_bytes) {
    static uint8_t bytes[1 << 18];
    CHECK(size_bytes <= sizeof bytes && !tensor_read(cx, output, bytes, size_bytes));
    for (size_t at = 0; at < size_bytes; at++)
        board_write((char[]){"0123456789abcdef"[bytes[at] >> 4], "0123456789abcdef"[bytes[at] & 15]}, 2);
    board_print(" ");
}

/* The pool starts where aligning it costs the most. */
#define RUN(name, NAME, writes, prints)                                                                      \
    do {                                                                                                     \
        static alignas(16) uint8_t tables[NAME##_TABLE_BYTES], pool[1 + NAME##_POOL_BYTES], arena[NAME##_ARENA_BYTES]; \
        static name##_model model;                                                                           \
        tensor_config config = name##_config(tables, pool + 1);                                              \
        board_print("\n" #name " ");                                                                         \
        CHECK(!tensor_init(&config, &cx) && !name##_open(&model, cx, arena, sizeof arena));                  \
        writes;                                                                                              \
        CHECK(!name##_run(&model));                                                                          \
        prints;                                                                                              \
    } while (0)

#include "models.h"

int main(void) {
    run_models();
    return 0;
}
