/* A profile has a span for each transfer and launch, in order, and its texts name them. */
#include "check.h"

static uint64_t tick(void *ticks) {
    return *(uint64_t *)ticks += 1000;
}

static tensor_span span_at(tensor_context *cx, size_t index, const char *name) {
    tensor_span span = {0};
    CHECK_OK(cx, tensor_profile_span(cx, index, &span));
    CHECK_THAT(span.name_length == strlen(name) && !memcmp(span.name, name, span.name_length),
               "span %zu is not %s", index, name);
    return span;
}

static void spans_follow_the_work(tensor_context *cx, int on_opencl) {
    static float values[1 << 16];
    const char *names[] = {"upload", "add", "neg", "add", "download"};
    tensor_t x = tensor_from(cx, TENSOR_F32, TENSOR_DIMS(1 << 16), values, sizeof values);
    size_t count;
    CHECK_OK(cx, tensor_profile_begin(cx, NULL));
    tensor_add(cx, x, tensor_neg(cx, x, tensor_add(cx, x, x, x)), x);
    CHECK_OK(cx, tensor_read(cx, x, values, sizeof values));
    CHECK_EQ(tensor_profile_span(cx, 0, &(tensor_span){0}), TENSOR_ERROR_STATE);
    CHECK_OK(cx, tensor_profile_end(cx, &count));
    CHECK_EQ(count, on_opencl ? 5 : 3);
    uint64_t end_ns = 0;
    for (size_t k = 0; k < count; k++) {
        tensor_span span = span_at(cx, k, names[k + !on_opencl]);
        CHECK(span.device == (uint32_t)on_opencl && span.duration_ns > 0 && span.start_ns >= end_ns);
        CHECK_EQ(span.bytes, span.kind == TENSOR_EVENT_LAUNCH ? 0 : sizeof values);
        end_ns = span.start_ns + span.duration_ns;
    }
    char text[4096];
    CHECK_OK(cx, tensor_format_profile(cx, text, sizeof text, NULL));
    CHECK_CONTAINS(text, "add                         2 ");
    CHECK_OK(cx, tensor_format_trace(cx, text, sizeof text, NULL));
    CHECK_CONTAINS(text, on_opencl ? "{\"name\":\"downloads\"}" : "{\"name\":\"launches\"}");
    CHECK_EQ(tensor_save_trace(cx, "/no/such/folder/trace.json"), TENSOR_ERROR_IO);
}

static void a_full_profile_counts_the_rest(tensor_context *cx) {
    CHECK_OK(cx, tensor_use(cx, tensor_host(cx)));
    tensor_t x = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(4));
    tensor_counters before = {0}, after = {0};
    CHECK_OK(cx, tensor_release_profile(cx));
    CHECK_OK(cx, tensor_get_counters(cx, &before));
    uint64_t ticks = 0;
    CHECK_OK(cx, tensor_profile_begin(
                     cx, &(tensor_profile_options){.spans = 2, .clock_ns = tick, .user = &ticks}));
    for (int k = 0; k < 5; k++) tensor_neg(cx, x, x);
    CHECK_OK(cx, tensor_profile_end(cx, NULL));
    CHECK_EQ(span_at(cx, 1, "neg").duration_ns, 1000);
    CHECK_EQ(tensor_profile_span(cx, 2, &(tensor_span){0}), TENSOR_ERROR_ARGUMENT);
    char text[512];
    CHECK_OK(cx, tensor_format_profile(cx, text, sizeof text, NULL));
    CHECK_CONTAINS(text, "3 later spans did not fit");
    CHECK_OK(cx, tensor_release_profile(cx));
    CHECK_OK(cx, tensor_get_counters(cx, &after));
    CHECK_EQ(after.pool_bytes, before.pool_bytes);
}

static void count_named(void *count, const tensor_event *event) {
    *(int *)count += event->layer_length == 5 && !memcmp(event->layer, "first", 5);
}

static void layers_are_named(tensor_context *cx) {
    tensor_t x = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(4));
    int named = 0;
    CHECK_OK(cx, tensor_set_trace(cx, count_named, &named));
    CHECK_OK(cx, tensor_profile_begin(cx, NULL));
    CHECK_OK(cx, tensor_set_layer(cx, "first"));
    CHECK_EQ(tensor_set_layer(cx, "\xff"), TENSOR_ERROR_ARGUMENT);
    tensor_neg(cx, x, x);
    CHECK(!tensor_reshape(cx, x, TENSOR_DIMS(3)).id);
    CHECK_CONTAINS(TENSOR_ERROR_TEXT(cx), "reshape: first: ");
    CHECK_OK(cx, tensor_set_layer(cx, NULL));
    tensor_neg(cx, x, x);
    CHECK_OK(cx, tensor_profile_end(cx, NULL));
    CHECK_OK(cx, tensor_set_trace(cx, NULL, NULL));
    CHECK_EQ(named, 1);

    tensor_span span = {.size = sizeof span}, older = {.layer_length = 77};
    CHECK_OK(cx, tensor_profile_span(cx, 0, &span));
    CHECK(span.layer_length == 5 && !memcmp(span.layer, "first", 5));
    CHECK_OK(cx, tensor_profile_span(cx, 1, &span));
    CHECK_EQ(span.layer_length, 0);
    /* A program from before there were layers has a shorter struct, whose size it may leave at 0. */
    CHECK_OK(cx, tensor_profile_span(cx, 0, &older));
    CHECK(older.name_length == 3 && older.layer_length == 77);
}

static void note_progress(void *text, const tensor_event *event) {
    if (event->kind == TENSOR_EVENT_PLAN) sprintf(strchr(text, 0), "%zu/%zu ", event->done, event->total);
}

static void planning_reports_progress(tensor_context *cx) {
    char text[256] = "";
    tensor_t x = tensor_zeros(cx, TENSOR_F32, TENSOR_DIMS(2, 2));
    CHECK_OK(cx, tensor_set_trace(cx, note_progress, text));
    CHECK_OK(cx, tensor_record_begin(cx));
    tensor_t hidden = tensor_relu(cx, TENSOR_NEW, tensor_matmul(cx, TENSOR_NEW, x, x));
    tensor_t y = tensor_matmul(cx, TENSOR_NEW, hidden, x);
    CHECK_OK(cx, tensor_replay(cx, tensor_record_end(cx, &y, 1)));
    CHECK_OK(cx, tensor_set_trace(cx, NULL, NULL));
    CHECK_THAT(!strcmp(text, "0/2 1/2 2/2 "), "the steps were %s", text);
}

int main(int argc, char **argv) {
    const int on_opencl = check_on_opencl(argc, argv);
    tensor_context *cx;
    CHECK_EQ(tensor_init(NULL, &cx), TENSOR_OK);
    if (on_opencl)
        CHECK_OK(cx, tensor_use(cx, tensor_opencl_open(cx, &(tensor_opencl_options){.force_copies = 1})));
    spans_follow_the_work(cx, on_opencl);
    a_full_profile_counts_the_rest(cx);
    layers_are_named(cx);
    planning_reports_progress(cx);
    return tensor_destroy(cx);
}
