// A matrix times a few vectors, where both run along K in memory. Slot 0 is the matrix's rows and
// slot 1 the vectors. A TEAM of neighbouring work-items takes four rows and one vector, so that
// each load of the vector serves four times.

#define ROWS 4

INLINE float4 dot_rows(PARAMS, At at, int member) {
    int vector = vector_index(at), rows[ROWS], whole = LENGTH & -WIDTH;
    F sums[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) {
        rows[r] = matrix_index(at) + (RECORDED && SIZE0 % ROWS == 0 ? r : min(r, SIZE0 - 1 - at.c0)) * matrix_s0;
        sums[r] = 0;
    }
    for (int k = member * WIDTH; k < whole; k += TEAM * WIDTH) {
        F x = LOAD(vector, WIDTH, vector + k, 1, WIDTH);
        UNROLL for (int r = 0; r < ROWS; r++) sums[r] = MAD(LOAD(matrix, WIDTH, rows[r] + k, 1, WIDTH), x, sums[r]);
    }
    float4 dots = (float4)(FOLD(PLUS, sums[0]), FOLD(PLUS, sums[1]), FOLD(PLUS, sums[2]), FOLD(PLUS, sums[3]));
    for (int k = whole + member; k < LENGTH; k += TEAM)
        dots += LOAD(matrix, 4, rows[0] + k, matrix_s0, SIZE0 - at.c0) * LOAD(vector, 1, vector + k, 0, 1);
    return dots;
}

INLINE At locate(const Args args, uint task) {
    int vector = split(&task, SIZE1), row = split(&task, CEIL_DIV(SIZE0, ROWS)) * ROWS;
    At at = unravel(args, task, 2);
    at.c0 = row;
    at.c1 = vector;
    return at;
}

#if SHARES
kernel void matvec(PARAMS) {
    local float4 shared[GROUP_SIZE];
    int id = get_local_id(0), member = id & (TEAM - 1);
    uint task = GROUP(0) * (GROUP_SIZE / TEAM) + (uint)id / TEAM;
    At at = locate(args, task);
    float4 dots = task < TASKS ? dot_rows(ARGS, at, member) : (float4)0;
    // The team shrinks by eights, since a barrier costs more than a few reads.
    for (int members = TEAM; members > 1; members = max(members / 8, 1)) {
        int next = max(members / 8, 1);
        if (member >= next && member < members) shared[id] = dots;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (member < next) {
            UNROLL for (int k = 1; k < 8; k++)
                if (k < members) dots += shared[id + k * next];
        }
    }
    if (task < TASKS && member == 0) finish4(ARGS, at, SIZE0 - at.c0, dots);
}
#else
// A work-item takes RUN tasks by itself.
kernel void matvec(PARAMS) {
    for (uint task = ITEM(0) * RUN; task < min((ITEM(0) + 1) * RUN, (uint)TASKS); task++) {
        At at = locate(args, task);
        finish4(ARGS, at, SIZE0 - at.c0, dot_rows(ARGS, at, 0));
    }
}
#endif
