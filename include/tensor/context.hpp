/* Part of tensor.hpp: the context, from which everything else is made. */
#ifndef TENSOR_CONTEXT_HPP
#define TENSOR_CONTEXT_HPP

#include "model.hpp"
#include "objects.hpp"

namespace tensor {

/** A context that something else owns. */
class ContextRef {
public:
    ContextRef(tensor_context *cx) : cx_(cx) {}
    explicit operator bool() const { return cx_ != nullptr; }
    tensor_context *handle() const { return cx_; }

    // Errors and settings.

    tensor_status error() const { return tensor_error(cx_); }
    Message error_message() const {
        Message message{};
        tensor_error_message(cx_, message.text, sizeof message.text);
        return message;
    }
    tensor_status clear_error() const { return tensor_clear_error(cx_); }
    tensor_status set_strict(bool strict) const { return tensor_set_strict(cx_, strict); }
    tensor_status set_fallback(bool allowed) const { return tensor_set_fallback(cx_, allowed); }
    tensor_status set_winograd(bool allowed) const { return tensor_set_winograd(cx_, allowed); }
    tensor_status set_compact_weights(bool compact) const { return tensor_set_compact_weights(cx_, compact); }
    tensor_status set_precision(tensor_dtype precision) const { return tensor_set_precision(cx_, precision); }
    tensor_status set_layer(const char *name) const { return tensor_set_layer(cx_, name); }
    tensor_status set_parallel(uint32_t workers, tensor_parallel_for parallel_for, void *user) const {
        return tensor_set_parallel(cx_, workers, parallel_for, user);
    }

    // Devices.

    Device host() const { return {cx_, tensor_host(cx_)}; }
    Device current_device() const { return {cx_, tensor_current_device(cx_)}; }
    Device device_at(uint32_t number) const { return {cx_, tensor_device_at(cx_, number)}; }
    Device opencl_open(const tensor_opencl_options &options = {}) const {
        return {cx_, tensor_opencl_open(cx_, &options)};
    }
    tensor_status opencl_describe(const tensor_opencl_options &options, uint32_t index,
                                  tensor_opencl_properties &properties) const {
        properties.size = sizeof properties;
        return tensor_opencl_describe(cx_, &options, index, &properties);
    }
    Device backend_open(const tensor_backend &backend) const {
        return {cx_, tensor_backend_open(cx_, &backend)};
    }
    tensor_status use(Device device) const { return tensor_use(cx_, device.handle()); }
    tensor_status finish() const { return tensor_finish(cx_); }

    // Making tensors.

