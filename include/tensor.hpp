/**
 * @file tensor.hpp
 * libtensor for C++17: move-only owners around all of tensor.h, with no heap, exceptions or RTTI.
 *
 * @code{.cpp}
 * tensor::Context cx;
 * cx.use(cx.opencl_open());                          // on failure, ops stay on the host
 * auto a = cx.from({2, 2}, {1.f, 2.f, 3.f, 4.f});
 * auto b = a.matmul(a.transpose(0, 1)) + 0.5f;       // the temporaries release themselves
 * float values[4];
 * if (b.read(values)) puts(cx.error_message().text); // one check suffices
 * @endcode
 *
 * tensor.h is the manual: `x.name(...)` here is `tensor_name(cx, TENSOR_NEW, x, ...)` there, and
 * `y.assign().name(x, ...)` is `tensor_name(cx, y, x, ...)`. Errors work as in C. A call that fails
 * gives a null object, which tests false and fails the calls that get it; or a status other than 0; or
 * a struct or number of zeros. The context keeps the error, and must outlive everything made from it.
 */
#ifndef TENSOR_HPP
#define TENSOR_HPP

#include <initializer_list>
#include <iterator>
#include <type_traits>
#include <utility>

#include "tensor.h"

namespace tensor {

class Assign;
class ContextRef;
class Tensor;

/** The bits of an f16 element. */
struct F16 { uint16_t bits; };
/** The bits of a bf16 element. */
struct BF16 { uint16_t bits; };

/** The element type that stores a `T`. */
template <class T> constexpr tensor_dtype dtype_of() {
    using U = std::remove_cv_t<T>;
    if constexpr (std::is_same_v<U, bool>) return TENSOR_BOOL;
    else if constexpr (std::is_same_v<U, F16>) return TENSOR_F16;
    else if constexpr (std::is_same_v<U, BF16>) return TENSOR_BF16;
    else if constexpr (std::is_same_v<U, float>) return TENSOR_F32;
    else if constexpr (std::is_same_v<U, double>) return TENSOR_F64;
    else {
        static_assert(std::is_integral_v<U> && sizeof(U) <= 8, "tensors do not store this type");
        constexpr tensor_dtype by_size[2][4] = {{TENSOR_U8, TENSOR_U16, TENSOR_U32, TENSOR_U64},
                                                {TENSOR_I8, TENSOR_I16, TENSOR_I32, TENSOR_I64}};
        return by_size[std::is_signed_v<U>][sizeof(U) == 8 ? 3 : sizeof(U) / 2];
    }
}

inline const char *dtype_name(tensor_dtype dtype) { return tensor_dtype_name(dtype); }
inline size_t dtype_bytes(tensor_dtype dtype) { return tensor_dtype_bytes(dtype); }
inline size_t table_bytes(tensor_limits limits) { return tensor_table_bytes(limits); }
inline const char *status_name(tensor_status status) { return tensor_status_name(status); }
inline uint32_t version() { return tensor_version(); }

namespace detail {

template <class T> using IfInteger = std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>, int>;
template <class Range> using Element = std::remove_reference_t<decltype(*std::data(std::declval<Range &>()))>;
template <class Range> size_t size_bytes(Range &range) { return std::size(range) * sizeof(Element<Range>); }

/** Calls a function that stores a `T` through its last parameter, and returns that. */
template <class T, class Function, class... Args> T get(Function function, Args... args) {
    T value{};
    if constexpr (std::is_class_v<T>) value.size = sizeof value;
    function(args..., &value);
    return value;
}

/** Owns a handle of a context. */
template <class Handle, tensor_status (*Release)(tensor_context *, Handle)> class Owner {
public:
    Owner() = default;
    /** Takes over a handle from the C API. */
    Owner(tensor_context *cx, Handle handle) : cx_(cx), id_(handle) {}
    Owner(Owner &&other) noexcept : cx_(other.cx_), id_(other.detach()) {}
    Owner &operator=(Owner &&other) noexcept {
        Owner old(std::move(other));
        std::swap(cx_, old.cx_);
        std::swap(id_, old.id_);
        return *this;
    }
    ~Owner() { release(); }

    explicit operator bool() const { return id_.id != 0; }
    /** The handle, for the C API; this goes on owning it. */
    Handle handle() const { return id_; }
    /** Hands the handle over to the caller. */
    Handle detach() { return std::exchange(id_, Handle{}); }
    /** Releases it now. */
    tensor_status release() { return *this ? Release(cx_, detach()) : TENSOR_OK; }

protected:
    tensor_context *cx_ = nullptr;
    Handle id_{};
};

} // namespace detail

/** A shape, an index or a list of axes, from up to six integers of any types: `{480, width, 3}`. */
struct Dims : tensor_dims {
    Dims(tensor_dims dims) : tensor_dims(dims) {}
    template <class... N, std::enable_if_t<((std::is_integral_v<N> || std::is_enum_v<N>) && ...), int> = 0>
    Dims(N... numbers) : tensor_dims{sizeof...(N), {static_cast<ptrdiff_t>(numbers)...}} {}

