/* A kernel that does not build, or does not fit, gives way to another. */
#include "common.h"

/* An op on two tensors of these shapes. With constant `b`, a recording may use Winograd's algorithm. */
typedef struct work {
    tensor_t (*op)(tensor_context *cx, tensor_t a, tensor_t b);
    tensor_dims a, b;
} work;

static tensor_t matmul(tensor_context *cx, tensor_t a, tensor_t b) {
    return tensor_matmul(cx, TENSOR_NEW, a, b);
}

/* A product of signed and unsigned levels, each with a zero point. */
static tensor_t quantized_matmul(tensor_context *cx, tensor_t a, tensor_t b) {
    const tensor_quantization levels = {.input = {1, -7}, .second = {1, 90}};
    a = tensor_cast(cx, TENSOR_NEW, tensor_mul(cx, TENSOR_NEW, a, tensor_float(128)), TENSOR_I8);
    b = tensor_cast(cx, TENSOR_NEW, tensor_mul(cx, TENSOR_NEW, b, tensor_float(256)), TENSOR_U8);
    tensor_t sums = tensor_quantized_matmul(cx, TENSOR_NEW, a, b, TENSOR_NONE, TENSOR_NONE, &levels, TENSOR_I32);
    return tensor_cast(cx, TENSOR_NEW, sums, TENSOR_F32);
}

static tensor_t conv2d(tensor_context *cx, tensor_t x, tensor_t weight) {
    const uint32_t groups = tensor_shape(cx, x).at[1] / tensor_shape(cx, weight).at[1];
    return tensor_conv2d(cx, TENSOR_NEW, x, weight, TENSOR_NONE,
                         &(tensor_conv2d_options){.padding = {1, 1}, .groups = groups});
}

static tensor_t sum(tensor_context *cx, tensor_t x, tensor_t unused) {
    (void)unused;
    return tensor_sum(cx, TENSOR_NEW, x, TENSOR_AXES(1));
}

static tensor_t softmax(tensor_context *cx, tensor_t x, tensor_t unused) {
    (void)unused;
    return tensor_softmax(cx, TENSOR_NEW, x, 1);
}

static void check_equal(tensor_context *cx, tensor_t actual, tensor_t expected) {
    const tensor_dims shape = tensor_shape(cx, expected);
    size_t count = 1;
    FOR(axis, shape.rank) count *= shape.at[axis];
    float *values = malloc(2 * count * sizeof *values);
    MUST(tensor_read(cx, actual, values, count * sizeof *values));
    MUST(tensor_read(cx, expected, values + count, count * sizeof *values));
    FOR(i, count) CHECK_NEAR(values[i], values[count + i], 1e-3);
    free(values);
}

enum { EAGER = 1, RECORDED = 2, TUNED = 4, UNMET = 8 };

/* Runs the work twice in each of the `ways`, against the host. Only the first round meets the refusal,
 * and none does if it is UNMET. */
static void check_work(const char *profile, const char *refused, cl_int code, work w, int ways) {
    tensor_context *cx = strict_context(profile);
    const tensor_device device = tensor_current_device(cx);
    MUST(tensor_use(cx, tensor_host(cx)));
    tensor_t a = tensor_uniform(cx, TENSOR_NEW, TENSOR_F32, w.a, -1, 1, tensor_int(1), 0);
    tensor_t b = tensor_uniform(cx, TENSOR_NEW, TENSOR_F32, w.b, -1, 1, tensor_int(2), 0);
    MUST(tensor_set_kind(cx, b, TENSOR_KIND_CONSTANT));
    tensor_t expected = w.op(cx, a, b);
    MUST(tensor_use(cx, device));
    strict_refuse(refused, code);
    FOR(round, 2) {
        const long before = strict_count().refused_builds;
        if (ways & EAGER) check_equal(cx, w.op(cx, a, b), expected);
        if (ways & RECORDED) {
            MUST(tensor_record_begin(cx));
            tensor_t result = w.op(cx, a, b);
            tensor_recording step = tensor_record_end(cx, &result, 1);
            if (ways & TUNED) MUST(tensor_tune(cx, step, 600000, NULL, NULL));
            MUST(tensor_replay(cx, step));
            check_equal(cx, result, expected);
        }
        CHECK_EQ(strict_count().refused_builds > before, refused && !(ways & UNMET) && round == 0);
    }
    close_strict(cx);
}

