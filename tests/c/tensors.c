/* Making, viewing, describing and reaching tensors. */
#include <pthread.h>

#include "values.h"

static char text[1024];

static void tensors_are_made_loaded_and_cloned(void) {
    tensor_t batch = tensor_zeros(cx, TENSOR_I16, TENSOR_DIMS(3, 2));
    OK(tensor_write(cx, tensor_select(cx, batch, 0, 1), (int16_t[]){-5, 6}, 4));
    tensor_t alias = tensor_alias(cx, batch), clone = tensor_copy(cx, TENSOR_NEW, batch);
    CHECK(describe(alias).key == describe(batch).key && describe(clone).key != describe(batch).key);
    bool same;
    OK(tensor_same_contents(cx, batch, clone, &same));
    CHECK(same);
    tensor_fill(cx, tensor_select(cx, batch, 1, 0), tensor_int(9));
    OK(tensor_release(cx, batch));
    CHECK_VALUES(alias, 9, 0, 9, 6, 9, 0);
    CHECK_VALUES(clone, 0, 0, -5, 6, 0, 0);
    OK(tensor_same_contents(cx, alias, clone, &same));
    CHECK(!same);
    CHECK_VALUES(tensor_from(cx, TENSOR_F16, TENSOR_DIMS(2), "\x00\x3c\x00\xc1", 4), 1, -2.5);
    CHECK_REFUSED(tensor_from(cx, TENSOR_F16, TENSOR_DIMS(2), "abc", 3), TENSOR_ERROR_SHAPE);
    CHECK_VALUES(tensor_full(cx, TENSOR_F32, TENSOR_NO_DIMS, tensor_float(0.25f)), 0.25);
}

static void views_pick_and_rearrange(void) {
    tensor_t x = counting(TENSOR_DIMS(2, 3));
    CHECK_VALUES(tensor_slice(cx, x, 1, 0, 3, 2), 0, 2, 3, 5);
    CHECK_VALUES(tensor_slice(cx, x, -1, -1, PTRDIFF_MIN, -2), 2, 0, 5, 3);
    CHECK_VALUES(tensor_select(cx, x, 1, -1), 2, 5);
    CHECK_VALUES(tensor_permute(cx, x, TENSOR_AXES(1, 0)), 0, 3, 1, 4, 2, 5);
    CHECK_VALUES(tensor_flip(cx, x, 0), 3, 4, 5, 0, 1, 2);
    tensor_t column = tensor_unsqueeze(cx, tensor_select(cx, x, 1, 1), 1);
    tensor_t wide = tensor_broadcast(cx, column, TENSOR_DIMS(2, 2));
    CHECK_VALUES(tensor_copy(cx, TENSOR_NEW, wide), 1, 1, 4, 4);
    CHECK_REFUSED(tensor_fill(cx, wide, tensor_int(0)), TENSOR_ERROR_OVERLAP);
    CHECK_EQ(tensor_shape(cx, tensor_squeeze(cx, column, 1)).rank, 1);
    CHECK_REFUSED(tensor_select(cx, x, 0, 2), TENSOR_ERROR_ARGUMENT);

    tensor_t folded = tensor_reshape(cx, counting(TENSOR_DIMS(2, 12)),
                                     TENSOR_DIMS(TENSOR_KEEP, TENSOR_INFER, 3));
    tensor_dims shapes[] = {TENSOR_DIMS(2, 12), TENSOR_DIMS(2, 4, TENSOR_ANY)};
    OK(tensor_check_shape(cx, folded, shapes, 2));
    CHECK_EQ(tensor_check_shape(cx, folded, shapes, 1), TENSOR_ERROR_SHAPE);
    OK(tensor_check_dtype(cx, folded, TENSOR_F32));
    CHECK_EQ(tensor_check_dtype(cx, folded, TENSOR_I32), TENSOR_ERROR_DTYPE);
    CHECK_REFUSED(tensor_reshape(cx, x, TENSOR_DIMS(4)), TENSOR_ERROR_SHAPE);
}

static void every_type_is_stored_viewed_and_cast(void) {
    static const char *names[] = {"bool", "u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f16", "bf16",
                                  "f32", "f64"};
    static const size_t sizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
    tensor_t x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(3), (float[]){0, 1, 100}, 12);
    for (tensor_dtype dtype = TENSOR_BOOL; dtype <= TENSOR_F64; dtype++) {
        CHECK_TEXT(tensor_dtype_name(dtype), names[dtype - TENSOR_BOOL]);
        CHECK_EQ(tensor_dtype_bytes(dtype), sizes[dtype - TENSOR_BOOL]);
        uint8_t bytes[24];
        size_t size_bytes = 3 * tensor_dtype_bytes(dtype);
        OK(tensor_read(cx, tensor_flip(cx, tensor_cast(cx, TENSOR_NEW, x, dtype), 0), bytes, size_bytes));
        CHECK_VALUES(tensor_from(cx, dtype, TENSOR_DIMS(3), bytes, size_bytes),
                     dtype == TENSOR_BOOL ? 1 : 100, 1, 0);
    }
}

