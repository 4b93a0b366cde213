// What the attention kernels share: their tasks, the mask, and where results go.
//
// Slot 0 is the last axis of each view, slot 1 a query or a key, slot 2 the head, and the rest are the batch. The
// heads that share one head of keys and values make one matrix, whose rows run through those heads for each query.
//
//   KEYS, DEPTH              the number of keys, and the elements of a query or a key
//   SHARERS                  the heads of queries for each head of keys and values
//   SCALE, CAUSAL            the bits of the scale, and whether the causal rule applies
//   MASK                     0 for none, 1 for bools and 2 for floats
//   TILE_ROWS, TILE_COLUMNS  the results of one task. Tasks side by side each compute the same scores
//   PARTS, PART_KEYS         how the keys are cut. With several parts, a task leaves its state in `partials`,
//                            and `merge_parts` finishes
//   LINES                    the rows of all matrices
//
// A task takes its keys a block at a time, with an online softmax. A row's state is its greatest score so far, the
// total of exp(score - greatest), and the sums of the values so weighted. When the greatest rises, the rest shrinks.
// It starts as the lowest finite float, so a hidden key's minus infinity has no weight and makes no NaN.

#define ROWS (SIZE1 * SHARERS)
#define NO_SCORE (-FLT_MAX)
#define GREATER(a, b) fmax(a, b)

typedef struct {
    // Element [0, 0] of the keys and of the values.
    At head;
    // `end_key` allows for the causal rule, and may be below `first_key`.
    int matrix, part, first_row, first_column, first_key, end_key;
} Task;

INLINE At head_of(const Args args, uint matrix) {
    int head = split(&matrix, SIZE2 / SHARERS);
    At at = unravel(args, matrix, 3);
    at.c2 = head;
    return at;
}

// Where a row starts in the queries, the mask and the result. A row past the end repeats the last.
INLINE At row_at(const Args args, At head, int row) {
    uint query = min(row, ROWS - 1);
    head.c2 = head.c2 * SHARERS + split(&query, SHARERS);
    head.c1 = query;
    return head;
}

// How many keys, from the first on, a row may see; perhaps fewer than none.
INLINE int visible_keys(const Args args, At row) { return CAUSAL ? KEYS - (SIZE1 - 1 - row.c1) : KEYS; }

INLINE Task locate(const Args args, uint number) {
    const int row_tiles = CEIL_DIV(ROWS, TILE_ROWS);
    Task task;
    task.first_column = split(&number, CEIL_DIV(SIZE0, TILE_COLUMNS)) * TILE_COLUMNS;
    // Later queries see more keys, and the longest tasks had better not come last.
    task.first_row = (row_tiles - 1 - split(&number, row_tiles)) * TILE_ROWS;
    task.part = split(&number, PARTS);
    task.matrix = number;
    task.head = head_of(args, number);
    task.first_key = task.part * PART_KEYS;
    int visible = visible_keys(args, row_at(args, task.head, task.first_row + TILE_ROWS - 1));
    task.end_key = min(visible, task.first_key + min(PART_KEYS, KEYS - task.first_key));
    return task;
}

// What `width` elements of the mask, along the keys from `index` on, add to their scores.
#if MASK == 0
#define MASK_INDEX(row) 0
#define MASK_TERMS(width, index, count) ((CAT(float, width))0)
#define mask_s0 0
#define mask_s1 0
#define mask_s2 0
#else
#define MASK_INDEX(row) mask_index(row)
#if MASK == 1
#define MASK_TERMS(width, index, count) \
    (LOAD(mask, width, index, mask_s0, count) != 0 ? (CAT(float, width))0 : (CAT(float, width))(-INFINITY))
#else
#define MASK_TERMS(width, index, count) LOAD(mask, width, index, mask_s0, count)
#endif
#endif

// A row without any weight gives zeros.
INLINE void finish_row(PARAMS, At head, int row, int column, F sums, float total) {
    At at = row_at(args, head, row);
    at.c0 = column;
    VEC(finish)(ARGS, at, LEFT(column), total == 0 ? (F)0 : sums * (1 / total));
}

// A row's state in `partials` is its sums in whole vectors, and one more vector that starts with the other two.
#define PADDED_COLUMNS (CEIL_DIV(SIZE0, WIDTH) * WIDTH)
#define STATE(line, part) (partials_data + ((line) * PARTS + (part)) * (PADDED_COLUMNS + WIDTH))

// Takes a vector of a task's sums, which may lie outside the result.
INLINE void store_sums(PARAMS, Task task, int row, int column, F sums, float greatest, float total) {
    if (row >= ROWS || column >= SIZE0) return;
    if (PARTS == 1) {
        finish_row(ARGS, task.head, row, column, sums, total);
        return;
    }
    global float *state = STATE(task.matrix * ROWS + row, task.part);
    *(global F *)(state + column) = sums;
    if (column == 0) *(global float2 *)(state + PADDED_COLUMNS) = (float2)(greatest, total);
}

#if MAY_SPLIT
// A work-item makes one vector of results.
SMALL_KERNEL(merge_parts) {
    uint line = ITEM;
    const int column = split(&line, PADDED_COLUMNS / WIDTH) * WIDTH;
    if (line >= LINES) return;
    float greatest = NO_SCORE, total = 0;
    F sums = 0;
    for (int part = 0; part < PARTS; part++) greatest = GREATER(greatest, STATE(line, part)[PADDED_COLUMNS]);
    for (int part = 0; part < PARTS; part++) {
        global const float *state = STATE(line, part);
        float2 figures = *(global const float2 *)(state + PADDED_COLUMNS);
        float shrink = exp_negative_1(figures.x - greatest);
        total = MAD(figures.y, shrink, total);
        sums = MAD(*(global const F *)(state + column), (F)shrink, sums);
    }
    int row = split(&line, ROWS);
    finish_row(ARGS, head_of(args, line), row, column, sums, total);
}
#endif
