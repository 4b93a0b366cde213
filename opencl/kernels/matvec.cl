// GEMV: a matrix times a few vectors, where both run along K in memory. Slot 0 is the matrix's rows
// and slot 1 the vectors. A task is four rows and one vector, so that each load of the vector serves
// four times.
//
//   K, TASKS       the length of each dot product, and the tasks in all
//   REDUCERS       the neighbouring work-items that share a task, and end with a work-group reduction
//   GROUP_REDUCES  whether there is local memory for that; without it, a work-item takes RUN tasks
//   ROW_BLOCKS     for a block type, the blocks from one row to the next
//   GAP            the distance between the four rows. A CPU reads several distant streams much faster than one
//   PASSES         with such a gap, a task makes four passes, each a row further down, and then has four
//                  runs of adjacent results; else 1

#define ROWS 4

// A CPU keeps a sum for each lane. A GPU keeps one, since fewer registers let more work-items run.
#if VECTOR_CPU
#define Sum F
#define TOTAL(sum) FOLD(PLUS, sum)
INLINE F add_products(F sum, F a, F b) { return MAD(a, b, sum); }
#else
#define Sum float
#define TOTAL(sum) (sum)
INLINE float add_products(float sum, F a, F b) {
#define ADD_LANE(j) sum = MAD(LANE(a, j), LANE(b, j), sum)
    return EACH(ADD_LANE);
}
#endif

