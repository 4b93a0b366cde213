// Fourier transforms of real rows, by Stockham's passes between two buffers of POINTS complex numbers. A point is a pair
// of samples if the LENGTH is even, and else one. The inverse is the same FFT, of the points in reverse order.
//
// Slot 0 runs across rows, one in each lane; slot 1 along the samples or the bins; and slot 2 over the parts of a bin.
//
//   COUNT          the samples or the bins that the prologue has; zeros follow
//   TASKS          the vectors of rows
//   LOCAL_POINTS   the points that local memory holds
//   TEAM_BITS      in `transform_rows` on a GPU, 2^TEAM_BITS neighbouring work-items share a row
//   ITEMS          the work-items of that kernel on a CPU, each of which has its own buffers
//
// A row that does not fit local memory takes `load_points`, a launch of `run_pass` for each radix, and `store_results`.
// So does BLUESTEIN's algorithm, which the host's `bluestein.rs` explains: its passes run twice on PADDED points, with
// `convolve` between. One more row, after the last, becomes the filter.

#define SPECTRUM 0
#define POWER 1
#define INVERSE 2
#define IS_PAIRED (POINTS != LENGTH)
#define BINS (LENGTH / 2 + 1)
// The bins of a row's results, or the points whose parts are its samples.
#define OUTPUTS (TRANSFORM == INVERSE ? POINTS : BINS)

// The real parts are `.lo`, and the imaginary ones `.hi`.
#if WIDTH == 1
#define Complex float2
#else
#define Complex float16
#endif
#define SPLAT(z) (Complex)((F)((z).x), (F)((z).y))
#define ROOTS ((global float2 *)roots_data)

// The passes' points and roots, and every how many of those is a root of their own length.
#if BLUESTEIN
#define FFT_POINTS PADDED
#define FFT_ROOTS (ROOTS + LENGTH)
#define ROOT_STEP 1
#define CHIRP (FFT_ROOTS + PADDED)
#else
#define FFT_POINTS POINTS
#define FFT_ROOTS ROOTS
#define ROOT_STEP (IS_PAIRED ? 2 : 1)
#endif

// The buffers lie in `tile` if they are `in_local` memory, and else in the scratch memory.
#define MEMORY_PARAMS PARAMS, local Complex *tile, bool in_local
#define MEMORY_ARGS ARGS, tile, in_local
INLINE Complex get_point(MEMORY_PARAMS, int index) {
    if (in_local) return tile[index];
    return ((global Complex *)work_data)[index];
}
INLINE void put_point(MEMORY_PARAMS, int index, Complex value) {
    if (in_local) tile[index] = value;
    else ((global Complex *)work_data)[index] = value;
}

INLINE Complex times(Complex a, Complex b) {
    return (Complex)(MAD(a.lo, b.lo, -(a.hi * b.hi)), MAD(a.lo, b.hi, a.hi * b.lo));
}
INLINE Complex times_i(Complex a) { return (Complex)(-a.hi, a.lo); }
INLINE Complex conjugate(Complex a) { return (Complex)(a.lo, -a.hi); }

// exp(-2 pi i k / length), where `unit` is the bits of pi / 2 / length. The angle is reduced in integers, to where
// Taylor's series are within 3e-8.
INLINE float2 root_of(int k, int length, int unit) {
    int quarters = (8 * k + length) / (2 * length);
    float angle = (4 * k - quarters * length) * as_float(unit), square = angle * angle;
    float even = -0.5f + square * (4.16666667e-2f + square * (-1.38888889e-3f + square * 2.48015873e-5f));
    float odd = -0.166666667f + square * (8.33333333e-3f + square * (-1.98412698e-4f + square * 2.75573192e-6f));
    float2 root = (float2)(1 + square * even, -(angle + angle * square * odd));
    if (quarters & 1) root = (float2)(root.y, -root.x);
    return quarters & 2 ? -root : root;
}

