/* Arguments of each type: mostly such that the call goes deep, now and then any that C can pass safely. */

enum kind { TENSORS, DEVICES, RECORDINGS, KERNELS, FILES, KINDS };
enum { SLOTS = 20, LARGE = 1 << 16 };

/* A context and the handles that it has given, live or not. */
struct side {
    tensor_context *cx;
    uint64_t handles[KINDS][SLOTS];
    size_t made[KINDS];
    tensor_fence fence;
    DLManagedTensorVersioned *exported;
};

static struct {
    struct side sides[2], *side;
    /* Inside a callback. */
    bool nested;
    /* Results belong to a scope or a recording. */
    bool scoped;
    /* Most devices are the strict driver's. */
    bool opencl;
    /* Some tensor has had more than LARGE elements. */
    bool vast;
    tensor_t last_tensor, last_native;
    tensor_dims last_dims;
    tensor_dtype last_dtype;
    /* The bytes of the tensor, or of the type and shape, that were drawn last. */
    size_t fitting_bytes;
    uint8_t saved[2048];
    size_t saved_bytes;
} world;

/* The length of the array that was drawn last, and the memory that was lent last. */
static size_t last_length;
static void *last_lent;
static char folder[] = "/tmp/libtensor-fuzz-XXXXXX";
static const char *const FILE_NAMES[] = {"a.safetensors", "b.npy", "c.json"};

static void reenter(void);
static void *any_native_buffer(void);

static struct side *other_side(void) { return &world.sides[world.side == world.sides]; }
static tensor_context *any_context(void) { return rarely() && maybe() ? NULL : world.side->cx; }
static tensor_context *any_other_context(void) { return rarely() ? any_context() : other_side()->cx; }

static uint64_t any_handle(enum kind kind) {
    size_t choice = below(256), known = world.side->made[kind] < SLOTS ? world.side->made[kind] : SLOTS;
    uint64_t own = world.side->handles[kind][known ? choice % known : 0];
    switch (run.careful ? 0 : choice | 0x80) {
    case 255: return 0;
    case 254: return other_side()->handles[kind][below(SLOTS)];
    case 253: return world.side->handles[below(KINDS)][0];
    case 252: return own ^ (uint64_t)1 << below(64);
    case 251: return own - ((uint64_t)1 << 32);
    case 250: return (uint64_t)any_integer();
    default: return own;
    }
}

static tensor_t any_scalar(void) {
    return maybe() ? tensor_float((float)any_real()) : tensor_int(any_integer());
}

static tensor_t any_tensor(void) {
    tensor_descriptor about = {0};
    if (rarely()) return maybe() ? TENSOR_NEW : TENSOR_NONE;
    if (below(16) == 15) return any_scalar();
    if (maybe()) world.last_tensor = (tensor_t){any_handle(TENSORS)};
    if (!world.nested && !tensor_describe(world.side->cx, world.last_tensor, &about))
        world.fitting_bytes = about.size_bytes, world.last_dims = about.shape, world.last_dtype = about.dtype;
    return world.last_tensor;
}

static tensor_t mostly_scalar(void) { return below(4) == 3 ? any_tensor() : any_scalar(); }
static tensor_t mostly_none(void) { return below(4) == 3 ? any_tensor() : TENSOR_NONE; }

/* Which of the stock in driver.c suits a parameter with particular demands. */
enum stock {
    MATRIX, CHANNELS, IMAGE, FILTERS, INDICES, FLAGS, ROWS, BLOCKS, LUMA, CHROMA, LEVELS, GRID, CORNERS, BOXES, STOCKS
};

static tensor_t mostly(enum stock stock) {
    return maybe() ? any_tensor() : (tensor_t){world.side->handles[TENSORS][stock]};
}

static tensor_t any_destination(void) { return below(4) == 3 ? any_tensor() : TENSOR_NEW; }

static tensor_dtype any_dtype(void) {
    if (rarely()) return (tensor_dtype)any_integer();
    return world.last_dtype = maybe() ? 1 + (tensor_dtype)below(TENSOR_Q4_0) : TENSOR_F32;
}

