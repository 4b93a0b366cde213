// The direct GEMM on a GPU. Where it can, it takes four k at a time, from one vec4 of each row.
//
//   A_ALIGNED   whether each run starts with an aligned vec4
//   A_IS_FAR    whether `a` reaches past 4 GiB into its buffer
//   IN_HALF     whether vec4s are multiplied in f16
//   B_IS_IMAGE  whether the panels are read through an image, which has a texel for each vec4
//
// A Mali has 64 registers for all this. So arrays are indexed by constants alone, and a row is an offset
// rather than a pointer. SPLIT_K is always an argument, since Mesa unrolls a loop of known length whatever it is told.

#if IN_HALF
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif

#define FOR_EACH_ROW FOR_ARRAY(r, ITEM_M)
#define FOR_EACH_VECTOR FOR_ARRAY(v, VECTORS)

// A place in `a`, in bytes from the start of its buffer.
#if A_IS_FAR
typedef size_t Row;
#else
typedef uint Row;
#endif
#define A_BYTES(elements) ((Row)(elements) * (Row)sizeof(RAW_OF(a)))
#define A_AT(row) ((global const RAW_OF(a) *)((global const char *)a_buffer + (row)))

// A place in the panels, its distance to the next k, and vec4 `i` from there: as factors, and as halves.
#if B_IS_IMAGE
typedef int Panel;
#define PANEL_AT(index) ((uint)(b_offset + (index)) / 4)
#define PANEL_STEP VECTORS
#if INTEGERS
#define PANEL_FACTORS(i) FACTOR(b, 4, read_imageui(b_buffer, panel + (i)))
#else
#define PANEL_FACTORS(i) read_imagef(b_buffer, panel + (i))
#endif
#define PANEL_HALVES(i) read_imageh(b_buffer, panel + (i))
#else
typedef global const RAW_OF(b) *Panel;
#define PANEL_AT(index) (b_data + (index))
#define PANEL_STEP PANEL
#define PANEL_FACTORS(i) FACTOR(b, 4, LOAD_FROM(b, 4, panel + 4 * (i)))
#define PANEL_HALVES(i) ((global const half4 *)panel)[i]
#endif

// The microkernel: adds the products of the `d`-th k from here to sums of a vector type. `factor` is that of row `r`.
#define ADD_OUTER_PRODUCT(type, sums, factor, load_columns, d)        \
    FOR_EACH_VECTOR {                                                 \
        type columns = load_columns((d) * VECTORS + (int)v);          \
        FOR_EACH_ROW ACCUMULATE(sums[r][v], (type)(factor), columns); \
    }

#define ADVANCE(steps, stride)                           \
    FOR_EACH_ROW rows[r] += A_BYTES((steps) * (stride)); \
    panel += (steps) * PANEL_STEP, count -= (steps);

// Takes four k. `vec4` has the factors of row `r`.
#define ADD_FOUR(type, sums, vec4, load_columns)               \
    type vec4s[ITEM_M];                                        \
    FOR_EACH_ROW vec4s[r] = vec4;                              \
    ADD_OUTER_PRODUCT(type, sums, vec4s[r].x, load_columns, 0) \
    ADD_OUTER_PRODUCT(type, sums, vec4s[r].y, load_columns, 1) \
    ADD_OUTER_PRODUCT(type, sums, vec4s[r].z, load_columns, 2) \
    ADD_OUTER_PRODUCT(type, sums, vec4s[r].w, load_columns, 3) \
    ADVANCE(4, 1)

// The most products that are added in f16, before their sum joins the total in f32.
#define HALF_TERMS 32

