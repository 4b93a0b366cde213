// The vector of a GEMV that computes its RMS norm too. Each work-group makes all of it once, in local
// memory. Without a work-group reduction, each work-item does, in its own memory.
//
//   STAGED_LEN  room for the vector, whose length K is whole vectors; 0 for a plain GEMV
//   EPSILON     the bits of the norm's

#if STAGED_LEN
#if GROUP_REDUCES
#define STAGING __local
#define STAGER PLACE_IN_GROUP
#define STAGERS GROUP_SIZE
#else
#define STAGING __private
#define STAGER 0
#define STAGERS 1
#endif

// The work-items that add up the squares. All read each of their sums, so they are few.
#define SUMMERS (STAGERS < 16 ? STAGERS : 16)

INLINE void stage_vector(PARAMS, STAGING float *staged, STAGING float *sums) {
    const int first = STAGER * WIDTH;
    if (STAGER < SUMMERS) {
        F squares = 0;
        for (int k = first; k < K; k += SUMMERS * WIDTH) {
            F x = LOAD_ALIGNED_IF(vector, true, WIDTH, k, 1, WIDTH);
            squares = MAD(x, x, squares);
        }
        sums[STAGER] = FOLD(PLUS, squares);
    }
    if (GROUP_REDUCES) barrier(CLK_LOCAL_MEM_FENCE);
    float total = 0;
    UNROLL for (int summer = 0; summer < SUMMERS; summer++) total += sums[summer];
    const float factor = rsqrt(total / K + as_float((int)EPSILON));
    for (int k = first; k < K; k += STAGERS * WIDTH) {
        F normed = LOAD_ALIGNED_IF(vector, true, WIDTH, k, 1, WIDTH) * factor;
        *(STAGING F *)(staged + k) = VEC(prologue)(ARGS, make_at(k, 0, 0, 0), WIDTH, normed);
    }
    if (GROUP_REDUCES) barrier(CLK_LOCAL_MEM_FENCE);
}

#define VECTOR_ALIGNED __attribute__((aligned(4 * WIDTH)))
#define Vector STAGING const float *
#define VECTOR_OF(at) staged
#define LOAD_VECTOR(width, k) (*(STAGING const CAT(float, width) *)(vector + (k)))
#else
#define VECTOR_ALIGNED
#define Vector int
#define VECTOR_OF(at) vector_index(at)
#define LOAD_VECTOR(width, k) LOAD_LINE(vector, width, vector + (k))
#endif
