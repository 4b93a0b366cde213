// A product through local memory. A work-group computes TILE_M x TILE_N sums, TILE_K terms at a
// time, and a work-item ITEM_M x ITEM_N of them. SLICES sets of work-items share the terms.
//
// Elements travel in quads: four along the terms if a side's ALONG_K is set, else four across
// them. If its WHOLE is set, each quad is one aligned vector, and all inside or all outside.

#define ITEMS_M (TILE_M / ITEM_M)
#define ITEMS_N (TILE_N / ITEM_N)
#define ITEMS (ITEMS_M * ITEMS_N * SLICES)
#define SLICE_K (TILE_K / SLICES)
#define QUADS(width) CEIL_DIV((width) * TILE_K / 4, ITEMS)
#define QUAD CAT(TERM, 4)
#define AS_QUAD CAT(as_, QUAD)

// A stage holds a tile of each side, term by term. The spare quad spreads stores over the banks.
#define PITCH_M (TILE_M / 4 + 1)
#define PITCH_N (TILE_N / 4 + 1)
#define STAGE_A (TILE_K * PITCH_M)
#define STAGE (STAGE_A + TILE_K * PITCH_N)

// Which row or column (x) and term (y) of a tile a quad starts at.
INLINE int2 place(uint number, uint width, int along_k) {
    if (along_k) return (int2)(number / 2 % width, number % 2 * 4 + number / (2 * width) * 8);
    return (int2)(number % (width / 4) * 4, number / (width / 4));
}