// Adds the next `count` k, which are one run, and moves the rows past them. Returns the panel's next place.
INLINE Panel add_run(PARAMS, SUM sums[ITEM_M][VECTORS], Row rows[ITEM_M], Panel panel, int count, bool in_half) {
#if IN_HALF
    KEEP_ROLLED while (in_half && A_ALIGNED && count >= 4) {
        half4 partial[ITEM_M][VECTORS];
        FOR_EACH_ROW FOR_EACH_VECTOR partial[r][v] = 0;
        const int stop = max(count - HALF_TERMS, 0) + 4;
        DO_ROLLED {
            ADD_FOUR(half4, partial, *(global const half4 *)A_AT(rows[r]), PANEL_HALVES)
        } while (count >= stop);
        FOR_EACH_ROW FOR_EACH_VECTOR sums[r][v] += convert_float4(partial[r][v]);
    }
#else
    if (A_ALIGNED && count >= 4) {
        DO_ROLLED {
            ADD_FOUR(SUM, sums, FACTOR(a, 4, LOAD_FROM(a, 4, A_AT(rows[r]))), PANEL_FACTORS)
        } while (count >= 4);
    }
#endif
    KEEP_ROLLED while (count > 0) {
        ACC factors[ITEM_M];
        FOR_EACH_ROW factors[r] = FACTOR(a, 1, LOAD_FROM(a, 1, A_AT(rows[r])));
        ADD_OUTER_PRODUCT(SUM, sums, factors[r], PANEL_FACTORS, 0)
        ADVANCE(1, a_s0)
    }
    return panel;
}

// Takes the sums of a block. With `in_half`, an overflow on the way leaves a sum infinite or NaN.
INLINE void sum_block(PARAMS, SUM sums[ITEM_M][VECTORS], At batch, int top, int panel_number, uint split,
                      bool in_half) {
    const int k_begin = (FIRST_SPLIT + split) * SPLIT_K, k_end = k_begin + min(K - k_begin, SPLIT_K);
    Panel panel = PANEL_AT(b_index(batch) + panel_number * PANEL_STRIDE + k_begin * PANEL);
    Row rows[ITEM_M];
    FOR_EACH_ROW {
        At at = with_row(args, batch, min(top + (int)r, ROWS - 1));
        rows[r] = A_BYTES(a_offset + a_index(at));
        FOR_EACH_VECTOR sums[r][v] = 0;
    }
#if IS_CONVOLUTION
    // How far into their windows the rows are.
    int place = 0;
    KEEP_ROLLED for (int k = k_begin; k < k_end;) {
        // A split may begin or end inside a run.
        uint run_y = k;
        const int skipped = PEEL(&run_y, RUN), run_x = PEEL(&run_y, RUNS_X), count = min(RUN - skipped, k_end - k);
        const int start = run_y * STEP_Y + run_x * STEP_X + skipped * a_s0;
        FOR_EACH_ROW rows[r] += A_BYTES(start - place);
        if (FINDS_TAPS) FOR_EACH_ROW rows[r] = A_BYTES(a_offset + tap_index(args, batch, top + r, run_x, run_y) + start);
        panel = add_run(ARGS, sums, rows, panel, count, in_half);
        place = start + count * a_s0, k += count;
    }
#else
    FOR_EACH_ROW rows[r] += A_BYTES(k_begin * a_s0);
    add_run(ARGS, sums, rows, panel, k_end - k_begin, in_half);
#endif
}

INLINE bool are_finite(SUM sums[ITEM_M][VECTORS]) {
    float4 total = 0;
    FOR_EACH_ROW FOR_EACH_VECTOR total += as_float4(sums[r][v]);
    return isfinite(FOLD4(PLUS, total));
}

KERNEL(gemm) {
    int top, panel_number, split;
    At batch;
    if (!find_block(args, ITEM_M, &top, &panel_number, &split, &batch)) return;

    // After an overflow in f16, the block is summed again in f32.
    SUM sums[ITEM_M][VECTORS];
    KEEP_ROLLED for (bool in_half = IN_HALF;; in_half = false) {
        sum_block(ARGS, sums, batch, top, panel_number, split, in_half);
        if (!in_half || are_finite(sums)) break;
    }

    // The rows move up as they are stored, so one copy of the epilogue serves them all.
    KEEP_ROLLED for (int row = top; row < min(top + ITEM_M, ROWS); row++) {
        At at = with_row(args, batch, row);
        FOR_EACH_VECTOR {
            at.c0 = (FIRST_PANEL + panel_number) * PANEL + v * 4;
            if (at.c0 < COLUMNS) store_sums(ARGS, at, split, sums[0][v]);
            UNROLL for (int r = 1; r < ITEM_M; r++) sums[r - 1][v] = sums[r][v];
        }
    }
}