static tensor_dims any_dims(void) {
    tensor_dims dims = world.last_dims;
    size_t choice = below(8), count = 1;
    for (int axis = 0; choice == 1 && axis < TENSOR_MAX_RANK; axis++) dims.at[axis] = any_integer() / 2;
    if (choice == 7) dims.at[below(TENSOR_MAX_RANK)] = any_integer();
    if (choice > 1 && choice < 6) {
        dims.rank = choice < 5 ? (int32_t)below(2 * choice - 1) : (int32_t)any_integer();
        for (int axis = 0; axis < dims.rank && axis < TENSOR_MAX_RANK; axis++) dims.at[axis] = any_integer();
    }
    if (choice == 6 && maybe())
        dims.at[below(2)] = TENSOR_KEEPDIMS;
    else if (choice == 6)
        dims = TENSOR_NO_DIMS;
    for (int axis = 0; axis < dims.rank && axis < TENSOR_MAX_RANK; axis++) count *= (size_t)dims.at[axis];
    if (world.last_dtype >= TENSOR_Q8_0) count /= 32;
    world.fitting_bytes = count * tensor_dtype_bytes(world.last_dtype);
    return world.last_dims = dims;
}

static tensor_fence any_fence(void) {
    return rarely() ? (tensor_fence){{any_handle(DEVICES)}, (uint64_t)any_integer()} : world.side->fence;
}

static const char *any_string(void) {
    static const char *const STRINGS[] = {
        "", "w", "k", "x_1", "__metadata__", "\"\\\n\xf0\x9f\x98\x80", "\xff\xc3", "{}%s{}", NULL};
    const char *string = STRINGS[below(run.careful ? 3 : COUNT(STRINGS))];
    if (rarely()) return memset(zeroed(&run.passing, 301), 'n', 300);
    return string ? strcpy(block(&run.passing, strlen(string) + 1), string) : NULL;
}

/* In the fuzzer's own folder. A vast tensor would fill the disk, so then the folder is a missing one. */
static const char *any_path(void) {
    char *path = block(&run.passing, 64);
    snprintf(path, 64, "%s/%s%s", folder, world.vast || rarely() ? "none/" : "", PICK(FILE_NAMES));
    return rarely() ? NULL : path;
}

/* Null, with any length. */
static void *nothing(void) {
    last_length = (size_t)any_integer();
    return last_lent = NULL;
}

static void *any_bytes(bool lent) {
    static const size_t SIZES[] = {4096, 256, 24, 4096};
    if (rarely()) return nothing();
    size_t choice = below(run.careful ? 3 : 4), size_bytes = choice == 3 ? below(256)
                                                             : choice == 2 || (lent && choice)
                                                                 ? PICK(SIZES)
                                                                 : world.fitting_bytes;
    size_bytes = size_bytes > LARGE ? 1 : size_bytes;
    size_t skew = rarely(), step = below(256), mask = maybe() ? 0xff : 3;
    uint8_t *bytes = block(lent ? &run.lasting : &run.passing, size_bytes + skew);
    for (size_t at = 0; at < size_bytes; at++) bytes[skew + at] = (uint8_t)(at * step & mask);
    last_lent = lent ? bytes : NULL;
    last_length = size_bytes;
    return bytes + skew;
}

/* What the last save passed to its callback, perhaps cut off, moved or with one byte changed. */
static const void *any_file_bytes(void) {
    if (rarely()) return nothing();
    size_t size_bytes = rarely() ? below(world.saved_bytes + 1) : world.saved_bytes, skew = below(2);
    uint8_t *bytes =
        memcpy((uint8_t *)block(&run.lasting, size_bytes + skew) + skew, world.saved, size_bytes);
    if (size_bytes && rarely()) bytes[below(size_bytes)] ^= (uint8_t)below(256);
    last_length = size_bytes;
    return bytes;
}

static void *any_place(size_t size_bytes) {
    if (rarely()) return maybe() ? NULL : (char *)zeroed(&run.passing, size_bytes + 1) + 1;
    return zeroed(&run.passing, size_bytes);
}

static void *filled(size_t size_bytes, void fill(void *)) {
    void *value = zeroed(&run.passing, size_bytes);
    if (fill) fill(value);
    return value;
}