    Tensor empty(tensor_dtype dtype, Dims shape) const { return {cx_, tensor_empty(cx_, dtype, shape)}; }
    Tensor empty_on(Device device, tensor_dtype dtype, Dims shape) const {
        return {cx_, tensor_empty_on(cx_, device.handle(), dtype, shape)};
    }
    Tensor from(tensor_dtype dtype, Dims shape, const void *data, size_t size_bytes) const {
        return {cx_, tensor_from(cx_, dtype, shape, data, size_bytes)};
    }
    /** A copy of an array or a container, with its element type. */
    template <class Range> Tensor from(Dims shape, const Range &values) const {
        tensor_dtype dtype = dtype_of<detail::Element<const Range>>();
        return from(dtype, shape, std::data(values), detail::size_bytes(values));
    }
    template <class T> Tensor from(Dims shape, std::initializer_list<T> values) const {
        return from(dtype_of<T>(), shape, values.begin(), detail::size_bytes(values));
    }
    Tensor zeros(tensor_dtype dtype, Dims shape) const { return {cx_, tensor_zeros(cx_, dtype, shape)}; }
    Tensor full(tensor_dtype dtype, Dims shape, Input value) const {
        return {cx_, tensor_full(cx_, dtype, shape, value)};
    }
    Tensor arange(tensor_dtype dtype, size_t count, Input start = 0, Input step = 1) const {
        return {cx_, tensor_arange(cx_, TENSOR_NEW, dtype, count, start, step)};
    }
    Tensor uniform(tensor_dtype dtype, Dims shape, float low, float high, Input seed,
                   uint32_t offset = 0) const {
        return {cx_, tensor_uniform(cx_, TENSOR_NEW, dtype, shape, low, high, seed, offset)};
    }
    Tensor normal(tensor_dtype dtype, Dims shape, float mean, float deviation, Input seed,
                  uint32_t offset = 0) const {
        return {cx_, tensor_normal(cx_, TENSOR_NEW, dtype, shape, mean, deviation, seed, offset)};
    }
    Tensor mel_filters(tensor_mel_style style, size_t bands, size_t length, float sample_rate, float low_hz = 0,
                       float high_hz = 0) const {
        return {cx_, tensor_mel_filters(cx_, style, bands, length, sample_rate, low_hz, high_hz)};
    }
    Tensor concatenate(const tensor_t *parts, size_t count, ptrdiff_t axis) const {
        return {cx_, tensor_concatenate(cx_, TENSOR_NEW, parts, count, axis)};
    }
    template <size_t N> Tensor concatenate(const Input (&parts)[N], ptrdiff_t axis) const {
        tensor_t ids[N];
        for (size_t k = 0; k < N; k++) ids[k] = parts[k];
        return concatenate(ids, N, axis);
    }
    template <class Range> Tensor concatenate(const Range &parts, ptrdiff_t axis) const {
        auto join = [&](tensor_t *ids, size_t count) { return concatenate(ids, count, axis); };
        return detail::with_handles(join, parts);
    }
    Tensor import(const Tensor &x) const { return {cx_, tensor_import(cx_, x.context().cx_, x.handle())}; }
    /** Sets the offsets in a range of ::tensor_lifetime, and returns the arena's size. */
    template <class Range> size_t plan_arena(Range &blocks, size_t align_bytes) const {
        return detail::get<size_t>(tensor_plan_arena, cx_, std::data(blocks), std::size(blocks), align_bytes);
    }

    // Tensors over others' memory.

    Tensor wrap(const void *data, size_t size_bytes, const Layout &layout,
                const tensor_loan &loan = {}) const {
        return {cx_, tensor_wrap(cx_, data, size_bytes, &layout, &loan)};
    }
    Tensor wrap_native(Device device, void *buffer, size_t size_bytes, const Layout &layout,
                       const tensor_loan &loan = {}) const {
        return {cx_, tensor_wrap_native(cx_, device.handle(), buffer, size_bytes, &layout, &loan)};
    }
    Tensor wrap_dma_buf(Device device, int descriptor, size_t size_bytes, const Layout &layout,
                        const tensor_loan &loan = {}) const {
        return {cx_, tensor_wrap_dma_buf(cx_, device.handle(), descriptor, size_bytes, &layout, &loan)};
    }
    Tensor from_dlpack(DLManagedTensorVersioned *managed) const {
        return {cx_, tensor_from_dlpack(cx_, managed)};
    }

    // Recordings, scopes and kernels.

    /**
     * Records the ops of `body()`. The tensors that it makes end with it, except `outputs`, which are
     * looked at after it has run: `cx.record([&] { y = x.relu().sum(); }, y)`. Each is a tensor or a range.
     */
    template <class F, class... Outputs> Recording record(F &&body, const Outputs &...outputs) const {
        if (tensor_record_begin(cx_)) return {cx_, {}};
        auto abandon = [](tensor_context *cx) {
            tensor_release_recording(cx, tensor_record_end(cx, nullptr, 0));
        };
        detail::Unwinding open{cx_, abandon};
        body();
        auto end = [&](tensor_t *ids, size_t count) {
            return tensor_record_end(std::exchange(open.cx, nullptr), ids, count);
        };
        return {cx_, detail::with_handles(end, outputs...)};
    }
    /** Runs `body()` in a scope, which releases what C code in it left behind. `keep` is as in record(). */
    template <class F, class... Kept> tensor_status scope(F &&body, const Kept &...keep) const {
        if (tensor_status status = tensor_scope_begin(cx_)) return status;
        detail::Unwinding open{cx_, [](tensor_context *cx) { tensor_scope_end(cx, nullptr, 0); }};
        body();
        auto end = [&](tensor_t *ids, size_t count) {
            return tensor_scope_end(std::exchange(open.cx, nullptr), ids, count);
        };
        return detail::with_handles(end, keep...);
    }
    Kernel build_kernel(const char *source, const char *entry, const char *options = nullptr,
                        Text log = {nullptr, 0}) const {
        return {cx_, tensor_build_kernel(cx_, source, entry, options, log.text, log.capacity)};
    }

