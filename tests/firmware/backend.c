/* The porter's self-test passes the example's accelerator, and catches a port that forgets `wait`. */
#include "accelerator.h"
#include "test.h"

int main(void) {
    open_context();
    tensor_device device = tensor_backend_open(cx, &accelerator);
    size_t commands = 0;
    MEASURE_STACK("of the self-test", CHECK(!tensor_backend_test(cx, device, &commands)));
    CHECK(commands == 8); /* f32 products: two shapes in four views */

    tensor_backend broken = accelerator;
    broken.wait = NULL;
    CHECK(tensor_backend_test(cx, tensor_backend_open(cx, &broken), NULL) == TENSOR_ERROR_DEVICE);
    static const char words[] = "a download differs from the upload before it; check both, and wait";
    static char message[sizeof words + 1];
    CHECK(!memcmp(tensor_error_message(cx, message, sizeof message), words, sizeof words));
    return 0;
}
