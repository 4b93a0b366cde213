/* No call on the host takes more stack than the header says: each kernel, eager and recorded, by painting.
 * With STACK_REPORT set, it prints each figure. */
#define _GNU_SOURCE
#include <pthread.h>

#include "check.h"

/* The figure is for an optimised build. One with debug assertions has larger frames. */
#ifndef DEBUG_BYTES
#define DEBUG_BYTES 0
#endif

enum { STATED_BYTES = (58 << 10) + DEBUG_BYTES, PAINT = 0xa5 };
static _Alignas(4096) unsigned char stack[1 << 20];
static tensor_context *cx;

#define NEW cx, TENSOR_NEW
#define TYPED(dtype, ...) constant(dtype, TENSOR_DIMS(__VA_ARGS__))
#define F32(...) TYPED(TENSOR_F32, __VA_ARGS__)
#define INDICES(...) TYPED(TENSOR_I32, __VA_ARGS__)
#define TURNED(x) tensor_transpose(cx, x, -1, -2)
#define CONV(x, weight, ...) tensor_conv2d(NEW, x, weight, TENSOR_NONE, &(tensor_conv2d_options){__VA_ARGS__})
/* In a recording the ops around a kernel fuse with it, and a temporary image is channels-last. */
#define INPUT(...) tensor_abs(NEW, variable(TENSOR_DIMS(__VA_ARGS__)))
#define HALVES(...) tensor_cast(NEW, INPUT(__VA_ARGS__), TENSOR_F16)
#define EVERY_OTHER(rows, cols) tensor_slice(cx, TYPED(TENSOR_F16, rows, 2 * (cols)), 1, 0, 2 * (cols), 2)
#define LEVELS(...) tensor_cast(NEW, INPUT(__VA_ARGS__), TENSOR_I8)
#define BYTES TENSOR_NONE, TENSOR_NONE, NULL, TENSOR_I8
#define PHOTO tensor_permute(cx, tensor_cast(NEW, INPUT(60, 60, 3), TENSOR_U8), TENSOR_DIMS(2, 0, 1))
#define FRAME(y) tensor_permute(cx, tensor_nv12_to_rgb(NEW, y, TYPED(TENSOR_U8, 99, 99, 2), 0), TENSOR_DIMS(2, 0, 1))
#define LUMA tensor_cast(NEW, INPUT(198, 198), TENSOR_U8)
#define SHRUNK(x) tensor_resize2d(NEW, x, 80, 90, TENSOR_BILINEAR)
#define BOXED(x) tensor_pad(NEW, x, TENSOR_DIMS(0, 5, 1), TENSOR_DIMS(0, 5, 1), TENSOR_PAD_CONSTANT, tensor_int(9))
#define REAL(x) tensor_cast(NEW, x, TENSOR_F32)
#define IMAGE(channels) CONV(INPUT(1, 3, 24, 24), F32(channels, 3, 3, 3), .padding = {1, 1})

static tensor_t constant(tensor_dtype dtype, tensor_dims shape) {
    static float zeros[1 << 20];
    tensor_t x = tensor_wrap(cx, zeros, sizeof zeros, &(tensor_layout){.dtype = dtype, .shape = shape}, NULL);
    CHECK_OK(cx, tensor_set_kind(cx, x, TENSOR_KIND_CONSTANT));
    return x;
}

/* A tensor that a recording cannot fold. */
static tensor_t variable(tensor_dims shape) {
    static float zeros[1 << 20];
    return tensor_wrap(cx, zeros, sizeof zeros, &(tensor_layout){.dtype = TENSOR_F32, .shape = shape}, NULL);
}

