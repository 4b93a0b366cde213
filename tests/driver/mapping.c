/* Maps cover what the host touches, for what it does. The driver faults on anything else. */
#include "common.h"

enum { ROWS = 8, COLUMNS = 1500, LENGTH = ROWS * COLUMNS, ROW_BYTES = 4 * COLUMNS };

/* Checks what the driver's maps have moved since the last check. */
#define CHECK_MOVED(fetched, returned)                                                                       \
    do {                                                                                                     \
        CHECK_EQ(strict_count().fetched_bytes - seen.fetched_bytes, fetched);                                \
        CHECK_EQ(strict_count().returned_bytes - seen.returned_bytes, returned);                             \
        seen = strict_count();                                                                               \
    } while (0)

static tensor_t part(tensor_context *cx, tensor_t x, size_t first, size_t count) {
    return tensor_slice(cx, x, 0, first, first + count, 1);
}

static tensor_t row(tensor_context *cx, tensor_t x, size_t index) {
    return part(cx, x, index * COLUMNS, COLUMNS);
}

/* Hands the storage to the device, and changes no value. */
static void use_on_device(tensor_context *cx, tensor_t x) {
    CHECK(tensor_add(cx, x, x, tensor_float(0)).id);
}

TEST(a_map_covers_only_what_is_touched_for_what_is_done) {
    tensor_context *cx = strict_context("mali");
    strict_counts seen = strict_count();
    tensor_t x = ramp(cx, LENGTH, 0);
    use_on_device(cx, x);
    CHECK_MOVED(0, 4 * LENGTH);

    MUST(read_ramp(cx, row(cx, x, 3), COLUMNS, 3 * COLUMNS, 1));
    MUST(read_ramp(cx, part(cx, x, 3 * COLUMNS + 7, 5), 5, 3 * COLUMNS + 7, 1));
    use_on_device(cx, x);
    CHECK_MOVED(ROW_BYTES, 0);

    const tensor_access accesses[] = {TENSOR_READ, TENSOR_WRITE, TENSOR_READ_WRITE};
    FOR(k, COUNT(accesses)) {
        tensor_t view = row(cx, x, 5);
        float *values = tensor_map(cx, view, accesses[k]);
        CHECK(values && (accesses[k] == TENSOR_WRITE || values[9] == 5 * COLUMNS + 9));
        FOR(i, accesses[k] == TENSOR_READ ? 0 : COLUMNS) values[i] = 5 * COLUMNS + i;
        MUST(tensor_unmap(cx, view));
        use_on_device(cx, x);
        CHECK_MOVED(accesses[k] == TENSOR_WRITE ? 0 : ROW_BYTES, accesses[k] == TENSOR_READ ? 0 : ROW_BYTES);
    }

    /* The bytes between the elements of a strided view are kept. */
    MUST(tensor_write(cx, tensor_slice(cx, x, 0, 10, 15, 2), (float[]){10, 12, 14}, 12));
    use_on_device(cx, x);
    CHECK_MOVED(20, 20);

    tensor_device device = tensor_current_device(cx);
    MUST(tensor_use(cx, tensor_host(cx)));
    MUST(read_ramp(cx, tensor_add(cx, TENSOR_NEW, x, x), LENGTH, 0, 2));
    MUST(tensor_use(cx, device));
    use_on_device(cx, x);
    CHECK_MOVED(4 * LENGTH, 0);
    close_strict(cx);
}

TEST(a_loop_over_parts_makes_few_maps_and_waits_for_no_other_work) {
    tensor_context *cx = strict_context("mali");
    tensor_t x = ramp(cx, LENGTH, 0), busy = ramp(cx, 16, 0);
    use_on_device(cx, x);
    const long maps = strict_count().maps;
    FOR(i, 100) {
        MUST(read_ramp(cx, part(cx, x, 9 * i, 3), 3, 9 * i, 1));
        if (i == 0) use_on_device(cx, busy);
        MUST(tensor_write(cx, part(cx, x, 9 * i, 1), &(float){9 * i}, 4));
    }
    CHECK(strict_count().maps - maps <= 5 && strict_count().pending_kernels == 1);
    close_strict(cx);
}

TEST(views_of_one_storage_are_compared_though_each_map_ends_another) {
    tensor_context *cx = strict_context("mali");
    tensor_t x = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(LENGTH), tensor_float(3));
    FOR(differs, 2) {
        use_on_device(cx, x);
        MUST(tensor_write(cx, part(cx, x, 0, 4), (float[]){3 + differs, 3, 3, 3}, 16));
        bool same;
        MUST(tensor_same_contents(cx, part(cx, x, 0, 4), part(cx, x, 2, 4), &same));
        CHECK_EQ(same, !differs);

        /* The second view is the third part, so the whole storage is mapped in their place. */
        use_on_device(cx, x);
        MUST(read_ramp(cx, row(cx, x, 7), COLUMNS, 3, 0));
        MUST(tensor_same_contents(cx, row(cx, x, 0), row(cx, x, 1), &same));
        CHECK_EQ(same, !differs);
    }
    close_strict(cx);
}

