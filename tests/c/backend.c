/* A backend written in C: its table, what it is told of commands, its failures, and the self-test. */
#include "check.h"

typedef enum {
    SOUND, IGNORES_UPLOAD_OFFSET, IGNORES_DOWNLOAD_OFFSET, ROUNDS_DOWNLOADS_UP, OVERLAPS, LEAKS, NEVER_FULL,
    WAITS_FOR_NOTHING, REORDERS, NO_INVALIDATE, NO_CLEAN, IGNORES_STRIDES, IGNORES_STEPS
} flaw;

/* Slots of memory, a write-back cache before them, and a queue of copies. It can add f32 matrices. */
enum { SLOTS = 8, SLOT_BYTES = 2048, QUEUE = 16 };
static struct {
    flaw flaw;
    _Alignas(16) unsigned char memory[SLOTS][SLOT_BYTES], cache[SLOTS][SLOT_BYTES];
    bool used[SLOTS], stalled;
    struct { void *to; const void *from; size_t size_bytes; } queue[QUEUE];
    int queued, runs;
    tensor_status upload_status;
} dev;

static size_t slot_of(void *buffer) { return (size_t)((unsigned char *)buffer - dev.memory[0]) / SLOT_BYTES; }

static void drain(void) {
    for (int i = 0; i < dev.queued; i++) {
        int at = dev.flaw == REORDERS ? dev.queued - 1 - i : i;
        memcpy(dev.queue[at].to, dev.queue[at].from, dev.queue[at].size_bytes);
    }
    dev.queued = 0;
}

static tensor_status push(void *to, const void *from, size_t size_bytes) {
    CHECK(size_bytes > 0);
    if (dev.queued == QUEUE) drain();
    dev.queue[dev.queued].to = to, dev.queue[dev.queued].from = from;
    dev.queue[dev.queued++].size_bytes = size_bytes;
    return TENSOR_OK;
}

static void *allocate(void *user, size_t size_bytes) {
    CHECK(user == &dev);
    for (int slot = 0; slot < SLOTS && (size_bytes <= SLOT_BYTES || dev.flaw == NEVER_FULL); slot++)
        if (!dev.used[slot]) {
            dev.used[slot] = true;
            if (dev.flaw == LEAKS) memset(dev.used, true, sizeof dev.used / 2 * (slot ? 2 : 1));
            return dev.flaw == OVERLAPS ? dev.memory[0] + 64 * slot : dev.memory[slot];
        }
    return NULL;
}

static void free_buffer(void *user, void *buffer) {
    (void)user;
    CHECK(dev.queued == 0 || dev.flaw != SOUND);
    if (dev.flaw != LEAKS) dev.used[slot_of(buffer)] = false;
}

static tensor_status upload(void *user, void *buffer, size_t offset_bytes, const void *from,
                            size_t size_bytes) {
    (void)user;
    if (dev.upload_status) return dev.upload_status;
    return push((char *)buffer + (dev.flaw == IGNORES_UPLOAD_OFFSET ? 0 : offset_bytes), from, size_bytes);
}

static tensor_status download(void *user, void *buffer, size_t offset_bytes, void *to, size_t size_bytes) {
    (void)user;
    if (dev.flaw == ROUNDS_DOWNLOADS_UP) size_bytes = (size_bytes + 3) / 4 * 4;
    return push(to, (char *)buffer + (dev.flaw == IGNORES_DOWNLOAD_OFFSET ? 0 : offset_bytes), size_bytes);
}

static tensor_status wait(void *user, uint64_t count, uint64_t timeout_ns) {
    (void)user, (void)count;
    if (dev.stalled && timeout_ns != TENSOR_FOREVER) return TENSOR_ERROR_TIMEOUT;
    if (dev.flaw != WAITS_FOR_NOTHING) drain();
    return TENSOR_OK;
}

static void *map(void *user, void *buffer, size_t size_bytes) {
    (void)user;
    if (dev.flaw != NO_INVALIDATE) memcpy(dev.cache[slot_of(buffer)], buffer, size_bytes);
    return dev.cache[slot_of(buffer)];
}

static void unmap(void *user, void *buffer, size_t size_bytes) {
    (void)user;
    if (dev.flaw != NO_CLEAN) memcpy(buffer, dev.cache[slot_of(buffer)], size_bytes);
}