#define CASES(X)                                                                                             \
    X(map, tensor_pow(NEW, tensor_sin(NEW, INPUT(300, 300)), TURNED(INPUT(300, 300))))                       \
    X(chain, tensor_add(NEW, INPUT(300, 300), F32(300)))                                                     \
    X(normal, tensor_normal(NEW, TENSOR_F32, TENSOR_DIMS(300, 300), 0, 1, tensor_int(1), 0))                 \
    X(convert, tensor_cast(NEW, tensor_cast(NEW, INPUT(256, 256), TENSOR_Q4_0), TENSOR_F32))                 \
    X(wide, tensor_cast(NEW, tensor_cast(NEW, INPUT(256, 256), TENSOR_F64), TENSOR_F16))                     \
    X(sum_all, tensor_sum(NEW, tensor_exp(NEW, INPUT(400, 400)), TENSOR_ALL_AXES))                           \
    X(sum_down, tensor_mean(NEW, INPUT(300, 300), TENSOR_AXES(0)))                                           \
    X(variance_all, tensor_variance(NEW, INPUT(2, 90000), TENSOR_AXES(1), 1))                                \
    X(variance_across, tensor_variance(NEW, INPUT(300, 300), TENSOR_AXES(1), 1))                             \
    X(argmax, tensor_argmax(NEW, INPUT(400, 400), TENSOR_ALL_AXES))                                          \
    X(softmax, tensor_softmax(NEW, INPUT(100, 1000), 1))                                                     \
    X(log_softmax, tensor_log_softmax(NEW, INPUT(9000, 8), 0))                                               \
    X(layer_norm, tensor_layer_norm(NEW, INPUT(100, 1000), F32(1000), F32(1000), 1e-5f))                     \
    X(rms_norm, tensor_rms_norm(NEW, INPUT(8, 9000), F32(9000), 1e-5f))                                      \
    X(cumsum, tensor_cumsum(NEW, INPUT(8, 9000), 1))                                                         \
    X(batch_norm, tensor_batch_norm(NEW, IMAGE(16), F32(16), F32(16), F32(16), F32(16), 1e-5f))              \
    X(top_k, tensor_top_k(NEW, INPUT(8, 9000), 100, 1, TENSOR_LARGEST))                                      \
    X(sort, tensor_sort(NEW, INPUT(2, 9000), 1, TENSOR_ASCENDING))                                           \
    X(short_sort, tensor_sort(NEW, INPUT(900, 200), 1, TENSOR_ASCENDING))                                    \
    X(shared_sort, tensor_argsort(NEW, INPUT(1 << 17), 0, TENSOR_ASCENDING))                                 \
    X(suppression, tensor_non_max_suppression(NEW, F32(900, 4), INPUT(40, 900), TENSOR_NONE, 9, 0, -1, 0,    \
                                              TENSOR_NONE))                                                  \
    X(matvec, tensor_matmul(NEW, INPUT(2, 600), F32(600, 600)))                                              \
    X(matvec_q4, tensor_matmul(NEW, INPUT(1, 512), TURNED(TYPED(TENSOR_Q4_0, 512, 512))))                    \
    X(folded_matvec, tensor_add(NEW, tensor_matmul(NEW, F32(2, 600), F32(600, 600)), INPUT(2, 600)))         \
    X(folded_norm, tensor_add(NEW, tensor_rms_norm(NEW, F32(8, 9000), F32(9000), 1), INPUT(8, 9000)))        \
    X(frames, tensor_power_spectrum(NEW, INPUT(200, 400), 400))                                              \
    X(long_row, tensor_irfft(NEW, INPUT(4097, 2), 8192))                                                     \
    X(matmul, tensor_matmul(NEW, INPUT(100, 100), F32(100, 100)))                                            \
    X(matmul_i8, tensor_matmul(NEW, TYPED(TENSOR_I8, 50, 50), tensor_cast(NEW, INPUT(50, 50), TENSOR_I8)))   \
    X(attention, tensor_attention(NEW, INPUT(4, 64, 32), F32(2, 64, 32), F32(2, 64, 32), F32(64), NULL))     \
    X(decoding, tensor_attention(NEW, INPUT(4, 1, 64), F32(2, 600, 64), F32(2, 600, 64), F32(600), NULL))    \
    X(conv, CONV(IMAGE(16), F32(32, 16, 5, 5), .stride = {2, 2}))                                            \
    X(winograd, CONV(IMAGE(64), F32(64, 64, 3, 3), .padding = {1, 1}))                                       \
    X(depthwise, CONV(IMAGE(32), F32(32, 1, 3, 3), .padding = {1, 1}, .groups = 32))                         \
    X(planar_depthwise, CONV(variable(TENSOR_DIMS(1, 8, 64, 64)), F32(8, 1, 5, 5), .groups = 8))             \
    X(max_pool, tensor_max_pool2d(NEW, IMAGE(32), 3, 3, NULL))                                               \
    X(average_pool, tensor_average_pool2d(NEW, IMAGE(32), 2, 2, NULL))                                       \
    X(gather, tensor_gather(NEW, INPUT(300, 300), INDICES(200), 0))                                          \
    X(scatter, tensor_scatter(cx, INPUT(300, 300), INDICES(200), INPUT(200, 300), 0))                        \
    X(pad, tensor_pad(NEW, INPUT(300, 300), TENSOR_DIMS(1, 1), TENSOR_DIMS(1, 1), TENSOR_PAD_EDGE, TENSOR_NONE)) \
    X(concatenate, tensor_concatenate(NEW, (tensor_t[]){INPUT(300, 300), F32(300, 300)}, 2, 1))              \
    X(levels_matmul, REAL(tensor_quantized_matmul(NEW, LEVELS(70, 90), TYPED(TENSOR_I8, 90, 80), BYTES)))    \
    X(short_matmul, tensor_matmul(NEW, INPUT(4096, 3), F32(3, 3)))                                           \
    X(short_levels, REAL(tensor_quantized_matmul(NEW, LEVELS(4096, 16), TYPED(TENSOR_I8, 16, 4), BYTES)))    \
    X(transposed, tensor_conv_transpose2d(NEW, IMAGE(16), F32(16, 4, 3, 3), TENSOR_NONE, NULL))              \
    X(few_filters, CONV(HALVES(1, 3, 40, 40), TYPED(TENSOR_F16, 2, 3, 3, 3), .padding = {1, 1}))             \
    X(byte_resize, REAL(tensor_resize2d(NEW, PHOTO, 100, 100, TENSOR_BILINEAR)))                             \
    X(byte_nearest, REAL(tensor_resize2d(NEW, PHOTO, 100, 100, TENSOR_NEAREST)))                             \
    X(levels_sum, REAL(tensor_quantized_add(NEW, LEVELS(70, 90), TYPED(TENSOR_I8, 90), NULL)))               \
    X(resize, tensor_resize2d(NEW, IMAGE(3), 100, 100, TENSOR_BILINEAR))                                     \
    X(thin_softmax, tensor_softmax(NEW, TURNED(HALVES(3, 200)), 0))                                          \
    X(thin_norm, tensor_rms_norm(NEW, TURNED(TYPED(TENSOR_F16, 3, 900)), TYPED(TENSOR_F16, 900, 1), 1))      \
    X(thin_fold, tensor_add(NEW, tensor_cumsum(NEW, EVERY_OTHER(200, 3), 0), HALVES(200, 3)))                \
    X(thin_sum, tensor_sum(NEW, tensor_mul(NEW, HALVES(300, 3), HALVES(300, 1)), TENSOR_AXES(0)))            \
    X(thin_resize, tensor_resize2d(NEW, HALVES(3, 40, 20), 200, 3, TENSOR_BILINEAR))                         \
    X(letterbox, BOXED(SHRUNK(FRAME(LUMA))))                                                                 \
    X(interleaved_letterbox, tensor_permute(cx, BOXED(SHRUNK(FRAME(LUMA))), TENSOR_DIMS(1, 2, 0)))           \
    X(folded_photo, tensor_add(NEW, REAL(SHRUNK(FRAME(TYPED(TENSOR_U8, 198, 198)))), INPUT(90)))             \
    X(warp, tensor_warp(NEW, PHOTO, F32(2, 3), 100, 100, NULL))                                              \
    X(thin_warp, tensor_warp(NEW, HALVES(3, 40, 20), F32(3, 3), 200, 3, NULL))                               \
    X(frame_warp, tensor_warp(NEW, FRAME(LUMA), F32(2, 3), 90, 90, NULL))                                    \
    X(roi_align, tensor_roi_align(NEW, IMAGE(32), F32(9, 4), TENSOR_NONE, 7, 7, NULL))                       \
    X(camera, tensor_nv12_to_rgb(NEW, TYPED(TENSOR_U8, 200, 200), TYPED(TENSOR_U8, 100, 100, 2), TENSOR_BT601))

