/* Measures the stack of the calls that the other programs here do not make. */
#include "accelerator.h"
#include "test.h"

static char text[1024];
static size_t length;
static float values[64];

static void views_and_copies(tensor_t x, tensor_device device) {
    double value;
    bool same;
    tensor_t y;
    CALL(tensor_scope_begin(cx));
    CALL(tensor_reshape(cx, x, TENSOR_DIMS(4, 16)));
    CALL(tensor_broadcast(cx, tensor_unsqueeze(cx, x, 0), TENSOR_DIMS(2, 8, 8)));
    CALL(y = tensor_flip(cx, tensor_slice(cx, x, 0, 1, 7, 2), 1));
    CALL(tensor_set(cx, y, TENSOR_DIMS(1, 1), 2.5));
    CALL(tensor_get(cx, y, TENSOR_DIMS(1, 1), &value));
    CALL(tensor_same_contents(cx, x, y, &same));
    CALL(tensor_format(cx, y, text, sizeof text, &length));
    CALL(tensor_format_layout(cx, y, text, sizeof text, &length));
    CALL(tensor_move_to(cx, x, device));
    CALL(tensor_remove_copy(cx, x, device));
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(8, 8)};
    CALL(y = tensor_wrap(cx, values, sizeof values, &layout, NULL));
    CALL(tensor_rebind(cx, y, values, sizeof values));
    CALL(tensor_scope_end(cx, NULL, 0));
}

/* Writes from the very memory that a tensor wraps, at every alignment and in both directions, and fills it. */
static void overlapping_copies(void) {
    static _Alignas(4) uint8_t bytes[96];
    tensor_layout layout = {.dtype = TENSOR_U8, .shape = TENSOR_DIMS(sizeof bytes)};
    tensor_t all = tensor_wrap(cx, bytes, sizeof bytes, &layout, NULL);
    for (int size = 1; size <= 70; size += 3)
        for (int to = 0; to < 6; to++)
            for (int from = 0; from < 6; from++) {
                for (int i = 0; i < 96; i++) bytes[i] = (uint8_t)i;
                tensor_t part = tensor_slice(cx, all, 0, to, to + size, 1);
                CHECK(!tensor_write(cx, part, bytes + from, (size_t)size) && !tensor_release(cx, part));
                for (int i = 0; i < 96; i++) CHECK(bytes[i] == (i >= to && i < to + size ? i - to + from : i));
                part = tensor_slice(cx, all, 0, to, to + size, 1);
                CHECK(tensor_fill(cx, part, tensor_int(200)).id && !tensor_release(cx, part));
                for (int i = 0; i < 96; i++) CHECK(bytes[i] == (i >= to && i < to + size ? 200 : i));
            }
}

static void recordings(tensor_t x, tensor_device device) {
    tensor_t weight = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(1, 1, 3, 3), tensor_float(0.5f)), y;
    tensor_recording step;
    tensor_set_kind(cx, weight, TENSOR_KIND_CONSTANT);
    CALL(tensor_record_begin(cx));
    tensor_use(cx, device);
    CALL(y = tensor_matmul(cx, TENSOR_NEW, x, x));
    tensor_use(cx, tensor_host(cx));
    y = tensor_reshape(cx, y, TENSOR_DIMS(1, 1, 8, 8));
    CALL(y = tensor_conv2d(cx, TENSOR_NEW, y, tensor_sqrt(cx, TENSOR_NEW, weight), TENSOR_NONE, NULL));
    CALL(y = tensor_relu(cx, TENSOR_NEW, tensor_add(cx, TENSOR_NEW, y, tensor_int(1))));
    CALL(y = tensor_softmax(cx, TENSOR_NEW, y, -1));
    CALL(y = tensor_mean(cx, TENSOR_NEW, tensor_exp(cx, TENSOR_NEW, y), TENSOR_AXES(2)));
    CALL(step = tensor_record_end(cx, &y, 1));
    CALL(tensor_replay(cx, step));
    /* x is all zeros, so the softmax of each row of 6 is flat, and this is exp(1/6). */
    CHECK(!tensor_read(cx, y, values, 6 * sizeof(float)));
    for (int i = 0; i < 6; i++) CHECK(values[i] > 1.18135f && values[i] < 1.18137f);
    CALL(tensor_format_recording(cx, step, TENSOR_AS_TEXT, text, sizeof text, &length));
    CALL(tensor_release_recording(cx, step));
}

