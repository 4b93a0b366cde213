/* Writes defmt frames, and nothing else, for a transfer each way, two launches and an error. */
#include "accelerator.h"
#include "test.h"

static bool in_frame;

void tensor_port_log_begin(void) {
    CHECK(!in_frame);
    in_frame = true;
}

void tensor_port_log_write(const uint8_t *bytes, size_t size_bytes) {
    CHECK(in_frame);
    board_write(bytes, size_bytes);
}

void tensor_port_log_end(void) { in_frame = false; }

int main(void) {
    float values[6] = {1, 2, 3, 4, 5, 6};
    open_context();
    tensor_t x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(2, 3), values, sizeof values);
    tensor_use(cx, tensor_backend_open(cx, &accelerator));
    tensor_t square = tensor_matmul(cx, TENSOR_NEW, x, tensor_transpose(cx, x, 0, 1));
    tensor_use(cx, tensor_host(cx));
    CHECK(tensor_relu(cx, TENSOR_NEW, square).id != 0);
    CHECK(tensor_matmul(cx, TENSOR_NEW, x, x).id == 0);
    return in_frame;
}