#define DEFINE(name, call)                                                                                   \
    static tensor_t case_##name(void) { return call; }
CASES(DEFINE)

static const struct {
    const char *name;
    tensor_t (*make)(void);
} cases[] = {
#define LIST(name, call) {#name, case_##name},
    CASES(LIST)};

static size_t current;
static bool recording, epilogue;
static unsigned char *top;

static void *run(void *unused) {
    static char text[1024];
    size_t length;
    top = __builtin_frame_address(0);
    tensor_scope_begin(cx);
    if (recording) tensor_record_begin(cx);
    tensor_t y = tensor_cast(NEW, cases[current].make(), TENSOR_F32);
    y = tensor_relu(NEW, tensor_mul(NEW, y, tensor_float(2)));
    if (epilogue) y = tensor_cast(NEW, tensor_gelu(NEW, y), TENSOR_F16);
    if (recording) {
        tensor_recording step = tensor_record_end(cx, &y, 1);
        CHECK_OK(cx, tensor_replay(cx, step) || tensor_release_recording(cx, step));
    }
    CHECK_OK(cx, tensor_format(cx, y, text, sizeof text, &length));
    tensor_scope_end(cx, NULL, 0);
    return unused;
}

/* The calling thread takes every task, which is its deepest case. */
static void in_turn(void *user, size_t tasks, tensor_task task, const void *job) {
    for (size_t index = 0; index < tasks; index++) task(job, index, (uint32_t)(index % 2));
    (void)user;
}

int main(int argc, char **argv) {
    cx = check_open(argc, argv);
    tensor_use(cx, tensor_host(cx)); /* a driver's needs are its own */
    CHECK_OK(cx, tensor_set_parallel(cx, 2, in_turn, NULL));
    pthread_attr_t attributes;
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstack(&attributes, stack, sizeof stack));
    for (current = 0; current < sizeof cases / sizeof *cases; current++) {
        memset(stack, PAINT, sizeof stack);
        for (int way = 0; way < 3; way++) {
            pthread_t thread;
            recording = way > 0, epilogue = way > 1;
            CHECK(!pthread_create(&thread, &attributes, run, NULL) && !pthread_join(thread, NULL));
        }
        const unsigned char *lowest = stack;
        while (*lowest == PAINT) lowest++;
        if (getenv("STACK_REPORT")) printf("%-20s %td\n", cases[current].name, top - lowest);
        else CHECK_THAT(top - lowest <= STATED_BYTES, "%s takes %td bytes", cases[current].name, top - lowest);
    }
    return tensor_destroy(cx);
}
