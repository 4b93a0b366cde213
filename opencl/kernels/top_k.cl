// Top-k, as a merge sort that keeps only the first K of each sorted run.
//
// An entry is a key and an index (sort.cl). A search finds the best K of its CANDIDATES: `make_runs` sorts
// them into runs of KEPT entries, ENTRIES in all, and each launch of `merge` joins FAN runs into one.
// Where K is large, `sort_runs` makes the first runs instead, by sorting each RUN_SPAN of candidates whole.
//
// A row that is much longer than K is cut into blocks. Its best K elements lie in the K blocks whose
// own best are best, so one search chooses those blocks and a second looks inside them.

// The SOURCE of a search's candidates.
#define EVERY_ELEMENT 0
#define BEST_OF_EACH_BLOCK 1
#define CHOSEN_BLOCKS 2

// Each row has two areas that launches use in turn, and then the best entry of each chosen block.
#define AREA(row, side) ((global uint2 *)entries_data + (size_t)(row) * ROW_ENTRIES + (side) * AREA_ENTRIES)
#define CHOSEN(row) AREA(row, 2)

// A CPU's block is adjacent elements. A GPU's blocks interleave, so that neighbours load adjacent ones.
#define BLOCK_LENGTH (1 << BLOCK_BITS)
#define BLOCKS CEIL_DIV(SIZE0, BLOCK_LENGTH)
#define BLOCK_OF(index) (VECTOR_CPU ? (index) >> BLOCK_BITS : (index) % (uint)BLOCKS)
#define IN_BLOCK(block, i) (VECTOR_CPU ? ((block) << BLOCK_BITS) + (i) : (block) + (i) * BLOCKS)

INLINE uint key_at(PARAMS, At at, int index) {
    at.c0 = index;
    return KEY(prologue1(ARGS, at, 1)) ^ (GREATEST ? 0 : UINT_MAX);
}

INLINE uint2 candidate(PARAMS, uint row, At at, int number) {
    if (SOURCE == BEST_OF_EACH_BLOCK) {
        uint best = 0;
        int place = IN_BLOCK(number, 0);
        for (int i = 0; i < BLOCK_LENGTH; i++) {
            // Past the row's end, an element that was seen already changes nothing.
            int index = IN_BLOCK(number, i) < SIZE0 ? IN_BLOCK(number, i) : IN_BLOCK(number, 0);
            uint key = key_at(ARGS, at, index);
            place = key > best ? index : place;
            best = max(key, best);
        }
        return (uint2)(best, place);
    }
    if (SOURCE == CHOSEN_BLOCKS)
        number = IN_BLOCK(BLOCK_OF(CHOSEN(row)[number >> BLOCK_BITS].y), number & (BLOCK_LENGTH - 1));
    return (uint2)(number < SIZE0 ? key_at(ARGS, at, number) : 0, number);
}

// Stores one of a search's results.
INLINE void deliver(PARAMS, uint row, At at, int rank, uint2 entry) {
    at.c0 = rank;
    if (SOURCE == BEST_OF_EACH_BLOCK) CHOSEN(row)[rank] = entry;
    else finish1(ARGS, at, 1, entry.y);
}

