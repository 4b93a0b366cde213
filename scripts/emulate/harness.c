/* Runs a compiled model, whose name is `model`, on each case of a linked-in file. It prints the bytes of each run's
 * count of instructions and of its outputs, and then the stack of the deepest call. */
#include "model.h"
#include "test.h"

/* 32-bit words: the number of cases, and for each the size and the padded bytes of each input, and each output's size. */
__asm__(".section .files, \"a\"\n.balign 4\ncases: .incbin \"cases.bin\"\n.previous");
extern const uint32_t cases[];

static uint8_t tables[MODEL_TABLE_BYTES], pool[MODEL_POOL_BYTES];
static alignas(MODEL_ALIGN_BYTES) uint8_t arena[MODEL_ARENA_BYTES];
static model_model model;

static void print_bytes(const char *title, const void *bytes, uint32_t size_bytes) {
    static const char digits[] = "0123456789abcdef";
    board_print(title);
    for (const uint8_t *byte = bytes; size_bytes > 0; size_bytes--, byte++)
        board_write((char[]){digits[*byte >> 4], digits[*byte & 15]}, 2);
    board_print("\n");
}

/* Inlined, so that the stack is measured from the frame that makes the calls. */
static inline __attribute__((always_inline)) void run_cases(void) {
    tensor_config config = model_config(tables, pool);
    CHECK(!tensor_init(&config, &cx) && !model_open(&model, cx, arena, sizeof arena));
    const uint32_t *next = cases;
    for (uint32_t left = *next++; left > 0; left--) {
        for (int at = 0; at < MODEL_INPUTS; at++) {
            uint32_t size_bytes = *next++;
            void *input = tensor_map(cx, model.inputs[at], TENSOR_WRITE);
            CHECK(!tensor_error(cx));
            memcpy(input, next, size_bytes);
            tensor_unmap(cx, model.inputs[at]);
            next += (size_bytes + 3) / 4;
        }
        uint64_t start = board_instructions();
        CHECK(!model_run(&model));
        print_bytes("instructions ", &(uint64_t){board_instructions() - start}, sizeof start);
        for (int at = 0; at < MODEL_OUTPUTS; at++) {
            const void *output = tensor_map(cx, model.outputs[at], TENSOR_READ);
            CHECK(!tensor_error(cx));
            print_bytes("output ", output, *next++);
            tensor_unmap(cx, model.outputs[at]);
        }
    }
}

int main(void) {
    MEASURE_STACK("calls", run_cases());
    return 0;
}
