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

// Some versions of Mesa's built-in functions do not link.
kernel void sine(global float *x) { *x = sin(*x); }

// No compiler can keep this table in registers.
kernel void private_table(global int *x, int count) {
    int table[1024];
    for (int k = 0; k < count; k++) table[x[k] & 1023] = k;
    x[get_global_id(0)] = table[x[get_global_id(0)] & 1023];
}
