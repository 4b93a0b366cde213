// Reductions, and the matrix-vector products that are reductions of `a * b`.
//
// Vectors run along a reduced axis, or ACROSS a kept one. The reduced slots come next, up to
// KEPT_SLOT, and then the other kept ones. An output is an element, or a vector if ACROSS. It takes
// STEPS vectors, in lines of LINE_STEPS along the first reduced slot. Its steps are cut into PARTS,
// each for a TEAM of work-items, and a second launch merges the parts.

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
#define NEUTRAL (OP == MIN ? CAT(HIGHEST_, PROLOGUE) : OP == MAX ? CAT(LOWEST_, PROLOGUE) : (PROLOGUE)(OP == PRODUCT))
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
#define IS_LONG (IS_FLOAT && (OP == SUM || OP == SQUARED_DEVIATIONS) && PART_STEPS > RUN_TERMS * TEAM)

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

// The work-items of a team are neighbours, unless neighbouring outputs are adjacent in memory.
typedef struct {
    int member, gap;
    uint task;
} Role;

INLINE Role find_role(const Args args, uint team) {
    uint id = get_local_id(0), teams = GROUP_SIZE / team;
    Role role = {id & (team - 1), 1, GROUP * teams + id / team};
    Role across = {id / teams, teams, GROUP * teams + (id & (teams - 1))};
    if (ACROSS && SIZE0 > WIDTH) return across;
    return role;
}

#if SHARES
#define SHARED local U shared[FIELDS * GROUP_SIZE]
// Leaves the team's state with its first member.
INLINE State share(local U *shared, State own, Role role, int team) {
    local U *mine = shared + get_local_id(0);
    int reach = team / 2;
    do {
        if (role.member >= reach && role.member < 2 * reach) PUT(mine, GROUP_SIZE, own);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (role.member < reach) own = combine(own, GET(mine + reach * role.gap, GROUP_SIZE));
    } while ((reach /= 2) > 0);
    return own;
}
#else
#define SHARED local U *shared = 0
#define share(shared, own, role, team) (own)
#endif

INLINE At locate(const Args args, uint output) {
    int vector = ACROSS ? split(&output, CEIL_DIV(SIZE0, WIDTH)) : 0;
    At at = unravel(args, output, KEPT_SLOT);
    at.c0 = vector * WIDTH;
    return at;
}

INLINE void conclude(PARAMS, At at, State s) {
#define HALF(part) \
    state((U)(s.value.part, s.value.part), (U)(s.second.part, s.second.part), (U)(s.third.part, s.third.part))
    if (!ACROSS) {
        UNROLL for (int lanes = WIDTH; lanes > 1; lanes /= 2) s = combine(HALF(even), HALF(odd));
    }
    VEC(finish)(ARGS, at, ACROSS ? LEFT(at.c0) : 1, VEC(CAT(as_, RESULT))(s.OUTCOME));
}

// Takes every TEAM-th step of a line, from `step` on and before `stop`, DEPTH at a time so that
// their loads overlap. A CPU takes them from far apart, since it reads several streams faster than one.
INLINE State take_line(PARAMS, State own, At at, int line, int step, int stop, V pivot) {
    int gap = VECTOR_CPU ? CEIL_DIV(stop - step, DEPTH) : TEAM;
    for (int end = VECTOR_CPU ? step + gap : stop; step < end; step += VECTOR_CPU ? 1 : DEPTH * TEAM) {
        V terms[DEPTH];
        UNROLL for (int d = 0; d < DEPTH; d++) {
            int next = step + d * gap < stop ? step + d * gap : step;
            if (!ACROSS) at.c0 = next * WIDTH;
            else if (KEPT_SLOT > 1) at.c1 = next;
            terms[d] = TERM(at, LEFT(at.c0));
            At ahead = at;
            ahead.c0 += 4 * WIDTH;
            if (ACROSS) PREFETCH_TERM(ahead);
        }
        UNROLL for (int d = 0; d < DEPTH; d++) {
            int next = step + d * gap, left = ACROSS ? WIDTH : LEFT(next * WIDTH);
            if (next >= stop) break;
            I index = ACROSS ? (I)(line * LINE_STEPS + next) : line * SIZE0 + next * WIDTH + IOTA;
            State s = single(OP == SQUARED_DEVIATIONS ? terms[d] - pivot : terms[d], index), empty = EMPTY;
#define MASKED(field) (IOTA < left ? s.field : empty.field)
            if (left < WIDTH) s = state(MASKED(value), MASKED(second), MASKED(third));
            own = combine(own, s);
        }
    }
    return own;
}

INLINE void reduce_part(PARAMS, local U *shared) {
    Role role = find_role(args, TEAM);
    uint part = role.task;
    int output = split(&part, OUTPUTS);
    At at = locate(args, output);
    Tally tally = {EMPTY, EMPTY};
    if (part < PARTS && STEPS > 0) {
        // Deviations are taken from the first value, so that a large mean costs no precision.
        V pivot = OP == SQUARED_DEVIATIONS ? TERM(at, ACROSS ? LEFT(at.c0) : 1) : (V)0;
        int start = PARTS > 1 ? part * PART_STEPS : 0, end = start + min(PART_STEPS, STEPS - start);
        int pause = IS_LONG ? start + min(RUN_TERMS * TEAM, end - start) : end;
        for (int step = start + role.member; step < end;) {
            int line = ONE_LINE ? 0 : step / max(LINE_STEPS, 1), before = line * LINE_STEPS;
            int stop = min(LINE_STEPS, pause - before);
            At origin = unravel_into(args, at, line, ACROSS ? 2 : 1, KEPT_SLOT);
            tally.recent = take_line(ARGS, tally.recent, origin, line, step - before, stop, pivot);
            if (ONE_LINE && !IS_LONG) break;
            step += (before + stop - step + TEAM - 1) & -TEAM;
            if (IS_LONG && step >= pause) tally = carry(tally), pause += min(RUN_TERMS * TEAM, end - pause);
        }
    }
    State own = share(shared, IS_LONG ? combine(tally.earlier, tally.recent) : tally.recent, role, TEAM);
    if (part >= PARTS || role.member != 0) return;
    if (PARTS > 1) PUT(PARTIAL(output, part), 1, own);
    else conclude(ARGS, at, own);
}

kernel void reduce(PARAMS) {
    SHARED;
    reduce_part(ARGS, shared);
}

#ifdef USUAL_ARGS
kernel void reduce_usual(PARAMS) {
    SHARED;
    reduce_part(USUAL_ARGS, shared);
}
#endif

#if MAY_SPLIT
kernel void merge(PARAMS) {
    SHARED;
    Role role = find_role(args, MERGE_TEAM);
    Tally tally = {EMPTY, EMPTY};
    for (int part = role.member; role.task < OUTPUTS && part < PARTS; tally = carry(tally))
        for (int pause = min(part + PLAIN_TERMS * MERGE_TEAM, PARTS); part < pause; part += MERGE_TEAM)
            tally.recent = combine(tally.recent, GET(PARTIAL(role.task, part), 1));
    State own = share(shared, combine(tally.earlier, tally.recent), role, MERGE_TEAM);
    if (role.task < OUTPUTS && role.member == 0) conclude(ARGS, locate(args, role.task), own);
}
#endif
