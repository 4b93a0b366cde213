/* DLPack with the real dlpack.h, on the host and as a cl_mem. tests/python exchanges with NumPy. */
#define CL_TARGET_OPENCL_VERSION 120
#include "check.h"
#include <CL/cl.h>
#include <dlpack/dlpack.h>
#include <pthread.h>
#include <tensor.h>

static tensor_context *cx;
static const float VALUES[6] = {1, 2, 3, 4, 5, 6};
static int deletions;

static void count_deletion(DLManagedTensorVersioned *managed) {
    (void)managed;
    deletions++;
}

static DLManagedTensorVersioned describe(void *data, int32_t rank, int64_t *shape, int64_t *strides) {
    DLTensor tensor = {data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, strides, 0};
    return (DLManagedTensorVersioned){
        {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}, NULL, count_deletion, 0, tensor};
}

static void expect_values(tensor_t x, const float *expected, size_t count) {
    float values[6];
    CHECK_THAT(!tensor_read(cx, x, values, count * sizeof *values), "%s", TENSOR_ERROR_TEXT(cx));
    CHECK(!memcmp(values, expected, count * sizeof *values));
}

static void expect_import(DLManagedTensorVersioned managed, const float *expected, size_t count) {
    deletions = 0;
    tensor_t x = tensor_from_dlpack(cx, &managed), view = tensor_alias(cx, x);
    expect_values(tensor_add(cx, TENSOR_NEW, x, tensor_float(0)), expected, count);
    CHECK(!tensor_release(cx, x) && deletions == 0);
    CHECK(!tensor_release(cx, view) && deletions == (managed.deleter != NULL));
}

static void expect_refusal(DLManagedTensorVersioned managed, tensor_status status) {
    deletions = 0;
    CHECK(!tensor_from_dlpack(cx, &managed).id && deletions == 0);
    CHECK_EQ(tensor_error(cx), status);
}

static void imports_every_form(void) {
    float data[6] = {1, 2, 3, 4, 5, 6};
    DLManagedTensorVersioned managed = describe(data, 2, (int64_t[]){2, 3}, NULL);
    expect_import(managed, VALUES, 6);
    managed.deleter = NULL;
    expect_import(managed, VALUES, 6);
    managed = describe(data, 2, (int64_t[]){2, 2}, (int64_t[]){0, -2});
    managed.dl_tensor.byte_offset = 12;
    expect_import(managed, (float[]){4, 2, 4, 2}, 4);
    expect_import(describe(data, 3, (int64_t[]){1, 2, 1}, (int64_t[]){INT64_MIN, 3, INT64_MAX}),
                  (float[]){1, 4}, 2);
    expect_import(describe(data, 0, NULL, NULL), VALUES, 1);
    expect_import(describe(NULL, 2, (int64_t[]){0, 3}, (int64_t[]){-7, 0}), VALUES, 0);

    managed = describe(data, 1, (int64_t[]){6}, NULL);
    CHECK(!tensor_release(cx, tensor_fill(cx, tensor_from_dlpack(cx, &managed), tensor_float(9))) &&
          data[5] == 9);
    managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
    tensor_t fixed = tensor_from_dlpack(cx, &managed);
    CHECK(!tensor_fill(cx, fixed, tensor_float(0)).id && tensor_error(cx) == TENSOR_ERROR_READ_ONLY);
    CHECK(!tensor_release(cx, fixed));
}

static void refuses_what_it_cannot_hold(void) {
    float data[2];
    int64_t ones[7] = {1, 1, 1, 1, 1, 1, 1};
    DLManagedTensorVersioned good = describe(data, 1, ones, NULL), bad;
    bad = good, bad.version.major = 2, expect_refusal(bad, TENSOR_ERROR_UNSUPPORTED);
    bad = good, bad.dl_tensor.device.device_type = kDLCUDA, expect_refusal(bad, TENSOR_ERROR_UNSUPPORTED);
    bad = good, bad.dl_tensor.dtype.lanes = 4, expect_refusal(bad, TENSOR_ERROR_DTYPE);
    bad = good, bad.dl_tensor.dtype.code = kDLComplex, expect_refusal(bad, TENSOR_ERROR_DTYPE);
    bad = good, bad.dl_tensor.byte_offset = 2, expect_refusal(bad, TENSOR_ERROR_ARGUMENT);
    expect_refusal(describe(NULL, 1, ones, NULL), TENSOR_ERROR_ARGUMENT);
    expect_refusal(describe(data, 1, NULL, NULL), TENSOR_ERROR_ARGUMENT);
    expect_refusal(describe(data, 7, ones, NULL), TENSOR_ERROR_SHAPE);
    expect_refusal(describe(data, -1, ones, NULL), TENSOR_ERROR_SHAPE);
    expect_refusal(describe(data, 1, (int64_t[]){-1}, NULL), TENSOR_ERROR_SHAPE);
    expect_refusal(describe(data, 1, (int64_t[]){3}, (int64_t[]){INT64_MIN}), TENSOR_ERROR_SHAPE);
    tensor_t blocks = tensor_empty(cx, TENSOR_Q8_0, TENSOR_DIMS(32));
    CHECK(!tensor_to_dlpack(cx, blocks, tensor_host(cx), TENSOR_READ) &&
          tensor_error(cx) == TENSOR_ERROR_DTYPE);
}

static void *give_back(void *managed) {
    ((DLManagedTensorVersioned *)managed)->deleter(managed);
    return NULL;
}