#if VECTOR_CPU
// Puts an entry in place of the root, which is the worst of the heap.
INLINE void replace_worst(global uint2 *heap, uint size, uint2 entry) {
    uint hole = 0;
    for (uint child = 1; child < size; child = 2 * hole + 1) {
        child += precedes(heap[child], heap[min(child + 1, size - 1)]);
        if (!precedes(entry, heap[child])) break;
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = entry;
}

// A work-item keeps the best of RUN_SPAN candidates in a heap, and sorts them.
KERNEL(make_runs) {
    uint row = ITEM;
    int run = split(&row, CEIL_DIV(ENTRIES, KEPT)), first = run * RUN_SPAN;
    if (row >= ROWS) return;
    int count = min(RUN_SPAN, CANDIDATES - first), size = min(KEPT, count);
    At at = unravel(args, row, 1);
    global uint2 *heap = AREA(row, 0) + run * KEPT;
    for (int i = 0; i < size; i++) heap[i] = (uint2)(0, UINT_MAX);
    for (int i = 0; i < count; i++) {
        uint2 entry = candidate(ARGS, row, at, first + i);
        if (entry.x >= heap[0].x && precedes(entry, heap[0])) replace_worst(heap, size, entry);
    }
    for (int rank = size - 1; rank >= 0; rank--) {
        uint2 worst = heap[0];
        replace_worst(heap, rank, heap[rank]);
        heap[rank] = worst;
        if (count == CANDIDATES) deliver(ARGS, row, at, rank, worst);
    }
}
#else
// Each candidate is a run of its own.
KERNEL(make_runs) {
    uint row = ITEM;
    int number = split(&row, CANDIDATES);
    if (row < ROWS) AREA(row, 0)[number] = candidate(ARGS, row, unravel(args, row, 1), number);
}
#endif

#if MAY_SORT && VECTOR_CPU
// A work-item sorts a whole row.
KERNEL(sort_runs) {
    uint row = ITEM;
    if (row >= ROWS) return;
    At at = unravel(args, row, 1);
    for (int i = 0; i < SIZE0; i++) AREA(row, 0)[i] = (uint2)(key_at(ARGS, at, i), i);
    global const uint2 *sorted = sort_run(AREA(row, 0), AREA(row, 1), SIZE0);
    for (int rank = 0; rank < K; rank++) deliver(ARGS, row, at, rank, sorted[rank]);
}
#elif MAY_SORT
// The row that a place in this work-group's tile belongs to, and its run in that row.
INLINE uint2 row_and_run(PARAMS, uint place) {
    uint row = GROUP * (TILE / RUN_SPAN) + place / RUN_SPAN;
    int run = split(&row, CEIL_DIV(ENTRIES, KEPT));
    return (uint2)(row, run);
}

// A work-group sorts a TILE, which is one run or those of several short rows.
KERNEL(sort_runs) {
    local uint2 tile[TILE];
    KEEP_ROLLED for (int place = LOCAL_ID; place < TILE; place += GROUP_SIZE) {
        uint2 home = row_and_run(ARGS, place), entry = (uint2)(0, UINT_MAX);
        int number = home.y * RUN_SPAN + (place & (RUN_SPAN - 1));
        if (home.x < ROWS && number < CANDIDATES) entry = candidate(ARGS, home.x, unravel(args, home.x, 1), number);
        tile[place] = entry;
    }
    sort_tile(tile, TILE, RUN_SPAN);
    KEEP_ROLLED for (int place = LOCAL_ID; place < TILE; place += GROUP_SIZE) {
        uint2 home = row_and_run(ARGS, place);
        int rank = place & (RUN_SPAN - 1), first = home.y * KEPT;
        if (home.x >= ROWS || rank >= min(KEPT, ENTRIES - first)) continue;
        if (CANDIDATES > RUN_SPAN) AREA(home.x, 0)[first + rank] = tile[place];
        else deliver(ARGS, home.x, unravel(args, home.x, 1), rank, tile[place]);
    }
}
#endif

// A work-item finds the rank of one entry among FAN runs, which become one of MERGED entries.
KERNEL(merge) {
    uint row = ITEM;
    int place = split(&row, ENTRIES), runs = (ENTRIES - 1) / KEPT + 1;
    if (row >= ROWS) return;
    global const uint2 *from = AREA(row, SIDE);
    uint2 entry = from[place];
    int home = (uint)place / KEPT, rank = place - home * KEPT;
    int first = home & -FAN, end = min(first + FAN, runs);
    if (KEPT == 1) {
        for (int run = first; run < end; run++) rank += precedes(from[run], entry);
    } else {
        for (int run = first; run < end && rank < K; run++) {
            if (run != home) rank += count_preceding(from + run * KEPT, min(KEPT, ENTRIES - run * KEPT), entry);
        }
    }
    if (rank >= K) return;
    if (runs > FAN) AREA(row, 1 - SIDE)[home / FAN * MERGED + rank] = entry;
    else deliver(ARGS, row, unravel(args, row, 1), rank, entry);
}
