/* The self-test, within the memory that it asks for, passes plain loops and catches each flaw of a kernel. */
#include "check.h"

typedef enum {
    SOUND, SUMS_IN_16_BITS, SATURATES_PAIRS, SUMS_INTEGERS_IN_F32, READS_U8_AS_I8, DROPS_TAIL_OF_K,
    KEEPS_LAST_TILE_OF_K, DROPS_TAIL_OF_M, DROPS_TAIL_OF_N, IGNORES_BATCH_STRIDE, DROPS_TAIL_OF_CHANNELS,
    DROPS_TAIL_OF_WIDTH, IGNORES_STRIDE_X, SWAPS_PADDING, IGNORES_DILATION, IGNORES_GROUPS, PADS_MAX_WITH_ZERO,
    NEVER_COUNTS_PADDING
} flaw;

enum { DEVICE_BYTES = 4096 };
static flaw with;
static size_t allocated_bytes;

static void *allocate(void *user, size_t size_bytes) {
    (void)user;
    if (size_bytes > DEVICE_BYTES - allocated_bytes) return NULL;
    size_t *block = calloc(1, 16 + size_bytes);
    allocated_bytes += *block = size_bytes;
    return (char *)block + 16;
}

static void free_buffer(void *user, void *buffer) {
    size_t *block = (void *)((char *)buffer - 16);
    (void)user, allocated_bytes -= *block;
    free(block);
}

static tensor_status upload(void *user, void *buffer, size_t offset, const void *from, size_t size_bytes) {
    return (void)user, memcpy((char *)buffer + offset, from, size_bytes), TENSOR_OK;
}

static tensor_status download(void *user, void *buffer, size_t offset, void *to, size_t size_bytes) {
    return (void)user, memcpy(to, (char *)buffer + offset, size_bytes), TENSOR_OK;
}

/* Products and windows of f32 and of bytes, with no fused step. */
static bool supports(void *user, const tensor_command *command) {
    tensor_command_info info = {0};
    tensor_operand x = {0};
    (void)user;
    CHECK(!tensor_command_describe(command, &info));
    if (info.kind == TENSOR_COMMAND_MAP || info.kind > TENSOR_COMMAND_AVERAGE_POOL || info.steps != 1) return false;
    CHECK(!tensor_command_operand(command, 1, &x));
    return x.dtype == TENSOR_F32 || x.dtype == TENSOR_I8 || x.dtype == TENSOR_U8;
}

/* The running command, and its operands with their axes padded to four. */
static tensor_command_info info;
static struct operand {
    tensor_dtype dtype;
    char *start;
    ptrdiff_t shape[4], strides[4];
} out, a, b;

static struct operand operand_of(const tensor_command *command, void *const *buffers, uint32_t index) {
    tensor_operand x = {0};
    CHECK(!tensor_command_operand(command, index, &x) && x.shape.rank <= 4);
    struct operand own = {x.dtype, (char *)buffers[index] + x.offset_bytes, {1, 1, 1, 1}, {0}};
    for (int axis = 0, first = 4 - x.shape.rank; axis < x.shape.rank; axis++)
        own.shape[first + axis] = x.shape.at[axis], own.strides[first + axis] = x.strides.at[axis];
    return own;
}

static void *place(const struct operand *x, ptrdiff_t n, ptrdiff_t c, ptrdiff_t i, ptrdiff_t j) {
    const ptrdiff_t size = x->dtype == TENSOR_I8 || x->dtype == TENSOR_U8 ? 1 : 4;
    return x->start + size * (n * x->strides[0] + c * x->strides[1] + i * x->strides[2] + j * x->strides[3]);
}

static double load(const struct operand *x, ptrdiff_t n, ptrdiff_t c, ptrdiff_t i, ptrdiff_t j) {
    const void *at = place(x, n, c, i, j);
    if (x->dtype == TENSOR_F32) return *(const float *)at;
    return x->dtype == TENSOR_U8 && with != READS_U8_AS_I8 ? *(const uint8_t *)at : *(const int8_t *)at;
}

/* Where a loop ends that leaves out the tail of a long axis. */
static ptrdiff_t end_of(ptrdiff_t size, flaw dropping) {
    return with == dropping && size > 32 ? size / 4 * 4 : size;
}

static double product(ptrdiff_t n, ptrdiff_t c, ptrdiff_t i, ptrdiff_t j) {
    if (i >= end_of(out.shape[2], DROPS_TAIL_OF_M) || j >= end_of(out.shape[3], DROPS_TAIL_OF_N)) return 0;
    double sum = 0, pair = 0;
    for (ptrdiff_t k = 0; k < end_of(a.shape[3], DROPS_TAIL_OF_K); k++) {
        const double term = load(&a, n, c, i, k) * load(&b, n, with == IGNORES_BATCH_STRIDE ? 0 : c, k, j);
        if (with == KEEPS_LAST_TILE_OF_K && k % 32 == 0) sum = 0;
        sum += term, pair = k % 2 ? pair + term : term;
        if (a.dtype != TENSOR_I8) continue;
        if (with == SUMS_IN_16_BITS) sum = (int16_t)(int32_t)sum;
        if (with == SATURATES_PAIRS && pair > INT16_MAX) sum -= pair - INT16_MAX;
        if (with == SUMS_INTEGERS_IN_F32) sum = (float)sum;
    }
    return sum;
}