static void kinds_are_enforced(void) {
    tensor_t x = counting(TENSOR_DIMS(2));
    OK(tensor_set_kind(cx, x, TENSOR_KIND_UNIFORM));
    CHECK_REFUSED(tensor_neg(cx, x, x), TENSOR_ERROR_READ_ONLY);
    OK(tensor_set_flat(cx, x, 0, 5));
    OK(tensor_set_kind(cx, x, TENSOR_KIND_CONSTANT));
    CHECK_EQ(tensor_set_flat(cx, x, 0, 6), TENSOR_ERROR_READ_ONLY);
    CHECK_EQ(tensor_set_kind(cx, x, TENSOR_KIND_READ_WRITE), TENSOR_ERROR_READ_ONLY);
    CHECK_VALUES(tensor_neg(cx, TENSOR_NEW, x), -5, -1);
}

static void an_arena_holds_planned_views(void) {
    tensor_lifetime blocks[] = {{24, 0, 1, 0}, {12, 1, 2, 0}, {20, 2, 3, 0}};
    size_t arena_bytes;
    OK(tensor_plan_arena(cx, blocks, 3, 8, &arena_bytes));
    CHECK(arena_bytes == 40 && blocks[0].offset_bytes == 0 && blocks[1].offset_bytes == 24 &&
          !blocks[2].offset_bytes);

    tensor_t arena = tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(40));
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(2, 3)};
    tensor_t a = tensor_copy(cx, tensor_view(cx, arena, &layout), counting(layout.shape));
    layout = (tensor_layout){.dtype = TENSOR_I16, .shape = TENSOR_DIMS(2, 3), .offset_bytes = 24};
    tensor_t b = tensor_cast(cx, tensor_view(cx, arena, &layout), a, TENSOR_I16);
    tensor_descriptor own = describe(b);
    CHECK(own.dtype == TENSOR_I16 && own.offset_bytes == 24 && own.strides.at[0] == 3 &&
          own.storage_bytes == 40);

    layout.shape = TENSOR_DIMS(2, 2), layout.strides = TENSOR_DIMS(1, 4);
    tensor_t restrided = tensor_view(cx, b, &layout);
    int16_t values[4];
    OK(tensor_read(cx, restrided, values, sizeof values));
    CHECK(!memcmp(values, (int16_t[]){0, 4, 1, 5}, sizeof values));
    OK(tensor_format_layout(cx, restrided, text, sizeof text, NULL));
    CHECK_TEXT(text, "i16[2,2], strides [1,4], offset 24 bytes, strided");
    layout.strides.at[1] = 7;
    CHECK_REFUSED(tensor_view(cx, b, &layout), TENSOR_ERROR_ARGUMENT);
}

static void values_print_as_in_numpy(void) {
    tensor_t x = tensor_from(cx, TENSOR_I32, TENSOR_DIMS(2, 2), (int32_t[]){1, -20, 3, 4}, 16);
    OK(tensor_format(cx, x, text, sizeof text, NULL));
    CHECK_TEXT(text, "[[  1, -20],\n [  3,   4]]");
    size_t length;
    OK(tensor_format(cx, x, text, 5, &length));
    CHECK(length == 25 && strlen(text) == 4);
    OK(tensor_format(cx, counting(TENSOR_DIMS(1001)), text, sizeof text, NULL));
    CHECK_TEXT(text, "[   0.0,    1.0,    2.0, ...,  998.0,  999.0, 1000.0]");
}

static void single_elements_are_reached_by_either_index(void) {
    tensor_t x = counting(TENSOR_DIMS(2, 3)), turned = tensor_transpose(cx, x, 0, 1);
    double value;
    OK(tensor_get(cx, turned, TENSOR_DIMS(2, 0), &value));
    CHECK(value == 2);
    OK(tensor_set(cx, turned, TENSOR_DIMS(-1, -1), 50));
    OK(tensor_set_flat(cx, turned, 1, 30));
    CHECK_EQ(tensor_get(cx, x, TENSOR_DIMS(2, 0), &value), TENSOR_ERROR_ARGUMENT);
    CHECK_EQ(tensor_set_flat(cx, x, 6, 0), TENSOR_ERROR_ARGUMENT);
    CHECK_VALUES(tensor_neg(cx, TENSOR_NEW, x), 0, -1, -2, -30, -4, -50);
}