/* A kernel has most beneath it when a recording folds it. These have the largest buffers. */
static void folded_kernels(void) {
    static const tensor_quantization levels = {.round_once = 1};
    tensor_scope_begin(cx);
    tensor_t all = tensor_zeros(cx, TENSOR_I8, TENSOR_DIMS(3, 4, 5, 6)), x = tensor_slice(cx, all, 3, 0, 3, 1);
    tensor_t table = tensor_zeros(cx, TENSOR_I8, TENSOR_DIMS(256)), y;
    tensor_set_kind(cx, all, TENSOR_KIND_CONSTANT), tensor_set_kind(cx, table, TENSOR_KIND_CONSTANT);
    tensor_record_begin(cx);
    y = tensor_gather(cx, TENSOR_NEW, table, tensor_quantized_add(cx, TENSOR_NEW, x, x, &levels), 0);
    y = tensor_tan(cx, TENSOR_NEW, tensor_cast(cx, TENSOR_NEW, tensor_relu(cx, TENSOR_NEW, y), TENSOR_F16));
    y = tensor_quantize(cx, TENSOR_NEW, y, tensor_float(1), tensor_int(0), TENSOR_I8);
    y = tensor_quantized_mean(cx, TENSOR_NEW, y, TENSOR_AXES(1, 3), &levels);
    y = tensor_neg(cx, TENSOR_NEW, tensor_quantized_softmax(cx, TENSOR_NEW, y, 1, 0));
    tensor_recording folded;
    CALL(folded = tensor_record_end(cx, &y, 1));
    CHECK(!tensor_release_recording(cx, folded) && !tensor_scope_end(cx, NULL, 0));
}

/* Large angles take a path of their own, alone and in each kind of fused expression. */
static void large_angles(void) {
    tensor_scope_begin(cx);
    tensor_t x = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(1, 1, 2, 3), tensor_float(1e10f)), y;
    CALL(tensor_tan(cx, TENSOR_NEW, x));
    CALL(y = tensor_sin(cx, TENSOR_NEW, x));
    CHECK(!tensor_read(cx, y, values, 6 * sizeof(float)) && values[5] > -0.487507f && values[5] < -0.487505f);
    /* The second recording folds them. */
    for (int pass = 0; pass < 2; pass++) {
        tensor_recording step;
        tensor_record_begin(cx), tensor_scope_begin(cx);
        y = tensor_tan(cx, TENSOR_NEW, tensor_conv2d(cx, TENSOR_NEW, x, x, TENSOR_NONE, NULL));
        y = tensor_add(cx, TENSOR_NEW, y, tensor_sum(cx, TENSOR_NEW, tensor_tan(cx, TENSOR_NEW, x), TENSOR_AXES(2)));
        tensor_scope_end(cx, &y, 1);
        CALL(step = tensor_record_end(cx, &y, 1));
        CALL(tensor_replay(cx, step));
        CHECK(!tensor_release_recording(cx, step) && !tensor_set_kind(cx, x, TENSOR_KIND_CONSTANT));
    }
    CHECK(!tensor_scope_end(cx, NULL, 0));
}

static void in_turn(void *user, size_t count, tensor_task task, const void *job) {
    (void)user;
    for (size_t index = 0; index < count; index++) task(job, index, index % 2);
}

/* A parallel-for adds its frames to those of the deepest kernel, a convolution whose sums are long. */
static void long_sums_in_parallel(void) {
    CHECK(!tensor_set_parallel(cx, 2, in_turn, NULL) && !tensor_scope_begin(cx));
    tensor_t x = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(1, 64, 6, 6));
    tensor_t weight = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(8, 64, 3, 3)), y;
    CALL(tensor_conv2d(cx, TENSOR_NEW, x, weight, TENSOR_NONE, NULL));
    /* The second recording folds it. */
    for (int pass = 0; pass < 2; pass++) {
        tensor_recording step;
        tensor_record_begin(cx), tensor_scope_begin(cx);
        y = tensor_tan(cx, TENSOR_NEW, tensor_conv2d(cx, TENSOR_NEW, x, weight, TENSOR_NONE, NULL));
        tensor_scope_end(cx, &y, 1);
        CALL(step = tensor_record_end(cx, &y, 1));
        CALL(tensor_replay(cx, step));
        CHECK(!tensor_release_recording(cx, step));
        tensor_set_kind(cx, x, TENSOR_KIND_CONSTANT), tensor_set_kind(cx, weight, TENSOR_KIND_CONSTANT);
    }
    CHECK(!tensor_scope_end(cx, NULL, 0) && !tensor_set_parallel(cx, 1, NULL, NULL));
}

/* Of several faults, an elementwise op reports its first input's type, then the shapes, then its destination. */
static void several_faults(tensor_t x) {
    tensor_t row = tensor_slice(cx, x, 1, 0, 3, 1), stale = tensor_alias(cx, x);
    tensor_release(cx, stale);
    CHECK(!tensor_bit_and(cx, stale, x, row).id && tensor_error(cx) == TENSOR_ERROR_DTYPE && !tensor_clear_error(cx));
    CHECK(!tensor_add(cx, stale, x, row).id && tensor_error(cx) == TENSOR_ERROR_SHAPE && !tensor_clear_error(cx));
    CHECK(!tensor_add(cx, stale, x, x).id && tensor_error(cx) == TENSOR_ERROR_HANDLE && !tensor_clear_error(cx));
    CHECK(!tensor_cast(cx, stale, x, TENSOR_I8).id && tensor_error(cx) == TENSOR_ERROR_HANDLE && !tensor_clear_error(cx));
    CHECK(!tensor_release(cx, row));
}

