/* A device in a real process: forks, signals and the floating-point mode. */
#include "common.h"

#include <fenv.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LENGTH = 1024 };

static tensor_context *pocl_context(void) {
    tensor_context *cx = new_context();
    MUST(tensor_use(cx, tensor_opencl_open(cx, &(tensor_opencl_options){.device = "pocl", .cache_folder = ""})));
    return cx;
}

static void check_child(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_THAT(status == 0, "the child ended with status %#x", status);
}

/* The strict driver aborts on any call from the child, and PoCL would hang. */
static void fork_with(tensor_context *cx) {
    const tensor_device device = tensor_current_device(cx);
    tensor_t x = ramp(cx, LENGTH, 0), doubled = tensor_add(cx, TENSOR_NEW, x, x);
    MUST(tensor_record_begin(cx));
    tensor_add(cx, doubled, x, x);
    tensor_recording step = tensor_record_end(cx, NULL, 0);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        REFUSED(tensor_add(cx, doubled, doubled, doubled), TENSOR_ERROR_LOST, "before a fork");
        CHECK(tensor_replay(cx, step) != TENSOR_OK);
        CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), "fork");
        CHECK_EQ(tensor_finish(cx), TENSOR_ERROR_LOST);
        tensor_clear_error(cx);
        REFUSED(open_strict(cx, (tensor_opencl_options){0}), TENSOR_ERROR_NO_DEVICE, "before a fork");
        MUST(tensor_use(cx, tensor_host(cx)));
        tensor_t fresh = ramp(cx, LENGTH, 1);
        MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, fresh, fresh), LENGTH, 2, 2));
        MUST(tensor_release_recording(cx, step));
        MUST(tensor_release(cx, x));
        _exit(tensor_destroy(cx));
    }
    check_child(child);
    CHECK_EQ(tensor_current_device(cx).id, device.id);
    MUST(tensor_replay(cx, step));
    MUST(read_ramp(cx, doubled, LENGTH, 0, 2));
    close_strict(cx);
}

TEST(a_forked_child_has_the_host_but_not_the_device) {
    fork_with(pocl_context());
    fork_with(strict_context("discrete"));
    fork_with(strict_context("intel"));
}

/* The strict driver's maps are missing in a child, as a GPU's are. */
static void fork_with_host_copies(const char *profile) {
    tensor_context *cx = strict_context(profile);
    float *memory = aligned_alloc(4096, 2 * LENGTH * sizeof *memory);
    FOR(i, 2 * LENGTH) memory[i] = i;
    const tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(LENGTH)};
    tensor_t input = tensor_wrap(cx, memory, 4 * LENGTH, &layout, NULL);
    tensor_t output = tensor_wrap(cx, memory + LENGTH, 4 * LENGTH, &layout, NULL);
    tensor_t mapped = ramp(cx, LENGTH, 0);
    const tensor_device device = tensor_current_device(cx);
    MUST(tensor_use(cx, tensor_host(cx)));
    tensor_t pooled = ramp(cx, LENGTH, 0);
    MUST(tensor_use(cx, device));
    CHECK(tensor_add(cx, output, input, pooled).id);
    MUST(tensor_use(cx, tensor_host(cx)));
    MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, mapped, mapped), LENGTH, 0, 2));
    const pid_t child = fork();
    if (child == 0) {
        REFUSED(tensor_add(cx, TENSOR_NEW, mapped, mapped), TENSOR_ERROR_UNWRITTEN, "parent of a fork");
        REFUSED(read_ramp(cx, output, LENGTH, 0, 2), TENSOR_ERROR_UNWRITTEN, "parent of a fork");
        MUST(read_ramp(cx, tensor_add(cx, mapped, input, pooled), LENGTH, 0, 2));
        MUST(read_ramp(cx, tensor_add(cx, output, mapped, pooled), LENGTH, 0, 3));
        _exit(tensor_destroy(cx));
    }
    check_child(child);
    MUST(read_ramp(cx, mapped, LENGTH, 0, 1));
    MUST(read_ramp(cx, output, LENGTH, 0, 2));
    close_strict(cx);
}

TEST(a_forked_child_never_touches_the_drivers_memory) {
    fork_with_host_copies("discrete");
    fork_with_host_copies("intel");
}

TEST(a_child_that_was_forked_first_opens_its_own_device) {
    tensor_context *cx = new_context();
    const pid_t child = fork();
    strict_configure("mali,dry=1,alone=1");
    MUST(tensor_use(cx, open_strict(cx, (tensor_opencl_options){0})));
    close_strict(cx);
    if (child == 0) _exit(0);
    check_child(child);
}

TEST(a_drivers_threads_take_no_signal) {
    tensor_context *cx = pocl_context();
    tensor_t x = ramp(cx, 757, 0);
    MUST(read_ramp(cx, tensor_add(cx, x, x, x), 757, 0, 2));
    sigset_t terminate, before;
    int taken;
    sigemptyset(&terminate), sigaddset(&terminate, SIGTERM);
    CHECK(!pthread_sigmask(SIG_BLOCK, &terminate, &before) && !sigismember(&before, SIGTERM));
    CHECK(!kill(getpid(), SIGTERM) && !sigwait(&terminate, &taken) && taken == SIGTERM);
    CHECK_EQ(tensor_destroy(cx), TENSOR_OK);
}

TEST(a_driver_leaves_the_floating_point_mode_alone) {
    FOR(strict, 2) {
        CHECK(!fesetround(FE_TOWARDZERO));
        tensor_context *cx = strict ? strict_context("mali,rounds_up=1") : pocl_context();
        tensor_t x = ramp(cx, 757, 0);
        MUST(read_ramp(cx, tensor_add(cx, x, x, x), 757, 0, 2));
        close_strict(cx);
        volatile float tiny = 1e-20f, one = 1;
        CHECK(fegetround() == FE_TOWARDZERO && one + tiny == 1 && one - tiny < 1 && tiny * tiny > 0);
    }
}
