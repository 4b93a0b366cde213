// Non-maximum suppression: what its kernels share. A row's candidates are the boxes that score above the
// threshold. They are sorted as entries (sort.cl), and then each is held against the boxes that were kept.
//
//   SIZE0, ROWS, K                  a row's boxes; the rows; a row's results
//   IOU_THRESHOLD, SCORE_THRESHOLD  as the bits of floats
//   CENTER_SIZE, BY_CLASS           whether a box is a centre and a size; whether there is a view `classes`
//   NUMBER_STRIDE                   the distance between a box's four numbers
//   KEPT_GROUPS                     the vectors of boxes that a row has room to keep

// Each row has two areas of entries, which the sort uses in turn.
#define AREA(row, side) ((global uint2 *)entries_data + (2 * (size_t)(row) + (side)) * SIZE0)

// A group of WIDTH kept boxes is a vector for each of these fields. The first four are the corners.
#define CLASS_FIELD 4
#define INDEX_FIELD 5
#define FIELDS 6
#define KEPT_GROUP(row, rank) (kept_data + ((size_t)(row) * KEPT_GROUPS + (uint)(rank) / WIDTH) * FIELDS * WIDTH)
#define KEPT_FIELD(row, rank, field) KEPT_GROUP(row, rank)[(field) * WIDTH + ((rank) & (WIDTH - 1))]

#define EITHER(a, b) ((a) | (b))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

// The keys of the scores from `first` on, with 0 for any that is no candidate's.
INLINE U candidate_keys(PARAMS, At at, int first) {
    if (first >= SIZE0) return (U)0;
    at.c0 = first;
    F scores = VEC(prologue)(ARGS, at, LEFT(first));
    return (scores > (F)as_float(SCORE_THRESHOLD)) & (IOTA < (I)(SIZE0 - first)) ? key_float(scores) : (U)0;
}

// EACH(APPEND) stores the candidates among `keys`, which begin at `first`, in `entries` from `place` on.
#define APPEND(j) (LANE(keys, j) != 0 ? (entries[place] = (uint2)(LANE(keys, j), first + DIGIT(j)), place++) : 0)

// A box's least two coordinates, and then its greatest. A NaN stays among them.
INLINE float4 corners_of(PARAMS, At at) {
    int first = boxes_index(at);
#define NUMBER(j) LOAD(boxes, 1, first + j * NUMBER_STRIDE, 1, 1)
    float2 a = (float2)(NUMBER(0), NUMBER(1)), b = (float2)(NUMBER(2), NUMBER(3));
    return CENTER_SIZE ? (float4)(a - b * 0.5f, a + b * 0.5f) : (float4)(a < b ? a : b, a < b ? b : a);
}

INLINE uint class_of(PARAMS, At at) {
#if BY_CLASS
    return LOAD(classes, 1, classes_index(at), 1, 1);
#else
    return 0;
#endif
}

// Whether a box overlaps too much with any of the `rivals` among a vector of others. Each step rounds as on the host.
INLINE int overlaps(PARAMS, float4 box, I rivals, F left, F top, F right, F bottom) {
    F width = LESSER(right, (F)box.z) - GREATER(left, (F)box.x);
    F height = LESSER(bottom, (F)box.w) - GREATER(top, (F)box.y);
    rivals &= (width > 0.0f) & (height > 0.0f);
    if (!VECTOR_CPU && FOLD(EITHER, rivals) == 0) return 0;
    F intersection = width * height, areas = (right - left) * (bottom - top) + (box.z - box.x) * (box.w - box.y);
    rivals &= divide(intersection, areas - intersection) > (F)as_float(IOU_THRESHOLD);
    return FOLD(EITHER, rivals) != 0;
}

// Whether one of the first `kept` boxes that a row has kept drops this one.
INLINE int is_suppressed(PARAMS, uint row, int kept, float4 box, uint label) {
    for (int rank = 0; rank < kept; rank += WIDTH) {
        global const U *fields = (global const U *)KEPT_GROUP(row, rank);
        I rivals = IOTA < (I)(kept - rank);
        if (BY_CLASS) rivals &= fields[CLASS_FIELD] == (U)label;
        if (overlaps(ARGS, box, rivals, AS_F(fields[0]), AS_F(fields[1]), AS_F(fields[2]), AS_F(fields[3]))) return 1;
    }
    return 0;
}

INLINE void keep(PARAMS, uint row, int rank, float4 box, uint label, uint index) {
    KEPT_FIELD(row, rank, 0) = as_uint(box.x), KEPT_FIELD(row, rank, 1) = as_uint(box.y);
    KEPT_FIELD(row, rank, 2) = as_uint(box.z), KEPT_FIELD(row, rank, 3) = as_uint(box.w);
    KEPT_FIELD(row, rank, CLASS_FIELD) = label, KEPT_FIELD(row, rank, INDEX_FIELD) = index;
}

// Stores every `step`-th of a row's results, from `first` on.
INLINE void deliver(PARAMS, uint row, At at, int kept, int first, int step) {
    for (int rank = first; rank < K; rank += step) {
        at.c0 = rank;
        finish1(ARGS, at, 1, rank < kept ? (int)KEPT_FIELD(row, rank, INDEX_FIELD) : -1);
    }
}
