// The two GEMMs of `tiled.cl`, where local memory is ordinary memory. A copy would gain nothing there, so queries,
// keys and values are read where they lie, and only the weights pass through `left`.
//
//   ROLLED_DEPTH  DEPTH again. Mesa unrolls a short loop whatever it is told, unless the count is an argument

// The vec4 at `column` of the line that starts at `start` and has `size` elements. Lanes past its end repeat the last.
#define VEC4_AT(view, start, column, size)                                       \
    LOAD_ALIGNED_IF(view, true, 4, (start) + (column) * view##_s0, view##_s0, \
                    ((size) & 3) == 0 ? 4 : (size) - (column))
#define WITHIN_DEPTH(vec4, d) ((DEPTH & 3) == 0 ? (vec4) : IOTA < (int4)(DEPTH - (d)) ? (vec4) : (float4)0)

INLINE void find_scores(BLOCK, float4 *scores, const int *query_starts) {
    if (!HAS_ROWS || KEY(0) >= task.end_key) return;
    int key_starts[4];
    UNROLL for (int j = 0; j < 4; j++) key_starts[j] = keys_index(task.head) + min(KEY(j), KEYS - 1) * keys_s1;
    KEEP_ROLLED for (int d = 0; d < ROLLED_DEPTH; d += 4) {
        float4 queries[ITEM_ROWS];
        EACH_ROW queries[r] = WITHIN_DEPTH(VEC4_AT(queries, query_starts[r], d, DEPTH), d);
#define ADD_KEY(j)                                                                      \
    {                                                                                   \
        float4 elements = WITHIN_DEPTH(VEC4_AT(keys, key_starts[j], d, DEPTH), d);      \
        EACH_ROW scores[r].s##j = add_products(scores[r].s##j, queries[r], elements);   \
    }
        ADD_KEY(0) ADD_KEY(1) ADD_KEY(2) ADD_KEY(3)
    }
}

INLINE void prepare_values(BLOCK) {}

// The next block's barrier comes before it overwrites the weights.
INLINE void add_panel(BLOCK, float4 *sums, int panel) {
    if (panel == 0) barrier(CLK_LOCAL_MEM_FENCE);
    const int column = task.first_column + panel * SIDE + 4 * x;
    const int count = HAS_ROWS && column < SIZE0 ? min(task.end_key - key, SIDE) : 0;
    int start = values_index(task.head) + (count > 0 ? key : 0) * values_s1;
    KEEP_ROLLED for (int n = 0; n < count; n += 4) {
        float4 weights[ITEM_ROWS];
        EACH_ROW weights[r] = left[ROW(r) * PITCH + (n >> 2)];
        // Past the last key, its values come again with no weight.
#define ADD_VALUE(j)                                                                \
    {                                                                               \
        float4 elements = VEC4_AT(values, start, column, SIZE0);                    \
        EACH_ROW sums[r] = MAD((float4)weights[r].s##j, elements, sums[r]);         \
        start += n + j + 1 < count ? values_s1 : 0;                                 \
    }
        ADD_VALUE(0) ADD_VALUE(1) ADD_VALUE(2) ADD_VALUE(3)
    }
}