static void *any_array(size_t item_bytes, void fill(void *)) {
    if (rarely()) return nothing();
    size_t count = (below(5) + 1) % 5;
    char *items = zeroed(&run.passing, count * item_bytes);
    for (size_t at = 0; at < count; at++) fill(items + at * item_bytes);
    /* A length that no memory has must be refused before anything is read. */
    last_length = rarely() ? SIZE_MAX - below(2) * (SIZE_MAX / 2) : count;
    return items;
}

/* A struct that begins with its size: this version's, an older or a newer one's, or an impossible one. */
static void *any_growable(size_t own_bytes, void fill(void *)) {
    if (rarely()) return NULL;
    void *own = filled(own_bytes, fill);
    uint32_t size = (uint32_t)(rarely() ? 8 * below(own_bytes / 8 + 3) : maybe() ? own_bytes : 0);
    size_t held_bytes = size ? size : own_bytes;
    uint32_t *value =
        memcpy(zeroed(&run.passing, held_bytes), own, held_bytes < own_bytes ? held_bytes : own_bytes);
    *value = rarely() ? (maybe() ? 1 + (uint32_t)below(3) : UINT32_MAX) : size;
    return value;
}

static void on_release(void *memory) {
    if (memory) discard(memory);
    reenter();
}

static void on_delete(DLManagedTensorVersioned *managed) {
    discard(managed->manager_ctx);
    on_release(managed);
}

/* Memory of ours, under any description that stays within it or cannot be. */
static DLManagedTensorVersioned *any_dlpack(void) {
    enum { REACH = 1 << 14 };
    if (rarely()) return NULL;
    DLManagedTensorVersioned *managed = zeroed(&run.lasting, sizeof *managed);
    int64_t *shape = zeroed(&run.lasting, 8 * TENSOR_MAX_RANK),
            *strides = zeroed(&run.lasting, 8 * TENSOR_MAX_RANK);
    tensor_dims dims = any_dims();
    for (int axis = 0; axis < TENSOR_MAX_RANK; axis++) {
        shape[axis] = dims.at[axis], strides[axis] = any_integer();
        double reach = fabs((double)strides[axis] * ((double)shape[axis] - 1)) * 8;
        if (reach > REACH / 8 && reach < 0x1p67) strides[axis] = 0;
    }
    managed->version.major = 1 + rarely();
    managed->flags = below(4);
    managed->deleter = rarely() ? NULL : on_delete;
    managed->manager_ctx = zeroed(&run.lasting, 2 * REACH);
    DLDataType dtype = {(uint8_t)((below(7) + kDLFloat) % 7), (uint8_t)(8 << (below(4) + 2) % 4),
                        (uint16_t)(1 + rarely())};
    DLDevice device = {rarely() ? (DLDeviceType)below(16) : kDLCPU, 0};
    if (world.opencl && maybe()) device.device_type = kDLOpenCL;
    void *data = device.device_type == kDLOpenCL ? any_native_buffer() : (char *)managed->manager_ctx + REACH;
    managed->dl_tensor = (DLTensor){data, device, dims.rank, dtype, shape, strides, 4 * below(3)};
    return managed;
}

static void on_event(void *user, const tensor_event *event) {
    REQUIRE(!user && (!event->name_length || !memchr(event->name, 0, event->name_length)));
    reenter();
}

static bool on_progress(void *user, size_t done, size_t total) {
    REQUIRE(!user && done <= total);
    return reenter(), !rarely();
}

static uint64_t on_clock(void *user) {
    REQUIRE(!user);
    return reenter(), (uint64_t)any_integer();
}

static int32_t on_write(void *user, const void *data, size_t size_bytes) {
    REQUIRE(!user && size_bytes > 0);
    if (world.saved_bytes + size_bytes > sizeof world.saved || rarely()) return 1;
    memcpy(world.saved + world.saved_bytes, data, size_bytes);
    world.saved_bytes += size_bytes;
    return reenter(), 0;
}

static void on_parallel_for(void *user, size_t tasks, tensor_task task, const void *job) {
    REQUIRE(!user);
    reenter();
    while (tasks--) task(job, tasks, 0);
}
