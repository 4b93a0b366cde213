// Sample: a warp, a grid sample or an ROI align; core's `Sampling` has the rules. A visit finds its taps once, and then
// runs through some channels. Slot 3 is the batch. Parameters that are floats come as their bits.
//
//   PLACES, TAPS, BORDER          one of the four below; the taps on each axis; one of the next four
//   VALUE, KEEPS_BITS             the constant border's, as a result; whether that is an integer
//   BY_CHANNELS                   whether slots 0 to 2 are channels, columns and rows, or columns, rows and channels
//   CHANNELS, CHANNEL_STEP        the channels in all, and the distance between those of one visit
//   x, IMAGE_STRIDE               the image, which moves only with the channel; the distance to the next one
//   places                        matrices, a grid or boxes, with their axes in their order from slot 0 on
//   X_GAIN ... Y_OFFSET           for a grid, core's `grid_to_pixels`
//   SCALE, UNSHIFTED, MAXIMUM     for boxes: the spatial scale, `output_half_pixel`, and whether they take the maximum
//   ADAPTS, X_SAMPLES, X_BINS     whether samples follow a bin's size, the most of them, and the bins; likewise Y_
//   HAS_INDICES, indices, IMAGES  whether boxes name their images, by what, and how many there are

#define AFFINE 0
#define PERSPECTIVE 1
#define GRID 2
#define BOXES 3

#define BORDER_CONSTANT 0
#define BORDER_EDGE 1
#define BORDER_REFLECT 2
#define BORDER_SYMMETRIC 3

#define X_SLOT (BY_CHANNELS ? 1 : 0)
#define Y_SLOT (X_SLOT + 1)
#define CHANNEL_SLOT (BY_CHANNELS ? 0 : 2)

// An element of the places, for this result of the batch.
#define PLACE(at, i, j) LOAD(places, 1, at.c3 * places_s0 + (i) * places_s1 + (j) * places_s2, 0, 1)

// The nearest value between two bounds, and the lower for a NaN.
INLINE F between(F value, float low, float high) {
    return value > low ? (value < high ? value : (F)high) : (F)low;
}

// A channel of the pixel at a row and a column. They are the same in all lanes if vectors run along channels.
INLINE X element(PARAMS, At at, int count, int image, I row, I column) {
    I shift = row * ROW_STRIDE + column * COLUMN_STRIDE;
#if IS_YUV
    return yuv_pixel(ARGS, shift, row, column, lane_coordinates(at, count, CHANNEL_SLOT));
#else
    if (BY_CHANNELS && WIDTH > 1) {
        bool is_aligned = KEEPS_ALIGNED(ROW_STRIDE) && KEEPS_ALIGNED(COLUMN_STRIDE) && KEEPS_ALIGNED(IMAGE_STRIDE);
        return LOAD_ALIGNED_IF(x, is_aligned, WIDTH, x_index(at) + image * IMAGE_STRIDE + LANE(shift, 0), x_s0, count);
    }
    return pick(ARGS, x_index(at) + image * IMAGE_STRIDE + shift);
#endif
}

// A tap without weight is left out, whatever it holds.
INLINE F unless_weightless(F tap, F weight) { return weight == 0.0f ? (F)0 : tap; }

#define TAP(row, column, weight) \
    unless_weightless(VEC(convert_float)(element(ARGS, at, count, image, row, column)), weight)

// Moves `at` on to the visit's next channels, and returns whether there are any.
INLINE bool next_channels(const Args args, At *at, int *count) {
    At moved = *at;
    if (BY_CHANNELS) moved.c0 += CHANNEL_STEP, *count = CHANNELS - moved.c0;
    else moved.c2 += CHANNEL_STEP;
    *at = moved;
    return coordinate(moved, CHANNEL_SLOT) < CHANNELS;
}

