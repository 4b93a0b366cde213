/* GEMMs on an Arm processor, against plain sums: `microkernels SET...`. The arguments are the instruction
 * sets that it has, and any other must be refused. The first gets every case, and the rest one. */
#define _POSIX_C_SOURCE 200112L
#include "../c/check.h"

#define LEN(array) (int)(sizeof(array) / sizeof *(array))

enum { MOST = 1 << 17, COLUMNS = 19 };

/* The inputs' type, and their zero points. Floats are small integers times a power of two. */
typedef struct {
    tensor_dtype dtype;
    int zero_points[2], exponents[2];
} kind;

/* The last two have subnormal factors, and subnormal products. */
static const kind kinds[] = {
    {TENSOR_I8, {0, 0}, {0, 0}},      {TENSOR_U8, {3, 250}, {0, 0}},    {TENSOR_F32, {0, 0}, {0, 0}},
    {TENSOR_F32, {0, 0}, {-140, 40}}, {TENSOR_F32, {0, 0}, {-70, -70}},
};

/* Each input, less its zero point or in its units. */
static int values[2][MOST];
static int sums[MOST];

static tensor_t input(tensor_context *cx, const kind *of, int which, tensor_dims shape) {
    static unsigned char bytes[MOST];
    static float floats[MOST];
    int count = 1;
    for (int axis = 0; axis < (int)shape.rank; axis++) count *= (int)shape.at[axis];
    CHECK(count <= MOST);
    for (int i = 0; i < count; i++) {
        int level = rand() % 256 - (of->dtype == TENSOR_U8 ? 0 : 128);
        if (of->dtype == TENSOR_F32) level /= 8;
        values[which][i] = level - of->zero_points[which];
        bytes[i] = (unsigned char)level;
        floats[i] = ldexpf((float)level, of->exponents[which]);
    }
    return of->dtype == TENSOR_F32 ? tensor_from(cx, of->dtype, shape, floats, count * sizeof(float))
                                   : tensor_from(cx, of->dtype, shape, bytes, count);
}

static tensor_quantization quantization(const kind *of) {
    return (tensor_quantization){.input = {1, of->zero_points[0]}, .second = {1, of->zero_points[1]}};
}

static void check_sums(tensor_context *cx, const kind *of, tensor_t result, int rows, int k) {
    static union {
        int32_t integer;
        float real;
    } got[MOST];
    CHECK_OK(cx, tensor_read(cx, result, got, rows * COLUMNS * sizeof *got));
    for (int i = 0; i < rows * COLUMNS; i++) {
        double sum = got[i].integer;
        if (of->dtype == TENSOR_F32) sum = ldexp(got[i].real, -of->exponents[0] - of->exponents[1]);
        CHECK_THAT(sum == sums[i], "kind %d, %d rows, k of %d: sum %d is %g, not %d", (int)(of - kinds), rows,
                   k, i, sum, sums[i]);
    }
}

static void check_matmul(tensor_context *cx, const kind *of, int rows, int k) {
    tensor_t a = input(cx, of, 0, TENSOR_DIMS(rows, k)), b = input(cx, of, 1, TENSOR_DIMS(k, COLUMNS));
    tensor_quantization levels = quantization(of);
    for (int i = 0; i < rows * COLUMNS; i++) {
        sums[i] = 0;
        for (int j = 0; j < k; j++) {
            sums[i] += values[0][i / COLUMNS * k + j] * values[1][j * COLUMNS + i % COLUMNS];
        }
    }
    tensor_t result = of->dtype == TENSOR_F32
                          ? tensor_matmul(cx, TENSOR_NEW, a, b)
                          : tensor_quantized_matmul(cx, TENSOR_NEW, a, b, TENSOR_NONE, TENSOR_NONE, &levels,
                                                    TENSOR_I32);
    check_sums(cx, of, result, rows, k);
}

/* A row of pixels, with three taps and a pixel of padding at each end. */
static void check_convolution(tensor_context *cx, const kind *of, int pixels, int channels) {
    tensor_t x = input(cx, of, 0, TENSOR_DIMS(1, channels, 1, pixels));
    tensor_t weight = input(cx, of, 1, TENSOR_DIMS(COLUMNS, channels, 1, 3));
    tensor_quantization levels = quantization(of);
    tensor_conv2d_options options = {.padding = {0, 1}};
    for (int i = 0; i < COLUMNS * pixels; i++) {
        sums[i] = 0;
        for (int j = 0; j < channels * 3; j++) {
            int pixel = i % pixels + j % 3 - 1;
            if (pixel < 0 || pixel == pixels) continue;
            sums[i] += values[0][j / 3 * pixels + pixel] * values[1][i / pixels * channels * 3 + j];
        }
    }
    tensor_t result = of->dtype == TENSOR_F32
                          ? tensor_conv2d(cx, TENSOR_NEW, x, weight, TENSOR_NONE, &options)
                          : tensor_quantized_conv2d(cx, TENSOR_NEW, x, weight, TENSOR_NONE, TENSOR_NONE,
                                                    &levels, &options, TENSOR_I32);
    check_sums(cx, of, result, pixels, channels);
}

/* Every count of rows, with each way for the loop over K to end; and a K of several blocks. */
static void check_all(tensor_context *cx) {
    static const int ks[] = {2, 3, 8, 9, 17, 32, 77};
    for (const kind *of = kinds; of < kinds + LEN(kinds); of++) {
        tensor_scope_begin(cx);
        for (int rows = 1; rows <= 7; rows++) {
            for (int i = 0; i < LEN(ks); i++) {
                check_matmul(cx, of, rows, ks[i]);
                check_convolution(cx, of, rows, ks[i]);
            }
        }
        check_matmul(cx, of, 5, 2100);
        check_convolution(cx, of, 5, 450);
        tensor_scope_end(cx, NULL, 0);
    }
}

int main(int argc, char **argv) {
    /* The empty name leaves the choice to the library. */
    static const char *const sets[] = {"", "neon-i8mm", "neon-dotprod", "neon", "portable"};
    CHECK(argc > 1);
    for (int set = 0; set < LEN(sets); set++) {
        int has = set == 0;
        for (int i = 1; i < argc; i++) has |= !strcmp(argv[i], sets[set]);
        tensor_context *cx;
        CHECK(!setenv("TENSOR_INSTRUCTION_SET", sets[set], 1));
        CHECK_EQ(tensor_init(&(tensor_config){.threads = 1}, &cx), has ? TENSOR_OK : TENSOR_ERROR_ARGUMENT);
        if (!has) continue;
        check_matmul(cx, &kinds[0], 7, 77);
        if (!strcmp(argv[1], sets[set])) check_all(cx);
        CHECK(!tensor_destroy(cx));
    }
}
