// The walk: the loops of every kernel whose outputs are independent. It calls `visit`, which a later
// file defines, once for every SPAN elements along slot 0.
//
//   SPAN, SPANS  the elements of one visit, and the visits along slot 0
//   BAND, BANDS  the neighbours along slot 1 whose spans make one cell, and how many such bands there
//                are. Where an operand is transposed, a band uses its cache lines whole
//   CELLS        the cells in all
//   RUN          on a CPU, the cells of one work-item
//   AHEAD        on a CPU, how many elements ahead it prefetches; 0 unless the lowering says so

#ifndef AHEAD
#define AHEAD 0
#endif

INLINE void visit(PARAMS, At at, int count);

#if VECTOR_CPU
// A work-item takes RUN cells in a row.
INLINE void walk_cells(PARAMS) {
    uint cell = ITEM * RUN, end = min(cell + RUN, (uint)CELLS);
    while (cell < end) {
        uint index = cell;
        int first = PEEL(&index, SPANS), top = PEEL(&index, BANDS) * BAND;
        int stop = min((uint)SPANS, first + (end - cell)), rows = BAND == 1 ? 1 : min(BAND, SIZE1 - top);
        At at = unravel(args, index, 2);
        for (at.c0 = first * SPAN; at.c0 < stop * SPAN; at.c0 += SPAN)
            for (int row = 0; row < rows; row++) {
                at.c1 = top + row;
                // The hardware foresees neither a band's accesses nor those across a page's end.
                // In a band, every other visit is enough to reach each line.
                At ahead = at;
                ahead.c0 += BAND > SPAN ? 4 * SPAN + (row / 2 & (SPAN - 1)) : AHEAD;
                if (AHEAD > 0 && (BAND <= SPAN || ((at.c0 / SPAN ^ row) & 1) == 0)) {
                    PREFETCH_EPILOGUE(ahead);
                    PREFETCH_DST(dst_index(ahead));
                }
                visit(ARGS, at, LEFT(at.c0));
            }
        cell += stop - first;
    }
}
#else
// Neighbouring work-items take the rows of one cell.
INLINE void walk_cells(PARAMS) {
    uint index = ITEM;
    int row = PEEL(&index, BAND);
    if (index >= CELLS) return;
    int span = PEEL(&index, SPANS), band = PEEL(&index, BANDS);
    At at = unravel(args, index, 2);
    at.c0 = span * SPAN;
    at.c1 = band * BAND + row;
    if (BAND == 1 || at.c1 < SIZE1) visit(ARGS, at, LEFT(at.c0));
}
#endif

#if !(RECORDED && MAY_TRANSPOSE)
KERNEL(walk) { walk_cells(ARGS); }
#endif
#ifdef SPECIALISED_ARGS
KERNEL(walk_specialised) { walk_cells(SPECIALISED_ARGS); }
#endif

// The coordinates in `slot` of a vector's lanes; those past `count` repeat the last.
INLINE I lane_coordinates(At at, int count, int slot) {
    return coordinate(at, slot) + (slot == 0 ? min(IOTA, (I)(count - 1)) : (I)0);
}

#ifdef x_type
#define X VEC(LANE_OF(x))

// The index in `x` of each lane.
INLINE I lane_indices(const Args args, At at, int count) {
    return x_index(at) + min(IOTA, (I)(count - 1)) * x_s0;
}

// Whether a step of so many elements keeps a vector of `x` aligned.
#define KEEPS_ALIGNED(stride) (((stride) & (WIDTH - 1)) == 0)

// A vector of an image's channels, at a pixel that lies `shift` elements from the first.
#define LOAD_PIXEL(at, shift, count)                                                                          \
    LOAD_ALIGNED_IF(x, KEEPS_ALIGNED(ROW_STRIDE) && KEEPS_ALIGNED(COLUMN_STRIDE), WIDTH, x_index(at) + (shift), \
                    x_s0, count)

// The elements of `x` at any indices.
INLINE X pick(PARAMS, I indices) {
#define PICK_LANE(j) LOAD(x, 1, LANE(indices, j), 0, 1)
    return (X)(EACH(PICK_LANE));
}
#endif

// For the loops over a window, where it is small and constant.
#if defined UNROLLED && UNROLLED
#define UNROLL_TAPS UNROLL
#else
#define UNROLL_TAPS
#endif
