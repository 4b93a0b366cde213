/* The host's ops on a parallel-for of the program's own. */
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"

enum { WORKERS = 3, N = 256 };

typedef struct {
    tensor_task task;
    const void *job;
    size_t tasks;
    uint32_t worker;
} share;

static atomic_size_t tasks_run;

static void *work(void *argument) {
    const share *own = argument;
    for (size_t index = own->worker; index < own->tasks; index += WORKERS, tasks_run++)
        own->task(own->job, index, own->worker);
    return NULL;
}

static void parallel_for(void *user, size_t tasks, tensor_task task, const void *job) {
    pthread_t threads[WORKERS];
    share shares[WORKERS];
    CHECK(user == &tasks_run);
    task(job, tasks, 0), task(job, 0, WORKERS); /* out of range, so ignored */
    for (uint32_t worker = 0; worker < WORKERS; worker++) {
        shares[worker] = (share){task, job, tasks, worker};
        CHECK(!pthread_create(&threads[worker], NULL, work, &shares[worker]));
    }
    for (int worker = 0; worker < WORKERS; worker++) CHECK(!pthread_join(threads[worker], NULL));
}

static float a[N][N], square[N][N];

static void check_square(tensor_context *cx) {
    tensor_t x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(N, N), a, sizeof a);
    CHECK_OK(cx, tensor_read(cx, tensor_matmul(cx, TENSOR_NEW, x, x), square, sizeof square));
    for (int i = 0; i < N; i++)
        for (int j = i % 7; j < N; j += 7) {
            float sum = 0;
            for (int k = 0; k < N; k++) sum += a[i][k] * a[k][j];
            CHECK_NEAR(square[i][j], sum, 0);
        }
}

int main(int argc, char **argv) {
    tensor_context *cx = check_open(argc, argv);
    tensor_use(cx, tensor_host(cx));
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) a[i][j] = (float)((i * i + 3 * j) % 9 - 4);

    CHECK_EQ(tensor_set_parallel(cx, 0, parallel_for, NULL), TENSOR_ERROR_ARGUMENT);
    CHECK_OK(cx, tensor_set_parallel(cx, WORKERS, parallel_for, &tasks_run));
    check_square(cx);
    CHECK(tasks_run >= WORKERS);

    tensor_t x = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(4));
    tensor_record_begin(cx);
    tensor_relu(cx, x, x);
    tensor_recording recording = tensor_record_end(cx, NULL, 0);
    CHECK_EQ(tensor_set_parallel(cx, 0, NULL, NULL), TENSOR_ERROR_STATE);
    tensor_release_recording(cx, recording);

    tasks_run = 0;
    CHECK_OK(cx, tensor_set_parallel(cx, 0, NULL, NULL));
    check_square(cx);
    CHECK_EQ(tasks_run, 0);
    return tensor_destroy(cx);
}
