// The two GEMMs of `tiled.cl`, where local memory is on the chip. Their inputs take turns in two tiles of it:
//
//            left                       right
//   scores   queries [rows x SIDE]      keys [SIDE x SIDE]      for each SIDE of the depth
//   sums     weights [rows x SIDE]      values [SIDE x SIDE]    for each panel
//
//   ROLLED_STEPS  ITEMS_X again, if a work-item lacks the registers to overlap the steps of a GEMM

// Mesa unrolls a short loop whatever it is told, unless the count is an argument.
#ifdef ROLLED_STEPS
#define EACH_STEP(step) KEEP_ROLLED for (int step = 0; step < ROLLED_STEPS; step++)
#else
#define EACH_STEP(step) UNROLL_BY_4 for (int step = 0; step < ITEMS_X; step++)
#endif

// fetch_<view> gives the vec4 at `column` of the line that starts at `start` and has `size` elements, with zeros past
// its end. It loads from inside the line whatever the column, since loads overlap best without branches between them.
#define DEFINE_FETCH(view)                                                                               \
    INLINE float4 fetch_##view(PARAMS, int start, int column, int size) {                                \
        if (size == 0 || KEYS == 0) return 0;                                                            \
        int inside = min(column, (size - 1) & -4), count = (size & 3) == 0 ? 4 : size - inside;          \
        float4 vec4 = LOAD_ALIGNED_IF(view, true, 4, start + inside * view##_s0, view##_s0, count);      \
        return IOTA < (int4)(size - column) ? vec4 : (float4)0;                                          \
    }
DEFINE_FETCH(queries)
DEFINE_FETCH(keys)
DEFINE_FETCH(values)

// Copies a block's keys or values, from element `first` of each on, to the right tile. Those past the end are zeros.
#define STAGE_RIGHT(view, first, size)                                                                   \
    {                                                                                                    \
        float4 fetched[SIDE / ITEMS_Y];                                                                  \
        UNROLL for (int v = 0; v < SIDE / ITEMS_Y; v++) {                                                \
            int start = view##_index(task.head) + min(key + ROW(v), KEYS - 1) * view##_s1;               \
            fetched[v] = fetch_##view(ARGS, start, (first) + 4 * x, size);                               \
        }                                                                                                \
        UNROLL for (int v = 0; v < SIDE / ITEMS_Y; v++)                                                  \
            right[ROW(v) * PITCH + x] = key + ROW(v) < task.end_key ? fetched[v] : (float4)0;            \
    }

// Adds the dot products of a work-item's queries, from `left`, and its keys, from `right`.
INLINE void add_scores(const Args args, float4 *scores, local const float4 *left, local const float4 *right) {
    EACH_STEP(d) {
        float4 keys[4];
        UNROLL for (int j = 0; j < 4; j++) keys[j] = right[j * ITEMS_X * PITCH + d];
        EACH_ROW {
            float4 query = left[r * ITEMS_Y * PITCH + d];
#define ADD_SCORE(j) add_products(scores[r].s##j, query, keys[j])
            scores[r] = (float4)(EACH4(ADD_SCORE));
        }
    }
}

// Adds the values, from `right`, times their weights, from `left`. Vec4 `n` of a row's weights is that of the
// work-item at x = n.
INLINE void add_values(const Args args, float4 *sums, local const float4 *left, local const float4 *right) {
    EACH_STEP(n) {
        float4 values[4];
        UNROLL for (int j = 0; j < 4; j++) values[j] = right[(j * ITEMS_X + n) * PITCH];
        EACH_ROW {
            float4 weights = left[r * ITEMS_Y * PITCH + n];
#define ADD_VALUE(j) sums[r] = MAD((float4)weights.s##j, values[j], sums[r])
            EACH4(ADD_VALUE);
        }
    }
}

INLINE void find_scores(BLOCK, float4 *scores, const int *query_starts) {
    int depth = 0;
    DO_ROLLED {
        float4 queries[ITEM_ROWS];
        EACH_ROW queries[r] = fetch_queries(ARGS, query_starts[r], depth + 4 * x, DEPTH);
        STAGE_RIGHT(keys, depth, DEPTH)
        EACH_ROW left[ROW(r) * PITCH + x] = queries[r];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (HAS_ROWS) add_scores(args, scores, left + y * PITCH, right + x * PITCH);
        barrier(CLK_LOCAL_MEM_FENCE);
        depth += SIDE;
    } while (depth < DEPTH);
}

INLINE void prepare_values(BLOCK) { STAGE_RIGHT(values, task.first_column, SIZE0) }

INLINE void add_panel(BLOCK, float4 *sums, int panel) {
    if (panel > 0) STAGE_RIGHT(values, task.first_column + panel * SIDE, SIZE0)
    barrier(CLK_LOCAL_MEM_FENCE);
    if (HAS_ROWS) add_values(args, sums, left + y * PITCH, right + x);
    barrier(CLK_LOCAL_MEM_FENCE);
}
