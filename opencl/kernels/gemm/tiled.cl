// GEMM through local memory, for GPUs. For a convolution it is an implicit GEMM: rows of `a` are
// gathered from the image as they are loaded, so no im2col matrix is stored.
//
//   TILE_M, TILE_N        the rows and columns of the result that a work-group computes
//   TILE_K                how much of K it takes in one step
//   ITEM_M, ITEM_N        the rows and columns that a work-item keeps in registers; multiples of 4
//   SLICES                the sets of work-items that share each step, each taking a slice of TILE_K
//   A_ALONG_K, B_ALONG_K  whether an input's vec4s run along K, rather than along M or N
//   A_ALIGNED, B_ALIGNED  whether each is one aligned load, and wholly inside or outside the matrix
//   TILES_M, TILES_N      the tiles that cover the result
//   ONE_TAP, WHOLE_TAPS   whether the window is 1x1, and whether the CHANNELS of a tap are whole vec4s
//   PANEL_STRIDE          the distance in `b` from one tile's columns to the next's
//
// Both hops are double-buffered. Each load is issued a step before its use: a tile ahead from global
// memory, and one k ahead from local memory.
//
//   global --FETCH_TILES--> registers --STORE_TILES--> local --read_factors--> registers --> sums

#define ITEMS_M (TILE_M / ITEM_M)
#define ITEMS_N (TILE_N / ITEM_N)
#define ITEMS (ITEMS_M * ITEMS_N * SLICES)
#define SLICE_K (TILE_K / SLICES)
#define ACC4 CAT(ACC, 4)
#define AS_ACC4 CAT(as_, ACC4)

// The vec4s in an input's tile of `width` rows or columns, and those that one work-item moves.
#define TILE_VEC4S(width) ((width) * TILE_K / 4)
#define ITEM_VEC4S(width) CEIL_DIV(TILE_VEC4S(width), ITEMS)

// A stage of local memory holds a tile of `a` and then one of `b`, with one line for each k. The
// spare vec4 in each line spreads stores over the banks.
#define PITCH_A (TILE_M / 4 + 1)
#define PITCH_B (TILE_N / 4 + 1)
#define STAGE_A (TILE_K * PITCH_A)
#define STAGE (STAGE_A + TILE_K * PITCH_B)

