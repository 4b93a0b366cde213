/* Models through the C API: ports, recordings, ops of the caller's, and what a callback may not do. */
#include "small_model.h"
#include "values.h"

static message file;
static tensor_model net;
static char text[4096];

typedef enum { WORKS, GIVES_ITS_INPUT, FAILS_AN_OP, RETURNS_AN_ERROR, GIVES_NOTHING, CLOSES } behaviour;
static behaviour planned;

static tensor_status power(void *user, tensor_context *given, const tensor_model_node *node) {
    CHECK(given == cx && user == &planned && node->input_count == 1 && node->output_count == 1);
    CHECK_TEXT(node->name, "cube");
    CHECK_TEXT(node->op, "com.example.Power");
    CHECK(node->attribute_count == 1 && node->attributes[0].count == 1 && !node->attributes[0].floats);
    CHECK_TEXT(node->attributes[0].name, "exponent");
    tensor_t x = node->inputs[0], result = x;
    if (planned == FAILS_AN_OP) return tensor_reshape(cx, x, TENSOR_DIMS(7)).id ? TENSOR_OK : tensor_error(cx);
    if (planned == RETURNS_AN_ERROR) return TENSOR_ERROR_ARGUMENT;
    if (planned == GIVES_NOTHING) return TENSOR_OK;
    if (planned == CLOSES) {
        CHECK_EQ(tensor_model_close(cx, net), TENSOR_ERROR_BUSY);
        CHECK_EQ(tensor_destroy(cx), TENSOR_ERROR_BUSY);
    }
    if (planned != GIVES_ITS_INPUT)
        for (int64_t k = 1; k < node->attributes[0].integers[0]; k++) result = tensor_mul(cx, TENSOR_NEW, result, x);
    node->outputs[0] = result;
    return TENSOR_OK;
}

static void open_with_our_op(void) {
    tensor_model_op op = {"com.example.Power", power, &planned};
    net = tensor_model_open_bytes(cx, file.bytes, file.size, &(tensor_model_options){.ops = &op, .op_count = 1});
    CHECK(net.id);
    planned = WORKS;
}

static void a_missing_op_is_named(void) {
    CHECK_REFUSED(tensor_model_open_bytes(cx, file.bytes, file.size, NULL), TENSOR_ERROR_UNSUPPORTED);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), "com.example.Power (1 node)");
    net = tensor_model_open_bytes(cx, file.bytes, file.size, &(tensor_model_options){.allow_unsupported = 1});
    tensor_t x = counting(TENSOR_DIMS(1, 2)), outputs[2];
    CHECK_EQ(tensor_model_apply(cx, net, &x, 1, outputs, 2), TENSOR_ERROR_UNSUPPORTED);
    OK(tensor_model_close(cx, net));
    CHECK_REFUSED(tensor_model_open(cx, "no such.onnx", NULL), TENSOR_ERROR_IO);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), "no such.onnx");
    CHECK_REFUSED(tensor_model_open(cx, NULL, NULL), TENSOR_ERROR_ARGUMENT);
    CHECK_REFUSED(tensor_model_open_bytes(cx, NULL, 0, NULL), TENSOR_ERROR_FORMAT);
}

static void ports_are_described(void) {
    open_with_our_op();
    tensor_model_info info = {0};
    tensor_model_port port = {0};
    OK(tensor_model_describe(cx, net, &info));
    CHECK(info.input_count == 1 && info.output_count == 2);
    OK(tensor_model_input(cx, net, 0, &port));
    CHECK_TEXT(port.name, "x");
    CHECK(port.dtype == TENSOR_F32 && port.has_shape && !port.scale_count);
    CHECK(port.shape.rank == 2 && port.shape.at[0] == -1 && port.shape.at[1] == 2);
    CHECK_TEXT(port.axis_names[0], "batch");
    CHECK_TEXT(port.axis_names[1], "");
    OK(tensor_model_output(cx, net, 1, &port));
    CHECK_TEXT(port.name, "z");
    CHECK_EQ(tensor_model_output(cx, net, 2, &port), TENSOR_ERROR_ARGUMENT);
    OK(tensor_model_reset(cx, net));
    OK(tensor_model_close(cx, net));
    CHECK_EQ(tensor_model_describe(cx, net, &info), TENSOR_ERROR_HANDLE);
    OK(tensor_model_close(cx, (tensor_model){0}));
}

static void any_view_and_batch_is_an_input(void) {
    open_with_our_op();
    tensor_t x = tensor_transpose(cx, counting(TENSOR_DIMS(2, 3)), 0, 1), outputs[2];
    size_t before = counters().tensors;
    OK(tensor_model_apply(cx, net, &x, 1, outputs, 2));
    CHECK_EQ(counters().tensors, before + 2);
    OK(tensor_model_close(cx, net));
    CHECK_VALUES(outputs[0], 0, 6, 2, 8, 4, 10);
    CHECK_VALUES(outputs[1], 0, 216, 8, 512, 64, 1000);
}