SMALL_KERNEL(make_roots) {
    int k = ITEM;
    if (k < LENGTH) ROOTS[k] = root_of(k, LENGTH, ANGLE_UNIT);
#if BLUESTEIN
    if (k < PADDED) FFT_ROOTS[k] = root_of(k, PADDED, PADDED_UNIT);
    if (k >= POINTS) return;
    // Six bits at a time, so that 32 hold each step.
    uint square = 0;
    for (int shift = 18; shift >= 0; shift -= 6) square = (64 * square + k * (k >> shift & 63)) % (uint)(2 * POINTS);
    CHIRP[k] = root_of(square, 2 * POINTS, CHIRP_UNIT);
#endif
}

// Point `k` of a row's transform.
INLINE Complex get_result(MEMORY_PARAMS, int from, int k) {
#if BLUESTEIN
    return times(get_point(MEMORY_ARGS, from + (k == 0 ? 0 : PADDED - k)), SPLAT(CHIRP[k]));
#else
    return get_point(MEMORY_ARGS, from + k);
#endif
}

INLINE At task_at(const Args args, uint task) {
    int first_row = WIDTH == 1 ? PEEL(&task, SIZE0) : WIDTH * split(&task, CEIL_DIV(SIZE0, WIDTH));
    return unravel_into(args, make_at(first_row, 0, 0, 0), task, TRANSFORM == POWER ? 2 : 3, 6);
}

INLINE F input_at(PARAMS, At at, int index) {
    if (index >= COUNT) return (F)0;
    at.c1 = index;
    return VEC(prologue)(ARGS, at, LEFT(at.c0));
}

INLINE void output_at(PARAMS, At at, int index, F value) {
    at.c1 = index;
    VEC(finish)(ARGS, at, LEFT(at.c0), value);
}

// Parts the spectra of the even and the odd samples, which mirrored points hold mixed, and joins them by a butterfly.
// On mirrored bins in the other order, the same steps undo that.
INLINE Complex untangle(Complex own, Complex mirrored, float2 root) {
    return own + conjugate(mirrored) - times(times_i(own - conjugate(mirrored)), SPLAT(root));
}

#if TRANSFORM == INVERSE
INLINE Complex bin_at(PARAMS, At at, int k) {
    F real = input_at(ARGS, at, k);
    at.c2 = 1;
    return (Complex)(real, input_at(ARGS, at, k == 0 || 2 * k == LENGTH ? COUNT : k));
}

INLINE Complex make_point(PARAMS, At at, int k) {
    Complex point = bin_at(ARGS, at, IS_PAIRED || k >= BINS ? POINTS - k : k);
    if (IS_PAIRED) point = untangle(point, bin_at(ARGS, at, k), ROOTS[k]);
    else if (k < BINS) point = conjugate(point);
    return point * as_float(SCALE);
}

INLINE void store_output(MEMORY_PARAMS, At at, int from, int k) {
    Complex point = get_result(MEMORY_ARGS, from, k);
    output_at(ARGS, at, IS_PAIRED ? 2 * k : k, point.lo);
    if (IS_PAIRED) output_at(ARGS, at, 2 * k + 1, point.hi);
}
#else
INLINE Complex make_point(PARAMS, At at, int k) {
    return (Complex)(input_at(ARGS, at, IS_PAIRED ? 2 * k : k), input_at(ARGS, at, IS_PAIRED ? 2 * k + 1 : COUNT));
}

INLINE void store_output(MEMORY_PARAMS, At at, int from, int k) {
    Complex bin = get_result(MEMORY_ARGS, from, k == POINTS ? 0 : k);
    if (IS_PAIRED) bin = 0.5f * untangle(bin, get_result(MEMORY_ARGS, from, k == 0 ? 0 : POINTS - k), ROOTS[k]);
#if TRANSFORM == POWER
    output_at(ARGS, at, k, bin.lo * bin.lo + bin.hi * bin.hi);
#else
    output_at(ARGS, at, k, bin.lo);
    at.c2 = 1;
    output_at(ARGS, at, k, bin.hi);
#endif
}
#endif

// A pass reads points that are FFT_POINTS / radix apart, and writes them `stride` apart, which is the product of the earlier
// radices. A work-item takes every `step`th butterfly from the `first` on.
#define PASS_PARAMS MEMORY_PARAMS, int from, int to, int stride, int first, int step
#define PASS_ARGS MEMORY_ARGS, from, to, stride, first, step

