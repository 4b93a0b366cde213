/* Fails the Nth driver call, for every N, through a context's whole life.
 *
 * The fault must fail a step, unless the library has one of the FALLBACKS for it. After each step
 * that fails, every tensor must hold its old value or read as an error. Then the step is tried
 * again, and unless the device is lost the end must be as without the fault. */
#include "common.h"

enum { LENGTH = 160 };

/* A tensor, and the ramp that it should hold. */
typedef struct tracked {
    tensor_t tensor;
    float first, step;
    bool written;
} tracked;

typedef struct scene {
    tensor_context *cx;
    const char *cache;
    tracked input, total, output, wrapped;
    tensor_kernel kernel;
    tensor_recording recording;
    float *memory;
} scene;

static tensor_status status_of(const scene *s, uint64_t handle) {
    return handle ? TENSOR_OK : tensor_error(s->cx);
}

static tensor_status became(tracked *x, tensor_status status, float first, float step) {
    if (!status) x->first = first, x->step = step, x->written = true;
    return status;
}

static tensor_status write_ramp(const scene *s, tracked *x, float first, float step) {
    float values[LENGTH];
    FOR(i, LENGTH) values[i] = first + i * step;
    return became(x, tensor_write(s->cx, x->tensor, values, sizeof values), first, step);
}

static tensor_status check(const scene *s, const tracked *x) {
    return x->written ? read_ramp(s->cx, x->tensor, LENGTH, x->first, x->step) : TENSOR_OK;
}

static tensor_status open_device(scene *s) {
    return tensor_use(s->cx, open_strict(s->cx, (tensor_opencl_options){.cache_folder = s->cache}));
}

static tensor_status make_tensors(scene *s) {
    tracked *own[] = {&s->input, &s->total, &s->output};
    FOR(k, COUNT(own)) own[k]->tensor = tensor_empty(s->cx, TENSOR_F32, TENSOR_DIMS(LENGTH));
    FOR(i, LENGTH) s->memory[i] = i;
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(LENGTH)};
    s->wrapped = (tracked){tensor_wrap(s->cx, s->memory, LENGTH * sizeof(float), &layout, NULL), 0, 1, true};
    return status_of(s, s->wrapped.tensor.id);
}

static tensor_status write_input(scene *s) {
    return write_ramp(s, &s->input, s->input.first + 1, 1);
}

static tensor_status prefetch(scene *s) {
    return status_of(s, tensor_sync(s->cx, s->input.tensor, tensor_current_device(s->cx)).device.id);
}

static tensor_status add(scene *s, tracked *to, const tracked *a, const tracked *b) {
    tensor_status status = status_of(s, tensor_add(s->cx, to->tensor, a->tensor, b->tensor).id);
    return became(to, status, a->first + b->first, a->step + b->step);
}

static tensor_status start_total(scene *s) {
    return add(s, &s->total, &s->input, &s->wrapped);
}

static tensor_status add_in_place(scene *s) {
    return add(s, &s->total, &s->total, &s->input);
}

static tensor_status add_into_wrapped(scene *s) {
    return add(s, &s->wrapped, &s->wrapped, &s->input);
}

static tensor_status build(scene *s) {
    const char *source = "kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }";
    return status_of(s, (s->kernel = tensor_build_kernel(s->cx, source, "twice", NULL, NULL, 0)).id);
}

static tensor_status twice(scene *s, tensor_t x) {
    return tensor_launch(s->cx, s->kernel, TENSOR_DIMS(LENGTH), TENSOR_NO_DIMS,
                         (tensor_arg[]){TENSOR_IN_OUT(x)}, 1);
}

static tensor_status launch(scene *s) {
    return became(&s->total, twice(s, s->total.tensor), 2 * s->total.first, 2 * s->total.step);
}

static tensor_status record(scene *s) {
    tensor_record_begin(s->cx);
    tensor_t sum = tensor_add(s->cx, TENSOR_NEW, s->total.tensor, s->input.tensor);
    twice(s, sum);
    tensor_add(s->cx, s->output.tensor, sum, s->input.tensor);
    return status_of(s, (s->recording = tensor_record_end(s->cx, NULL, 0)).id);
}

static tensor_status replay(scene *s) {
    const tracked *total = &s->total, *input = &s->input;
    tensor_status status = tensor_replay(s->cx, s->recording);
    return became(&s->output, status, 2 * total->first + 3 * input->first, 2 * total->step + 3 * input->step);
}

static tensor_status read_back(scene *s) {
    tensor_fence fence = tensor_sync(s->cx, s->output.tensor, tensor_host(s->cx));
    return tensor_wait(s->cx, fence, 60000000000);
}

static tensor_status evict(scene *s) {
    return tensor_remove_copy(s->cx, s->total.tensor, tensor_current_device(s->cx));
}

static tensor_status read_all(scene *s) {
    tensor_status each[] = {check(s, &s->input), check(s, &s->total), check(s, &s->output),
                            check(s, &s->wrapped)};
    FOR(k, COUNT(each))
        if (each[k]) return each[k];
    return TENSOR_OK;
}

