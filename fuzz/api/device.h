/* A backend whose buffers come from malloc. It may share memory, put copies off until it is waited for, fail
 * now and then, and get lost. Its commands compute nothing, but touch both ends of each operand. */

struct buffer {
    uint8_t *bytes;
    size_t size_bytes;
    bool shared, mapped;
};

struct device {
    bool queues, lost;
    struct copy {
        void *to;
        const void *from;
        size_t size_bytes;
    } queue[16];
    size_t queued;
};

/* Over all devices. */
static size_t live_buffers;

/* Reads the lowest and the highest byte of a view whose element [0, 0, ...] is at `first`. */
static void touch(const void *first, tensor_dtype dtype, tensor_dims shape, tensor_dims strides) {
    ptrdiff_t ends[2] = {0, 0}, width = (ptrdiff_t)tensor_dtype_bytes(dtype),
              per = dtype >= TENSOR_Q8_0 ? 32 : 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.at[axis] == 0) return;
        if (shape.at[axis] > 1) ends[strides.at[axis] > 0] += strides.at[axis] * (shape.at[axis] - 1);
    }
    (void)((const volatile char *)first)[ends[0] / per * width];
    (void)((const volatile char *)first)[ends[1] / per * width + width - 1];
}

static tensor_status fortune(struct device *device) {
    static const tensor_status FAULTS[] = {TENSOR_ERROR_MEMORY, TENSOR_ERROR_DEVICE, -1, TENSOR_ERROR_LOST};
    reenter();
    tensor_status status = device->lost ? TENSOR_ERROR_LOST : rarely() ? PICK(FAULTS) : TENSOR_OK;
    if (status == TENSOR_ERROR_LOST) device->lost = true, device->queued = 0;
    return status;
}

static void drain(struct device *device) {
    for (struct copy *copy = device->queue; copy < device->queue + device->queued; copy++)
        memmove(copy->to, copy->from, copy->size_bytes);
    device->queued = 0;
}

static void *on_share(void *device, void *memory, size_t size_bytes, bool writable) {
    (void)writable;
    if (((struct device *)device)->lost || (uintptr_t)memory % 8 || rarely()) return NULL;
    struct buffer *buffer = block(&run.lasting, sizeof *buffer);
    *buffer = (struct buffer){memory, size_bytes, true, false};
    return live_buffers++, buffer;
}

static void *on_allocate(void *device, size_t size_bytes) {
    REQUIRE(size_bytes > 0);
    reenter();
    struct buffer *buffer =
        size_bytes > LARGE ? NULL : on_share(device, block(&run.lasting, size_bytes), size_bytes, true);
    if (buffer) buffer->shared = false;
    return buffer;
}

static void on_free(void *device, void *handle) {
    struct buffer *buffer = handle;
    REQUIRE(((struct device *)device)->queued == 0);
    if (!buffer->shared) discard(buffer->bytes);
    live_buffers--;
    on_release(buffer);
}

static uint8_t *range_of(struct buffer *buffer, size_t offset_bytes, size_t size_bytes) {
    REQUIRE(size_bytes > 0 && size_bytes <= buffer->size_bytes &&
            offset_bytes <= buffer->size_bytes - size_bytes);
    REQUIRE(!buffer->mapped);
    return buffer->bytes + offset_bytes;
}

static tensor_status enqueue(struct device *device, struct copy copy) {
    tensor_status status = fortune(device);
    if (!status) device->queue[device->queued++] = copy;
    if (!device->queues || device->queued == COUNT(device->queue)) drain(device);
    return status;
}

static tensor_status on_upload(void *device, void *buffer, size_t offset_bytes, const void *from,
                               size_t size_bytes) {
    return enqueue(device, (struct copy){range_of(buffer, offset_bytes, size_bytes), from, size_bytes});
}

static tensor_status on_download(void *device, void *buffer, size_t offset_bytes, void *to,
                                 size_t size_bytes) {
    return enqueue(device, (struct copy){to, range_of(buffer, offset_bytes, size_bytes), size_bytes});
}

static tensor_status on_wait(void *device, uint64_t count, uint64_t timeout_ns) {
    (void)count;
    if (timeout_ns != TENSOR_FOREVER && maybe()) return TENSOR_ERROR_TIMEOUT;
    tensor_status status = fortune(device);
    drain(device);
    return status;
}

static void *on_map(void *device, void *handle, size_t size_bytes) {
    struct buffer *buffer = handle;
    uint8_t *bytes = range_of(buffer, 0, size_bytes);
    REQUIRE(((struct device *)device)->queued == 0);
    buffer->mapped = !rarely();
    return buffer->mapped ? bytes : NULL;
}

static void on_unmap(void *device, void *handle, size_t size_bytes) {
    struct buffer *buffer = handle;
    REQUIRE(device && buffer->mapped && size_bytes <= buffer->size_bytes);
    buffer->mapped = false;
}

/* A device refuses by whim, but always the same commands. */
static bool is_accepted(const tensor_command *command) {
    tensor_operand operand = {0};
    size_t whim = 0;
    for (uint32_t index = 0; !tensor_command_operand(command, index, &operand); index++)
        whim = whim * 31 + operand.offset_bytes / 64 + operand.dtype + operand.contiguous;
    return whim % 8 != 7;
}

static bool on_supports(void *device, const tensor_command *command) {
    tensor_command_info info = {0};
    REQUIRE(device && !tensor_command_describe(command, &info));
    tensor_command_step(command, (uint32_t)any_integer(), any_growable(sizeof(tensor_step), NULL));
    tensor_command_operand(command, (uint32_t)any_integer(), any_growable(sizeof(tensor_operand), NULL));
    return is_accepted(command);
}

static tensor_status on_run(void *device, const tensor_command *command, void *const *buffers) {
    REQUIRE(is_accepted(command));
    tensor_operand operand = {0};
    for (uint32_t index = 0; !tensor_command_operand(command, index, &operand); index++)
        if (buffers[index])
            touch(range_of(buffers[index], 0, 1) + operand.offset_bytes, operand.dtype, operand.shape,
                  operand.strides);
    return fortune(device);
}

static tensor_backend any_backend(void) {
    struct device *device = zeroed(&run.lasting, sizeof *device);
    tensor_backend backend = {.user = device, .allocate = on_allocate, .free = on_free, .upload = on_upload};
    size_t abilities = below(16);
    backend.download = rarely() ? NULL : on_download;
    if ((device->queues = abilities & 1)) backend.wait = on_wait;
    if (abilities & 2) backend.map = on_map, backend.unmap = on_unmap;
    if (abilities & 2 && abilities & 4) backend.share = on_share;
    if (abilities & 8) backend.supports = on_supports, backend.run = on_run;
    return backend;
}
