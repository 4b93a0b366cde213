/* The instructions and the stack of Fourier transforms, in the pool that the header states for them. */
#include "test.h"

enum { MOST = 512 };

/* The destination is wrapped, as a microphone's buffer is, so the pool holds only what the op takes. */
static float samples[MOST], window[MOST], results[MOST + 2];

static void open_for(size_t length, size_t commands) {
    static uint8_t tables[TENSOR_TABLE_BYTES(8, 8, 4, 1)], pool[16 << 10];
    /* Recording takes a little more, while it ends. */
    size_t pool_bytes = commands ? sizeof pool : TENSOR_OP_POOL_BYTES + TENSOR_FFT_POOL_BYTES(length);
    tensor_config config = {.tables = tables, .table_bytes = sizeof tables, .pool = pool, .pool_bytes = pool_bytes,
                            .limits = {.tensors = 8, .commands = (uint32_t)commands, .devices = 1}};
    CHECK(pool_bytes <= sizeof pool && !tensor_init(&config, &cx));
}

static tensor_t wrap(float *values, tensor_dims shape, size_t size_bytes) {
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = shape};
    return tensor_wrap(cx, values, size_bytes, &layout, NULL);
}

/* exp(-2 pi i k / length), by Taylor's series in doubles. */
static void root(int k, int length, double *re, double *im) {
    double angle = -6.283185307179586 * k / length, term = 1;
    *re = *im = 0;
    for (int n = 0; n < 40; term *= angle / ++n) *(n % 2 ? im : re) += n % 4 < 2 ? term : -term;
}

/* Holds the results against the transform's definition. */
static void check_power(int length, bool has_window) {
    static double cosines[MOST], sines[MOST];
    for (int k = 0; k < length; k++) root(k, length, &cosines[k], &sines[k]);
    for (int k = 0; k <= length / 2; k++) {
        double re = 0, im = 0;
        for (int t = 0; t < length; t++) {
            double sample = has_window ? samples[t] * window[t] : samples[t];
            re += sample * cosines[k * t % length], im += sample * sines[k * t % length];
        }
        double error = results[k] - (re * re + im * im);
        CHECK(error < 2e-6 * length && error > -2e-6 * length);
        results[k] = -1;
    }
}

/* Counts the second run, since the first takes the scratch memory. */
#define COUNT(what, ...)                                                                                     \
    do {                                                                                                     \
        CALL(__VA_ARGS__);                                                                                   \
        uint32_t start = (uint32_t)board_instructions();                                                     \
        __VA_ARGS__;                                                                                         \
        report(what, (uint32_t)board_instructions() - start);                                                \
    } while (0)

static void measure(int length, const char *eager, const char *replayed) {
    for (size_t commands = 0; commands <= 4; commands += 4) {
        open_for((size_t)length, commands);
        tensor_t x = wrap(samples, TENSOR_DIMS(length), sizeof samples);
        tensor_t power = wrap(results, TENSOR_DIMS(length / 2 + 1), sizeof results);
        if (commands) {
            tensor_t factors = wrap(window, TENSOR_DIMS(length), sizeof window);
            tensor_record_begin(cx);
            tensor_power_spectrum(cx, power, tensor_mul(cx, TENSOR_NEW, x, factors), (size_t)length);
            tensor_recording step = tensor_record_end(cx, NULL, 0);
            COUNT(replayed, tensor_replay(cx, step));
        } else {
            COUNT(eager, tensor_power_spectrum(cx, power, x, (size_t)length));
        }
        check_power(length, commands);
        CHECK(!tensor_destroy(cx));
    }
}

int main(void) {
    uint32_t state = 1;
    for (int t = 0; t < MOST; t++) {
        state = state * 1664525 + 1013904223;
        samples[t] = (float)(int32_t)state / 2147483648.0f, window[t] = (float)(t % 100) / 100;
    }
    measure(512, "power-512", "windowed-512");
    measure(400, "power-400", "windowed-400");
    measure(77, "power-77", "windowed-77");

    open_context();
    tensor_t filters;
    CALL(filters = tensor_mel_filters(cx, TENSOR_MEL_HTK, 1, 8, 4200, 0, 2100));
    /* 700 Hz is halfway to 2,100 Hz in mels, so it is the peak. The bins are 525 Hz apart. */
    static const float weights[] = {0, 0.75f, 0.75f, 0.375f, 0};
    CHECK(!tensor_read(cx, filters, results, sizeof weights));
    for (int k = 0; k < 5; k++) CHECK(results[k] == weights[k]);
    return 0;
}
