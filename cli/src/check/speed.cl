// Eight independent chains of multiply-adds on vectors of NUMBER. With ones for inputs, each counts its STEPS.
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

#define EACH(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7)
#define START(k) VECTOR x##k = LOAD(0, ones) * (NUMBER)k;
#define STEP(k) x##k = MULTIPLY_ADD(x##k, factor, term);
#define IS_RIGHT(k) && all(x##k == (NUMBER)(STEPS + k))

kernel void multiply_add(global int *is_right, global const NUMBER *ones) {
    const size_t item = get_global_id(0);
    const VECTOR factor = LOAD(item & 1, ones), term = LOAD(~item & 1, ones);
    EACH(START)
    for (int step = 0; step < STEPS; step += 8) {
        EACH(STEP) EACH(STEP) EACH(STEP) EACH(STEP) EACH(STEP) EACH(STEP) EACH(STEP) EACH(STEP)
    }
    is_right[item] = 1 EACH(IS_RIGHT);
}