static tensor_step step_of(const tensor_command *command, uint32_t index) {
    tensor_step step = {0};
    CHECK(!tensor_command_step(command, index, &step));
    return step;
}

static bool supports(void *user, const tensor_command *command) {
    (void)user;
    tensor_command_info info = {0};
    tensor_operand out = {0};
    CHECK(!tensor_command_describe(command, &info) && !tensor_command_operand(command, 0, &out));
    if (info.kind != TENSOR_COMMAND_MAP || out.dtype != TENSOR_F32 || out.shape.rank != 2) return false;
    if (dev.flaw == IGNORES_STEPS) return true;
    return info.operands == 3 && info.steps == 3 && !strcmp(step_of(command, 2).name, "add");
}

static float *element(const tensor_command *command, void *const *buffers, uint32_t index, ptrdiff_t i,
                      ptrdiff_t j) {
    tensor_operand x = {0};
    CHECK(!tensor_command_operand(command, index, &x));
    if (dev.flaw == IGNORES_STRIDES) x.strides.at[1] = 1;
    return (float *)((char *)buffers[index] + x.offset_bytes) + i * x.strides.at[0] + j * x.strides.at[1];
}

static tensor_status run(void *user, const tensor_command *command, void *const *buffers) {
    (void)user;
    tensor_operand out = {0};
    CHECK(!tensor_command_operand(command, 0, &out));
    drain();
    for (ptrdiff_t i = 0; i < out.shape.at[0]; i++)
        for (ptrdiff_t j = 0; j < out.shape.at[1]; j++)
            *element(command, buffers, 0, i, j) =
                *element(command, buffers, 1, i, j) + *element(command, buffers, 2, i, j);
    dev.runs++;
    return TENSOR_OK;
}

static const tensor_backend table = {
    .name = "model", .user = &dev, .allocate = allocate, .free = free_buffer, .upload = upload,
    .download = download, .wait = wait, .supports = supports, .run = run,
};
static tensor_context *cx;

static tensor_device open_model(const tensor_backend *backend, flaw with) {
    CHECK(!tensor_destroy(cx));
    if (dev.flaw == SOUND) CHECK(!memchr(dev.used, true, SLOTS));
    memset(&dev, 0, sizeof dev);
    dev.flaw = with;
    CHECK(!tensor_init(&(tensor_config){.threads = 1}, &cx));
    return tensor_backend_open(cx, backend);
}

static void self_test_names_each_flaw(void) {
    static const struct { flaw flaw; const char *message; } cases[] = {
        {IGNORES_UPLOAD_OFFSET, "an upload of 3 bytes at offset 1"},
        {IGNORES_DOWNLOAD_OFFSET, "a download of 3 bytes at offset 1"},
        {ROUNDS_DOWNLOADS_UP, "wrote outside"},
        {OVERLAPS, "overlap"},
        {LEAKS, "were freed"},
        {NEVER_FULL, "must fail when full"},
        {WAITS_FOR_NOTHING, "and wait"},
        {REORDERS, "out of order"},
        {NO_INVALIDATE, "must invalidate"},
        {NO_CLEAN, "must clean"},
        {IGNORES_STRIDES, "add (strided, f32) differs from the host's"},
        {IGNORES_STEPS, "add (fused, f32) differs"},
    };
    tensor_backend sharing = table;
    sharing.map = map, sharing.unmap = unmap;
    for (int shares = 0; shares < 2; shares++) {
        size_t commands = 0;
        tensor_device device = open_model(shares ? &sharing : &table, SOUND);
        CHECK_OK(cx, tensor_backend_test(cx, device, &commands));
        CHECK_EQ(commands, 8);
        CHECK_EQ(tensor_current_device(cx).id, tensor_host(cx).id);
    }
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        bool shares = cases[i].flaw == NO_INVALIDATE || cases[i].flaw == NO_CLEAN;
        tensor_device device = open_model(shares ? &sharing : &table, cases[i].flaw);
        CHECK_THAT(tensor_backend_test(cx, device, NULL) == TENSOR_ERROR_DEVICE, "missed: %s",
                   cases[i].message);
        CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), cases[i].message);
    }
}

static void incomplete_tables_are_refused(void) {
    tensor_backend lacking[3] = {table, table, table};
    lacking[0].download = NULL, lacking[1].run = NULL, lacking[2].unmap = unmap;
    for (int i = 0; i < 4; i++) {
        CHECK_EQ(open_model(i < 3 ? &lacking[i] : NULL, SOUND).id, 0);
        CHECK_EQ(tensor_error(cx), TENSOR_ERROR_ARGUMENT);
    }
}