// fetch_<side> loads a quad whose first `count` elements are inside; the rest are 0.
// quad_<side> finds one in a matrix, at row or column `i` of `size` and at term `k`, with `left`
// terms to go. Past `size` it reads the edge again, which only feeds sums that are dropped.
#define ELEMENT(side, index) CAT(as_, TERM)(LOAD(side, 1, index, 1, 1))
#define DEFINE_SIDE(side, across, along, along_k, whole)                                           \
    INLINE QUAD fetch_##side(PARAMS, int index, int step, int count) {                             \
        QUAD vec4 = 0;                                                                             \
        if (whole) {                                                                               \
            if (count <= 0) return vec4;                                                           \
            if (side##_code >= TYPE_q8_0) return AS_QUAD(LOAD(side, 4, index & -4, 1, 4));         \
            return AS_QUAD(CAT3(load_, side##_type, _4)(side##_data + index, 0, 0, 1, 4));         \
        }                                                                                          \
        if (count > 0) vec4.x = ELEMENT(side, index);                                              \
        if (count > 1) vec4.y = ELEMENT(side, index + step);                                       \
        if (count > 2) vec4.z = ELEMENT(side, index + 2 * step);                                   \
        if (count > 3) vec4.w = ELEMENT(side, index + 3 * step);                                   \
        return vec4;                                                                               \
    }                                                                                              \
    INLINE QUAD quad_##side(PARAMS, int first, int i, int size, int k, int left) {                 \
        int index = first + min(i, along_k ? size - 1 : (size - 1) & -4) * across + k * along;     \
        if (whole || along_k) return fetch_##side(ARGS, index, along, left);                       \
        return fetch_##side(ARGS, index, across, left > 0 ? size - i : 0);                         \
    }
DEFINE_SIDE(a, a_s1, a_s0, A_ALONG_K, A_WHOLE)
DEFINE_SIDE(b, b_s0, b_s1, B_ALONG_K, B_WHOLE)

#if ROW_END == 2
INLINE QUAD quad_of_rows(PARAMS, At batch, int row, int k, int left) {
    return quad_a(ARGS, a_index(batch), row, ROWS, k, left);
}
#else
// Finds term `k` of an output pixel in the image, and says whether it is there or in the padding.
INLINE bool find_tap(const Args args, At at, uint k, int *index) {
    uint tap = k / CHANNELS, tap_y = tap / TAPS_X;
    uint x = at.c1 * STRIDE_X - PAD_X + (tap - tap_y * TAPS_X) * DILATION_X;
    uint y = at.c2 * STRIDE_Y - PAD_Y + tap_y * DILATION_Y;
    *index = (k - tap * CHANNELS) * a_s0 + x * a_s1 + y * a_s2 + at.c3 * a_s3 + at.c4 * a_s4;
    return x < IMAGE_X && y < IMAGE_Y;
}

INLINE QUAD quad_of_rows(PARAMS, At batch, int row, int k, int left) {
    At at = with_row(args, batch, min(row, ROWS - 1));
    int index;
    if (CHANNELS % 4 == 0) {
        bool found = find_tap(args, at, k, &index);
        return fetch_a(ARGS, index, a_s0, found && left > 0 ? 4 : 0);
    }
    TERM terms[4];
    UNROLL for (int e = 0; e < 4; e++)
        terms[e] = find_tap(args, at, k + e, &index) && e < left ? ELEMENT(a, index) : 0;
    return (QUAD)(terms[0], terms[1], terms[2], terms[3]);
}
#endif

INLINE void stash(local QUAD *tile, int pitch, int2 at, int along_k, QUAD vec4) {
    if (along_k) {
        local TERM *to = (local TERM *)(tile + at.y * pitch) + at.x;
        to[0] = vec4.x, to[4 * pitch] = vec4.y, to[8 * pitch] = vec4.z, to[12 * pitch] = vec4.w;
    } else {
        tile[at.y * pitch + (uint)at.x / 4] = vec4;
    }
}

// Runs over this work-item's quads `q` of a tile, each with its place `p`.
#define EACH_QUAD(width, along_k, statement)                                                       \
    UNROLL for (int q = 0; q < QUADS(width); q++) {                                                \
        int2 p = place(item + q * ITEMS, width, along_k);                                          \
        if (width * TILE_K / 4 % ITEMS == 0 || item + q * ITEMS < width * TILE_K / 4) statement;   \
    }

// From global memory to registers. The branch spares whole tiles their checks, and keeps the
// compiler from moving the loads down to their use.
#define FETCH(k) if (k + TILE_K <= end) { FETCH_SOME(k, 4) } else { FETCH_SOME(k, end - (k) - p.y) }
#define FETCH_SOME(k, left)                                                                        \
    EACH_QUAD(TILE_M, A_ALONG_K, next_a[q] = quad_of_rows(ARGS, batch, row + p.x, k + p.y, left))  \
    EACH_QUAD(TILE_N, B_ALONG_K, next_b[q] = quad_b(ARGS, b_first, p.x, COLUMNS - column, k + p.y, left))

// From there to a stage.
#define STASH                                                                                      \
    EACH_QUAD(TILE_M, A_ALONG_K, stash(stages + stage, PITCH_M, p, A_ALONG_K, next_a[q]))          \
    EACH_QUAD(TILE_N, B_ALONG_K, stash(stages + stage + STAGE_A, PITCH_N, p, B_ALONG_K, next_b[q])) \
    barrier(CLK_LOCAL_MEM_FENCE);

// And one term's factors from the stage. Adding `stage` to the pointer first leaves constant offsets.
#define READ(set, d)                                                                               \
    UNROLL for (int q = 0; q < ITEM_M / 4; q++)                                                    \
        factors_a[set][q] = (own_a + stage)[(d) * PITCH_M + q * ITEMS_M];                          \
    UNROLL for (int q = 0; q < ITEM_N / 4; q++)                                                    \
        factors_b[set][q] = (own_b + stage)[(d) * PITCH_N + q * ITEMS_N];

// The sums leave through local memory, PASS_M rows of each work-item at a time. That adds the
// slices up, puts neighbouring work-items on neighbouring columns, and keeps the epilogue in a loop.
#define FITS(rows) (ITEMS * ITEM_N / 4 * (rows) <= 2 * STAGE)
#define PASS_M (FITS(ITEM_M) ? ITEM_M : FITS(4) ? 4 : FITS(2) ? 2 : 1)
#define PASS_QUADS (PASS_M * ITEMS_M * TILE_N / 4)

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void product(PARAMS) {
    local QUAD stages[2 * STAGE];
    const uint item = get_local_id(0), tiles_m = CEIL_DIV(ROWS, TILE_M), tiles_n = CEIL_DIV(COLUMNS, TILE_N);
    const uint line = GROUP / tiles_n, plane = line / tiles_m, split = plane % SPLITS;
    const int tile_n = GROUP - line * tiles_n, column = tile_n * TILE_N;
    const int row = (line - plane * tiles_m) * TILE_M;
    const At batch = unravel(args, plane / SPLITS, ROW_END);
    const int begin = split * SPLIT_DEPTH, end = begin + min(DEPTH - begin, SPLIT_DEPTH);
    const int b_first = b_index(batch) + tile_n * PANEL_STRIDE;

    // Pairs of work-items read the same columns and sets of 8 the same rows: local memory
    // serves each such quad once.
    const uint lanes = ITEMS_N < 8 ? ITEMS_N : 8, rest = item / (2 * lanes), slice = item / (ITEMS_M * ITEMS_N);
    const uint y = item % 2 + rest % (ITEMS_M / 2) * 2;
    const uint x = item / 2 % lanes + rest / (ITEMS_M / 2) % (ITEMS_N / lanes) * lanes;
    local const QUAD *own_a = stages + slice * SLICE_K * PITCH_M + y;
    local const QUAD *own_b = stages + STAGE_A + slice * SLICE_K * PITCH_N + x;

    QUAD sum[ITEM_M][ITEM_N / 4], factors_a[2][ITEM_M / 4], factors_b[2][ITEM_N / 4];
    QUAD next_a[QUADS(TILE_M)], next_b[QUADS(TILE_N)];
    UNROLL for (int r = 0; r < ITEM_M; r++) UNROLL for (int q = 0; q < ITEM_N / 4; q++) sum[r][q] = 0;

    // Each load is issued a step before its use: a tile ahead from global memory, a term ahead from local.
    uint stage = 0;
    FETCH(begin) STASH READ(0, 0)
    // At least one turn, of zeros if need be: PoCL 5 miscompiles a barrier in a loop that may be skipped.
    int k = begin;
    _Pragma("unroll 1") do {
        FETCH(k + TILE_K)
        UNROLL for (int d = 0; d < SLICE_K; d++) {
            if (d == SLICE_K - 1) {
                stage = STAGE - stage;
                STASH
            }
            READ((d + 1) % 2, (d + 1) % SLICE_K)
            UNROLL for (int r = 0; r < ITEM_M; r++) {
                QUAD four = factors_a[d % 2][r / 4];
                TERM factor = r % 4 == 0 ? four.x : r % 4 == 1 ? four.y : r % 4 == 2 ? four.z : four.w;
                UNROLL for (int q = 0; q < ITEM_N / 4; q++)
                    ACCUMULATE(sum[r][q], (QUAD)factor, factors_b[d % 2][q]);
            }
        }
        k += TILE_K;
    } while (k < end);

    _Pragma("unroll 1") for (int pass = 0; pass < ITEM_M; pass += PASS_M) {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int r = 0; r < ITEM_M; r++) {
            if (r - r % PASS_M != pass) continue;
            local QUAD *to = stages + slice * PASS_QUADS + (r % PASS_M * ITEMS_M + y) * (TILE_N / 4) + x;
            UNROLL for (int q = 0; q < ITEM_N / 4; q++) to[q * ITEMS_N] = sum[r][q];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int q = 0; q < CEIL_DIV(PASS_QUADS, ITEMS); q++) {
            uint number = item + q * ITEMS, r = pass + number / (TILE_N / 4 * ITEMS_M);
            int i = row + (r / 4 * ITEMS_M + number / (TILE_N / 4) % ITEMS_M) * 4 + r % 4;
            At at = with_row(args, batch, i);
            at.c0 = column + number % (TILE_N / 4) * 4;
            if ((PASS_QUADS % ITEMS != 0 && number >= PASS_QUADS) || i >= ROWS || at.c0 >= COLUMNS) continue;
            QUAD total = stages[number];
            UNROLL for (int s = 1; s < SLICES; s++) total += stages[number + s * PASS_QUADS];
            deliver(ARGS, at, split, total);
        }
    }
}
