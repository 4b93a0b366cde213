// Attention with a work-item for each row, and no local memory: for decoding on a CPU, and for GPUs that have too little.
// Vectors run along the depth and the columns. A block is WIDTH keys, one for each lane of a vector of scores.
//
//   TASKS  the work-items that have a task

#define VECTORS (TILE_COLUMNS / WIDTH)
// The keys that share each load of the query.
#define RUNS 4

// The dot products of a query with the `count` keys from `first_key` on. Further lanes repeat the last.
INLINE F dot_keys(PARAMS, int query, int first_key, int count) {
    const int whole = DEPTH & -WIDTH;
    float dots[WIDTH];
    KEEP_ROLLED for (int run = 0; run < WIDTH; run += RUNS) {
        int starts[RUNS];
        F sums[RUNS];
        UNROLL for (int j = 0; j < RUNS; j++) {
            starts[j] = first_key + min(run + j, count - 1) * keys_s1;
            sums[j] = 0;
        }
        for (int d = 0; d < whole; d += WIDTH) {
            F factors = LOAD(queries, WIDTH, query + d * queries_s0, queries_s0, WIDTH);
            UNROLL for (int j = 0; j < RUNS; j++)
                sums[j] = MAD(factors, LOAD(keys, WIDTH, starts[j] + d * keys_s0, keys_s0, WIDTH), sums[j]);
        }
#define TOTAL(j) FOLD(PLUS, sums[j])
        float4 totals = (float4)(EACH4(TOTAL));
        for (int d = whole; d < DEPTH; d++) {
#define ELEMENT(j) LOAD(keys, 1, starts[j] + d * keys_s0, 0, 1)
            totals = MAD((float4)LOAD(queries, 1, query + d * queries_s0, 0, 1), (float4)(EACH4(ELEMENT)), totals);
        }
        vstore4(totals, 0, dots + run);
    }
    return VEC(vload)(0, dots);
}

KERNEL(attend) {
    if (ITEM >= TASKS) return;
    const Task task = locate(args, ITEM);
    const At row = row_at(args, task.head, task.first_row);
    const int columns = SIZE0 - task.first_column;
    float greatest = NO_SCORE;
    F totals = 0, sums[VECTORS];
    UNROLL for (int v = 0; v < VECTORS; v++) sums[v] = 0;

    for (int key = task.first_key; key < task.end_key; key += WIDTH) {
        const int count = min(task.end_key - key, WIDTH);
        F terms = IOTA < (I)count ? MASK_TERMS(WIDTH, MASK_INDEX(row) + key * mask_s0, count) : (F)(-INFINITY);
        // The unused end of a cache is never read.
        if (MASK != 0 && all(terms == (F)(-INFINITY))) continue;
        F dots = dot_keys(ARGS, queries_index(row), keys_index(task.head) + key * keys_s1, count);
        F scores = MAD(dots, (F)as_float(SCALE), terms);
        float risen = GREATER(greatest, FOLD(GREATER, scores)), shrink = exp_negative_1(greatest - risen);
        F lanes = EXP_NEGATIVE(scores - risen);
        greatest = risen;
        totals = MAD(totals, (F)shrink, lanes);

        float weights[WIDTH];
        VEC(vstore)(lanes, 0, weights);
        UNROLL for (int v = 0; v < VECTORS; v++) sums[v] *= shrink;
        int value = values_index(task.head) + key * values_s1 + task.first_column * values_s0;
        KEEP_ROLLED for (int j = 0; j < count; j++, value += values_s1) {
            UNROLL for (int v = 0; v < VECTORS; v++) {
                if (v * WIDTH >= columns) continue;
                int left = LEFT(task.first_column + v * WIDTH);
                F elements = LOAD(values, WIDTH, value + v * WIDTH * values_s0, values_s0, left);
                sums[v] = MAD((F)weights[j], elements, sums[v]);
            }
        }
    }

    // A copy that is indexed by a variable leaves the sums in registers, and the epilogue in a loop.
    F done[VECTORS];
    UNROLL for (int v = 0; v < VECTORS; v++) done[v] = sums[v];
    KEEP_ROLLED for (int v = 0; v < VECTORS; v++)
        store_sums(ARGS, task, task.first_row, task.first_column + v * WIDTH, done[v], greatest, FOLD(PLUS, totals));
}