static void a_recording_fuses_it_and_outlives_it(void) {
    open_with_our_op();
    tensor_t x = counting(TENSOR_DIMS(1, 2)), outputs[2];
    OK(tensor_record_begin(cx));
    tensor_t shifted = tensor_add(cx, TENSOR_NEW, x, tensor_int(1));
    OK(tensor_set_layer(cx, "net"));
    OK(tensor_model_apply(cx, net, &shifted, 1, outputs, 2));
    OK(tensor_set_layer(cx, NULL));
    tensor_t total = tensor_sum(cx, TENSOR_NEW, outputs[1], TENSOR_DIMS(1));
    tensor_t kept[] = {outputs[0], total};
    tensor_recording step = tensor_record_end(cx, kept, 2);
    OK(tensor_model_close(cx, net));
    tensor_summary summary = {0};
    OK(tensor_recording_summary(cx, step, &summary));
    OK(tensor_format_recording(cx, step, TENSOR_AS_TEXT, text, sizeof text, NULL));
    CHECK_THAT(summary.launches == 3 && strstr(text, "sum {mul, mul}"), "%s", text);
    CHECK_CONTAINS(text, "net/twice");
    OK(tensor_replay(cx, step));
    CHECK_VALUES(total, 8 + 64);
    OK(tensor_release_recording(cx, step));
}

static void check_failure(tensor_t x, size_t output_count, tensor_status status, const char *words) {
    size_t before = counters().tensors;
    tensor_t outputs[2] = {x, x};
    CHECK_EQ(tensor_model_apply(cx, net, &x, 1, outputs, output_count), status);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), words);
    CHECK(!outputs[0].id && counters().tensors == before);
}

static void failures_name_their_cause_and_leave_nothing(void) {
    open_with_our_op();
    tensor_t x = counting(TENSOR_DIMS(1, 2)), outputs[2];
    check_failure(counting(TENSOR_DIMS(2, 3)), 2, TENSOR_ERROR_SHAPE, "input 'x': it is [2, 3], but the model takes");
    check_failure(tensor_cast(cx, TENSOR_NEW, x, TENSOR_U8), 2, TENSOR_ERROR_DTYPE, "input 'x': it is u8");
    check_failure(x, 1, TENSOR_ERROR_ARGUMENT, "gives 2 outputs");
    check_failure(tensor_reshape(cx, x, TENSOR_DIMS(3)), 2, TENSOR_ERROR_SHAPE, "reshape");
    planned = FAILS_AN_OP;
    check_failure(x, 2, TENSOR_ERROR_SHAPE, "node 'cube'");
    planned = RETURNS_AN_ERROR;
    check_failure(x, 2, TENSOR_ERROR_ARGUMENT, "node 'cube'");
    planned = GIVES_NOTHING;
    check_failure(x, 2, TENSOR_ERROR_HANDLE, "an output of the supplied op");
    planned = CLOSES;
    OK(tensor_model_apply(cx, net, &x, 1, outputs, 2));
    planned = GIVES_ITS_INPUT;
    OK(tensor_model_apply(cx, net, &x, 1, outputs, 2));
    OK(tensor_fill(cx, outputs[0], tensor_int(9)).id ? TENSOR_OK : tensor_error(cx));
    CHECK_VALUES(outputs[1], 0, 2);
    /* The model is left open, for tensor_destroy(). */
}

/* The op sees an i32, and gives it back. */
static void our_op_gives_the_files_type(void) {
    file = small_model_of(ONNX_I64);
    open_with_our_op();
    planned = GIVES_ITS_INPUT;
    tensor_t x = tensor_cast(cx, TENSOR_NEW, counting(TENSOR_DIMS(1, 2)), TENSOR_I64), outputs[2];
    int64_t values[2] = {0};
    OK(tensor_model_apply(cx, net, &x, 1, outputs, 2));
    OK(tensor_read(cx, outputs[1], values, sizeof values));
    CHECK(values[0] == 0 && values[1] == 2);
    OK(tensor_model_close(cx, net));
}

int main(int argc, char **argv) {
    cx = check_open(argc, argv);
    our_op_gives_the_files_type();
    file = small_model();
    a_missing_op_is_named();
    ports_are_described();
    any_view_and_batch_is_an_input();
    a_recording_fuses_it_and_outlives_it();
    failures_name_their_cause_and_leave_nothing();
    CHECK(!tensor_destroy(cx));
}
