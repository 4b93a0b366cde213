// Non-maximum suppression on a CPU: a work-item does all of one row.

KERNEL(suppress) {
    uint row = ITEM;
    if (row >= ROWS) return;
    At at = unravel(args, row, 1);
    global uint2 *entries = AREA(row, 0);
    int place = 0, kept = 0;
    for (int first = 0; first < SIZE0; first += WIDTH) {
        U keys = candidate_keys(ARGS, at, first);
        if (FOLD(EITHER, keys) != 0) EACH(APPEND);
    }
    entries = sort_run(entries, AREA(row, 1), place);
    for (int next = 0; next < place && kept < K; next++) {
        at.c0 = entries[next].y;
        float4 box = corners_of(ARGS, at);
        uint label = class_of(ARGS, at);
        if (!is_suppressed(ARGS, row, kept, box, label)) keep(ARGS, row, kept++, box, label, at.c0);
    }
    deliver(ARGS, row, at, kept, 0, 1);
}