    // Models.

    Model model_open(const char *path, const tensor_model_options &options = {}) const {
        return {cx_, tensor_model_open(cx_, path, &options)};
    }
    Model model_open_bytes(const void *data, size_t size_bytes, const tensor_model_options &options = {}) const {
        return {cx_, tensor_model_open_bytes(cx_, data, size_bytes, &options)};
    }

    // Files.

    File file_open(const char *path) const { return {cx_, tensor_file_open(cx_, path)}; }
    File file_open_bytes(const void *data, size_t size_bytes) const {
        return {cx_, tensor_file_open_bytes(cx_, data, size_bytes)};
    }
    File file_open_safetensors(const void *data, size_t size_bytes) const {
        return {cx_, tensor_file_open_safetensors(cx_, data, size_bytes)};
    }
    tensor_status save(const char *path, const Contents &contents) const {
        return tensor_save(cx_, path, &contents);
    }
    /** Returns the file's size; with null `data`, it only measures. */
    size_t save_bytes(const Contents &contents, void *data, size_t capacity) const {
        return detail::get<size_t>(tensor_save_bytes, cx_, &contents, data, capacity);
    }
    /** `write(data, size_bytes)` returns 0 on success. */
    template <class F> tensor_status save_with(const Contents &contents, F write) const {
        auto call = [](void *f, const void *data, size_t size_bytes) noexcept -> int32_t {
            return (*static_cast<F *>(f))(data, size_bytes);
        };
        return tensor_save_with(cx_, &contents, call, &write);
    }

    // Counters, traces and profiles.

    tensor_counters counters() const { return detail::get<tensor_counters>(tensor_get_counters, cx_); }
    /** Has `(*trace)(event)` called until `set_trace(nullptr)`, or the context's end. */
    template <class F> tensor_status set_trace(F *trace) const {
        auto call = [](void *f, const tensor_event *event) noexcept { (*static_cast<F *>(f))(*event); };
        return trace ? tensor_set_trace(cx_, call, trace) : set_trace(nullptr);
    }
    tensor_status set_trace(std::nullptr_t) const { return tensor_set_trace(cx_, nullptr, nullptr); }
    tensor_status profile_begin(const tensor_profile_options &options = {}) const {
        return tensor_profile_begin(cx_, &options);
    }
    tensor_status profile_end(size_t *spans = nullptr) const { return tensor_profile_end(cx_, spans); }
    tensor_span profile_span(size_t index) const {
        return detail::get<tensor_span>(tensor_profile_span, cx_, index);
    }
    tensor_status format_profile(Text to) const {
        return tensor_format_profile(cx_, to.text, to.capacity, to.length);
    }
    tensor_status format_trace(Text to) const {
        return tensor_format_trace(cx_, to.text, to.capacity, to.length);
    }
    tensor_status save_trace(const char *path) const { return tensor_save_trace(cx_, path); }
    tensor_status release_profile() const { return tensor_release_profile(cx_); }

protected:
    tensor_context *cx_;
};

/** Owns a context. It is null if that could not be made, and init_status() says why. */
class Context : public ContextRef {
public:
    /** Without a config it has roomy defaults, when hosted. */
    explicit Context(const tensor_config &config = {})
        : ContextRef(nullptr), status_(tensor_init(&config, &cx_)) {}
    Context(Context &&other) noexcept
        : ContextRef(std::exchange(other.cx_, nullptr)), status_(other.status_) {}
    Context &operator=(Context &&other) noexcept {
        Context old(std::move(other));
        std::swap(cx_, old.cx_);
        status_ = old.status_;
        return *this;
    }
    ~Context() { tensor_destroy(cx_); }

    tensor_status init_status() const { return status_; }

private:
    tensor_status status_;
};

inline ContextRef Tensor::context() const { return cx_; }

} // namespace tensor

#endif