static double window(ptrdiff_t n, ptrdiff_t c, ptrdiff_t i, ptrdiff_t j) {
    if (j >= end_of(out.shape[3], DROPS_TAIL_OF_WIDTH)) return 0;
    const bool convolves = info.kind == TENSOR_COMMAND_CONV2D;
    const ptrdiff_t channels = convolves ? b.shape[1] : 1, swap = with == SWAPS_PADDING;
    const ptrdiff_t first = !convolves ? c : with == IGNORES_GROUPS ? 0 : c / (out.shape[1] / info.groups) * channels;
    double sum = 0, greatest = -INFINITY, count = 0;
    for (ptrdiff_t tap = 0; tap < info.window[0] * info.window[1]; tap++) {
        const ptrdiff_t p = tap / info.window[1], q = tap % info.window[1];
        const ptrdiff_t y = i * info.stride[0] + p * (with == IGNORES_DILATION ? 1 : info.dilation[0]) - info.padding[swap];
        const ptrdiff_t x = j * (with == IGNORES_STRIDE_X && convolves ? 1 : info.stride[1]) + q * info.dilation[1] - info.padding[!swap];
        const bool inside = y >= 0 && y < a.shape[2] && x >= 0 && x < a.shape[3];
        count += inside || (info.count_padding && with != NEVER_COUNTS_PADDING);
        if (!inside && with == PADS_MAX_WITH_ZERO) greatest = fmax(greatest, 0);
        for (ptrdiff_t k = 0; inside && k < end_of(channels, DROPS_TAIL_OF_CHANNELS); k++) {
            const double value = load(&a, n, first + k, y, x);
            sum += convolves ? value * load(&b, c, k, p, q) : value, greatest = fmax(greatest, value);
        }
    }
    return convolves ? sum : info.kind == TENSOR_COMMAND_MAX_POOL ? greatest : sum / count;
}

static tensor_status run(void *user, const tensor_command *command, void *const *buffers) {
    (void)user;
    CHECK(!tensor_command_describe(command, &info));
    out = operand_of(command, buffers, 0), a = operand_of(command, buffers, 1);
    if (info.operands > 2) b = operand_of(command, buffers, 2);
    const ptrdiff_t *size = out.shape;
    for (ptrdiff_t at = 0; at < size[0] * size[1] * size[2] * size[3]; at++) {
        const ptrdiff_t j = at % size[3], i = at / size[3] % size[2], image = at / size[3] / size[2];
        const ptrdiff_t n = image / size[1], c = image % size[1];
        const double value = (info.kind == TENSOR_COMMAND_MATMUL ? product : window)(n, c, i, j);
        void *to = place(&out, n, c, i, j);
        if (out.dtype == TENSOR_F32) *(float *)to = (float)value;
        else if (out.dtype == TENSOR_I8 || out.dtype == TENSOR_U8) *(uint8_t *)to = (uint8_t)lround(value);
        else *(int32_t *)to = (int32_t)value;
    }
    return TENSOR_OK;
}

int main(int argc, char **argv) {
    static const struct { flaw flaw; const char *message; } cases[] = {
        {SOUND, ""},
        {SUMS_IN_16_BITS, "matmul whose sums need 32 bits differs from the host's (i8, [8,16] and [16,8])"},
        {SATURATES_PAIRS, "need 32 bits"},
        {SUMS_INTEGERS_IN_F32, "sums f32 cannot hold"},
        {READS_U8_AS_I8, "(u8, "},
        {DROPS_TAIL_OF_K, "tail in K"},
        {KEEPS_LAST_TILE_OF_K, "tail in K"},
        {DROPS_TAIL_OF_M, "tail in M"},
        {DROPS_TAIL_OF_N, "tail in N"},
        {IGNORES_BATCH_STRIDE, "batches"},
        {DROPS_TAIL_OF_CHANNELS, "tail in its channels"},
        {DROPS_TAIL_OF_WIDTH, "tail in its width"},
        {IGNORES_STRIDE_X, "with strides"},
        {SWAPS_PADDING, "uneven padding"},
        {IGNORES_DILATION, "with dilation"},
        {IGNORES_GROUPS, "with groups"},
        {PADS_MAX_WITH_ZERO, "negative values with padding"},
        {NEVER_COUNTS_PADDING, "counts its padding"},
    };
    static const tensor_backend loops = {.name = "loops", .allocate = allocate, .free = free_buffer,
                                         .upload = upload, .download = download, .supports = supports, .run = run};
    static _Alignas(64) uint8_t pool[96 << 10];
    const tensor_config config = {.pool = pool, .pool_bytes = sizeof pool, .threads = 1,
                                  .limits = {.tensors = 12, .commands = 4}};
    /* The device is a C backend in both runs. */
    check_on_opencl(argc, argv);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tensor_context *cx;
        CHECK(!tensor_init(&config, &cx));
        with = cases[i].flaw;
        tensor_status status = tensor_backend_test(cx, tensor_backend_open(cx, &loops), NULL);
        CHECK_THAT(status == (with ? TENSOR_ERROR_DEVICE : TENSOR_OK), "flaw %d: %s", with, TENSOR_ERROR_TEXT(cx));
        CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), cases[i].message);
        CHECK(!tensor_destroy(cx) && allocated_bytes == 0);
    }
    return 0;
}