#define SUM_ROWS(sums) (float4)(TOTAL(sums[0]), TOTAL(sums[1]), TOTAL(sums[2]), TOTAL(sums[3]))
#define WHOLE_TASKS ((SIZE0 & (ROWS * PASSES - 1)) == 0)
// How far below a task's first row its row `r` lies. One past the end repeats the last.
#define BELOW(at, r) (WHOLE_TASKS ? r * GAP : min(r * GAP, SIZE0 - 1 - at.c0))
// An aligned view's lines each start aligned, unless they overlap: a stride of 1 is its only odd one.
#define LOAD_LINE(x, width, index) \
    LOAD_ALIGNED_IF(x, (x##_s0 & 1) == 0 && (x##_s1 & 1) == 0, width, index, 1, width)
#define PREFETCH_ROW(p) PREFETCH_AFTER(p, 1536 / sizeof *(p))

#if matrix_code == TYPE_q8_0 || matrix_code == TYPE_q4_0
#define IS_Q8 (matrix_code == TYPE_q8_0)
#define BLOCK_PAIRS (IS_Q8 ? 17 : 9)

// Where the quants from element `first` on lie, in the lower or upper half of a block.
#define QUANTS_AT(block, first, upper) ((block) + 1 + (first) / 2 + (IS_Q8 ? 8 * (upper) : 0))

#if VECTOR_CPU
#define BLOCK_STEPS 1

// Q4_0's quants keep their excess of 8, which is taken off once for all rows.
INLINE F quants(global const ushort *block, int first, int upper) {
    global const ushort *pairs = QUANTS_AT(block, first, upper);
    if (IS_Q8) return VEC(convert_float)(VEC(vload)(0, (global const char *)pairs));
    I bytes = VEC(convert_int)(VEC(vload)(0, (global const uchar *)pairs));
    return VEC(convert_float)(upper ? bytes >> 4 : bytes & 15);
}

// A step takes a whole block of each row.
INLINE void take_step(PARAMS, Sum *sums, global const ushort **rows, Vector vector, uint step) {
    int pair = step * BLOCK_PAIRS;
    F x[32 / WIDTH], excess = -0.0f;
    UNROLL for (int k = 0; k < 32; k += WIDTH) {
        x[k / WIDTH] = LOAD_VECTOR(WIDTH, (int)step * 32 + k);
        if (!IS_Q8) excess = MAD(x[k / WIDTH], (F)(-8), excess);
    }
    float4 four = decode_halves((ushort4)(rows[0][pair], rows[1][pair], rows[2][pair], rows[3][pair]));
    float scales[ROWS] = {four.s0, four.s1, four.s2, four.s3};
    UNROLL for (int r = 0; r < ROWS; r++) {
        F products = excess;
        UNROLL for (int k = 0; k < 32; k += WIDTH)
            products = MAD(quants(rows[r] + pair, k % 16, k / 16), x[k / WIDTH], products);
        sums[r] = MAD(products, (F)scales[r], sums[r]);
        PREFETCH_ROW(rows[r] + pair);
    }
}
#else
#define BLOCK_STEPS 4

// A GPU converts integers slowly. Instead each quant stays where it is in its pair of bytes, under
// the exponent that makes its lowest bit worth 1, and the exponent's own value is subtracted.
INLINE float4 quants(global const ushort *block, int first, int upper) {
    global const ushort *pairs = QUANTS_AT(block, first, upper);
    uint4 shifts = (uint4)(0, 8, 0, 8) + (IS_Q8 ? 0 : 4 * upper);
    uint4 zero = (150 - shifts) << 23 | (uint4)(IS_Q8 ? 128 : 8) << shifts;
    uint4 bits = (uint4)(pairs[0], pairs[0], pairs[1], pairs[1]) & (uint4)(IS_Q8 ? 255 : 15) << shifts;
    return as_float4(bits ^ (IS_Q8 ? zero : zero & 0xff800000u)) - as_float4(zero);
}

// A step takes four elements from each half of a block. Every row's upper half is asked for first,
// so that all the cache misses overlap.
INLINE void take_step(PARAMS, Sum *sums, global const ushort **rows, Vector vector, uint step) {
    int block = step / BLOCK_STEPS, first = step % BLOCK_STEPS * 4, pair = block * BLOCK_PAIRS;
    float4 x_lower = LOAD_VECTOR(4, block * 32 + first), lower[ROWS];
    float4 x_upper = LOAD_VECTOR(4, block * 32 + 16 + first), upper[ROWS];
    float scales[ROWS], products[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) upper[r] = quants(rows[r] + pair, first, 1);
    UNROLL for (int r = 0; r < ROWS; r++) lower[r] = quants(rows[r] + pair, first, 0);
    UNROLL for (int r = 0; r < ROWS; r++) scales[r] = decode_half(rows[r][pair]);
    UNROLL for (int r = 0; r < ROWS; r++) products[r] = add_products(-0.0f, upper[r], x_upper);
    UNROLL for (int r = 0; r < ROWS; r++)
        sums[r] = MAD(add_products(products[r], lower[r], x_lower), scales[r], sums[r]);
}
#endif

INLINE float4 dot_rows(PARAMS, At at, Vector vector, int reducer) {
    global const ushort *rows[ROWS];
    Sum sums[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) sums[r] = 0;
    global const ushort *first = matrix_data + (matrix_index(at) >> 5) * BLOCK_PAIRS;
    UNROLL for (int r = 0; r < ROWS; r++) rows[r] = first + BELOW(at, r) * ROW_BLOCKS * BLOCK_PAIRS;
    // Unrolled, it takes so many registers that a GPU runs too few work-items to hide its loads.
    KEEP_ROLLED for (uint step = reducer; step < K / 32 * BLOCK_STEPS; step += REDUCERS)
        take_step(ARGS, sums, rows, vector, step);
    return SUM_ROWS(sums);
}
#else
INLINE float4 dot_rows(PARAMS, At at, Vector vector, int reducer) {
    int whole = K & -WIDTH, rows[ROWS];
    Sum sums[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) sums[r] = 0, rows[r] = matrix_index(at) + BELOW(at, r) * matrix_s0;
    for (int k = reducer * WIDTH; k < whole; k += REDUCERS * WIDTH) {
        F x = LOAD_VECTOR(WIDTH, k);
        UNROLL for (int r = 0; r < ROWS; r++) {
            sums[r] = add_products(sums[r], LOAD_LINE(matrix, WIDTH, rows[r] + k), x);
            PREFETCH_ROW(matrix_data + rows[r] + k);
        }
    }
    float4 dots = SUM_ROWS(sums);
    if ((K & (WIDTH - 1)) == 0) return dots;
    for (int k = whole + reducer; k < K; k += REDUCERS) {
#define ELEMENT(r) LOAD(matrix, 1, rows[r] + k, 0, 1)
        dots += (float4)(EACH4(ELEMENT)) * LOAD_VECTOR(1, k);
    }
    return dots;
}
#endif

INLINE At locate(const Args args, uint task) {
    int vector = split(&task, SIZE1), row = split(&task, CEIL_DIV(SIZE0, ROWS * PASSES)) * ROWS;
    At at = unravel(args, task, 2);
    at.c0 = row;
    at.c1 = vector;
    return at;
}

#if GROUP_REDUCES
#define LOCAL_BUFFER local float4 exchange[GROUP_SIZE + STAGED_LEN / 4] VECTOR_ALIGNED
#if SUBGROUPS
#define SUM_LANE(j) sub_group_reduce_add(dots.s##j)
INLINE float4 subgroup_dots(float4 dots) { return (float4)(EACH4(SUM_LANE)); }
DEFINE_SUBGROUP_REDUCTION(sum_by_subgroups, float4, subgroup_dots, PLUS, 0)
#endif

// The work-group reduction, which leaves a task's sums with its first reducer.
INLINE float4 group_sum(const Args args, local float4 *exchange, float4 dots) {
#if SUBGROUPS
    if (FITS_SUBGROUPS(REDUCERS)) return sum_by_subgroups(exchange, dots, REDUCERS);
#endif
    // The active reducers shrink by eights, since a barrier costs more than a few reads.
    int id = PLACE_IN_GROUP, reducer = id & (REDUCERS - 1), active = REDUCERS;
    do {
        int next = max(active / 8, 1);
        if (reducer >= next && reducer < active) exchange[id] = dots;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (reducer < next) {
            UNROLL for (int k = 1; k < 8; k++)
                if (k < active) dots += exchange[id + k * next];
        }
    } while ((active /= 8) > 1);
    return dots;
}

INLINE void multiply(PARAMS, local float4 *exchange) {
#if STAGED_LEN
    local float *staged = (local float *)(exchange + GROUP_SIZE);
    stage_vector(ARGS, staged, (local float *)exchange);
#endif
    int reducer = PLACE_IN_GROUP & (REDUCERS - 1);
    uint task = GROUP * (GROUP_SIZE / REDUCERS) + PLACE_IN_GROUP / REDUCERS;
    At at = locate(args, task);
    float4 dots = task < TASKS ? dot_rows(ARGS, at, VECTOR_OF(at), reducer) : (float4)0;
    dots = group_sum(args, exchange, dots);
    if (task < TASKS && reducer == 0) finish4(ARGS, at, SIZE0 - at.c0, dots);
}
#else
#define LOCAL_BUFFER local float4 *exchange = 0
// A work-item takes RUN tasks by itself.
INLINE void multiply(PARAMS, local float4 *exchange) {
#if STAGED_LEN
    float staged[STAGED_LEN] VECTOR_ALIGNED, sum;
    stage_vector(ARGS, staged, &sum);
#endif
    for (uint task = ITEM * RUN; task < min((ITEM + 1) * RUN, (uint)TASKS); task++) {
        At at = locate(args, task);
        float results[ROWS * ROWS];
        KEEP_ROLLED for (int pass = 0; pass < PASSES; pass++, at.c0++) {
            float4 dots = dot_rows(ARGS, at, VECTOR_OF(at), 0);
#define KEEP_LANE(r) results[r * PASSES + pass] = dots.s##r
            EACH4(KEEP_LANE);
        }
        at.c0 -= PASSES;
        KEEP_ROLLED for (int run = 0; run < PASSES && at.c0 < SIZE0; run++, at.c0 += GAP)
            finish4(ARGS, at, SIZE0 - at.c0, vload4(run, results));
    }
}
#endif

KERNEL(matvec) {
    LOCAL_BUFFER;
    multiply(ARGS, exchange);
}

#ifdef SPECIALISED_ARGS
KERNEL(matvec_specialised) {
    LOCAL_BUFFER;
    multiply(SPECIALISED_ARGS, exchange);
}
#endif
