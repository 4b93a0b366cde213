// Non-maximum suppression on a GPU.
//
// `sort_candidates` gives each work-group a TILE of scores, whose candidates become one sorted run. Each launch of
// `merge_candidates` joins FAN runs, which start SPAN apart. A run is only as long as its candidates, so few of them
// cost little. In `choose_boxes`, one work-group goes through a row's candidates from FIRST to END, one for each
// work-item at a time. `suppress` does it all for a row of one tile.
//
//   TILES  those of a row
//   RUNS   a row's runs, before this launch
//   SIDE   the area that holds them

#define LENGTHS(row, side) (lengths_data + (2 * (size_t)(row) + (side)) * TILES)
#define VECTORS (TILE / GROUP_SIZE / WIDTH)
#define SUMMED LESSER(GROUP_SIZE, 16)

typedef struct {
    float4 boxes[GROUP_SIZE];
    uint2 tile[TILE];
    uint labels[GROUP_SIZE];
    int is_dropped[GROUP_SIZE], counts[GROUP_SIZE], sums[GROUP_SIZE / SUMMED];
} Shared;

// The sum of the counts of the work-items before this one, and that of all. A barrier must follow before the next call.
INLINE int2 scan_counts(local Shared *shared, int count) {
    int own = LOCAL_ID, before = 0, total = 0;
    shared->counts[own] = count;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own < GROUP_SIZE / SUMMED) {
        int sum = 0;
        for (int i = own * SUMMED; i < (own + 1) * SUMMED; i++) {
            int next = shared->counts[i];
            shared->counts[i] = sum;
            sum += next;
        }
        shared->sums[own] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < GROUP_SIZE / SUMMED; i++) {
        before += i < own / SUMMED ? shared->sums[i] : 0;
        total += shared->sums[i];
    }
    return (int2)(before + shared->counts[own], total);
}

INLINE void make_run(PARAMS, local Shared *shared, uint row, int tile) {
    At at = unravel(args, row, 1);
    U held[VECTORS];
    int count = 0, start = tile * TILE + LOCAL_ID * WIDTH;
    FOR_ARRAY(i, VECTORS) {
        held[i] = candidate_keys(ARGS, at, start + i * GROUP_SIZE * WIDTH);
        U ones = min(held[i], (U)1);
        count += FOLD(PLUS, ones);
    }
    int2 counts = scan_counts(shared, count);
    local uint2 *entries = shared->tile;
    int place = counts.x;
    FOR_ARRAY(i, VECTORS) {
        U keys = held[i];
        int first = start + i * GROUP_SIZE * WIDTH;
        EACH(APPEND);
    }
    sort_tile(entries, counts.y, counts.y);
    for (int i = LOCAL_ID; i < counts.y; i += GROUP_SIZE) AREA(row, 0)[tile * TILE + i] = entries[i];
    if (LOCAL_ID == 0) LENGTHS(row, 0)[tile] = counts.y;
}

// The first `count` boxes in local memory are in order, and no box that was kept before drops them. Each that
// stands in its turn is kept, and drops later ones. Returns how many are kept then, and this work-item's rank or -1.
INLINE int2 settle(PARAMS, local Shared *shared, int count, int kept, int place, float4 box, uint label) {
    int turn = 0, rank = -1;
    DO_ROLLED {
        if (place == turn) rank = kept;
        if (place > turn) {
            float4 other = shared->boxes[turn];
            I is_rival = (I)(!BY_CLASS || shared->labels[turn] == label ? -1 : 0);
            if (overlaps(ARGS, box, is_rival, (F)other.x, (F)other.y, (F)other.z, (F)other.w))
                shared->is_dropped[place] = 1, place = -1;
        }
        kept += turn < count;
        // A work-item that runs ahead writes only past the next turn, where the others stop reading.
        barrier(CLK_LOCAL_MEM_FENCE);
        for (turn++; turn < count && shared->is_dropped[turn];) turn++;
    } while (turn < count && kept < K);
    return (int2)(kept, rank);
}

INLINE void choose(PARAMS, local Shared *shared, uint row) {
    At at = unravel(args, row, 1);
    int first = FIRST, kept = FIRST > 0 ? progress_data[row] : 0;
    int end = kept < K ? min(END, LENGTHS(row, SIDE)[0]) : 0;
    DO_ROLLED {
        float4 box = (float4)0;
        uint label = 0;
        int stands = first + (int)LOCAL_ID < end;
        if (stands) {
            at.c0 = AREA(row, SIDE)[first + LOCAL_ID].y;
            box = corners_of(ARGS, at), label = class_of(ARGS, at);
            stands = !is_suppressed(ARGS, row, kept, box, label);
        }
        int2 counts = scan_counts(shared, stands);
        if (stands) shared->boxes[counts.x] = box, shared->labels[counts.x] = label, shared->is_dropped[counts.x] = 0;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        int2 outcome = settle(ARGS, shared, counts.y, kept, stands ? counts.x : -1, box, label);
        if (outcome.y >= 0) keep(ARGS, row, outcome.y, box, label, at.c0);
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        kept = outcome.x, first += GROUP_SIZE;
    } while (first < end && kept < K);
    if (END >= SIZE0) deliver(ARGS, row, at, kept, LOCAL_ID, GROUP_SIZE);
    else if (LOCAL_ID == 0) progress_data[row] = kept;
}

#if MAY_BE_ONE_TILE
KERNEL(suppress) {
    local Shared shared;
    make_run(ARGS, &shared, GROUP, 0);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    choose(ARGS, &shared, GROUP);
}
#endif

#if MAY_BE_MORE_TILES
KERNEL(sort_candidates) {
    local Shared shared;
    make_run(ARGS, &shared, GROUP / (uint)TILES, GROUP % (uint)TILES);
}

// A work-item finds the rank of one entry.
KERNEL(merge_candidates) {
    uint row = ITEM;
    int place = split(&row, SIZE0);
    if (row >= ROWS) return;
    global const int *lengths = LENGTHS(row, SIDE);
    int home = (uint)place / SPAN, rank = place - home * SPAN, first = home & -FAN, end = min(first + FAN, RUNS);
    if (place == first * SPAN) {
        int length = 0;
        for (int run = first; run < end; run++) length += lengths[run];
        LENGTHS(row, 1 - SIDE)[first / FAN] = length;
    }
    if (rank >= lengths[home]) return;
    global const uint2 *from = AREA(row, SIDE);
    uint2 entry = from[place];
    for (int run = first; run < end; run++)
        if (run != home && lengths[run] > 0) rank += count_preceding(from + run * SPAN, lengths[run], entry);
    AREA(row, 1 - SIDE)[first * SPAN + rank] = entry;
}

KERNEL(choose_boxes) {
    local Shared shared;
    choose(ARGS, &shared, GROUP);
}
#endif
