// Reductions, and the matrix-vector products that are reductions of `a * b`.
//
//   OP, FIELDS         the reduction, and the vectors in its state
//   ACROSS             whether vectors run along a kept axis, rather than a reduced one. If so, an
//                      output is a vector, and else an element
//   KEPT_SLOT          the reduced slots come first, or after slot 0 if ACROSS, and end before this one
//   STEPS, LINE_STEPS  the vectors that make one of the OUTPUTS, and those along the first reduced slot
//   UNROLL_STEPS       the steps whose loads overlap
//   PARTS, PART_STEPS  the parts into which an output's steps are cut; `merge` joins them
//   REDUCERS           the work-items that take one part, and end with a work-group reduction
//   MAY_CARRY          unless it is set, no work-item takes over RUN_TERMS steps
//   MERGE_REDUCERS     the same for `merge`
//   GROUP_REDUCES      whether there is local memory for that; without it, REDUCERS is 1

#define SUM 0
#define PRODUCT 1
#define MIN 2
#define MAX 3
#define ARG_MIN 4
#define ARG_MAX 5
#define SQUARED_DEVIATIONS 6

#ifdef a_type
#define PROLOGUE float
#define TERM(at, count) (LOAD_AT(a, WIDTH, at, count) * LOAD_AT(b, WIDTH, at, count))
#define PREFETCH_TERM(at) do { PREFETCH(a, a_index(at)); PREFETCH(b, b_index(at)); } while (0)
#else
#define TERM(at, count) VEC(prologue)(ARGS, at, count)
#define PREFETCH_TERM PREFETCH_PROLOGUE
#endif
#define ONE_LINE (KEPT_SLOT <= 1 + ACROSS)
#define V VEC(PROLOGUE)
#define AS_V VEC(CAT(as_, PROLOGUE))

// What each lane has gathered, as bits. Only the first FIELDS are in use.
typedef struct {
    U value, second, third;
} State;

INLINE State state(U value, U second, U third) {
    State s = {value, second, third};
    return s;
}

#if OP == ARG_MIN || OP == ARG_MAX
// A key, and its index.
#define EMPTY state(0, UINT_MAX, 0)
INLINE State single(V term, I index) {
    return state(OP == ARG_MAX ? KEY(term) : term != term ? (U)UINT_MAX : ~KEY(term), AS_U(index), 0);
}
INLINE State combine(State a, State b) {
    I wins = (b.value > a.value) | (b.value == a.value) & (b.second < a.second);
    return state(wins ? b.value : a.value, wins ? b.second : a.second, 0);
}
#define OUTCOME second

#elif OP == SQUARED_DEVIATIONS
// The sum of squares, the mean and the count, merged by Chan's formula.
#define EMPTY state(0, 0, 0)
INLINE State single(F term, I index) { return state(AS_U(term - term), AS_U(term), AS_U((F)1)); }
INLINE State combine(State a, State b) {
    F count = AS_F(a.third) + AS_F(b.third), gap = AS_F(b.second) - AS_F(a.second);
    F shift = gap * (AS_F(b.third) / fmax(count, (F)1));
    F squares = AS_F(a.value) + AS_F(b.value) + gap * (shift * AS_F(a.third));
    return state(AS_U(squares), AS_U(AS_F(a.second) + shift), AS_U(count));
}
#define OUTCOME value

#else
#define NEUTRAL \
    (OP == MIN ? CAT(HIGHEST_, PROLOGUE) : OP == MAX ? CAT(LOWEST_, PROLOGUE) : (PROLOGUE)(OP == PRODUCT))
#define EMPTY state(AS_U((V)NEUTRAL), 0, 0)
INLINE State single(V term, I index) { return state(AS_U(term), 0, 0); }
INLINE State combine(State a, State b) {
    V x = AS_V(a.value), y = AS_V(b.value);
    if (OP == MIN || OP == MAX) return state(AS_U((OP == MIN ? y < x : y > x) | (y != y) ? y : x), 0, 0);
    if (IS_FLOAT) return state(AS_U(OP == SUM ? x + y : x * y), 0, 0);
    return state(OP == SUM ? a.value + b.value : a.value * b.value, 0, 0);
}
#define OUTCOME value
#endif

// What a work-item has gathered. `carry` moves it on to `earlier`, which a long sum does every RUN_TERMS.
typedef struct {
    State earlier, recent;
} Tally;

#define RUN_TERMS (4 * PLAIN_TERMS)
#define IS_LONG \
    (MAY_CARRY && IS_FLOAT && (OP == SUM || OP == SQUARED_DEVIATIONS) && PART_STEPS > RUN_TERMS * REDUCERS)

