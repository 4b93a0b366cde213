/* What is checked around each call, and where its result is kept for later ones. */

/* The call that is under way, outside callbacks. */
static struct {
    tensor_context *cx;
    tensor_counters before;
    bool succeeded;
} current;

static bool call_is(const char *name) { return !strcmp(run.call, name); }

static void begin(tensor_context *cx, const char *name) {
    if (world.nested) return;
    run.call = name;
    current.cx = cx;
    if (call_is("save_with")) world.saved_bytes = 0;
    REQUIRE(!cx || !tensor_get_counters(cx, &current.before));
}

/* Returns `succeeded`. A callback's call fails; any other failure has a message and changes nothing. */
static bool end(bool succeeded) {
    tensor_counters after = {0};
    char message[300];
    if (world.nested || !current.cx) REQUIRE(!succeeded);
    if (world.nested || (current.succeeded = succeeded) || !current.cx || call_is("wait")) return succeeded;
    REQUIRE(tensor_error(current.cx) != TENSOR_OK);
    REQUIRE(strlen(tensor_error_message(current.cx, message, sizeof message)) < 256 && *message);
    REQUIRE(!tensor_get_counters(current.cx, &after));
    if (call_is("scope_end") || call_is("record_end")) return false;
    /* The commands that a failed recording has taken hold their storages until it ends. */
    REQUIRE(after.tensors == current.before.tensors);
    REQUIRE(after.storages == current.before.storages || after.commands > current.before.commands);
    return false;
}

/* Keeps a handle, and returns the one whose place it takes. The stock keeps its places. */
static uint64_t keep(enum kind kind, uint64_t id) {
    size_t made = world.side->made[kind]++, fixed = kind == TENSORS ? STOCKS : 0;
    uint64_t *slot =
        &world.side->handles[kind][made < fixed ? made : fixed + (made - fixed) % (SLOTS - fixed)];
    uint64_t old = *slot;
    return *slot = id, old;
}

static void took_status(tensor_status status) { end(status == TENSOR_OK); }
static void took_device(tensor_device device) { (void)(end(device.id) && keep(DEVICES, device.id)); }
static void took_recording(tensor_recording recording) {
    (void)(end(recording.id) && keep(RECORDINGS, recording.id));
}
static void took_kernel(tensor_kernel kernel) { (void)(end(kernel.id) && keep(KERNELS, kernel.id)); }
static void took_file(tensor_file file) { (void)(end(file.id) && keep(FILES, file.id)); }
static void took_dims(tensor_dims dims) { end(dims.rank >= 0); }
static void took_const_char_pointer(const char *text) { current.succeeded |= text != NULL; }

static void took_fence(tensor_fence fence) {
    if (end(fence.device.id)) world.side->fence = fence;
}

static void took_t(tensor_t x) {
    tensor_descriptor about = {0};
    if (!end(x.id)) return;
    REQUIRE(!tensor_describe(current.cx, x, &about));
    world.vast |= about.count > LARGE;
    run.extreme |= about.count > LARGE;
    tensor_t old = {keep(TENSORS, x.id)};
    if (old.id != x.id && !world.scoped) tensor_release(current.cx, old);
    world.last_tensor = x;
    if (call_is("wrap_native") || call_is("wrap_dma_buf")) world.last_native = x;
}

static void took_void_pointer(void *first) {
    tensor_descriptor about = {0};
    if (!end(first)) return;
    REQUIRE(call_is("map") && !tensor_describe(current.cx, world.last_tensor, &about));
    touch(first, about.dtype, about.shape, about.strides);
}

static void return_export(struct side *side) {
    if (side->exported) side->exported->deleter(side->exported);
    side->exported = NULL;
}

static void took_struct_DLManagedTensorVersioned_pointer(DLManagedTensorVersioned *managed) {
    if (!end(managed)) return;
    return_export(world.side);
    world.side->exported = managed;
}
