/* A storage's copies: steering them, and how many bytes move. Every run has OpenCL devices; its
 * argument says whether the ops that name no device run on one of them or on the host. */
#include "values.h"

/* `far` and `farther` copy even where they could share memory; `near` does what suits it. */
static tensor_device host, far, farther, near, own;

static uint32_t bit(tensor_device device) {
    uint32_t number;
    OK(tensor_device_number(cx, device, &number));
    return 1u << number;
}

static tensor_residency locate(tensor_t x) {
    tensor_residency residency = {0};
    OK(tensor_locate(cx, x, &residency));
    return residency;
}

static void arrive(tensor_t x, tensor_device device) {
    OK(tensor_wait(cx, tensor_sync(cx, x, device), TENSOR_FOREVER));
}

static void add_one_on(tensor_device device, tensor_t x) {
    OK(tensor_use(cx, device));
    CHECK_THAT(tensor_add(cx, x, x, tensor_int(1)).id, "%s", TENSOR_ERROR_TEXT(cx));
    OK(tensor_use(cx, own));
}

static void copies_are_added_synced_and_removed_without_loss(void) {
    tensor_t x = tensor_empty_on(cx, far, TENSOR_F32, TENSOR_DIMS(3));
    CHECK(locate(x).present == bit(far) && !locate(x).current && !locate(x).last_writer.id);
    CHECK_EQ(tensor_add_copy(cx, x, far), TENSOR_ERROR_STATE);
    OK(tensor_add_copy(cx, x, farther));
    OK(tensor_write(cx, x, (float[]){1, 2, 3}, 12));
    CHECK(locate(x).current == bit(host) && locate(x).last_writer.id == host.id);
    arrive(x, far);
    CHECK_EQ(locate(x).current, bit(host) | bit(far));

    add_one_on(far, x);
    CHECK(locate(x).current == bit(far) && locate(x).last_writer.id == far.id);
    add_one_on(farther, x);
    CHECK_EQ(locate(x).current, bit(farther));
    OK(tensor_remove_copy(cx, x, farther));
    CHECK_EQ(locate(x).present, bit(host) | bit(far));
    CHECK_EQ(tensor_remove_copy(cx, x, farther), TENSOR_ERROR_STATE);
    OK(tensor_remove_copy(cx, x, host));
    CHECK_EQ(locate(x).present, bit(far));
    OK(tensor_move_to(cx, x, farther));
    CHECK_EQ(locate(x).present, bit(farther));
    CHECK_VALUES(x, 3, 4, 5);
}

static void a_resize_keeps_memory_or_leaves_it_to_the_views(void) {
    tensor_t x = counting(TENSOR_DIMS(2, 3));
    tensor_descriptor before = describe(x);
    CHECK(before.count == 6 && before.capacity == 6 && before.size_bytes == 24 && before.contiguous);
    OK(tensor_resize_storage(cx, x, TENSOR_DIMS(4)));
    CHECK(describe(x).key == before.key && describe(x).capacity == 6 && describe(x).size_bytes == 16);
    CHECK_EQ(tensor_read(cx, x, (float[4]){0}, 16), TENSOR_ERROR_UNWRITTEN);
    tensor_t view = tensor_reshape(cx, tensor_fill(cx, x, tensor_int(7)), TENSOR_DIMS(2, 2));
    CHECK_EQ(describe(view).key, before.key);
    OK(tensor_resize_storage(cx, x, TENSOR_DIMS(100)));
    CHECK(describe(x).key != before.key && describe(x).capacity == 100);
    CHECK_VALUES(view, 7, 7, 7, 7);
}

static void raw_handles_keep_coherence(void) {
    tensor_t x = counting(TENSOR_DIMS(4)), tail = tensor_slice(cx, x, 0, 2, 4, 1);
    void *buffer;
    size_t offset_bytes;
    OK(tensor_native(cx, tail, far, TENSOR_READ, &buffer, &offset_bytes));
    CHECK(buffer && offset_bytes == 8 && locate(tail).current & bit(far));
    OK(tensor_native(cx, tail, host, TENSOR_READ_WRITE, &buffer, &offset_bytes));
    ((float *)buffer)[offset_bytes / 4] *= 10;
    CHECK_EQ(locate(tail).current, bit(host));
    add_one_on(far, x);
    CHECK_VALUES(x, 1, 2, 21, 4);
    CHECK_EQ(tensor_read(cx, x, (float[5]){0}, 20), TENSOR_ERROR_SHAPE);
    CHECK_EQ(tensor_write(cx, x, (float[3]){0}, 12), TENSOR_ERROR_SHAPE);
}

static void released_buffers_are_recycled(void) {
    OK(tensor_release(cx, tensor_empty_on(cx, far, TENSOR_U8, TENSOR_DIMS(1 << 20))));
    tensor_counters before = counters();
    for (int round = 0; round < 20; round++) {
        tensor_t x = tensor_empty_on(cx, far, TENSOR_U8, TENSOR_DIMS(1 << 20));
        OK(tensor_release(cx, x));
        CHECK_EQ(tensor_release(cx, x), TENSOR_ERROR_HANDLE);
    }
    CHECK(counters().allocations == before.allocations && counters().storages == before.storages);
}