    ptrdiff_t operator[](int axis) const { return at[axis]; }
    friend bool operator==(const Dims &a, const Dims &b) {
        bool same = a.rank == b.rank;
        for (int axis = 0; same && axis < a.rank && axis < TENSOR_MAX_RANK; axis++) same = a[axis] == b[axis];
        return same;
    }
    friend bool operator!=(const Dims &a, const Dims &b) { return !(a == b); }
};

/** A ::tensor_layout; without strides it is contiguous. */
struct Layout : tensor_layout {
    Layout(tensor_dtype type, Dims sizes, Dims steps = {}, size_t start_bytes = 0)
        : tensor_layout{sizeof(tensor_layout), type, sizes, steps, start_bytes} {}
};

/** Where a call writes text: an array, or `{text, capacity, &length}` as in C. */
struct Text {
    template <size_t N> Text(char (&array)[N]) : Text(array, N) {}
    Text(char *start, size_t room, size_t *full = nullptr) : text(start), capacity(room), length(full) {}
    char *text;
    size_t capacity, *length;
};

/** An error's message. */
struct Message { char text[256]; };

/** An op's input: a tensor, a scalar, or `{}` for an optional one that is absent. */
struct Input {
    Input(tensor_t handle = TENSOR_NONE) : id(handle) {}
    Input(const Tensor &x);
    Input(double value) : id(tensor_float(static_cast<float>(value))) {}
    template <class T, detail::IfInteger<T> = 0> Input(T value) : id(tensor_int(static_cast<int64_t>(value))) {}
    operator tensor_t() const { return id; }
    tensor_t id;
};

/** A point in a device's queue. */
struct Fence {
    tensor_context *cx = nullptr;
    tensor_fence point{};

    explicit operator bool() const { return point.device.id != 0; }
    tensor_status wait(uint64_t timeout_ns = TENSOR_FOREVER) const { return tensor_wait(cx, point, timeout_ns); }
    /** Sets `reached`, without blocking. */
    tensor_status poll(bool &reached) const { return tensor_poll(cx, point, &reached); }
};

/** The host, or a device that is open until its context ends. */
struct Device {
    tensor_context *cx = nullptr;
    tensor_device id{};

