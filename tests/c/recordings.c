/* Recordings as a C program makes them: views of other types, kinds, reshapes, and a backend that refuses much. */
#include "values.h"

static void replay(tensor_t output) { OK(tensor_replay(cx, tensor_record_end(cx, &output, 1))); }

static void a_fill_is_read_as_another_type(void) {
    OK(tensor_record_begin(cx));
    tensor_t bytes = tensor_full(cx, TENSOR_U8, TENSOR_DIMS(32768), tensor_int(255));
    tensor_t words = tensor_view(cx, bytes, &(tensor_layout){.dtype = TENSOR_I32, .shape = TENSOR_DIMS(8192)});
    tensor_t sums = tensor_add(cx, TENSOR_NEW, words, tensor_int(0));
    replay(sums);
    CHECK_VALUES(tensor_slice(cx, sums, 0, 0, 8192, 8191), -1, -1);
}

static void a_weight_is_frozen_while_recording(void) {
    tensor_t ones = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(64, 64), tensor_int(1));
    tensor_t source = counting(TENSOR_DIMS(64, 64));
    OK(tensor_record_begin(cx));
    tensor_t weight = tensor_relu(cx, TENSOR_NEW, source);
    OK(tensor_set_kind(cx, weight, TENSOR_KIND_CONSTANT));
    tensor_t y = tensor_matmul(cx, TENSOR_NEW, ones, weight);
    replay(y);
    /* 64 * (0 + 1 + ... + 63), and 64 more for each column. */
    CHECK_VALUES(tensor_slice(cx, tensor_select(cx, y, 0, 5), 0, 0, 2, 1), 129024, 129088);
}

static void a_mistake_leaves_the_state(void) {
    tensor_t state = counting(TENSOR_DIMS(4)), cache = tensor_empty(cx, TENSOR_F32, TENSOR_DIMS(8));
    OK(tensor_record_begin(cx));
    tensor_add(cx, state, state, tensor_int(1));
    tensor_copy(cx, tensor_slice(cx, cache, 0, 0, 4, 1), state);
    tensor_t total = tensor_sum(cx, TENSOR_NEW, cache, TENSOR_ALL_AXES);
    tensor_recording step = tensor_record_end(cx, &total, 1);
    CHECK_EQ(tensor_replay(cx, step), TENSOR_ERROR_UNWRITTEN);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), "bytes 16 to 32");
    CHECK_VALUES(state, 0, 1, 2, 3);
    tensor_fill(cx, tensor_slice(cx, cache, 0, 4, 8, 1), tensor_int(10));
    OK(tensor_replay(cx, step));
    CHECK_VALUES(total, 50);
}

static void a_reshape_is_asked_for_or_copies(void) {
    tensor_t x = counting(TENSOR_DIMS(2, 3)), turned = tensor_transpose(cx, x, 0, 1);
    bool possible[2];
    OK(tensor_record_begin(cx));
    OK(tensor_can_reshape(cx, x, TENSOR_DIMS(6), &possible[0]));
    OK(tensor_can_reshape(cx, turned, TENSOR_DIMS(6), &possible[1]));
    tensor_t flat = tensor_reshape_or_copy(cx, turned, TENSOR_DIMS(TENSOR_INFER));
    replay(flat);
    CHECK(possible[0] && !possible[1]);
    CHECK_VALUES(flat, 0, 3, 1, 4, 2, 5);
    CHECK_EQ(tensor_can_reshape(cx, x, TENSOR_DIMS(5), possible), TENSOR_ERROR_SHAPE);
    CHECK_REFUSED(tensor_reshape_or_copy(cx, turned, TENSOR_DIMS(5)), TENSOR_ERROR_SHAPE);
    OK(tensor_set_flat(cx, tensor_reshape_or_copy(cx, x, TENSOR_DIMS(6)), 0, 9));
    CHECK_VALUES(x, 9, 1, 2, 3, 4, 5);
}

