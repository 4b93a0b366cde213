// Softmax and the norms, along slot 0, in three passes: a centre (the greatest value, or the mean),
// a spread around it, and the results. Layer norm's second pass also sums the distances from the
// centre, its drift, which corrects the rounding of the mean.
//
// A TEAM of neighbouring work-items takes one of a row's PARTS, of PART_STEPS vectors, and each
// holds its first HELD vectors in registers. With several parts, `measure` leaves the centre and
// spread of each in `partials`, and `normalize_rows` merges them.

#define SOFTMAX 0
#define LOG_SOFTMAX 1
#define LAYER_NORM 2
#define RMS_NORM 3
#define BY_MAX (OP == SOFTMAX || OP == LOG_SOFTMAX)
#define GREATER(a, b) ((b) > (a) ? (b) : (a))

// What the members of a team exchange: a centre or a spread, and for layer norm a drift.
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

#if SHARES
#define SHARED local Figures shared[3 * GROUP_SIZE]
// The greatest or the sum of a team's values, for every member. It goes by eights, since a barrier
// costs more than a few reads.
INLINE Figures share(const Args args, local Figures *shared, Figures own, bool greatest) {
    int id = get_local_id(0), gap = 1;
    do {
        int fan = min(8, TEAM / gap), first = id & ~((fan - 1) * gap);
        shared[id] = own;
        barrier(CLK_LOCAL_MEM_FENCE);
        own = shared[first];
        UNROLL for (int k = 1; k < 8; k++)
            if (k < fan) own = greatest ? GREATER(own, shared[first + k * gap]) : own + shared[first + k * gap];
        shared += GROUP_SIZE;
    } while ((gap *= 8) < TEAM);
    barrier(CLK_LOCAL_MEM_FENCE);
    return own;
}
#else
#define SHARED local Figures *shared = 0
#define share(args, shared, own, greatest) (own)
#endif

// Runs `body` with each `value` of this work-item, its `count`, and `at` in place. If the value
// `is_held`, later passes get what the body makes of it. `carry` runs after every PLAIN_TERMS.
#define FOR_VECTORS(body, carry)                                                        \
    UNROLL for (int h = 0; h < HELD; h++) {                                             \
        at.c0 = first + h * TEAM * WIDTH;                                               \
        int count = LEFT(at.c0), is_held = true;                                        \
        F value = held[h];                                                              \
        if (at.c0 < end) body;                                                          \
        held[h] = value;                                                                \
    }                                                                                   \
    if (PART_STEPS > HELD * TEAM)                                                       \
        for (at.c0 = first + HELD * TEAM * WIDTH; at.c0 < end;) {                       \
            int stop = at.c0 + min(end - at.c0, PLAIN_TERMS * TEAM * WIDTH);            \
            for (; at.c0 < stop; at.c0 += TEAM * WIDTH) {                               \
                int count = LEFT(at.c0), is_held = false;                               \
                F value = VEC(prologue)(ARGS, at, count);                               \
                body;                                                                   \
            }                                                                           \
            if (at.c0 < end) carry;                                                     \
        }
#define COUNTED(v) (count >= WIDTH ? (v) : IOTA < count ? (v) : (F)0)
#define PART_LENGTH(part) min(PART_STEPS * WIDTH, SIZE0 - (int)(part) * PART_STEPS * WIDTH)

// The centre, spread and drift of a whole row, from those of its parts.
INLINE float4 merge(const Args args, local Figures *shared, global const float4 *parts, int member) {
    float centre = BY_MAX ? -INFINITY : 0.0f;
    for (int p = member; p < PARTS; p += TEAM)
        centre = BY_MAX ? GREATER(centre, parts[p].x) : centre + (parts[p].x - parts[0].x) * PART_LENGTH(p);
    centre = MAIN(share(args, shared, FIGURES(centre, 0), BY_MAX));
    if (!BY_MAX) centre = parts[0].x + centre / SIZE0;
    Figures total = 0, rest = 0;
    for (int p = member; p < PARTS; p += TEAM) {
        float gap = parts[p].x - centre, spread = parts[p].y, drift = parts[p].z, moved = gap * PART_LENGTH(p);
        rest += FIGURES(BY_MAX ? spread * exp(gap) : spread + gap * (moved + 2.0f * drift), moved + drift);
        CARRY(Figures, total, rest);
    }
    total = share(args, shared, total + rest, false);
    return (float4)(centre, MAIN(total), DRIFT(total), 0);
}

