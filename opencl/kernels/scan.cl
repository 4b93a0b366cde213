// The running sum along slot 0. A work-item takes one of a row's PARTS, of PART_LENGTH elements.

#if IS_FLOAT
#define Sum float
#define CARRY_SUM(total, rest) CARRY(float, total, rest)
#else
#define Sum uint
#define CARRY_SUM(total, rest)
#endif

INLINE void scan_part(PARAMS, bool stores) {
    uint part = ITEM;
    int row = split(&part, ROWS);
    if (part >= PARTS) return;
    global Sum *totals = (global Sum *)totals_data + row;
    At at = unravel(args, row, 1);
    Sum total = 0, rest = 0;
    for (int earlier = 0; stores && earlier < part; earlier++) {
        rest += totals[earlier * ROWS];
        CARRY_SUM(total, rest);
    }
    int start = part * PART_LENGTH, end = start + min(PART_LENGTH, SIZE0 - start);
    for (at.c0 = start; at.c0 < end; at.c0 += WIDTH) {
        VEC(Sum) terms = VEC(CAT(as_, Sum))(VEC(prologue)(ARGS, at, LEFT(at.c0)));
        Sum sum = 0;
#define ADD_LANE(j) LANE(terms, j) = sum += LANE(terms, j)
        EACH(ADD_LANE);
        if (stores) VEC(finish)(ARGS, at, LEFT(at.c0), VEC(CAT(as_, RESULT))(total + (rest + terms)));
        rest += sum;
        CARRY_SUM(total, rest);
    }
    if (!stores) totals[part * ROWS] = total + rest;
}

KERNEL(total) { scan_part(ARGS, false); }
KERNEL(scan) { scan_part(ARGS, true); }