static void interleaved_views_are_copied(void) {
    tensor_t y = tensor_slice(cx, counting(TENSOR_DIMS(2, 5, 8)), 1, 0, 5, 2);
    tensor_copy(cx, tensor_slice(cx, y, 2, 0, 4, 1), tensor_slice(cx, y, 2, 4, 8, 1));
    CHECK_VALUES(tensor_select(cx, tensor_select(cx, y, 0, 1), 0, 2), 76, 77, 78, 79, 76, 77, 78, 79);
}

/* A device that has one op: the ReLU of packed floats from the start of a buffer. */

static void *allocate(void *user, size_t size_bytes) { return (void)user, malloc(size_bytes); }
static void free_buffer(void *user, void *buffer) { (void)user, free(buffer); }

static tensor_status upload(void *user, void *buffer, size_t offset_bytes, const void *from, size_t size_bytes) {
    return (void)user, memcpy((char *)buffer + offset_bytes, from, size_bytes), TENSOR_OK;
}

static tensor_status download(void *user, void *buffer, size_t offset_bytes, void *to, size_t size_bytes) {
    return (void)user, memcpy(to, (char *)buffer + offset_bytes, size_bytes), TENSOR_OK;
}

static bool supports(void *user, const tensor_command *command) {
    (void)user;
    tensor_command_info info = {0};
    tensor_operand operand = {0};
    tensor_step step = {0};
    if (tensor_command_describe(command, &info) || info.kind != TENSOR_COMMAND_MAP || info.steps != 2) return false;
    for (uint32_t index = 0; !tensor_command_operand(command, index, &operand); index++)
        if (!operand.contiguous || operand.offset_bytes) return false;
    return !tensor_command_step(command, 1, &step) && !strcmp(step.name, "relu");
}

static tensor_status run(void *runs, const tensor_command *command, void *const *buffers) {
    CHECK(supports(NULL, command));
    tensor_operand operand = {0};
    CHECK(!tensor_command_operand(command, 0, &operand));
    ptrdiff_t count = 1;
    for (int axis = 0; axis < operand.shape.rank; axis++) count *= operand.shape.at[axis];
    for (ptrdiff_t i = 0; i < count; i++) ((float *)buffers[0])[i] = fmaxf(((float *)buffers[1])[i], 0);
    return ++*(int *)runs, TENSOR_OK;
}

static tensor_t layer(tensor_t x, tensor_t weight) {
    tensor_t y = tensor_conv2d(cx, TENSOR_NEW, x, weight, TENSOR_NONE, NULL);
    for (int repeat = 0; repeat < 3; repeat++) y = tensor_relu(cx, TENSOR_NEW, y);
    return y;
}

static void a_backend_gets_only_what_it_accepts(void) {
    static int runs;
    tensor_t x = tensor_sub(cx, TENSOR_NEW, counting(TENSOR_DIMS(1, 3, 5, 5)), tensor_int(45));
    tensor_t weight = counting(TENSOR_DIMS(4, 3, 1, 1)), expected = layer(x, weight);
    tensor_backend table = {.user = &runs, .allocate = allocate, .free = free_buffer, .upload = upload,
                            .download = download, .supports = supports, .run = run};
    OK(tensor_use(cx, tensor_backend_open(cx, &table)));
    OK(tensor_set_fallback(cx, true));
    OK(tensor_record_begin(cx));
    tensor_t y = layer(x, weight);
    replay(y);
    bool same;
    OK(tensor_same_contents(cx, y, expected, &same));
    CHECK(same && runs == 3);

    /* Attention is never offered. Equal scores make each result the mean of the values that it sees. */
    tensor_t zeros = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(3, 4));
    float values[] = {2, 4, 12};
    tensor_t v = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(3, 1), values, sizeof values);
    y = tensor_attention(cx, TENSOR_NEW, zeros, zeros, v, TENSOR_NONE, &(tensor_attention_options){.causal = 1});
    CHECK_VALUES(y, 2, 3, 6);
}

int main(int argc, char **argv) {
    cx = check_open(argc, argv);
    a_fill_is_read_as_another_type();
    a_weight_is_frozen_while_recording();
    a_mistake_leaves_the_state();
    a_reshape_is_asked_for_or_copies();
    interleaved_views_are_copied();
    a_backend_gets_only_what_it_accepts();
    OK(tensor_destroy(cx));
}
