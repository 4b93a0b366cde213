// The plainest kernels that reach a device's limits. FLOATS is a float or a vector of them.

kernel void add(global FLOATS *sum, global const FLOATS *a, global const FLOATS *b) {
    size_t i = get_global_id(0);
    sum[i] = a[i] + b[i];
}

#define EACH(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11)
#define START(k) FLOATS x##k = a[i] + (float)k;
#define STEP(k) x##k = fma(x##k, factor, factor);
#define TOTAL(k) +x##k

// 12 independent chains of 2048 multiply-adds. With factors below 1, each ends at b / (1 - b).
kernel void multiply_add(global FLOATS *total, global const FLOATS *a, global const FLOATS *b) {
    size_t i = get_global_id(0);
    FLOATS factor = b[i];
    EACH(START)
    for (int turn = 0; turn < 256; turn++) {
        EACH(STEP) EACH(STEP) EACH(STEP) EACH(STEP) EACH(STEP) EACH(STEP) EACH(STEP) EACH(STEP)
    }
    total[i] = EACH(TOTAL);
}
