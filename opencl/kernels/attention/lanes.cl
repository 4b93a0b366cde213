// Attention of many rows on a CPU. A work-item takes WIDTH rows, one in each lane, so the softmax needs no sums across
// lanes. Keys and values are read where they lie, an element at a time, and broadcast.
//
//   TASKS  the work-items that have a task
//   RUNS   the keys, or the columns, whose sums are in registers together

#define BLOCK 48
// The elements of the queries that a work-item keeps. Longer queries are read again for each block.
#define HELD 256

// The microkernel: for each run j, adds `factors[n] * view[starts[j] + n * step]` to its sum, for each n.
#define ADD_PRODUCTS(sums, factors, count, view, starts, step)                                     \
    {                                                                                              \
        global const RAW_OF(view) *runs[RUNS];                                                     \
        UNROLL for (int j = 0; j < RUNS; j++) runs[j] = view##_data + (starts);                    \
        ptrdiff_t place = 0;                                                                       \
        UNROLL_BY_4 for (int n = 0; n < (count); n++, place += step)                               \
            UNROLL for (int j = 0; j < RUNS; j++)                                                  \
                sums[j] = MAD((F)LOAD_FROM(view, 1, runs[j] + place), factors[n], sums[j]);        \
    }

// Sets `held` to `count` elements of the scaled queries, from `depth` on.
INLINE void hold_queries(PARAMS, F *held, const int *starts, int depth, int count) {
    KEEP_ROLLED for (int d = 0; d < count; d++) {
#define QUERY_LANE(j) LOAD(queries, 1, starts[0x##j] + (depth + d) * queries_s0, 0, 1)
        held[d] = (F)(EACH(QUERY_LANE)) * as_float(SCALE);
    }
}

INLINE F mask_terms(PARAMS, const int *starts, int key) {
#define MASK_LANE(j) MASK_TERMS(1, starts[0x##j] + key * mask_s0, 1)
    bool same_for_all_rows = mask_s1 == 0 && (SHARERS == 1 || mask_s2 == 0);
    return same_for_all_rows ? (F)MASK_LANE(0) : (F)(EACH(MASK_LANE));
}

KERNEL(attend) {
    if (ITEM >= TASKS) return;
    const Task task = locate(args, ITEM);
    const int columns = min(SIZE0 - task.first_column, TILE_COLUMNS);
    int query_starts[WIDTH], mask_starts[WIDTH], ends[WIDTH];
    KEEP_ROLLED for (int lane = 0; lane < WIDTH; lane++) {
        At row = row_at(args, task.head, task.first_row + lane);
        query_starts[lane] = queries_index(row);
        mask_starts[lane] = MASK_INDEX(row);
        ends[lane] = visible_keys(args, row);
    }
    // The last runs may reach past the last key or column. They repeat it, into places that are never used.
    F held[HELD], scores[BLOCK], sums[TILE_COLUMNS + RUNS], greatest = NO_SCORE, totals = 0;
    for (int column = 0; column < columns + RUNS; column++) sums[column] = 0;

    for (int key = task.first_key; key < task.end_key; key += BLOCK) {
        const int count = min(task.end_key - key, BLOCK);
        F running[RUNS];
        int depth = 0;
        do {
            const int held_count = min(DEPTH - depth, HELD);
            const int first = keys_index(task.head) + key * keys_s1 + depth * keys_s0;
            if (key == task.first_key || DEPTH > HELD) hold_queries(ARGS, held, query_starts, depth, held_count);
            KEEP_ROLLED for (int run = 0; run < count; run += RUNS) {
                UNROLL for (int j = 0; j < RUNS; j++) running[j] = depth > 0 ? scores[run + j] : (F)0;
                ADD_PRODUCTS(running, held, held_count, keys, first + min(run + j, count - 1) * keys_s1, keys_s0)
                UNROLL for (int j = 0; j < RUNS; j++) scores[run + j] = running[j];
            }
            depth += HELD;
        } while (depth < DEPTH);

        F risen = greatest, added = 0;
        for (int j = 0; j < count; j++) {
            F score = scores[j];
            if (MASK != 0) score += mask_terms(ARGS, mask_starts, key + j);
            if (CAUSAL) score = (I)(key + j) < VEC(vload)(0, ends) ? score : (F)(-INFINITY);
            scores[j] = score;
            risen = score > risen ? score : risen;
        }
        for (int j = 0; j < count; j++) added += scores[j] = EXP_NEGATIVE(scores[j] - risen);
        F shrink = EXP_NEGATIVE(greatest - risen);
        greatest = risen;
        totals = MAD(totals, shrink, added);

        const int first = values_index(task.head) + key * values_s1 + task.first_column * values_s0;
        KEEP_ROLLED for (int run = 0; run < columns; run += RUNS) {
            UNROLL for (int j = 0; j < RUNS; j++) running[j] = 0;
            ADD_PRODUCTS(running, scores, count, values, first + min(run + j, columns - 1) * values_s0, values_s1)
            UNROLL for (int j = 0; j < RUNS; j++) sums[run + j] = MAD(sums[run + j], shrink, running[j]);
        }
    }

    // Lanes become rows again.
    float by_column[TILE_COLUMNS * WIDTH], row_greatest[WIDTH], row_totals[WIDTH];
    for (int column = 0; column < columns; column++) VEC(vstore)(sums[column], column, by_column);
    VEC(vstore)(greatest, 0, row_greatest);
    VEC(vstore)(totals, 0, row_totals);
    KEEP_ROLLED for (int lane = 0; lane < min(WIDTH, ROWS - task.first_row); lane++) {
        KEEP_ROLLED for (int column = 0; column < columns; column += WIDTH) {
#define SUM_LANE(j) by_column[min(column + 0x##j, columns - 1) * WIDTH + lane]
            store_sums(ARGS, task, task.first_row + lane, task.first_column + column, (F)(EACH(SUM_LANE)),
                       row_greatest[lane], row_totals[lane]);
        }
    }
}
