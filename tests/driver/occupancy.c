/* Launches and kernels suit the device's family, and reductions go through local memory of any kind. */
#include "common.h"

/* Each with the work-items that it holds at once. Mesa reports no dedicated local memory on any GPU. */
static const struct {
    const char *profile;
    long busy_items;
} EDGE_GPUS[] = {
    {"mali-g610", 4 * 1024}, {"adreno", 3 * 2048}, {"adreno,dedicated_local=0", 3 * 2048}, {"intel", 24 * 112}};

typedef tensor_t op(tensor_context *cx, tensor_t a, tensor_t b);

static tensor_t linear(tensor_context *cx, tensor_t x, tensor_t weight) {
    return tensor_matmul(cx, TENSOR_NEW, x, tensor_transpose(cx, weight, 0, 1));
}

static tensor_t rms_norm(tensor_context *cx, tensor_t x, tensor_t weight) {
    return tensor_rms_norm(cx, TENSOR_NEW, x, weight, 1e-5f);
}

static tensor_t row_sums(tensor_context *cx, tensor_t x, tensor_t unused) {
    (void)unused;
    return tensor_sum(cx, TENSOR_NEW, x, TENSOR_AXES(1));
}

static tensor_t attend(tensor_context *cx, tensor_t queries, tensor_t cache) {
    return tensor_attention(cx, TENSOR_NEW, queries, cache, cache, TENSOR_NONE, NULL);
}

static tensor_t operand(tensor_context *cx, tensor_dtype dtype, tensor_dims shape) {
    tensor_t x = tensor_uniform(cx, TENSOR_NEW, TENSOR_F32, shape, -1, 1, tensor_int(1), 0);
    return tensor_cast(cx, TENSOR_NEW, x, dtype);
}

/* What one replay of an op launches; the kernels are neither built nor run. `b` has the type. */
static strict_counts replayed(const char *profile, op *run, tensor_dims a_shape, tensor_dims b_shape,
                              tensor_dtype dtype) {
    char settings[80];
    snprintf(settings, sizeof settings, "%s,dry=1,alone=1", profile);
    tensor_context *cx = strict_context(settings);
    tensor_t a = operand(cx, TENSOR_F32, a_shape), b = operand(cx, dtype, b_shape);
    MUST(tensor_record_begin(cx));
    tensor_t result = run(cx, a, b);
    tensor_recording step = tensor_record_end(cx, &result, 1);
    const strict_counts before = strict_count();
    MUST(tensor_replay(cx, step));
    const strict_counts after = strict_count();
    close_strict(cx);
    return (strict_counts){.launches = after.launches - before.launches,
                           .work_items = after.work_items - before.work_items};
}

static void check_fills(size_t gpu, strict_counts counts) {
    const long busy = EDGE_GPUS[gpu].busy_items;
    CHECK_EQ(counts.launches, 1);
    CHECK_THAT(counts.work_items >= busy && counts.work_items <= 4 * busy, "%ld work-items on %s",
               counts.work_items, EDGE_GPUS[gpu].profile);
}

TEST(a_small_matrix_vector_product_fills_an_edge_gpu) {
    const tensor_dtype types[] = {TENSOR_F32, TENSOR_F16, TENSOR_Q8_0, TENSOR_Q4_0};
    const tensor_dims vector = TENSOR_DIMS(1, 576), matrix = TENSOR_DIMS(576, 576);
    FOR(gpu, COUNT(EDGE_GPUS)) FOR(k, COUNT(types)) {
        check_fills(gpu, replayed(EDGE_GPUS[gpu].profile, linear, vector, matrix, types[k]));
    }
}

TEST(a_few_long_sums_fill_an_edge_gpu) {
    const tensor_dims shape = TENSOR_DIMS(48, 3136);
    FOR(gpu, COUNT(EDGE_GPUS)) {
        check_fills(gpu, replayed(EDGE_GPUS[gpu].profile, row_sums, shape, TENSOR_DIMS(1), TENSOR_F32));
    }
}

TEST(an_rms_norm_is_one_launch_on_an_edge_gpu) {
    const size_t lengths[] = {576, 4096};
    FOR(gpu, COUNT(EDGE_GPUS)) FOR(k, COUNT(lengths)) {
        const tensor_dims x = TENSOR_DIMS(1, lengths[k]), weight = TENSOR_DIMS(lengths[k]);
        const strict_counts counts = replayed(EDGE_GPUS[gpu].profile, rms_norm, x, weight, TENSOR_F32);
        CHECK_EQ(counts.launches, 1);
        CHECK(counts.work_items >= 128);
    }
}

/* Nine heads look at 256 keys. A work-item for each query and part of the keys would be 144 of them. */
TEST(a_lone_tokens_attention_takes_whole_groups_on_an_edge_gpu) {
    const tensor_dims queries = TENSOR_DIMS(1, 9, 1, 64), cache = TENSOR_DIMS(1, 3, 256, 64);
    FOR(gpu, COUNT(EDGE_GPUS)) {
        CHECK(replayed(EDGE_GPUS[gpu].profile, attend, queries, cache, TENSOR_F32).work_items >= 512);
    }
}

TEST(a_sum_of_channels_last_pixels_is_one_launch) {
    const tensor_dims pixels = TENSOR_DIMS(1, 56 * 56, 96);
    CHECK_EQ(replayed("discrete", row_sums, pixels, TENSOR_DIMS(1), TENSOR_F32).launches, 1);
}

/* The largest window whose sums it keeps as floats, and the next. Sums near 2^24 keep their last bit. */
TEST(an_edge_gpus_depthwise_sums_of_bytes_are_exact) {
    for (size_t rows = 16; rows <= 17; rows++) {
        tensor_context *cx = strict_context("mali-g610");
        tensor_t x = tensor_full(cx, TENSOR_U8, TENSOR_DIMS(1, 4, rows, 16), tensor_int(255));
        tensor_t weight = tensor_full(cx, TENSOR_I8, TENSOR_DIMS(4, 1, rows, 16), tensor_int(-128));
        const int64_t sum = -255 * 255 * 16 * (int64_t)rows;
        tensor_t bias = tensor_full(cx, TENSOR_I32, TENSOR_DIMS(4), tensor_int(7 - sum));
        const tensor_quantization levels = {.input = {1, 0}, .second = {1, 127}, .output = {1, 0}};
        MUST(tensor_record_begin(cx));
        tensor_t y = tensor_quantized_conv2d(cx, TENSOR_NEW, x, weight, bias, TENSOR_NONE, &levels,
                                             &(tensor_conv2d_options){.groups = 4}, TENSOR_I8);
        MUST(tensor_replay(cx, tensor_record_end(cx, &y, 1)));
        int8_t results[4];
        MUST(tensor_read(cx, y, results, sizeof results));
        FOR(k, COUNT(results)) CHECK_EQ(results[k], 7);
        close_strict(cx);
    }
}

TEST(only_a_gpu_with_dedicated_local_memory_gets_the_tiled_gemm) {
    const tensor_dims shape = TENSOR_DIMS(256, 256);
    strict_refuse("#define TILE_M", CL_BUILD_PROGRAM_FAILURE);
    replayed("mali-g610", linear, shape, shape, TENSOR_F32);
    CHECK_EQ(strict_count().refused_builds, 0);
    replayed("intel", linear, shape, shape, TENSOR_F32);
    CHECK(strict_count().refused_builds > 0);
}
