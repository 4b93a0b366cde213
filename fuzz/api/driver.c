/* A libFuzzer target that makes any sequence of calls on two small contexts. generate.py writes calls.h. */
#define _GNU_SOURCE
#include <dlpack/dlpack.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

/* Each builds on those before it. */
#include "input.h"
#include "values.h"
#include "device.h"
#include "results.h"
#include "opencl.h"

struct call {
    const char *name;
    void (*make)(void);
    bool makes_tensor;
};

#include "calls.h"

static size_t successes[COUNT(CALLS)], calls, abandoned;

/* Makes a call from inside a callback. */
static void reenter(void) {
    if (world.nested || !rarely()) return;
    tensor_t last_tensor = world.last_tensor;
    world.nested = true;
    bool succeeded = current.succeeded;
    if (maybe())
        PICK(CALLS).make();
    else
        REQUIRE(!world.side->cx || tensor_destroy(world.side->cx) == TENSOR_ERROR_BUSY);
    world.nested = false;
    world.last_tensor = last_tensor, current.succeeded = succeeded;
}

static uint32_t any_limit(uint32_t usual) { return rarely() ? (uint32_t)below(9) : usual; }

static void open_context(void) {
    tensor_limits limits = {
        any_limit(40), any_limit(40), any_limit(16), any_limit(4), any_limit(6), any_limit(2), {0}};
    size_t table_bytes = tensor_small_table_bytes(limits) - rarely(),
           pool_bytes = rarely() ? 64 * below(256) : 3 << 16;
    size_t skew = below(2);
    char *tables = block(&run.lasting, table_bytes + skew), *pool = block(&run.lasting, pool_bytes + skew);
    tensor_config config = {.tables = tables + skew, .table_bytes = table_bytes, .limits = limits};
    config.pool = pool + skew, config.pool_bytes = pool_bytes, config.threads = run.threaded ? 3 : 1;
    run.call = "init";
    REQUIRE(!tensor_init(&config, &world.side->cx) == (world.side->cx != NULL));
    memset(world.side->made, 0, sizeof world.side->made);
    keep(DEVICES, tensor_host(world.side->cx).id);
}

static void open_device(void) {
    if (world.opencl && below(4) < 3) {
        open_opencl();
        return;
    }
    tensor_backend backend = any_backend();
    begin(world.side->cx, "backend_open");
    took_device(tensor_backend_open(world.side->cx, &backend));
}

/* The stock of tensors, a file and a device. */
static void furnish(void) {
    static const struct {
        tensor_dtype dtype;
        tensor_dims shape;
    } STOCK[STOCKS] = {
        {TENSOR_F32, {2, {2, 3}}},       {TENSOR_F32, {1, {2}}},      {TENSOR_F32, {4, {1, 2, 4, 5}}},
        {TENSOR_F32, {4, {2, 2, 3, 3}}}, {TENSOR_I32, {2, {2, 3}}},   {TENSOR_BOOL, {1, {3}}},
        {TENSOR_F32, {2, {3, 32}}},      {TENSOR_Q8_0, {2, {2, 32}}}, {TENSOR_U8, {2, {2, 4}}},
        {TENSOR_U8, {3, {1, 2, 2}}},     {TENSOR_I8, {4, {3, 3, 2, 2}}}, {TENSOR_F32, {3, {2, 3, 2}}},
        {TENSOR_F32, {2, {2, 4}}},       {TENSOR_F32, {2, {3, 4}}},
    };
    static const uint8_t BYTES[384] = {1, 0, 0, 0, 255, 255, 255, 255, 0, 0, 128, 63, 0, 0, 192, 127};
    for (size_t at = 0; at < COUNT(STOCK); at++) {
        tensor_descriptor about = {0};
        tensor_t x = tensor_empty(world.side->cx, STOCK[at].dtype, STOCK[at].shape);
        tensor_describe(world.side->cx, x, &about);
        tensor_write(world.side->cx, x, BYTES, about.size_bytes);
        keep(TENSORS, x.id);
    }
    tensor_named named[] = {{"w", {world.side->handles[TENSORS][MATRIX]}},
                            {"", {world.side->handles[TENSORS][LUMA]}}};
    tensor_contents contents = {0, 0, named, 2, &(tensor_key_value){"k", "\n"}, 1};
    tensor_save_bytes(world.side->cx, &contents, world.saved, sizeof world.saved, &world.saved_bytes);
    call_file_open_bytes();
    open_device();
    if (world.opencl) start_with_a_kernel();
    world.last_tensor = named[0].tensor;
}

static void close_context(void) {
    run.call = "destroy";
    return_export(world.side);
    REQUIRE(tensor_destroy(world.side->cx) == TENSOR_OK);
    world.side->cx = NULL;
}