static void failures_and_fences(void) {
    float values[4] = {1, 2, 3, 4}, sums[4];
    tensor_device device = open_model(&table, SOUND);
    tensor_t x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(2, 2), values, sizeof values);
    tensor_use(cx, device);
    CHECK_EQ(tensor_mul(cx, TENSOR_NEW, x, x).id, 0);
    CHECK_EQ(tensor_error(cx), TENSOR_ERROR_UNSUPPORTED);
    CHECK_EQ(tensor_sync(cx, tensor_import(cx, NULL, x), device).device.id, 0);

    dev.upload_status = -7;
    CHECK_EQ(tensor_add(cx, TENSOR_NEW, x, x).id, 0);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), "add: the backend's upload returned -7");
    dev.upload_status = TENSOR_OK;

    bool reached = true;
    dev.stalled = true;
    tensor_fence fence = tensor_sync(cx, x, device);
    CHECK(!tensor_poll(cx, fence, &reached) && !reached);
    CHECK_EQ(tensor_wait(cx, fence, 1000), TENSOR_ERROR_TIMEOUT);
    CHECK(!tensor_wait(cx, fence, TENSOR_FOREVER) && !tensor_poll(cx, fence, &reached) && reached);
    fence.number += 1;
    CHECK_EQ(tensor_wait(cx, fence, 0), TENSOR_ERROR_ARGUMENT);

    tensor_t sum = tensor_add(cx, TENSOR_NEW, x, tensor_transpose(cx, x, 0, 1));
    CHECK_OK(cx, tensor_read(cx, sum, sums, sizeof sums));
    CHECK(dev.runs == 1 && sums[0] == 2 && sums[1] == 5 && sums[2] == 5 && sums[3] == 8);

    dev.upload_status = TENSOR_ERROR_LOST;
    CHECK_OK(cx, tensor_write(cx, x, sums, sizeof sums));
    CHECK(!tensor_add(cx, TENSOR_NEW, x, x).id && tensor_error(cx) == TENSOR_ERROR_LOST);
    CHECK(!tensor_read(cx, x, values, sizeof values) && values[3] == 8);
}

/* A device that reads host memory where it is. */
static void *share(void *user, void *memory, size_t size_bytes, bool writable) {
    CHECK(user == &dev && size_bytes == 16 && !writable);
    return memory;
}

static void *map_in_place(void *user, void *buffer, size_t size_bytes) {
    return (void)user, (void)size_bytes, buffer;
}

static void free_own(void *user, void *buffer) {
    if ((uintptr_t)buffer - (uintptr_t)dev.memory < sizeof dev.memory) free_buffer(user, buffer);
}

static void shared_memory_is_not_copied(void) {
    static const _Alignas(16) float flash[4] = {1, 2, 3, 4};
    tensor_backend sharing = table;
    sharing.map = map_in_place, sharing.share = share, sharing.free = free_own;
    tensor_device device = open_model(&sharing, SOUND);
    tensor_use(cx, device);
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(2, 2)};
    tensor_t x = tensor_wrap(cx, flash, sizeof flash, &layout, &(tensor_loan){.read_only = 1});
    float sums[4];
    tensor_counters counters = {0};
    CHECK_OK(cx, tensor_read(cx, tensor_add(cx, TENSOR_NEW, x, x), sums, sizeof sums));
    CHECK(!tensor_get_counters(cx, &counters) && counters.uploads + counters.downloads == 0);
    CHECK(dev.runs == 1 && sums[3] == 8);
}

/* What `supports` is told of the last command that it is asked about. */
static tensor_command_info told;
static tensor_input_levels told_levels;
static tensor_step told_steps[12];

static bool listen(void *user, const tensor_command *command) {
    (void)user;
    tensor_operand operand = {0};
    CHECK(!tensor_command_describe(command, &told) && told.steps <= 12 && !tensor_command_levels(command, &told_levels));
    for (uint32_t i = 0; i < told.steps; i++) told_steps[i] = step_of(command, i);
    CHECK_EQ(tensor_command_step(command, told.steps, told_steps), TENSOR_ERROR_ARGUMENT);
    CHECK_EQ(tensor_command_operand(command, told.operands, &operand), TENSOR_ERROR_ARGUMENT);
    CHECK_EQ(tensor_command_describe(command, NULL), TENSOR_ERROR_ARGUMENT);
    CHECK_EQ(tensor_finish(cx), TENSOR_ERROR_BUSY);
    return true;
}