static tensor_status (*const STEPS[])(scene *) = {
    open_device,      make_tensors, write_input, start_total, write_input,  prefetch,
    add_in_place,     build,        launch,      record,      replay,       write_input,
    add_into_wrapped, replay,       read_back,   evict,       add_in_place, read_all,
};

/* Lives the scenario, and returns whether the device was lost. */
static bool live(const char *cache, long *failed_steps) {
    scene s = {.cx = new_context(), .cache = cache, .memory = aligned_alloc(4096, 4096)};
    tensor_context *cx = s.cx;
    bool lost = false;
    for (size_t k = 0, tries = 0; k < COUNT(STEPS) && !lost;) {
        tensor_status status = STEPS[k](&s);
        if (!status) {
            k++, tries = 0;
            continue;
        }
        ++*failed_steps;
        CHECK_THAT(++tries <= 3, "step %zu keeps failing: %s", k, TENSOR_ERROR_TEXT(cx));
        tensor_status reading = read_all(&s);
        lost = status == TENSOR_ERROR_LOST || reading == TENSOR_ERROR_LOST;
        tensor_clear_error(cx);
    }
    if (lost) read_all(&s);
    close_strict(cx);
    free(s.memory);
    return lost;
}

/* The calls whose failure need not reach the caller, by the start of their names; docs/reliability.md
 * has the same list. */
static const struct fallback {
    const char *call;
    bool only_for_lack_of_memory;
} FALLBACKS[] = {
    /* Spare buffers are freed, and the call is made again. */
    {"clCreateBuffer", true},
    {"clSetKernelArg", true},
    {"clEnqueueNDRangeKernel", true},
    {"clEnqueueReadBuffer", true},
    {"clEnqueueWriteBuffer", true},
    /* The queues are finished, and their events show that the work is complete. */
    {"clFlush", false},
    {"clWaitForEvents", false},
    {"clGetEventInfo", false},
    {"clEnqueueMarkerWithWaitList", false},
    /* Memory that could not be pinned or shared is copied. */
    {"clCreateBuffer that the host sees", false},
    {"clEnqueueMapBuffer", false},
    {"clEnqueueFillBuffer", false},
    /* The kernel is built from source, or is left out of the cache. */
    {"clCreateProgramWithBinary", false},
    {"clBuildProgram of a binary", false},
    {"clGetProgramInfo", false},
    /* Another kernel does the work. */
    {"clBuildProgram", true},
    {"clCreateProgramWithSource", true},
    {"clCreateKernel", true},
    {"clGetKernelWorkGroupInfo", true},
    /* The answer is optional. */
    {"clGetProgramBuildInfo", false},
    {"clGetDeviceInfo of an optional feature", false},
    /* The object is given up all the same; an unmap is tried twice. */
    {"clEnqueueUnmapMemObject", false},
    {"clRelease", false},
};

static bool has_fallback(const char *call, cl_int code) {
    FOR(k, COUNT(FALLBACKS)) {
        const struct fallback *row = &FALLBACKS[k];
        bool named = !strncmp(call, row->call, strlen(row->call));
        if (named && (!row->only_for_lack_of_memory || code == CL_OUT_OF_HOST_MEMORY)) return true;
    }
    return false;
}

/* Without a `count`, the device is lost at the Nth call. */
static void fail_every_call(const char *profile, const char *cache, long count, cl_int code) {
    strict_configure(profile);
    long failed_steps = 0, losses = 0;
    CHECK(!live(cache, &failed_steps));
    long calls = strict_count().calls;
    CHECK(!live(cache, &failed_steps) && failed_steps == 0);
    calls = strict_count().calls - calls;
    FOR(n, calls) {
        const long faults = strict_count().faults, failed_before = failed_steps;
        count ? strict_fail(n, count, code) : strict_lose(n);
        bool lost = live(cache, &failed_steps);
        CHECK_THAT(!count || strict_count().faults > faults, "call %zu was never made", n);
        CHECK_THAT(!lost || count != 1, "one fault, at call %zu, lost the device", n);
        const char *call = strict_count().failed_call;
        CHECK_THAT(count != 1 || failed_steps > failed_before || has_fallback(call, code),
                   "%s gave %d at call %zu, and no error came of it", call, code, n);
        losses += lost;
        strict_heal();
    }
    CHECK(failed_steps > calls / 8 && (count || losses > calls / 2));
}

static void fail_in_every_way(const char *profile) {
    fail_every_call(profile, "", 1, CL_INVALID_OPERATION);
    fail_every_call(profile, scratch_folder(), 1, CL_OUT_OF_HOST_MEMORY);
    fail_every_call(profile, "", 3, CL_OUT_OF_RESOURCES);
    fail_every_call(profile, "", 0, CL_SUCCESS);
}

TEST(every_driver_call_can_fail_on_a_discrete_card) {
    fail_in_every_way("discrete");
}

TEST(every_driver_call_can_fail_with_shared_memory) {
    fail_in_every_way("intel");
}
