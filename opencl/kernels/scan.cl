// The running sum along slot 0. A work-item takes one of a row's PARTS, of PART_LENGTH elements.

#if IS_FLOAT
#define Sum float
#else
#define Sum uint
#endif
#define AS_SUM CAT(as_, Sum)

INLINE void scan_part(PARAMS, bool stores) {
    uint part = ITEM(0);
    int row = split(&part, ROWS);
    if (part >= PARTS) return;
    global Sum *totals = (global Sum *)totals_data + row;
    At at = unravel(args, row, 1);
    // The parts before are added last, so that small terms are not lost beside their total.
    Sum before = 0, sum = 0;
    for (int earlier = 0; stores && earlier < part; earlier++) before += totals[earlier * ROWS];
    int start = part * PART_LENGTH, end = start + min(PART_LENGTH, SIZE0 - start);
    for (at.c0 = start; at.c0 < end; at.c0++) {
        sum += AS_SUM(prologue1(ARGS, at, 1));
        if (stores) finish1(ARGS, at, 1, CAT(as_, RESULT)(before + sum));
    }
    if (!stores) totals[part * ROWS] = sum;
}

kernel void total(PARAMS) { scan_part(ARGS, false); }
kernel void scan(PARAMS) { scan_part(ARGS, true); }
