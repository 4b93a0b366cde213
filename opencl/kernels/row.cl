// Softmax and the norms, along slot 0, in three passes: a centre (the greatest value, or the mean),
// a spread around it, and the results. Layer norm's second pass also sums the distances from the
// centre, its drift, which corrects the rounding of the mean.
//
//   ROWS               the rows in all
//   PARTS, PART_STEPS  the parts into which a row is cut, and the vectors of each. With several, `measure`
//                      leaves the centre and spread of each in `partials`, and `normalize_rows` merges them
//   REDUCERS           the neighbouring work-items that take one part, with a work-group reduction in each pass
//   GROUP_REDUCES      whether there is local memory for that; without it, REDUCERS is 1
//   HELD               the vectors that a work-item keeps in registers from pass to pass

#define SOFTMAX 0
#define LOG_SOFTMAX 1
#define LAYER_NORM 2
#define RMS_NORM 3
#define BY_MAX (OP == SOFTMAX || OP == LOG_SOFTMAX)
#define MAX_OF(a, b) ((b) > (a) ? (b) : (a))
#if BY_MAX
#define CENTRE_OF MAX_OF
#else
#define CENTRE_OF PLUS
#endif

// What reducers exchange: a centre or a spread, and for layer norm a drift.
#if OP == LAYER_NORM
#define Figures float2
#define FIGURES(main, drift) (float2)(main, drift)
#define MAIN(figures) (figures).x
#define DRIFT(figures) (figures).y
#else
#define Figures float
#define FIGURES(main, drift) (main)
#define MAIN(figures) (figures)
#define DRIFT(figures) 0.0f
#endif

// What a work-item adds up in. A GPU has no vector units, and runs more work-items if each has fewer registers.
#if VECTOR_CPU
#define Lanes F
#define TO_LANES(op, v) (v)
#define FROM_LANES(op, v) FOLD(op, v)
#else
#define Lanes float
#define TO_LANES(op, v) FOLD(op, v)
#define FROM_LANES(op, v) (v)
#endif

#if GROUP_REDUCES
#define LOCAL_BUFFER local Figures exchange[3 * GROUP_SIZE]
// The work-group reduction: the greatest or the sum of a part's values, for each of its reducers. It goes
// by eights, since a barrier costs more than a few reads.
#define GROUP_REDUCTION(name, Type, COMBINE)                                      \
    INLINE Type name(const Args args, local Figures *buffer, Type partial) {      \
        local Type *exchange = (local Type *)buffer;                              \
        int id = PLACE_IN_GROUP, gap = 1;                                         \
        do {                                                                      \
            int fan = min(8, REDUCERS / gap), first = id & ~((fan - 1) * gap);    \
            exchange[id] = partial;                                               \
            barrier(CLK_LOCAL_MEM_FENCE);                                         \
            partial = exchange[first];                                            \
            UNROLL for (int k = 1; k < 8; k++)                                    \
                if (k < fan) {                                                    \
                    Type other = exchange[first + k * gap];                       \
                    partial = COMBINE(partial, other);                            \
                }                                                                 \
            exchange += GROUP_SIZE;                                               \
        } while ((gap *= 8) < REDUCERS);                                          \
        barrier(CLK_LOCAL_MEM_FENCE);                                             \
        return partial;                                                           \
    }
GROUP_REDUCTION(centre_by_tree, float, CENTRE_OF)
GROUP_REDUCTION(sum_by_tree, Figures, PLUS)

#if SUBGROUPS
INLINE float subgroup_centre(float x) { return BY_MAX ? sub_group_reduce_max(x) : sub_group_reduce_add(x); }
INLINE Figures subgroup_sum(Figures x) {
    return FIGURES(sub_group_reduce_add(MAIN(x)), sub_group_reduce_add(DRIFT(x)));
}
DEFINE_SUBGROUP_REDUCTION(centre_by_subgroups, float, subgroup_centre, CENTRE_OF, BY_MAX ? -INFINITY : 0.0f)
DEFINE_SUBGROUP_REDUCTION(sum_by_subgroups, Figures, subgroup_sum, PLUS, 0)
#endif

INLINE float group_centre(const Args args, local Figures *exchange, float partial) {
#if SUBGROUPS
    if (FITS_SUBGROUPS(REDUCERS)) return centre_by_subgroups((local float *)exchange, partial, REDUCERS);
#endif
    return centre_by_tree(args, exchange, partial);
}