/* One failure fails a recording. So this tries calls in a scope, and records those that gave a tensor. */
static void record(void) {
    struct {
        const uint8_t *input;
        size_t left;
    } takes[40];
    size_t count = 0;
    struct side before = *world.side;
    tensor_t first = world.last_tensor;
    if (tensor_scope_begin(before.cx)) return;
    world.scoped = true;
    for (size_t tries = below(COUNT(takes)); tries > 0; tries--) {
        size_t made = world.side->made[TENSORS];
        takes[count].input = run.input, takes[count].left = run.left;
        tensor_t last = world.last_tensor;
        const struct call *call = &PICK(CALLS);
        if (call->makes_tensor) call->make();
        if (world.side->made[TENSORS] > made)
            count++;
        else
            world.last_tensor = last;
    }
    takes[count].input = run.input, takes[count].left = run.left;
    tensor_scope_end(before.cx, NULL, 0);
    *world.side = before, world.last_tensor = first;
    tensor_record_begin(before.cx);
    for (size_t at = 0; at <= count; at++) {
        run.input = takes[at].input, run.left = takes[at].left;
        if (at < count) PICK(CALLS).make();
    }
    world.scoped = false;
    begin(before.cx, "record_end");
    took_recording(tensor_record_end(before.cx, &world.last_tensor, 1));
}

static void step(void) {
    run.careful = maybe() || run.threaded;
    current.succeeded = false;
    if (below(8)) {
        size_t high = below(256), choice = (high << 8 | below(256)) % COUNT(CALLS);
        CALLS[choice].make();
        successes[choice] += current.succeeded;
        return;
    }
    switch (below(16)) {
    case 0: world.side = other_side(); break;
    case 1: close_context(), open_context(), furnish(); break;
    case 2: world.opencl && maybe() ? upset_driver() : return_export(world.side); break;
    case 3: open_device(); break;
    case 4:
    case 5: call_use(); break;
    case 6:
    case 7:
    case 8: record(); break;
    case 9: world.opencl && maybe() ? call_launch() : call_broadcast(); break;
    case 10: call_view(); break;
    case 11:
    case 12: call_replay(); break;
    case 13: maybe() ? call_sync() : call_wrap(); break;
    case 14: maybe() ? call_slice() : call_permute(); break;
    default: call_read();
    }
}

/* A sum over a broadcast of 2^60 elements is a fair call that never ends. So when a call lasts a whole tick
 * in a run that has drawn an extreme number, the driver's devices are lost; a tick later, the run is given up.
 * In any other run, libFuzzer reports a hang. */
static sigjmp_buf give_up;

static void on_tick(int signal) {
    static size_t calls_at_last_tick, stalls;
    stalls = signal && run.extreme && !run.threaded && calls == calls_at_last_tick ? stalls + 1 : 0;
    calls_at_last_tick = calls;
    if (stalls == 1) strict_lose(0), strict_fail(0, INT32_MAX, CL_INVALID_OPERATION);
    if (stalls == 2) stalls = 0, siglongjmp(give_up, 1);
}

static void remove_files(void) {
    char path[64];
    for (size_t at = 0; at < COUNT(FILE_NAMES); at++)
        snprintf(path, sizeof path, "%s/%s", folder, FILE_NAMES[at]), unlink(path);
}

static void report(void) {
    fprintf(stderr, "%zu calls; %zu runs given up; never succeeded:", calls, abandoned);
    for (size_t at = 0; at < COUNT(CALLS); at++)
        if (!successes[at]) fprintf(stderr, " %s", CALLS[at].name);
    fputc('\n', stderr);
    rmdir(folder);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    struct itimerval ticks = {{0, 50000}, {0, 50000}};
    struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART};
    REQUIRE(argc && argv && mkdtemp(folder) && !atexit(report));
    REQUIRE(!sigaction(SIGVTALRM, &action, NULL) && !setitimer(ITIMER_VIRTUAL, &ticks, NULL));
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *input, size_t size_bytes, size_t most_bytes);

/* Half of the time an input gets a new random ending, or is new from its start: small mutations alone take long
 * to try every call and every kind of run. */
size_t LLVMFuzzerCustomMutator(uint8_t *input, size_t size_bytes, size_t most_bytes, unsigned seed) {
    if (rand_r(&seed) % 2) return LLVMFuzzerMutate(input, size_bytes, most_bytes);
    size_t kept_bytes = rand_r(&seed) % 3 ? (size_t)rand_r(&seed) % (size_bytes + 1) : 0;
    for (size_t at = kept_bytes; at < most_bytes; at++) input[at] = (uint8_t)(rand_r(&seed) >> 8);
    return most_bytes;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size_bytes) {
    memset(&world, 0, sizeof world);
    memset(&run, 0, sizeof run);
    run.careful = true, run.input = input, run.left = size_bytes, live_buffers = 0;
    run.threaded = below(16) == 15;
    world.opencl = below(3) == 2;
    choose_profile();
    const long driver_objects = strict_count().objects;
    if (sigsetjmp(give_up, 1)) {
        abandoned++;
    } else {
        for (size_t side = 0; side < 2; side++) world.side = &world.sides[side], open_context(), furnish();
        for (; run.left; free_blocks(&run.passing)) calls++, step();
        for (size_t side = 0; side < 2; side++) world.side = &world.sides[side], close_context();
        release_native_buffers();
        REQUIRE(live_buffers == 0 && strict_count().objects == driver_objects);
    }
    run.extreme = false;
    strict_heal();
    free_blocks(&run.passing);
    free_blocks(&run.lasting);
    remove_files();
    return 0;
}