static void commands_are_described(void) {
    tensor_backend listening = table;
    listening.supports = listen;
    tensor_device device = open_model(&listening, SOUND);
    tensor_t x = tensor_empty(cx, TENSOR_F32, TENSOR_DIMS(1, 4, 9, 9));
    tensor_t bias = tensor_empty(cx, TENSOR_F32, TENSOR_DIMS(2));
    tensor_t weight = tensor_empty(cx, TENSOR_F32, TENSOR_DIMS(2, 2, 3, 2));
    tensor_use(cx, device);
    tensor_record_begin(cx);
    tensor_average_pool2d(cx, TENSOR_NEW, x, 2, 3, &(tensor_pool2d_options){.count_padding = true});
    CHECK(told.kind == TENSOR_COMMAND_AVERAGE_POOL && told.window[1] == 3 && told.count_padding);
    tensor_conv2d_options options = {.stride = {2, 1}, .padding = {0, 1}, .dilation = {1, 2}, .groups = 2};
    tensor_t y = tensor_mul(cx, TENSOR_NEW, tensor_conv2d(cx, TENSOR_NEW, x, weight, bias, &options),
                            tensor_float(0.5f));
    CHECK(tensor_record_end(cx, &y, 1).id);

    CHECK(told.kind == TENSOR_COMMAND_CONV2D && told.operands == 4 && told.groups == 2 && told.steps == 5);
    CHECK(told.window[0] == 3 && told.window[1] == 2 && told.stride[0] == 2 && told.padding[1] == 1 &&
          told.dilation[1] == 2);
    CHECK(told_steps[0].kind == TENSOR_STEP_RESULT && told_steps[1].kind == TENSOR_STEP_LOAD &&
          told_steps[1].args[0] == 3);
    CHECK(told_steps[3].kind == TENSOR_STEP_CONSTANT && told_steps[3].bits == 0x3f000000);
    CHECK(!strcmp(told_steps[4].name, "mul") && told_steps[4].args[0] == 2 && told_steps[4].args[1] == 3);
    CHECK_EQ(tensor_command_describe(NULL, &told), TENSOR_ERROR_ARGUMENT);
}

static void quantized_commands_have_kinds_of_their_own(void) {
    tensor_backend listening = table;
    listening.supports = listen;
    tensor_device device = open_model(&listening, SOUND);
    tensor_t x = tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(1, 1, 2, 2));
    tensor_t weight = tensor_empty(cx, TENSOR_I8, TENSOR_DIMS(1, 1, 2, 2));
    tensor_quantization levels = {.input = {0.5f, 200}, .second = {0.125f, -3}, .output = {1, 7}};
    tensor_use(cx, device);
    tensor_record_begin(cx);
    CHECK(tensor_quantized_conv2d(cx, TENSOR_NEW, x, weight, TENSOR_NONE, TENSOR_NONE, &levels, NULL, TENSOR_U8).id);
    CHECK(told.kind == TENSOR_COMMAND_QUANTIZED_CONV2D && told.window[0] == 2 && told.groups == 1);
    CHECK(told_levels.zero_points[0] == 200 && told_levels.zero_points[1] == -3);
    tensor_factor factor = tensor_fixed_point(0.5 * 0.125);
    CHECK(factor.multiplier == 1 << 30 && factor.shift == -3 && told_steps[1].bits == 1 << 30);
    CHECK(!strcmp(told_steps[3].name, "requantize") && !strcmp(told_steps[6].name, "clamp") && told_steps[7].bits == 7);
    CHECK(tensor_quantized_matmul(cx, TENSOR_NEW, x, x, TENSOR_NONE, TENSOR_NONE, NULL, TENSOR_I32).id);
    CHECK(told.kind == TENSOR_COMMAND_QUANTIZED_MATMUL && told.steps == 1 && !told_levels.zero_points[0]);
    levels.second.zero_point = 9;
    CHECK(tensor_quantized_sub(cx, TENSOR_NEW, x, x, &levels).id && told.kind == TENSOR_COMMAND_QUANTIZED_SUB);
    CHECK(told_levels.zero_points[1] == 9 && told_levels.multipliers[1] == 1 << 30 && told_levels.shifts[1] == -2);
}