#if PLACES == BOXES
// One side of a box: where it starts, the length of a bin, and the samples in that.
INLINE int cut_box(PARAMS, At at, int axis, int bins, int most, float *start, float *bin) {
    float shift = UNSHIFTED ? 0.0f : 0.5f;
    *start = PLACE(at, axis, 0) * as_float(SCALE) - shift;
    float extent = (PLACE(at, axis + 2, 0) * as_float(SCALE) - shift) - *start;
    if (UNSHIFTED) extent = extent > 1.0f ? extent : 1.0f;
    *bin = divide_1(extent, (float)bins);
    return !ADAPTS || *bin >= (float)most ? most : *bin > 0.0f ? (int)ceil(*bin) : 0;
}

// The two pixels around a sample, and their weights, which add up to `share` or are 0.
INLINE void box_taps(F given, int size, float share, I *low, I *high, F *before, F *past) {
    F position = between(given, 0.0f, (float)(size - 1)), first = floor(position);
    F counted = between(given, -1.0f, (float)size) == given ? (F)share : (F)0;
    *low = VEC(convert_int)(first);
    *high = min(*low + 1, (I)(size - 1));
    *before = (1.0f - (position - first)) * counted;
    *past = (position - first) * counted;
}

INLINE F fold_tap(const Args args, F result, F tap, F weight) {
    if (!MAXIMUM) return MAD(tap, weight, result);
    F term = tap * weight;
    return (term > result) | (term != term) ? term : result;
}

#define FOLD_TAP(row, column, weight) result = fold_tap(args, result, TAP(row, column, weight), weight)

// Its samples are too many to keep, so a visit has one vector of channels.
INLINE void visit(PARAMS, At at, int count) {
    if (BY_CHANNELS) count = CHANNELS - at.c0;
    float left, top, bin_width, bin_height;
    int across = cut_box(ARGS, at, 0, X_BINS, X_SAMPLES, &left, &bin_width);
    int down = cut_box(ARGS, at, 1, Y_BINS, Y_SAMPLES, &top, &bin_height);
#if HAS_INDICES
    int image = LOAD(indices, 1, at.c3 * indices_s0, 0, 1);
    if ((uint)image >= (uint)IMAGES) image = 0, down = 0;
#else
    int image = at.c3;
#endif
    F x = bin_width * VEC(convert_float)(lane_coordinates(at, count, X_SLOT)) + left;
    F y = bin_height * VEC(convert_float)(lane_coordinates(at, count, Y_SLOT)) + top;
    F result = (F)(MAXIMUM && down > 0 && across > 0 ? -INFINITY : 0.0f);
    float share = MAXIMUM ? 1.0f : 1.0f / ((float)down * (float)across);
    KEEP_ROLLED for (int i = 0; i < down; i++) {
        I upper, lower, first, second;
        F above, below, before, past;
        box_taps(y + divide_1((i + 0.5f) * bin_height, (float)down), ROWS, share, &upper, &lower, &above, &below);
        KEEP_ROLLED for (int j = 0; j < across; j++) {
            box_taps(x + divide_1((j + 0.5f) * bin_width, (float)across), COLUMNS, 1.0f, &first, &second, &before, &past);
            FOLD_TAP(upper, first, above * before);
            FOLD_TAP(upper, second, above * past);
            FOLD_TAP(lower, first, below * before);
            FOLD_TAP(lower, second, below * past);
        }
    }
    VEC(finish)(ARGS, at, count, result);
}
#else

// Where the pixels lie in the image: across it for axis 0, and down it for 1. For 2 it is a perspective's divisor.
INLINE F position_of(PARAMS, At at, int count, int axis) {
#if PLACES == GRID
    int pixel = coordinate(at, Y_SLOT) * places_s2 + coordinate(at, X_SLOT) * places_s3;
    F given = LOAD(places, WIDTH, at.c3 * places_s0 + axis * places_s1 + pixel, BY_CHANNELS ? 0 : places_s3, count);
    return (given + 1.0f) * as_float(axis == 0 ? X_GAIN : Y_GAIN) + as_float(axis == 0 ? X_OFFSET : Y_OFFSET);
#else
    F column = VEC(convert_float)(lane_coordinates(at, count, X_SLOT));
    return PLACE(at, axis, 0) * column + (PLACE(at, axis, 1) * (float)coordinate(at, Y_SLOT) + PLACE(at, axis, 2));
#endif
}