static void random_streams_are_the_same_on_every_device(void) {
    static float values[2][2][4096];
    tensor_device devices[] = {tensor_host(cx), tensor_current_device(cx)};
    for (int k = 0; k < 2; k++) {
        tensor_dims shape = TENSOR_DIMS(4096);
        OK(tensor_use(cx, devices[k]));
        tensor_t uniform = tensor_uniform(cx, TENSOR_NEW, TENSOR_F32, shape, 0, 1, tensor_int(7), 0);
        tensor_t normal = tensor_normal(cx, TENSOR_NEW, TENSOR_F32, shape, 3, 2, tensor_int(7), 0);
        OK(tensor_read(cx, uniform, values[k][0], sizeof values[k][0]));
        OK(tensor_read(cx, normal, values[k][1], sizeof values[k][1]));
    }
    double sums[2] = {0}, squares = 0;
    for (int i = 0; i < 4096; i++) {
        CHECK(values[0][0][i] == values[1][0][i] && values[0][0][i] >= 0 && values[0][0][i] < 1);
        CHECK_NEAR(values[1][1][i], values[0][1][i], 1e-4);
        sums[0] += values[1][0][i], sums[1] += values[1][1][i], squares += pow(values[1][1][i] - 3, 2);
    }
    CHECK_NEAR(sums[0] / 4096, 0.5, 0.02);
    CHECK_NEAR(sums[1] / 4096, 3, 0.13);
    CHECK_NEAR(squares / 4096, 4, 0.36);
}

static void *double_three(void *row) {
    for (int i = 0; i < 3; i++) ((float *)row)[i] *= 2;
    return NULL;
}

static void threads_work_on_disjoint_maps(void) {
    tensor_t x = counting(TENSOR_DIMS(2, 3)), rows[2];
    pthread_t threads[2];
    for (int k = 0; k < 2; k++) {
        void *row = tensor_map(cx, rows[k] = tensor_select(cx, x, 0, k), TENSOR_READ_WRITE);
        CHECK(row && !pthread_create(&threads[k], NULL, double_three, row));
    }
    CHECK(!tensor_map(cx, x, TENSOR_READ) && tensor_error(cx) == TENSOR_ERROR_BUSY);
    CHECK_REFUSED(tensor_neg(cx, TENSOR_NEW, x), TENSOR_ERROR_BUSY);
    for (int k = 0; k < 2; k++) CHECK(!pthread_join(threads[k], NULL) && !tensor_unmap(cx, rows[k]));
    CHECK_VALUES(tensor_neg(cx, TENSOR_NEW, x), 0, -2, -4, -6, -8, -10);
}

static void the_callers_memory_is_wrapped_and_rebound(void) {
    /* Rows of two, padded to three. The first frame is read-only, as flash is. */
    static const float first[] = {1, 2, -1, 3, 4, -1};
    static float second[] = {10, 20, -1, 30, 40, -1}, results[3] = {0, 0, -1};
    tensor_layout padded = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(2, 2), .strides = TENSOR_DIMS(3, 1)};
    tensor_t frame = tensor_wrap(cx, first, sizeof first, &padded, &(tensor_loan){.read_only = 1});
    tensor_layout pair = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(2)};
    tensor_t sums = tensor_wrap(cx, results, sizeof results, &pair, NULL);
    CHECK_REFUSED(tensor_fill(cx, frame, tensor_int(0)), TENSOR_ERROR_READ_ONLY);

    OK(tensor_record_begin(cx));
    tensor_sum(cx, sums, frame, TENSOR_AXES(1));
    tensor_recording step = tensor_record_end(cx, NULL, 0);
    OK(tensor_replay(cx, step));
    CHECK_VALUES(sums, 3, 7);
    OK(tensor_rebind(cx, frame, second, sizeof second));
    OK(tensor_replay(cx, step));
    CHECK_VALUES(sums, 30, 70);
    second[0] = 11;
    OK(tensor_rebind(cx, frame, second, sizeof second));
    OK(tensor_replay(cx, step));
    OK(tensor_wait(cx, tensor_sync(cx, sums, tensor_host(cx)), TENSOR_FOREVER));
    CHECK(results[0] == 31 && results[1] == 70 && results[2] == -1);
    CHECK_EQ(tensor_rebind(cx, frame, second, 8), TENSOR_ERROR_ARGUMENT);
}

int main(int argc, char **argv) {
    cx = check_open(argc, argv);
    tensors_are_made_loaded_and_cloned();
    views_pick_and_rearrange();
    every_type_is_stored_viewed_and_cast();
    kinds_are_enforced();
    an_arena_holds_planned_views();
    values_print_as_in_numpy();
    single_elements_are_reached_by_either_index();
    random_streams_are_the_same_on_every_device();
    threads_work_on_disjoint_maps();
    the_callers_memory_is_wrapped_and_rebound();
    return tensor_destroy(cx);
}