INLINE void run(PARAMS, local Figures *shared, bool stores) {
    uint task = GROUP * (GROUP_SIZE / TEAM) + (uint)get_local_id(0) / TEAM, row = task;
    int member = get_local_id(0) & (TEAM - 1), part = split(&row, PARTS), length = PART_LENGTH(part);
    // A team past the last row has no elements, but keeps the barriers.
    int start = part * PART_STEPS * WIDTH, first = start + member * WIDTH, end = row < ROWS ? start + length : 0;
    global float4 *parts = (global float4 *)partials_data + min(row, (uint)ROWS - 1) * PARTS;
    At at = unravel(args, row, 1);
    F held[HELD + 1];
    UNROLL for (int h = 0; h < HELD; h++) {
        at.c0 = first + h * TEAM * WIDTH;
        held[h] = at.c0 < end ? VEC(prologue)(ARGS, at, LEFT(at.c0)) : (F)0;
    }

    float centre = 0.0f, spread, drift;
    if (stores && PARTS > 1) {
        float4 whole = merge(args, shared, parts, member);
        centre = whole.x, spread = whole.y, drift = whole.z;
    } else {
        F lanes = BY_MAX ? -INFINITY : 0.0f, total = 0;
        if (OP != RMS_NORM) {
            FOR_VECTORS(lanes = BY_MAX ? GREATER(lanes, value) : lanes + COUNTED(value),
                        { if (!BY_MAX) CARRY(F, total, lanes); })
            float own = BY_MAX ? FOLD(GREATER, lanes) : FOLD(PLUS, total + lanes);
            centre = MAIN(share(args, shared, FIGURES(own, 0), BY_MAX));
            if (!BY_MAX) centre /= length;
        }
        // A part that is masked out whole must add 0 to its row, not NaN.
        float origin = BY_MAX && centre == -INFINITY ? 0.0f : centre;
        F gaps = 0, total_gaps = 0;
        lanes = total = 0;
        FOR_VECTORS({
            F gap = value - origin;
            F term = BY_MAX ? EXP_NEGATIVE(gap) : gap * gap;
            lanes += COUNTED(term);
            gaps += COUNTED(gap);
            if (OP == SOFTMAX) value = term;
            // This pass reads from the cache, which leaves the memory free for what comes next.
            At next = at;
            next.c0 += length;
            PREFETCH_PROLOGUE(next);
            PREFETCH_EPILOGUE(at);
            if (stores) PREFETCH_DST(dst_index(at));
        }, {
            CARRY(F, total, lanes);
            CARRY(F, total_gaps, gaps);
        })
        Figures sums = FIGURES(FOLD(PLUS, total + lanes), FOLD(PLUS, total_gaps + gaps));
        sums = share(args, shared, sums, false);
        spread = MAIN(sums), drift = DRIFT(sums);
    }

    if (!stores) {
        if (row < ROWS && member == 0) parts[part] = (float4)(centre, spread, drift, 0);
        return;
    }
    // Layer norm's shift ends as the digits of the mean that a float lacks.
    float shift = OP == LOG_SOFTMAX ? log(spread) : OP == LAYER_NORM ? drift / SIZE0 : 0.0f;
    if (OP == LAYER_NORM) {
        spread = fmax(spread - shift * drift, 0.0f);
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

#if MAY_SPLIT
kernel void measure(PARAMS) {
    SHARED;
    run(ARGS, shared, false);
}
#endif

kernel void normalize_rows(PARAMS) {
    SHARED;
    run(ARGS, shared, true);
}

#ifdef USUAL_ARGS
kernel void normalize_usual(PARAMS) {
    SHARED;
    run(USUAL_ARGS, shared, true);
}
#endif
