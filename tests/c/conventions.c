/* The conventions at the top of tensor.h: chained errors, handles, growable structs, text, busy. */
#include "check.h"

static tensor_context *cx;

static void a_chain_keeps_its_first_error(void) {
    tensor_t a = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(2, 3));
    tensor_t b = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(4, 5));
    tensor_t y = tensor_relu(cx, TENSOR_NEW, tensor_flip(cx, tensor_matmul(cx, TENSOR_NEW, a, b), 0));
    float value;
    CHECK_EQ(tensor_read(cx, y, &value, sizeof value), TENSOR_ERROR_SHAPE);
    CHECK(!strcmp(TENSOR_ERROR_TEXT(cx), "matmul: a is [2,3] but b is [4,5]; the inner sizes differ"));
    CHECK_OK(cx, tensor_release(cx, y));
    CHECK_EQ(tensor_error(cx), TENSOR_ERROR_SHAPE);
    CHECK_OK(cx, tensor_clear_error(cx));
    CHECK_EQ(tensor_read(cx, y, &value, sizeof value), TENSOR_ERROR_HANDLE);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), "read: the tensor handle is null");

    CHECK_OK(cx, tensor_record_begin(cx));
    tensor_slice(cx, a, 7, 0, 1, 1);
    tensor_t fine = tensor_neg(cx, TENSOR_NEW, a);
    CHECK(fine.id && !tensor_record_end(cx, &fine, 1).id);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), "slice: [2,3] has no axis 7");

    CHECK_OK(cx, tensor_release(cx, a));
    CHECK(!tensor_neg(cx, TENSOR_NEW, a).id);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), "neg: the tensor handle is stale");
    CHECK_EQ(tensor_release(cx, tensor_float(1)), TENSOR_ERROR_HANDLE);
    CHECK_EQ(tensor_release(NULL, b), TENSOR_ERROR_ARGUMENT);
    CHECK(!tensor_empty(cx, 99, TENSOR_NO_DIMS).id && tensor_error(cx) == TENSOR_ERROR_ARGUMENT);
}

static void structs_may_be_older_or_newer(void) {
    tensor_t x = tensor_empty(cx, TENSOR_I16, TENSOR_DIMS(4));
    struct {
        tensor_descriptor known;
        char later[8];
    } big;
    memset(&big, 0x55, sizeof big);
    big.known.size = offsetof(tensor_descriptor, shape);
    CHECK_OK(cx, tensor_describe(cx, x, &big.known));
    CHECK(big.known.dtype == TENSOR_I16 && big.known.shape.rank == 0x55555555);
    big.known.size = sizeof big;
    CHECK_OK(cx, tensor_describe(cx, x, &big.known));
    CHECK(big.known.size_bytes == 8 && big.later[7] == 0);

    struct {
        tensor_layout known;
        uint64_t later;
    } layout = {{.size = sizeof layout, .dtype = TENSOR_U8, .shape = {1, {8}}}, 0};
    CHECK(tensor_view(cx, x, &layout.known).id);
    layout.later = 1;
    CHECK(!tensor_view(cx, x, &layout.known).id && tensor_error(cx) == TENSOR_ERROR_UNSUPPORTED);
}

static void a_size_of_zero_means_the_first_layout(void) {
    tensor_t x = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(1, 1, 2, 3));
    tensor_pool2d_options options = {.ceil_mode = 1};
    tensor_descriptor pooled = {0};
    CHECK_OK(cx, tensor_describe(cx, tensor_max_pool2d(cx, TENSOR_NEW, x, 2, 2, &options), &pooled));
    CHECK_EQ(pooled.shape.at[3], 1);
    options.size = sizeof options;
    CHECK_OK(cx, tensor_describe(cx, tensor_max_pool2d(cx, TENSOR_NEW, x, 2, 2, &options), &pooled));
    CHECK_EQ(pooled.shape.at[3], 2);
}

static void text_is_cut_between_characters(void) {
    char text[64];
    size_t length;
    tensor_t x = tensor_empty(cx, TENSOR_F32, TENSOR_DIMS(2, 3));
    CHECK_OK(cx, tensor_format_layout(cx, x, NULL, 0, &length));
    CHECK_EQ(tensor_format_layout(cx, x, text, length, NULL), TENSOR_ERROR_LIMIT);
    CHECK_EQ(strlen(text), length - 1);
    CHECK_OK(cx, tensor_format_layout(cx, x, text, length + 1, NULL));
    CHECK(!strcmp(text, "f32[2,3], strides [3,1], offset 0 bytes, contiguous"));

    CHECK_EQ(tensor_format_element(cx, x, "\xc3\xa9", text, sizeof text, NULL), TENSOR_ERROR_ARGUMENT);
    size_t whole = strlen(TENSOR_ERROR_TEXT(cx));
    CHECK_EQ(strlen(tensor_error_message(cx, text, whole)), whole - 2);
}

static void enter_again(void *seen, const tensor_event *event) {
    if (event->kind == TENSOR_EVENT_LAUNCH)
        *(bool *)seen = !tensor_host(cx).id && tensor_destroy(cx) == TENSOR_ERROR_BUSY;
}

static void a_callback_finds_the_context_busy(void) {
    bool seen = false;
    CHECK_OK(cx, tensor_set_trace(cx, enter_again, &seen));
    CHECK(tensor_full(cx, TENSOR_F32, TENSOR_DIMS(2), tensor_int(1)).id && seen);
    CHECK_EQ(tensor_error(cx), TENSOR_ERROR_BUSY);
    CHECK_OK(cx, tensor_set_trace(cx, NULL, NULL));
}

static void a_context_fits_the_callers_bytes_exactly(void) {
    static uint8_t tables[TENSOR_TABLE_BYTES(3, 2, 1, 2) + 1], pool[512];
    tensor_limits limits = {.tensors = 3, .storages = 2, .commands = 1};
    tensor_config config = {.threads = 1, .tables = tables + 1, .table_bytes = tensor_table_bytes(limits) - 1,
                            .pool = pool + 1, .pool_bytes = sizeof pool - 1, .limits = limits};
    tensor_context *small;
    CHECK(tensor_init(&config, &small) == TENSOR_ERROR_LIMIT && !small);
    CHECK(++config.table_bytes < sizeof tables && !tensor_init(&config, &small));
    tensor_t x = tensor_empty(small, TENSOR_U8, TENSOR_DIMS(1000));
    CHECK(!tensor_map(small, x, TENSOR_WRITE));
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(small), "raise pool_bytes by");
    CHECK(tensor_alias(small, x).id && tensor_alias(small, x).id && !tensor_alias(small, x).id);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(small), "raise limits.tensors by 1");
    CHECK_EQ(tensor_release(cx, x), TENSOR_ERROR_HANDLE);
    CHECK_EQ(tensor_destroy(small), TENSOR_OK);
    CHECK_EQ(tensor_finish(small), TENSOR_ERROR_ARGUMENT);
}

int main(int argc, char **argv) {
    cx = check_open(argc, argv);
    CHECK_EQ(tensor_version(), TENSOR_VERSION);
    a_chain_keeps_its_first_error();
    structs_may_be_older_or_newer();
    a_size_of_zero_means_the_first_layout();
    text_is_cut_between_characters();
    a_callback_finds_the_context_busy();
    a_context_fits_the_callers_bytes_exactly();
    return tensor_destroy(cx);
}
