// Attention in tiles, for GPUs. A work-group takes a task, in blocks of SIDE keys.
//
//   ITEMS_X, ITEMS_Y  the work-items across and down
//   ITEM_ROWS         the rows of a work-item, which are ITEMS_Y apart
//   PANELS            the task's columns, in panels of SIDE. A work-item has one vec4 of sums in each
//   STAGED            whether `staged.cl` follows, or `unstaged.cl`
//
// A block is two GEMMs, which that file defines. A work-item scores four keys, and shares their weights with its row
// through the tile `left`. It keeps the total of their weights alone until the end.

#define ITEMS (ITEMS_X * ITEMS_Y)
#define SIDE (4 * ITEMS_X)
// The spare vec4 in each line spreads the lines over the banks.
#define PITCH (ITEMS_X + 1)
// Mesa does not unroll a long loop, which would leave the sums in scratch memory.
#define EACH_PANEL(m) CAT(PANELS_, PANELS)(m)
#define PANELS_1(m) m(0)
#define PANELS_2(m) m(0) m(1)
#define PANELS_3(m) m(0) m(1) m(2)
#define PANELS_4(m) m(0) m(1) m(2) m(3)
#define EACH_ROW UNROLL for (int r = 0; r < ITEM_ROWS; r++)
#define ROW(r) (y + (r) * ITEMS_Y)

// When decoding, most work-items have none.
#define HAS_ROWS (ITEM_ROWS > 1 || task.first_row + y < ROWS)
// A work-item's keys, in the block from `key` on.
#define KEY(j) (STAGED ? key + x + (j) * ITEMS_X : key + 4 * x + (j))

// What the steps of a block take, and how it is passed on.
#define BLOCK PARAMS, const Task task, int key, int x, int y, local float4 *left, local float4 *right
#define THIS_BLOCK ARGS, task, key, x, y, left, right

// Adds the dot products of a work-item's queries and keys to `scores`.
INLINE void find_scores(BLOCK, float4 *scores, const int *query_starts);
// Starts on the first panel's values, before the softmax.
INLINE void prepare_values(BLOCK);
// Waits for the weights, and adds a panel's values to `sums`.
INLINE void add_panel(BLOCK, float4 *sums, int panel);

INLINE float add_products(float sum, float4 a, float4 b) {
    return MAD(a.w, b.w, MAD(a.z, b.z, MAD(a.y, b.y, MAD(a.x, b.x, sum))));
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
    local float4 left[TILE_ROWS * PITCH], right[STAGED ? SIDE * PITCH : 1], exchange[TILE_ROWS * ITEMS_X / 4];
    const Task task = locate(args, GROUP);
    const int x = (uint)get_local_id(0) % ITEMS_X, y = (uint)get_local_id(0) / ITEMS_X;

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
    DO_ROLLED {
        float4 scores[ITEM_ROWS];
        EACH_ROW scores[r] = 0;
        find_scores(THIS_BLOCK, scores, query_starts);

        EACH_ROW {
#define TERM(j) MASK_TERMS(1, mask_starts[r] + min(KEY(j), KEYS - 1) * mask_s0, 1)
            float4 terms = KEYS > 0 ? (float4)(EACH4(TERM)) : (float4)0;
            scores[r] = MAD(scores[r], (float4)as_float(SCALE), terms);
            scores[r] = (int4)(EACH4(KEY)) < (int4)ends[r] ? scores[r] : (float4)(-INFINITY);
            ((local float *)EXCHANGE_ROW(r))[x] = FOLD4(GREATER, scores[r]);
        }
        prepare_values(THIS_BLOCK);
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
#define ADD_PANEL(panel) add_panel(THIS_BLOCK, sums[panel], panel);
        EACH_PANEL(ADD_PANEL)
        key += SIDE;
    } while (key < task.end_key);

    EACH_ROW ((local float *)EXCHANGE_ROW(r))[x] = totals[r];
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_ROW {
        float total = total_across(EXCHANGE_ROW(r));
#define STORE_PANEL(panel)                                                                                      \
    store_sums(ARGS, task, task.first_row + ROW(r), task.first_column + panel * SIDE + 4 * x, sums[panel][r], \
               greatest[r], total);
        EACH_PANEL(STORE_PANEL)
    }
}