/* The current device has computed it, so only that device has its values. */
static tensor_t computed(void) {
    return tensor_add(cx, TENSOR_NEW, tensor_from(cx, TENSOR_F32, TENSOR_DIMS(2, 3), VALUES, 24),
                      tensor_float(0));
}

static void an_export_outlives_its_tensor_and_holds_its_context(void) {
    tensor_counters before = {0}, after = {0};
    pthread_t collector;
    CHECK(!tensor_get_counters(cx, &before) && !tensor_scope_begin(cx));
    tensor_t x = computed();
    DLManagedTensorVersioned *managed =
        tensor_to_dlpack(cx, tensor_flip(cx, x, 1), tensor_host(cx), TENSOR_READ);
    CHECK(!tensor_fill(cx, x, tensor_float(0)).id && tensor_error(cx) == TENSOR_ERROR_BUSY);
    CHECK(!tensor_scope_end(cx, NULL, 0) && tensor_destroy(cx) == TENSOR_ERROR_BUSY);

    const DLTensor *view = &managed->dl_tensor;
    CHECK(managed->version.major == 1 && managed->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
    CHECK(view->device.device_type == kDLCPU && view->byte_offset == 0 && view->ndim == 2);
    CHECK(view->dtype.code == kDLFloat && view->dtype.bits == 32 && view->dtype.lanes == 1);
    CHECK(view->shape[1] == 3 && view->strides[0] == 3 && view->strides[1] == -1);
    CHECK(((float *)view->data)[0] == 3 && ((float *)view->data)[3 - 2] == 4);
    CHECK(!pthread_create(&collector, NULL, give_back, managed) && !pthread_join(collector, NULL));
    CHECK(!tensor_get_counters(cx, &after) && after.storages == before.storages);
}

static void the_borrowers_writes_are_seen(void) {
    tensor_t x = computed();
    DLManagedTensorVersioned *managed = tensor_to_dlpack(cx, x, tensor_host(cx), TENSOR_READ_WRITE);
    CHECK(managed && managed->flags == 0);
    ((float *)managed->dl_tensor.data)[1] = 20;
    tensor_t again = tensor_from_dlpack(cx, managed);
    CHECK(!tensor_release(cx, again));
    expect_values(tensor_add(cx, TENSOR_NEW, x, tensor_float(1)), (float[]){2, 21, 4, 5, 6, 7}, 6);
}

static void exchanges_a_cl_mem(tensor_device device) {
    tensor_opencl_handles handles = {0};
    tensor_counters before = {0}, after = {0};
    float row[3];
    tensor_t x = computed(), second_row = tensor_select(cx, x, 0, 1);
    CHECK(!tensor_opencl_get_handles(cx, device, &handles) && !tensor_get_counters(cx, &before));
    cl_command_queue queue = clCreateCommandQueue(handles.context, handles.device, 0, NULL);

    DLManagedTensorVersioned *managed = tensor_to_dlpack(cx, second_row, device, TENSOR_READ_WRITE);
    CHECK(managed && managed->dl_tensor.device.device_type == kDLOpenCL &&
          managed->dl_tensor.byte_offset == 12);
    CHECK(!clEnqueueReadBuffer(queue, managed->dl_tensor.data, CL_TRUE, 12, 12, row, 0, NULL, NULL));
    CHECK(!memcmp(row, VALUES + 3, 12) && tensor_read(cx, second_row, row, 12) == TENSOR_ERROR_BUSY);
    CHECK(!clEnqueueWriteBuffer(queue, managed->dl_tensor.data, CL_TRUE, 16, 4, VALUES, 0, NULL, NULL) &&
          !clFinish(queue));
    managed->deleter(managed);

    cl_mem buffer = clCreateBuffer(handles.context, CL_MEM_COPY_HOST_PTR, 24, (void *)VALUES, NULL);
    DLManagedTensorVersioned theirs = describe(buffer, 1, (int64_t[]){2}, (int64_t[]){-3});
    theirs.dl_tensor.device.device_type = kDLOpenCL, theirs.dl_tensor.byte_offset = 16;
    tensor_t ours = tensor_from_dlpack(cx, &theirs);
    CHECK(!tensor_release(cx, tensor_mul(cx, ours, ours, tensor_float(10))) && !tensor_finish(cx));
    CHECK(!tensor_get_counters(cx, &after) && after.uploads == before.uploads &&
          after.downloads == before.downloads);
    expect_import(theirs, (float[]){50, 20}, 2);
    expect_values(x, (float[]){1, 2, 3, 4, 1, 6}, 6);
    theirs.dl_tensor.byte_offset = 4, expect_refusal(theirs, TENSOR_ERROR_ARGUMENT);
    theirs.dl_tensor.byte_offset = 24, expect_refusal(theirs, TENSOR_ERROR_SHAPE);
    CHECK(!tensor_use(cx, tensor_host(cx)));
    theirs.dl_tensor.byte_offset = 16, expect_refusal(theirs, TENSOR_ERROR_UNSUPPORTED);
    CHECK(!clReleaseMemObject(buffer) && !clReleaseCommandQueue(queue));
}

int main(int argc, char **argv) {
    cx = check_open(argc, argv);
    imports_every_form();
    refuses_what_it_cannot_hold();
    an_export_outlives_its_tensor_and_holds_its_context();
    the_borrowers_writes_are_seen();
    if (check_on_opencl(argc, argv)) exchanges_a_cl_mem(tensor_current_device(cx));
    return tensor_destroy(cx);
}
