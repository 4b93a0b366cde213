/* Life in a real process: limits on memory and threads, fork, and signals. Each case has a child of its own. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define MIB ((size_t)1 << 20)
enum { N = 192, NOBODY = 65534 };

/* A figure of /proc/self/status. */
static size_t status(const char *name) {
    char line[256];
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file);
    do CHECK(fgets(line, sizeof line, file));
    while (strncmp(line, name, strlen(name)));
    fclose(file);
    return strtoul(line + strlen(name) + 1, NULL, 10);
}

static size_t address_bytes(void) { return status("VmSize") << 10; }
static size_t resident_bytes(void) { return status("VmRSS") << 10; }

static void limit(int resource, size_t most) { CHECK(!setrlimit(resource, &(struct rlimit){most, most})); }

static tensor_context *with_threads(uint32_t threads) {
    tensor_context *cx;
    CHECK(!tensor_init(&(tensor_config){.threads = threads}, &cx));
    return cx;
}

/* A product that is large enough to be shared among threads. */
static void multiply(tensor_context *cx) {
    static float product[N * N];
    tensor_scope_begin(cx);
    tensor_t x = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(N, N), tensor_float(2));
    CHECK_OK(cx, tensor_read(cx, tensor_matmul(cx, TENSOR_NEW, x, x), product, sizeof product));
    for (int i = 0; i < N * N; i++) CHECK_EQ(product[i], 4 * N);
    tensor_scope_end(cx, NULL, 0);
}

static tensor_t filled(tensor_context *cx, size_t size_bytes) {
    return tensor_full(cx, TENSOR_F32, TENSOR_DIMS((ptrdiff_t)size_bytes / 4), tensor_float(1));
}

#define IN_CHILD(...)                                                                                        \
    do {                                                                                                     \
        int outcome_;                                                                                        \
        pid_t child_ = fork();                                                                               \
        if (child_ == 0) {                                                                                   \
            alarm(120); /* ends a hang */                                                                    \
            __VA_ARGS__;                                                                                     \
            _exit(0);                                                                                        \
        }                                                                                                    \
        CHECK(child_ > 0 && waitpid(child_, &outcome_, 0) == child_);                                        \
        CHECK_THAT(outcome_ == 0, "%s ended with wait status %#x", #__VA_ARGS__, outcome_);                  \
    } while (0)

static void a_context_leaves_nothing(void) {
    CHECK(!tensor_destroy(with_threads(16))); /* the C library keeps the stacks */
    const size_t before = address_bytes();
    tensor_context *cx = with_threads(16);
    CHECK_EQ(status("Threads"), 16);
    multiply(cx);
    CHECK(filled(cx, 64 * MIB).id && !tensor_release(cx, filled(cx, 4 * MIB)));
    CHECK(!tensor_destroy(cx));
    CHECK(address_bytes() < before + MIB);
}

/* Address space also bounds what mlockall() makes resident. */
static void sixteen_threads_fit_in_32_mib(void) {
    const size_t before = address_bytes();
    tensor_context *cx = with_threads(16);
    for (int round = 0; round < 20; round++) multiply(cx);
    CHECK_THAT(address_bytes() < before + 32 * MIB, "it took %zu bytes", address_bytes() - before);
}

static void a_refusal_names_the_system_and_loses_nothing(void) {
    limit(RLIMIT_AS, address_bytes() + 64 * MIB);
    tensor_context *cx = with_threads(2);
    tensor_t kept = filled(cx, 20 * MIB);
    CHECK(kept.id && !filled(cx, 64 * MIB).id);
    CHECK_EQ(tensor_error(cx), TENSOR_ERROR_MEMORY);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), "the system refuses 67108864 more bytes");

    /* The same goes for the tables, and what is spare makes way. */
    tensor_scope_begin(cx);
    while (tensor_empty(cx, TENSOR_U8, TENSOR_DIMS(1)).id) {}
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), "the system refuses");
    tensor_scope_end(cx, NULL, 0);
    double last;
    CHECK_OK(cx, tensor_get_flat(cx, kept, -1, &last));
    CHECK(last == 1 && !tensor_release(cx, kept) && filled(cx, 12 * MIB).id);
    multiply(cx);
}

