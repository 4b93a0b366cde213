/* A context, views, coherence and a backend of four callbacks, with no op: what the flash budget counts. */
#include "test.h"

static uint8_t device_memory[64];

static void *allocate(void *user, size_t size_bytes) { return size_bytes <= sizeof device_memory ? user : NULL; }

static void free_buffer(void *user, void *buffer) { CHECK(buffer == user); }

static tensor_status upload(void *user, void *buffer, size_t offset_bytes, const void *from, size_t size_bytes) {
    (void)user;
    memcpy((uint8_t *)buffer + offset_bytes, from, size_bytes);
    return TENSOR_OK;
}

static tensor_status download(void *user, void *buffer, size_t offset_bytes, void *to, size_t size_bytes) {
    (void)user;
    memcpy(to, (uint8_t *)buffer + offset_bytes, size_bytes);
    return TENSOR_OK;
}

int main(void) {
    static uint8_t tables[TENSOR_TABLE_BYTES(16, 16, 0, 2)], pool[1024];
    static const tensor_config config = {.tables = tables, .table_bytes = sizeof tables, .pool = pool, .pool_bytes = sizeof pool};
    static const tensor_backend backend = {.user = device_memory, .allocate = allocate, .free = free_buffer, .upload = upload, .download = download};
    report("tables", sizeof tables);
    CALL(tensor_init(&config, &cx));
    tensor_device device;
    CALL(device = tensor_backend_open(cx, &backend));

    tensor_t x = tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(6));
    CALL(tensor_write(cx, x, "abcdef", 6));
    tensor_t grid = tensor_reshape(cx, x, TENSOR_DIMS(2, 3));
    tensor_t columns = tensor_permute(cx, tensor_slice(cx, grid, 1, 1, 3, 1), TENSOR_DIMS(1, 0));

    /* The device changes a byte, and a view on the host sees it. */
    void *buffer;
    size_t offset_bytes;
    CALL(tensor_native(cx, x, device, TENSOR_READ_WRITE, &buffer, &offset_bytes));
    CHECK(buffer == device_memory && !memcmp(buffer, "abcdef", 6));
    device_memory[4] = 'E';
    char seen[4];
    CALL(tensor_read(cx, columns, seen, sizeof seen));
    CHECK(!memcmp(seen, "bEcf", 4));

    /* And the other way round. */
    char *first = tensor_map(cx, x, TENSOR_READ_WRITE);
    CHECK(first != NULL);
    *first = 'A';
    CALL(tensor_unmap(cx, x));
    CALL(tensor_sync(cx, x, device));
    CHECK(!memcmp(device_memory, "AbcdEf", 6));

    CALL(tensor_release(cx, grid));
    CHECK(tensor_release(cx, grid) == TENSOR_ERROR_HANDLE);
    return tensor_destroy(cx);
}
