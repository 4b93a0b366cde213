/* Runs a compiled model, whose name is `model`, on each case of a linked-in file. It prints the bytes of each run's
 * count of instructions and of its outputs, and then those of the deepest call's stack, or of a failure's status. */
#include "model.h"
#include "test.h"

/* 32-bit words: the number of cases, and for each the size and the padded bytes of each input, and each output's size. */
__asm__(".section .files, \"a\"\n.balign 4\ncases: .incbin \"cases.bin\"\n.previous");
extern const uint32_t cases[];

static uint8_t tables[MODEL_TABLE_BYTES], pool[MODEL_POOL_BYTES];
alignas(MODEL_ALIGN_BYTES) static uint8_t arena[MODEL_ARENA_BYTES];
static model_model model;

static void print_bytes(const char *title, const void *bytes, uint32_t size_bytes) {
    static const char digits[] = "0123456789abcdef";
    board_print(title);
    for (const uint8_t *byte = bytes; size_bytes > 0; size_bytes--, byte++)
        board_write((char[]){digits[*byte >> 4], digits[*byte & 15]}, 2);
    board_print("\n");
}

static void require(tensor_status status) {
    if (!status) return;
    print_bytes("failed ", &status, sizeof status);
    board_exit(0);
}

static void *map(const tensor_t *port, tensor_access access) {
    void *bytes = tensor_map(cx, *port, access);
    require(tensor_error(cx));
    return bytes;
}

int main(void) {
    paint_stack();
    tensor_config config = model_config(tables, pool);
    require(tensor_init(&config, &cx));
    require(model_open(&model, cx, arena, sizeof arena));
    const uint32_t *next = cases;
    for (uint32_t left = *next++; left > 0; left--) {
        for (int at = 0; at < MODEL_INPUTS; at++) {
            uint32_t size_bytes = *next++;
            memcpy(map(&model.inputs[at], TENSOR_WRITE), next, size_bytes);
            tensor_unmap(cx, model.inputs[at]);
            next += (size_bytes + 3) / 4;
        }
        uint64_t start = board_instructions();
        require(model_run(&model));
        print_bytes("instructions ", &(uint64_t){board_instructions() - start}, sizeof start);
        for (int at = 0; at < MODEL_OUTPUTS; at++) {
            print_bytes("output ", map(&model.outputs[at], TENSOR_READ), *next++);
            tensor_unmap(cx, model.outputs[at]);
        }
    }
    print_bytes("stack ", &(uint32_t){stack_used()}, sizeof(uint32_t));
    return 0;
}