static void tables_grow_to_their_limits(void) {
    enum { MOST = 5000 };
    static tensor_t all[MOST];
    tensor_context *cx;
    CHECK(!tensor_init(&(tensor_config){.limits.tensors = MOST}, &cx));
    for (int i = 0; i < MOST; i++) all[i] = tensor_from(cx, TENSOR_I32, TENSOR_DIMS(1), &i, sizeof i);
    CHECK(!tensor_alias(cx, all[0]).id);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), "raise limits.tensors by 1 or more from 5000");
    tensor_record_begin(cx);
    for (int i = 1; i < 500; i++) tensor_add(cx, all[0], all[0], all[i]);
    CHECK_OK(cx, tensor_replay(cx, tensor_record_end(cx, NULL, 0)));
    for (int i = 0, value; i < MOST; i++) {
        CHECK_OK(cx, tensor_read(cx, all[i], &value, sizeof value));
        CHECK_EQ(value, i ? i : 499 * 500 / 2);
    }
}

static void resident_memory_follows_use(size_t each_bytes) {
    tensor_context *cx = with_threads(2);
    const size_t before = resident_bytes();
    tensor_scope_begin(cx);
    for (size_t total = 0; total < 256 * MIB; total += each_bytes) CHECK(filled(cx, each_bytes).id);
    CHECK(resident_bytes() > before + 250 * MIB);
    tensor_scope_end(cx, NULL, 0);
    CHECK_THAT(resident_bytes() < before + 40 * MIB, "%zu bytes stay", resident_bytes() - before);
}

static void frames(tensor_context *cx, int count, int tensors, size_t each_bytes) {
    for (int frame = 0; frame < count; frame++) {
        tensor_scope_begin(cx);
        for (int i = 0; i < tensors; i++) CHECK(filled(cx, each_bytes).id);
        tensor_scope_end(cx, NULL, 0);
    }
}

static void a_growing_tensor_leaves_little(void) {
    tensor_context *cx = with_threads(1);
    const size_t before = resident_bytes();
    tensor_t x = filled(cx, 4);
    for (size_t size = MIB / 4; size <= 24 * MIB; size += MIB / 4) {
        tensor_t longer = filled(cx, size);
        CHECK(longer.id && !tensor_release(cx, x));
        x = longer;
    }
    CHECK(!tensor_release(cx, x));
    CHECK_THAT(resident_bytes() < before + 56 * MIB, "%zu bytes stay", resident_bytes() - before);
}

static void a_large_loop_keeps_its_memory_until_it_ends(void) {
    tensor_context *cx = with_threads(1);
    const size_t before = resident_bytes();
    frames(cx, 2, 1, 272 * MIB);
    CHECK(resident_bytes() > before + 270 * MIB);
    frames(cx, 66000, 1, 16); /* enough for two reviews of the spares */
    CHECK_THAT(resident_bytes() < before + 24 * MIB, "%zu bytes stay", resident_bytes() - before);
    frames(cx, 1, 10, 6 * MIB); /* the bound has fallen too */
    CHECK_THAT(resident_bytes() < before + 24 * MIB, "%zu bytes stay", resident_bytes() - before);
}

static void spares_in_use_outlast_reviews(void) {
    tensor_context *cx = with_threads(1);
    const size_t before = resident_bytes();
    frames(cx, 1, 2, 24 * MIB);
    for (int frame = 0; frame < 8; frame++) {
        frames(cx, 1, 2, 24 * MIB);
        frames(cx, 10000, 1, 16);
        CHECK(resident_bytes() > before + 46 * MIB);
    }
}

static void under_a_limit_a_loop_leaves_room_for_the_program(int resource) {
    limit(resource, address_bytes() + 128 * MIB);
    frames(with_threads(1), 3, 5, 20 * MIB);
    void *volatile own = malloc(96 * MIB);
    CHECK(own);
}

static void a_frame_loop_takes_no_new_pages(void) {
    tensor_context *cx = with_threads(1);
    struct rusage warm, end;
    for (int frame = 0; frame < 13; frame++) {
        if (frame == 3) getrusage(RUSAGE_SELF, &warm);
        tensor_scope_begin(cx);
        CHECK(tensor_neg(cx, TENSOR_NEW, filled(cx, 24 * MIB)).id);
        for (int i = 0; i < 12; i++) CHECK(filled(cx, MIB).id);
        tensor_scope_end(cx, NULL, 0);
    }
    getrusage(RUSAGE_SELF, &end);
    CHECK_THAT(end.ru_minflt - warm.ru_minflt < 10, "%ld page faults", end.ru_minflt - warm.ru_minflt);
}