// A radix of 2, 3, 4, 5 or 7, whose butterflies stay in registers.
#define SMALL_PASS(name, radix, BUTTERFLY)                                                           \
    INLINE void name(PASS_PARAMS) {                                                                  \
        int gap = FFT_POINTS / radix, place = (uint)first % stride, advance = (uint)step % stride;   \
        KEEP_ROLLED for (int i = first; i < gap; i += step) {                                        \
            Complex x[radix], y[radix];                                                              \
            FOR_ARRAY(j, radix) x[j] = get_point(MEMORY_ARGS, from + i + (int)j * gap);              \
            BUTTERFLY(radix);                                                                        \
            int group = i - place;                                                                   \
            FOR_ARRAY(k, radix) {                                                                    \
                float2 twiddle = FFT_ROOTS[(int)k * group * ROOT_STEP];                              \
                Complex result = k == 0 ? y[k] : times(y[k], SPLAT(twiddle));                        \
                put_point(MEMORY_ARGS, to + group * radix + place + (int)k * stride, result);        \
            }                                                                                        \
            place += place + advance < stride ? advance : advance - stride;                          \
        }                                                                                            \
    }

#define BUTTERFLY_OF_2(radix) y[0] = x[0] + x[1], y[1] = x[0] - x[1]
#define BUTTERFLY_OF_4(radix)                                                                        \
    y[0] = (x[0] + x[2]) + (x[1] + x[3]), y[1] = (x[0] - x[2]) - times_i(x[1] - x[3]),               \
    y[2] = (x[0] + x[2]) - (x[1] + x[3]), y[3] = (x[0] - x[2]) + times_i(x[1] - x[3])
// Points j and radix - j meet conjugate roots. So their sum takes the cosines and their difference the sines, and
// results k and radix - k share both totals.
#define ODD_BUTTERFLY(radix)                                                                         \
    y[0] = x[0];                                                                                     \
    FOR_ARRAY(k, radix) if (k > 0 && 2 * k < radix) {                                                \
        Complex even = x[0], odd = (Complex)0;                                                       \
        FOR_ARRAY(j, radix) if (j > 0 && 2 * j < radix) {                                            \
            float2 root = FFT_ROOTS[(int)(j * k) % radix * gap * ROOT_STEP];                         \
            even = MAD(x[j] + x[radix - j], (Complex)root.x, even);                                  \
            odd = MAD(x[j] - x[radix - j], (Complex)root.y, odd);                                    \
        }                                                                                            \
        y[0] += x[k] + x[radix - k], y[k] = even + times_i(odd), y[radix - k] = even - times_i(odd); \
    }

SMALL_PASS(pass_of_2, 2, BUTTERFLY_OF_2)
SMALL_PASS(pass_of_3, 3, ODD_BUTTERFLY)
SMALL_PASS(pass_of_4, 4, BUTTERFLY_OF_4)
SMALL_PASS(pass_of_5, 5, ODD_BUTTERFLY)
SMALL_PASS(pass_of_7, 7, ODD_BUTTERFLY)

// Any other radix. Here `first` and `step` count results, each of which is a sum of its own.
INLINE void pass_of_any(PASS_PARAMS, int radix) {
    int gap = FFT_POINTS / radix;
    KEEP_ROLLED for (int i = first; i < FFT_POINTS; i += step) {
        uint k = i;
        int butterfly = split(&k, gap), place = (uint)butterfly % stride, group = butterfly - place;
        int root = 0, turn = k * gap;
        Complex total = (Complex)0;
        KEEP_ROLLED for (int j = 0; j < radix; j++) {
            total += times(get_point(MEMORY_ARGS, from + butterfly + j * gap), SPLAT(FFT_ROOTS[root * ROOT_STEP]));
            root += root + turn < FFT_POINTS ? turn : turn - FFT_POINTS;
        }
        float2 twiddle = FFT_ROOTS[k * group * ROOT_STEP];
        put_point(MEMORY_ARGS, to + group * radix + place + k * stride, times(total, SPLAT(twiddle)));
    }
}

INLINE void pass(PASS_PARAMS, int radix) {
    if (radix == 4) pass_of_4(PASS_ARGS);
    else if (radix == 2) pass_of_2(PASS_ARGS);
    else if (radix == 3) pass_of_3(PASS_ARGS);
    else if (radix == 5) pass_of_5(PASS_ARGS);
    else if (radix == 7) pass_of_7(PASS_ARGS);
    else pass_of_any(PASS_ARGS, radix);
}