static void reading_back_need_not_block(void) {
    tensor_t x = counting(TENSOR_DIMS(3));
    add_one_on(far, x);
    tensor_fence fence = tensor_sync(cx, x, host);
    tensor_status early = tensor_wait(cx, fence, 1);
    CHECK(early == TENSOR_OK || early == TENSOR_ERROR_TIMEOUT);
    for (bool reached = false; !reached;) OK(tensor_poll(cx, fence, &reached));
    uint64_t downloads = counters().downloads;
    CHECK_VALUES(x, 1, 2, 3);
    CHECK_EQ(counters().downloads, downloads);
}

static void only_the_changed_row_is_uploaded(void) {
    static float row[4096] = {5};
    tensor_t x = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(4096, 4096));
    arrive(x, far);
    tensor_counters before = counters();
    OK(tensor_write(cx, tensor_select(cx, x, 0, 1234), row, sizeof row));
    arrive(x, far);
    CHECK_EQ(counters().uploads - before.uploads, 1);
    CHECK_EQ(counters().upload_bytes - before.upload_bytes, sizeof row);
    CHECK_EQ(counters().downloads, before.downloads);
    tensor_t corner = tensor_slice(cx, tensor_select(cx, x, 0, 1234), 0, 0, 2, 1);
    add_one_on(far, corner);
    CHECK_VALUES(corner, 6, 1);
}

static void a_crop_moves_no_more_than_its_rows(void) {
    static uint8_t pixels[1080][1920][3];
    pixels[400][800][0] = 9, pixels[623][1023][2] = 30, pixels[624][1023][2] = 100;
    tensor_t frame = tensor_from(cx, TENSOR_U8, TENSOR_DIMS(1080, 1920, 3), pixels, sizeof pixels);
    tensor_t crop = tensor_slice(cx, tensor_slice(cx, frame, 0, 400, 624, 1), 1, 800, 1024, 1);
    uint64_t before = counters().upload_bytes;
    OK(tensor_use(cx, far));
    CHECK_VALUES(tensor_sum(cx, TENSOR_NEW, crop, TENSOR_ALL_AXES), 39);
    OK(tensor_use(cx, own));
    uint64_t moved = counters().upload_bytes - before;
    CHECK(moved >= 224 * 224 * 3 && moved <= 224 * 1920 * 3);
}

static void shared_memory_is_not_copied(void) {
    tensor_opencl_properties properties = {0};
    OK(tensor_opencl_get_properties(cx, near, &properties));
    tensor_counters before = counters();
    tensor_t x = tensor_empty_on(cx, near, TENSOR_F32, TENSOR_DIMS(2));
    OK(tensor_write(cx, x, (float[]){1, 2}, 8));
    add_one_on(near, x);
    float values[2];
    OK(tensor_read(cx, x, values, sizeof values));
    CHECK(values[0] == 2 && values[1] == 3);
    CHECK_EQ(counters().uploads - before.uploads, !properties.unified_memory);
    CHECK_EQ(counters().downloads - before.downloads, !properties.unified_memory);
    /* Shared or pinned: either way the host's copy is the driver's memory, not the pool's. */
    CHECK_EQ(counters().pool_bytes, before.pool_bytes);
    CHECK(counters().waits > before.waits && counters().launches == before.launches + 1);
}

static void strict_mode_refuses_implicit_transfers(void) {
    tensor_t x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(2), (float[]){1, 2}, 8);
    OK(tensor_set_strict(cx, true));
    OK(tensor_use(cx, far));
    CHECK_REFUSED(tensor_neg(cx, TENSOR_NEW, x), TENSOR_ERROR_TRANSFER);
    arrive(x, far);
    add_one_on(far, x);
    CHECK(!tensor_map(cx, x, TENSOR_READ) && tensor_error(cx) == TENSOR_ERROR_TRANSFER);
    CHECK_VALUES(x, 2, 3);
    OK(tensor_set_strict(cx, false));
}

static void tensors_move_between_contexts(void) {
    tensor_context *other;
    CHECK(!tensor_init(NULL, &other));
    tensor_t x = tensor_transpose(cx, counting(TENSOR_DIMS(2, 2)), 0, 1), there = tensor_import(other, cx, x);
    CHECK_EQ(tensor_release(other, x), TENSOR_ERROR_HANDLE);
    tensor_t back = tensor_import(cx, other, tensor_neg(other, there, there));
    CHECK(!tensor_destroy(other));
    CHECK_VALUES(back, 0, -2, -1, -3);
}

int main(int argc, char **argv) {
    CHECK(!tensor_init(NULL, &cx));
    tensor_opencl_options copying = {.force_copies = 1};
    host = tensor_host(cx), near = tensor_opencl_open(cx, NULL);
    far = tensor_opencl_open(cx, &copying), farther = tensor_opencl_open(cx, &copying);
    OK(tensor_error(cx));
    own = check_on_opencl(argc, argv) ? far : host;
    OK(tensor_use(cx, own));

    copies_are_added_synced_and_removed_without_loss();
    a_resize_keeps_memory_or_leaves_it_to_the_views();
    raw_handles_keep_coherence();
    released_buffers_are_recycled();
    reading_back_need_not_block();
    only_the_changed_row_is_uploaded();
    a_crop_moves_no_more_than_its_rows();
    shared_memory_is_not_copied();
    strict_mode_refuses_implicit_transfers();
    tensors_move_between_contexts();
    return tensor_destroy(cx);
}
