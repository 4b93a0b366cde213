/* A libFuzzer target: opens its input as a model, applies it eagerly and in a recording, and checks that nothing is left. */
#include <stdio.h>
#include <stdlib.h>

#include "tensor.h"

#define REQUIRE(condition)                                                                                   \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition);                         \
            abort();                                                                                         \
        }                                                                                                    \
    } while (0)

/* The pool is small, so that a model has little work to ask for. */
enum { MOST_PORTS = 32, POOL_BYTES = 1 << 20, FREE_AXIS = 3 };

static tensor_context *cx;

static void require_a_message(void) {
    REQUIRE(tensor_error(cx) && *TENSOR_ERROR_TEXT(cx));
}

/* Values from 0 to 3, which are also plausible as sizes, axes and indices. Null if it does not fit the pool. */
static tensor_t input_for(tensor_model net, size_t index) {
    tensor_model_port port = {0};
    REQUIRE(!tensor_model_input(cx, net, index, &port));
    tensor_dims shape = port.has_shape ? port.shape : TENSOR_DIMS(2, FREE_AXIS);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis] < 0) shape.at[axis] = FREE_AXIS;
    tensor_t values = tensor_uniform(cx, TENSOR_NEW, TENSOR_F32, shape, 0, 3, tensor_int((int64_t)index), 0);
    return tensor_cast(cx, TENSOR_NEW, values, port.dtype ? port.dtype : TENSOR_F32);
}

static void apply(tensor_model net, tensor_model_info info) {
    tensor_t inputs[MOST_PORTS], outputs[MOST_PORTS];
    for (size_t k = 0; k < info.input_count; k++) inputs[k] = input_for(net, k);
    tensor_counters counters = {0};
    REQUIRE(!tensor_get_counters(cx, &counters));
    size_t tensors_before = counters.tensors;
    if (tensor_model_apply(cx, net, inputs, info.input_count, outputs, info.output_count)) {
        require_a_message();
        REQUIRE(!tensor_get_counters(cx, &counters) && counters.tensors == tensors_before);
        return;
    }
    tensor_model_reset(cx, net);
    if (tensor_record_begin(cx)) return;
    tensor_model_apply(cx, net, inputs, info.input_count, outputs, info.output_count);
    tensor_recording step = tensor_record_end(cx, outputs, info.output_count);
    if (!step.id || tensor_replay(cx, step)) require_a_message();
    REQUIRE(!tensor_release_recording(cx, step));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    REQUIRE(!tensor_init(&(tensor_config){.threads = 1, .pool_bytes = POOL_BYTES}, &cx));
    REQUIRE(!tensor_set_precision(cx, size % 2 ? TENSOR_F16 : TENSOR_F32));
    tensor_model net = tensor_model_open_bytes(cx, data, size, NULL);
    tensor_model_info info = {0};
    if (!net.id) {
        require_a_message();
    } else {
        REQUIRE(!tensor_model_describe(cx, net, &info) && !tensor_scope_begin(cx));
        if (info.input_count <= MOST_PORTS && info.output_count <= MOST_PORTS) apply(net, info);
        REQUIRE(!tensor_scope_end(cx, NULL, 0) && !tensor_model_close(cx, net));
    }
    tensor_counters left = {0};
    REQUIRE(!tensor_get_counters(cx, &left) && !left.tensors && !left.storages && !left.commands);
    REQUIRE(!tensor_destroy(cx));
    return 0;
}