/* The conformance vectors are all dense. Here the input is flipped and both sides are channels-last. */
static void a_strided_upsampling(void) {
    static uint8_t pixels[2][3][5], doubled[4][6][5];
    for (int i = 0; i < 30; i++) pixels[i / 15][i / 5 % 3][i % 5] = (uint8_t)i;
    tensor_scope_begin(cx);
    tensor_t x = tensor_from(cx, TENSOR_U8, TENSOR_DIMS(2, 3, 5), pixels, sizeof pixels);
    tensor_t y = tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(4, 6, 5));
    x = tensor_flip(cx, tensor_permute(cx, x, TENSOR_AXES(2, 0, 1)), 2);
    CALL(tensor_resize2d(cx, tensor_permute(cx, y, TENSOR_AXES(2, 0, 1)), x, 4, 6, TENSOR_NEAREST));
    CHECK(!tensor_read(cx, y, doubled, sizeof doubled) && !tensor_scope_end(cx, NULL, 0));
    for (int i = 0; i < 120; i++) CHECK(doubled[i / 30][i / 5 % 6][i % 5] == pixels[i / 60][2 - i / 10 % 3][i % 5]);
}

static void files(tensor_t x) {
    static _Alignas(8) uint8_t bytes[512];
    const tensor_named named = {"x", x};
    for (tensor_file_format format = TENSOR_SAFETENSORS; format <= TENSOR_NPY; format++) {
        tensor_contents contents = {.format = format, .tensors = &named, .tensor_count = 1};
        tensor_file file;
        CALL(tensor_save_bytes(cx, &contents, bytes, sizeof bytes, &length));
        CALL(file = tensor_file_open_bytes(cx, bytes, length));
        CALL(tensor_file_name(cx, file, 0, text, sizeof text, &length));
        CALL(tensor_release(cx, tensor_load_row(cx, file, 0)));
        CALL(tensor_file_close(cx, file));
    }
}

static bool says(const char *expected) {
    const char *message = tensor_error_message(cx, text, sizeof text);
    while (*message && *message == *expected) message++, expected++;
    return *message == *expected && !tensor_clear_error(cx);
}

static tensor_status refuse(void *user, void *buffer, size_t offset_bytes, const void *from, size_t size_bytes) {
    (void)user, (void)buffer, (void)offset_bytes, (void)from, (void)size_bytes;
    return 77;
}

/* Without their words, messages still give the kind of error, and what to raise. */
static void messages(tensor_t x) {
    CHECK(!tensor_permute(cx, x, TENSOR_DIMS(0)).id && says("bad argument"));
    CHECK(!tensor_alias(cx, (tensor_t){0}).id && says("bad handle: null"));

    tensor_backend faulty = accelerator;
    faulty.upload = refuse;
    CHECK(!tensor_sync(cx, x, tensor_backend_open(cx, &faulty)).device.id);
    CHECK(says("device failed: its callback returned 77"));
    CHECK(!tensor_backend_open(cx, &faulty).id && says("limit reached; raise limits.devices from 3"));

    tensor_scope_begin(cx);
    while (tensor_alias(cx, x).id) {}
    CHECK(says("limit reached; raise limits.tensors from 32"));
    tensor_scope_end(cx, NULL, 0);

    /* The pool has 64 blocks of 16 bytes, and a block's header takes one. */
    static uint8_t tables[TENSOR_TABLE_BYTES(16, 16, 0, 2)];
    static _Alignas(16) uint8_t pool[1024];
    static const tensor_config config = {.tables = tables, .table_bytes = sizeof tables, .pool = pool, .pool_bytes = sizeof pool};
    tensor_context *outer = cx;
    CHECK(!tensor_init(&config, &cx) && !tensor_empty_on(cx, tensor_host(cx), TENSOR_U8, TENSOR_DIMS(1200)).id);
    CHECK(says("out of memory; raise pool_bytes by 192") && !tensor_destroy(cx));
    cx = outer;
}

int main(void) {
    open_context();
    tensor_device device = tensor_backend_open(cx, &accelerator);
    tensor_t x;
    CALL(x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(8, 8), values, sizeof values));
    recordings(x, device);
    views_and_copies(x, device);
    folded_kernels();
    large_angles();
    long_sums_in_parallel();
    several_faults(x);
    a_strided_upsampling();
    files(x);
    overlapping_copies();
    messages(x);
    CHECK(!tensor_permute(cx, x, TENSOR_DIMS(0)).id);
    MEASURE_STACK("tensor_error_message", tensor_error_message(cx, text, sizeof text));
    MEASURE_STACK("tensor_destroy", CHECK(!tensor_destroy(cx)));
    return 0;
}
