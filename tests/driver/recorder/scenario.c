/* Makes every kind of driver call on the recording driver, whose path is the argument. What that
 * prints must be the same on every processor. */
#include "../../c/check.h"

static char entry[64];
static size_t entry_size;

static size_t load(void *user, const char *key, void *data, size_t capacity) {
    (void)user, (void)key;
    if (entry_size && capacity >= entry_size) memcpy(data, entry, entry_size);
    return entry_size;
}

static void store(void *user, const char *key, const void *data, size_t size) {
    (void)user, (void)key;
    memcpy(entry, data, entry_size = size);
}

static void launch_own_kernel(tensor_context *cx, tensor_t x) {
    const int16_t three[3] = {1, 2, 3};
    tensor_arg args[] = {TENSOR_IN_OUT(x), TENSOR_METADATA(x), TENSOR_SCALAR(three), TENSOR_LOCAL(24)};
    for (int cached = 0; cached < 2; cached++) {
        tensor_kernel kernel = tensor_build_kernel(cx, "source", "entry", "-DA=1", NULL, 0);
        CHECK_OK(cx, tensor_launch(cx, kernel, TENSOR_DIMS(6, 10, 14), TENSOR_DIMS(3, 5, 7), args, 4));
    }
}

int main(int argc, char **argv) {
    tensor_context *cx;
    CHECK(argc == 2 && !tensor_init(&(tensor_config){.threads = 1}, &cx));
    tensor_opencl_options options = {
        .library = argv[1], .device = "", .cache_load = load, .cache_store = store};
    tensor_device device = tensor_opencl_open(cx, &options);
    CHECK_OK(cx, tensor_use(cx, device));
    tensor_opencl_properties properties = {0};
    CHECK_OK(cx, tensor_opencl_get_properties(cx, device, &properties));
    CHECK(properties.memory_bytes == (uint64_t)5 << 32 && properties.max_work_group == 256);

    float values[6 * 50] = {1, 2, 3};
    tensor_t x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(6, 50), values, sizeof values);
    tensor_t y = tensor_add(cx, TENSOR_NEW, x, tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(50)));
    tensor_flush(cx, device);
    tensor_t late = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(6, 50), values, sizeof values);
    tensor_sum(cx, TENSOR_NEW, tensor_mul(cx, y, y, late), TENSOR_AXES(1));
    CHECK_OK(cx, tensor_read(cx, tensor_select(cx, y, 0, 2), values, 200));
    CHECK_EQ(*(unsigned char *)values, 7);

    CHECK_OK(cx, tensor_profile_begin(cx, NULL));
    CHECK_OK(cx, tensor_write(cx, tensor_select(cx, x, 0, 1), values, 200));
    launch_own_kernel(cx, tensor_transpose(cx, x, 0, 1));
    CHECK_OK(cx, tensor_wait(cx, tensor_flush(cx, device), 1000));
    CHECK_OK(cx, tensor_profile_end(cx, NULL));
    tensor_span span = {0};
    CHECK_OK(cx, tensor_profile_span(cx, 0, &span));
    CHECK(span.duration_ns == (uint64_t)1 << 32);

    tensor_opencl_handles handles = {0};
    void *buffer;
    CHECK_OK(cx, tensor_opencl_get_handles(cx, device, &handles));
    CHECK_OK(cx, tensor_native(cx, y, device, TENSOR_READ, &buffer, &(size_t){0}));
    options.queue = handles.queue;
    tensor_layout layout = {.dtype = TENSOR_U8, .shape = TENSOR_DIMS(9)};
    tensor_device second = tensor_opencl_open(cx, &options);
    CHECK(tensor_wrap_native(cx, second, buffer, 9, &layout, NULL).id);
    CHECK(tensor_sync(cx, tensor_wrap(cx, values, 9, &layout, NULL), second).device.id);
    CHECK_OK(cx, tensor_destroy(cx));
    return puts("") < 0;
}