INLINE Figures group_sum(const Args args, local Figures *exchange, Figures partial) {
#if SUBGROUPS
    if (FITS_SUBGROUPS(REDUCERS)) return sum_by_subgroups(exchange, partial, REDUCERS);
#endif
    return sum_by_tree(args, exchange, partial);
}
#else
#define LOCAL_BUFFER local Figures *exchange = 0
#define group_centre(args, exchange, partial) (partial)
#define group_sum(args, exchange, partial) (partial)
#endif

// Runs `body` with each `value` of this work-item, its `count`, and `at` in place. If the value
// `is_held`, later passes get what the body makes of it. `carry` runs after every PLAIN_TERMS.
#define FOR_VECTORS(body, carry)                                                 \
    UNROLL for (int h = 0; h < HELD; h++) {                                      \
        at.c0 = first + h * REDUCERS * WIDTH;                                    \
        int count = LEFT(at.c0), is_held = true;                                 \
        F value = held[h];                                                       \
        if (at.c0 < end) body;                                                   \
        held[h] = value;                                                         \
    }                                                                            \
    if (PART_STEPS > HELD * REDUCERS)                                            \
        for (at.c0 = first + HELD * REDUCERS * WIDTH; at.c0 < end;) {            \
            int stop = at.c0 + min(end - at.c0, PLAIN_TERMS * REDUCERS * WIDTH); \
            for (; at.c0 < stop; at.c0 += REDUCERS * WIDTH) {                    \
                int count = LEFT(at.c0), is_held = false;                        \
                F value = VEC(prologue)(ARGS, at, count);                        \
                body;                                                            \
            }                                                                    \
            if (at.c0 < end) carry;                                              \
        }
#define COUNTED(v) (count >= WIDTH ? (v) : IOTA < count ? (v) : (F)0)
#define PART_LENGTH(part) min(PART_STEPS * WIDTH, SIZE0 - (int)(part) * PART_STEPS * WIDTH)

// The centre, spread and drift of a whole row, from those of its parts.
INLINE float4 merge(const Args args, local Figures *exchange, global const float4 *parts, int reducer) {
    float centre = BY_MAX ? -INFINITY : 0.0f;
    for (int p = reducer; p < PARTS; p += REDUCERS)
        centre = BY_MAX ? MAX_OF(centre, parts[p].x) : centre + (parts[p].x - parts[0].x) * PART_LENGTH(p);
    centre = group_centre(args, exchange, centre);
    if (!BY_MAX) centre = parts[0].x + centre / SIZE0;
    Figures total = 0, rest = 0;
    for (int p = reducer; p < PARTS; p += REDUCERS) {
        float gap = parts[p].x - centre, spread = parts[p].y, drift = parts[p].z, moved = gap * PART_LENGTH(p);
        rest += FIGURES(BY_MAX ? spread * exp(gap) : spread + gap * (moved + 2.0f * drift), moved + drift);
        CARRY(Figures, total, rest);
    }
    total = group_sum(args, exchange, total + rest);
    return (float4)(centre, MAIN(total), DRIFT(total), 0);
}

// The first pass, over the vectors from `first` to `end` of a part of `length` elements.
INLINE float find_centre(PARAMS, local Figures *exchange, F *held, At at, int first, int end, int length) {
    Lanes lanes = BY_MAX ? -INFINITY : 0.0f, total = 0;
    FOR_VECTORS({
        Lanes next = TO_LANES(CENTRE_OF, BY_MAX ? value : COUNTED(value));
        lanes = CENTRE_OF(lanes, next);
    }, {
        if (!BY_MAX) CARRY(Lanes, total, lanes);
    })
    float centre = group_centre(args, exchange, FROM_LANES(CENTRE_OF, BY_MAX ? lanes : total + lanes));
    return BY_MAX ? centre : centre / length;
}

