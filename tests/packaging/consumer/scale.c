/* Prints as digits what a compiled model makes of 1, 2 and 3, on Linux or on QEMU's board. */
#include "net.h"

#if TENSOR_HOSTED
#include <stdio.h>
#define print(text) fputs(text, stdout)
#else
#include "board/board.h"
#define print board_print
#endif

static uint8_t tables[NET_TABLE_BYTES], pool[NET_POOL_BYTES];
alignas(NET_ALIGN_BYTES) static uint8_t arena[NET_ARENA_BYTES];

int main(void) {
    tensor_config config = net_config(tables, pool);
    tensor_context *cx;
    net_model model;
    float values[] = {1, 2, 3};
    if (tensor_init(&config, &cx) || net_open(&model, cx, arena, sizeof arena)) return 1;
    if (tensor_write(cx, model.inputs[0], values, sizeof values) || net_run(&model)) return 2;
    if (tensor_read(cx, model.outputs[0], values, sizeof values)) return 3;
    char text[] = "000\n";
    for (int k = 0; k < 3; k++) text[k] += (char)values[k];
    print(text);
    return 0;
}
