/* Part of tensor.hpp: tensors, and the two forms of each op. */
#ifndef TENSOR_TENSORS_HPP
#define TENSOR_TENSORS_HPP

#include "devices.hpp"

#define TENSOR_UNPACK_(...) __VA_ARGS__

namespace tensor {

class ContextRef;
class Tensor;
template <class T> class Map;

/** An op's input: a tensor, a scalar, or `{}` for an optional one that is absent. */
class Input {
public:
    Input(tensor_t handle = TENSOR_NONE) : id_(handle) {}
    Input(const Tensor &x);
    Input(double value) : id_(tensor_float(static_cast<float>(value))) {}
    template <class T, detail::IfIntegers<T> = 0>
    Input(T value) : id_(tensor_int(static_cast<int64_t>(value))) {}

    operator tensor_t() const { return id_; }

private:
    tensor_t id_;
};

namespace detail {

/** Calls `each(handle)` for a tensor, or for every one of a range. */
template <class List, class F> void for_each_handle(const List &list, F each) {
    if constexpr (is_range<const List>) {
        for (const auto &element : list) for_each_handle(element, each);
    } else if constexpr (has_handle<const List>) {
        each(list.handle());
    } else {
        each(Input(list));
    }
}

/** Returns `call(handles, count)`, with those of all the tensors and ranges in one array on the stack. */
template <class F, class... Lists> auto with_handles(F call, const Lists &...lists) {
    tensor_t one_each[sizeof...(lists) + 1]{}, *handles = one_each;
    size_t count = 0;
    if constexpr ((is_range<const Lists> || ...)) {
        (for_each_handle(lists, [&](tensor_t) { count++; }), ...);
        if (count > sizeof...(lists))
            handles = static_cast<tensor_t *>(__builtin_alloca(count * sizeof *handles));
        count = 0;
    }
    (for_each_handle(lists, [&](tensor_t handle) { handles[count++] = handle; }), ...);
    return call(handles, count);
}

} // namespace detail

/** A tensor as the destination of an op: `y.assign().add(a, b)` is `y = a + b`, in place. */
class Assign {
public:
    Assign(tensor_context *cx, tensor_t destination) : cx_(cx), id_(destination) {}

#define TENSOR_UNARY_(op)                                                                                    \
    tensor_status op(Input x) const { return done(tensor_##op(cx_, id_, x)); }
#define TENSOR_OP_(op, parameters, ...)                                                                      \
    tensor_status op(Input x, TENSOR_UNPACK_ parameters) const {                                             \
        return done(tensor_##op(cx_, id_, x, __VA_ARGS__));                                                  \
    }
#define TENSOR_IN_PLACE_(op, parameters, ...)
#include "op_table.hpp"

    tensor_status concatenate(const tensor_t *parts, size_t count, ptrdiff_t axis) const {
        return done(tensor_concatenate(cx_, id_, parts, count, axis));
    }
    template <size_t N> tensor_status concatenate(const Input (&parts)[N], ptrdiff_t axis) const {
        tensor_t ids[N];
        for (size_t k = 0; k < N; k++) ids[k] = parts[k];
        return concatenate(ids, N, axis);
    }
    template <class Range> tensor_status concatenate(const Range &parts, ptrdiff_t axis) const {
        auto join = [&](tensor_t *ids, size_t count) { return concatenate(ids, count, axis); };
        return detail::with_handles(join, parts);
    }
    tensor_status arange(Input start = 0, Input step = 1) const {
        tensor_descriptor own = describe();
        if (!own.dtype) return done({});
        return done(tensor_arange(cx_, id_, own.dtype, own.count, start, step));
    }
    tensor_status uniform(float low, float high, Input seed, uint32_t offset = 0) const {
        tensor_descriptor own = describe();
        if (!own.dtype) return done({});
        return done(tensor_uniform(cx_, id_, own.dtype, own.shape, low, high, seed, offset));
    }
    tensor_status normal(float mean, float deviation, Input seed, uint32_t offset = 0) const {
        tensor_descriptor own = describe();
        if (!own.dtype) return done({});
        return done(tensor_normal(cx_, id_, own.dtype, own.shape, mean, deviation, seed, offset));
    }

private:
    tensor_descriptor describe() const { return detail::get<tensor_descriptor>(tensor_describe, cx_, id_); }
    tensor_status done(tensor_t result) const { return detail::status_of(cx_, result); }

    tensor_context *cx_;
    tensor_t id_;
};

/** A view of a storage. As with a pointer, `const` fixes the view and not the elements. */
class Tensor : public detail::Owner<tensor_t, tensor_release> {
public:
    using Owner::Owner;
    ContextRef context() const;

    // What it is.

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

    // Views.

    Tensor alias() const { return {cx_, tensor_alias(cx_, id_)}; }
    Tensor reshape(Dims sizes) const { return {cx_, tensor_reshape(cx_, id_, sizes)}; }
    Tensor reshape_or_copy(Dims sizes) const { return {cx_, tensor_reshape_or_copy(cx_, id_, sizes)}; }
    bool can_reshape(Dims sizes) const { return detail::get<bool>(tensor_can_reshape, cx_, id_, sizes); }
    Tensor slice(ptrdiff_t axis, ptrdiff_t start, ptrdiff_t stop = PTRDIFF_MAX, ptrdiff_t step = 1) const {
        return {cx_, tensor_slice(cx_, id_, axis, start, stop, step)};
    }
    Tensor select(ptrdiff_t axis, ptrdiff_t index) const {
        return {cx_, tensor_select(cx_, id_, axis, index)};
    }
    Tensor permute(Dims order) const { return {cx_, tensor_permute(cx_, id_, order)}; }
    Tensor transpose(ptrdiff_t a, ptrdiff_t b) const { return {cx_, tensor_transpose(cx_, id_, a, b)}; }
    Tensor unfold(ptrdiff_t axis, size_t size, size_t step) const {
        return {cx_, tensor_unfold(cx_, id_, axis, size, step)};
    }
    Tensor flip(ptrdiff_t axis) const { return {cx_, tensor_flip(cx_, id_, axis)}; }
    Tensor broadcast(Dims sizes) const { return {cx_, tensor_broadcast(cx_, id_, sizes)}; }
    Tensor squeeze(ptrdiff_t axis) const { return {cx_, tensor_squeeze(cx_, id_, axis)}; }
    Tensor unsqueeze(ptrdiff_t axis) const { return {cx_, tensor_unsqueeze(cx_, id_, axis)}; }
    Tensor view(const Layout &layout) const { return {cx_, tensor_view(cx_, id_, &layout)}; }

    // On the host. A range is an array or a container, of the tensor's type and count.

    tensor_status read(void *data, size_t size_bytes) const {
        return tensor_read(cx_, id_, data, size_bytes);
    }
    tensor_status write(const void *data, size_t size_bytes) const {
        return tensor_write(cx_, id_, data, size_bytes);
    }
    template <class Range> tensor_status read(Range &&to) const {
        tensor_status status = check_dtype(dtype_of<detail::Element<Range>>());
        return status ? status : read(std::data(to), detail::size_bytes(to));
    }
    template <class Range> tensor_status write(const Range &from) const {
        tensor_status status = check_dtype(dtype_of<detail::Element<const Range>>());
        return status ? status : write(std::data(from), detail::size_bytes(from));
    }
    /** The elements in place, until the result ends; a `const T` only reads them. */
    template <class T> Map<T> map() const {
        return {cx_, alias(), std::is_const_v<T> ? TENSOR_READ : TENSOR_READ_WRITE};
    }
    /** The same, to write every element; nothing is downloaded. */
    template <class T> Map<T> map_overwrite() const { return {cx_, alias(), TENSOR_WRITE}; }
    double get(Dims index) const { return detail::get<double>(tensor_get, cx_, id_, index); }
    /** The only element, at any rank, as of a model's `[1,1]` output. */
    double get() const { return count() == 1 ? get_flat(0) : get({}); }
    double get_flat(ptrdiff_t index) const { return detail::get<double>(tensor_get_flat, cx_, id_, index); }
    tensor_status set(Dims index, double value) const { return tensor_set(cx_, id_, index, value); }
    tensor_status set_flat(ptrdiff_t index, double value) const {
        return tensor_set_flat(cx_, id_, index, value);
    }
    bool same_contents(const Tensor &y) const {
        return detail::get<bool>(tensor_same_contents, cx_, id_, y.id_);
    }

    // Text.

    tensor_status format(Text to) const { return tensor_format(cx_, id_, to.text, to.capacity, to.length); }
    tensor_status format_layout(Text to) const {
        return tensor_format_layout(cx_, id_, to.text, to.capacity, to.length);
    }
    tensor_status format_declaration(const char *name, tensor_access access, Text to) const {
        return tensor_format_declaration(cx_, id_, name, access, to.text, to.capacity, to.length);
    }
    tensor_status format_element(const char *name, Text to) const {
        return tensor_format_element(cx_, id_, name, to.text, to.capacity, to.length);
    }

    // Copies on devices, and others' memory.

    tensor_residency locate() const { return detail::get<tensor_residency>(tensor_locate, cx_, id_); }
    Fence sync(Device device) const { return {cx_, tensor_sync(cx_, id_, device.handle())}; }
    tensor_status add_copy(Device device) const { return tensor_add_copy(cx_, id_, device.handle()); }
    tensor_status remove_copy(Device device) const { return tensor_remove_copy(cx_, id_, device.handle()); }
    tensor_status move_to(Device device) const { return tensor_move_to(cx_, id_, device.handle()); }
    tensor_status native(Device device, tensor_access access, void *&buffer, size_t &offset_bytes) const {
        return tensor_native(cx_, id_, device.handle(), access, &buffer, &offset_bytes);
    }
    tensor_status rebind(const void *data, size_t size_bytes) const {
        return tensor_rebind(cx_, id_, data, size_bytes);
    }
    tensor_status rebind_native(void *buffer) const { return tensor_rebind_native(cx_, id_, buffer); }
    tensor_status rebind_dma_buf(int descriptor) const { return tensor_rebind_dma_buf(cx_, id_, descriptor); }
    DLManagedTensorVersioned *to_dlpack(Device device, tensor_access access) const {
        return tensor_to_dlpack(cx_, id_, device.handle(), access);
    }

    // Ops. They make their result, unless they work in place or go through assign().

    Assign assign() const { return {cx_, id_}; }

#define TENSOR_IN_PLACE_(op, parameters, ...)                                                                \
    tensor_status op parameters const { return detail::status_of(cx_, tensor_##op(cx_, id_, __VA_ARGS__)); }
#define TENSOR_UNARY_(op)                                                                                    \
    Tensor op() const { return {cx_, tensor_##op(cx_, TENSOR_NEW, id_)}; }
#define TENSOR_OP_(op, parameters, ...)                                                                      \
    Tensor op parameters const { return {cx_, tensor_##op(cx_, TENSOR_NEW, id_, __VA_ARGS__)}; }
#include "op_table.hpp"

#define TENSOR_OPERATOR_(sign, op)                                                                           \
    Tensor operator sign(Input y) const { return op(y); }                                                    \
    template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>                                   \
    friend Tensor operator sign(T x, const Tensor &y) {                                                      \
        return {y.cx_, tensor_##op(y.cx_, TENSOR_NEW, Input(x), y.id_)};                                     \
    }
    TENSOR_OPERATOR_(+, add)
    TENSOR_OPERATOR_(-, sub)
    TENSOR_OPERATOR_(*, mul)
    TENSOR_OPERATOR_(/, div)
    TENSOR_OPERATOR_(%, remainder)
    Tensor operator-() const { return neg(); }
};

inline Input::Input(const Tensor &x) : id_(x.handle()) {}

} // namespace tensor

#undef TENSOR_UNPACK_
#undef TENSOR_OPERATOR_

#endif
