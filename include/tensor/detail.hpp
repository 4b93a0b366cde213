/* Part of tensor.hpp: what the wrappers are made of. Nothing here is for users. */
#ifndef TENSOR_DETAIL_HPP
#define TENSOR_DETAIL_HPP

#include <initializer_list>
#include <iterator>
#include <type_traits>
#include <utility>

#include "../tensor.h"

namespace tensor::detail {

template <class... T>
using IfIntegers = std::enable_if_t<((std::is_integral_v<T> || std::is_enum_v<T>) && ...), int>;

/** The element type of an array or a container. */
template <class Range> using Element = std::remove_reference_t<decltype(*std::data(std::declval<Range &>()))>;

template <class Range> size_t size_bytes(Range &range) { return std::size(range) * sizeof(Element<Range>); }

template <class T, class = void> constexpr bool is_range = false;
template <class T> constexpr bool is_range<T, std::void_t<decltype(std::begin(std::declval<T &>()))>> = true;

template <class T, class = void> constexpr bool has_handle = false;
template <class T> constexpr bool has_handle<T, std::void_t<decltype(std::declval<T &>().handle())>> = true;

/** Calls a function that stores a `T` through its last parameter, and returns that. */
template <class T, class Function, class... Args> T get(Function function, Args... args) {
    T value{};
    if constexpr (std::is_class_v<T>) value.size = sizeof value;
    function(args..., &value);
    return value;
}

/** A copy of some options with its size set, so that every field counts. It lasts as long as the caller's statement. */
template <class T> const T *sized(const T &options, T &&copy = {}) {
    copy = options;
    copy.size = sizeof copy;
    return &copy;
}

/** What the classes of options.hpp share. */
template <class Struct> class Options {
public:
    Options() { fields_.size = sizeof fields_; }
    operator const Struct &() const { return fields_; }

protected:
    Struct fields_{};
};

/** The status of an op that gave `result`. A context that is busy records no error. */
inline tensor_status status_of(tensor_context *cx, tensor_t result) {
    if (result.id) return TENSOR_OK;
    tensor_status status = tensor_error(cx);
    return status ? status : TENSOR_ERROR_BUSY;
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

/** Ends a scope or a recording that an exception leaves, unless `cx` has been taken away. */
struct Unwinding {
    tensor_context *cx;
    void (*end)(tensor_context *);
    ~Unwinding() {
        if (cx) end(cx);
    }
};

} // namespace tensor::detail

#endif