    explicit operator bool() const { return id.id != 0; }
    friend bool operator==(Device a, Device b) { return a.cx == b.cx && a.id.id == b.id.id; }
    friend bool operator!=(Device a, Device b) { return !(a == b); }
    uint32_t number() const { return detail::get<uint32_t>(tensor_device_number, cx, id); }
    tensor_status name(Text to) const { return tensor_device_name(cx, id, to.text, to.capacity, to.length); }
    Fence flush() const { return {cx, tensor_flush(cx, id)}; }
    auto opencl_properties() const { return detail::get<tensor_opencl_properties>(tensor_opencl_get_properties, cx, id); }
    auto opencl_handles() const { return detail::get<tensor_opencl_handles>(tensor_opencl_get_handles, cx, id); }
    tensor_status backend_test(size_t *commands = nullptr) const { return tensor_backend_test(cx, id, commands); }
};

/** @cond */
/* The ops on a first input `x`, as UNARY(name), BINARY(name) and OP(name, (parameters), arguments...). */
#define TENSOR_OPS_(UNARY, BINARY, OP)                                                                       \
    UNARY(copy) UNARY(abs) UNARY(neg) UNARY(bit_not) UNARY(sqrt) UNARY(rsqrt) UNARY(exp) UNARY(log)          \
    UNARY(sin) UNARY(cos) UNARY(tanh) UNARY(erf) UNARY(floor) UNARY(ceil) UNARY(round) UNARY(relu)           \
    UNARY(sigmoid) UNARY(gelu) UNARY(silu) UNARY(hard_swish)                                                 \
    BINARY(add) BINARY(sub) BINARY(mul) BINARY(div) BINARY(remainder) BINARY(pow) BINARY(minimum)            \
    BINARY(maximum) BINARY(equal) BINARY(not_equal) BINARY(less) BINARY(less_equal) BINARY(greater)          \
    BINARY(greater_equal) BINARY(bit_and) BINARY(bit_or) BINARY(bit_xor) BINARY(shift_left)                  \
    BINARY(shift_right) BINARY(leaky_relu) BINARY(matmul)                                                    \
    OP(cast, (tensor_dtype dtype), dtype)                                                                    \
    OP(clamp, (Input low, Input high), low, high)                                                            \
    OP(where, (Input a, Input b), a, b)                                                                      \
    OP(quantize, (Input scale, Input zero_point, tensor_dtype dtype), scale, zero_point, dtype)              \
    OP(dequantize, (Input scale, Input zero_point, tensor_dtype dtype), scale, zero_point, dtype)            \
    OP(sum, (Dims axes = {}), axes)                                                                          \
    OP(product, (Dims axes = {}), axes)                                                                      \
    OP(mean, (Dims axes = {}), axes)                                                                         \
    OP(variance, (Dims axes = {}, uint32_t correction = 0), axes, correction)                                \
    OP(min, (Dims axes = {}), axes)                                                                          \
    OP(max, (Dims axes = {}), axes)                                                                          \
    OP(argmin, (Dims axes = {}), axes)                                                                       \
    OP(argmax, (Dims axes = {}), axes)                                                                       \
    OP(cumsum, (ptrdiff_t axis), axis)                                                                       \
    OP(top_k, (size_t k, ptrdiff_t axis = -1, tensor_extreme end = TENSOR_LARGEST), k, axis, end)            \
    OP(arg_top_k, (size_t k, ptrdiff_t axis = -1, tensor_extreme end = TENSOR_LARGEST), k, axis, end)        \
    OP(softmax, (ptrdiff_t axis = -1), axis)                                                                 \
    OP(log_softmax, (ptrdiff_t axis = -1), axis)                                                             \
    OP(layer_norm, (Input scale, Input bias, float epsilon), scale, bias, epsilon)                           \
    OP(rms_norm, (Input scale, float epsilon), scale, epsilon)                                               \
    OP(batch_norm, (Input mean, Input variance, Input scale, Input bias, float epsilon),                     \
       mean, variance, scale, bias, epsilon)                                                                 \
    OP(conv2d, (Input weight, Input bias = {}, const tensor_conv2d_options &options = {}),                   \
       weight, bias, &options)                                                                               \
    OP(max_pool2d, (uint32_t height, uint32_t width, const tensor_pool2d_options &options = {}),             \
       height, width, &options)                                                                              \
    OP(average_pool2d, (uint32_t height, uint32_t width, const tensor_pool2d_options &options = {}),         \
       height, width, &options)                                                                              \
    OP(gather, (Input indices, ptrdiff_t axis), indices, axis)                                               \
    OP(gather_along, (Input indices, ptrdiff_t axis), indices, axis)                                         \
    OP(pad, (Dims before, Dims after, tensor_padding mode = TENSOR_PAD_CONSTANT, Input value = 0),           \
       before, after, mode, value)                                                                           \
    OP(resize2d, (size_t height, size_t width, tensor_interpolation how), height, width, how)                \
    OP(nv12_to_rgb, (Input uv, tensor_color_space space), uv, space)                                         \
    OP(yuyv_to_rgb, (tensor_color_space space), space)
#define TENSOR_UNPACK_(...) __VA_ARGS__
#define TENSOR_NEW_UNARY_(op) Tensor op() const { return {cx_, tensor_##op(cx_, TENSOR_NEW, id_)}; }
#define TENSOR_NEW_BINARY_(op) TENSOR_NEW_OP_(op, (Input y), y)
#define TENSOR_NEW_OP_(op, parameters, ...)                                                                  \
    Tensor op parameters const { return {cx_, tensor_##op(cx_, TENSOR_NEW, id_, __VA_ARGS__)}; }
#define TENSOR_INTO_UNARY_(op) tensor_status op(Input x) const { return done(tensor_##op(cx_, id_, x)); }
#define TENSOR_INTO_BINARY_(op) TENSOR_INTO_OP_(op, (Input y), y)
#define TENSOR_INTO_OP_(op, parameters, ...)                                                                 \
    tensor_status op(Input x, TENSOR_UNPACK_ parameters) const { return done(tensor_##op(cx_, id_, x, __VA_ARGS__)); }
/** @endcond */

/** A tensor as the destination of an op: `y.assign().add(a, b)` is `y = a + b`, in place. */
class Assign {
public:
    Assign(tensor_context *cx, tensor_t destination) : cx_(cx), id_(destination) {}

    TENSOR_OPS_(TENSOR_INTO_UNARY_, TENSOR_INTO_BINARY_, TENSOR_INTO_OP_)
    tensor_status fill(Input value) const { return done(tensor_fill(cx_, id_, value)); }
    tensor_status scatter(Input indices, Input values, ptrdiff_t axis) const {
        return done(tensor_scatter(cx_, id_, indices, values, axis));
    }
    tensor_status scatter_along(Input indices, Input values, ptrdiff_t axis) const {
        return done(tensor_scatter_along(cx_, id_, indices, values, axis));
    }
    template <size_t N> tensor_status concatenate(const Input (&parts)[N], ptrdiff_t axis) const {
        tensor_t ids[N];
        for (size_t k = 0; k < N; k++) ids[k] = parts[k];
        return done(tensor_concatenate(cx_, id_, ids, N, axis));
    }
    tensor_status arange(Input start = 0, Input step = 1) const {
        auto own = describe();
        return done(tensor_arange(cx_, id_, own.dtype, own.count, start, step));
    }
    tensor_status uniform(float low, float high, Input seed, uint32_t offset = 0) const {
        auto own = describe();
        return done(tensor_uniform(cx_, id_, own.dtype, own.shape, low, high, seed, offset));
    }
    tensor_status normal(float mean, float deviation, Input seed, uint32_t offset = 0) const {
        auto own = describe();
        return done(tensor_normal(cx_, id_, own.dtype, own.shape, mean, deviation, seed, offset));
    }

private:
    tensor_descriptor describe() const { return detail::get<tensor_descriptor>(tensor_describe, cx_, id_); }
    tensor_status done(tensor_t result) const {
        tensor_status status = result.id ? TENSOR_OK : tensor_error(cx_);
        return result.id || status ? status : TENSOR_ERROR_BUSY; // a busy context records no error
    }
    tensor_context *cx_;
    tensor_t id_;
};

template <class T> class Map;

/** A view of a storage. As with a pointer, `const` fixes the view and not the elements. */
class Tensor : public detail::Owner<tensor_t, tensor_release> {
public:
    using Owner::Owner;
    ContextRef context() const;

    tensor_descriptor describe() const { return detail::get<tensor_descriptor>(tensor_describe, cx_, id_); }
    Dims shape() const { return tensor_shape(cx_, id_); }
    tensor_dtype dtype() const { return describe().dtype; }
    size_t count() const { return describe().count; }
    tensor_status check_dtype(tensor_dtype type) const { return tensor_check_dtype(cx_, id_, type); }
    tensor_status check_shape(Dims sizes) const { return tensor_check_shape(cx_, id_, &sizes, 1); }
    template <size_t N> tensor_status check_shapes(const Dims (&shapes)[N]) const {
        tensor_dims plain[N];
        for (size_t k = 0; k < N; k++) plain[k] = shapes[k];
        return tensor_check_shape(cx_, id_, plain, N);
    }
    tensor_status set_kind(tensor_kind kind) const { return tensor_set_kind(cx_, id_, kind); }
    tensor_status resize_storage(Dims sizes) { return tensor_resize_storage(cx_, id_, sizes); }

    /** @name Views */ /** @{ */
    Tensor alias() const { return {cx_, tensor_alias(cx_, id_)}; }
    Tensor reshape(Dims sizes) const { return {cx_, tensor_reshape(cx_, id_, sizes)}; }
    Tensor slice(ptrdiff_t axis, ptrdiff_t start, ptrdiff_t stop = PTRDIFF_MAX, ptrdiff_t step = 1) const {
        return {cx_, tensor_slice(cx_, id_, axis, start, stop, step)};
    }
    Tensor select(ptrdiff_t axis, ptrdiff_t index) const { return {cx_, tensor_select(cx_, id_, axis, index)}; }
    Tensor permute(Dims order) const { return {cx_, tensor_permute(cx_, id_, order)}; }
    Tensor transpose(ptrdiff_t a, ptrdiff_t b) const { return {cx_, tensor_transpose(cx_, id_, a, b)}; }
    Tensor flip(ptrdiff_t axis) const { return {cx_, tensor_flip(cx_, id_, axis)}; }
    Tensor broadcast(Dims sizes) const { return {cx_, tensor_broadcast(cx_, id_, sizes)}; }
    Tensor squeeze(ptrdiff_t axis) const { return {cx_, tensor_squeeze(cx_, id_, axis)}; }
    Tensor unsqueeze(ptrdiff_t axis) const { return {cx_, tensor_unsqueeze(cx_, id_, axis)}; }
    Tensor view(const Layout &layout) const { return {cx_, tensor_view(cx_, id_, &layout)}; }
    /** @} */

    /** @name On the host. A range is an array or a container, of the tensor's type and count. */ /** @{ */
    tensor_status read(void *data, size_t size_bytes) const { return tensor_read(cx_, id_, data, size_bytes); }
    tensor_status write(const void *data, size_t size_bytes) const { return tensor_write(cx_, id_, data, size_bytes); }
    template <class Range> tensor_status read(Range &&to) const {
        tensor_status status = check_dtype(dtype_of<detail::Element<Range>>());
        return status ? status : read(std::data(to), detail::size_bytes(to));
    }
    template <class Range> tensor_status write(const Range &from) const {
        tensor_status status = check_dtype(dtype_of<detail::Element<const Range>>());
        return status ? status : write(std::data(from), detail::size_bytes(from));
    }
    /** The elements in place, until the result ends; a `const T` only reads them. */
    template <class T> Map<T> map() const { return {*this, std::is_const_v<T> ? TENSOR_READ : TENSOR_READ_WRITE}; }
    /** The same, to write every element; nothing is downloaded. */
    template <class T> Map<T> map_overwrite() const { return {*this, TENSOR_WRITE}; }
    double get(Dims index = {}) const { return detail::get<double>(tensor_get, cx_, id_, index); }
    double get_flat(ptrdiff_t index) const { return detail::get<double>(tensor_get_flat, cx_, id_, index); }
    tensor_status set(Dims index, double value) const { return tensor_set(cx_, id_, index, value); }
    tensor_status set_flat(ptrdiff_t index, double value) const { return tensor_set_flat(cx_, id_, index, value); }
    bool same_contents(const Tensor &y) const { return detail::get<bool>(tensor_same_contents, cx_, id_, y.id_); }
    /** @} */

    /** @name Text */ /** @{ */
    tensor_status format(Text to) const { return tensor_format(cx_, id_, to.text, to.capacity, to.length); }
    tensor_status format_layout(Text to) const { return tensor_format_layout(cx_, id_, to.text, to.capacity, to.length); }
    tensor_status format_declaration(const char *name, tensor_access access, Text to) const {
        return tensor_format_declaration(cx_, id_, name, access, to.text, to.capacity, to.length);
    }
    tensor_status format_element(const char *name, Text to) const {
        return tensor_format_element(cx_, id_, name, to.text, to.capacity, to.length);
    }
    /** @} */

    /** @name Copies on devices, and others' memory */ /** @{ */
    tensor_residency locate() const { return detail::get<tensor_residency>(tensor_locate, cx_, id_); }
    Fence sync(Device device) const { return {cx_, tensor_sync(cx_, id_, device.id)}; }
    tensor_status add_copy(Device device) const { return tensor_add_copy(cx_, id_, device.id); }
    tensor_status remove_copy(Device device) const { return tensor_remove_copy(cx_, id_, device.id); }
    tensor_status move_to(Device device) const { return tensor_move_to(cx_, id_, device.id); }
    tensor_status native(Device device, tensor_access access, void *&buffer, size_t &offset_bytes) const {
        return tensor_native(cx_, id_, device.id, access, &buffer, &offset_bytes);
    }
    tensor_status rebind(const void *data, size_t size_bytes) const { return tensor_rebind(cx_, id_, data, size_bytes); }
    tensor_status rebind_native(void *buffer) const { return tensor_rebind_native(cx_, id_, buffer); }
    DLManagedTensorVersioned *to_dlpack(Device device, tensor_access access) const {
        return tensor_to_dlpack(cx_, id_, device.id, access);
    }
    /** @} */

    /** @name Ops */ /** @{ */
    Assign assign() const { return {cx_, id_}; }
    TENSOR_OPS_(TENSOR_NEW_UNARY_, TENSOR_NEW_BINARY_, TENSOR_NEW_OP_)
    Tensor operator-() const { return neg(); }
#define TENSOR_OPERATOR_(sign, op)                                                                           \
    Tensor operator sign(Input y) const { return op(y); }                                                  \
    template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>                                   \
    friend Tensor operator sign(T x, const Tensor &y) { return {y.cx_, tensor_##op(y.cx_, TENSOR_NEW, Input(x), y.id_)}; }
    TENSOR_OPERATOR_(+, add) TENSOR_OPERATOR_(-, sub) TENSOR_OPERATOR_(*, mul) TENSOR_OPERATOR_(/, div)
    /** @} */
};

inline Input::Input(const Tensor &x) : id(x.handle()) {}

/** A tensor's elements on the host, until it ends. It is null if the map failed. Indices are not checked. */
template <class T> class Map {
public:
    Map(const Tensor &x, tensor_access access);
    Map(Map &&other) noexcept
        : view_(std::move(other.view_)), own_(other.own_), first_(std::exchange(other.first_, nullptr)) {}
    Map &operator=(Map &&) = delete;
    ~Map() { unmap(); }

    explicit operator bool() const { return first_ != nullptr; }
    tensor_status unmap();
    /** Element `[0, 0, ...]`; the others follow by strides(). */
    T *data() const { return first_; }
    size_t count() const { return first_ ? own_.count : 0; }
    Dims shape() const { return own_.shape; }
    Dims strides() const { return own_.strides; }
    /** An element, by its index on each axis. */
    template <class... N> T &operator()(N... index) const {
        [[maybe_unused]] const ptrdiff_t *stride = own_.strides.at;
        ptrdiff_t distance = 0;
        ((distance += static_cast<ptrdiff_t>(index) * *stride++), ...);
        return first_[distance];
    }
    /** An element, by its place in row-major order. */
    T &operator[](size_t flat) const {
        ptrdiff_t rest = static_cast<ptrdiff_t>(flat), distance = 0;
        if (own_.contiguous) return first_[flat];
        for (int axis = own_.shape.rank; axis-- > 0; rest /= own_.shape.at[axis])
            distance += rest % own_.shape.at[axis] * own_.strides.at[axis];
        return first_[distance];
    }

private:
    Tensor view_; // its own handle, so that the tensor that was mapped may be a temporary
    tensor_descriptor own_;
    T *first_ = nullptr;
};

/** Fused and planned ops, from ContextRef::record(). */
class Recording : public detail::Owner<tensor_recording, tensor_release_recording> {
public:
    using Owner::Owner;
    tensor_status replay() const { return tensor_replay(cx_, id_); }
    tensor_summary describe() const { return detail::get<tensor_summary>(tensor_recording_summary, cx_, id_); }
    tensor_status format(Text to, tensor_notation notation = TENSOR_AS_TEXT) const {
        return tensor_format_recording(cx_, id_, notation, to.text, to.capacity, to.length);
    }
    tensor_status tune(uint32_t budget_ms) const { return tensor_tune(cx_, id_, budget_ms, nullptr, nullptr); }
    /** `progress(done, total)` returns false to stop. */
    template <class F> tensor_status tune(uint32_t budget_ms, F progress) const {
        auto call = [](void *f, size_t done, size_t total) noexcept -> bool { return (*static_cast<F *>(f))(done, total); };
        return tensor_tune(cx_, id_, budget_ms, call, &progress);
    }
};

/** @name A kernel's arguments */ /** @{ */
inline tensor_arg in(const Tensor &x) { return TENSOR_IN(x.handle()); }
inline tensor_arg out(const Tensor &x) { return TENSOR_OUT(x.handle()); }
inline tensor_arg in_out(const Tensor &x) { return TENSOR_IN_OUT(x.handle()); }
inline tensor_arg metadata(const Tensor &x) { return TENSOR_METADATA(x.handle()); }
inline tensor_arg local(size_t size_bytes) { return TENSOR_LOCAL(size_bytes); }
template <class T> tensor_arg scalar(const T &value) { return TENSOR_SCALAR(value); }
/** @} */

/** A custom kernel, from ContextRef::build_kernel(). */
class Kernel : public detail::Owner<tensor_kernel, tensor_release_kernel> {
public:
    using Owner::Owner;
    /** As in `launch({count}, {}, {in(x), out(y), scalar(2.f)})`. */
    tensor_status launch(Dims global, Dims group, std::initializer_list<tensor_arg> args) const {
        return tensor_launch(cx_, id_, global, group, args.begin(), args.size());
    }
};

/** An open safetensors or .npy file. The tensors that were loaded from it outlive it. */
class File : public detail::Owner<tensor_file, tensor_file_close> {
public:
    using Owner::Owner;
    Tensor load(const char *key = nullptr) const { return {cx_, tensor_load(cx_, id_, key)}; }
    Tensor load_shaped(const char *key, Dims shape) const { return {cx_, tensor_load_shaped(cx_, id_, key, shape)}; }
    Tensor load_row(size_t row) const { return {cx_, tensor_load_row(cx_, id_, row)}; }
    auto describe() const { return detail::get<tensor_file_info>(tensor_file_describe, cx_, id_); }
    auto describe_row(size_t row) const { return detail::get<tensor_file_entry>(tensor_file_describe_row, cx_, id_, row); }
    tensor_status find(const char *key, size_t &row) const { return tensor_file_find(cx_, id_, key, &row); }
    tensor_status name(size_t row, Text to) const { return tensor_file_name(cx_, id_, row, to.text, to.capacity, to.length); }
    tensor_status metadata_key(size_t row, Text to) const {
        return tensor_file_metadata_key(cx_, id_, row, to.text, to.capacity, to.length);
    }
    tensor_status metadata(const char *key, Text to) const {
        return tensor_file_metadata(cx_, id_, key, to.text, to.capacity, to.length);
    }
};

/** What goes into a file, for the length of one call: `{{"weight", x.handle()}, {"bias", b.handle()}}`. */
struct Contents : tensor_contents {
    Contents(const tensor_contents &contents) : tensor_contents(contents) {}
    Contents(std::initializer_list<tensor_named> named, std::initializer_list<tensor_key_value> rows = {})
        : tensor_contents{sizeof(tensor_contents), 0, named.begin(), named.size(), rows.begin(), rows.size()} {}
};

/** A command, inside the callbacks of a ::tensor_backend. */
struct Command {
    const tensor_command *command;
    auto describe() const { return detail::get<tensor_command_info>(tensor_command_describe, command); }
    auto operand(uint32_t index) const { return detail::get<tensor_operand>(tensor_command_operand, command, index); }
    auto step(uint32_t index) const { return detail::get<tensor_step>(tensor_command_step, command, index); }
};

/** A context that something else owns. */
class ContextRef {
public:
    ContextRef(tensor_context *cx) : cx_(cx) {}
    explicit operator bool() const { return cx_ != nullptr; }
    tensor_context *handle() const { return cx_; }

    /** @name Errors and settings */ /** @{ */
    tensor_status error() const { return tensor_error(cx_); }
    Message error_message() const {
        Message message{};
        tensor_error_message(cx_, message.text, sizeof message.text);
        return message;
    }
    tensor_status clear_error() const { return tensor_clear_error(cx_); }
    tensor_status set_strict(bool strict) const { return tensor_set_strict(cx_, strict); }
    tensor_status set_fallback(bool allowed) const { return tensor_set_fallback(cx_, allowed); }
    tensor_status set_parallel(uint32_t workers, tensor_parallel_for parallel_for, void *user) const {
        return tensor_set_parallel(cx_, workers, parallel_for, user);
    }
    /** @} */

    /** @name Devices */ /** @{ */
    Device host() const { return {cx_, tensor_host(cx_)}; }
    Device current_device() const { return {cx_, tensor_current_device(cx_)}; }
    Device device_at(uint32_t number) const { return {cx_, tensor_device_at(cx_, number)}; }
    Device opencl_open(const tensor_opencl_options &options = {}) const { return {cx_, tensor_opencl_open(cx_, &options)}; }
    tensor_status opencl_describe(uint32_t index, tensor_opencl_properties &properties,
                                  const tensor_opencl_options &options = {}) const {
        properties.size = sizeof properties;
        return tensor_opencl_describe(cx_, &options, index, &properties);
    }
    Device backend_open(const tensor_backend &backend) const { return {cx_, tensor_backend_open(cx_, &backend)}; }
    tensor_status use(Device device) const { return tensor_use(cx_, device.id); }
    tensor_status finish() const { return tensor_finish(cx_); }
    /** @} */

    /** @name Making tensors */ /** @{ */
    Tensor empty(tensor_dtype dtype, Dims shape) const { return {cx_, tensor_empty(cx_, dtype, shape)}; }
    Tensor empty_on(Device device, tensor_dtype dtype, Dims shape) const {
        return {cx_, tensor_empty_on(cx_, device.id, dtype, shape)};
    }
    Tensor from(tensor_dtype dtype, Dims shape, const void *data, size_t size_bytes) const {
        return {cx_, tensor_from(cx_, dtype, shape, data, size_bytes)};
    }
    /** A copy of an array or a container, with its element type. */
    template <class Range> Tensor from(Dims shape, const Range &values) const {
        return from(dtype_of<detail::Element<const Range>>(), shape, std::data(values), detail::size_bytes(values));
    }
    template <class T> Tensor from(Dims shape, std::initializer_list<T> values) const {
        return from(dtype_of<T>(), shape, values.begin(), detail::size_bytes(values));
    }
    Tensor zeros(tensor_dtype dtype, Dims shape) const { return {cx_, tensor_zeros(cx_, dtype, shape)}; }
    Tensor full(tensor_dtype dtype, Dims shape, Input value) const { return {cx_, tensor_full(cx_, dtype, shape, value)}; }
    Tensor arange(tensor_dtype dtype, size_t count, Input start = 0, Input step = 1) const {
        return {cx_, tensor_arange(cx_, TENSOR_NEW, dtype, count, start, step)};
    }
    Tensor uniform(tensor_dtype dtype, Dims shape, float low, float high, Input seed, uint32_t offset = 0) const {
        return {cx_, tensor_uniform(cx_, TENSOR_NEW, dtype, shape, low, high, seed, offset)};
    }
    Tensor normal(tensor_dtype dtype, Dims shape, float mean, float deviation, Input seed, uint32_t offset = 0) const {
        return {cx_, tensor_normal(cx_, TENSOR_NEW, dtype, shape, mean, deviation, seed, offset)};
    }
    template <size_t N> Tensor concatenate(const Input (&parts)[N], ptrdiff_t axis) const {
        tensor_t ids[N];
        for (size_t k = 0; k < N; k++) ids[k] = parts[k];
        return {cx_, tensor_concatenate(cx_, TENSOR_NEW, ids, N, axis)};
    }
    Tensor import(const Tensor &x) const { return {cx_, tensor_import(cx_, x.context().cx_, x.handle())}; }
    Tensor wrap(const void *data, size_t size_bytes, const Layout &layout, const tensor_loan &loan = {}) const {
        return {cx_, tensor_wrap(cx_, data, size_bytes, &layout, &loan)};
    }
    Tensor wrap_native(Device device, void *buffer, size_t size_bytes, const Layout &layout,
                       const tensor_loan &loan = {}) const {
        return {cx_, tensor_wrap_native(cx_, device.id, buffer, size_bytes, &layout, &loan)};
    }
    Tensor from_dlpack(DLManagedTensorVersioned *managed) const { return {cx_, tensor_from_dlpack(cx_, managed)}; }
    /** Sets the offsets in a range of ::tensor_lifetime, and returns the arena's size. */
    template <class Range> size_t plan_arena(Range &blocks, size_t align_bytes) const {
        return detail::get<size_t>(tensor_plan_arena, cx_, std::data(blocks), std::size(blocks), align_bytes);
    }
    /** @} */

    /**
     * Records the ops of `body()`. The tensors that it makes end with it, except `outputs`, which are looked at
     * after it has run: `cx.record([&] { y = x.relu().sum(); }, y)`.
     */
    template <class F, class... Outputs> Recording record(F &&body, const Outputs &...outputs) const {
        if (tensor_record_begin(cx_)) return {cx_, {}};
        struct Open {
            tensor_context *cx;
            ~Open() { if (cx) Recording(cx, tensor_record_end(cx, nullptr, 0)).release(); }
        } open{cx_}; // for an exception of the caller's
        body();
        const tensor_t ids[] = {outputs.handle()..., {}};
        return {cx_, tensor_record_end(std::exchange(open.cx, nullptr), ids, sizeof...(outputs))};
    }
    /** Runs `body()` in a scope, which releases what C code in it left behind. `keep` is as in record(). */
    template <class F, class... Kept> tensor_status scope(F &&body, const Kept &...keep) const {
        if (tensor_status status = tensor_scope_begin(cx_)) return status;
        struct Open {
            tensor_context *cx;
            ~Open() { if (cx) tensor_scope_end(cx, nullptr, 0); }
        } open{cx_};
        body();
        const tensor_t ids[] = {keep.handle()..., {}};
        return tensor_scope_end(std::exchange(open.cx, nullptr), ids, sizeof...(keep));
    }
    Kernel build_kernel(const char *source, const char *entry, const char *options = nullptr,
                        Text log = {nullptr, 0}) const {
        return {cx_, tensor_build_kernel(cx_, source, entry, options, log.text, log.capacity)};
    }

    /** @name Files */ /** @{ */
    File file_open(const char *path) const { return {cx_, tensor_file_open(cx_, path)}; }
    File file_open_bytes(const void *data, size_t size_bytes) const {
        return {cx_, tensor_file_open_bytes(cx_, data, size_bytes)};
    }
    File file_open_safetensors(const void *data, size_t size_bytes) const {
        return {cx_, tensor_file_open_safetensors(cx_, data, size_bytes)};
    }
    tensor_status save(const char *path, const Contents &contents) const { return tensor_save(cx_, path, &contents); }
    /** Returns the file's size; with null `data`, it only measures. */
    size_t save_bytes(const Contents &contents, void *data, size_t capacity) const {
        size_t size_bytes = 0;
        return tensor_save_bytes(cx_, &contents, data, capacity, &size_bytes) ? 0 : size_bytes;
    }
    /** `write(data, size_bytes)` returns 0 on success. */
    template <class F> tensor_status save_with(const Contents &contents, F write) const {
        auto call = [](void *f, const void *data, size_t size) noexcept -> int32_t { return (*static_cast<F *>(f))(data, size); };
        return tensor_save_with(cx_, &contents, call, &write);
    }
    /** @} */

    /** @name Counters, traces and profiles */ /** @{ */
    tensor_counters counters() const { return detail::get<tensor_counters>(tensor_get_counters, cx_); }
    /** Has `(*trace)(event)` called until `set_trace(nullptr)`, or the context's end. */
    template <class F> tensor_status set_trace(F *trace) const {
        auto call = [](void *f, const tensor_event *event) noexcept { (*static_cast<F *>(f))(*event); };
        return trace ? tensor_set_trace(cx_, call, trace) : set_trace(nullptr);
    }
    tensor_status set_trace(std::nullptr_t) const { return tensor_set_trace(cx_, nullptr, nullptr); }
    tensor_status profile_begin(const tensor_profile_options &options = {}) const { return tensor_profile_begin(cx_, &options); }
    tensor_status profile_end(size_t *spans = nullptr) const { return tensor_profile_end(cx_, spans); }
    tensor_span profile_span(size_t index) const { return detail::get<tensor_span>(tensor_profile_span, cx_, index); }
    tensor_status release_profile() const { return tensor_release_profile(cx_); }
    tensor_status format_profile(Text to) const { return tensor_format_profile(cx_, to.text, to.capacity, to.length); }
    tensor_status format_trace(Text to) const { return tensor_format_trace(cx_, to.text, to.capacity, to.length); }
    tensor_status save_trace(const char *path) const { return tensor_save_trace(cx_, path); }
    /** @} */

protected:
    tensor_context *cx_;
};

/** Owns a context. It is null if that could not be made, and init_status() says why. */
class Context : public ContextRef {
public:
    /** Without a config it has roomy defaults, when hosted. */
    explicit Context(const tensor_config &config = {}) : ContextRef(nullptr), status_(tensor_init(&config, &cx_)) {}
    Context(Context &&other) noexcept : ContextRef(std::exchange(other.cx_, nullptr)), status_(other.status_) {}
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

template <class T> Map<T>::Map(const Tensor &x, tensor_access access) : view_(x.alias()), own_(view_.describe()) {
    if (!view_.check_dtype(dtype_of<T>())) first_ = static_cast<T *>(tensor_map(x.context().handle(), view_.handle(), access));
}

template <class T> tensor_status Map<T>::unmap() {
    return std::exchange(first_, nullptr) ? tensor_unmap(view_.context().handle(), view_.handle()) : TENSOR_OK;
}

} // namespace tensor

#undef TENSOR_OPS_
#undef TENSOR_UNPACK_
#undef TENSOR_NEW_UNARY_
#undef TENSOR_NEW_BINARY_
#undef TENSOR_NEW_OP_
#undef TENSOR_INTO_UNARY_
#undef TENSOR_INTO_BINARY_
#undef TENSOR_INTO_OP_
#undef TENSOR_OPERATOR_

#endif