/* The names that the last op gave its steps, each followed by a space. */
static char names[256];

static bool note_names(void *user, const tensor_command *command) {
    tensor_step step = {0};
    (void)user, names[0] = 0;
    for (uint32_t i = 0; !tensor_command_step(command, i, &step); i++) {
        CHECK_EQ(step.kind == TENSOR_STEP_APPLY, step.name[0] != 0);
        if (step.name[0]) strcat(strcat(names, step.name), " ");
    }
    return true;
}

#define NAMED(expected, op, ...)                                                                             \
    CHECK_THAT(tensor_##op(cx, TENSOR_NEW, __VA_ARGS__).id && !strcmp(names, expected " "), #op ": %s", names)
#define ITS_OWN(op, ...) NAMED(#op, op, __VA_ARGS__)

static void steps_have_the_names_that_the_header_says(void) {
    tensor_backend listening = table;
    listening.supports = note_names;
    tensor_device device = open_model(&listening, SOUND);
    tensor_t x = tensor_empty(cx, TENSOR_F32, TENSOR_DIMS(2)), n = tensor_empty(cx, TENSOR_I32, TENSOR_DIMS(2));
    tensor_t mask = tensor_empty(cx, TENSOR_BOOL, TENSOR_DIMS(2));
    tensor_t yuyv = tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(2, 2, 2));
    tensor_use(cx, device);
    tensor_record_begin(cx);
    ITS_OWN(add, x, x); ITS_OWN(sub, x, x); ITS_OWN(mul, x, x); ITS_OWN(div, x, x); ITS_OWN(pow, x, x);
    ITS_OWN(minimum, x, x); ITS_OWN(maximum, x, x); ITS_OWN(equal, x, x); ITS_OWN(not_equal, x, x);
    ITS_OWN(less, x, x); ITS_OWN(less_equal, x, x); ITS_OWN(where, mask, x, x); ITS_OWN(leaky_relu, x, x);
    ITS_OWN(bit_and, n, n); ITS_OWN(bit_or, n, n); ITS_OWN(bit_xor, n, n);
    ITS_OWN(shift_left, n, n); ITS_OWN(shift_right, n, n);
    ITS_OWN(abs, x); ITS_OWN(neg, x); ITS_OWN(sqrt, x); ITS_OWN(rsqrt, x); ITS_OWN(exp, x); ITS_OWN(log, x);
    ITS_OWN(sin, x); ITS_OWN(cos, x); ITS_OWN(tanh, x); ITS_OWN(erf, x); ITS_OWN(floor, x); ITS_OWN(ceil, x);
    ITS_OWN(round, x); ITS_OWN(relu, x); ITS_OWN(sigmoid, x); ITS_OWN(gelu, x); ITS_OWN(silu, x);
    ITS_OWN(hard_swish, x);
    NAMED("mod", remainder, x, x);
    NAMED("less", greater, x, x);
    NAMED("less_equal", greater_equal, x, x);
    NAMED("bit_xor", bit_not, n);
    NAMED("maximum minimum", clamp, x, x, x);
    NAMED("div round add", quantize, x, x, n, TENSOR_I32);
    NAMED("sub mul", dequantize, n, x, n, TENSOR_F32);
    NAMED("mul add", arange, TENSOR_F32, 2, tensor_float(1), tensor_float(2));
    NAMED("philox philox box_muller add", normal, TENSOR_F32, TENSOR_DIMS(2), 0, 1, tensor_int(1), 0);
    NAMED("pack_yuv yuv_to_rgb", yuyv_to_rgb, yuyv, 0);
}

int main(int argc, char **argv) {
    if (check_on_opencl(argc, argv)) { /* the self-test holds for any backend */
        size_t commands = 0;
        cx = check_open(argc, argv);
        CHECK_OK(cx, tensor_backend_test(cx, tensor_current_device(cx), &commands));
        CHECK_EQ(commands, 128);
        return tensor_destroy(cx);
    }
    self_test_names_each_flaw();
    incomplete_tables_are_refused();
    failures_and_fences();
    shared_memory_is_not_copied();
    commands_are_described();
    quantized_commands_have_kinds_of_their_own();
    steps_have_the_names_that_the_header_says();
    return tensor_destroy(cx);
}
