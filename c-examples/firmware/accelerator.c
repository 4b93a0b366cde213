#include "accelerator.h"

#include "board/board.h"

enum { PAGE_BYTES = 128, PAGES = 80, QUEUE_JOBS = 4 };

/* Memory, in pages. A buffer is the address of its first page. */

static _Alignas(16) uint8_t memory[PAGES][PAGE_BYTES];
static uint8_t buffer_pages[PAGES]; /* at the first page of each buffer */

static void *allocate(void *user, size_t size_bytes) {
    (void)user;
    size_t wanted = (size_bytes - 1) / PAGE_BYTES + 1, first = 0, page = 0;
    while (page < PAGES) {
        if (buffer_pages[page]) {
            first = page += buffer_pages[page];
        } else if (++page - first == wanted) {
            buffer_pages[first] = (uint8_t)wanted;
            return memory[first];
        }
    }
    return NULL;
}

static void free_buffer(void *user, void *buffer) {
    (void)user;
    buffer_pages[((uint8_t *)buffer - (uint8_t *)memory) / PAGE_BYTES] = 0;
}

/* The queue. On a real device, pushing a job writes a descriptor, and an interrupt counts it done. */

typedef struct {
    float *first;
    ptrdiff_t rows, columns, row_stride, column_stride;
} matrix;

typedef struct {
    bool is_product;
    union {
        struct { void *to; const void *from; size_t size_bytes; } copy;
        matrix product[3];
    };
} job;

static job queue[QUEUE_JOBS];
static uint64_t jobs_pushed, jobs_done;

static float *at(const matrix *m, ptrdiff_t row, ptrdiff_t column) {
    return m->first + row * m->row_stride + column * m->column_stride;
}

static void multiply(const matrix *out, const matrix *a, const matrix *b) {
    for (ptrdiff_t i = 0; i < out->rows; i++)
        for (ptrdiff_t j = 0; j < out->columns; j++) {
            float sum = 0;
            for (ptrdiff_t k = 0; k < a->columns; k++) sum += *at(a, i, k) * *at(b, k, j);
            *at(out, i, j) = sum;
        }
}

static tensor_status wait(void *user, uint64_t count, uint64_t timeout_ns) {
    (void)user, (void)timeout_ns;
    for (; jobs_done < count; jobs_done++) {
        const job *next = &queue[jobs_done % QUEUE_JOBS];
        if (next->is_product) multiply(&next->product[0], &next->product[1], &next->product[2]);
        else memcpy(next->copy.to, next->copy.from, next->copy.size_bytes);
    }
    return TENSOR_OK;
}

static tensor_status push(const job *next) {
    if (jobs_pushed - jobs_done == QUEUE_JOBS) wait(NULL, jobs_done + 1, TENSOR_FOREVER);
    queue[jobs_pushed++ % QUEUE_JOBS] = *next;
    return TENSOR_OK;
}

static tensor_status upload(void *user, void *buffer, size_t offset_bytes, const void *from, size_t size_bytes) {
    (void)user;
    return push(&(job){.copy = {(uint8_t *)buffer + offset_bytes, from, size_bytes}});
}

static tensor_status download(void *user, void *buffer, size_t offset_bytes, void *to, size_t size_bytes) {
    (void)user;
    return push(&(job){.copy = {to, (uint8_t *)buffer + offset_bytes, size_bytes}});
}

/* Commands. One step means that nothing is fused in; the library runs a bias or a ReLU on the host. */

static bool supports(void *user, const tensor_command *command) {
    (void)user;
    tensor_command_info info = {0};
    tensor_operand operand = {0};
    if (tensor_command_describe(command, &info) || info.kind != TENSOR_COMMAND_MATMUL || info.steps != 1) return false;
    for (uint32_t i = 0; i < 3; i++)
        if (tensor_command_operand(command, i, &operand) || operand.dtype != TENSOR_F32 || operand.shape.rank != 2)
            return false;
    return true;
}

static tensor_status run(void *user, const tensor_command *command, void *const *buffers) {
    (void)user;
    job next = {.is_product = true};
    tensor_operand x = {0};
    for (uint32_t i = 0; i < 3; i++) {
        tensor_command_operand(command, i, &x);
        float *first = (float *)((uint8_t *)buffers[i] + x.offset_bytes);
        next.product[i] = (matrix){first, x.shape.at[0], x.shape.at[1], x.strides.at[0], x.strides.at[1]};
    }
    return push(&next);
}

const tensor_backend accelerator = {
    .name = "accelerator",
    .allocate = allocate,
    .free = free_buffer,
    .upload = upload,
    .download = download,
    .wait = wait,
    .supports = supports,
    .run = run,
};