/* Leaves gaps that later tensors do not fit, and returns the peak. */
static size_t fragment(const tensor_config *config) {
    tensor_context *cx;
    tensor_counters counters = {0};
    CHECK(!tensor_init(config, &cx));
    for (size_t size = 1000; size < 8 * MIB; size *= 3) {
        tensor_t gap = filled(cx, size);
        CHECK(gap.id && filled(cx, 100).id && !tensor_release(cx, gap));
    }
    multiply(cx);
    CHECK(!tensor_get_counters(cx, &counters) && !tensor_destroy(cx));
    return counters.pool_peak_bytes;
}

static void the_peak_of_a_growing_pool_is_a_size_for_a_fixed_one(void) {
    const size_t peak_bytes = fragment(NULL);
    CHECK_EQ(fragment(&(tensor_config){.pool_bytes = peak_bytes}), peak_bytes);
    CHECK_EQ(fragment(&(tensor_config){.pool = (char *)malloc(peak_bytes + 1) + 1, .pool_bytes = peak_bytes}), peak_bytes);
}

static void opencl_opens_under_a_limit(int argc, char **argv) {
    setenv("POCL_MAX_PTHREAD_COUNT", "2", 1); /* each takes an arena of malloc's */
    limit(RLIMIT_AS, (size_t)1000000 << 10);
    CHECK(!tensor_destroy(check_open(argc, argv)));
}

static void a_child_computes_and_destroys(void) {
    tensor_context *cx = with_threads(3);
    multiply(cx);
    IN_CHILD(CHECK(!tensor_destroy(cx)));
    IN_CHILD(multiply(cx); CHECK_EQ(status("Threads"), 3); IN_CHILD(multiply(cx)); CHECK(!tensor_destroy(cx)));
    IN_CHILD(tensor_context *other = with_threads(3); multiply(other); CHECK(!tensor_destroy(cx));
             multiply(other); CHECK(!tensor_destroy(other)));
    multiply(cx);
    CHECK(!tensor_destroy(cx));
}

static void helpers_take_no_signal(void) {
    tensor_context *cx = with_threads(3);
    multiply(cx);
    sigset_t wanted, before;
    sigemptyset(&wanted);
    const int signals[] = {SIGTERM, SIGINT, SIGUSR1, SIGRTMIN};
    for (int i = 0, taken; i < 4; i++) {
        sigaddset(&wanted, signals[i]);
        CHECK(!sigprocmask(SIG_BLOCK, &wanted, &before) && !sigismember(&before, signals[i]));
        CHECK(!kill(getpid(), signals[i]));
        multiply(cx);
        CHECK(!sigwait(&wanted, &taken) && taken == signals[i]);
    }
}

static void without_threads_the_caller_works_alone(void) {
    if (getuid() == 0) CHECK(!setuid(NOBODY)); /* the limit does not bind root */
    limit(RLIMIT_NPROC, 1);
    tensor_context *cx = with_threads(4);
    CHECK_EQ(status("Threads"), 1);
    multiply(cx);
    CHECK(!tensor_destroy(cx));
}

int main(int argc, char **argv) {
    if (check_on_opencl(argc, argv)) {
        IN_CHILD(opencl_opens_under_a_limit(argc, argv));
        return 0;
    }
    IN_CHILD(sixteen_threads_fit_in_32_mib());
    IN_CHILD(a_context_leaves_nothing());
    IN_CHILD(a_refusal_names_the_system_and_loses_nothing());
    IN_CHILD(tables_grow_to_their_limits());
    IN_CHILD(resident_memory_follows_use(32 * MIB));
    IN_CHILD(resident_memory_follows_use(MIB / 8));
    IN_CHILD(a_growing_tensor_leaves_little());
    IN_CHILD(a_large_loop_keeps_its_memory_until_it_ends());
    IN_CHILD(spares_in_use_outlast_reviews());
    IN_CHILD(under_a_limit_a_loop_leaves_room_for_the_program(RLIMIT_AS));
    IN_CHILD(under_a_limit_a_loop_leaves_room_for_the_program(RLIMIT_DATA));
    IN_CHILD(a_frame_loop_takes_no_new_pages());
    IN_CHILD(the_peak_of_a_growing_pool_is_a_size_for_a_fixed_one());
    IN_CHILD(a_child_computes_and_destroys());
    IN_CHILD(helpers_take_no_signal());
    IN_CHILD(without_threads_the_caller_works_alone());
    return 0;
}
