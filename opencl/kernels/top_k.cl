// Top-k, as a merge sort that keeps only the first K of each sorted run.
//
// An entry is a key and an index. Each row has two areas of LENGTH entries, which passes use in
// turn. The run that stands for RUN_SPAN elements starts where the first of them would.

#define AREA(row, side) ((global uint2 *)entries_data + (size_t)(2 * (row) + (side)) * LENGTH)

kernel void make_keys(PARAMS) {
    uint row = ITEM;
    int index = split(&row, LENGTH);
    if (row >= ROWS) return;
    At at = unravel(args, row, 1);
    at.c0 = index;
    uint key = KEY(prologue1(ARGS, at, 1));
    AREA(row, 0)[index] = (uint2)(GREATEST ? key : ~key, index);
}

#define PRECEDES(key, run) (((key) > entry.x) | ((key) == entry.x) & ((run) < own))

// Merges FAN runs into one. A work-item finds the rank of one entry among them.
kernel void merge(PARAMS) {
    uint row = ITEM;
    int runs = (LENGTH - 1) / RUN_SPAN + 1, kept = min(K, RUN_SPAN);
    int rank = split(&row, kept), own = split(&row, runs), first = own / FAN * FAN;
    if (row >= ROWS || rank >= LENGTH - own * RUN_SPAN) return;
    global const uint2 *from = AREA(row, SIDE);
    uint2 entry = from[own * RUN_SPAN + rank];
    int end = min(first + FAN, runs);
    if (RUN_SPAN == 1) {
        for (int run = first; run < end; run++) rank += PRECEDES(from[run].x, run);
    } else {
        for (int run = first; run < end && rank < K; run++) {
            if (run == own) continue;
            global const uint2 *other = from + run * RUN_SPAN;
            int low = 0;
            for (int left = min(kept, LENGTH - run * RUN_SPAN); left > 1; left -= left / 2)
                low += PRECEDES(other[low + left / 2].x, run) ? left / 2 : 0;
            rank += low + PRECEDES(other[low].x, run);
        }
    }
    if (rank >= K) return;
    if (runs > FAN) {
        AREA(row, 1 - SIDE)[first * RUN_SPAN + rank] = entry;
    } else {
        At at = unravel(args, row, 1);
        at.c0 = rank;
        finish1(ARGS, at, 1, entry.y);
    }
}
