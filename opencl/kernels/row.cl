// Softmax and the norms, along slot 0, in three passes: a centre (the greatest value, or the mean),
// a spread around it, and the results.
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

#if SHARES
#define SHARED local float shared[3 * GROUP_SIZE]
// The greatest or the sum of a team's values, for every member. It goes by eights, since a barrier
// costs more than a few reads.
INLINE float share(const Args args, local float *shared, float own, bool greatest) {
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
#define SHARED local float *shared = 0
#define share(args, shared, own, greatest) (own)
#endif

// Runs `body` with each `value` of this work-item, its `count`, and `at` in place. If the value
// `is_held`, later passes get what the body makes of it.
#define FOR_VECTORS(body)                                                               \
    UNROLL for (int h = 0; h < HELD; h++) {                                             \
        at.c0 = first + h * TEAM * WIDTH;                                               \
        int count = LEFT(at.c0), is_held = true;                                        \
        F value = held[h];                                                              \
        if (at.c0 < end) body;                                                          \
        held[h] = value;                                                                \
    }                                                                                   \
    if (PART_STEPS > HELD * TEAM)                                                       \
        for (at.c0 = first + HELD * TEAM * WIDTH; at.c0 < end; at.c0 += TEAM * WIDTH) { \
            int count = LEFT(at.c0), is_held = false;                                   \
            F value = VEC(prologue)(ARGS, at, count);                                   \
            body;                                                                       \
        }
#define COUNTED(v) (count >= WIDTH ? (v) : IOTA < count ? (v) : (F)0)
#define PART_LENGTH(part) min(PART_STEPS * WIDTH, SIZE0 - (int)(part) * PART_STEPS * WIDTH)

// The centre and spread of a whole row, from those of its parts.
INLINE float2 merge(const Args args, local float *shared, global const float2 *parts, int member) {
    float centre = BY_MAX ? -INFINITY : 0.0f, spread = 0.0f;
    for (int p = member; p < PARTS; p += TEAM)
        centre = BY_MAX ? GREATER(centre, parts[p].x) : centre + (parts[p].x - parts[0].x) * PART_LENGTH(p);
    centre = share(args, shared, centre, BY_MAX);
    if (!BY_MAX) centre = parts[0].x + centre / SIZE0;
    for (int p = member; p < PARTS; p += TEAM) {
        float gap = parts[p].x - centre;
        spread += BY_MAX ? parts[p].y * exp(gap) : parts[p].y + gap * gap * PART_LENGTH(p);
    }
    return (float2)(centre, share(args, shared, spread, false));
}

INLINE void run(PARAMS, local float *shared, bool stores) {
    uint task = GROUP * (GROUP_SIZE / TEAM) + (uint)get_local_id(0) / TEAM, row = task;
    int member = get_local_id(0) & (TEAM - 1), part = split(&row, PARTS), length = PART_LENGTH(part);
    // A team past the last row has no elements, but keeps the barriers.
    int start = part * PART_STEPS * WIDTH, first = start + member * WIDTH, end = row < ROWS ? start + length : 0;
    global float2 *parts = (global float2 *)partials_data + min(row, (uint)ROWS - 1) * PARTS;
    At at = unravel(args, row, 1);
    F held[HELD + 1];
    UNROLL for (int h = 0; h < HELD; h++) {
        at.c0 = first + h * TEAM * WIDTH;
        held[h] = at.c0 < end ? VEC(prologue)(ARGS, at, LEFT(at.c0)) : (F)0;
    }

    float centre = 0.0f, spread;
    if (stores && PARTS > 1) {
        float2 whole = merge(args, shared, parts, member);
        centre = whole.x, spread = whole.y;
    } else {
        F lanes = BY_MAX ? -INFINITY : 0.0f;
        if (OP != RMS_NORM) {
            FOR_VECTORS(lanes = BY_MAX ? GREATER(lanes, value) : lanes + COUNTED(value))
            centre = share(args, shared, BY_MAX ? FOLD(GREATER, lanes) : FOLD(PLUS, lanes), BY_MAX);
            if (!BY_MAX) centre /= length;
        }
        // A part that is masked out whole must add 0 to its row, not NaN.
        float origin = BY_MAX && centre == -INFINITY ? 0.0f : centre;
        lanes = 0;
        FOR_VECTORS({
            F gap = value - origin;
            F term = BY_MAX ? EXP_NEGATIVE(gap) : gap * gap;
            lanes += COUNTED(term);
            if (OP == SOFTMAX) value = term;
            // This pass reads from the cache, which leaves the memory free for what comes next.
            At next = at;
            next.c0 += length;
            PREFETCH_PROLOGUE(next);
            PREFETCH_EPILOGUE(at);
            if (stores) PREFETCH_DST(dst_index(at));
        })
        spread = share(args, shared, FOLD(PLUS, lanes), false);
    }

    if (!stores) {
        if (row < ROWS && member == 0) parts[part] = (float2)(centre, spread);
        return;
    }
    float factor = OP == SOFTMAX       ? 1.0f / spread
                   : OP == LOG_SOFTMAX ? log(spread)
                                       : rsqrt(spread / SIZE0 + as_float((int)EPSILON));
    FOR_VECTORS({
        F gap = value - centre;
        if (OP == SOFTMAX) gap = is_held && PARTS == 1 ? value : EXP_NEGATIVE(gap);
        VEC(finish)(ARGS, at, count, OP == LOG_SOFTMAX ? gap - factor : gap * factor);
    })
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