INLINE Tally carry(Tally tally) {
    Tally next = {combine(tally.earlier, tally.recent), EMPTY};
    if (OP == SUM && IS_FLOAT) {
        F total = AS_F(tally.earlier.value), rest = AS_F(tally.recent.value);
        CARRY(F, total, rest);
        next.recent.value = AS_U(rest);
    }
    return next;
}

// States in memory, with `gap` vectors from one field to the next.
#define PUT(p, gap, s) \
    ((p)[0] = s.value, FIELDS > 1 ? (p)[gap] = s.second : (U)0, FIELDS > 2 ? (p)[2 * (gap)] = s.third : (U)0)
#define GET(p, gap) state((p)[0], FIELDS > 1 ? (p)[gap] : (U)0, FIELDS > 2 ? (p)[2 * (gap)] : (U)0)
#define PARTIAL(output, part) ((global U *)partials_data + ((part) * OUTPUTS + (output)) * FIELDS)

// The reducers of one task are neighbours, unless neighbouring outputs are adjacent in memory.
typedef struct {
    int reducer, gap;
    uint task;
} Role;

INLINE Role find_role(const Args args, uint reducers) {
    uint id = PLACE_IN_GROUP, reductions = GROUP_SIZE / reducers;
    Role role = {id & (reducers - 1), 1, GROUP * reductions + id / reducers};
    Role across = {id / reductions, reductions, GROUP * reductions + (id & (reductions - 1))};
    if (ACROSS && SIZE0 > WIDTH) return across;
    return role;
}

#if GROUP_REDUCES
#define LOCAL_BUFFER local U exchange[FIELDS * GROUP_SIZE]

// Only a sum, a minimum or a maximum has them. The built-in functions may pass over a NaN.
#if SUBGROUPS
INLINE uint subgroup_lane(uint bits) {
    PROLOGUE x = CAT(as_, PROLOGUE)(bits);
    if (OP == SUM) return IS_FLOAT ? as_uint(sub_group_reduce_add(x)) : sub_group_reduce_add(bits);
    PROLOGUE extreme = OP == MIN ? sub_group_reduce_min(x) : sub_group_reduce_max(x);
    return IS_FLOAT && sub_group_any(x != x) ? as_uint(NAN) : as_uint(extreme);
}
#define SUBGROUP_LANE(j) subgroup_lane(LANE(bits, j))
INLINE U subgroup_lanes(U bits) { return (U)(EACH(SUBGROUP_LANE)); }
#define COMBINE_BITS(a, b) combine(state(a, 0, 0), state(b, 0, 0)).value
DEFINE_SUBGROUP_REDUCTION(reduce_by_subgroups, U, subgroup_lanes, COMBINE_BITS, as_uint((PROLOGUE)NEUTRAL))
#endif

// The work-group reduction, which leaves a task's state with its first reducer.
INLINE State group_reduce(local U *exchange, State partial, Role role, int reducers) {
#if SUBGROUPS
    if (role.gap == 1 && FITS_SUBGROUPS(reducers))
        return state(reduce_by_subgroups(exchange, partial.value, reducers), 0, 0);
#endif
    local U *mine = exchange + PLACE_IN_GROUP;
    int reach = reducers / 2;
    do {
        if (role.reducer >= reach && role.reducer < 2 * reach) PUT(mine, GROUP_SIZE, partial);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (role.reducer < reach) partial = combine(partial, GET(mine + reach * role.gap, GROUP_SIZE));
    } while ((reach /= 2) > 0);
    return partial;
}
#else
#define LOCAL_BUFFER local U *exchange = 0
#define group_reduce(exchange, partial, role, reducers) (partial)
#endif

INLINE At locate(const Args args, uint output) {
    int vector = ACROSS ? split(&output, CEIL_DIV(SIZE0, WIDTH)) : 0;
    At at = unravel(args, output, KEPT_SLOT);
    at.c0 = vector * WIDTH;
    return at;
}

INLINE void finish_state(PARAMS, At at, State s) {
#define HALF(part) \
    state((U)(s.value.part, s.value.part), (U)(s.second.part, s.second.part), (U)(s.third.part, s.third.part))
    if (!ACROSS) {
        UNROLL for (int lanes = WIDTH; lanes > 1; lanes /= 2) s = combine(HALF(even), HALF(odd));
    }
    VEC(finish)(ARGS, at, ACROSS ? LEFT(at.c0) : 1, VEC(CAT(as_, RESULT))(s.OUTCOME));
}

