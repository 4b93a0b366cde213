// tensor.hpp: ownership, errors, and one use of each kind of wrapper.
#include <array>
#include <functional>
#include <list>
#include <numeric>
#include <vector>

#include <tensor.hpp>

#include "small_model.h"

using tensor::Tensor;

static_assert(!std::is_copy_constructible_v<Tensor> && std::is_nothrow_move_assignable_v<Tensor>);
static_assert(!std::is_copy_constructible_v<tensor::Context>);
static_assert(!std::is_copy_constructible_v<tensor::Map<float>>);
static_assert(tensor::dtype_of<const int16_t>() == TENSOR_I16 && tensor::dtype_of<uint64_t>() == TENSOR_U64);

static char text[1024];

#define CHECK_VALUES(x, ...)                                                                                 \
    do {                                                                                                     \
        const Tensor &x_ = (x);                                                                              \
        const double wanted_[] = {__VA_ARGS__};                                                              \
        CHECK_THAT(x_.count() == std::size(wanted_), "%s: %s", #x, cx.error_message().text);                 \
        for (size_t i_ = 0; i_ < std::size(wanted_); i_++) CHECK_NEAR(x_.get_flat(i_), wanted_[i_], 1e-5);   \
    } while (0)

static void owners_release_and_move(tensor::ContextRef cx) {
    size_t before = cx.counters().tensors, rows = 2;
    {
        Tensor a = cx.from({rows, 2}, {1.f, 2.f, 3.f, 4.f}), b = std::move(a);
        CHECK(!a && b && b.shape() == tensor::Dims{2, 2} && b.dtype() == TENSOR_F32);
        b = 10 - b.matmul(b.transpose(0, 1)) * 2.0;
        CHECK_VALUES(b, 0, -12, -12, -40);
        CHECK_EQ(cx.counters().tensors, before + 1);
        Tensor again(cx.handle(), b.detach());
        CHECK(!b && again && !again.release() && !again);
        CHECK(!cx.scope([&] { tensor_alias(cx.handle(), (a = cx.empty(TENSOR_U8, {})).handle()); }, a));
        CHECK(cx.counters().tensors == before + 1 && a.count() == 1);
    }
    CHECK_EQ(cx.counters().tensors, before);
}

static void options_need_no_size(tensor::ContextRef cx) {
    tensor_pool2d_options options{};
    options.ceil_mode = 1;
    CHECK_VALUES(cx.from({1, 1, 1, 3}, {1.f, 2.f, 3.f}).max_pool2d(1, 2, options), 2, 3);
    auto equal = cx.from({2, 1}, {0.f, 0.f}), values = cx.from({2, 1}, {2.f, 4.f});
    tensor_attention_options scoring{};
    scoring.causal = 1;
    CHECK_VALUES(cx.from({3}, {1.f, 2.f, 4.f}).unfold(0, 2, 1).rfft(2), 3, 0, -1, 0, 6, 0, -2, 0);
    CHECK_VALUES(cx.mel_filters(TENSOR_MEL_HTK, 1, 8, 4200), 0, 0.75, 0.75, 0.375, 0);
    CHECK_VALUES(equal.attention(equal, values), 3, 3);
    CHECK_VALUES(equal.attention(equal, values, {}, scoring), 2, 3);
    auto boxes = cx.from({2, 4}, {0.f, 0.f, 2.f, 2.f, 0.f, 0.f, 2.f, 3.f}), scores = cx.from({2}, {4.f, 2.f});
    CHECK_VALUES(boxes.non_max_suppression(scores.sort(), {}, 2, 0.5f, 0).cast(TENSOR_F32), 1, -1);
}

static void options_have_names(tensor::ContextRef cx) {
    Tensor x = cx.arange(TENSOR_F32, 8).reshape({1, 1, 2, 4}), one = cx.full(TENSOR_F32, {1, 1, 1, 1}, 1);
    CHECK_VALUES(x.conv2d(one, {}, tensor::Conv2dOptions().stride(1, 2)), 0, 2, 4, 6);
    CHECK_VALUES(x.conv2d(one, {}, tensor::Conv2dOptions().stride(2).padding(1)), 0, 0, 0, 0, 5, 7);
    CHECK_VALUES(x.max_pool2d(2, 3, tensor::Pool2dOptions().stride(2).ceil_mode()), 6, 7);
    Tensor shift = cx.from({2, 3}, {1.f, 0.f, 3.f, 0.f, 1.f, 0.f}), levels = cx.from<int8_t>({2}, {3, 9});
    CHECK_VALUES(x.warp(shift, 1, 2, tensor::SampleOptions().value(9)), 3, 9);
    auto halved = tensor::Quantization().input(1, 1).output(2, -1).clamp(-128, 2);
    CHECK_VALUES(levels.quantized_cast(halved, TENSOR_I8), 0, 2);

    static uint8_t pool[1024];
    tensor::Context small(tensor::Config().threads(1).pool(pool, sizeof pool).tensors(1));
    Tensor only = small.empty(TENSOR_U8, {1});
    CHECK(only && !only.alias() && small.error() == TENSOR_ERROR_LIMIT);
}

static void lists_may_be_any_range(tensor::ContextRef cx) {
    Tensor x = cx.arange(TENSOR_F32, 3), joined = cx.empty(TENSOR_F32, {3}), total;
    std::list<Tensor> parts;
    auto split = [&] {
        for (int k = 0; k < 3; k++) parts.push_front(x.slice(0, k, k + 1) * 2);
        total = cx.concatenate(parts, 0).sum();
    };
    CHECK(!cx.record(split, parts, total).replay() && !joined.assign().concatenate(parts, 0));
    CHECK_VALUES(joined, 4, 2, 0);
    CHECK_VALUES(total, 6);
    std::vector<std::reference_wrapper<const Tensor>> borrowed{x, parts.front()};
    CHECK_VALUES(cx.concatenate(borrowed, 0), 0, 1, 2, 4);
    CHECK_EQ(cx.concatenate(std::vector<tensor_t>(300, x.handle()), 0).count(), 900);
    CHECK(!cx.concatenate(std::vector<Tensor>(), 0) && cx.error());
    CHECK(!cx.scope([&] { parts.push_back(x.relu()); }, parts) && parts.back().count() == 3);

    std::vector<tensor::Named> named{{"x", x}, {"y", joined}};
    std::vector<tensor_key_value> rows{{"key", "value"}};
    CHECK_EQ(cx.save_bytes(named, nullptr, 0), cx.save_bytes({{"x", x}, {"y", joined}}, nullptr, 0));
    CHECK(cx.save_bytes({named, rows}, nullptr, 0) > cx.save_bytes(named, nullptr, 0));
}

static void errors_chain(tensor::ContextRef cx) {
    Tensor a = cx.from({3}, std::array{1.f, 2.f, 3.f});
    std::array<float, 3> floats;
    CHECK_EQ((a + a.slice(0, 1)).relu().reshape({3}).read(floats), TENSOR_ERROR_SHAPE);
    CHECK_CONTAINS(cx.error_message().text, "add: ");
    CHECK_EQ(a.assign().add(a, a.slice(0, 1)), TENSOR_ERROR_SHAPE);
    CHECK(a.slice(0, 1, 2).unsqueeze(0).get() == 2 && a.get() == 0);
    CHECK_CONTAINS(cx.error_message().text, "get: ");
    CHECK(a.can_reshape({TENSOR_INFER}) && a.reshape_or_copy({TENSOR_INFER}).count() == a.count());
    CHECK_EQ(a.reshape({2}).assign().arange(), TENSOR_ERROR_SHAPE);
    CHECK_CONTAINS(cx.error_message().text, "reshape: ");
    int32_t integers[3];
    CHECK_EQ(a.read(integers), TENSOR_ERROR_DTYPE);
    CHECK(!a.map<int32_t>() && cx.error() == TENSOR_ERROR_DTYPE);
    CHECK(!a.check_shapes({{2, 2}, {TENSOR_ANY}}) && a.check_shape({4}) && !Tensor().relu());
    CHECK(!cx.record([&] { a.reshape({7}); }) && !cx.clear_error() && !cx.error());

    char tables[16];
    tensor_config config{};
    config.tables = tables, config.table_bytes = sizeof tables;
    tensor::Context cramped(config);
    CHECK(!cramped && cramped.init_status() == TENSOR_ERROR_LIMIT && !cramped.zeros(TENSOR_U8, {1}));
    CHECK(!strcmp(tensor::status_name(cramped.init_status()), "limit"));
}

static void maps_follow_strides_and_end_with_their_scope(tensor::ContextRef cx) {
    Tensor x = cx.empty(TENSOR_F32, {2, 3});
    if (auto all = x.map_overwrite<float>())
        for (size_t i = 0; i < all.count(); i++) all[i] = static_cast<float>(i);
    {
        auto turned = x.transpose(0, 1).flip(0).map<float>();
        CHECK(turned && turned(0, 1) == 5 && turned[2] == 1 && !x.neg());
        auto moved = std::move(turned);
        moved(2, 0) = 7;
    }
    CHECK(!x.assign().mul(x, 2) && x.map<const float>()(0, 0) == 14);
    CHECK_VALUES(cx.concatenate({x.select(0, 0), x.select(0, 1).slice(0, 2)}, 0), 14, 2, 4, 10);
    CHECK(!x.select(1, 0).format(text) && !strcmp(text, "[14.0,  6.0]"));
    if (auto turned = x.transpose(0, 1).map<float>()) std::iota(turned.begin(), turned.end(), 0.f);
    CHECK_VALUES(x % 5, 0, 2, 4, 1, 3, 0);
    for (int32_t element : x.map<const int32_t>()) CHECK_THAT(false, "a failed map has %d", element);
}

static void shapes_and_lists_may_be_known_at_run_time(tensor::ContextRef cx) {
    Tensor x = cx.zeros(TENSOR_F32, std::array{2, 3});
    ptrdiff_t sizes = 0;
    for (ptrdiff_t size : x.shape()) sizes = 10 * sizes + size;
    CHECK(sizes == 23 && !cx.zeros(TENSOR_F32, std::array<size_t, 9>{}) && cx.error() == TENSOR_ERROR_SHAPE);
    CHECK(!x.fill(1) && !x.scatter(cx.from({1}, {2}), 5, 1));
    const tensor_t parts[] = {x.handle(), x.handle(), x.handle()};
    CHECK_VALUES(cx.concatenate(parts, 2, 0).sum({0}), 4, 4, 20);
}

static void recordings_keep_their_outputs(tensor::ContextRef cx) {
    Tensor x = cx.empty(TENSOR_F32, {2, 2}), total;
    tensor::Recording step = cx.record([&] { total = (x * x + 1).sum({1}); }, total);
    CHECK(step.summary().recorded == 3 && step.summary().launches == 1);
    int launches = 0, calls = 0;
    auto trace = [&](const tensor_event &event) { launches += event.kind == TENSOR_EVENT_LAUNCH; };
    CHECK(!x.write(std::array{1.f, 2.f, 3.f, 4.f}) && !cx.set_trace(&trace) && !cx.profile_begin());
    CHECK(!step.replay() && !cx.set_trace(nullptr) && launches == 1);
    CHECK(!cx.set_compact_weights(true) && !cx.set_compact_weights(false));
    CHECK(!cx.set_precision(TENSOR_F16) && !cx.set_precision(TENSOR_F32));
    CHECK(!cx.set_layer("named") && x.neg() && !cx.set_layer(nullptr));
    size_t spans = 0;
    CHECK(!cx.profile_end(&spans) && cx.profile_span(spans - 1).layer_length == 5);
    CHECK(!total.sync(cx.host()).wait() && !cx.format_profile(text) && !cx.release_profile());
    CHECK_CONTAINS(text, "sum");
    CHECK_VALUES(total, 7, 27);
    CHECK(!step.tune(1, [&](size_t, size_t) { return ++calls < 0; }) && calls == 1);
}

static void files_make_a_round_trip(tensor::ContextRef cx) {
    alignas(8) static uint8_t bytes[512];
    Tensor x = cx.from({2}, {5, 6});
    size_t size_bytes = cx.save_bytes({{{"x", x}}, {{"key", "value"}}}, bytes, sizeof bytes), streamed = 0;
    auto count = [&](const void *, size_t size) { return streamed += size, 0; };
    CHECK(!cx.save_with({{{"x", x}}, {{"key", "value"}}}, count) && size_bytes && streamed == size_bytes);
    CHECK(cx.save_bytes({{"x", x}}, nullptr, 0) < cx.save_bytes({{"x", x}, {"y", x.flip(0)}}, nullptr, 0));
    CHECK(!cx.save_bytes({{"x", x.handle()}}, bytes, 1) && cx.error() == TENSOR_ERROR_LIMIT);
    tensor::File file = cx.file_open_bytes(bytes, size_bytes);
    CHECK(file.describe().tensor_count == 1 && file.describe_row(0).dtype == TENSOR_I32);
    CHECK(!file.metadata("key", text) && !strcmp(text, "value"));
    CHECK(file.load_shaped("x", {2}).same_contents(x));
}

static void arenas_are_planned(tensor::ContextRef cx) {
    tensor_lifetime blocks[] = {{8, 0, 1, 0}, {8, 1, 2, 0}};
    Tensor arena = cx.empty(TENSOR_U8, {cx.plan_arena(blocks, 8)});
    Tensor part = arena.view({TENSOR_F32, {2}, {}, blocks[1].offset_bytes});
    CHECK(arena.count() == 16 && !part.assign().arange(3));
    CHECK_VALUES(part, 3, 4);
}

static void models_apply(tensor::ContextRef cx) {
    auto negate = [](void *, tensor_context *given, const tensor_model_node *node) {
        node->outputs[0] = tensor_neg(given, TENSOR_NEW, node->inputs[0]);
        return node->outputs[0].id ? tensor_status{TENSOR_OK} : tensor_error(given);
    };
    const message file = small_model();
    const tensor_model_op ops[] = {{"com.example.Power", negate, nullptr}};
    tensor::Model net = cx.model_open_bytes(file.bytes, file.size, tensor::ModelOptions().ops(ops));
    CHECK(net && net.describe().output_count == 2 && !strcmp(net.input(0).name, "x") && !net.reset());
    auto [y, z] = net.apply<2>(cx.from({1, 2}, {1.f, 2.f}));
    CHECK_VALUES(y, 2, 4);
    CHECK_VALUES(z, -2, -4);
    std::vector<Tensor> outputs(2);
    CHECK(!net.apply_into(outputs, std::array{z.alias()}) && !net.apply_into(outputs, outputs[1]));
    CHECK(net.apply_into(outputs, outputs) == TENSOR_ERROR_ARGUMENT);
    CHECK_VALUES(outputs[0], 8, 16);
    CHECK(!net(y) && cx.error() == TENSOR_ERROR_ARGUMENT && !cx.model_open("no such.onnx"));
}

static void kernels_launch(tensor::ContextRef cx) {
    const char *source = R"(
        __kernel void scale(__global const float *x, tensor_metadata m, __global float *y, float by) {
            y[get_global_id(0)] = by * x[tensor_index(m, get_global_id(0))];
        })";
    auto kernel = cx.build_kernel(source, "scale");
    Tensor x = cx.from({2}, {1.f, 2.f}).flip(0), y = cx.empty(TENSOR_F32, {2});
    CHECK(!kernel.launch({2}, {}, {in(x), metadata(x), out(y), tensor::scalar(3.f)}));
    CHECK_VALUES(y, 6, 3);
    const float by = 4;
    CHECK(!kernel.launch({2}, {}, std::vector{in(x), metadata(x), out(y), tensor::scalar(by)}));
    CHECK_VALUES(y, 8, 4);
    CHECK(cx.current_device() != cx.host() && cx.current_device().opencl_properties().compute_units > 0);
}