TEST(the_host_packs_weights_whose_bias_it_must_fetch_into_the_same_storage) {
    enum { SIDE = 64 };
    tensor_context *cx = strict_context("mali");
    const tensor_device device = tensor_current_device(cx);
    tensor_t all = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(SIDE + 1, SIDE), tensor_float(2));
    tensor_t weights = part(cx, all, 0, SIDE), bias = tensor_select(cx, all, 0, SIDE);
    MUST(read_ramp(cx, bias, SIDE, 2, 0));
    MUST(tensor_use(cx, open_strict(cx, (tensor_opencl_options){.force_copies = 1})));
    CHECK(tensor_fill(cx, bias, tensor_float(5)).id);
    MUST(tensor_wait(cx, tensor_sync(cx, weights, device), TENSOR_FOREVER));
    MUST(tensor_set_kind(cx, all, TENSOR_KIND_CONSTANT));

    MUST(tensor_use(cx, tensor_host(cx)));
    tensor_t x = tensor_full(cx, TENSOR_F32, TENSOR_DIMS(SIDE, SIDE), tensor_float(1));
    MUST(tensor_record_begin(cx));
    tensor_t y = tensor_add(cx, TENSOR_NEW, tensor_matmul(cx, TENSOR_NEW, x, weights), bias);
    MUST(tensor_replay(cx, tensor_record_end(cx, &y, 1)));
    MUST(read_ramp(cx, y, SIDE * SIDE, 2 * SIDE + 5, 0));
    close_strict(cx);
}

/* A map that the test holds open. */
typedef struct held {
    tensor_t view;
    float *values;
    size_t first, count, step;
    bool writes;
} held;

/* What the library promises to allow beside open maps: any reads, and whatever lies outside all of them. */
static bool is_allowed(const held *next, size_t first, size_t end, bool written) {
    const size_t next_end = next->first + (next->count - 1) * next->step + 1;
    return !(next->writes || written) || next_end <= first || end <= next->first;
}

/* Random reads, writes and maps of parts, between ops on two devices, against a plain array. */
static void touch_at_random(const char *profile, bool wrapped) {
    enum { SIZE = 4096, MOST_HELD = 4 };
    tensor_context *cx = strict_context(profile);
    const tensor_device devices[] = {tensor_current_device(cx), tensor_host(cx),
                                     open_strict(cx, (tensor_opencl_options){.force_copies = 1})};
    static float expected[SIZE], packed[SIZE];
    float *memory = aligned_alloc(4096, sizeof expected);
    FOR(i, SIZE) expected[i] = memory[i] = i;
    tensor_layout layout = {.dtype = TENSOR_F32, .shape = TENSOR_DIMS(SIZE)};
    tensor_t x = wrapped ? tensor_wrap(cx, memory, sizeof expected, &layout, NULL) : ramp(cx, SIZE, 0);
    use_on_device(cx, x);
    held open[MOST_HELD];
    size_t open_count = 0, first = SIZE, end = 0;
    bool written = false;
    srand(1);
    FOR(round, 4000) {
        const int action = rand() % 8;
        held next = {.step = (size_t[]){1, 1, 3, 1200}[rand() % 4], .writes = rand() % 2};
        next.count = next.step > 3 ? 3 : 1 + rand() % 300;
        next.first = rand() % (SIZE - next.count * next.step);
        const size_t next_end = next.first + (next.count - 1) * next.step + 1;
        next.view = tensor_slice(cx, x, 0, next.first, next_end, next.step);
        if (action < 2) {
            while (open_count > 0) MUST(tensor_release(cx, open[--open_count].view));
            first = SIZE, end = 0, written = false;
            MUST(tensor_use(cx, devices[rand() % 3]));
            CHECK(tensor_add(cx, next.view, next.view, tensor_float(1)).id);
            FOR(i, next.count) expected[next.first + i * next.step]++;
        } else if (!is_allowed(&next, first, end, written)) {
            REFUSED(tensor_map(cx, next.view, next.writes ? TENSOR_WRITE : TENSOR_READ), TENSOR_ERROR_BUSY,
                    "mapped");
        } else if (action < 5 && open_count < MOST_HELD) {
            next.values = tensor_map(cx, next.view, next.writes ? TENSOR_WRITE : TENSOR_READ);
            CHECK_THAT(next.values, "round %zu: %s", round, TENSOR_ERROR_TEXT(cx));
            open[open_count++] = next, written |= next.writes;
            first = next.first < first ? next.first : first, end = next_end > end ? next_end : end;
            next.view.id = 0;
        } else if (next.writes) {
            FOR(i, next.count) expected[next.first + i * next.step] = packed[i] = round + i;
            MUST(tensor_write(cx, next.view, packed, 4 * next.count));
        } else {
            MUST(tensor_read(cx, next.view, packed, 4 * next.count));
            FOR(i, next.count) CHECK_EQ(packed[i], expected[next.first + i * next.step]);
        }
        if (next.view.id) MUST(tensor_release(cx, next.view));
        for (const held *map = open; map < open + open_count; map++) {
            FOR(i, map->count) {
                float *value = &map->values[i * map->step], *model = &expected[map->first + i * map->step];
                if (map->writes) *value = *model = round - (float)i;
                CHECK_EQ(*value, *model);
            }
        }
    }
    close_strict(cx);
    free(memory);
}

TEST(maps_stay_good_beside_any_other_access) {
    touch_at_random("mali", false);
    touch_at_random("intel", true);
}

static float *mapped_row(tensor_access access) {
    tensor_context *cx = strict_context("mali,dry=1,alone=1");
    return tensor_map(cx, row(cx, tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(LENGTH)), 2), access);
}

TEST(child_writes_within_its_map) {
    mapped_row(TENSOR_WRITE)[COLUMNS - 1] = 1;
}

TEST(child_writes_to_a_map_for_reading) {
    mapped_row(TENSOR_READ)[0] = 1;
}

TEST(child_writes_past_its_map) {
    mapped_row(TENSOR_WRITE)[COLUMNS + 32] = 1;
}

TEST(the_driver_faults_on_access_that_a_map_does_not_allow) {
    CHECK(run_test("child_writes_within_its_map"));
    CHECK(!run_test("child_writes_to_a_map_for_reading") && !run_test("child_writes_past_its_map"));
}