// The two inputs differ in type, so these two functions are defined once for each:
//
//   load_vec4_<input>    four elements `step` apart, of which the first `count` are inside; the rest are 0
//   matrix_vec4_<input>  the vec4 at `k` and at row or column `i` of `size`, with `k_left` of K to go.
//                        Past `size` it reads the edge again, which only feeds sums that are dropped
#define ELEMENT(input, index) FACTOR(input, 1, LOAD(input, 1, index, 1, 1))
#define DEFINE_LOADS(input, i_stride, k_stride, along_k, aligned)                                \
    INLINE ACC4 load_vec4_##input(PARAMS, int index, int step, int count) {                      \
        ACC4 vec4 = 0;                                                                           \
        if (aligned) {                                                                           \
            if (count <= 0) return vec4;                                                         \
            if (input##_code >= TYPE_q8_0) return AS_ACC4(LOAD(input, 4, index & -4, 1, 4));     \
            return FACTOR(input, 4, LOAD_FROM(input, 4, input##_data + index));                  \
        }                                                                                        \
        if (count > 0) vec4.x = ELEMENT(input, index);                                           \
        if (count > 1) vec4.y = ELEMENT(input, index + step);                                    \
        if (count > 2) vec4.z = ELEMENT(input, index + 2 * step);                                \
        if (count > 3) vec4.w = ELEMENT(input, index + 3 * step);                                \
        return vec4;                                                                             \
    }                                                                                            \
    INLINE ACC4 matrix_vec4_##input(PARAMS, int first, int i, int size, int k, int k_left) {     \
        int last = along_k ? size - 1 : (size - 1) & -4;                                         \
        int index = first + min(i, last) * i_stride + k * k_stride;                              \
        if (aligned || along_k) return load_vec4_##input(ARGS, index, k_stride, k_left);         \
        return load_vec4_##input(ARGS, index, i_stride, k_left > 0 ? size - i : 0);              \
    }
DEFINE_LOADS(a, a_s1, a_s0, A_ALONG_K, A_ALIGNED)
DEFINE_LOADS(b, b_s0, b_s1, B_ALONG_K, B_ALIGNED)

#if IS_CONVOLUTION
// Finds element `k` of an output pixel's im2col row, and says whether it is in the image or in the padding.
INLINE bool find_tap(const Args args, At at, uint k, int *index) {
    uint channel = k, tap_x = 0, tap_y = 0;
    if (!ONE_TAP) {
        tap_y = k;
        channel = PEEL(&tap_y, CHANNELS), tap_x = PEEL(&tap_y, TAPS_X);
    }
    uint x = at.c1 * STRIDE_X - PAD_X + tap_x * DILATION_X, y = at.c2 * STRIDE_Y - PAD_Y + tap_y * DILATION_Y;
    *index = channel * a_s0 + x / UPSAMPLING_X * a_s1 + y / UPSAMPLING_Y * a_s2 + at.c3 * a_s3 + at.c4 * a_s4;
    return x < IMAGE_X && y < IMAGE_Y;
}

INLINE ACC4 fetch_a(PARAMS, At batch, int row, int k, int k_left) {
    At at = with_row(args, batch, min(row, ROWS - 1));
    int index;
    if (WHOLE_TAPS) {
        bool found = find_tap(args, at, k, &index);
        return load_vec4_a(ARGS, index, a_s0, found && k_left > 0 ? 4 : 0);
    }
    ACC lanes[4];
    FOR_ARRAY(e, 4)
        lanes[e] = find_tap(args, at, k + e, &index) && e < k_left ? ELEMENT(a, index) : 0;
    return (ACC4)(lanes[0], lanes[1], lanes[2], lanes[3]);
}
#else
INLINE ACC4 fetch_a(PARAMS, At batch, int row, int k, int k_left) {
    return matrix_vec4_a(ARGS, a_index(batch), row, ROWS, k, k_left);
}
#endif

// Which row or column (x) and which k (y) of an input's tile a vec4 starts at.
INLINE int2 place_vec4(uint number, uint width, int along_k) {
    if (along_k) return (int2)(number / 2 % width, number % 2 * 4 + number / (2 * width) * 8);
    return (int2)(number % (width / 4) * 4, number / (width / 4));
}

// The steps of the main loop are macros over the kernel's variables. As functions they are optimised
// before they are inlined, which merges FETCH_TILES's two branches and keeps more values live.

// Runs a statement for each of this work-item's vec4s `v` of a tile, with its `place` there.
#define FOR_EACH_VEC4(width, along_k, statement)                                             \
    FOR_ARRAY(v, ITEM_VEC4S(width)) {                                                        \
        int2 place = place_vec4(id + v * ITEMS, width, along_k);                             \
        if (TILE_VEC4S(width) % ITEMS == 0 || id + v * ITEMS < TILE_VEC4S(width)) statement; \
    }

#define FETCH_VEC4S(k, k_left)                                                          \
    FOR_EACH_VEC4(TILE_M, A_ALONG_K,                                                    \
                  next_a[v] = fetch_a(ARGS, batch, row + place.x, k + place.y, k_left)) \
    FOR_EACH_VEC4(TILE_N, B_ALONG_K,                                                    \
                  next_b[v] = matrix_vec4_b(ARGS, b_first, place.x, COLUMNS - column, k + place.y, k_left))

// From global memory to registers. The branch spares full tiles their checks, and keeps the compiler
// from moving the loads down to their use.
#define FETCH_TILES(k)                        \
    if (k + TILE_K <= k_end) {                \
        FETCH_VEC4S(k, 4)                     \
    } else {                                  \
        FETCH_VEC4S(k, k_end - (k) - place.y) \
    }

// A vec4 along K is transposed as it is stored.
INLINE void store_vec4(local ACC4 *lines, int pitch, int2 at, int along_k, ACC4 vec4) {
    if (along_k) {
        local ACC *to = (local ACC *)(lines + at.y * pitch) + at.x;
        to[0] = vec4.x;
        to[4 * pitch] = vec4.y;
        to[8 * pitch] = vec4.z;
        to[12 * pitch] = vec4.w;
    } else {
        lines[at.y * pitch + (uint)at.x / 4] = vec4;
    }
}

// From registers to a stage, which the whole work-group may then read.
#define STORE_TILES()                                                                         \
    FOR_EACH_VEC4(TILE_M, A_ALONG_K,                                                          \
                  store_vec4(stages + stage, PITCH_A, place, A_ALONG_K, next_a[v]))           \
    FOR_EACH_VEC4(TILE_N, B_ALONG_K,                                                          \
                  store_vec4(stages + stage + STAGE_A, PITCH_B, place, B_ALONG_K, next_b[v])) \
    barrier(CLK_LOCAL_MEM_FENCE);

// A work-item's factors for one `k` of its slice. The pointers include the stage, which leaves
// constant offsets.
INLINE void read_factors(local const ACC4 *from_a, local const ACC4 *from_b, int k, ACC4 *a, ACC4 *b) {
    UNROLL for (int v = 0; v < ITEM_M / 4; v++) a[v] = from_a[k * PITCH_A + v * ITEMS_M];
    UNROLL for (int v = 0; v < ITEM_N / 4; v++) b[v] = from_b[k * PITCH_B + v * ITEMS_N];
}

// The microkernel: adds the outer product of the factors to the sums.
INLINE void add_outer_product(ACC4 sums[ITEM_M][ITEM_N / 4], const ACC4 *a, const ACC4 *b) {
    UNROLL for (int r = 0; r < ITEM_M; r++) {
        ACC4 four = a[r / 4];
        ACC factor = r % 4 == 0 ? four.x : r % 4 == 1 ? four.y : r % 4 == 2 ? four.z : four.w;
        UNROLL for (int v = 0; v < ITEM_N / 4; v++) ACCUMULATE(sums[r][v], (ACC4)factor, b[v]);
    }
}

// The sums leave through local memory, in passes of PASS_M rows of each work-item. That adds the
// slices up, puts neighbouring work-items on neighbouring columns, and keeps the epilogue in a loop.
#define FITS(rows) (ITEMS * ITEM_N / 4 * (rows) <= 2 * STAGE)
#define PASS_M (FITS(ITEM_M) ? ITEM_M : FITS(4) ? 4 : FITS(2) ? 2 : 1)
#define ROW_VEC4S (TILE_N / 4)
#define PASS_VEC4S (PASS_M * ITEMS_M * ROW_VEC4S)

// From local memory to the result: the rows from `pass` on.
INLINE void store_pass(PARAMS, local const ACC4 *spilled, At batch, int first_row, int column, uint split,
                       uint id, int pass) {
    for (int v = 0; v < CEIL_DIV(PASS_VEC4S, ITEMS); v++) {
        // This vec4 is from row `r` of a work-item at `y`.
        uint number = id + v * ITEMS;
        uint r = pass + number / (ROW_VEC4S * ITEMS_M), y = number / ROW_VEC4S % ITEMS_M;
        int row = first_row + (r / 4 * ITEMS_M + y) * 4 + r % 4;
        At at = with_row(args, batch, row);
        at.c0 = column + number % ROW_VEC4S * 4;
        if ((PASS_VEC4S % ITEMS != 0 && number >= PASS_VEC4S) || row >= ROWS || at.c0 >= COLUMNS) continue;
        ACC4 total = spilled[number];
        UNROLL for (int slice = 1; slice < SLICES; slice++) total += spilled[number + slice * PASS_VEC4S];
        store_sums(ARGS, at, split, total);
    }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(PARAMS) {
    local ACC4 stages[2 * STAGE];
    // From the fastest on, GROUP counts through the tiles across, the tiles down, the splits and the batch.
    const uint id = get_local_id(0);
    uint index = GROUP;
    const int tile_n = PEEL(&index, TILES_N), column = tile_n * TILE_N, row = PEEL(&index, TILES_M) * TILE_M;
    const uint split = PEEL(&index, SPLITS);
    const At batch = unravel(args, index, ROW_END);
    const int k_begin = (FIRST_SPLIT + split) * SPLIT_K, k_end = k_begin + min(K - k_begin, SPLIT_K);
    const int b_first = b_index(batch) + tile_n * PANEL_STRIDE;

    // A work-item has every ITEMS_M-th vec4 of rows from `y` on, and every ITEMS_N-th of columns from `x` on.
    // Pairs read the same columns and sets of 8 the same rows: local memory serves each such vec4 once.
    const uint lanes = ITEMS_N < 8 ? ITEMS_N : 8, rest = id / (2 * lanes), slice = id / (ITEMS_M * ITEMS_N);
    const uint y = id % 2 + rest % (ITEMS_M / 2) * 2;
    const uint x = id / 2 % lanes + rest / (ITEMS_M / 2) % (ITEMS_N / lanes) * lanes;
    local const ACC4 *from_a = stages + slice * SLICE_K * PITCH_A + y;
    local const ACC4 *from_b = stages + STAGE_A + slice * SLICE_K * PITCH_B + x;

    ACC4 sums[ITEM_M][ITEM_N / 4], factors_a[2][ITEM_M / 4], factors_b[2][ITEM_N / 4];
    ACC4 next_a[ITEM_VEC4S(TILE_M)], next_b[ITEM_VEC4S(TILE_N)];
    UNROLL for (int r = 0; r < ITEM_M; r++)
        UNROLL for (int v = 0; v < ITEM_N / 4; v++) sums[r][v] = 0;

    // The offset of the stage being read: 0 and STAGE by turns.
    uint stage = 0;
    FETCH_TILES(k_begin)
    STORE_TILES()
    read_factors(from_a, from_b, 0, factors_a[0], factors_b[0]);
    // At least one step, of zeros if need be: PoCL 5 miscompiles a barrier in a loop that may be skipped.
    int k = k_begin;
    DO_ROLLED {
        FETCH_TILES(k + TILE_K)
        UNROLL for (int d = 0; d < SLICE_K; d += 2) {
            read_factors(from_a + stage, from_b + stage, d + 1, factors_a[1], factors_b[1]);
            add_outer_product(sums, factors_a[0], factors_b[0]);
            if (d == SLICE_K - 2) {
                stage = STAGE - stage;
                STORE_TILES()
            }
            read_factors(from_a + stage, from_b + stage, (d + 2) % SLICE_K, factors_a[0], factors_b[0]);
            add_outer_product(sums, factors_a[1], factors_b[1]);
        }
        k += TILE_K;
    } while (k < k_end);

    KEEP_ROLLED for (int pass = 0; pass < ITEM_M; pass += PASS_M) {
        barrier(CLK_LOCAL_MEM_FENCE);
        // In a function of its own, this loop would keep the sums out of registers.
        FOR_ARRAY(r, ITEM_M) {
            if (r - r % PASS_M != pass) continue;
            local ACC4 *to = stages + slice * PASS_VEC4S + (r % PASS_M * ITEMS_M + y) * ROW_VEC4S + x;
            UNROLL for (int v = 0; v < ITEM_N / 4; v++) to[v * ITEMS_N] = sums[r][v];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        store_pass(ARGS, stages, batch, row, column, split, id, pass);
    }
}