// Files stand for the dma-bufs, which a device without an extension for them copies.
static void dma_bufs_are_wrapped(tensor::ContextRef cx) {
    FILE *frames[] = {tmpfile(), tmpfile()};
    CHECK(fputs("\1\2", frames[0]) >= 0 && fputs("\3\4", frames[1]) >= 0 && !fflush(nullptr));
    auto loan = tensor::Loan().read_only();
    Tensor x = cx.wrap_dma_buf(cx.current_device(), fileno(frames[0]), 2, {TENSOR_U8, {2}}, loan);
    CHECK_VALUES(x + x, 2, 4);
    CHECK(!x.rebind_dma_buf(fileno(frames[1])) && !fclose(frames[0]) && !fclose(frames[1]));
    CHECK_VALUES(x + x, 6, 8);
}

int main(int argc, char **argv) {
    tensor::Context first, cx = std::move(first);
    CHECK(cx && !first);
    if (check_on_opencl(argc, argv)) {
        CHECK(!cx.use(cx.opencl_open()));
        kernels_launch(cx);
        dma_bufs_are_wrapped(cx);
    }
    owners_release_and_move(cx);
    options_need_no_size(cx);
    options_have_names(cx);
    lists_may_be_any_range(cx);
    errors_chain(cx);
    maps_follow_strides_and_end_with_their_scope(cx);
    shapes_and_lists_may_be_known_at_run_time(cx);
    recordings_keep_their_outputs(cx);
    files_make_a_round_trip(cx);
    arenas_are_planned(cx);
    models_apply(cx);
    CHECK_EQ(cx.counters().tensors, 0);
}
