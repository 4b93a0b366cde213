// Attention through local memory, for GPUs. A work-group takes a task, in blocks of SIDE keys.
//
//   ITEMS_X, ITEMS_Y  the work-items across and down
//   ITEM_ROWS         the rows of a work-item, which are ITEMS_Y apart
//   PANELS            the task's columns, in panels of SIDE. A work-item has one vec4 of sums in each
//
// A block is two GEMMs, whose inputs take turns in the same two tiles of local memory:
//
//            left                       right
//   scores   queries [rows x SIDE]      keys [SIDE x SIDE]      for each SIDE of the depth
//   sums     weights [rows x SIDE]      values [SIDE x SIDE]    for each panel
//
// A work-item scores four keys, which are ITEMS_X apart. It keeps the total of their weights alone until the end.

#define ITEMS (ITEMS_X * ITEMS_Y)
#define SIDE (4 * ITEMS_X)
// The spare vec4 in each line spreads the lines over the banks.
#define PITCH (ITEMS_X + 1)
#define EACH_ROW UNROLL for (int r = 0; r < ITEM_ROWS; r++)
#define ROW(r) (y + (r) * ITEMS_Y)

// fetch_<view> gives the vec4 at `column` of the line that starts at `start` and has `size` elements, with zeros past
// its end. It loads from inside the line whatever the column, since loads overlap best without branches between them.
#define DEFINE_FETCH(view)                                                                               \
    INLINE float4 fetch_##view(PARAMS, int start, int column, int size) {                                \
        if (size == 0 || KEYS == 0) return 0;                                                            \
        int inside = min(column, (size - 1) & -4), count = (size & 3) == 0 ? 4 : size - inside;          \
        float4 vec4 = LOAD(view, 4, start + inside * view##_s0, view##_s0, count);                       \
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

INLINE float add_products(float sum, float4 a, float4 b) {
    return MAD(a.w, b.w, MAD(a.z, b.z, MAD(a.y, b.y, MAD(a.x, b.x, sum))));
}

// Adds the dot products of a work-item's queries, from `left`, and its keys, from `right`.
INLINE void add_scores(float4 *scores, local const float4 *left, local const float4 *right) {
    UNROLL_BY_4 for (int d = 0; d < ITEMS_X; d++) {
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
INLINE void add_values(float4 *sums, local const float4 *left, local const float4 *right) {
    UNROLL_BY_4 for (int n = 0; n < ITEMS_X; n++) {
        float4 values[4];
        UNROLL for (int j = 0; j < 4; j++) values[j] = right[(j * ITEMS_X + n) * PITCH];
        EACH_ROW {
            float4 weights = left[r * ITEMS_Y * PITCH + n];
#define ADD_VALUE(j) sums[r] = MAD((float4)weights.s##j, values[j], sums[r])
            EACH4(ADD_VALUE);
        }
    }
}

// A row of `exchange` has a float from each work-item across. These combine them.
#define DEFINE_ACROSS(name, op)                                          \
    INLINE float name(local const float4 *row) {                         \
        float4 four = row[0];                                            \
        UNROLL for (int v = 1; v < ITEMS_X / 4; v++) four = op(four, row[v]); \
        return FOLD4(op, four);                                          \
    }
DEFINE_ACROSS(greatest_across, GREATER)
DEFINE_ACROSS(total_across, PLUS)
#define EXCHANGE_ROW(r) (exchange + ROW(r) * (ITEMS_X / 4))

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void attend(PARAMS) {
    local float4 left[TILE_ROWS * PITCH], right[SIDE * PITCH], exchange[TILE_ROWS * ITEMS_X / 4];
    const Task task = locate(args, GROUP);
    const int x = (uint)get_local_id(0) % ITEMS_X, y = (uint)get_local_id(0) / ITEMS_X;
    // When decoding, most work-items only help to load.
    const bool has_rows = ITEM_ROWS > 1 || task.first_row + y < ROWS;

    int query_starts[ITEM_ROWS], mask_starts[ITEM_ROWS], ends[ITEM_ROWS];
    float greatest[ITEM_ROWS], totals[ITEM_ROWS];
    float4 sums[PANELS][ITEM_ROWS];
    EACH_ROW {
        At row = row_at(args, task.head, task.first_row + ROW(r));
        query_starts[r] = queries_index(row);
        mask_starts[r] = MASK_INDEX(row);
        ends[r] = min(visible_keys(args, row), task.end_key);
        greatest[r] = NO_SCORE;
        totals[r] = 0;
        UNROLL for (int panel = 0; panel < PANELS; panel++) sums[panel][r] = 0;
    }

    // At least one block and one step, of zeros if need be: PoCL 5 miscompiles a barrier in a loop that may be skipped.
    int key = task.first_key;
    KEEP_ROLLED do {
        float4 scores[ITEM_ROWS];
        EACH_ROW scores[r] = 0;
        int depth = 0;
        KEEP_ROLLED do {
            float4 queries[ITEM_ROWS];
            EACH_ROW queries[r] = fetch_queries(ARGS, query_starts[r], depth + 4 * x, DEPTH);
            STAGE_RIGHT(keys, depth, DEPTH)
            EACH_ROW left[ROW(r) * PITCH + x] = queries[r];
            barrier(CLK_LOCAL_MEM_FENCE);
            if (has_rows) add_scores(scores, left + y * PITCH, right + x * PITCH);
            barrier(CLK_LOCAL_MEM_FENCE);
            depth += SIDE;
        } while (depth < DEPTH);

        EACH_ROW {
#define KEY(j) (key + x + j * ITEMS_X)
#define TERM(j) MASK_TERMS(1, mask_starts[r] + min(KEY(j), KEYS - 1) * mask_s0, 1)
            float4 terms = KEYS > 0 ? (float4)(EACH4(TERM)) : (float4)0;
            scores[r] = MAD(scores[r], (float4)as_float(SCALE), terms);
            scores[r] = (int4)(EACH4(KEY)) < (int4)ends[r] ? scores[r] : (float4)(-INFINITY);
            ((local float *)EXCHANGE_ROW(r))[x] = FOLD4(GREATER, scores[r]);
        }
        STAGE_RIGHT(values, task.first_column, SIZE0)
        barrier(CLK_LOCAL_MEM_FENCE);

        EACH_ROW {
            float risen = GREATER(greatest[r], greatest_across(EXCHANGE_ROW(r)));
            float shrink = exp_negative_1(greatest[r] - risen);
            float4 weights = EXP_NEGATIVE(scores[r] - risen);
            left[ROW(r) * PITCH + x] = weights;
            greatest[r] = risen;
            totals[r] = MAD(totals[r], shrink, FOLD4(PLUS, weights));
            UNROLL for (int panel = 0; panel < PANELS; panel++) sums[panel][r] *= shrink;
        }
        UNROLL for (int panel = 0; panel < PANELS; panel++) {
            if (panel > 0) STAGE_RIGHT(values, task.first_column + panel * SIDE, SIZE0)
            barrier(CLK_LOCAL_MEM_FENCE);
            if (has_rows) add_values(sums[panel], left + y * PITCH, right + x);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        key += SIDE;
    } while (key < task.end_key);

    EACH_ROW ((local float *)EXCHANGE_ROW(r))[x] = totals[r];
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_ROW {
        float total = total_across(EXCHANGE_ROW(r));
        UNROLL for (int panel = 0; panel < PANELS; panel++) {
            int column = task.first_column + panel * SIDE + 4 * x;
            store_sums(ARGS, task, task.first_row + ROW(r), column, sums[panel][r], greatest[r], total);
        }
    }
}