#define MATMUL ((work){matmul, TENSOR_DIMS(37, 21), TENSOR_DIMS(21, 45)})
#define CONV2D ((work){conv2d, TENSOR_DIMS(1, 3, 9, 7), TENSOR_DIMS(5, 3, 3, 3)})

TEST(the_direct_gemm_serves_when_the_tiled_one_does_not_build) {
    check_work("discrete", "#define TILE_M", CL_BUILD_PROGRAM_FAILURE, MATMUL, EAGER | RECORDED | TUNED);
    check_work("intel", "#define TILE_M", CL_OUT_OF_RESOURCES, CONV2D, EAGER | RECORDED);
}

TEST(the_plain_gemm_serves_when_a_special_kernel_does_not_build) {
    const work matvec = {matmul, TENSOR_DIMS(37, 21), TENSOR_DIMS(21, 1)};
    const work depthwise = {conv2d, TENSOR_DIMS(1, 5, 9, 7), TENSOR_DIMS(5, 1, 3, 3)};
    const work winograd = {conv2d, TENSOR_DIMS(1, 64, 24, 24), TENSOR_DIMS(64, 64, 3, 3)};
    check_work("mali", "KERNEL(matvec)", CL_BUILD_PROGRAM_FAILURE, matvec, EAGER);
    check_work("mali", "KERNEL(order_by_tap)", CL_BUILD_PROGRAM_FAILURE, depthwise, EAGER);
    check_work("mali", "KERNEL(transform)", CL_BUILD_PROGRAM_FAILURE, winograd, RECORDED);
}

/* The driver aborts on a launch that needs too much local memory. */
TEST(kernels_without_local_memory_serve_when_the_others_do_not_fit) {
    const char *profile = "intel,added_local_bytes=65536";
    check_work(profile, NULL, CL_SUCCESS, MATMUL, EAGER);
    check_work(profile, NULL, CL_SUCCESS, (work){sum, TENSOR_DIMS(3, 500), TENSOR_DIMS(1)}, EAGER | RECORDED);
}

/* Each way of having them, and each kernel. */
TEST(reductions_use_subgroups_and_do_without_if_those_do_not_build) {
    const char *profiles[] = {"mali-g610", "intel", "adreno,subgroups=3"};
    const work works[] = {{matmul, TENSOR_DIMS(37, 64), TENSOR_DIMS(64, 1)},
                          {sum, TENSOR_DIMS(3, 500), TENSOR_DIMS(1)},
                          {softmax, TENSOR_DIMS(3, 500), TENSOR_DIMS(1)}};
    FOR(k, COUNT(works)) {
        check_work(profiles[k], "#define SUBGROUPS 1", CL_BUILD_PROGRAM_FAILURE, works[k], RECORDED);
        check_work(profiles[k], "#define SUBGROUPS 0", CL_BUILD_PROGRAM_FAILURE, works[k], EAGER | UNMET);
    }
}

TEST(a_gemm_of_bytes_uses_dot_products_and_does_without_if_those_do_not_build) {
    const work bytes = {quantized_matmul, TENSOR_DIMS(9, 61), TENSOR_DIMS(61, 22)};
    check_work("mali-g610", "#define DOT_PRODUCTS 0", CL_BUILD_PROGRAM_FAILURE, bytes, RECORDED | UNMET);
    check_work("mali,arm_dot=1", "#define DOT_PRODUCTS 0", CL_BUILD_PROGRAM_FAILURE, bytes, EAGER | UNMET);
    check_work("mali-g610", "#define DOT_PRODUCTS 1", CL_BUILD_PROGRAM_FAILURE, bytes, EAGER);
}

TEST(when_nothing_builds_the_error_stands_and_a_later_call_tries_again) {
    tensor_context *cx = strict_context("mali");
    tensor_t x = ramp(cx, 757, 0);
    strict_refuse("kernel", CL_BUILD_PROGRAM_FAILURE);
    REFUSED(tensor_add(cx, x, x, x), TENSOR_ERROR_BUILD, "did not compile");
    strict_heal();
    MUST(read_ramp(cx, tensor_add(cx, x, x, x), 757, 0, 2));
    close_strict(cx);
}
