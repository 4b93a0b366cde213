// Kernels whose counts can be read from their source.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

// Intel's compiler splits a mad of halves in two, and an Adreno has no fma.
#ifdef cl_intel_subgroups
#define mad fma
#endif

#define PRODUCTS(name, number)                                                             \
    kernel void name(global number##8 *sums, global const number##8 *x, int count) {      \
        const int item = get_global_id(0);                                                 \
        number##8 a = sums[item], b = sums[item + 1];                                      \
        _Pragma("unroll 1") for (int k = item; k < count; k++) {                           \
            a = mad(x[k], b, a);                                                           \
            b = mad(x[k], a, b);                                                           \
        }                                                                                  \
        sums[item] = a + b;                                                                \
    }
PRODUCTS(sixteen_floats, float)
PRODUCTS(sixteen_halves, half)

// The second loop has more arithmetic, but it is the first that sums.
kernel void sum_and_finish(global float16 *out, global const float16 *x, int count, int rows) {
    float16 sum = 0;
    _Pragma("unroll 1") for (int k = get_global_id(0); k < count; k++) sum = mad(x[k], sum, sum);
    _Pragma("unroll 1") for (int row = get_global_id(0); row < rows; row++) {
        const float16 y = x[row];
        out[row] = mad(mad(mad(sum, y, y), y, y), y, y);
    }
}

// Some versions of Mesa's built-in functions do not link.
kernel void sine(global float *x) { *x = sin(*x); }

// No compiler can keep this table in registers.
kernel void private_table(global int *x, int count) {
    int table[1024];
    for (int k = 0; k < count; k++) table[x[k] & 1023] = k;
    x[get_global_id(0)] = table[x[get_global_id(0)] & 1023];
}