// Takes every REDUCERS-th step of a line, from `step` on and before `stop`, UNROLL_STEPS at a time.
// A CPU takes them from far apart, since it reads several streams faster than one.
INLINE State take_line(PARAMS, State partial, At at, int line, int step, int stop, V pivot) {
    int gap = VECTOR_CPU ? CEIL_DIV(stop - step, UNROLL_STEPS) : REDUCERS;
    for (int end = VECTOR_CPU ? step + gap : stop; step < end;
         step += VECTOR_CPU ? 1 : UNROLL_STEPS * REDUCERS) {
        V terms[UNROLL_STEPS];
        FOR_ARRAY(d, UNROLL_STEPS) {
            int next = step + (int)d * gap < stop ? step + (int)d * gap : step;
            if (!ACROSS) at.c0 = next * WIDTH;
            else if (KEPT_SLOT > 1) at.c1 = next;
            terms[d] = TERM(at, LEFT(at.c0));
            At ahead = at;
            ahead.c0 += 4 * WIDTH;
            if (ACROSS) PREFETCH_TERM(ahead);
        }
        FOR_ARRAY(d, UNROLL_STEPS) {
            int next = step + (int)d * gap, left = ACROSS ? WIDTH : LEFT(next * WIDTH);
            if (next >= stop) break;
            I index = ACROSS ? (I)(line * LINE_STEPS + next) : line * SIZE0 + next * WIDTH + IOTA;
            State s = single(OP == SQUARED_DEVIATIONS ? terms[d] - pivot : terms[d], index), empty = EMPTY;
#define MASKED(field) (IOTA < left ? s.field : empty.field)
            if (left < WIDTH) s = state(MASKED(value), MASKED(second), MASKED(third));
            partial = combine(partial, s);
        }
    }
    return partial;
}

INLINE void reduce_part(PARAMS, local U *exchange) {
    Role role = find_role(args, REDUCERS);
    uint part = role.task;
    int output = split(&part, OUTPUTS);
    At at = locate(args, output);
    Tally tally = {EMPTY, EMPTY};
    if (part < PARTS && STEPS > 0) {
        // Deviations are taken from the first value, so that a large mean costs no precision.
        V pivot = OP == SQUARED_DEVIATIONS ? TERM(at, ACROSS ? LEFT(at.c0) : 1) : (V)0;
        int start = PARTS > 1 ? part * PART_STEPS : 0, end = start + min(PART_STEPS, STEPS - start);
        int pause = IS_LONG ? start + min(RUN_TERMS * REDUCERS, end - start) : end;
        for (int step = start + role.reducer; step < end;) {
            int line = ONE_LINE ? 0 : step / max(LINE_STEPS, 1), before = line * LINE_STEPS;
            int stop = min(LINE_STEPS, pause - before);
            At origin = unravel_into(args, at, line, ACROSS ? 2 : 1, KEPT_SLOT);
            tally.recent = take_line(ARGS, tally.recent, origin, line, step - before, stop, pivot);
            if (ONE_LINE && !IS_LONG) break;
            step += (before + stop - step + REDUCERS - 1) & -REDUCERS;
            if (IS_LONG && step >= pause) {
                tally = carry(tally);
                pause += min(RUN_TERMS * REDUCERS, end - pause);
            }
        }
    }
    State partial = IS_LONG ? combine(tally.earlier, tally.recent) : tally.recent;
    partial = group_reduce(exchange, partial, role, REDUCERS);
    if (part >= PARTS || role.reducer != 0) return;
    if (PARTS > 1) PUT(PARTIAL(output, part), 1, partial);
    else finish_state(ARGS, at, partial);
}

KERNEL(reduce) {
    LOCAL_BUFFER;
    reduce_part(ARGS, exchange);
}

#ifdef SPECIALISED_ARGS
KERNEL(reduce_specialised) {
    LOCAL_BUFFER;
    reduce_part(SPECIALISED_ARGS, exchange);
}
#endif

#if MAY_SPLIT
KERNEL(merge) {
    LOCAL_BUFFER;
    Role role = find_role(args, MERGE_REDUCERS);
    Tally tally = {EMPTY, EMPTY};
    for (int part = role.reducer; role.task < OUTPUTS && part < PARTS; tally = carry(tally))
        for (int pause = min(part + PLAIN_TERMS * MERGE_REDUCERS, PARTS); part < pause; part += MERGE_REDUCERS)
            tally.recent = combine(tally.recent, GET(PARTIAL(role.task, part), 1));
    State partial = group_reduce(exchange, combine(tally.earlier, tally.recent), role, MERGE_REDUCERS);
    if (role.task < OUTPUTS && role.reducer == 0) finish_state(ARGS, locate(args, role.task), partial);
}
#endif