// The second: this work-item's share of the spread and the drift. Softmax holds on to its exponentials.
INLINE Figures find_spread(PARAMS, F *held, At at, int first, int end, int length, float centre, bool stores) {
    // A part that is masked out whole must add 0 to its row, not NaN.
    float origin = BY_MAX && centre == -INFINITY ? 0.0f : centre;
    Lanes lanes = 0, total = 0, gaps = 0, total_gaps = 0;
    FOR_VECTORS({
        F gap = value - origin;
        F term = BY_MAX ? EXP_NEGATIVE(gap) : gap * gap;
        lanes += TO_LANES(PLUS, COUNTED(term));
        gaps += TO_LANES(PLUS, COUNTED(gap));
        if (OP == SOFTMAX) value = term;
        // This pass reads from the cache, which leaves the memory free for what comes next.
        At next = at;
        next.c0 += length;
        PREFETCH_PROLOGUE(next);
        PREFETCH_EPILOGUE(at);
        if (stores) PREFETCH_DST(dst_index(at));
    }, {
        CARRY(Lanes, total, lanes);
        CARRY(Lanes, total_gaps, gaps);
    })
    return FIGURES(FROM_LANES(PLUS, total + lanes), FROM_LANES(PLUS, total_gaps + gaps));
}

// The third, with the figures of the whole row.
INLINE void store_results(PARAMS, F *held, At at, int first, int end, float centre, float spread, float drift) {
    // Layer norm's shift ends as the digits of the mean that a float lacks.
    float shift = OP == LOG_SOFTMAX ? log(spread) : OP == LAYER_NORM ? drift / SIZE0 : 0.0f;
    if (OP == LAYER_NORM) {
        // Squares that overflow leave NaN here, which `fmax` would turn into a variance of 0.
        spread -= shift * drift;
        spread = spread < 0.0f ? 0.0f : spread;
        CARRY(float, centre, shift);
    }
    float factor = OP == SOFTMAX       ? 1.0f / spread
                   : OP == LOG_SOFTMAX ? 1.0f
                                       : rsqrt(spread / SIZE0 + as_float((int)EPSILON));
    FOR_VECTORS({
        F gap = value - centre;
        if (OP == SOFTMAX) gap = is_held && PARTS == 1 ? value : EXP_NEGATIVE(gap);
        VEC(finish)(ARGS, at, count, (gap - shift) * factor);
    }, {})
}

// Takes one part. Unless it `stores` results, it leaves the part's figures in `partials`.
INLINE void run(PARAMS, local Figures *exchange, bool stores) {
    uint row = GROUP * (GROUP_SIZE / REDUCERS) + PLACE_IN_GROUP / REDUCERS;
    int reducer = PLACE_IN_GROUP & (REDUCERS - 1), part = split(&row, PARTS), length = PART_LENGTH(part);
    int start = part * PART_STEPS * WIDTH, first = start + reducer * WIDTH;
    // Work-items past the last row have no elements, but keep the barriers.
    int end = row < ROWS ? start + length : 0;
    global float4 *parts = (global float4 *)partials_data + min(row, (uint)ROWS - 1) * PARTS;
    At at = unravel(args, row, 1);
    F held[HELD + 1];
    UNROLL for (int h = 0; h < HELD; h++) {
        at.c0 = first + h * REDUCERS * WIDTH;
        held[h] = at.c0 < end ? VEC(prologue)(ARGS, at, LEFT(at.c0)) : (F)0;
    }

    float centre = 0.0f, spread, drift;
    if (stores && PARTS > 1) {
        float4 whole = merge(args, exchange, parts, reducer);
        centre = whole.x, spread = whole.y, drift = whole.z;
    } else {
        if (OP != RMS_NORM) centre = find_centre(ARGS, exchange, held, at, first, end, length);
        Figures sums = find_spread(ARGS, held, at, first, end, length, centre, stores);
        sums = group_sum(args, exchange, sums);
        spread = MAIN(sums), drift = DRIFT(sums);
    }
    if (stores) store_results(ARGS, held, at, first, end, centre, spread, drift);
    else if (row < ROWS && reducer == 0) parts[part] = (float4)(centre, spread, drift, 0);
}

#if MAY_SPLIT
KERNEL(measure) {
    LOCAL_BUFFER;
    run(ARGS, exchange, false);
}
#endif

KERNEL(normalize_rows) {
    LOCAL_BUFFER;
    run(ARGS, exchange, true);
}

#ifdef SPECIALISED_ARGS
KERNEL(normalize_specialised) {
    LOCAL_BUFFER;
    run(SPECIALISED_ARGS, exchange, true);
}
#endif