// The filter's weight for a tap, at a position that lies this far past a pixel.
INLINE F weight_of(int tap, F past) {
    F before = 1.0f - past;
    if (TAPS < 4) return TAPS == 1 ? (F)1 : tap == 0 ? before : past;
    float a = -0.75f;
    F d = (tap & 1) == 0 ? before : past;
    return tap == 0 || tap == 3 ? a * past * before * d : ((a + 2.0f) * d - (a + 3.0f)) * d * d + 1.0f;
}

// The pixel that an index shows in a border of mirror images. The count of periods may be one off, which the last
// step makes up for.
INLINE F mirrored(const Args args, F index, int size) {
    float repeated = BORDER == BORDER_SYMMETRIC ? 1.0f : 0.0f, period = fmax(2.0f * (size - 1 + repeated), 2.0f);
    F rest = index - rint(index * (1.0f / period)) * period, forward = fmax(rest, -rest - repeated);
    return fmin(forward, period - forward - repeated);
}

// One tap of a position: its pixel and its weight. The weight of one in a constant border moves to `outside`.
INLINE I find_tap(const Args args, F position, int size, int tap, F *weight, F *outside) {
    bool mirrors = BORDER >= BORDER_REFLECT;
    position = between(position, mirrors ? 4.0f - 0x1p24f : -3.0f, mirrors ? 0x1p24f - 4.0f : size + 2.0f);
    F whole = TAPS == 1 ? rint(position) : floor(position), index = whole + (float)(tap - (TAPS - 1) / 2);
    if (mirrors) index = mirrored(args, index, size);
    F nearest = between(index, 0.0f, (float)(size - 1)), share = weight_of(tap, position - whole);
    *weight = share;
    if (BORDER == BORDER_CONSTANT) *weight = nearest == index ? share : (F)0;
    *outside += share - *weight;
    return VEC(convert_int)(nearest);
}

INLINE void visit(PARAMS, At at, int count) {
    if (BY_CHANNELS) count = CHANNELS - at.c0;
    F x = position_of(ARGS, at, count, 0), y = position_of(ARGS, at, count, 1);
#if PLACES == PERSPECTIVE
    F divisor = position_of(ARGS, at, count, 2);
    x = divide(x, divisor), y = divide(y, divisor);
#endif
    I rows[TAPS], columns[TAPS];
    F down[TAPS], across[TAPS], rows_outside = 0, columns_outside = 0;
    FOR_ARRAY(tap, TAPS) {
        F weight;
        rows[tap] = find_tap(args, y, ROWS, tap, &weight, &rows_outside), down[tap] = weight;
        columns[tap] = find_tap(args, x, COLUMNS, tap, &weight, &columns_outside), across[tap] = weight;
    }
    F outside = 1.0f - (1.0f - rows_outside) * (1.0f - columns_outside);
    int image = at.c3;
    DO_ROLLED {
#if KEEPS_BITS
        X result = outside == 0.0f ? element(ARGS, at, count, image, rows[0], columns[0]) : (X)VALUE;
#elif TAPS == 1
        F result = VEC(convert_float)(element(ARGS, at, count, image, rows[0], columns[0]));
        result = outside == 0.0f ? result : (F)as_float(VALUE);
#else
        F result = outside * unless_weightless((F)as_float(VALUE), outside);
        FOR_ARRAY(i, TAPS) FOR_ARRAY(j, TAPS) {
            F weight = down[i] * across[j];
            result = MAD(TAP(rows[i], columns[j], weight), weight, result);
        }
#endif
        VEC(finish)(ARGS, at, count, result);
    } while (next_channels(args, &at, &count));
}
#endif