#if IN_ONE_LAUNCH
// As `radices` in core: fours, and then the prime factors in rising order.
INLINE int first_radix(uint points) {
    if (points % 2 == 0) return points % 4 == 0 ? 4 : 2;
    KEEP_ROLLED for (uint factor = 3; factor * factor <= points; factor += 2)
        if (points % factor == 0) return factor;
    return points;
}

#if VECTOR_CPU
#define WAIT_FOR_TEAM
#else
#define WAIT_FOR_TEAM barrier(CLK_LOCAL_MEM_FENCE)
#endif

// The work-item is number `first` in a team of `step`, whose two buffers begin at `from`.
INLINE void transform_task(MEMORY_PARAMS, uint task, int from, int first, int step) {
    At at = task_at(args, min(task, (uint)TASKS - 1));
    int to = from + POINTS, stride = 1, left = POINTS;
    KEEP_ROLLED for (int k = first; k < POINTS; k += step) put_point(MEMORY_ARGS, from + k, make_point(ARGS, at, k));
    DO_ROLLED {
        int radix = first_radix(left), written = to;
        WAIT_FOR_TEAM;
        pass(PASS_ARGS, radix);
        to = from, from = written, stride *= radix, left /= radix;
    } while (left > 1);
    WAIT_FOR_TEAM;
    int outputs = task < TASKS ? OUTPUTS : 0;
    KEEP_ROLLED for (int k = first; k < outputs; k += step) store_output(MEMORY_ARGS, at, from, k);
}

KERNEL(transform_rows) {
#if VECTOR_CPU
    int each = CEIL_DIV(TASKS, ITEMS), end = min((int)(ITEM + 1) * each, TASKS);
    KEEP_ROLLED for (int task = ITEM * each; task < end; task++) transform_task(ARGS, 0, false, task, ITEM * 2 * POINTS, 0, 1);
#else
    local Complex tile[LOCAL_POINTS];
    int team = 1 << TEAM_BITS;
    transform_task(ARGS, tile, true, ITEM >> TEAM_BITS, (LOCAL_ID >> TEAM_BITS) * 2 * POINTS, LOCAL_ID & (team - 1), team);
#endif
}
#endif

#if IN_MANY_LAUNCHES
// Each row has two buffers, of which the one on this SIDE holds its points. It has PER_TASK work-items.
#define BUFFER(task, side) ((2 * (task) + (side)) * FFT_POINTS)

KERNEL(load_points) {
    uint task = ITEM;
    int k = split(&task, PER_TASK);
    if (task >= TASKS + BLUESTEIN) return;
    Complex point = (Complex)0;
    if (task < TASKS && k < POINTS) point = make_point(ARGS, task_at(args, task), k);
#if BLUESTEIN
    int distance = min(k, PADDED - k);
    if (distance < POINTS) {
        Complex chirp = SPLAT(CHIRP[distance]);
        point = task < TASKS ? times(point, chirp) : conjugate(chirp) * as_float(FILTER_SCALE);
    }
#endif
    put_point(ARGS, 0, false, BUFFER(task, SIDE) + k, point);
}

#if BLUESTEIN
KERNEL(convolve) {
    uint task = ITEM;
    int k = split(&task, PER_TASK), own = BUFFER(task, SIDE) + k, filter = BUFFER(TASKS, SIDE) + k;
    if (task >= TASKS) return;
    put_point(ARGS, 0, false, own, times(get_point(ARGS, 0, false, own), get_point(ARGS, 0, false, filter)));
}
#endif

KERNEL(run_pass) {
    uint task = ITEM;
    int first = split(&task, PER_TASK);
    if (task >= TASKS + BLUESTEIN) return;
    pass(ARGS, 0, false, BUFFER(task, SIDE), BUFFER(task, 1 - SIDE), STRIDE, first, PER_TASK, RADIX);
}

KERNEL(store_results) {
    uint task = ITEM;
    int k = split(&task, PER_TASK);
    if (task < TASKS) store_output(ARGS, 0, false, task_at(args, task), BUFFER(task, SIDE), k);
}
#endif
